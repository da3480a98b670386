/* Gives each local node its name, directory and network, and starts and stops them. A node is known by its
 * number: from 1 to the option `nodes`, less those in `removedNodes`. A machine that has joined a cluster has
 * at most one, with the machine's name and number. */
#include "cluster/nodes.h"

#include "base/fs.h"
#include "client/informer.h"
#include "cluster/lifecycle.h"
#include "cluster/machines.h"
#include "network/dns.h"
#include "network/network.h"
#include "network/publish.h"
#include "node/endpoint.h"
#include "node/node.h"

typedef struct {
    int number;
    char *name, *dir;
    NodeConfig config;
    Node *node; /* NULL while it is stopped */
    NodeEndpoint *endpoint;
} LocalNode;

struct LocalNodes {
    LocalNodesConfig config;
    Client client;
    NodeConfig common;
    GPtrArray *items; /* of LocalNode */
    Duration stop_timeout;
    bool busy;
    Cond idle;
};

static const char *node_name(int number)
{
    return strf("node-%d", number);
}

static bool is_wanted(const Doc *options, int number)
{
    return number <= doc_int(options, "nodes") && !doc_contains(options, "removedNodes", node_name(number));
}

static NodeConfig common_config(const LocalNodesConfig *config)
{
    const Cluster *cluster = config->cluster;
    DocList wanted = doc_items(cluster->options, "mounts");
    NodeMount *mounts = scratch_new(NodeMount, wanted.len);
    FOR_EACH (mount, wanted)
        mounts[mount_index] =
            (NodeMount){ doc_str(mount, "source"), doc_str(mount, "target"), doc_bool(mount, "readOnly") };
    return (NodeConfig){
        .cgroups = cluster_path(cluster, "cgroups"),
        .client = { config->connection },
        .sources = config->sources,
        .images = { cluster->home, cluster->name },
        .mounts = mounts,
        .mount_count = wanted.len,
        .offline = doc_bool(cluster->options, "offline"),
        .grace = doc_int(cluster->options, "nodeGrace"),
    };
}

static LocalNode *add_item(LocalNodes *nodes, const char *name, int number)
{
    LocalNode *local = g_new(LocalNode, 1);
    *local =
        (LocalNode){ number, g_strdup(name),
                     g_strdup(cluster_path(nodes->config.cluster, str_cat("nodes/", name))), nodes->common };
    local->config.name = local->name;
    local->config.dir = local->dir;
    g_ptr_array_add(nodes->items, local);
    return local;
}

static void item_free(void *data)
{
    LocalNode *local = data;
    g_free(local->name);
    g_free(local->dir);
    g_free(local);
}

static int open_endpoint(LocalNodes *nodes, LocalNode *local, Error *err)
{
    const LocalNodesConfig *config = &nodes->config;
    g_auto(Credential) credential = { 0 };
    g_autoptr(SSL_CTX) own = NULL;
    CertificateSpec spec = { str_cat(NODE_USER_PREFIX, local->name),
                             .hosts = str_list_of(STRINGS(local_node_address(local->number))),
                             .server = true };
    if (config->issuer && (credential_issue(config->issuer, &spec, &credential, err) < 0 ||
                           tls_server_new(&credential, &own, err) < 0))
        return -1;
    return node_endpoint_open(local->node, own ? own : config->tls, config->ca_pem, &local->endpoint, err);
}

static int start_node(LocalNodes *nodes, LocalNode *local, Error *err)
{
    NodeConfig *config = &local->config;
    if (node_network_start(&config->client, cluster_path(nodes->config.cluster, "run"), local->name,
                           local->number, &config->network, err) < 0 ||
        node_start(config, &local->node, err) < 0)
        return -1;
    if (nodes->config.api)
        apiserver_set_local_node(nodes->config.api, local->name, node_serve, local->node);
    return nodes->config.ca_pem ? open_endpoint(nodes, local, err) : 0;
}

static void stop_node(LocalNodes *nodes, LocalNode *local, Duration timeout)
{
    if (nodes->config.api)
        apiserver_set_local_node(nodes->config.api, local->name, NULL, NULL);
    node_endpoint_close(TAKE(local->endpoint));
    node_stop(TAKE(local->node), timeout);
}

static int start_part(size_t index, void *data, Error *err)
{
    LocalNodes *nodes = data;
    if (index < nodes->items->len)
        return start_node(nodes, nodes->items->pdata[index], err);
    return dns_start(&nodes->client, !nodes->common.offline, err);
}

int local_nodes_start(const LocalNodesConfig *config, LocalNodes **ret, Error *err)
{
    const Doc *options = config->cluster->options, *machine = doc_get(options, "machine");
    LocalNodes *nodes = scratch_new(LocalNodes, 1);
    *nodes = (LocalNodes){ *config,
                           { config->connection, .manager = "coracle" },
                           common_config(config),
                           g_ptr_array_new_with_free_func(item_free) };
    if (machine && doc_int(options, "nodes"))
        add_item(nodes, doc_str(machine, "name"), (int)doc_int(machine, "number"));
    for (int number = 1; !machine && number <= doc_int(options, "nodes"); number++)
        if (is_wanted(options, number))
            add_item(nodes, node_name(number), number);
    if (fiber_parallel(nodes->items->len + 1, start_part, nodes, err) < 0)
        return -1;
    /* Last, so that their first rules have DNS, and `nft` does not compete with the start. */
    for (guint i = 0; i < nodes->items->len; i++)
        node_network_follow(((LocalNode *)nodes->items->pdata[i])->config.network);

    DOC_EACH (entry, options, "publish")
        if (publish_port(&nodes->client, doc_str(entry, "address"), (int)doc_int(entry, "port"),
                         (int)doc_int(entry, "nodePort"), err) < 0)
            return error_wrap(err, "--publish");
    *ret = nodes;
    return 0;
}

