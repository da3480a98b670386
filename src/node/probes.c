/* Probes and lifecycle hooks, which take the same actions. A probe is a timer, and a task while it runs; it
 * wakes its pod only when its verdict changes. */
#include "net/grpc.h"
#include "net/url.h"
#include "node/internal.h"
#include "object/pod.h"
#include "runtime/exec.h"
#include "schema/wire.h"

#define BODY_MAX (10 * KIB)
#define REDIRECTS_MAX 10
/* A probe that has yet to pass is also tried at these growing intervals, between its periods. Such tries
 * count only if they pass, so a container is ready as soon as it can be, and is killed no sooner. */
#define EAGER_FIRST (10 * MILLISECOND)
#define EAGER_LONGEST SECOND

/* One action on a container: a copy, as the container may end meanwhile. */
typedef struct {
    Node *node;
    Bundle bundle;
    const Doc *container;
    const char *address;
    const char *agent; /* for HTTP */
    Duration timeout;
} Action;

static Action action_on(const Container *container, const char *agent, Duration timeout)
{
    const Pod *pod = container->pod;
    return (Action){ pod->node,
                     container_bundle(container),
                     doc_hold(container->spec),
                     str_copy(str_or(pod->address, "")),
                     agent,
                     timeout };
}

static int run_command(const Action *action, StrList command, const char **ret_output, Error *err)
{
    int code = exec_run(&action->bundle, command, action->timeout, ret_output, err);
    if (code < 0 && err->reason == REASON_TIMEOUT)
        return error_set(err, REASON_TIMEOUT, "command timed out: %s timed out after %s",
                         str_quote(str_join(command, " ")), duration_format(action->timeout));
    return code > 0 ? error_set(err, REASON_UNAVAILABLE, "%s", *ret_output) : code;
}

/* As in upstream, a probe's command may use the container's literal variables. */
static int probe_exec(const Action *action, const Doc *exec, Error *err)
{
    MemberList literals = { 0 };
    StrList command = { 0 };
    const char *output;
    DOC_EACH (variable, action->container, "env")
        member_list_add(&literals, doc_str(variable, "name"), doc_of_str(doc_str(variable, "value")));
    const Doc *variables = doc_of_members(literals);
    STR_EACH (word, doc_strings(exec, "command"))
        str_list_add(&command, expand_variables(word, variables));
    return run_command(action, command, &output, err);
}

static int find_port(const Action *action, const Doc *handler, Error *err)
{
    int port = container_port(action->container, doc_get(handler, "port"));
    return port ? port
                : error_set(err, REASON_INVALID, "port %s not found", str_quote(doc_str(handler, "port")));
}

/* From the node, whose loopback is a hostNetwork pod's, and which no policy keeps out. */
static int dial(const char *host, int port, Duration timeout, void *data, Error *err)
{
    const Node *node = data;
    host = str_eq(host, "localhost") ? "127.0.0.1" : host;
    if (!is_ip_address(host))
        return socket_dial(NETWORK_OWN, host, port, timeout, err);
    return node_network_dial(node->config.network, NULL, host, port, timeout, err);
}

static int connect_to(const Action *action, const Doc *handler, Error *err)
{
    int port = find_port(action, handler, err);
    return port < 0 ? -1
                    : dial(str_or(doc_str(handler, "host"), action->address), port, action->timeout,
                           action->node, err);
}

static int probe_tcp(const Action *action, const Doc *handler, Error *err)
{
    AUTO_FD int fd = connect_to(action, handler, err);
    return fd < 0 ? -1 : 0;
}

/* The request is {1: service}, and the answer {1: status}. */
static int probe_grpc(const Action *action, const Doc *handler, Error *err)
{
    static const char *const statuses[] = { "UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN" };
    const char *target = host_port_join(action->address, (int)doc_int(handler, "port"));
    int fd = connect_to(action, handler, err);
    if (fd < 0)
        return error_wrap(err, "failed to connect service %s", str_quote(target));
    g_autoptr(GrpcChannel) channel = grpc_channel_new(conn_new(fd), target);
    GString *request = scratch_buffer();
    wire_write_bytes(request, 1, doc_bytes(handler, "service"));
    Bytes reply;
    if (grpc_call(channel, "/grpc.health.v1.Health/Check", bytes_in(request), action->timeout, &reply, err) <
        0)
        return error_wrap(err, "error: health rpc probe failed");
    uint8_t status = reply.len >= 2 && reply.data[0] == 1 << 3 ? (uint8_t)reply.data[1] : 0;
    if (status == 1)
        return 0;
    return error_set(err, REASON_UNAVAILABLE, "service unhealthy (responded with %s)",
                     str_quote(statuses[status < COUNT(statuses) ? status : 0]));
}

