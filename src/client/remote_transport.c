/* The transport over HTTPS. An informer is fed by a fiber that lists, then watches from that revision, and
 * resumes the watch whenever it ends; it lists again only when the server has forgotten the revision. */
#include "client/remote_internal.h"

#include "doc/json.h"
#include "net/buffer.h"
#include "net/url.h"
#include "object/status.h"

#define PAGE_SIZE 500
#define WATCH_SECONDS 300
#define MAX_EVENT (64 * MIB)
#define FIRST_RETRY (50 * MILLISECOND)
#define LAST_RETRY (5 * SECOND)
#define DISCOVERY_TYPE "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

/* Owned by its fiber. Once that is cancelled, the informer is gone. */
typedef struct {
    Remote *remote;
    Resource *resource;
    char *field_selector;
    Informer *informer;
    int64_t revision; /* 0: there is nothing to resume from */
    Fiber *fiber;
} RemoteWatch;

/* ---- Calls ---- */

static void add_segment(GString *url, const char *text)
{
    if (!str_empty(text))
        g_string_append_printf(url, "/%s", url_escape(text));
}

static GString *request_url(const Request *request)
{
    const Resource *resource = request->resource;
    GString *url = g_string_append(scratch_buffer(), *resource->group ? "/apis" : "/api");
    add_segment(url, resource->group);
    add_segment(url, resource->version);
    if (resource->namespaced && !str_empty(request->ns)) {
        add_segment(url, "namespaces");
        add_segment(url, request->ns);
    }
    add_segment(url, resource->plural);
    if (request->verb != VERB_CREATE || !str_empty(request->subresource))
        add_segment(url, request->name);
    add_segment(url, request->subresource);

    bool writes = request->verb == VERB_CREATE || request->verb == VERB_UPDATE || request->verb == VERB_PATCH;
    const char *const options[][2] = {
        { "dryRun", request->dry_run ? "All" : NULL },
        { "force", request->force ? "true" : NULL },
        { "fieldManager", writes ? request->field_manager : NULL },
        { "fieldValidation", request->field_validation },
        { "labelSelector", request->label_selector },
        { "fieldSelector", request->field_selector },
        { "resourceVersion", request->resource_version },
        { "resourceVersionMatch", request->resource_version_match },
        { "continue", request->continue_token },
        { "limit", request->limit ? str_from_int(request->limit) : NULL },
    };
    g_string_append_c(url, '?');
    for (size_t i = 0; i < COUNT(options); i++)
        query_add(url, options[i][0], str_or(options[i][1], NULL));
    return url;
}

/* Built-in items come without their type. */
static void type_items(const Resource *resource, const Doc **list)
{
    const Doc *type = doc_build("{apiVersion:%s, kind:%s}", resource_api_version(resource), resource->kind);
    DocList items = { 0 };
    DOC_EACH (item, *list, "items") {
        if (!doc_has(item, "kind"))
            doc_overlay(&item, "", type);
        doc_list_add(&items, item);
    }
    doc_set(list, "items", doc_of_list(items));
}

static int remote_call(void *remote, Request *request, const Doc **ret, Error *err)
{
    static const char *const methods[VERB_COUNT] = {
        [VERB_CREATE] = "POST",
        [VERB_UPDATE] = "PUT",
        [VERB_PATCH] = "PATCH",
        [VERB_DELETE] = "DELETE",
        [VERB_DELETE_COLLECTION] = "DELETE",
    };
    /* Without its name, a request for one object would be taken for one about them all. */
    if (str_empty(request->name) && (request->verb == VERB_GET || request->verb == VERB_DELETE))
        return error_set(err, REASON_BAD_REQUEST, "resource name may not be empty");
    HttpRequest http = { methods[request->verb], request_url(request)->str, .timeout = REMOTE_TIMEOUT };
    if (request->body) {
        http.body = bytes_of(json_text(request->body));
        http_headers_add(&http.headers, "content-type",
                         request->verb == VERB_PATCH ? patch_content_type(request->patch_type)
                                                     : "application/json");
    }
    const Doc *result;
    if (remote_fetch_json(remote, &http, &result, err) < 0)
        return -1;
    if (request->verb == VERB_LIST)
        type_items(request->resource, &result);
    if (ret)
        *ret = result;
    return 0;
}

/* Versions come in the order of preference. */
void resources_add_group(ResourceList *list, const Doc *group)
{
    StrList seen = { 0 };
    DOC_EACH (version, group, "versions")
        DOC_EACH (entry, version, "resources") {
            const char *plural = doc_str(entry, "resource");
            if (str_list_has(seen, plural) || !doc_contains(entry, "verbs", "list") ||
                !doc_contains(entry, "verbs", "watch") || !doc_contains(entry, "verbs", "delete"))
                continue;
            str_list_add(&seen, plural);
            Resource *resource = scratch_new(Resource, 1);
            *resource =
                (Resource){ meta_name(group), doc_str(version, "version"), plural,
                            doc_str(entry, "responseKind.kind"), doc_is(entry, "scope", "Namespaced") };
            if (resource_equal(resource, &res_events_v1)) /* the core group's Events again */
                continue;
            list->items = scratch_reserve(list->items, list->len, &list->cap, sizeof(Resource *));
            list->items[list->len++] = resource;
        }
}

static int remote_discover(void *remote, ResourceList *ret, Error *err)
{
    ResourceList list = { 0 };
    STR_EACH (path, str_list_of(STRINGS("/api", "/apis"))) {
        HttpRequest request = { .url = path, .timeout = REMOTE_TIMEOUT };
        http_headers_add(&request.headers, "accept", DISCOVERY_TYPE);
        const Doc *groups;
        if (remote_fetch_json(remote, &request, &groups, err) < 0)
            return error_wrap(err, "aggregated discovery");
        DOC_EACH (group, groups, "items")
            resources_add_group(&list, group);
    }
    *ret = list;
    return 0;
}

