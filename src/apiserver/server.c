/* The server's life, and the way from a request to the function that carries it out. */
#include "apiserver/server.h"

#include "apiserver/aggregator.h"
#include "apiserver/custom.h"
#include "apiserver/denials.h"
#include "apiserver/metrics.h"
#include "apiserver/parse.h"
#include "apiserver/traffic.h"
#include "object/status.h"

static const char *server_groups[] = { "system:masters", "system:authenticated" };
static const User server_user = { "system:apiserver", .groups = { server_groups, COUNT(server_groups) } };

static int call_for_admission(void *server, Request *request, const Doc **ret, Error *err)
{
    return server_call(server, request, ret, err);
}

int apiserver_new(const ApiConfig *config, ApiServer **ret, Error *err)
{
    for (const Kind *const *kind = builtin_kinds; *kind; kind++)
        registry_add(*kind);
    registry_add(&kind_nodemetrics);
    registry_add(&kind_podmetrics);
    ApiServer *server = g_new(ApiServer, 1);
    *server = (ApiServer){ *config, config->store, auth_new(config->store, config->auth),
                           .local_nodes = str_table_new(g_free), .traffic = traffic_new() };
    server->admitter = admitter_new(&(AdmissionConfig){
        server->store, server->auth, config->disabled_admission, call_for_admission, server });
    server->definitions = definitions_new(server);
    server->aggregator = aggregator_new(server);
    server->denials = denials_new(server);
    if (server_bootstrap(server, err) < 0) {
        apiserver_free(server);
        return error_wrap(err, "set up the cluster's first objects");
    }
    *ret = server;
    return 0;
}

void apiserver_free(ApiServer *server)
{
    if (!server)
        return;
    watches_end(server, true);
    aggregator_free(server->aggregator);
    definitions_free(server->definitions);
    denials_free(server->denials);
    http_client_free(server->kubelet_client);
    http_client_free(server->pod_client);
    admitter_free(server->admitter);
    auth_free(server->auth);
    g_hash_table_unref(server->local_nodes);
    traffic_free(server->traffic);
    g_free(server);
}

int64_t apiserver_revision(const ApiServer *server)
{
    return store_revision(server->store);
}

void apiserver_set_local_node(ApiServer *server, const char *name, HttpHandler *handler, void *data)
{
    if (handler)
        g_hash_table_insert(server->local_nodes, g_strdup(name),
                            g_memdup2(&(LocalNode){ handler, data }, sizeof(LocalNode)));
    else
        g_hash_table_remove(server->local_nodes, name);
}

int error_no_such_path(Error *err)
{
    error_set(err, REASON_NOT_FOUND, "the server could not find the requested resource");
    return error_with_status(err, doc_build("{details:{}}"));
}

int error_no_such_method(Error *err)
{
    error_set(err, REASON_METHOD_NOT_ALLOWED,
              "the server does not allow this method on the requested resource");
    return error_with_status(err, doc_build("{details:{}}"));
}

const Doc *status_success(void)
{
    return doc_build("{apiVersion:'v1', kind:'Status', metadata:{}, status:'Success'}");
}

/* Only reads may leave out the namespace of what has one, and then they are about all namespaces. */
static bool scope_fits(const Kind *kind, const Request *request)
{
    if (!kind->resource->namespaced)
        return str_empty(request->ns);
    /* A list's name comes from its field selector, and may be sought everywhere. */
    return !str_empty(request->ns) || str_empty(request->name) || request->verb == VERB_LIST ||
           request->verb == VERB_WATCH;
}

static bool verb_fits(const Call *call, unsigned verbs)
{
    const Request *request = call->request;
    bool reads = request->verb == VERB_LIST || request->verb == VERB_WATCH;
    bool on_collection = reads || request->verb == VERB_DELETE_COLLECTION ||
                         (request->verb == VERB_CREATE && !request->subresource);
    if (call->kind->resource->namespaced && str_empty(request->ns) && !reads)
        return false;
    return verbs & VERBS(request->verb) && (reads || on_collection == str_empty(request->name));
}

