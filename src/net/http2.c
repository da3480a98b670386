/* HTTP/2 for the server, on nghttp2, which checks the protocol and does flow control. */
#include "net/http_internal.h"

#include <nghttp2/nghttp2.h>

#define STREAM_WINDOW (4 * MIB)
#define CONNECTION_WINDOW (16 * MIB)
#define FRAME_HEADER_SIZE 9

/* Where on_send_data() writes, during http2_produce(). */
static GString *output;

static HttpStream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static bool is_request(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
    HttpConn *conn = data;
    if (!is_request(frame))
        return 0;
    /* Streams that the client has reset are not counted by nghttp2, but their handlers may still run. */
    if (conn->handlers >= 2 * HTTP_MAX_STREAMS)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    HttpStream *stream = stream_new(conn);
    stream->id = frame->hd.stream_id;
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags, void *data)
{
    HttpStream *stream = stream_of(session, frame->hd.stream_id);
    if (!stream || !is_request(frame))
        return 0;
    /* nghttp2 ends both with a NUL. */
    int refusal = stream_add_head(stream, (Bytes){ (const char *)name, name_len + 1 });
    if (!refusal)
        refusal = stream_add_head(stream, (Bytes){ (const char *)value, value_len + 1 });
    if (refusal)
        stream_refuse(stream, refusal);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t len,
                   void *data)
{
    HttpStream *stream = stream_of(session, id);
    int refusal = stream ? stream_add_body(stream, (Bytes){ (const char *)bytes, len }) : 0;
    if (refusal)
        stream_refuse(stream, refusal);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
    if ((frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) ||
        !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    HttpStream *stream = stream_of(session, frame->hd.stream_id);
    if (stream)
        stream_dispatch(stream);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *data)
{
    HttpStream *stream = stream_of(session, id);
    if (stream)
        stream_detach(stream);
    return 0;
}

/* Says how much of the body goes into the next frame; on_send_data() then writes it. */
static ssize_t plan_data(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room, uint32_t *flags,
                         nghttp2_data_source *source, void *data)
{
    HttpStream *stream = stream_of(session, id);
    if (!stream)
        return NGHTTP2_ERR_DEFERRED;
    size_t waiting = buffer_len(&stream->out);
    if (stream->phase == STREAM_ENDED && waiting <= room) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    } else if (!waiting) {
        stream->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return (ssize_t)MIN(waiting, room);
}

static int on_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header, size_t len,
                        nghttp2_data_source *source, void *data)
{
    g_string_append_len(output, (const char *)header, FRAME_HEADER_SIZE);
    stream_send(stream_of(session, frame->hd.stream_id), output, len);
    return output->len >= HTTP_WRITE_SIZE ? NGHTTP2_ERR_PAUSE : 0;
}

static void http2_start(HttpConn *conn)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *option;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&option))
        g_error("out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_max_send_header_block_length(option, HTTP_MAX_HEADER_BYTES);
    if (nghttp2_session_server_new2(&session, callbacks, conn, option))
        g_error("out of memory");
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);

    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP_MAX_STREAMS },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEADER_BYTES },
    };
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT(settings));
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    conn->state = session;
}

static int http2_consume(HttpConn *conn, Bytes input)
{
    return nghttp2_session_mem_recv(conn->state, (const uint8_t *)input.data, input.len) < 0 ? -1 : 0;
}

static int http2_produce(HttpConn *conn, GString *out)
{
    nghttp2_session *session = conn->state;
    output = out;
    while (out->len < HTTP_WRITE_SIZE) {
        const uint8_t *frames;
        ssize_t len = nghttp2_session_mem_send(session, &frames);
        if (len < 0)
            return -1;
        if (!len)
            break;
        g_string_append_len(out, (const char *)frames, len);
    }
    if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session)) {
        conn->finishing = true;
        while (conn->streams.head)
            http2_protocol.reset(conn->streams.head->data);
    }
    return 0;
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value) };
}

static void http2_respond(HttpStream *stream, int status, ssize_t length)
{
    HttpHeaders headers = stream->reply_headers;
    nghttp2_nv *fields = scratch_alloc(sizeof(nghttp2_nv) * (headers.len + 2));
    size_t count = 0;
    fields[count++] = field(":status", str_from_int(status));
    for (size_t i = 0; i < headers.len; i++)
        fields[count++] = field(headers.items[i].name, headers.items[i].value);
    if (length >= 0)
        fields[count++] = field("content-length", str_from_int(length));
    nghttp2_submit_response(stream->conn->state, stream->id, fields, count,
                            stream->bodiless ? NULL : &(nghttp2_data_provider){ .read_callback = plan_data });
}

static void http2_resume(HttpStream *stream)
{
    if (stream->deferred)
        nghttp2_session_resume_data(stream->conn->state, stream->id);
    stream->deferred = false;
}

static void http2_reset(HttpStream *stream)
{
    HttpConn *conn = stream->conn;
    nghttp2_session_set_stream_user_data(conn->state, stream->id, NULL);
    nghttp2_submit_rst_stream(conn->state, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_INTERNAL_ERROR);
    stream_detach(stream);
    http_conn_dirty(conn);
}

static void http2_free(HttpConn *conn)
{
    nghttp2_session_del(conn->state);
}

const HttpProtocol http2_protocol = {
    http2_start, http2_consume, http2_produce, http2_respond, http2_resume, http2_reset, http2_free,
};
