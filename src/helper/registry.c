/* A request is first sent with the authorisation that we have. A 401 says which kind is wanted, Basic or a
 * Bearer token from some other URL, and the request is sent once more with that. libcurl follows redirects
 * (blobs often lie on another host) without passing the header on, and takes proxies from the environment. */
#include "helper/registry.h"

#include "doc/json.h"
#include "image/layout.h"

#include <curl/curl.h>

#define MANIFEST_TYPES                                                                      \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                           \
    "application/vnd.docker.distribution.manifest.v2+json, */*"

enum {
    CONNECT_SECONDS = 20,
    STALL_SECONDS = 60,
    MAX_REDIRECTS = 10,
};

struct Registry {
    Endpoint endpoint;
    CURL *curl;
    const char *authorization;
};

typedef struct {
    const char *url, *authorization;
    const char *form; /* makes it a POST */
    BodySink *sink;   /* gets the body of a 200 */
    void *data;

    long status;
    GString *refusal; /* the start of any other body */
    CURL *curl;
    Error *err;
    bool sink_failed;
} Transfer;

static void release_curl(void *curl)
{
    curl_easy_cleanup(curl);
}

Registry *registry_new(const Endpoint *endpoint)
{
    Registry *registry = scratch_new(Registry, 1);
    CURL *curl = scratch_defer(release_curl, curl_easy_init());
    *registry = (Registry){ *endpoint, curl };
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "coracle/" CORACLE_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    const char *ca_file = endpoint->ca_file ?: str_or(g_getenv("SSL_CERT_FILE"), NULL);
    if (ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
    return registry;
}

static size_t on_body(char *bytes, size_t one, size_t len, void *data)
{
    Transfer *t = data;
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &t->status);
    if (t->status == 200) {
        t->sink_failed = t->sink((Bytes){ bytes, len }, t->data, t->err) < 0;
        return t->sink_failed ? 0 : len;
    }
    g_string_append_len(t->refusal, bytes, (gssize)len);
    return t->refusal->len < 64 * KIB ? len : 0;
}

