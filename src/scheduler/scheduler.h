/* The scheduler: gives a node to each pod that has none and asks for "default-scheduler". */
#pragma once

#include "client/client.h"

typedef struct Scheduler Scheduler;

/* Does not wait: work begins once the informers have had their first lists. */
Scheduler *scheduler_start(Connection *connection);
/* In a fiber. Waits for the writes under way. It may be started again on the same connection. Takes NULL. */
void scheduler_stop(Scheduler *scheduler);
