/* The kubelet's API over HTTPS, on the node's address, for API servers on other machines. */
#pragma once

#include "net/tls.h"
#include "node/node.h"

typedef struct NodeEndpoint NodeEndpoint;

/* Users are known by a certificate from `ca_pem`, which must outlive the endpoint, or by a token. What they
 * may do is what the API server allows them on nodes/proxy, nodes/stats and nodes/metrics. */
int node_endpoint_open(Node *node, SSL_CTX *tls, const char *ca_pem, NodeEndpoint **ret, Error *err);
/* In a fiber, before node_stop(). Takes NULL. */
void node_endpoint_close(NodeEndpoint *endpoint);
