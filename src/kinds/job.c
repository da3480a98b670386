/* Job and CronJob. */
#include "kinds/job.h"

#include "object/cron.h"
#include "object/selector.h"

#define UID_LABEL "batch.kubernetes.io/controller-uid"
#define TEMPLATE_LABELS "spec.template.metadata.labels"
#define NEEDS_INDEXES "requires indexed completion mode"

enum {
    INDEXES_MAX = 100000, /* above this many completions, not every index can be tracked */
    TRACKED_MAX = 10000,
};

static const Default spec_defaults[] = {
    { "template", .inside = pod_template_defaults },
    { "podFailurePolicy.rules",
      .inside = DEFAULTS({ "onPodConditions", .inside = DEFAULTS({ "status", "True", .or_zero = true }) }) },
    { 0 },
};

static void default_job(const Doc **job)
{
    const Doc *spec = doc_get(*job, "spec");
    if (!doc_has(spec, "parallelism"))
        defaults_apply(DEFAULTS({ "spec.completions", .json = "1" }, { "spec.parallelism", .json = "1" }),
                       job);
    defaults_apply(
        DEFAULTS({ "spec.backoffLimit", .json = doc_has(spec, "backoffLimitPerIndex") ? "2147483647" : "6" },
                 { "spec.podReplacementPolicy",
                   doc_has(spec, "podFailurePolicy") ? "Failed" : "TerminatingOrFailed" }),
        job);
    if (!doc_len(*job, "metadata.labels"))
        doc_set(job, "metadata.labels", doc_get(*job, TEMPLATE_LABELS));
}

static const Doc *generated_labels(const Doc *job)
{
    return doc_build("{'job-name':%s, 'batch.kubernetes.io/job-name':%s, 'controller-uid':%s, %s:%s}",
                     meta_name(job), meta_name(job), meta_uid(job), UID_LABEL, meta_uid(job));
}

static void job_prepare(Write *write)
{
    const Doc **job = &write->object, *labels = generated_labels(*job),
              *given = doc_get(*job, TEMPLATE_LABELS);
    if (write->old || doc_bool(*job, "spec.manualSelector"))
        return;
    doc_overlay(&labels, "", given);
    /* A Job without labels of its own shows its pods'. A name that cannot be a label is reported once. */
    if (meta_labels(*job) == given && (given || name_is(name_faults_label_value, meta_name(*job))))
        doc_set(job, "metadata.labels", labels);
    doc_set(job, TEMPLATE_LABELS, labels);
    if (!doc_member(doc_get(*job, "spec.selector.matchLabels"), UID_LABEL))
        doc_set_member(job, "spec.selector.matchLabels", UID_LABEL, doc_of_str(meta_uid(*job)));
}

static void check_at_most(const Field *spec, const char *path, int64_t max, const char *when)
{
    if (doc_int(spec->value, path) > max)
        fault_number(spec, path, "must be less than or equal to %" PRId64 "%s", max, when);
}

static void check_indexed(const Field *spec)
{
    const char *when = " when completions are above 100000 and used with backoff limit per index";
    int64_t completions = doc_int_or(spec->value, "completions", INT32_MAX);
    if (!doc_has(spec->value, "completions"))
        fault_required(spec, "completions", "when completion mode is Indexed");
    check_at_most(spec, "parallelism", INDEXES_MAX, " when completion mode is Indexed");
    if (doc_int_or(spec->value, "maxFailedIndexes", INT64_MIN) > completions)
        fault_number(spec, "maxFailedIndexes", "must be less than or equal to completions");
    check_at_most(spec, "maxFailedIndexes", INDEXES_MAX, "");
    if (doc_int(spec->value, "completions") <= INDEXES_MAX)
        return;
    if (doc_int(spec->value, "parallelism") > TRACKED_MAX)
        warn_at(
            spec, "",
            "In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than "
            "10^4, Kubernetes might not be able to track completedIndexes when a big number of indexes fail");
    if (!doc_has(spec->value, "backoffLimitPerIndex"))
        return;
    if (!doc_has(spec->value, "maxFailedIndexes"))
        fault_required(spec, "maxFailedIndexes", "must be specified when completions is above 100000");
    check_at_most(spec, "parallelism", TRACKED_MAX, when);
    check_at_most(spec, "maxFailedIndexes", TRACKED_MAX, when);
}

static void check_choice(const Field *field, const char *path, const char *const *choices)
{
    if (doc_len(field->value, path))
        check_enum(field, path, choices);
    else
        fault_required(field, path,
                       str_cat("valid values: [\"", str_join(str_list_of(choices), "\" \""), "\"]"));
}

