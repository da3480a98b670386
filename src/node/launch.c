/* Beginning a run of a container: its back-off, image, configuration, tree and process, in that order. Each
 * can stand in the way, and then gives the reason why the container is waiting. */
#include "base/fs.h"
#include "node/internal.h"
#include "runtime/mount.h"

#define RETRY_FIRST SECOND
#define RETRY_LONGEST MINUTE

typedef struct {
    Container *container;
    Bundle bundle;
    Image image;
    const Doc *variables;
    ContainerSpec spec;
    int64_t restart_count;
    const char *failure; /* the reason to give if the present step fails */
} Launch;

static void set_waiting(Container *container, const char *reason, const char *message)
{
    doc_assign(&container->waiting, doc_build("{reason:%s, message:%s}", reason, message));
}

static bool is_backing_off(Container *container)
{
    if (!doc_is(container->run, "specImage", doc_str(container->spec, "image")) &&
        doc_has(container->run, "specImage"))
        container->crashes = (Backoff){ 0 }; /* another image deserves a fresh start */
    if (!backoff_holds(&container->crashes, container->pod))
        return false;
    const char *pod = pod_label(container->pod);
    if (!doc_is(container->waiting, "reason", "CrashLoopBackOff"))
        container_event(container, "Warning", "BackOff", "Back-off restarting failed container %s in pod %s",
                        container->name, pod);
    set_waiting(container, "CrashLoopBackOff",
                strf("back-off %s restarting failed container=%s pod=%s",
                     duration_format(container->crashes.delay), container->name, pod));
    return true;
}

/* Those of the last run, which would otherwise take this one for theirs. */
static bool has_tasks(const Container *container)
{
    bool any = container->post_start.fiber || container->pre_stop.fiber;
    for (size_t i = 0; i < PROBE_COUNT; i++)
        any = any || container->probes[i].task.fiber;
    return any;
}

static int prepare_files(void *data, Error *err)
{
    Launch *launch = data;
    const Container *container = launch->container;
    const Bundle *bundle = &launch->bundle;
    const char *changes = pod_disk_path(container->pod, str_cat("changes/", container->name));
    launch->spec.root = str_cat(bundle->dir, "/root");
    unlink(container_log_path(container, launch->restart_count - 2));
    unlink(container_log_path(container, launch->restart_count));

    launch->failure = "CreateContainerError";
    if (tree_remove(AT_FDCWD, bundle->dir, err) < 0 ||
        mount_layers(launch->image.layers, changes, launch->spec.root, err) < 0 ||
        cgroup_make_leaf(bundle->cgroups, bundle->cgroup, bundle->all_devices, err) < 0 ||
        cgroup_set_limits(bundle->cgroups, bundle->cgroup, limits_of(doc_get(container->spec, "resources")),
                          err) < 0 ||
        (container->run && sandbox_set_limits(container->pod, err) < 0) ||
        configure_user(container, &launch->image, &launch->spec, err) < 0)
        return -1;
    launch->failure = "CreateContainerConfigError";
    return configure_mounts(container, &launch->image, launch->variables, &launch->spec, err);
}

static int prepare(Launch *launch, Error *err)
{
    Container *container = launch->container;
    launch->failure = "CreateContainerConfigError";
    if (environment_of(container, &launch->variables, err) < 0 ||
        configure_process(container, &launch->image, launch->variables, &launch->spec, err) < 0)
        return -1;
    launch->failure = "CreateContainerError";
    if (!launch->spec.args.len)
        return error_set(err, REASON_INVALID, "failed to generate spec: no command specified");
    if (sandbox_pid_namespace(container, &launch->spec.pid_namespace, err) < 0)
        return -1;
    container_sweep(container);
    int result = fiber_offload(prepare_files, launch, err);
    container->littered = result < 0;
    return result;
}

