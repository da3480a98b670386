/* Several streams on one upgraded connection. Kubernetes does that in two ways: with SPDY/3.1, where the
 * client opens streams and describes them in headers, and with WebSocket messages whose first byte is a
 * fixed stream number. One fiber may read while others write. */
#pragma once

#include "net/websocket.h"

/* How long a closing connection waits for the client to read the rest and hang up. */
#define MUX_LINGER (2 * MINUTE)

/* What the client did to one stream. It lasts until the next read, in the reader's scratch scope. */
typedef struct {
    uint32_t id;
    bool opened; /* SPDY only; the stream has been accepted */
    HttpHeaders headers;
    Bytes data;
    bool ended; /* the client will send no more on it */
    bool reset; /* nor read any more */
} MuxEvent;

typedef struct Mux Mux;
struct Mux {
    /* Fails once the client has gone. */
    int (*read)(Mux *mux, MuxEvent *ret, Error *err);
    int (*write)(Mux *mux, uint32_t id, Bytes data, Error *err);
    /* Say that a stream has no more, where the protocol can. */
    void (*end)(Mux *mux, uint32_t id);
    /* Say goodbye. Keep reading until that fails, or the last data may be lost to a reset. */
    void (*close)(Mux *mux);
    void (*free)(Mux *mux);
};

/* These take the WebSocket. The first is for a protocol such as "v4.base64.channel.k8s.io". */
Mux *channel_mux_new(WebSocket *socket, const char *protocol);
Mux *spdy_mux_tunnelled(WebSocket *socket);
/* Upgrade to SPDY with the first of the client's stream protocols that is `known`. */
int spdy_mux_accept(HttpExchange *exchange, const char *const *known, const char **ret_protocol, Mux **ret,
                    Error *err);
