/* A server that has lost power or its network closes nothing, so watches on it would fall silent. We
 * therefore keep asking it whether it is ready, and when we move to another, or it comes back, we close what
 * was open. */
#include "cluster/api_relay.h"

#include "doc/doc.h"
#include "net/http_client.h"
#include "net/url.h"
#include "network/listener.h"
#include "network/network.h"

#define MAX_CONNECTIONS 16384
#define CHECK_PERIOD (2 * SECOND)
#define PATIENCE (3 * SECOND)

struct ApiRelay {
    Doc *servers;
    char *current;
    HttpClient *checker;
    GHashTable *fibers; /* a set: one for each connection */
};

static StrList servers_of(const ApiRelay *relay)
{
    return doc_strings(doc_hold(relay->servers), "");
}

static void move_to(ApiRelay *relay, const char *url)
{
    log_info("using the server at %s", url);
    g_free(relay->current);
    relay->current = g_strdup(url);
    GHashTableIter each;
    void *fiber;
    for (g_hash_table_iter_init(&each, relay->fibers); g_hash_table_iter_next(&each, &fiber, NULL);)
        fiber_cancel(fiber);
}

static bool is_ready(ApiRelay *relay, const char *url)
{
    HttpRequest request = { .url = str_cat(url, "/readyz"),
                            .timeout = PATIENCE,
                            .server_name = "kubernetes" };
    HttpResponse response;
    g_auto(Error) err = { 0 };
    return http_fetch(relay->checker, &request, 64 * KIB, &response, &err) == 0 && response.status == 200;
}

/* From a random place in the list, so that workers spread out; and the one that failed comes last. */
static bool find_server(ApiRelay *relay)
{
    StrList servers = servers_of(relay), order = { 0 };
    for (size_t i = 0, first = g_random_int(); i < servers.len; i++)
        if (!str_eq(servers.items[(first + i) % servers.len], relay->current))
            str_list_add(&order, servers.items[(first + i) % servers.len]);
    if (str_list_has(servers, relay->current))
        str_list_add(&order, str_copy(relay->current));
    STR_EACH (url, order) {
        if (is_ready(relay, url)) {
            move_to(relay, url);
            return true;
        }
    }
    return false;
}

static void keep_checking(void *data)
{
    ApiRelay *relay = data;
    for (bool well = true; fiber_sleep(CHECK_PERIOD, NULL) == 0;) {
        SCRATCH_SCOPE;
        if (well && is_ready(relay, relay->current))
            continue;
        if (well)
            log_warn("the server at %s is not ready; pods run on", relay->current);
        well = find_server(relay);
    }
}

static void pass_on(Conn *inside, void *data)
{
    ApiRelay *relay = data;
    Url url;
    g_hash_table_add(relay->fibers, fiber_self());
    int fd = url_parse(str_copy(relay->current), &url, NULL) < 0
                 ? -1
                 : socket_dial(NETWORK_HOST, url.host, url.port, PATIENCE, NULL);
    if (fd >= 0) {
        g_autoptr(Conn) outside = conn_new(fd);
        conn_splice(inside, outside);
    }
    g_hash_table_remove(relay->fibers, fiber_self());
}

void api_relay_set_servers(ApiRelay *relay, StrList urls)
{
    doc_assign(&relay->servers, doc_of_strings(urls));
}

int api_relay_start(Bytes ca_pem, StrList urls, ApiRelay **ret, Error *err)
{
    g_autoptr(HttpClient) checker = NULL;
    AUTO_FD int fd = socket_listen(NETWORK_OWN, SERVER_ADDRESS, SERVER_PORT, err);
    if (fd < 0 || http_client_new(NETWORK_HOST, &(TlsClientConfig){ ca_pem }, &checker, err) < 0)
        return -1;
    ApiRelay *relay = g_new(ApiRelay, 1);
    *relay = (ApiRelay){ .checker = TAKE(checker), .fibers = g_hash_table_new(NULL, NULL) };
    api_relay_set_servers(relay, urls);
    *ret = relay;
    if (!find_server(relay))
        return error_set(err, REASON_UNAVAILABLE, "no server is ready at %s", str_join(urls, ", "));
    listener_serve(TAKE_FD(fd), MAX_CONNECTIONS, pass_on, relay);
    fiber_start(keep_checking, relay);
    return 0;
}
