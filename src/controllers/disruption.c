/* Works out how many of a PodDisruptionBudget's pods may be evicted. The eviction subresource spends that
 * number, and lists the pod in disruptedPods until we have seen it go. */
#include "controllers/scale.h"
#include "controllers/workload.h"

#define DELETION_PATIENCE (2 * MINUTE)

/* The sum of the scales of the pods' controllers; a Deployment stands for its ReplicaSets. */
static int expected_pods(Reconcile *rc, const Doc *budget, DocList pods, int64_t *ret, Error *err)
{
    g_autoptr(GHashTable) seen = str_table_new(NULL);
    const char *ns = meta_namespace(budget);
    StrList unmanaged = { 0 };
    *ret = 0;
    FOR_EACH (pod, pods) {
        const Doc *owner = meta_controller(pod), *scale;
        if (doc_is(owner, "kind", "ReplicaSet")) {
            const Doc *parent =
                meta_controller(cached_get(rc->client, &res_replicasets, ns, doc_str(owner, "name")));
            owner = doc_is(parent, "kind", "Deployment") ? parent : owner;
        }
        if (!owner)
            str_list_add(&unmanaged, meta_name(pod));
        if (!owner || !g_hash_table_add(seen, g_strdup(doc_str(owner, "uid"))))
            continue;
        if (scale_get(rc->client, ns, owner, NULL, &scale, err) < 0)
            return error_wrap(err, "found no scale for the controller of pod \"%s\"", meta_name(pod));
        *ret += doc_int(scale, "spec.replicas");
    }
    if (unmanaged.len)
        event_warning(
            rc->client, budget, "UnmanagedPods",
            "Pods selected by this PodDisruptionBudget have no controller, so only a whole number in minAvailable counts them: %s",
            str_join((StrList){ unmanaged.items, MIN(unmanaged.len, 10) }, ", "));
    return 0;
}

static int count_pods(Reconcile *rc, const Doc **budget, Error *err)
{
    DocList pods = cached_selected(rc->client, &res_pods, meta_namespace(*budget), selector_of(*budget));
    if (!pods.len)
        event_normal(rc->client, *budget, "NoPods", "No matching pods found");
    const Doc *least = doc_get(*budget, "spec.minAvailable"), *most = doc_get(*budget, "spec.maxUnavailable");
    int64_t expected = least ? (int64_t)pods.len : 0, healthy = 0;
    if ((most || doc_type(least) == DOC_STRING) && expected_pods(rc, *budget, pods, &expected, err) < 0)
        return -1;
    int64_t desired =
        most ? MAX(expected - scaled_value(most, expected, true), 0) : scaled_value(least, expected, true);

    MemberList disrupted = { 0 };
    FOR_EACH (pod, pods) {
        const Doc *evicted = doc_member(doc_get(*budget, "status.disruptedPods"), meta_name(pod));
        if (meta_deleting(pod))
            continue;
        if (evicted && doc_time(evicted, "") > clock_now() - DELETION_PATIENCE) {
            member_list_add(&disrupted, meta_name(pod), evicted);
            reconcile_at(rc, MIN(doc_time(evicted, ""), clock_now()) + DELETION_PATIENCE);
        } else {
            healthy += pod_is_ready(pod);
        }
    }
    doc_set(budget, "status.disruptedPods", disrupted.len ? doc_of_members(disrupted) : NULL);
    doc_overlay(
        budget, "status",
        doc_build(
            "{observedGeneration:%ld, expectedPods:%ld, desiredHealthy:%ld, currentHealthy:%ld, disruptionsAllowed:%ld}",
            doc_int(*budget, "metadata.generation"), expected, desired, healthy,
            expected ? MAX(healthy - desired, 0) : 0));
    return 0;
}

static int disruption_reconcile(Reconcile *rc, const Doc *old, Error *err)
{
    const Doc *budget = old;
    g_auto(Error) failure = { 0 };
    if (count_pods(rc, &budget, &failure) < 0) { /* when in doubt, allow none */
        event_warning(rc->client, budget, "CalculateExpectedPodCountFailed",
                      "Failed to calculate the number of expected pods: %s", failure.message);
        doc_set_int(&budget, "status.disruptionsAllowed", 0);
    }
    bool allowed = doc_int(budget, "status.disruptionsAllowed") > 0;
    condition_set(
        &budget,
        doc_build("{type:'DisruptionAllowed', status:%s, reason:%s, message:%s, observedGeneration:%p}",
                  allowed ? "True" : "False",
                  failure.message ? "SyncFailed"
                  : allowed       ? "SufficientPods"
                                  : "InsufficientPods",
                  str_or(failure.message, ""), doc_get(budget, "status.observedGeneration")));
    return client_update_status(rc->client, &res_poddisruptionbudgets, old, budget, err);
}

const ControllerType controller_disruption = {
    .name = "disruption-controller",
    .resource = &res_poddisruptionbudgets,
    .watches = WATCHES({ &res_pods, watch_selected }, { &res_replicasets }),
    .reconcile = disruption_reconcile,
};
