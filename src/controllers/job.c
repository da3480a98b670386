/* Jobs. Each pod is counted exactly once, even if it is deleted or we crash: it is born with a finalizer, its
 * uid is written to the status when it ends, the finalizer is then removed, and only after that does the uid
 * become a count. A Job's outcome is first announced by an interim condition, and is final when its last pod
 * has stopped. */
#include "controllers/job.h"

#define FINALIZER "batch.kubernetes.io/job-tracking"
#define INDEX "batch.kubernetes.io/job-completion-index"
#define INDEX_FAILURES "batch.kubernetes.io/job-index-failure-count"
#define INDEX_IGNORED "batch.kubernetes.io/job-index-ignored-failure-count"
#define UNCOUNTED "status.uncountedTerminatedPods"
#define MAX_NAME_PREFIX 58

typedef struct {
    Reconcile *rc;
    const Doc *job; /* its status is edited here */
    DocList pods, active;
    DocList recorded; /* pods whose finalizers can go once the status is written */
    int64_t terminating, succeeded, failed, completions;
    bool indexed, per_index;
    IndexSet completed, abandoned;
    GHashTable *last_failure; /* with a limit for each index, the pod that the next one follows */
    const Doc *streak;        /* {failures, retry} since the last success */
    const char *fatal;        /* why a pod's failure fails the Job */
} Run;

static bool is_tracked(const Doc *pod)
{
    return meta_has_finalizer(pod, FINALIZER);
}

static int64_t number_in(const Doc *pod, const char *annotation, int64_t fallback)
{
    int64_t number;
    return str_to_int(str_or(meta_annotation(pod, annotation), ""), &number) && number >= 0 &&
                   number < INT32_MAX
               ? number
               : fallback;
}

/* -1 if it has none that the Job wants. */
static int64_t index_of(const Run *r, const Doc *pod)
{
    int64_t index = number_in(pod, INDEX, -1);
    return index < r->completions ? index : -1;
}

static int64_t attempts_before(const Doc *pod)
{
    return number_in(pod, INDEX_FAILURES, 0) + number_in(pod, INDEX_IGNORED, 0);
}

static bool waits_for_termination(const Doc *job)
{
    return doc_is(job, "spec.podReplacementPolicy", "Failed") || doc_has(job, "spec.podFailurePolicy");
}

static bool has_failed(const Run *r, const Doc *pod)
{
    return doc_is(pod, "status.phase", "Failed") ||
           (meta_deleting(pod) && !pod_is_terminal(pod) && !waits_for_termination(r->job));
}

static const Doc *verdict_of(const Doc *job)
{
    STR_EACH (type, str_list_of(STRINGS("SuccessCriteriaMet", "FailureTarget")))
        if (condition_true(job, type))
            return condition_find(job, type);
    return NULL;
}

static void set_condition(Run *r, const char *type, const char *status, const char *reason,
                          const char *message)
{
    const Doc *condition = condition_new(type, status, reason, message);
    doc_set(&condition, "lastProbeTime", doc_of_time(clock_now()));
    condition_set(&r->job, condition);
}

/* ---- Counting ---- */

/* Turn into counts the uids whose pods have lost their finalizers; the others go into `listed`. */
static DocList settle(Run *r, const char *outcome, GHashTable *tracked, GHashTable *listed)
{
    const char *count = str_cat("status.", outcome);
    DocList left = { 0 };
    DOC_EACH (uid, doc_get(r->job, UNCOUNTED), outcome) {
        if (g_hash_table_contains(tracked, uid->text)) {
            doc_list_add(&left, uid);
            g_hash_table_add(listed, g_strdup(uid->text));
        } else {
            doc_set_int(&r->job, count, doc_int(r->job, count) + 1);
        }
    }
    return left;
}

/* Returns whether the failure counts against the back-off limit. */
static bool note_failure(Run *r, const Doc *pod, bool fresh)
{
    const char *message = NULL, *action = job_failure_action(r->job, pod, &message);
    bool counts = !str_eq(action, "Ignore");
    if (str_eq(action, "FailJob") && !r->fatal)
        r->fatal = message;
    int64_t index = index_of(r, pod), failures = doc_int(r->streak, "failures") + 1;
    if (fresh && !r->per_index)
        r->streak = doc_build("{failures:%ld, retry:%ld}", failures, job_retry_time(pod, failures));
    if (!r->per_index || index < 0 || index_set_has(r->completed, index))
        return counts;

    if (str_eq(action, "FailIndex") ||
        (counts && number_in(pod, INDEX_FAILURES, 0) >= doc_int(r->job, "spec.backoffLimitPerIndex")))
        index_set_add(&r->abandoned, index);
    const Doc *last = g_hash_table_lookup(r->last_failure, GSIZE_TO_POINTER(index));
    if (!last || attempts_before(pod) > attempts_before(last))
        g_hash_table_insert(r->last_failure, GSIZE_TO_POINTER(index), (void *)pod);
    return counts;
}

