/* The kinds that limit and rank pods: ResourceQuota, LimitRange, PodDisruptionBudget, PriorityClass and
 * RuntimeClass. */
#include "doc/json.h"
#include "kinds/rules.h"

/* ---- ResourceQuota ---- */

#define FLAG_SCOPES \
    "Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "CrossNamespacePodAffinity"

static bool scope_is_known(const char *scope)
{
    return str_in(scope, FLAG_SCOPES, "PriorityClass", "VolumeAttributesClass");
}

static bool scope_covers(const char *scope, const char *resource)
{
    if (!scope_is_known(scope) || !resource_is_quota_standard(resource))
        return true;
    if (str_eq(scope, "VolumeAttributesClass"))
        return str_in(resource, "persistentvolumeclaims", "requests.storage");
    return str_eq(resource, "pods") ||
           (!str_eq(scope, "BestEffort") && str_in(resource, "cpu", "memory", "limits.cpu", "limits.memory",
                                                   "requests.cpu", "requests.memory"));
}

/* `shown` is what a fault about the resources shows. */
static void check_scope_list(const Field *list, const Doc *spec, StrList scopes, const Doc *shown)
{
    scopes = str_list_sorted(scopes);
    STR_EACH (scope, scopes)
        if (scope_is_known(scope))
            DOC_EACH_MEMBER (limit, spec, "hard")
                if (!scope_covers(scope, limit->key->text))
                    fault_value(list, "", shown, "unsupported scope applied to resource");
    STR_EACH (scope, str_list_of(STRINGS("BestEffort", "Terminating")))
        if (str_list_has(scopes, scope) && str_list_has(scopes, str_cat("Not", scope)))
            fault_value(list, "", doc_get(spec, "scopes"), "conflicting scopes");
}

static void check_scope_requirement(const Field *requirement)
{
    const char *scope = doc_str(requirement->value, "scopeName"),
               *op = doc_str(requirement->value, "operator");
    bool has_values = doc_has(requirement->value, "values");
    if (!scope_is_known(scope))
        fault_invalid(requirement, "scopeName", "unsupported scope");
    if (str_in(scope, FLAG_SCOPES) && !str_eq(op, "Exists"))
        fault_invalid(requirement, "operator",
                      "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, "
                      "ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, "
                      "ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity");
    if (!str_in(op, "In", "NotIn", "Exists", "DoesNotExist"))
        fault_invalid(requirement, "operator", "not a valid selector operator");
    else if (str_ends(op, "In") && !has_values)
        fault_required(requirement, "values",
                       "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector");
    else if (!str_ends(op, "In") && has_values)
        fault_invalid(requirement, "values",
                      "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector");
}

static const Doc *as_set(const Doc *array)
{
    return doc_of_strings(str_list_sorted(doc_strings(array, "")));
}

static void quota_validate(const Field *quota)
{
    const Field *spec = field_at(quota, "spec"), *scopes = field_at(spec, "scopes");
    const Field *requirements = field_at(spec, "scopeSelector.matchExpressions");
    check_resource_list(spec, "hard", quota_resource_faults);
    DOC_EACH (scope, scopes->value, "")
        if (!scope_is_known(doc_str(scope, ""))) {
            fault_invalid(scopes, "", "unsupported scope");
            break;
        }
    check_scope_list(scopes, spec->value, doc_strings(scopes->value, ""), scopes->value);
    DOC_EACH (requirement, requirements->value, "")
        check_scope_requirement(field_as(requirements, "", requirement));
    if (requirements->value)
        check_scope_list(requirements, spec->value, strings_at(requirements->value, "scopeName"),
                         shown_struct(doc_get(spec->value, "scopeSelector"),
                                      "MatchExpressions{ScopeName Operator Values}"));
    if (quota->old && !doc_equal(as_set(scopes->value), as_set(scopes->old)))
        check_immutable(spec, "scopes");
}

static void quota_validate_status(const Field *quota)
{
    check_resource_list(quota, "status.hard", quota_resource_faults);
    check_resource_list(quota, "status.used", quota_resource_faults);
}

