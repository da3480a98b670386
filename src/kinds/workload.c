/* The kinds that keep pods running: Deployment, ReplicaSet, ReplicationController, DaemonSet, StatefulSet,
 * and the ControllerRevisions of the last two. */
#include "kinds/rules.h"
#include "object/selector.h"

#define WORKLOAD_FLAGS (KIND_STATUS | KIND_GENERATION)
#define TEMPLATE_GENERATION "deprecated.daemonset.template.generation"
#define STRATEGY_LAYOUT "Type='' RollingUpdate{MaxUnavailable=0 MaxSurge=0}"

static const ScalePaths scale_paths = { "spec.replicas", "status.replicas", "spec.selector" };

static const Default disabled[] = {
    { "spec.template.spec", .apply = drop_disabled_pod_features },
    { "status.terminatingReplicas", .drop = true },
    { 0 },
};

int64_t check_count_or_percent(const Field *field, const char *path)
{
    if (doc_type(doc_get(field->value, path)) != DOC_STRING) {
        check_at_least(field, path, 0);
        return doc_int(field->value, path);
    }
    int64_t number = 0;
    const char *text = doc_str(field->value, path);
    str_to_int(str_copy_n(text, strlen(text) - check_name(field, path, name_faults_percent)), &number);
    return number;
}

void check_at_most_all(const Field *field, const char *path)
{
    const char *text = doc_str(field->value, path);
    if (name_is(name_faults_percent, text) && g_ascii_strtoull(text, NULL, 10) > 100)
        fault_invalid(field, path, "must not be greater than 100%%");
}

static void fault_unselected(const Field *spec)
{
    fault_value(spec, "template.metadata.labels", doc_get(spec->value, "template.metadata.labels"),
                "`selector` does not match template `labels`");
}

void check_template_selected(const Field *spec)
{
    const Doc *selector = doc_get(spec->value, "selector");
    if (selector_is_usable(selector) &&
        !selector_matches(selector, doc_get(spec->value, "template.metadata.labels")))
        fault_unselected(spec);
}

static void fault_selector(const Field *spec, const char *detail)
{
    fault(spec, "selector", FAULT_INVALID, shown_struct(doc_get(spec->value, "selector"), SELECTOR_LAYOUT),
          detail);
}

/* Returns whether it can be evaluated. */
static bool check_selector(const Field *spec, const char *kind)
{
    const Doc *selector = doc_get(spec->value, "selector");
    check_if(spec, "selector", check_label_selector);
    if (doc_type(selector) == DOC_OBJECT && !selector->len)
        fault_selector(spec, str_cat("empty selector is invalid for ", kind));
    check_template_selected(spec);
    return selector_is_usable(selector);
}

static void check_selector_unchanged(const Field *spec)
{
    if (field_changed(spec, "selector"))
        fault_selector(spec, "field is immutable");
}

static void check_runs_forever(const Field *spec, const char *kind)
{
    check_enum(spec, "template.spec.restartPolicy", STRINGS("Always"));
    if (doc_has(spec->value, "template.spec.activeDeadlineSeconds"))
        fault_forbidden(spec, "template.spec.activeDeadlineSeconds",
                        "activeDeadlineSeconds in %s is not Supported", kind);
}

/* No count is negative, and those that count some of the replicas do not exceed them. */
static void check_counts(const Field *object, const char *ready)
{
    const Field *status = field_at(object, "status");
    DOC_EACH_MEMBER (member, status->value, "") {
        const char *name = member->key->text;
        if (member->value->type == DOC_INT)
            check_at_least(status, name, 0);
        if (str_ends(name, "Replicas") && !str_eq(name, "unavailableReplicas") &&
            doc_int(member->value, "") > doc_int(status->value, "replicas"))
            fault_number(status, name, "cannot be greater than status.replicas");
    }
    if (doc_int(status->value, "availableReplicas") > doc_int(status->value, "readyReplicas"))
        fault_number(status, "availableReplicas", "cannot be greater than %s", ready);
    if (doc_int_or(status->value, "collisionCount", INT64_MIN) <
        doc_int_or(status->old, "collisionCount", INT64_MIN))
        fault_number(status, "collisionCount", "cannot be decremented");
}

static void workload_validate_status(const Field *object)
{
    check_counts(object, "readyReplicas");
}

