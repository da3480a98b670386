/* Extension API servers. Each has a fiber that fetches its discovery document whenever its APIService, its
 * Service or its endpoints change, and now and then besides; that is also the check of its availability.
 * Requests go on with our front-proxy certificate, and the user in headers. */
#include "apiserver/aggregator.h"

#include "apiserver/extensions.h"
#include "apiserver/pipeline.h"
#include "apiserver/streams.h"
#include "base/group.h"
#include "doc/json.h"
#include "net/proxy.h"
#include "net/url.h"

#define CHECK_TIMEOUT (5 * SECOND)
#define CHECK_PERIOD (30 * SECOND)
#define FIRST_RETRY (50 * MILLISECOND)
/* Keeps registration out of start-up, and lets one round cover a batch of definitions. */
#define REGISTER_DELAY (20 * MILLISECOND)
#define MAX_DISCOVERY (8 * MIB)

/* Owned by its fiber. */
typedef struct {
    Aggregator *aggregator;
    Doc *api_service;
    HttpClient *clients[2]; /* by SocketNetwork; made on first use */
    Doc *resources;         /* as aggregated discovery lists them; NULL while it is unavailable */
    Fiber *fiber;
    bool dirty;
    Cond wake;
} Extension;

struct Aggregator {
    ApiServer *server;
    GHashTable *extensions; /* VERSION.GROUP -> Extension */
    StoreWatch *watches[4];
    FiberGroup fibers, registrar;
    bool registration_dirty;
};

/* ---- Reaching one ---- */

typedef struct {
    HttpClient *client;
    HttpRequest request;
    const char *reason; /* of the condition, if there is no way */
} Way;

static int extension_client(Extension *extension, SocketNetwork network, HttpClient **ret, Error *err)
{
    const Doc *spec = doc_get(extension->api_service, "spec");
    TlsClientConfig tls = { .insecure = doc_bool(spec, "insecureSkipTLSVerify"),
                            .credential = extension->aggregator->server->config.auth->front_proxy };
    if (!extension->clients[network] &&
        (!base64_decode(doc_str(spec, "caBundle"), &tls.ca) ||
         http_client_new(network, &tls, &extension->clients[network], err) < 0))
        return error_wrap(err, "use the APIService's caBundle");
    *ret = extension->clients[network];
    return 0;
}

static int find_way(Extension *extension, const char *target, Way *way, Error *err)
{
    Store *store = extension->aggregator->server->store;
    const Doc *reference = doc_get(extension->api_service, "spec.service");
    const char *ns = doc_str(reference, "namespace"), *name = doc_str(reference, "name");
    const char *which = strf("service/%s in %s", name, str_quote(ns));
    int port = (int)doc_int_or(reference, "port", 443);
    const Doc *service = store_get(store, &res_services, ns, name);
    *way = (Way){ .request.url = strf("https://%s.%s.svc:%d%s", name, ns, port, target),
                  .reason = "ServiceNotFound" };
    if (!service)
        return error_set(err, REASON_UNAVAILABLE, "%s is not present", which);

    bool external = doc_is(service, "spec.type", "ExternalName");
    way->request.dial_host = doc_str(service, "spec.externalName");
    if (!external) {
        way->reason = "ServicePortError";
        if (!service_port(service, port))
            return error_set(err, REASON_UNAVAILABLE, "%s is not listening on port %d", which, port);
        way->reason = "MissingEndpoints";
        const char *port_name = doc_str(service_port(service, port), "name");
        const Doc *endpoint = service_endpoint(store, service, port_name, &way->request.dial_port);
        if (!endpoint)
            return error_set(err, REASON_UNAVAILABLE,
                             "endpointslices for %s have no addresses with port name %s", which,
                             str_quote(port_name));
        way->request.dial_host = doc_str(doc_at(doc_get(endpoint, "addresses"), 0), "");
    }
    way->reason = "FailedDiscoveryCheck";
    return extension_client(extension, external ? NETWORK_HOST : NETWORK_OWN, &way->client, err);
}

static void add_user_headers(HttpHeaders *headers, const User *user)
{
    http_headers_add(headers, "x-remote-user", user->name);
    if (!str_empty(user->uid))
        http_headers_add(headers, "x-remote-uid", user->uid);
    STR_EACH (group, user->groups)
        http_headers_add(headers, "x-remote-group", group);
    DOC_EACH_MEMBER (member, user->extra, "")
        STR_EACH (value, doc_strings(member->value, ""))
            http_headers_add(headers, str_cat("x-remote-extra-", url_escape(member->key->text)), value);
}

