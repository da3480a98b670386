/* Pod affinity, anti-affinity and topology spread. Each rule that bears on the pod becomes a tally of the
 * pods that it matches in each domain, a domain being a value of a node label. Tallies are filled from
 * cohorts, found by label, so their cost follows the nodes that hold matching pods, not the number of pods.
 */
#include "scheduler/decision.h"

#include "object/pod.h"
#include "object/selector.h"

#include <math.h>

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"

typedef enum {
    RULE_AFFINITY,
    RULE_ANTI_AFFINITY,
    RULE_REPELLED, /* by the anti-affinity of placed pods */
    RULE_PREFERENCE,
    RULE_SPREAD,
    RULE_SOFT_SPREAD,
} RuleType;

typedef struct Rule {
    RuleType type;
    const Doc *term, *selector; /* no term: it stands for placed pods' terms with this key */
    const char *key;
    int64_t weight;
    GHashTable *tally;   /* by label value */
    GHashTable *domains; /* for spread, the set of eligible label values */
    int64_t least;       /* for spread, the smallest count among them; -1 if it must be found again */
    struct Rule *next;
} Rule;

struct Topology {
    Rule *rules; /* in the order of their types, as far as the pod's own go */
    const Doc *traits;
};

static GHashTable *scratch_table(void)
{
    return scratch_defer((GDestroyNotify)g_hash_table_unref, g_hash_table_new(NULL, NULL));
}

static const Doc *domain_of(const Rule *rule, const NodeInfo *node)
{
    return doc_member(node->labels, rule->key);
}

static int64_t count_at(const Rule *rule, const NodeInfo *node)
{
    return count_get(rule->tally, domain_of(rule, node));
}

static bool is_spread(const Rule *rule)
{
    return rule->type == RULE_SPREAD || rule->type == RULE_SOFT_SPREAD;
}

static Rule *add_rule(Topology *topology, RuleType type, const Doc *term, const char *key, int64_t weight)
{
    Rule **end = &topology->rules;
    while (*end)
        end = &(*end)->next;
    *end = scratch_new(Rule, 1);
    **end = (Rule){ type, term, doc_get(term, "labelSelector"), key, weight, scratch_table(), .least = -1 };
    return *end;
}

/* Does a term that pods like `from` hold select pods like `to`? */
static bool term_selects(const Decision *d, const Doc *term, const Doc *from, const Doc *to)
{
    if (!selector_matches(doc_get(term, "labelSelector"), doc_get(to, "labels")))
        return false;
    const char *ns = doc_str(to, "ns");
    const Doc *selector = doc_get(term, "namespaceSelector");
    if (!selector && !doc_len(term, "namespaces"))
        return doc_is(from, "ns", ns);
    return doc_contains(term, "namespaces", ns) ||
           selector_matches(selector, meta_labels(cached_get(d->client, &res_namespaces, NULL, ns)));
}

static bool rule_selects(const Decision *d, const Rule *rule, const Doc *traits)
{
    const Doc *own = d->topology->traits;
    if (is_spread(rule))
        return !doc_bool(traits, "deleting") && doc_same(own, traits, "ns") &&
               (doc_len(rule->selector, "matchLabels") || doc_len(rule->selector, "matchExpressions")) &&
               selector_matches(rule->selector, doc_get(traits, "labels"));
    if (rule->type != RULE_AFFINITY)
        return term_selects(d, rule->term, own, traits);
    /* One pod must answer all the required terms together. */
    DOC_EACH (term, own, "affinity.podAffinity." REQUIRED)
        if (!term_selects(d, term, own, traits))
            return false;
    return true;
}

/* Spreading counts only the nodes that the pod could use. */
static bool is_eligible(const Decision *d, const Rule *rule, const NodeInfo *node)
{
    for (const Rule *other = d->topology->rules; other; other = other->next)
        if (other->type == rule->type && !domain_of(other, node))
            return false;
    if (d->selective && !doc_is(rule->term, "nodeAffinityPolicy", "Ignore") &&
        !pod_selects_node(d->pod, node->node))
        return false;
    return !doc_is(rule->term, "nodeTaintsPolicy", "Honor") || tolerates_node(d->pod, node);
}

static void tally_node(const Decision *d, Rule *rule, const NodeInfo *node, int64_t change)
{
    const Doc *domain = domain_of(rule, node);
    if (domain && (!is_spread(rule) || is_eligible(d, rule, node))) {
        count_add(rule->tally, domain, change);
        rule->least = -1;
    }
}