static const Doc *cell_ready(const Doc *object)
{
    return doc_of_str(strf("%" PRId64 "/%" PRId64, doc_int(object, "status.readyReplicas"),
                           doc_int(object, "spec.replicas")));
}

// clang-format off
#define REPLICA_COLUMNS(selector_cell) \
    COLUMNS(COLUMN_NAME, \
            { "Desired", "spec.replicas", .type = "integer" }, \
            { "Current", "status.replicas", .type = "integer" }, \
            { "Ready", "status.readyReplicas", .type = "integer" }, \
            COLUMN_AGE, \
            COLUMNS_OF_POD("spec.template.spec"), \
            { "Selector", "spec.selector", selector_cell, .wide = true })
// clang-format on

/* ---- ReplicaSet and ReplicationController ---- */

static void replicaset_validate(const Field *object)
{
    const Field *spec = field_at(object, "spec");
    warn_workload_name(object);
    check_not_negative(spec, STRINGS("replicas", "minReadySeconds"));
    if (!doc_has(spec->value, "selector"))
        fault_required(spec, "selector", NULL);
    if (check_selector(spec, "deployment")) {
        check_pod_template(field_at(spec, "template"));
        check_runs_forever(spec, "ReplicaSet");
    } else {
        fault_selector(spec, "invalid label selector");
    }
    check_selector_unchanged(spec);
}

const Kind kind_replicasets = {
    .resource = &res_replicasets,
    .short_names = STRINGS("rs"),
    .categories = STRINGS("all"),
    .flags = WORKLOAD_FLAGS,
    .scale = &scale_paths,
    .defaults =
        DEFAULTS({ "spec.replicas", .json = "1" }, { "spec.template", .inside = pod_template_defaults }),
    .disabled = disabled,
    .validate = replicaset_validate,
    .validate_status = workload_validate_status,
    .columns = REPLICA_COLUMNS(cell_selector),
};

static void default_from_template_labels(const Doc **object)
{
    STR_EACH (path, str_list_of(STRINGS("spec.selector", "metadata.labels")))
        if (!doc_len(*object, path))
            doc_set(object, path, doc_get(*object, "spec.template.metadata.labels"));
}

static void controller_validate(const Field *object)
{
    const Field *spec = field_at(object, "spec");
    warn_workload_name(object);
    check_not_negative(spec, STRINGS("replicas", "minReadySeconds"));
    check_required(spec, "selector");
    if (!check_required(spec, "template"))
        return;
    if (!labels_include(doc_get(spec->value, "template.metadata.labels"), doc_get(spec->value, "selector")))
        fault_unselected(spec);
    check_pod_template(field_at(spec, "template"));
    check_runs_forever(spec, "ReplicationController");
}

const Kind kind_replicationcontrollers = {
    .resource = &res_replicationcontrollers,
    .short_names = STRINGS("rc"),
    .categories = STRINGS("all"),
    .flags = WORKLOAD_FLAGS | KIND_ORPHANS,
    .scale = &scale_paths,
    .defaults =
        DEFAULTS({ "spec.replicas", .json = "1" }, { "spec.template", .inside = pod_template_defaults },
                 { "", .apply = default_from_template_labels }),
    .disabled = disabled,
    .validate = controller_validate,
    .validate_status = workload_validate_status,
    .fields = SELECTABLE({ "status.replicas", .absent = "0" }),
    .columns = REPLICA_COLUMNS(cell_labels),
};

/* ---- Deployment ---- */

static void default_deployment_rollout(const Doc **strategy)
{
    if (doc_is(*strategy, "type", "RollingUpdate"))
        defaults_apply(
            DEFAULTS({ "rollingUpdate.maxUnavailable", "25%" }, { "rollingUpdate.maxSurge", "25%" }),
            strategy);
}

static void check_strategy_type(const Field *strategy, const char *const *types)
{
    if (!str_among(doc_str(strategy->value, "type"), types))
        fault_unsupported(field_as(strategy, "", shown_struct(strategy->value, STRATEGY_LAYOUT)), "", types);
}

