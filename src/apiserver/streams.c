/* Logs, exec, attach and port-forward: checked here, then handed to the pod's node in the terms of the
 * kubelet's API. A node in this process is called; another is reached over HTTPS. */
#include "apiserver/streams.h"

#include "apiserver/pipeline.h"
#include "base/group.h"
#include "kinds/check.h"
#include "net/proxy.h"
#include "net/url.h"
#include "net/websocket.h"
#include "object/pod.h"

#define KUBELET_PORT 10250
#define KUBELET_TIMEOUT MINUTE
#define MAX_REFUSAL (50 * KIB)

/* ---- Reaching a node ---- */

int kubelet_port(const Doc *node)
{
    int port = (int)doc_int(node, "status.daemonEndpoints.kubeletEndpoint.Port");
    return port > 0 ? port : KUBELET_PORT;
}

const char *node_address(const Doc *node)
{
    STR_EACH (type,
              str_list_of(STRINGS("InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"))) {
        const Doc *address = doc_find(node, "status.addresses", "type", type);
        if (address)
            return doc_str(address, "address");
    }
    return "";
}

static int remote_request(Call *call, const char *name, const char *target, HttpRequest *ret, Error *err)
{
    ApiServer *server = call->server;
    const Doc *node = store_get(server->store, &res_nodes, NULL, name);
    if (!node)
        return error_not_found(err, &res_nodes, name);
    if (!*node_address(node))
        return error_set(err, REASON_INTERNAL, "no preferred addresses found; known addresses: []");
    TlsClientConfig tls = { bytes_of(server->config.ca_pem),
                            .credential = server->config.auth->kubelet_client };
    if (!server->kubelet_client && http_client_new(NETWORK_OWN, &tls, &server->kubelet_client, err) < 0)
        return -1;
    const char *address = host_port_join(url_escape_path(node_address(node)), kubelet_port(node));
    *ret = (HttpRequest){ .url = str_cat("https://", address, target), .timeout = KUBELET_TIMEOUT };
    return 0;
}

static int error_dialing(Error *err)
{
    return error_set(err, REASON_INTERNAL, "error dialing backend: %s", err->message);
}

int kubelet_forward(Call *call, const char *node, const char *target, Error *err)
{
    HttpExchange *exchange = call->exchange;
    const LocalNode *local = g_hash_table_lookup(call->server->local_nodes, node);
    if (local) {
        str_cut(target, "?", &exchange->raw_path, &exchange->query);
        exchange->path = url_unescape(bytes_of(exchange->raw_path));
        local->handler(exchange, local->data);
        return 0;
    }
    HttpRequest request;
    if (remote_request(call, node, target, &request, err) < 0)
        return -1;
    request.headers = proxy_headers(exchange);
    return proxy_forward(exchange, call->server->kubelet_client, &request, err) < 0 ? error_dialing(err) : 0;
}

int kubelet_get(Call *call, const char *node, const char *target, HttpResponse *ret, Error *err)
{
    const LocalNode *local = g_hash_table_lookup(call->server->local_nodes, node);
    if (local)
        return http_open_handler(local->handler, local->data, target, ret, err);
    HttpRequest request;
    if (remote_request(call, node, target, &request, err) < 0)
        return -1;
    return http_open(call->server->kubelet_client, &request, ret, err) < 0 ? error_dialing(err) : 0;
}

/* ---- What they share ---- */

int call_admit_connect(Call *call, const Doc *members, Error *err)
{
    const Doc *options = doc_build("{apiVersion:'v1', kind:%s}", call->body_kind);
    doc_overlay(&options, "", members);
    return call_admit(call, OPERATION_CONNECT, &options, err);
}

static int choose_container(const Doc *pod, const char *asked, const char **ret, Error *err)
{
    StrList names = { 0 };
    FOR_EACH (container, pod_spec_containers(doc_get(pod, "spec")))
        str_list_add(&names, doc_str(container, "name"));
    DocList ordinary = doc_items(pod, "spec.containers");
    if (str_empty(asked) && ordinary.len != 1)
        return error_set(err, REASON_BAD_REQUEST,
                         "a container name must be specified for pod %s, choose one of: [%s]", meta_name(pod),
                         str_join(names, " "));
    *ret = str_empty(asked) ? doc_str(ordinary.items[0], "name") : asked;
    if (!str_list_has(names, *ret))
        return error_set(err, REASON_BAD_REQUEST, "container %s is not valid for pod %s", asked,
                         meta_name(pod));
    return 0;
}

