/* A fiber is a stack and a saved context. Fibers never switch to each other: the loop resumes each one
 * that is ready, and it switches back when it waits. A finished fiber is parked, stack and all, for the
 * next job; parked ones are freed, and the heap trimmed, once a burst of work is over. */
#include "base/fiber.h"

#include <malloc.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#include <sanitizer/lsan_interface.h>
#define STACK_SIZE (8 * MIB)
#else
#define STACK_SIZE (1 * MIB) /* address space; only what is touched is memory */
#define __sanitizer_start_switch_fiber(...) ((void)0)
#define __sanitizer_finish_switch_fiber(...) ((void)0)
#define __lsan_register_root_region(...) ((void)0)
#define __lsan_unregister_root_region(...) ((void)0)
#endif

#define GUARD_SIZE (64 * KIB)
#define TIME_SLICE (4 * MILLISECOND)
#define TIDY_DELAY (500 * MILLISECOND)
#define BURST 16 /* jobs, after which there is something to tidy */
#define MAX_PARALLEL 128

struct Fiber {
    ucontext_t context;
    char *stack;
    Scratch *scratch;
    Callback *fn;
    void *data;
    Timer *timer;
    GList link; /* in `ready`, `parked` or a Cond */
    Cond *cond; /* what it waits for, if anything */
    bool firm, timed_out, cancelled;
};

static struct {
    ucontext_t loop_context;
    const void *loop_stack;
    size_t loop_stack_size;
    Fiber *current;
    Duration resumed_at;
    GQueue ready, parked;
    bool scheduled;
    size_t jobs_since_tidy;
    Timer *tidy;
} fibers;

static void resume(Fiber *fiber)
{
    Scratch *scratch = scratch_current;
    fibers.current = fiber;
    fibers.resumed_at = clock_monotonic();
    G_GNUC_UNUSED void *saved = NULL;
    __sanitizer_start_switch_fiber(&saved, fiber->stack, STACK_SIZE);
    swapcontext(&fibers.loop_context, &fiber->context);
    __sanitizer_finish_switch_fiber(saved, NULL, NULL);
    fibers.current = NULL;
    scratch_current = scratch;
}

static void suspend(Fiber *fiber)
{
    fiber->scratch = scratch_current;
    G_GNUC_UNUSED void *saved = NULL;
    __sanitizer_start_switch_fiber(&saved, fibers.loop_stack, fibers.loop_stack_size);
    swapcontext(&fiber->context, &fibers.loop_context);
    __sanitizer_finish_switch_fiber(saved, NULL, NULL);
    scratch_current = fiber->scratch;
}

static void run_ready(void *data)
{
    for (GList *link; (link = g_queue_pop_head_link(&fibers.ready));)
        resume(link->data);
    fibers.scheduled = false;
}

static void make_ready(Fiber *fiber)
{
    g_queue_push_tail_link(&fibers.ready, &fiber->link);
    if (!fibers.scheduled)
        loop_defer(run_ready, NULL);
    fibers.scheduled = true;
}

static void wake(Fiber *fiber)
{
    if (!fiber->cond)
        return;
    g_queue_unlink(&TAKE(fiber->cond)->waiters, &fiber->link);
    timer_stop(fiber->timer);
    make_ready(fiber);
}

static void on_timeout(void *data)
{
    Fiber *fiber = data;
    fiber->timed_out = true;
    wake(fiber);
}

static void fiber_free(Fiber *fiber)
{
    __lsan_unregister_root_region(fiber->stack, STACK_SIZE);
    munmap(fiber->stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
    timer_free(fiber->timer);
    g_free(fiber);
}

static void tidy(void *data)
{
    bool busy = fibers.jobs_since_tidy >= BURST;
    fibers.jobs_since_tidy = 0;
    if (busy) {
        timer_start(fibers.tidy, TIDY_DELAY);
        return;
    }
    while (fibers.parked.length > 1)
        fiber_free(g_queue_pop_tail_link(&fibers.parked)->data);
    scratch_trim();
    malloc_trim(0);
}

static void park(Fiber *fiber)
{
    g_queue_push_head_link(&fibers.parked, &fiber->link);
    if (!fibers.tidy)
        fibers.tidy = timer_new(tidy, NULL);
    if (++fibers.jobs_since_tidy == BURST)
        timer_start_by(fibers.tidy, TIDY_DELAY);
    suspend(fiber);
}

static void run_job(Fiber *fiber)
{
    SCRATCH_SCOPE;
    fiber->fn(fiber->data);
}

static void run_jobs(void)
{
    __sanitizer_finish_switch_fiber(NULL, &fibers.loop_stack, &fibers.loop_stack_size);
    for (Fiber *fiber = fibers.current;; park(fiber))
        run_job(fiber);
}

static void prepare_context(ucontext_t *context, char *stack)
{
    getcontext(context);
    context->uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
    makecontext(context, run_jobs, 0);
    /* AddressSanitizer would forget the state of this stack at each switch. */
    context->uc_stack = (stack_t){ 0 };
}

static Fiber *fiber_new(void)
{
    char *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED || mprotect(guard, GUARD_SIZE, PROT_NONE) < 0)
        g_error("cannot make a fiber's stack: %s", g_strerror(errno));
    Fiber *fiber = g_new0(Fiber, 1);
    fiber->stack = guard + GUARD_SIZE;
    fiber->link.data = fiber;
    fiber->timer = timer_new(on_timeout, fiber);
    __lsan_register_root_region(fiber->stack, STACK_SIZE);
    prepare_context(&fiber->context, fiber->stack);
    return fiber;
}

