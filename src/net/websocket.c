/* WebSockets, on wslay, which frames messages and answers pings. It works between two buffers here, so its
 * callbacks never wait. */
#include "net/websocket.h"

#include "net/buffer.h"

#include <openssl/sha.h>
#include <wslay/wslay.h>

#define MAX_MESSAGE (32 * MIB)
#define HANDSHAKE_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

struct WebSocket {
    Conn *conn;
    wslay_event_context_ptr context;
    Buffer in, out;
    GQueue messages; /* of GString */
    GString *current;
    char input[16 * KIB];
};

static ssize_t give_input(wslay_event_context_ptr context, uint8_t *buffer, size_t size, int flags,
                          void *data)
{
    size_t len = buffer_take(&((WebSocket *)data)->in, buffer, size);
    if (len)
        return (ssize_t)len;
    wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
    return -1;
}

static ssize_t take_output(wslay_event_context_ptr context, const uint8_t *bytes, size_t len, int flags,
                           void *data)
{
    buffer_append(&((WebSocket *)data)->out, (Bytes){ (const char *)bytes, len });
    return (ssize_t)len;
}

static void on_message(wslay_event_context_ptr context, const struct wslay_event_on_msg_recv_arg *message,
                       void *data)
{
    if (!wslay_is_ctrl_frame(message->opcode))
        g_queue_push_tail(&((WebSocket *)data)->messages,
                          g_string_new_len((const char *)message->msg, (gssize)message->msg_length));
}

bool websocket_wanted(const HttpExchange *exchange)
{
    return str_eq(http_upgrade_wanted(exchange), "websocket");
}

const char *websocket_choose(const HttpExchange *exchange, const char *const *known)
{
    StrList offered = http_header_items(exchange, "sec-websocket-protocol");
    if (!offered.len)
        str_list_add(&offered, "");
    STR_EACH (protocol, offered)
        if (str_among(protocol, known))
            return protocol;
    return NULL;
}

int websocket_accept(HttpExchange *exchange, const char *protocol, WebSocket **ret, Error *err)
{
    const char *key = http_header(exchange, "sec-websocket-key");
    if (str_empty(key) || !str_eq(http_header(exchange, "sec-websocket-version"), "13"))
        return error_set(err, REASON_BAD_REQUEST, "a WebSocket handshake needs a key, and version 13");
    if (!protocol)
        return error_set(err, REASON_FORBIDDEN, "none of the requested WebSocket protocols is supported");
    const char *proof = str_cat(key, HANDSHAKE_GUID);
    unsigned char hash[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)proof, strlen(proof), hash);
    http_add_header(exchange, "sec-websocket-accept",
                    base64_encode((Bytes){ (const char *)hash, sizeof hash }));
    if (*protocol)
        http_add_header(exchange, "sec-websocket-protocol", protocol);
    Conn *conn = http_upgrade(exchange, "websocket");
    if (!conn)
        return error_set(err, REASON_CANCELLED, "the client has gone");

    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = give_input,
        .send_callback = take_output,
        .on_msg_recv_callback = on_message,
    };
    WebSocket *socket = g_new0(WebSocket, 1);
    socket->conn = conn;
    if (wslay_event_context_server_init(&socket->context, &callbacks, socket))
        g_error("out of memory");
    wslay_event_config_set_max_recv_msg_length(socket->context, MAX_MESSAGE);
    *ret = socket;
    return 0;
}

static void message_free(void *message)
{
    if (message)
        g_string_free(message, true);
}

void websocket_free(WebSocket *socket)
{
    if (!socket)
        return;
    wslay_event_context_free(socket->context);
    conn_free(socket->conn);
    buffer_clear(&socket->in);
    buffer_clear(&socket->out);
    g_queue_clear_full(&socket->messages, message_free);
    message_free(socket->current);
    g_free(socket);
}

static int send_queued(WebSocket *socket, Error *err)
{
    if (wslay_event_send(socket->context) != 0)
        return error_set(err, REASON_UNAVAILABLE, "the WebSocket has failed");
    g_auto(Buffer) out = socket->out;
    socket->out = (Buffer){ 0 };
    return buffer_len(&out) ? conn_write(socket->conn, buffer_peek(&out, SIZE_MAX), FOREVER, err) : 0;
}

int websocket_read(WebSocket *socket, Bytes *ret, Error *err)
{
    message_free(TAKE(socket->current));
    while (!socket->messages.length) {
        ssize_t len = wslay_event_want_read(socket->context)
                          ? conn_read(socket->conn, socket->input, sizeof socket->input, FOREVER, err)
                          : 0;
        if (len < 0)
            return -1;
        buffer_append(&socket->in, (Bytes){ socket->input, len });
        if (!len || wslay_event_recv(socket->context) != 0)
            return error_set(err, REASON_CANCELLED, "the WebSocket is closed");
        send_queued(socket, NULL); /* a pong, or our half of the goodbye */
    }
    socket->current = g_queue_pop_head(&socket->messages);
    *ret = bytes_in(socket->current);
    return 0;
}

int websocket_write(WebSocket *socket, Bytes message, bool text, Error *err)
{
    struct wslay_event_msg frame = { text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME,
                                     (const uint8_t *)message.data, message.len };
    if (wslay_event_queue_msg(socket->context, &frame) != 0)
        return error_set(err, REASON_CANCELLED, "the WebSocket is closed");
    return send_queued(socket, err);
}

void websocket_close(WebSocket *socket)
{
    wslay_event_queue_close(socket->context, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
    send_queued(socket, NULL);
    conn_close_write(socket->conn);
}
