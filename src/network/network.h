/* The cluster's network, all of it in namespaces of our own. It is routed, with no bridge:
 *
 *     the cluster's namespace: the server at 10.240.0.1, with the API and DNS
 *       └─ node N's namespace: 10.240.1.N, with the rules for Services, host ports and policies
 *            └─ a pod's namespace: 10.244.N.x
 *
 * Each namespace is pinned by a mount under one directory, so it outlives the server but not the keeper. */
#pragma once

#include "client/client.h"

#define POD_RANGE "10.244.0.0/16"
#define SERVICE_RANGE "10.96.0.0/16"
#define NODE_RANGE "10.240.0.0/16"
#define LOAD_BALANCER_RANGE "10.241.0.0/16"
#define SERVER_ADDRESS "10.240.0.1"
#define SERVER_PORT 6443
#define MACHINE_RANGE "10.240.2.0/24"    /* SERVER_ADDRESS as other machines see it; see overlay.h */
#define DNS_SERVER_ADDRESS "10.240.0.10" /* behind CLUSTER_DNS_ADDRESS */
#define OUTSIDE_ADDRESS "10.240.0.100"   /* whence connections to published ports come */
#define API_SERVICE_ADDRESS "10.96.0.1"
#define CLUSTER_DNS_ADDRESS "10.96.0.10"
#define CLUSTER_DOMAIN "cluster.local"
#define NODE_MAX 254

/* Move this thread, and those that it starts later, into the cluster's namespace, making it if need be.
 * `dir` is for the pins: an absolute path, on a file system that ends with the keeper. */
int cluster_network_enter(const char *dir, Error *err);
/* The path of that namespace's pin. */
const char *cluster_network_pin(const char *dir);

/* ---- A node ---- */

typedef struct NodeNetwork NodeNetwork;

/* In a fiber: make the network of node `number` (1 to NODE_MAX), or take over the one that an earlier
 * server left, with its pods. */
int node_network_start(const Client *client, const char *dir, const char *name, int number, NodeNetwork **ret,
                       Error *err);
/* From now on follow Services and policies through the client. Pods wait for this. */
void node_network_follow(NodeNetwork *network);
/* In a fiber. Leaves the namespaces and their rules as they are. */
void node_network_free(NodeNetwork *network);
/* The same, but the namespaces go too, so that nothing answers at their addresses. Takes NULL. */
void node_network_remove(NodeNetwork *network);
/* Is that the address of a node that runs on this machine? And the address of the first that does, or NULL.
 */
bool node_address_is_local(const char *address);
const char *first_node_address(void);
/* A TCP socket that listens on the node's address. */
int node_network_listen(NodeNetwork *network, int port, Error *err);

/* The address of node `number`, in scratch memory. */
const char *local_node_address(int number);

/* These last as long as the network. */
const char *node_network_address(const NodeNetwork *network);   /* "10.240.1.1" */
const char *node_network_pod_range(const NodeNetwork *network); /* "10.244.1.0/24" */
const char *node_network_namespace(const NodeNetwork *network); /* the path of its pin */

/* ---- Its pods ---- */

/* In scratch memory. */
typedef struct {
    const char *address;
    const char *namespace_path; /* for the OCI runtime */
} PodNetwork;

/* In a fiber: give the pod a namespace with `lo` and `eth0`, or find the one that it has. On return its host
 * ports are open and its policies hold. A hostNetwork pod gets the node's namespace and address. */
int pod_network_ensure(NodeNetwork *network, const Doc *pod, PodNetwork *ret, Error *err);
/* Only find; a hostNetwork pod is not found. Does not wait. */
bool pod_network_find(NodeNetwork *network, const char *uid, PodNetwork *ret);
/* The uids of the pods that have a namespace, to release those that went while no server ran. */
StrList pod_network_list(NodeNetwork *network);
/* Give up its address and host ports, if it has any. Returns at once; the namespace goes later. */
void pod_network_release(NodeNetwork *network, const char *uid);

/* In a fiber: connect by TCP to a dotted `address`, and return the socket, which is non-blocking. With a
 * NULL `uid` it dials from the node, as probes and hooks do. Otherwise it dials from inside that pod (from
 * the node, if the pod has no namespace), where "127.0.0.1" is what port-forward wants. */
int node_network_dial(NodeNetwork *network, const char *uid, const char *address, int port, Duration timeout,
                      Error *err);
