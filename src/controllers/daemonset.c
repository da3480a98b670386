/* DaemonSets: one pod on each node that suits it. The pods are pinned by node affinity and placed by the
 * scheduler, so that they can preempt and their refusals read as any other pod's. */
#include "controllers/history.h"

#define REQUIRED_TERMS \
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
#define MAX_BACKOFF (15 * MINUTE)

/* What the set has on one node. */
typedef struct {
    const Doc *node;
    bool wanted, allowed; /* a new pod would be placed; one that is there may stay */
    DocList pods;         /* oldest first */
} Post;

typedef struct {
    Reconcile *rc;
    const Doc *set, *pod; /* the latter is for no node in particular */
    const char *hash;
    Post *posts;
    size_t post_count;
    int64_t desired, max_surge, max_unavailable;
    DocList create, remove;
} Daemons;

static void tolerate(const Doc **pod, const char *name, const char *effect)
{
    const Doc *toleration =
        doc_build("{key:%s, operator:'Exists', effect:%s}", str_cat("node.kubernetes.io/", name), effect);
    DOC_EACH (other, *pod, "spec.tolerations") {
        if (doc_same(other, toleration, "key") && doc_same(other, toleration, "operator") &&
            doc_same(other, toleration, "effect")) {
            doc_set_at(pod, "spec.tolerations", other_index, toleration);
            return;
        }
    }
    doc_append(pod, "spec.tolerations", toleration);
}

static const Doc *daemon_pod(const Doc *set, const char *hash)
{
    const Doc *pod = pod_from_template(set, doc_get(set, "spec.template"));
    meta_set_label(&pod, LABEL_REVISION, hash);
    meta_set_label(&pod, "pod-template-generation",
                   meta_annotation(set, "deprecated.daemonset.template.generation"));
    STR_EACH (name, str_list_of(STRINGS("not-ready", "unreachable")))
        tolerate(&pod, name, "NoExecute");
    STR_EACH (name, str_list_of(STRINGS("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")))
        tolerate(&pod, name, "NoSchedule");
    if (doc_bool(pod, "spec.hostNetwork"))
        tolerate(&pod, "network-unavailable", "NoSchedule");
    return pod;
}

static void start_on(Daemons *d, const Post *post)
{
    const Doc *pod = d->pod;
    doc_set(&pod, REQUIRED_TERMS,
            doc_build("[{matchFields:[{key:'metadata.name', operator:'In', values:[%s]}]}]",
                      meta_name(post->node)));
    if (d->create.len < WORKLOAD_BURST)
        doc_list_add(&d->create, pod);
}

static const char *target_node(const Doc *pod)
{
    const Doc *field =
        doc_find(doc_at(doc_get(pod, REQUIRED_TERMS), 0), "matchFields", "key", "metadata.name");
    return str_or(doc_str(pod, "spec.nodeName"), doc_str(doc_at(doc_get(field, "values"), 0), ""));
}

static Post post_on(const Doc *node, const Doc *pod)
{
    bool selected = str_in(doc_str(pod, "spec.nodeName"), "", meta_name(node)) && pod_selects_node(pod, node);
    Post post = { node, selected, selected };
    DOC_EACH (taint, node, "spec.taints") {
        if (!doc_is(taint, "effect", "PreferNoSchedule") && !pod_tolerates(pod, taint)) {
            post.wanted = false;
            post.allowed &= !doc_is(taint, "effect", "NoExecute");
        }
    }
    return post;
}

static void survey(Daemons *d, DocList pods)
{
    DocList nodes = cached_list(d->rc->client, &res_nodes, NULL);
    g_autoptr(GHashTable) by_name = str_table_new(NULL);
    d->posts = scratch_new(Post, nodes.len);
    FOR_EACH (node, nodes) {
        Post *post = &d->posts[d->post_count++];
        *post = post_on(node, d->pod);
        d->desired += post->wanted;
        g_hash_table_insert(by_name, g_strdup(meta_name(node)), post);
    }
    FOR_EACH (pod, doc_list_sorted(pods, compare_age)) {
        Post *post = g_hash_table_lookup(by_name, target_node(pod));
        if (post)
            doc_list_add(&post->pods, pod);
        else if (!doc_len(pod, "spec.nodeName") && !meta_deleting(pod))
            doc_list_add(&d->remove, pod);
    }
    if (doc_is(d->set, "spec.updateStrategy.type", "RollingUpdate")) {
        const Doc *limits = doc_get(d->set, "spec.updateStrategy.rollingUpdate");
        d->max_surge = scaled_value(doc_get(limits, "maxSurge"), d->desired, true);
        d->max_unavailable =
            MAX(scaled_value(doc_get(limits, "maxUnavailable"), d->desired, true), !d->max_surge);
    }
}

static bool is_updated(const Daemons *d, const Doc *pod)
{
    return str_eq(meta_label(pod, LABEL_REVISION), d->hash);
}

