/* Kept documents are unique by content, so here an address stands for a set of labels or a list of owners. */
#include "scheduler/cache.h"

#include "object/pod.h"
#include "object/quantity.h"
#include "object/volume.h"

#define NOMINAL_CPU 100
#define NOMINAL_MEMORY (200 * (int64_t)MIB)

const char *const amount_names[] = { "cpu", "memory", "ephemeral-storage" };

int64_t count_get(GHashTable *counts, const void *key)
{
    return (intptr_t)g_hash_table_lookup(counts, key);
}

void count_add(GHashTable *counts, const void *key, int64_t change)
{
    intptr_t count = count_get(counts, key) + change;
    if (count)
        g_hash_table_insert(counts, (void *)key, (void *)count);
    else
        g_hash_table_remove(counts, key);
}

static GHashTable *address_table_new(void)
{
    return g_hash_table_new(NULL, NULL);
}

static void read_amounts(const Doc *list, int64_t amounts[AMOUNT_COUNT])
{
    for (Amount i = 0; i < COUNT(amount_names); i++) {
        Quantity quantity = resources_get(list, amount_names[i]);
        amounts[i] = i == AMOUNT_CPU ? quantity_millis(quantity) : quantity_units(quantity);
    }
    amounts[AMOUNT_SCORED_CPU] = doc_has(list, "cpu") ? amounts[AMOUNT_CPU] : NOMINAL_CPU;
    amounts[AMOUNT_SCORED_MEMORY] = doc_has(list, "memory") ? amounts[AMOUNT_MEMORY] : NOMINAL_MEMORY;
}

/* ---- Nodes ---- */

static void node_free(void *data)
{
    NodeInfo *node = data;
    doc_unref(node->node);
    doc_unref(node->extended);
    g_hash_table_unref(node->pods);
    g_hash_table_unref(node->siblings);
    g_ptr_array_unref(node->port_users);
    g_ptr_array_unref(node->nominees);
    g_free(node->name);
    g_free(node);
}

NodeInfo *cache_node(Cache *cache, const char *name)
{
    NodeInfo *node = g_hash_table_lookup(cache->nodes, name);
    if (!node) {
        node = g_new(NodeInfo, 1);
        *node = (NodeInfo){ g_strdup(name), .pods = address_table_new(), .siblings = address_table_new(),
                            .port_users = g_ptr_array_new(), .nominees = g_ptr_array_new() };
        g_hash_table_insert(cache->nodes, g_strdup(name), node);
    }
    return node;
}

static void drop_if_unused(Cache *cache, NodeInfo *node)
{
    if (node && !node->node && !g_hash_table_size(node->pods))
        g_hash_table_remove(cache->nodes, node->name);
}

void cache_set_node(Cache *cache, const char *name, const Doc *doc)
{
    NodeInfo *node = cache_node(cache, name);
    if (doc && !node->node)
        g_ptr_array_add(cache->roster, node);
    if (!doc) {
        g_ptr_array_remove_fast(cache->roster, node);
        while (node->nominees->len)
            cache_nominate(node->nominees->pdata[0], NULL);
    }
    doc_assign(&node->node, doc);
    node->labels = meta_labels(node->node);
    node->zone = doc_member(node->labels, "topology.kubernetes.io/zone");
    node->taints = doc_get(node->node, "spec.taints");
    node->unschedulable = doc_bool(doc, "spec.unschedulable");
    read_amounts(doc_get(doc, "status.allocatable"), node->allocatable);
    node->max_pods = quantity_units(quantity_of(doc_get(doc, "status.allocatable.pods")));
    drop_if_unused(cache, node);
}

/* ---- Cohorts ---- */

static void cohort_free(void *data)
{
    Cohort *cohort = data;
    doc_unref(cohort->traits);
    g_hash_table_unref(cohort->per_node);
    g_free(cohort);
}

