/* Watches. One that keeps up costs a filter and a copy for each change, as the event is encoded once for
 * all who want it in the same form. Events that cannot go out at once (the first ones, those that need
 * converting, those for a client that is behind) wait as references in a bounded queue, which a fiber
 * empties. */
#include "apiserver/pipeline.h"
#include "apiserver/reply.h"
#include "apiserver/traffic.h"
#include "doc/json.h"
#include "schema/protobuf.h"

#define MAX_UNSENT (256 * KIB) /* beyond this, events wait in the queue */
#define MAX_BEHIND 20000       /* events, besides the first ones */
#define STALL_TIMEOUT (30 * SECOND)
#define BOOKMARK_PERIOD MINUTE
#define DEFAULT_TIMEOUT (30 * MINUTE)

struct ApiWatch {
    Filter filter;
    int64_t since;
    ChangeHandler *handler;
    void *data;
    StoreWatch *source;
};

typedef enum {
    EVENT_ADDED,
    EVENT_MODIFIED,
    EVENT_DELETED,
    EVENT_BOOKMARK,
    EVENT_ERROR
} EventType;
static const char *const event_names[] = { "ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR" };

typedef struct {
    EventType type;
    int64_t revision;
    const Doc *object; /* in its stored form */
} Event;

typedef struct {
    ApiServer *server;
    const Kind *kind;
    ApiWatch *watch; /* NULL once it is ending */
    HttpStream *stream;
    Format format;
    bool bookmarks, pumping, dropped;
    int64_t revision; /* the last that the client was told of */
    GQueue queue;
    size_t room;
    Share *share;
    Timer *timer;
    Duration deadline;
    GList link;
} HttpWatch;

/* ---- Filtered changes ---- */

static void pass_on(const Change *change, void *data)
{
    const ApiWatch *watch = data;
    Change seen = { change->revision };
    seen.old = filter_matches(&watch->filter, change->old) ? change->old : NULL;
    seen.object = filter_matches(&watch->filter, change->object) ? change->object : NULL;
    if ((seen.old || seen.object) && change->revision > watch->since)
        watch->handler(&seen, watch->data);
}

static ApiWatch *watch_new(Call *call, Filter filter, int64_t since, ChangeHandler *handler, void *data)
{
    ApiWatch *watch = g_new(ApiWatch, 1);
    *watch =
        (ApiWatch){ { filter.kind, doc_keep(filter.ns), doc_keep(filter.labels), doc_keep(filter.fields) },
                    since,
                    handler,
                    data };
    if (filter.kind->retain)
        filter.kind->retain(filter.kind);
    watch->source = store_watch(call->server->store, kind_storage(filter.kind), pass_on, watch);
    return watch;
}

static void announce_all(Call *call, const ApiWatch *watch)
{
    FOR_EACH (object, store_list(call->server->store, kind_storage(call->kind), call->request->ns))
        if (filter_matches(&watch->filter, object))
            watch->handler(&(Change){ meta_revision(object), NULL, object }, watch->data);
}

int apiserver_watch(ApiServer *server, Request *request, ChangeHandler *handler, void *data, ApiWatch **ret,
                    Error *err)
{
    Call call = { server, request };
    Filter filter;
    if (call_resolve(&call, err) < 0 || filter_parse(&call, &filter, err) < 0)
        return -1;
    ApiWatch *watch = watch_new(&call, filter, 0, handler, data);
    announce_all(&call, watch);
    *ret = watch;
    return 0;
}

void apiserver_unwatch(ApiWatch *watch)
{
    if (!watch)
        return;
    store_unwatch(watch->source);
    doc_unref((Doc *)watch->filter.ns);
    doc_unref((Doc *)watch->filter.labels);
    doc_unref((Doc *)watch->filter.fields);
    if (watch->filter.kind->release)
        watch->filter.kind->release(watch->filter.kind);
    g_free(watch);
}

/* ---- Encoding ---- */

/* The events encoded in this turn of the loop, by the low bits of their revision. */
static struct Encoded {
    int64_t revision;
    EventType type;
    const Doc *object;
    const Kind *kind;
    Format format;
    GString *bytes;
} recent[64];
static bool recent_in_use;

static void forget_recent(void *data)
{
    for (size_t i = 0; i < COUNT(recent); i++)
        if (recent[i].bytes)
            g_string_free(TAKE(recent[i].bytes), true);
    recent_in_use = false;
}

