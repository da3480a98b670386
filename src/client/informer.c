#include "client/informer.h"

#include "client/connection.h"
#include "object/map.h"

/* A write that has not shown up by then went to where no informer looks. */
#define SETTLE_TIMEOUT (10 * SECOND)

typedef struct {
    InformerHandler *handler; /* NULL once unsubscribed */
    void *data;
} Subscriber;

struct Informer {
    Connection *connection;
    Resource *resource;
    char *id, *field_selector;
    void *watch;
    ObjectMap *objects;
    int64_t revision;
    bool synced;
    GHashTable *indexes; /* IndexFn -> value -> ObjectMap */
    GArray *subscribers;
    Cond changed;
};

static const char *informer_id(const Resource *resource, const char *field_selector)
{
    return str_cat(resource->group, "/", resource->version, "/", resource->plural, "?",
                   str_or(field_selector, ""));
}

Informer *informer_for_fields(const Client *client, const Resource *resource, const char *field_selector)
{
    Connection *connection = client->connection;
    const char *id = informer_id(resource, field_selector);
    Informer *informer = g_hash_table_lookup(connection->informers, id);
    if (informer)
        return informer;
    informer = g_new(Informer, 1);
    *informer = (Informer){
        connection,
        resource_copy(resource),
        g_strdup(id),
        g_strdup(field_selector),
        .objects = object_map_new(),
        .indexes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref),
        .subscribers = g_array_new(false, false, sizeof(Subscriber)),
    };
    g_hash_table_insert(connection->informers, informer->id, informer);
    connection->unsynced++;
    informer->watch = connection->transport->watch(connection->self, informer->resource,
                                                   informer->field_selector, informer);
    return informer;
}

Informer *informer_for(const Client *client, const Resource *resource)
{
    return informer_for_fields(client, resource, NULL);
}

Informer *informer_for_object(const Client *client, const Resource *resource, const char *ns,
                              const char *name)
{
    return informer_for_fields(client, resource, strf("metadata.namespace=%s,metadata.name=%s", ns, name));
}

static void mark_synced(Informer *informer)
{
    if (!informer->synced && --informer->connection->unsynced == 0)
        cond_broadcast(&informer->connection->synced);
    informer->synced = true;
}

void informer_free(void *data)
{
    Informer *informer = data;
    informer->connection->transport->unwatch(informer->watch);
    mark_synced(informer);
    cond_broadcast(&informer->changed);
    g_array_unref(informer->subscribers);
    g_hash_table_unref(informer->indexes);
    object_map_free(informer->objects);
    g_free(informer->field_selector);
    g_free(informer->resource);
    g_free(informer);
}

void informer_retire(Informer *informer)
{
    for (guint i = 0; i < informer->subscribers->len; i++)
        if (g_array_index(informer->subscribers, Subscriber, i).handler)
            return;
    g_hash_table_remove(informer->connection->informers, informer->id);
}

bool informer_synced(const Informer *informer)
{
    return informer->synced;
}

int informers_wait(const Client *client, Duration timeout, Error *err)
{
    while (client->connection->unsynced)
        if (cond_wait(&client->connection->synced, timeout, err) < 0)
            return error_wrap(err, "wait for the first lists");
    return 0;
}

/* ---- Indexes ---- */

static void index_update(GHashTable *index, IndexFn *values_of, const char *key, const Doc *old,
                         const Doc *object)
{
    StrList values = object ? values_of(object) : (StrList){ 0 };
    STR_EACH (value, old ? values_of(old) : (StrList){ 0 }) {
        ObjectMap *bucket = g_hash_table_lookup(index, value);
        if (!bucket || str_list_has(values, value))
            continue;
        object_map_set(bucket, key, NULL);
        if (!object_map_size(bucket))
            g_hash_table_remove(index, value);
    }
    STR_EACH (value, values) {
        ObjectMap *bucket = g_hash_table_lookup(index, value);
        if (!bucket)
            g_hash_table_insert(index, g_strdup(value), bucket = object_map_new());
        object_map_set(bucket, key, object);
    }
}

DocList informer_lookup(Informer *informer, IndexFn *values_of, const char *value)
{
    GHashTable *index = g_hash_table_lookup(informer->indexes, values_of);
    if (!index) {
        SCRATCH_SCOPE;
        g_hash_table_insert(informer->indexes, values_of,
                            index = str_table_new((GDestroyNotify)object_map_free));
        FOR_EACH (object, informer_list(informer, NULL))
            index_update(index, values_of, meta_key(object), NULL, object);
    }
    ObjectMap *bucket = g_hash_table_lookup(index, str_or(value, ""));
    return bucket ? object_map_list(bucket, NULL) : (DocList){ 0 };
}

StrList index_by_owner(const Doc *object)
{
    StrList uids = { 0 };
    DOC_EACH (owner, object, "metadata.ownerReferences")
        str_list_add(&uids, doc_str(owner, "uid"));
    return uids;
}

StrList index_by_node(const Doc *pod)
{
    StrList names = { 0 };
    str_list_add(&names, doc_str(pod, "spec.nodeName"));
    return names;
}

/* ---- Changes ---- */

