/* The store's memory: the objects, their recent history and the watches.
 *
 * History is the changes of the last few minutes, within a bound in bytes. It is trimmed as it grows and
 * never by a timer. Since versions of an object share most of their nodes, it costs far less than it counts.
 */
#include "object/meta.h"
#include "store/backend.h"

#define HISTORY_BYTES (64 * MIB)
#define HISTORY_AGE (5 * MINUTE)

typedef struct Record {
    Change change;
    Collection *collection;
    Duration made;
    size_t size;
    GList link;          /* in its collection's history */
    struct Record *next; /* in the store's */
} Record;

struct StoreWatch {
    Store *store;
    Collection *collection;
    ChangeHandler *handler;
    void *data;
    int64_t since;
    GList link;
};

struct Store {
    const Backend *backend;
    void *self;
    GHashTable *collections;
    int64_t revision, first_revision;
    Record *oldest, *newest;
    size_t history_bytes;
    GList *next_watch; /* while a change is being announced */
};

static void collection_free(void *data)
{
    Collection *collection = data;
    object_map_free(collection->objects);
    g_free(collection);
}

Store *store_new(const Backend *backend, void *self, int64_t revision)
{
    return g_memdup2(&(Store){ backend, self, str_table_new(collection_free), revision, revision },
                     sizeof(Store));
}

Collection *store_collection(Store *store, const char *name)
{
    Collection *collection = g_hash_table_lookup(store->collections, name);
    if (!collection) {
        collection = g_new(Collection, 1);
        *collection =
            (Collection){ g_strdup(name), object_map_new(), store->first_revision, store->first_revision };
        g_hash_table_insert(store->collections, collection->name, collection);
    }
    return collection;
}

static Collection *collection_of(Store *store, const Resource *resource)
{
    return store_collection(store, resource_name(resource));
}

static void forget_oldest(Store *store)
{
    Record *record = store->oldest;
    store->oldest = record->next;
    store->history_bytes -= record->size;
    record->collection->forgotten = record->change.revision;
    g_queue_unlink(&record->collection->history, &record->link);
    doc_unref((Doc *)record->change.old);
    doc_unref((Doc *)record->change.object);
    g_free(record);
}

void store_close(Store *store)
{
    if (!store)
        return;
    if (store->backend->close)
        store->backend->close(store->self);
    while (store->oldest)
        forget_oldest(store);
    g_hash_table_unref(store->collections);
    g_free(store);
}

static const Change *remember(Store *store, Collection *collection, Change change, size_t size)
{
    Record *record = g_new(Record, 1);
    *record = (Record){ change, collection, clock_monotonic(), size + sizeof(Record), { record } };
    while (store->oldest &&
           (store->history_bytes > HISTORY_BYTES || record->made - store->oldest->made > HISTORY_AGE))
        forget_oldest(store);
    *(store->oldest ? &store->newest->next : &store->oldest) = record;
    store->newest = record;
    store->history_bytes += record->size;
    g_queue_push_tail_link(&collection->history, &record->link);
    return &record->change;
}

void store_apply(Store *store, Collection *collection, const char *key, const Doc *object, int64_t revision,
                 size_t size)
{
    SCRATCH_SCOPE;
    Doc *old = doc_keep(object_map_get(collection->objects, key));
    const Change *change = remember(store, collection, (Change){ revision, old, doc_keep(object) }, size);
    object_map_set(collection->objects, key, change->object);
    store->revision = collection->revision = revision;

    for (GList *link = collection->watches.head; link; link = store->next_watch) {
        const StoreWatch *watch = link->data;
        store->next_watch = link->next;
        if (revision > watch->since)
            watch->handler(change, watch->data);
    }
}

void store_advance(Store *store, int64_t revision)
{
    store->revision = revision;
}

void store_become(Store *store, Store *other)
{
    SCRATCH_SCOPE;
    STR_EACH (name, str_table_keys(store->collections))
        store_collection(other, name);
    STR_EACH (name, str_table_keys(other->collections)) {
        Collection *have = store_collection(store, name), *want = store_collection(other, name);
        FOR_EACH (object, object_map_list(have->objects, NULL))
            if (!str_eq(meta_uid(object_map_get(want->objects, meta_key(object))), meta_uid(object)) ||
                !object_map_get(want->objects, meta_key(object)))
                store_apply(store, have, meta_key(object), NULL, other->revision, 0);
        FOR_EACH (object, object_map_list(want->objects, NULL))
            if (object_map_get(have->objects, meta_key(object)) != object)
                store_apply(store, have, meta_key(object), object, other->revision, 0);
    }
    while (store->oldest)
        forget_oldest(store);
    store->revision = store->first_revision = other->revision;
    STR_EACH (name, str_table_keys(store->collections))
        store_collection(store, name)->forgotten = other->revision;
}

