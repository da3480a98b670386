/* The proxy subresource of pods, Services and nodes. It reaches only pods' and nodes' own addresses, and
 * never passes on the caller's credentials. Links in HTML and redirects are led back through the proxy. */
#include "apiserver/streams.h"

#include "apiserver/pipeline.h"
#include "net/proxy.h"
#include "net/url.h"

#include <arpa/inet.h>

#define MAX_PAGE (16 * MIB)

/* What the path names: [SCHEME:]NAME[:PORT]. */
typedef struct {
    const char *scheme, *port;
    const Doc *object;
} Target;

/* How the links of a response are changed. */
typedef struct {
    const char *prefix;                  /* the path up to and including "/proxy" */
    const char *backend, *own_authority; /* a link to either of these hosts is ours to change */
} Rewrite;

/* ---- Links ---- */

static const char *rewrite_link(const Rewrite *rewrite, const char *link)
{
    const char *path = link;
    STR_EACH (start, str_list_of(STRINGS("http://", "https://", "//"))) {
        const char *host = str_after(link, start);
        if (!host)
            continue;
        path = host + strcspn(host, "/?#");
        if (!str_in(str_copy_n(host, path - host), rewrite->backend, rewrite->own_authority))
            return link;
    }
    if (*path != '/')
        return link;
    return str_starts(path, rewrite->prefix) ? path : str_cat(rewrite->prefix, path);
}

static void rewrite_tag(const Rewrite *rewrite, GString *out, const char *tag)
{
    static const char *const attributes[] = {
        "href=",       "src=",      "action=", "formaction=", "cite=",     "data=", "poster=",
        "background=", "longdesc=", "usemap=", "codebase=",   "manifest=", "icon=", "profile="
    };
    for (const char *at = tag; *at;) {
        size_t len = 0;
        for (size_t i = 0; !len && at > tag && g_ascii_isspace(at[-1]) && i < COUNT(attributes); i++)
            if (g_ascii_strncasecmp(at, attributes[i], strlen(attributes[i])) == 0)
                len = strlen(attributes[i]);
        if (!len) {
            g_string_append_c(out, *at++);
            continue;
        }
        const char *ends = at[len] == '"' ? "\"" : at[len] == '\'' ? "'" : " \t\r\n";
        const char *link = at + len + !ends[1];
        g_string_append_len(out, at, link - at);
        at = link + strcspn(link, ends);
        g_string_append(out, rewrite_link(rewrite, str_copy_n(link, at - link)));
    }
}

static Bytes rewrite_page(const Rewrite *rewrite, Bytes page)
{
    if (memchr(page.data, 0, page.len))
        return page;
    GString *out = scratch_buffer();
    for (const char *at = page.data; *at;) {
        SCRATCH_SCOPE;
        const char *open = strchrnul(at, '<'), *close = strchrnul(open, '>');
        g_string_append_len(out, at, open - at);
        rewrite_tag(rewrite, out, str_copy_n(open, close - open));
        at = close;
        fiber_pace();
    }
    return bytes_in(out);
}

static int rewrite_response(const Rewrite *rewrite, HttpResponse *response, Error *err)
{
    for (HttpHeader *header = response->headers.items;
         header < response->headers.items + response->headers.len; header++)
        if (str_eq(header->name, "location"))
            header->value = rewrite_link(rewrite, header->value);
    if (response->status == 101 || http_headers_get(response->headers, "content-encoding") ||
        !str_starts(str_or(http_headers_get(response->headers, "content-type"), ""), "text/html"))
        return 0;
    if (http_read_all(response, MAX_PAGE, FOREVER, err) < 0)
        return -1;
    response->body = rewrite_page(rewrite, response->body);
    return 0;
}

/* ---- Forwarding ---- */

/* Not loopback, link-local, multicast or unspecified: whoever writes a status must not aim us at those. */
static bool is_global_unicast(const char *address)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, address, &v4) == 1) {
        uint32_t bits = ntohl(v4.s_addr);
        return bits >> 24 != 0 && bits >> 24 != 127 && bits >> 16 != 0xa9fe && bits >> 28 != 0xe &&
               bits != UINT32_MAX;
    }
    return inet_pton(AF_INET6, address, &v6) == 1 && !IN6_IS_ADDR_UNSPECIFIED(&v6) &&
           !IN6_IS_ADDR_LOOPBACK(&v6) && !IN6_IS_ADDR_LINKLOCAL(&v6) && !IN6_IS_ADDR_MULTICAST(&v6) &&
           !IN6_IS_ADDR_V4MAPPED(&v6);
}

static const char *query_suffix(const HttpExchange *exchange)
{
    return *exchange->query ? str_cat("?", exchange->query) : "";
}

static const char *onward_target(const Call *call)
{
    return str_cat(url_escape_path(str_or(call->rest, "/")), query_suffix(call->exchange));
}

