/* What others ask about a Job. */
#pragma once

#include "controllers/workload.h"

/* Its Complete or Failed condition, or NULL while it has not finished. */
static inline const Doc *job_ending(const Doc *job)
{
    return condition_true(job, "Complete") ? condition_find(job, "Complete")
           : condition_true(job, "Failed") ? condition_find(job, "Failed")
                                           : NULL;
}
