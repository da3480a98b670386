/* Preemption. On each node that might do, all pods of lower priority are supposed gone and then given back,
 * the most important first, for as long as the newcomer still fits. The node that loses least is chosen. */
#include "scheduler/decision.h"

#include "object/selector.h"

#define MAX_CANDIDATES 100

/* Less is better, and an earlier one outweighs all later ones. */
enum {
    LOSS_VIOLATIONS, /* of disruption budgets */
    LOSS_TOP_PRIORITY,
    LOSS_PRIORITY_SUM,
    LOSS_COUNT,
    LOSS_AGE,
    LOSSES,
};

typedef struct {
    NodeInfo *node;
    DocList victims;
    int64_t loss[LOSSES];
} Candidate;

static Duration age_of(const PodInfo *info)
{
    Time started = doc_time(info->pod, "status.startTime");
    return started ? MAX(clock_now() / SECOND - started / SECOND, 0) : 0;
}

static int compare_importance(const void *left, const void *right)
{
    const PodInfo *a = *(PodInfo *const *)left, *b = *(PodInfo *const *)right;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return age_of(a) != age_of(b) ? (age_of(a) > age_of(b) ? -1 : 1) : strcmp(a->key, b->key);
}

/* `spent` counts, for each budget, the pods before this one that it covers. */
static bool violates_budget(const Decision *d, const PodInfo *info, GHashTable *spent)
{
    bool violates = false;
    FOR_EACH (budget, cached_list(d->client, &res_poddisruptionbudgets, meta_namespace(info->pod))) {
        if (!selector_matches(doc_get(budget, "spec.selector"), meta_labels(info->pod)) ||
            doc_member(doc_get(budget, "status.disruptedPods"), meta_name(info->pod)))
            continue;
        count_add(spent, budget, 1);
        violates |= count_get(spent, budget) > doc_int(budget, "status.disruptionsAllowed");
    }
    return violates;
}

static void reprieve(Decision *d, Candidate *candidate, PodInfo *info, bool violates)
{
    suppose_placed(d, info, candidate->node);
    if (!filter_node(d, candidate->node).reasons.len)
        return;
    suppose_removed(d, info);
    if (!candidate->victims.len || info->priority > candidate->loss[LOSS_TOP_PRIORITY]) {
        candidate->loss[LOSS_TOP_PRIORITY] = info->priority;
        candidate->loss[LOSS_AGE] = age_of(info);
    }
    candidate->loss[LOSS_VIOLATIONS] += violates;
    candidate->loss[LOSS_PRIORITY_SUM] +=
        info->priority - INT32_MIN; /* so that fewer is better below zero too */
    candidate->loss[LOSS_COUNT]++;
    doc_list_add(&candidate->victims, info->pod);
}

/* Returns the reasons why this node will not do, if it will not. */
static StrList choose_victims(Decision *d, Candidate *candidate)
{
    NodeInfo *node = candidate->node;
    g_autoptr(GPtrArray) lesser = g_ptr_array_new();
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, node->pods);
    for (void *info; g_hash_table_iter_next(&iter, &info, NULL);)
        if (((PodInfo *)info)->priority < d->info->priority)
            g_ptr_array_add(lesser, info);
    if (!lesser->len)
        return (StrList){ 0 };
    g_ptr_array_sort(lesser, compare_importance);

    g_autoptr(GHashTable) spent = g_hash_table_new(NULL, NULL);
    bool *violates = scratch_new(bool, lesser->len);
    for (size_t i = 0; i < lesser->len; i++) {
        violates[i] = violates_budget(d, lesser->pdata[i], spent);
        suppose_removed(d, lesser->pdata[i]);
    }
    StrList reasons = filter_node(d, node).reasons;
    for (int protected_ones = 1; protected_ones >= 0 && !reasons.len; protected_ones--)
        for (size_t i = 0; i < lesser->len; i++)
            if (violates[i] == protected_ones)
                reprieve(d, candidate, lesser->pdata[i], violates[i]);

    for (size_t i = 0; i < lesser->len; i++)
        if (!((PodInfo *)lesser->pdata[i])->node)
            suppose_placed(d, lesser->pdata[i], node);
    return reasons;
}

static bool loses_less(const Candidate *a, const Candidate *b)
{
    for (size_t i = 0; i < COUNT(a->loss); i++)
        if (a->loss[i] != b->loss[i])
            return a->loss[i] < b->loss[i];
    return false;
}

static bool outranks_any(const Decision *d)
{
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, d->cache->priorities);
    for (void *priority; g_hash_table_iter_next(&iter, &priority, NULL);)
        if ((intptr_t)priority < d->info->priority)
            return true;
    return false;
}

static bool victims_still_leaving(Decision *d)
{
    NodeInfo *node = d->info->nominated;
    if (!node || filter_node(d, node).hopeless)
        return false;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, node->pods);
    for (void *each; g_hash_table_iter_next(&iter, &each, NULL);) {
        const PodInfo *other = each;
        if (other->priority < d->info->priority && meta_deleting(other->pod) &&
            doc_is(condition_find(other->pod, "DisruptionTarget"), "reason", "PreemptionByScheduler"))
            return true;
    }
    return false;
}

const char *preempt(Decision *d, const Refusal *refusals, Outcome *outcome)
{
    if (doc_is(d->pod, "spec.preemptionPolicy", "Never"))
        return "preemption: not eligible due to preemptionPolicy=Never.";
    if (victims_still_leaving(d)) {
        outcome->nominee = d->info->nominated;
        return "preemption: not eligible due to a terminating pod on the nominated node.";
    }

    const GPtrArray *roster = d->cache->roster;
    bool possible = outranks_any(d);
    Candidate best = { 0 };
    StrList reasons = { 0 };
    for (size_t i = 0, found = 0; i < roster->len && found < MAX_CANDIDATES; i++) {
        if (refusals[i].hopeless) {
            str_list_add(&reasons, "Preemption is not helpful for scheduling");
            continue;
        }
        Candidate candidate = { roster->pdata[i] };
        StrList obstacles = possible ? choose_victims(d, &candidate) : (StrList){ 0 };
        STR_EACH (obstacle, obstacles)
            str_list_add(&reasons, obstacle);
        if (!obstacles.len && !candidate.victims.len)
            str_list_add(&reasons, "No preemption victims found for incoming pod");
        found += candidate.victims.len && !candidate.loss[LOSS_VIOLATIONS];
        if (candidate.victims.len && (!best.node || loses_less(&candidate, &best)))
            best = candidate;
    }
    outcome->nominee = best.node;
    outcome->victims = best.victims;
    return best.node ? NULL : str_cat("preemption: ", unavailable_message(roster->len, reasons));
}
