/* Follows pods and nodes, and keeps the line of pods that want a node. One fiber decides for them in order
 * of priority, and assumes each choice in the cache at once. A work queue then does the writing, many pods at
 * a time: the binding, or the report that no node would do.
 *
 * A pod that was refused is tried again only after a change of the kind that it awaits, and not before its
 * back-off has passed. */
#include "scheduler/scheduler.h"

#include "client/evict.h"
#include "client/queue.h"
#include "object/pod.h"
#include "object/volume.h"
#include "scheduler/decision.h"

#define SCHEDULER_NAME "default-scheduler"
#define WRITERS 256
#define FIRST_BACKOFF (5 * MILLISECOND)
#define MAX_BACKOFF (10 * SECOND)
/* Many refusals last only until a claim or a node shows up a moment later, and are not worth two writes. */
#define REPORT_DELAY (200 * MILLISECOND)
#define VOLUME_PATIENCE (10 * MINUTE)

struct Scheduler {
    Client client;
    Cache cache;
    GSequence *line;
    GHashTable *waiting; /* the set of pods in POD_WAITING */
    unsigned awaited;    /* at least all that they await */
    unsigned happened;   /* since they were last reviewed */
    Timer *review;
    Queue *decider, *writer;
    uint64_t tickets;
    size_t cursor;
};

/* ---- The line ---- */

static int compare_turns(const void *left, const void *right, void *data)
{
    const PodInfo *a = left, *b = right;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return (a->ticket > b->ticket) - (a->ticket < b->ticket);
}

static int compare_entries(const void *left, const void *right)
{
    return compare_turns(*(void *const *)left, *(void *const *)right, NULL);
}

static void set_state(Scheduler *s, PodInfo *info, PodState state)
{
    if (info->state == POD_QUEUED)
        g_sequence_remove(TAKE(info->place));
    else if (info->state == POD_WAITING)
        g_hash_table_remove(s->waiting, info);
    info->state = state;
    if (state == POD_QUEUED) {
        info->ticket = s->tickets++;
        info->place = g_sequence_insert_sorted(s->line, info, compare_turns, NULL);
        if (s->decider)
            queue_add(s->decider, "line");
    } else if (state == POD_WAITING) {
        g_hash_table_add(s->waiting, info);
    }
}

static void announce(Scheduler *s, unsigned change)
{
    s->happened |= change & s->awaited;
    if (s->happened)
        timer_start_by(s->review, 0);
}

static void review_waiting(void *data)
{
    Scheduler *s = data;
    g_autoptr(GPtrArray) ready = g_ptr_array_new();
    Duration now = clock_monotonic(), next = FOREVER;
    s->awaited = 0;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, s->waiting);
    for (void *each; g_hash_table_iter_next(&iter, &each, NULL);) {
        PodInfo *info = each;
        info->stirred |= (info->awaits & s->happened) != 0;
        if (!info->stirred)
            s->awaited |= info->awaits;
        else if (info->due <= now)
            g_ptr_array_add(ready, info);
        else
            next = MIN(next, info->due);
    }
    s->happened = 0;
    g_ptr_array_sort(ready, compare_entries);
    for (size_t i = 0; i < ready->len; i++)
        set_state(s, ready->pdata[i], POD_QUEUED);
    if (next != FOREVER)
        timer_start_by(s->review, MAX(next - now, FIRST_BACKOFF));
}

static void set_waiting(Scheduler *s, PodInfo *info, unsigned awaits)
{
    set_state(s, info, POD_WAITING);
    Duration backoff = MIN(FIRST_BACKOFF << MIN(info->attempts, 16), MAX_BACKOFF);
    info->attempts++;
    info->due = clock_monotonic() + backoff;
    info->awaits = awaits;
    info->stirred = false;
    s->awaited |= awaits;
}

/* ---- Deciding ---- */

static void nominate(Scheduler *s, PodInfo *info, NodeInfo *node)
{
    if (info->nominated && info->nominated != node)
        announce(s, AWAITS_DEPARTURE);
    cache_nominate(info, node);
}

static void decide_for(Scheduler *s, PodInfo *info)
{
    Outcome outcome = decide(&s->client, &s->cache, info, &s->cursor);
    nominate(s, info, outcome.nominee);
    if (outcome.node) {
        set_state(s, info, POD_ASSUMED);
        cache_place(&s->cache, info, outcome.node);
        doc_assign(&info->failure, NULL);
        info->provisioning = false;
        info->due = clock_monotonic() + VOLUME_PATIENCE;
        announce(s, AWAITS_ARRIVAL);
        queue_add(s->writer, info->key);
        return;
    }
    set_waiting(s, info, outcome.awaits);
    doc_assign(&info->failure, doc_build("{reason:'Unschedulable', message:%s, victims:%p}", outcome.message,
                                         doc_of_list(outcome.victims)));
    if (outcome.victims.len)
        queue_add(s->writer, info->key);
    else
        queue_add_after(s->writer, info->key, REPORT_DELAY);
}

