/* Shared by the parts of the Deployment controller: revisions, scaling and status. */
#pragma once

#include "controllers/workload.h"

#define ANNOTATION_REVISION "deployment.kubernetes.io/revision"
#define ANNOTATION_DESIRED "deployment.kubernetes.io/desired-replicas"
#define ANNOTATION_MAX "deployment.kubernetes.io/max-replicas"

/* One run's view of a Deployment. Each write replaces what it wrote here. */
typedef struct {
    Reconcile *rc;
    const Doc *deployment; /* its status and revision are edited here, and written once at the end */
    DocList sets;          /* its ReplicaSets, oldest first */
    const Doc **current;   /* the one in `sets` that has its template, or NULL */
    int64_t replicas, max_surge, max_unavailable;
} Rollout;

/* deployment_scale.c */
/* The sum of a count over all its ReplicaSets. */
int64_t rollout_total(const Rollout *r, const char *path);
int64_t annotation_int(const Doc *object, const char *key);
/* That of a Deployment or one of its ReplicaSets, to which 1 can be added; 0 if it has none. */
int64_t deployment_revision(const Doc *object);
/* The size that the current set may have now, if it has `size`. */
int64_t rollout_allowed_size(const Rollout *r, int64_t size);
/* Record the Deployment's size in a set, by which a later change of it is recognised. */
void rollout_note_size(const Rollout *r, const Doc **set);
bool rollout_was_resized(const Rollout *r);
/* Follow a change of spec.replicas without advancing the rollout. */
int rollout_resize(Rollout *r, Error *err);
/* Take the next step of a rolling update. */
int rollout_roll(Rollout *r, Error *err);
int rollout_scale_set(Rollout *r, const Doc **set, int64_t size, Error *err);
int rollout_empty_old_sets(Rollout *r, Error *err);

/* deployment_status.c */
/* Set the Progressing condition, if the Deployment has a deadline. */
void rollout_set_progress(Rollout *r, const char *status, const char *reason, const char *message);
void rollout_note_pause(Rollout *r);
/* Bring the counts and Available up to date; with `advancing`, also judge progress against the deadline. */
void rollout_update_status(Rollout *r, bool advancing);
bool rollout_is_complete(const Rollout *r);
