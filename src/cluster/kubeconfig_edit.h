/* Writing kubeconfigs: the cluster's own, and its entries in the user's. All three entries (cluster, user and
 * context) are named coracle-NAME. */
#pragma once

#include "cluster/home.h"
#include "cluster/keys.h"

/* For the server: record the port, and write `kubeconfig` in the cluster's directory. */
int kubeconfig_write_own(const Cluster *cluster, int port, const Keys *keys, Error *err);

/* The absolute path of the file that kubectl would add to: the first in KUBECONFIG that exists, or else the
 * last; without KUBECONFIG, ~/.kube/config. */
const char *kubeconfig_default_path(void);
/* Add or replace the cluster's entries in a file, which is made if missing, and select its context. A file
 * that is no kubeconfig is left alone, with REASON_BAD_REQUEST. */
int kubeconfig_merge(const Cluster *cluster, const char *path, Error *err);
/* Remove them again, unless they have since become another cluster's. */
int kubeconfig_withdraw(const Cluster *cluster, const char *path, Error *err);
