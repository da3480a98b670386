/* Starting, stopping and removing a cluster. These block and may fork, so they come before any loop, and the
 * caller holds the cluster's lock. */
#pragma once

#include "cluster/home.h"

#define STOP_TIMEOUT (30 * SECOND)

typedef struct {
    bool attached;   /* the cluster ends when this process does */
    bool foreground; /* it logs to our standard error, and ends if its server does */
} StartMode;

/* Start a server, and a keeper unless there is one, and wait until the cluster is ready. */
int cluster_start(const Cluster *cluster, StartMode mode, Error *err);
/* Stop pods gracefully, for at most `timeout`, and then everything. Returns when all is gone. */
int cluster_stop(const Cluster *cluster, Duration timeout, Error *err);
/* Kill everything at once. Returns when all is gone. */
int cluster_kill(const Cluster *cluster, Error *err);
/* Kill it, and remove its files, its entries in kubeconfigs and its hold on images. */
int cluster_remove(Cluster *cluster, Error *err);

/* A pidfd for its "keeper" or "server"; REASON_NOT_FOUND if that does not run. */
int cluster_process(const Cluster *cluster, const char *role, Error *err);
