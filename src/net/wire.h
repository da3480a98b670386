/* The half of a connection that never waits, for this folder's use. */
#pragma once

#include "net/buffer.h"
#include "net/conn.h"

#include <openssl/ssl.h>

struct Conn {
    int fd;
    SSL *ssl;      /* NULL for plain TCP */
    Buffer unread; /* to be read before the socket */
    Buffer out;    /* for the socket: already encrypted */
    bool broken;   /* TLS failed, and may not be used again */
};

/* What conn_try_read() returns when there is nothing yet. */
#define CONN_AGAIN (-2)

/* Speak TLS as a server. The handshake happens as the connection is read and flushed. */
void conn_accept_tls(Conn *conn, SSL_CTX *tls);

/* As conn_read(). It may queue output of TLS's own. */
ssize_t conn_try_read(Conn *conn, void *buffer, size_t size, Error *err);
/* Might a read succeed although the socket is not readable? */
bool conn_has_input(const Conn *conn);
void conn_queue(Conn *conn, Bytes bytes);
/* Send as much of conn->out as the socket takes. */
int conn_flush(Conn *conn, Error *err);
