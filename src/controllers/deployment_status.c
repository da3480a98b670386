/* A Deployment's counts and conditions, which `kubectl rollout status` reads. */
#include "controllers/deployment.h"

static const char *progress_reason(const Rollout *r)
{
    return doc_str(condition_find(r->deployment, "Progressing"), "reason");
}

/* A condition that is written moves to the end of the list. */
static void write_condition(Rollout *r, const Doc *condition)
{
    const char *type = doc_str(condition, "type");
    const Doc *old = condition_find(r->deployment, type);
    if (old && doc_same(old, condition, "status"))
        doc_take(&condition, old, "lastTransitionTime");
    doc_set(&condition, "lastUpdateTime", doc_of_time(clock_now()));
    condition_remove(&r->deployment, type);
    condition_set(&r->deployment, condition);
}

static void change_condition(Rollout *r, const Doc *condition)
{
    const Doc *old = condition_find(r->deployment, doc_str(condition, "type"));
    if (!doc_same(old, condition, "status") || !doc_same(old, condition, "reason"))
        write_condition(r, condition);
}

static Duration progress_deadline(const Rollout *r)
{
    int64_t seconds = doc_int_or(r->deployment, "spec.progressDeadlineSeconds", INT32_MAX);
    return seconds == INT32_MAX ? FOREVER : duration_seconds(seconds);
}

void rollout_set_progress(Rollout *r, const char *status, const char *reason, const char *message)
{
    if (progress_deadline(r) != FOREVER)
        change_condition(r, condition_new("Progressing", status, reason, message));
}

/* Time spent paused does not count against the deadline. */
void rollout_note_pause(Rollout *r)
{
    if (str_eq(progress_reason(r), "ProgressDeadlineExceeded"))
        return;
    if (doc_bool(r->deployment, "spec.paused"))
        rollout_set_progress(r, "Unknown", "DeploymentPaused", "Deployment is paused");
    else if (str_eq(progress_reason(r), "DeploymentPaused"))
        rollout_set_progress(r, "Unknown", "DeploymentResumed", "Deployment is resumed");
}

bool rollout_is_complete(const Rollout *r)
{
    const Doc *status = doc_get(r->deployment, "status");
    return doc_int(status, "updatedReplicas") == r->replicas && doc_int(status, "replicas") == r->replicas &&
           doc_int(status, "availableReplicas") == r->replicas;
}

static int64_t outdated(const Doc *status)
{
    return doc_int(status, "replicas") - doc_int(status, "updatedReplicas");
}

static bool made_progress(const Doc *before, const Doc *after)
{
    STR_EACH (count, str_list_of(STRINGS("updatedReplicas", "readyReplicas", "availableReplicas")))
        if (doc_int(after, count) > doc_int(before, count))
            return true;
    return outdated(after) < outdated(before);
}

static void judge_progress(Rollout *r, const Doc *before)
{
    Duration deadline = progress_deadline(r);
    if (deadline == FOREVER) {
        condition_remove(&r->deployment, "Progressing");
        return;
    }
    const Doc *after = doc_get(r->deployment, "status");
    if (str_eq(progress_reason(r), "NewReplicaSetAvailable") && !outdated(after))
        return; /* pods that fail after a finished rollout are not its fault */

    const char *subject = r->current ? strf("ReplicaSet \"%s\"", meta_name(*r->current))
                                     : strf("Deployment \"%s\"", meta_name(r->deployment));
    if (rollout_is_complete(r))
        rollout_set_progress(r, "True", "NewReplicaSetAvailable",
                             str_cat(subject, " has successfully progressed."));
    else if (made_progress(before, after))
        write_condition(r, condition_new("Progressing", "True", "ReplicaSetUpdated",
                                         str_cat(subject, " is progressing.")));
    if (str_in(progress_reason(r), "", "NewReplicaSetAvailable", "ProgressDeadlineExceeded"))
        return;

    /* The stored time was rounded down to the second. */
    Time updated = doc_time(condition_find(r->deployment, "Progressing"), "lastUpdateTime");
    Time due = MIN(updated, clock_now()) + deadline + SECOND;
    if (clock_now() < due)
        reconcile_at(r->rc, due);
    else
        rollout_set_progress(r, "False", "ProgressDeadlineExceeded",
                             str_cat(subject, " has timed out progressing."));
}

static void copy_replica_failure(Rollout *r)
{
    const Doc *failure = r->current ? condition_find(*r->current, "ReplicaFailure") : NULL;
    FOR_EACH (set, r->sets)
        failure = failure ? failure : condition_find(set, "ReplicaFailure");
    if (failure)
        change_condition(r, failure);
    else
        condition_remove(&r->deployment, "ReplicaFailure");
}

void rollout_update_status(Rollout *r, bool advancing)
{
    const Doc *before = doc_get(r->deployment, "status");
    int64_t available = rollout_total(r, "status.availableReplicas");
    doc_overlay(&r->deployment, "status",
                doc_build("{observedGeneration:%ld, replicas:%ld, updatedReplicas:%ld, readyReplicas:%ld,"
                          "availableReplicas:%ld, unavailableReplicas:%ld}",
                          doc_int(r->deployment, "metadata.generation"), rollout_total(r, "status.replicas"),
                          r->current ? doc_int(*r->current, "status.replicas") : 0,
                          rollout_total(r, "status.readyReplicas"), available,
                          MAX(rollout_total(r, "spec.replicas") - available, 0)));
    change_condition(r, available >= r->replicas - r->max_unavailable
                            ? condition_new("Available", "True", "MinimumReplicasAvailable",
                                            "Deployment has minimum availability.")
                            : condition_new("Available", "False", "MinimumReplicasUnavailable",
                                            "Deployment does not have minimum availability."));
    if (advancing) {
        judge_progress(r, before);
        copy_replica_failure(r);
    }
}
