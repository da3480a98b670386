/* PersistentVolumeClaim and PersistentVolume. */
#include "kinds/rules.h"

#define CLASS_ANNOTATION "volume.beta.kubernetes.io/storage-class"
#define MOUNT_ANNOTATION "volume.beta.kubernetes.io/mount-options"
#define ATTRIBUTES_CLASS "volumeAttributesClassName"
#define VOLUME_MODES STRINGS("Block", "Filesystem")
#define INLINE "in the context of inline volumes"

static void check_access_modes(const Field *modes)
{
    bool exclusive = false, shared = false;
    DOC_EACH (mode, modes->value, "") {
        if (doc_is(mode, "", "ReadWriteOncePod"))
            exclusive = true;
        else
            shared |=
                check_enum(field_as(modes, "", mode), "",
                           STRINGS("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"));
    }
    if (exclusive && shared)
        fault_forbidden(modes, "", "may not use ReadWriteOncePod with other access modes");
}

static const Doc *cell_access_modes(const Doc *modes)
{
    static const char *const names[][2] = { { "ReadWriteOnce", "RWO" },
                                            { "ReadOnlyMany", "ROX" },
                                            { "ReadWriteMany", "RWX" },
                                            { "ReadWriteOncePod", "RWOP" } };
    StrList shown = { 0 };
    for (size_t i = 0; i < COUNT(names); i++)
        if (doc_contains(modes, "", names[i][0]))
            str_list_add(&shown, names[i][1]);
    return doc_of_str(str_join(shown, ","));
}

static const Doc *cell_volume_phase(const Doc *object)
{
    return meta_deleting(object) ? doc_of_str("Terminating") : doc_get(object, "status.phase");
}

static const Doc *cell_storage_class(const Doc *object)
{
    const char *annotated = meta_annotation(object, CLASS_ANNOTATION);
    return annotated ? doc_of_str(annotated) : doc_get(object, "spec.storageClassName");
}

static void warn_class_annotation(const Field *object)
{
    const Field *annotation = annotation_field(object, CLASS_ANNOTATION);
    if (annotation)
        warn_at(annotation, "", "deprecated since v1.8; use \"storageClassName\" attribute instead");
}

static void check_mode_unchanged(const Field *object)
{
    if (field_changed(object, "spec.volumeMode"))
        fault_value(object, "volumeMode", doc_get(object->value, "spec.volumeMode"), "field is immutable");
}

static void check_amounts_not_negative(const Field *field, const char *path)
{
    DOC_EACH_MEMBER (amount, field->value, path)
        if (quantity_of(amount->value).nanos < 0)
            fault_value(field_key(field_at(field, path), amount->key->text), "",
                        doc_of_int(quantity_units(quantity_of(amount->value))),
                        "must be a valid resource quantity");
}

/* ---- PersistentVolumeClaim ---- */

const Default claim_spec_defaults[] = {
    { "volumeMode", "Filesystem" },
    { "resources", .inside = resource_requirements_defaults },
    { 0 },
};

/* dataSource is the older field, and each stands in for the other. */
static void claim_prepare(Write *write)
{
    const Doc *source = doc_get(write->object, "spec.dataSource"),
              *reference = doc_get(write->object, "spec.dataSourceRef");
    const char *type = str_cat(doc_str(source, "apiGroup"), "/", doc_str(source, "kind"));
    if (doc_len(reference, "namespace"))
        reference = NULL;
    if (!reference && !doc_has(write->old, "spec.dataSource") &&
        !str_in(type, "/PersistentVolumeClaim", "snapshot.storage.k8s.io/VolumeSnapshot"))
        source = NULL;
    if (!reference)
        reference = source;
    if (!source) {
        source = reference;
        doc_remove(&source, "namespace");
    }
    doc_set(&write->object, "spec.dataSource", source);
    doc_set(&write->object, "spec.dataSourceRef", reference);
    if (!write->old)
        doc_set_str(&write->object, "status.phase", "Pending");
}

static void check_data_source(const Field *source)
{
    check_all_required(source, STRINGS("name", "kind"));
    if (!doc_len(source->value, "apiGroup") && !doc_is(source->value, "kind", "PersistentVolumeClaim"))
        fault_value(source, "", doc_of_str(doc_str(source->value, "kind")),
                    "must be 'PersistentVolumeClaim' when referencing the default apiGroup");
    check_optional_name(source, "apiGroup", name_faults_dns_subdomain);
    check_optional_name(source, "namespace", name_faults_dns_label);
}

