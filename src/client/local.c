/* The transport within one process: requests are function calls, and objects are the store's own. Only
 * what extension API servers hold is reached over HTTPS. */
#include "apiserver/extensions.h"
#include "client/remote_internal.h"
#include "kinds/registry.h"

typedef struct {
    ApiServer *server;
    Remote *extensions;
} Local;

typedef struct {
    Informer *informer;
    ApiWatch *watch;
    void *of_extension; /* in place of that */
    DocList first;      /* what the server announces before the watch has begun */
} LocalWatch;

static bool is_extension(const Local *local, const Resource *resource)
{
    return extensions_claim(local->server, resource) &&
           !registry_find(resource->group, resource->version, resource->plural);
}

static int local_call(void *self, Request *request, const Doc **ret, Error *err)
{
    Local *local = self;
    if (!request->user && is_extension(local, request->resource))
        return remote_transport.call(local->extensions, request, ret, err);
    return apiserver_call(local->server, request, ret, err);
}

static int local_discover(void *self, ResourceList *ret, Error *err)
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
    ResourceList extra = { 0 };
    FOR_EACH (group, extensions_discover(((Local *)self)->server))
        resources_add_group(&extra, group);
    for (size_t i = 0; i < extra.len; i++) {
        if (g_hash_table_contains(places, resource_name(extra.items[i])))
            continue;
        list.items = scratch_reserve(list.items, list.len, &list.cap, sizeof(Resource *));
        list.items[list.len++] = extra.items[i];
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

static void *local_watch(void *self, const Resource *resource, const char *field_selector, Informer *informer)
{
    SCRATCH_SCOPE;
    LocalWatch *local = g_memdup2(&(LocalWatch){ informer }, sizeof(LocalWatch));
    ApiServer *server = ((Local *)self)->server;
    if (is_extension(self, resource)) {
        /* It counts as empty until it answers, so that a broken one holds up no controller. */
        informer_replace(informer, (DocList){ 0 }, 0);
        local->of_extension =
            remote_transport.watch(((Local *)self)->extensions, resource, field_selector, informer);
        return local;
    }
    Request request = { VERB_WATCH, resource, .field_selector = field_selector };
    g_auto(Error) err = { 0 };
    if (apiserver_watch(server, &request, on_change, local, &local->watch, &err) < 0)
        log_warn("watch %s: %s", resource_name(resource), err.message);
    informer_replace(informer, local->first, apiserver_revision(server));
    return local;
}

static void local_unwatch(void *watch)
{
    g_autofree LocalWatch *local = watch;
    if (local->of_extension)
        remote_transport.unwatch(local->of_extension);
    else
        apiserver_unwatch(local->watch);
}

static void local_free(void *self)
{
    remote_free(((Local *)self)->extensions);
    g_free(self);
}

static int open_extension(void *server, const HttpRequest *request, HttpResponse *ret, Error *err)
{
    return extensions_open(server, request, ret, err);
}

Connection *connection_new_local(ApiServer *server)
{
    static const Transport transport = { local_call, local_discover, local_watch, local_unwatch, local_free };
    Local local = { server, remote_new_through("an extension server", open_extension, server) };
    return connection_new(&transport, g_memdup2(&local, sizeof(local)));
}
