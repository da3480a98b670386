/* Deployments: one ReplicaSet for each template that it has had, numbered as revisions. `kubectl rollout
 * undo` needs nothing more: it puts an old template back, and that set becomes the latest revision. */
#include "controllers/deployment.h"

#define HASH_LABEL "pod-template-hash"
#define ANNOTATION_HISTORY "deployment.kubernetes.io/revision-history"
#define MAX_HISTORY_BYTES 2000

static const Doc *plain_template(const Doc *object)
{
    const Doc *template = doc_get(object, "spec.template");
    meta_set_label(&template, HASH_LABEL, NULL);
    return template;
}

static bool same_template(const Doc *a, const Doc *b)
{
    return doc_equal(plain_template(a), plain_template(b));
}

static void rollout_set_sets(Rollout *r, DocList sets)
{
    r->sets = sets;
    r->current = NULL;
    for (size_t i = 0; i < sets.len && !r->current; i++)
        if (same_template(sets.items[i], r->deployment))
            r->current = &sets.items[i];
}

static Rollout rollout_new(Reconcile *rc, const Doc *deployment, DocList sets)
{
    Rollout r = { rc, deployment, .replicas = doc_int(deployment, "spec.replicas") };
    rollout_set_sets(&r, doc_list_sorted(sets, compare_age));
    if (doc_is(deployment, "spec.strategy.type", "RollingUpdate")) {
        const Doc *limits = doc_get(deployment, "spec.strategy.rollingUpdate");
        r.max_surge = scaled_value(doc_get(limits, "maxSurge"), r.replicas, true);
        r.max_unavailable = scaled_value(doc_get(limits, "maxUnavailable"), r.replicas, false);
        if (!r.max_surge && !r.max_unavailable) /* both rounded to nothing, which could never progress */
            r.max_unavailable = 1;
        r.max_unavailable = MIN(r.max_unavailable, r.replicas);
    }
    return r;
}

static void remember_revision(const Doc **set, const char *revision)
{
    const char *history = meta_annotation(*set, ANNOTATION_HISTORY);
    history = str_empty(history) ? revision : str_cat(history, ",", revision);
    while (strlen(history) > MAX_HISTORY_BYTES && strchr(history, ','))
        history = strchr(history, ',') + 1;
    meta_set_annotation(set, ANNOTATION_HISTORY, history);
}

/* Make `set` the latest revision, with the Deployment's annotations: the change cause is among them. */
static void make_latest(const Rollout *r, const Doc **set)
{
    DOC_EACH_MEMBER (annotation, r->deployment, "metadata.annotations")
        if (!str_in(annotation->key->text, "kubectl.kubernetes.io/last-applied-configuration",
                    ANNOTATION_REVISION, ANNOTATION_HISTORY, ANNOTATION_DESIRED, ANNOTATION_MAX))
            meta_set_annotation(set, annotation->key->text, doc_str(annotation->value, ""));

    int64_t highest = 0, own = deployment_revision(*set);
    FOR_EACH (other, r->sets)
        if (!r->current || other != *r->current)
            highest = MAX(highest, deployment_revision(other));
    if (own <= highest) {
        if (own)
            remember_revision(set, str_from_int(own));
        meta_set_annotation(set, ANNOTATION_REVISION, str_from_int(highest + 1));
    }
    doc_take(set, r->deployment, "spec.minReadySeconds");
}

static void copy_revision(Rollout *r)
{
    meta_set_annotation(&r->deployment, ANNOTATION_REVISION,
                        meta_annotation(*r->current, ANNOTATION_REVISION));
}

static int refresh_current_set(Rollout *r, Error *err)
{
    const Doc *set = *r->current;
    make_latest(r, &set);
    if (!doc_equal(set, *r->current) &&
        client_update(r->rc->client, &res_replicasets, set, r->current, err) < 0)
        return -1;
    copy_revision(r);
    if (!condition_find(r->deployment, "Progressing"))
        rollout_set_progress(r, "True", "FoundNewReplicaSet",
                             strf("Found new replica set \"%s\"", meta_name(set)));
    return 0;
}

static const Doc *new_set(const Rollout *r)
{
    const Doc *deployment = r->deployment, *template = doc_get(deployment, "spec.template");
    const char *hash = template_hash(template, doc_int(deployment, "status.collisionCount"));
    const Doc *selector = doc_get(deployment, "spec.selector");
    meta_set_label(&template, HASH_LABEL, hash);
    doc_set_member(&selector, "matchLabels", HASH_LABEL, doc_of_str(hash));

    const Doc *set =
        object_new(&res_replicasets, meta_namespace(deployment), hashed_name(meta_name(deployment), hash));
    doc_set(&set, "metadata.labels", meta_labels(template));
    doc_append(&set, "metadata.ownerReferences", owner_reference(deployment));
    doc_set(&set, "spec",
            doc_build("{replicas:%ld, selector:%p, template:%p}", rollout_allowed_size(r, 0), selector,
                      template));
    make_latest(r, &set);
    rollout_note_size(r, &set);
    return set;
}

/* The name of the new set is taken: by that very set, which the cache has yet to show, or by another, and
 * then a different hash is needed. */
static int resolve_collision(Rollout *r, const Doc *wanted, Error *err)
{
    const Doc *holder;
    if (client_get(r->rc->client, &res_replicasets, meta_namespace(wanted), meta_name(wanted), &holder, err) <
        0)
        return -1;
    if (!doc_is(meta_controller(holder), "uid", meta_uid(r->deployment)) || !same_template(holder, wanted))
        doc_set_int(&r->deployment, "status.collisionCount",
                    doc_int(r->deployment, "status.collisionCount") + 1);
    return error_set(err, REASON_CONFLICT, "replica set %s exists", meta_name(wanted));
}