static void check_deployment_strategy(const Field *strategy)
{
    const Field *rolling = field_at(strategy, "rollingUpdate");
    check_strategy_type(strategy, STRINGS("Recreate", "RollingUpdate"));
    if (doc_is(strategy->value, "type", "Recreate"))
        check_absent(rolling, "", "may not be specified when strategy `type` is 'Recreate'");
    if (!doc_is(strategy->value, "type", "RollingUpdate"))
        return;
    int64_t unavailable = check_count_or_percent(rolling, "maxUnavailable");
    if (!check_count_or_percent(rolling, "maxSurge") && !unavailable)
        fault_invalid(rolling, "maxUnavailable", "may not be 0 when `maxSurge` is 0");
    check_at_most_all(rolling, "maxUnavailable");
}

static void deployment_validate(const Field *object)
{
    const Field *spec = field_at(object, "spec");
    replicaset_validate(object);
    check_deployment_strategy(field_at(spec, "strategy"));
    check_not_negative(spec, STRINGS("revisionHistoryLimit", "progressDeadlineSeconds"));
    if (doc_int(spec->value, "progressDeadlineSeconds") <= doc_int(spec->value, "minReadySeconds"))
        fault_number(spec, "progressDeadlineSeconds", "must be greater than minReadySeconds");
}

const Kind kind_deployments = {
    .resource = &res_deployments,
    .short_names = STRINGS("deploy"),
    .categories = STRINGS("all"),
    .flags = WORKLOAD_FLAGS,
    .scale = &scale_paths,
    .defaults =
        DEFAULTS({ "spec.replicas", .json = "1" }, { "spec.revisionHistoryLimit", .json = "10" },
                 { "spec.progressDeadlineSeconds", .json = "600" }, { "spec.strategy.type", "RollingUpdate" },
                 { "spec.strategy", .apply = default_deployment_rollout },
                 { "spec.template", .inside = pod_template_defaults }),
    .disabled = disabled,
    .status_ignores = STRINGS("spec", "metadata.labels"),
    .generation_paths = STRINGS("spec", "metadata.annotations"),
    .validate = deployment_validate,
    .validate_status = workload_validate_status,
    .columns = COLUMNS(
        COLUMN_NAME, { "Ready", .cell = cell_ready }, { "Up-to-date", "status.updatedReplicas", cell_number },
        { "Available", "status.availableReplicas", cell_number }, COLUMN_AGE,
        COLUMNS_OF_POD("spec.template.spec"), { "Selector", "spec.selector", cell_selector, .wide = true }),
};

/* ---- DaemonSet ---- */

static void default_daemonset(const Doc **object)
{
    if (doc_is(*object, "spec.updateStrategy.type", "RollingUpdate"))
        defaults_apply(DEFAULTS({ "spec.updateStrategy.rollingUpdate.maxUnavailable", .json = "1" },
                                { "spec.updateStrategy.rollingUpdate.maxSurge", .json = "0" }),
                       object);
    if (!meta_annotation(*object, TEMPLATE_GENERATION))
        meta_set_annotation(object, TEMPLATE_GENERATION, "0");
}

/* The annotation counts changes of the template. */
static void daemonset_prepare(Write *write)
{
    int64_t generation = 0;
    str_to_int(str_or(meta_annotation(write->old ? write->old : write->object, TEMPLATE_GENERATION), ""),
               &generation);
    if (write->old && generation < INT64_MAX)
        generation +=
            !doc_alike(doc_get(write->object, "spec.template"), doc_get(write->old, "spec.template"));
    meta_set_annotation(&write->object, TEMPLATE_GENERATION, str_from_int(MAX(generation, 1)));
}

static void daemonset_prepare_status(Write *write)
{
    meta_set_annotation(&write->object, TEMPLATE_GENERATION,
                        meta_annotation(write->old, TEMPLATE_GENERATION));
}

static void check_daemonset_rollout(const Field *rolling)
{
    int64_t unavailable = check_count_or_percent(rolling, "maxUnavailable");
    int64_t surge = check_count_or_percent(rolling, "maxSurge");
    check_at_most_all(rolling, "maxUnavailable");
    check_at_most_all(rolling, "maxSurge");
    if (unavailable && surge)
        fault_invalid(rolling, "maxSurge", "may not be set when maxUnavailable is non-zero");
    if (!unavailable && !surge)
        fault_required(rolling, "maxUnavailable", "cannot be 0 when maxSurge is 0");
}

