/* `up --publish`: ports on the machine that lead into the cluster. */
#pragma once

#include "client/client.h"

/* In a fiber: from now on pass TCP connections to ADDRESS:PORT on the machine to `node_port`, on the node of
 * the pod that has it as a host port, or else on the first node. */
int publish_port(const Client *client, const char *address, int port, int node_port, Error *err);