static int serve_line(Reconcile *rc, Error *err)
{
    Scheduler *s = rc->data;
    while (!g_sequence_is_empty(s->line) && !fiber_cancelled()) {
        SCRATCH_SCOPE;
        decide_for(s, g_sequence_get(g_sequence_get_begin_iter(s->line)));
        fiber_pace();
    }
    return 0;
}

/* ---- Writing ---- */

/* The pod's entry, looked up again after a wait. */
static PodInfo *entry_of(Scheduler *s, const Doc *pod)
{
    PodInfo *info = g_hash_table_lookup(s->cache.pods, meta_key(pod));
    return info && str_eq(meta_uid(info->pod), meta_uid(pod)) ? info : NULL;
}

static void retry_later(Scheduler *s, PodInfo *info)
{
    info->stirred = true;
    timer_start_by(s->review, 0);
}

/* Returns 1 once the binding is written, and 0 while volumes are awaited. */
static int bind_pod(Reconcile *rc, PodInfo *info, Error *err)
{
    const Doc *pod = doc_hold(info->pod), *node = doc_hold(info->node->node);
    bool asked = info->provisioning;
    Duration patience = info->due - clock_monotonic();
    info->provisioning = true;
    if (!node)
        return error_set(err, REASON_CONFLICT, "its node is gone");

    int bound = volumes_bind(rc->client, pod, node, asked, err);
    if (bound == 0 && patience <= 0)
        bound = error_set(err, REASON_TIMEOUT, "context deadline exceeded");
    if (bound < 0)
        return error_wrap(err, "running PreBind plugin \"VolumeBinding\": binding volumes");
    if (bound == 0) {
        queue_add_after(rc->queue, rc->key, patience);
        return 0;
    }

    const Doc *binding =
        doc_build("{apiVersion:'v1', kind:'Binding', metadata:{namespace:%s, name:%s, uid:%s},"
                  "target:{kind:'Node', name:%s}}",
                  meta_namespace(pod), meta_name(pod), meta_uid(pod), meta_name(node));
    if (client_post(rc->client, &res_pods, pod, "binding", binding, NULL, err) < 0)
        return error_wrap(err, "running Bind plugin \"DefaultBinder\"");
    event_normal(rc->client, pod, "Scheduled", "Successfully assigned %s to %s", rc->key, meta_name(node));
    return 1;
}

static void write_binding(Reconcile *rc, PodInfo *info)
{
    Scheduler *s = rc->data;
    const Doc *pod = doc_hold(info->pod);
    g_auto(Error) err = { 0 };
    int result = bind_pod(rc, info, &err);
    info = entry_of(s, pod);
    if (!info || info->state != POD_ASSUMED || result == 0)
        return;
    if (result > 0) {
        set_state(s, info, POD_BOUND);
        return;
    }
    cache_place(&s->cache, info, NULL);
    announce(s, AWAITS_DEPARTURE);
    set_waiting(s, info, 0);
    retry_later(s, info);
    if (err.reason != REASON_CONFLICT) { /* which only means that we acted on old news */
        doc_assign(&info->failure, doc_build("{reason:'SchedulerError', message:%s}", err.message));
        queue_add(rc->queue, rc->key);
    }
}

static int evict(const Client *client, const Doc *victim, const Doc *pod, const char *node, Error *err)
{
    if (meta_deleting(victim))
        return 0;
    if (pod_disrupt(client, victim, "PreemptionByScheduler",
                    SCHEDULER_NAME ": preempting to accommodate a higher priority pod", NULL, err) < 0)
        return -1;
    event_normal(client, victim, "Preempted", "Preempted by pod %s on node %s", meta_uid(pod), node);
    return 0;
}

