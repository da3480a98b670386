/* Streams as WebSocket messages. Each starts with its stream's number: a byte, or in the base64 protocols a
 * digit. Version 5 adds a message that ends a stream. */
#include "net/mux.h"

#define END_SIGNAL 255

typedef struct {
    Mux mux;
    WebSocket *socket;
    bool base64, can_end;
} Channels;

static int channels_read(Mux *mux, MuxEvent *ret, Error *err)
{
    Channels *channels = (Channels *)mux;
    Bytes message;
    do {
        if (websocket_read(channels->socket, &message, err) < 0)
            return -1;
    } while (!message.len);

    uint8_t first = message.data[0];
    if (channels->can_end && first == END_SIGNAL && message.len == 2) {
        *ret = (MuxEvent){ (uint8_t)message.data[1], .ended = true };
        return 0;
    }
    *ret =
        (MuxEvent){ channels->base64 ? first - '0' : first, .data = { message.data + 1, message.len - 1 } };
    if (channels->base64 && !base64_decode(message.data + 1, &ret->data))
        return error_set(err, REASON_BAD_REQUEST, "a message is not in base64");
    return 0;
}

static int channels_write(Mux *mux, uint32_t id, Bytes data, Error *err)
{
    SCRATCH_SCOPE;
    Channels *channels = (Channels *)mux;
    if (channels->base64)
        data = bytes_of(base64_encode(data));
    char *message = scratch_alloc(data.len + 1);
    message[0] = (char)(channels->base64 ? '0' + id : id);
    memcpy(message + 1, data.data, data.len);
    return websocket_write(channels->socket, (Bytes){ message, data.len + 1 }, channels->base64, err);
}

static void channels_end(Mux *mux, uint32_t id)
{
    /* Only clients signal that: ours end with the connection. */
}

static void channels_close(Mux *mux)
{
    websocket_close(((Channels *)mux)->socket);
}

static void channels_free(Mux *mux)
{
    websocket_free(((Channels *)mux)->socket);
    g_free(mux);
}

Mux *channel_mux_new(WebSocket *socket, const char *protocol)
{
    Channels *channels = g_new(Channels, 1);
    *channels = (Channels){
        { channels_read, channels_write, channels_end, channels_close, channels_free },
        socket,
        .base64 = strstr(protocol, "base64."),
        .can_end = str_starts(protocol, "v5."),
    };
    return &channels->mux;
}
