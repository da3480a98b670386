/* The life of one request, whatever the protocol: gathering it, running its handler, and its reply. */
#include "net/http_internal.h"

#include "net/deadline.h"
#include "net/url.h"

/* Requests are read before anyone knows who sent them, so all large ones share a budget. */
#define REQUEST_BUDGET (256 * MIB)
#define FREE_REQUEST_BYTES (8 * KIB)
#define SMALL_BACKLOG (128 * KIB)

static size_t charged_bytes;

HttpStream *stream_new(HttpConn *conn)
{
    HttpStream *stream = g_new0(HttpStream, 1);
    stream->refs = 1;
    stream->conn = conn;
    stream->link.data = stream;
    stream->attached = true;
    conn->refs++;
    conn->idle_sweeps = 0;
    g_queue_push_tail_link(&conn->streams, &stream->link);
    http_conn_watch_time(conn);
    return stream;
}

static void drop_request(HttpStream *stream)
{
    charged_bytes -= stream->charged;
    stream->charged = 0;
    buffer_clear(&stream->head);
    buffer_clear(&stream->body);
}

static void stream_unref(HttpStream *stream)
{
    if (--stream->refs)
        return;
    drop_request(stream);
    buffer_clear(&stream->out);
    http_conn_unref(stream->conn);
    g_free(stream);
}

/* ---- The request ---- */

static int gather(HttpStream *stream, Buffer *part, Bytes bytes)
{
    if (charged_bytes + bytes.len > REQUEST_BUDGET && stream->charged + bytes.len > FREE_REQUEST_BYTES)
        return 429;
    stream->charged += bytes.len;
    charged_bytes += bytes.len;
    if (!part->bytes)
        part->bytes = g_string_sized_new(MAX(bytes.len, 500));
    g_string_append_len(part->bytes, bytes.data, (gssize)bytes.len);
    return 0;
}

int stream_add_head(HttpStream *stream, Bytes bytes)
{
    if (stream->phase != STREAM_RECEIVING)
        return 0;
    if (buffer_len(&stream->head) + bytes.len > HTTP_MAX_HEADER_BYTES)
        return 431;
    return gather(stream, &stream->head, bytes);
}

int stream_add_body(HttpStream *stream, Bytes bytes)
{
    if (stream->phase != STREAM_RECEIVING)
        return 0;
    if (buffer_len(&stream->body) + bytes.len <= stream->conn->server->max_body)
        return gather(stream, &stream->body, bytes);
    stream_dispatch_too_large(stream);
    return 0;
}

static bool exchange_fill(HttpStream *stream)
{
    HttpExchange *exchange = &stream->exchange;
    if (!stream->head.bytes)
        return false;
    HttpHeaders headers = http_headers_unpack(stream->head.bytes->str, stream->head.bytes->len);
    const char *target = "";
    size_t count = 0;
    for (size_t i = 0; i < headers.len; i++) {
        HttpHeader header = headers.items[i];
        if (header.name[0] != ':')
            headers.items[count++] = header;
        else if (str_eq(header.name, ":method"))
            exchange->method = header.value;
        else if (str_eq(header.name, ":path"))
            target = header.value;
        else if (str_eq(header.name, ":authority"))
            headers.items[count++] = (HttpHeader){ "host", header.value };
    }
    const char *mark = strchrnul(target, '?');
    exchange->raw_path = str_copy_n(target, mark - target);
    exchange->query = *mark ? mark + 1 : "";
    exchange->path =
        strchr(exchange->raw_path, '%') ? url_unescape(bytes_of(exchange->raw_path)) : exchange->raw_path;
    exchange->headers = headers.items;
    exchange->header_count = count;
    exchange->body = buffer_peek(&stream->body, SIZE_MAX);
    exchange->peer = &stream->conn->peer;
    stream->bodiless = str_eq(exchange->method, "HEAD");
    return exchange->method && exchange->path && exchange->path[0] == '/';
}

static void stream_handle(void *data)
{
    HttpStream *stream = data;
    HttpServer *server = stream->conn->server;
    if (stream->attached) {
        if (exchange_fill(stream))
            server->handler(&stream->exchange, server->data);
        else
            stream_refuse(stream, 400);
    }
    if (!http_replied(&stream->exchange))
        stream_refuse(stream, 500);
    stream->fiber = NULL;
    stream->conn->handlers--;
    drop_request(stream);
    stream_unref(stream);
}

void stream_dispatch(HttpStream *stream)
{
    if (stream->phase != STREAM_RECEIVING)
        return;
    stream->phase = STREAM_HANDLING;
    stream->refs++;
    stream->conn->handlers++;
    stream->fiber = fiber_group_start(&stream->conn->server->handlers, stream_handle, stream);
}

void stream_dispatch_too_large(HttpStream *stream)
{
    if (stream->phase != STREAM_RECEIVING)
        return;
    buffer_clear(&stream->body);
    stream->exchange.body_too_large = true;
    stream_dispatch(stream);
}

/* ---- The reply ---- */

bool http_replied(const HttpExchange *exchange)
{
    return ((const HttpStream *)exchange)->phase >= STREAM_REPLYING;
}

void http_add_header(HttpExchange *exchange, const char *name, const char *value)
{
    if (strpbrk(value, "\r\n"))
        value = g_strdelimit(str_copy(value), "\r\n", ' ');
    http_headers_add(&((HttpStream *)exchange)->reply_headers, name, value);
}

