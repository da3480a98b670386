/* The kubelet's API. A pod may go away during any wait, so handlers take what they need of it first. */
#include "doc/json.h"
#include "node/internal.h"
#include "object/status.h"

static const struct {
    const char *name;
    int (*serve)(HttpExchange *exchange, Container *container, Error *err);
} container_routes[] = { { "containerLogs", serve_logs },
                         { "exec", serve_exec },
                         { "attach", serve_attach } };

static int serve_health(HttpExchange *exchange, Node *node, Error *err)
{
    http_reply(exchange, 200, "text/plain", bytes_of("ok"));
    return 0;
}

static int serve_pods(HttpExchange *exchange, Node *node, Error *err)
{
    const Doc *list = doc_build("{apiVersion:'v1', kind:'PodList', metadata:{}, items:%p}",
                                doc_of_list(informer_list(node->own_pods, NULL)));
    http_reply(exchange, 200, "application/json", bytes_of(json_text(list)));
    return 0;
}

static const struct {
    const char *path;
    int (*serve)(HttpExchange *exchange, Node *node, Error *err);
} node_routes[] = {
    { "/healthz", serve_health },
    { "/metrics/resource", serve_resource_metrics },
    { "/pods", serve_pods },
    { "/pods/", serve_pods },
    { "/stats/summary", serve_summary },
};

static int find_pod(Node *node, StrList parts, Pod **ret, Error *err)
{
    const Doc *object = informer_get(node->own_pods, key_of(parts.items[1], parts.items[2]));
    *ret = object ? g_hash_table_lookup(node->pods, meta_uid(object)) : NULL;
    return *ret ? 0 : error_set(err, REASON_NOT_FOUND, "pod %s does not exist", str_quote(parts.items[2]));
}

static int route(HttpExchange *exchange, Node *node, Error *err)
{
    for (size_t i = 0; i < COUNT(node_routes); i++) {
        if (str_eq(exchange->path, node_routes[i].path))
            return node_routes[i].serve(exchange, node, err);
    }
    Pod *pod;
    StrList parts = str_split(str_or(str_after(exchange->path, "/"), ""), "/");
    if (parts.len == 3 && str_eq(parts.items[0], "portForward"))
        return find_pod(node, parts, &pod, err) < 0 ? -1 : serve_port_forward(exchange, pod, err);
    for (size_t i = 0; i < COUNT(container_routes) && parts.len == 4; i++) {
        if (!str_eq(parts.items[0], container_routes[i].name))
            continue;
        if (find_pod(node, parts, &pod, err) < 0)
            return -1;
        Container *container = pod_container(pod, parts.items[3]);
        if (!container)
            return error_set(err, REASON_NOT_FOUND, "container %s not found in pod %s",
                             str_quote(parts.items[3]), str_quote(parts.items[2]));
        return container_routes[i].serve(exchange, container, err);
    }
    return error_set(err, REASON_NOT_FOUND, "404 page not found");
}

void node_serve(HttpExchange *exchange, void *data)
{
    Node *node = data;
    g_auto(Error) err = { 0 };
    node->requests = g_list_prepend(node->requests, fiber_self());
    if (route(exchange, node, &err) < 0 && !http_replied(exchange))
        http_reply(exchange, (int)doc_int(status_from_error(&err), "code"), "text/plain",
                   bytes_of(err.message));
    node->requests = g_list_remove(node->requests, fiber_self());
    cond_broadcast(&node->changed);
}
