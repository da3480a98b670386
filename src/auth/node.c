/* The Node authorizer. A node has the role system:node, except that objects which belong to pods are open to
 * it only while one of its own pods refers to them. What it may write is narrowed by NodeRestriction. */
#include "auth/internal.h"
#include "object/meta.h"
#include "object/pod.h"

const char *user_node_name(const User *user)
{
    return str_list_has(user->groups, GROUP_NODES) ? str_or(str_after(user->name, NODE_USER_PREFIX), NULL)
                                                   : NULL;
}

/* Where a pod's spec names other objects. "[]" steps into each item of a list. */
static const struct {
    const char *resource;
    bool in_container;
    const char *path;
} references[] = {
    { "secrets", false, "imagePullSecrets[]name" },
    { "secrets", false, "volumes[]secret.secretName" },
    { "secrets", false, "volumes[]projected.sources[]secret.name" },
    { "secrets", false, "volumes[]csi.nodePublishSecretRef.name" },
    { "secrets", true, "env[]valueFrom.secretKeyRef.name" },
    { "secrets", true, "envFrom[]secretRef.name" },
    { "configmaps", false, "volumes[]configMap.name" },
    { "configmaps", false, "volumes[]projected.sources[]configMap.name" },
    { "configmaps", true, "env[]valueFrom.configMapKeyRef.name" },
    { "configmaps", true, "envFrom[]configMapRef.name" },
    { "persistentvolumeclaims", false, "volumes[]persistentVolumeClaim.claimName" },
    { "resourceclaims", false, "resourceClaims[]resourceClaimName" },
    { "serviceaccounts", false, "serviceAccountName" },
};

/* With a NULL name, any counts. */
static bool path_names(const Doc *doc, const char *path, const char *name)
{
    const char *list, *rest;
    if (!str_cut(path, "[]", &list, &rest))
        return name ? doc_is(doc, path, name) : doc_len(doc, path) > 0;
    DOC_EACH (item, doc, list)
        if (path_names(item, rest, name))
            return true;
    return false;
}

bool pod_refers_to(const Doc *pod, const char *resource, const char *name)
{
    const Doc *spec = doc_get(pod, "spec");
    for (size_t i = 0; i < COUNT(references); i++) {
        if (resource && !str_eq(references[i].resource, resource))
            continue;
        DocList holders = references[i].in_container ? pod_spec_containers(spec) : (DocList){ &spec, 1 };
        FOR_EACH (holder, holders)
            if (path_names(holder, references[i].path, name))
                return true;
    }
    if (resource && !str_eq(resource, "persistentvolumeclaims"))
        return false;
    DOC_EACH (volume, spec, "volumes")
        if (doc_has(volume, "ephemeral") &&
            (!name || str_eq(name, str_cat(meta_name(pod), "-", doc_str(volume, "name")))))
            return true;
    return false;
}

static bool used_on_node(Auth *auth, const char *node, const char *resource, const char *ns, const char *name)
{
    if (str_empty(ns) || str_empty(name))
        return false;
    FOR_EACH (pod, store_list(auth->store, &res_pods, ns))
        if (doc_is(pod, "spec.nodeName", node) && pod_refers_to(pod, resource, name))
            return true;
    return false;
}

static bool is_read(const Access *access)
{
    return str_in(access->verb, "get", "list", "watch") && str_empty(access->subresource);
}

/* What kube-proxy, a network plugin, the DNS server and a volume provisioner would read. */
static bool machine_may(const Access *access)
{
    static const Resource *const followed[] = {
        &res_services,   &res_endpointslices,  &res_pods,
        &res_namespaces, &res_networkpolicies, &res_persistentvolumes
    };
    for (size_t i = 0; i < COUNT(followed); i++)
        if (str_eq(access->group, followed[i]->group) && str_eq(access->resource, followed[i]->plural))
            return is_read(access);
    return is_read(access) && str_empty(access->group) && str_eq(access->resource, "configmaps") &&
           str_eq(access->ns, "kube-system") && str_eq(access->name, MACHINES_CONFIG_MAP);
}

static bool role_allows(Auth *auth, const Access *access)
{
    DOC_EACH (rule, store_get(auth->store, &res_clusterroles, NULL, "system:node"), "rules")
        if (rule_allows(rule, access))
            return true;
    return false;
}

static bool is_related(Auth *auth, const char *node, const Access *access)
{
    const char *resource = access->resource, *ns = access->ns, *name = access->name;
    if (str_in(resource, "secrets", "configmaps", "persistentvolumeclaims", "resourceclaims",
               "serviceaccounts"))
        return used_on_node(auth, node, resource, ns, name);
    if (str_eq(resource, "persistentvolumes")) {
        const Doc *claim =
            doc_get(store_get(auth->store, &res_persistentvolumes, NULL, str_or(name, "")), "spec.claimRef");
        return used_on_node(auth, node, "persistentvolumeclaims", doc_str(claim, "namespace"),
                            doc_str(claim, "name"));
    }
    if (str_eq(resource, "pods") && is_read(access)) {
        if (str_empty(name) || str_empty(ns))
            return str_eq(access->selected_node, node);
        return doc_is(store_get(auth->store, &res_pods, ns, name), "spec.nodeName", node);
    }
    if (str_eq(resource, "leases") && !str_eq(ns, "kube-node-lease"))
        return false;
    if (str_in(resource, "nodes", "leases", "csinodes")) /* a create has its name only in its body */
        return str_eq(access->verb, "create") || str_eq(name, node);
    return !str_in(resource, "volumeattachments", "resourceslices");
}

bool node_allows(Auth *auth, const User *user, const Access *access)
{
    const char *node = user_node_name(user);
    if (!node || str_empty(access->resource))
        return false;
    if (str_list_has(user->groups, GROUP_MACHINES) && machine_may(access))
        return true;
    bool follows_claim =
        is_read(access) && str_empty(access->group) && str_eq(access->resource, "persistentvolumeclaims");
    return (follows_claim || role_allows(auth, access)) && is_related(auth, node, access);
}