static const Doc *cell_usage(const Doc *status, bool limits)
{
    StrList shown = { 0 };
    DOC_EACH_MEMBER (hard, status, "hard") {
        const char *name = hard->key->text, *used = doc_str(doc_member(doc_get(status, "used"), name), "");
        if (str_starts(name, "limits.") == limits)
            str_list_add(&shown, strf("%s: %s/%s", name, str_or(used, "0"), doc_str(hard->value, "")));
    }
    return doc_of_str(str_join(shown, ", "));
}

static const Doc *cell_requests(const Doc *status)
{
    return cell_usage(status, false);
}

static const Doc *cell_limits(const Doc *status)
{
    return cell_usage(status, true);
}

const Kind kind_resourcequotas = {
    .resource = &res_resourcequotas,
    .short_names = STRINGS("quota"),
    .flags = KIND_STATUS | KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "spec.hard", .apply = default_resource_list },
                         { "status.hard", .apply = default_resource_list },
                         { "status.used", .apply = default_resource_list }),
    .validate = quota_validate,
    .validate_status = quota_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Request", "status", cell_requests },
                       { "Limit", "status", cell_limits }, COLUMN_AGE),
};

/* ---- LimitRange ---- */

#define LIMIT_LISTS STRINGS("max", "min", "default", "defaultRequest", "maxLimitRequestRatio")

static void default_limit(const Doc **limit)
{
    if (doc_is(*limit, "type", "Container")) {
        resources_fill(limit, "default", doc_get(*limit, "max"));
        resources_fill(limit, "defaultRequest", doc_get(*limit, "default"));
        resources_fill(limit, "defaultRequest", doc_get(*limit, "min"));
    }
    STR_EACH (list, str_list_of(LIMIT_LISTS))
        doc_edit(limit, list, default_resource_list);
}

static void limit_range_prepare(Write *write)
{
    if (!*meta_name(write->object))
        doc_set_str(&write->object, "metadata.name", random_uuid());
}

static void check_limit_order(const Field *limit)
{
    static const struct {
        const char *low, *high, *low_words, *high_words, *at, *shown;
    } orders[] = {
        { "min", "max", "min", "max", "min", "min" },
        { "min", "defaultRequest", "min", "default request", "defaultRequest", "defaultRequest" },
        { "defaultRequest", "max", "default request", "max", "defaultRequest", "defaultRequest" },
        { "defaultRequest", "default", "default request", "default limit", "defaultRequest",
          "defaultRequest" },
        { "min", "default", "min", "default", "default", "min" },
        { "default", "max", "default", "max", "default", "max" },
    };
    for (size_t i = 0; i < COUNT(orders); i++)
        DOC_EACH_MEMBER (low, limit->value, orders[i].low) {
            const char *name = low->key->text;
            const Doc *high = doc_member(doc_get(limit->value, orders[i].high), name);
            if (high && quantity_compare(quantity_of(low->value), quantity_of(high)) > 0)
                fault_value(field_key(field_at(limit, orders[i].at), name), "",
                            doc_member(doc_get(limit->value, orders[i].shown), name),
                            "%s value %s is greater than %s value %s", orders[i].low_words,
                            doc_str(low->value, ""), orders[i].high_words, doc_str(high, ""));
        }
    DOC_EACH_MEMBER (request, limit->value, "defaultRequest") {
        const char *name = request->key->text;
        const Doc *ceiling = doc_member(doc_get(limit->value, "default"), name);
        if (ceiling && !resource_can_overcommit(name) &&
            quantity_compare(quantity_of(ceiling), quantity_of(request->value)))
            fault_invalid(field_key(field_at(limit, "defaultRequest"), name), "",
                          "default value %s must equal to defaultRequest value %s in %s",
                          doc_str(ceiling, ""), doc_str(request->value, ""), name);
    }
}