static bool same_format(Format a, Format b)
{
    return a.encoding == b.encoding && a.shape == b.shape && a.row_object == b.row_object && a.beta == b.beta;
}

static GString *encode(Format format, EventType type, const Doc *object)
{
    GString *out = g_string_sized_new(4000);
    if (format.encoding == ENCODING_PROTOBUF) {
        protobuf_write_event(out, event_names[type], object);
        return out;
    }
    json_write(g_string_append(out, str_cat("{\"type\":\"", event_names[type], "\",\"object\":")), object);
    return g_string_append(out, "}\n");
}

static int send_event(HttpWatch *w, Event event, Error *err)
{
    struct Encoded *slot = &recent[event.revision % COUNT(recent)];
    bool change = event.type <= EVENT_DELETED;
    if (!change || !slot->bytes || slot->revision != event.revision || slot->object != event.object ||
        slot->type != event.type || slot->kind != w->kind || !same_format(slot->format, w->format)) {
        const Doc *object =
            event.type == EVENT_DELETED ? store_stamp(event.object, event.revision) : event.object;
        if (change && kind_from_storage(w->kind, &object, err) < 0)
            return -1;
        GString *bytes =
            encode(w->format, event.type,
                   event.type == EVENT_ERROR ? object : format_shape(w->format, w->kind, object));
        if (slot->bytes)
            g_string_free(slot->bytes, true);
        *slot = (struct Encoded){ event.revision, event.type, event.object, w->kind, w->format, bytes };
        if (!recent_in_use)
            loop_defer(forget_recent, NULL);
        recent_in_use = true;
    }
    http_stream_write(w->stream, bytes_in(slot->bytes));
    return 0;
}

/* ---- Over HTTP ---- */

static void event_free(void *event)
{
    doc_unref((Doc *)((Event *)event)->object);
    g_free(event);
}

static void http_watch_free(HttpWatch *w)
{
    (w->dropped ? http_stream_abort : http_stream_end)(w->stream);
    g_queue_clear_full(&w->queue, event_free);
    if (w->kind->release)
        w->kind->release(w->kind);
    g_free(w);
}

/* Take no more changes, and end the reply once what is queued has gone out. */
static void finish(HttpWatch *w)
{
    if (w->watch) {
        g_clear_pointer(&w->watch, apiserver_unwatch);
        g_clear_pointer(&w->timer, timer_free);
        g_queue_unlink(&w->server->watches, &w->link);
        traffic_leave(w->share, LOAD_STREAM);
    }
    if (!w->pumping)
        http_watch_free(w);
}

static void drop(void *data)
{
    HttpWatch *w = data;
    w->dropped = true;
    finish(w);
}

static void pump(void *data)
{
    HttpWatch *w = data;
    bool failed = false;
    while (!w->dropped && !failed && w->queue.length) {
        SCRATCH_SCOPE;
        Event *event = scratch_defer(event_free, g_queue_pop_head(&w->queue));
        g_auto(Error) err = { 0 };
        if ((failed = send_event(w, *event, &err) < 0))
            send_event(w, (Event){ EVENT_ERROR, 0, status_from_error(&err) }, NULL);
        if (http_stream_backlog(w->stream) > MAX_UNSENT &&
            http_stream_drain(w->stream, STALL_TIMEOUT, NULL) < 0)
            w->dropped = true;
        fiber_pace();
    }
    w->pumping = false;
    w->room = MAX_BEHIND;
    if (w->dropped || failed || !w->watch)
        finish(w);
}

static void post(HttpWatch *w, Event event)
{
    w->revision = MAX(w->revision, event.revision);
    if (!w->pumping && !w->kind->from_storage && http_stream_backlog(w->stream) <= MAX_UNSENT) {
        send_event(w, event, NULL);
        return;
    }
    event.object = doc_keep(event.object);
    g_queue_push_tail(&w->queue, g_memdup2(&event, sizeof(event)));
    if (!w->pumping)
        fiber_start(pump, w);
    w->pumping = true;
    if (w->queue.length > w->room)
        drop(w);
}

static void on_change(const Change *change, void *w)
{
    EventType type = !change->old ? EVENT_ADDED : change->object ? EVENT_MODIFIED : EVENT_DELETED;
    post(w, (Event){ type, change->revision, change->object ? change->object : change->old });
}

