/* An HTTP/1.1 client for fibers, with a pool of idle connections. It follows no redirect and uses no proxy.
 * Errors have REASON_TIMEOUT, REASON_CANCELLED or REASON_UNAVAILABLE, and do not repeat the URL. */
#pragma once

#include "net/http.h"
#include "net/socket.h"
#include "net/tls.h"

typedef struct HttpClient HttpClient;

/* `tls` is NULL for a client that speaks only plain HTTP. Nothing of it is needed after the call. */
int http_client_new(SocketNetwork network, const TlsClientConfig *tls, HttpClient **ret, Error *err);
/* Requests under way keep it alive until they end. */
void http_client_free(HttpClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpClient, http_client_free)

typedef struct {
    const char *method; /* NULL: GET */
    const char *url;
    HttpHeaders headers; /* a "host" replaces the URL's, and "connection: close" keeps it out of the pool */
    Bytes body;
    Duration timeout;        /* for all of http_fetch(), or of http_open(); 0: none */
    const char *dial_host;   /* connect here instead, as to a Service's endpoint */
    int dial_port;           /* likewise */
    const char *server_name; /* what the certificate must be for; NULL: the URL's host */
    /* Makes the connection in place of socket_dial(), unless NULL. */
    int (*dial)(const char *host, int port, Duration timeout, void *data, Error *err);
    void *dial_data;
} HttpRequest;

/* In scratch memory. The connection is released with the scope, if not before. */
typedef struct {
    int status;
    HttpHeaders headers;
    Bytes body; /* from http_fetch(); followed by a NUL */
    struct HttpReader *reader;
} HttpResponse;

/* Send a request and read the whole response, whatever its status. A body over `max_body` fails with
 * REASON_TOO_LARGE. */
int http_fetch(HttpClient *client, const HttpRequest *request, size_t max_body, HttpResponse *ret,
               Error *err);

/* The same as far as the headers. */
int http_open(HttpClient *client, const HttpRequest *request, HttpResponse *ret, Error *err);
/* The same for a GET that a handler in this process answers. When the scope ends, which must be in a fiber,
 * the handler is cancelled and waited for. */
int http_open_handler(HttpHandler *handler, void *data, const char *target, HttpResponse *ret, Error *err);
/* The next piece of the body, valid until the next call; empty at the end. */
int http_read(HttpResponse *response, Duration timeout, Bytes *ret, Error *err);
/* The rest of the body, into response->body. With REASON_TOO_LARGE that has the first `max_body` bytes. */
int http_read_all(HttpResponse *response, size_t max_body, Duration timeout, Error *err);
/* After status 101: the connection, which the caller then owns. */
Conn *http_take_connection(HttpResponse *response);