/* "/apis/GROUP/VERSION", with anything after it. */
static Extension *extension_at(Aggregator *aggregator, const char *path)
{
    const char *rest, *group, *version;
    if (!g_hash_table_size(aggregator->extensions) || !(rest = str_after(path, "/apis/")) ||
        !str_cut(rest, "/", &group, &rest))
        return NULL;
    str_cut(rest, "/", &version, &rest);
    Extension *extension = g_hash_table_lookup(aggregator->extensions, str_cat(version, ".", group));
    return extension && doc_is(extension->api_service, "spec.group", group) ? extension : NULL;
}

bool aggregator_claims(Aggregator *aggregator, const char *path)
{
    return extension_at(aggregator, path);
}

int aggregator_serve(Aggregator *aggregator, HttpExchange *exchange, const User *user, Error *err)
{
    Extension *extension = extension_at(aggregator, exchange->path);
    Way way;
    const char *target = str_cat(exchange->raw_path, *exchange->query ? "?" : "", exchange->query);
    if (!extension || !extension->resources || find_way(extension, target, &way, err) < 0)
        return error_set(err, REASON_UNAVAILABLE, "service unavailable");
    way.request.headers = proxy_headers(exchange);
    add_user_headers(&way.request.headers, user);
    if (proxy_forward(exchange, way.client, &way.request, err) < 0)
        return error_set(err, REASON_UNAVAILABLE, "error trying to reach service: %s", err->message);
    return 0;
}

bool extensions_claim(ApiServer *server, const Resource *resource)
{
    GHashTable *extensions = server->aggregator->extensions;
    return g_hash_table_size(extensions) &&
           g_hash_table_contains(extensions, str_cat(resource->version, ".", resource->group));
}

static void add_own_headers(HttpHeaders *headers)
{
    http_headers_add(headers, "accept", "application/json");
    add_user_headers(headers,
                     &(User){ "system:kube-aggregator", .groups = str_list_of(STRINGS("system:masters")) });
}

int extensions_open(ApiServer *server, const HttpRequest *request, HttpResponse *ret, Error *err)
{
    Extension *extension = extension_at(server->aggregator, request->url);
    Way way;
    if (!extension)
        return error_set(err, REASON_UNAVAILABLE, "service unavailable");
    if (find_way(extension, request->url, &way, err) < 0)
        return -1;
    HttpRequest whole = *request;
    whole.url = way.request.url;
    whole.dial_host = way.request.dial_host;
    whole.dial_port = way.request.dial_port;
    whole.headers.cap = 0; /* so that adding copies the caller's list */
    add_own_headers(&whole.headers);
    return http_open(way.client, &whole, ret, err);
}

/* ---- Discovery ---- */

static const Doc *response_kind(const Doc *spec, const Doc *entry)
{
    bool own = !doc_len(entry, "version");
    return doc_build("{group:%s, version:%s, kind:%s}", doc_str(own ? spec : entry, "group"),
                     doc_str(own ? spec : entry, "version"), doc_str(entry, "kind"));
}

static const Doc *verbs_of(const Doc *entry)
{
    return doc_of_strings(doc_strings(entry, "verbs"));
}

static const Doc *strings_if_any(const Doc *entry, const char *path)
{
    StrList strings = doc_strings(entry, path);
    return strings.len ? doc_of_strings(strings) : NULL;
}

/* From an APIResourceList to the aggregated form. */
static const Doc *aggregate_resources(const Doc *spec, const Doc *list)
{
    g_autoptr(GHashTable) places = str_table_new(NULL); /* a resource's name -> its index, plus one */
    DocList resources = { 0 };
    DOC_EACH (entry, list, "resources") {
        const char *name, *subresource;
        str_cut(doc_str(entry, "name"), "/", &name, &subresource);
        if (!g_hash_table_contains(places, name)) {
            doc_list_add(
                &resources,
                doc_build(
                    "{resource:%s, responseKind:{group:'', version:'', kind:''}, scope:%s, singularResource:'', verbs:[]}",
                    name, doc_bool(entry, "namespaced") ? "Namespaced" : "Cluster"));
            g_hash_table_insert(places, g_strdup(name), GSIZE_TO_POINTER(resources.len));
        }
        const Doc **resource = &resources.items[GPOINTER_TO_SIZE(g_hash_table_lookup(places, name)) - 1];
        const Doc *part =
            doc_build("{responseKind:%p, verbs:%p}", response_kind(spec, entry), verbs_of(entry));
        if (*subresource) {
            doc_set_str(&part, "subresource", subresource);
            doc_append(resource, "subresources", part);
        } else {
            doc_overlay(resource, "", part);
            doc_overlay(resource, "",
                        doc_build("{singularResource:%s, shortNames:%p, categories:%p}",
                                  doc_str(entry, "singularName"), strings_if_any(entry, "shortNames"),
                                  strings_if_any(entry, "categories")));
        }
    }
    return doc_of_list(resources);
}