/* A node that rejects the pod would otherwise be sent new ones as fast as it can fail them. */
static void remove_ended(Daemons *d, const Doc *pod)
{
    const Doc *note = reconcile_note(d->rc), *last = doc_member(note, target_node(pod));
    Time now = clock_now(), due = doc_int(last, "at") + doc_int(last, "wait");
    if (now < due) {
        reconcile_at(d->rc, due);
        return;
    }
    Duration wait = now > due + MAX_BACKOFF ? SECOND : MIN(2 * doc_int(last, "wait"), MAX_BACKOFF);
    doc_set_member(&note, "", target_node(pod), doc_build("{at:%ld, wait:%ld}", now, wait));
    reconcile_set_note(d->rc, note);
    if (doc_is(pod, "status.phase", "Failed"))
        event_warning(d->rc->client, d->set, "FailedDaemonPod",
                      "Found failed daemon pod %s on node %s, will try to kill it", meta_key(pod),
                      target_node(pod));
    doc_list_add(&d->remove, pod);
}

/* Bring a node to one pod, or while surging to one old and one new, and say which they are. */
static void tend(Daemons *d, const Post *post, const Doc **ret_old, const Doc **ret_new)
{
    if (post->wanted && !post->pods.len)
        start_on(d, post);
    FOR_EACH (pod, post->pods) {
        const Doc **slot = is_updated(d, pod) ? ret_new : ret_old;
        if (meta_deleting(pod))
            continue;
        if (post->allowed && pod_is_terminal(pod))
            remove_ended(d, pod);
        else if (!post->allowed || *slot || (!d->max_surge && (*ret_old || *ret_new)))
            doc_list_add(&d->remove, pod);
        else
            *slot = pod;
    }
}

/* Old pods that are unavailable anyway are replaced at once, and the others as the budget allows. */
static void plan(Daemons *d)
{
    int64_t budget = d->max_surge ? d->max_surge : d->max_unavailable;
    const Post **candidates = scratch_new(const Post *, d->post_count);
    DocList outdated = { 0 };
    for (const Post *post = d->posts; post < d->posts + d->post_count; post++) {
        const Doc *old = NULL, *new = NULL;
        tend(d, post, &old, &new);
        if (!post->allowed || (!d->max_surge && !d->max_unavailable))
            continue;
        bool old_up = old && pod_is_available(d->rc, d->set, old),
             new_up = new &&pod_is_available(d->rc, d->set, new);
        if (old_up && !new && (post->wanted || !d->max_surge)) {
            candidates[outdated.len] = post;
            doc_list_add(&outdated, old);
        } else if (!d->max_surge) {
            doc_list_add(&d->remove, old);
            budget -= post->wanted && !new_up;
        } else if (old && new) {
            doc_list_add(&d->remove, new_up || !pod_is_ready(old) ? old : NULL);
            budget -= !new_up;
        } else if (old && post->wanted) {
            start_on(d, post);
        }
    }
    for (int64_t i = 0; i < MIN(budget, (int64_t)outdated.len); i++) {
        if (d->max_surge)
            start_on(d, candidates[i]);
        else
            doc_list_add(&d->remove, outdated.items[i]);
    }
}

static const Doc *with_status(const Daemons *d)
{
    int64_t scheduled = 0, misplaced = 0, ready = 0, available = 0, updated = 0;
    for (const Post *post = d->posts; post < d->posts + d->post_count; post++) {
        DocList staying = { 0 };
        FOR_EACH (pod, post->pods)
            doc_list_add(&staying, meta_deleting(pod) ? NULL : pod);
        misplaced += !post->wanted && staying.len;
        if (!post->wanted || !staying.len)
            continue;
        scheduled++;
        ready += pod_is_ready(staying.items[0]);
        available += pod_is_available(d->rc, d->set, staying.items[0]);
        updated += is_updated(d, staying.items[0]);
    }
    const Doc *set = d->set;
    doc_overlay(
        &set, "status",
        doc_build(
            "{observedGeneration:%ld, desiredNumberScheduled:%ld, currentNumberScheduled:%ld, numberMisscheduled:%ld,"
            "numberReady:%ld, numberAvailable:%ld, numberUnavailable:%ld, updatedNumberScheduled:%ld}",
            doc_int(set, "metadata.generation"), d->desired, scheduled, misplaced, ready, available,
            d->desired - available, updated));
    return set;
}

static int daemonset_reconcile(Reconcile *rc, const Doc *set, Error *err)
{
    if (meta_deleting(set))
        return 0;
    Daemons d = { rc, set };
    DocList pods;
    History history;
    if (claim_objects(rc, set, &res_pods, NULL, &pods, err) < 0 ||
        history_sync(rc, &d.set, LABEL_REVISION, &history, err) < 0)
        return error_is_terminating(err) ? 0 : -1;
    d.hash = meta_label(history.latest, LABEL_REVISION);
    d.pod = daemon_pod(set, d.hash);
    survey(&d, pods);
    plan(&d);

    g_auto(Error) failure = { 0 };
    if (pods_delete(rc, set, d.remove, &failure) == 0)
        pods_create(rc, set, d.create, &failure);
    if (client_update_status(rc->client, &res_daemonsets, set, with_status(&d), err) < 0)
        return -1;
    return failure.message ? error_copy(err, &failure) : history_trim(rc, set, &history, pods, NULL, err);
}

static void node_changed(Controller *c, const Doc *old, const Doc *node)
{
    if (changed_at(old, node, "metadata.labels", "spec.taints"))
        controller_add_all(c, NULL);
}

const ControllerType controller_daemonset = {
    .name = "daemonset-controller",
    .resource = &res_daemonsets,
    .watches = WATCHES({ &res_pods, watch_owned }, { &res_nodes, node_changed },
                       { &res_controllerrevisions, watch_owned }),
    .reconcile = daemonset_reconcile,
};