static void post_bookmark(HttpWatch *w, bool ends_first_events)
{
    int64_t revision = store_revision(w->server->store);
    const Doc *bookmark = store_stamp(object_new(w->kind->resource, NULL, NULL), revision);
    if (ends_first_events)
        meta_set_annotation(&bookmark, "k8s.io/initial-events-end", "true");
    post(w, (Event){ EVENT_BOOKMARK, revision, bookmark });
}

static void set_timer(HttpWatch *w)
{
    timer_start(w->timer, MIN(w->deadline - clock_monotonic(), w->bookmarks ? BOOKMARK_PERIOD : FOREVER));
}

static void on_timer(void *data)
{
    HttpWatch *w = data;
    if (w->bookmarks && !w->pumping && w->revision < store_revision(w->server->store))
        post_bookmark(w, false);
    if (clock_monotonic() < w->deadline)
        set_timer(w);
    else
        finish(w);
}

void watches_end(ApiServer *server, bool all)
{
    for (GList *link = server->watches.head, *next; link; link = next) {
        HttpWatch *w = link->data;
        const Resource *resource = w->kind->resource;
        next = link->next;
        if (all || registry_find(resource->group, resource->version, resource->plural) != w->kind)
            finish(w);
    }
}

static int check_options(const Call *call, const char *send_initial, Error *err)
{
    const char *match = call->request->resource_version_match;
    if (send_initial && !str_eq(match, "NotOlderThan"))
        return error_bad_option(err, "ListOptions", "resourceVersionMatch",
                                "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan");
    if (!send_initial && !str_empty(match))
        return error_bad_option(
            err, "ListOptions", "resourceVersionMatch",
            "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided");
    return 0;
}

static HttpWatch *http_watch_new(Call *call, Format format, Filter filter, int64_t since)
{
    int64_t seconds = 0;
    str_to_int(http_param(call->exchange, "timeoutSeconds"), &seconds);
    /* Spread out, so that clients which came together do not all come back together. */
    Duration timeout =
        seconds > 0 ? duration_seconds(seconds) : (Duration)(DEFAULT_TIMEOUT * g_random_double_range(1, 2));
    reply_warnings(call);
    const char *type =
        format.encoding == ENCODING_PROTOBUF ? PROTOBUF_CONTENT_TYPE ";stream=watch" : "application/json";

    HttpWatch *w = g_new(HttpWatch, 1);
    *w = (HttpWatch){
        call->server,
        call->kind,
        watch_new(call, filter, since, on_change, w),
        http_stream_begin(call->exchange, 200, type),
        format,
        .bookmarks = option_true(http_param(call->exchange, "allowWatchBookmarks")),
        .revision = since,
        .room = SIZE_MAX,
        .timer = timer_new(on_timer, w),
        .deadline = clock_monotonic() + timeout,
        .link = { w },
    };
    if (w->kind->retain)
        w->kind->retain(w->kind);
    g_queue_push_tail_link(&call->server->watches, &w->link);
    http_stream_on_close(w->stream, drop, w);
    set_timer(w);
    return w;
}

int call_watch(Call *call, Error *err)
{
    Store *store = call->server->store;
    const char *send_initial = http_param(call->exchange, "sendInitialEvents");
    Format format;
    Filter filter;
    int64_t since;
    if (check_options(call, send_initial, err) < 0 || call_format(call, &format, err) < 0 ||
        filter_parse(call, &filter, err) < 0 || store_catch_up(store, err) < 0 ||
        call_revision(call, option_true(send_initial), &since, err) < 0)
        return -1;

    Share *share = traffic_enter(call->server->traffic, call->request->user, LOAD_STREAM, err);
    if (!share)
        return -1;

    /* Nothing waits from here on, so no change falls between the first events and the live ones. */
    HttpWatch *w = http_watch_new(call, format, filter, since);
    w->share = share;
    g_auto(Error) expired = { 0 };
    if (send_initial ? option_true(send_initial) : since == 0) {
        announce_all(call, w->watch);
        if (send_initial && w->bookmarks)
            post_bookmark(w, true);
    } else if (since &&
               store_replay(store, kind_storage(call->kind), since, pass_on, w->watch, &expired) < 0) {
        post(w, (Event){ EVENT_ERROR, 0, status_from_error(&expired) });
        finish(w);
        return 0;
    }
    w->room = w->queue.length + MAX_BEHIND;
    return 0;
}
