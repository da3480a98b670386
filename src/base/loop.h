/* The process's one event loop. Its callbacks run in a scratch scope of their own and must not wait: what
 * needs to wait starts a fiber (base/fiber.h). A callback may free its own timer or watch. */
#pragma once

#include "base/base.h"

typedef void Callback(void *data);

/* Run until loop_stop(). The loop is made on first use, so fork before that. */
void loop_run(void);
void loop_stop(void);

/* Call fn(data) in this turn of the loop, once the callbacks and fibers that are ready now have run. This
 * is how work that many of them cause is done once. It cannot be taken back; a timer of 0 can. */
void loop_defer(Callback *fn, void *data);
/* Call fn(data) on the loop's thread. The only function here that other threads may use, and only after
 * loop_accept_posts(). */
void loop_post(Callback *fn, void *data);
void loop_accept_posts(void);
/* Call fn(data) whenever the process gets this signal. */
void loop_on_signal(int signal, Callback *fn, void *data);

typedef struct Timer Timer;
Timer *timer_new(Callback *fn, void *data);
/* Fire once after `delay`, replacing any earlier setting. */
void timer_start(Timer *timer, Duration delay);
/* The same, unless it is already set to fire sooner. */
void timer_start_by(Timer *timer, Duration delay);
void timer_stop(Timer *timer);
bool timer_pending(const Timer *timer);
void timer_free(Timer *timer);

enum {
    FD_READ = 1,
    FD_WRITE = 2,
};

/* Calls fn(data) for as long as `fd` is ready for one of `events`. Free it before closing `fd`. */
typedef struct FdWatch FdWatch;
FdWatch *fd_watch_new(int fd, int events, Callback *fn, void *data);
/* Change the events; 0 pauses the watch. Costs nothing if they are the same. */
void fd_watch_set(FdWatch *watch, int events);
void fd_watch_free(FdWatch *watch);
