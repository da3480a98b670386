/* Authenticated requests to a server over HTTPS. Credentials are fetched on first use, and again when they
 * expire or are refused. */
#include "client/remote_internal.h"

#include "doc/json.h"
#include "net/deadline.h"
#include "net/url.h"
#include "object/status.h"

#define MAX_RESPONSE (1024 * MIB)
#define MAX_REFUSAL MIB
#define MAX_ATTEMPTS 10

/* Counted, as a GRcBox: by its owner and by each watch. */
struct Remote {
    Kubeconfig config; /* its strings are in `strings` */
    GStringChunk *strings;
    Doc *exec, *groups;

    RemoteOpener *open;
    void *open_data;

    HttpClient *client;
    char *token;
    bool current, refreshing;
    Time expiry;
    Cond refreshed;
};

static const char *keep_text(Remote *remote, const char *text)
{
    return g_string_chunk_insert(remote->strings, str_or(text, ""));
}

static Bytes keep_bytes(Remote *remote, Bytes bytes)
{
    return (Bytes){
        g_string_chunk_insert_len(remote->strings, bytes.len ? bytes.data : "", (gssize)bytes.len), bytes.len
    };
}

int remote_new(const Kubeconfig *config, Remote **ret, Error *err)
{
    if (url_parse(config->server, &(Url){ 0 }, err) < 0)
        return error_wrap(err, "the server's address");
    Remote *remote = g_rc_box_new0(Remote);
    remote->strings = g_string_chunk_new(4 * KIB);
    remote->exec = doc_keep(config->exec);
    remote->groups = doc_keep(doc_of_strings(config->impersonate_groups));
    remote->config = (Kubeconfig){
        .server = keep_text(remote, config->server),
        .server_name = keep_text(remote, config->server_name),
        .ca = keep_bytes(remote, config->ca),
        .insecure = config->insecure,
        .certificate = keep_bytes(remote, config->certificate),
        .key = keep_bytes(remote, config->key),
        .token = keep_text(remote, config->token),
        .token_file = keep_text(remote, config->token_file),
        .impersonate = keep_text(remote, config->impersonate),
        .exec = remote->exec,
        .own_network = config->own_network,
    };
    *ret = remote;
    return 0;
}

Remote *remote_new_through(const char *name, RemoteOpener *open, void *data)
{
    Remote *remote = g_rc_box_new0(Remote);
    remote->strings = g_string_chunk_new(64);
    remote->config = (Kubeconfig){ .server = keep_text(remote, name), .token_file = "" };
    remote->open = open;
    remote->open_data = data;
    return remote;
}

Remote *remote_ref(Remote *remote)
{
    return g_rc_box_acquire(remote);
}

static void remote_clear(void *data)
{
    Remote *remote = data;
    g_string_chunk_free(remote->strings);
    doc_unref(remote->exec);
    doc_unref(remote->groups);
    http_client_free(remote->client);
    g_free(remote->token);
}

void remote_free(Remote *remote)
{
    if (remote)
        g_rc_box_release_full(remote, remote_clear);
}

void remote_set_certificate(Remote *remote, Bytes pem)
{
    remote->config.certificate = keep_bytes(remote, pem);
    remote->current = false;
    http_client_free(TAKE(remote->client));
}

static int refresh(Remote *remote, Error *err)
{
    Kubeconfig config = remote->config;
    if (kubeconfig_refresh(&config, &remote->expiry, err) < 0)
        return -1;
    g_free(remote->token);
    remote->token = g_strdup(config.token);
    if (remote->client && config.certificate.data == remote->config.certificate.data)
        return 0;

    g_auto(Credential) credential = { 0 };
    if (config.certificate.len && credential_parse(config.certificate, config.key, &credential, err) < 0)
        return error_wrap(err, "the client certificate");
    TlsClientConfig tls = { config.ca, config.insecure, credential.key ? &credential : NULL,
                            config.certificate };
    http_client_free(TAKE(remote->client));
    return http_client_new(config.own_network ? NETWORK_OWN : NETWORK_HOST, &tls, &remote->client, err);
}