static void count_pods(Run *r)
{
    g_autoptr(GHashTable) tracked = str_table_new(NULL);
    g_autoptr(GHashTable) listed = str_table_new(NULL);
    DocList pods = doc_list_filter(r->pods, is_tracked);
    FOR_EACH (pod, pods)
        g_hash_table_add(tracked, g_strdup(meta_uid(pod)));
    DocList succeeded = settle(r, "succeeded", tracked, listed),
            failed = settle(r, "failed", tracked, listed);

    FOR_EACH (pod, pods) {
        bool fresh = !g_hash_table_contains(listed, meta_uid(pod));
        const Doc *uid = doc_get(pod, "metadata.uid");
        if (doc_is(pod, "status.phase", "Succeeded")) {
            r->streak = NULL;
            if (fresh && !r->indexed)
                doc_list_add(&succeeded, uid);
            else if (fresh && index_of(r, pod) >= 0 && !index_set_has(r->abandoned, index_of(r, pod)))
                index_set_add(&r->completed, index_of(r, pod));
        } else if (has_failed(r, pod)) {
            /* With a limit for each index, a pod is kept, and seen here again, until it has a successor. */
            if (note_failure(r, pod, fresh) && fresh)
                doc_list_add(&failed, uid);
        } else if (fresh) {
            continue;
        }
        doc_list_add(&r->recorded, pod);
    }

    const Doc *uncounted = &doc_empty_object;
    doc_set_list(&uncounted, "succeeded", succeeded);
    doc_set_list(&uncounted, "failed", failed);
    doc_set(&r->job, UNCOUNTED, uncounted);
    if (r->indexed) {
        doc_set_int(&r->job, "status.succeeded", index_set_size(r->completed));
        doc_set_str(&r->job, "status.completedIndexes", index_set_format(r->completed));
    }
    if (r->per_index)
        doc_set_str(&r->job, "status.failedIndexes", index_set_format(r->abandoned));
    r->succeeded = doc_int(r->job, "status.succeeded") + (int64_t)succeeded.len;
    r->failed = doc_int(r->job, "status.failed") + (int64_t)failed.len;
}

/* ---- Judging ---- */

static bool is_past_backoff_limit(const Run *r)
{
    int64_t limit = doc_int_or(r->job, "spec.backoffLimit", INT32_MAX), restarts = 0;
    if (doc_is(r->job, "spec.template.spec.restartPolicy", "OnFailure"))
        FOR_EACH (pod, r->active)
            STR_EACH (path, str_list_of(STRINGS("status.initContainerStatuses", "status.containerStatuses")))
                DOC_EACH (status, pod, path)
                    restarts += doc_int(status, "restartCount");
    return r->failed > limit || restarts >= MAX(limit, 1);
}

static bool is_past_deadline(const Run *r)
{
    if (!doc_has(r->job, "spec.activeDeadlineSeconds") || doc_bool(r->job, "spec.suspend"))
        return false;
    Time deadline = MIN(doc_time(r->job, "status.startTime"), clock_now()) +
                    MIN(duration_seconds(doc_int(r->job, "spec.activeDeadlineSeconds")), FOREVER / 2);
    if (clock_now() < deadline)
        reconcile_at(r->rc, deadline);
    return clock_now() >= deadline;
}

static void judge(Run *r)
{
    int64_t abandoned = index_set_size(r->abandoned);
    const char *met = job_success_met(r->job, r->completed);
    if (r->fatal)
        set_condition(r, "FailureTarget", "True", "PodFailurePolicy", r->fatal);
    else if (is_past_backoff_limit(r))
        set_condition(r, "FailureTarget", "True", "BackoffLimitExceeded",
                      "Job has reached the specified backoff limit");
    else if (is_past_deadline(r))
        set_condition(r, "FailureTarget", "True", "DeadlineExceeded",
                      "Job was active longer than specified deadline");
    else if (abandoned > doc_int_or(r->job, "spec.maxFailedIndexes", INT64_MAX))
        set_condition(r, "FailureTarget", "True", "MaxFailedIndexesExceeded",
                      "Job has exceeded the specified maximal number of failed indexes");
    else if (abandoned && abandoned + r->succeeded >= r->completions)
        set_condition(r, "FailureTarget", "True", "FailedIndexes", "Job has failed indexes");
    else if (met)
        set_condition(r, "SuccessCriteriaMet", "True", "SuccessPolicy", met);
    else if (!r->active.len && r->succeeded >= doc_int_or(r->job, "spec.completions", 1))
        set_condition(r, "SuccessCriteriaMet", "True", "CompletionsReached",
                      "Reached expected number of succeeded pods");
}

