/* The search for a node. In a large cluster it stops at a sample of those that fit, and the next search
 * goes on from there, so the cost of a pod does not grow with the number of nodes. */
#include "scheduler/decision.h"

#define SAMPLE 100
#define NODE_AFFINITY "spec.affinity.nodeAffinity."
#define REQUIRED_NODES NODE_AFFINITY "requiredDuringSchedulingIgnoredDuringExecution"

/* A pod with preferences gets a wider look: up to half of the nodes, and fewer as the cluster grows. */
static size_t sample_size(const Decision *d)
{
    size_t nodes = d->cache->roster->len;
    if (!doc_has(d->pod, "spec.affinity") && !doc_has(d->pod, "spec.topologySpreadConstraints"))
        return SAMPLE;
    return MAX(SAMPLE, nodes * (50 - MIN(nodes / 125, 45)) / 100);
}

/* The one node that a DaemonSet's pod, or one like it, is meant for. */
static const char *pinned_node(const Doc *pod)
{
    DocList terms = doc_items(pod, REQUIRED_NODES ".nodeSelectorTerms");
    const Doc *field =
        terms.len == 1 ? doc_find(terms.items[0], "matchFields", "key", "metadata.name") : NULL;
    if (!doc_is(field, "operator", "In") || doc_len(field, "values") != 1)
        return NULL;
    return doc_strings(field, "values").items[0];
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *unavailable_message(size_t nodes, StrList reasons)
{
    if (reasons.len)
        qsort(reasons.items, reasons.len, sizeof *reasons.items, compare_texts);
    StrList counted = { 0 };
    for (size_t first = 0, next = 0; first < reasons.len; first = next) {
        while (next < reasons.len && str_eq(reasons.items[next], reasons.items[first]))
            next++;
        str_list_add(&counted, strf("%zu %s", next - first, reasons.items[first]));
    }
    return strf("0/%zu nodes are available: %s.", nodes, str_join(str_list_sorted(counted), ", "));
}

static Outcome give_up(Decision *d, const Refusal *refusals, const char *for_all)
{
    size_t nodes = d->cache->roster->len;
    Outcome outcome = { .awaits = AWAITS_NODE };
    StrList reasons = { 0 };
    for (size_t i = 0; i < nodes; i++) {
        outcome.awaits |= refusals[i].awaits;
        STR_EACH (reason, refusals[i].reasons)
            str_list_add(&reasons, reason);
    }
    outcome.message = for_all ? strf("0/%zu nodes are available: %s.", nodes, for_all)
                              : unavailable_message(nodes, reasons);
    const char *obstacle = preempt(d, refusals, &outcome);
    if (obstacle)
        outcome.message =
            strf("%s%s%s", outcome.message, for_all ? " " : " no new claims to deallocate, ", obstacle);
    return outcome;
}

static bool fits(Decision *d, NodeInfo *node)
{
    return node && node->node && !filter_node(d, node).reasons.len;
}

Outcome decide(const Client *client, Cache *cache, PodInfo *info, size_t *cursor)
{
    const GPtrArray *roster = cache->roster;
    if (!roster->len)
        return (Outcome){ .message = "no nodes available to schedule pods", .awaits = AWAITS_NODE };
    const Doc *pod = info->pod;
    if (doc_len(pod, "spec.resourceClaims"))
        return (Outcome){ .message = "dynamic resource allocation (spec.resourceClaims) is not supported" };

    Decision d = { client, cache, info, pod,
                   doc_has(pod, "spec.nodeSelector") || doc_has(pod, REQUIRED_NODES) };
    const char *for_all = volumes_prepare(&d), *pinned = pinned_node(pod);
    topology_prepare(&d);
    NodeInfo *obvious = pinned ? g_hash_table_lookup(cache->nodes, pinned) : info->nominated;
    if (!for_all && fits(&d, obvious))
        return (Outcome){ obvious };

    size_t wanted = sample_size(&d), found = 0, start = *cursor, seen = 0;
    NodeInfo **feasible = scratch_new(NodeInfo *, wanted);
    Refusal *refusals = NULL;
    for (; seen < roster->len && found < wanted; seen++) {
        size_t index = (start + seen) % roster->len;
        NodeInfo *node = roster->pdata[index];
        Refusal refusal = { 0 };
        if (for_all)
            refuse_outright(&refusal, AWAITS_STORAGE, for_all);
        else if (pinned && node != obvious)
            refuse_outright(&refusal, 0, "node(s) didn't satisfy plugin(s) [NodeAffinity]");
        else
            refusal = filter_node(&d, node);

        if (!refusal.reasons.len) {
            feasible[found++] = node;
        } else if (!found) {
            refusals = refusals ? refusals : scratch_new(Refusal, roster->len);
            refusals[index] = refusal;
        }
    }
    *cursor = (start + seen) % roster->len;
    return found ? (Outcome){ best_node(&d, feasible, found) } : give_up(&d, refusals, for_all);
}
