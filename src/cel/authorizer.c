/* authorizer.group('apps').resource('deployments').check('get').allowed(). Each step holds a
 * SubjectAccessReview's spec with one more member, and a decision holds its status. */
#include "cel/library.h"
#include "object/names.h"
#include "object/selector.h"

static const struct {
    const char *name, *path;
    Tag result;
    bool required;
} steps[] = {
    { "path", "nonResourceAttributes.path", T_PATH_CHECK, true },
    { "group", "resourceAttributes.group", T_GROUP_CHECK },
    { "resource", "resourceAttributes.resource", T_RESOURCE_CHECK, true },
    { "subresource", "resourceAttributes.subresource", T_RESOURCE_CHECK },
    { "namespace", "resourceAttributes.namespace", T_RESOURCE_CHECK },
    { "name", "resourceAttributes.name", T_RESOURCE_CHECK },
    { "fieldSelector", "resourceAttributes.fieldSelector.rawSelector", T_RESOURCE_CHECK },
    { "labelSelector", "resourceAttributes.labelSelector.rawSelector", T_RESOURCE_CHECK },
};

Value cel_authorizer_of(const CelReview *review, bool for_resource)
{
    const Doc *request = review->request, *spec = doc_get(request, "userInfo");
    doc_set(&spec, "user", doc_member(spec, "username"));
    doc_remove(&spec, "username");
    if (!for_resource)
        return value_data(T_AUTHORIZER, spec);
    doc_set(&spec, "resourceAttributes",
            doc_build("{group:%s, resource:%s, subresource:%s, namespace:%s, name:%s}",
                      doc_str(request, "requestResource.group"), doc_str(request, "requestResource.resource"),
                      doc_str(request, "requestSubResource"), doc_str(request, "namespace"),
                      doc_str(request, "name")));
    return value_data(T_RESOURCE_CHECK, spec);
}

static Value narrow(const Invocation *call)
{
    size_t i = 0;
    while (!str_eq(steps[i].name, call->node->name))
        i++;
    const Doc *spec = call->args[0].data;
    run_afford(call->run, 2 * (uint64_t)call->args[1].len + 256);
    if (steps[i].required && !*str_trim(value_str(call->args[1])))
        return value_error("%s must not be empty", steps[i].name);
    doc_set(&spec, steps[i].path, doc_of_bytes(value_bytes(call->args[1])));
    return value_data(steps[i].result, spec);
}

static Value service_account(const Invocation *call)
{
    const char *ns = value_str(call->args[1]), *name = value_str(call->args[2]);
    run_afford(call->run, 512);
    if (!name_is(name_faults_dns_subdomain, name))
        return value_error("Invalid service account name");
    if (!name_is(name_faults_dns_label, ns))
        return value_error("Invalid service account namespace");
    return value_data(T_AUTHORIZER, doc_build("{user:%s, groups:['system:serviceaccounts', %s]}",
                                              strf("system:serviceaccount:%s:%s", ns, name),
                                              str_cat("system:serviceaccounts:", ns)));
}

static Value check(const Invocation *call)
{
    const CelReview *review = call->run->review;
    const Doc *spec = call->args[0].data, *selector;
    g_auto(Error) err = { 0 };
    if (field_selector_parse(doc_str(spec, "resourceAttributes.fieldSelector.rawSelector"), &selector, &err) <
            0 ||
        selector_parse(doc_str(spec, "resourceAttributes.labelSelector.rawSelector"), &selector, &err) < 0)
        return value_data(T_DECISION, doc_build("{evaluationError:%s}", err.message));
    doc_set(&spec,
            call->args[0].tag == T_PATH_CHECK ? "nonResourceAttributes.verb" : "resourceAttributes.verb",
            doc_of_bytes(value_bytes(call->args[1])));
    return value_data(T_DECISION, review->authorize(review->authorize_data, spec));
}

static Value allowed(const Invocation *call)
{
    return value_bool(doc_bool(call->args[0].data, "allowed"));
}

static Value errored(const Invocation *call)
{
    return value_bool(doc_len(call->args[0].data, "evaluationError"));
}

static Value explanation(const Invocation *call)
{
    return value_string(doc_str(call->args[0].data, call->variant ? "evaluationError" : "reason"));
}

const Overload cel_authorizer[] = {
    { "serviceAccount", "Authorizer.(string, string) Authorizer", service_account },
    { "path", "Authorizer.(string) PathCheck", narrow },
    { "group", "Authorizer.(string) GroupCheck", narrow },
    { "resource", "GroupCheck.(string) ResourceCheck", narrow },
    { "subresource", "ResourceCheck.(string) ResourceCheck", narrow },
    { "namespace", "ResourceCheck.(string) ResourceCheck", narrow },
    { "name", "ResourceCheck.(string) ResourceCheck", narrow },
    { "fieldSelector", "ResourceCheck.(string) ResourceCheck", narrow, PRICE_SELECTOR },
    { "labelSelector", "ResourceCheck.(string) ResourceCheck", narrow, PRICE_SELECTOR },
    { "check", "PathCheck.(string) Decision", check, PRICE_AUTHORIZE },
    { "check", "ResourceCheck.(string) Decision", check, PRICE_AUTHORIZE },
    { "allowed", "Decision.() bool", allowed },
    { "errored", "Decision.() bool", errored },
    { "reason", "Decision.() string", explanation },
    { "error", "Decision.() string", explanation, .variant = true },
    { 0 },
};