Fiber *fiber_start(Callback *fn, void *data)
{
    Fiber *fiber = fibers.parked.length ? g_queue_pop_head_link(&fibers.parked)->data : fiber_new();
    fiber->fn = fn;
    fiber->data = data;
    fiber->cancelled = false;
    make_ready(fiber);
    return fiber;
}

typedef struct {
    Callback *fn;
    void *data;
} Main;

static void run_main(void *data)
{
    Main *job = data;
    job->fn(job->data);
    loop_stop();
}

void fiber_main(Callback *fn, void *data)
{
    fiber_start(run_main, &(Main){ fn, data });
    loop_run();
}

Fiber *fiber_self(void)
{
    return fibers.current;
}

void fiber_cancel(Fiber *fiber)
{
    fiber->cancelled = true;
    if (!fiber->firm)
        wake(fiber);
}

bool fiber_cancelled(void)
{
    return fibers.current && fibers.current->cancelled;
}

static Fiber *wait_on(Cond *cond, Duration timeout, bool firm)
{
    Fiber *fiber = fibers.current;
    g_assert(fiber != NULL); /* only a fiber can wait */
    fiber->cond = cond;
    fiber->firm = firm;
    fiber->timed_out = false;
    g_queue_push_tail_link(&cond->waiters, &fiber->link);
    if (timeout != FOREVER)
        timer_start(fiber->timer, timeout);
    suspend(fiber);
    return fiber;
}

int cond_wait(Cond *cond, Duration timeout, Error *err)
{
    if (!fiber_cancelled() && wait_on(cond, timeout, false)->timed_out)
        return error_set(err, REASON_TIMEOUT, "timed out");
    return fiber_cancelled() ? error_set(err, REASON_CANCELLED, "cancelled") : 0;
}

void cond_wait_firmly(Cond *cond)
{
    wait_on(cond, FOREVER, true);
}

void cond_broadcast(Cond *cond)
{
    while (cond->waiters.head)
        wake(cond->waiters.head->data);
}

int fiber_sleep(Duration duration, Error *err)
{
    cond_wait(&(Cond){ 0 }, duration, NULL);
    return fiber_cancelled() ? error_set(err, REASON_CANCELLED, "cancelled") : 0;
}

static void on_ready(void *cond)
{
    cond_broadcast(cond);
}

int fiber_wait_fd(int fd, int events, Duration timeout, Error *err)
{
    Cond ready = { 0 };
    FdWatch *watch = fd_watch_new(fd, events, on_ready, &ready);
    int result = cond_wait(&ready, timeout, err);
    fd_watch_free(watch);
    return result;
}

void fiber_yield(void)
{
    wait_on(&(Cond){ 0 }, 0, true);
}

void fiber_pace(void)
{
    if (fibers.current && clock_monotonic() - fibers.resumed_at > TIME_SLICE)
        fiber_yield();
}

/* Workers take the next index until there is none. Each starts one more worker before its first job, so
 * that jobs which never wait need only two stacks. */
typedef struct {
    ParallelJob *job;
    void *data;
    size_t next, count;
    Scratch *scratch;
    Fiber *caller;
    GQueue workers;
    Cond done;
    Error *err;
    bool failed;
} Parallel;

static void parallel_work(void *data)
{
    Parallel *p = data;
    Scratch *own = scratch_current;
    scratch_current = p->scratch;
    if (p->next + 1 < p->count && p->workers.length < MAX_PARALLEL)
        g_queue_push_tail(&p->workers, fiber_start(parallel_work, p));
    while (p->next < p->count) {
        g_auto(Error) err = { 0 };
        fibers.current->cancelled |= p->caller->cancelled;
        if (p->job(p->next++, p->data, &err) < 0 && !p->failed) {
            p->failed = true;
            error_copy(p->err, &err);
        }
    }
    scratch_current = own;
    g_queue_remove(&p->workers, fibers.current);
    if (!p->workers.length)
        cond_broadcast(&p->done);
}

int fiber_parallel(size_t count, ParallelJob *job, void *data, Error *err)
{
    if (count <= 1)
        return count ? job(0, data, err) : 0;
    Parallel p = {
        job, data, .count = count, .scratch = scratch_current, .caller = fibers.current, .err = err
    };
    g_queue_push_tail(&p.workers, fiber_start(parallel_work, &p));
    if (cond_wait(&p.done, FOREVER, NULL) < 0)
        for (GList *worker = p.workers.head; worker; worker = worker->next)
            fiber_cancel(worker->data);
    while (p.workers.length)
        cond_wait_firmly(&p.done);
    return p.failed ? -1 : 0;
}
