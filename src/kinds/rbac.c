/* Roles and their bindings, and the kinds that the server answers without storing. */
#include "kinds/rules.h"

#define GROUP "rbac.authorization.k8s.io"

static bool is_namespaced(const Field *field)
{
    return field->check->write->kind->resource->namespaced;
}

static void check_policy_rule(const Field *rule)
{
    if (!doc_len(rule->value, "verbs"))
        fault_required(rule, "verbs", "verbs must contain at least one value");
    if (!doc_has(rule->value, "nonResourceURLs")) {
        if (!doc_has(rule->value, "apiGroups"))
            fault_required(rule, "apiGroups", "resource rules must supply at least one api group");
        if (!doc_has(rule->value, "resources"))
            fault_required(rule, "resources", "resource rules must supply at least one resource");
        return;
    }
    if (is_namespaced(rule))
        fault_invalid(rule, "nonResourceURLs", "namespaced rules cannot apply to non-resource URLs");
    if (doc_has(rule->value, "apiGroups") || doc_has(rule->value, "resources") ||
        doc_has(rule->value, "resourceNames"))
        fault_invalid(rule, "nonResourceURLs",
                      "rules cannot apply to both regular resources and non-resource URLs");
}

static void role_validate(const Field *role)
{
    const char *selectors = "aggregationRule.clusterRoleSelectors";
    check_each(role, "rules", check_policy_rule);
    if (doc_has(role->value, "aggregationRule") && !doc_has(role->value, selectors))
        fault_required(role, selectors,
                       "at least one clusterRoleSelector required if aggregationRule is non-nil");
    FIELD_EACH (selector, role, selectors) {
        check_label_selector(selector);
        if (!selector_is_usable(selector->value))
            fault_value(selector, "", NULL, "invalid label selector.");
    }
}

#define ROLE_RULES .flags = KIND_CREATE_ON_UPDATE, .name_rule = name_faults_path_segment

const Kind kind_roles = { .resource = &res_roles, ROLE_RULES, .validate = role_validate };
const Kind kind_clusterroles = { .resource = &res_clusterroles, ROLE_RULES, .validate = role_validate };

static void default_subject(const Doc **subject)
{
    if (!doc_has(*subject, "apiGroup") && str_in(doc_str(*subject, "kind"), "User", "Group"))
        doc_set_str(subject, "apiGroup", GROUP);
}

static void check_subject(const Field *subject)
{
    check_required(subject, "name");
    if (!check_enum(subject, "kind", STRINGS("ServiceAccount", "User", "Group")))
        return;
    bool account = doc_is(subject->value, "kind", "ServiceAccount");
    check_enum(subject, "apiGroup", STRINGS(account ? "" : GROUP));
    if (account)
        check_optional_name(subject, "name", name_faults_dns_subdomain);
    if (account && !is_namespaced(subject))
        check_required(subject, "namespace");
}

static void binding_validate(const Field *binding)
{
    check_enum(binding, "roleRef.apiGroup", STRINGS(GROUP));
    check_enum(binding, "roleRef.kind",
               is_namespaced(binding) ? STRINGS("Role", "ClusterRole") : STRINGS("ClusterRole"));
    check_required_name(binding, "roleRef.name", name_faults_path_segment);
    check_each(binding, "subjects", check_subject);
    if (field_changed(binding, "roleRef"))
        fault_value(binding, "roleRef",
                    shown_struct(doc_get(binding->value, "roleRef"), "APIGroup Kind Name"),
                    "cannot change roleRef");
}

static const Doc *cell_role(const Doc *reference)
{
    return doc_of_str(str_cat(doc_str(reference, "kind"), "/", doc_str(reference, "name")));
}

static const Doc *cell_subjects(const Doc *subjects, const char *kind)
{
    StrList names = { 0 };
    DOC_EACH (subject, subjects, "") {
        const char *name = doc_str(subject, "name");
        if (doc_is(subject, "kind", kind))
            str_list_add(&names, str_eq(kind, "ServiceAccount")
                                     ? str_cat(doc_str(subject, "namespace"), "/", name)
                                     : name);
    }
    return doc_of_str(str_join(names, ", "));
}

static const Doc *cell_users(const Doc *subjects)
{
    return cell_subjects(subjects, "User");
}

static const Doc *cell_groups(const Doc *subjects)
{
    return cell_subjects(subjects, "Group");
}

static const Doc *cell_accounts(const Doc *subjects)
{
    return cell_subjects(subjects, "ServiceAccount");
}

static const Default binding_defaults[] = {
    { "roleRef.apiGroup", GROUP, .or_zero = true },
    { "subjects", .apply = default_subject },
    { 0 },
};

static const Column binding_columns[] = {
    COLUMN_NAME,
    { "Role", "roleRef", cell_role },
    COLUMN_AGE,
    { "Users", "subjects", cell_users, .wide = true },
    { "Groups", "subjects", cell_groups, .wide = true },
    { "ServiceAccounts", "subjects", cell_accounts, .wide = true },
    { 0 },
};

#define BINDING_RULES \
    ROLE_RULES, .defaults = binding_defaults, .validate = binding_validate, .columns = binding_columns

const Kind kind_rolebindings = { .resource = &res_rolebindings, BINDING_RULES };
const Kind kind_clusterrolebindings = { .resource = &res_clusterrolebindings, BINDING_RULES };

/* The API server checks each of these where it answers it. */
#define VIRTUAL(name) const Kind kind_##name = { .resource = &res_##name, .flags = KIND_VIRTUAL }
VIRTUAL(bindings);
VIRTUAL(selfsubjectreviews);
VIRTUAL(tokenreviews);
VIRTUAL(localsubjectaccessreviews);
VIRTUAL(selfsubjectaccessreviews);
VIRTUAL(selfsubjectrulesreviews);
VIRTUAL(subjectaccessreviews);
