/* coracle save */
#include "cli/cli.h"
#include "cluster/control.h"
#include "cluster/saved.h"

static int save(const Invocation *call, Error *err)
{
    const char *path = cli_value(call, "output");
    if (!path || str_eq(path, "-"))
        return error_set(err, REASON_BAD_REQUEST,
                         "name a file to write, as in `coracle save -o dev.coracle`");
    g_auto(Cluster) cluster = CLUSTER_NONE;
    interrupts_catch();
    if (cluster_find(cli_cluster_name(call), OPEN_CHANGE, &cluster, err) < 0 ||
        cluster_save(&cluster, path, err) < 0)
        return -1;
    cli_say("Saved cluster \"%s\"; start a copy with `coracle up NAME --from %s`.", cluster.name, path);
    return 0;
}

const Command command_save = {
    .name = "save",
    .usage = "[NAME] -o FILE",
    .summary = "write a cluster's objects, keys and volumes to a file",
    .details =
        "A running cluster is paused while it is copied. `up --from` and `run --from` start independent\n"
        "copies. The file holds the cluster's keys and Secrets, and names its images without holding them.",
    .example = "coracle save dev -o prepared.coracle\ncoracle run --from prepared.coracle -- go test ./e2e",
    .options =
        (const Option[]){ { "output", 'o', "FILE", "the file to write, readable only by you" }, { 0 } },
    .max_arguments = 1,
    .run = save,
};
