/* What a cluster is made of: Namespace, Node and ComponentStatus. */
#include "kinds/rules.h"

/* ---- Namespace ---- */

static void label_with_name(const Doc **namespace)
{
    if (*meta_name(*namespace))
        meta_set_label(namespace, "kubernetes.io/metadata.name", meta_name(*namespace));
}

static void namespace_prepare(Write *write)
{
    if (write->old) {
        doc_take(&write->object, write->old, "spec.finalizers");
        return;
    }
    doc_set_str(&write->object, "status.phase", "Active");
    if (!doc_contains(write->object, "spec.finalizers", "kubernetes"))
        doc_append(&write->object, "spec.finalizers", doc_of_str("kubernetes"));
    if (name_is(name_faults_label_value, meta_name(write->object)))
        label_with_name(&write->object); /* the name may have been generated */
}

static void check_namespace_finalizer(const Field *finalizer)
{
    check_name(finalizer, "", name_faults_qualified);
    check_finalizer_domain(finalizer);
}

static void namespace_validate(const Field *namespace)
{
    DOC_EACH (finalizer, namespace->value, "spec.finalizers")
        check_namespace_finalizer(field_as(namespace, "spec.finalizers", finalizer));
}

static void namespace_validate_status(const Field *namespace)
{
    bool deleting = meta_deleting(namespace->value);
    const char *phase = deleting ? "Terminating" : "Active";
    if (!doc_is(namespace->value, "status.phase", phase))
        fault_value(namespace, "status.Phase", doc_get(namespace->value, "status.phase"),
                    "may only be '%s' if `deletionTimestamp` is %sempty", phase, deleting ? "not " : "");
}

static void prepare_finalize(Write *write)
{
    doc_take(&write->object, write->old, "status");
}

static void validate_finalize(const Field *namespace)
{
    check_each(namespace, "spec.finalizers", check_namespace_finalizer);
}

const Kind kind_namespaces = {
    .resource = &res_namespaces,
    .short_names = STRINGS("ns"),
    .flags = KIND_STATUS | KIND_RETURNS_DELETED | KIND_NO_DELETE_COLLECTION,
    .defaults = DEFAULTS({ "status.phase", "Active" }, { "", .apply = label_with_name }),
    .prepare = namespace_prepare,
    .name_rule = name_faults_dns_label,
    .validate = namespace_validate,
    .validate_status = namespace_validate_status,
    .subresources = SUBRESOURCES({ "finalize", prepare_finalize, validate_finalize, STRINGS("status") }),
    .fields = SELECTABLE({ "status.phase" }),
    .columns = COLUMNS(COLUMN_NAME, { "Status", "status.phase" }, COLUMN_AGE),
};

/* ---- Node ---- */

static void default_node(const Doc **node)
{
    const Doc *cidr = doc_get(*node, "spec.podCIDR"), *first = doc_at(doc_get(*node, "spec.podCIDRs"), 0);
    if (!cidr)
        doc_set(node, "spec.podCIDR", first);
    else if (!doc_equal(cidr, first))
        doc_set(node, "spec.podCIDRs", doc_build("[%p]", cidr));
    if (!doc_has(*node, "status.allocatable"))
        doc_set(node, "status.allocatable", doc_get(*node, "status.capacity"));
}

static void node_validate_status(const Field *node)
{
    STR_EACH (path, str_list_of(STRINGS("status.capacity", "status.allocatable")))
        DOC_EACH_MEMBER (amount, node->value, path)
            check_resource_amount(field_as(node, str_cat(path, ".", amount->key->text), amount->value),
                                  amount->key->text);
    Seen addresses = { 0 };
    FIELD_EACH (address, node, "status.addresses")
        if (node->old && !seen_add(&addresses, str_cat(doc_str(address->value, "type"), " ",
                                                       doc_str(address->value, "address"))))
            fault(address, "", FAULT_DUPLICATE, shown_struct(address->value, "Type='' Address=''"), NULL);
}

static void check_avoided_pods(const Field *avoided)
{
    FIELD_EACH (entry, field_as(avoided, "", doc_get(avoided->value, "preferAvoidPods")), "") {
        const Doc *owner = doc_get(entry->value, "podSignature.podController");
        if (doc_type(owner) == DOC_NULL)
            fault_required(entry, "PodSignature", NULL);
        else if (!doc_bool(owner, "controller"))
            fault_value(entry, "PodSignature.PodController.Controller", &doc_false,
                        "must point to a controller");
    }
}

