/* ValidatingAdmissionPolicy and its binding. */
#include "cel/cel.h"
#include "kinds/rules.h"

#define POLICY_FLAGS (KIND_GENERATION | KIND_NEEDS_VERSION | KIND_ANY_FINALIZER)

static bool is_blank(const Field *field, const char *path)
{
    return !*str_trim(doc_str(field->value, path));
}

static bool check_specified(const Field *field, const char *path)
{
    if (is_blank(field, path))
        fault_required(field, path, str_cat(path, " is not specified"));
    return !is_blank(field, path);
}

static void check_expression(CelEnv *env, const Field *field, const char *path, unsigned uses, CelWant want)
{
    g_auto(Error) err = { 0 };
    if (cel_compile_admission(env, doc_str(field->value, path), uses, want, NULL, &err) < 0)
        fault_invalid(field, path, "%s", err.message);
}

static void check_variable(CelEnv *env, const Field *variable, unsigned params)
{
    g_auto(Error) err = { 0 };
    const char *name = doc_str(variable->value, "name");
    if (check_specified(variable, "name") && !cel_is_identifier(name))
        fault_invalid(variable, "name", "must be a valid CEL identifier");
    if (check_specified(variable, "expression") &&
        cel_add_variable(env, name, doc_str(variable->value, "expression"), params | CEL_AUTHORIZER, &err) <
            0)
        fault_invalid(variable, "expression", "%s", err.message);
}

static void check_validation(CelEnv *env, const Field *validation, unsigned params)
{
    if (check_specified(validation, "expression"))
        check_expression(env, validation, "expression", params | CEL_AUTHORIZER, CEL_WANT_BOOL);
    STR_EACH (path, str_list_of(STRINGS("messageExpression", "message")))
        if (doc_has(validation->value, path) && is_blank(validation, path))
            fault_invalid(validation, path, "must be non-empty if specified");
    if (!is_blank(validation, "messageExpression"))
        check_expression(env, validation, "messageExpression", params, CEL_WANT_STRING);
    if (strpbrk(str_trim(doc_str(validation->value, "message")), "\r\n"))
        fault_invalid(validation, "message", "must not contain line breaks");
    check_optional_enum(validation, "reason", STRINGS("Forbidden", "Invalid", "RequestEntityTooLarge"));
}

static void check_audit_annotations(CelEnv *env, const Field *spec, unsigned params)
{
    const char *policy = meta_name(spec->parent->value);
    Seen keys = { 0 };
    if (doc_len(spec->value, "auditAnnotations") > 20)
        fault_invalid(spec, "auditAnnotations", "must not have more than 20 auditAnnotations");
    FIELD_EACH (annotation, spec, "auditAnnotations") {
        if (*policy)
            check_text(annotation, "key", str_cat(policy, "/", doc_str(annotation->value, "key")),
                       name_faults_qualified);
        else
            fault_invalid(annotation, "key", "requires metadata.name be non-empty");
        check_unique(annotation, "key", &keys);
        if (strlen(str_trim(doc_str(annotation->value, "valueExpression"))) > 5 * KIB)
            fault_required(annotation, "valueExpression", "must not exceed 5120 bytes in length");
        else if (check_specified(annotation, "valueExpression"))
            check_expression(env, annotation, "valueExpression", params | CEL_AUTHORIZER,
                             CEL_WANT_STRING_OR_NULL);
    }
}

static void check_param_version(const Field *kind)
{
    const char *api_version = doc_str(kind->value, "apiVersion"), *group, *version;
    if (strchr(api_version, '/') != strrchr(api_version, '/')) {
        fault_invalid(kind, "apiVersion", "unexpected GroupVersion string: %s", api_version);
        return;
    }
    api_version_split(api_version, &group, &version);
    if (*group)
        check_text_briefly(kind, "apiVersion", group, name_faults_dns_subdomain, ",");
    if (*version)
        check_text_briefly(kind, "apiVersion", version, name_faults_dns1035_label, ",");
    else
        fault_invalid(kind, "apiVersion", "version must be specified");
}

static void check_param_kind(const Field *kind)
{
    StrList faults = name_faults_dns1035_label(str_lower(doc_str(kind->value, "kind")));
    if (check_required(kind, "apiVersion"))
        check_param_version(kind);
    if (check_required(kind, "kind") && faults.len)
        fault_invalid(kind, "kind", "may have mixed case, but should otherwise match: %s",
                      str_join(faults, ","));
}

