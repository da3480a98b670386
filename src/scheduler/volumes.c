/* Claims decide where a pod can go, and a claim that waits for its first consumer is bound where the pod
 * goes: to a free volume there, or else to one that its provisioner is asked to make. */
#include "scheduler/decision.h"

#include "object/volume.h"

static const Doc *class_of(const Client *client, const Doc *claim)
{
    return cached_get(client, &res_storageclasses, NULL, storage_class_of(claim));
}

static bool is_among(DocList list, const Doc *item)
{
    FOR_EACH (other, list)
        if (other == item)
            return true;
    return false;
}

static const char *prepare_claim(Decision *d, const Doc *source, const char *name)
{
    const Doc *claim = cached_get(d->client, &res_persistentvolumeclaims, meta_namespace(d->pod), name);
    bool ephemeral = doc_has(source, "ephemeral");
    if (!claim && ephemeral)
        return strf("waiting for ephemeral volume controller to create the persistentvolumeclaim \"%s\"",
                    name);
    if (!claim)
        return strf("persistentvolumeclaim \"%s\" not found", name);
    if (meta_deleting(claim))
        return strf("persistentvolumeclaim \"%s\" is being deleted", name);
    if (ephemeral && !doc_is(meta_controller(claim), "uid", meta_uid(d->pod)))
        return strf("PVC %s was not created for pod %s (pod is not owner)", meta_key(claim),
                    meta_key(d->pod));
    if (doc_contains(claim, "spec.accessModes", "ReadWriteOncePod"))
        str_list_add(&d->exclusive_claims, meta_key(claim));

    const char *volume_name = doc_str(claim, "spec.volumeName");
    if (claim_is_bound(claim)) {
        const Doc *volume = cached_get(d->client, &res_persistentvolumes, NULL, volume_name);
        doc_list_add(&d->volumes, volume);
        return volume ? NULL
                      : strf("persistentvolumeclaim \"%s\" bound to non-existent persistentvolume \"%s\"",
                             name, volume_name);
    }
    if (*volume_name || !doc_is(class_of(d->client, claim), "volumeBindingMode", "WaitForFirstConsumer"))
        return "pod has unbound immediate PersistentVolumeClaims";
    if (!is_among(d->unbound_claims, claim))
        doc_list_add(&d->unbound_claims, claim);
    return NULL;
}

const char *volumes_prepare(Decision *d)
{
    DOC_EACH (source, d->pod, "spec.volumes") {
        const char *name = pod_volume_claim(d->pod, source);
        const char *obstacle = name ? prepare_claim(d, source, name) : NULL;
        if (obstacle)
            return obstacle;
    }
    return NULL;
}

static bool topology_allows(const Doc *term, const Doc *node)
{
    DOC_EACH (test, term, "matchLabelExpressions") {
        const char *value = meta_label(node, doc_str(test, "key"));
        if (!value || !doc_contains(test, "values", value))
            return false;
    }
    return true;
}

static bool can_provision(const Doc *class, const Doc *node)
{
    if (str_in(doc_str(class, "provisioner"), "", NO_PROVISIONER))
        return false;
    DOC_EACH (term, class, "allowedTopologies")
        if (topology_allows(term, node))
            return true;
    return !doc_len(class, "allowedTopologies");
}

/* For each unbound claim, the volume that it would get on `node`, or the claim itself if one is to be made.
 * The list is cut short at a claim that can have neither. */
static DocList plan(const Decision *d, const Doc *node)
{
    Informer *volumes = informer_for(d->client, &res_persistentvolumes);
    DocList chosen = { 0 };
    FOR_EACH (claim, d->unbound_claims) {
        const char *selected = meta_annotation(claim, ANNOTATION_SELECTED_NODE);
        const Doc *volume =
            volume_best_for(informer_lookup(volumes, index_by_claim, meta_key(claim)), claim, NULL);
        if ((selected && !str_eq(selected, meta_name(node))) ||
            (volume && !volume_reaches_node(volume, node)))
            break;
        if (!volume && !selected) {
            DocList unclaimed = { 0 };
            FOR_EACH (other,
                      informer_lookup(volumes, index_by_claim, free_volumes_key(storage_class_of(claim))))
                if (!is_among(chosen, other))
                    doc_list_add(&unclaimed, other);
            volume = volume_best_for(unclaimed, claim, node);
        }
        if (!volume && !can_provision(class_of(d->client, claim), node))
            break;
        doc_list_add(&chosen, volume ? volume : claim);
    }
    return chosen;
}

static const char *storage_obstacle(const Decision *d, const Doc *node)
{
    FOR_EACH (volume, d->volumes)
        if (!volume_reaches_node(volume, node))
            return "node(s) didn't match PersistentVolume's node affinity";
    if (d->unbound_claims.len && plan(d, node).len < d->unbound_claims.len)
        return "node(s) didn't find available persistent volumes to bind";
    return NULL;
}

bool filter_volumes(Decision *d, const NodeInfo *node, Refusal *refusal)
{
    STR_EACH (key, d->exclusive_claims)
        if (count_get(d->cache->claim_users, key))
            return refuse(
                refusal, AWAITS_DEPARTURE | AWAITS_STORAGE,
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod");
    const char *obstacle = storage_obstacle(d, node->node);
    return !obstacle || refuse_outright(refusal, AWAITS_STORAGE, obstacle);
}

static int ask_for(const Client *client, const Doc *claim, const Doc *volume, const Doc *node, bool asked,
                   Error *err)
{
    if (volume != claim)
        return doc_has(volume, "spec.claimRef") ? 0
                                                : client_update(client, &res_persistentvolumes,
                                                                volume_claimed_by(volume, claim), NULL, err);
    if (meta_annotation(claim, ANNOTATION_SELECTED_NODE))
        return 0;
    if (asked) /* a provisioner removes the annotation to ask for another node */
        return error_set(err, REASON_UNAVAILABLE, "provisioning failed for PVC \"%s\"", meta_name(claim));
    const Doc *told = claim;
    meta_set_annotation(&told, ANNOTATION_SELECTED_NODE, meta_name(node));
    return client_update(client, &res_persistentvolumeclaims, told, NULL, err);
}

int volumes_bind(const Client *client, const Doc *pod, const Doc *node, bool asked, Error *err)
{
    Decision d = { client, .pod = pod };
    const char *obstacle = volumes_prepare(&d);
    obstacle = obstacle ? obstacle : storage_obstacle(&d, node);
    if (obstacle)
        return error_set(err, REASON_CONFLICT, "%s", obstacle);
    FOR_EACH (volume, plan(&d, node))
        if (ask_for(client, d.unbound_claims.items[volume_index], volume, node, asked, err) < 0)
            return -1;
    return !d.unbound_claims.len;
}
