/* Binds claims to volumes, provisions and grows volumes of the local provisioner, and reclaims them. A
 * binding is two writes, the volume's first: whichever claim's write lands has it, and the rest follows from
 * that even after a crash. The node makes and removes the directories. */
#include "controllers/controller.h"
#include "object/quantity.h"
#include "object/volume.h"

#define DATA_FINALIZER "coracle/volume-data"
#define ANNOTATION_PROVISIONED_BY "pv.kubernetes.io/provisioned-by"
#define ANNOTATION_PROVISIONER "volume.kubernetes.io/storage-provisioner"

static bool is_local(const Doc *volume)
{
    return str_eq(meta_annotation(volume, ANNOTATION_PROVISIONED_BY), LOCAL_PROVISIONER);
}

static DocList volumes_under(const Client *client, const char *key)
{
    return informer_lookup(informer_for(client, &res_persistentvolumes), index_by_claim, key);
}

/* ---- Claims ---- */

static int set_claim_phase(Reconcile *rc, const Doc *claim, const char *phase, Error *err)
{
    const Doc *updated = claim;
    doc_set_str(&updated, "status.phase", phase);
    return client_update_status(rc->client, &res_persistentvolumeclaims, claim, updated, err);
}

/* A directory has no size of its own, so growing it is a matter of record. */
static void grow(Reconcile *rc, const Doc *claim, const Doc **volume)
{
    const Doc *wanted = doc_get(claim, "spec.resources.requests.storage");
    if (quantity_compare(quantity_of(wanted), quantity_of(doc_get(*volume, "spec.capacity.storage"))) <= 0)
        return;
    if (is_local(*volume))
        doc_set(volume, "spec.capacity.storage", wanted);
    else if (claim_is_bound(claim))
        event_normal(rc->client, claim, "ExternalExpanding",
                     "waiting for an external controller to expand this PVC");
}

static int bind_claim(Reconcile *rc, const Doc *claim, const Doc *old_volume, Error *err)
{
    const Doc *volume = volume_claimed_by(old_volume, claim), *bound = claim;
    grow(rc, claim, &volume);
    if (!doc_equal(volume, old_volume) &&
        client_update(rc->client, &res_persistentvolumes, volume, NULL, err) < 0)
        return -1;

    if (!doc_len(claim, "spec.volumeName"))
        meta_set_annotation(&bound, ANNOTATION_BOUND_BY_CONTROLLER, "yes");
    doc_set_str(&bound, "spec.volumeName", meta_name(volume));
    meta_set_annotation(&bound, ANNOTATION_BIND_COMPLETED, "yes");
    if (!doc_equal(bound, claim) &&
        client_update(rc->client, &res_persistentvolumeclaims, bound, &claim, err) < 0)
        return -1;

    bound = claim;
    /* Another driver's resizer says for itself when a claim has grown. */
    if (is_local(volume) || !doc_is(claim, "status.phase", "Bound"))
        doc_set(&bound, "status.capacity", doc_get(volume, "spec.capacity"));
    doc_set(&bound, "status.accessModes", doc_get(volume, "spec.accessModes"));
    doc_set_str(&bound, "status.phase", "Bound");
    return client_update_status(rc->client, &res_persistentvolumeclaims, claim, bound, err);
}

static int follow_named_volume(Reconcile *rc, const Doc *claim, Error *err)
{
    const char *name = doc_str(claim, "spec.volumeName");
    const Doc *volume = cached_get(rc->client, &res_persistentvolumes, NULL, name);
    bool taken = doc_has(volume, "spec.claimRef") && !volume_names_claim(volume, claim);
    if (claim_is_bound(claim) && (!volume || taken)) {
        if (!doc_is(claim, "status.phase", "Lost"))
            event_warning(rc->client, claim, volume ? "ClaimMisbound" : "ClaimLost", "%s",
                          volume ? "Two claims are bound to the same volume, this one is bound incorrectly"
                                 : "Bound claim has lost its PersistentVolume. Data on the volume is lost!");
        return set_claim_phase(rc, claim, "Lost", err);
    }
    const char *mismatch = volume && !claim_is_bound(claim) && !doc_has(volume, "spec.claimRef")
                               ? volume_mismatch(volume, claim)
                               : NULL;
    if (taken)
        event_warning(rc->client, claim, "FailedBinding", "volume \"%s\" already bound to a different claim.",
                      name);
    else if (mismatch)
        event_warning(rc->client, claim, "VolumeMismatch", "Cannot bind to requested volume \"%s\": %s", name,
                      mismatch);
    else if (volume)
        return bind_claim(rc, claim, volume, err);
    return 0;
}

