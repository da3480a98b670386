/* The HTTP server against our own clients and against raw bytes, on loopback. */
#include "net/grpc.h"
#include "net/proxy.h"
#include "net/url.h"
#include "unit.h"

#define MAX_BODY (64 * KIB)
#define PATIENCE (10 * SECOND)

typedef struct {
    Credential ca, identity;
    HttpServer *server;
    HttpClient *client;
    int port;
    const char *url;
    int requests, connections;
    bool cancelled;
    Cond changed;
} Fixture;

static void note_cancelled(void *data)
{
    Fixture *f = data;
    f->cancelled = true;
    cond_broadcast(&f->changed);
}

static void stream_pieces(HttpExchange *exchange, int64_t count)
{
    HttpStream *stream = http_stream_begin(exchange, 200, "text/plain");
    char *piece = memset(scratch_alloc(64 * KIB), 'x', 64 * KIB);
    while (count-- && http_stream_drain(stream, PATIENCE, NULL) == 0)
        http_stream_write(stream, (Bytes){ piece, 64 * KIB });
    (http_param(exchange, "abort") ? http_stream_abort : http_stream_end)(stream);
}

static void handle(HttpExchange *exchange, void *data)
{
    Fixture *f = data;
    f->requests++;
    f->connections += !exchange->peer->memo;
    exchange->peer->memo = f;
    const char *rest = str_after(exchange->raw_path, "/proxy");
    if (exchange->body_too_large) {
        http_reply(exchange, 413, NULL, bytes_of(""));
    } else if (rest) {
        HttpRequest request = { .url = str_cat(f->url, rest), .headers = proxy_headers(exchange) };
        proxy_forward(exchange, f->client, &request, NULL);
    } else if (str_eq(exchange->path, "/stream")) {
        stream_pieces(exchange, 100);
    } else if (str_eq(exchange->path, "/hang")) {
        fiber_sleep(FOREVER, NULL);
        note_cancelled(f);
    } else if (str_eq(exchange->path, "/who")) {
        X509 *certificate = exchange->peer->certificate;
        http_reply(
            exchange, 200, NULL,
            bytes_of(certificate
                         ? x509_name_values(X509_get_subject_name(certificate), NID_commonName).items[0]
                         : "nobody"));
    } else if (str_starts(exchange->path, "/grpc/")) {
        http_add_header(exchange, "grpc-status", str_eq(exchange->path, "/grpc/Echo") ? "0" : "12");
        http_add_header(exchange, "grpc-message", "no%20such");
        http_reply(exchange, 200, "application/grpc",
                   str_eq(exchange->path, "/grpc/Echo") ? exchange->body : bytes_of(""));
    } else if (http_upgrade_wanted(exchange)) {
        g_autoptr(Conn) conn = http_upgrade(exchange, "echo");
        char buffer[100];
        for (ssize_t len; (len = conn_read(conn, buffer, sizeof buffer, PATIENCE, NULL)) > 0;)
            conn_write(conn, (Bytes){ buffer, len }, PATIENCE, NULL);
    } else {
        http_add_header(exchange, "x-said", str_or(http_param(exchange, "say"), ""));
        http_reply(exchange, 200, "text/plain",
                   bytes_of(strf("<%s %s %s %.*s>", exchange->method, exchange->path,
                                 str_or(http_header(exchange, "authorization"), "-"), (int)exchange->body.len,
                                 exchange->body.data)));
    }
}

static void fixture_free(void *data)
{
    Fixture *f = data;
    http_server_free(f->server);
    http_client_free(f->client);
    credential_clear(&f->ca);
    credential_clear(&f->identity);
}

static Fixture *fixture(bool secure)
{
    Fixture *f = scratch_defer(fixture_free, scratch_new(Fixture, 1));
    g_autoptr(SSL_CTX) tls = NULL;
    CertificateSpec spec = { "both", .hosts = str_list_of(STRINGS("127.0.0.1", "a.example")), .server = true,
                             .client = true };
    assert_ok(credential_issue(NULL, &(CertificateSpec){ "ca", .ca = true }, &f->ca, &err));
    assert_ok(credential_issue(&f->ca, &spec, &f->identity, &err));
    assert_ok(tls_server_new(&f->identity, &tls, &err));
    TlsClientConfig config = { bytes_of(certificate_pem(f->ca.certificate)), .credential = &f->identity };
    assert_ok(http_client_new(NETWORK_OWN, &config, &f->client, &err));
    int fd = socket_listen(NETWORK_OWN, "127.0.0.1", 0, NULL);
    f->port = socket_port(fd);
    f->url = strf("%s://127.0.0.1:%d", secure ? "https" : "http", f->port);
    f->server = http_server_new(secure ? tls : NULL, MAX_BODY, handle, f);
    http_server_listen(f->server, fd);
    return f;
}

