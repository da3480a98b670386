/* Findings from the way that a pod's containers ended. */
#include "why/diagnosis.h"

#include "object/pod.h"

#define CACHE_SYNC_TIMEOUT (120 * SECOND) /* controller-runtime's */
#define FLAPPING 3                        /* restarts */

/* One container's last end. */
typedef struct {
    const Doc *status, *end; /* a ContainerStatus, and the ContainerStateTerminated in it */
    int64_t restarts;
    bool looping;
} Ending;

/* What a table's row says, as if it were a container's status. */
static const Doc *status_from_row(const Doc *row)
{
    const char *state = doc_str(row, "status"), *code;
    state = str_or(str_after(state, "Init:"), state);
    if ((code = str_after(state, "ExitCode:")))
        return doc_build("{restartCount:%p, state:{terminated:{exitCode:%ld, reason:'Error'}}}",
                         doc_get(row, "restarts"), strtol(code, NULL, 10));
    return doc_build("{restartCount:%p, state:{%s:{reason:%s}}}", doc_get(row, "restarts"),
                     str_in(state, "OOMKilled", "Error", "Completed") ? "terminated" : "waiting", state);
}

static Ending ending_of(const Subject *pod, const Doc *status)
{
    const Doc *now = doc_get(status, "state.terminated");
    return (Ending){ status, now ? now : doc_get(status, "lastState.terminated"),
                     MAX(doc_int(status, "restartCount"), 0),
                     doc_is(status, "state.waiting.reason", "CrashLoopBackOff") ||
                         str_ends(doc_str(pod->object, "row.status"), "CrashLoopBackOff") };
}

static Duration time_since_end(const Diagnosis *d, const Subject *pod, Ending ending)
{
    return doc_int_or(pod->object, "row.restartAge",
                      evidence_age(d->evidence, doc_time(ending.end, "finishedAt")));
}

/* A Job's failed attempt is history once another has succeeded, and so is a pod that has been replaced. */
static bool was_made_good(const Diagnosis *d, const Subject *pod)
{
    const Doc *owner = meta_controller(pod->object);
    const Subject *workload =
        evidence_find(d->evidence, doc_str(owner, "kind"), pod->ns, doc_str(owner, "name"));
    if (!doc_is(pod->object, "status.phase", "Failed") || (workload && workload->object))
        return doc_is(pod->object, "status.phase", "Failed") && subject_health(workload) == HEALTH_WELL;
    if (!evidence_is_whole(d->evidence))
        SUBJECT_EACH (other, d->evidence)
            if (is_kind(other, "Pod") && doc_is(other->object, "status.phase", "Succeeded") &&
                str_eq(pod_family(other), pod_family(pod)))
                return true;
    return false;
}

static Finding *add_ending(Diagnosis *d, Subject *pod, const char *cause, Ending ending)
{
    const char *name = doc_str(ending.status, "name");
    const Doc *container =
                  doc_find(doc_of_list(pod_spec_containers(doc_get(pod->object, "spec"))), "", "name", name),
              *code = doc_get(ending.end, "exitCode");
    Time started = doc_time(ending.end, "startedAt"), finished = doc_time(ending.end, "finishedAt");
    Finding *finding = finding_add(
        d, pod, cause,
        doc_build("{container:%s, exitCode:%s, limit:%s, runTime:%s}", name,
                  code ? str_from_int(doc_int(code, "")) : "", doc_str(container, "resources.limits.memory"),
                  started > 0 && finished > started ? duration_format(finished - started) : ""));
    if (ending.end)
        finding_quote(finding, pod->source,
                      strf("%s%sTerminated, reason %s%s, restarts %" PRId64, name, *name ? ": " : "",
                           str_or(doc_str(ending.end, "reason"), "not given"),
                           code ? strf(", exit code %" PRId64, doc_int(code, "")) : "", ending.restarts));
    else if (doc_has(pod->object, "row"))
        finding_quote(finding, doc_str(pod->object, "row.source"), doc_str(pod->object, "row.text"));
    finding->over = was_made_good(d, pod);
    return finding;
}

static const Statement *last_words(const Diagnosis *d, const Subject *pod)
{
    return pod->last_words ? pod->last_words : d->evidence->loose->last_words;
}

