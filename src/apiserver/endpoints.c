/* The subresources of built-in kinds, and the resources that are answered rather than stored. */
#include "apiserver/identity.h"
#include "apiserver/metrics.h"
#include "apiserver/pipeline.h"
#include "apiserver/pods.h"
#include "apiserver/streams.h"

#define CREATE VERBS(VERB_CREATE)
#define READ (VERBS(VERB_GET) | VERBS(VERB_LIST))
#define EDIT (VERBS(VERB_GET) | VERBS(VERB_UPDATE) | VERBS(VERB_PATCH))
#define UPGRADE (VERBS(VERB_GET) | CREATE)
#define PROXY (EDIT | CREATE | VERBS(VERB_DELETE))
#define ALL (VERBS(VERB_COUNT) - 1)

#define AUTHENTICATION "authentication.k8s.io/v1"
#define AUTHORIZATION "authorization.k8s.io/v1"
#define METRICS "metrics.k8s.io/v1beta1"

static int component_statuses(Call *call, const Doc **ret, Error *err)
{
    /* They are all this process, which is answering. */
    DocList all = { 0 };
    STR_EACH (name, str_list_of(STRINGS("controller-manager", "etcd-0", "scheduler"))) {
        const Doc *status = object_new(&res_componentstatuses, NULL, name);
        doc_set(&status, "conditions", doc_build("[{message:'ok', status:'True', type:'Healthy'}]"));
        doc_list_add(&all, status);
    }
    *ret =
        doc_build("{apiVersion:'v1', items:%p, kind:'ComponentStatusList', metadata:{}}", doc_of_list(all));
    if (call->request->verb == VERB_GET)
        *ret = doc_find(*ret, "items", "metadata.name", call->request->name);
    return *ret ? 0 : error_not_found(err, &res_componentstatuses, call->request->name);
}

const Endpoint endpoints[] = {
    { &res_bindings, NULL, "v1", "Binding", CREATE, pod_bind },
    { &res_componentstatuses, NULL, "v1", "ComponentStatus", READ, component_statuses },
    { &res_namespaces, "finalize", "v1", "Namespace", VERBS(VERB_UPDATE) },
    { &res_pods, "binding", "v1", "Binding", CREATE, pod_bind },
    { &res_pods, "ephemeralcontainers", "v1", "Pod", EDIT },
    { &res_pods, "eviction", "policy/v1", "Eviction", CREATE, pod_evict },
    { &res_pods, "resize", "v1", "Pod", EDIT },
    { &res_certificatesigningrequests, "approval", "certificates.k8s.io/v1", "CertificateSigningRequest",
      EDIT },
    { &res_pods, "attach", "v1", "PodAttachOptions", UPGRADE, .raw = pod_attach },
    { &res_pods, "exec", "v1", "PodExecOptions", UPGRADE, .raw = pod_exec },
    { &res_pods, "log", "v1", "Pod", VERBS(VERB_GET), .raw = pod_log },
    { &res_pods, "portforward", "v1", "PodPortForwardOptions", UPGRADE, .raw = pod_port_forward },
    { &res_pods, "proxy", "v1", "PodProxyOptions", PROXY, .raw = proxy_pod },
    { &res_nodes, "proxy", "v1", "NodeProxyOptions", PROXY, .raw = proxy_node },
    { &res_services, "proxy", "v1", "ServiceProxyOptions", PROXY, .raw = proxy_service },
    { &res_serviceaccounts, "token", AUTHENTICATION, "TokenRequest", CREATE, request_token },
    { &res_tokenreviews, NULL, AUTHENTICATION, "TokenReview", CREATE, review_token },
    { &res_selfsubjectreviews, NULL, AUTHENTICATION, "SelfSubjectReview", CREATE, review_self },
    { &res_subjectaccessreviews, NULL, AUTHORIZATION, "SubjectAccessReview", CREATE, review_access },
    { &res_localsubjectaccessreviews, NULL, AUTHORIZATION, "LocalSubjectAccessReview", CREATE,
      review_access },
    { &res_selfsubjectaccessreviews, NULL, AUTHORIZATION, "SelfSubjectAccessReview", CREATE, review_access },
    { &res_selfsubjectrulesreviews, NULL, AUTHORIZATION, "SelfSubjectRulesReview", CREATE, review_rules },
    { &res_nodemetrics, NULL, METRICS, "NodeMetrics", READ, node_metrics },
    { &res_podmetrics, NULL, METRICS, "PodMetrics", READ, pod_metrics },
    { 0 },
};

const Endpoint *endpoint_find(const Kind *kind, const char *subresource)
{
    static const Endpoint scale = { NULL, "scale", "autoscaling/v1", "Scale", EDIT, call_scale };
    if (!subresource && !(kind->flags & KIND_VIRTUAL))
        return NULL;
    if (kind->scale && str_eq(subresource, "scale"))
        return &scale;
    for (const Endpoint *endpoint = endpoints; endpoint->resource; endpoint++)
        if (resource_equal(endpoint->resource, kind->resource) && str_eq(endpoint->subresource, subresource))
            return endpoint;
    return NULL;
}

unsigned kind_verbs(const Kind *kind, const char *subresource)
{
    const Endpoint *endpoint = endpoint_find(kind, subresource);
    if (endpoint)
        return endpoint->verbs;
    if (subresource)
        return kind->flags & KIND_STATUS && str_eq(subresource, "status") ? EDIT : 0;
    if (kind->flags & KIND_VIRTUAL)
        return 0;
    return kind->flags & KIND_NO_DELETE_COLLECTION ? ALL & ~VERBS(VERB_DELETE_COLLECTION) : ALL;
}
