/* A connection over TCP or TLS for fibers. One may read while another writes. */
#pragma once

#include "base/fiber.h"

struct ssl_ctx_st;
typedef struct Conn Conn;

/* Takes a non-blocking stream socket. */
Conn *conn_new(int fd);
void conn_free(Conn *conn);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Conn, conn_free)

/* Shake hands as a TLS client, expecting a certificate for `server_name`, a name or an IP address. */
int conn_start_tls(Conn *conn, struct ssl_ctx_st *tls, const char *server_name, Duration timeout, Error *err);

/* Wait for some bytes. Returns how many, and 0 at the end. */
ssize_t conn_read(Conn *conn, void *buffer, size_t size, Duration timeout, Error *err);
/* Have the next reads return these bytes first. */
void conn_unread(Conn *conn, Bytes bytes);
/* Send all of `bytes`. Writes of several fibers are not mixed. */
int conn_write(Conn *conn, Bytes bytes, Duration timeout, Error *err);
/* Say that nothing more will be written. */
void conn_close_write(Conn *conn);

/* Copy in both directions, passing half closes on, until both have ended or one fails. */
void conn_splice(Conn *a, Conn *b);
