/* coracle token and coracle join. */
#include "cluster/join.h"

#include "base/fs.h"
#include "cli/up.h"
#include "cluster/control.h"
#include "cluster/join_token.h"
#include "net/socket.h"
#include "net/url.h"

#include <stdio.h>

#define TOKEN_LIFETIME HOUR
#define MAX_TOKEN_LIFETIME (30 * 24 * HOUR)

static int token(const Invocation *call, Error *err)
{
    Duration lifetime = TOKEN_LIFETIME;
    if (cli_duration(call, "ttl", &lifetime, err) < 0)
        return -1;
    if (lifetime > MAX_TOKEN_LIFETIME)
        return error_set(err, REASON_BAD_REQUEST, "--ttl can be at most %s",
                         duration_human(MAX_TOKEN_LIFETIME));
    g_auto(Cluster) cluster = CLUSTER_NONE;
    const Doc *reply, *message = doc_build("{do:'token', lifetime:%ld, server:%p}", lifetime,
                                           doc_of_bool(cli_flag(call, "server")));
    if (cluster_find(cli_cluster_name(call), OPEN_READ, &cluster, err) < 0 ||
        control_ask(&cluster, message, "the server", &reply, err) < 0)
        return -1;
    puts(doc_str(reply, "token"));
    return 0;
}

static int read_token(const char *path, const char **ret, Error *err)
{
    Bytes text;
    if (!path)
        return error_set(err, REASON_BAD_REQUEST,
                         "--token-file is needed; on a server, `coracle token` prints a token");
    if ((str_eq(path, "-") ? fd_read_all(STDIN_FILENO, 64 * KIB, &text, err)
                           : file_read(AT_FDCWD, path, 64 * KIB, &text, err)) < 0)
        return error_set(err, REASON_BAD_REQUEST, "--token-file: %s", err->message);
    *ret = str_lower(str_trim(str_or(str_after(text.data, UTF8_BOM), text.data)));
    return join_token_parse(*ret, &(JoinToken){ 0 }, err) < 0 ? error_wrap(err, "--token-file %s", path) : 0;
}

static int read_request(const Invocation *call, Join *ret, Error *err)
{
    Url url;
    const Doc *options;
    if (url_parse(call->arguments.items[0], &url, NULL) < 0 || !url.tls || !str_eq(url.target, "/"))
        return error_set(err, REASON_BAD_REQUEST,
                         "join wants a server's URL, such as https://192.0.2.1:6443, not %s",
                         str_quote(call->arguments.items[0]));
    ret->url = str_cat("https://", host_port_join(url.host, url.port));
    ret->name = str_or(cli_value(call, "name"), str_lower(g_get_host_name()));
    ret->server = cli_flag(call, "server");
    if (read_token(cli_value(call, "token-file"), &ret->token, err) < 0 ||
        join_check_name(ret->name, err) < 0 || up_options_parse(call, &options, err) < 0)
        return -1;
    if (doc_int_or(options, "nodes", 1) > 1 || (!ret->server && !doc_int_or(options, "nodes", 1)))
        return error_set(err, REASON_BAD_REQUEST,
                         "a machine joins with one node, or with --server also with --nodes 0");
    return geteuid() == 0 ? 0 : error_set(err, REASON_FORBIDDEN, "joining a cluster needs root");
}

/* The place is kept even if the start that follows fails, so that `up` can try again. */
static int take_place(const char *name, Join *request, Error *err)
{
    g_auto(Cluster) cluster = CLUSTER_NONE;
    if (cluster_find(name, OPEN_CREATE, &cluster, err) < 0)
        return -1;
    if (cluster.options)
        return error_set(
            err, REASON_CONFLICT,
            "there is already a cluster \"%s\" here; start it with `coracle up %s`, or choose another --cluster",
            name, name);
    request->cluster = &cluster;
    int result = run_in_child(join_cluster, request, false, "the server", err);
    request->cluster = NULL;
    if (result == 0)
        return cluster_read_options(&cluster, err) < 0 ? -1 : cluster_keep(&cluster, err);
    g_auto(Error) ignored = { 0 };
    cluster_remove(&cluster, &ignored);
    return -1;
}

static int join(const Invocation *call, Error *err)
{
    const char *name = str_or(cli_value(call, "cluster"), "default");
    Join request = { 0 };
    if (read_request(call, &request, err) < 0)
        return -1;
    interrupts_catch();
    if (take_place(name, &request, err) < 0)
        return -1;
    g_auto(Cluster) cluster = CLUSTER_NONE;
    if (bring_up(call, name, false, &cluster, err) < 0)
        return error_wrap(err, "joined, but did not start (`coracle up %s` tries again)", name);
    cli_say("This machine has joined %s as %s; here the cluster is called \"%s\".", request.url, request.name,
            name);
    return 0;
}

const Command command_token = {
    .name = "token",
    .usage = "[NAME] [--ttl 1h] [--server]",
    .summary = "print a token with which other machines can join",
    .details =
        "The cluster must have been started with --listen. Until it expires, a token admits any number.",
    .example = "coracle token > token",
    .options =
        (const Option[]){
            { "ttl", 0, "DURATION", "how long it is good for (default 1h)" },
            { "server", 0, NULL, "also admit servers, which get the cluster's keys" },
            { 0 },
        },
    .max_arguments = 1,
    .run = token,
};

const Command command_join = {
    .name = "join",
    .usage = "URL --token-file FILE [--server]",
    .summary = "make this machine a node of a cluster elsewhere",
    .details = "It needs root. Afterwards `down`, `up`, `logs` and `delete` work here as on any cluster.",
    .example = "coracle join https://192.0.2.1:6443 --token-file token",
    .options =
        (const Option[]){
            { "token-file", 0, "FILE", "what `coracle token` printed; - is standard input" },
            { "name", 0, "NODE", "the node's name (default: the machine's)" },
            { "cluster", 0, "NAME", "what the cluster is called here (default \"default\")" },
            { "server", 0, NULL, "also serve the API; the cluster must use etcd" },
            { "nodes", 0, "0|1", "with --server, 0 runs no pods here" },
            { "port", 0, "PORT", "with --server, the API's port (default 6443)" },
            { "kubeconfig", 0, "FILE", "with --server, write the cluster's context to this file only" },
            { "offline", 0, NULL, "no image pulls and no pod egress" },
            { "publish", 0, "[ADDR:]PORT:NODEPORT", "reach a NodePort or hostPort from outside" },
            { "mount", 0, "DIR:NODEPATH[:ro]", "show a real folder to hostPath volumes" },
            { 0 },
        },
    .min_arguments = 1,
    .max_arguments = 1,
    .run = join,
};
