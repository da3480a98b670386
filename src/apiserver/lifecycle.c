/* The resources that are not written or deleted quite like the rest. */
#include "apiserver/custom.h"
#include "apiserver/pipeline.h"
#include "crd/crd.h"
#include "object/pod.h"

/* A pod with nothing running has nothing to wait for. */
static int64_t pod_grace(const Doc *pod, const Doc *asked)
{
    if (!doc_len(pod, "spec.nodeName") || pod_is_terminal(pod))
        return 0;
    int64_t seconds = doc_int_or(asked, "", doc_int(pod, "spec.terminationGracePeriodSeconds"));
    return seconds < 0 ? 1 : seconds;
}

static void namespace_begin_deletion(const Doc **ns)
{
    doc_set_str(ns, "status.phase", "Terminating");
    doc_remove(ns, "metadata.deletionGracePeriodSeconds");
}

static bool namespace_lingers(const Doc *ns)
{
    return doc_len(ns, "spec.finalizers") > 0;
}

static void definition_begin_deletion(const Doc **definition)
{
    meta_set_finalizer(definition, CRD_FINALIZER, true);
    condition_set(
        definition,
        doc_build(
            "{type:'Terminating', status:'True', reason:'InstanceDeletionPending',"
            " message:'CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon'}"));
}

const Lifecycle *lifecycle_of(const Kind *kind)
{
    static const Lifecycle lifecycles[] = {
        { &res_pods, .grace = pod_grace },
        { &res_services, .claim = service_claim, .release = service_release },
        { &res_namespaces, .begin_deletion = namespace_begin_deletion, .lingers = namespace_lingers },
        { &res_customresourcedefinitions, .begin_deletion = definition_begin_deletion },
        { &res_validatingadmissionpolicies, .permit = permit_policy },
        { &res_validatingadmissionpolicybindings, .permit = permit_policy_binding },
        { &res_resourceclaims, .permit = permit_device_claim },
        { &res_resourceclaimtemplates, .permit = permit_device_claim },
        { 0 },
    };
    static const Lifecycle custom = { .claim = custom_claim };
    if (kind->flags & KIND_CUSTOM)
        return &custom;
    const Lifecycle *lifecycle = lifecycles;
    while (lifecycle->resource && lifecycle->resource != kind->resource)
        lifecycle++;
    return lifecycle;
}
