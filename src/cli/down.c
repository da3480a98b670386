/* coracle down */
#include "cli/cli.h"
#include "cluster/control.h"
#include "cluster/lifecycle.h"

static int down(const Invocation *call, Error *err)
{
    Duration timeout = STOP_TIMEOUT;
    g_auto(Cluster) cluster = CLUSTER_NONE;
    interrupts_catch();
    if (cli_duration(call, "timeout", &timeout, err) < 0 ||
        cluster_find(cli_cluster_name(call), OPEN_CHANGE, &cluster, err) < 0 ||
        cluster_stop(&cluster, timeout, err) < 0)
        return -1;
    cli_say("Cluster \"%s\" is stopped.", cluster.name);
    return 0;
}

const Command command_down = {
    .name = "down",
    .usage = "[NAME] [--timeout 30s]",
    .summary = "stop a cluster and its pods, and keep its data",
    .details = "Pods stop together, each with its grace period. `coracle up` brings everything back.",
    .example = "coracle down dev --timeout 5s",
    .options =
        (const Option[]){
            { "timeout", 0, "DURATION", "kill the pods that still run after this long (default 30s)" },
            { 0 },
        },
    .max_arguments = 1,
    .run = down,
};