static void apply(Informer *informer, const char *key, const Doc *object)
{
    const Doc *old = informer_get(informer, key);
    if (old == object)
        return;
    /* After a lost watch, the name may have passed to another object. */
    if (old && object && !str_eq(meta_uid(old), meta_uid(object))) {
        apply(informer, key, NULL);
        old = NULL;
    }
    object_map_set(informer->objects, key, object);

    GHashTableIter indexes;
    g_hash_table_iter_init(&indexes, informer->indexes);
    for (void *values_of, *index; g_hash_table_iter_next(&indexes, &values_of, &index);)
        index_update(index, values_of, key, old, object);
    /* One that subscribes meanwhile is told of the object then. */
    for (guint i = 0, count = informer->subscribers->len; i < count; i++) {
        Subscriber subscriber = g_array_index(informer->subscribers, Subscriber, i);
        if (subscriber.handler)
            subscriber.handler(old, object, subscriber.data);
    }
}

void informer_deliver(Informer *informer, const Doc *object, bool deleted, int64_t revision)
{
    SCRATCH_SCOPE;
    informer->revision = revision;
    apply(informer, meta_key(object), deleted ? NULL : doc_hold(object));
    cond_broadcast(&informer->changed);
}

void informer_replace(Informer *informer, DocList objects, int64_t revision)
{
    SCRATCH_SCOPE;
    DocList before = informer_list(informer, NULL);
    g_autoptr(GHashTable) present = str_table_new(NULL);
    FOR_EACH (object, objects) {
        if (before.len)
            g_hash_table_add(present, g_strdup(meta_key(object)));
        informer_deliver(informer, object, false, informer->revision);
    }
    FOR_EACH (object, before)
        if (!g_hash_table_contains(present, meta_key(object)))
            informer_deliver(informer, object, true, informer->revision);
    informer->revision = revision;
    mark_synced(informer);
    cond_broadcast(&informer->changed);
}

void informer_subscribe(Informer *informer, InformerHandler *handler, void *data)
{
    SCRATCH_SCOPE;
    g_array_append_vals(informer->subscribers, &(Subscriber){ handler, data }, 1);
    FOR_EACH (object, informer_list(informer, NULL)) {
        SCRATCH_SCOPE;
        handler(NULL, object, data);
    }
}

void informer_unsubscribe(Informer *informer, InformerHandler *handler, void *data)
{
    GArray *subscribers = informer->subscribers;
    for (guint i = 0; i < subscribers->len; i++) {
        Subscriber *subscriber = &g_array_index(subscribers, Subscriber, i);
        if (subscriber->handler == handler && subscriber->data == data)
            subscriber->handler = NULL;
    }
}

/* ---- Reading ---- */

const Doc *informer_get(Informer *informer, const char *key)
{
    return doc_hold(object_map_get(informer->objects, key));
}

DocList informer_list(Informer *informer, const char *ns)
{
    return object_map_list(informer->objects, ns);
}

size_t informer_count(const Informer *informer)
{
    return object_map_size(informer->objects);
}

const Doc *cached_get(const Client *client, const Resource *resource, const char *ns, const char *name)
{
    return informer_get(informer_for(client, resource), key_of(ns, name));
}

DocList cached_list(const Client *client, const Resource *resource, const char *ns)
{
    return informer_list(informer_for(client, resource), ns);
}

/* ---- Waiting to see one's own writes ---- */

typedef struct Unseen {
    struct Unseen *next;
    char *informer_id, *key;
    int64_t revision; /* 0 where the reply was only a Status: then any change to `before` will do */
    Doc *before;
} Unseen;

static Informer *still_behind(const Client *client, const Unseen *write)
{
    Informer *informer = g_hash_table_lookup(client->connection->informers, write->informer_id);
    if (!informer)
        return NULL;
    bool behind = write->revision
                      ? informer->revision < write->revision
                      : write->before && object_map_get(informer->objects, write->key) == write->before;
    return behind ? informer : NULL;
}

void write_log_add(const Client *client, const Request *request, const Doc *result)
{
    Unseen write = { client->writes->first, (char *)informer_id(request->resource, NULL),
                     (char *)key_of(request->ns, request->name), meta_revision(result) };
    Informer *informer = g_hash_table_lookup(client->connection->informers, write.informer_id);
    if (informer && !write.revision) {
        const Doc *cached = object_map_get(informer->objects, write.key);
        bool deleted =
            request->verb == VERB_DELETE && str_eq(meta_uid(cached), doc_str(result, "details.uid"));
        bool bound = str_eq(request->subresource, "binding") && !doc_has(cached, "spec.nodeName");
        write.before = deleted || bound ? (Doc *)cached : NULL;
    }
    if (!still_behind(client, &write))
        return;
    write = (Unseen){ write.next, g_strdup(write.informer_id), g_strdup(write.key), write.revision,
                      doc_keep(write.before) };
    client->writes->first = g_memdup2(&write, sizeof(write));
}

void write_log_settle(const Client *client)
{
    Duration deadline = clock_monotonic() + SETTLE_TIMEOUT;
    for (Unseen *write; (write = client->writes->first);) {
        for (Informer *informer; (informer = still_behind(client, write));)
            if (cond_wait(&informer->changed, deadline - clock_monotonic(), NULL) < 0)
                break;
        client->writes->first = write->next;
        doc_unref(write->before);
        g_free(write->informer_id);
        g_free(write->key);
        g_free(write);
    }
}
