/* The reverse proxy; see proxy.h. */
#include "net/proxy.h"

static bool is_for_one_hop(const char *name)
{
    return str_in(name, "connection", "keep-alive", "proxy-connection", "proxy-authenticate",
                  "proxy-authorization", "te", "trailer", "transfer-encoding", "upgrade", "content-length",
                  "expect");
}

static bool is_identity(const char *name)
{
    return str_eq(name, "authorization") || str_starts(name, "impersonate-") || str_starts(name, "x-remote-");
}

/* A WebSocket may carry its token among the protocols that it offers. */
static void add_protocols(HttpHeaders *headers, const HttpExchange *exchange)
{
    StrList kept = { 0 };
    STR_EACH (protocol, http_header_items(exchange, "sec-websocket-protocol"))
        if (!str_starts(protocol, "base64url.bearer.authorization.k8s.io."))
            str_list_add(&kept, protocol);
    if (kept.len)
        http_headers_add(headers, "sec-websocket-protocol", str_join(kept, ", "));
}

HttpHeaders proxy_headers(const HttpExchange *exchange)
{
    HttpHeaders headers = { 0 };
    for (size_t i = 0; i < exchange->header_count; i++) {
        const char *name = exchange->headers[i].name;
        if (!is_for_one_hop(name) && !is_identity(name) &&
            !str_in(name, "host", "x-forwarded-for", "sec-websocket-protocol"))
            http_headers_add(&headers, name, exchange->headers[i].value);
    }
    add_protocols(&headers, exchange);
    StrList hops = http_header_items(exchange, "x-forwarded-for");
    str_list_add(&hops, exchange->peer->address);
    http_headers_add(&headers, "x-forwarded-for", str_join(hops, ", "));
    return headers;
}

int proxy_open(HttpExchange *exchange, HttpClient *client, const HttpRequest *request, HttpResponse *ret,
               Error *err)
{
    if (exchange->body_too_large)
        return error_set(err, REASON_TOO_LARGE, "the request's body is too large to pass on");
    HttpRequest onward = *request;
    onward.method = exchange->method;
    onward.body = exchange->body;
    onward.headers.cap = 0; /* so that adding copies the caller's list */
    if (http_upgrade_wanted(exchange)) {
        http_headers_add(&onward.headers, "connection", "Upgrade");
        http_headers_add(&onward.headers, "upgrade", http_header(exchange, "upgrade"));
    }
    if (http_open(client, &onward, ret, err) < 0)
        return -1;
    if (ret->status == 101 && !http_upgrade_wanted(exchange))
        return error_set(err, REASON_UNAVAILABLE, "the server switched protocols unasked");
    return 0;
}

static void relay_body(HttpExchange *exchange, HttpResponse *response)
{
    HttpStream *stream = http_stream_begin(exchange, response->status, NULL);
    for (;;) {
        SCRATCH_SCOPE;
        Bytes piece;
        if (http_stream_drain(stream, FOREVER, NULL) < 0 || http_read(response, FOREVER, &piece, NULL) < 0) {
            http_stream_abort(stream);
            return;
        }
        if (!piece.len) {
            http_stream_end(stream);
            return;
        }
        http_stream_write(stream, piece);
    }
}

void proxy_reply(HttpExchange *exchange, HttpResponse *response)
{
    for (size_t i = 0; i < response->headers.len; i++)
        if (!is_for_one_hop(response->headers.items[i].name))
            http_add_header(exchange, response->headers.items[i].name, response->headers.items[i].value);

    if (response->status == 101) {
        /* The connection is ours alone only if it was upgraded: a refusal never opens a tunnel. */
        g_autoptr(Conn) server = http_take_connection(response);
        g_autoptr(Conn) client =
            http_upgrade(exchange, str_or(http_headers_get(response->headers, "upgrade"), ""));
        if (client)
            conn_splice(client, server);
    } else if (response->body.data) {
        http_reply(exchange, response->status, NULL, response->body);
    } else {
        relay_body(exchange, response);
    }
}

int proxy_forward(HttpExchange *exchange, HttpClient *client, const HttpRequest *request, Error *err)
{
    HttpResponse response;
    if (proxy_open(exchange, client, request, &response, err) < 0)
        return -1;
    proxy_reply(exchange, &response);
    return 0;
}
