/* A run of a container once it has begun: watching it, resizing it, stopping it, and recording its end. */
#include "base/fs.h"
#include "doc/json.h"
#include "node/internal.h"
#include "runtime/mount.h"

#include <signal.h>

#define CRASH_BACKOFF_FIRST (10 * SECOND)
#define CRASH_BACKOFF_LONGEST (5 * MINUTE)
#define CRASH_BACKOFF_RESET (10 * MINUTE)
/* What a container still gets when its hook, or those before it, used up the grace period. */
#define GRACE_EXTENSION (2 * SECOND)
#define MESSAGE_MAX (4 * KIB)
#define MESSAGES_MAX_PER_POD (12 * KIB)
#define LOG_MESSAGE_MAX (2 * KIB)
#define LOG_MESSAGE_LINES 80

const char *run_id(const Doc *run)
{
    return str_or(str_after(doc_str(run, "containerID"), CONTAINER_ID_PREFIX), "");
}

const Doc *run_read(const char *bundle_dir)
{
    Bytes text;
    const Doc *run = NULL;
    if (file_read(AT_FDCWD, str_cat(bundle_dir, "/run.json"), MIB, &text, NULL) == 0)
        json_parse(text, &run, NULL);
    return run;
}

void container_set_run(Container *container, const Doc *run)
{
    g_auto(Error) err = { 0 };
    doc_assign(&container->run, run);
    const char *path = str_cat(container_bundle(container).dir, "/run.json");
    if (file_replace(AT_FDCWD, path, bytes_of(json_text(run)), 0600, false, &err) < 0)
        log_warn("%s cannot be adopted after a crash: %s", pod_label(container->pod), err.message);
}

Bundle container_bundle(const Container *container)
{
    Bundle bundle = sandbox_bundle(container->pod, container->name, run_id(container->run));
    bundle.all_devices = doc_bool(container->spec, "securityContext.privileged");
    return bundle;
}

const char *container_log_path(const Container *container, int64_t restart_count)
{
    return pod_disk_path(container->pod, strf("%s.%" PRId64 ".log", container->name, restart_count));
}

const char *container_field_path(const Container *container)
{
    static const char *const lists[] = { [ROLE_INIT] = "initContainers",
                                         [ROLE_SIDECAR] = "initContainers",
                                         [ROLE_MAIN] = "containers",
                                         [ROLE_EPHEMERAL] = "ephemeralContainers" };
    return strf("spec.%s{%s}", lists[container->role], container->name);
}

void container_event(const Container *container, const char *type, const char *reason, const char *format,
                     ...)
{
    va_list args;
    va_start(args, format);
    const char *message = strfv(format, args);
    va_end(args);
    event_record(container->pod->node->client, container->pod->object, container_field_path(container), type,
                 reason, message);
}

bool container_wants_to_run(const Container *container)
{
    const char *policy = doc_str(container->pod->object, "spec.restartPolicy");
    if (container_is_running(container))
        return false;
    if (!container->ended)
        return true;
    if (container->role == ROLE_EPHEMERAL)
        return false;
    if (container->again || container->role == ROLE_SIDECAR)
        return true;
    if (container->role == ROLE_MAIN && str_eq(policy, "Always"))
        return true;
    return !str_eq(policy, "Never") &&
           (doc_int(container->ended, "exitCode") != 0 || container->failed_probe);
}

/* ---- Its end ---- */

static void on_exit_noticed(void *data)
{
    Container *container = data;
    container_unwatch(container);
    container->exited = true;
    pod_wake(container->pod);
}

void container_watch(Container *container, int monitor)
{
    container->monitor = monitor;
    container->watch = fd_watch_new(monitor, FD_READ, on_exit_noticed, container);
}

void container_unwatch(Container *container)
{
    g_clear_pointer(&container->watch, fd_watch_free);
}

const Doc *unknown_outcome(void)
{
    return doc_build("{exitCode:137, reason:'ContainerStatusUnknown',"
                     " message:'The container could not be located when the pod was terminated'}");
}

