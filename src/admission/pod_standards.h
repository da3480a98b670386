/* The Pod Security Standards. */
#pragma once

#include "doc/doc.h"

typedef enum {
    STANDARD_PRIVILEGED,
    STANDARD_BASELINE,
    STANDARD_RESTRICTED,
} StandardLevel;

#define STANDARD_LATEST INT_MAX

typedef struct {
    StandardLevel level;
    int minor; /* the version, v1.MINOR, whose definition counts; or STANDARD_LATEST */
} Standard;

/* How a pod, or a pod template, falls short: a {reason, detail} for each check that it fails. */
DocList standard_violations(Standard standard, const Doc *pod);
