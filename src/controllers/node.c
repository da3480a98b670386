/* Watches over nodes: notices one that falls silent, keeps its taints in step with its conditions, evicts the
 * pods that do not tolerate them, and gives a pod range to a node that has none. Silence is measured on our
 * own clock, from when we last saw a heartbeat change, so a node's clock may be wrong. */
#include "client/evict.h"
#include "controllers/workload.h"

#include <arpa/inet.h>

#define DEFAULT_GRACE (50 * SECOND)
#define LEASE_NAMESPACE "kube-node-lease"
#define TAINT_PREFIX "node.kubernetes.io/"
#define NODE_PREFIX_LENGTH 24

/* ---- Health ---- */

static Time silence_deadline(Reconcile *rc, const Doc *node)
{
    const Controller *c = rc->data;
    const Doc *lease = cached_get(rc->client, &res_leases, LEASE_NAMESPACE, rc->key);
    const Doc *beat = doc_build("[%s, %s, %s]", meta_uid(node), doc_str(lease, "spec.renewTime"),
                                doc_str(condition_find(node, "Ready"), "lastHeartbeatTime"));
    const Doc *note = reconcile_note(rc);
    if (!doc_equal(doc_get(note, "beat"), beat))
        reconcile_set_note(rc, note = doc_build("{beat:%p, seen:%ld}", beat, clock_now()));
    return doc_int(note, "seen") + (c->config->node_grace ? c->config->node_grace : DEFAULT_GRACE);
}

