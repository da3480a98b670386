/* Lists of the past. The objects at an earlier revision are those of today, except for the keys that have
 * changed since, whose values then are in the history. The two are merged in the order of keys. */
#include "object/meta.h"
#include "store/backend.h"

typedef struct {
    const StoreQuery *query;
    GHashTable *changed; /* the keys that have changed since the revision */
    ObjectMap *past;     /* what those held then, if anything */
    DocList earlier;     /* the part of `past` that is asked for and not yet merged */
    DocList found;
    size_t remaining;
} Scan;

static void note_change(const Change *change, void *data)
{
    Scan *scan = data;
    const char *key = meta_key(change->old ? change->old : change->object);
    if (g_hash_table_add(scan->changed, g_strdup(key)))
        object_map_set(scan->past, key, change->old);
}

static bool note_earlier(const char *key, const Doc *object, void *data)
{
    doc_list_add(&((Scan *)data)->earlier, object);
    return true;
}

static void offer(Scan *scan, const Doc *object)
{
    const StoreQuery *query = scan->query;
    if (query->filter && !query->filter(object, query->data))
        return;
    if (query->limit && scan->found.len == query->limit)
        scan->remaining = query->filter ? 1 : scan->remaining + 1;
    else
        doc_list_add(&scan->found, object);
}

/* Offer the earlier objects whose keys come before `key`; NULL stands after all keys. */
static void merge_earlier(Scan *scan, const char *key)
{
    for (DocList *list = &scan->earlier; list->len && (!key || strcmp(meta_key(*list->items), key) < 0);
         list->len--)
        offer(scan, *list->items++);
}

static bool visit_present(const char *key, const Doc *object, void *data)
{
    Scan *scan = data;
    merge_earlier(scan, key);
    if (!g_hash_table_size(scan->changed) || !g_hash_table_contains(scan->changed, key))
        offer(scan, object);
    return !scan->remaining || !scan->query->filter;
}

int store_query(Store *store, const Resource *resource, const StoreQuery *query, DocList *ret,
                size_t *ret_remaining, Error *err)
{
    Scan scan = { query, str_table_new(NULL), object_map_new() };
    int result =
        query->revision ? store_replay(store, resource, query->revision, note_change, &scan, err) : 0;
    if (result == 0) {
        object_map_visit(scan.past, query->ns, query->after, note_earlier, &scan);
        object_map_visit(store_collection(store, resource_name(resource))->objects, query->ns, query->after,
                         visit_present, &scan);
        merge_earlier(&scan, NULL);
        *ret = doc_list_hold(scan.found);
        *ret_remaining = scan.remaining;
    }
    g_hash_table_unref(scan.changed);
    object_map_free(scan.past);
    return result;
}
