/* CronJobs. A Job is named for the minute that it was due, so however often that minute is considered it is
 * started once. Between runs the key sleeps on a timer. */
#include "controllers/job.h"
#include "object/cron.h"

#define MANY_MISSED 100

static bool is_running(const Doc *job)
{
    return !job_ending(job);
}

static int remove_job(Reconcile *rc, const Doc *cronjob, const Doc *job, Error *err)
{
    if (meta_deleting(job))
        return 0;
    if (client_delete(rc->client, &res_jobs, job, doc_build("{propagationPolicy:'Background'}"), err) < 0) {
        event_warning(rc->client, cronjob, "FailedDelete", "Deleted job: %s", err->message);
        return -1;
    }
    event_normal(rc->client, cronjob, "SuccessfulDelete", "Deleted job %s", meta_name(job));
    return 0;
}

static int trim_jobs(Reconcile *rc, const Doc *cronjob, DocList jobs, const char *ending, const char *limit,
                     Error *err)
{
    int64_t room = doc_int_or(cronjob, limit, INT64_MAX);
    for (size_t i = jobs.len; i-- > 0;)
        if (condition_true(jobs.items[i], ending) && room-- <= 0 &&
            remove_job(rc, cronjob, jobs.items[i], err) < 0)
            return -1;
    return 0;
}

static void note_jobs(Reconcile *rc, const Doc **cronjob, DocList jobs)
{
    const Doc *old = *cronjob;
    DocList active = { 0 };
    FOR_EACH (job, jobs) {
        const Doc *listed = doc_find(old, "status.active", "uid", meta_uid(job));
        if (is_running(job))
            doc_list_add(&active, listed ? listed : object_reference(job));
        else if (listed)
            event_normal(rc->client, old, "SawCompletedJob", "Saw completed job: %s, condition: %s",
                         meta_name(job), doc_str(job_ending(job), "type"));
        if (doc_time(job, "status.completionTime") > doc_time(*cronjob, "status.lastSuccessfulTime"))
            doc_set(cronjob, "status.lastSuccessfulTime", doc_get(job, "status.completionTime"));
    }
    DOC_EACH (listed, old, "status.active")
        if (!doc_find(doc_of_list(jobs), "", "metadata.uid", doc_str(listed, "uid")))
            event_normal(rc->client, old, "MissingJob", "Active job went missing: %s",
                         doc_str(listed, "name"));
    doc_set_list(cronjob, "status.active", active);
}

/* The last time on the schedule in (since, now], or 0. A long gap is crossed by halves. */
static Time last_due(const Cron *cron, Time since, Time now, bool *ret_many)
{
    if (cron->every) {
        int64_t count = (now - since) / cron->every;
        *ret_many = count > MANY_MISSED;
        return count > 0 ? since + count * cron->every : 0;
    }
    Time last = 0;
    for (int count = 1;; count++) {
        Time leap = count > MANY_MISSED ? cron_next(cron, since + (now - since) / 2) : 0;
        Time next = leap && leap <= now ? leap : cron_next(cron, since);
        if (!next || next > now)
            return last;
        last = since = next;
        *ret_many = count > MANY_MISSED;
    }
}

static int start_job(Reconcile *rc, const Doc **cronjob, Time due, Error *err)
{
    const Doc *job = object_new(&res_jobs, meta_namespace(*cronjob),
                                strf("%s-%" PRId64, meta_name(*cronjob), due / MINUTE));
    STR_EACH (path, str_list_of(STRINGS("metadata.labels", "metadata.annotations", "spec")))
        doc_take(&job, doc_get(*cronjob, "spec.jobTemplate"), path);
    meta_set_annotation(&job, "batch.kubernetes.io/cronjob-scheduled-timestamp", time_format(due, 0));
    doc_append(&job, "metadata.ownerReferences", owner_reference(*cronjob));
    if (client_create(rc->client, &res_jobs, job, &job, err) == 0) {
        event_normal(rc->client, *cronjob, "SuccessfulCreate", "Created job %s", meta_name(job));
        doc_append(cronjob, "status.active", object_reference(job));
    } else if (error_ignore(err, REASON_ALREADY_EXISTS) < 0) {
        event_warning(rc->client, *cronjob, "FailedCreate", "Error creating job: %s", err->message);
        return -1;
    }
    doc_set(cronjob, "status.lastScheduleTime", doc_of_time(due));
    return 0;
}

static int follow_schedule(Reconcile *rc, const Doc **cronjob, DocList running, Error *err)
{
    const Doc *spec = doc_get(*cronjob, "spec");
    Cron cron;
    if (cron_parse(doc_str(spec, "schedule"), doc_str(spec, "timeZone"), &cron, err) < 0) {
        event_warning(rc->client, *cronjob, "UnparseableSchedule", "unparseable schedule: %s : %s",
                      str_quote(doc_str(spec, "schedule")), err->message);
        return 0;
    }
    Time now = clock_now(), since = doc_time(*cronjob, "status.lastScheduleTime");
    since = CLAMP(since ? since : meta_created(*cronjob), 0, now);
    bool many = false;
    Time due = last_due(&cron, since, now, &many), next = cron_next(&cron, due ? due : since);
    reconcile_at(rc, next ? next : FOREVER);
    if (!due || now - due > duration_seconds(doc_int_or(spec, "startingDeadlineSeconds", INT64_MAX)))
        return 0;
    if (many && !doc_has(spec, "startingDeadlineSeconds"))
        event_warning(
            rc->client, *cronjob, "TooManyMissedTimes",
            "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew");

    if (running.len && doc_is(spec, "concurrencyPolicy", "Forbid")) {
        event_normal(rc->client, *cronjob, "JobAlreadyActive",
                     "Not starting job because prior execution is running and concurrency policy is Forbid");
        return 0;
    }
    if (doc_is(spec, "concurrencyPolicy", "Replace")) {
        FOR_EACH (job, running)
            if (!str_ends(meta_name(job), strf("-%" PRId64, due / MINUTE)) &&
                remove_job(rc, *cronjob, job, err) < 0)
                return -1;
        doc_remove(cronjob, "status.active");
    }
    return start_job(rc, cronjob, due, err);
}

static int cronjob_reconcile(Reconcile *rc, const Doc *old, Error *err)
{
    if (meta_deleting(old))
        return 0;
    const Doc *cronjob = old;
    DocList jobs = doc_list_sorted(cached_controlled(rc->client, &res_jobs, old), compare_age);
    note_jobs(rc, &cronjob, jobs);
    if (!doc_bool(old, "spec.suspend") &&
        follow_schedule(rc, &cronjob, doc_list_filter(jobs, is_running), err) < 0)
        return -1;
    if (client_update_status(rc->client, &res_cronjobs, old, cronjob, err) < 0 ||
        trim_jobs(rc, old, jobs, "Complete", "spec.successfulJobsHistoryLimit", err) < 0)
        return -1;
    return trim_jobs(rc, old, jobs, "Failed", "spec.failedJobsHistoryLimit", err);
}

const ControllerType controller_cronjob = {
    .name = "cronjob-controller",
    .resource = &res_cronjobs,
    .watches = WATCHES({ &res_jobs, watch_owned }),
    .reconcile = cronjob_reconcile,
};