static void check_exit_codes(const Field *codes, const Doc *pod_spec)
{
    const char *container = doc_str(codes->value, "containerName");
    check_choice(codes, "operator", STRINGS("In", "NotIn"));
    if (doc_has(codes->value, "containerName") && !doc_find(pod_spec, "containers", "name", container) &&
        !doc_find(pod_spec, "initContainers", "name", container))
        fault_invalid(codes, "containerName",
                      "must be one of the container or initContainer names in the pod template");
    if (!doc_len(codes->value, "values"))
        fault_value(codes, "values", doc_get(codes->value, "values"), "at least one value is required");
    check_max_items(codes, "values", 255);
    Seen seen = { 0 };
    bool ordered = true;
    FIELD_EACH (code, codes, "values") {
        int64_t number = doc_int(code->value, "");
        if (number == 0 && doc_is(codes->value, "operator", "In"))
            fault_number(code, "", "must not be 0 for the In operator");
        if (!seen_add(&seen, str_from_int(number)))
            fault_duplicate(code, "");
        ordered &= code->index == 0 || doc_int(doc_at(code->parent->value, code->index - 1), "") <= number;
    }
    if (!ordered)
        fault_invalid(codes, "values", "must be ordered");
}

static void check_failure_policy(const Field *policy)
{
    const Doc *spec = policy->parent->value;
    check_max_items(policy, "rules", 20);
    FIELD_EACH (rule, policy, "rules") {
        bool on_codes = doc_has(rule->value, "onExitCodes");
        check_choice(rule, "action", STRINGS("Count", "FailIndex", "FailJob", "Ignore"));
        if (doc_is(rule->value, "action", "FailIndex") && !doc_has(spec, "backoffLimitPerIndex"))
            fault_invalid(rule, "action", "requires the backoffLimitPerIndex to be set");
        if (on_codes)
            check_exit_codes(field_at(rule, "onExitCodes"), doc_get(spec, "template.spec"));
        check_max_items(rule, "onPodConditions", 20);
        FIELD_EACH (pattern, rule, "onPodConditions") {
            check_name(pattern, "type", name_faults_qualified);
            check_choice(pattern, "status", STRINGS("False", "True", "Unknown"));
        }
        if (on_codes == (doc_len(rule->value, "onPodConditions") > 0))
            fault(rule, "", FAULT_INVALID, NULL,
                  on_codes ? "specifying both OnExitCodes and OnPodConditions is not supported"
                           : "specifying one of OnExitCodes and OnPodConditions is required");
    }
}

static void check_success_policy(const Field *policy)
{
    int64_t completions = doc_int(policy->parent->value, "completions");
    if (!doc_is(policy->parent->value, "completionMode", "Indexed")) {
        fault_value(policy, "", shown_struct(policy->value, "Rules{SucceededIndexes SucceededCount}"),
                    NEEDS_INDEXES);
        return;
    }
    if (!doc_len(policy->value, "rules"))
        fault_required(policy, "rules",
                       "at least one rules must be specified when the successPolicy is specified");
    check_max_items(policy, "rules", 20);
    FIELD_EACH (rule, policy, "rules") {
        if (!rule->value->len)
            fault_required(rule, "", "at least one of succeededCount or succeededIndexes must be specified");
        check_max_bytes(rule, "succeededIndexes", 64 * KIB);
        int64_t named = check_indexes(rule, "succeededIndexes", completions);
        if (!doc_has(rule->value, "succeededCount"))
            continue;
        check_at_least(rule, "succeededCount", 0);
        check_at_most(rule, "succeededCount", completions, " (the number of specified completions)");
        if (doc_has(rule->value, "succeededIndexes"))
            check_at_most(rule, "succeededCount", named,
                          " (the number of indexes in the specified succeededIndexes field)");
    }
}

static void check_job_spec(const Field *spec)
{
    const char *restart = "template.spec.restartPolicy", *mode = doc_str(spec->value, "completionMode");
    bool has_policy = doc_has(spec->value, "podFailurePolicy");
    check_not_negative(spec, STRINGS("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit",
                                     "ttlSecondsAfterFinished", "backoffLimitPerIndex", "maxFailedIndexes"));
    if (doc_has(spec->value, "maxFailedIndexes") && !doc_has(spec->value, "backoffLimitPerIndex"))
        fault_required(spec, "backoffLimitPerIndex", "when maxFailedIndexes is specified");
    if (doc_has(spec->value, "managedBy"))
        check_domain_path(spec, "managedBy");
    check_max_bytes(spec, "managedBy", 63);
    if (str_eq(mode, "Indexed"))
        check_indexed(spec);
    else if (check_optional_enum(spec, "completionMode", STRINGS("NonIndexed", "Indexed")))
        STR_EACH (path, str_list_of(STRINGS("backoffLimitPerIndex", "maxFailedIndexes")))
            if (doc_has(spec->value, path))
                fault_number(spec, path, NEEDS_INDEXES);
    check_if(spec, "podFailurePolicy", check_failure_policy);
    check_if(spec, "successPolicy", check_success_policy);
    check_optional_enum(spec, "podReplacementPolicy",
                        has_policy ? STRINGS("Failed") : STRINGS("Failed", "TerminatingOrFailed"));

    check_pod_template(field_at(spec, "template"));
    if (doc_is(spec->value, restart, "Always"))
        fault_required(spec, restart, "valid values: \"OnFailure\", \"Never\"");
    else if (check_enum(spec, restart, STRINGS("OnFailure", "Never")) && has_policy &&
             !doc_is(spec->value, restart, "Never"))
        fault_invalid(spec, restart, "only \"Never\" is supported when podFailurePolicy is specified");
}

