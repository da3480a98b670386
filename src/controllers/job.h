/* Shared by the parts of the Job controller, and by the controllers that wait for Jobs to finish. */
#pragma once

#include "controllers/workload.h"

/* Its Complete or Failed condition, or NULL while it has not finished. */
const Doc *job_ending(const Doc *job);

/* job_rules.c: sets of completion indexes, written "1,3-5". They live in scratch memory. */
typedef struct {
    struct IndexRange {
        int64_t first, last;
    } * items; /* in order, and apart */
    size_t len, cap;
} IndexSet;

/* Indexes of `limit` and above are left out. */
IndexSet index_set_parse(const char *text, int64_t limit);
const char *index_set_format(IndexSet set);
void index_set_add(IndexSet *set, int64_t index);
/* The first index from `from` on that is not in the set. */
int64_t index_set_next_gap(IndexSet set, int64_t from);
bool index_set_has(IndexSet set, int64_t index);
int64_t index_set_size(IndexSet set);

/* The action of the first podFailurePolicy rule that a failed pod matches, and why; or "Count". */
const char *job_failure_action(const Doc *job, const Doc *pod, const char **ret_message);
/* The message of the first successPolicy rule that is met, or NULL. */
const char *job_success_met(const Doc *job, IndexSet completed);
/* When a failed pod may be replaced, after `failures` in a row that ended with it. */
Time job_retry_time(const Doc *pod, int64_t failures);
