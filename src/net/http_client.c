/* The HTTP/1.1 client; see http_client.h. llhttp parses responses. */
#include "net/http_client.h"

#include "net/deadline.h"
#include "net/url.h"
#include "net/wire.h"

#include <llhttp.h>
#include <sys/socket.h>

#define MAX_IDLE 64
#define IDLE_TIME (90 * SECOND)
#define MAX_HEADER_BYTES MIB
#define READ_SIZE (16 * KIB)

/* Counted, as a GRcBox: by its owner and by each response. */
struct HttpClient {
    SocketNetwork network;
    SSL_CTX *tls;
    GQueue idle; /* the most recently used first */
};

typedef struct {
    GList link;
    HttpClient *client;
    char *route;
    Conn *conn;
    FdWatch *watch;
    Timer *expiry;
} IdleConn;

typedef struct HttpReader {
    HttpClient *client;
    const char *route; /* connections with the same are interchangeable */
    Conn *conn;
    llhttp_t parser;
    GString *head;  /* as http_headers_unpack() reads it */
    GString *piece; /* of the body, not yet handed out */
    bool piece_given, bodiless, keep_alive, answered, in_body, complete;
    char input[READ_SIZE];
} HttpReader;

/* ---- The pool ---- */

static Conn *idle_take(IdleConn *idle)
{
    Conn *conn = idle->conn;
    g_queue_unlink(&idle->client->idle, &idle->link);
    fd_watch_free(idle->watch);
    timer_free(idle->expiry);
    g_free(idle->route);
    g_free(idle);
    return conn;
}

static void idle_close(void *idle)
{
    conn_free(idle_take(idle));
}

static void pool_put(HttpClient *client, const char *route, Conn *conn)
{
    if (client->idle.length >= MAX_IDLE)
        idle_close(client->idle.tail->data);
    IdleConn *idle = g_new(IdleConn, 1);
    *idle = (IdleConn){ { idle },
                        client,
                        g_strdup(route),
                        conn,
                        fd_watch_new(conn->fd, FD_READ, idle_close, idle),
                        timer_new(idle_close, idle) };
    timer_start(idle->expiry, IDLE_TIME);
    g_queue_push_head_link(&client->idle, &idle->link);
}

static Conn *pool_get(HttpClient *client, const char *route)
{
    for (GList *link = client->idle.head, *next; link; link = next) {
        next = link->next;
        if (!str_eq(((IdleConn *)link->data)->route, route))
            continue;
        /* The server may have closed it since the loop last looked. */
        g_autoptr(Conn) conn = idle_take(link->data);
        if (conn_try_read(conn, &(char){ 0 }, 1, NULL) == CONN_AGAIN)
            return TAKE(conn);
    }
    return NULL;
}

int http_client_new(SocketNetwork network, const TlsClientConfig *config, HttpClient **ret, Error *err)
{
    SSL_CTX *tls = NULL;
    if (config && tls_client_new(config, &tls, err) < 0)
        return -1;
    *ret = g_rc_box_new(HttpClient);
    **ret = (HttpClient){ network, tls };
    return 0;
}

static void client_clear(void *data)
{
    HttpClient *client = data;
    while (client->idle.head)
        idle_close(client->idle.head->data);
    SSL_CTX_free(client->tls);
}

void http_client_free(HttpClient *client)
{
    if (client)
        g_rc_box_release_full(client, client_clear);
}

/* ---- Parsing ---- */

static int on_head_text(llhttp_t *parser, const char *at, size_t len)
{
    HttpReader *reader = parser->data;
    if (!reader->in_body)
        g_string_append_len(reader->head, at, (gssize)len);
    return reader->head->len > MAX_HEADER_BYTES ? -1 : 0;
}

static int on_head_text_complete(llhttp_t *parser)
{
    return on_head_text(parser, "", 1);
}