/* Tally `change` pods of a cohort on `only`, or with NULL each of its pods where it is, `change` times. */
static void tally(const Decision *d, Rule *rule, const Cohort *cohort, const NodeInfo *only, int64_t change)
{
    if (only) {
        tally_node(d, rule, only, change);
        return;
    }
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, cohort->per_node);
    for (void *node, *count; g_hash_table_iter_next(&iter, &node, &count);)
        tally_node(d, rule, node, change * (intptr_t)count);
}

static void tally_their_term(Decision *d, RuleType type, const Doc *term, const Cohort *cohort,
                             const NodeInfo *only, int64_t change)
{
    if (!term_selects(d, term, cohort->traits, d->topology->traits))
        return;
    const char *key = doc_str(term, "topologyKey");
    Rule *rule = d->topology->rules;
    while (rule && (rule->term || rule->type != type || !str_eq(rule->key, key)))
        rule = rule->next;
    tally(d, rule ? rule : add_rule(d->topology, type, NULL, str_copy(key), 1), cohort, only, change);
}

/* Affinity works both ways: placed pods draw the newcomer near, or keep it off. */
static void tally_their_terms(Decision *d, const Cohort *cohort, const NodeInfo *only, int64_t change)
{
    const Doc *affinity = doc_get(cohort->traits, "affinity");
    DOC_EACH (term, affinity, "podAntiAffinity." REQUIRED)
        tally_their_term(d, RULE_REPELLED, term, cohort, only, change);
    DOC_EACH (term, affinity, "podAffinity." REQUIRED)
        tally_their_term(d, RULE_PREFERENCE, term, cohort, only, change);
    DOC_EACH (wish, affinity, "podAffinity." PREFERRED)
        tally_their_term(d, RULE_PREFERENCE, doc_get(wish, "podAffinityTerm"), cohort, only,
                         change * doc_int(wish, "weight"));
    DOC_EACH (wish, affinity, "podAntiAffinity." PREFERRED)
        tally_their_term(d, RULE_PREFERENCE, doc_get(wish, "podAffinityTerm"), cohort, only,
                         -change * doc_int(wish, "weight"));
}

void topology_count(Decision *d, const Cohort *cohort, const NodeInfo *node, int64_t change)
{
    for (Rule *rule = d->topology->rules; rule; rule = rule->next)
        if (rule->term && rule_selects(d, rule, cohort->traits))
            tally(d, rule, cohort, node, change);
    tally_their_terms(d, cohort, node, change);
}

/* The fewest cohorts that include all that a selector can match, as a table's values; NULL for none. */
static GHashTable *candidates_for(const Cache *cache, const Doc *selector)
{
    StrList demanded = { 0 };
    DOC_EACH_MEMBER (label, selector, "matchLabels")
        str_list_add(&demanded, str_cat(label->key->text, "=", doc_str(label->value, "")));
    DOC_EACH (test, selector, "matchExpressions")
        if (doc_is(test, "operator", "In") && doc_len(test, "values") == 1)
            str_list_add(&demanded, str_cat(doc_str(test, "key"), "=", doc_strings(test, "values").items[0]));

    GHashTable *fewest = cache->cohorts;
    STR_EACH (entry, demanded) {
        GHashTable *set = g_hash_table_lookup(cache->by_label, entry);
        if (!set)
            return NULL;
        if (g_hash_table_size(set) < g_hash_table_size(fewest))
            fewest = set;
    }
    return fewest;
}

static void fill_rule(Decision *d, Rule *rule)
{
    if (is_spread(rule)) {
        rule->domains = scratch_table();
        for (size_t i = 0; i < d->cache->roster->len; i++)
            if (is_eligible(d, rule, d->cache->roster->pdata[i]))
                g_hash_table_add(rule->domains, (void *)domain_of(rule, d->cache->roster->pdata[i]));
    }
    GHashTable *candidates = candidates_for(d->cache, rule->selector);
    if (!candidates)
        return;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, candidates);
    for (void *cohort; g_hash_table_iter_next(&iter, NULL, &cohort);)
        if (rule_selects(d, rule, ((Cohort *)cohort)->traits))
            tally(d, rule, cohort, NULL, 1);
}

static Rule *add_term(Topology *topology, RuleType type, const Doc *term, int64_t weight)
{
    return add_rule(topology, type, term, doc_str(term, "topologyKey"), weight);
}

