/* Keeps claims and volumes from vanishing while they are in use, and makes the claims of pods' generic
 * ephemeral volumes. */
#include "controllers/controller.h"
#include "object/pod.h"
#include "object/volume.h"

static int protect(Reconcile *rc, const Doc *object, const char *finalizer, bool in_use, Error *err)
{
    const Controller *c = rc->data;
    const Doc *updated = object;
    if (!meta_deleting(object) || !in_use)
        meta_set_finalizer(&updated, finalizer, !meta_deleting(object));
    return update_if_changed(rc, c->type->resource, object, updated, err);
}

static bool holds_claim(const Doc *pod, const Doc *claim)
{
    /* A pod that owns the claim and has stopped for good may be waiting for it to go first. */
    if (doc_is(meta_controller(claim), "uid", meta_uid(pod)) && meta_deleting(pod) &&
        doc_int_or(pod, "metadata.deletionGracePeriodSeconds", 1) == 0)
        return false;
    return doc_len(pod, "spec.nodeName") && str_list_has(pod_claim_keys(pod), meta_key(claim));
}

static bool any_holds_claim(DocList pods, const Doc *claim)
{
    FOR_EACH (pod, pods)
        if (holds_claim(pod, claim))
            return true;
    return false;
}

static int claim_protection_reconcile(Reconcile *rc, const Doc *claim, Error *err)
{
    bool in_use = false;
    if (meta_deleting(claim))
        in_use = any_holds_claim(
            informer_lookup(informer_for(rc->client, &res_pods), pod_claim_keys, rc->key), claim);
    if (meta_deleting(claim) && !in_use) { /* the cache may lack a pod that was just placed */
        DocList pods;
        if (client_list(rc->client, &res_pods, meta_namespace(claim), &pods, err) < 0)
            return -1;
        in_use = any_holds_claim(pods, claim);
    }
    return protect(rc, claim, "kubernetes.io/pvc-protection", in_use, err);
}

static void user_changed(Controller *c, const Doc *old, const Doc *pod)
{
    if (old && changed_at(old, pod, "metadata.uid", "metadata.deletionGracePeriodSeconds"))
        STR_EACH (key, pod_claim_keys(old))
            controller_add_key(c, key);
}

const ControllerType controller_claim_protection = {
    .name = "persistentvolumeclaim-protection-controller",
    .resource = &res_persistentvolumeclaims,
    .watches = WATCHES({ &res_pods, user_changed }),
    .reconcile = claim_protection_reconcile,
};

static int volume_protection_reconcile(Reconcile *rc, const Doc *volume, Error *err)
{
    return protect(rc, volume, "kubernetes.io/pv-protection", doc_is(volume, "status.phase", "Bound"), err);
}

const ControllerType controller_volume_protection = {
    .name = "persistentvolume-protection-controller",
    .resource = &res_persistentvolumes,
    .reconcile = volume_protection_reconcile,
};

static int make_ephemeral_claim(Reconcile *rc, const Doc *pod, const Doc *volume, Error *err)
{
    const char *name = pod_volume_claim(pod, volume);
    const Doc *claim = cached_get(rc->client, &res_persistentvolumeclaims, meta_namespace(pod), name);
    if (claim && !doc_is(meta_controller(claim), "uid", meta_uid(pod)))
        return error_set(err, REASON_CONFLICT, "PVC %s was not created for pod %s (pod is not owner)",
                         meta_key(claim), rc->key);
    if (claim)
        return 0;
    claim = object_new(&res_persistentvolumeclaims, meta_namespace(pod), name);
    STR_EACH (path, str_list_of(STRINGS("metadata.labels", "metadata.annotations", "spec")))
        doc_take(&claim, doc_get(volume, "ephemeral.volumeClaimTemplate"), path);
    doc_append(&claim, "metadata.ownerReferences", owner_reference(pod));
    return create_if_missing(rc, &res_persistentvolumeclaims, claim, err);
}

static int ephemeral_reconcile(Reconcile *rc, const Doc *pod, Error *err)
{
    DOC_EACH (volume, pod, "spec.volumes") {
        if (!meta_deleting(pod) && doc_has(volume, "ephemeral") &&
            make_ephemeral_claim(rc, pod, volume, err) < 0) {
            event_warning(rc->client, pod, "FailedBinding", "ephemeral volume %s: %s",
                          doc_str(volume, "name"), err->message);
            return -1;
        }
    }
    return 0;
}

static void pod_added(Controller *c, const Doc *old, const Doc *pod)
{
    if (changed_at(old, pod, "metadata.uid"))
        DOC_EACH (volume, pod, "spec.volumes")
            if (doc_has(volume, "ephemeral"))
                controller_add(c, pod);
}

static void claim_deleted(Controller *c, const Doc *old, const Doc *claim)
{
    if (!claim)
        watch_owned(c, old, NULL);
}

const ControllerType controller_ephemeral_volume = {
    .name = "ephemeral-volume-controller",
    .resource = &res_pods,
    .changed = pod_added,
    .watches = WATCHES({ &res_persistentvolumeclaims, claim_deleted }),
    .reconcile = ephemeral_reconcile,
};
