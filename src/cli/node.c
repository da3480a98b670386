/* coracle node add, stop, start and remove. The server does the work. */
#include "cli/cli.h"
#include "cluster/control.h"

#include <stdio.h>

static int change_node(const Invocation *call, Error *err)
{
    const char *change = str_after(call->command->name, "node ");
    bool adding = str_eq(change, "add");
    StrList words = call->arguments;
    const char *node = adding ? NULL : words.items[0];
    const char *name = words.len == call->command->max_arguments ? words.items[words.len - 1] : "default";

    g_auto(Cluster) cluster = CLUSTER_NONE;
    const Doc *reply;
    interrupts_catch();
    if (cluster_find(name, OPEN_CHANGE, &cluster, err) < 0 ||
        control_ask(&cluster, doc_build("{do:'node', change:%s, node:%s}", change, node), "the node", &reply,
                    err) < 0)
        return -1;
    if (adding)
        puts(doc_str(reply, "node"));
    return 0;
}

const Command command_node_add = {
    .name = "node add",
    .usage = "[NAME]",
    .summary = "add a node to a running cluster, and print its name when it is Ready",
    .example = "coracle node add dev",
    .max_arguments = 1,
    .run = change_node,
};

const Command command_node_stop = {
    .name = "node stop",
    .usage = "NODE [NAME]",
    .summary = "cut a node's power: its pods die, and the cluster is not told",
    .details =
        "After --node-grace the node is NotReady and tainted, and its endpoints are dropped. Its pods are\n"
        "evicted when their tolerations run out.",
    .example = "coracle up --nodes 3 --node-grace 15s\ncoracle node stop node-2",
    .min_arguments = 1,
    .max_arguments = 2,
    .run = change_node,
};

const Command command_node_start = {
    .name = "node start",
    .usage = "NODE [NAME]",
    .summary = "start a stopped node",
    .example = "coracle node start node-2",
    .min_arguments = 1,
    .max_arguments = 2,
    .run = change_node,
};

const Command command_node_remove = {
    .name = "node remove",
    .usage = "NODE [NAME]",
    .summary = "stop a node's pods and take it out of the cluster",
    .details =
        "The data of its volumes stays, for a later node of that name. A machine that joined is cut off:\n"
        "its certificate and its packets are refused from then on.",
    .example = "coracle node remove node-2",
    .min_arguments = 1,
    .max_arguments = 2,
    .run = change_node,
};