static int perform(Registry *registry, Transfer *t, Error *err)
{
    char detail[CURL_ERROR_SIZE] = "";
    struct curl_slist *headers = curl_slist_append(NULL, "Accept: " MANIFEST_TYPES);
    if (t->authorization)
        headers = curl_slist_append(headers, str_cat("Authorization: ", t->authorization));
    t->curl = registry->curl;
    t->refusal = scratch_buffer();
    t->err = err;
    curl_easy_setopt(t->curl, CURLOPT_URL, t->url);
    curl_easy_setopt(t->curl, CURLOPT_POSTFIELDS, t->form);
    curl_easy_setopt(t->curl, t->form ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(t->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(t->curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(t->curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(t->curl, CURLOPT_ERRORBUFFER, detail);
    CURLcode code = curl_easy_perform(t->curl);
    curl_easy_setopt(t->curl, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &t->status);

    if (t->sink_failed)
        return -1;
    if (code == CURLE_OK || code == CURLE_WRITE_ERROR)
        return 0;
    bool no_tls = code == CURLE_SSL_CONNECT_ERROR || code == CURLE_COULDNT_CONNECT;
    return error_set(err, no_tls ? REASON_UNAVAILABLE : REASON_INTERNAL, "failed to do request: Get %s: %s",
                     str_quote(t->url), str_or(detail, curl_easy_strerror(code)));
}

static int check_status(const Transfer *t, Error *err)
{
    const Doc *body = NULL;
    if (t->status == 200)
        return 0;
    if (t->status == 404)
        return error_set(err, REASON_NOT_FOUND, "not found");
    json_parse(bytes_in(t->refusal), &body, NULL);
    const char *said = doc_str(doc_at(doc_get(body, "errors"), 0), "message");
    said = *said ? strf(": server message: %.300s", said) : "";
    if (t->status == 401 || t->status == 403)
        return error_set(
            err, REASON_UNAUTHORIZED,
            "pull access denied, repository does not exist or may require authorization: %ld %s%s", t->status,
            t->status == 401 ? "Unauthorized" : "Forbidden", said);
    return error_set(err, REASON_INTERNAL, "unexpected status from GET request to %s: %ld%s%s", t->url,
                     t->status, t->status == 429 ? " Too Many Requests" : "", said);
}

static int collect(Bytes piece, void *buffer, Error *err)
{
    if (g_string_append_len(buffer, piece.data, (gssize)piece.len)->len > IMAGE_JSON_MAX_BYTES)
        return error_set(err, REASON_BAD_REQUEST, "the reply is larger than %zu MiB",
                         IMAGE_JSON_MAX_BYTES / MIB);
    return 0;
}

/* The value of `name` in a challenge such as: Bearer realm="https://auth.example/token",service=example */
static const char *challenge_parameter(const char *challenge, const char *name)
{
    for (const char *at = strchr(challenge, ' '); at && *(at += strspn(at, ", \t"));) {
        size_t len = strcspn(at, "=");
        bool wanted = str_eq(str_lower(str_trim(str_copy_n(at, len))), name);
        at += len + (at[len] == '=');
        bool quoted = *at == '"';
        GString *value = scratch_buffer();
        for (at += quoted; *at && *at != (quoted ? '"' : ','); at++)
            g_string_append_c(value, *at == '\\' && at[1] ? *++at : *at);
        at += *at != '\0';
        if (wanted)
            return value->str;
    }
    return "";
}

static const char *escape(const char *text)
{
    return scratch_defer(g_free, g_uri_escape_string(text, NULL, false));
}

static const char *basic_authorization(const Doc *login)
{
    if (!doc_len(login, "username") && !doc_len(login, "password"))
        return NULL;
    return str_cat("Basic ", base64_encode(bytes_of(
                                 str_cat(doc_str(login, "username"), ":", doc_str(login, "password")))));
}

static int fetch_token(Registry *registry, const char *challenge, Error *err)
{
    const Endpoint *endpoint = &registry->endpoint;
    const char *realm = challenge_parameter(challenge, "realm");
    const char *refresh = doc_str(endpoint->login, "identitytoken");
    const char *scope =
        str_or(challenge_parameter(challenge, "scope"), strf("repository:%s:pull", endpoint->repository));
    const char *ask =
        strf("service=%s&scope=%s", escape(challenge_parameter(challenge, "service")), escape(scope));
    if (endpoint->login && str_starts(endpoint->url, "https:") && !str_starts(realm, "https:"))
        return error_set(err, REASON_UNAUTHORIZED, "refusing to send credentials in the clear to %s",
                         str_quote(realm));

    GString *body = scratch_buffer();
    Transfer t = { .url = realm, .sink = collect, .data = body };
    if (*refresh) {
        t.form = strf("%s&grant_type=refresh_token&client_id=coracle&refresh_token=%s", ask, escape(refresh));
    } else {
        t.url = str_cat(realm, strchr(realm, '?') ? "&" : "?", ask);
        t.authorization = basic_authorization(endpoint->login);
    }
    const Doc *reply;
    if (perform(registry, &t, err) < 0 || check_status(&t, err) < 0 ||
        json_parse(bytes_in(body), &reply, err) < 0)
        return -1;
    const char *token = str_or(doc_str(reply, "token"), doc_str(reply, "access_token"));
    if (!*token || strpbrk(token, "\r\n"))
        return error_set(err, REASON_UNAUTHORIZED, "the reply has no usable token");
    registry->authorization = str_cat("Bearer ", token);
    return 0;
}

static int answer_challenge(Registry *registry, Error *err)
{
    struct curl_header *header;
    for (size_t i = 0;
         curl_easy_header(registry->curl, "WWW-Authenticate", i, CURLH_HEADER, -1, &header) == CURLHE_OK; i++)
        if (str_starts(str_lower(header->value), "bearer "))
            return fetch_token(registry, str_copy(header->value), err) < 0
                       ? error_wrap(err, "failed to authorize")
                       : 0;
    registry->authorization = basic_authorization(registry->endpoint.login);
    return 0;
}

/* A host that we were only redirected to does not get to ask for the registry's credentials. */
static bool challenged_by_endpoint(const Registry *registry, const Transfer *t)
{
    const char *url = NULL;
    curl_easy_getinfo(registry->curl, CURLINFO_EFFECTIVE_URL, &url);
    return t->status == 401 &&
           (!registry->endpoint.login || str_starts(url, str_cat(registry->endpoint.url, "/")));
}

int registry_get(Registry *registry, const char *path, BodySink *sink, void *data, Error *err)
{
    const Endpoint *endpoint = &registry->endpoint;
    Transfer t = {
        .url = str_cat(endpoint->url, "/", endpoint->repository, "/", path, endpoint->query),
        .authorization = registry->authorization,
        .sink = sink,
        .data = data,
    };
    if (perform(registry, &t, err) < 0)
        return -1;
    if (challenged_by_endpoint(registry, &t)) {
        if (answer_challenge(registry, err) < 0)
            return -1;
        t.authorization = registry->authorization;
        if (t.authorization && perform(registry, &t, err) < 0)
            return -1;
    }
    return check_status(&t, err);
}

int registry_read(Registry *registry, const char *path, Bytes *ret, Error *err)
{
    GString *body = scratch_buffer();
    if (registry_get(registry, path, collect, body, err) < 0)
        return -1;
    *ret = bytes_in(body);
    return 0;
}
