/* What a pod's containers share: a control group, a tmpfs, IPC and network namespaces, volumes, and on
 * request a PID namespace. Each step finds what an earlier one made, so it also serves for adoption. */
#include "base/fs.h"
#include "node/internal.h"
#include "object/quantity.h"
#include "runtime/mount.h"
#include "runtime/namespace.h"

#include <signal.h>

#define SHM_BYTES (64 * (int64_t)MIB)
#define RETRY_FIRST (500 * MILLISECOND)
#define RETRY_LONGEST (2 * MINUTE)
#define PAUSE_NAME "_pause" /* no container can have it */

CgroupLimits limits_of(const Doc *resources)
{
    const Doc *limits = doc_get(resources, "limits");
    return (CgroupLimits){
        .cpu_request_millis = quantity_millis(resources_get(doc_get(resources, "requests"), "cpu")),
        .cpu_limit_millis = quantity_millis(resources_get(limits, "cpu")),
        .memory_limit_bytes = quantity_units(resources_get(limits, "memory")),
    };
}

int sandbox_set_limits(const Pod *pod, Error *err)
{
    const Doc *resources =
        doc_build("{requests:%p, limits:%p}", pod->requests, doc_get(pod->object, "spec.resources.limits"));
    return cgroup_set_limits(pod->node->cgroups, pod_cgroup(pod), limits_of(resources), err);
}

const Doc *pod_sysctls(const Pod *pod)
{
    MemberList sysctls = { 0 };
    DOC_EACH (sysctl, pod->object, "spec.securityContext.sysctls")
        member_list_add(&sysctls, g_strdelimit(str_copy(doc_str(sysctl, "name")), "/", '.'),
                        doc_get(sysctl, "value"));
    return doc_of_members(sysctls);
}

Bundle sandbox_bundle(const Pod *pod, const char *name, const char *id)
{
    return (Bundle){
        .id = str_copy(id),
        .dir = pod_run_path(pod, str_cat("bundles/", name)),
        .states = node_path(pod->node, "run/crun"),
        .cgroups = pod->node->cgroups,
        .cgroup = str_cat(pod_cgroup(pod), "/c-", name), /* never the name of a control file */
    };
}

const char *sandbox_ipc_dir(const Pod *pod)
{
    return doc_bool(pod->object, "spec.hostIPC") ? node_path(pod->node, "run") : pod_run_path(pod, "");
}

static int make_ipc(const char *dir, Error *err)
{
    const char *pin = str_cat(dir, "/ipc"), *shm = str_cat(dir, "/shm");
    if (!is_mount_point(pin) && ipc_namespace_make(pin, err) < 0)
        return -1;
    return is_mount_point(shm) ? 0 : mount_tmpfs(shm, 01777, SHM_BYTES, err);
}

static int make_local_parts(void *data, Error *err)
{
    const Pod *pod = data;
    const char *run = pod_run_path(pod, "");
    if (dir_make(AT_FDCWD, pod_disk_path(pod, ""), 0700, err) < 0 ||
        (!is_mount_point(run) && mount_tmpfs(run, 0700, 0, err) < 0) ||
        cgroup_make_branch(pod->node->cgroups, pod_cgroup(pod), err) < 0 || sandbox_set_limits(pod, err) < 0)
        return -1;
    return doc_bool(pod->object, "spec.hostIPC") ? 0 : make_ipc(run, err);
}

static int check_runtime_class(const Pod *pod, Error *err)
{
    const char *name = doc_str(pod->object, "spec.runtimeClassName");
    const Doc *class;
    if (!*name)
        return 0;
    if (client_get(pod->node->client, &res_runtimeclasses, NULL, name, &class, err) < 0)
        return -1;
    if (!str_in(doc_str(class, "handler"), "crun", "runc"))
        return error_set(err, REASON_NOT_FOUND, "no runtime for %s is configured",
                         str_quote(doc_str(class, "handler")));
    return 0;
}

static int make_sandbox(Pod *pod, Error *err)
{
    PodNetwork network;
    /* The node's own IPC namespace is made on the loop, so that two pods cannot both make it. */
    if (check_runtime_class(pod, err) < 0 || fiber_offload(make_local_parts, pod, err) < 0 ||
        (doc_bool(pod->object, "spec.hostIPC") && make_ipc(sandbox_ipc_dir(pod), err) < 0) ||
        pod_network_ensure(pod->node->config.network, doc_hold(pod->object), &network, err) < 0)
        return -1;
    g_free(pod->address);
    g_free(pod->network_namespace);
    pod->address = g_strdup(network.address);
    pod->network_namespace = g_strdup(network.namespace_path);
    return names_write(pod, err);
}

static bool try_later(Pod *pod)
{
    backoff_extend(&pod->setup, RETRY_FIRST, RETRY_LONGEST);
    pod_wake_at(pod, pod->setup.until);
    return false;
}

static bool refresh_volumes(Pod *pod)
{
    g_auto(Error) err = { 0 };
    pod->volumes_fresh = true; /* first, so that a change meanwhile is not lost */
    int result = volumes_ensure(pod, &err);
    if (result > 0) {
        pod->setup = (Backoff){ 0 };
        pod->has_volumes = true;
        return true;
    }
    bool changed_meanwhile = !pod->volumes_fresh;
    pod->volumes_fresh = false;
    if (result == 0)
        return false;
    event_warning(pod->node->client, pod->object, "FailedMount", "%s", err.message);
    return changed_meanwhile ? false : try_later(pod);
}