static int mark_unknown(Reconcile *rc, const Doc *old, Error *err)
{
    const Doc *node = old;
    STR_EACH (type, str_list_of(STRINGS("Ready", "MemoryPressure", "DiskPressure", "PIDPressure"))) {
        const Doc *last = condition_find(old, type);
        const Doc *unknown =
            last ? condition_new(type, "Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
                 : condition_new(type, "Unknown", "NodeStatusNeverUpdated",
                                 "Kubelet never posted node status.");
        doc_set(&unknown, "lastHeartbeatTime",
                last ? doc_get(last, "lastHeartbeatTime") : doc_get(old, "metadata.creationTimestamp"));
        condition_set(&node, unknown);
    }
    if (client_update_status(rc->client, &res_nodes, old, node, err) < 0)
        return -1;
    if (condition_true(old, "Ready"))
        event_normal(rc->client, old, "NodeNotReady", "Node %s status is now: NodeNotReady", rc->key);
    return 0;
}

static int mark_pod_unready(Reconcile *rc, const Doc *old, const void *data, Error *err)
{
    const Doc *pod = old;
    condition_set(&pod, condition_new("Ready", "False", NULL, NULL));
    if (client_update_status(rc->client, &res_pods, old, pod, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    event_warning(rc->client, pod, "NodeNotReady", "Node is not ready");
    return 0;
}

static void set_taint(const Doc **node, const char *name, const char *effect, bool present)
{
    const char *key = str_cat(TAINT_PREFIX, name);
    DOC_EACH (taint, *node, "spec.taints") {
        if (doc_is(taint, "key", key) && doc_is(taint, "effect", effect)) {
            if (!present)
                doc_set_at(node, "spec.taints", taint_index, NULL);
            return;
        }
    }
    if (present)
        doc_append(node, "spec.taints",
                   doc_build("{key:%s, effect:%s, timeAdded:%p}", key, effect, doc_of_time(clock_now())));
}

static const Doc *with_taints(const Doc *node)
{
    static const struct {
        const char *condition, *status, *taint;
        bool evicts;
    } rules[] = {
        { "Ready", "False", "not-ready", true },
        { "Ready", "Unknown", "unreachable", true },
        { "MemoryPressure", "True", "memory-pressure" },
        { "DiskPressure", "True", "disk-pressure" },
        { "PIDPressure", "True", "pid-pressure" },
        { "NetworkUnavailable", "True", "network-unavailable" },
    };
    for (size_t i = 0; i < COUNT(rules); i++) {
        bool holds = doc_is(condition_find(node, rules[i].condition), "status", rules[i].status);
        set_taint(&node, rules[i].taint, "NoSchedule", holds);
        if (rules[i].evicts)
            set_taint(&node, rules[i].taint, "NoExecute", holds);
    }
    set_taint(&node, "unschedulable", "NoSchedule", doc_bool(node, "spec.unschedulable"));
    return node;
}

static int health_reconcile(Reconcile *rc, const Doc *node, Error *err)
{
    const char *ready = doc_str(condition_find(node, "Ready"), "status");
    Time deadline = silence_deadline(rc, node);
    if (clock_now() < deadline)
        reconcile_at(rc, deadline);
    else if (!str_eq(ready, "Unknown"))
        return mark_unknown(rc, node, err);

    if (update_if_changed(rc, &res_nodes, node, with_taints(node), err) < 0)
        return -1;
    if (!str_eq(ready, "Unknown")) /* a node that still speaks reports on its own pods */
        return 0;
    return reconcile_each(rc, doc_list_filter(cached_pods_on(rc->client, rc->key), pod_is_ready),
                          mark_pod_unready, NULL, err);
}

static void lease_changed(Controller *c, const Doc *old, const Doc *lease)
{
    if (str_eq(meta_namespace(lease), LEASE_NAMESPACE))
        controller_add_key(c, meta_name(lease));
}

const ControllerType controller_node_health = {
    .name = "node-controller",
    .resource = &res_nodes,
    .watches = WATCHES({ &res_leases, lease_changed }, { &res_pods }),
    .reconcile = health_reconcile,
};

/* ---- Eviction ---- */

/* How long the pod may stay on the node: FOREVER, or 0 for not at all. */
static Duration tolerance(const Doc *pod, const Doc *node)
{
    Duration least = FOREVER;
    DOC_EACH (taint, node, "spec.taints") {
        if (!doc_is(taint, "effect", "NoExecute"))
            continue;
        Duration allowed = 0;
        DOC_EACH (toleration, pod, "spec.tolerations") {
            if (toleration_matches(toleration, taint)) {
                allowed = duration_seconds(MAX(doc_int_or(toleration, "tolerationSeconds", INT64_MAX), 0));
                break;
            }
        }
        least = MIN(least, allowed);
    }
    return least;
}

static const Doc *node_of(const Client *client, const Doc *pod)
{
    return doc_len(pod, "spec.nodeName") ? cached_get(client, &res_nodes, NULL, doc_str(pod, "spec.nodeName"))
                                         : NULL;
}

static int eviction_reconcile(Reconcile *rc, const Doc *pod, Error *err)
{
    Duration allowed = tolerance(pod, node_of(rc->client, pod));
    const Doc *note = reconcile_note(rc);
    if (allowed > FOREVER / 2 || meta_deleting(pod)) {
        if (note && !meta_deleting(pod))
            event_normal(rc->client, pod, "TaintManagerEviction", "Cancelling deletion of Pod %s", rc->key);
        reconcile_set_note(rc, NULL);
        return 0;
    }
    if (!doc_is(note, "uid", meta_uid(pod)))
        reconcile_set_note(rc, note = doc_build("{uid:%s, since:%ld}", meta_uid(pod), clock_now()));
    if (clock_now() < doc_int(note, "since") + allowed) {
        reconcile_at(rc, doc_int(note, "since") + allowed);
        return 0;
    }
    event_normal(rc->client, pod, "TaintManagerEviction", "Marking for deletion Pod %s", rc->key);
    return pod_disrupt(rc->client, pod, "DeletionByTaintManager",
                       "Taint manager: deleting due to NoExecute taint", NULL, err);
}

static void tenant_changed(Controller *c, const Doc *old, const Doc *pod)
{
    if (!changed_at(old, pod, "spec.nodeName", "spec.tolerations", "metadata.uid"))
        return;
    if (g_hash_table_contains(c->notes, meta_key(latest(old, pod))) ||
        doc_len(node_of(&c->client, pod), "spec.taints"))
        watch_same_key(c, old, pod);
}

static void taints_changed(Controller *c, const Doc *old, const Doc *node)
{
    if (!doc_same(old, node, "spec.taints"))
        FOR_EACH (pod, cached_pods_on(&c->client, meta_name(latest(old, node))))
            controller_add(c, pod);
}

const ControllerType controller_taint_eviction = {
    .name = "taint-eviction-controller",
    .resource = &res_pods,
    .changed = tenant_changed,
    .watches = WATCHES({ &res_nodes, taints_changed }),
    .reconcile = eviction_reconcile,
};

/* ---- Pod ranges ---- */

static StrList index_by_range(const Doc *node)
{
    return doc_strings(node, "spec.podCIDRs");
}

/* From the top down, away from the ranges that local nodes bring with them. NULL if none is left. */
static const char *free_range(const Client *client, const char *cluster_range)
{
    const char *address, *length_text;
    struct in_addr base;
    int64_t length;
    if (!str_cut(cluster_range, "/", &address, &length_text) || inet_pton(AF_INET, address, &base) != 1 ||
        !str_to_int(length_text, &length) || length < 8 || length > NODE_PREFIX_LENGTH)
        return NULL;
    for (uint32_t i = 1U << (NODE_PREFIX_LENGTH - length); i-- > 0;) {
        uint32_t first = ntohl(base.s_addr) + (i << (32 - NODE_PREFIX_LENGTH));
        const char *range =
            strf("%u.%u.%u.0/%d", first >> 24, first >> 16 & 255, first >> 8 & 255, NODE_PREFIX_LENGTH);
        if (!informer_lookup(informer_for(client, &res_nodes), index_by_range, range).len)
            return range;
    }
    return NULL;
}

static int range_reconcile(Reconcile *rc, const Doc *node, Error *err)
{
    const Controller *c = rc->data;
    if (!c->config->pod_cidr || doc_len(node, "spec.podCIDR") || meta_deleting(node))
        return 0;
    const char *range = free_range(rc->client, c->config->pod_cidr);
    if (!range) {
        event_normal(rc->client, node, "CIDRNotAvailable", "Node %s status is now: CIDRNotAvailable",
                     rc->key);
        return 0;
    }
    const Doc *updated = node;
    doc_overlay(&updated, "spec", doc_build("{podCIDR:%s, podCIDRs:[%s]}", range, range));
    return client_patch(rc->client, &res_nodes, NULL, node, updated, NULL, err);
}

static void range_holder_changed(Controller *c, const Doc *old, const Doc *node)
{
    if (node && !doc_same(old, node, "metadata.uid"))
        controller_add(c, node);
    else if (!node && doc_len(old, "spec.podCIDR"))
        controller_add_all(c, NULL);
}

const ControllerType controller_node_range = {
    .name = "node-ipam-controller",
    .resource = &res_nodes,
    .changed = range_holder_changed,
    .workers = 1, /* so that each choice sees the last */
    .reconcile = range_reconcile,
};
