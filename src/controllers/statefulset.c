/* StatefulSets: pods with fixed names and claims of their own, made in order and replaced in reverse. Each
 * run takes the next step that the pods' health allows; their changes bring the next run. */
#include "controllers/history.h"

typedef struct {
    Reconcile *rc;
    const Doc *set;
    DocList pods; /* by ordinal */
    int64_t first, end, partition;
    const Doc *current, *update; /* revisions */
    bool ordered;
} Stateful;

/* The number after the last dash, or -1. */
static int64_t ordinal_of(const Doc *object)
{
    const char *dash = strrchr(meta_name(object), '-');
    int64_t ordinal;
    return dash && str_to_int(dash + 1, &ordinal) && str_eq(dash + 1, str_from_int(ordinal)) ? ordinal : -1;
}

static const char *pod_name(const Doc *set, int64_t ordinal)
{
    return strf("%s-%" PRId64, meta_name(set), ordinal);
}

static bool is_member(const Doc *set, const Doc *pod)
{
    return ordinal_of(pod) >= 0 && str_eq(meta_name(pod), pod_name(set, ordinal_of(pod)));
}

static int compare_ordinals(const Doc *a, const Doc *b)
{
    size_t left = strlen(meta_name(a)), right = strlen(meta_name(b));
    return left != right ? (left < right ? -1 : 1) : strcmp(meta_name(a), meta_name(b));
}

static bool is_condemned(const Stateful *s, const Doc *pod)
{
    return ordinal_of(pod) < s->first || ordinal_of(pod) >= s->end;
}

static bool is_healthy(const Stateful *s, const Doc *pod)
{
    return doc_is(pod, "status.phase", "Running") && !meta_deleting(pod) &&
           pod_is_available(s->rc, s->set, pod);
}

static bool has_revision(const Doc *pod, const Doc *revision)
{
    return str_eq(meta_label(pod, LABEL_REVISION), meta_name(revision));
}

/* ---- Claims ---- */

static const char *claim_name(const Doc *template, const Doc *pod)
{
    return str_cat(meta_name(template), "-", meta_name(pod));
}

/* Retention is the garbage collector's work: a claim that should go with the pod or the set is owned by it.
 */
static const Doc *with_retention(const Stateful *s, const Doc *claim, const Doc *pod)
{
    const Doc *policy = doc_get(s->set, "spec.persistentVolumeClaimRetentionPolicy"), *owner = NULL;
    if (is_condemned(s, pod) && doc_is(policy, "whenScaled", "Delete"))
        owner = pod;
    else if (doc_is(policy, "whenDeleted", "Delete"))
        owner = s->set;
    if (owner && doc_is(meta_controller(claim), "uid", meta_uid(owner)))
        return claim;
    meta_remove_owner(&claim, meta_uid(s->set));
    meta_remove_owner(&claim, meta_uid(pod));
    if (owner && !meta_controller(claim))
        doc_append(&claim, "metadata.ownerReferences", owner_reference(owner));
    return claim;
}

static int report(const Stateful *s, const char *verb, const char *what, const char *success, int result,
                  const Error *err)
{
    const char *action = strf("%s %s in StatefulSet %s", str_lower(verb), what, meta_name(s->set));
    if (result == 0)
        event_normal(s->rc->client, s->set, str_cat("Successful", verb), "%s %s", action, success);
    else if (err->reason != REASON_ALREADY_EXISTS && !error_is_terminating(err))
        event_warning(s->rc->client, s->set, str_cat("Failed", verb), "%s failed error: %s", action,
                      err->message);
    return result;
}

static int create_claim(const Stateful *s, const Doc *template, const Doc *pod, Error *err)
{
    const Doc *claim =
        object_new(&res_persistentvolumeclaims, meta_namespace(pod), claim_name(template, pod));
    STR_EACH (path,
              str_list_of(STRINGS("metadata.labels", "metadata.annotations", "metadata.finalizers", "spec")))
        doc_take(&claim, template, path);
    doc_overlay(&claim, "metadata.labels", doc_get(s->set, "spec.selector.matchLabels"));
    int result =
        client_create(s->rc->client, &res_persistentvolumeclaims, with_retention(s, claim, pod), NULL, err);
    return report(s, "Create", strf("Claim %s Pod %s", meta_name(claim), meta_name(pod)), "success", result,
                  err);
}