static void node_validate(const Field *node)
{
    const Field *spec = field_at(node, "spec");
    const Field *annotations = field_at(node, "metadata.annotations");
    check_json_annotation(annotations, "scheduler.alpha.kubernetes.io/taints", "", check_taints);
    check_json_annotation(annotations, "scheduler.alpha.kubernetes.io/preferAvoidPods", "AvoidPods",
                          check_avoided_pods);
    check_taints(field_as(node, "metadata.taints", doc_get(spec->value, "taints")));
    node_validate_status(node);
    check_positive(field_as(node, "metadata.nodeSwapStatus", doc_get(node->value, "status.nodeInfo.swap")),
                   "capacity");
    FIELD_EACH (cidr, spec, "podCIDRs")
        check_cidr(cidr, "");
    if (!one_of_each_family(doc_strings(spec->value, "podCIDRs")))
        fault_invalid(spec, "podCIDRs", "may specify no more than one CIDR for each IP family");
    if (doc_has(spec->value, "externalID"))
        warn_at(spec, "externalID", "this field is deprecated, and is unused by Kubernetes");

    if (doc_has(spec->old, "podCIDRs") && field_changed(spec, "podCIDRs"))
        fault_forbidden(spec, "podCIDRs", "node updates may not change podCIDR except from \"\" to valid");
    if (doc_has(spec->old, "providerID") && field_changed(spec, "providerID"))
        fault_forbidden(spec, "providerID",
                        "node updates may not change providerID except from \"\" to valid");
    if (field_changed(spec, "externalID"))
        fault_forbidden(spec, "externalID", "may not be updated");
}

static const Doc *cell_node_status(const Doc *node)
{
    const char *state = !condition_find(node, "Ready")  ? "Unknown"
                        : condition_true(node, "Ready") ? "Ready"
                                                        : "NotReady";
    return doc_of_str(str_cat(state, doc_bool(node, "spec.unschedulable") ? ",SchedulingDisabled" : ""));
}

static const Doc *cell_roles(const Doc *labels)
{
    StrList roles = { 0 };
    DOC_EACH_MEMBER (label, labels, "") {
        const char *role = str_eq(label->key->text, "kubernetes.io/role")
                               ? doc_str(label->value, "")
                               : str_after(label->key->text, "node-role.kubernetes.io/");
        if (!str_empty(role))
            str_list_add(&roles, role);
    }
    return doc_of_str(str_join(str_list_sorted(roles), ","));
}

static const Doc *cell_internal_ip(const Doc *addresses)
{
    return doc_get(doc_find(addresses, "", "type", "InternalIP"), "address");
}

static const Doc *cell_external_ip(const Doc *addresses)
{
    return doc_get(doc_find(addresses, "", "type", "ExternalIP"), "address");
}

const Kind kind_nodes = {
    .resource = &res_nodes,
    .short_names = STRINGS("no"),
    .flags = KIND_STATUS | KIND_CREATES_STATUS,
    .defaults =
        DEFAULTS({ "status.capacity", .apply = default_resource_list },
                 { "status.allocatable", .apply = default_resource_list }, { "", .apply = default_node }),
    .disabled = DEFAULTS({ "spec.configSource", .drop = true }, { "status.config", .drop = true }),
    .validate = node_validate,
    .validate_status = node_validate_status,
    .fields = SELECTABLE({ "spec.unschedulable", .absent = "false" }),
    .columns =
        COLUMNS(COLUMN_NAME, { "Status", .cell = cell_node_status },
                { "Roles", "metadata.labels", cell_roles, "<none>" }, COLUMN_AGE,
                { "Version", "status.nodeInfo.kubeletVersion" },
                { "Internal-IP", "status.addresses", cell_internal_ip, "<none>", .wide = true },
                { "External-IP", "status.addresses", cell_external_ip, "<none>", .wide = true },
                { "OS-Image", "status.nodeInfo.osImage", .absent = "<unknown>", .wide = true },
                { "Kernel-Version", "status.nodeInfo.kernelVersion", .absent = "<unknown>", .wide = true },
                { "Container-Runtime", "status.nodeInfo.containerRuntimeVersion", .absent = "<unknown>",
                  .wide = true }),
};

/* ---- ComponentStatus ---- */

static const Doc *cell_health(const Doc *conditions)
{
    const Doc *healthy = doc_find(conditions, "", "type", "Healthy");
    return doc_of_str(!healthy ? "Unknown" : doc_is(healthy, "status", "True") ? "Healthy" : "Unhealthy");
}

static const Doc *cell_health_message(const Doc *conditions)
{
    return doc_get(doc_find(conditions, "", "type", "Healthy"), "message");
}

static const Doc *cell_health_error(const Doc *conditions)
{
    return doc_get(doc_find(conditions, "", "type", "Healthy"), "error");
}

const Kind kind_componentstatuses = {
    .resource = &res_componentstatuses,
    .short_names = STRINGS("cs"),
    .flags = KIND_VIRTUAL,
    .deprecation = "v1 ComponentStatus is deprecated in v1.19+",
    .columns = COLUMNS(COLUMN_NAME, { "Status", "conditions", cell_health },
                       { "Message", "conditions", cell_health_message },
                       { "Error", "conditions", cell_health_error }),
};