static int compare_versions(const Doc *a, const Doc *b)
{
    int64_t order = doc_int_or(b, "priority", 100) - doc_int_or(a, "priority", 100);
    return order ? (order > 0) - (order < 0)
                 : api_version_compare(doc_str(a, "version"), doc_str(b, "version"));
}

static void drop_priority(const Doc **version)
{
    doc_remove(version, "priority");
}

DocList aggregator_extend_discovery(Aggregator *aggregator, DocList groups)
{
    if (!g_hash_table_size(aggregator->extensions))
        return groups;
    const Doc *all = doc_of_list(groups);
    FOR_EACH (api_service, store_list(aggregator->server->store, &res_apiservices, NULL)) {
        const Extension *extension = g_hash_table_lookup(aggregator->extensions, meta_name(api_service));
        if (!extension)
            continue;
        const char *name = doc_str(api_service, "spec.group");
        const Doc *group = doc_find(all, "", "metadata.name", name);
        doc_set_str(&group, "metadata.name", name);
        doc_upsert(&group, "versions", "version",
                   doc_build("{version:%s, freshness:%s, resources:%p, priority:%p}",
                             doc_str(api_service, "spec.version"), extension->resources ? "Current" : "Stale",
                             doc_hold(extension->resources), doc_get(api_service, "spec.versionPriority")));
        doc_set_list(&group, "versions", doc_list_sorted(doc_items(group, "versions"), compare_versions));
        doc_upsert(&all, "", "metadata.name", group);
    }
    DocList extended = { 0 };
    DOC_EACH (group, all, "") {
        doc_edit_each(&group, "versions", drop_priority);
        doc_list_add(&extended, group);
    }
    return extended;
}

DocList extensions_discover(ApiServer *server)
{
    return aggregator_extend_discovery(server->aggregator, (DocList){ 0 });
}

/* ---- Availability ---- */

static int fetch_resources(Extension *extension, Way *way, const Doc **ret, Error *err)
{
    const Doc *spec = doc_hold(doc_get(extension->api_service, "spec")), *list = NULL;
    const char *path = strf("/apis/%s/%s", doc_str(spec, "group"), doc_str(spec, "version"));
    if (find_way(extension, path, way, err) < 0)
        return -1;
    way->request.timeout = CHECK_TIMEOUT;
    add_own_headers(&way->request.headers);
    HttpResponse response;
    int result = http_fetch(way->client, &way->request, MAX_DISCOVERY, &response, err);
    if (result == 0 && response.status / 100 != 2)
        result =
            error_set(err, REASON_UNAVAILABLE, "bad status from %s: %d", way->request.url, response.status);
    if (result < 0 || json_parse(response.body, &list, err) < 0)
        return error_wrap(err, "failing or missing response from %s", way->request.url);
    *ret = aggregate_resources(spec, list);
    return 0;
}

/* Returns whether it is available, and its APIService says so. */
static bool extension_check(Extension *extension)
{
    SCRATCH_SCOPE;
    g_auto(Error) failure = { 0 };
    Way way;
    const Doc *resources = NULL;
    bool available = fetch_resources(extension, &way, &resources, &failure) == 0;
    if (fiber_cancelled())
        return false;
    doc_assign(&extension->resources, resources);
    const char *name = str_copy(meta_name(extension->api_service));
    return apiservice_set_available(extension->aggregator->server, name, available,
                                    available ? "Passed" : way.reason,
                                    available ? "all checks passed" : failure.message, NULL) == 0 &&
           available;
}

static void extension_forget_clients(Extension *extension)
{
    for (size_t i = 0; i < COUNT(extension->clients); i++)
        http_client_free(TAKE(extension->clients[i]));
}

static void extension_run(void *data)
{
    g_autofree Extension *extension = data;
    for (Duration delay = 0; !fiber_cancelled();) {
        if (extension->dirty)
            delay = 0;
        extension->dirty = false;
        delay = extension_check(extension)      ? CHECK_PERIOD
                : delay && delay < CHECK_PERIOD ? MIN(2 * delay, CHECK_PERIOD - 1)
                                                : FIRST_RETRY;
        if (!extension->dirty)
            cond_wait(&extension->wake, delay, NULL);
    }
    extension_forget_clients(extension);
    doc_unref(extension->api_service);
    doc_unref(extension->resources);
}

