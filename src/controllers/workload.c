/* Ownership is written with an update, so of two controllers that want one orphan only one gets it. */
#include "controllers/workload.h"

#include "doc/json.h"

#define FIRST_BATCH 8
#define BATCH_GROWTH 8
#define MAX_NAME 253

void meta_remove_owner(const Doc **object, const char *uid)
{
    DocList others = { 0 };
    DOC_EACH (owner, *object, "metadata.ownerReferences")
        if (!doc_is(owner, "uid", uid))
            doc_list_add(&others, owner);
    doc_set_list(object, "metadata.ownerReferences", others);
}

typedef struct {
    const Doc *owner;
    const Resource *resource;
    DocList *claimed;
} Claim;

static int release(Reconcile *rc, const Doc *old, const void *data, Error *err)
{
    const Claim *claim = data;
    const Doc *object = old;
    meta_remove_owner(&object, meta_uid(claim->owner));
    return update_if_changed(rc, claim->resource, old, object, err);
}

static int adopt(Reconcile *rc, const Doc *object, const void *data, Error *err)
{
    const Claim *claim = data;
    doc_upsert(&object, "metadata.ownerReferences", "uid", owner_reference(claim->owner));
    if (client_update(rc->client, claim->resource, object, &object, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    doc_list_add(claim->claimed, object);
    return 0;
}

/* An owner that the cache still shows may have just orphaned these very objects. */
static int check_still_there(Reconcile *rc, const Doc *owner, Error *err)
{
    const Controller *c = rc->data;
    const Doc *live;
    if (client_get(rc->client, c->type->resource, meta_namespace(owner), meta_name(owner), &live, err) < 0)
        return -1;
    if (!str_eq(meta_uid(live), meta_uid(owner)) || meta_deleting(live))
        return error_set(err, REASON_CONFLICT, "%s has just been deleted", rc->key);
    return 0;
}

int claim_objects(Reconcile *rc, const Doc *owner, const Resource *resource, FitsFn *fits, DocList *ret,
                  Error *err)
{
    const Doc *selector = selector_of(owner);
    DocList claimed = { 0 }, strays = { 0 }, orphans = { 0 };
    FOR_EACH (object, cached_controlled(rc->client, resource, owner)) {
        bool belongs = selector_matches(selector, meta_labels(object)) && (!fits || fits(owner, object));
        doc_list_add(belongs ? &claimed : &strays, object);
    }
    if (!meta_deleting(owner)) {
        FOR_EACH (object, cached_orphans(rc->client, resource, meta_namespace(owner), selector))
            if (!meta_deleting(object) && (!fits || fits(owner, object)))
                doc_list_add(&orphans, object);
        Claim claim = { owner, resource, &claimed };
        if (reconcile_each(rc, strays, release, &claim, err) < 0 ||
            (orphans.len && check_still_there(rc, owner, err) < 0) ||
            reconcile_each(rc, orphans, adopt, &claim, err) < 0)
            return error_wrap(err, "claim %s", resource->plural);
    }
    *ret = claimed;
    return 0;
}

const Doc *pod_from_template(const Doc *owner, const Doc *template)
{
    const char *name = meta_name(owner);
    return doc_build("{apiVersion:'v1', kind:'Pod', spec:%p, metadata:{namespace:%s, generateName:%s,"
                     "labels:%p, annotations:%p, finalizers:%p, ownerReferences:[%p]}}",
                     doc_get(template, "spec"), meta_namespace(owner),
                     strlen(name) < MAX_NAME ? str_cat(name, "-") : name, meta_labels(template),
                     doc_get(template, "metadata.annotations"), doc_get(template, "metadata.finalizers"),
                     owner_reference(owner));
}

static int create_pod(Reconcile *rc, const Doc *pod, const void *owner, Error *err)
{
    if (client_create(rc->client, &res_pods, pod, &pod, err) == 0) {
        event_normal(rc->client, owner, "SuccessfulCreate", "Created pod: %s", meta_name(pod));
        return 0;
    }
    if (!error_is_terminating(err) && err->reason != REASON_CANCELLED)
        event_warning(rc->client, owner, "FailedCreate", "Error creating: %s", err->message);
    return -1;
}

int pods_create(Reconcile *rc, const Doc *owner, DocList pods, Error *err)
{
    for (size_t done = 0, batch = FIRST_BATCH; done < pods.len; done += batch, batch *= BATCH_GROWTH) {
        DocList part = { pods.items + done, MIN(batch, pods.len - done) };
        if (reconcile_each(rc, part, create_pod, owner, err) < 0)
            return error_is_terminating(err) ? error_ignore(err, err->reason) : -1;
    }
    return 0;
}

static int delete_pod(Reconcile *rc, const Doc *pod, const void *owner, Error *err)
{
    if (client_delete(rc->client, &res_pods, pod, NULL, err) < 0) {
        event_warning(rc->client, owner, "FailedDelete", "Error deleting: %s", err->message);
        return -1;
    }
    event_normal(rc->client, owner, "SuccessfulDelete", "Deleted pod: %s", meta_name(pod));
    return 0;
}

int pods_delete(Reconcile *rc, const Doc *owner, DocList pods, Error *err)
{
    return reconcile_each(rc, pods, delete_pod, owner, err);
}

static Time ready_since(const Doc *pod)
{
    return doc_time(condition_find(pod, "Ready"), "lastTransitionTime");
}

/* The lowest ranks go first; an earlier measure outweighs all later ones. */
typedef struct {
    int64_t measures[8];
    const Doc *pod;
} Rank;

/* Ages count by their order of magnitude, so that it is not always the very youngest that goes. */
static int64_t rough_age(Time since)
{
    return since && since < clock_now() ? g_bit_storage(clock_now() - since) : 0;
}

static Rank rank_of(const Doc *pod, int64_t neighbours)
{
    int64_t cost = 0, restarts = 0;
    str_to_int(str_or(meta_annotation(pod, "controller.kubernetes.io/pod-deletion-cost"), "0"), &cost);
    DOC_EACH (container, pod, "status.containerStatuses")
        restarts = MAX(restarts, doc_int(container, "restartCount"));
    int64_t progress = doc_is(pod, "status.phase", "Running") ? 2 : doc_is(pod, "status.phase", "Unknown");
    bool ready = pod_is_ready(pod);
    return (Rank){ { doc_len(pod, "spec.nodeName") > 0, progress, ready, cost, -neighbours,
                     ready ? rough_age(ready_since(pod)) : 0, -restarts, rough_age(meta_created(pod)) },
                   pod };
}

static int compare_ranks(const void *left, const void *right)
{
    const Rank *a = left, *b = right;
    for (size_t i = 0; i < COUNT(a->measures); i++)
        if (a->measures[i] != b->measures[i])
            return a->measures[i] < b->measures[i] ? -1 : 1;
    return strcmp(meta_uid(a->pod), meta_uid(b->pod));
}

DocList pods_least_useful(DocList pods, DocList related, size_t count)
{
    if (count >= pods.len)
        return pods;
    g_autoptr(GHashTable) per_node = str_table_new(NULL);
    FOR_EACH (pod, doc_list_filter(related, pod_is_active)) {
        const char *node = doc_str(pod, "spec.nodeName");
        size_t seen = GPOINTER_TO_SIZE(g_hash_table_lookup(per_node, node));
        g_hash_table_insert(per_node, g_strdup(node), GSIZE_TO_POINTER(seen + 1));
    }
    Rank *ranks = scratch_new(Rank, pods.len);
    FOR_EACH (pod, pods)
        ranks[pod_index] =
            rank_of(pod, GPOINTER_TO_SIZE(g_hash_table_lookup(per_node, doc_str(pod, "spec.nodeName"))));
    qsort(ranks, pods.len, sizeof *ranks, compare_ranks);

    DocList least = { 0 };
    for (size_t i = 0; i < count; i++)
        doc_list_add(&least, ranks[i].pod);
    return least;
}

bool pod_is_available(Reconcile *rc, const Doc *owner, const Doc *pod)
{
    if (!pod_is_ready(pod))
        return false;
    Duration wait = duration_seconds(doc_int(owner, "spec.minReadySeconds"));
    if (!wait)
        return true;
    Time since = ready_since(pod);
    if (since && since > clock_now() - wait) {
        reconcile_at(rc, MIN(since, clock_now()) + wait);
        return false;
    }
    return since != 0;
}

const char *template_hash(const Doc *template, int64_t collisions)
{
    static const char alphabet[] = "bcdfghjklmnpqrstvwxz2456789"; /* spells no words */
    uint64_t hash = doc_stable_hash(doc_build("[%p, %ld]", template, collisions));
    char text[11] = { 0 };
    for (size_t i = 0; i < sizeof text - 1; i++, hash /= sizeof alphabet - 1)
        text[i] = alphabet[hash % (sizeof alphabet - 1)];
    return str_copy(text);
}

const char *hashed_name(const char *name, const char *hash)
{
    return strf("%.*s-%s", (int)(MAX_NAME - 1 - strlen(hash)), name, hash);
}

size_t count_if(DocList list, bool (*test)(const Doc *item))
{
    size_t count = 0;
    FOR_EACH (item, list)
        count += test(item);
    return count;
}
