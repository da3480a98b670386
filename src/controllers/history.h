/* The ControllerRevisions of a StatefulSet or a DaemonSet: one for each template that it has had, holding
 * the patch with which `kubectl rollout undo` restores that template. */
#pragma once

#include "controllers/workload.h"

#define LABEL_REVISION "controller-revision-hash"

typedef struct {
    DocList all;       /* oldest first */
    const Doc *latest; /* that of the owner's present template */
} History;

/* Make sure that the owner's template is its latest revision. `hash_label` is where a revision records its
 * hash. Raises status.collisionCount in *owner if a name was taken. */
int history_sync(Reconcile *rc, const Doc **owner, const char *hash_label, History *ret, Error *err);
const Doc *revision_template(const Doc *revision);
/* Delete revisions beyond the owner's limit, but not `spared` (a name, or NULL) or one that a pod has. */
int history_trim(Reconcile *rc, const Doc *owner, const History *history, DocList pods, const char *spared,
                 Error *err);