static HttpHeaders request_headers(const Action *action, const Doc *handler)
{
    HttpHeaders headers = { 0 };
    StrList given = { 0 };
    DOC_EACH (header, handler, "httpHeaders") {
        str_list_add(&given, str_lower(doc_str(header, "name")));
        if (*doc_str(header, "value")) /* an empty one only takes away a default */
            http_headers_add(&headers, doc_str(header, "name"), doc_str(header, "value"));
    }
    const HttpHeader defaults[] = { { "user-agent", action->agent },
                                    { "accept", "*/*" },
                                    { "connection", "close" } };
    for (size_t i = 0; i < COUNT(defaults); i++) {
        if (!str_list_has(given, defaults[i].name))
            http_headers_add(&headers, defaults[i].name, defaults[i].value);
    }
    return headers;
}

/* Where a redirect leads, if that is on the same host; others count as success. */
static const char *local_redirect(const char *from, const HttpResponse *response)
{
    const char *location = http_headers_get(response->headers, "location");
    Url here, there;
    if (response->status / 100 != 3 || !location)
        return NULL;
    const char *to = scratch_defer(g_free, g_uri_resolve_relative(from, location, G_URI_FLAGS_ENCODED, NULL));
    return to && url_parse(from, &here, NULL) == 0 && url_parse(to, &there, NULL) == 0 &&
                   str_eq(here.host, there.host)
               ? to
               : NULL;
}

/* Returns the status. */
static int http_get(const Action *action, const Doc *handler, Error *err)
{
    Node *node = action->node;
    int port = find_port(action, handler, err);
    if (port < 0 || (!node->prober && http_client_new(NETWORK_OWN, &(TlsClientConfig){ .insecure = true },
                                                      &node->prober, err) < 0))
        return -1;
    const char *path = doc_str(handler, "path");
    path = scratch_defer(g_free, g_uri_escape_string(path, G_URI_RESERVED_CHARS_ALLOWED_IN_PATH "?%", false));
    HttpRequest request = {
        .url = str_cat(str_lower(str_or(doc_str(handler, "scheme"), "http")), "://",
                       host_port_join(str_or(doc_str(handler, "host"), action->address), port),
                       *path == '/' ? "" : "/", path),
        .headers = request_headers(action, handler),
        .timeout = action->timeout,
        .dial = dial,
        .dial_data = node,
    };
    for (int hops = 0; hops < REDIRECTS_MAX; hops++) {
        HttpResponse response = { 0 };
        if (http_fetch(node->prober, &request, BODY_MAX, &response, err) < 0 &&
            error_ignore(err, REASON_TOO_LARGE) < 0) {
            if (err->reason == REASON_TIMEOUT)
                error_set(err, REASON_TIMEOUT,
                          "context deadline exceeded (Client.Timeout exceeded while awaiting headers)");
            return error_wrap(err, "Get %s", str_quote(request.url));
        }
        if (!(request.url = local_redirect(request.url, &response)))
            return response.status;
    }
    return error_set(err, REASON_UNAVAILABLE, "stopped after %d redirects", REDIRECTS_MAX);
}

static int probe_http(const Action *action, const Doc *handler, Error *err)
{
    int status = http_get(action, handler, err);
    if (status < 0 || (status >= 200 && status < 400))
        return MIN(status, 0);
    return error_set(err, REASON_UNAVAILABLE, "HTTP probe failed with statuscode: %d", status);
}

/* ---- Probes ---- */

static const struct {
    const char *field, *title;
} probe_types[PROBE_COUNT] = {
    [PROBE_STARTUP] = { "startupProbe", "Startup" },
    [PROBE_LIVENESS] = { "livenessProbe", "Liveness" },
    [PROBE_READINESS] = { "readinessProbe", "Readiness" },
};

static const struct {
    const char *field;
    int (*run)(const Action *action, const Doc *handler, Error *err);
} probe_actions[] = {
    { "exec", probe_exec }, { "httpGet", probe_http }, { "tcpSocket", probe_tcp }, { "grpc", probe_grpc }
};

const char *probe_field(ProbeType type)
{
    return probe_types[type].field;
}

static const Doc *probe_spec(const Probe *probe)
{
    return doc_get(probe->container->spec, probe_field(probe->type));
}

static void conclude(Probe *probe, bool passed)
{
    Container *container = probe->container;
    if (probe->type == PROBE_READINESS) {
        probe->task.wakes = container->ready != passed;
        container->ready = passed;
    } else if (!passed || probe->type == PROBE_STARTUP) {
        probe->task.wakes = true;
        timer_stop(probe->timer);
        container->failed_probe = passed ? NULL : probe;
        container->started = container->started || passed;
        if (passed)
            probes_start(container);
    }
}

