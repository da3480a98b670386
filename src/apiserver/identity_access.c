/* The access reviews: may this user do that, and what may I do? */
#include "apiserver/identity.h"

#include "apiserver/pipeline.h"
#include "kinds/check.h"

/* RBAC ignores selectors, but they must be well formed. */
static void check_selector_attributes(const Field *selector)
{
    bool raw = doc_len(selector->value, "rawSelector"), listed = doc_len(selector->value, "requirements");
    if (raw && listed)
        fault_invalid(selector, "rawSelector", "may not specified at the same time as requirements");
    if (!raw && !listed)
        fault_required(
            selector, "requirements",
            strf("when %s is specified, requirements or rawSelector is required", field_path(selector, "")));
    FIELD_EACH (requirement, selector, "requirements") {
        /* An operator that a later version may know is let through. */
        if (str_in(doc_str(requirement->value, "operator"), "In", "NotIn", "Exists", "DoesNotExist"))
            check_selector_requirement(requirement);
        if (str_ends(selector->name, "labelSelector")) {
            check_name(requirement, "key", name_faults_qualified);
            check_names(requirement, "values", name_faults_label_value);
        } else if (!doc_len(requirement->value, "key")) {
            fault_required(requirement, "key", "must be specified");
        }
    }
}

static int check_review(const Request *request, const Doc *review, Error *err)
{
    Check check = { 0 };
    const Field *root = field_root(&check, review, NULL), *spec = field_at(root, "spec");
    const Doc *resource = doc_get(review, "spec.resourceAttributes"),
              *path = doc_get(review, "spec.nonResourceAttributes");
    if (resource && path)
        fault_value(spec, "nonResourceAttributes", shown_struct(path, "Path='' Verb=''"),
                    "cannot be specified in combination with resourceAttributes");
    if (!resource && !path)
        fault_value(spec, "resourceAttributes", NULL,
                    "exactly one of nonResourceAttributes or resourceAttributes must be specified");
    if (request->resource != &res_selfsubjectaccessreviews && !doc_len(review, "spec.user") &&
        !doc_len(review, "spec.groups"))
        fault_invalid(spec, "user", "at least one of user or group must be specified");
    check_if(spec, "resourceAttributes.fieldSelector", check_selector_attributes);
    check_if(spec, "resourceAttributes.labelSelector", check_selector_attributes);

    bool local = request->resource->namespaced, described = false;
    DOC_EACH_MEMBER (member, review, "metadata")
        described |=
            doc_type(member->value) != DOC_NULL && !str_in(member->key->text, "managedFields", "namespace");
    if (described)
        fault_value(root, "metadata", doc_get(review, "metadata"), "must be empty%s",
                    local ? " except for namespace" : "");
    if (local && resource && !doc_is(resource, "namespace", request->ns))
        fault_invalid(spec, "resourceAttributes.namespace", "must match metadata.namespace");
    if (local && path)
        fault_value(spec, "nonResourceAttributes", shown_struct(path, "Path='' Verb=''"),
                    "disallowed on this kind of request");
    return check_finish(&check, request->resource->group, "", "", err);
}

static Access access_of(const Doc *spec)
{
    const Doc *resource = doc_get(spec, "resourceAttributes"), *path = doc_get(spec, "nonResourceAttributes");
    if (path)
        return (Access){ doc_str(path, "verb"), .path = doc_str(path, "path") };
    return (Access){ doc_str(resource, "verb"),        doc_str(resource, "group"),
                     doc_str(resource, "version"),     doc_str(resource, "resource"),
                     doc_str(resource, "subresource"), doc_str(resource, "namespace"),
                     doc_str(resource, "name") };
}

int review_access(Call *call, const Doc **ret, Error *err)
{
    const Request *request = call->request;
    const Doc *review = request->body;
    if (call_check_names(call, &review, err) < 0 || check_review(request, review, err) < 0 ||
        call_admit(call, OPERATION_CREATE, &review, err) < 0)
        return -1;
    const Doc *spec = doc_get(review, "spec");
    User named = { doc_str(spec, "user"), doc_str(spec, "uid"), doc_strings(spec, "groups"),
                   doc_get(spec, "extra") };
    Access access = access_of(spec);
    const char *reason;
    bool allowed = auth_allows(call->server->auth,
                               request->resource == &res_selfsubjectaccessreviews ? request->user : &named,
                               &access, &reason);
    doc_set(&review, "status",
            doc_build("{allowed:%p, reason:%s}", doc_of_bool(allowed), str_or(reason, NULL)));
    *ret = review;
    return 0;
}

int review_rules(Call *call, const Doc **ret, Error *err)
{
    const Doc *review = call->request->body;
    if (!doc_len(review, "spec.namespace"))
        return error_set(err, REASON_BAD_REQUEST, "no namespace on request");
    if (call_admit(call, OPERATION_CREATE, &review, err) < 0)
        return -1;
    *ret = object_new(&res_selfsubjectrulesreviews, NULL, NULL);
    doc_overlay(ret, "",
                doc_build("{spec:{}, status:%p}", auth_rules(call->server->auth, call->request->user,
                                                             doc_str(review, "spec.namespace"))));
    return 0;
}