bool sandbox_ensure(Pod *pod)
{
    if (backoff_holds(&pod->setup, pod))
        return pod->has_volumes;

    g_auto(Error) err = { 0 };
    if (!pod->has_sandbox && make_sandbox(pod, &err) < 0) {
        event_warning(pod->node->client, pod->object, "FailedCreatePodSandBox",
                      "Failed to create pod sandbox: %s", err.message);
        return try_later(pod);
    }
    pod->has_sandbox = true;

    Time refresh = projection_next_refresh(pod);
    bool stale = !pod->volumes_fresh || (refresh && refresh <= clock_now());
    if (stale && refresh_volumes(pod))
        refresh = projection_next_refresh(pod);
    if (refresh > clock_now())
        pod_wake_at(pod, clock_monotonic() + refresh - clock_now());
    return pod->has_volumes;
}

/* ---- A shared PID namespace ---- */

static Bundle pause_bundle(const Pod *pod)
{
    return sandbox_bundle(pod, PAUSE_NAME, str_cat("pause-", pod->uid));
}

/* Such a namespace needs a first process that outlives the containers and reaps orphans. They can see it, so
 * it is a container too, with no privilege and no file but its program. */
static int start_pause(Pod *pod, const Bundle *bundle, Error *err)
{
    g_autofree char *program = g_find_program_in_path("catatonit");
    if (!program)
        return error_set(err, REASON_NOT_FOUND,
                         "shareProcessNamespace needs catatonit; run `sudo apt-get install catatonit`");
    ContainerSpec spec = {
        .root = str_cat(bundle->dir, "/root"),
        .read_only_root = true,
        .hostname = pod_hostname(pod),
        .args = str_list_of(STRINGS("/pause", "-P")),
        .cwd = "/",
        .user = doc_build("{uid:65535, gid:65535}"),
        .network_namespace = pod->network_namespace,
        .no_new_privileges = true,
        .drop_capabilities = str_list_of(STRINGS("ALL")),
    };
    doc_list_add(&spec.mounts, spec_bind(program, "/pause", "ro", "rprivate"));

    Time finished;
    container_reap(bundle, TAKE_FD(pod->pause_monitor), &finished);
    if (tree_remove(AT_FDCWD, bundle->dir, err) < 0 || dir_make_exact(spec.root, 0755, err) < 0 ||
        cgroup_make_leaf(bundle->cgroups, bundle->cgroup, false, err) < 0)
        return -1;
    pod->pause_monitor = container_start(bundle, spec_build(&spec),
                                         (ContainerStreams){ .log = str_cat(bundle->dir, "/log") }, err);
    return pod->pause_monitor < 0 ? -1 : 0;
}

int sandbox_pid_namespace(Container *container, const char **ret, Error *err)
{
    Pod *pod = container->pod;
    const Container *target = pod_container(pod, doc_str(container->spec, "targetContainerName"));
    Bundle holder;
    *ret = NULL;
    if (doc_bool(pod->object, "spec.hostPID")) {
        *ret = strf("/proc/%d/ns/pid", getpid());
        return 0;
    }
    if (doc_bool(pod->object, "spec.shareProcessNamespace")) {
        holder = pause_bundle(pod);
        if (!container_pid(&holder) && start_pause(pod, &holder, err) < 0)
            return -1;
    } else if (target) {
        holder = container_bundle(target);
    } else {
        return 0;
    }
    pid_t pid = container_pid(&holder);
    if (!pid)
        return error_set(err, REASON_NOT_FOUND, "the container whose processes it shares is not running");
    *ret = strf("/proc/%d/ns/pid", pid);
    return 0;
}

/* ---- Removal ---- */

/* Goes by what is in the pod's directory, since of a pod that is gone we know nothing else. */
static void kill_leftovers(Pod *pod)
{
    StrList names = { 0 };
    dir_list(AT_FDCWD, pod_run_path(pod, "bundles"), &names, NULL);
    STR_EACH (name, names) {
        Container *container = pod_container(pod, name);
        Bundle bundle = str_eq(name, PAUSE_NAME)
                            ? pause_bundle(pod)
                            : sandbox_bundle(pod, name, run_id(run_read(sandbox_bundle(pod, name, "").dir)));
        if (container)
            container_unwatch(container);
        int monitor = container ? TAKE_FD(container->monitor) : *bundle.id ? container_adopt(&bundle) : -1;
        if (monitor < 0)
            continue;
        Time finished;
        container_signal(&bundle, SIGKILL);
        fiber_wait_fd(monitor, FD_READ, 5 * SECOND, NULL);
        container_reap(&bundle, monitor, &finished);
    }
    fd_close(&pod->pause_monitor);
}

static int remove_local_parts(void *data, Error *err)
{
    const Pod *pod = data;
    const char *run = pod_run_path(pod, "");
    StrList volumes = { 0 }; /* one on disk is a mount if mounts pass through it */
    dir_list(AT_FDCWD, pod_disk_path(pod, "volumes"), &volumes, NULL);
    STR_EACH (name, volumes)
        mount_remove(pod_disk_path(pod, str_cat("volumes/", name)));
    mount_remove(run);
    if (tree_remove(AT_FDCWD, run, err) < 0 || cgroup_remove(pod->node->cgroups, pod_cgroup(pod), err) < 0)
        return -1;
    return tree_remove(AT_FDCWD, pod_disk_path(pod, "changes"), err);
}

int sandbox_remove(Pod *pod, Error *err)
{
    kill_leftovers(pod);
    pod_network_release(pod->node->config.network, pod->uid);
    pod->has_sandbox = pod->has_volumes = false;
    return fiber_offload(remove_local_parts, pod, err);
}