static int try_fetch(Fixture *f, HttpRequest request, HttpResponse *ret, Error *err)
{
    request.url = str_cat(f->url, request.url);
    request.timeout = request.timeout ? request.timeout : PATIENCE;
    return http_fetch(f->client, &request, 10 * MIB, ret, err);
}

static HttpResponse fetch(Fixture *f, HttpRequest request)
{
    HttpResponse response;
    assert_ok(try_fetch(f, request, &response, &err));
    return response;
}

static Conn *dial(Fixture *f)
{
    return conn_new(socket_dial(NETWORK_OWN, "127.0.0.1", f->port, PATIENCE, NULL));
}

/* Send bytes, and read until the server closes. */
static const char *raw(Fixture *f, const char *text)
{
    g_autoptr(Conn) conn = dial(f);
    assert_ok(conn_write(conn, bytes_of(text), PATIENCE, &err));
    GString *reply = scratch_buffer();
    char buffer[4096];
    ssize_t len;
    while ((len = conn_read(conn, buffer, sizeof buffer, PATIENCE, NULL)) > 0)
        g_string_append_len(reply, buffer, len);
    assert_int_equal(len, 0);
    return reply->str;
}

TEST(requests_share_a_connection_and_carry_the_certificate)
{
    Fixture *f = fixture(true);
    assert_string_equal(fetch(f, (HttpRequest){ "PUT", "/a%20b", .body = bytes_of("hi") }).body.data,
                        "<PUT /a b - hi>");
    assert_string_equal(fetch(f, (HttpRequest){ "HEAD", "/" }).body.data, "");
    assert_string_equal(fetch(f, (HttpRequest){ .url = "/who" }).body.data, "both");
    assert_int_equal(f->connections, 1);
}

TEST(the_client_checks_the_name_and_the_issuer)
{
    Fixture *f = fixture(true), *other = fixture(true);
    HttpResponse response;
    assert_int_equal(fetch(f, (HttpRequest){ .url = "/", .server_name = "a.example" }).status, 200);
    assert_fails(try_fetch(f, (HttpRequest){ .url = "/", .server_name = "b.example" }, &response, &err),
                 REASON_UNAVAILABLE, "hostname mismatch");
    assert_fails(try_fetch(f, (HttpRequest){ .url = "/", .dial_port = other->port }, &response, &err),
                 REASON_UNAVAILABLE, "failed to verify certificate");
    assert_int_equal(other->requests, 0);
}

TEST(a_stream_arrives_whole_or_is_seen_to_be_broken)
{
    Fixture *f = fixture(true);
    HttpResponse response;
    assert_int_equal(fetch(f, (HttpRequest){ .url = "/proxy/stream" }).body.len, 6400 * KIB);
    assert_fails(try_fetch(f, (HttpRequest){ .url = "/stream?abort" }, &response, &err), REASON_UNAVAILABLE,
                 "EOF");
}

TEST(a_handler_is_cancelled_when_its_client_leaves)
{
    Fixture *f = fixture(false);
    g_autoptr(Conn) conn = dial(f);
    assert_ok(conn_write(conn, bytes_of("GET /hang HTTP/1.1\r\n\r\n"), PATIENCE, &err));
    while (!f->requests)
        fiber_yield();
    conn_free(TAKE(conn));
    while (!f->cancelled)
        assert_ok(cond_wait(&f->changed, PATIENCE, &err));
}

TEST(pipelined_and_chunked_requests_are_answered_in_order)
{
    const char *reply = raw(
        fixture(false),
        "POST /1 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\nAuthorization: late\r\n\r\n"
        "GET /2 HTTP/1.1\r\nEmpty:\r\nAUTHORIZATION: x \r\nConnection: close\r\n\r\n");
    const char *first = strstr(reply, "<POST /1 - ab>");
    assert_true(first && strstr(first, "<GET /2 x >"));
}