/* The first restart comes at once. */
static void note_crash(Container *container)
{
    Time started = doc_time(container->run, "startedAt");
    if (started && clock_now() - started > CRASH_BACKOFF_RESET)
        container->crashes = (Backoff){ 0 };
    if (container->crashes.until)
        backoff_extend(&container->crashes, CRASH_BACKOFF_FIRST, CRASH_BACKOFF_LONGEST);
    else
        container->crashes.until = clock_monotonic();
}

void container_end(Container *container, const Doc *outcome)
{
    doc_take(&outcome, container->run, "containerID");
    doc_take(&outcome, container->run, "startedAt");
    doc_assign(&container->ended, outcome);
    container->started = container->ready = container->exited = container->signalled = false;
    container->stop_by = 0;
    container->littered = true;
    container->sample = (Sample){ 0 };
    for (size_t i = 0; i < PROBE_COUNT; i++)
        probe_stop(&container->probes[i]);
    task_cancel(&container->post_start);
    task_cancel(&container->pre_stop);
    if (!container->again)
        note_crash(container);
    log_watcher_poke(container->pod->node);
}

static const char *termination_message(const Container *container, const Bundle *bundle, bool failed)
{
    size_t max = MIN(MESSAGE_MAX, MESSAGES_MAX_PER_POD / container->pod->containers->len);
    char *text = scratch_alloc(max);
    struct stat info;
    ssize_t len = 0;
    AUTO_FD int fd = open(str_cat(bundle->dir, "/message"), O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &info) == 0)
        len = pread(fd, text, max, MAX(info.st_size - (off_t)max, 0));
    if (len > 0)
        return scratch_defer(g_free, g_utf8_make_valid(text, len));
    if (!failed || !doc_is(container->spec, "terminationMessagePolicy", "FallbackToLogsOnError"))
        return NULL;
    const char *path = container_log_path(container, doc_int(container->run, "restartCount"));
    return str_or(log_tail(path, LOG_MESSAGE_LINES, MIN(max, LOG_MESSAGE_MAX)), NULL);
}

static void reap(Container *container)
{
    Bundle bundle = container_bundle(container);
    Time finished;
    int code = container_reap(&bundle, TAKE_FD(container->monitor), &finished);
    if (code < 0) {
        container_end(container, unknown_outcome());
        return;
    }
    const char *reason = code == 0                                          ? "Completed"
                         : cgroup_oom_killed(bundle.cgroups, bundle.cgroup) ? "OOMKilled"
                                                                            : "Error";
    container_end(container,
                  doc_build("{exitCode:%d, reason:%s, message:%s, finishedAt:%p}", code, reason,
                            termination_message(container, &bundle, code != 0), doc_of_time(finished)));
}

void container_collect(Container *container)
{
    if (container->exited)
        reap(container);
}

static int remove_litter(void *data, Error *err)
{
    const Container *container = data;
    Bundle bundle = container_bundle(container);
    StrList pins = { 0 };
    dir_list(AT_FDCWD, str_cat(bundle.dir, "/pins"), &pins, NULL);
    STR_EACH (pin, pins)
        mount_remove(str_cat(bundle.dir, "/pins/", pin));
    mount_remove(str_cat(bundle.dir, "/root"));
    if (cgroup_remove(bundle.cgroups, bundle.cgroup, err) < 0)
        return -1;
    return tree_remove(AT_FDCWD, pod_disk_path(container->pod, str_cat("changes/", container->name)), err);
}

void container_sweep(Container *container)
{
    g_auto(Error) err = { 0 };
    if (!container->littered)
        return;
    container->littered = false;
    if (fiber_offload(remove_litter, container, &err) < 0)
        log_warn("clean up after %s in %s: %s", container->name, pod_label(container->pod), err.message);
}

/* ---- Finding it again ---- */

static void recover_from_status(Container *container, const Doc *status)
{
    const Doc *last = doc_get(status, "lastState.terminated"), *run = status;
    bool was_waiting = doc_has(status, "state.waiting");
    container->littered = !container->pod->finished;
    if (!doc_has(status, "containerID"))
        return;
    doc_take(&run, doc_get(status, "state.running"), "startedAt");
    doc_set(&run, "previous", was_waiting ? NULL : last);
    doc_assign(&container->run, run);

    container->again = !doc_has(status, "state.terminated");
    if (was_waiting && last)
        doc_assign(&container->ended, last);
    else if (container->again)
        container_end(container, unknown_outcome());
    else
        doc_assign(&container->ended, doc_get(status, "state.terminated"));
}

