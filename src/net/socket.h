/* TCP sockets, all non-blocking and closed on exec. */
#pragma once

#include "base/fiber.h"

/* Which network namespace a socket is made in. */
typedef enum {
    NETWORK_OWN,  /* the calling thread's: the cluster's, in a server */
    NETWORK_HOST, /* the machine's, through fiber_offload_host(); needs a fiber */
} SocketNetwork;

/* Listen on an IP address; port 0 picks a free one. Returns a descriptor. */
int socket_listen(SocketNetwork network, const char *address, int port, Error *err);
/* The port that a socket is bound to. */
int socket_port(int fd);
/* The IP address of the other end, or "". */
const char *socket_peer_address(int fd);

/* In a fiber: connect to a name or an IP address. Returns a descriptor. Errors read as Go's do, such as
 * "dial tcp 10.244.0.2:80: connect: connection refused", since Events and Statuses quote them. */
int socket_dial(SocketNetwork network, const char *host, int port, Duration timeout, Error *err);
/* The same to an IP address, for a non-blocking socket that the caller made. */
int socket_connect(int fd, const char *host, int port, Duration timeout, Error *err);

/* "host:port", with brackets around an IPv6 address. */
const char *host_port_join(const char *host, int port);
bool is_ip_address(const char *host);
