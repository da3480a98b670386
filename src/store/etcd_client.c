/* Field numbers are those of etcd's rpc.proto and kv.proto. */
#include "store/etcd_client.h"

#include "net/socket.h"
#include "net/tls.h"
#include "net/url.h"
#include "schema/wire.h"

#define DIAL_TIMEOUT SECOND
#define READ_TIMEOUT (2 * SECOND)
#define WRITE_TIMEOUT (4 * SECOND)
#define SCAN_TIMEOUT (30 * SECOND)
#define SCAN_PAGE 200
#define MAX_CALLS 64 /* each has a connection to itself */
#define GRPC_UNAVAILABLE 14

struct EtcdClient {
    char **urls;
    size_t member; /* counts up; the one in use is this modulo their number */
    SSL_CTX *tls;
    GQueue idle; /* channels to that member */
    size_t calls;
    Cond call_ended;
};

int etcd_client_new(const EtcdConfig *config, EtcdClient **ret, Error *err)
{
    g_autoptr(SSL_CTX) tls = NULL;
    if (!config->urls.len)
        return error_set(err, REASON_BAD_REQUEST, "no URL is given");
    STR_EACH (text, config->urls) {
        Url url;
        if (url_parse(text, &url, err) < 0 || (url.tls && !tls && tls_client_new(config->tls, &tls, err) < 0))
            return -1;
    }
    if (tls)
        tls_offer_http2(tls);
    *ret = g_memdup2(&(EtcdClient){ g_strdupv((char **)str_list_terminated(config->urls)), .tls = TAKE(tls) },
                     sizeof(EtcdClient));
    return 0;
}

void etcd_next_member(EtcdClient *client)
{
    client->member++;
    g_queue_clear_full(&client->idle, (GDestroyNotify)grpc_channel_free);
}

void etcd_client_free(EtcdClient *client)
{
    if (!client)
        return;
    etcd_next_member(client);
    SSL_CTX_free(client->tls);
    g_strfreev(client->urls);
    g_free(client);
}

static GrpcChannel *dial(EtcdClient *client, Error *err)
{
    Url url;
    if (url_parse(client->urls[client->member % g_strv_length(client->urls)], &url, err) < 0)
        return NULL;
    int fd = socket_dial(NETWORK_HOST, url.host, url.port, DIAL_TIMEOUT, err);
    g_autoptr(Conn) conn = fd < 0 ? NULL : conn_new(fd);
    if (!conn || (url.tls && conn_start_tls(conn, client->tls, url.host, READ_TIMEOUT, err) < 0))
        return NULL;
    return grpc_channel_new(TAKE(conn), url_authority(&url));
}

/* Of many calls that fail on one member, only the first moves on from it. An answer from etcd that is about
 * the request, such as "too large", is no reason to. */
static int blame_member(EtcdClient *client, size_t member, Error *err)
{
    bool about_request = str_starts(err->message, "rpc error") && err->code != GRPC_UNAVAILABLE;
    if (member == client->member && !about_request && !fiber_cancelled())
        etcd_next_member(client);
    return -1;
}

static int call(EtcdClient *client, const char *method, const GString *request, Duration timeout, Bytes *ret,
                Error *err)
{
    while (client->calls == MAX_CALLS)
        if (cond_wait(&client->call_ended, FOREVER, err) < 0)
            return -1;
    size_t member = client->member;
    client->calls++;
    g_autoptr(GrpcChannel) channel =
        client->idle.length ? g_queue_pop_head(&client->idle) : dial(client, err);
    int result = channel ? grpc_call(channel, str_cat("/etcdserverpb.KV/", method), bytes_in(request),
                                     timeout, ret, err)
                         : -1;
    client->calls--;
    cond_broadcast(&client->call_ended);
    if (result < 0)
        return blame_member(client, member, err);
    if (member == client->member)
        g_queue_push_head(&client->idle, TAKE(channel));
    return 0;
}

/* A read can be tried on each member in turn, and once more in case the first only had a stale connection. */
static int call_range(EtcdClient *client, const GString *request, Duration timeout, Bytes *ret, Error *err)
{
    g_auto(Error) failure = { 0 };
    for (guint tries = 0; tries <= g_strv_length(client->urls) && !fiber_cancelled(); tries++)
        if (call(client, "Range", request, timeout, ret, &failure) == 0)
            return 0;
    return error_set(err, REASON_UNAVAILABLE, "etcd does not answer: %s",
                     str_or(failure.message, "cancelled"));
}

/* The field of this number in a message; zeroed if it is not there, as protobuf leaves out zeros. */
static WireField find(Bytes message, uint32_t number)
{
    for (WireField field; wire_read(&message, &field);)
        if (field.number == number)
            return field;
    return (WireField){ .type = WIRE_BYTES, .bytes = { NULL, 0 } };
}

static int64_t number_in(Bytes message, uint32_t number)
{
    WireField field = find(message, number);
    return field.type == WIRE_VARINT ? (int64_t)field.value : 0;
}

static Bytes bytes_at(Bytes message, uint32_t number)
{
    WireField field = find(message, number);
    return field.type == WIRE_BYTES ? field.bytes : (Bytes){ 0 };
}