static void check_generated_selector(const Field *job)
{
    const Doc *expected = generated_labels(job->value), *selector = doc_get(job->value, "spec.selector");
    const Field *labels = field_at(job, TEMPLATE_LABELS);
    DOC_EACH_MEMBER (wanted, expected, "") {
        const Field *label = field_key(labels, wanted->key->text);
        if (!doc_equal(label->value, wanted->value))
            fault(label, "", label->value ? FAULT_INVALID : FAULT_REQUIRED, labels->value,
                  strf("must be '%s'", wanted->value->text));
    }
    if (selector_is_usable(selector) && !selector_matches(selector, expected))
        fault_value(job, "spec.selector", shown_struct(selector, SELECTOR_LAYOUT),
                    "`selector` not auto-generated");
}

static void check_job_update(const Field *job, const Field *spec)
{
    if (!doc_is(spec->value, "completionMode", "Indexed"))
        check_immutable(spec, "completions");
    else if (field_changed(spec, "completions") && doc_has(spec->value, "completions") &&
             doc_int(spec->value, "completions") != doc_int(spec->value, "parallelism"))
        fault_number(spec, "completions", "can only be modified in tandem with spec.parallelism");

    /* Until it first runs, a suspended Job may be told where to. */
    const Doc *template = doc_get(spec->value, "template"), *old = doc_get(spec->old, "template");
    if (doc_bool(spec->old, "suspend") && !doc_has(job->old, "status.startTime")) {
        restore_paths(&template, old,
                      STRINGS("metadata.labels", "metadata.annotations", "spec.nodeSelector",
                              "spec.tolerations", "spec.schedulingGates", "spec.affinity.nodeAffinity"));
        if (!doc_len(template, "spec.affinity") && !doc_len(old, "spec.affinity"))
            doc_take(&template, old, "spec.affinity");
    }
    if (!doc_alike(template, old))
        check_immutable(spec, "template");
}

static void job_validate(const Field *job)
{
    const Field *spec = field_at(job, "spec");
    int64_t completions = doc_int(spec->value, "completions");
    warn_workload_name(job);
    if (!doc_has(spec->value, "selector"))
        fault_required(spec, "selector", NULL);
    else if (!doc_bool(spec->value, "manualSelector"))
        check_generated_selector(job);
    check_job_spec(spec);
    check_if(spec, "selector", check_label_selector);
    check_template_selected(spec);
    if (doc_is(spec->value, "completionMode", "Indexed") && completions > 0) {
        const char *hostname = strf("%s-%" PRId64, meta_name(job->value), completions - 1);
        if (!name_is(name_faults_dns_label, hostname))
            fault_invalid(job, "metadata.name", "will not able to create pod with invalid DNS label: %s",
                          hostname);
    }
    if (job->old)
        check_job_update(job, spec);
}

static const Doc *cell_job_status(const Doc *job)
{
    STR_EACH (type, str_list_of(STRINGS("Complete", "Failed", "Terminating", "Suspended", "FailureTarget",
                                        "SuccessCriteriaMet")))
        if (str_eq(type, "Terminating") ? meta_deleting(job) : condition_true(job, type))
            return doc_of_str(type);
    return doc_of_str("Running");
}

static const Doc *cell_completions(const Doc *job)
{
    int64_t parallelism = doc_has(job, "spec.completions") ? 1 : doc_int(job, "spec.parallelism");
    return doc_of_str(strf("%" PRId64 "/%" PRId64 "%s", doc_int(job, "status.succeeded"),
                           doc_int_or(job, "spec.completions", 1),
                           parallelism > 1 ? strf(" of %" PRId64, parallelism) : ""));
}

static const Doc *cell_duration(const Doc *status)
{
    Time start = doc_time(status, "startTime"), end = doc_time(status, "completionTime");
    return start ? doc_of_str(duration_human((end ? end : clock_now()) - start)) : NULL;
}

