/* Pod and PodTemplate. */
#include "kinds/pod.h"

#include "object/pod.h"

static void pod_prepare(Write *write)
{
    if (write->old)
        return;
    doc_set(&write->object, "status",
            doc_build("{phase:'Pending', qosClass:%s}", pod_qos_class(write->object)));
    if (doc_has(write->object, "spec.schedulingGates"))
        condition_set(
            &write->object,
            doc_build("{type:'PodScheduled', status:'False', reason:'SchedulingGated', lastProbeTime:null, "
                      "message:'Scheduling is blocked due to non-empty scheduling gates'}"));
    merge_label_keys(&write->object);
    adopt_apparmor_annotations(write);
}

static void pod_validate(const Field *pod)
{
    pod->check->quiet = pod->old != NULL;
    warn_workload_name(pod);
    if (!pod->old || field_changed(pod, "spec"))
        check_pod(pod, false);
    else
        check_pod_annotations(pod);
    if (pod->old) {
        check_pod_update(pod);
        return;
    }
    check_absent(pod, "spec.ephemeralContainers", "cannot be set on create");
    if (doc_has(pod->value, "spec.schedulingGates"))
        check_absent(pod, "spec.nodeName", "cannot be set until all schedulingGates have been cleared");
}

/* Older clients do not know these fields, and would wipe them. */
static void pod_prepare_status(Write *write)
{
    STR_EACH (path, str_list_of(STRINGS("status.qosClass", "status.observedGeneration")))
        if (!doc_has(write->object, path))
            doc_take(&write->object, write->old, path);
    DocList conditions = { 0 };
    DOC_EACH (condition, write->object, "status.conditions") {
        if (!doc_has(condition, "observedGeneration"))
            doc_take(&condition, condition_find(write->old, doc_str(condition, "type")),
                     "observedGeneration");
        doc_list_add(&conditions, condition);
    }
    doc_set_list(&write->object, "status.conditions", conditions);
}

static void prepare_ephemeral_containers(Write *write)
{
    const Doc *written = write->object;
    restore_paths(&write->object, write->old, STRINGS("metadata", "spec", "status"));
    doc_take(&write->object, written, "spec.ephemeralContainers");
}

/* A container that is out of place is left as written, for validation to refuse. */
static void prepare_resize(Write *write)
{
    const Doc *written = write->object;
    restore_paths(&write->object, write->old, STRINGS("metadata", "spec", "status"));
    STR_EACH (list, str_list_of(STRINGS("spec.containers", "spec.initContainers"))) {
        DocList containers = { 0 };
        DOC_EACH (container, written, list) {
            const Doc *resized = doc_at(doc_get(write->old, list), container_index);
            if (doc_same(container, resized, "name"))
                restore_paths(&resized, container, STRINGS("resources", "resizePolicy"));
            else
                resized = container;
            doc_list_add(&containers, resized);
        }
        doc_set_list(&write->object, list, containers);
    }
}

static const Default disabled_in_container_status[] = {
    { "allocatedResourcesStatus", .drop = true },
    { 0 },
};

const Kind kind_pods = {
    .resource = &res_pods,
    .short_names = STRINGS("po"),
    .categories = STRINGS("all"),
    .flags = KIND_STATUS | KIND_GENERATION | KIND_RETURNS_DELETED,
    .defaults = pod_defaults,
    .disabled = DEFAULTS({ "spec", .apply = drop_disabled_pod_features },
                         { "status.extendedResourceClaimStatus", .drop = true },
                         { "status.containerStatuses", .inside = disabled_in_container_status },
                         { "status.initContainerStatuses", .inside = disabled_in_container_status },
                         { "status.ephemeralContainerStatuses", .inside = disabled_in_container_status }),
    .prepare = pod_prepare,
    .prepare_status = pod_prepare_status,
    .status_ignores = STRINGS("spec", "metadata.deletionTimestamp", "metadata.ownerReferences"),
    .validate = pod_validate,
    .validate_status = check_pod_status,
    .subresources = SUBRESOURCES({ "ephemeralcontainers", prepare_ephemeral_containers,
                                   check_ephemeral_update, STRINGS("metadata", "status") },
                                 { "resize", prepare_resize, check_resize, STRINGS("metadata", "status") }),
    .fields = SELECTABLE({ "spec.nodeName" }, { "spec.host", "spec.nodeName" }, { "spec.restartPolicy" },
                         { "spec.schedulerName" }, { "spec.serviceAccountName" },
                         { "spec.hostNetwork", .absent = "false" }, { "status.phase" }, { "status.podIP" },
                         { "status.podIPs", "status.podIP" }, { "status.nominatedNodeName" }),
    .columns = pod_columns,
    .row_conditions = pod_row_conditions,
};

static void pod_template_validate(const Field *object)
{
    check_pod_template(field_at(object, "template"));
}

const Kind kind_podtemplates = {
    .resource = &res_podtemplates,
    .flags = KIND_GENERATION | KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "template", .inside = pod_template_defaults }),
    .disabled = DEFAULTS({ "template.spec", .apply = drop_disabled_pod_features }),
    .generation_paths = STRINGS("template"),
    .validate = pod_template_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Containers", "template.spec", cell_container_names },
                       { "Images", "template.spec", cell_container_images },
                       { "Pod Labels", "template.metadata.labels", cell_labels }),
};