static int on_headers_complete(llhttp_t *parser)
{
    HttpReader *reader = parser->data;
    reader->in_body = parser->status_code >= 200 || parser->status_code == 101;
    if (!reader->in_body)
        g_string_truncate(reader->head, 0); /* an interim response */
    return reader->bodiless || parser->status_code == 204 || parser->status_code == 304;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    g_string_append_len(((HttpReader *)parser->data)->piece, at, (gssize)len);
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    HttpReader *reader = parser->data;
    if (!reader->in_body)
        return 0;
    reader->complete = true;
    reader->keep_alive = reader->keep_alive && llhttp_should_keep_alive(parser);
    return HPE_PAUSED;
}

/* Read once, and parse what came. */
static int reader_advance(HttpReader *reader, Duration timeout, Error *err)
{
    ssize_t len = conn_read(reader->conn, reader->input, sizeof reader->input, timeout, err);
    if (len < 0)
        return -1;
    if (!len) {
        reader->keep_alive = false;
        llhttp_finish(&reader->parser);
        if (!reader->complete)
            return error_set(err, REASON_UNAVAILABLE, reader->answered ? "unexpected EOF" : "EOF");
    } else {
        reader->answered = true;
        llhttp_errno_t result = llhttp_execute(&reader->parser, reader->input, len);
        if (result == HPE_OK)
            return 0;
        if (!reader->complete)
            return error_set(err, REASON_UNAVAILABLE, "malformed HTTP response: %s",
                             llhttp_get_error_reason(&reader->parser));
        const char *rest = llhttp_get_error_pos(&reader->parser);
        conn_unread(reader->conn, (Bytes){ rest, reader->input + len - rest });
    }
    if (reader->parser.status_code == 101)
        return 0;
    if (reader->keep_alive)
        pool_put(reader->client, reader->route, TAKE(reader->conn));
    conn_free(TAKE(reader->conn));
    return 0;
}

static void reader_release(void *data)
{
    HttpReader *reader = data;
    conn_free(reader->conn);
    http_client_free(reader->client);
}

static HttpReader *reader_new(HttpClient *client, const HttpRequest *request, const char *route)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_head_text,
        .on_header_field_complete = on_head_text_complete,
        .on_header_value = on_head_text,
        .on_header_value_complete = on_head_text_complete,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };
    HttpReader *reader = scratch_defer(reader_release, scratch_new(HttpReader, 1));
    reader->client = g_rc_box_acquire(client);
    reader->route = route;
    reader->head = scratch_buffer();
    reader->piece = scratch_buffer();
    reader->bodiless = str_eq(request->method, "HEAD");
    reader->keep_alive = !str_eq(http_headers_get(request->headers, "connection"), "close");
    llhttp_init(&reader->parser, HTTP_RESPONSE, &settings);
    reader->parser.data = reader;
    return reader;
}

/* ---- Requests ---- */

static Bytes request_text(const HttpRequest *request, const Url *url)
{
    const char *method = str_or(request->method, "GET");
    GString *text = scratch_buffer();
    g_string_printf(text, "%s %s HTTP/1.1\r\n", method, url->target);
    HttpHeaders headers = { request->headers.items, request->headers.len }; /* copied if added to */
    if (!http_headers_get(headers, "host"))
        http_headers_add(&headers, "host", url_authority(url));
    if (request->body.len || str_in(method, "POST", "PUT", "PATCH"))
        http_headers_add(&headers, "content-length", str_from_int((int64_t)request->body.len));
    http_headers_write(text, headers);
    if (request->body.len)
        g_string_append_len(text, request->body.data, (gssize)request->body.len);
    return bytes_in(text);
}

static int send_and_read_head(HttpReader *reader, Bytes text, Deadline deadline, HttpResponse *ret,
                              Error *err)
{
    if (conn_write(reader->conn, text, deadline_left(deadline), err) < 0)
        return -1;
    while (!reader->in_body)
        if (reader_advance(reader, deadline_left(deadline), err) < 0)
            return -1;
    *ret = (HttpResponse){ reader->parser.status_code,
                           http_headers_unpack(reader->head->str, reader->head->len), .reader = reader };
    return 0;
}

