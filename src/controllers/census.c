/* Discovery runs on a queue of its own with a single key, so a burst of new CRDs costs one pass. */
#include "controllers/census.h"

struct Census {
    Controller *controller;
    CensusHandler *changed;
    void (*rediscovered)(Controller *c);
    Queue *queue;
    GPtrArray *populations;
    GHashTable *by_name, *by_kind;
};

static const Resource *const sources[] = { &res_customresourcedefinitions, &res_apiservices };

static const char *kind_key(const char *group, const char *kind)
{
    return str_cat(kind, ".", group);
}

static void deliver(const Doc *old, const Doc *object, void *data)
{
    const Population *population = data;
    population->census->changed(population->census->controller, population, old, object);
}

static void population_free(void *data)
{
    Population *population = data;
    informer_unsubscribe(population->informer, deliver, population);
    g_free(population->resource);
    g_free(population->name);
    g_free(population);
}

static Population *population_add(Census *census, const Resource *resource)
{
    Population *population = g_new(Population, 1);
    *population = (Population){ resource_copy(resource), g_strdup(resource_name(resource)),
                                informer_for(&census->controller->client, resource), census };
    g_ptr_array_add(census->populations, population);
    g_hash_table_insert(census->by_name, g_strdup(population->name), population);
    g_hash_table_insert(census->by_kind, g_strdup(kind_key(resource->group, resource->kind)), population);
    return population;
}

static void population_remove(Census *census, size_t index)
{
    Population *population = census->populations->pdata[index];
    Informer *informer = population->informer;
    g_hash_table_remove(census->by_name, population->name);
    g_hash_table_remove(census->by_kind, kind_key(population->resource->group, population->resource->kind));
    g_ptr_array_remove_index_fast(census->populations, index);
    informer_retire(informer);
}

static int rediscover(Reconcile *rc, Error *err)
{
    Census *census = rc->data;
    ResourceList found;
    if (client_discover(rc->client, &found, err) < 0)
        return error_wrap(err, "discover resources");

    g_autoptr(GHashTable) served = str_table_new(NULL);
    for (size_t i = 0; i < found.len; i++)
        g_hash_table_insert(served, g_strdup(resource_name(found.items[i])), (void *)found.items[i]);
    for (size_t i = census->populations->len; i-- > 0;) {
        const Population *known = census->populations->pdata[i];
        const Resource *now = g_hash_table_lookup(served, known->name);
        if (!now || !str_eq(now->version, known->resource->version) ||
            !str_eq(now->kind, known->resource->kind))
            population_remove(census, i);
    }

    /* Handlers look owners up by kind, so all are entered before any is heard from. */
    size_t first_new = census->populations->len;
    for (size_t i = 0; i < found.len; i++) {
        const char *name = resource_name(found.items[i]);
        if (!census_by_name(census, name) && !str_in(name, "events", "events.events.k8s.io"))
            population_add(census, found.items[i]);
    }
    for (size_t i = first_new; i < census->populations->len; i++) {
        Population *population = census->populations->pdata[i];
        informer_subscribe(population->informer, deliver, population);
    }
    if (census->rediscovered)
        census->rediscovered(census->controller);
    return 0;
}

static void source_changed(const Doc *old, const Doc *object, void *data)
{
    Census *census = data;
    queue_add(census->queue, "discovery");
}

Census *census_new(Controller *c, CensusHandler *changed, void (*rediscovered)(Controller *c))
{
    Census *census = g_new(Census, 1);
    *census = (Census){ c,
                        changed,
                        rediscovered,
                        queue_new(&c->client, 1, rediscover, census),
                        g_ptr_array_new_with_free_func(population_free),
                        str_table_new(NULL),
                        str_table_new(NULL) };
    for (size_t i = 0; i < COUNT(sources); i++)
        informer_subscribe(informer_for(&c->client, sources[i]), source_changed, census);
    source_changed(NULL, NULL, census);
    return census;
}

void census_free(Census *census)
{
    for (size_t i = 0; i < COUNT(sources); i++)
        informer_unsubscribe(informer_for(&census->controller->client, sources[i]), source_changed, census);
    queue_free(census->queue);
    g_ptr_array_unref(census->populations);
    g_hash_table_unref(census->by_name);
    g_hash_table_unref(census->by_kind);
    g_free(census);
}

const GPtrArray *census_populations(const Census *census)
{
    return census->populations;
}

const Population *census_by_name(const Census *census, const char *name)
{
    return g_hash_table_lookup(census->by_name, name);
}

const Population *census_by_kind(const Census *census, const char *api_version, const char *kind)
{
    const char *group, *version;
    api_version_split(api_version, &group, &version);
    return g_hash_table_lookup(census->by_kind, kind_key(group, kind));
}