static void explain_exit(const Diagnosis *d, Finding *finding, Ending ending)
{
    const Subject *pod = finding->about;
    int64_t code = doc_int(ending.end, "exitCode");
    Duration ran = doc_time(ending.end, "startedAt") > 0
                       ? doc_time(ending.end, "finishedAt") - doc_time(ending.end, "startedAt")
                       : 0;
    finding_quote_statement(finding, last_words(d, pod));
    if (doc_len(ending.end, "message"))
        finding_quote(finding, pod->source, doc_str(ending.end, "message"));
    if (doc_is(ending.end, "reason", "Error"))
        str_list_add(&finding->ruled_out, "memory: the reason is Error, not OOMKilled");
    if (subject_event(d, pod, "BackOff") && !subject_event(d, pod, "Killing"))
        str_list_add(&finding->ruled_out, "probes: no Event says that the kubelet killed it");
    if (code == 1 && ran >= CACHE_SYNC_TIMEOUT && ran <= CACHE_SYNC_TIMEOUT + 5 * SECOND)
        str_list_add(
            &finding->leads,
            "Exit 1 after two minutes suggests an operator whose caches never synced, mostly for want of a permission or a CRD. Look for \"forbidden\" in its previous log.");
    if (code == 137 || code == 143)
        str_list_add(
            &finding->leads,
            "This status means that a signal ended it, which suggests a probe or a limit; the pod's Events would say.");
    if (code == 126 || code == 127)
        str_list_add(&finding->leads, "This status suggests that a shell could not find or run a command.");
}

static void judge_container(Diagnosis *d, Subject *pod, const Doc *status)
{
    Ending ending = ending_of(pod, status);
    const char *reason = doc_str(ending.end, "reason");
    Duration since = time_since_end(d, pod, ending);
    bool done = doc_is(status, "state.terminated.reason", "Completed") && !ending.looping;
    bool well = subject_health(pod) == HEALTH_WELL || doc_bool(status, "ready");
    bool again = doc_is(status, "lastState.terminated.reason", "Completed") ||
                 (doc_has(pod->object, "row") && ending.restarts > 1);
    bool failed = doc_int(ending.end, "exitCode") != 0 || str_eq(reason, "Error");
    if (str_eq(reason, "OOMKilled")) {
        add_ending(d, pod, "oom-killed", ending)->over |=
            (well || doc_has(status, "state.running")) &&
            since > (ending.restarts < FLAPPING ? SETTLED : HOUR);
    } else if (failed && !meta_deleting(pod->object) &&
               !str_in(reason, "Unknown", "ContainerStatusUnknown") &&
               !doc_has(pod->object, "status.reason")) {
        Finding *finding = add_ending(d, pod, "app-exits-with-error", ending);
        explain_exit(d, finding, ending);
        bool flapping = ending.restarts >= FLAPPING && since != AGE_UNKNOWN && since < SETTLED &&
                        (d->evidence->now_known || doc_has(pod->object, "row.restartAge"));
        finding->over |=
            well ? !flapping
                 : doc_has(status, "state.running") && !ending.looping && ending.restarts < FLAPPING;
    } else if (!well && ending.end &&
               (ending.looping || (done && again && !doc_is(pod->object, "status.phase", "Pending"))) &&
               !failed) {
        add_ending(d, pod, "app-exits-zero", ending);
    } else if (!well && !ending.end && ending.looping && last_words(d, pod) && last_words(d, pod)->warning &&
               !doc_has(status, "state.running") &&
               !doc_is(status, "state.waiting.reason", "PodInitializing")) {
        explain_exit(d, add_ending(d, pod, "app-exits-with-error", ending), ending);
    }
}

static void judge_gates(Diagnosis *d, Subject *pod)
{
    const Doc *object = pod->object, *gate = doc_at(doc_get(object, "spec.readinessGates"), 0);
    bool held = gate && condition_true(object, "ContainersReady") && condition_find(object, "Ready") &&
                !pod_is_ready(object);
    if (!meta_deleting(object) && (held || doc_bool(object, "row.gated")))
        finding_quote(finding_add(d, pod, "readiness-gate-unmet",
                                  doc_build("{gate:%p}", doc_get(gate, "conditionType"))),
                      pod->source,
                      held ? "ContainersReady is True, and Ready is False" : doc_str(object, "row.text"));
}

void judge_pod(Diagnosis *d, Subject *pod)
{
    DocList statuses = pod_container_statuses(pod->object);
    const Doc *row = doc_get(pod->object, "row");
    if (row && (!statuses.len || str_ends(doc_str(row, "status"), "OOMKilled")))
        doc_list_add(&statuses, status_from_row(row));
    if (!statuses.len && subject_health(pod) == HEALTH_UNKNOWN && subject_event(d, pod, "BackOff") &&
        strstr(subject_event(d, pod, "BackOff")->text, "restarting"))
        doc_list_add(&statuses, doc_build("{state:{waiting:{reason:'CrashLoopBackOff'}}}"));
    FOR_EACH (status, statuses)
        judge_container(d, pod, status);
    judge_gates(d, pod);
    judge_object(d, pod);
}
