/* HTTP/1.1 for the server, parsed by llhttp. A connection has one request at a time; input that follows it
 * waits until the reply has been sent. */
#include "net/http_internal.h"

#include <llhttp.h>

#define MAX_PIPELINED (64 * KIB)

typedef struct {
    llhttp_t parser;
    HttpStream *stream; /* NULL between requests */
    Buffer input;       /* what came after the request */
    Buffer head;        /* of the reply, until it is sent */
    bool in_body, complete, keep_alive, chunked, aborted;
    int refusal;
} Http1;

static Http1 *http1_of(llhttp_t *parser)
{
    return ((HttpConn *)parser->data)->state;
}

static int on_message_begin(llhttp_t *parser)
{
    Http1 *http1 = http1_of(parser);
    http1->stream = stream_new(parser->data);
    http1->refusal = stream_add_head(http1->stream, (Bytes){ ":path", sizeof ":path" });
    return http1->refusal ? -1 : 0;
}

static int on_head_text(llhttp_t *parser, const char *at, size_t len)
{
    Http1 *http1 = http1_of(parser);
    /* Trailers are dropped: they must not pass for headers. */
    if (!http1->in_body)
        http1->refusal = stream_add_head(http1->stream, (Bytes){ at, len });
    return http1->refusal ? -1 : 0;
}

static int on_head_text_complete(llhttp_t *parser)
{
    return on_head_text(parser, "", 1);
}

static bool expects_continue(const HttpStream *stream)
{
    static const char expectation[] = "\0"
                                      "100-continue";
    Bytes head = buffer_peek(&stream->head, SIZE_MAX);
    return memmem(head.data, head.len, expectation, sizeof expectation);
}

static int on_headers_complete(llhttp_t *parser)
{
    HttpConn *conn = parser->data;
    Http1 *http1 = conn->state;
    const char *method = llhttp_method_name(parser->method);
    if (on_head_text(parser, ":method", sizeof ":method") < 0 ||
        on_head_text(parser, method, strlen(method) + 1) < 0)
        return -1;
    http1->in_body = true;
    if (parser->content_length > conn->server->max_body)
        stream_dispatch_too_large(http1->stream);
    else if ((parser->content_length || parser->flags & F_CHUNKED) && expects_continue(http1->stream))
        conn_queue(conn->wire, bytes_of("HTTP/1.1 100 Continue\r\n\r\n"));
    return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    Http1 *http1 = http1_of(parser);
    http1->refusal = stream_add_body(http1->stream, (Bytes){ at, len });
    return http1->refusal ? -1 : 0;
}

static int on_message_complete(llhttp_t *parser)
{
    Http1 *http1 = http1_of(parser);
    http1->complete = true;
    if (http1->stream->phase == STREAM_RECEIVING)
        http1->keep_alive = parser->http_minor == 1 && llhttp_should_keep_alive(parser);
    stream_dispatch(http1->stream);
    return HPE_PAUSED;
}

static void expect_request(HttpConn *conn)
{
    static const llhttp_settings_t settings = {
        .on_message_begin = on_message_begin,
        .on_url = on_head_text,
        .on_url_complete = on_head_text_complete,
        .on_header_field = on_head_text,
        .on_header_field_complete = on_head_text_complete,
        .on_header_value = on_head_text,
        .on_header_value_complete = on_head_text_complete,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };
    Http1 *http1 = conn->state;
    *http1 = (Http1){ 0 };
    llhttp_init(&http1->parser, HTTP_REQUEST, &settings);
    http1->parser.data = conn;
    conn->paused = false;
}

static void http1_start(HttpConn *conn)
{
    conn->state = g_new(Http1, 1);
    expect_request(conn);
}

