/* ReplicaSets and ReplicationControllers, which differ only in how they write their selector. */
#include "controllers/workload.h"

/* Its own pods and those of its siblings under one Deployment. */
static DocList related_pods(Reconcile *rc, const Doc *set, DocList own)
{
    const Doc *parent = meta_controller(set);
    if (!parent)
        return own;
    const Controller *c = rc->data;
    Informer *sets = informer_for(rc->client, c->type->resource);
    DocList pods = { 0 };
    FOR_EACH (sibling, informer_lookup(sets, index_by_owner, doc_str(parent, "uid")))
        doc_list_extend(&pods, cached_controlled(rc->client, &res_pods, sibling));
    return pods;
}

static int scale_pods(Reconcile *rc, const Doc *set, DocList pods, Error *err)
{
    int64_t missing =
        CLAMP(doc_int(set, "spec.replicas") - (int64_t)pods.len, -WORKLOAD_BURST, WORKLOAD_BURST);
    if (missing < 0)
        return pods_delete(rc, set, pods_least_useful(pods, related_pods(rc, set, pods), -missing), err);

    const Doc *pod = pod_from_template(set, doc_get(set, "spec.template"));
    DocList wanted = { 0 };
    while ((int64_t)wanted.len < missing)
        doc_list_add(&wanted, pod);
    return pods_create(rc, set, wanted, err);
}

static const Doc *with_status(Reconcile *rc, const Doc *set, DocList pods, const char *failure)
{
    const Doc *labels = doc_get(set, "spec.template.metadata.labels");
    int64_t labelled = 0, available = 0;
    FOR_EACH (pod, pods) {
        labelled += labels_include(meta_labels(pod), labels);
        available += pod_is_available(rc, set, pod);
    }
    doc_overlay(&set, "status",
                doc_build("{replicas:%zu, fullyLabeledReplicas:%ld, readyReplicas:%zu, availableReplicas:%ld,"
                          "observedGeneration:%ld}",
                          pods.len, labelled, count_if(pods, pod_is_ready), available,
                          doc_int(set, "metadata.generation")));

    const char *reason = (int64_t)pods.len < doc_int(set, "spec.replicas") ? "FailedCreate" : "FailedDelete";
    if (!failure)
        condition_remove(&set, "ReplicaFailure");
    else if (!condition_find(set, "ReplicaFailure")) /* each failure names another pod; keep the first */
        condition_set(&set, condition_new("ReplicaFailure", "True", reason, failure));
    return set;
}

static int replicaset_reconcile(Reconcile *rc, const Doc *set, Error *err)
{
    const Controller *c = rc->data;
    DocList pods;
    if (claim_objects(rc, set, &res_pods, NULL, &pods, err) < 0)
        return -1;
    pods = doc_list_filter(pods, pod_is_active);

    /* Replacing pods during deletion would fight the garbage collector. */
    g_auto(Error) failure = { 0 };
    if (!meta_deleting(set))
        scale_pods(rc, set, pods, &failure);

    const Doc *updated = with_status(rc, set, pods, failure.message);
    if (client_update_status(rc->client, c->type->resource, set, updated, err) < 0)
        return -1;
    return failure.message ? error_copy(err, &failure) : 0;
}

const ControllerType controller_replicaset = {
    .name = "replicaset-controller",
    .resource = &res_replicasets,
    .watches = WATCHES({ &res_pods, watch_owned }),
    .reconcile = replicaset_reconcile,
};

const ControllerType controller_replication = {
    .name = "replication-controller",
    .resource = &res_replicationcontrollers,
    .watches = WATCHES({ &res_pods, watch_owned }),
    .reconcile = replicaset_reconcile,
};
