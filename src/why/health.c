#include "why/health.h"

#include "object/meta.h"
#include "object/pod.h"

bool kind_is_workload(const char *kind)
{
    return str_in(kind, "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController");
}

void workload_counts(const char *kind, const Doc *workload, int64_t *ret_wanted, int64_t *ret_available)
{
    bool daemons = str_eq(kind, "DaemonSet");
    const Doc *status = doc_get(workload, "status");
    *ret_wanted =
        daemons ? doc_int(status, "desiredNumberScheduled") : doc_int_or(workload, "spec.replicas", 1);
    *ret_available = daemons ? doc_int(status, "numberAvailable")
                             : doc_int_or(status, "availableReplicas", doc_int(status, "readyReplicas"));
}

bool condition_is_bad(const Doc *condition)
{
    const char *type = doc_str(condition, "type");
    if (str_in(type, "Ready", "Available", "Healthy", "Synced", "PodScheduled", "Established"))
        return !doc_is(condition, "status", "True") && !doc_is(condition, "reason", "PodCompleted");
    if (str_eq(type, "Progressing"))
        return doc_is(condition, "reason", "ProgressDeadlineExceeded");
    bool bad_when_true = str_in(type, "Degraded", "Failed", "Failing", "Stalled", "NetworkUnavailable") ||
                         str_ends(type, "Failure") || str_ends(type, "Pressure") ||
                         str_ends(type, "Remaining");
    return bad_when_true && doc_is(condition, "status", "True");
}

DocList pod_container_statuses(const Doc *pod)
{
    DocList statuses = doc_items(pod, "status.initContainerStatuses");
    doc_list_extend(&statuses, doc_items(pod, "status.containerStatuses"));
    return statuses;
}

static Health well_if(bool well)
{
    return well ? HEALTH_WELL : HEALTH_UNWELL;
}

static Health by_conditions(const Doc *object)
{
    Health health = HEALTH_UNKNOWN;
    DOC_EACH (condition, object, "status.conditions") {
        if (condition_is_bad(condition))
            return HEALTH_UNWELL;
        if (str_in(doc_str(condition, "type"), "Ready", "Available", "Healthy", "Complete"))
            health = HEALTH_WELL;
    }
    return health;
}

/* A paste may have only a part of the status. */
static Health pod_health(const Doc *pod)
{
    const char *phase = doc_str(pod, "status.phase");
    if (str_in(phase, "Succeeded", "Failed", "Pending"))
        return well_if(str_eq(phase, "Succeeded"));
    if (condition_find(pod, "Ready"))
        return well_if(pod_is_ready(pod));
    Health health = by_conditions(pod);
    DOC_EACH (status, pod, "status.containerStatuses") {
        bool done =
            doc_is(status, "state.terminated.reason", "Completed") && !doc_int(status, "restartCount");
        if (!done && !doc_bool_or(status, "ready", doc_has(status, "state.running")))
            return HEALTH_UNWELL;
        if (health == HEALTH_UNKNOWN && (done || doc_has(status, "ready")))
            health = HEALTH_WELL;
    }
    return health;
}

Health health_of(const char *kind, const Doc *object)
{
    if (!doc_has(object, "status"))
        return HEALTH_UNKNOWN;
    if (str_eq(kind, "Pod"))
        return pod_health(object);
    if (str_in(kind, "PersistentVolumeClaim", "Namespace") && doc_has(object, "status.phase"))
        return well_if(str_in(doc_str(object, "status.phase"), "Bound", "Active"));
    if (str_eq(kind, "Service"))
        return well_if(!doc_is(object, "spec.type", "LoadBalancer") ||
                       doc_len(object, "status.loadBalancer.ingress") || doc_len(object, "spec.externalIPs"));
    Health health = by_conditions(object);
    if (!kind_is_workload(kind) || health == HEALTH_UNWELL ||
        !(doc_has(object, "spec.replicas") || doc_has(object, "status.desiredNumberScheduled")))
        return health;
    int64_t wanted, available;
    workload_counts(kind, object, &wanted, &available);
    return well_if(available >= wanted);
}