void check_claim_spec(const Field *spec)
{
    const Doc *source = doc_get(spec->value, "dataSource"),
              *reference = doc_get(spec->value, "dataSourceRef");
    if (!doc_len(spec->value, "accessModes"))
        fault_required(spec, "accessModes", "at least 1 access mode is required");
    check_if(spec, "accessModes", check_access_modes);
    check_if(spec, "selector", check_label_selector);
    const Field *size =
        field_key(field_as(spec, "resources", doc_get(spec->value, "resources.requests")), "storage");
    if (check_required(size, ""))
        check_quantity_positive(size);
    warn_fractional_bytes(spec, "resources.requests", "storage");
    warn_fractional_bytes(spec, "resources.limits", "storage");
    check_optional_name(spec, "storageClassName", name_faults_dns_subdomain);
    check_optional_name(spec, ATTRIBUTES_CLASS, name_faults_dns_subdomain);
    check_optional_enum(spec, "volumeMode", VOLUME_MODES);
    check_if(spec, "dataSource", check_data_source);
    check_if(spec, "dataSourceRef", check_data_source);
    if (source && doc_len(reference, "namespace"))
        fault_value(spec, "", &doc_empty_object,
                    "may not be specified when dataSourceRef.namespace is specified");
    else if (source && reference && !alike_except(source, reference, STRINGS("namespace")))
        fault_value(spec, "", &doc_empty_object, "must match dataSourceRef");
}

/* A claim without a class may be given one, if it agrees with any annotation that stood for it. */
static bool check_class_change(const Field *claim)
{
    const char *was = meta_annotation(claim->old, CLASS_ANNOTATION),
               *is = meta_annotation(claim->value, CLASS_ANNOTATION);
    bool adopts = !doc_has(claim->old, "spec.storageClassName") &&
                  doc_has(claim->value, "spec.storageClassName") &&
                  (!was || doc_is(claim->value, "spec.storageClassName", was));
    if (!str_eq(was, is) && !(adopts && was && !is))
        fault_value(claim, "metadata.annotations." CLASS_ANNOTATION, doc_of_str(str_or(is, "")),
                    "field is immutable");
    return adopts;
}

static void check_claim_update(const Field *claim)
{
    const Field *spec = field_at(claim, "spec");
    StrList mutable = { 0 };
    if (check_class_change(claim))
        str_list_add(&mutable, "storageClassName");
    if (!doc_has(spec->old, "volumeName"))
        str_list_add(&mutable, "volumeName");
    if (doc_is(claim->old, "status.phase", "Bound")) {
        str_list_add(&mutable, "resources.requests.storage");
        str_list_add(&mutable, ATTRIBUTES_CLASS);
    }
    if (!alike_except(spec->value, spec->old, str_list_terminated(mutable)))
        fault_forbidden(spec, "",
                        "spec is immutable after creation except resources.requests and "
                        "volumeAttributesClassName for bound claims");

    const Field *size = field_at(spec, "resources.requests.storage");
    if (quantity_compare(quantity_of(size->value), quantity_of(size->old)) < 0 &&
        quantity_compare(quantity_of(size->value),
                         quantity_of(doc_get(claim->old, "status.capacity.storage"))) <= 0)
        fault_forbidden(size, "", "field can not be less than status.capacity");
    check_mode_unchanged(claim);
    if (field_changed(spec, ATTRIBUTES_CLASS) && !doc_len(spec->value, ATTRIBUTES_CLASS) &&
        doc_has(claim->old, "status.currentVolumeAttributesClassName"))
        fault_forbidden(spec, ATTRIBUTES_CLASS,
                        "update to %s is forbidden when status.currentVolumeAttributesClassName is not nil",
                        doc_has(spec->value, ATTRIBUTES_CLASS) ? "empty string" : "nil");
}

static void claim_validate(const Field *claim)
{
    warn_class_annotation(claim);
    check_claim_spec(field_at(claim, "spec"));
    if (claim->old)
        check_claim_update(claim);
}

static void check_storage_key(const Field *list, const Doc *key)
{
    if (check_text(list, "", key->text, name_faults_qualified) && resource_is_native(key->text))
        check_enum(field_as(list, "", key), "", STRINGS("storage"));
}

static void claim_validate_status(const Field *claim)
{
    const char *const *states = STRINGS("ControllerResizeInProgress", "ControllerResizeInfeasible",
                                        "NodeResizeInProgress", "NodeResizeInfeasible", "NodeResizePending");
    const Field *statuses = field_at(claim, "status.allocatedResourceStatuses");
    check_amounts_not_negative(claim, "status.capacity");
    check_amounts_not_negative(claim, "status.allocatedResources");
    DOC_EACH_MEMBER (member, claim->value, "status.allocatedResources")
        check_storage_key(field_at(claim, "status.allocatedResources"), member->key);
    DOC_EACH_MEMBER (member, statuses->value, "") {
        check_storage_key(statuses, member->key);
        if (!str_among(doc_str(member->value, ""), states))
            fault_unsupported(field_as(statuses, "", member->key), "", states);
    }
}

