/* HorizontalPodAutoscaler in autoscaling/v2, the version that is stored. */
#include "kinds/autoscaler.h"

#define SOURCES STRINGS("object", "external", "pods", "resource", "containerResource")
#define POLICY(type, value) "{\"type\":\"" type "\",\"value\":" #value ",\"periodSeconds\":15}"

static const Default behavior_defaults[] = {
    { "scaleUp.stabilizationWindowSeconds", .json = "0" },
    { "scaleUp.selectPolicy", "Max" },
    { "scaleUp.policies", .json = "[" POLICY("Pods", 4) "," POLICY("Percent", 100) "]" },
    { "scaleDown.selectPolicy", "Max" },
    { "scaleDown.policies", .json = "[" POLICY("Percent", 100) "]" },
    { 0 },
};

const char *metric_source_name(const Doc *metric)
{
    char *name = str_copy(doc_str(metric, "type"));
    *name = g_ascii_tolower(*name);
    return name;
}

static void check_reference(const Field *reference, bool needs_group)
{
    const char *api_version = doc_str(reference->value, "apiVersion"), *slash = strchr(api_version, '/');
    check_required_name(reference, "kind", name_faults_path_segment);
    check_required_name(reference, "name", name_faults_path_segment);
    if (slash != strrchr(api_version, '/'))
        fault_invalid(reference, "apiVersion", "unexpected GroupVersion string: %s", api_version);
    else if (needs_group && (!slash || slash == api_version))
        fault_invalid(reference, "apiVersion", "apiVersion must specify API group");
}

static bool check_given(const Field *field, const char *path, const char *what)
{
    if (!doc_len(field->value, path))
        fault_required(field, path, str_cat("must specify a ", what));
    return doc_len(field->value, path);
}

static void check_target(const Field *target, const char *source)
{
    check_given(target, "type", "metric target type");
    if (!str_in(doc_str(target->value, "type"), "Utilization", "Value", "AverageValue"))
        fault_invalid(target, "type", "must be either Utilization, Value, or AverageValue");
    STR_EACH (path, str_list_of(STRINGS("value", "averageValue")))
        if (doc_has(target->value, path) && quantity_of(doc_get(target->value, path)).nanos <= 0)
            fault_invalid(target, path, "must be positive");
    if (doc_int_or(target->value, "averageUtilization", 1) < 1)
        fault_number(target, "averageUtilization", "must be greater than 0");

    bool average = doc_has(target->value, "averageValue"), value = doc_has(target->value, "value");
    if (str_eq(source, "pods") && !average)
        fault_required(target, "averageValue", "must specify a positive target averageValue");
    if (str_eq(source, "object") && !average && !value)
        fault_required(target, "averageValue", "must set either a target value or averageValue");
    if (str_eq(source, "external") && !average && !value)
        fault_required(target, "averageValue",
                       "must set either a target value for metric or a per-pod target");
    if (str_eq(source, "external") && average && value)
        fault_forbidden(target, "value", "may not set both a target value for metric and a per-pod target");
    if (!str_in(source, "resource", "containerResource") ||
        average != doc_has(target->value, "averageUtilization"))
        return;
    if (average)
        fault_forbidden(target, "averageValue",
                        "may not set both a target raw value and a target utilization");
    else
        fault_required(target, "averageUtilization",
                       "must set either a target raw value or a target utilization");
}

static void check_source(const Field *source)
{
    bool of_container = str_eq(source->name, "containerResource");
    if (str_eq(source->name, "object"))
        check_reference(field_at(source, "describedObject"), false);
    if (of_container || str_eq(source->name, "resource")) {
        if (check_given(source, "name", "resource name") && of_container)
            check_name(source, "name", container_resource_faults);
    } else if (check_given(source, "metric.name", "metric name")) {
        check_name(source, "metric.name", name_faults_path_segment);
    }
    if (of_container && check_given(source, "container", "container"))
        check_name(source, "container", name_faults_dns_label);
    check_target(field_at(source, "target"), source->name);
}

static void check_metric(const Field *metric)
{
    check_given(metric, "type", "metric source type");
    bool known =
        check_enum(metric, "type", STRINGS("ContainerResource", "External", "Object", "Pods", "Resource"));
    const char *expected = known ? metric_source_name(metric->value) : "";
    StrList present = { 0 };
    STR_EACH (name, str_list_of(SOURCES))
        if (doc_has(metric->value, name))
            str_list_add(&present, name);
    if (present.len)
        check_source(field_at(metric, present.items[0]));
    if (known && !str_list_has(present, expected))
        fault_required(metric, expected, "must populate information for the given metric source");
    STR_EACH (name, present)
        if (present.len > 1 && !str_eq(name, expected))
            fault_forbidden(metric, name, "must populate the given metric source only");
}

static void check_seconds_at_most(const Field *field, const char *path, int max)
{
    if (doc_int(field->value, path) > max)
        fault_number(field, path, "must be less than or equal to %d", max);
}

