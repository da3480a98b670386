/* Shared by job.c and job_status.c. */
#pragma once

#include "kinds/rules.h"

/* Check a list of indexes such as "1,3-5" against the Job's completions. Returns how many it names. */
int64_t check_indexes(const Field *field, const char *path, int64_t completions);
FieldRule check_job_status;