static int64_t header_revision(Bytes response)
{
    return number_in(bytes_at(response, 1), 3);
}

static EtcdPair pair_of(Bytes key_value)
{
    Bytes key = bytes_at(key_value, 1);
    return (EtcdPair){ str_copy_n(key.data, key.len), bytes_at(key_value, 5), number_in(key_value, 3) };
}

int etcd_revision(EtcdClient *client, int64_t *ret, Error *err)
{
    SCRATCH_SCOPE;
    GString *request = scratch_buffer();
    wire_write_bytes(request, 1, bytes_of("/"));
    wire_write_int(request, 9, true); /* count_only */
    Bytes response;
    if (call_range(client, request, READ_TIMEOUT, &response, err) < 0)
        return -1;
    *ret = header_revision(response);
    return 0;
}

int etcd_scan(EtcdClient *client, const char *prefix, int64_t revision, EtcdVisit *visit, void *data,
              Error *err)
{
    GString *from = g_string_append(scratch_buffer(), prefix);
    char *end = str_copy(prefix);
    end[strlen(end) - 1]++;
    for (bool more = true; more;) {
        SCRATCH_SCOPE;
        GString *request = scratch_buffer();
        wire_write_bytes(request, 1, bytes_in(from));
        wire_write_bytes(request, 2, bytes_of(end));
        wire_write_int(request, 3, SCAN_PAGE);
        wire_write_int(request, 4, revision);
        Bytes response;
        if (call_range(client, request, SCAN_TIMEOUT, &response, err) < 0)
            return -1;
        more = number_in(response, 3);
        for (WireField field; wire_read(&response, &field);) {
            if (field.number != 2 || field.type != WIRE_BYTES)
                continue;
            EtcdPair pair = pair_of(field.bytes);
            if (visit(&pair, data, err) < 0)
                return -1;
            g_string_append_c(g_string_assign(from, pair.key), '\0');
        }
    }
    return 0;
}

int etcd_swap(EtcdClient *client, const char *key, int64_t expected, Bytes value, int64_t *ret_revision,
              Error *err)
{
    SCRATCH_SCOPE;
    GString *request = scratch_buffer();
    size_t compare = wire_open(request, 1);
    wire_write_int(request, 2, 2); /* target: mod_revision */
    wire_write_bytes(request, 3, bytes_of(key));
    wire_write_int(request, 6, expected);
    wire_close(request, compare);

    size_t success = wire_open(request, 2),
           operation = wire_open(request, value.data ? 2 : 3); /* put or delete */
    wire_write_bytes(request, 1, bytes_of(key));
    if (value.data)
        wire_write_bytes(request, 2, value);
    wire_close(request, operation);
    wire_close(request, success);

    Bytes response;
    if (call(client, "Txn", request, WRITE_TIMEOUT, &response, err) < 0)
        return -1;
    *ret_revision = header_revision(response);
    return number_in(response, 2) != 0;
}

int etcd_compact(EtcdClient *client, int64_t revision, Error *err)
{
    SCRATCH_SCOPE;
    GString *request = scratch_buffer();
    wire_write_int(request, 1, revision);
    return call(client, "Compact", request, WRITE_TIMEOUT, &(Bytes){ 0 }, err);
}

static int visit_events(Bytes response, EtcdVisit *visit, void *data, Error *err)
{
    if (number_in(response, 5))
        return error_set(err, REASON_EXPIRED, "etcd has compacted revision %" PRId64, number_in(response, 5));
    if (number_in(response, 4))
        return error_set(err, REASON_UNAVAILABLE, "etcd ended the watch: %.*s",
                         (int)bytes_at(response, 6).len, bytes_at(response, 6).data);
    for (WireField field; wire_read(&response, &field);) {
        if (field.number != 11 || field.type != WIRE_BYTES)
            continue;
        EtcdPair pair = pair_of(bytes_at(field.bytes, 2));
        pair.deleted = number_in(field.bytes, 1) == 1;
        if (visit(&pair, data, err) < 0)
            return -1;
    }
    return 0;
}

int etcd_follow(EtcdClient *client, int64_t since, EtcdVisit *visit, void *data, Error *err)
{
    size_t member = client->member;
    g_autoptr(GrpcChannel) channel = dial(client, err);
    if (!channel)
        return blame_member(client, member, err);
    GString *request = scratch_buffer();
    size_t create = wire_open(request, 1);
    wire_write_bytes(request, 1, (Bytes){ "", 1 }); /* from NUL to NUL is every key */
    wire_write_bytes(request, 2, (Bytes){ "", 1 });
    wire_write_int(request, 3, since + 1);
    wire_close(request, create);
    grpc_begin(channel, "/etcdserverpb.Watch/Watch");
    int result = grpc_send(channel, bytes_in(request), false, READ_TIMEOUT, err);
    while (result >= 0) {
        SCRATCH_SCOPE;
        Bytes response;
        if ((result = grpc_receive(channel, FOREVER, &response, err)) == 0)
            return error_set(err, REASON_UNAVAILABLE, "etcd ended the watch");
        if (result > 0 && visit_events(response, visit, data, err) < 0)
            return -1;
    }
    return blame_member(client, member, err);
}
