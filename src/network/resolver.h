/* Asking the machine's own DNS servers. */
#pragma once

#include "net/conn.h"

#define DNS_PORT 53
#define DNS_MESSAGE_MAX 65535
#define DNS_HEADER_SIZE 12

/* In a fiber: send a message to each server in /etc/resolv.conf until one answers, over TCP if `stream`. The
 * sockets are on the machine's network, so a resolver on its loopback works. */
int resolver_ask(Bytes query, bool stream, Bytes *ret, Error *err);

/* One message on a TCP connection, where its length goes before it. */
int dns_stream_read(Conn *conn, Duration timeout, Bytes *ret, Error *err);
int dns_stream_write(Conn *conn, Bytes message, Duration timeout, Error *err);
