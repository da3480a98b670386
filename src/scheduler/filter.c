/* The tests that a node must pass, in upstream's order and words. The first that fails gives the reason. */
#include "scheduler/decision.h"

#include "object/pod.h"
#include "object/quantity.h"

bool refuse(Refusal *refusal, unsigned awaits, const char *reason)
{
    str_list_add(&refusal->reasons, reason);
    refusal->awaits |= awaits;
    return false;
}

bool refuse_outright(Refusal *refusal, unsigned awaits, const char *reason)
{
    refusal->hopeless = true;
    return refuse(refusal, awaits, reason);
}

static bool filter_cordon(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    return !node->unschedulable ||
           pod_tolerates(d->pod,
                         doc_build("{key:'node.kubernetes.io/unschedulable', effect:'NoSchedule'}")) ||
           refuse_outright(refusal, AWAITS_NODE, "node(s) were unschedulable");
}

static const Doc *untolerated_taint(const Doc *pod, const NodeInfo *node)
{
    DOC_EACH (taint, node->taints, "")
        if (!doc_is(taint, "effect", "PreferNoSchedule") && !pod_tolerates(pod, taint))
            return taint;
    return NULL;
}

bool tolerates_node(const Doc *pod, const NodeInfo *node)
{
    return !untolerated_taint(pod, node);
}

static bool filter_taints(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    return tolerates_node(d->pod, node) ||
           refuse_outright(refusal, AWAITS_NODE, "node(s) had untolerated taint(s)");
}

static bool filter_node_affinity(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    return !d->selective || pod_selects_node(d->pod, node->node) ||
           refuse_outright(refusal, AWAITS_NODE, "node(s) didn't match Pod's node affinity/selector");
}

static bool ports_clash(const Doc *a, const Doc *b)
{
    const char *left = str_or(doc_str(a, "hostIP"), "0.0.0.0"),
               *right = str_or(doc_str(b, "hostIP"), "0.0.0.0");
    return doc_same(a, b, "hostPort") && doc_same(a, b, "protocol") &&
           (str_eq(left, right) || str_in("0.0.0.0", left, right));
}

static bool filter_ports(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    DOC_EACH (wanted, d->info->ports, "") {
        for (size_t i = 0; i < node->port_users->len; i++) {
            const PodInfo *user = node->port_users->pdata[i];
            DOC_EACH (taken, user->ports, "")
                if (ports_clash(wanted, taken))
                    return refuse(refusal, AWAITS_DEPARTURE,
                                  "node(s) didn't have free ports for the requested pod ports");
        }
    }
    return true;
}

static void check_room(Refusal *refusal, const char *name, __int128 wanted, __int128 used,
                       __int128 allocatable)
{
    if (wanted <= 0 || wanted <= allocatable - used)
        return;
    refuse(refusal, AWAITS_DEPARTURE, str_cat("Insufficient ", name));
    refusal->hopeless |= wanted > allocatable;
}

static bool filter_resources(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    if (g_hash_table_size(node->pods) >= node->max_pods)
        refuse(refusal, AWAITS_DEPARTURE, "Too many pods");
    for (Amount i = 0; i < COUNT(amount_names); i++)
        check_room(refusal, amount_names[i], d->info->requests[i], node->requested[i], node->allocatable[i]);
    DOC_EACH_MEMBER (request, d->info->extended, "") {
        const char *name = request->key->text;
        check_room(refusal, name, quantity_of(request->value).nanos,
                   resources_get(node->extended, name).nanos,
                   resources_get(doc_get(node->node, "status.allocatable"), name).nanos);
    }
    return !refusal->reasons.len;
}

static Refusal run_filters(Decision *d, const NodeInfo *node)
{
    static bool (*const filters[])(Decision *, const NodeInfo *, Refusal *) = {
        filter_cordon,    filter_taints,  filter_node_affinity, filter_ports,
        filter_resources, filter_volumes, filter_spread,        filter_pod_affinity,
    };
    Refusal refusal = { 0 };
    for (size_t i = 0; i < COUNT(filters); i++)
        if (!filters[i](d, node, &refusal))
            break;
    return refusal;
}

void suppose_placed(Decision *d, PodInfo *other, NodeInfo *node)
{
    cache_place(d->cache, other, node);
    topology_count(d, other->cohort, node, 1);
}

void suppose_removed(Decision *d, PodInfo *other)
{
    topology_count(d, other->cohort, other->node, -1);
    cache_place(d->cache, other, NULL);
}

/* Room that is being made for a pod of no lower priority is not free. That pod may yet go elsewhere, so
 * this one must fit both with it and without it. */
Refusal filter_node(Decision *d, NodeInfo *node)
{
    size_t supposed = 0;
    for (size_t i = 0; i < node->nominees->len; i++) {
        PodInfo *nominee = node->nominees->pdata[i];
        if (nominee != d->info && nominee->priority >= d->info->priority) {
            suppose_placed(d, nominee, node);
            supposed++;
        }
    }
    Refusal refusal = run_filters(d, node);
    for (size_t i = 0; i < node->nominees->len; i++) {
        PodInfo *nominee = node->nominees->pdata[i];
        if (nominee->node)
            suppose_removed(d, nominee);
    }
    return supposed && !refusal.reasons.len ? run_filters(d, node) : refusal;
}
