#include "admission/webhook_call.h"

#include "doc/json.h"
#include "net/http_client.h"
#include "store/endpoints.h"

#define MAX_CLIENTS 64

struct WebhookCaller {
    Store *store;
    GHashTable *clients; /* a kept client config -> HttpClient */
};

WebhookCaller *webhook_caller_new(Store *store)
{
    WebhookCaller *caller = g_new(WebhookCaller, 1);
    *caller = (WebhookCaller){ store, g_hash_table_new_full(NULL, NULL, doc_release,
                                                            (GDestroyNotify)http_client_free) };
    return caller;
}

void webhook_caller_free(WebhookCaller *caller)
{
    if (caller)
        g_hash_table_unref(caller->clients);
    g_free(caller);
}

static int find_client(WebhookCaller *caller, const Doc *config, HttpClient **ret, Error *err)
{
    /* Webhooks that differ only in their paths share connections. */
    const Doc *key =
        doc_hold(doc_build("[%s, %p]", doc_str(config, "caBundle"), doc_of_bool(doc_has(config, "url"))));
    if ((*ret = g_hash_table_lookup(caller->clients, key)))
        return 0;
    TlsClientConfig tls = { 0 };
    base64_decode(doc_str(config, "caBundle"), &tls.ca);
    if (http_client_new(doc_has(config, "url") ? NETWORK_HOST : NETWORK_OWN, &tls, ret, err) < 0)
        return error_wrap(err, "unable to load root certificates");
    if (g_hash_table_size(caller->clients) >= MAX_CLIENTS)
        g_hash_table_remove_all(caller->clients);
    g_hash_table_insert(caller->clients, doc_keep(key), *ret);
    return 0;
}

static int aim_at_service(Store *store, const Doc *reference, HttpRequest *request, Error *err)
{
    const char *ns = doc_str(reference, "namespace"), *name = doc_str(reference, "name");
    int64_t number = doc_int_or(reference, "port", 443);
    request->url =
        strf("https://%s.%s.svc:%" PRId64 "%s", name, ns, number, str_or(doc_str(reference, "path"), "/"));

    const Doc *service = store_get(store, &res_services, ns, name), *port = service_port(service, number);
    if (!service)
        return error_set(err, REASON_UNAVAILABLE, "service %s not found", str_quote(name));
    if (doc_is(service, "spec.type", "ExternalName")) {
        request->dial_host = doc_str(service, "spec.externalName");
        return 0;
    }
    if (!port)
        return error_set(err, REASON_UNAVAILABLE, "no service port %" PRId64 " found for service %s", number,
                         str_quote(name));
    const Doc *endpoint = service_endpoint(store, service, doc_str(port, "name"), &request->dial_port);
    if (!endpoint)
        return error_set(err, REASON_UNAVAILABLE, "no endpoints available for service %s", str_quote(name));
    request->dial_host = doc_str(doc_at(doc_get(endpoint, "addresses"), 0), "");
    return 0;
}

/* Kubernetes' client tidies the path, and envtest, which writes "//validate", relies on that. */
static const char *with_clean_path(const char *url)
{
    const char *authority, *path;
    if (!str_cut(str_or(str_after(url, "https://"), ""), "/", &authority, &path))
        return url;
    g_autofree char *clean = g_canonicalize_filename(path + strspn(path, "/"), "/");
    return str_cat("https://", authority, clean);
}

int webhook_call(WebhookCaller *caller, const Doc *client_config, const Doc *review, Duration timeout,
                 const Doc **ret, Error *err)
{
    HttpHeader headers[] = { { "content-type", "application/json" }, { "accept", "application/json, */*" } };
    HttpRequest request = { "POST",
                            doc_str(client_config, "url"),
                            { headers, COUNT(headers) },
                            bytes_of(json_text(review)),
                            timeout };
    HttpClient *client;
    if (find_client(caller, client_config, &client, err) < 0)
        return -1;
    int aimed =
        *request.url ? 0 : aim_at_service(caller->store, doc_get(client_config, "service"), &request, err);
    request.url = str_cat(with_clean_path(request.url), "?timeout=", duration_format(timeout));

    HttpResponse response;
    if (aimed < 0 || http_fetch(client, &request, WEBHOOK_MAX_REPLY, &response, err) < 0) {
        if (err->reason == REASON_TIMEOUT)
            error_set(err, REASON_TIMEOUT, "context deadline exceeded");
        return error_wrap(err, "Post %s", str_quote(request.url));
    }
    if (response.status == 404)
        return error_set(err, REASON_UNAVAILABLE, "the server could not find the requested resource");
    if (response.status < 200 || response.status > 206)
        return error_set(err, REASON_UNAVAILABLE,
                         "an error on the server (%s) has prevented the request from succeeding",
                         str_quote(str_trim(strf("%.2048s", response.body.data))));
    return json_parse(response.body, ret, err);
}
