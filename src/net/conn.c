/* Connections over TCP or TLS. OpenSSL reads from the socket, but writes into our queue: so writing never
 * has to be retried, and many records leave in one system call. */
#include "net/wire.h"

#include "base/group.h"
#include "net/deadline.h"
#include "net/pki.h"
#include "net/socket.h"

#include <openssl/err.h>
#include <sys/socket.h>

Conn *conn_new(int fd)
{
    Conn *conn = g_new0(Conn, 1);
    conn->fd = fd;
    return conn;
}

static void queue_goodbye(Conn *conn)
{
    if (conn->ssl && !conn->broken && SSL_is_init_finished(conn->ssl) &&
        !(SSL_get_shutdown(conn->ssl) & SSL_SENT_SHUTDOWN))
        SSL_shutdown(conn->ssl);
}

void conn_free(Conn *conn)
{
    if (!conn)
        return;
    queue_goodbye(conn);
    conn_flush(conn, NULL);
    SSL_free(conn->ssl);
    close(conn->fd);
    buffer_clear(&conn->unread);
    buffer_clear(&conn->out);
    g_free(conn);
}

static int socket_failed(Error *err, const char *operation)
{
    return error_set(err, REASON_UNAVAILABLE, "%s: %s", operation, str_lower(strerror(errno)));
}

/* ---- TLS ---- */

static int queue_bio_write(BIO *bio, const char *data, int len)
{
    buffer_append(BIO_get_data(bio), (Bytes){ data, len });
    return len;
}

static long queue_bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void attach_tls(Conn *conn, SSL_CTX *tls)
{
    static BIO_METHOD *method;
    if (!method) {
        method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "queue");
        BIO_meth_set_write(method, queue_bio_write);
        BIO_meth_set_ctrl(method, queue_bio_control);
    }
    BIO *out = BIO_new(method);
    BIO_set_data(out, &conn->out);
    BIO_set_init(out, 1);
    conn->ssl = SSL_new(tls);
    SSL_set_bio(conn->ssl, BIO_new_socket(conn->fd, BIO_NOCLOSE), out);
}

void conn_accept_tls(Conn *conn, SSL_CTX *tls)
{
    attach_tls(conn, tls);
    SSL_set_accept_state(conn->ssl);
}

