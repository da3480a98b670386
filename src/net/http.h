/* An HTTP/1.1 and HTTP/2 server, over TLS or not. Each request is read whole, within the limits, and then
 * handled in a fiber of its own. */
#pragma once

#include "net/conn.h"

typedef struct {
    const char *name; /* in lower case */
    const char *value;
} HttpHeader;

/* A growing list in scratch memory. Zeroed, it is empty. */
typedef struct {
    HttpHeader *items;
    size_t len, cap;
} HttpHeaders;

/* The name is put in lower case; the value is borrowed. */
void http_headers_add(HttpHeaders *headers, const char *name, const char *value);
/* The first value of this lower-case name, or NULL. */
const char *http_headers_get(HttpHeaders headers, const char *name);
/* Append them as HTTP/1.1 writes them, and the empty line. Line breaks in a header become spaces. */
void http_headers_write(GString *out, HttpHeaders headers);
/* Read "name NUL value NUL ...", in place: names are put in lower case, and values trimmed. */
HttpHeaders http_headers_unpack(char *packed, size_t len);
/* "Not Found" for 404. */
const char *http_status_text(int status);

/* The other end of a connection. */
typedef struct {
    const char *address;
    struct x509_st *certificate; /* what the client presented, not yet verified; or NULL */
    struct stack_st_X509 *chain;
    void *memo; /* the handler's note for the life of the connection, such as who the certificate is */
    GDestroyNotify free_memo;
} HttpPeer;

/* A request and its reply. Valid until the handler returns. A handler may rewrite it and pass it on. */
typedef struct {
    const char *method;
    const char *path;     /* percent-decoded */
    const char *raw_path; /* as sent */
    const char *query;    /* as sent, without the "?"; never NULL */
    const HttpHeader *headers;
    size_t header_count;
    Bytes body;
    bool body_too_large; /* it passed the limit and was dropped; the handler words the refusal */
    HttpPeer *peer;
} HttpExchange;

/* Must reply, begin a stream or take over the connection. Its fiber is cancelled if the client leaves. */
typedef void HttpHandler(HttpExchange *exchange, void *data);

struct ssl_ctx_st;
typedef struct HttpServer HttpServer;
/* `tls`, of which it takes a reference, is NULL for plain HTTP. */
HttpServer *http_server_new(struct ssl_ctx_st *tls, size_t max_body, HttpHandler *handler, void *data);
/* Serve a listening socket, which the server then owns. May be called for several. */
void http_server_listen(HttpServer *server, int fd);
/* Serve one connected socket, likewise. */
void http_server_adopt(HttpServer *server, int fd);
/* Closes its connections, and cancels its handlers. If any is running, this waits for it, in a fiber. */
void http_server_free(HttpServer *server);

/* The first header of this lower-case name, or NULL. */
const char *http_header(const HttpExchange *exchange, const char *name);
/* The comma-separated items of all headers of this name, trimmed. */
StrList http_header_items(const HttpExchange *exchange, const char *name);
/* The first query parameter of this name, decoded, or NULL; and all of them. */
const char *http_param(const HttpExchange *exchange, const char *name);
StrList http_params(const HttpExchange *exchange, const char *name);

/* Add a header to the reply to come. Both strings must last until it is sent. */
void http_add_header(HttpExchange *exchange, const char *name, const char *value);
/* Send a whole reply. Never waits: what the socket does not take is copied. */
void http_reply(HttpExchange *exchange, int status, const char *content_type, Bytes body);
/* The same with a buffer from g_string_new(), which it takes: a large body is then never copied. */
void http_reply_take(HttpExchange *exchange, int status, const char *content_type, GString *body);
/* Has a reply been begun, or the connection taken over? */
bool http_replied(const HttpExchange *exchange);

/* The protocol that an HTTP/1.1 request asks to upgrade to, in lower case; or NULL. */
const char *http_upgrade_wanted(const HttpExchange *exchange);
/* Reply 101 with the headers added so far, and take over the connection. NULL if the client has gone. */
Conn *http_upgrade(HttpExchange *exchange, const char *protocol);

/* A reply that is written piece by piece. It outlives the handler, so that an idle watch holds no fiber,
 * and belongs to the caller until http_stream_end(), even once the client has gone. */
typedef struct HttpStream HttpStream;
HttpStream *http_stream_begin(HttpExchange *exchange, int status, const char *content_type);
/* Queue a copy. Never waits or calls back; what is queued in one turn of the loop is sent together. */
void http_stream_write(HttpStream *stream, Bytes bytes);
/* Bytes queued and not yet sent. */
size_t http_stream_backlog(const HttpStream *stream);
/* Wait until the backlog is small. Fails if the client has gone. */
int http_stream_drain(HttpStream *stream, Duration timeout, Error *err);
/* Have fn(data) called, from the loop, when the client has gone. */
void http_stream_on_close(HttpStream *stream, Callback *fn, void *data);
/* Finish after the backlog, or break off at once. Both release the stream. */
void http_stream_end(HttpStream *stream);
void http_stream_abort(HttpStream *stream);
