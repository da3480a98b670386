/* Events for refused requests. The first is written at once; repeats are counted in memory and added twice a
 * second. An Event's name comes from its pod and message, so the store itself remembers which exist. */
#include "apiserver/denials.h"

#include "auth/token.h"
#include "base/group.h"
#include "doc/json.h"
#include "object/meta.h"

#define WRITE_PERIOD (500 * MILLISECOND)
#define MAX_PENDING 256
#define MAX_MESSAGE 1024
/* A pod chooses what it is refused, so it could make Events without end. */
#define MAX_NEW_PER_POD 25
#define NEW_EVENT_WINDOW (5 * MINUTE)

struct Denials {
    ApiServer *server;
    GHashTable *pending; /* an Event's key -> the Event, with the count to add */
    GHashTable *made;    /* a pod's uid -> how many Events it got in this window */
    Duration window_start;
    FiberGroup writer;
};

static int write_event(ApiServer *server, const Doc *event, Error *err)
{
    const Doc *old = store_get(server->store, &res_events, meta_namespace(event), meta_name(event));
    Request request = { VERB_CREATE, &res_events, .ns = meta_namespace(event), .body = event };
    if (old) {
        request.verb = VERB_PATCH;
        request.name = meta_name(old);
        request.body = doc_build("{count:%ld, lastTimestamp:%p}",
                                 MIN(doc_int(old, "count") + doc_int(event, "count"), INT32_MAX),
                                 doc_get(event, "lastTimestamp"));
    }
    return server_call(server, &request, NULL, err);
}

static void write_pending(void *data)
{
    Denials *denials = data;
    while (g_hash_table_size(denials->pending)) {
        SCRATCH_SCOPE;
        DocList events = { 0 };
        GHashTableIter each;
        g_hash_table_iter_init(&each, denials->pending);
        for (void *event; g_hash_table_iter_next(&each, NULL, &event); g_hash_table_iter_remove(&each))
            doc_list_add(&events, doc_hold(event));
        g_auto(Error) err = { 0 };
        FOR_EACH (event, events)
            if (write_event(denials->server, event, &err) < 0)
                log_debug("record a refused request: %s", err.message);
        if (fiber_sleep(WRITE_PERIOD, NULL) < 0)
            return;
    }
}

static bool may_have_another(Denials *denials, const Doc *pod)
{
    if (clock_monotonic() - denials->window_start > NEW_EVENT_WINDOW) {
        denials->window_start = clock_monotonic();
        g_hash_table_remove_all(denials->made);
    }
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(denials->made, meta_uid(pod)));
    if (count < MAX_NEW_PER_POD)
        g_hash_table_insert(denials->made, g_strdup(meta_uid(pod)), GUINT_TO_POINTER(count + 1));
    return count < MAX_NEW_PER_POD;
}

static const Doc *event_new(const Doc *pod, const char *message)
{
    /* A name that was cut may end in a dot or a dash, so no dot follows it. */
    char *stem = str_copy_n(meta_name(pod), MIN(strlen(meta_name(pod)), 200));
    uint64_t hash = doc_stable_hash(doc_build("[%s, %s]", meta_uid(pod), message));
    const Doc *event = object_new(&res_events, meta_namespace(pod),
                                  strf("%s%s%016" PRIx64, stem, strlen(stem) < 200 ? "." : "", hash));
    doc_overlay(
        &event, "",
        doc_build("{involvedObject:%p, type:'Warning', reason:'Forbidden', message:%s, firstTimestamp:%p,"
                  " source:{component:'kube-apiserver'}, reportingComponent:'kube-apiserver'}",
                  object_reference(pod), message, doc_of_time(clock_now())));
    return event;
}

static const Doc *pod_of(Store *store, const User *user)
{
    const char *ns, *account, *name = doc_str(doc_at(doc_member(user->extra, EXTRA_POD_NAME), 0), "");
    if (!*name || !service_account_split(user->name, &ns, &account))
        return NULL;
    const Doc *pod = store_get(store, &res_pods, ns, name);
    return pod && doc_contains(doc_member(user->extra, EXTRA_POD_UID), "", meta_uid(pod)) ? pod : NULL;
}

static void on_denial(const User *user, const Access *access, void *data)
{
    Denials *denials = data;
    Store *store = denials->server->store;
    const Doc *pod = pod_of(store, user);
    if (!pod)
        return;
    const char *message = strf("Service account %s %s", str_quote(doc_str(pod, "spec.serviceAccountName")),
                               access_denial_text(access));
    if (strlen(message) > MAX_MESSAGE)
        return;
    const Doc *fresh = event_new(pod, message),
              *event = g_hash_table_lookup(denials->pending, meta_key(fresh));
    if (!event && (g_hash_table_size(denials->pending) >= MAX_PENDING ||
                   (!store_get(store, &res_events, meta_namespace(fresh), meta_name(fresh)) &&
                    !may_have_another(denials, pod))))
        return;
    event = event ? event : fresh;
    doc_set_int(&event, "count", doc_int(event, "count") + 1);
    doc_set(&event, "lastTimestamp", doc_of_time(clock_now()));
    g_hash_table_insert(denials->pending, g_strdup(meta_key(event)), doc_keep(event));
    if (!denials->writer.members.length)
        fiber_group_start(&denials->writer, write_pending, denials);
}

Denials *denials_new(ApiServer *server)
{
    Denials *denials = g_new(Denials, 1);
    *denials = (Denials){ server, str_table_new(doc_release), str_table_new(NULL) };
    auth_on_denial(server->auth, on_denial, denials);
    return denials;
}

void denials_free(Denials *denials)
{
    auth_on_denial(denials->server->auth, NULL, NULL);
    fiber_group_stop(&denials->writer);
    g_hash_table_unref(denials->pending);
    g_hash_table_unref(denials->made);
    g_free(denials);
}