/* The start of a target such as "/exec/NS/POD/CONTAINER?". */
static GString *target_new(const char *verb, const Doc *pod, const char *container)
{
    GString *target = scratch_buffer();
    g_string_printf(target, "/%s/%s%s%s?", verb, meta_key(pod), container ? "/" : "", str_or(container, ""));
    return target;
}

static int upgrade_on_node(Call *call, const Doc *pod, const char *target, Error *err)
{
    if (!doc_len(pod, "spec.nodeName"))
        return error_set(err, REASON_BAD_REQUEST, "pod %s does not have a host assigned", meta_name(pod));
    if (!http_upgrade_wanted(call->exchange))
        return error_set(err, REASON_BAD_REQUEST, "Upgrade request required");
    return kubelet_forward(call, doc_str(pod, "spec.nodeName"), target, err);
}

/* ---- Exec, attach and port-forward ---- */

static int run_command(Call *call, bool exec, Error *err)
{
    static const char *const flags[][2] = {
        { "stdin", "input" }, { "stdout", "output" }, { "stderr", "error" }, { "tty", "tty" }
    };
    const HttpExchange *exchange = call->exchange;
    StrList command = exec ? http_params(exchange, "command") : (StrList){ 0 };
    const char *container = str_or(http_param(exchange, "container"), NULL);
    const Doc *pod,
        *options = doc_build("{container:%s, command:%p}", container, exec ? doc_of_strings(command) : NULL);
    for (size_t i = 0; i < COUNT(flags); i++)
        if (option_true(http_param(exchange, flags[i][0])))
            doc_set_bool(&options, flags[i][0], true);
    if (call_admit_connect(call, options, err) < 0 || call_get(call, &pod, err) < 0 ||
        choose_container(pod, container, &container, err) < 0)
        return -1;

    GString *target = target_new(exec ? "exec" : "attach", pod, container);
    for (size_t i = 0; i < COUNT(flags); i++)
        query_add(target, flags[i][1], doc_bool(options, flags[i][0]) ? "1" : NULL);
    STR_EACH (word, command)
        query_add(target, "command", word);
    return upgrade_on_node(call, pod, target->str, err);
}

int pod_exec(Call *call, Error *err)
{
    return run_command(call, true, err);
}

int pod_attach(Call *call, Error *err)
{
    return run_command(call, false, err);
}

static int error_bad_number(Error *err, const char *text)
{
    return error_set(err, REASON_BAD_REQUEST, "strconv.ParseInt: parsing %s: invalid syntax",
                     str_quote(text));
}

int pod_port_forward(Call *call, Error *err)
{
    const char *list = str_join(http_params(call->exchange, "ports"), ",");
    DocList ports = { 0 };
    STR_EACH (text, str_split(list, ",")) {
        int64_t port;
        if (!str_to_int(text, &port))
            return error_bad_number(err, text);
        doc_list_add(&ports, doc_of_int(port));
    }
    const Doc *pod;
    if (call_admit_connect(call, doc_build("{ports:%p}", ports.len ? doc_of_list(ports) : NULL), err) < 0 ||
        call_get(call, &pod, err) < 0)
        return -1;
    GString *target = target_new("portForward", pod, NULL);
    query_add(target, "port", str_or(list, NULL));
    return upgrade_on_node(call, pod, target->str, err);
}

/* ---- Logs ---- */