static void note_suspension(Run *r)
{
    bool suspend = doc_bool(r->job, "spec.suspend"), was = condition_true(r->job, "Suspended");
    if (!suspend && (was || !doc_has(r->job, "status.startTime")))
        doc_set(&r->job, "status.startTime", doc_of_time(clock_now()));
    if (suspend != was)
        set_condition(r, "Suspended", suspend ? "True" : "False", suspend ? "JobSuspended" : "JobResumed",
                      suspend ? "Job suspended" : "Job resumed");
}

static void conclude(Run *r)
{
    const Doc *verdict = verdict_of(r->job);
    if (!verdict || r->active.len || r->terminating || doc_len(r->job, UNCOUNTED))
        return;
    bool success = doc_is(verdict, "type", "SuccessCriteriaMet");
    set_condition(r, success ? "Complete" : "Failed", "True", doc_str(verdict, "reason"),
                  doc_str(verdict, "message"));
    if (success)
        doc_set(&r->job, "status.completionTime", doc_of_time(clock_now()));
}

static void announce(Reconcile *rc, const Doc *old, const Doc *job)
{
    const Doc *end = job_ending(job);
    if (condition_true(job, "Suspended") && !condition_true(old, "Suspended"))
        event_normal(rc->client, job, "Suspended", "Job suspended");
    else if (!condition_true(job, "Suspended") && condition_true(old, "Suspended"))
        event_normal(rc->client, job, "Resumed", "Job resumed");
    if (doc_is(end, "type", "Complete"))
        event_normal(rc->client, job, "Completed", "Job completed");
    else if (end)
        event_warning(rc->client, job, doc_str(end, "reason"), "%s", doc_str(end, "message"));
}

/* ---- Acting ---- */

static int set_tracking(Reconcile *rc, const Doc *pod, bool on, Error *err)
{
    const Doc *patch = doc_build("{metadata:{uid:%s, %s:[%s]}}", meta_uid(pod),
                                 on ? "finalizers" : "$deleteFromPrimitiveList/finalizers", FINALIZER);
    Request request = { VERB_PATCH,     &res_pods, NULL,           meta_namespace(pod),
                        meta_name(pod), patch,     PATCH_STRATEGIC };
    if (is_tracked(pod) == on || client_call(rc->client, &request, NULL, err) == 0)
        return 0;
    return error_ignore(err, REASON_NOT_FOUND);
}

static int untrack(Reconcile *rc, const Doc *pod, const void *data, Error *err)
{
    return set_tracking(rc, pod, false, err);
}

static const Doc *tracked_pod(const Run *r)
{
    const Doc *pod = pod_from_template(r->job, doc_get(r->job, "spec.template"));
    meta_set_finalizer(&pod, FINALIZER, true);
    return pod;
}

static void add_index_variable(const Doc **container)
{
    if (!doc_find(*container, "env", "name", "JOB_COMPLETION_INDEX"))
        doc_append(container, "env",
                   doc_build("{name:'JOB_COMPLETION_INDEX', valueFrom:{fieldRef:{fieldPath:%s}}}",
                             "metadata.labels['" INDEX "']"));
}

