/* A command's side of a cluster's life. Each step can be repeated, so whatever point a killed command
 * reached, the next one can go on from there. */
#include "cluster/lifecycle.h"

#include "base/fs.h"
#include "cluster/control.h"
#include "cluster/keeper.h"
#include "cluster/kubeconfig_edit.h"
#include "image/image.h"
#include "runtime/cgroup.h"

#include <sys/pidfd.h>

#define SHUTDOWN_MARGIN (10 * SECOND)
#define KILL_TIMEOUT (2 * MINUTE)

int cluster_process(const Cluster *cluster, const char *role, Error *err)
{
    for (;;) {
        pid_t pid = cluster_pid(cluster, role);
        if (pid == 0)
            return error_set(err, REASON_NOT_FOUND,
                             "cluster \"%s\" is not running; start it with `coracle up %s`", cluster->name,
                             cluster->name);
        if (pid < 0)
            return error_set(err, REASON_CONFLICT, "cluster \"%s\" runs in another PID namespace",
                             cluster->name);
        AUTO_FD int fd = pidfd_open(pid, 0);
        if (fd < 0 && errno != ESRCH)
            return error_errno(err, "open process %d", pid);
        /* If it still holds the lock, the pid has not passed to another. */
        if (fd >= 0 && cluster_pid(cluster, role) == pid)
            return TAKE_FD(fd);
    }
}

static int kill_role(const Cluster *cluster, const char *role, Error *err)
{
    g_auto(Error) cause = { 0 };
    AUTO_FD int process = cluster_process(cluster, role, &cause);
    if (process < 0)
        return cause.reason == REASON_NOT_FOUND ? 0 : error_copy(err, &cause);
    if (pidfd_send_signal(process, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
        return error_errno(err, "kill the %s", role);
    if (wait_readable(process, KILL_TIMEOUT, "processes to end", err) < 0)
        return error_wrap(err, "wait for the %s to end", role);
    return 0;
}

int cluster_kill(const Cluster *cluster, Error *err)
{
    /* Process 1 of a namespace ends only after all others in it have. Without nodes there is no namespace,
     * and the server is the only other. */
    if (kill_role(cluster, "keeper", err) < 0 || kill_role(cluster, "server", err) < 0)
        return -1;
    return cgroup_tree_remove(cluster_path(cluster, "cgroups"), err);
}

static int await_server(const Cluster *cluster, int report, Error *err)
{
    if (control_await(report, "the cluster to start", err) == 0)
        return 0;
    if (err->reason != REASON_GONE)
        return -1;
    Bytes log = bytes_of("");
    file_read(AT_FDCWD, cluster_path(cluster, "server.log"), 64 * MIB, &log, NULL);
    const char *tail = str_trim(log.data + log.len - MIN(log.len, 4 * KIB));
    return error_set(err, REASON_GONE, "the server ended as it started%s%s", *tail ? "; its log ends:\n" : "",
                     tail);
}

/* Have the keeper, whose server has died, start another. */
static int revive(const Cluster *cluster, Error *err)
{
    AUTO_FD int report = control_connect(cluster, "keeper", err);
    return report < 0 ? -1 : await_server(cluster, report, err);
}

int cluster_start(const Cluster *cluster, StartMode mode, Error *err)
{
    if (doc_has(cluster->options, "damaged"))
        return error_set(err, REASON_INTERNAL, "%s is damaged; repair it, or delete the cluster",
                         doc_str(cluster->options, "damaged"));
    bool has_network = cluster_has_network(cluster);
    if (has_network && !mode.attached && cluster_pid(cluster, "keeper")) {
        if (revive(cluster, err) == 0)
            return 0;
        if (cluster_pid(cluster, "keeper"))
            return -1; /* its containers run on, and are worth another try */
        error_clear(err);
    }
    if (cluster_kill(cluster, err) < 0 ||
        (has_network && cgroup_tree_make(cluster_path(cluster, "cgroups"), err) < 0))
        return -1;
    AUTO_FD int report = keeper_start(cluster, mode, err);
    if (report >= 0 && await_server(cluster, report, err) == 0)
        return 0;
    cluster_kill(cluster, NULL);
    return -1;
}

int cluster_stop(const Cluster *cluster, Duration timeout, Error *err)
{
    AUTO_FD int keeper = cluster_process(cluster, "keeper", NULL);
    if (keeper < 0)
        return cluster_kill(cluster, err);
    /* Containers that outlived their server deserve their grace periods too. */
    g_auto(Error) ignored = { 0 };
    if (!cluster_pid(cluster, "server"))
        revive(cluster, &ignored);

    timeout = MIN(timeout, FOREVER - SHUTDOWN_MARGIN);
    AUTO_FD int server = control_connect(cluster, "server", NULL);
    if (server >= 0 && control_send(server, doc_build("{do:'stop', timeout:%ld}", timeout), NULL) == 0)
        wait_readable(keeper, timeout + SHUTDOWN_MARGIN, "pods to stop", NULL);
    return cluster_kill(cluster, err);
}

static int remove_files(void *data, Error *err)
{
    const Cluster *cluster = data;
    StrList names;
    if (image_store_forget(&(ImageStore){ cluster->home, cluster->name }, err) < 0 ||
        dir_list(AT_FDCWD, cluster->dir, &names, err) < 0)
        return -1;
    STR_EACH (name, names)
        if (!str_in(name, "transient", "options.json") && tree_remove(cluster->lock, name, err) < 0)
            return -1;
    /* Last, so that a command that is killed before this leaves a mark for the next. */
    if (tree_remove(cluster->lock, "options.json", err) < 0 ||
        tree_remove(cluster->lock, "transient", err) < 0)
        return -1;
    /* An `up` that is waiting for the lock has put nothing here yet. */
    return rmdir(cluster->dir) < 0 ? error_errno(err, "remove %s", cluster->dir) : 0;
}

int cluster_remove(Cluster *cluster, Error *err)
{
    if (cluster_claim(cluster, err) < 0 || cluster_kill(cluster, err) < 0)
        return -1;
    STR_EACH (path, doc_strings(cluster->options, "merged")) {
        g_auto(Error) cause = { 0 };
        if (kubeconfig_withdraw(cluster, path, &cause) < 0)
            log_warn("left the cluster's entries in a kubeconfig: %s", cause.message);
    }
    /* Only pods make files that belong to the user's other ids. */
    bool had_pods = file_exists(AT_FDCWD, cluster_path(cluster, "nodes"));
    return run_in_child(remove_files, cluster, had_pods, "files to be removed", err);
}
