/* Gives each local node its name, directory and network, and starts and stops them side by side. */
#include "cluster/nodes.h"

#include "base/fs.h"
#include "network/dns.h"
#include "network/network.h"
#include "network/publish.h"
#include "node/node.h"

typedef struct {
    NodeConfig config;
    Node *node;
} LocalNode;

struct LocalNodes {
    const Cluster *cluster;
    ApiServer *api;
    Duration stop_timeout;
    size_t count;
    LocalNode items[];
};

static const char *node_name(size_t index)
{
    return strf("node-%zu", index + 1);
}

static NodeConfig node_config(const Cluster *cluster, Connection *connection, size_t index)
{
    DocList wanted = doc_items(cluster->options, "mounts");
    NodeMount *mounts = scratch_new(NodeMount, wanted.len);
    FOR_EACH (mount, wanted)
        mounts[mount_index] =
            (NodeMount){ doc_str(mount, "source"), doc_str(mount, "target"), doc_bool(mount, "readOnly") };

    const char *name = node_name(index);
    return (NodeConfig){
        .name = name,
        .dir = cluster_path(cluster, str_cat("nodes/", name)),
        .cgroups = cluster_path(cluster, "cgroups"),
        .client = { connection, .manager = "kubelet", .component = "kubelet", .host = name },
        .images = { cluster->home, cluster->name },
        .mounts = mounts,
        .mount_count = wanted.len,
        .offline = doc_bool(cluster->options, "offline"),
    };
}

static int start_node(LocalNodes *nodes, size_t index, Error *err)
{
    LocalNode *local = &nodes->items[index];
    NodeConfig *config = &local->config;
    if (node_network_start(&config->client, cluster_path(nodes->cluster, "run"), config->name, (int)index + 1,
                           &config->network, err) < 0 ||
        node_start(config, &local->node, err) < 0)
        return -1;
    apiserver_set_local_node(nodes->api, config->name, node_serve, local->node);
    return 0;
}

static int start_part(size_t index, void *data, Error *err)
{
    LocalNodes *nodes = data;
    if (index < nodes->count)
        return start_node(nodes, index, err);
    Client client = { nodes->items[0].config.client.connection, .manager = "coracle" };
    return dns_start(&client, !doc_bool(nodes->cluster->options, "offline"), err);
}

int local_nodes_start(const Cluster *cluster, ApiServer *api, Connection *connection, LocalNodes **ret,
                      Error *err)
{
    size_t count = (size_t)doc_int(cluster->options, "nodes");
    LocalNodes *nodes = scratch_zeroed(1, sizeof(LocalNodes) + count * sizeof(LocalNode));
    *nodes = (LocalNodes){ cluster, api, .count = count };
    for (size_t i = 0; i < count; i++)
        nodes->items[i].config = node_config(cluster, connection, i);
    if (fiber_parallel(count + 1, start_part, nodes, err) < 0)
        return -1;
    /* Last, so that their first rules have DNS, and `nft` does not compete with the start. */
    for (size_t i = 0; i < count; i++)
        node_network_follow(nodes->items[i].config.network);

    DOC_EACH (entry, cluster->options, "publish")
        if (publish_port(&nodes->items[0].config.client, doc_str(entry, "address"),
                         (int)doc_int(entry, "port"), (int)doc_int(entry, "nodePort"), err) < 0)
            return error_wrap(err, "--publish");
    *ret = nodes;
    return 0;
}

static int stop_one(size_t index, void *data, Error *err)
{
    LocalNodes *nodes = data;
    LocalNode *local = &nodes->items[index];
    apiserver_set_local_node(nodes->api, local->config.name, NULL, NULL);
    node_stop(TAKE(local->node), nodes->stop_timeout);
    return 0;
}

void local_nodes_stop(LocalNodes *nodes, Duration timeout)
{
    if (!nodes)
        return;
    nodes->stop_timeout = timeout;
    fiber_parallel(nodes->count, stop_one, nodes, NULL);
}

int local_nodes_retire(const Cluster *cluster, Connection *connection, Error *err)
{
    Client client = { connection, .manager = "coracle" };
    /* Their directories stay, with the data of their volumes, in case they are asked for again. */
    for (size_t i = (size_t)doc_int(cluster->options, "nodes");
         file_exists(AT_FDCWD, cluster_path(cluster, str_cat("nodes/", node_name(i)))); i++) {
        const Doc *node;
        if (client_get(&client, &res_nodes, NULL, node_name(i), &node, NULL) == 0 &&
            doc_find(node, "status.addresses", "address", local_node_address((int)i + 1)) &&
            client_delete(&client, &res_nodes, node, NULL, err) < 0)
            return -1;
    }
    return 0;
}