static void extension_wake(Extension *extension)
{
    extension->dirty = true;
    cond_broadcast(&extension->wake);
}

static void extension_stop(void *extension)
{
    fiber_cancel(((Extension *)extension)->fiber);
}

/* ---- Following the store ---- */

static void register_local(void *data)
{
    Aggregator *aggregator = data;
    for (Duration delay = REGISTER_DELAY; aggregator->registration_dirty && fiber_sleep(delay, NULL) == 0;) {
        SCRATCH_SCOPE;
        g_auto(Error) err = { 0 };
        aggregator->registration_dirty = false;
        bool failed = aggregator_register_local(aggregator->server, &err) < 0;
        if (failed)
            log_debug("register APIServices: %s", err.message);
        aggregator->registration_dirty |= failed;
        delay = failed ? MIN(2 * delay, CHECK_PERIOD) : REGISTER_DELAY;
    }
}

static void register_soon(Aggregator *aggregator)
{
    aggregator->registration_dirty = true;
    if (!aggregator->registrar.members.length)
        fiber_group_start(&aggregator->registrar, register_local, aggregator);
}

static void definition_changed(const Change *change, void *aggregator)
{
    if (!doc_same(change->old, change->object, "spec.versions"))
        register_soon(aggregator);
}

static void api_service_changed(const Change *change, void *data)
{
    Aggregator *aggregator = data;
    const Doc *service = change->object;
    const char *name = meta_name(service ? service : change->old);
    /* With its own group handed over, a mistaken APIService could never be removed. */
    if (!doc_has(service, "spec.service") ||
        str_in(doc_str(service, "spec.group"), "", res_apiservices.group)) {
        g_hash_table_remove(aggregator->extensions, name);
        if (!str_eq(doc_str(condition_find(service, "Available"), "reason"), "Local"))
            register_soon(aggregator);
        return;
    }
    Extension *extension = g_hash_table_lookup(aggregator->extensions, name);
    if (!extension) {
        extension = g_memdup2(&(Extension){ aggregator }, sizeof(Extension));
        extension->fiber = fiber_group_start(&aggregator->fibers, extension_run, extension);
        g_hash_table_insert(aggregator->extensions, g_strdup(name), extension);
    }
    if (!doc_same(extension->api_service, service, "spec")) {
        doc_assign(&extension->api_service, service);
        extension_forget_clients(extension);
        extension_wake(extension);
    }
}

/* A Service, or one of its EndpointSlices. */
static void service_changed(const Change *change, void *data)
{
    Aggregator *aggregator = data;
    const Doc *object = change->object ? change->object : change->old;
    GHashTableIter each;
    g_hash_table_iter_init(&each, aggregator->extensions);
    for (void *extension; g_hash_table_iter_next(&each, NULL, &extension);) {
        const Doc *reference = doc_get(((Extension *)extension)->api_service, "spec.service");
        if (doc_is(reference, "namespace", meta_namespace(object)) &&
            str_in(doc_str(reference, "name"), meta_name(object),
                   meta_label(object, "kubernetes.io/service-name")))
            extension_wake(extension);
    }
}

Aggregator *aggregator_new(ApiServer *server)
{
    Store *store = server->store;
    Aggregator *aggregator = g_new(Aggregator, 1);
    *aggregator =
        (Aggregator){ server,
                      str_table_new(extension_stop),
                      {
                          store_watch(store, &res_apiservices, api_service_changed, aggregator),
                          store_watch(store, &res_customresourcedefinitions, definition_changed, aggregator),
                          store_watch(store, &res_services, service_changed, aggregator),
                          store_watch(store, &res_endpointslices, service_changed, aggregator),
                      } };
    FOR_EACH (service, store_list(store, &res_apiservices, NULL))
        api_service_changed(&(Change){ .object = service }, aggregator);
    register_soon(aggregator);
    return aggregator;
}

void aggregator_free(Aggregator *aggregator)
{
    for (size_t i = 0; i < COUNT(aggregator->watches); i++)
        store_unwatch(aggregator->watches[i]);
    g_hash_table_remove_all(aggregator->extensions);
    fiber_group_stop(&aggregator->fibers);
    fiber_group_stop(&aggregator->registrar);
    g_hash_table_unref(aggregator->extensions);
    g_free(aggregator);
}
