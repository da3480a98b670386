/* Removes what has had its time: old Events, finished Jobs with a time to live, and pods that no node will
 * ever remove. Each waits on a timer for its moment; nothing scans at intervals. */
#include "controllers/job.h"

#define EVENT_LIFETIME HOUR
#define EVENT_SWEEP_GAP (5 * MINUTE)
#define NODE_ABSENCE (40 * SECOND) /* a node that registers again within this keeps its pods */
#define MAX_ENDED_PODS 12500

/* ---- Events ---- */

static int delete_one(Reconcile *rc, const Doc *object, const void *resource, Error *err)
{
    return client_delete(rc->client, resource, object, NULL, err);
}

static Time last_written(const Doc *event)
{
    Time last = meta_created(event);
    DOC_EACH (entry, event, "metadata.managedFields")
        last = MAX(last, doc_time(entry, "time"));
    return last;
}

/* One timer serves all Events, which therefore go in batches. */
static int sweep_events(Reconcile *rc, Error *err)
{
    DocList expired = { 0 };
    Time now = clock_now(), next = FOREVER;
    FOR_EACH (event, cached_list(rc->client, &res_events, NULL)) {
        Time last = last_written(event);
        if (last <= now - EVENT_LIFETIME)
            doc_list_add(&expired, event);
        else
            next = MIN(next, MIN(last, now) + EVENT_LIFETIME);
    }
    reconcile_at(rc, MAX(next, now + EVENT_SWEEP_GAP));
    return reconcile_each(rc, expired, delete_one, &res_events, err);
}

static void event_changed(Controller *c, const Doc *old, const Doc *event)
{
    if (!old)
        queue_add_after(c->queue, "events",
                        CLAMP(meta_created(event) - clock_now() + EVENT_LIFETIME, SECOND, EVENT_LIFETIME));
}

const ControllerType controller_event_expiry = {
    .name = "event-expiry-controller",
    .watches = WATCHES({ &res_events, event_changed }),
    .absent = sweep_events,
};

/* ---- Jobs ---- */

static int job_ttl_reconcile(Reconcile *rc, const Doc *job, Error *err)
{
    const Doc *end = job_ending(job);
    if (!end || !doc_has(job, "spec.ttlSecondsAfterFinished") || meta_deleting(job))
        return 0;
    Time expiry = MIN(doc_time(end, "lastTransitionTime"), clock_now()) +
                  duration_seconds(doc_int(job, "spec.ttlSecondsAfterFinished"));
    if (clock_now() < expiry) {
        reconcile_at(rc, expiry);
        return 0;
    }
    return client_delete(rc->client, &res_jobs, job,
                         doc_build("{propagationPolicy:'Foreground', preconditions:{resourceVersion:%s}}",
                                   doc_str(job, "metadata.resourceVersion")),
                         err);
}

const ControllerType controller_job_ttl = {
    .name = "ttl-after-finished-controller",
    .resource = &res_jobs,
    .reconcile = job_ttl_reconcile,
};

/* ---- Pods. A key is the name of a node, or one of these. ---- */

#define UNPLACED "/unplaced"
#define ENDED "/ended"

/* It is failed first, so that a Job that waits for it to end can count it. */
static int remove_pod(Reconcile *rc, const Doc *old, const void *disruption, Error *err)
{
    const Doc *pod = old;
    if (!pod_is_terminal(pod)) {
        doc_set_str(&pod, "status.phase", "Failed");
        if (disruption)
            condition_set(&pod, condition_new("DisruptionTarget", "True", "DeletionByPodGC", disruption));
    }
    if (client_update_status(rc->client, &res_pods, old, pod, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    return client_delete(rc->client, &res_pods, pod, doc_build("{gracePeriodSeconds:0}"), err);
}

static StrList index_by_fate(const Doc *pod)
{
    StrList fates = { 0 };
    if (pod_is_terminal(pod) ? !meta_deleting(pod) : meta_deleting(pod) && !doc_len(pod, "spec.nodeName"))
        str_list_add(&fates, pod_is_terminal(pod) ? ENDED : UNPLACED);
    return fates;
}

static bool is_out_of_service(const Doc *node)
{
    return !condition_true(node, "Ready") &&
           doc_find(node, "spec.taints", "key", "node.kubernetes.io/out-of-service");
}

static int collect_pods(Reconcile *rc, Error *err)
{
    if (str_in(rc->key, UNPLACED, ENDED)) {
        DocList pods = informer_lookup(informer_for(rc->client, &res_pods), index_by_fate, rc->key);
        if (str_eq(rc->key, ENDED))
            pods = pods.len > MAX_ENDED_PODS
                       ? (DocList){ doc_list_sorted(pods, compare_age).items, pods.len - MAX_ENDED_PODS }
                       : (DocList){ 0 };
        return reconcile_each(rc, pods, remove_pod, NULL, err);
    }
    DocList pods = cached_pods_on(rc->client, rc->key);
    const Doc *node;
    if (!pods.len)
        return 0;
    if (client_get(rc->client, &res_nodes, NULL, rc->key, &node, err) == 0)
        return is_out_of_service(node)
                   ? reconcile_each(rc, doc_list_filter(pods, meta_deleting), remove_pod, NULL, err)
                   : 0;
    return error_ignore(err, REASON_NOT_FOUND) < 0
               ? -1
               : reconcile_each(rc, pods, remove_pod, "PodGC: node no longer exists", err);
}

static void pod_changed(Controller *c, const Doc *old, const Doc *pod)
{
    if (!pod || !changed_at(old, pod, "spec.nodeName", "metadata.deletionTimestamp", "status.phase"))
        return;
    if (pod_is_terminal(pod) && informer_count(informer_for(&c->client, &res_pods)) > MAX_ENDED_PODS)
        queue_add_after(c->queue, ENDED, 20 * SECOND);
    const char *name = doc_str(pod, "spec.nodeName");
    if (!*name) {
        if (meta_deleting(pod))
            controller_add_key(c, UNPLACED);
        return;
    }
    const Doc *node = cached_get(&c->client, &res_nodes, NULL, name);
    if (!node)
        queue_add_after(c->queue, name, NODE_ABSENCE);
    else if (meta_deleting(pod) && is_out_of_service(node))
        controller_add_key(c, name);
}

static void node_changed(Controller *c, const Doc *old, const Doc *node)
{
    if (!node)
        queue_add_after(c->queue, meta_name(old), NODE_ABSENCE);
    else if (is_out_of_service(node))
        controller_add(c, node);
}

const ControllerType controller_pod_garbage = {
    .name = "pod-garbage-collector-controller",
    .watches = WATCHES({ &res_nodes, node_changed }, { &res_pods, pod_changed }),
    .absent = collect_pods,
};