/* Returns 1 if a claim of the pod is on its way out, so that a new pod must wait for a new one. */
static int sync_claims(const Stateful *s, const Doc *pod, Error *err)
{
    bool starting =
        !is_condemned(s, pod) && !meta_deleting(pod) && str_in(doc_str(pod, "status.phase"), "", "Pending");
    DOC_EACH (template, s->set, "spec.volumeClaimTemplates") {
        const Doc *claim = cached_get(s->rc->client, &res_persistentvolumeclaims, meta_namespace(pod),
                                      claim_name(template, pod));
        const Doc *owner = doc_find(claim, "metadata.ownerReferences", "name", meta_name(pod));
        if (meta_deleting(claim) || (doc_is(owner, "kind", "Pod") && !doc_is(owner, "uid", meta_uid(pod))))
            return 1;
        if (claim ? update_if_changed(s->rc, &res_persistentvolumeclaims, claim,
                                      with_retention(s, claim, pod), err) < 0
                  : starting && create_claim(s, template, pod, err) < 0)
            return -1;
    }
    return 0;
}

/* ---- Pods ---- */

static const Doc *new_pod(const Stateful *s, int64_t ordinal)
{
    const Doc *revision = ordinal < s->partition ? s->current : s->update;
    const Doc *pod = pod_from_template(s->set, revision_template(revision));
    const char *name = pod_name(s->set, ordinal);
    doc_set_str(&pod, "metadata.name", name);
    meta_set_label(&pod, "statefulset.kubernetes.io/pod-name", name);
    meta_set_label(&pod, "apps.kubernetes.io/pod-index", str_from_int(ordinal));
    meta_set_label(&pod, LABEL_REVISION, meta_name(revision));
    doc_set_str(&pod, "spec.hostname", name);
    doc_set_str(&pod, "spec.subdomain", doc_str(s->set, "spec.serviceName"));

    DocList volumes = { 0 };
    DOC_EACH (template, s->set, "spec.volumeClaimTemplates")
        doc_list_add(&volumes, doc_build("{name:%s, persistentVolumeClaim:{claimName:%s}}",
                                         meta_name(template), claim_name(template, pod)));
    DOC_EACH (volume, pod, "spec.volumes")
        if (!doc_find(s->set, "spec.volumeClaimTemplates", "metadata.name", doc_str(volume, "name")))
            doc_list_add(&volumes, volume);
    doc_set_list(&pod, "spec.volumes", volumes);
    return pod;
}

static int create_member(Reconcile *rc, const Doc *pod, const void *s, Error *err)
{
    int waiting = sync_claims(s, pod, err);
    if (waiting)
        return MIN(waiting, 0);
    return report(s, "Create", str_cat("Pod ", meta_name(pod)), "successful",
                  client_create(rc->client, &res_pods, pod, NULL, err), err);
}

static int delete_member(Reconcile *rc, const Doc *pod, const void *data, Error *err)
{
    const Stateful *s = data;
    if (meta_deleting(pod))
        return 0;
    if (pod_is_terminal(pod) && !is_condemned(s, pod))
        event_record(rc->client, s->set, NULL, doc_is(pod, "status.phase", "Failed") ? "Warning" : "Normal",
                     doc_is(pod, "status.phase", "Failed") ? "RecreatingFailedPod"
                                                           : "RecreatingTerminatedPod",
                     strf("StatefulSet %s is recreating %s Pod %s", rc->key,
                          doc_is(pod, "status.phase", "Failed") ? "failed" : "terminated", meta_name(pod)));
    return report(s, "Delete", str_cat("Pod ", meta_name(pod)), "successful",
                  client_delete(rc->client, &res_pods, pod, NULL, err), err);
}

/* List what is missing or has ended among the wanted ordinals. Returns whether all are there and healthy. */
static bool plan_members(const Stateful *s, DocList *create, DocList *remove)
{
    bool settled = true;
    size_t next = 0;
    for (int64_t ordinal = s->first;
         ordinal < s->end && create->len < WORKLOAD_BURST && (settled || !s->ordered); ordinal++) {
        while (next < s->pods.len && ordinal_of(s->pods.items[next]) < ordinal)
            next++;
        const Doc *pod =
            next < s->pods.len && ordinal_of(s->pods.items[next]) == ordinal ? s->pods.items[next] : NULL;
        if (!pod)
            doc_list_add(create, new_pod(s, ordinal));
        else if (pod_is_terminal(pod))
            doc_list_add(remove, pod);
        settled &= pod && is_healthy(s, pod);
    }
    return settled;
}

/* In order, only the highest goes; and if it is unhealthy, only when no lower one is. */
static void plan_scale_down(const Stateful *s, DocList *remove)
{
    const Doc *highest = NULL, *first_unhealthy = NULL;
    FOR_EACH (pod, s->pods) {
        if (!is_condemned(s, pod))
            continue;
        highest = pod;
        if (!first_unhealthy && !is_healthy(s, pod))
            first_unhealthy = pod;
        if (!s->ordered)
            doc_list_add(remove, pod);
    }
    if (s->ordered && highest && (is_healthy(s, highest) || highest == first_unhealthy))
        doc_list_add(remove, highest);
}