void container_recover(Container *container, const Doc *status)
{
    doc_assign(&container->run, run_read(container_bundle(container).dir));
    if (!container->run) {
        recover_from_status(container, status);
        return;
    }
    bool reported = doc_same(status, container->run, "containerID");
    Bundle bundle = container_bundle(container);
    int monitor = container_adopt(&bundle);
    if (monitor >= 0) {
        container->began = doc_time(container->run, "startedAt");
        container_watch(container, monitor);
        container->started = reported && doc_bool(status, "started");
        container->ready = reported && doc_bool(status, "ready");
        probes_start(container);
    } else if (reported && !doc_has(status, "state.running")) {
        recover_from_status(container, status);
    } else {
        /* Without an exit code, the server died while starting it. */
        container->again = !file_exists(AT_FDCWD, str_cat(bundle.dir, "/exit"));
        reap(container);
    }
}

/* ---- Resizing ---- */

bool container_needs_resize(const Container *container)
{
    return !doc_same(container->spec, container->run, "resources.requests") ||
           !doc_same(container->spec, container->run, "resources.limits");
}

static int apply_resources(void *data, Error *err)
{
    const Container *container = data;
    Bundle bundle = container_bundle(container);
    CgroupLimits limits = limits_of(doc_get(container->spec, "resources"));
    CgroupUsage usage;
    if (limits.memory_limit_bytes && cgroup_usage(bundle.cgroups, bundle.cgroup, &usage, NULL) == 0 &&
        usage.working_set >= limits.memory_limit_bytes)
        return error_set(err, REASON_CONFLICT,
                         "attempting to set container %s memory limit (%" PRId64 ") below current usage",
                         str_quote(container->name), limits.memory_limit_bytes);
    return cgroup_set_limits(bundle.cgroups, bundle.cgroup, limits, err) < 0
               ? -1
               : sandbox_set_limits(container->pod, err);
}

void container_resize(Container *container)
{
    g_auto(Error) err = { 0 };
    g_clear_pointer(&container->resize_error, g_free);
    if (!container_needs_resize(container))
        return;
    if (fiber_offload(apply_resources, container, &err) < 0) {
        container->resize_error = g_strdup(err.message);
        pod_wake_at(container->pod, clock_monotonic() + 10 * SECOND);
        return;
    }
    const Doc *run = container->run;
    doc_take(&run, container->spec, "resources");
    container_set_run(container, run);
    container_event(container, "Normal", "ResizeCompleted", "Pod resize completed: %s",
                    json_text(doc_get(run, "resources")));
}

/* ---- Stopping ---- */

static void run_pre_stop(void *container)
{
    hook_run(container, "preStop");
}

void container_stop(Container *container, Duration deadline, const char *why)
{
    if (container->stop_by) {
        container->stop_by = MIN(container->stop_by, deadline);
        return;
    }
    container->stop_by = deadline;
    container_event(container, "Normal", "Killing", "%s", why);
    probe_stop(&container->probes[PROBE_STARTUP]);
    probe_stop(&container->probes[PROBE_LIVENESS]);
    task_cancel(&container->post_start);
    container->has_grace = deadline > clock_monotonic();
    if (container->has_grace && doc_has(container->spec, "lifecycle.preStop"))
        task_start(&container->pre_stop, container->pod, run_pre_stop, container);
}

void container_advance_stop(Container *container, bool its_turn)
{
    if (!container->stop_by)
        return;
    Bundle bundle = container_bundle(container);
    Duration now = clock_monotonic();
    bool overdue = now >= container->stop_by;
    if (!container->signalled && (overdue || (its_turn && !container->pre_stop.fiber))) {
        task_cancel(&container->pre_stop);
        container_signal(&bundle, (int)doc_int_or(container->run, "stopSignal", SIGTERM));
        container->signalled = true;
        container->spared_until = overdue && container->has_grace ? now + GRACE_EXTENSION : 0;
    }
    Duration kill_at =
        container->signalled ? MAX(container->stop_by, container->spared_until) : container->stop_by;
    if (now >= kill_at)
        container_signal(&bundle, SIGKILL);
    else
        pod_wake_at(container->pod, kill_at);
}
