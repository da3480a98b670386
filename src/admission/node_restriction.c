/* NodeRestriction: a node writes only what is its own, and cannot draw other pods, and so their secrets, to
 * itself. */
#include "admission/plugin.h"

/* In Kubernetes' own domains a node may set only the labels that describe it. */
static bool label_is_reserved(const char *key)
{
    const char *domain, *name;
    if (!str_cut(key, "/", &domain, &name))
        return false;
    domain = str_cat(".", domain);
    if (str_ends(domain, ".kubelet.kubernetes.io") || str_ends(domain, ".node.kubernetes.io"))
        return false;
    return (str_ends(domain, ".kubernetes.io") || str_ends(domain, ".k8s.io")) &&
           !str_in(key, "kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
                   "beta.kubernetes.io/os", "beta.kubernetes.io/arch", "beta.kubernetes.io/instance-type",
                   "topology.kubernetes.io/zone", "topology.kubernetes.io/region",
                   "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region");
}

static void add_reserved_changes(StrList *keys, const Doc *object, const Doc *other)
{
    DOC_EACH_MEMBER (label, object, "metadata.labels")
        if (label_is_reserved(label->key->text) &&
            !doc_equal(label->value, doc_member(meta_labels(other), label->key->text)))
            str_list_add(keys, label->key->text);
}

static int check_node(Admission *admission, const char *node, Error *err)
{
    const Doc *old = admission->old, *object = admission->object;
    if (!str_eq(admission->name, node))
        return admission_forbid(admission, err, "node %s is not allowed to modify node %s", str_quote(node),
                                str_quote(admission->name));
    if (!object)
        return 0;
    if (old && !doc_same(old, object, "spec.taints"))
        return admission_forbid(admission, err, "node %s is not allowed to modify taints", str_quote(node));
    if (old && !doc_same(old, object, "metadata.ownerReferences"))
        return admission_forbid(admission, err, "node %s is not allowed to modify ownerReferences",
                                str_quote(node));
    StrList keys = { 0 };
    add_reserved_changes(&keys, object, old);
    add_reserved_changes(&keys, old, object);
    if (keys.len)
        return admission_forbid(admission, err, "node %s is not allowed to %s labels: %s", str_quote(node),
                                old ? "modify" : "set the following", str_join(str_list_sorted(keys), ", "));
    return 0;
}

static int check_mirror_pod(Admission *admission, const char *node, Error *err)
{
    const Doc *pod = admission->object;
    if (!meta_annotation(pod, "kubernetes.io/config.mirror"))
        return admission_forbid(
            admission, err,
            "pod does not have \"kubernetes.io/config.mirror\" annotation, node %s can only "
            "create mirror pods",
            str_quote(node));
    const Doc *owner = meta_controller(pod);
    if (!doc_is(pod, "spec.nodeName", node) || doc_len(pod, "metadata.ownerReferences") != 1 ||
        !doc_is(owner, "kind", "Node") || !doc_is(owner, "name", node))
        return admission_forbid(admission, err,
                                "node %s can only create pods that are bound to it and owned by it",
                                str_quote(node));
    if (pod_refers_to(pod, NULL, NULL))
        return admission_forbid(admission, err, "node %s can not create pods that reference other objects",
                                str_quote(node));
    return 0;
}

static int check_pod(Admitter *admitter, Admission *admission, const char *node, Error *err)
{
    if (admission_is(admission, OPERATION_CREATE, &res_pods, NULL))
        return check_mirror_pod(admission, node, err);
    const Doc *pod = admission->old ? admission->old
                                    : store_get(admitter->config.store, &res_pods, admission->request->ns,
                                                admission->name);
    if (!doc_is(pod, "spec.nodeName", node))
        return admission_forbid(
            admission, err, "node %s can only change pods with spec.nodeName set to itself", str_quote(node));
    if (admission->operation == OPERATION_UPDATE && !doc_same(pod, admission->object, "metadata.labels"))
        return admission_forbid(admission, err, "node %s cannot update labels through pod status",
                                str_quote(node));
    return 0;
}

static int check_token(Admitter *admitter, Admission *admission, const char *node, Error *err)
{
    const Doc *bound = doc_get(admission->object, "spec.boundObjectRef");
    if (!doc_is(bound, "kind", "Pod") || !doc_len(bound, "uid"))
        return admission_forbid(admission, err, "node requested token not bound to a pod");
    const Doc *pod =
        store_get(admitter->config.store, &res_pods, admission->request->ns, doc_str(bound, "name"));
    if (!doc_is(pod, "spec.nodeName", node) || !doc_is(bound, "uid", meta_uid(pod)))
        return admission_forbid(admission, err,
                                "node requested token bound to a pod scheduled on a different node");
    return 0;
}

int node_restriction_validate(Admitter *admitter, Admission *admission, Error *err)
{
    const char *node = user_node_name(admission->request->user);
    const Resource *resource = admission->kind->resource;
    if (!node)
        return 0;
    if (resource == &res_nodes)
        return check_node(admission, node, err);
    if (resource == &res_pods)
        return check_pod(admitter, admission, node, err);
    if (admission_is(admission, OPERATION_CREATE, &res_serviceaccounts, "token"))
        return check_token(admitter, admission, node, err);
    if ((resource == &res_leases || resource == &res_csinodes) && !str_eq(admission->name, node))
        return admission_forbid(admission, err,
                                "can only access the %s with the same name as the requesting node",
                                resource->kind);
    return 0;
}