static void stream_respond(HttpStream *stream, int status, const char *content_type, ssize_t length)
{
    g_assert(stream->phase < STREAM_REPLYING);
    stream->phase = length < 0 ? STREAM_REPLYING : STREAM_ENDED;
    stream->stale_sweeps = 0;
    if (status == 204 || status == 304) {
        stream->bodiless = true;
        length = -1;
    }
    if (stream->bodiless || !stream->attached)
        buffer_clear(&stream->out);
    if (!stream->attached)
        return;
    if (!str_empty(content_type))
        http_add_header(&stream->exchange, "content-type", content_type);
    stream->conn->protocol->respond(stream, status, length);
    http_conn_watch_time(stream->conn);
    http_conn_dirty(stream->conn);
}

void http_reply(HttpExchange *exchange, int status, const char *content_type, Bytes body)
{
    HttpStream *stream = (HttpStream *)exchange;
    buffer_append(&stream->out, body);
    stream_respond(stream, status, content_type, (ssize_t)body.len);
}

void http_reply_take(HttpExchange *exchange, int status, const char *content_type, GString *body)
{
    HttpStream *stream = (HttpStream *)exchange;
    stream->out.bytes = body;
    stream_respond(stream, status, content_type, (ssize_t)body->len);
}

void stream_refuse(HttpStream *stream, int status)
{
    stream->reply_headers = (HttpHeaders){ 0 };
    if (status == 429)
        http_add_header(&stream->exchange, "retry-after", "1");
    http_reply(&stream->exchange, status, "text/plain; charset=utf-8",
               bytes_of(strf("%d %s\n", status, http_status_text(status))));
}

void stream_send(HttpStream *stream, GString *out, size_t len)
{
    Bytes front = buffer_peek(&stream->out, len);
    g_string_append_len(out, front.data, (gssize)front.len);
    buffer_drop(&stream->out, front.len);
    stream->stale_sweeps = 0;
    if (stream->drained.waiters.length && buffer_len(&stream->out) <= SMALL_BACKLOG)
        cond_broadcast(&stream->drained);
}

static void tell_owner(void *data)
{
    HttpStream *stream = data;
    if (stream->on_close)
        TAKE(stream->on_close)(stream->on_close_data);
    stream_unref(stream);
}

static void tell_owner_soon(HttpStream *stream)
{
    if (!stream->on_close)
        return;
    stream->refs++;
    loop_defer(tell_owner, stream);
}

void stream_detach(HttpStream *stream)
{
    HttpConn *conn = stream->conn;
    stream->attached = false;
    g_queue_unlink(&conn->streams, &stream->link);
    if (conn->server && !conn->streams.length)
        http_conn_watch_time(conn);
    buffer_clear(&stream->out);
    if (stream->phase != STREAM_ENDED) {
        if (stream->fiber)
            fiber_cancel(stream->fiber);
        cond_broadcast(&stream->drained);
        tell_owner_soon(stream);
    }
    stream_unref(stream);
}

/* ---- Streams ---- */

HttpStream *http_stream_begin(HttpExchange *exchange, int status, const char *content_type)
{
    HttpStream *stream = (HttpStream *)exchange;
    stream->refs++;
    stream_respond(stream, status, content_type, -1);
    return stream;
}

void http_stream_write(HttpStream *stream, Bytes bytes)
{
    if (!stream->attached || stream->bodiless)
        return;
    buffer_append(&stream->out, bytes);
    stream->conn->protocol->resume(stream);
    http_conn_dirty(stream->conn);
}

size_t http_stream_backlog(const HttpStream *stream)
{
    return buffer_len(&stream->out);
}

int http_stream_drain(HttpStream *stream, Duration timeout, Error *err)
{
    for (Deadline deadline = deadline_in(timeout); buffer_len(&stream->out) > SMALL_BACKLOG;)
        if (cond_wait(&stream->drained, deadline_left(deadline), err) < 0)
            return -1;
    return stream->attached ? 0 : error_set(err, REASON_CANCELLED, "the client has gone");
}

void http_stream_on_close(HttpStream *stream, Callback *fn, void *data)
{
    stream->on_close = fn;
    stream->on_close_data = data;
    if (!stream->attached)
        tell_owner_soon(stream);
}

static void stream_release(HttpStream *stream, bool abort)
{
    stream->on_close = NULL;
    stream->phase = STREAM_ENDED;
    if (stream->attached) {
        HttpConn *conn = stream->conn;
        (abort ? conn->protocol->reset : conn->protocol->resume)(stream);
        http_conn_watch_time(conn);
        http_conn_dirty(conn);
    }
    stream_unref(stream);
}

void http_stream_end(HttpStream *stream)
{
    stream_release(stream, false);
}

void http_stream_abort(HttpStream *stream)
{
    stream_release(stream, true);
}

/* ---- Upgrades ---- */

const char *http_upgrade_wanted(const HttpExchange *exchange)
{
    const char *protocol = http_header(exchange, "upgrade");
    if (protocol && ((const HttpStream *)exchange)->conn->protocol == &http1_protocol)
        STR_EACH (item, http_header_items(exchange, "connection"))
            if (g_ascii_strcasecmp(item, "upgrade") == 0)
                return str_lower(protocol);
    return NULL;
}

Conn *http_upgrade(HttpExchange *exchange, const char *protocol)
{
    HttpStream *stream = (HttpStream *)exchange;
    g_assert(stream->phase == STREAM_HANDLING && stream->conn->protocol == &http1_protocol);
    stream->phase = STREAM_ENDED;
    if (!stream->attached)
        return NULL;
    http_add_header(exchange, "connection", "Upgrade");
    http_add_header(exchange, "upgrade", protocol);
    http1_upgrade(stream);
    Conn *wire = TAKE(stream->conn->wire);
    http_conn_close(stream->conn);
    conn_flush(wire, NULL);
    return wire;
}
