/* Where a cluster keeps its objects: in store.db, or in the etcd of its option {urls, ca, certificate, key},
 * of which the last three are paths. */
#pragma once

#include "cluster/home.h"
#include "store/store.h"

/* In a fiber. A cluster that has a store.db and is given etcd moves there. */
int state_open(const Cluster *cluster, Store **ret, Error *err);
/* Fails if the store holds a cluster with another CA. */
int state_check_owner(Store *store, const char *ca_pem, Error *err);

/* The option `etcd` with the files' text in place of their paths, for a server that joins; and the way back,
 * which puts the files in the cluster's directory and sets the option. */
int etcd_files_read(const Cluster *cluster, const Doc **ret, Error *err);
int etcd_files_write(Cluster *cluster, const Doc *etcd, Error *err);