/* NULL while the index is backing off. */
static const Doc *indexed_pod(const Run *r, int64_t index)
{
    const Doc *pod = tracked_pod(r), *last = g_hash_table_lookup(r->last_failure, GSIZE_TO_POINTER(index));
    if (last && clock_now() < job_retry_time(last, attempts_before(last) + 1)) {
        reconcile_at(r->rc, job_retry_time(last, attempts_before(last) + 1));
        return NULL;
    }
    const char *number = str_from_int(index), *name = meta_name(r->job), *message;
    doc_set_str(&pod, "metadata.generateName",
                strf("%.*s-%s-", (int)(MAX_NAME_PREFIX - 2 - strlen(number)), name, number));
    doc_set_str(&pod, "spec.hostname", str_cat(name, "-", number));
    meta_set_label(&pod, INDEX, number);
    meta_set_annotation(&pod, INDEX, number);
    doc_edit_each(&pod, "spec.initContainers", add_index_variable);
    doc_edit_each(&pod, "spec.containers", add_index_variable);
    if (r->per_index) {
        bool ignored = last && str_eq(job_failure_action(r->job, last, &message), "Ignore");
        int64_t ignored_count = number_in(last, INDEX_IGNORED, 0) + ignored;
        meta_set_annotation(&pod, INDEX_FAILURES,
                            str_from_int(number_in(last, INDEX_FAILURES, 0) + (last && !ignored)));
        meta_set_annotation(&pod, INDEX_IGNORED, ignored_count ? str_from_int(ignored_count) : NULL);
    }
    return pod;
}

static DocList new_pods(const Run *r, int64_t count)
{
    DocList pods = { 0 };
    if (!r->indexed) {
        for (const Doc *pod = tracked_pod(r); (int64_t)pods.len < count;)
            doc_list_add(&pods, pod);
        return pods;
    }
    IndexSet busy = { 0 };
    FOR_EACH (pod, r->pods)
        if (index_of(r, pod) >= 0 && !pod_is_terminal(pod) && !has_failed(r, pod))
            index_set_add(&busy, index_of(r, pod));
    for (int64_t index = 0;
         (int64_t)pods.len < count && (index = index_set_next_gap(r->completed, index)) < r->completions;
         index++)
        if (!index_set_has(busy, index) && !index_set_has(r->abandoned, index))
            doc_list_add(&pods, indexed_pod(r, index));
    return pods;
}

/* Pods that the Job itself no longer wants are not failures, so their finalizers go first. */
static int dismiss(Run *r, DocList pods, Error *err)
{
    return reconcile_each(r->rc, pods, untrack, NULL, err) < 0 ? -1 : pods_delete(r->rc, r->job, pods, err);
}

static DocList misplaced_pods(const Run *r)
{
    DocList misplaced = { 0 };
    IndexSet seen = { 0 };
    FOR_EACH (pod, doc_list_sorted(r->active, compare_age)) {
        int64_t index = index_of(r, pod);
        if (index < 0 || index_set_has(seen, index))
            doc_list_add(&misplaced, pod);
        else
            index_set_add(&seen, index);
    }
    return misplaced;
}

static int manage_pods(Run *r, Error *err)
{
    if (doc_is(verdict_of(r->job), "type", "FailureTarget"))
        return pods_delete(r->rc, r->job, r->active, err);
    if (verdict_of(r->job) || doc_bool(r->job, "spec.suspend"))
        return dismiss(r, r->active, err);
    DocList misplaced = r->indexed ? misplaced_pods(r) : (DocList){ 0 };
    if (misplaced.len)
        return dismiss(r, misplaced, err);

    /* Without a number of completions, one success means that the work has run out. */
    int64_t active = (int64_t)r->active.len, wanted = doc_int(r->job, "spec.parallelism");
    if (doc_has(r->job, "spec.completions"))
        wanted = CLAMP(r->completions - r->succeeded, 0, wanted);
    else if (r->succeeded)
        wanted = active;
    if (active > wanted)
        return dismiss(r, pods_least_useful(r->active, (DocList){ 0 }, active - wanted), err);
    FOR_EACH (adopted, r->active)
        if (set_tracking(r->rc, adopted, true, err) < 0)
            return -1;

    int64_t missing = wanted - active - (waits_for_termination(r->job) ? r->terminating : 0);
    if (missing > 0 && clock_now() < doc_int(r->streak, "retry")) {
        reconcile_at(r->rc, doc_int(r->streak, "retry"));
        return 0;
    }
    return pods_create(r->rc, r->job, new_pods(r, MIN(missing, WORKLOAD_BURST)), err);
}

/* A failed pod carries its index's count of failures, so it is kept until another has taken that over. */
static DocList releasable(const Run *r)
{
    FOR_EACH (pod, r->pods) {
        void *index = GSIZE_TO_POINTER(index_of(r, pod));
        const Doc *last = g_hash_table_lookup(r->last_failure, index);
        if (last &&
            (attempts_before(pod) > attempts_before(last) || verdict_of(r->job) ||
             index_set_has(r->abandoned, index_of(r, pod)) || index_set_has(r->completed, index_of(r, pod))))
            g_hash_table_remove(r->last_failure, index);
    }
    DocList pods = { 0 };
    FOR_EACH (pod, r->recorded)
        if (g_hash_table_lookup(r->last_failure, GSIZE_TO_POINTER(index_of(r, pod))) != pod)
            doc_list_add(&pods, pod);
    return pods;
}

