/* libevent waits for descriptors and signals. Timers are ours, in one sorted sequence behind one libevent
 * timer, so that they follow the clock that tests advance. */
#include "base/loop.h"

#include <event2/event.h>
#include <sys/eventfd.h>

typedef struct {
    Callback *fn;
    void *data;
} Task;

struct Timer {
    Task task;
    Duration due;
    GSequenceIter *place; /* NULL when stopped */
};

struct FdWatch {
    Task task;
    struct event *event;
    int events;
};

static struct {
    struct event_base *base;
    bool stopping;
    GSequence *timers;
    struct event *alarm;
    Duration alarm_due;
    GArray *deferred; /* of Task */
    GAsyncQueue *posted;
    int posted_fd;
} loop;

static void run(Task task)
{
    SCRATCH_SCOPE;
    task.fn(task.data);
}

static void on_event(evutil_socket_t fd, short what, void *task)
{
    run(*(Task *)task);
}

static void on_alarm(evutil_socket_t fd, short what, void *data)
{
    loop.alarm_due = FOREVER;
}

static struct event_base *base(void)
{
    if (loop.base)
        return loop.base;
    loop.base = event_base_new();
    if (!loop.base)
        g_error("cannot make the event loop");
    loop.timers = g_sequence_new(NULL);
    loop.alarm = evtimer_new(loop.base, on_alarm, NULL);
    loop.alarm_due = FOREVER;
    loop.deferred = g_array_new(false, false, sizeof(Task));
    return loop.base;
}

static Timer *first_timer(void)
{
    return g_sequence_is_empty(loop.timers) ? NULL : g_sequence_get(g_sequence_get_begin_iter(loop.timers));
}

static void run_timers(void)
{
    Duration now = clock_monotonic();
    for (Timer *timer; (timer = first_timer()) && timer->due < now;) {
        timer_stop(timer);
        run(timer->task);
    }
}

/* A deferred task may defer others, which run in this turn too. */
static void run_deferred(void)
{
    for (guint i = 0; i < loop.deferred->len; i++)
        run(g_array_index(loop.deferred, Task, i));
    g_array_set_size(loop.deferred, 0);
}

/* See that the loop wakes for the first timer. Returns false if that one is due already. */
static bool set_alarm(void)
{
    Timer *timer = first_timer();
    if (!timer)
        return true;
    Duration delay = timer->due - clock_monotonic();
    if (delay > 0 && timer->due != loop.alarm_due) {
        delay += MICROSECOND;
        evtimer_add(loop.alarm, (&(struct timeval){ delay / SECOND, delay % SECOND / MICROSECOND }));
        loop.alarm_due = timer->due;
    }
    return delay > 0;
}

void loop_run(void)
{
    base();
    for (loop.stopping = false;;) {
        run_timers();
        run_deferred();
        if (loop.stopping)
            return;
        event_base_loop(loop.base,
                        EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY | (set_alarm() ? 0 : EVLOOP_NONBLOCK));
    }
}

void loop_stop(void)
{
    loop.stopping = true;
}

void loop_defer(Callback *fn, void *data)
{
    base();
    g_array_append_vals(loop.deferred, &(Task){ fn, data }, 1);
}

static void run_posted(void *data)
{
    eventfd_read(loop.posted_fd, &(eventfd_t){ 0 });
    for (Task *task; (task = g_async_queue_try_pop(loop.posted)); g_free(task))
        run(*task);
}

void loop_accept_posts(void)
{
    if (loop.posted)
        return;
    loop.posted = g_async_queue_new();
    loop.posted_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop.posted_fd < 0)
        g_error("eventfd: %s", g_strerror(errno));
    fd_watch_new(loop.posted_fd, FD_READ, run_posted, NULL);
}

void loop_post(Callback *fn, void *data)
{
    g_async_queue_push(loop.posted, g_memdup2(&(Task){ fn, data }, sizeof(Task)));
    eventfd_write(loop.posted_fd, 1);
}

void loop_on_signal(int signal, Callback *fn, void *data)
{
    evsignal_add(evsignal_new(base(), signal, on_event, g_memdup2(&(Task){ fn, data }, sizeof(Task))), NULL);
}

Timer *timer_new(Callback *fn, void *data)
{
    base();
    return g_memdup2(&(Timer){ .task = { fn, data } }, sizeof(Timer));
}

static int compare_timers(gconstpointer a, gconstpointer b, gpointer data)
{
    Duration first = ((const Timer *)a)->due, second = ((const Timer *)b)->due;
    return (first > second) - (first < second);
}

static Duration due_after(Duration delay)
{
    Duration now = clock_monotonic();
    return now + CLAMP(delay, 0, FOREVER - 1 - now);
}

void timer_start(Timer *timer, Duration delay)
{
    timer_stop(timer);
    timer->due = due_after(delay);
    timer->place = g_sequence_insert_sorted(loop.timers, timer, compare_timers, NULL);
}

void timer_start_by(Timer *timer, Duration delay)
{
    if (!timer->place || due_after(delay) < timer->due)
        timer_start(timer, delay);
}

void timer_stop(Timer *timer)
{
    g_clear_pointer(&timer->place, g_sequence_remove);
}

bool timer_pending(const Timer *timer)
{
    return timer->place != NULL;
}

void timer_free(Timer *timer)
{
    if (timer)
        timer_stop(timer);
    g_free(timer);
}

FdWatch *fd_watch_new(int fd, int events, Callback *fn, void *data)
{
    FdWatch *watch = g_new(FdWatch, 1);
    *watch = (FdWatch){ { fn, data }, event_new(base(), fd, 0, on_event, watch) };
    fd_watch_set(watch, events);
    return watch;
}

void fd_watch_set(FdWatch *watch, int events)
{
    if (events == watch->events)
        return;
    watch->events = events;
    event_del(watch->event);
    if (!events)
        return;
    short flags = EV_PERSIST | (events & FD_READ ? EV_READ : 0) | (events & FD_WRITE ? EV_WRITE : 0);
    event_assign(watch->event, loop.base, event_get_fd(watch->event), flags, on_event, watch);
    /* epoll refuses regular files, which are always ready. */
    if (event_add(watch->event, NULL) < 0)
        event_active(watch->event, flags, 0);
}

void fd_watch_free(FdWatch *watch)
{
    if (watch)
        event_free(watch->event);
    g_free(watch);
}