static void schedule(Probe *probe)
{
    Duration left = MAX(probe->due - clock_monotonic(), 0);
    probe->eager = probe->eager < EAGER_LONGEST ? 2 * probe->eager : 0;
    timer_start(probe->timer, probe->eager ? MIN(probe->eager / 2, left) : left);
}

static void run_probe(void *data)
{
    Probe *probe = data;
    g_auto(Error) err = { 0 };
    const Doc *spec = doc_hold(probe_spec(probe));
    Action action =
        action_on(probe->container, "kube-probe/1.34", MAX(doc_int(spec, "timeoutSeconds"), 1) * SECOND);
    bool on_period = clock_monotonic() >= probe->due - MILLISECOND, passed = false;
    if (on_period)
        probe->due = clock_monotonic() + MAX(doc_int(spec, "periodSeconds"), 1) * SECOND;
    for (size_t i = 0; i < COUNT(probe_actions) && !fiber_cancelled(); i++) {
        if (doc_has(spec, probe_actions[i].field))
            passed = probe_actions[i].run(&action, doc_get(spec, probe_actions[i].field), &err) == 0;
    }
    probe->task.wakes = false;
    if (fiber_cancelled() || probe->container->exited)
        return;
    if (passed)
        probe->eager = 0;
    schedule(probe);
    if (!passed && !on_period)
        return;

    if (!passed)
        container_event(probe->container, "Warning", "Unhealthy", "%s probe failed: %s",
                        probe_types[probe->type].title, err.message);
    probe->streak = passed == probe->passed ? probe->streak + 1 : 1;
    probe->passed = passed;
    if (probe->streak >= doc_int(spec, passed ? "successThreshold" : "failureThreshold"))
        conclude(probe, passed);
}

static void on_probe_due(void *data)
{
    Probe *probe = data;
    task_start(&probe->task, probe->container->pod, run_probe, probe);
}

/* Returns whether the container has such a probe. */
static bool begin(Container *container, ProbeType type)
{
    Probe *probe = &container->probes[type];
    *probe = (Probe){ .container = container, .type = type, .timer = probe->timer };
    const Doc *spec = probe_spec(probe);
    if (!spec)
        return false;
    if (!probe->timer)
        probe->timer = timer_new(on_probe_due, probe);

    /* Upstream's first try comes a moment after the start, and programs count on that moment. Liveness gets a
     * whole period, which is as late as upstream's may come. */
    Duration since_start = clock_now() - container->began;
    Duration delay = MAX(doc_int(spec, "initialDelaySeconds") * SECOND - since_start, 0);
    Duration first = type == PROBE_LIVENESS ? doc_int(spec, "periodSeconds") * SECOND : SECOND;
    probe->due = clock_monotonic() + (delay ? delay : first);
    probe->eager = type != PROBE_LIVENESS && !container->ready && doc_int(spec, "successThreshold") == 1
                       ? EAGER_FIRST
                       : 0;
    timer_start(probe->timer, delay ? delay : probe->eager ? 0 : first);
    return true;
}

void probes_start(Container *container)
{
    if (!container->started && begin(container, PROBE_STARTUP))
        return;
    container->started = true;
    begin(container, PROBE_LIVENESS);
    if (!begin(container, PROBE_READINESS))
        container->ready = true;
}

void probe_stop(Probe *probe)
{
    if (probe->timer)
        timer_stop(probe->timer);
    task_cancel(&probe->task);
}

/* ---- Hooks ---- */

int hook_run(Container *container, const char *name)
{
    g_auto(Error) err = { 0 };
    Action action = action_on(container, "kube-lifecycle/1.34", FOREVER);
    const Doc *hook = doc_member(doc_get(action.container, "lifecycle"), name);
    const char *output, *title = str_eq(name, "postStart") ? "PostStart" : "PreStop";
    int result;
    if (doc_has(hook, "exec"))
        result = run_command(&action, doc_strings(hook, "exec.command"), &output, &err);
    else if (doc_has(hook, "httpGet"))
        result = MIN(http_get(&action, doc_get(hook, "httpGet"), &err), 0); /* any answer will do */
    else if (doc_has(hook, "sleep"))
        result = fiber_sleep(duration_seconds(doc_int(hook, "sleep.seconds")), &err);
    else
        result = error_set(&err, REASON_INVALID, "a hook cannot use tcpSocket");
    if (result == 0 || fiber_cancelled())
        return result;
    /* The output may hold secrets, so as in upstream it goes only to the node's log. */
    log_info("%s hook of %s in %s failed: %s", title, container->name, pod_label(container->pod),
             err.message);
    container_event(container, "Warning", str_cat("Failed", title, "Hook"), "%sHook failed", title);
    return -1;
}
