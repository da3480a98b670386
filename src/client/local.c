/* The transport within one process: requests are function calls, and objects are the store's own. */
#include "apiserver/apiserver.h"
#include "client/transport.h"
#include "kinds/registry.h"

typedef struct {
    Informer *informer;
    ApiWatch *watch;
    DocList first; /* what the server announces before the watch has begun */
} LocalWatch;

static int local_call(void *server, Request *request, const Doc **ret, Error *err)
{
    return apiserver_call(server, request, ret, err);
}

static int local_discover(void *server, ResourceList *ret, Error *err)
{
    KindList kinds = registry_list();
    ResourceList list = { scratch_new(const Resource *, kinds.len), 0, kinds.len };
    g_autoptr(GHashTable) places = str_table_new(NULL);
    for (size_t i = 0; i < kinds.len; i++) {
        const Resource *resource = kinds.items[i]->resource;
        if (kinds.items[i]->flags & KIND_VIRTUAL || !resource_equal(resource, kind_storage(kinds.items[i])))
            continue;
        const Resource **place = g_hash_table_lookup(places, resource_name(resource));
        if (!place)
            g_hash_table_insert(places, g_strdup(resource_name(resource)), place = &list.items[list.len++]);
        if (!*place || api_version_compare(resource->version, (*place)->version) < 0)
            *place = resource;
    }
    *ret = list;
    return 0;
}

static void on_change(const Change *change, void *data)
{
    LocalWatch *local = data;
    if (local->watch)
        informer_deliver(local->informer, change->object ? change->object : change->old, !change->object,
                         change->revision);
    else
        doc_list_add(&local->first, change->object);
}

static void *local_watch(void *server, const Resource *resource, const char *field_selector,
                         Informer *informer)
{
    SCRATCH_SCOPE;
    LocalWatch *local = g_memdup2(&(LocalWatch){ informer }, sizeof(LocalWatch));
    Request request = { VERB_WATCH, resource, .field_selector = field_selector };
    g_auto(Error) err = { 0 };
    if (apiserver_watch(server, &request, on_change, local, &local->watch, &err) < 0)
        log_warn("watch %s: %s", resource_name(resource), err.message);
    informer_replace(informer, local->first, apiserver_revision(server));
    return local;
}

static void local_unwatch(void *local)
{
    apiserver_unwatch(((LocalWatch *)local)->watch);
    g_free(local);
}

static void local_free(void *server)
{
}

Connection *connection_new_local(ApiServer *server)
{
    static const Transport transport = { local_call, local_discover, local_watch, local_unwatch, local_free };
    return connection_new(&transport, server);
}
