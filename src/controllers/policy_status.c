/* Checks each ValidatingAdmissionPolicy's expressions against the types that it names, and reports what
 * would go wrong in status.typeChecking. */
#include "cel/cel.h"
#include "controllers/controller.h"
#include "kinds/registry.h"

#define MAX_KINDS 10

/* Wildcards name no type to check against. */
static bool names_kind(const Doc *policy, const Resource *resource)
{
    DOC_EACH (rule, policy, "spec.matchConstraints.resourceRules")
        if (doc_contains(rule, "apiGroups", resource->group) &&
            doc_contains(rule, "apiVersions", resource->version) &&
            doc_contains(rule, "resources", resource->plural))
            return true;
    return false;
}

static int compare_kinds(const void *a, const void *b)
{
    const Resource *x = (*(const Kind *const *)a)->resource, *y = (*(const Kind *const *)b)->resource;
    return strcmp(str_cat(x->group, " ", x->version, " ", x->kind),
                  str_cat(y->group, " ", y->version, " ", y->kind));
}

static KindList named_kinds(const Doc *policy)
{
    KindList kinds = registry_list();
    size_t count = 0;
    for (size_t i = 0; i < kinds.len && count < MAX_KINDS; i++)
        if (names_kind(policy, kinds.items[i]->resource))
            kinds.items[count++] = kinds.items[i];
    qsort(kinds.items, count, sizeof(Kind *), compare_kinds);
    return (KindList){ kinds.items, count };
}

static DocList expression_warnings(const Doc *policy)
{
    const Kind *params = registry_find_kind(doc_str(policy, "spec.paramKind.apiVersion"),
                                            doc_str(policy, "spec.paramKind.kind"));
    unsigned uses = CEL_AUTHORIZER | (doc_has(policy, "spec.paramKind") ? CEL_PARAMS : 0);
    KindList kinds = named_kinds(policy);
    g_autoptr(GPtrArray) envs = g_ptr_array_new_with_free_func((GDestroyNotify)cel_env_free);
    for (size_t i = 0; i < kinds.len; i++) {
        g_ptr_array_add(
            envs, cel_admission_env_new(kind_schema(kinds.items[i]), params ? kind_schema(params) : NULL));
        DOC_EACH (variable, policy, "spec.variables")
            cel_add_variable(envs->pdata[i], doc_str(variable, "name"), doc_str(variable, "expression"), uses,
                             NULL);
    }

    DocList warnings = { 0 };
    DOC_EACH (validation, policy, "spec.validations")
        STR_EACH (name, str_list_of(STRINGS("expression", "messageExpression"))) {
            StrList lines = { 0 };
            for (size_t i = 0; i < kinds.len && doc_len(validation, name); i++) {
                const Resource *resource = kinds.items[i]->resource;
                g_auto(Error) err = { 0 };
                if (cel_compile_admission(envs->pdata[i], doc_str(validation, name), uses, CEL_WANT_ANY, NULL,
                                          &err) < 0)
                    str_list_add(&lines,
                                 strf("%s/%s, Kind=%s: %s\n", resource->group, resource->version,
                                      resource->kind, str_after(err.message, "compilation failed: ")));
            }
            if (lines.len)
                doc_list_add(&warnings, doc_build("{fieldRef:%s, warning:%s}",
                                                  strf("spec.validations[%zu].%s", validation_index, name),
                                                  str_join(lines, "\n")));
        }
    return warnings;
}

static int policy_status_reconcile(Reconcile *rc, const Doc *policy, Error *err)
{
    int64_t generation = doc_int(policy, "metadata.generation");
    if (doc_int(policy, "status.observedGeneration") >= generation)
        return 0;
    const Doc *checked = policy;
    doc_set_int(&checked, "status.observedGeneration", generation);
    doc_set(&checked, "status.typeChecking", &doc_empty_object);
    doc_set_list(&checked, "status.typeChecking.expressionWarnings", expression_warnings(policy));
    return client_update_status(rc->client, &res_validatingadmissionpolicies, policy, checked, err);
}

const ControllerType controller_policy_status = {
    .name = "validatingadmissionpolicy-status-controller",
    .resource = &res_validatingadmissionpolicies,
    .reconcile = policy_status_reconcile,
};
