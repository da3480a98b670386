/* The server's side of port forwarding: over SPDY, SPDY inside a WebSocket, or a plain WebSocket with the
 * ports in its `port` parameters. */
#pragma once

#include "net/http.h"

/* Connect to a port of the pod, in a fiber. Returns a non-blocking socket. The client is shown its error. */
typedef int PortDial(int port, void *data, Error *err);

/* Upgrade the connection and forward until the client leaves. On failure the exchange has been answered if
 * http_replied() says so; otherwise that is the caller's to do. */
int port_forward_serve(HttpExchange *exchange, PortDial *dial, void *data, Error *err);
