/* The rules by which a PersistentVolume suits a claim. */
#include "object/volume.h"

#include "object/meta.h"
#include "object/pod.h"
#include "object/quantity.h"
#include "object/selector.h"

const char *pod_volume_claim(const Doc *pod, const Doc *volume)
{
    if (doc_has(volume, "ephemeral"))
        return str_cat(meta_name(pod), "-", doc_str(volume, "name"));
    return str_or(doc_str(volume, "persistentVolumeClaim.claimName"), NULL);
}

StrList pod_claim_keys(const Doc *pod)
{
    StrList keys = { 0 };
    DOC_EACH (volume, pod, "spec.volumes") {
        const char *name = pod_volume_claim(pod, volume);
        if (name)
            str_list_add(&keys, key_of(meta_namespace(pod), name));
    }
    return str_list_sorted(keys);
}

const char *storage_class_of(const Doc *object)
{
    const char *legacy = meta_annotation(object, "volume.beta.kubernetes.io/storage-class");
    return legacy ? legacy : doc_str(object, "spec.storageClassName");
}

bool claim_is_bound(const Doc *claim)
{
    return doc_len(claim, "spec.volumeName") && meta_annotation(claim, ANNOTATION_BIND_COMPLETED);
}

const char *free_volumes_key(const char *storage_class)
{
    return str_cat("free:", storage_class);
}

StrList index_by_claim(const Doc *volume)
{
    const Doc *claim = doc_get(volume, "spec.claimRef");
    StrList keys = { 0 };
    str_list_add(&keys, claim ? key_of(doc_str(claim, "namespace"), doc_str(claim, "name"))
                              : free_volumes_key(storage_class_of(volume)));
    return keys;
}

bool volume_names_claim(const Doc *volume, const Doc *claim)
{
    const Doc *named = doc_get(volume, "spec.claimRef");
    return named && doc_is(named, "name", meta_name(claim)) &&
           doc_is(named, "namespace", meta_namespace(claim)) &&
           str_in(doc_str(named, "uid"), "", meta_uid(claim));
}

static Quantity capacity_of(const Doc *volume)
{
    return quantity_of(doc_get(volume, "spec.capacity.storage"));
}

const char *volume_mismatch(const Doc *volume, const Doc *claim)
{
    if (meta_deleting(volume))
        return strf("the volume is marked for deletion \"%s\"", meta_name(volume));
    if (quantity_compare(capacity_of(volume),
                         quantity_of(doc_get(claim, "spec.resources.requests.storage"))) < 0)
        return "requested PV is too small";
    /* A volume that was reserved for the claim may be of any class. */
    if (!volume_names_claim(volume, claim) && !str_eq(storage_class_of(volume), storage_class_of(claim)))
        return "storageClassName does not match";
    if (!doc_same(volume, claim, "spec.volumeAttributesClassName"))
        return "volumeAttributesClassName does not match";
    if (doc_is(volume, "spec.volumeMode", "Block") != doc_is(claim, "spec.volumeMode", "Block"))
        return "incompatible volumeMode";
    STR_EACH (mode, doc_strings(claim, "spec.accessModes"))
        if (!doc_contains(volume, "spec.accessModes", mode))
            return "incompatible accessMode";
    return NULL;
}

bool volume_reaches_node(const Doc *volume, const Doc *node)
{
    const Doc *required = doc_get(volume, "spec.nodeAffinity.required");
    return !required || node_selector_matches(required, node);
}

static bool is_free_for(const Doc *volume, const Doc *claim)
{
    if (doc_has(volume, "spec.claimRef"))
        return volume_names_claim(volume, claim);
    const Doc *selector = doc_get(claim, "spec.selector");
    return doc_is(volume, "status.phase", "Available") &&
           (!selector || selector_matches(selector, meta_labels(volume)));
}

const Doc *volume_best_for(DocList volumes, const Doc *claim, const Doc *node)
{
    const Doc *best = NULL;
    FOR_EACH (volume, volumes)
        if (is_free_for(volume, claim) && (!node || volume_reaches_node(volume, node)) &&
            !volume_mismatch(volume, claim) &&
            (!best || quantity_compare(capacity_of(volume), capacity_of(best)) < 0))
            best = volume;
    return best;
}

const Doc *volume_claimed_by(const Doc *volume, const Doc *claim)
{
    if (!doc_has(volume, "spec.claimRef"))
        meta_set_annotation(&volume, ANNOTATION_BOUND_BY_CONTROLLER, "yes");
    if (!doc_is(volume, "spec.claimRef.uid", meta_uid(claim)))
        doc_set(&volume, "spec.claimRef", object_reference(claim));
    return volume;
}
