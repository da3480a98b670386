/* One timeout shared by several waits. */
#pragma once

#include "base/clock.h"

typedef struct {
    Duration at; /* on the monotonic clock, or FOREVER */
} Deadline;

static inline Deadline deadline_in(Duration timeout)
{
    Duration now = clock_monotonic();
    return (Deadline){ timeout > FOREVER - now ? FOREVER : now + timeout };
}

static inline Duration deadline_left(Deadline deadline)
{
    if (deadline.at == FOREVER)
        return FOREVER;
    Duration left = deadline.at - clock_monotonic();
    return MAX(left, 0);
}