TEST(bad_and_oversized_requests_are_refused)
{
    Fixture *f = fixture(false);
    g_autofree char *filler = g_strnfill(2 * MIB, 'a');
    assert_true(str_starts(raw(f, "nonsense\r\n\r\n"), "HTTP/1.1 400"));
    assert_true(str_starts(raw(f, "GET /%00 HTTP/1.0\r\n\r\n"), "HTTP/1.1 400"));
    assert_true(
        str_starts(raw(f, "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
                   "HTTP/1.1 400"));
    assert_true(str_starts(raw(f, strf("GET / HTTP/1.1\r\nA: %s\r\n\r\n", filler)), "HTTP/1.1 431"));
    assert_int_equal(f->requests, 0);
    assert_true(str_starts(raw(f, "POST / HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n"), "HTTP/1.1 413"));
    assert_int_equal(fetch(f, (HttpRequest){ "POST", "/", .body = bytes_of(filler) }).status, 413);
}

TEST(a_client_that_never_finishes_its_request_is_dropped)
{
    Fixture *f = fixture(false);
    g_autoptr(Conn) conn = dial(f);
    assert_ok(conn_write(conn, bytes_of("GET / HTTP/1.1\r\nA: b"), PATIENCE, &err));
    for (int i = 0; i < 4; i++) {
        assert_int_equal(fetch(f, (HttpRequest){ .url = "/" }).status, 200);
        clock_advance(31 * SECOND);
        fiber_sleep(MILLISECOND, NULL);
    }
    assert_int_equal(conn_read(conn, &(char){ 0 }, 1, PATIENCE, NULL), 0);
}

TEST(a_header_cannot_start_another)
{
    HttpResponse response = fetch(fixture(false), (HttpRequest){ .url = "/?say=a%0d%0aEvil:+1" });
    assert_string_equal(http_headers_get(response.headers, "x-said"), "a  Evil: 1");
    assert_null(http_headers_get(response.headers, "evil"));
}

TEST(the_proxy_carries_upgrades_but_not_credentials)
{
    Fixture *f = fixture(true);
    HttpRequest request = { .url = "/proxy/x" };
    http_headers_add(&request.headers, "authorization", "secret");
    assert_string_equal(fetch(f, request).body.data, "<GET /x - >");

    http_headers_add(&request.headers, "connection", "upgrade");
    http_headers_add(&request.headers, "upgrade", "echo");
    HttpResponse response = fetch(f, request);
    assert_int_equal(response.status, 101);
    g_autoptr(Conn) conn = http_take_connection(&response);
    char echo[8] = "";
    assert_ok(conn_write(conn, bytes_of("ping"), PATIENCE, &err));
    conn_close_write(conn);
    assert_int_equal(conn_read(conn, echo, sizeof echo, PATIENCE, NULL), 4);
    assert_string_equal(echo, "ping");
    assert_int_equal(conn_read(conn, echo, sizeof echo, PATIENCE, NULL), 0);
}

TEST(grpc_calls_travel_over_http2)
{
    Fixture *f = fixture(true);
    g_autoptr(SSL_CTX) tls = NULL;
    assert_ok(tls_client_new(&(TlsClientConfig){ .insecure = true }, &tls, &err));
    tls_offer_http2(tls);
    Conn *conn = dial(f);
    assert_ok(conn_start_tls(conn, tls, "a.example", PATIENCE, &err));
    g_autoptr(GrpcChannel) channel = grpc_channel_new(conn, "a.example");
    Bytes reply;
    assert_fails(grpc_call(channel, "/grpc/Other", bytes_of(""), PATIENCE, &reply, &err), REASON_UNAVAILABLE,
                 "code = Unimplemented desc = no such");
    assert_ok(grpc_call(channel, "/grpc/Echo", bytes_of("hello"), PATIENCE, &reply, &err));
    assert_int_equal(reply.len, 5);
    assert_memory_equal(reply.data, "hello", 5);
}

TEST(urls_and_queries_are_read_as_go_reads_them)
{
    Url url;
    assert_ok(url_parse("https://[::1]:8443?a=b c", &url, &err));
    assert_string_equal(url_authority(&url), "[::1]:8443");
    assert_string_equal(url.target, "/?a=b%20c");
    assert_fails(url_parse("file:///etc/passwd", &url, &err), REASON_BAD_REQUEST, "not an http");
    assert_string_equal(str_join(query_values("a=1+2&ab=3&a&%61=%2B&a=%zz", "a"), "|"), "1 2||+");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_share_a_connection_and_carry_the_certificate),
        cmocka_unit_test(the_client_checks_the_name_and_the_issuer),
        cmocka_unit_test(a_stream_arrives_whole_or_is_seen_to_be_broken),
        cmocka_unit_test(a_handler_is_cancelled_when_its_client_leaves),
        cmocka_unit_test(pipelined_and_chunked_requests_are_answered_in_order),
        cmocka_unit_test(bad_and_oversized_requests_are_refused),
        cmocka_unit_test(a_client_that_never_finishes_its_request_is_dropped),
        cmocka_unit_test(a_header_cannot_start_another),
        cmocka_unit_test(the_proxy_carries_upgrades_but_not_credentials),
        cmocka_unit_test(grpc_calls_travel_over_http2),
        cmocka_unit_test(urls_and_queries_are_read_as_go_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