static const Doc *cell_bound_capacity(const Doc *claim)
{
    return doc_has(claim, "spec.volumeName")
               ? doc_of_str(str_or(doc_str(claim, "status.capacity.storage"), "0"))
               : NULL;
}

static const Doc *cell_bound_modes(const Doc *claim)
{
    return doc_has(claim, "spec.volumeName") ? cell_access_modes(doc_get(claim, "status.accessModes")) : NULL;
}

const Kind kind_persistentvolumeclaims = {
    .resource = &res_persistentvolumeclaims,
    .short_names = STRINGS("pvc"),
    .flags = KIND_STATUS | KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "spec", .inside = claim_spec_defaults }, { "status.phase", "Pending" },
                         { "status.capacity", .apply = default_resource_list },
                         { "status.allocatedResources", .apply = default_resource_list }),
    .prepare = claim_prepare,
    .validate = claim_validate,
    .validate_status = claim_validate_status,
    .columns =
        COLUMNS(COLUMN_NAME, { "Status", .cell = cell_volume_phase }, { "Volume", "spec.volumeName" },
                { "Capacity", .cell = cell_bound_capacity }, { "Access Modes", .cell = cell_bound_modes },
                { "StorageClass", .cell = cell_storage_class },
                { "VolumeAttributesClass", "spec." ATTRIBUTES_CLASS, .absent = "<unset>" }, COLUMN_AGE,
                { "VolumeMode", "spec.volumeMode", .absent = "<unset>", .wide = true }),
};

/* ---- PersistentVolume ---- */

const Default persistent_volume_spec_defaults[] = {
    { "", .inside = volume_source_defaults },
    { "capacity", .apply = default_resource_list },
    { 0 },
};

static void volume_prepare(Write *write)
{
    if (!write->old)
        doc_set(&write->object, "status",
                doc_build("{phase:'Pending', lastPhaseTransitionTime:%p}", doc_of_time(clock_now())));
}

static void volume_prepare_status(Write *write)
{
    const char *path = "status.lastPhaseTransitionTime";
    if (!doc_has(write->object, path))
        doc_take(&write->object, write->old, path);
    if (!doc_same(write->object, write->old, "status.phase") && doc_same(write->object, write->old, path))
        doc_set(&write->object, path, doc_of_time(clock_now()));
}

static void check_inlined_volume(const Field *spec)
{
    STR_EACH (path, str_list_of(STRINGS("claimRef", "capacity", "nodeAffinity", "storageClassName")))
        check_absent(spec, path, "may not be specified " INLINE);
    if (!doc_has(spec->value, "csi"))
        fault_required(spec, "csi", "has to be specified " INLINE);
    if (!str_in(doc_str(spec->value, "persistentVolumeReclaimPolicy"), "", "Retain"))
        fault_forbidden(spec, "persistentVolumeReclaimPolicy", "may only be Retain " INLINE);
    if (doc_has(spec->value, "volumeMode") && !doc_is(spec->value, "volumeMode", "Filesystem"))
        fault_forbidden(spec, "volumeMode", "may not specify volumeMode other than Filesystem " INLINE);
}

static void check_standalone_volume(const Field *spec)
{
    const Field *capacity = field_at(spec, "capacity");
    check_required(capacity, "");
    if (doc_len(capacity->value, "") != 1 || !doc_has(capacity->value, "storage"))
        fault(capacity, "", FAULT_NOT_SUPPORTED, capacity->value ? capacity->value : &doc_null,
              "supported values: \"storage\"");
    check_amounts_not_negative(capacity, "");
    DOC_EACH_MEMBER (amount, capacity->value, "")
        check_quantity_positive(field_key(capacity, amount->key->text));
    check_optional_enum(spec, "persistentVolumeReclaimPolicy", STRINGS("Delete", "Recycle", "Retain"));
    if (doc_has(spec->value, "nodeAffinity") && !doc_has(spec->value, "nodeAffinity.required"))
        fault_required(spec, "nodeAffinity.required", "must specify required node constraints");
    check_if(spec, "nodeAffinity.required", check_node_selector);
    check_optional_name(spec, "storageClassName", name_faults_dns_subdomain);
    check_optional_enum(spec, "volumeMode", VOLUME_MODES);
}