static int http1_consume(HttpConn *conn, Bytes input)
{
    Http1 *http1 = conn->state;
    if (http1->refusal || http1->aborted)
        return 0;
    if (!http1->complete) {
        llhttp_errno_t result = llhttp_execute(&http1->parser, input.data, input.len);
        if (result == HPE_OK)
            return 0;
        if (result != HPE_PAUSED) {
            http1->refusal = http1->refusal ? http1->refusal : 400;
            if (!http1->stream)
                http1->stream = stream_new(conn);
            if (http1->stream->phase == STREAM_RECEIVING)
                stream_refuse(http1->stream, http1->refusal);
            return 0;
        }
        const char *rest = llhttp_get_error_pos(&http1->parser);
        input = (Bytes){ rest, input.data + input.len - rest };
    }
    buffer_append(&http1->input, input);
    conn->paused = buffer_len(&http1->input) > MAX_PIPELINED;
    return 0;
}

static GString *head_new(HttpStream *stream, int status)
{
    GString *head = g_string_sized_new(250);
    char line[] = "HTTP/1.1 000 ";
    line[9] = (char)('0' + status / 100 % 10);
    line[10] = (char)('0' + status / 10 % 10);
    line[11] = (char)('0' + status % 10);
    g_string_append(head, line);
    g_string_append(head, http_status_text(status));
    g_string_append(head, "\r\n");
    http_headers_write(head, stream->reply_headers);
    return head;
}

static void http1_respond(HttpStream *stream, int status, ssize_t length)
{
    Http1 *http1 = stream->conn->state;
    http1->chunked = length < 0 && !stream->bodiless && http1->parser.http_minor == 1;
    if (length >= 0)
        http_headers_add(&stream->reply_headers, "content-length", str_from_int(length));
    if (http1->chunked)
        http_headers_add(&stream->reply_headers, "transfer-encoding", "chunked");
    if (!http1->keep_alive)
        http_headers_add(&stream->reply_headers, "connection", "close");
    http1->head.bytes = head_new(stream, status);
}

void http1_upgrade(HttpStream *stream)
{
    Http1 *http1 = stream->conn->state;
    g_autoptr(GString) head = head_new(stream, 101);
    conn_queue(stream->conn->wire, bytes_in(head));
    conn_unread(stream->conn->wire, buffer_peek(&http1->input, SIZE_MAX));
}

static int finish_request(HttpConn *conn)
{
    Http1 *http1 = conn->state;
    stream_detach(TAKE(http1->stream));
    if (!http1->keep_alive) {
        conn->finishing = true;
        return 0;
    }
    g_auto(Buffer) input = http1->input;
    expect_request(conn);
    return buffer_len(&input) ? http1_consume(conn, buffer_peek(&input, SIZE_MAX)) : 0;
}

static int http1_produce(HttpConn *conn, GString *out)
{
    Http1 *http1 = conn->state;
    HttpStream *stream = http1->stream;
    if (http1->aborted)
        return -1;
    if (!stream || stream->phase < STREAM_REPLYING)
        return 0;
    Bytes head = buffer_peek(&http1->head, SIZE_MAX);
    g_string_append_len(out, head.data, (gssize)head.len);
    buffer_clear(&http1->head);

    size_t len = MIN(buffer_len(&stream->out), HTTP_WRITE_SIZE);
    if (len && http1->chunked) {
        char size[24];
        g_string_append_len(out, size, g_snprintf(size, sizeof size, "%zx\r\n", len));
    }
    stream_send(stream, out, len);
    if (len && http1->chunked)
        g_string_append(out, "\r\n");
    if (stream->phase != STREAM_ENDED || buffer_len(&stream->out))
        return 0;
    if (http1->chunked)
        g_string_append(out, "0\r\n\r\n");
    return finish_request(conn);
}

static void http1_resume(HttpStream *stream)
{
    /* http1_produce() looks at the one stream anyway. */
}

static void http1_reset(HttpStream *stream)
{
    HttpConn *conn = stream->conn;
    Http1 *http1 = conn->state;
    http1->aborted = true;
    stream_detach(TAKE(http1->stream));
    /* What the client has not taken would keep the connection from being looked at, and so closed. */
    buffer_clear(&conn->wire->out);
    http_conn_dirty(conn);
}

static void http1_free(HttpConn *conn)
{
    Http1 *http1 = conn->state;
    buffer_clear(&http1->input);
    buffer_clear(&http1->head);
    g_free(http1);
}

const HttpProtocol http1_protocol = {
    http1_start, http1_consume, http1_produce, http1_respond, http1_resume, http1_reset, http1_free,
};
