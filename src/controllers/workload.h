/* What the controllers that own pods have in common: claiming, making, ranking and deleting them. */
#pragma once

#include "controllers/controller.h"
#include "controllers/select.h"
#include "object/pod.h"

/* The most pods that one run makes or deletes. Their arrival in the cache brings the next run. */
#define WORKLOAD_BURST 500

/* The objects of `resource` that belong to `owner`, after adopting the orphans that its selector matches and
 * releasing those that it no longer does. `fits`, unless NULL, is a further test. */
typedef bool FitsFn(const Doc *owner, const Doc *object);
int claim_objects(Reconcile *rc, const Doc *owner, const Resource *resource, FitsFn *fits, DocList *ret,
                  Error *err);
/* Remove the ownerReference with this uid. */
void meta_remove_owner(const Doc **object, const char *uid);

/* A pod of `owner`, with a generated name, as a PodTemplateSpec describes it. */
const Doc *pod_from_template(const Doc *owner, const Doc *template);
/* These record upstream's Events on `owner`. Creation starts with a few pods and stops after a refusal, so
 * that an exhausted quota costs little. */
int pods_create(Reconcile *rc, const Doc *owner, DocList pods, Error *err);
int pods_delete(Reconcile *rc, const Doc *owner, DocList pods, Error *err);
/* The `count` that are the least loss, of `pods`. Nodes that run many of `related` are thinned first. */
DocList pods_least_useful(DocList pods, DocList related, size_t count);

/* Has it been ready for owner's minReadySeconds? If it is on its way, the key runs again then. */
bool pod_is_available(Reconcile *rc, const Doc *owner, const Doc *pod);

/* The value of pod-template-hash and controller-revision-hash. It is stored, so it must never change. */
const char *template_hash(const Doc *template, int64_t collisions);
/* "NAME-HASH", with the name cut short if the whole would be too long. */
const char *hashed_name(const char *name, const char *hash);

size_t count_if(DocList list, bool (*test)(const Doc *item));
