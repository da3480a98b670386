/* coracle delete */
#include "cli/cli.h"
#include "cluster/lifecycle.h"

static int delete_cluster(const Invocation *call, Error *err)
{
    g_auto(Cluster) cluster = CLUSTER_NONE;
    if (cluster_find(cli_cluster_name(call), OPEN_CHANGE, &cluster, err) < 0) {
        if (error_ignore(err, REASON_NOT_FOUND) < 0)
            return -1;
        cli_say("There is no cluster \"%s\" to delete.", cli_cluster_name(call));
        return 0;
    }
    if (cluster_remove(&cluster, err) < 0)
        return -1;
    cli_say("Cluster \"%s\" is deleted.", cluster.name);
    return 0;
}

const Command command_delete = {
    .name = "delete",
    .usage = "[NAME]",
    .summary = "kill a cluster at once, and remove it with its data",
    .details = "Its context leaves your kubeconfig. Shared images stay. Deleting what is not there succeeds.",
    .example = "coracle delete dev",
    .max_arguments = 1,
    .run = delete_cluster,
};