static bool is_ours(const Doc *job)
{
    return str_in(doc_str(job, "spec.managedBy"), "", "kubernetes.io/job-controller");
}

static int job_reconcile(Reconcile *rc, const Doc *job, Error *err)
{
    if (!is_ours(job) || job_ending(job) || meta_deleting(job))
        return 0;
    g_autoptr(GHashTable) last_failure = g_hash_table_new(NULL, NULL);
    const Doc *note = reconcile_note(rc);
    Run r = { rc,
              job,
              .completions = doc_int(job, "spec.completions"),
              .indexed = doc_is(job, "spec.completionMode", "Indexed"),
              .per_index = doc_has(job, "spec.backoffLimitPerIndex"),
              .last_failure = last_failure,
              .streak = doc_member(note, meta_uid(job)) };
    if (claim_objects(rc, job, &res_pods, NULL, &r.pods, err) < 0)
        return -1;
    r.active = doc_list_filter(r.pods, pod_is_active);
    r.terminating = (int64_t)(r.pods.len - r.active.len - count_if(r.pods, pod_is_terminal));
    r.completed = index_set_parse(doc_str(job, "status.completedIndexes"), r.completions);
    r.abandoned = index_set_parse(doc_str(job, "status.failedIndexes"), r.completions);

    count_pods(&r);
    if (!verdict_of(job)) {
        note_suspension(&r);
        judge(&r);
    }
    conclude(&r);
    doc_overlay(&r.job, "status",
                doc_build("{active:%zu, ready:%zu, terminating:%ld}", r.active.len,
                          count_if(r.active, pod_is_ready), r.terminating));
    if (client_update_status(rc->client, &res_jobs, job, r.job, err) < 0)
        return -1;
    reconcile_set_note(rc,
                       r.streak && !job_ending(r.job) ? doc_build("{%s:%p}", meta_uid(job), r.streak) : NULL);
    announce(rc, job, r.job);
    return reconcile_each(rc, releasable(&r), untrack, NULL, err) < 0 ? -1 : manage_pods(&r, err);
}

const ControllerType controller_job = {
    .name = "job-controller",
    .resource = &res_jobs,
    .watches = WATCHES({ &res_pods, watch_owned }),
    .reconcile = job_reconcile,
};

/* ---- Pods that no Job will count any more must not be held by the finalizer. ---- */

static bool will_count(const Doc *job, const Doc *pod)
{
    return job && doc_is(meta_controller(pod), "uid", meta_uid(job)) &&
           (!is_ours(job) || (!job_ending(job) && !meta_deleting(job)));
}

static const Doc *job_of(const Client *client, const Doc *pod)
{
    return cached_get(client, &res_jobs, meta_namespace(pod), doc_str(meta_controller(pod), "name"));
}

static int stray_reconcile(Reconcile *rc, const Doc *pod, Error *err)
{
    const Doc *owner = meta_controller(pod), *job = NULL;
    if (owner && (!doc_is(owner, "kind", "Job") || !doc_is(owner, "apiVersion", "batch/v1")))
        return 0;
    if (owner &&
        client_get(rc->client, &res_jobs, meta_namespace(pod), doc_str(owner, "name"), &job, err) < 0 &&
        error_ignore(err, REASON_NOT_FOUND) < 0)
        return -1;
    return will_count(job, pod) ? 0 : set_tracking(rc, pod, false, err);
}

static void tracked_pod_changed(Controller *c, const Doc *old, const Doc *pod)
{
    if (is_tracked(pod) && !will_count(job_of(&c->client, pod), pod))
        controller_add(c, pod);
}

static void tracking_job_changed(Controller *c, const Doc *old, const Doc *job)
{
    if (old && (!doc_same(old, job, "metadata.uid") || job_ending(job) || meta_deleting(job)))
        FOR_EACH (pod, cached_controlled(&c->client, &res_pods, old))
            tracked_pod_changed(c, NULL, pod);
}

const ControllerType controller_job_strays = {
    .name = "job-controller",
    .resource = &res_pods,
    .changed = tracked_pod_changed,
    .watches = WATCHES({ &res_jobs, tracking_job_changed }),
    .reconcile = stray_reconcile,
};
