/* gRPC over nghttp2. The caller's fiber drives the session: there is no reader in the background. */
#include "net/grpc.h"

#include "net/buffer.h"
#include "net/deadline.h"
#include "net/endian.h"
#include "net/url.h"
#include "net/wire.h"

#include <nghttp2/nghttp2.h>

#define MAX_MESSAGE (256 * MIB)
#define WINDOW (4 * MIB)
#define PREFIX_SIZE 5 /* a flag for compression, and the length */

enum {
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_UNAVAILABLE = 14
};

struct GrpcChannel {
    Conn *conn;
    char *authority;
    nghttp2_session *session;

    /* The present call. */
    int32_t id;
    Buffer out, in;
    bool sent_last, closed;
    int64_t status; /* -1 until the trailers come */
    char *message;
};

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags, void *data)
{
    GrpcChannel *channel = data;
    if (frame->hd.stream_id != channel->id)
        return 0;
    if (str_eq((const char *)name, "grpc-status") && !str_to_int((const char *)value, &channel->status))
        channel->status = GRPC_UNKNOWN;
    if (str_eq((const char *)name, "grpc-message")) {
        g_free(channel->message);
        channel->message = g_strdup(url_unescape((Bytes){ (const char *)value, value_len }));
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t len,
                   void *data)
{
    GrpcChannel *channel = data;
    if (id == channel->id)
        buffer_append(&channel->in, (Bytes){ (const char *)bytes, len });
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *data)
{
    GrpcChannel *channel = data;
    channel->closed |= id == channel->id;
    return 0;
}

static ssize_t give_data(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room, uint32_t *flags,
                         nghttp2_data_source *source, void *data)
{
    GrpcChannel *channel = data;
    if (id != channel->id || (!buffer_len(&channel->out) && !channel->sent_last))
        return NGHTTP2_ERR_DEFERRED;
    size_t len = buffer_take(&channel->out, buffer, room);
    if (channel->sent_last && !buffer_len(&channel->out))
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)len;
}

GrpcChannel *grpc_channel_new(Conn *conn, const char *authority)
{
    GrpcChannel *channel = g_new(GrpcChannel, 1);
    *channel = (GrpcChannel){ conn, g_strdup(authority), .closed = true };
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks))
        g_error("out of memory");
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    if (nghttp2_session_client_new(&channel->session, callbacks, channel))
        g_error("out of memory");
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry settings[] = { { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
                                                { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW } };
    nghttp2_submit_settings(channel->session, NGHTTP2_FLAG_NONE, settings, COUNT(settings));
    nghttp2_session_set_local_window_size(channel->session, NGHTTP2_FLAG_NONE, 0, WINDOW);
    return channel;
}

static void call_clear(GrpcChannel *channel)
{
    buffer_clear(&channel->out);
    buffer_clear(&channel->in);
    g_clear_pointer(&channel->message, g_free);
}

void grpc_channel_free(GrpcChannel *channel)
{
    if (!channel)
        return;
    call_clear(channel);
    nghttp2_session_del(channel->session);
    conn_free(channel->conn);
    g_free(channel->authority);
    g_free(channel);
}

static int call_failed(Error *err, int64_t status, const char *message)
{
    static const char *const names[] = {
        "OK",       "Canceled",        "Unknown",          "InvalidArgument",   "DeadlineExceeded",
        "NotFound", "AlreadyExists",   "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
        "Aborted",  "OutOfRange",      "Unimplemented",    "Internal",          "Unavailable",
        "DataLoss", "Unauthenticated",
    };
    if (status < 0 || status >= (int64_t)COUNT(names))
        status = GRPC_UNKNOWN;
    error_set(err, REASON_UNAVAILABLE, "rpc error: code = %s desc = %s", names[status], str_or(message, ""));
    if (err)
        err->code = (int)status;
    return -1;
}

static int send_frames(GrpcChannel *channel, Deadline deadline, Error *err)
{
    g_autoptr(GString) out = g_string_new(NULL);
    const uint8_t *frames;
    ssize_t len;
    while ((len = nghttp2_session_mem_send(channel->session, &frames)) > 0)
        g_string_append_len(out, (const char *)frames, len);
    if (len < 0)
        return call_failed(err, GRPC_UNAVAILABLE, nghttp2_strerror((int)len));
    return conn_write(channel->conn, bytes_in(out), deadline_left(deadline), err);
}