static int create_current_set(Rollout *r, Error *err)
{
    const Doc *set = new_set(r);
    if (client_create(r->rc->client, &res_replicasets, set, &set, err) < 0) {
        if (err->reason == REASON_ALREADY_EXISTS)
            return resolve_collision(r, set, err);
        if (error_is_terminating(err))
            return -1;
        const char *message =
            strf("Failed to create new replica set \"%s\": %s", meta_name(set), err->message);
        rollout_set_progress(r, "False", "ReplicaSetCreateError", message);
        event_warning(r->rc->client, r->deployment, "ReplicaSetCreateError", "%s", message);
        return -1;
    }
    if (doc_int(set, "spec.replicas"))
        event_normal(r->rc->client, r->deployment, "ScalingReplicaSet",
                     "Scaled up replica set %s from 0 to %" PRId64, meta_name(set),
                     doc_int(set, "spec.replicas"));
    doc_list_add(&r->sets, set);
    r->current = &r->sets.items[r->sets.len - 1];
    copy_revision(r);
    rollout_set_progress(r, "True", "NewReplicaSetCreated",
                         strf("Created new replica set \"%s\"", meta_name(set)));
    return 0;
}

static bool is_drained(const Doc *set)
{
    return !doc_int(set, "spec.replicas") && !doc_int(set, "status.replicas") &&
           doc_int(set, "status.observedGeneration") >= doc_int(set, "metadata.generation");
}

/* Pods that are being deleted count: with Recreate, two versions never run at once. */
static bool old_pods_remain(const Rollout *r)
{
    FOR_EACH (set, r->sets) {
        if (r->current && set == *r->current)
            continue;
        DocList pods = cached_controlled(r->rc->client, &res_pods, set);
        if (!is_drained(set) || count_if(pods, pod_is_terminal) < pods.len)
            return true;
    }
    return false;
}

static int advance(Rollout *r, Error *err)
{
    if (!doc_is(r->deployment, "spec.strategy.type", "Recreate"))
        return r->current ? rollout_roll(r, err) : create_current_set(r, err);
    if (old_pods_remain(r))
        return rollout_empty_old_sets(r, err);
    return r->current ? rollout_scale_set(r, r->current, r->replicas, err) : create_current_set(r, err);
}

static int compare_revisions(const Doc *a, const Doc *b)
{
    int64_t left = deployment_revision(a), right = deployment_revision(b);
    return (left > right) - (left < right);
}

static int trim_history(const Rollout *r, Error *err)
{
    DocList old = { 0 };
    FOR_EACH (set, r->sets)
        if (!meta_deleting(set) && (!r->current || set != *r->current))
            doc_list_add(&old, set);
    int64_t excess = (int64_t)old.len - doc_int_or(r->deployment, "spec.revisionHistoryLimit", INT32_MAX);
    FOR_EACH (set, doc_list_sorted(old, compare_revisions))
        if ((int64_t)set_index < excess && is_drained(set) &&
            client_delete(r->rc->client, &res_replicasets, set, NULL, err) < 0)
            return -1;
    return 0;
}

static int act(Rollout *r, Error *err)
{
    if (meta_deleting(r->deployment)) {
        rollout_update_status(r, false);
        return 0;
    }
    rollout_note_pause(r);
    if (r->current && refresh_current_set(r, err) < 0)
        return -1;
    bool paused = doc_bool(r->deployment, "spec.paused"), advancing = !paused && !rollout_was_resized(r);
    if ((advancing ? advance(r, err) : rollout_resize(r, err)) < 0)
        return -1;
    rollout_update_status(r, advancing);
    return paused || rollout_is_complete(r) ? trim_history(r, err) : 0;
}

/* The revision goes with the status, since an ordinary update of an annotation makes a new generation. */
static int write_status(Reconcile *rc, const Doc *old, const Doc *deployment, Error *err)
{
    if (doc_same(old, deployment, "metadata.annotations"))
        return client_update_status(rc->client, &res_deployments, old, deployment, err);
    Request request = { VERB_UPDATE,         &res_deployments, "status",
                        meta_namespace(old), meta_name(old),   deployment };
    return client_call(rc->client, &request, NULL, err);
}

static int deployment_reconcile(Reconcile *rc, const Doc *deployment, Error *err)
{
    DocList sets;
    if (claim_objects(rc, deployment, &res_replicasets, NULL, &sets, err) < 0)
        return -1;
    Rollout r = rollout_new(rc, deployment, sets);
    g_auto(Error) failure = { 0 };
    act(&r, &failure);
    if (write_status(rc, deployment, r.deployment, err) < 0)
        return -1;
    return failure.message && !error_is_terminating(&failure) ? error_copy(err, &failure) : 0;
}

/* Recreate waits for the last old pod to end, which no ReplicaSet's status shows. */
static void pod_changed(Controller *c, const Doc *old, const Doc *pod)
{
    if (pod && !pod_is_terminal(pod))
        return;
    const char *ns = meta_namespace(latest(old, pod));
    const Doc *set =
        cached_get(&c->client, &res_replicasets, ns, doc_str(meta_controller(latest(old, pod)), "name"));
    const Doc *deployment =
        cached_get(&c->client, &res_deployments, ns, doc_str(meta_controller(set), "name"));
    if (doc_is(deployment, "spec.strategy.type", "Recreate"))
        controller_add(c, deployment);
}

const ControllerType controller_deployment = {
    .name = "deployment-controller",
    .resource = &res_deployments,
    .watches = WATCHES({ &res_replicasets, watch_owned }, { &res_pods, pod_changed }),
    .reconcile = deployment_reconcile,
};
