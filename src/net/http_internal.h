/* The inside of the HTTP server. http_server.c moves bytes, http1.c and http2.c turn them into requests and
 * back, and http_exchange.c is what handlers call. Handlers only queue output: each connection that has some
 * is written once at the end of the loop's turn, so nothing is closed or called back under them. */
#pragma once

#include "base/group.h"
#include "net/http.h"
#include "net/wire.h"

#define HTTP_MAX_HEADER_BYTES MIB
#define HTTP_MAX_STREAMS 1000
/* Output is produced, encrypted and sent in pieces of about this size. */
#define HTTP_WRITE_SIZE (96 * KIB)

typedef struct HttpConn HttpConn;

typedef struct {
    void (*start)(HttpConn *conn);
    /* Take input; returns -1 to have the connection closed at once. */
    int (*consume)(HttpConn *conn, Bytes input);
    /* Append output until there is no more or `out` has HTTP_WRITE_SIZE; likewise. */
    int (*produce)(HttpConn *conn, GString *out);
    /* Begin a reply whose body has `length` bytes, or -1 if that is not known. */
    void (*respond)(HttpStream *stream, int status, ssize_t length);
    /* The stream has more to send, or has ended. */
    void (*resume)(HttpStream *stream);
    /* Break the stream off; it is then detached. */
    void (*reset)(HttpStream *stream);
    void (*free)(HttpConn *conn);
} HttpProtocol;

extern const HttpProtocol http1_protocol, http2_protocol;

struct HttpServer {
    SSL_CTX *tls;
    size_t max_body;
    HttpHandler *handler;
    void *data;
    GPtrArray *listeners;
    Timer *accept_again;
    GQueue conns;
    FiberGroup handlers;
};

/* Counted: by the server while it is open, and by each of its streams. */
struct HttpConn {
    unsigned refs;
    HttpServer *server; /* NULL once closed */
    GList server_link, dirty_link;
    Conn *wire;
    FdWatch *watch;
    Timer *sweep;
    HttpPeer peer;
    const HttpProtocol *protocol; /* NULL until the first byte after the handshake */
    void *state;                  /* the protocol's */
    GQueue streams;               /* those that are attached */
    unsigned handlers;            /* running, attached or not */
    unsigned idle_sweeps;
    bool dirty;
    bool paused;    /* reading is held until the protocol resumes it */
    bool finishing; /* close when the output has been sent */
    bool lingering; /* it has; waiting for the client to close, since a reset might overtake the reply */
};

typedef enum {
    STREAM_RECEIVING,
    STREAM_HANDLING,
    STREAM_REPLYING,
    STREAM_ENDED, /* all of the reply has been queued */
} StreamPhase;

/* One request and its reply. Counted: by the connection while attached, the handler, and a stream's owner. */
struct HttpStream {
    HttpExchange exchange; /* first, so that one is the other */
    unsigned refs;
    HttpConn *conn;
    GList link;
    bool attached;
    StreamPhase phase;
    unsigned stale_sweeps;

    Buffer head; /* name, NUL, value, NUL, ...; with ":method" and ":path" as in HTTP/2 */
    Buffer body;
    size_t charged; /* bytes of those two that count against the budget */
    Fiber *fiber;

    HttpHeaders reply_headers;
    bool bodiless; /* the reply may have none */
    Buffer out;
    Cond drained;
    Callback *on_close;
    void *on_close_data;

    int32_t id;    /* HTTP/2's */
    bool deferred; /* HTTP/2 waits to be told of more output */
};

/* ---- http_server.c ---- */

void http_conn_unref(HttpConn *conn);
/* Have its output sent at the end of this turn. */
void http_conn_dirty(HttpConn *conn);
/* Make sure that it will be checked for a slow client. */
void http_conn_watch_time(HttpConn *conn);
void http_conn_close(HttpConn *conn);

/* ---- http_exchange.c ---- */

HttpStream *stream_new(HttpConn *conn);
/* Add to the request. Past a limit they return the status to refuse it with, and otherwise 0; a body that
 * is merely too large goes to the handler at once. */
int stream_add_head(HttpStream *stream, Bytes bytes);
int stream_add_body(HttpStream *stream, Bytes bytes);
/* The request is complete: start its handler, unless that has been done. */
void stream_dispatch(HttpStream *stream);
void stream_dispatch_too_large(HttpStream *stream);
/* Answer with a bare status instead of running the handler. */
void stream_refuse(HttpStream *stream, int status);
/* Move `len` bytes of its output to `out`. */
void stream_send(HttpStream *stream, GString *out, size_t len);
/* The connection is done with it. Unless its reply was complete, the handler or owner is told. */
void stream_detach(HttpStream *stream);

/* ---- http1.c ---- */

/* Write the 101 reply, and put input that followed the request back on the wire. */
void http1_upgrade(HttpStream *stream);
