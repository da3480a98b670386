/* Whether an object is well, going by its status alone. */
#pragma once

#include "doc/doc.h"

typedef enum {
    HEALTH_UNKNOWN,
    HEALTH_WELL,
    HEALTH_UNWELL
} Health;

Health health_of(const char *kind, const Doc *object);
bool kind_is_workload(const char *kind);
/* How many of a workload's pods should be, and are, available. */
void workload_counts(const char *kind, const Doc *workload, int64_t *ret_wanted, int64_t *ret_available);
/* Does this condition report trouble? Some are bad when true, and some say nothing either way. */
bool condition_is_bad(const Doc *condition);
/* The statuses of a pod's init containers, and then of the others. */
DocList pod_container_statuses(const Doc *pod);