static void check_limit_ratios(const Field *limit)
{
    DOC_EACH_MEMBER (member, limit->value, "maxLimitRequestRatio") {
        const Field *ratio = field_key(field_at(limit, "maxLimitRequestRatio"), member->key->text);
        const Doc *max = doc_member(doc_get(limit->value, "max"), ratio->name);
        double min = (double)resources_get(doc_get(limit->value, "min"), ratio->name).nanos;
        double value = (double)quantity_millis(quantity_of(ratio->value)) / 1000;
        if (value < 1)
            fault_invalid(ratio, "", "ratio %s is less than 1", doc_str(ratio->value, ""));
        if (max && min != 0 && value > (double)quantity_of(max).nanos / min)
            fault_invalid(ratio, "", "ratio %s is greater than max/min = %f", doc_str(ratio->value, ""),
                          (double)quantity_of(max).nanos / min);
    }
}

static void limit_range_validate(const Field *range)
{
    Seen types = { 0 };
    FIELD_EACH (limit, range, "spec.limits") {
        const char *type = doc_str(limit->value, "type");
        if (check_name(limit, "type", name_faults_qualified) && !strchr(type, '/') &&
            !str_in(type, "Pod", "Container", "PersistentVolumeClaim"))
            fault_invalid(limit, "type", "must be a standard limit type or fully qualified");
        check_unique(limit, "type", &types);
        const Doc *allowed = limit->value;
        STR_EACH (list, str_list_of(LIMIT_LISTS)) {
            if (str_eq(type, "Pod") && str_starts(list, "default")) {
                check_absent(limit, list, "may not be specified when `type` is 'Pod'");
                doc_remove(&allowed, list);
            } else {
                check_keys(limit, list,
                           str_in(type, "Pod", "Container") ? container_resource_faults
                                                            : resource_name_faults);
            }
        }
        if (str_eq(type, "PersistentVolumeClaim") && !doc_has(allowed, "min.storage") &&
            !doc_has(allowed, "max.storage"))
            fault_required(limit, "limits",
                           "either minimum or maximum storage value is required, but neither was provided");
        check_limit_order(field_as(limit, "", allowed));
        check_limit_ratios(limit);
    }
}

const Kind kind_limitranges = {
    .resource = &res_limitranges,
    .short_names = STRINGS("limits"),
    .flags = KIND_CREATE_ON_UPDATE,
    .defaults = DEFAULTS({ "spec.limits", .apply = default_limit }),
    .prepare = limit_range_prepare,
    .validate = limit_range_validate,
};

/* ---- PodDisruptionBudget ---- */

static void budget_validate(const Field *budget)
{
    const Field *spec = field_at(budget, "spec");
    if (doc_has(spec->value, "minAvailable") && doc_has(spec->value, "maxUnavailable"))
        fault_value(spec, "",
                    shown_struct(spec->value, "MinAvailable Selector{" SELECTOR_LAYOUT
                                              "} MaxUnavailable UnhealthyPodEvictionPolicy"),
                    "minAvailable and maxUnavailable cannot be both set");
    STR_EACH (path, str_list_of(STRINGS("minAvailable", "maxUnavailable"))) {
        check_count_or_percent(spec, path);
        check_at_most_all(spec, path);
    }
    check_if(spec, "selector", check_label_selector);
    check_optional_enum(spec, "unhealthyPodEvictionPolicy", STRINGS("AlwaysAllow", "IfHealthyBudget"));
}

static void budget_validate_status(const Field *budget)
{
    check_if(budget, "status.conditions", check_conditions);
    check_not_negative(field_at(budget, "status"),
                       STRINGS("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"));
}

static const Doc *cell_text(const Doc *value)
{
    return doc_type(value) == DOC_INT ? doc_of_str(json_text(value)) : value;
}

