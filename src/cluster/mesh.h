/* Keeps this machine connected to the cluster's others. */
#pragma once

#include "client/client.h"
#include "cluster/home.h"

/* In a fiber, inside the cluster's network, for the life of the process. A server passes its `url`, which is
 * entered in the table of machines; a worker passes NULL. */
int mesh_start(const Cluster *cluster, const Client *client, const char *ca_pem, const char *url, Error *err);
