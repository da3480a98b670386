/* storage.k8s.io: classes, CSI drivers and nodes, capacities and attachments. */
#include "doc/json.h"
#include "kinds/rules.h"

#define MAP_MAX_BYTES (256 * KIB)

static void check_map_size(const Field *field, const char *path)
{
    size_t size = 0;
    DOC_EACH_MEMBER (member, field->value, path)
        size += member->key->len + member->value->len;
    if (size > MAP_MAX_BYTES)
        fault(field, path, FAULT_TOO_LONG, NULL, strf("may not be more than %zu bytes", MAP_MAX_BYTES));
}

/* What both sorts of class have: a driver and its parameters, neither of which may change. */
static void check_class(const Field *class, const char *driver)
{
    if (check_required(class, driver))
        check_text(class, driver, str_lower(doc_str(class->value, driver)), name_faults_qualified);
    if (check_max_bytes(class, "parameters", 512))
        check_map_size(class, "parameters");
    if (doc_member(doc_get(class->value, "parameters"), ""))
        fault_value(class, "parameters", doc_of_str(""), "field can not be empty.");
    STR_EACH (path, str_list_of(STRINGS("parameters", driver, "reclaimPolicy")))
        if (field_changed(class, path))
            fault_forbidden(class, path, "updates to %s are forbidden.", path);
}

/* Returns the term in a form that does not depend on order. */
static const char *check_topology_term(const Field *term)
{
    Seen keys = { 0 };
    MemberList canonical = { 0 };
    FIELD_EACH (requirement, term, "matchLabelExpressions") {
        const char *key = doc_str(requirement->value, "key");
        Seen values = { 0 };
        check_required(requirement, "values");
        FIELD_EACH (value, requirement, "values")
            check_unique(value, "", &values);
        check_name(requirement, "key", name_faults_qualified);
        check_unique(requirement, "key", &keys);
        if (node_label_deprecation(key))
            warn_at(requirement, "key", "%s", node_label_deprecation(key));
        member_list_add(&canonical, key,
                        doc_of_strings(str_list_sorted(doc_strings(requirement->value, "values"))));
    }
    return json_text(doc_of_members(canonical));
}

static void storage_class_validate(const Field *class)
{
    check_class(class, "provisioner");
    if (doc_len(class->value, "reclaimPolicy"))
        check_enum(class, "reclaimPolicy", STRINGS("Delete", "Retain"));
    check_enum(class, "volumeBindingMode", STRINGS("Immediate", "WaitForFirstConsumer"));
    Seen terms = { 0 };
    FIELD_EACH (term, class, "allowedTopologies")
        if (!seen_add(&terms, check_topology_term(term)) || !term->value->len)
            fault(term, "matchLabelExpressions", FAULT_DUPLICATE, doc_of_str(""), NULL);
}

static const Doc *cell_class_name(const Doc *class)
{
    bool is_default =
        str_eq(meta_annotation(class, "storageclass.kubernetes.io/is-default-class"), "true") ||
        str_eq(meta_annotation(class, "storageclass.beta.kubernetes.io/is-default-class"), "true");
    return doc_of_str(str_cat(meta_name(class), is_default ? " (default)" : ""));
}

static const Doc *cell_truth(const Doc *value)
{
    return doc_of_bool(doc_bool(value, ""));
}

const Kind kind_storageclasses = {
    .resource = &res_storageclasses,
    .short_names = STRINGS("sc"),
    .flags = KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "reclaimPolicy", "Delete" }, { "volumeBindingMode", "Immediate" }),
    .validate = storage_class_validate,
    .immutable = STRINGS("volumeBindingMode"),
    .columns =
        COLUMNS({ "Name", .cell = cell_class_name, .format = "name" }, { "Provisioner", "provisioner" },
                { "ReclaimPolicy", "reclaimPolicy" }, { "VolumeBindingMode", "volumeBindingMode" },
                { "AllowVolumeExpansion", "allowVolumeExpansion", cell_truth }, COLUMN_AGE),
};

static void attributes_class_validate(const Field *class)
{
    check_class(class, "driverName");
    if (!doc_has(class->value, "parameters"))
        fault_required(class, "parameters", "must contain at least one key/value pair");
}

const Kind kind_volumeattributesclasses = {
    .resource = &res_volumeattributesclasses,
    .short_names = STRINGS("vac"),
    .flags = KIND_RETURNS_DELETED,
    .validate = attributes_class_validate,
    .columns = COLUMNS(COLUMN_NAME, { "DriverName", "driverName" }, COLUMN_AGE),
};

/* Its generation counts changes, but from none. */
static void driver_prepare(Write *write)
{
    if (write->old && !doc_same(write->object, write->old, "spec"))
        doc_set_int(&write->object, "metadata.generation", doc_int(write->old, "metadata.generation") + 1);
}

static void driver_validate(const Field *driver)
{
    const Field *spec = field_at(driver, "spec");
    check_enum(spec, "fsGroupPolicy", STRINGS("File", "None", "ReadWriteOnceWithFSType"));
    Seen audiences = { 0 };
    FIELD_EACH (request, spec, "tokenRequests")
        if (check_unique(request, "audience", &audiences))
            check_if(request, "expirationSeconds", check_expiration_seconds);
    DOC_EACH (mode, spec->value, "volumeLifecycleModes")
        check_enum(field_as(spec, "volumeLifecycleModes", mode), "", STRINGS("Persistent", "Ephemeral"));
    if (field_changed(spec, "attachRequired"))
        fault_value(spec, "attachedRequired", doc_get(spec->value, "attachRequired"), "field is immutable");
}