typedef struct {
    Store *to;
    const char *name;
    DocList objects;
} Copy;

static int copy_object(size_t index, void *data, Error *err)
{
    SCRATCH_SCOPE;
    const Copy *copy = data;
    const Doc *object = copy->objects.items[index];
    StoreWrite write = { store_collection(copy->to, copy->name), meta_key(object), NULL, object };
    return copy->to->backend->write(copy->to->self, &write, &object, &(int64_t){ 0 }, err);
}

int store_copy(Store *from, Store *to, Error *err)
{
    STR_EACH (name, str_table_keys(to->collections))
        if (object_map_size(store_collection(to, name)->objects))
            return error_set(err, REASON_ALREADY_EXISTS, "the new store already holds a cluster");
    STR_EACH (name, str_table_keys(from->collections)) {
        Copy copy = { to, name, object_map_list(store_collection(from, name)->objects, NULL) };
        if (fiber_parallel(copy.objects.len, copy_object, &copy, err) < 0)
            return error_wrap(err, "copy %s", name);
    }
    return 0;
}

const Doc *store_unstamp(const Doc *object)
{
    doc_remove(&object, "metadata.resourceVersion");
    return object;
}

const Doc *store_stamp(const Doc *object, int64_t revision)
{
    doc_set_str(&object, "metadata.resourceVersion", str_from_int(revision));
    return object;
}

int store_write(Store *store, const Resource *resource, const Doc *old, const Doc *object, WriteMode mode,
                const Doc **ret, Error *err)
{
    StoreWrite write = { collection_of(store, resource), meta_key(object ? object : old), old, object, mode };
    const Doc *stored = NULL;
    int64_t revision = 0;
    if (store->backend->write(store->self, &write, &stored, &revision, err) < 0)
        return -1;
    if (ret)
        *ret = object ? stored : store_stamp(old, revision);
    return 0;
}

int store_catch_up(Store *store, Error *err)
{
    return store->backend->catch_up ? store->backend->catch_up(store->self, err) : 0;
}

int64_t store_revision(const Store *store)
{
    return store->revision;
}

int64_t store_resource_revision(Store *store, const Resource *resource)
{
    return collection_of(store, resource)->revision;
}

const Doc *store_get(Store *store, const Resource *resource, const char *ns, const char *name)
{
    return doc_hold(object_map_get(collection_of(store, resource)->objects, key_of(ns, name)));
}

DocList store_list(Store *store, const Resource *resource, const char *ns)
{
    return object_map_list(collection_of(store, resource)->objects, ns);
}

size_t store_count(Store *store, const Resource *resource)
{
    return object_map_size(collection_of(store, resource)->objects);
}

int store_replay(Store *store, const Resource *resource, int64_t since, ChangeHandler *handler, void *data,
                 Error *err)
{
    Collection *collection = collection_of(store, resource);
    if (since < collection->forgotten)
        return error_set(err, REASON_EXPIRED, "too old resource version: %" PRId64 " (%" PRId64 ")", since,
                         collection->forgotten);
    GList *first = NULL;
    for (GList *link = collection->history.tail; link && ((Record *)link->data)->change.revision > since;
         link = link->prev)
        first = link;
    for (GList *link = first; link; link = link->next)
        handler(&((Record *)link->data)->change, data);
    return 0;
}

StoreWatch *store_watch(Store *store, const Resource *resource, ChangeHandler *handler, void *data)
{
    StoreWatch *watch = g_new(StoreWatch, 1);
    *watch = (StoreWatch){ store, collection_of(store, resource), handler, data, store->revision, { watch } };
    g_queue_push_tail_link(&watch->collection->watches, &watch->link);
    return watch;
}

void store_unwatch(StoreWatch *watch)
{
    if (!watch)
        return;
    if (watch->store->next_watch == &watch->link)
        watch->store->next_watch = watch->link.next;
    g_queue_unlink(&watch->collection->watches, &watch->link);
    g_free(watch);
}
