/* CORACLE_HOME, and the directory that each cluster has in it:
 *
 *     clusters/NAME/options.json     what `up` was told
 *                   keys.json, store.db, kubeconfig, port, server.log, nodes/
 *                   keeper.lock, server.lock    held while that process lives, which tells us its pid
 *                   keeper.sock, server.sock    see control.h
 *                   transient        marks a cluster that is being made or deleted, or is `run`'s
 *
 * Nothing here needs the loop, and whatever a killed command leaves behind is marked `transient`. */
#pragma once

#include "doc/doc.h"

/* The absolute path of CORACLE_HOME, made if it is missing, and cleared of what killed commands left. It may
 * fork, so call it before the loop is made. */
int home_open(const char **ret, Error *err);
/* The names of its clusters, sorted. */
int home_list(const char *home, StrList *ret, Error *err);

typedef struct {
    const char *home, *name, *dir;
    /* {nodes, offline, port, nodeGrace, publish: [{address, port, nodePort}], mounts: [{source, target,
     * readOnly}], kubeconfig, merged: [every kubeconfig that has had its entries], removedNodes, listen,
     * etcd}, and on a machine that joined {machine, worker}; NULL if it does not exist yet. */
    const Doc *options;
    int lock;  /* on the directory: one command at a time changes a cluster */
    int claim; /* on `transient`: keeps other commands from clearing it away */
} Cluster;

#define CLUSTER_NONE            \
    {                           \
        .lock = -1, .claim = -1 \
    }
void cluster_close(Cluster *cluster);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cluster, cluster_close)

typedef enum {
    OPEN_READ,      /* without the lock */
    OPEN_CHANGE,    /* wait for the lock */
    OPEN_CREATE,    /* the same; a missing cluster is made, claimed and without options */
    OPEN_ABANDONED, /* with the lock, and only if it is transient and nobody is at work on it */
} OpenMode;

/* A missing cluster is REASON_NOT_FOUND, and a bad name REASON_BAD_REQUEST. */
int cluster_open(const char *home, const char *name, OpenMode mode, Cluster *ret, Error *err);
/* home_open(), then cluster_open(). */
int cluster_find(const char *name, OpenMode mode, Cluster *ret, Error *err);
const char *cluster_path(const Cluster *cluster, const char *file);

/* Does it have namespaces and a network of its own? A control plane alone has none. */
bool cluster_has_network(const Cluster *cluster);

int cluster_read_options(Cluster *cluster, Error *err);
int cluster_write_options(const Cluster *cluster, Error *err);
/* Mark the cluster as transient, or for good as no longer so. */
int cluster_claim(Cluster *cluster, Error *err);
int cluster_keep(Cluster *cluster, Error *err);

/* The pid of the cluster's "keeper" or "server" as the caller sees it, 0 if it does not run, or -1 if it
 * runs where the caller cannot see it. */
pid_t cluster_pid(const Cluster *cluster, const char *role);
/* Be that process until exit. It must not call cluster_pid() for its own role, which would end that. */
int cluster_take_role(const Cluster *cluster, const char *role, Error *err);
/* The port that the API last had, or 0; and its URL, or "". */
int cluster_port(const Cluster *cluster);
const char *cluster_url(const Cluster *cluster);