static void policy_validate(const Field *policy)
{
    const Field *spec = field_at(policy, "spec");
    unsigned params = doc_has(spec->value, "paramKind") ? CEL_PARAMS : 0;
    g_autoptr(CelEnv) env = cel_admission_env_new(NULL, NULL);
    check_enum(spec, "failurePolicy", STRINGS("Fail", "Ignore"));
    check_if(spec, "paramKind", check_param_kind);
    check_if(spec, "matchConstraints", check_match_options);
    check_required(spec, doc_has(spec->value, "matchConstraints") ? "matchConstraints.resourceRules"
                                                                  : "matchConstraints");
    check_match_conditions(spec, params);
    FIELD_EACH (variable, spec, "variables")
        check_variable(env, variable, params);
    FIELD_EACH (validation, spec, "validations")
        check_validation(env, validation, params);
    check_audit_annotations(env, spec, params);
    if (!doc_has(spec->value, "validations") && !doc_has(spec->value, "auditAnnotations"))
        STR_EACH (path, str_list_of(STRINGS("validations", "auditAnnotations")))
            fault_required(spec, path, "validations or auditAnnotations must contain at least one item");
}

static void policy_validate_status(const Field *policy)
{
    FIELD_EACH (warning, policy, "status.typeChecking.expressionWarnings")
        check_all_required(warning, STRINGS("warning", "fieldRef"));
    check_if(policy, "status.conditions", check_conditions);
}

static const Doc *cell_param_kind(const Doc *kind)
{
    return kind ? doc_of_str(str_cat(doc_str(kind, "apiVersion"), "/", doc_str(kind, "kind"))) : NULL;
}

const Kind kind_validatingadmissionpolicies = {
    .resource = &res_validatingadmissionpolicies,
    .categories = STRINGS("api-extensions"),
    .flags = POLICY_FLAGS | KIND_STATUS,
    .defaults =
        DEFAULTS({ "spec.failurePolicy", "Fail" }, { "spec.matchConstraints", .inside = match_defaults }),
    .status_ignores = STRINGS("metadata", "spec"),
    .validate = policy_validate,
    .validate_status = policy_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Validations", "spec.validations", cell_count, .type = "integer" },
                       { "ParamKind", "spec.paramKind", cell_param_kind, "<unset>" }, COLUMN_AGE),
};

static void check_param_reference(const Field *reference)
{
    bool named = doc_has(reference->value, "name"), selected = doc_has(reference->value, "selector");
    check_optional_name(reference, "name", name_faults_path_segment);
    check_if(reference, "selector", check_label_selector);
    if (named && selected)
        STR_EACH (path, str_list_of(STRINGS("name", "selector")))
            fault_forbidden(reference, path, "name and selector are mutually exclusive");
    if (!named && !selected)
        fault_required(reference, "", "one of name or selector must be specified");
    check_required_enum(reference, "parameterNotFoundAction", STRINGS("Deny", "Allow"));
}

static void binding_validate(const Field *binding)
{
    const Field *spec = field_at(binding, "spec");
    Seen actions = { 0 };
    check_required_name(spec, "policyName", name_faults_dns_subdomain);
    check_if(spec, "paramRef", check_param_reference);
    check_if(spec, "matchResources", check_match_options);
    FIELD_EACH (action, spec, "validationActions") {
        check_enum(action, "", STRINGS("Audit", "Deny", "Warn"));
        check_unique(action, "", &actions);
    }
    if (seen_has(&actions, "Deny") && seen_has(&actions, "Warn"))
        fault_invalid(
            spec, "validationActions",
            "must not contain both Deny and Warn (repeating the same validation failure information in the "
            "API response and headers serves no purpose)");
    if (!actions.len)
        fault_required(spec, "validationActions", "at least one validation action is required");
}

static const Doc *cell_param_reference(const Doc *reference)
{
    if (!doc_has(reference, "name"))
        return reference ? cell_selector(doc_get(reference, "selector")) : NULL;
    return doc_of_str(str_cat(str_or(doc_str(reference, "namespace"), "*"), "/", doc_str(reference, "name")));
}

const Kind kind_validatingadmissionpolicybindings = {
    .resource = &res_validatingadmissionpolicybindings,
    .categories = STRINGS("api-extensions"),
    .flags = POLICY_FLAGS,
    .defaults = DEFAULTS({ "spec.matchResources", .inside = match_defaults }),
    .validate = binding_validate,
    .columns = COLUMNS(COLUMN_NAME, { "PolicyName", "spec.policyName" },
                       { "ParamRef", "spec.paramRef", cell_param_reference, "<unset>" }, COLUMN_AGE),
};
