/* Nobody may grant what they do not have, unless they may `escalate` the role or `bind` it. A rule is split
 * into single permissions, and each must be allowed by one of the requester's own rules. */
#include "auth/internal.h"
#include "object/meta.h"
#include "object/status.h"

/* The product of a rule's lists can be vast. The built-in admin role has about 500. */
#define MAX_PERMISSIONS 100000

typedef struct {
    DocList held;
    StrList missing; /* each described as a rule */
} Comparison;

static bool is_held(const Comparison *c, const Access *access)
{
    FOR_EACH (rule, c->held)
        /* No list of names covers all names, not even one with the empty name. */
        if ((access->name || !doc_len(rule, "resourceNames")) && rule_allows(rule, access))
            return true;
    return false;
}

static StrList missing_verbs(const Comparison *c, const Doc *rule, Access access)
{
    StrList verbs = { 0 };
    DOC_EACH (verb, rule, "verbs") {
        fiber_pace();
        access.verb = doc_str(verb, "");
        if (!is_held(c, &access))
            str_list_add(&verbs, access.verb);
    }
    return verbs;
}

static void compare_resource(Comparison *c, const Doc *rule, const char *group, const char *resource,
                             const char *name)
{
    Access access = { .group = group, .name = name };
    str_cut(resource, "/", &access.resource, &access.subresource);
    StrList verbs = missing_verbs(c, rule, access);
    if (verbs.len)
        str_list_add(&c->missing,
                     strf("{APIGroups:[%s], Resources:[%s], %sVerbs:%s}", str_quote(group),
                          str_quote(resource), name ? strf("ResourceNames:[%s], ", str_quote(name)) : "",
                          quoted_list(verbs)));
}

static void compare_rule(Comparison *c, const Doc *rule)
{
    StrList names = doc_strings(rule, "resourceNames"), resources = doc_strings(rule, "resources");
    STR_EACH (group, doc_strings(rule, "apiGroups"))
        STR_EACH (resource, resources)
            for (size_t i = 0; i < MAX(names.len, 1); i++)
                compare_resource(c, rule, group, resource, names.len ? names.items[i] : NULL);
    STR_EACH (path, doc_strings(rule, "nonResourceURLs"))
        STR_EACH (verb, missing_verbs(c, rule, (Access){ .path = path }))
            str_list_add(&c->missing,
                         strf("{NonResourceURLs:[%s], Verbs:[%s]}", str_quote(path), str_quote(verb)));
}

static double permission_count(DocList rules)
{
    double count = 0;
    FOR_EACH (rule, rules) {
        double targets = (double)doc_len(rule, "apiGroups") * (double)doc_len(rule, "resources") *
                         (double)MAX(doc_len(rule, "resourceNames"), 1);
        count +=
            (targets + (double)doc_len(rule, "nonResourceURLs")) * (double)MAX(doc_len(rule, "verbs"), 1);
    }
    return count;
}

static int check_held(Auth *auth, const Request *request, const Doc *object, DocList rules, Error *err)
{
    const User *user = request->user;
    if (permission_count(rules) > MAX_PERMISSIONS)
        return error_forbidden(err, request->resource, meta_name(object),
                               "granting more than %d permissions at once needs the escalate or bind verb",
                               MAX_PERMISSIONS);
    StrList faults = { 0 };
    Comparison c = { rbac_rules_of(auth, user, meta_namespace(object), &faults) };
    FOR_EACH (rule, rules)
        compare_rule(&c, rule);
    if (!c.missing.len)
        return 0;
    return error_forbidden(
        err, request->resource, meta_name(object),
        "user %s (groups=%s) is attempting to grant RBAC permissions not currently held:\n%s%s",
        str_quote(user->name), quoted_list(user->groups), str_join(str_list_sorted(c.missing), "\n"),
        faults.len ? strf("; resolution errors: [%s]", str_join(faults, " ")) : "");
}

static bool may(Auth *auth, const Request *request, const char *verb, const char *resource, const char *ns,
                const char *name)
{
    Access access = { verb, res_roles.group, "v1", resource, .ns = ns, .name = name };
    return auth_allows(auth, request->user, &access, NULL);
}

static int check_role(Auth *auth, const Request *request, const Doc *old, const Doc *role, Error *err)
{
    if (may(auth, request, "escalate", request->resource->plural, meta_namespace(role),
            old ? meta_name(role) : NULL))
        return 0;
    if (check_held(auth, request, role, doc_items(role, "rules"), err) < 0)
        return -1;
    /* An aggregated role can come to hold anything. */
    const char *selectors = "aggregationRule.clusterRoleSelectors";
    const Doc *everything =
        doc_build("[{verbs:['*'], apiGroups:['*'], resources:['*']}, {verbs:['*'], nonResourceURLs:['*']}]");
    if ((doc_len(role, selectors) || doc_len(old, selectors)) &&
        check_held(auth, request, role, doc_items(everything, ""), NULL) < 0)
        return error_forbidden(err, request->resource, meta_name(role),
                               "must have cluster-admin privileges to use the aggregationRule");
    return 0;
}

static int check_binding(Auth *auth, const Request *request, const Doc *binding, Error *err)
{
    const char *resource = doc_is(binding, "roleRef.kind", "Role") ? "roles" : "clusterroles";
    if (may(auth, request, "bind", resource, meta_namespace(binding), doc_str(binding, "roleRef.name")))
        return 0;
    const Doc *role;
    if (rbac_role_of(auth, binding, &role, err) < 0)
        return -1;
    return check_held(auth, request, binding, doc_items(role, "rules"), err);
}

/* The garbage collector must be able to release objects that grant more than it has. */
static bool only_ownership_changed(const Doc *old, const Doc *object)
{
    STR_EACH (path, str_list_of(
                        STRINGS("metadata.ownerReferences", "metadata.finalizers", "metadata.managedFields")))
        doc_take(&object, old, path);
    return doc_equal(old, object);
}

int auth_check_escalation(Auth *auth, const Request *request, const Doc *old, const Doc *object, Error *err)
{
    if (!request->user || !str_eq(request->resource->group, res_roles.group) ||
        (old && only_ownership_changed(old, object)))
        return 0;
    if (str_in(request->resource->plural, "roles", "clusterroles"))
        return check_role(auth, request, old, object, err);
    return str_ends(request->resource->plural, "rolebindings") ? check_binding(auth, request, object, err)
                                                               : 0;
}
