/* One step of a pod: see what has exited, start or stop what should, report, and tidy up. Running it again
 * is always safe. The queue forgets a pod's timers at each step, so each step sets those that still apply. */
#include "base/fs.h"
#include "node/internal.h"
#include "object/pod.h"

/* Longer than any cluster lives, and short enough to add to the clock. */
#define LONGEST_WAIT (100 * 365 * 24 * HOUR)

static Duration seconds_from_now(int64_t seconds)
{
    return clock_monotonic() + CLAMP(duration_seconds(seconds), 0, LONGEST_WAIT);
}

void pod_fail(Pod *pod, const char *reason, const char *message)
{
    pod->failure_reason = g_strdup(reason);
    pod->failure_message = g_strdup(message);
}

bool pod_is_ending(const Pod *pod)
{
    if (!pod->latest || meta_deleting(pod->latest) || pod_is_terminal(pod->latest) || pod->failure_reason)
        return true;
    CONTAINER_EACH(container, pod)
    {
        bool over = container->ended && !container_wants_to_run(container);
        if (container->role == ROLE_INIT && over && doc_int(container->ended, "exitCode") != 0)
            return true;
        if (container->role == ROLE_MAIN && !over)
            return false;
    }
    return true;
}

static void check_deadline(Pod *pod)
{
    static const char message[] = "Pod was active on the node longer than the specified deadline";
    if (!doc_has(pod->object, "spec.activeDeadlineSeconds") || pod_is_ending(pod))
        return;
    Duration allowed =
        MIN(duration_seconds(doc_int(pod->object, "spec.activeDeadlineSeconds")), LONGEST_WAIT);
    Duration left = pod->start_time + allowed - clock_now();
    if (left > 0) {
        pod_wake_at(pod, clock_monotonic() + left);
        return;
    }
    event_normal(pod->node->client, pod->object, "DeadlineExceeded", "%s", message);
    pod_fail(pod, "DeadlineExceeded", message);
}

/* ---- Running ---- */

static void restart(Container *container, bool again, const Doc *probe, const char *why)
{
    int64_t grace = doc_int_or(probe, "terminationGracePeriodSeconds",
                               doc_int(container->pod->object, "spec.terminationGracePeriodSeconds"));
    container->again = again;
    container_stop(container, seconds_from_now(grace), why);
}

static bool resize_needs_restart(const Container *container)
{
    DOC_EACH (policy, container->spec, "resizePolicy") {
        const char *name = doc_str(policy, "resourceName");
        if (doc_is(policy, "restartPolicy", "RestartContainer") &&
            (!doc_same(container->spec, container->run, str_cat("resources.requests.", name)) ||
             !doc_same(container->spec, container->run, str_cat("resources.limits.", name))))
            return true;
    }
    return false;
}

/* Stop a running container that is unhealthy or no longer what its spec says. */
static void review(Container *container)
{
    const char *name = container->name;
    bool may_restart =
        container->role == ROLE_SIDECAR || !doc_is(container->pod->object, "spec.restartPolicy", "Never");
    if (container->hook_failed) {
        restart(container, false, NULL, "FailedPostStartHook");
    } else if (container->failed_probe) {
        ProbeType type = container->failed_probe->type;
        restart(container, false, doc_get(container->spec, probe_field(type)),
                strf("Container %s failed %s probe%s", name, type == PROBE_STARTUP ? "startup" : "liveness",
                     may_restart ? ", will be restarted" : ""));
    } else if (!doc_is(container->run, "specImage", doc_str(container->spec, "image"))) {
        restart(container, true, NULL, strf("Container %s definition changed, will be restarted", name));
    } else if (resize_needs_restart(container)) {
        restart(container, true, NULL, strf("Container %s resize requires restart", name));
    } else {
        container_resize(container);
    }
}

static void tend(Container *container, bool may_start)
{
    if (container_is_running(container) && !container->stop_by)
        review(container);
    if (container_is_running(container))
        container_advance_stop(container, true);
    else if (may_start && container_wants_to_run(container) && !pod_is_ending(container->pod))
        container_launch(container);
}

static void run_containers(Pod *pod)
{
    bool prepared = sandbox_ensure(pod), in_turn = true;
    /* Starting waits, but only a step adds containers, so the list holds still. */
    CONTAINER_EACH(container, pod)
    {
        if (container->role == ROLE_MAIN && in_turn && prepared)
            pod->initialized = true;
        bool may_start = container->role == ROLE_INIT
                             ? in_turn && !pod->initialized
                             : in_turn || pod->initialized || container->role == ROLE_EPHEMERAL;
        tend(container, prepared && may_start);
        if (container->role == ROLE_INIT || container->role == ROLE_SIDECAR)
            in_turn = in_turn && (container->role == ROLE_INIT ? container_has_succeeded(container)
                                                               : container->started);
    }
}