static void file_cohort(Cache *cache, Cohort *cohort, bool present)
{
    DOC_EACH_MEMBER (label, cohort->traits, "labels") {
        const char *entry = str_cat(label->key->text, "=", doc_str(label->value, ""));
        GHashTable *set = g_hash_table_lookup(cache->by_label, entry);
        if (!set)
            g_hash_table_insert(cache->by_label, g_strdup(entry), set = address_table_new());
        if (present)
            g_hash_table_add(set, cohort);
        else if (g_hash_table_remove(set, cohort) && !g_hash_table_size(set))
            g_hash_table_remove(cache->by_label, entry);
    }
    if (present && doc_has(cohort->traits, "affinity"))
        g_hash_table_add(cache->opinionated, cohort);
    else
        g_hash_table_remove(cache->opinionated, cohort);
}

static Cohort *cohort_of(Cache *cache, const Doc *pod)
{
    const Doc *affinity = doc_get(pod, "spec.affinity");
    if (affinity)
        doc_remove(&affinity, "nodeAffinity");
    g_autoptr(Doc) traits = doc_keep(doc_build(
        "{ns:%p, labels:%p, affinity:%p, deleting:%p}", doc_get(pod, "metadata.namespace"), meta_labels(pod),
        doc_len(affinity, "") ? affinity : NULL, doc_of_bool(meta_deleting(pod))));
    Cohort *cohort = g_hash_table_lookup(cache->cohorts, traits);
    if (!cohort) {
        cohort = g_new(Cohort, 1);
        *cohort = (Cohort){ TAKE(traits), address_table_new() };
        g_hash_table_insert(cache->cohorts, cohort->traits, cohort);
        file_cohort(cache, cohort, true);
    }
    return cohort;
}

/* ---- Pods ---- */

static void count_claims(Cache *cache, const Doc *pod, int change)
{
    STR_EACH (key, pod_claim_keys(pod)) {
        intptr_t count = count_get(cache->claim_users, key) + change;
        if (count)
            g_hash_table_insert(cache->claim_users, g_strdup(key), (void *)count);
        else
            g_hash_table_remove(cache->claim_users, key);
    }
}

static void account(Cache *cache, const PodInfo *info, int sign)
{
    NodeInfo *node = info->node;
    for (Amount i = 0; i < AMOUNT_COUNT; i++)
        node->requested[i] += (__int128)sign * info->requests[i];
    if (info->extended)
        doc_assign(&node->extended,
                   (sign > 0 ? resources_add : resources_subtract)(node->extended, info->extended));
    count_add(node->siblings, doc_get(info->pod, "metadata.ownerReferences"), sign);
    count_add(info->cohort->per_node, node, sign);
    count_add(cache->priorities, (void *)(intptr_t)info->priority, sign);
    count_claims(cache, info->pod, sign);
}

static void put_on(Cache *cache, PodInfo *info, NodeInfo *node)
{
    info->node = node;
    info->cohort = cohort_of(cache, info->pod);
    account(cache, info, 1);
    g_hash_table_add(node->pods, info);
    if (info->ports)
        g_ptr_array_add(node->port_users, info);
}

static void take_off(Cache *cache, PodInfo *info)
{
    account(cache, info, -1);
    g_hash_table_remove(info->node->pods, info);
    if (info->ports)
        g_ptr_array_remove_fast(info->node->port_users, info);
    if (!g_hash_table_size(info->cohort->per_node)) {
        file_cohort(cache, info->cohort, false);
        g_hash_table_remove(cache->cohorts, info->cohort->traits);
    }
    info->node = NULL;
    info->cohort = NULL;
}

void cache_place(Cache *cache, PodInfo *info, NodeInfo *node)
{
    NodeInfo *before = info->node;
    if (before == node)
        return;
    if (before)
        take_off(cache, info);
    if (node)
        put_on(cache, info, node);
    drop_if_unused(cache, before);
}

void cache_nominate(PodInfo *info, NodeInfo *node)
{
    if (info->nominated)
        g_ptr_array_remove_fast(info->nominated->nominees, info);
    info->nominated = node;
    if (node)
        g_ptr_array_add(node->nominees, info);
}

