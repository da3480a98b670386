/* Authenticates and authorises each request, asking the API server where it has to, before the node sees it.
 */
#include "node/endpoint.h"

#include "auth/auth.h"
#include "node/internal.h"
#include "object/status.h"

#define PORT 10250
#define MAX_BODY (4 * KIB)

struct NodeEndpoint {
    Node *node;
    const char *ca_pem;
    X509_STORE *trust;
    HttpServer *http;
};

static int review(NodeEndpoint *endpoint, const Resource *resource, const Doc *spec, const Doc **ret,
                  Error *err)
{
    const Doc *object = object_new(resource, NULL, NULL);
    doc_set(&object, "spec", spec);
    return client_create(endpoint->node->client, resource, object, ret, err);
}

static int authenticate(NodeEndpoint *endpoint, HttpExchange *exchange, User *ret, Error *err)
{
    const HttpPeer *peer = exchange->peer;
    const char *token = str_after(http_header(exchange, "authorization"), "Bearer ");
    const Doc *answer = NULL;
    if (peer->certificate && peer_is_trusted(peer, endpoint->ca_pem, &endpoint->trust)) {
        *ret = certificate_user(peer->certificate);
        str_list_add(&ret->groups, GROUP_AUTHENTICATED);
    } else if (!str_empty(token)) {
        if (review(endpoint, &res_tokenreviews, doc_build("{token:%s}", token), &answer, err) < 0)
            return -1;
        if (doc_bool(answer, "status.authenticated"))
            *ret = user_from_doc(doc_get(answer, "status.user"));
    }
    return str_empty(ret->name) ? error_set(err, REASON_UNAUTHORIZED, "Unauthorized") : 0;
}

static int authorize(NodeEndpoint *endpoint, HttpExchange *exchange, const User *user, Error *err)
{
    if (str_list_has(user->groups, GROUP_MASTERS))
        return 0;
    const char *first, *rest;
    str_cut(str_or(str_after(exchange->path, "/"), ""), "/", &first, &rest);
    /* A WebSocket opens with a GET, but what runs a command is no read. */
    const char *verb = str_in(first, "exec", "attach", "portForward") ? "create" : "get";
    const char *subresource = str_in(first, "stats", "metrics") ? first : "proxy";
    const Doc *answer,
        *spec = doc_build("{user:%s, uid:%s, groups:%p, extra:%p, resourceAttributes:{verb:%s, version:'v1',"
                          " resource:'nodes', subresource:%s, name:%s}}",
                          user->name, user->uid, doc_of_strings(user->groups), user->extra, verb, subresource,
                          endpoint->node->config.name);
    if (review(endpoint, &res_subjectaccessreviews, spec, &answer, err) < 0)
        return -1;
    if (doc_bool(answer, "status.allowed"))
        return 0;
    return error_set(err, REASON_FORBIDDEN, "Forbidden (user=%s, verb=%s, resource=nodes, subresource=%s)",
                     user->name, verb, subresource);
}

static void serve(HttpExchange *exchange, void *data)
{
    NodeEndpoint *endpoint = data;
    g_auto(Error) err = { 0 };
    User user = { 0 };
    if (authenticate(endpoint, exchange, &user, &err) == 0 && authorize(endpoint, exchange, &user, &err) == 0)
        node_serve(exchange, endpoint->node);
    else
        http_reply(exchange, (int)doc_int(status_from_error(&err), "code"), "text/plain",
                   bytes_of(err.message));
}

int node_endpoint_open(Node *node, SSL_CTX *tls, const char *ca_pem, NodeEndpoint **ret, Error *err)
{
    int fd = node_network_listen(node->config.network, PORT, err);
    if (fd < 0)
        return -1;
    NodeEndpoint *endpoint = g_new(NodeEndpoint, 1);
    *endpoint = (NodeEndpoint){ node, ca_pem, .http = http_server_new(tls, MAX_BODY, serve, endpoint) };
    http_server_listen(endpoint->http, fd);
    *ret = endpoint;
    return 0;
}

void node_endpoint_close(NodeEndpoint *endpoint)
{
    if (!endpoint)
        return;
    http_server_free(endpoint->http);
    X509_STORE_free(endpoint->trust);
    g_free(endpoint);
}
