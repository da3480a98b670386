/* What the scheduler and the volume controllers both ask about claims and volumes. */
#pragma once

#include "doc/doc.h"

#define ANNOTATION_BIND_COMPLETED "pv.kubernetes.io/bind-completed"
#define ANNOTATION_BOUND_BY_CONTROLLER "pv.kubernetes.io/bound-by-controller"
#define ANNOTATION_SELECTED_NODE "volume.kubernetes.io/selected-node"
#define NO_PROVISIONER "kubernetes.io/no-provisioner"
/* The built-in provisioner, and where on a node its volumes are. A node lists each directory there in its
 * status.volumesInUse, as LOCAL_PROVISIONER/NAME. */
#define LOCAL_PROVISIONER "coracle/local-path"
#define LOCAL_VOLUMES "/var/lib/coracle/volumes/"

/* The name of the claim behind one of a pod's volumes, a generic ephemeral one too; NULL if it has none. */
const char *pod_volume_claim(const Doc *pod, const Doc *volume);
/* The keys of all of them. It is an IndexFn. */
StrList pod_claim_keys(const Doc *pod);

/* The name of a claim's or a volume's class; "" for none. */
const char *storage_class_of(const Doc *object);
bool claim_is_bound(const Doc *claim);

/* An IndexFn: a volume is found under the key of the claim that it names, or else under free_volumes_key().
 */
StrList index_by_claim(const Doc *volume);
const char *free_volumes_key(const char *storage_class);

/* Does its claimRef name this claim, and not an earlier one of that name? */
bool volume_names_claim(const Doc *volume, const Doc *claim);
/* Why the volume is not what the claim asks for, or NULL if it is. Labels are not considered. */
const char *volume_mismatch(const Doc *volume, const Doc *claim);
bool volume_reaches_node(const Doc *volume, const Doc *node);
/* The smallest of `volumes` that is free for the claim and suits it, on `node` unless that is NULL. */
const Doc *volume_best_for(DocList volumes, const Doc *claim, const Doc *node);
/* The volume with its claimRef set. */
const Doc *volume_claimed_by(const Doc *volume, const Doc *claim);
