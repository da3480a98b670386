/* The kinds that send requests elsewhere: the two webhook configurations, and APIService. */
#include "cel/cel.h"
#include "kinds/rules.h"

static const Default rule_defaults[] = { { "scope", "*" }, { 0 } };

const Default match_defaults[] = {
    { "matchPolicy", "Equivalent" },
    { "namespaceSelector", .json = "{}" },
    { "objectSelector", .json = "{}" },
    { "rules", .inside = rule_defaults },
    { "resourceRules", .inside = rule_defaults },
    { "excludeResourceRules", .inside = rule_defaults },
    { 0 },
};

static const Default webhook_defaults[] = {
    { "", .inside = match_defaults },
    { "failurePolicy", "Fail" },
    { "timeoutSeconds", .json = "10" },
    { "clientConfig.service", .inside = DEFAULTS({ "port", .json = "443" }) },
    { 0 },
};

bool check_wildcard_alone(const Field *field, const char *path, const char *others)
{
    bool wildcard = doc_contains(field->value, path, "*");
    if (wildcard && doc_len(field->value, path) > 1)
        fault_invalid(field, path, "if '*' is present, must not specify other %s", others);
    return wildcard;
}

static void check_rule_resources(const Field *resources)
{
    Seen earlier = { 0 };
    bool ends_with_named = false;
    FIELD_EACH (item, resources, "") {
        const char *text = doc_str(item->value, ""), *resource, *subresource;
        if (!check_required(item, ""))
            continue;
        if (!str_cut(text, "/", &resource, &subresource)) {
            ends_with_named = !str_eq(text, "*");
            continue;
        }
        STR_EACH (wildcard, str_list_of(STRINGS(str_cat(resource, "/*"), str_cat("*/", subresource))))
            if (seen_has(&earlier, wildcard))
                fault_invalid(item, "", "if '%s' is present, must not specify %s", wildcard, text);
        seen_add(&earlier, text);
    }
    if (resources->value->len > 1 && seen_has(&earlier, "*/*"))
        fault_invalid(resources, "", "if '*/*' is present, must not specify other resources");
    if (ends_with_named && doc_contains(resources->value, "", "*"))
        fault_invalid(resources, "",
                      "if '*' is present, must not specify other resources without subresources");
}

static void check_admission_rule(const Field *rule)
{
    Seen names = { 0 };
    FIELD_EACH (name, rule, "resourceNames") {
        check_name(name, "", name_faults_path_segment);
        check_unique(name, "", &names);
    }
    check_all_required(rule, STRINGS("operations", "apiGroups", "apiVersions", "resources"));
    check_wildcard_alone(rule, "operations", "operations");
    check_wildcard_alone(rule, "apiGroups", "API groups");
    check_wildcard_alone(rule, "apiVersions", "API versions");
    FIELD_EACH (operation, rule, "operations")
        check_enum(operation, "", STRINGS("*", "CONNECT", "CREATE", "DELETE", "UPDATE"));
    FIELD_EACH (version, rule, "apiVersions")
        check_required(version, "");
    check_if(rule, "resources", check_rule_resources);
    check_enum(rule, "scope", STRINGS("*", "Cluster", "Namespaced"));
}

void check_match_options(const Field *match)
{
    check_enum(match, "matchPolicy", STRINGS("Equivalent", "Exact"));
    check_if(match, "namespaceSelector", check_label_selector);
    check_if(match, "objectSelector", check_label_selector);
    STR_EACH (path, str_list_of(STRINGS("rules", "resourceRules", "excludeResourceRules")))
        check_each(match, path, check_admission_rule);
}

void check_match_conditions(const Field *holder, unsigned uses)
{
    if (!doc_has(holder->value, "matchConditions") || !check_max_items(holder, "matchConditions", 64))
        return;
    g_autoptr(CelEnv) env = cel_admission_env_new(NULL, NULL);
    Seen names = { 0 };
    FIELD_EACH (condition, holder, "matchConditions") {
        g_auto(Error) err = { 0 };
        const char *text = str_trim(doc_str(condition->value, "expression"));
        if (!*text)
            fault_required(condition, "expression", NULL);
        else if (cel_compile_admission(env, text, uses | CEL_AUTHORIZER, CEL_WANT_BOOL, NULL, &err) < 0)
            fault(condition, "expression", FAULT_INVALID, doc_of_str(text), err.message);
        if (check_required(condition, "name")) {
            check_name(condition, "name", name_faults_qualified);
            check_unique(condition, "name", &names);
        }
    }
}

/* Here Kubernetes reports a missing name as a missing namespace, and the other way round. */
static void check_client(const Field *webhook)
{
    const Doc *config = doc_get(webhook->value, "clientConfig"), *service = doc_get(config, "service");
    doc_set(&config, "service.name", doc_get(service, "namespace"));
    doc_set(&config, "service.namespace", doc_get(service, "name"));
    check_webhook_client(field_as(webhook, "clientConfig", config));
}

static void check_review_versions(const Field *versions)
{
    Seen seen = { 0 };
    FIELD_EACH (version, versions, "") {
        if (seen_add(&seen, doc_str(version->value, "")))
            check_name(version, "", name_faults_dns1035_label);
        else
            fault_invalid(version, "", "duplicate version");
    }
    if (!seen.len)
        fault_required(versions, "", "must specify one of v1, v1beta1");
    else if (!seen_has(&seen, "v1") && !seen_has(&seen, "v1beta1"))
        fault_invalid(versions, "", "must include at least one of v1, v1beta1");
}

