/* Accepts connections, moves their bytes, and drops clients that are too slow; see http_internal.h. */
#include "net/http_internal.h"

#include "net/socket.h"

#include <sys/socket.h>

#define MAX_CONNECTIONS 10000
/* What one connection may read or write before the others get their turn. */
#define TURN_BYTES MIB
/* A client that leaves this much unread is not read from either. */
#define MAX_UNSENT MIB

/* Time limits are counted in sweeps, so a request costs no timer of its own. */
#define SWEEP_PERIOD (30 * SECOND)
#define RECEIVE_SWEEPS 3 /* to send a whole request */
#define STALL_SWEEPS 3   /* to take any of a finished reply */
#define IDLE_SWEEPS 5    /* between requests: longer than Go keeps a connection, so that we never race it */

typedef struct {
    HttpServer *server;
    int fd;
    FdWatch *watch;
} Listener;

static GQueue dirty_conns;

void http_conn_unref(HttpConn *conn)
{
    if (--conn->refs)
        return;
    if (conn->peer.free_memo)
        conn->peer.free_memo(conn->peer.memo);
    X509_free(conn->peer.certificate);
    sk_X509_pop_free(conn->peer.chain, X509_free);
    g_free((char *)conn->peer.address);
    g_free(conn);
}

void http_conn_close(HttpConn *conn)
{
    g_queue_unlink(&conn->server->conns, &conn->server_link);
    conn->server = NULL;
    if (conn->dirty)
        g_queue_unlink(&dirty_conns, &conn->dirty_link);
    if (conn->protocol)
        conn->protocol->free(conn);
    while (conn->streams.head)
        stream_detach(conn->streams.head->data);
    timer_free(conn->sweep);
    fd_watch_free(conn->watch);
    conn_free(conn->wire);
    http_conn_unref(conn);
}

/* ---- Writing ---- */

/* Returns 1 if there is more to do once the socket has room. */
static int conn_send(HttpConn *conn)
{
    static GString *plain;
    if (!plain)
        plain = g_string_new(NULL);
    if (conn_flush(conn->wire, NULL) < 0)
        return -1;
    for (size_t sent = 0; !buffer_len(&conn->wire->out) && sent < TURN_BYTES; sent += plain->len) {
        g_string_truncate(plain, 0);
        if (conn->protocol && conn->protocol->produce(conn, plain) < 0)
            return -1;
        conn_queue(conn->wire, bytes_in(plain));
        if (conn_flush(conn->wire, NULL) < 0)
            return -1;
        if (plain->len < HTTP_WRITE_SIZE)
            return buffer_len(&conn->wire->out) > 0;
    }
    return 1;
}

static bool conn_wants_input(const HttpConn *conn)
{
    return !conn->paused && buffer_len(&conn->wire->out) < MAX_UNSENT;
}

static void conn_update(HttpConn *conn)
{
    int more = conn->lingering ? 0 : conn_send(conn);
    if (more < 0) {
        http_conn_close(conn);
        return;
    }
    if (!more && conn->finishing && !conn->lingering) {
        conn_close_write(conn->wire);
        conn->lingering = true;
        conn->paused = false;
        conn->idle_sweeps = IDLE_SWEEPS;
        http_conn_watch_time(conn);
    }
    fd_watch_set(conn->watch, (conn_wants_input(conn) ? FD_READ : 0) | (more ? FD_WRITE : 0));
}

static void conn_ready(void *data);

static void flush_dirty(void *data)
{
    for (GList *link; (link = g_queue_pop_head_link(&dirty_conns));) {
        HttpConn *conn = link->data;
        conn->dirty = false;
        /* Input that OpenSSL already holds does not make the socket readable. */
        if (conn_has_input(conn->wire))
            conn_ready(conn);
        else
            conn_update(conn);
    }
}

void http_conn_dirty(HttpConn *conn)
{
    if (conn->dirty)
        return;
    if (!dirty_conns.length)
        loop_defer(flush_dirty, NULL);
    conn->dirty = true;
    g_queue_push_tail_link(&dirty_conns, &conn->dirty_link);
}

/* ---- Reading ---- */

static void conn_start_protocol(HttpConn *conn)
{
    SSL *ssl = conn->wire->ssl;
    const unsigned char *name = NULL;
    unsigned len = 0;
    if (ssl) {
        SSL_get0_alpn_selected(ssl, &name, &len);
        conn->peer.certificate = SSL_get1_peer_certificate(ssl);
        if (SSL_get_peer_cert_chain(ssl))
            conn->peer.chain = X509_chain_up_ref(SSL_get_peer_cert_chain(ssl));
    }
    conn->protocol = len == 2 && memcmp(name, "h2", 2) == 0 ? &http2_protocol : &http1_protocol;
    conn->protocol->start(conn);
}

