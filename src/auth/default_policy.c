/* Turns the table in default_policy.def into objects. */
#include "auth/auth.h"
#include "object/meta.h"

#define AGGREGATE_TO "rbac.authorization.k8s.io/aggregate-to-"

typedef struct {
    const char *key;
    const char *aggregate_to;
    const char *const *rules;
} RoleRow;

typedef struct {
    const char *key, *role;
    const char *const *subjects;
} BindingRow;

#define CONTROLLER(name, ...)                          \
    ROLE("system:controller:" name, NULL, __VA_ARGS__) \
    BINDING("system:controller:" name, "system:controller:" name, "account kube-system/" name)

static const RoleRow roles[] = {
#define ROLE(key, aggregate_to, ...) { key, aggregate_to, STRINGS(__VA_ARGS__) },
#define BINDING(...)
#include "auth/default_policy.def"
#undef ROLE
#undef BINDING
};

static const BindingRow bindings[] = {
#define ROLE(...)
#define BINDING(key, role, ...) { key, role, STRINGS(__VA_ARGS__) },
#include "auth/default_policy.def"
};

static const Doc *word_list(StrList words, size_t index)
{
    if (index >= words.len)
        return NULL;
    StrList items = str_split(words.items[index], ",");
    for (size_t i = 0; i < items.len; i++)
        if (str_eq(items.items[i], "core"))
            items.items[i] = "";
    return doc_of_strings(items);
}

static const Doc *rule_new(const char *text)
{
    StrList words = str_split(text, " ");
    if (words.len == 2)
        return doc_build("{verbs:%p, nonResourceURLs:%p}", word_list(words, 0), word_list(words, 1));
    return doc_build("{verbs:%p, apiGroups:%p, resources:%p, resourceNames:%p}", word_list(words, 0),
                     word_list(words, 1), word_list(words, 2), word_list(words, 3));
}

/* In the order in which the aggregation controller would gather them, so that it has nothing to write. */
static void add_rules(DocList *rules, const RoleRow *role)
{
    STR_EACH (text, str_list_of(role->rules))
        doc_list_add(rules, rule_new(text));
    for (size_t i = 0; !role->rules[0] && i < COUNT(roles); i++)
        if (str_eq(roles[i].aggregate_to, role->key))
            add_rules(rules, &roles[i]);
}

static const Doc *policy_object(const Resource *resource, const char *key)
{
    const Doc *object = object_new(resource, resource->namespaced ? key_namespace(key) : NULL, key_name(key));
    meta_set_label(&object, "kubernetes.io/bootstrapping", "rbac-defaults");
    meta_set_annotation(&object, "rbac.authorization.kubernetes.io/autoupdate", "true");
    return object;
}

static const Doc *role_new(const RoleRow *row)
{
    const Doc *role = policy_object(strchr(row->key, '/') ? &res_roles : &res_clusterroles, row->key);
    DocList rules = { 0 };
    add_rules(&rules, row);
    doc_set_list(&role, "rules", rules);
    if (row->aggregate_to)
        meta_set_label(&role, str_cat(AGGREGATE_TO, row->aggregate_to), "true");
    if (!row->rules[0])
        doc_set(&role, "aggregationRule.clusterRoleSelectors",
                doc_build("[{matchLabels:{%s:'true'}}]", str_cat(AGGREGATE_TO, row->key)));
    return role;
}

static const Doc *subject_new(const char *text)
{
    const char *kind, *name;
    str_cut(text, " ", &kind, &name);
    if (str_eq(kind, "account"))
        return doc_build("{kind:'ServiceAccount', namespace:%s, name:%s}", key_namespace(name),
                         key_name(name));
    return doc_build("{apiGroup:%s, kind:%s, name:%s}", res_roles.group,
                     str_eq(kind, "user") ? "User" : "Group", name);
}

static const Doc *binding_new(const BindingRow *row)
{
    bool namespaced = strchr(row->key, '/');
    const Doc *binding = policy_object(namespaced ? &res_rolebindings : &res_clusterrolebindings, row->key);
    doc_set(&binding, "roleRef",
            doc_build("{apiGroup:%s, kind:%s, name:%s}", res_roles.group, namespaced ? "Role" : "ClusterRole",
                      row->role));
    STR_EACH (subject, str_list_of(row->subjects))
        doc_append(&binding, "subjects", subject_new(subject));
    return binding;
}

DocList auth_default_policy(void)
{
    DocList objects = { 0 };
    for (size_t i = 0; i < COUNT(roles); i++)
        doc_list_add(&objects, role_new(&roles[i]));
    for (size_t i = 0; i < COUNT(bindings); i++)
        doc_list_add(&objects, binding_new(&bindings[i]));
    return objects;
}
