/* Fibers let a handler or a reconcile wait and still read from top to bottom. They all run on the loop's
 * thread, and one runs until it waits, so there are no locks; but anything borrowed from shared state may
 * be gone after a wait. A fiber holds a stack, so what is idle for long uses a timer or an FdWatch instead.
 *
 * A wait fails with REASON_TIMEOUT when its time is up, and with REASON_CANCELLED once the fiber has been
 * cancelled. */
#pragma once

#include "base/loop.h"

typedef struct Fiber Fiber;

/* Run fn(data) in a new fiber, with a scratch scope of its own, once the caller has returned to the loop
 * or waits. The pointer is valid until fn returns. */
Fiber *fiber_start(Callback *fn, void *data);
/* Run the loop until fn(data), in a fiber, has returned. For commands and tests. */
void fiber_main(Callback *fn, void *data);
/* NULL outside a fiber. */
Fiber *fiber_self(void);
/* Make its present and later waits fail. It still runs to its end. */
void fiber_cancel(Fiber *fiber);
bool fiber_cancelled(void);

int fiber_sleep(Duration duration, Error *err);
/* Wait until `fd` is ready for one of `events` (FD_READ, FD_WRITE). */
int fiber_wait_fd(int fd, int events, Duration timeout, Error *err);
/* Let the loop take a turn. */
void fiber_yield(void);
/* Yield if this fiber has had the loop for a few milliseconds. Long work calls it as it goes. */
void fiber_pace(void);

/* Something to wait for. Zeroed, it is ready for use. */
typedef struct {
    GQueue waiters;
} Cond;

/* Wait for the next broadcast; check what you were waiting for again afterwards. */
int cond_wait(Cond *cond, Duration timeout, Error *err);
/* The same, for what must be seen through, such as a commit: deaf to cancellation. */
void cond_wait_firmly(Cond *cond);
/* Wakes every waiter, none of which touches `cond` again. May be called outside a fiber. */
void cond_broadcast(Cond *cond);

/* Run job(i, data, err) for each i below `count`, many at once, so that their writes share commits.
 * Returns when all have, with the first error. Jobs allocate in the caller's scratch scope. */
typedef int ParallelJob(size_t index, void *data, Error *err);
int fiber_parallel(size_t count, ParallelJob *job, void *data, Error *err);

/* Run fn(data) on another thread and wait for it, deaf to cancellation. It allocates in the caller's
 * scratch scope, and may read documents but not keep or release them. For what blocks: disks, netlink. */
typedef int BlockingJob(void *data, Error *err);
int fiber_offload(BlockingJob *job, void *data, Error *err);

/* The same on a thread in the network namespace that the caller of host_network_keep() was in then. This
 * is how a server inside its cluster's network makes sockets and processes on the machine's. Without that
 * call it is fiber_offload(). */
int fiber_offload_host(BlockingJob *job, void *data, Error *err);
void host_network_keep(void);