static int log_options(Call *call, const Doc **ret, Error *err)
{
    const HttpExchange *exchange = call->exchange;
    const Doc *options = &doc_empty_object;
    STR_EACH (name, str_list_of(STRINGS("follow", "previous", "timestamps")))
        if (option_true(http_param(exchange, name)))
            doc_set_str(&options, name, "true");
    STR_EACH (name, str_list_of(STRINGS("tailLines", "limitBytes", "sinceSeconds"))) {
        const char *text = http_param(exchange, name);
        int64_t number;
        if (text && !str_to_int(text, &number))
            return error_bad_number(err, text);
        doc_set(&options, name, text ? doc_of_int(number) : NULL);
    }
    const char *since = str_or(http_param(exchange, "sinceTime"), NULL);
    if (since && !time_parse(since, &(Time){ 0 }))
        return error_set(err, REASON_BAD_REQUEST, "parsing time %s as RFC 3339: malformed", str_quote(since));
    doc_set_str(&options, "sinceTime", since);

    Check check = { 0 };
    const Field *root = field_root(&check, options, NULL);
    check_at_least(root, "tailLines", 0);
    if (doc_int_or(options, "limitBytes", 1) < 1)
        fault_number(root, "limitBytes", "must be greater than 0");
    if (since && doc_has(options, "sinceSeconds"))
        check_add(&check, "[]", FAULT_FORBIDDEN, NULL,
                  "at most one of `sinceTime` or `sinceSeconds` may be specified");
    else if (doc_int_or(options, "sinceSeconds", 1) < 1)
        fault_number(root, "sinceSeconds", "must be greater than 0");
    *ret = options;
    return check_finish(&check, "", "PodLogOptions", call->request->name, err);
}

static int error_from_kubelet(Error *err, const Doc *pod, HttpResponse *response)
{
    http_read_all(response, MAX_REFUSAL, KUBELET_TIMEOUT, NULL);
    const char *text = str_trim(str_copy_n(str_or(response->body.data, ""), response->body.len));
    if (response->status == 400)
        return error_set(err, REASON_BAD_REQUEST, "%s", text);
    if (response->status == 404)
        return error_set(err, REASON_NOT_FOUND,
                         "the server could not find the requested resource ( pods/log %s)", meta_name(pod));
    return error_internal(err, "%s", text);
}

typedef struct {
    WebSocket *socket;
    bool base64;
    HttpResponse *log;
} LogCopy;

static void copy_log(void *data)
{
    LogCopy *copy = data;
    /* As upstream, begin with an empty message. */
    for (Bytes piece = bytes_of("");;) {
        SCRATCH_SCOPE;
        if (websocket_write(copy->socket, copy->base64 ? bytes_of(base64_encode(piece)) : piece, copy->base64,
                            NULL) < 0 ||
            http_read(copy->log, FOREVER, &piece, NULL) < 0 || !piece.len)
            break;
    }
    websocket_close(copy->socket);
}

static int log_over_websocket(HttpExchange *exchange, HttpResponse *log, Error *err)
{
    const char *protocol = websocket_choose(exchange, STRINGS("", "binary.k8s.io", "base64.binary.k8s.io"));
    g_autoptr(WebSocket) socket = NULL;
    if (websocket_accept(exchange, protocol, &socket, err) < 0)
        return -1;
    LogCopy copy = { socket, str_starts(protocol, "base64"), log };
    g_auto(FiberGroup) group = { 0 };
    fiber_group_start(&group, copy_log, &copy);
    for (Bytes ignored; websocket_read(socket, &ignored, NULL) == 0;)
        continue;
    return 0;
}

int pod_log(Call *call, Error *err)
{
    const Doc *options = NULL, *pod;
    const char *container;
    if (log_options(call, &options, err) < 0 || call_get(call, &pod, err) < 0 ||
        choose_container(pod, http_param(call->exchange, "container"), &container, err) < 0)
        return -1;
    if (!doc_len(pod, "spec.nodeName")) {
        http_reply(call->exchange, 204, NULL, bytes_of(""));
        return 0;
    }
    GString *target = target_new("containerLogs", pod, container);
    DOC_EACH_MEMBER (option, options, "")
        query_add(target, option->key->text,
                  option->value->type == DOC_INT ? str_from_int(option->value->integer)
                                                 : option->value->text);

    HttpResponse log;
    if (kubelet_get(call, doc_str(pod, "spec.nodeName"), target->str, &log, err) < 0)
        return -1;
    if (log.status != 200)
        return error_from_kubelet(err, pod, &log);
    if (websocket_wanted(call->exchange))
        return log_over_websocket(call->exchange, &log, err);
    log.headers = (HttpHeaders){ 0 };
    http_headers_add(&log.headers, "content-type", "text/plain");
    proxy_reply(call->exchange, &log);
    return 0;
}
