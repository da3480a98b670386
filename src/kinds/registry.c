#include "kinds/registry.h"

static GPtrArray *kinds;      /* in the order of adding */
static GHashTable *by_plural; /* "group/version/plural" */
static GHashTable *by_kind;   /* "apiVersion/Kind" */
static uint64_t generation;

static const char *plural_key(const Resource *resource)
{
    return str_cat(resource->group, "/", resource->version, "/", resource->plural);
}

static const char *kind_key(const Resource *resource)
{
    return str_cat(resource_api_version(resource), "/", resource->kind);
}

static void release(void *data)
{
    const Kind *kind = data;
    if (kind->release)
        kind->release(kind);
}

static const Kind *hold(const Kind *kind)
{
    if (kind && kind->retain) {
        kind->retain(kind);
        scratch_defer(release, (void *)kind);
    }
    return kind;
}

void registry_add(const Kind *kind)
{
    if (!kinds) {
        kinds = g_ptr_array_new_with_free_func(release);
        by_plural = str_table_new(NULL);
        by_kind = str_table_new(NULL);
    }
    if (kind->retain)
        kind->retain(kind);
    registry_remove(kind);
    g_ptr_array_add(kinds, (void *)kind);
    g_hash_table_insert(by_plural, g_strdup(plural_key(kind->resource)), (void *)kind);
    g_hash_table_insert(by_kind, g_strdup(kind_key(kind->resource)), (void *)kind);
    generation++;
}

void registry_remove(const Kind *kind)
{
    Kind *present = g_hash_table_lookup(by_plural, plural_key(kind->resource));
    if (!present)
        return;
    g_hash_table_remove(by_plural, plural_key(present->resource));
    g_hash_table_remove(by_kind, kind_key(present->resource));
    g_ptr_array_remove(kinds, present);
    generation++;
}

uint64_t registry_generation(void)
{
    return generation;
}

const Kind *registry_find(const char *group, const char *version, const char *plural)
{
    return kinds ? hold(g_hash_table_lookup(by_plural,
                                            plural_key(&(Resource){ str_or(group, ""), version, plural })))
                 : NULL;
}

const Kind *registry_find_kind(const char *api_version, const char *kind)
{
    return kinds ? hold(g_hash_table_lookup(by_kind, str_cat(api_version, "/", kind))) : NULL;
}

KindList registry_list(void)
{
    size_t count = kinds ? kinds->len : 0;
    KindList list = { scratch_new(const Kind *, count), count, count };
    for (size_t i = 0; i < count; i++)
        list.items[i] = hold(kinds->pdata[i]);
    return list;
}

const Resource *kind_storage(const Kind *kind)
{
    return kind->stored_as ? kind->stored_as : kind->resource;
}

int kind_to_storage(const Kind *kind, const Doc **object, Error *err)
{
    return kind->to_storage && *object ? kind->to_storage(kind, (DocList){ object, 1 }, err) : 0;
}

int kind_from_storage(const Kind *kind, const Doc **object, Error *err)
{
    return kind->from_storage && *object ? kind->from_storage(kind, (DocList){ object, 1 }, err) : 0;
}