/* ---- Stopping ---- */

static Duration stop_deadline(const Pod *pod)
{
    int64_t grace = doc_int_or(pod->latest, "metadata.deletionGracePeriodSeconds",
                               doc_int(pod->latest, "spec.terminationGracePeriodSeconds"));
    Duration deadline = seconds_from_now(grace);
    return pod->node->stopping ? MIN(deadline, pod->node->stop_by) : deadline;
}

/* Sidecars go last, and in the reverse of the order in which they started. */
static void stop_containers(Pod *pod)
{
    bool others_run = false, interrupted = !pod_is_ending(pod);
    pulls_cancel(pod);
    for (size_t i = pod->containers->len; i-- > 0;) {
        Container *container = pod->containers->pdata[i];
        if (!container_is_running(container))
            continue;
        container->again = interrupted && container->role != ROLE_EPHEMERAL;
        container_stop(container, stop_deadline(pod), strf("Stopping container %s", container->name));
        container_advance_stop(container, container->role != ROLE_SIDECAR || !others_run);
        others_run = true;
    }
}

/* ---- Reporting, and leaving ---- */

/* A conflict or a deletion needs no retry: the informer will bring it, and wake the pod. */
static int report(Reconcile *rc, Pod *pod, bool *ret_current, Error *err)
{
    const Doc *old = doc_hold(pod->latest);
    *ret_current = true;
    if (!old || (pod_is_terminal(old) && (pod->released || !pod->has_sandbox)))
        return 0;
    if (client_update_status(rc->client, &res_pods, old, pod_with_status(pod, old), err) == 0)
        return 0;
    *ret_current = false;
    return error_ignore(err, REASON_CONFLICT) == 0 ? 0 : error_ignore(err, REASON_NOT_FOUND);
}

/* Its images go first: should we die here, the directory is what tells the next server of it. */
static int remove_files(void *pod, Error *err)
{
    ImageStore store = pod_images(pod);
    return image_release(&store, err) < 0 ? -1 : tree_remove(AT_FDCWD, pod_disk_path(pod, ""), err);
}

static void forget(Pod *pod)
{
    Node *node = pod->node;
    g_hash_table_remove(node->pods, pod->uid);
    cond_broadcast(&node->changed);
}

/* For a pod in which nothing runs any more. Its logs stay for as long as its object does. */
static int wind_up(Reconcile *rc, Pod *pod, Error *err)
{
    if (!pod->released) {
        if (sandbox_remove(pod, err) < 0)
            return -1;
        pod->released = true;
        resizes_retry(pod->node);
    }
    const Doc *object = doc_hold(pod->latest);
    if (pod->finished && meta_deleting(object) &&
        doc_int(object, "metadata.deletionGracePeriodSeconds") > 0 &&
        client_delete(rc->client, &res_pods, object, doc_build("{gracePeriodSeconds:0}"), err) < 0)
        return -1;
    bool gone = !pod->latest;
    if (gone && fiber_offload(remove_files, pod, err) < 0)
        return -1;
    if (gone || pod->node->stopping)
        forget(pod);
    return 0;
}

int pod_sync(Reconcile *rc, Error *err)
{
    Node *node = rc->data;
    Pod *pod = g_hash_table_lookup(node->pods, rc->key);
    if (!pod)
        return 0;

    CONTAINER_EACH(container, pod)
    container_collect(container);
    if (!pod_is_ending(pod) && !node->stopping) {
        pod_admit(pod);
        check_deadline(pod);
    }
    if (!pod_is_ending(pod) && !node->stopping)
        run_containers(pod);

    bool halting = pod_is_ending(pod) || node->stopping;
    if (halting)
        stop_containers(pod);
    bool halted = halting && !pod_has_running(pod);
    pod->finished = pod->finished || (halted && pod_is_ending(pod));

    bool reported;
    int result = report(rc, pod, &reported, err);
    CONTAINER_EACH(container, pod)
    container_sweep(container);
    if (result < 0)
        return -1;
    /* The bundles hold the exit codes, so they stay until the API has those. */
    return halted && reported && !pod->tasks ? wind_up(rc, pod, err) : 0;
}