static void check_scaling_rules(const Field *rules)
{
    if (doc_int(rules->value, "stabilizationWindowSeconds") < 0)
        fault_number(rules, "stabilizationWindowSeconds", "must be greater than or equal to zero");
    check_seconds_at_most(rules, "stabilizationWindowSeconds", 3600);
    check_optional_enum(rules, "selectPolicy", STRINGS("Disabled", "Max", "Min"));
    if (!doc_len(rules->value, "policies"))
        fault_required(rules, "policies", "must specify at least one Policy");
    FIELD_EACH (policy, rules, "policies") {
        check_enum(policy, "type", STRINGS("Percent", "Pods"));
        check_positive(policy, "value");
        check_positive(policy, "periodSeconds");
        check_seconds_at_most(policy, "periodSeconds", 1800);
    }
}

static void autoscaler_validate(const Field *autoscaler)
{
    const Field *spec = field_at(autoscaler, "spec");
    int64_t min = doc_int(spec->value, "minReplicas"), max = doc_int(spec->value, "maxReplicas");
    check_at_least(spec, "minReplicas", 1);
    if (max < 1)
        fault_number(spec, "maxReplicas", "must be greater than 0");
    if (max < min)
        fault_number(spec, "maxReplicas", "must be greater than or equal to `minReplicas`");
    check_reference(field_at(spec, "scaleTargetRef"),
                    !doc_is(spec->value, "scaleTargetRef.kind", "ReplicationController"));
    check_each(spec, "metrics", check_metric);
    if (min == 0 && !doc_find(spec->value, "metrics", "type", "Object") &&
        !doc_find(spec->value, "metrics", "type", "External"))
        fault_forbidden(
            spec, "metrics",
            "must specify at least one Object or External metric to support scaling to zero replicas");
    check_if(spec, "behavior.scaleUp", check_scaling_rules);
    check_if(spec, "behavior.scaleDown", check_scaling_rules);
}

static void autoscaler_validate_status(const Field *autoscaler)
{
    check_not_negative(autoscaler, STRINGS("status.currentReplicas", "status.desiredReplicas"));
}

static const char *metric_amount(const Doc *amounts, const char *measure, const char *absent)
{
    const Doc *amount = doc_get(amounts, measure);
    return doc_type(amount) == DOC_INT ? strf("%" PRId64 "%%", amount->integer)
                                       : str_or(doc_str(amount, ""), absent);
}

static const Doc *cell_targets(const Doc *autoscaler)
{
    StrList shown = { 0 };
    DOC_EACH (metric, autoscaler, "spec.metrics") {
        const char *name = metric_source_name(metric);
        const Doc *source = doc_member(metric, name), *target = doc_get(source, "target");
        const Doc *status =
            doc_member(doc_at(doc_get(autoscaler, "status.currentMetrics"), metric_index), name);
        bool of_resource = doc_has(source, "name"), average = doc_has(target, "averageValue");
        const char *measure = average ? "averageValue" : of_resource ? "averageUtilization" : "value";
        str_list_add(&shown, strf("%s%s%s/%s%s", doc_str(source, "name"), of_resource ? ": " : "",
                                  metric_amount(doc_get(status, "current"), measure, "<unknown>"),
                                  metric_amount(target, measure, "<auto>"),
                                  average && str_in(name, "object", "external") ? " (avg)" : ""));
    }
    return cell_first_few(shown, shown.len, 2, ", ");
}

static const Doc *cell_reference(const Doc *reference)
{
    return doc_of_str(str_cat(doc_str(reference, "kind"), "/", doc_str(reference, "name")));
}

static const Doc *cell_digits(const Doc *number)
{
    return doc_of_str(str_from_int(doc_int(number, "")));
}

const Column autoscaler_columns[] = {
    COLUMN_NAME,
    { "Reference", "spec.scaleTargetRef", cell_reference },
    { "Targets", .cell = cell_targets, .absent = "<none>" },
    { "MinPods", "spec.minReplicas", cell_digits },
    { "MaxPods", "spec.maxReplicas", cell_number },
    { "Replicas", "status.currentReplicas", cell_number },
    COLUMN_AGE,
    { 0 },
};

const Kind kind_horizontalpodautoscalers = {
    .resource = &res_horizontalpodautoscalers,
    .short_names = STRINGS("hpa"),
    .categories = STRINGS("all"),
    .flags = KIND_STATUS,
    .defaults = DEFAULTS(
        { "spec.minReplicas", .json = "1" },
        { "spec.metrics", .json = "[{\"type\":\"Resource\",\"resource\":{\"name\":\"cpu\",\"target\":"
                                  "{\"type\":\"Utilization\",\"averageUtilization\":80}}}]" },
        { "spec.behavior", .inside = behavior_defaults }, { "", .apply = drop_carried_annotations }),
    .disabled = DEFAULTS({ "spec.behavior.scaleUp.tolerance", .drop = true },
                         { "spec.behavior.scaleDown.tolerance", .drop = true }),
    .validate = autoscaler_validate,
    .validate_status = autoscaler_validate_status,
    .columns = autoscaler_columns,
};
