/* The server's side of a WebSocket, for fibers. One may read while others write. */
#pragma once

#include "net/http.h"

typedef struct WebSocket WebSocket;

bool websocket_wanted(const HttpExchange *exchange);
/* The first protocol that the client offers among `known`, in which "" stands for offering none; or NULL. */
const char *websocket_choose(const HttpExchange *exchange, const char *const *known);
/* Finish the handshake. On failure the exchange has been answered if http_replied() says so. */
int websocket_accept(HttpExchange *exchange, const char *protocol, WebSocket **ret, Error *err);
void websocket_free(WebSocket *socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WebSocket, websocket_free)

/* The next message, which lasts until the next call and is followed by a NUL. Fails once it is closed. */
int websocket_read(WebSocket *socket, Bytes *ret, Error *err);
int websocket_write(WebSocket *socket, Bytes message, bool text, Error *err);
/* Say goodbye. Keep reading until that fails, or the last messages may be lost to a reset. */
void websocket_close(WebSocket *socket);
