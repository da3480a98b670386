/* What an admission plugin is written with. Each is a row of the table in chain.c. */
#pragma once

#include "admission/admission.h"
#include "admission/webhook_call.h"
#include "object/meta.h"
#include "object/status.h"

struct Admitter {
    AdmissionConfig config;
    WebhookCaller *caller;
    GHashTable *policies; /* compiled, by name; NULL until one is used */
    int64_t policies_revision;
    uint32_t disabled; /* a bit for each row of the chain */
};

/* Returns 0 to let the request go on. A mutating step may replace admission->object, and may run twice. */
typedef int AdmissionStep(Admitter *admitter, Admission *admission, Error *err);

AdmissionStep namespace_lifecycle_mutate, limit_ranger_mutate, limit_ranger_validate, service_account_mutate,
    service_account_validate, node_restriction_validate, taint_nodes_mutate, pod_security_validate,
    priority_mutate, priority_validate, default_tolerations_mutate, default_storage_class_mutate,
    storage_protection_mutate, claim_resize_validate, runtime_class_mutate, runtime_class_validate,
    certificate_approval_validate, certificate_signing_validate, certificate_subject_validate,
    default_ingress_class_mutate, webhooks_mutate, policies_validate, webhooks_validate, quota_validate;

/* Did a webhook change the object, so that the mutating steps are due to run once more? */
bool webhooks_want_second_pass(const Admission *admission);

/* Is this that operation on that resource, or with NULL on the object itself? */
bool admission_is(const Admission *admission, Operation operation, const Resource *resource,
                  const char *subresource);
/* `pods "web" is forbidden: ...` */
int admission_forbid(const Admission *admission, Error *err, const char *format, ...) PRINTF(3, 4);
