/* Custom resources: the kind of their definitions, and the kinds that a definition gives rise to. */
#pragma once

#include "admission/webhook_call.h"
#include "kinds/registry.h"

#define CRD_FINALIZER "customresourcecleanup.apiextensions.k8s.io"

extern const Kind kind_customresourcedefinitions;

/* The condition KubernetesAPIApprovalPolicyConformant, or NULL if the group needs no approval. */
const Doc *crd_approval(const Doc *definition);

/* The kinds of one definition as it stands, a Kind for each version. Their schemas are compiled when first
 * used. It is freed with the last reference to it or to one of its kinds. */
typedef struct CustomKinds CustomKinds;

/* `names` are the accepted ones. `fresh` says that no stored object is older than the definition's spec.
 * `caller` must outlive all requests. */
CustomKinds *custom_kinds_new(const Doc *definition, const Doc *names, bool fresh, WebhookCaller *caller);
void custom_kinds_unref(CustomKinds *kinds);
KindList custom_kinds_served(const CustomKinds *kinds);
/* That of the storage version, served or not. It stays alive until the current scratch scope ends. */
const Kind *custom_kinds_storage(CustomKinds *kinds);