static const char *unsupported_by_directory(const Doc *claim)
{
    if (doc_is(claim, "spec.volumeMode", "Block"))
        return "a local directory cannot be a block device";
    if (doc_has(claim, "spec.dataSource") || doc_has(claim, "spec.dataSourceRef"))
        return "a local directory cannot be filled from a data source";
    return doc_has(claim, "spec.selector") ? "claim Selector is not supported" : NULL;
}

static int provision_directory(Reconcile *rc, const Doc *claim, const Doc *class, Error *err)
{
    const char *selected = meta_annotation(claim, ANNOTATION_SELECTED_NODE);
    const Doc *node = selected ? cached_get(rc->client, &res_nodes, NULL, selected) : NULL;
    const char *obstacle = unsupported_by_directory(claim);
    if (!obstacle && !selected)
        obstacle = "local directories need volumeBindingMode WaitForFirstConsumer";
    if (obstacle) {
        event_warning(rc->client, claim, "ProvisioningFailed",
                      "failed to provision volume with StorageClass \"%s\": %s", meta_name(class), obstacle);
        return 0;
    }
    if (!node) { /* so that the scheduler chooses again */
        meta_set_annotation(&claim, ANNOTATION_SELECTED_NODE, NULL);
        return client_update(rc->client, &res_persistentvolumeclaims, claim, NULL, err);
    }

    const char *name = str_cat("pvc-", meta_uid(claim)), *host = meta_label(node, "kubernetes.io/hostname");
    const Doc *volume = object_new(&res_persistentvolumes, NULL, name);
    meta_set_annotation(&volume, ANNOTATION_PROVISIONED_BY, LOCAL_PROVISIONER);
    const Doc *term =
        host ? doc_build("{matchExpressions:[{key:'kubernetes.io/hostname', operator:'In', values:[%s]}]}",
                         host)
             : doc_build("{matchFields:[{key:'metadata.name', operator:'In', values:[%s]}]}", selected);
    doc_set(
        &volume, "spec",
        doc_build("{accessModes:%p, capacity:{storage:%p}, claimRef:%p, local:{path:%s}, storageClassName:%s,"
                  "persistentVolumeReclaimPolicy:%p, nodeAffinity:{required:{nodeSelectorTerms:[%p]}}}",
                  doc_get(claim, "spec.accessModes"), doc_get(claim, "spec.resources.requests.storage"),
                  object_reference(claim), str_cat(LOCAL_VOLUMES, name), meta_name(class),
                  doc_get(class, "reclaimPolicy"), term));
    if (client_create(rc->client, &res_persistentvolumes, volume, &volume, err) < 0)
        return -1;
    event_normal(rc->client, claim, "ProvisioningSucceeded", "Successfully provisioned volume %s", name);
    return bind_claim(rc, claim, volume, err);
}

static int ask_provisioner(Reconcile *rc, const Doc *claim, const char *provisioner, Error *err)
{
    const Doc *asked = claim;
    meta_set_annotation(&asked, ANNOTATION_PROVISIONER, provisioner);
    meta_set_annotation(&asked, "volume.beta.kubernetes.io/storage-provisioner", provisioner);
    if (doc_equal(asked, claim))
        return 0;
    event_normal(
        rc->client, claim, "ExternalProvisioning",
        "Waiting for a volume to be created either by the external provisioner '%s' or manually by the "
        "system administrator. If volume creation is delayed, please verify that the provisioner is "
        "running and correctly registered.",
        provisioner);
    return update_if_changed(rc, &res_persistentvolumeclaims, claim, asked, err);
}

/* A claim made before there was a default class gets it when one appears. */
static int adopt_default_class(Reconcile *rc, const Doc *claim, Error *err)
{
    const Doc *updated = claim;
    if (!doc_has(claim, "spec.storageClassName"))
        FOR_EACH (class, doc_list_sorted(cached_list(rc->client, &res_storageclasses, NULL), compare_age))
            if (str_eq(meta_annotation(class, "storageclass.kubernetes.io/is-default-class"), "true"))
                doc_set_str(&updated, "spec.storageClassName", meta_name(class));
    if (updated == claim)
        event_normal(rc->client, claim, "FailedBinding",
                     "no persistent volumes available for this claim and no storage class is set");
    return update_if_changed(rc, &res_persistentvolumeclaims, claim, updated, err);
}