/* ---- Watches ---- */

static int error_stopped(Error *err)
{
    return error_set(err, REASON_CANCELLED, "the watch was stopped");
}

/* A selector that opens with a namespace is asked there, where a narrower right is enough. */
static Request watch_request(const RemoteWatch *watch, Verb verb)
{
    const char *ns, *rest;
    str_cut(str_or(str_after(watch->field_selector, "metadata.namespace="), ""), ",", &ns, &rest);
    return (Request){ verb, watch->resource, .ns = ns, .field_selector = watch->field_selector };
}

static int list_all(RemoteWatch *watch, Error *err)
{
    SCRATCH_SCOPE;
    Request request = watch_request(watch, VERB_LIST);
    request.limit = PAGE_SIZE;
    DocList objects = { 0 };
    const Doc *page;
    do {
        if (remote_call(watch->remote, &request, &page, err) < 0)
            return -1;
        doc_list_extend(&objects, doc_items(page, "items"));
        request.continue_token = doc_str(page, "metadata.continue");
    } while (*request.continue_token);
    if (fiber_cancelled())
        return error_stopped(err);
    watch->revision = meta_revision(page);
    informer_replace(watch->informer, objects, watch->revision);
    return 0;
}

static int deliver(RemoteWatch *watch, Bytes line, Error *err)
{
    SCRATCH_SCOPE;
    const Doc *event;
    if (fiber_cancelled())
        return error_stopped(err);
    if (json_parse(line, &event, err) < 0)
        return -1;
    const Doc *object = doc_get(event, "object");
    if (doc_is(event, "type", "ERROR"))
        return error_from_status(err, object);
    watch->revision = meta_revision(object);
    if (!doc_is(event, "type", "BOOKMARK"))
        informer_deliver(watch->informer, object, doc_is(event, "type", "DELETED"), watch->revision);
    return 0;
}

/* Events are lines. `partial` holds the start of one that is not yet whole. */
static int deliver_piece(RemoteWatch *watch, Buffer *partial, Bytes piece, Error *err)
{
    for (const char *end; (end = memchr(piece.data, '\n', piece.len));) {
        size_t len = end + 1 - piece.data;
        buffer_append(partial, (Bytes){ piece.data, len });
        if (deliver(watch, buffer_peek(partial, SIZE_MAX), err) < 0)
            return -1;
        buffer_clear(partial);
        piece = (Bytes){ end + 1, piece.len - len };
    }
    buffer_append(partial, piece);
    return buffer_len(partial) > MAX_EVENT ? error_set(err, REASON_TOO_LARGE, "an event is too large") : 0;
}

static int follow(RemoteWatch *watch, Error *err)
{
    int seconds = g_random_int_range(WATCH_SECONDS, 2 * WATCH_SECONDS);
    Request request = watch_request(watch, VERB_WATCH);
    request.resource_version = str_from_int(watch->revision);
    GString *url = request_url(&request);
    g_string_append_printf(url, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", seconds);
    HttpResponse response;
    if (remote_open(watch->remote, &(HttpRequest){ .url = url->str, .timeout = REMOTE_TIMEOUT }, &response,
                    err) < 0)
        return -1;
    g_auto(Buffer) partial = { 0 };
    for (Bytes piece; http_read(&response, seconds * SECOND + REMOTE_TIMEOUT, &piece, err) == 0;) {
        if (!piece.len)
            return 0;
        if (deliver_piece(watch, &partial, piece, err) < 0)
            break;
    }
    return -1;
}

static void watch_run(void *data)
{
    g_autofree RemoteWatch *watch = data;
    for (Duration delay = FIRST_RETRY; !fiber_cancelled(); delay = MIN(2 * delay, LAST_RETRY)) {
        SCRATCH_SCOPE;
        g_auto(Error) err = { 0 };
        Duration start = clock_monotonic();
        if (watch->revision || list_all(watch, &err) == 0)
            follow(watch, &err);
        /* A timeout may also mean that the server, restored from a backup, has not reached our revision. */
        if (err.reason == REASON_EXPIRED || err.reason == REASON_GONE || err.reason == REASON_TIMEOUT)
            watch->revision = 0;
        if (err.message && !fiber_cancelled() && (delay == LAST_RETRY || log_debugging()))
            log_write(delay == LAST_RETRY ? LEVEL_WARN : LEVEL_DEBUG, "watch %s: %s",
                      resource_name(watch->resource), err.message);
        if (clock_monotonic() - start > 2 * LAST_RETRY)
            delay = FIRST_RETRY;
        fiber_sleep((Duration)((double)delay * g_random_double_range(0.5, 1)), NULL);
    }
    remote_free(watch->remote);
    g_free(watch->resource);
    g_free(watch->field_selector);
}

static void *remote_watch(void *remote, const Resource *resource, const char *field_selector,
                          Informer *informer)
{
    RemoteWatch *watch = g_new(RemoteWatch, 1);
    *watch = (RemoteWatch){ remote_ref(remote), resource_copy(resource), g_strdup(field_selector), informer };
    watch->fiber = fiber_start(watch_run, watch);
    return watch;
}

static void remote_unwatch(void *watch)
{
    fiber_cancel(((RemoteWatch *)watch)->fiber);
}

static void remote_release(void *remote)
{
    remote_free(remote);
}

const Transport remote_transport = { remote_call, remote_discover, remote_watch, remote_unwatch,
                                     remote_release };

Connection *connection_new_remote(Remote *remote)
{
    return connection_new(&remote_transport, remote);
}
