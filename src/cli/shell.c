/* coracle shell. The program joins the server's network namespace and nothing else: it keeps the user's files
 * and processes, so a debugger works, and only /etc/resolv.conf is covered, in a mount namespace of its own.
 */
#include "base/fs.h"
#include "cli/cli.h"
#include "cli/program.h"
#include "cluster/lifecycle.h"
#include "network/network.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>

#define RESOLV_CONF                                                                     \
    "nameserver " DNS_SERVER_ADDRESS "\n"                                               \
    "search default.svc." CLUSTER_DOMAIN " svc." CLUSTER_DOMAIN " " CLUSTER_DOMAIN "\n" \
    "options ndots:5\n"

static int shell(const Invocation *call, Error *err)
{
    g_auto(Cluster) cluster = CLUSTER_NONE;
    if (cluster_find(cli_cluster_name(call), OPEN_READ, &cluster, err) < 0)
        return -1;
    AUTO_FD int server = cluster_process(&cluster, "server", err);
    if (server < 0)
        return -1;
    if (!cluster_has_network(&cluster))
        return error_set(err, REASON_CONFLICT, "cluster \"%s\" has no nodes, and so no network",
                         cluster.name);

    const char *resolv_conf = cluster_path(&cluster, "resolv.conf");
    if (!file_exists(AT_FDCWD, resolv_conf) &&
        file_replace(AT_FDCWD, resolv_conf, bytes_of(RESOLV_CONF), 0644, true, err) < 0)
        return -1;
    if (setns(server, CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) < 0)
        return error_errno(err, "enter the cluster's network");
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount(resolv_conf, "/etc/resolv.conf", NULL, MS_BIND, NULL) < 0)
        return error_errno(err, "cover /etc/resolv.conf for the program");
    program_become(&cluster, call->program.len ? call->program
                                               : str_list_of(STRINGS(str_or(getenv("SHELL"), "/bin/sh"))));
}

const Command command_shell = {
    .name = "shell",
    .usage = "[NAME] [-- COMMAND [ARGUMENT]...]",
    .summary = "run a command on the cluster's network, with its DNS",
    .details =
        "Pods, Services and nodes are reachable by address and by name, and KUBECONFIG is set. Your files are\n"
        "as they are. The default command is your shell.",
    .example = "coracle shell -- curl http://web.default",
    .max_arguments = 1,
    .runs_program = true,
    .run = shell,
};