const Kind kind_jobs = {
    .resource = &res_jobs,
    .categories = STRINGS("all"),
    .flags = KIND_STATUS | KIND_GENERATION | KIND_ORPHANS,
    .defaults = DEFAULTS({ "spec", .inside = spec_defaults }, { "spec.completionMode", "NonIndexed" },
                         { "spec.suspend", .json = "false" }, { "spec.manualSelector", .json = "false" },
                         { "", .apply = default_job }),
    .disabled = DEFAULTS({ "spec.template.spec", .apply = drop_disabled_pod_features }),
    .prepare = job_prepare,
    .validate = job_validate,
    .validate_status = check_job_status,
    .immutable = STRINGS("spec.selector", "spec.completionMode", "spec.podFailurePolicy",
                         "spec.backoffLimitPerIndex", "spec.managedBy", "spec.successPolicy"),
    .fields = SELECTABLE({ "status.successful", "status.succeeded", "0" }),
    .columns = COLUMNS(COLUMN_NAME, { "Status", .cell = cell_job_status },
                       { "Completions", .cell = cell_completions }, { "Duration", "status", cell_duration },
                       COLUMN_AGE, COLUMNS_OF_POD("spec.template.spec"),
                       { "Selector", "spec.selector", cell_selector, .wide = true }),
};

/* ---- CronJob ---- */

static void check_schedule(const Field *schedule)
{
    g_auto(Error) err = { 0 };
    const char *text = doc_str(schedule->value, "");
    if (!check_required(schedule, ""))
        return;
    if (cron_parse(text, NULL, &(Cron){ 0 }, &err) < 0)
        fault_invalid(schedule, "", "%s", err.message);
    if (strstr(text, "TZ"))
        fault_invalid(schedule, "", "cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
}

static void check_time_zone(const Field *zone)
{
    const char *name = doc_str(zone->value, "");
    if (!*name)
        fault_invalid(zone, "", "timeZone must be nil or non-empty string");
    if (g_ascii_strcasecmp(name, "Local") == 0)
        fault_invalid(zone, "",
                      "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones");
    if (!str_eq(name, "Local") && (!time_zone_exists(name) || strstr(name, "//") || strstr(name, "./")))
        fault_invalid(zone, "", "unknown time zone %s", name);
}

static void cron_job_validate(const Field *cron_job)
{
    const Field *spec = field_at(cron_job, "spec"), *job = field_at(spec, "jobTemplate.spec");
    warn_workload_name(cron_job);
    check_schedule(field_at(spec, "schedule"));
    if (!doc_same(spec->value, spec->old, "timeZone"))
        check_if(spec, "timeZone", check_time_zone);
    check_not_negative(
        spec, STRINGS("startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"));
    check_enum(spec, "concurrencyPolicy", STRINGS("Allow", "Forbid", "Replace"));
    check_job_spec(job);
    if (doc_has(job->value, "selector"))
        fault_value(job, "selector", shown_struct(doc_get(job->value, "selector"), SELECTOR_LAYOUT),
                    "`selector` will be auto-generated");
    if (doc_bool(job->value, "manualSelector"))
        fault_unsupported(job, "manualSelector", STRINGS("nil", "false"));
    /* Its Jobs' names are eleven characters longer, and become labels. */
    if (strlen(meta_name(cron_job->value)) > 52)
        fault_invalid(cron_job, "metadata.name", "must be no more than 52 characters");
}

static const Doc *cell_suspend(const Doc *suspend)
{
    return doc_of_str(doc_bool(suspend, "") ? "True" : "False");
}

static const Doc *cell_last_schedule(const Doc *time)
{
    return time ? cell_age(time) : NULL;
}

const Kind kind_cronjobs = {
    .resource = &res_cronjobs,
    .short_names = STRINGS("cj"),
    .categories = STRINGS("all"),
    .flags = KIND_STATUS | KIND_GENERATION,
    .defaults = DEFAULTS({ "spec.concurrencyPolicy", "Allow" }, { "spec.suspend", .json = "false" },
                         { "spec.successfulJobsHistoryLimit", .json = "3" },
                         { "spec.failedJobsHistoryLimit", .json = "1" },
                         { "spec.jobTemplate.spec", .inside = spec_defaults }),
    .disabled = DEFAULTS({ "spec.jobTemplate.spec.template.spec", .apply = drop_disabled_pod_features }),
    .validate = cron_job_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Schedule", "spec.schedule" },
                       { "Timezone", "spec.timeZone", .absent = "<none>" },
                       { "Suspend", "spec.suspend", cell_suspend, .type = "boolean" },
                       { "Active", "status.active", cell_count, .type = "integer" },
                       { "Last Schedule", "status.lastScheduleTime", cell_last_schedule, "<none>" },
                       COLUMN_AGE, COLUMNS_OF_POD("spec.jobTemplate.spec.template.spec"),
                       { "Selector", "spec.jobTemplate.spec.selector", cell_selector, .wide = true }),
};