static int conn_receive(HttpConn *conn)
{
    static char input[32 * KIB];
    for (size_t total = 0; conn_wants_input(conn);) {
        ssize_t len = conn_try_read(conn->wire, input, sizeof input, NULL);
        if (len <= 0)
            return len == CONN_AGAIN ? 0 : -1;
        if (!conn->protocol)
            conn_start_protocol(conn);
        if (!conn->finishing && conn->protocol->consume(conn, (Bytes){ input, len }) < 0)
            return -1;
        total += len;
        /* A short read most likely emptied the socket; if not, the loop will say so. */
        if (!conn_has_input(conn->wire) && (len < 16 * (ssize_t)KIB || total >= TURN_BYTES))
            break;
    }
    return 0;
}

static void conn_ready(void *data)
{
    HttpConn *conn = data;
    if (conn_receive(conn) < 0)
        http_conn_close(conn);
    else
        conn_update(conn);
}

/* ---- Slow clients ---- */

void http_conn_watch_time(HttpConn *conn)
{
    if (!timer_pending(conn->sweep))
        timer_start(conn->sweep, SWEEP_PERIOD);
}

static void conn_sweep(void *data)
{
    HttpConn *conn = data;
    if (!conn->streams.length && ++conn->idle_sweeps >= IDLE_SWEEPS) {
        http_conn_close(conn);
        return;
    }
    for (GList *link = conn->streams.head, *next; link; link = next) {
        next = link->next;
        HttpStream *stream = link->data;
        /* Handlers and the owners of open streams keep their own time. */
        if (stream->phase != STREAM_RECEIVING && stream->phase != STREAM_ENDED)
            continue;
        if (++stream->stale_sweeps >= (stream->phase == STREAM_ENDED ? STALL_SWEEPS : RECEIVE_SWEEPS))
            conn->protocol->reset(stream);
        http_conn_watch_time(conn);
    }
    if (!conn->streams.length)
        http_conn_watch_time(conn);
}

/* ---- Accepting ---- */

/* Close the oldest connection that has no request under way, if one is near the front. */
static bool make_room(HttpServer *server)
{
    for (int tries = 0; tries < 64 && server->conns.head; tries++) {
        HttpConn *conn = server->conns.head->data;
        if (!conn->streams.length) {
            http_conn_close(conn);
            return true;
        }
        g_queue_push_tail_link(&server->conns, g_queue_pop_head_link(&server->conns));
    }
    return false;
}

void http_server_adopt(HttpServer *server, int fd)
{
    HttpConn *conn = g_new(HttpConn, 1);
    *conn = (HttpConn){
        .refs = 1,
        .server = server,
        .server_link.data = conn,
        .dirty_link.data = conn,
        .wire = conn_new(fd),
        .watch = fd_watch_new(fd, FD_READ, conn_ready, conn),
        .sweep = timer_new(conn_sweep, conn),
        .peer.address = g_strdup(socket_peer_address(fd)),
        .idle_sweeps = IDLE_SWEEPS - 1, /* the first request must begin within one */
    };
    if (server->tls)
        conn_accept_tls(conn->wire, server->tls);
    g_queue_push_tail_link(&server->conns, &conn->server_link);
    http_conn_watch_time(conn);
}

static void listener_ready(void *data)
{
    Listener *listener = data;
    HttpServer *server = listener->server;
    for (int i = 0; i < 16; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            bool exhausted = errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
            if (exhausted && !make_room(server)) {
                fd_watch_set(listener->watch, 0);
                timer_start(server->accept_again, 100 * MILLISECOND);
            }
            return;
        }
        if (server->conns.length < MAX_CONNECTIONS || make_room(server))
            http_server_adopt(server, fd);
        else
            close(fd);
    }
}

static void accept_again(void *data)
{
    HttpServer *server = data;
    for (unsigned i = 0; i < server->listeners->len; i++)
        fd_watch_set(((Listener *)server->listeners->pdata[i])->watch, FD_READ);
}

static void listener_free(void *data)
{
    Listener *listener = data;
    fd_watch_free(listener->watch);
    close(listener->fd);
    g_free(listener);
}

HttpServer *http_server_new(SSL_CTX *tls, size_t max_body, HttpHandler *handler, void *data)
{
    HttpServer *server = g_new(HttpServer, 1);
    *server = (HttpServer){
        .tls = tls,
        .max_body = max_body,
        .handler = handler,
        .data = data,
        .listeners = g_ptr_array_new_with_free_func(listener_free),
        .accept_again = timer_new(accept_again, server),
    };
    if (tls)
        SSL_CTX_up_ref(tls);
    return server;
}

void http_server_listen(HttpServer *server, int fd)
{
    Listener *listener = g_new(Listener, 1);
    *listener = (Listener){ server, fd, fd_watch_new(fd, FD_READ, listener_ready, listener) };
    g_ptr_array_add(server->listeners, listener);
}

void http_server_free(HttpServer *server)
{
    if (!server)
        return;
    g_ptr_array_unref(server->listeners);
    while (server->conns.head)
        http_conn_close(server->conns.head->data);
    fiber_group_stop(&server->handlers);
    timer_free(server->accept_again);
    SSL_CTX_free(server->tls);
    g_free(server);
}
