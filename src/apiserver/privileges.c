/* Fields that only some may set: a policy's parameters, which its messages could reveal, and
 * administrative access to devices. */
#include "apiserver/pipeline.h"
#include "kinds/check.h"
#include "kinds/registry.h"

#define ADMIN_LABEL "resource.kubernetes.io/admin-access"

static int forbid(const Call *call, const Doc *object, const char *path, const char *detail, Error *err)
{
    const Resource *resource = call->kind->resource;
    return error_invalid(err, resource->group, resource->kind, meta_name(object), path, FAULT_FORBIDDEN, NULL,
                         detail);
}

/* As Go prints one. */
static const char *user_text(const User *user)
{
    StrList extra = { 0 };
    DOC_EACH_MEMBER (member, user->extra, "")
        str_list_add(&extra,
                     strf("%s:[%s]", member->key->text, str_join(doc_strings(member->value, ""), " ")));
    return strf("&{%s %s [%s] map[%s]}", user->name, str_or(user->uid, ""), str_join(user->groups, " "),
                str_join(extra, " "));
}

/* What cannot be told from `param_kind` could turn out to be anything, and needs the right to "*". */
static bool may_read(const Call *call, const Doc *param_kind, Access *access)
{
    const Kind *kind = registry_find_kind(doc_str(param_kind, "apiVersion"), doc_str(param_kind, "kind"));
    access->group = access->version = "*";
    access->resource = kind ? kind->resource->plural : "*";
    if (param_kind)
        api_version_split(doc_str(param_kind, "apiVersion"), &access->group, &access->version);
    const User *user = call->request->user;
    return !user || auth_allows(call->server->auth, user, access, NULL);
}

int permit_policy(Call *call, const Doc *old, const Doc *policy, Error *err)
{
    const Doc *kind = doc_get(policy, "spec.paramKind");
    if (!kind || doc_same(old, policy, "spec.paramKind") ||
        may_read(call, kind, &(Access){ "get", .ns = "*", .name = "*" }))
        return 0;
    return forbid(call, policy, "spec.paramKind",
                  strf("user %s must have \"get\" permission on all objects of the referenced paramKind "
                       "(kind=%s, apiVersion=%s)",
                       user_text(call->request->user), doc_str(kind, "kind"), doc_str(kind, "apiVersion")),
                  err);
}

int permit_policy_binding(Call *call, const Doc *old, const Doc *binding, Error *err)
{
    const Doc *ref = doc_get(binding, "spec.paramRef");
    if (!ref || (doc_same(old, binding, "spec.paramRef") && doc_same(old, binding, "spec.policyName")))
        return 0;
    const char *name = doc_str(binding, "spec.policyName");
    const Doc *policy = store_get(call->server->store, &res_validatingadmissionpolicies, NULL, name);
    const Doc *kind = doc_get(policy, "spec.paramKind");
    Access access = { doc_len(ref, "name") ? "get" : "list", .ns = doc_str(ref, "namespace"),
                      .name = doc_str(ref, "name") };
    if (may_read(call, kind, &access))
        return 0;

    const char *lack =
        strf("user %s does not have \"%s\" permission", user_text(call->request->user), access.verb);
    const char *unknown = NULL;
    if (!policy)
        unknown = strf("get policy %s", name);
    else if (kind && str_eq(access.resource, "*"))
        unknown = strf("resolve paramKind &{%s %s}", doc_str(kind, "apiVersion"), doc_str(kind, "kind"));
    return forbid(call, binding, "spec.paramRef",
                  unknown ? strf("unable to %s to determine minimum required permissions and %s for all "
                                 "groups, versions and resources",
                                 unknown, lack)
                          : str_cat(lack, " on the object referenced by paramRef"),
                  err);
}

/* Where a claim or a template first asks for, or was given, administrative access; or NULL. */
static const char *admin_access_path(const Doc *claim, bool given)
{
    const char *list = given ? "status.allocation.devices.results" : "spec.devices.requests";
    DOC_EACH (item, doc_has(claim, "spec.spec") ? doc_get(claim, "spec") : claim, list)
        if (doc_bool(item, given ? "adminAccess" : "exactly.adminAccess"))
            return strf("%s[%zu].adminAccess", list, item_index);
    return NULL;
}

int permit_device_claim(Call *call, const Doc *old, const Doc *claim, Error *err)
{
    bool given = str_eq(call->request->subresource, "status");
    const char *path = admin_access_path(claim, given);
    const Doc *ns = store_get(call->server->store, &res_namespaces, NULL, meta_namespace(claim));
    if (!path || admin_access_path(old, given) || str_eq(meta_label(ns, ADMIN_LABEL), "true"))
        return 0;
    return forbid(call, claim, path,
                  "admin access to devices requires the `" ADMIN_LABEL
                  ": true` label on the containing namespace",
                  err);
}