/* From the top down, each pod must be new and healthy before the next is replaced. */
static void plan_update(const Stateful *s, DocList *remove)
{
    int64_t expected = s->end - 1;
    for (size_t i = s->pods.len; i-- > 0 && expected >= s->partition;) {
        const Doc *pod = s->pods.items[i];
        if (is_condemned(s, pod) && !s->ordered)
            continue;
        if (ordinal_of(pod) != expected--)
            return;
        if (!has_revision(pod, s->update))
            doc_list_add(remove, pod);
        if (!has_revision(pod, s->update) || !is_healthy(s, pod))
            return;
    }
}

static int step(const Stateful *s, Error *err)
{
    FOR_EACH (pod, s->pods)
        if (sync_claims(s, pod, err) < 0)
            return -1;
    DocList create = { 0 }, remove = { 0 };
    if (plan_members(s, &create, &remove) || !s->ordered) {
        plan_scale_down(s, &remove);
        if (!(s->ordered && remove.len) && !doc_is(s->set, "spec.updateStrategy.type", "OnDelete"))
            plan_update(s, &remove);
    }
    if (reconcile_each(s->rc, remove, delete_member, s, err) < 0)
        return -1;
    return reconcile_each(s->rc, create, create_member, s, err);
}

static const Doc *with_status(const Stateful *s)
{
    int64_t ready = 0, available = 0, current = 0, updated = 0, replicas = s->end - s->first;
    FOR_EACH (pod, s->pods) {
        bool running = doc_is(pod, "status.phase", "Running");
        ready += running && pod_is_ready(pod);
        available += running && pod_is_available(s->rc, s->set, pod);
        current += !meta_deleting(pod) && has_revision(pod, s->current);
        updated += !meta_deleting(pod) && has_revision(pod, s->update);
    }
    bool done = doc_is(s->set, "spec.updateStrategy.type", "RollingUpdate") && updated >= replicas &&
                ready >= replicas && (int64_t)s->pods.len == replicas;
    const Doc *set = s->set;
    doc_overlay(
        &set, "status",
        doc_build(
            "{observedGeneration:%ld, replicas:%zu, readyReplicas:%ld, availableReplicas:%ld,"
            "currentReplicas:%ld, updatedReplicas:%ld, currentRevision:%s, updateRevision:%s, collisionCount:%ld}",
            doc_int(set, "metadata.generation"), s->pods.len, ready, available, done ? updated : current,
            updated, meta_name(done ? s->update : s->current), meta_name(s->update),
            doc_int(set, "status.collisionCount")));
    return set;
}

static int statefulset_reconcile(Reconcile *rc, const Doc *set, Error *err)
{
    if (meta_deleting(set))
        return 0;
    Stateful s = { rc, set, .first = doc_int(set, "spec.ordinals.start"),
                   .ordered = !doc_is(set, "spec.podManagementPolicy", "Parallel") };
    s.end = s.first + doc_int(set, "spec.replicas");
    s.partition = s.first + doc_int(set, "spec.updateStrategy.rollingUpdate.partition");
    History history;
    if (claim_objects(rc, set, &res_pods, is_member, &s.pods, err) < 0 ||
        history_sync(rc, &s.set, "controller.kubernetes.io/hash", &history, err) < 0)
        return error_is_terminating(err) ? 0 : -1;
    s.pods = doc_list_sorted(s.pods, compare_ordinals);
    s.current = s.update = history.latest;
    FOR_EACH (revision, history.all)
        if (doc_is(set, "status.currentRevision", meta_name(revision)))
            s.current = revision;

    g_auto(Error) failure = { 0 };
    step(&s, &failure);
    if (client_update_status(rc->client, &res_statefulsets, set, with_status(&s), err) < 0)
        return -1;
    if (failure.message)
        return error_is_terminating(&failure) ? 0 : error_copy(err, &failure);
    return history_trim(rc, set, &history, s.pods, meta_name(s.current), err);
}

/* A member may be waiting for its old claim to go. */
static void claim_changed(Controller *c, const Doc *old, const Doc *claim)
{
    if (!claim && ordinal_of(old) >= 0)
        watch_neighbours(c, old, claim);
}

const ControllerType controller_statefulset = {
    .name = "statefulset-controller",
    .resource = &res_statefulsets,
    .watches = WATCHES({ &res_pods, watch_owned }, { &res_persistentvolumeclaims, claim_changed },
                       { &res_controllerrevisions }),
    .reconcile = statefulset_reconcile,
};