const Kind kind_poddisruptionbudgets = {
    .resource = &res_poddisruptionbudgets,
    .short_names = STRINGS("pdb"),
    .flags = KIND_STATUS | KIND_GENERATION | KIND_NEEDS_VERSION | KIND_ANY_FINALIZER,
    .name_rule = name_faults_path_segment,
    .validate = budget_validate,
    .validate_status = budget_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Min Available", "spec.minAvailable", cell_text, "N/A" },
                       { "Max Unavailable", "spec.maxUnavailable", cell_text, "N/A" },
                       { "Allowed Disruptions", "status.disruptionsAllowed", .type = "integer" }, COLUMN_AGE),
};

/* ---- PriorityClass ---- */

/* Why this may not be a class whose name is reserved, or NULL. */
static const char *not_a_system_class(const Doc *class)
{
    const char *name = meta_name(class);
    int64_t value = str_eq(name, "system-node-critical") ? 2000001000 : 2000000000;
    if (!str_in(name, "system-node-critical", "system-cluster-critical"))
        return strf("%s is not a known system priority class", name);
    if (doc_int(class, "value") != value)
        return strf("value of %s PriorityClass must be %" PRId64, name, value);
    return doc_bool(class, "globalDefault") ? strf("globalDefault of %s PriorityClass must be false", name)
                                            : NULL;
}

static void priority_validate(const Field *class)
{
    bool reserved = str_starts(meta_name(class->value), "system-");
    if (field_changed(class, "value"))
        fault_forbidden(class, "value", "may not be changed in an update.");
    if (class->old)
        return;
    if (reserved && not_a_system_class(class->value))
        fault_forbidden(
            class, "metadata.name",
            "priority class names with 'system-' prefix are reserved for system use only. error: %s",
            not_a_system_class(class->value));
    if (!reserved && doc_int(class->value, "value") > 1000000000)
        fault_forbidden(class, "value", "maximum allowed value of a user defined priority is 1000000000");
    check_required_enum(class, "preemptionPolicy", STRINGS("PreemptLowerPriority", "Never"));
}

const Kind kind_priorityclasses = {
    .resource = &res_priorityclasses,
    .short_names = STRINGS("pc"),
    .flags = KIND_GENERATION,
    .defaults = DEFAULTS({ "preemptionPolicy", "PreemptLowerPriority" }),
    .validate = priority_validate,
    .immutable = STRINGS("preemptionPolicy"),
    .columns = COLUMNS(COLUMN_NAME, { "Value", "value", .type = "integer" },
                       { "Global-Default", "globalDefault", .type = "boolean" }, COLUMN_AGE,
                       { "PreemptionPolicy", "preemptionPolicy" }),
};

/* ---- RuntimeClass ---- */

static void runtime_class_validate(const Field *class)
{
    const Field *tolerations = field_at(class, "scheduling.tolerations");
    check_name(class, "handler", name_faults_dns_label);
    check_requirements(
        field_as(class, "overhead", doc_build("{limits:%p}", doc_get(class->value, "overhead.podFixed"))),
        container_resource_faults);
    check_if(class, "scheduling.nodeSelector", check_labels);
    DOC_EACH_MEMBER (label, class->value, "scheduling.nodeSelector")
        if (node_label_deprecation(label->key->text))
            warn_at(class, "scheduling.nodeSelector", "%s", node_label_deprecation(label->key->text));
    check_tolerations(field_as(tolerations, "tolerations", tolerations->value));
    Seen seen = { 0 };
    FIELD_EACH (toleration, tolerations, "")
        if (!seen_add(&seen, json_as_struct(toleration->value, "key operator value effect")))
            fault(toleration, "", FAULT_DUPLICATE,
                  shown_struct(toleration->value, "Key='' Operator='' Value='' Effect='' TolerationSeconds"),
                  NULL);
}

const Kind kind_runtimeclasses = {
    .resource = &res_runtimeclasses,
    .flags = KIND_CREATE_ON_UPDATE | KIND_NEEDS_VERSION | KIND_ANY_FINALIZER,
    .validate = runtime_class_validate,
    .immutable = STRINGS("handler"),
    .columns = COLUMNS(COLUMN_NAME, { "Handler", "handler" }, COLUMN_AGE),
};
