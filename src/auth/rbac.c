/* Role-based access control. An index from each subject to its bindings follows the store's changes, so a
 * decision reads only the bindings of the user and of their groups. */
#include "auth/internal.h"
#include "object/meta.h"
#include "object/status.h"

/* A binding that applies, and the subject through which it does. */
typedef struct {
    const Doc *binding, *role;
    const char *subject_key;
} Grant;

/* Returns true to stop. */
typedef bool GrantVisit(const Grant *grant, void *data);

/* ---- The index ---- */

static const char *grant_key(const char *ns, const char *kind, const char *name)
{
    return str_cat(ns, "/", kind, "/", name);
}

static const char *subject_namespace(const Doc *binding, const Doc *subject)
{
    return str_or(doc_str(subject, "namespace"), meta_namespace(binding));
}

static const char *subject_key(const Doc *binding, const Doc *subject)
{
    const char *name = doc_str(subject, "name");
    if (!doc_is(subject, "kind", "ServiceAccount"))
        return grant_key(meta_namespace(binding), doc_str(subject, "kind"), name);
    return grant_key(meta_namespace(binding), "User",
                     str_cat(SERVICE_ACCOUNT_PREFIX, subject_namespace(binding, subject), ":", name));
}

static void index_add(Auth *auth, const Doc *binding)
{
    DOC_EACH (subject, binding, "subjects") {
        const char *key = subject_key(binding, subject);
        GPtrArray *bindings = g_hash_table_lookup(auth->grants, key);
        if (!bindings)
            g_hash_table_insert(auth->grants, g_strdup(key),
                                bindings = g_ptr_array_new_with_free_func(doc_release));
        if (!bindings->len || bindings->pdata[bindings->len - 1] != binding)
            g_ptr_array_add(bindings, doc_keep(binding));
    }
}

static void index_remove(Auth *auth, const Doc *binding)
{
    DOC_EACH (subject, binding, "subjects") {
        const char *key = subject_key(binding, subject);
        GPtrArray *bindings = g_hash_table_lookup(auth->grants, key);
        for (unsigned i = bindings ? bindings->len : 0; i--;)
            if (str_eq(meta_name(bindings->pdata[i]), meta_name(binding)))
                g_ptr_array_remove_index(bindings, i);
        if (bindings && !bindings->len)
            g_hash_table_remove(auth->grants, key);
    }
}

static void binding_changed(const Change *change, void *auth)
{
    index_remove(auth, change->old);
    index_add(auth, change->object);
}

