/* The nodes that run in this process, and what the cluster's network offers them. */
#pragma once

#include "apiserver/apiserver.h"
#include "client/client.h"
#include "cluster/home.h"
#include "net/tls.h"

typedef struct LocalNodes LocalNodes;

/* What it points to must outlive the nodes. */
typedef struct {
    const Cluster *cluster;
    ApiServer *api; /* NULL on a worker */
    Connection *connection;
    Connection *sources; /* on a worker; see NodeConfig */
    /* To serve the kubelet's API to other machines: whom to trust, and either a CA that certifies each node
     * or the one node's own context. */
    const char *ca_pem;
    const Credential *issuer;
    SSL_CTX *tls;
} LocalNodesConfig;

/* In a fiber, inside the cluster's network: start the nodes that its options ask for, and return when all are
 * Ready. */
int local_nodes_start(const LocalNodesConfig *config, LocalNodes **ret, Error *err);
/* In a fiber: stop all their pods, taking at most `timeout`. Takes NULL. */
void local_nodes_stop(LocalNodes *nodes, Duration timeout);

/* In a fiber: "add" a node, whose name is returned; or "stop", "start" or "remove" the one called *name. A
 * name that no local node has is REASON_NOT_FOUND. Adding and removing are recorded in the cluster's options.
 */
int local_nodes_change(LocalNodes *nodes, const char *change, const char **name, Error *err);

/* In a fiber: delete the Node objects of local nodes that the cluster once had and has no more. */
int local_nodes_retire(const Cluster *cluster, Connection *connection, Error *err);