/* What a call that returned `result` came to: CONN_AGAIN, 0 for the end, or an error. */
static int tls_outcome(Conn *conn, int result, Error *err)
{
    int kind = SSL_get_error(conn->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return CONN_AGAIN;
    if (kind == SSL_ERROR_ZERO_RETURN)
        return 0;
    conn->broken = true;
    if (kind == SSL_ERROR_SYSCALL)
        return errno ? socket_failed(err, "read") : 0;
    if (ERR_GET_REASON(ERR_peek_error()) != SSL_R_CERTIFICATE_VERIFY_FAILED)
        return error_openssl(err, REASON_UNAVAILABLE, "tls");

    ERR_clear_error();
    long why = SSL_get_verify_result(conn->ssl);
    bool stranger = why == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
                    why == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
                    why == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
    return error_set(err, REASON_UNAVAILABLE, "tls: failed to verify certificate: x509: %s",
                     stranger ? "certificate signed by unknown authority"
                              : X509_verify_cert_error_string(why));
}

/* ---- Without waiting ---- */

ssize_t conn_try_read(Conn *conn, void *buffer, size_t size, Error *err)
{
    if (buffer_len(&conn->unread))
        return (ssize_t)buffer_take(&conn->unread, buffer, size);
    if (conn->broken)
        return error_set(err, REASON_UNAVAILABLE, "the connection has failed");
    if (conn->ssl) {
        ERR_clear_error();
        errno = 0;
        int len = SSL_read(conn->ssl, buffer, (int)MIN(size, INT_MAX));
        return len > 0 ? len : tls_outcome(conn, len, err);
    }
    ssize_t len = recv(conn->fd, buffer, size, MSG_DONTWAIT);
    return len >= 0 ? len : errno == EAGAIN ? CONN_AGAIN : socket_failed(err, "read");
}

bool conn_has_input(const Conn *conn)
{
    return buffer_len(&conn->unread) || (conn->ssl && SSL_has_pending(conn->ssl));
}

void conn_queue(Conn *conn, Bytes bytes)
{
    size_t written;
    if (!conn->ssl)
        buffer_append(&conn->out, bytes);
    else if (bytes.len && !conn->broken && !SSL_write_ex(conn->ssl, bytes.data, bytes.len, &written))
        conn->broken = true;
}

int conn_flush(Conn *conn, Error *err)
{
    Bytes out = buffer_peek(&conn->out, SIZE_MAX);
    ssize_t sent = out.len ? send(conn->fd, out.data, out.len, MSG_NOSIGNAL | MSG_DONTWAIT) : 0;
    if (sent < 0 && errno != EAGAIN)
        return socket_failed(err, "write");
    if (sent > 0)
        buffer_drop(&conn->out, sent);
    return conn->broken ? error_set(err, REASON_UNAVAILABLE, "the connection has failed") : 0;
}

void conn_unread(Conn *conn, Bytes bytes)
{
    g_auto(Buffer) later = conn->unread;
    conn->unread = (Buffer){ 0 };
    buffer_append(&conn->unread, bytes);
    buffer_append(&conn->unread, buffer_peek(&later, SIZE_MAX));
}

void conn_close_write(Conn *conn)
{
    queue_goodbye(conn);
    conn_flush(conn, NULL);
    shutdown(conn->fd, SHUT_WR);
}

/* ---- In a fiber ---- */

static int wait_for_input(Conn *conn, Deadline deadline, Error *err)
{
    /* A failure to write is for the writer to find: what the peer sent before it left can still be read. */
    bool sending = conn_flush(conn, NULL) == 0 && buffer_len(&conn->out);
    return fiber_wait_fd(conn->fd, FD_READ | (sending ? FD_WRITE : 0), deadline_left(deadline), err);
}

int conn_start_tls(Conn *conn, SSL_CTX *tls, const char *server_name, Duration timeout, Error *err)
{
    attach_tls(conn, tls);
    X509_VERIFY_PARAM *expected = SSL_get0_param(conn->ssl);
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                                  X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (is_ip_address(server_name) ? !X509_VERIFY_PARAM_set1_ip_asc(expected, server_name)
                                   : !SSL_set_tlsext_host_name(conn->ssl, server_name) ||
                                         !X509_VERIFY_PARAM_set1_host(expected, server_name, 0))
        return error_openssl(err, REASON_BAD_REQUEST, "tls: server name %s", str_quote(server_name));

    for (Deadline deadline = deadline_in(timeout);;) {
        ERR_clear_error();
        errno = 0;
        int result = SSL_connect(conn->ssl);
        if (result == 1)
            return conn_flush(conn, err);
        int outcome = tls_outcome(conn, result, err);
        if (outcome == 0)
            return error_set(err, REASON_UNAVAILABLE, "EOF");
        if (outcome != CONN_AGAIN || wait_for_input(conn, deadline, err) < 0)
            return -1;
    }
}

ssize_t conn_read(Conn *conn, void *buffer, size_t size, Duration timeout, Error *err)
{
    fiber_pace(); /* a fast peer would otherwise keep the loop for itself */
    if (fiber_cancelled())
        return error_set(err, REASON_CANCELLED, "cancelled");
    for (Deadline deadline = deadline_in(timeout);;) {
        ssize_t len = conn_try_read(conn, buffer, size, err);
        if (len != CONN_AGAIN)
            return len;
        if (wait_for_input(conn, deadline, err) < 0)
            return -1;
    }
}

int conn_write(Conn *conn, Bytes bytes, Duration timeout, Error *err)
{
    conn_queue(conn, bytes);
    for (Deadline deadline = deadline_in(timeout);;) {
        if (conn_flush(conn, err) < 0)
            return -1;
        if (!buffer_len(&conn->out))
            return 0;
        if (fiber_wait_fd(conn->fd, FD_WRITE, deadline_left(deadline), err) < 0)
            return -1;
    }
}

typedef struct {
    Conn *from, *to;
    bool failed;
} Copy;

static void copy_run(void *data)
{
    Copy *copy = data;
    size_t size = 32 * KIB;
    char *buffer = scratch_alloc(size);
    ssize_t len;
    while ((len = conn_read(copy->from, buffer, size, FOREVER, NULL)) > 0)
        if (conn_write(copy->to, (Bytes){ buffer, len }, FOREVER, NULL) < 0)
            break;
    conn_close_write(copy->to);
    /* After a failed write the other direction may still have the peer's last words to pass on. */
    copy->failed = len < 0;
}

void conn_splice(Conn *a, Conn *b)
{
    Copy there = { a, b }, back = { b, a };
    g_auto(FiberGroup) group = { 0 };
    fiber_group_start(&group, copy_run, &there);
    fiber_group_start(&group, copy_run, &back);
    if (fiber_group_wait(&group, 1, NULL) == 0 && !there.failed && !back.failed)
        fiber_group_wait(&group, 0, NULL);
}
