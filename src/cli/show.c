/* coracle kubeconfig and coracle logs, which each print a file of the cluster's. */
#include "base/fs.h"
#include "cli/cli.h"
#include "cluster/home.h"

static int show(const Invocation *call, const char *file, Error *err)
{
    g_auto(Cluster) cluster = CLUSTER_NONE;
    if (cluster_find(cli_cluster_name(call), OPEN_READ, &cluster, err) < 0)
        return -1;
    Bytes text;
    if (file_read(AT_FDCWD, cluster_path(&cluster, file), 1024 * MIB, &text, err) < 0)
        return -1;
    return fd_write_all(STDOUT_FILENO, text, err);
}

static int kubeconfig(const Invocation *call, Error *err)
{
    return show(call, "kubeconfig", err);
}

static int logs(const Invocation *call, Error *err)
{
    return show(call, "server.log", err);
}

const Command command_kubeconfig = {
    .name = "kubeconfig",
    .usage = "[NAME]",
    .summary = "print an administrator's kubeconfig for a cluster",
    .example = "coracle kubeconfig dev > dev.kubeconfig",
    .max_arguments = 1,
    .run = kubeconfig,
};

const Command command_logs = {
    .name = "logs",
    .usage = "[NAME]",
    .summary = "print the log of a cluster's server",
    .details = "For a container's log, use `kubectl logs`. A cluster started with CORACLE_DEBUG=1 logs more.",
    .example = "coracle logs dev | tail",
    .max_arguments = 1,
    .run = logs,
};