static void index_build(Auth *auth)
{
    const Resource *resources[] = { &res_clusterrolebindings, &res_rolebindings };
    auth->grants = str_table_new((GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < COUNT(resources); i++) {
        FOR_EACH (binding, store_list(auth->store, resources[i], NULL))
            index_add(auth, binding);
        auth->binding_watches[i] = store_watch(auth->store, resources[i], binding_changed, auth);
    }
}

int rbac_role_of(Auth *auth, const Doc *binding, const Doc **ret, Error *err)
{
    const Resource *resource = doc_is(binding, "roleRef.kind", "Role") ? &res_roles : &res_clusterroles;
    const char *name = doc_str(binding, "roleRef.name");
    *ret = store_get(auth->store, resource, resource->namespaced ? meta_namespace(binding) : NULL, name);
    return *ret ? 0 : error_not_found(err, resource, name);
}

static bool visit_subject(Auth *auth, const char *key, GrantVisit *visit, void *data, StrList *faults)
{
    GPtrArray *bindings = g_hash_table_lookup(auth->grants, key);
    for (unsigned i = 0; bindings && i < bindings->len; i++) {
        Grant grant = { bindings->pdata[i], NULL, key };
        if (rbac_role_of(auth, grant.binding, &grant.role, NULL) < 0)
            str_list_add(faults, strf("%s.%s %s not found", str_lower(doc_str(grant.binding, "roleRef.kind")),
                                      res_roles.group, str_quote(doc_str(grant.binding, "roleRef.name"))));
        else if (visit(&grant, data))
            return true;
    }
    return false;
}

static bool visit_grants(Auth *auth, const User *user, const char *ns, GrantVisit *visit, void *data,
                         StrList *faults)
{
    if (!auth->grants)
        index_build(auth);
    /* A review may name any namespace, but one with a slash would read as part of the subject. */
    bool namespaced = !str_empty(ns) && !strchr(ns, '/');
    for (int pass = 0; pass <= namespaced; pass++) {
        const char *scope = pass ? ns : "";
        if (visit_subject(auth, grant_key(scope, "User", str_or(user->name, "")), visit, data, faults))
            return true;
        STR_EACH (group, user->groups)
            if (visit_subject(auth, grant_key(scope, "Group", group), visit, data, faults))
                return true;
    }
    return false;
}

/* ---- Rules ---- */

static bool has_or_all(const Doc *rule, const char *path, const char *wanted)
{
    DOC_EACH (item, rule, path)
        if (doc_is(item, "", "*") || str_eq(doc_str(item, ""), wanted))
            return true;
    return false;
}

static bool rule_has_resource(const Doc *rule, const Access *access)
{
    if (str_empty(access->subresource))
        return has_or_all(rule, "resources", access->resource);
    DOC_EACH (item, rule, "resources") {
        const char *text = doc_str(item, "");
        const char *rest = text[0] == '*' ? text + 1 : str_after(text, str_or(access->resource, ""));
        if (str_eq(text, "*") || (rest && rest[0] == '/' && str_eq(rest + 1, access->subresource)))
            return true;
    }
    return false;
}

static bool rule_has_path(const Doc *rule, const char *path)
{
    DOC_EACH (item, rule, "nonResourceURLs") {
        Bytes pattern = doc_bytes(item, "");
        size_t stem = pattern.len;
        while (stem && pattern.data[stem - 1] == '*')
            stem--;
        if (stem < pattern.len ? strncmp(path, pattern.data, stem) == 0 : str_eq(path, pattern.data))
            return true;
    }
    return false;
}

static bool access_is_path(const Access *access)
{
    return access->path && str_empty(access->resource);
}

bool rule_allows(const Doc *rule, const Access *access)
{
    if (access_is_path(access))
        return has_or_all(rule, "verbs", access->verb) && rule_has_path(rule, access->path);
    return rule_has_resource(rule, access) && has_or_all(rule, "apiGroups", access->group) &&
           has_or_all(rule, "verbs", access->verb) &&
           (!doc_len(rule, "resourceNames") || doc_contains(rule, "resourceNames", str_or(access->name, "")));
}

static bool gather_rules(const Grant *grant, void *rules)
{
    doc_list_extend(rules, doc_items(grant->role, "rules"));
    return false;
}

DocList rbac_rules_of(Auth *auth, const User *user, const char *ns, StrList *faults)
{
    DocList rules = { 0 };
    visit_grants(auth, user, ns, gather_rules, &rules, faults);
    return rules;
}

const Doc *auth_rules(Auth *auth, const User *user, const char *ns)
{
    StrList faults = { 0 };
    DocList resources = { 0 }, paths = { 0 };
    if (str_list_has(user->groups, GROUP_MASTERS)) {
        doc_list_add(&resources, doc_build("{verbs:['*'], apiGroups:['*'], resources:['*']}"));
        doc_list_add(&paths, doc_build("{verbs:['*'], nonResourceURLs:['*']}"));
    }
    FOR_EACH (rule, rbac_rules_of(auth, user, ns, &faults))
        doc_list_add(doc_len(rule, "resources") ? &resources : &paths, rule);
    return doc_build("{resourceRules:%p, nonResourceRules:%p, incomplete:false, evaluationError:%s}",
                     doc_of_list(resources), doc_of_list(paths), faults.len ? faults_text(faults) : NULL);
}

/* ---- Decisions ---- */

const char *faults_text(StrList faults)
{
    faults = str_list_sorted(faults);
    return faults.len > 1 ? strf("[%s]", str_join(faults, ", ")) : str_join(faults, "");
}

const char *quoted_list(StrList list)
{
    StrList quoted = { 0 };
    STR_EACH (item, list)
        str_list_add(&quoted, str_quote(item));
    return strf("[%s]", str_join(quoted, " "));
}

typedef struct {
    const Access *access;
    Grant grant;
} Decision;

static bool grant_allows(const Grant *grant, void *data)
{
    Decision *decision = data;
    decision->grant = *grant;
    DOC_EACH (rule, grant->role, "rules")
        if (rule_allows(rule, decision->access))
            return true;
    return false;
}

static const char *describe_grant(const Grant *grant)
{
    const Doc *binding = grant->binding;
    const char *ns = meta_namespace(binding), *whom = "";
    DOC_EACH (subject, binding, "subjects") {
        if (!str_eq(subject_key(binding, subject), grant->subject_key))
            continue;
        const char *name = doc_str(subject, "name");
        if (doc_is(subject, "kind", "ServiceAccount"))
            name = str_cat(name, "/", subject_namespace(binding, subject));
        whom = strf("%s %s", doc_str(subject, "kind"), str_quote(name));
    }
    return strf("RBAC: allowed by %s %s of %s %s to %s", *ns ? "RoleBinding" : "ClusterRoleBinding",
                str_quote(str_cat(meta_name(binding), *ns ? "/" : "", ns)), doc_str(binding, "roleRef.kind"),
                str_quote(doc_str(binding, "roleRef.name")), whom);
}

bool auth_allows(Auth *auth, const User *user, const Access *access, const char **ret_reason)
{
    if (ret_reason)
        *ret_reason = "";
    if (auth->config.allow_all || str_list_has(user->groups, GROUP_MASTERS) ||
        node_allows(auth, user, access))
        return true;
    Decision decision = { access };
    StrList faults = { 0 };
    bool allowed = visit_grants(auth, user, access_is_path(access) ? NULL : access->ns, grant_allows,
                                &decision, &faults);
    if (ret_reason && (allowed || faults.len))
        *ret_reason = allowed ? describe_grant(&decision.grant) : str_cat("RBAC: ", faults_text(faults));
    return allowed;
}

const char *access_denial_text(const Access *access)
{
    if (access_is_path(access))
        return strf("cannot %s path %s", access->verb, str_quote(access->path));
    const char *resource = str_empty(access->subresource)
                               ? access->resource
                               : str_cat(access->resource, "/", access->subresource);
    return strf("cannot %s resource %s in API group %s %s", access->verb, str_quote(resource),
                str_quote(str_or(access->group, "")),
                str_empty(access->ns) ? "at the cluster scope"
                                      : str_cat("in the namespace ", str_quote(access->ns)));
}

void auth_on_denial(Auth *auth, DenialHandler *fn, void *data)
{
    auth->on_denial = fn;
    auth->on_denial_data = data;
}

int auth_authorize(Auth *auth, const User *user, const Access *access, Error *err)
{
    if (auth_allows(auth, user, access, NULL))
        return 0;
    if (auth->on_denial)
        auth->on_denial(user, access, auth->on_denial_data);
    const char *reason;
    auth_allows(auth, user, access, &reason);
    const char *text = strf("User %s %s%s%s", str_quote(user->name), access_denial_text(access),
                            *reason ? ": " : "", reason);
    if (access_is_path(access)) {
        error_set(err, REASON_FORBIDDEN, "forbidden: %s", text);
        return error_with_status(err, doc_build("{details:{}}"));
    }
    Resource resource = { str_or(access->group, ""), access->version, access->resource };
    return error_forbidden(err, &resource, str_or(access->name, ""), "%s", text);
}