/* Read once, and send what that calls for. */
static int exchange_frames(GrpcChannel *channel, Deadline deadline, Error *err)
{
    uint8_t input[16 * KIB];
    ssize_t len = nghttp2_session_want_read(channel->session)
                      ? conn_read(channel->conn, input, sizeof input, deadline_left(deadline), err)
                      : 0;
    if (len <= 0)
        return len < 0 ? -1 : call_failed(err, GRPC_UNAVAILABLE, "the connection was closed");
    len = nghttp2_session_mem_recv(channel->session, input, len);
    return len < 0 ? call_failed(err, GRPC_UNAVAILABLE, nghttp2_strerror((int)len))
                   : send_frames(channel, deadline, err);
}

void grpc_begin(GrpcChannel *channel, const char *method)
{
    if (!channel->closed)
        nghttp2_submit_rst_stream(channel->session, NGHTTP2_FLAG_NONE, channel->id, NGHTTP2_CANCEL);
    call_clear(channel);
    const char *const pairs[][2] = {
        { ":method", "POST" },
        { ":scheme", channel->conn->ssl ? "https" : "http" },
        { ":path", method },
        { ":authority", channel->authority },
        { "content-type", "application/grpc" },
        { "te", "trailers" },
    };
    nghttp2_nv fields[COUNT(pairs)];
    for (size_t i = 0; i < COUNT(pairs); i++)
        fields[i] = (nghttp2_nv){ (uint8_t *)pairs[i][0], (uint8_t *)pairs[i][1], strlen(pairs[i][0]),
                                  strlen(pairs[i][1]) };
    channel->id = nghttp2_submit_request(channel->session, NULL, fields, COUNT(fields),
                                         &(nghttp2_data_provider){ .read_callback = give_data }, NULL);
    channel->closed = channel->id < 0;
    channel->sent_last = false;
    channel->status = -1;
}

int grpc_send(GrpcChannel *channel, Bytes message, bool last, Duration timeout, Error *err)
{
    g_autoptr(GString) prefix = g_string_new_len("", 1);
    be32_append(prefix, message.len);
    buffer_append(&channel->out, bytes_in(prefix));
    buffer_append(&channel->out, message);
    channel->sent_last = last;
    nghttp2_session_resume_data(channel->session, channel->id);

    Deadline deadline = deadline_in(timeout);
    if (send_frames(channel, deadline, err) < 0)
        return -1;
    /* If the call has ended, grpc_receive() tells why. */
    while (buffer_len(&channel->out) && !channel->closed)
        if (exchange_frames(channel, deadline, err) < 0)
            return -1;
    return 0;
}

int grpc_receive(GrpcChannel *channel, Duration timeout, Bytes *ret, Error *err)
{
    for (Deadline deadline = deadline_in(timeout);;) {
        Bytes in = buffer_peek(&channel->in, SIZE_MAX);
        size_t len = in.len >= PREFIX_SIZE ? be32_read(in.data + 1) : 0;
        if (len > MAX_MESSAGE || (in.len && in.data[0]))
            return call_failed(err, GRPC_UNKNOWN, "the reply is compressed, too large or not gRPC");
        if (in.len >= PREFIX_SIZE + len) {
            *ret = (Bytes){ memcpy(scratch_alloc(len + 1), in.data + PREFIX_SIZE, len), len };
            buffer_drop(&channel->in, PREFIX_SIZE + len);
            return 1;
        }
        if (channel->status >= 0)
            return channel->status == GRPC_OK ? 0 : call_failed(err, channel->status, channel->message);
        if (channel->closed)
            return call_failed(err, GRPC_UNAVAILABLE, "the call ended without a status");
        if (exchange_frames(channel, deadline, err) < 0)
            return -1;
    }
}

int grpc_call(GrpcChannel *channel, const char *method, Bytes request, Duration timeout, Bytes *ret,
              Error *err)
{
    Deadline deadline = deadline_in(timeout);
    grpc_begin(channel, method);
    if (grpc_send(channel, request, true, timeout, err) < 0)
        return -1;
    Bytes surplus;
    int first = grpc_receive(channel, deadline_left(deadline), ret, err);
    int second = first > 0 ? grpc_receive(channel, deadline_left(deadline), &surplus, err) : 0;
    if (first < 0 || second < 0)
        return -1;
    return first && !second ? 0 : call_failed(err, GRPC_UNKNOWN, "expected exactly one message");
}