static void daemonset_validate(const Field *object)
{
    const Field *spec = field_at(object, "spec");
    check_selector(spec, "daemonset");
    check_selector_unchanged(spec);
    check_pod_template(field_at(spec, "template"));
    check_runs_forever(spec, "DaemonSet");
    check_not_negative(spec, STRINGS("minReadySeconds", "revisionHistoryLimit"));
    check_strategy_type(field_at(spec, "updateStrategy"), STRINGS("RollingUpdate", "OnDelete"));
    if (doc_is(spec->value, "updateStrategy.type", "RollingUpdate"))
        check_daemonset_rollout(field_at(spec, "updateStrategy.rollingUpdate"));
}

const Kind kind_daemonsets = {
    .resource = &res_daemonsets,
    .short_names = STRINGS("ds"),
    .categories = STRINGS("all"),
    .flags = WORKLOAD_FLAGS,
    .defaults = DEFAULTS(
        { "spec.revisionHistoryLimit", .json = "10" }, { "spec.updateStrategy.type", "RollingUpdate" },
        { "spec.template", .inside = pod_template_defaults }, { "", .apply = default_daemonset }),
    .disabled = disabled,
    .prepare = daemonset_prepare,
    .prepare_status = daemonset_prepare_status,
    .validate = daemonset_validate,
    .validate_status = workload_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Desired", "status.desiredNumberScheduled", .type = "integer" },
                       { "Current", "status.currentNumberScheduled", .type = "integer" },
                       { "Ready", "status.numberReady", .type = "integer" },
                       { "Up-to-date", "status.updatedNumberScheduled", .type = "integer" },
                       { "Available", "status.numberAvailable", .type = "integer" },
                       { "Node Selector", "spec.template.spec.nodeSelector", cell_labels }, COLUMN_AGE,
                       COLUMNS_OF_POD("spec.template.spec"),
                       { "Selector", "spec.selector", cell_selector, .wide = true }),
};

/* ---- StatefulSet ---- */

static void default_statefulset_rollout(const Doc **strategy)
{
    if (!doc_has(*strategy, "type"))
        defaults_apply(DEFAULTS({ "type", "RollingUpdate" }, { "rollingUpdate", .json = "{}" }), strategy);
    if (doc_has(*strategy, "rollingUpdate"))
        defaults_apply(DEFAULTS({ "rollingUpdate.partition", .json = "0" }), strategy);
}

static void default_claim_template(const Doc **claim)
{
    doc_set_str(claim, "apiVersion", "v1");
    doc_set_str(claim, "kind", "PersistentVolumeClaim");
    kind_default(&kind_persistentvolumeclaims, claim);
}

static void check_statefulset_strategy(const Field *strategy)
{
    const char *layout = "Type='' RollingUpdate{Partition=0 MaxUnavailable}";
    const Doc *rolling = doc_get(strategy->value, "rollingUpdate");
    if (doc_is(strategy->value, "type", "RollingUpdate"))
        check_at_least(strategy, "rollingUpdate.partition", 0);
    else if (!doc_is(strategy->value, "type", "OnDelete"))
        fault_value(strategy, "", shown_struct(strategy->value, layout),
                    "must be 'RollingUpdate' or 'OnDelete'");
    else if (rolling)
        fault_value(strategy, "rollingUpdate", shown_struct(rolling, "Partition=0 MaxUnavailable"),
                    "only allowed for updateStrategy 'RollingUpdate'");
}

/* The template as the controller will use it: named by ordinal, with a volume for each claim. */
static const Doc *effective_template(const Doc *spec)
{
    const Doc *template = doc_get(spec, "template");
    DocList volumes = { 0 };
    Seen claims = { 0 };
    DOC_EACH (claim, spec, "volumeClaimTemplates")
        if (seen_add(&claims, meta_name(claim)))
            doc_list_add(&volumes, doc_build("{name:%s, persistentVolumeClaim:{claimName:%s}}",
                                             meta_name(claim), meta_name(claim)));
    DOC_EACH (volume, template, "spec.volumes")
        if (!seen_has(&claims, doc_str(volume, "name")))
            doc_list_add(&volumes, volume);
    doc_set_list(&template, "spec.volumes", volumes);
    doc_remove(&template, "spec.hostname");
    doc_remove(&template, "spec.subdomain");
    return template;
}