static void take_turn(LocalNodes *nodes)
{
    while (nodes->busy)
        cond_wait_firmly(&nodes->idle);
    nodes->busy = true;
}

static int stop_one(size_t index, void *data, Error *err)
{
    LocalNodes *nodes = data;
    stop_node(nodes, nodes->items->pdata[index], nodes->stop_timeout);
    return 0;
}

void local_nodes_stop(LocalNodes *nodes, Duration timeout)
{
    if (!nodes)
        return;
    take_turn(nodes); /* for good */
    nodes->stop_timeout = timeout;
    fiber_parallel(nodes->items->len, stop_one, nodes, NULL);
}

/* ---- Changes to a running cluster ---- */

/* Its address goes too, so that it is as silent as a machine without power. */
static void switch_off(LocalNodes *nodes, LocalNode *local, Duration timeout)
{
    stop_node(nodes, local, timeout);
    node_network_remove(TAKE(local->config.network));
}

static int switch_on(LocalNodes *nodes, LocalNode *local, Error *err)
{
    if (local->node)
        return 0;
    if (start_node(nodes, local, err) < 0) {
        switch_off(nodes, local, 0);
        return -1;
    }
    node_network_follow(local->config.network);
    return 0;
}

static int record(Cluster *cluster, int number, bool present, Error *err)
{
    int count = MAX((int)doc_int(cluster->options, "nodes"), number);
    DocList removed = { 0 };
    for (int other = 1; other <= count; other++)
        if (other == number ? !present : !is_wanted(cluster->options, other))
            doc_list_add(&removed, doc_of_str(node_name(other)));
    doc_set_int(&cluster->options, "nodes", count);
    doc_set_list(&cluster->options, "removedNodes", removed);
    return cluster_write_options(cluster, err);
}

static int add_node(LocalNodes *nodes, Cluster *cluster, const char **ret_name, Error *err)
{
    DocList machines;
    if (machines_get(&nodes->client, &machines, err) < 0)
        return -1;
    int number = 1;
    while (is_wanted(cluster->options, number))
        number++;
    if (number > NODE_MAX || machine_numbered(machines, number))
        return error_set(err, REASON_CONFLICT, "there is no address left for another node");
    *ret_name = node_name(number);
    LocalNode *local = add_item(nodes, *ret_name, number);
    if (switch_on(nodes, local, err) == 0 && record(cluster, number, true, err) == 0)
        return 0;
    switch_off(nodes, local, 0);
    g_ptr_array_remove(nodes->items, local);
    return -1;
}

/* Its directory stays, with the data of its volumes, in case it is asked for again. */
static int delete_object(const Client *client, int number, Error *err)
{
    const Doc *node;
    if (client_get(client, &res_nodes, NULL, node_name(number), &node, NULL) < 0 ||
        !doc_find(node, "status.addresses", "address", local_node_address(number)))
        return 0;
    return client_delete(client, &res_nodes, node, NULL, err);
}

static int remove_node(LocalNodes *nodes, Cluster *cluster, LocalNode *local, Error *err)
{
    int number = local->number;
    if (record(cluster, number, false, err) < 0)
        return -1;
    switch_off(nodes, local, STOP_TIMEOUT);
    g_ptr_array_remove(nodes->items, local);
    return delete_object(&nodes->client, number, err);
}

static int change_node(LocalNodes *nodes, const char *change, const char **name, Error *err)
{
    Cluster cluster = *nodes->config.cluster;
    if (cluster_read_options(&cluster, err) < 0)
        return -1;
    if (doc_has(cluster.options, "damaged"))
        return error_set(err, REASON_INTERNAL, "%s is damaged", doc_str(cluster.options, "damaged"));
    LocalNode *local = NULL;
    for (guint i = 0; i < nodes->items->len; i++)
        if (str_eq(((LocalNode *)nodes->items->pdata[i])->name, *name))
            local = nodes->items->pdata[i];
    if (!local && !str_eq(change, "add"))
        return error_set(err, REASON_NOT_FOUND, "cluster \"%s\" has no node %s on this machine", cluster.name,
                         str_quote(*name));
    if (str_eq(change, "start"))
        return switch_on(nodes, local, err);
    if (str_eq(change, "stop")) {
        switch_off(nodes, local, 0);
        return 0;
    }
    if (doc_has(cluster.options, "machine"))
        return error_set(err, REASON_CONFLICT,
                         "this machine joined the cluster with its node; to leave, run `coracle delete` here "
                         "and `coracle node remove` on another server");
    return str_eq(change, "add") ? add_node(nodes, &cluster, name, err)
                                 : remove_node(nodes, &cluster, local, err);
}

int local_nodes_change(LocalNodes *nodes, const char *change, const char **name, Error *err)
{
    if (!nodes)
        return error_set(
            err, REASON_CONFLICT,
            "the cluster was started with --nodes 0, and has no network; restart it with a node");
    take_turn(nodes);
    int result = change_node(nodes, change, name, err);
    nodes->busy = false;
    cond_broadcast(&nodes->idle);
    return result;
}

int local_nodes_retire(const Cluster *cluster, Connection *connection, Error *err)
{
    Client client = { connection, .manager = "coracle" };
    for (int number = 1; number <= doc_int(cluster->options, "nodes") ||
                         file_exists(AT_FDCWD, cluster_path(cluster, str_cat("nodes/", node_name(number))));
         number++)
        if (!is_wanted(cluster->options, number) && delete_object(&client, number, err) < 0)
            return -1;
    return 0;
}