static int claim_reconcile(Reconcile *rc, const Doc *claim, Error *err)
{
    if (doc_len(claim, "spec.volumeName"))
        return follow_named_volume(rc, claim, err);
    if (meta_deleting(claim))
        return 0;
    const char *class_name = storage_class_of(claim);
    const Doc *class = cached_get(rc->client, &res_storageclasses, NULL, class_name);
    bool delayed = doc_is(class, "volumeBindingMode", "WaitForFirstConsumer");
    const Doc *volume = volume_best_for(volumes_under(rc->client, rc->key), claim, NULL);
    if (!volume && !delayed)
        volume = volume_best_for(volumes_under(rc->client, free_volumes_key(class_name)), claim, NULL);
    if (volume)
        return bind_claim(rc, claim, volume, err);

    if (!*class_name)
        return adopt_default_class(rc, claim, err);
    if (!class)
        event_warning(rc->client, claim, "ProvisioningFailed", "storageclass.storage.k8s.io \"%s\" not found",
                      class_name);
    else if (delayed && !meta_annotation(claim, ANNOTATION_SELECTED_NODE))
        event_normal(rc->client, claim, "WaitForFirstConsumer",
                     "waiting for first consumer to be created before binding");
    else if (doc_is(class, "provisioner", LOCAL_PROVISIONER))
        return provision_directory(rc, claim, class, err);
    else if (!doc_is(class, "provisioner", NO_PROVISIONER))
        return ask_provisioner(rc, claim, doc_str(class, "provisioner"), err);
    return 0;
}

/* A claim is found under the name of its volume, or under "" until it has one. */
static StrList index_by_volume(const Doc *claim)
{
    StrList names = { 0 };
    str_list_add(&names, doc_str(claim, "spec.volumeName"));
    return names;
}

static void add_claims_of(Controller *c, const char *volume_name)
{
    FOR_EACH (claim, informer_lookup(informer_for(&c->client, &res_persistentvolumeclaims), index_by_volume,
                                     volume_name))
        controller_add(c, claim);
}

static void volume_changed(Controller *c, const Doc *old, const Doc *volume)
{
    add_claims_of(c, meta_name(latest(old, volume)));
    if (doc_has(volume, "spec.claimRef"))
        controller_add_key(c, index_by_claim(volume).items[0]);
    else if (doc_is(volume, "status.phase", "Available"))
        add_claims_of(c, "");
}

static void class_changed(Controller *c, const Doc *old, const Doc *class)
{
    add_claims_of(c, "");
}

const ControllerType controller_claim = {
    .name = "persistentvolume-controller",
    .resource = &res_persistentvolumeclaims,
    .watches = WATCHES({ &res_persistentvolumes, volume_changed }, { &res_storageclasses, class_changed },
                       { &res_nodes }),
    .reconcile = claim_reconcile,
};

/* ---- Volumes ---- */

static int set_volume_phase(Reconcile *rc, const Doc *volume, const char *phase, const char *message,
                            Error *err)
{
    const Doc *updated = volume;
    doc_set_str(&updated, "status.phase", phase);
    doc_set(&updated, "status.message", doc_of_str(message));
    return client_update_status(rc->client, &res_persistentvolumes, volume, updated, err);
}

static int reclaim(Reconcile *rc, const Doc *volume, Error *err)
{
    const char *policy = doc_str(volume, "spec.persistentVolumeReclaimPolicy");
    bool external = meta_annotation(volume, ANNOTATION_PROVISIONED_BY) || doc_has(volume, "spec.csi");
    if (str_eq(policy, "Recycle") || (str_eq(policy, "Delete") && !external)) {
        const char *message =
            strf("no provisioner can carry out the reclaim policy %s for this volume", policy);
        if (!doc_is(volume, "status.phase", "Failed"))
            event_warning(rc->client, volume, str_cat("VolumeFailed", policy), "%s", message);
        return set_volume_phase(rc, volume, "Failed", message, err);
    }
    if (!doc_is(volume, "status.phase", "Released"))
        return set_volume_phase(rc, volume, "Released", NULL, err);
    if (!str_eq(policy, "Delete") || !is_local(volume) || meta_deleting(volume))
        return 0;
    /* At this revision only: its policy may just have been changed to keep the data. */
    return client_delete(
        rc->client, &res_persistentvolumes, volume,
        doc_build("{preconditions:{resourceVersion:%s}}", doc_str(volume, "metadata.resourceVersion")), err);
}

/* An IndexFn: the volumes whose directories a node has. */
static StrList volumes_on(const Doc *node)
{
    StrList names = { 0 };
    STR_EACH (entry, doc_strings(node, "status.volumesInUse"))
        if (str_starts(entry, LOCAL_PROVISIONER "/"))
            str_list_add(&names, str_after(entry, LOCAL_PROVISIONER "/"));
    return names;
}

