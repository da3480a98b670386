/* What a Job's status may say, and how it may move. Other controllers can manage a Job, so these rules are
 * what its readers rely on. */
#include "kinds/job.h"

typedef struct {
    int64_t first, last;
} Interval;

static const char *parse_index(const char *text, int64_t completions, int64_t *ret)
{
    if (!str_to_int(text, ret))
        return str_cat("cannot convert string to integer for index: ", str_quote(text));
    return *ret >= completions ? str_cat("too large index: ", str_quote(text)) : NULL;
}

static const char *out_of_order(int64_t previous, int64_t current)
{
    return previous < current
               ? NULL
               : strf("non-increasing order, previous: %" PRId64 ", current: %" PRId64, previous, current);
}

/* Returns what is wrong, or NULL. */
static const char *parse_interval(const char *text, int64_t completions, Interval *ret)
{
    const char *first, *last;
    bool range = str_cut(text, "-", &first, &last);
    if (range && strchr(last, '-'))
        return strf(
            "the fragment %s violates the requirement that an index interval can have at most two parts separated by '-'",
            str_quote(text));
    const char *problem = parse_index(first, completions, &ret->first);
    if (!problem)
        problem = parse_index(range ? last : first, completions, &ret->last);
    return problem || !range ? problem : out_of_order(ret->first, ret->last);
}

int64_t check_indexes(const Field *field, const char *path, int64_t completions)
{
    int64_t count = 0, previous = -1;
    STR_EACH (text, str_split(doc_str(field->value, path), ",")) {
        Interval interval = { 0 };
        const char *problem = parse_interval(text, completions, &interval);
        if (problem || (problem = out_of_order(previous, interval.first))) {
            fault_invalid(field, path, "error parsing %s: %s", path, problem);
            return 0;
        }
        count += interval.last - interval.first + 1;
        previous = interval.last;
    }
    return count;
}

static void check_disjoint(const Field *status, int64_t completions)
{
    StrList done = str_split(doc_str(status->value, "completedIndexes"), ",");
    StrList failed = str_split(doc_str(status->value, "failedIndexes"), ",");
    Interval a, b;
    for (size_t i = 0, j = 0; i < done.len && j < failed.len; a.last < b.last ? i++ : j++) {
        if (parse_interval(done.items[i], completions, &a) ||
            parse_interval(failed.items[j], completions, &b))
            return;
        if (a.first <= b.last && b.first <= a.last) {
            fault_invalid(status, "failedIndexes",
                          "failedIndexes and completedIndexes overlap at index: %" PRId64,
                          MAX(a.first, b.first));
            return;
        }
    }
}

static void check_index_lists(const Field *status, const Doc *spec)
{
    int64_t completions = doc_int_or(spec, "completions", INT32_MAX);
    if (!field_changed(status, "completedIndexes") && !field_changed(status, "failedIndexes"))
        return;
    if (field_changed(status, "completedIndexes"))
        check_indexes(status, "completedIndexes", completions);
    if (doc_has(status->value, "completedIndexes") && !doc_is(spec, "completionMode", "Indexed"))
        fault_invalid(status, "completedIndexes",
                      "cannot set non-empty completedIndexes when non-indexed completion mode");
    if (doc_has(status->value, "failedIndexes") && !doc_has(spec, "backoffLimitPerIndex"))
        fault_invalid(status, "failedIndexes",
                      "cannot set non-null failedIndexes when backoffLimitPerIndex is null");
    else if (field_changed(status, "failedIndexes"))
        check_indexes(status, "failedIndexes", completions);
    check_disjoint(status, completions);
}