static int forward(Call *call, const char *scheme, const char *address, int64_t port, Error *err)
{
    HttpExchange *exchange = call->exchange;
    if (!is_global_unicast(address))
        return error_set(err, REASON_BAD_REQUEST, "address not allowed");
    if (port < 1 || port > UINT16_MAX)
        return error_set(err, REASON_BAD_REQUEST, "invalid port in %s", str_quote(call->request->name));
    /* Relative links need the root to end in a slash. */
    if (!*call->rest && str_in(exchange->method, "GET", "HEAD") && !http_upgrade_wanted(exchange)) {
        http_add_header(exchange, "location", str_cat(exchange->raw_path, "/", query_suffix(exchange)));
        http_reply(exchange, 301, NULL, bytes_of(""));
        return 0;
    }
    HttpClient **client = &call->server->pod_client;
    if (!*client && http_client_new(NETWORK_OWN, &(TlsClientConfig){ .insecure = true }, client, err) < 0)
        return -1;

    const char *prefix = str_copy_n(exchange->path, strlen(exchange->path) - strlen(call->rest));
    Rewrite rewrite = { url_escape_path(prefix), host_port_join(address, (int)port),
                        http_header(exchange, "host") };
    HttpRequest request = { .url = str_cat(str_or(scheme, "http"), "://", rewrite.backend,
                                           onward_target(call)) };
    HttpHeaders given = proxy_headers(exchange);
    for (size_t i = 0; i < given.len; i++)
        if (!str_in(given.items[i].name, "accept-encoding", "x-forwarded-uri")) /* a page must be readable */
            http_headers_add(&request.headers, given.items[i].name, given.items[i].value);
    http_headers_add(&request.headers, "x-forwarded-uri", exchange->raw_path);

    HttpResponse response;
    if (proxy_open(exchange, *client, &request, &response, err) < 0 ||
        rewrite_response(&rewrite, &response, err) < 0)
        return error_set(err, REASON_UNAVAILABLE, "error trying to reach service: %s", err->message);
    proxy_reply(exchange, &response);
    return 0;
}

static int find_target(Call *call, Target *ret, Error *err)
{
    const Request *request = call->request;
    StrList parts = str_split(request->name, ":");
    const char *name = parts.items[parts.len == 3];
    *ret = (Target){ parts.len == 3 ? parts.items[0] : "", parts.len > 1 ? parts.items[parts.len - 1] : "" };
    if (parts.len > 3 || !*name || !str_in(ret->scheme, "", "http", "https"))
        return error_set(err, REASON_BAD_REQUEST, "invalid %s request %s", str_lower(request->resource->kind),
                         str_quote(request->name));
    if (call_admit_connect(call, doc_build("{path:%s}", str_or(call->rest, NULL)), err) < 0)
        return -1;
    ret->object = store_get(call->server->store, request->resource, request->ns, name);
    return ret->object ? 0 : error_not_found(err, request->resource, name);
}

/* 0 if it is not a number. */
static int64_t port_number(const char *text)
{
    int64_t number;
    return str_to_int(text, &number) ? number : 0;
}

int proxy_pod(Call *call, Error *err)
{
    Target target;
    if (find_target(call, &target, err) < 0)
        return -1;
    int64_t port = port_number(target.port);
    DOC_EACH (container, target.object, "spec.containers")
        if (!port && !*target.port)
            port = doc_int(doc_at(doc_get(container, "ports"), 0), "containerPort");
    if (!port && !*target.port)
        port = str_eq(target.scheme, "https") ? 443 : 80;
    return forward(call, target.scheme, doc_str(target.object, "status.podIP"), port, err);
}

int proxy_node(Call *call, Error *err)
{
    Target target;
    if (find_target(call, &target, err) < 0)
        return -1;
    if (*target.port && port_number(target.port) != kubelet_port(target.object))
        return forward(call, target.scheme, node_address(target.object), port_number(target.port), err);
    return kubelet_forward(call, meta_name(target.object), onward_target(call), err);
}

/* ---- Services ---- */

int proxy_service(Call *call, Error *err)
{
    Store *store = call->server->store;
    Target target;
    if (find_target(call, &target, err) < 0)
        return -1;
    const Doc *service = target.object, *numbered = service_port(service, port_number(target.port));
    if (port_number(target.port) && !numbered)
        return error_set(err, REASON_UNAVAILABLE, "no service port %s found for service %s", target.port,
                         str_quote(meta_name(service)));
    int port = 0;
    const Doc *endpoint =
        service_endpoint(store, service, numbered ? doc_str(numbered, "name") : target.port, &port);
    /* Anyone who may write endpoints may write any address there, so it must be that of a pod beside it. */
    const char *address = doc_str(doc_at(doc_get(endpoint, "addresses"), 0), "");
    const Doc *pod =
        store_get(store, &res_pods, meta_namespace(service), doc_str(endpoint, "targetRef.name"));
    if (!doc_find(pod, "status.podIPs", "ip", address))
        return error_set(err, REASON_UNAVAILABLE, "no endpoints available for service %s",
                         str_quote(call->request->name));
    return forward(call, target.scheme, address, port, err);
}