static void statefulset_validate(const Field *object)
{
    const Field *spec = field_at(object, "spec");
    if (!str_in(doc_str(spec->value, "podManagementPolicy"), "OrderedReady", "Parallel"))
        fault_invalid(spec, "podManagementPolicy", "must be 'OrderedReady' or 'Parallel'");
    check_statefulset_strategy(field_at(spec, "updateStrategy"));
    check_enum(spec, "persistentVolumeClaimRetentionPolicy.whenDeleted", STRINGS("Retain", "Delete"));
    check_enum(spec, "persistentVolumeClaimRetentionPolicy.whenScaled", STRINGS("Retain", "Delete"));
    check_not_negative(spec, STRINGS("replicas", "minReadySeconds", "ordinals.start"));
    if (!doc_has(spec->value, "selector"))
        fault_required(spec, "selector", NULL);
    if (check_selector(spec, "statefulset"))
        check_pod_template(field_as(spec, "template", effective_template(spec->value)));
    else
        fault_selector(spec, NULL);
    check_runs_forever(spec, "StatefulSet");
    if (doc_int(spec->value, "revisionHistoryLimit") < 0)
        warn_at(spec, "revisionHistoryLimit",
                "a negative value retains all historical revisions; a value >= 0 is recommended");

    if (!spec->old) {
        check_optional_name(spec, "serviceName", name_faults_dns_label);
        FIELD_EACH (claim, spec, "volumeClaimTemplates")
            check_claim_spec(field_at(claim, "spec"));
    } else if (!alike_except(spec->value, spec->old,
                             STRINGS("replicas", "ordinals", "template", "updateStrategy",
                                     "revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy",
                                     "minReadySeconds"))) {
        fault_forbidden(
            spec, "",
            "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', "
            "'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and "
            "'minReadySeconds' are forbidden");
    }
}

static void statefulset_validate_status(const Field *object)
{
    check_counts(object, "status.readyReplicas");
}

const Kind kind_statefulsets = {
    .resource = &res_statefulsets,
    .short_names = STRINGS("sts"),
    .categories = STRINGS("all"),
    .flags = WORKLOAD_FLAGS,
    .scale = &scale_paths,
    .defaults = DEFAULTS({ "spec.replicas", .json = "1" }, { "spec.revisionHistoryLimit", .json = "10" },
                         { "spec.podManagementPolicy", "OrderedReady" },
                         { "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain" },
                         { "spec.persistentVolumeClaimRetentionPolicy.whenScaled", "Retain" },
                         { "spec.updateStrategy", .json = "{}", .apply = default_statefulset_rollout },
                         { "spec.template", .inside = pod_template_defaults },
                         { "spec.volumeClaimTemplates", .apply = default_claim_template }),
    .disabled = DEFAULTS({ "", .inside = disabled },
                         { "spec.updateStrategy.rollingUpdate.maxUnavailable", .drop = true }),
    .name_rule = name_faults_dns_label,
    .validate = statefulset_validate,
    .validate_status = statefulset_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Ready", .cell = cell_ready }, COLUMN_AGE,
                       COLUMNS_OF_POD("spec.template.spec")),
};

/* ---- ControllerRevision ---- */

static void revision_validate(const Field *revision)
{
    DocType type = doc_type(doc_get(revision->value, "data"));
    check_at_least(revision, "revision", 0);
    if (!revision->old && type != DOC_OBJECT)
        fault_required(revision, "data",
                       type == DOC_NULL ? "data is mandatory" : "data must be a valid JSON object");
}

static const Doc *cell_controller(const Doc *revision)
{
    const Doc *owner = meta_controller(revision);
    const char *group, *version;
    if (!owner)
        return NULL;
    api_version_split(doc_str(owner, "apiVersion"), &group, &version);
    return doc_of_str(strf("%s%s%s/%s", str_lower(doc_str(owner, "kind")), *group ? "." : "", group,
                           doc_str(owner, "name")));
}

const Kind kind_controllerrevisions = {
    .resource = &res_controllerrevisions,
    .validate = revision_validate,
    .immutable = STRINGS("data"),
    .columns = COLUMNS(COLUMN_NAME, { "Controller", .cell = cell_controller, .absent = "<none>" },
                       { "Revision", "revision", cell_number }, COLUMN_AGE),
};