int call_resolve(Call *call, Error *err)
{
    Request *request = call->request;
    request->subresource = str_or(request->subresource, NULL);
    call->rest = str_or(call->rest, "");
    call->kind =
        registry_find(request->resource->group, request->resource->version, request->resource->plural);
    unsigned verbs = call->kind ? kind_verbs(call->kind, request->subresource) : 0;
    if (!verbs || !scope_fits(call->kind, request) || (*call->rest && !str_eq(request->subresource, "proxy")))
        return error_no_such_path(err);
    if (!verb_fits(call, verbs))
        return error_no_such_method(err);
    request->resource = call->kind->resource;
    call->endpoint = endpoint_find(call->kind, request->subresource);
    bool own_type = call->endpoint && call->endpoint->kind;
    call->body_api_version = own_type ? call->endpoint->api_version : resource_api_version(request->resource);
    call->body_kind = own_type ? call->endpoint->kind : request->resource->kind;
    if (call->kind->deprecation)
        request_warn(request, "%s", call->kind->deprecation);
    return 0;
}

int call_authorize(Call *call, const char *verb, Error *err)
{
    const Request *request = call->request;
    const Resource *resource = request->resource;
    Access access = { verb,        resource->group, resource->version, resource->plural, request->subresource,
                      request->ns, request->name };
    /* A namespace counts as being in itself, so that a role there can grant it. */
    if (resource_equal(resource, &res_namespaces))
        access.ns = request->name;
    if (call->exchange && str_in(verb, "list", "watch"))
        access.selected_node = selected_field(call->exchange, "spec.nodeName");
    return request->user == &server_user ? 0
                                         : auth_authorize(call->server->auth, request->user, &access, err);
}

int call_run(Call *call, const Doc **ret, Error *err)
{
    static Action *const verbs[VERB_COUNT] = {
        [VERB_GET] = call_get,
        [VERB_LIST] = call_list,
        [VERB_CREATE] = call_create,
        [VERB_UPDATE] = call_update,
        [VERB_PATCH] = call_update,
        [VERB_DELETE] = call_delete,
        [VERB_DELETE_COLLECTION] = call_delete_collection,
    };
    Request *request = call->request;
    const Endpoint *endpoint = call->endpoint;
    Action *action = endpoint && endpoint->action ? endpoint->action : verbs[request->verb];
    if (!action || (endpoint && endpoint->raw))
        return error_set(err, REASON_METHOD_NOT_ALLOWED, "this request needs a connection of its own");
    request->sent = request->body;
    if ((request->verb == VERB_CREATE || request->verb == VERB_UPDATE) &&
        call_decode(call, &request->body, err) < 0)
        return -1;
    const Doc *unwanted;
    return action(call, ret ? ret : &unwanted, err);
}

static int run_directly(Call *call, const Doc **ret, Error *err)
{
    Request *request = call->request;
    if (!request->user)
        request->user = &server_user;
    if (call_authorize(call, verb_name(request->verb), err) < 0 || call_resolve(call, err) < 0)
        return -1;
    return call_run(call, ret, err);
}

int apiserver_call(ApiServer *server, Request *request, const Doc **ret, Error *err)
{
    /* The pipeline looks at why a step failed, even if the caller does not. */
    g_auto(Error) unwanted = { 0 };
    return run_directly(&(Call){ server, request }, ret, err ? err : &unwanted);
}

static Request *as_server(Request *request)
{
    request->user = &server_user;
    request->field_manager = str_or(request->field_manager, "kube-apiserver");
    return request;
}

int server_call(ApiServer *server, Request *request, const Doc **ret, Error *err)
{
    return apiserver_call(server, as_server(request), ret, err);
}

int server_call_unreviewed(ApiServer *server, Request *request, const Doc **ret, Error *err)
{
    return run_directly(&(Call){ server, as_server(request), .unreviewed = true }, ret, err);
}
