/* Blocking jobs on other threads. A thread inherits the network namespace of the one that starts it, so a
 * thread that stays behind on the machine's network starts one for each job that needs to be there. */
#include "base/fiber.h"

#include <pthread.h>

#define MAX_THREADS 16

typedef struct {
    BlockingJob *job;
    void *data;
    Error *err;
    int result;
    Scratch scratch;
    Cond done;
} Offload;

static GAsyncQueue *jobs, *host_jobs;
static size_t thread_count, job_count;

static void on_done(void *offload)
{
    cond_broadcast(&((Offload *)offload)->done);
}

static void *run(void *data)
{
    Offload *offload = data;
    scratch_current = &offload->scratch;
    offload->result = offload->job(offload->data, offload->err);
    scratch_trim();
    loop_post(on_done, offload);
    return NULL;
}

static void start_thread(void *(*fn)(void *), void *data)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, fn, data);
    if (code)
        g_error("cannot start a thread: %s", g_strerror(code));
    pthread_detach(thread);
}

static void *work(void *data)
{
    for (;;)
        run(g_async_queue_pop(jobs));
    return NULL;
}

static void *start_host_threads(void *data)
{
    for (;;)
        start_thread(run, g_async_queue_pop(host_jobs));
    return NULL;
}

static void release_scratch(void *scope)
{
    ((Scratch *)scope)->outer = scratch_current;
    scratch_current = scope;
    scratch_end(scope);
}

/* The job gets a scope of its own, since parallel fibers may be using the caller's meanwhile; the two end
 * together. */
static int run_on(GAsyncQueue *queue, BlockingJob *job, void *data, Error *err)
{
    Offload *offload = scratch_new(Offload, 1);
    *offload = (Offload){ job, data, err };
    scratch_defer(release_scratch, &offload->scratch);
    loop_accept_posts();
    g_async_queue_push(queue, offload);
    cond_wait_firmly(&offload->done);
    return offload->result;
}

int fiber_offload(BlockingJob *job, void *data, Error *err)
{
    if (!jobs)
        jobs = g_async_queue_new();
    if (++job_count > thread_count && thread_count < MAX_THREADS) {
        thread_count++;
        start_thread(work, NULL);
    }
    int result = run_on(jobs, job, data, err);
    job_count--;
    return result;
}

int fiber_offload_host(BlockingJob *job, void *data, Error *err)
{
    return host_jobs ? run_on(host_jobs, job, data, err) : fiber_offload(job, data, err);
}

void host_network_keep(void)
{
    host_jobs = g_async_queue_new();
    start_thread(start_host_threads, NULL);
}
