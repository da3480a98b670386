/* The parts of a Job that are pure rules: index sets, failure and success policies, and back-off. */
#include "controllers/job.h"

#define FIRST_BACKOFF (10 * SECOND)
#define MAX_BACKOFF (10 * MINUTE)

const Doc *job_ending(const Doc *job)
{
    STR_EACH (type, str_list_of(STRINGS("Complete", "Failed")))
        if (condition_true(job, type))
            return condition_find(job, type);
    return NULL;
}

/* The place of the first range that ends at or after `index`. */
static size_t range_from(IndexSet set, int64_t index)
{
    size_t low = 0, high = set.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set.items[middle].last < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_range(IndexSet *set, struct IndexRange range)
{
    size_t from = range_from(*set, range.first - 1), to = from;
    for (; to < set->len && set->items[to].first <= range.last + 1; to++)
        range = (struct IndexRange){ MIN(range.first, set->items[to].first),
                                     MAX(range.last, set->items[to].last) };
    set->items = scratch_reserve(set->items, set->len, &set->cap, sizeof range);
    memmove(&set->items[from + 1], &set->items[to], (set->len - to) * sizeof range);
    set->items[from] = range;
    set->len = set->len + 1 - (to - from);
}

void index_set_add(IndexSet *set, int64_t index)
{
    add_range(set, (struct IndexRange){ index, index });
}

IndexSet index_set_parse(const char *text, int64_t limit)
{
    IndexSet set = { 0 };
    STR_EACH (part, str_split(text, ",")) {
        const char *first, *last;
        struct IndexRange range;
        if (!str_cut(part, "-", &first, &last))
            last = first;
        if (str_to_int(first, &range.first) && str_to_int(last, &range.last) && range.first <= range.last &&
            range.first < limit)
            add_range(&set, (struct IndexRange){ range.first, MIN(range.last, limit - 1) });
    }
    return set;
}

const char *index_set_format(IndexSet set)
{
    GString *text = scratch_buffer();
    for (size_t i = 0; i < set.len; i++) {
        struct IndexRange range = set.items[i];
        g_string_append_printf(text, "%s%" PRId64, i ? "," : "", range.first);
        if (range.last > range.first)
            g_string_append_printf(text, "%c%" PRId64, range.last == range.first + 1 ? ',' : '-', range.last);
    }
    return text->str;
}

int64_t index_set_next_gap(IndexSet set, int64_t from)
{
    size_t place = range_from(set, from);
    return place < set.len && set.items[place].first <= from ? set.items[place].last + 1 : from;
}

bool index_set_has(IndexSet set, int64_t index)
{
    return index_set_next_gap(set, index) != index;
}

int64_t index_set_size(IndexSet set)
{
    int64_t size = 0;
    for (size_t i = 0; i < set.len; i++)
        size += set.items[i].last - set.items[i].first + 1;
    return size;
}

static int64_t common_size(IndexSet a, IndexSet b)
{
    int64_t size = 0;
    for (size_t i = 0; i < a.len; i++)
        for (size_t j = range_from(b, a.items[i].first); j < b.len && b.items[j].first <= a.items[i].last;
             j++)
            size += MIN(a.items[i].last, b.items[j].last) - MAX(a.items[i].first, b.items[j].first) + 1;
    return size;
}

const char *job_success_met(const Doc *job, IndexSet completed)
{
    DOC_EACH (rule, job, "spec.successPolicy.rules") {
        IndexSet named = index_set_parse(doc_str(rule, "succeededIndexes"), doc_int(job, "spec.completions"));
        int64_t have =
            doc_has(rule, "succeededIndexes") ? common_size(named, completed) : index_set_size(completed);
        if (have && have >= doc_int_or(rule, "succeededCount", index_set_size(named)))
            return strf("Matched rules at index %zu", rule_index);
    }
    return NULL;
}

static const char *match_exit_codes(const Doc *codes, const Doc *pod)
{
    DocList statuses = { 0 };
    doc_list_extend(&statuses, doc_items(pod, "status.containerStatuses"));
    doc_list_extend(&statuses, doc_items(pod, "status.initContainerStatuses"));
    FOR_EACH (status, statuses) {
        const char *name = doc_str(status, "name");
        int64_t code = doc_int(status, "state.terminated.exitCode");
        bool listed = false;
        DOC_EACH (value, codes, "values")
            listed |= doc_int(value, "") == code;
        if (code && str_in(doc_str(codes, "containerName"), "", name) &&
            listed == doc_is(codes, "operator", "In"))
            return strf("Container %s for pod %s failed with exit code %" PRId64, name, meta_key(pod), code);
    }
    return NULL;
}

const char *job_failure_action(const Doc *job, const Doc *pod, const char **ret_message)
{
    DOC_EACH (rule, job, "spec.podFailurePolicy.rules") {
        const char *cause =
            doc_has(rule, "onExitCodes") ? match_exit_codes(doc_get(rule, "onExitCodes"), pod) : NULL;
        DOC_EACH (pattern, rule, "onPodConditions")
            if (!cause && doc_same(pattern, condition_find(pod, doc_str(pattern, "type")), "status"))
                cause = strf("Pod %s has condition %s", meta_key(pod), doc_str(pattern, "type"));
        if (cause) {
            *ret_message =
                strf("%s matching %s rule at index %zu", cause, doc_str(rule, "action"), rule_index);
            return doc_str(rule, "action");
        }
    }
    return "Count";
}

static Time finish_time(const Doc *pod)
{
    Time finished = 0;
    DOC_EACH (status, pod, "status.containerStatuses")
        finished = MAX(finished, doc_time(status, "state.terminated.finishedAt"));
    if (!finished && meta_deleting(pod))
        finished = doc_time(pod, "metadata.deletionTimestamp") -
                   doc_int(pod, "metadata.deletionGracePeriodSeconds") * SECOND;
    return finished ? MIN(finished, clock_now()) : meta_created(pod);
}

Time job_retry_time(const Doc *pod, int64_t failures)
{
    return finish_time(pod) + MIN(FIRST_BACKOFF << CLAMP(failures - 1, 0, 10), MAX_BACKOFF);
}