static int write_failure(Reconcile *rc, PodInfo *info, Error *err)
{
    const Doc *pod = doc_hold(info->pod), *failure = doc_hold(info->failure), *reported = pod;
    const char *nominee = info->nominated ? str_copy(info->nominated->name) : NULL;
    doc_set(&reported, "status.nominatedNodeName", doc_of_str(nominee));
    const Doc *old = condition_find(pod, "PodScheduled");
    if (!doc_same(old, failure, "reason") || !doc_same(old, failure, "message"))
        condition_set(
            &reported,
            doc_build("{type:'PodScheduled', status:'False', reason:%s, message:%s, observedGeneration:%p}",
                      doc_str(failure, "reason"), doc_str(failure, "message"),
                      doc_get(pod, "metadata.generation")));
    if (client_update_status(rc->client, &res_pods, pod, reported, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    DOC_EACH (victim, failure, "victims")
        if (nominee && evict(rc->client, victim, pod, nominee, err) < 0)
            return error_wrap(err, "preempt %s", meta_key(victim));
    event_warning(rc->client, pod, "FailedScheduling", "%s", doc_str(failure, "message"));

    info = entry_of(rc->data, pod);
    if (info && info->failure == failure)
        doc_assign(&info->failure, NULL);
    return 0;
}

static int write_outcome(Reconcile *rc, Error *err)
{
    Scheduler *s = rc->data;
    PodInfo *info = g_hash_table_lookup(s->cache.pods, rc->key);
    if (info && info->state == POD_ASSUMED)
        write_binding(rc, info);
    else if (info && info->state != POD_BOUND && info->failure)
        return write_failure(rc, info, err);
    return 0;
}

/* ---- Following the cluster ---- */

static bool concerns_us(const Doc *pod)
{
    if (!pod || pod_is_terminal(pod))
        return false;
    return doc_len(pod, "spec.nodeName") || (doc_is(pod, "spec.schedulerName", SCHEDULER_NAME) &&
                                             !meta_deleting(pod) && !doc_len(pod, "spec.schedulingGates"));
}

static void pod_changed(const Doc *old, const Doc *pod, void *data)
{
    Scheduler *s = data;
    PodInfo *info = g_hash_table_lookup(s->cache.pods, meta_key(pod ? pod : old));
    if (info && (!concerns_us(pod) || !doc_same(info->pod, pod, "metadata.uid"))) {
        announce(s, info->node || info->nominated ? AWAITS_DEPARTURE : 0);
        set_state(s, info, POD_IDLE);
        cache_remove_pod(&s->cache, TAKE(info));
    }
    if (!concerns_us(pod))
        return;

    bool reconsider = !info || !doc_same(info->pod, pod, "spec");
    bool changed = info && cache_update_pod(&s->cache, info, pod);
    info = info ? info : cache_add_pod(&s->cache, pod);
    const char *node_name = doc_str(pod, "spec.nodeName");
    if (*node_name) {
        NodeInfo *node = cache_node(&s->cache, node_name);
        if (changed || info->node != node)
            announce(s, AWAITS_ARRIVAL | (info->node ? AWAITS_DEPARTURE : 0));
        nominate(s, info, NULL);
        set_state(s, info, POD_BOUND);
        cache_place(&s->cache, info, node);
    } else if ((reconsider || changed) && (info->state == POD_IDLE || info->state == POD_WAITING)) {
        set_state(s, info, POD_QUEUED);
    }
}

static void node_changed(const Doc *old, const Doc *node, void *data)
{
    Scheduler *s = data;
    cache_set_node(&s->cache, meta_name(node ? node : old), node);
    if (!old || !node || !doc_same(old, node, "spec") || !doc_same(old, node, "metadata.labels") ||
        !doc_same(old, node, "status.allocatable"))
        announce(s, AWAITS_NODE);
}

/* A claim concerns only the pods that use it. */
static void claim_changed(const Doc *old, const Doc *claim, void *data)
{
    Scheduler *s = data;
    FOR_EACH (pod, informer_lookup(informer_for(&s->client, &res_pods), pod_claim_keys,
                                   meta_key(claim ? claim : old))) {
        PodInfo *info = entry_of(s, pod);
        if (info && info->state == POD_ASSUMED)
            queue_add(s->writer, info->key);
        else if (info && info->state == POD_WAITING)
            retry_later(s, info);
    }
}

static void storage_changed(const Doc *old, const Doc *object, void *data)
{
    announce(data, AWAITS_STORAGE);
}

/* Affinity terms select namespaces by label. */
static void namespace_changed(const Doc *old, const Doc *ns, void *data)
{
    if (old && ns && !doc_same(old, ns, "metadata.labels"))
        announce(data, AWAITS_ARRIVAL | AWAITS_DEPARTURE);
}

static const struct {
    const Resource *resource;
    InformerHandler *handler;
} watches[] = {
    { &res_nodes, node_changed },
    { &res_pods, pod_changed },
    { &res_persistentvolumeclaims, claim_changed },
    { &res_persistentvolumes, storage_changed },
    { &res_storageclasses, storage_changed },
    { &res_namespaces, namespace_changed },
};

Scheduler *scheduler_start(Connection *connection)
{
    Scheduler *s = g_new0(Scheduler, 1);
    s->client = (Client){ connection, .manager = "kube-scheduler", .component = SCHEDULER_NAME };
    cache_init(&s->cache);
    s->line = g_sequence_new(NULL);
    s->waiting = g_hash_table_new(NULL, NULL);
    s->review = timer_new(review_waiting, s);
    s->decider = queue_new(&s->client, 1, serve_line, s);
    s->writer = queue_new(&s->client, WRITERS, write_outcome, s);
    informer_for(&s->client, &res_poddisruptionbudgets);
    for (size_t i = 0; i < COUNT(watches); i++)
        informer_subscribe(informer_for(&s->client, watches[i].resource), watches[i].handler, s);
    return s;
}

void scheduler_stop(Scheduler *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < COUNT(watches); i++)
        informer_unsubscribe(informer_for(&s->client, watches[i].resource), watches[i].handler, s);
    queue_free(TAKE(s->decider));
    queue_free(s->writer);
    timer_free(s->review);
    g_hash_table_unref(s->waiting);
    g_sequence_free(s->line);
    cache_clear(&s->cache);
    g_free(s);
}