static void check_webhook(const Field *webhook)
{

    int64_t timeout = doc_int(webhook->value, "timeoutSeconds");
    check_domain(webhook, "name", 3);
    check_match_options(webhook);
    check_enum(webhook, "failurePolicy", STRINGS("Fail", "Ignore"));
    if (!doc_has(webhook->value, "sideEffects"))
        fault_required(webhook, "sideEffects", "must specify one of None, NoneOnDryRun");
    check_optional_enum(webhook, "sideEffects", STRINGS("None", "NoneOnDryRun"));
    if (timeout < 1 || timeout > 30)
        fault_number(webhook, "timeoutSeconds", "the timeout value must be between 1 and 30 seconds");
    check_optional_enum(webhook, "reinvocationPolicy", STRINGS("IfNeeded", "Never"));
    check_client(webhook);
    check_match_conditions(webhook, 0);
    check_review_versions(field_at(webhook, "admissionReviewVersions"));
}

static void webhooks_validate(const Field *configuration)
{
    Seen names = { 0 };
    FIELD_EACH (webhook, configuration, "webhooks") {
        check_webhook(webhook);
        if (doc_len(webhook->value, "name"))
            check_unique(webhook, "name", &names);
    }
}

#define CONFIGURATION_RULES                                                 \
    .categories = STRINGS("api-extensions"),                                \
    .flags = KIND_GENERATION | KIND_NEEDS_VERSION | KIND_ANY_FINALIZER,     \
    .generation_paths = STRINGS("webhooks"), .validate = webhooks_validate, \
    .columns = COLUMNS(COLUMN_NAME, { "Webhooks", "webhooks", cell_count, .type = "integer" }, COLUMN_AGE)

const Kind kind_validatingwebhookconfigurations = {
    .resource = &res_validatingwebhookconfigurations,
    .defaults = DEFAULTS({ "webhooks", .inside = webhook_defaults }),
    CONFIGURATION_RULES,
};

const Kind kind_mutatingwebhookconfigurations = {
    .resource = &res_mutatingwebhookconfigurations,
    .defaults = DEFAULTS({ "webhooks", .inside = DEFAULTS({ "", .inside = webhook_defaults },
                                                          { "reinvocationPolicy", "Never" }) }),
    CONFIGURATION_RULES,
};

/* ---- APIService ---- */

static void api_service_prepare(Write *write)
{
    if (!write->old && !doc_has(write->object, "spec.service"))
        condition_set(&write->object, doc_build("{type:'Available', status:'True', reason:'Local', "
                                                "message:'Local APIServices are always available'}"));
}

static void check_priority(const Field *spec, const char *path, int max)
{
    if (doc_int(spec->value, path) <= 0 || doc_int(spec->value, path) > max)
        fault_number(spec, path, "must be positive and less than %d", max);
}

static void api_service_validate(const Field *object)
{
    const Field *spec = field_at(object, "spec"), *service = field_if(spec, "service");
    const char *name = meta_name(object->value),
               *expected = str_cat(doc_str(spec->value, "version"), ".", doc_str(spec->value, "group"));
    bool insecure = doc_bool(spec->value, "insecureSkipTLSVerify");
    Bytes bundle = { 0 };
    base64_decode(doc_str(spec->value, "caBundle"), &bundle);
    if (*name && name_is(name_faults_path_segment, name) && !str_eq(name, expected))
        fault_invalid(object, "metadata.name", "must be `spec.version+\".\"+spec.group`: %s",
                      str_quote(expected));
    if (!doc_has(spec->value, "group") && !doc_is(spec->value, "version", "v1"))
        fault_required(spec, "group", "only v1 may have an empty group and it better be legacy kube");
    check_optional_name(spec, "group", name_faults_dns_subdomain);
    check_name(spec, "version", name_faults_dns1035_label);
    check_priority(spec, "groupPriorityMinimum", 20000);
    check_priority(spec, "versionPriority", 1000);
    if (service) {
        check_service_reference(service);
    } else if (bundle.len) {
        fault_value(spec, "caBundle", doc_of_str(strf("%zu bytes", bundle.len)),
                    "local APIServices may not have a caBundle");
    }
    if (insecure && (!service || bundle.len))
        fault_invalid(spec, "insecureSkipTLSVerify", "%s",
                      service ? "may not be true if caBundle is present"
                              : "local APIServices may not have insecureSkipTLSVerify");
}

static void api_service_validate_status(const Field *object)
{
    FIELD_EACH (condition, object, "status.conditions")
        check_enum(condition, "status", STRINGS("True", "False", "Unknown"));
}

static const Doc *cell_service(const Doc *service)
{
    return service ? doc_of_str(str_cat(doc_str(service, "namespace"), "/", doc_str(service, "name"))) : NULL;
}

static const Doc *cell_available(const Doc *object)
{
    const Doc *condition = condition_find(object, "Available");
    if (doc_is(condition, "status", "True") || !doc_has(condition, "reason"))
        return doc_get(condition, "status");
    return doc_of_str(strf("%s (%s)", doc_str(condition, "status"), doc_str(condition, "reason")));
}

const Kind kind_apiservices = {
    .resource = &res_apiservices,
    .categories = STRINGS("api-extensions"),
    .flags = KIND_STATUS | KIND_NEEDS_VERSION | KIND_ANY_FINALIZER,
    .defaults = DEFAULTS({ "spec.service", .inside = DEFAULTS({ "port", .json = "443" }) }),
    .prepare = api_service_prepare,
    .status_ignores = STRINGS("metadata", "spec"),
    .name_rule = name_faults_path_segment,
    .validate = api_service_validate,
    .validate_status = api_service_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Service", "spec.service", cell_service, "Local" },
                       { "Available", .cell = cell_available, .absent = "Unknown" }, COLUMN_AGE),
};