void topology_prepare(Decision *d)
{
    const Doc *affinity = doc_get(d->pod, "spec.affinity");
    Topology *topology = d->topology = scratch_new(Topology, 1);
    topology->traits =
        doc_build("{ns:%s, labels:%p, affinity:%p}", meta_namespace(d->pod), meta_labels(d->pod), affinity);

    DOC_EACH (term, affinity, "podAffinity." REQUIRED)
        add_term(topology, RULE_AFFINITY, term, 0);
    DOC_EACH (term, affinity, "podAntiAffinity." REQUIRED)
        add_term(topology, RULE_ANTI_AFFINITY, term, 0);
    DOC_EACH (wish, affinity, "podAffinity." PREFERRED)
        add_term(topology, RULE_PREFERENCE, doc_get(wish, "podAffinityTerm"), doc_int(wish, "weight"));
    DOC_EACH (wish, affinity, "podAntiAffinity." PREFERRED)
        add_term(topology, RULE_PREFERENCE, doc_get(wish, "podAffinityTerm"), -doc_int(wish, "weight"));
    DOC_EACH (term, d->pod, "spec.topologySpreadConstraints") {
        bool hard = doc_is(term, "whenUnsatisfiable", "DoNotSchedule");
        Rule *rule = add_term(topology, hard ? RULE_SPREAD : RULE_SOFT_SPREAD, term, 0);
        STR_EACH (key, doc_strings(term, "matchLabelKeys"))
            if (rule->selector && meta_label(d->pod, key))
                doc_set_member(&rule->selector, "matchLabels", key, doc_member(meta_labels(d->pod), key));
    }
    for (Rule *rule = topology->rules; rule; rule = rule->next)
        fill_rule(d, rule);

    GHashTableIter iter;
    g_hash_table_iter_init(&iter, d->cache->opinionated);
    for (void *cohort; g_hash_table_iter_next(&iter, &cohort, NULL);)
        tally_their_terms(d, cohort, NULL, 1);
}

static int64_t least_count(Rule *rule)
{
    if (g_hash_table_size(rule->domains) < doc_int_or(rule->term, "minDomains", 1))
        return 0;
    if (rule->least < 0) {
        rule->least = INT32_MAX;
        GHashTableIter iter;
        g_hash_table_iter_init(&iter, rule->domains);
        for (void *domain; g_hash_table_iter_next(&iter, &domain, NULL);)
            rule->least = MIN(rule->least, count_get(rule->tally, domain));
    }
    return rule->least;
}

bool filter_spread(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    for (Rule *rule = d->topology->rules; rule; rule = rule->next) {
        if (rule->type != RULE_SPREAD)
            continue;
        if (!domain_of(rule, node))
            return refuse_outright(
                refusal, AWAITS_NODE,
                "node(s) didn't match pod topology spread constraints (missing required label)");
        int64_t skew = count_at(rule, node) + rule_selects(d, rule, d->topology->traits) - least_count(rule);
        if (skew > doc_int(rule->term, "maxSkew"))
            return refuse(refusal, AWAITS_ARRIVAL | AWAITS_DEPARTURE,
                          "node(s) didn't match pod topology spread constraints");
    }
    return true;
}

/* The first of a group of pods that want to be together may go anywhere. */
static bool has_company(const Decision *d, const Rule *rule, const NodeInfo *node)
{
    return domain_of(rule, node) &&
           (count_at(rule, node) > 0 ||
            (!g_hash_table_size(rule->tally) && rule_selects(d, rule, d->topology->traits)));
}

bool filter_pod_affinity(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    unsigned awaits = AWAITS_ARRIVAL | AWAITS_DEPARTURE;
    for (const Rule *rule = d->topology->rules; rule; rule = rule->next) {
        if (rule->type == RULE_AFFINITY && !has_company(d, rule, node))
            return refuse_outright(refusal, awaits, "node(s) didn't match pod affinity rules");
        if (rule->type == RULE_ANTI_AFFINITY && count_at(rule, node) > 0)
            return refuse(refusal, AWAITS_DEPARTURE, "node(s) didn't match pod anti-affinity rules");
        if (rule->type == RULE_REPELLED && count_at(rule, node) > 0)
            return refuse(refusal, AWAITS_DEPARTURE,
                          "node(s) didn't satisfy existing pods anti-affinity rules");
    }
    return true;
}

/* A pod in one of many small domains weighs more than one in a few large ones. */
double score_spread(const Decision *d, const NodeInfo *node)
{
    double crowding = 0;
    for (const Rule *rule = d->topology->rules; rule; rule = rule->next) {
        if (rule->type != RULE_SOFT_SPREAD)
            continue;
        if (!domain_of(rule, node))
            return NAN;
        crowding += (double)count_at(rule, node) * log(g_hash_table_size(rule->domains) + 2) +
                    (double)doc_int(rule->term, "maxSkew") - 1;
    }
    return crowding;
}

double score_pod_affinity(const Decision *d, const NodeInfo *node)
{
    int64_t score = 0;
    for (const Rule *rule = d->topology->rules; rule; rule = rule->next)
        if (rule->type == RULE_PREFERENCE)
            score += rule->weight * count_at(rule, node);
    return (double)score;
}