void check_persistent_volume_spec(const Field *spec, bool inlined)
{
    const char *host_path = doc_str(spec->value, "hostPath.path");
    (inlined ? check_inlined_volume : check_standalone_volume)(spec);
    check_required(spec, "accessModes");
    check_if(spec, "accessModes", check_access_modes);
    check_volume_source(spec, true);
    if (doc_is(spec->value, "persistentVolumeReclaimPolicy", "Recycle")) {
        if (*host_path == '/' && !host_path[strspn(host_path, "/.")])
            fault_forbidden(spec, "persistentVolumeReclaimPolicy",
                            "may not be 'recycle' for a hostPath mount of '/'");
        warn_at(
            spec, "persistentVolumeReclaimPolicy",
            "The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.");
    }
    if (inlined || !doc_has(spec->value, ATTRIBUTES_CLASS))
        return;
    if (!doc_len(spec->value, ATTRIBUTES_CLASS))
        fault_required(spec, ATTRIBUTES_CLASS, "an empty string is disallowed");
    check_optional_name(spec, ATTRIBUTES_CLASS, name_faults_dns_subdomain);
    if (!doc_has(spec->value, "csi"))
        fault_required(spec, "csi", "has to be specified when using volumeAttributesClassName");
}

/* A deprecated node label becomes the one that its warning names. */
static void promote_label(const Doc **key)
{
    const char *advice = node_label_deprecation(doc_str(*key, "")),
               *name = advice ? strchr(advice, '"') : NULL;
    if (name && strstr(doc_str(*key, ""), "beta."))
        *key = doc_of_str(str_copy_n(name + 1, strcspn(name + 1, "\"")));
}

static const Doc *with_promoted_labels(const Doc *affinity)
{
    defaults_apply(
        DEFAULTS({ "required.nodeSelectorTerms",
                   .inside = DEFAULTS(
                       { "matchExpressions", .inside = DEFAULTS({ "key", .apply = promote_label }) }) }),
        &affinity);
    return affinity;
}

static void check_volume_update(const Field *volume)
{
    const Field *spec = field_at(volume, "spec"), *affinity = field_at(spec, "nodeAffinity");
    const Doc *source = spec->value;
    if (!doc_has(spec->old, "csi.controllerExpandSecretRef"))
        doc_remove(&source, "csi.controllerExpandSecretRef");
    if (!alike_except(source, spec->old,
                      STRINGS("accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity",
                              "persistentVolumeReclaimPolicy", "storageClassName", ATTRIBUTES_CLASS,
                              "volumeMode")))
        fault_forbidden(spec, "persistentvolumesource",
                        "spec.persistentvolumesource is immutable after creation");
    check_mode_unchanged(volume);
    if (affinity->old &&
        !doc_equal(with_promoted_labels(affinity->value), with_promoted_labels(affinity->old)))
        fault_value(volume, "nodeAffinity", affinity->value,
                    "field is immutable, except for updating from beta label to GA");
    if (doc_has(spec->old, ATTRIBUTES_CLASS) && !doc_has(spec->value, ATTRIBUTES_CLASS))
        fault_forbidden(spec, ATTRIBUTES_CLASS, "update from non-nil value to nil is forbidden");
}

static void volume_validate(const Field *volume)
{
    const Field *options = annotation_field(volume, MOUNT_ANNOTATION);
    warn_class_annotation(volume);
    check_persistent_volume_spec(field_at(volume, "spec"), false);
    if (options && !volume_takes_mount_options(doc_get(volume->value, "spec")))
        fault_forbidden(volume, "metadata.annotations." MOUNT_ANNOTATION,
                        "may not specify mount options for this volume type");
    if (options)
        warn_at(options, "", "deprecated since v1.31; use \"mountOptions\" attribute instead");
    if (volume->old)
        check_volume_update(volume);
}

static const Doc *cell_claim(const Doc *reference)
{
    return reference ? doc_of_str(str_cat(doc_str(reference, "namespace"), "/", doc_str(reference, "name")))
                     : NULL;
}

const Kind kind_persistentvolumes = {
    .resource = &res_persistentvolumes,
    .short_names = STRINGS("pv"),
    .flags = KIND_STATUS | KIND_RETURNS_DELETED,
    .defaults =
        DEFAULTS({ "spec", .inside = persistent_volume_spec_defaults }, { "spec.volumeMode", "Filesystem" },
                 { "spec.persistentVolumeReclaimPolicy", "Retain" }, { "status.phase", "Pending" }),
    .prepare = volume_prepare,
    .prepare_status = volume_prepare_status,
    .validate = volume_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Capacity", "spec.capacity.storage", .absent = "0" },
                       { "Access Modes", "spec.accessModes", cell_access_modes },
                       { "Reclaim Policy", "spec.persistentVolumeReclaimPolicy" },
                       { "Status", .cell = cell_volume_phase }, { "Claim", "spec.claimRef", cell_claim },
                       { "StorageClass", .cell = cell_storage_class },
                       { "VolumeAttributesClass", "spec." ATTRIBUTES_CLASS, .absent = "<unset>" },
                       { "Reason", "status.reason" }, COLUMN_AGE,
                       { "VolumeMode", "spec.volumeMode", .absent = "<unset>", .wide = true }),
};
