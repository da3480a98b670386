/* coracle list */
#include "cli/cli.h"
#include "cluster/home.h"
#include "doc/json.h"

#include <stdio.h>

static const Doc *describe(const Cluster *cluster)
{
    pid_t pid = cluster_pid(cluster, "server");
    return doc_build("{name:%s, state:%s, pid:%d, server:%s, nodes:%ld}", cluster->name,
                     pid ? "running" : "stopped", MAX(pid, 0), cluster_url(cluster),
                     doc_int(cluster->options, "nodes") - (int64_t)doc_len(cluster->options, "removedNodes"));
}

static void print_table(DocList clusters)
{
    DocList rows = { 0 };
    doc_list_add(&rows, doc_build("['NAME', 'STATE', 'NODES', 'PID', 'SERVER']"));
    FOR_EACH (cluster, clusters) {
        int64_t pid = doc_int(cluster, "pid");
        doc_list_add(&rows,
                     doc_build("[%s, %s, %s, %s, %s]", doc_str(cluster, "name"), doc_str(cluster, "state"),
                               str_from_int(doc_int(cluster, "nodes")), pid ? str_from_int(pid) : "-",
                               str_or(doc_str(cluster, "server"), "-")));
    }
    cli_table(rows);
}

static int list(const Invocation *call, Error *err)
{
    const char *format = cli_value(call, "output"), *home = NULL;
    if (format && !str_eq(format, "json"))
        return error_set(err, REASON_BAD_REQUEST, "--output can only be json, not %s", str_quote(format));
    StrList names;
    if (home_open(&home, err) < 0 || home_list(home, &names, err) < 0)
        return -1;
    DocList clusters = { 0 };
    STR_EACH (name, names) {
        g_auto(Cluster) cluster = CLUSTER_NONE;
        if (cluster_open(home, name, OPEN_READ, &cluster, NULL) == 0) /* or it has just been deleted */
            doc_list_add(&clusters, describe(&cluster));
    }

    if (format) {
        GString *text = scratch_buffer();
        json_write_pretty(text, doc_of_list(clusters));
        puts(str_trim(text->str));
    } else if (clusters.len) {
        print_table(clusters);
    } else {
        cli_say("There are no clusters; `coracle up` makes one.");
    }
    return 0;
}

const Command command_list = {
    .name = "list",
    .usage = "[-o json]",
    .summary = "list the clusters",
    .example = "coracle list -o json",
    .options =
        (const Option[]){ { "output", 'o', "json", "print name, state, pid, server and nodes as JSON" },
                          { 0 } },
    .run = list,
};
