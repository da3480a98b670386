/* Chooses among the nodes that fit. Each measure gives every node a raw value, which is scaled against the
 * others' to between 0 and 1 and weighted as upstream weights it. */
#include "scheduler/decision.h"

#include "object/pod.h"

#include <math.h>

/* The skews that pods of one controller may have by default, over nodes and over zones. */
#define DEFAULT_NODE_SKEW 3
#define DEFAULT_ZONE_SKEW 5

typedef struct {
    const Decision *d;
    NodeInfo **nodes;
    size_t count;
    const Doc *owners;    /* set if the pod is spread by default */
    GHashTable *per_zone; /* how many of its siblings the candidates of each zone have */
    double node_weight, zone_weight;
    DocList wishes;
} Field;

static double share_used(const Field *field, const NodeInfo *node, Amount amount, Amount of)
{
    double used = (double)(node->requested[amount] + field->d->info->requests[amount]);
    return node->allocatable[of] > 0 ? MIN(used / (double)node->allocatable[of], 1) : 1;
}

static double room_left(const Field *field, const NodeInfo *node)
{
    return 1 - (share_used(field, node, AMOUNT_SCORED_CPU, AMOUNT_CPU) +
                share_used(field, node, AMOUNT_SCORED_MEMORY, AMOUNT_MEMORY)) /
                   2;
}

static double balance(const Field *field, const NodeInfo *node)
{
    const int64_t *requests = field->d->info->requests;
    if (!requests[AMOUNT_CPU] && !requests[AMOUNT_MEMORY])
        return 0;
    return 1 - fabs(share_used(field, node, AMOUNT_CPU, AMOUNT_CPU) -
                    share_used(field, node, AMOUNT_MEMORY, AMOUNT_MEMORY)) /
                   2;
}

static double discouraging_taints(const Field *field, const NodeInfo *node)
{
    size_t count = 0;
    DOC_EACH (taint, node->taints, "")
        count += doc_is(taint, "effect", "PreferNoSchedule") && !pod_tolerates(field->d->pod, taint);
    return (double)count;
}

static double node_preference(const Field *field, const NodeInfo *node)
{
    int64_t weight = 0;
    FOR_EACH (wish, field->wishes)
        if (node_selector_term_matches(doc_get(wish, "preference"), node->node))
            weight += doc_int(wish, "weight");
    return (double)weight;
}

static double crowding(const Field *field, const NodeInfo *node)
{
    if (!field->owners)
        return score_spread(field->d, node);
    double value =
        (double)count_get(node->siblings, field->owners) * field->node_weight + DEFAULT_NODE_SKEW - 1;
    if (node->zone)
        value += (double)count_get(field->per_zone, node->zone) * field->zone_weight + DEFAULT_ZONE_SKEW - 1;
    return value;
}

static double pod_preference(const Field *field, const NodeInfo *node)
{
    return score_pod_affinity(field->d, node);
}

typedef enum {
    SCALE_NONE,
    SCALE_TO_MOST,
    SCALE_REVERSED, /* the least is best */
    SCALE_TO_RANGE,
} Scale;

static const struct {
    double (*measure)(const Field *field, const NodeInfo *node);
    Scale scale;
    double weight;
} measures[] = {
    { discouraging_taints, SCALE_REVERSED, 3 },
    { node_preference, SCALE_TO_MOST, 2 },
    { crowding, SCALE_REVERSED, 2 },
    { pod_preference, SCALE_TO_RANGE, 2 },
    { room_left, SCALE_NONE, 1 },
    { balance, SCALE_NONE, 1 },
};

static double scaled(Scale scale, double value, double least, double most)
{
    if (isnan(value))
        return 0;
    switch (scale) {
    case SCALE_TO_MOST:
        return most > 0 ? value / most : 0;
    case SCALE_REVERSED:
        return most > 0 ? (most + least - value) / most : 1;
    case SCALE_TO_RANGE:
        return most > least ? (value - least) / (most - least) : 0;
    default:
        return value;
    }
}

static void spread_by_default(Field *field)
{
    field->owners = doc_get(field->d->pod, "metadata.ownerReferences");
    field->per_zone = scratch_defer((GDestroyNotify)g_hash_table_unref, g_hash_table_new(NULL, NULL));
    for (size_t i = 0; i < field->count; i++)
        if (field->nodes[i]->zone)
            count_add(field->per_zone, field->nodes[i]->zone,
                      count_get(field->nodes[i]->siblings, field->owners));
    field->node_weight = log((double)field->count + 2);
    field->zone_weight = log(g_hash_table_size(field->per_zone) + 2);
}

NodeInfo *best_node(const Decision *d, NodeInfo **nodes, size_t count)
{
    if (count == 1)
        return nodes[0];
    Field field = { d, nodes, count,
                    .wishes = doc_items(
                        d->pod,
                        "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution") };
    if (meta_controller(d->pod) && !doc_len(d->pod, "spec.topologySpreadConstraints"))
        spread_by_default(&field);

    double *totals = scratch_new(double, count), *values = scratch_new(double, count);
    for (size_t m = 0; m < COUNT(measures); m++) {
        double least = INFINITY, most = -INFINITY;
        for (size_t i = 0; i < count; i++) {
            values[i] = measures[m].measure(&field, nodes[i]);
            least = values[i] < least ? values[i] : least;
            most = values[i] > most ? values[i] : most;
        }
        for (size_t i = 0; i < count; i++)
            totals[i] += measures[m].weight * scaled(measures[m].scale, values[i], least, most);
    }
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (totals[i] > totals[best])
            best = i;
    return nodes[best];
}
