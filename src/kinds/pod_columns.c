/* A pod as one line of `kubectl get`. */
#include "kinds/pod.h"

#include "object/pod.h"

typedef struct {
    int64_t count;
    Time last;
} Restarts;

typedef struct {
    const char *state;
    size_t ready;
    Restarts restarts;
} Summary;

static void add_restarts(Restarts *restarts, const Doc *status)
{
    restarts->count += doc_int(status, "restartCount");
    restarts->last = MAX(restarts->last, doc_time(status, "lastState.terminated.finishedAt"));
}

/* Why a container is not running, or "". */
static const char *container_trouble(const Doc *status)
{
    const Doc *end = doc_get(status, "state.terminated");
    if (!end || doc_has(end, "reason"))
        return str_or(doc_str(status, "state.waiting.reason"), doc_str(end, "reason"));
    return doc_has(end, "signal") ? strf("Signal:%" PRId64, doc_int(end, "signal"))
                                  : strf("ExitCode:%" PRId64, doc_int(end, "exitCode"));
}

/* Returns whether an init container holds the pod up. */
static bool summarize_init(const Doc *pod, Summary *summary, Restarts *of_sidecars)
{
    DOC_EACH (status, pod, "status.initContainerStatuses") {
        bool sidecar =
            container_is_sidecar(doc_find(pod, "spec.initContainers", "name", doc_str(status, "name")));
        add_restarts(&summary->restarts, status);
        if (sidecar)
            add_restarts(of_sidecars, status);
        if (doc_has(status, "state.terminated") && !doc_int(status, "state.terminated.exitCode"))
            continue;
        if (sidecar && doc_bool(status, "started")) {
            summary->ready += doc_bool(status, "ready");
            continue;
        }
        const char *trouble = container_trouble(status);
        summary->state = str_in(trouble, "", "PodInitializing")
                             ? strf("Init:%zu/%zu", status_index, doc_len(pod, "spec.initContainers"))
                             : str_cat("Init:", trouble);
        return true;
    }
    return false;
}

static void summarize_containers(const Doc *pod, Summary *summary)
{
    const char *first_trouble = "";
    size_t running = 0;
    DOC_EACH (status, pod, "status.containerStatuses") {
        add_restarts(&summary->restarts, status);
        first_trouble = str_or(first_trouble, container_trouble(status));
        running += doc_bool(status, "ready") && doc_has(status, "state.running");
    }
    summary->ready += running;
    summary->state = str_or(first_trouble, summary->state);
    if (running && str_eq(summary->state, "Completed"))
        summary->state = condition_true(pod, "Ready") ? "Running" : "NotReady";
}

static Summary summarize(const Doc *pod)
{
    Summary summary = { str_or(doc_str(pod, "status.reason"), doc_str(pod, "status.phase")) };
    Restarts of_sidecars = { 0 };
    if (doc_is(condition_find(pod, "PodScheduled"), "reason", "SchedulingGated"))
        summary.state = "SchedulingGated";
    if (!summarize_init(pod, &summary, &of_sidecars) || condition_true(pod, "Initialized")) {
        summary.restarts = of_sidecars;
        summarize_containers(pod, &summary);
    }
    if (meta_deleting(pod) && doc_is(pod, "status.reason", "NodeLost"))
        summary.state = "Unknown";
    else if (meta_deleting(pod) && !pod_is_terminal(pod))
        summary.state = "Terminating";
    return summary;
}

static const Doc *cell_ready(const Doc *pod)
{
    size_t sidecars = doc_list_filter(doc_items(pod, "spec.initContainers"), container_is_sidecar).len;
    return doc_of_str(strf("%zu/%zu", summarize(pod).ready, doc_len(pod, "spec.containers") + sidecars));
}

static const Doc *cell_state(const Doc *pod)
{
    return doc_of_str(summarize(pod).state);
}

static const Doc *cell_restarts(const Doc *pod)
{
    Restarts restarts = summarize(pod).restarts;
    if (!restarts.count || !restarts.last)
        return doc_of_str(str_from_int(restarts.count));
    return doc_of_str(
        strf("%" PRId64 " (%s ago)", restarts.count, duration_human(clock_now() - restarts.last)));
}

static const Doc *cell_gates(const Doc *pod)
{
    size_t open = 0, total = doc_len(pod, "spec.readinessGates");
    DOC_EACH (gate, pod, "spec.readinessGates")
        open += condition_true(pod, doc_str(gate, "conditionType"));
    return total ? doc_of_str(strf("%zu/%zu", open, total)) : NULL;
}

const Column pod_columns[] = {
    COLUMN_NAME,
    { "Ready", .cell = cell_ready },
    { "Status", .cell = cell_state },
    { "Restarts", .cell = cell_restarts },
    COLUMN_AGE,
    { "IP", "status.podIP", .absent = "<none>", .wide = true },
    { "Node", "spec.nodeName", .absent = "<none>", .wide = true },
    { "Nominated Node", "status.nominatedNodeName", .absent = "<none>", .wide = true },
    { "Readiness Gates", .cell = cell_gates, .absent = "<none>", .wide = true },
    { 0 },
};

const Doc *pod_row_conditions(const Doc *pod)
{
    if (!pod_is_terminal(pod))
        return NULL;
    return doc_build(
        "[{type:'Completed', status:'True', reason:%s, message:%s}]", doc_str(pod, "status.phase"),
        doc_is(pod, "status.phase", "Failed") ? "The pod failed." : "The pod has completed successfully.");
}