static const Doc *describe_run(const Launch *launch)
{
    const Container *container = launch->container;
    const Doc *user = launch->spec.user;
    int signal = signal_parse(doc_str(launch->image.config, "StopSignal"));
    return doc_build(
        "{containerID:%s, restartCount:%ld, image:%s, imageID:%s, specImage:%s, resources:%p, startedAt:%p,"
        " stopSignal:%p, previous:%p, user:{linux:{uid:%ld, gid:%ld, supplementalGroups:%p}}}",
        str_cat(CONTAINER_ID_PREFIX, launch->bundle.id), launch->restart_count, launch->image.reference,
        launch->image.pinned, doc_str(container->spec, "image"), doc_get(container->spec, "resources"),
        doc_of_time(clock_now()), signal ? doc_of_int(signal) : NULL, container->ended, doc_int(user, "uid"),
        doc_int(user, "gid"), doc_get(user, "additionalGids"));
}

static void run_post_start(void *data)
{
    Container *container = data;
    int result = hook_run(container, "postStart");
    if (fiber_cancelled())
        return;
    container->hook_failed = result < 0;
    if (result == 0)
        probes_start(container);
}

static void start_process(Launch *launch)
{
    Container *container = launch->container;
    container_set_run(container, describe_run(launch));
    doc_assign(&container->ended, NULL);
    doc_assign(&container->waiting, NULL);
    container->again = container->hook_failed = false;
    container->failed_probe = NULL;
    container->setup = (Backoff){ 0 };

    g_auto(Error) err = { 0 };
    ContainerStreams streams = {
        .log = container_log_path(container, launch->restart_count),
        .terminal = launch->spec.terminal,
        .input = doc_bool(container->spec, "stdin"),
        .input_once = doc_bool(container->spec, "stdinOnce"),
    };
    int monitor = container_start(&launch->bundle, spec_build(&launch->spec), streams, &err);
    /* Only now, so that recording them does not compete with the start. */
    image_announce(container->pod, container_field_path(container), doc_str(container->spec, "image"));
    container_event(container, "Normal", "Created", "Created container: %s", container->name);
    /* On version 2 the kernel kills the whole group, with the crun that had yet to report the start. */
    if (monitor < 0 && cgroup_oom_killed(launch->bundle.cgroups, launch->bundle.cgroup)) {
        container_end(container, doc_build("{exitCode:137, reason:'OOMKilled', finishedAt:%p}",
                                           doc_of_time(clock_now())));
        pod_wake(container->pod);
        return;
    }
    if (monitor < 0) {
        container_event(container, "Warning", "Failed", "Error: %s", err.message);
        container_end(container, doc_build("{exitCode:128, reason:'StartError', message:%s, finishedAt:%p}",
                                           err.message, doc_of_time(clock_now())));
        set_waiting(container, "RunContainerError", err.message);
        pod_wake(container->pod);
        return;
    }
    container_event(container, "Normal", "Started", "Started container %s", container->name);
    container->began = clock_now();
    container_watch(container, monitor);
    if (doc_has(container->spec, "lifecycle.postStart"))
        task_start(&container->post_start, container->pod, run_post_start, container);
    else
        probes_start(container);
}

void container_launch(Container *container)
{
    Pod *pod = container->pod;
    if (is_backing_off(container) || backoff_holds(&container->setup, pod) || has_tasks(container))
        return;

    Launch launch = { .container = container,
                      .restart_count = container->run ? doc_int(container->run, "restartCount") + 1 : 0 };
    const char *field_path = container_field_path(container), *reference = doc_str(container->spec, "image");
    const Doc *waiting =
        image_ensure(pod, field_path, reference, doc_str(container->spec, "imagePullPolicy"), &launch.image);
    if (waiting) {
        doc_assign(&container->waiting, doc_len(waiting, "") ? waiting : NULL);
        return;
    }

    g_auto(Error) err = { 0 };
    launch.bundle = container_bundle(container);
    launch.bundle.id = digest_hex(digest_of(bytes_of(random_uuid())));
    /* Set first, so that a source that appears meanwhile clears it. */
    backoff_extend(&container->setup, RETRY_FIRST, RETRY_LONGEST);
    if (prepare(&launch, &err) == 0) {
        start_process(&launch);
        return;
    }
    image_announce(pod, field_path, reference);
    container_event(container, "Warning", "Failed", "Error: %s", err.message);
    set_waiting(container, launch.failure, err.message);
    pod_wake_at(pod, container->setup.until);
}
