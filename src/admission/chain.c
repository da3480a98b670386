/* The plugins that Kubernetes 1.34 enables by default, and NodeRestriction, in its order. All mutating steps
 * run before any validating one. */
#include "admission/plugin.h"

static const struct {
    const char *name;
    AdmissionStep *mutate, *validate;
} chain[] = {
    { "NamespaceLifecycle", namespace_lifecycle_mutate },
    { "LimitRanger", limit_ranger_mutate, limit_ranger_validate },
    { "ServiceAccount", service_account_mutate, service_account_validate },
    { "NodeRestriction", NULL, node_restriction_validate },
    { "TaintNodesByCondition", taint_nodes_mutate },
    { "PodSecurity", NULL, pod_security_validate },
    { "Priority", priority_mutate, priority_validate },
    { "DefaultTolerationSeconds", default_tolerations_mutate },
    { "DefaultStorageClass", default_storage_class_mutate },
    { "StorageObjectInUseProtection", storage_protection_mutate },
    { "PersistentVolumeClaimResize", NULL, claim_resize_validate },
    { "RuntimeClass", runtime_class_mutate, runtime_class_validate },
    { "CertificateApproval", NULL, certificate_approval_validate },
    { "CertificateSigning", NULL, certificate_signing_validate },
    { "CertificateSubjectRestriction", NULL, certificate_subject_validate },
    { "DefaultIngressClass", default_ingress_class_mutate },
    { "MutatingAdmissionWebhook", webhooks_mutate },
    { "ValidatingAdmissionPolicy", NULL, policies_validate },
    { "ValidatingAdmissionWebhook", NULL, webhooks_validate },
    { "ResourceQuota", NULL, quota_validate }, /* last, so that only what will be stored is charged */
};
G_STATIC_ASSERT(COUNT(chain) <= 32);

bool admission_has_plugin(const char *name)
{
    for (size_t i = 0; i < COUNT(chain); i++)
        if (str_eq(chain[i].name, name))
            return true;
    return false;
}

Admitter *admitter_new(const AdmissionConfig *config)
{
    Admitter *admitter = g_new0(Admitter, 1);
    admitter->config = *config;
    admitter->caller = webhook_caller_new(config->store);
    for (size_t i = 0; i < COUNT(chain); i++)
        admitter->disabled |= (uint32_t)str_among(chain[i].name, config->disabled) << i;
    return admitter;
}

void admitter_free(Admitter *admitter)
{
    if (!admitter)
        return;
    webhook_caller_free(admitter->caller);
    g_clear_pointer(&admitter->policies, g_hash_table_unref);
    g_free(admitter);
}

static int run_chain(Admitter *admitter, Admission *admission, bool mutating, Error *err)
{
    for (size_t i = 0; i < COUNT(chain); i++) {
        AdmissionStep *step = mutating ? chain[i].mutate : chain[i].validate;
        if (step && !(admitter->disabled >> i & 1) && step(admitter, admission, err) < 0)
            return -1;
    }
    return 0;
}

int admission_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (run_chain(admitter, admission, true, err) < 0)
        return -1;
    /* So that, say, a container that a webhook added gets its token and its limits too. */
    return webhooks_want_second_pass(admission) ? run_chain(admitter, admission, true, err) : 0;
}

int admission_validate(Admitter *admitter, Admission *admission, Error *err)
{
    return run_chain(admitter, admission, false, err);
}

bool admission_is(const Admission *admission, Operation operation, const Resource *resource,
                  const char *subresource)
{
    return admission->operation == operation && admission->kind->resource == resource &&
           str_eq(admission->request->subresource, subresource);
}

int admission_forbid(const Admission *admission, Error *err, const char *format, ...)
{
    const char *name = str_or(admission->name, doc_str(admission->object, "metadata.generateName"));
    return error_forbidden(err, admission->kind->resource, name, "%s", STR_FORMAT_ARGS(format));
}
