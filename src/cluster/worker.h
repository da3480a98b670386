/* A machine that has joined a cluster with a node and no API server. */
#pragma once

#include "cluster/nodes.h"

/* {ca, certificate, key, servers: [URL]}, kept as identity.json in the cluster's directory. */
int worker_identity_write(const Cluster *cluster, const Doc *identity, Error *err);

/* In the server process's first fiber: enter the cluster's network and start the node. */
int worker_start(const Cluster *cluster, LocalNodes **ret, Error *err);