/* Only one fiber at a time runs the plugin. */
static int ensure_credentials(Remote *remote, Error *err)
{
    while (remote->refreshing)
        if (cond_wait(&remote->refreshed, FOREVER, err) < 0)
            return -1;
    if (remote->current && (!remote->expiry || clock_now() < remote->expiry))
        return 0;
    remote->refreshing = true;
    remote->current = refresh(remote, err) == 0;
    remote->refreshing = false;
    cond_broadcast(&remote->refreshed);
    return remote->current ? 0 : -1;
}

static int send_once(Remote *remote, const HttpRequest *request, HttpResponse *ret, Error *err)
{
    if (remote->open)
        return remote->open(remote->open_data, request, ret, err);
    if (ensure_credentials(remote, err) < 0)
        return -1;
    const Kubeconfig *config = &remote->config;
    HttpRequest whole = *request;
    whole.url = str_cat(config->server, request->url);
    whole.server_name = config->server_name;
    whole.headers.cap = 0; /* so that adding copies the caller's list */
    http_headers_add(&whole.headers, "user-agent", "coracle/" CORACLE_VERSION);
    /* As kubectl does, keep a token off a connection that is not encrypted. */
    if (!str_empty(remote->token) && str_starts(config->server, "https:"))
        http_headers_add(&whole.headers, "authorization", str_cat("Bearer ", remote->token));
    if (*config->impersonate)
        http_headers_add(&whole.headers, "impersonate-user", config->impersonate);
    STR_EACH (group, doc_strings(remote->groups, ""))
        http_headers_add(&whole.headers, "impersonate-group", group);
    return http_open(remote->client, &whole, ret, err) < 0 ? error_wrap(err, "reach %s", config->server) : 0;
}

static int error_from_response(Error *err, HttpResponse *response)
{
    const Doc *status = NULL;
    if (json_parse(response->body, &status, NULL) < 0 || !doc_is(status, "kind", "Status")) {
        const char *text = str_trim(str_copy_n(response->body.data, MIN(response->body.len, 500)));
        status = doc_build("{code:%d, message:%s}", response->status,
                           str_or(str_printable(text), http_status_text(response->status)));
    }
    return error_from_status(err, status);
}

int remote_open(Remote *remote, const HttpRequest *request, HttpResponse *ret, Error *err)
{
    Deadline deadline = deadline_in(request->timeout);
    for (int attempt = 1;; attempt++) {
        HttpRequest timed = *request;
        timed.timeout = MAX(deadline_left(deadline), 1);
        if (send_once(remote, &timed, ret, err) < 0)
            return -1;
        if (ret->status / 100 == 2)
            return 0;
        if (http_read_all(ret, MAX_REFUSAL, deadline_left(deadline), err) < 0)
            return -1;

        int64_t seconds;
        if (ret->status == 401 && attempt == 1 && (remote->exec || *remote->config.token_file))
            remote->current = false;
        else if (ret->status != 429 || attempt == MAX_ATTEMPTS ||
                 !str_to_int(str_or(http_headers_get(ret->headers, "retry-after"), ""), &seconds) ||
                 seconds < 0 || duration_seconds(seconds) >= deadline_left(deadline))
            return error_from_response(err, ret);
        else if (fiber_sleep(duration_seconds(seconds), err) < 0)
            return -1;
    }
}

static int fetch(Remote *remote, const HttpRequest *request, Bytes *ret, Error *err)
{
    Deadline deadline = deadline_in(request->timeout);
    HttpResponse response;
    if (remote_open(remote, request, &response, err) < 0 ||
        http_read_all(&response, MAX_RESPONSE, deadline_left(deadline), err) < 0)
        return -1;
    *ret = response.body;
    return 0;
}

int remote_fetch_json(Remote *remote, const HttpRequest *request, const Doc **ret, Error *err)
{
    Bytes text;
    if (fetch(remote, request, &text, err) < 0)
        return -1;
    if (json_parse(text, ret, err) < 0)
        return error_set(err, REASON_UNAVAILABLE, "%s did not answer %s with JSON", remote->config.server,
                         request->url);
    return 0;
}

int remote_get(Remote *remote, const char *path, Duration timeout, Bytes *ret, Error *err)
{
    return fetch(remote, &(HttpRequest){ .url = path, .timeout = timeout }, ret, err);
}

int remote_get_json(Remote *remote, const char *path, Duration timeout, const Doc **ret, Error *err)
{
    return remote_fetch_json(remote, &(HttpRequest){ .url = path, .timeout = timeout }, ret, err);
}
