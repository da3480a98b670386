/* The nodes that run in the server's process, and what the cluster's network offers them. */
#pragma once

#include "apiserver/apiserver.h"
#include "client/client.h"
#include "cluster/home.h"

typedef struct LocalNodes LocalNodes;

/* In a fiber, inside the cluster's network: start as many nodes as its options ask for, and return when all
 * are Ready. The arguments must outlive them. */
int local_nodes_start(const Cluster *cluster, ApiServer *api, Connection *connection, LocalNodes **ret,
                      Error *err);
/* In a fiber: stop all their pods, taking at most `timeout`. Takes NULL. */
void local_nodes_stop(LocalNodes *nodes, Duration timeout);

/* In a fiber: delete the Node objects of local nodes that the cluster once had and has no more. */
int local_nodes_retire(const Cluster *cluster, Connection *connection, Error *err);