/* A container that is being resized holds the larger of what it has and what it asks for, unless the node
 * has refused for good. */
static const Doc *held_requests(const Doc *pod)
{
    bool refused = doc_is(condition_find(pod, "PodResizePending"), "reason", "Infeasible");
    DOC_EACH (container, pod, "spec.containers") {
        const Doc *status = doc_find(pod, "status.containerStatuses", "name", doc_str(container, "name"));
        const Doc *has = doc_get(status, "resources.requests"),
                  *asks = doc_get(container, "resources.requests");
        if (!has || has == asks)
            continue;
        doc_set(&container, "resources.requests", refused ? has : resources_max(has, asks));
        doc_set_at(&pod, "spec.containers", container_index, container);
    }
    return pod_requests(pod);
}

static void measure(PodInfo *info)
{
    const Doc *requests = held_requests(info->pod);
    read_amounts(requests, info->requests);
    for (Amount i = 0; i < COUNT(amount_names); i++)
        doc_set_member(&requests, "", amount_names[i], NULL);
    doc_assign(&info->extended, doc_len(requests, "") ? requests : NULL);

    DocList ports = { 0 };
    DocList lasting = doc_list_filter(doc_items(info->pod, "spec.initContainers"), container_is_sidecar);
    doc_list_extend(&lasting, doc_items(info->pod, "spec.containers"));
    FOR_EACH (container, lasting)
        DOC_EACH (port, container, "ports")
            if (doc_int(port, "hostPort") > 0)
                doc_list_add(&ports, port);
    doc_assign(&info->ports, ports.len ? doc_of_list(ports) : NULL);
    info->priority = doc_int(info->pod, "spec.priority");
}

PodInfo *cache_add_pod(Cache *cache, const Doc *pod)
{
    PodInfo *info = g_new(PodInfo, 1);
    *info = (PodInfo){ g_strdup(meta_key(pod)), doc_keep(pod) };
    measure(info);
    g_hash_table_insert(cache->pods, info->key, info); /* the table frees the key */
    return info;
}

bool cache_update_pod(Cache *cache, PodInfo *info, const Doc *pod)
{
    const Doc *old = info->pod;
    bool resized =
        doc_int(pod, "metadata.generation") > 1 && !doc_equal(held_requests(old), held_requests(pod));
    bool matters = resized || !doc_same(old, pod, "metadata.labels") ||
                   !doc_same(old, pod, "metadata.ownerReferences") ||
                   meta_deleting(old) != meta_deleting(pod);
    NodeInfo *node = matters ? info->node : NULL;
    if (node)
        take_off(cache, info);
    doc_assign(&info->pod, pod);
    if (resized)
        measure(info);
    if (node)
        put_on(cache, info, node);
    return matters;
}

static void pod_free(void *data)
{
    PodInfo *info = data;
    doc_unref(info->pod);
    doc_unref(info->extended);
    doc_unref(info->ports);
    doc_unref(info->failure);
    g_free(info);
}

void cache_remove_pod(Cache *cache, PodInfo *info)
{
    cache_nominate(info, NULL);
    cache_place(cache, info, NULL);
    g_hash_table_remove(cache->pods, info->key);
}

void cache_init(Cache *cache)
{
    *cache = (Cache){ .pods = str_table_new(pod_free),
                      .nodes = str_table_new(node_free),
                      .roster = g_ptr_array_new(),
                      .cohorts = g_hash_table_new_full(NULL, NULL, NULL, cohort_free),
                      .by_label = str_table_new((GDestroyNotify)g_hash_table_unref),
                      .opinionated = address_table_new(),
                      .claim_users = str_table_new(NULL),
                      .priorities = address_table_new() };
}

void cache_clear(Cache *cache)
{
    GHashTable *tables[] = { cache->pods,        cache->nodes,       cache->cohorts,   cache->by_label,
                             cache->opinionated, cache->claim_users, cache->priorities };
    for (size_t i = 0; i < COUNT(tables); i++)
        g_hash_table_unref(tables[i]);
    g_ptr_array_unref(cache->roster);
}
