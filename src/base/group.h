/* Fibers that end before the one that started them does, so that they may use its memory. */
#pragma once

#include "base/fiber.h"

/* Zeroed, it is empty. */
typedef struct {
    GQueue members;
    Cond changed; /* broadcast whenever a member ends */
} FiberGroup;

/* As fiber_start(). */
Fiber *fiber_group_start(FiberGroup *group, Callback *fn, void *data);
/* Wait until at most `count` members are left. */
int fiber_group_wait(FiberGroup *group, size_t count, Error *err);
/* Cancel the members, and wait for them, deaf to cancellation. */
void fiber_group_stop(FiberGroup *group);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FiberGroup, fiber_group_stop)