/* A volume whose data goes with it stays until its node, which may be down, has removed that. */
static bool awaits_node(const Client *client, const Doc *volume)
{
    return is_local(volume) && doc_is(volume, "spec.persistentVolumeReclaimPolicy", "Delete") &&
           (!meta_deleting(volume) || meta_has_finalizer(volume, DATA_FINALIZER)) &&
           informer_lookup(informer_for(client, &res_nodes), volumes_on, meta_name(volume)).len;
}

static int volume_reconcile(Reconcile *rc, const Doc *volume, Error *err)
{
    bool awaits = awaits_node(rc->client, volume);
    if (awaits != meta_has_finalizer(volume, DATA_FINALIZER)) {
        meta_set_finalizer(&volume, DATA_FINALIZER, awaits);
        return client_update(rc->client, &res_persistentvolumes, volume, NULL, err);
    }
    const Doc *named = doc_get(volume, "spec.claimRef");
    if (!doc_len(named, "uid"))
        return set_volume_phase(rc, volume, "Available", NULL, err);
    const char *ns = doc_str(named, "namespace"), *name = doc_str(named, "name");
    const Doc *claim = cached_get(rc->client, &res_persistentvolumeclaims, ns, name);
    /* Data is at stake, so the cache's word is not enough. */
    if (!doc_is(named, "uid", meta_uid(claim)) &&
        client_get(rc->client, &res_persistentvolumeclaims, ns, name, &claim, err) < 0 &&
        error_ignore(err, REASON_NOT_FOUND) < 0)
        return -1;
    if (!doc_is(named, "uid", meta_uid(claim)))
        return reclaim(rc, volume, err);
    if (doc_is(claim, "spec.volumeName", rc->key))
        return set_volume_phase(rc, volume, "Bound", NULL, err);
    if (!doc_len(claim, "spec.volumeName"))
        return 0;

    /* Its claim was bound to another. */
    if (meta_annotation(volume, ANNOTATION_PROVISIONED_BY) &&
        doc_is(volume, "spec.persistentVolumeReclaimPolicy", "Delete"))
        return reclaim(rc, volume, err);
    doc_remove(&volume, meta_annotation(volume, ANNOTATION_BOUND_BY_CONTROLLER) ? "spec.claimRef"
                                                                                : "spec.claimRef.uid");
    meta_set_annotation(&volume, ANNOTATION_BOUND_BY_CONTROLLER, NULL);
    return client_update(rc->client, &res_persistentvolumes, volume, NULL, err);
}

static void claim_changed(Controller *c, const Doc *old, const Doc *claim)
{
    FOR_EACH (volume, volumes_under(&c->client, meta_key(latest(old, claim))))
        controller_add(c, volume);
}

static void node_volumes_changed(Controller *c, const Doc *old, const Doc *node)
{
    if (doc_same(old, node, "status.volumesInUse"))
        return;
    STR_EACH (name, volumes_on(old))
        controller_add_key(c, name);
    STR_EACH (name, volumes_on(node))
        controller_add_key(c, name);
}

const ControllerType controller_volume = {
    .name = "persistentvolume-controller",
    .resource = &res_persistentvolumes,
    .watches = WATCHES({ &res_persistentvolumeclaims, claim_changed }, { &res_nodes, node_volumes_changed }),
    .reconcile = volume_reconcile,
};

/* ---- The default class ---- */

/* Only at start, and only if there is no class at all, so that a user can replace it. */
static int make_default_class(Reconcile *rc, Error *err)
{
    if (informer_count(informer_for(rc->client, &res_storageclasses)))
        return 0;
    const Doc *class = object_new(&res_storageclasses, NULL, rc->key);
    meta_set_annotation(&class, "storageclass.kubernetes.io/is-default-class", "true");
    doc_overlay(&class, "",
                doc_build("{provisioner:%s, reclaimPolicy:'Delete', allowVolumeExpansion:true,"
                          "volumeBindingMode:'WaitForFirstConsumer'}",
                          LOCAL_PROVISIONER));
    return create_if_missing(rc, &res_storageclasses, class, err);
}

static void default_class_start(Controller *c)
{
    controller_add_key(c, "standard");
}

const ControllerType controller_default_class = {
    .name = "default-storageclass-controller",
    .watches = WATCHES({ &res_storageclasses }),
    .absent = make_default_class,
    .start = default_class_start,
};
