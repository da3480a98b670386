/* A node: what Kubernetes calls the kubelet. It registers itself, runs the pods that are bound to it, and
 * reports on them. It sees the cluster only through its client and keeps nothing global, so a process may
 * hold many, or one whose API server is on another machine.
 *
 * It runs in the cluster's mount and PID namespaces, where /proc is theirs. Containers outlive the process:
 * a node that starts on the same directory in the same namespaces adopts them. */
#pragma once

#include "client/client.h"
#include "image/image.h"
#include "net/http.h"

typedef struct Node Node;
typedef struct NodeNetwork NodeNetwork;

/* A real folder that hostPath volumes see. */
typedef struct {
    const char *source; /* on the machine; absolute */
    const char *target; /* on the node; absolute */
    bool read_only;
} NodeMount;

/* What it points to must outlive the node. */
typedef struct {
    const char *name;
    const char *dir;     /* absolute; made if missing, and all its own */
    const char *cgroups; /* the record that cgroup_tree_make() wrote */
    Client client;
    /* For a node that may read only what its pods use: a second connection, on which it follows each such
     * object by itself. With NULL it follows them all through `client`. */
    Connection *sources;
    ImageStore images;
    NodeNetwork *network;
    const NodeMount *mounts;
    size_t mount_count;
    bool offline;   /* pull no images */
    Duration grace; /* how long the cluster lets it be silent; 0: the usual time */
} NodeConfig;

/* In a fiber. Returns once the Node object is Ready. A missing program or kernel feature is an error that
 * names it and the fix. */
int node_start(const NodeConfig *config, Node **ret, Error *err);

/* In a fiber, while the API is still served. Stop all pods at once, each with its grace period but at most
 * `timeout`, and free the node. The pods stay in the API, and run again when the node next starts. With a
 * timeout of 0 it is as if the machine had lost power: they are killed, and the API hears nothing. */
void node_stop(Node *node, Duration timeout);

/* The HttpHandler of the kubelet's API; its data is the node. The caller has authorised the request.
 *
 *     /containerLogs/NS/POD/CONTAINER ?follow previous timestamps tailLines limitBytes sinceSeconds sinceTime
 *     /exec/NS/POD/CONTAINER          ?command input output error tty
 *     /attach/NS/POD/CONTAINER        ?input output error tty
 *     /portForward/NS/POD
 *     /pods  /healthz  /stats/summary  /metrics/resource */
void node_serve(HttpExchange *exchange, void *node);