static void check_job_conditions(const Field *job)
{
    static const struct {
        const char *type, *other;
        bool together; /* the other is needed, rather than ruled out */
        const char *detail;
    } pairs[] = {
        { "Complete", "Failed", false, "cannot set Complete=True and Failed=true conditions" },
        { "Complete", "FailureTarget", false, "cannot set Complete=True and FailureTarget=true conditions" },
        { "Failed", "FailureTarget", true,
          "cannot set Failed=True condition without the FailureTarget=true condition" },
        { "Complete", "SuccessCriteriaMet", true,
          "cannot set Complete=True condition without the SuccessCriteriaMet=true condition" },
        { "SuccessCriteriaMet", "Failed", false,
          "cannot set SuccessCriteriaMet=True and Failed=true conditions" },
        { "SuccessCriteriaMet", "FailureTarget", false,
          "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions" },
    };
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (condition_true(job->value, pairs[i].type) &&
            condition_true(job->value, pairs[i].other) != pairs[i].together)
            fault(job, "status.conditions", FAULT_INVALID, NULL, pairs[i].detail);
    STR_EACH (type, str_list_of(STRINGS("Failed", "Complete", "FailureTarget", "SuccessCriteriaMet")))
        if (condition_true(job->old, type) && !condition_true(job->value, type))
            fault(job, "status.conditions", FAULT_INVALID, NULL,
                  strf("cannot disable the %s%s=True condition",
                       str_eq(type, "SuccessCriteriaMet") ? "" : "terminal ", type));
}

static void check_job_times(const Field *job, const Field *status)
{
    Time start = doc_time(status->value, "startTime"), end = doc_time(status->value, "completionTime");
    bool complete = condition_true(job->value, "Complete");
    bool resuming = condition_true(job->old, "Suspended") &&
                    doc_is(condition_find(job->value, "Suspended"), "status", "False");
    if (end && !complete)
        fault_invalid(status, "completionTime",
                      "cannot set completionTime when there is no Complete=True condition");
    if (!end && complete)
        fault_required(status, "completionTime", "completionTime is required for Complete jobs");
    if (end && end < start)
        fault_invalid(status, "completionTime", "must be equal to or after `startTime`");
    if (end && doc_has(status->old, "completionTime"))
        check_immutable(status, "completionTime");
    if (doc_has(status->old, "startTime") && field_changed(status, "startTime") && !resuming &&
        !doc_bool(job->value, "spec.suspend"))
        fault_required(status, "startTime", "startTime cannot be removed for unsuspended job");
}

static void check_finished(const Field *status, const Doc *spec)
{
    STR_EACH (path, str_list_of(STRINGS("active", "terminating")))
        if (doc_int(status->value, path) > 0)
            fault_number(status, path, "%s>0 is invalid for finished job", path);
    if (!doc_has(status->value, "startTime") &&
        !(doc_bool(spec, "suspend") && doc_int_or(spec, "completions", 1) == 0))
        fault_required(status, "startTime", "startTime is required for finished job");
    if (doc_len(status->value, "uncountedTerminatedPods"))
        fault_value(status, "uncountedTerminatedPods",
                    shown_struct(doc_get(status->value, "uncountedTerminatedPods"), "Succeeded Failed"),
                    "must be empty for finished job");
}

void check_job_status(const Field *job)
{
    const Field *status = field_at(job, "status");
    const Doc *spec = doc_get(job->value, "spec");
    check_not_negative(status, STRINGS("active", "succeeded", "failed", "ready", "terminating"));
    if (doc_int(status->value, "ready") > doc_int(status->value, "active") && doc_has(status->value, "ready"))
        fault_number(status, "ready", "cannot set more ready pods than active");

    /* An indexed Job that is scaled down forgets the successes of the indexes that it lost. */
    bool elastic = doc_is(spec, "completionMode", "Indexed") &&
                   doc_int(spec, "completions") == doc_int(spec, "parallelism");
    Seen uids = { 0 };
    STR_EACH (counter, str_list_of(STRINGS("succeeded", "failed"))) {
        if (doc_int(status->value, counter) < doc_int(status->old, counter) &&
            !(elastic && str_eq(counter, "succeeded")))
            fault_number(status, counter, "cannot decrease the %s counter", counter);
        FIELD_EACH (uid, field_at(status, "uncountedTerminatedPods"), counter) {
            if (uid->value->len)
                check_unique(uid, "", &uids);
            else
                fault_invalid(uid, "", "must not be empty");
        }
    }
    check_job_conditions(job);
    check_job_times(job, status);
    check_index_lists(status, spec);
    if (condition_true(job->value, "Complete") || condition_true(job->value, "Failed"))
        check_finished(status, spec);
}