static const Doc *cell_audiences(const Doc *requests)
{
    return doc_of_str(requests ? str_join(strings_at(requests, "audience"), ",") : "<unset>");
}

const Kind kind_csidrivers = {
    .resource = &res_csidrivers,
    .flags = KIND_NEEDS_VERSION | KIND_RETURNS_DELETED,
    .defaults = DEFAULTS(
        { "spec.attachRequired", .json = "true" }, { "spec.podInfoOnMount", .json = "false" },
        { "spec.storageCapacity", .json = "false" }, { "spec.requiresRepublish", .json = "false" },
        { "spec.seLinuxMount", .json = "false" }, { "spec.fsGroupPolicy", "ReadWriteOnceWithFSType" },
        { "spec.volumeLifecycleModes", .json = "[\"Persistent\"]" }),
    .disabled = DEFAULTS({ "spec.nodeAllocatableUpdatePeriodSeconds", .drop = true }),
    .prepare = driver_prepare,
    .validate = driver_validate,
    .immutable = STRINGS("spec.volumeLifecycleModes"),
    .columns = COLUMNS(COLUMN_NAME, { "AttachRequired", "spec.attachRequired", .type = "boolean" },
                       { "PodInfoOnMount", "spec.podInfoOnMount", .type = "boolean" },
                       { "StorageCapacity", "spec.storageCapacity", .type = "boolean" },
                       { "TokenRequests", "spec.tokenRequests", cell_audiences },
                       { "RequiresRepublish", "spec.requiresRepublish", .type = "boolean" },
                       { "Modes", "spec.volumeLifecycleModes", cell_joined }, COLUMN_AGE),
};

static void csi_node_validate(const Field *node)
{
    Seen names = { 0 };
    FIELD_EACH (driver, node, "spec.drivers") {
        check_csi_driver_name(field_at(driver, "name"));
        check_unique(driver, "name", &names);
        check_required(driver, "nodeID");
        if (doc_len(driver->value, "nodeID") > 256)
            fault_invalid(driver, "nodeID", "must be 256 characters or less");
        check_at_least(driver, "allocatable.count", 0);
        Seen keys = { 0 };
        DOC_EACH (value, driver->value, "topologyKeys") {
            const Field *key = field_as(driver, "", value);
            check_required(key, "");
            check_unique(key, "", &keys);
            check_name(key, "", name_faults_qualified);
        }
        const Doc *old = doc_find(node->old, "spec.drivers", "name", doc_str(driver->value, "name"));
        if (old && !doc_alike(old, driver->value))
            fault_value(node, "spec.drivers", driver->value, "field is immutable");
    }
}

const Kind kind_csinodes = {
    .resource = &res_csinodes,
    .flags = KIND_NEEDS_VERSION | KIND_RETURNS_DELETED,
    .validate = csi_node_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Drivers", "spec.drivers", cell_count, .type = "integer" }, COLUMN_AGE),
};

static void capacity_validate(const Field *capacity)
{
    check_if(capacity, "nodeTopology", check_label_selector);
    check_name(capacity, "storageClassName", name_faults_dns_subdomain);
    check_resource_amount(field_at(capacity, "capacity"), "storage");
}

const Kind kind_csistoragecapacities = {
    .resource = &res_csistoragecapacities,
    .flags = KIND_NEEDS_VERSION,
    .validate = capacity_validate,
    .immutable = STRINGS("nodeTopology", "storageClassName"),
};

static void attachment_validate(const Field *attachment)
{
    const char *one = "must specify exactly one of inlineVolumeSpec and persistentVolumeName";
    const Field *spec = field_at(attachment, "spec"), *source = field_at(spec, "source");
    check_csi_driver_name(field_at(spec, "attacher"));
    check_name(spec, "nodeName", name_faults_dns_subdomain);
    if (doc_len(source->value, "") != 1)
        fault(source, "", doc_len(source->value, "") ? FAULT_FORBIDDEN : FAULT_REQUIRED, NULL, one);
    else if (doc_has(source->value, "inlineVolumeSpec"))
        check_persistent_volume_spec(field_at(source, "inlineVolumeSpec"), true);
    else if (!doc_len(source->value, "persistentVolumeName"))
        fault_required(source, "persistentVolumeName", "must specify non empty persistentVolumeName");
    if (doc_has(source->value, "persistentVolumeName"))
        check_name(source, "persistentVolumeName", name_faults_dns_subdomain);
}

static void attachment_validate_status(const Field *attachment)
{
    check_map_size(attachment, "status.attachmentMetadata");
    check_max_bytes(attachment, "status.attachError.message", KIB);
    check_max_bytes(attachment, "status.detachError.message", KIB);
}

const Kind kind_volumeattachments = {
    .resource = &res_volumeattachments,
    .flags = KIND_STATUS | KIND_NEEDS_VERSION | KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "spec.source.inlineVolumeSpec", .inside = persistent_volume_spec_defaults }),
    .disabled = DEFAULTS({ "status.attachError.errorCode", .drop = true },
                         { "status.detachError.errorCode", .drop = true }),
    .status_ignores = STRINGS("metadata", "spec"),
    .validate = attachment_validate,
    .validate_status = attachment_validate_status,
    .immutable = STRINGS("spec"),
    .columns = COLUMNS(COLUMN_NAME, { "Attacher", "spec.attacher", .format = "name" },
                       { "PV", "spec.source.persistentVolumeName" }, { "Node", "spec.nodeName" },
                       { "Attached", "status.attached", .type = "boolean" }, COLUMN_AGE),
};