int http_open(HttpClient *client, const HttpRequest *request, HttpResponse *ret, Error *err)
{
    Url url;
    if (url_parse(request->url, &url, err) < 0)
        return -1;
    if (url.tls && !client->tls)
        return error_set(err, REASON_UNAVAILABLE, "this client does not speak TLS");
    Deadline deadline = deadline_in(request->timeout ? request->timeout : FOREVER);
    const char *host = str_or(request->dial_host, url.host), *name = str_or(request->server_name, url.host);
    int port = request->dial_port ? request->dial_port : url.port;
    const char *route = strf("%s %d %s", host, port, url.tls ? name : "");
    Bytes text = request_text(request, &url);

    HttpReader *reader = reader_new(client, request, route);
    if (reader->keep_alive && (reader->conn = pool_get(client, route))) {
        g_auto(Error) failure = { 0 };
        if (send_and_read_head(reader, text, deadline, ret, &failure) == 0)
            return 0;
        /* The server closed the connection as we reused it. Only what changes nothing is safe to repeat. */
        if (reader->answered || failure.reason != REASON_UNAVAILABLE ||
            !str_in(request->method, "", "GET", "HEAD"))
            return error_copy(err, &failure);
        reader = reader_new(client, request, route);
    }
    int fd = request->dial ? request->dial(host, port, deadline_left(deadline), request->dial_data, err)
                           : socket_dial(client->network, host, port, deadline_left(deadline), err);
    if (fd < 0)
        return -1;
    reader->conn = conn_new(fd);
    if (url.tls && conn_start_tls(reader->conn, client->tls, name, deadline_left(deadline), err) < 0)
        return -1;
    return send_and_read_head(reader, text, deadline, ret, err);
}

static void server_release(void *server)
{
    http_server_free(server);
}

int http_open_handler(HttpHandler *handler, void *data, const char *target, HttpResponse *ret, Error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    http_server_adopt(scratch_defer(server_release, http_server_new(NULL, 0, handler, data)), pair[0]);
    g_autoptr(HttpClient) client = g_rc_box_new0(HttpClient);
    HttpRequest request = { 0 };
    HttpReader *reader = reader_new(client, &request, "");
    reader->conn = conn_new(pair[1]);
    reader->keep_alive = false;
    Bytes text = request_text(&request, &(Url){ false, "localhost", 80, target });
    return send_and_read_head(reader, text, deadline_in(FOREVER), ret, err);
}

int http_read(HttpResponse *response, Duration timeout, Bytes *ret, Error *err)
{
    HttpReader *reader = response->reader;
    if (reader->piece_given)
        g_string_truncate(reader->piece, 0);
    for (Deadline deadline = deadline_in(timeout); !reader->piece->len && !reader->complete;)
        if (reader_advance(reader, deadline_left(deadline), err) < 0)
            return -1;
    reader->piece_given = true;
    *ret = bytes_in(reader->piece);
    return 0;
}

int http_read_all(HttpResponse *response, size_t max_body, Duration timeout, Error *err)
{
    HttpReader *reader = response->reader;
    if (reader->piece_given)
        g_string_truncate(reader->piece, 0);
    for (Deadline deadline = deadline_in(timeout); !reader->complete && reader->piece->len <= max_body;)
        if (reader_advance(reader, deadline_left(deadline), err) < 0)
            return -1;
    response->body = (Bytes){ reader->piece->str, MIN(reader->piece->len, max_body) };
    if (reader->piece->len > max_body)
        return error_set(err, REASON_TOO_LARGE, "the response is larger than %zu bytes", max_body);
    return 0;
}

int http_fetch(HttpClient *client, const HttpRequest *request, size_t max_body, HttpResponse *ret, Error *err)
{
    Deadline deadline = deadline_in(request->timeout ? request->timeout : FOREVER);
    if (http_open(client, request, ret, err) < 0)
        return -1;
    return http_read_all(ret, max_body, deadline_left(deadline), err);
}

Conn *http_take_connection(HttpResponse *response)
{
    return TAKE(response->reader->conn);
}
