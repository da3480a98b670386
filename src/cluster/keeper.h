/* The keeper: process 1 of a cluster's namespaces, and the parent of its server. */
#pragma once

#include "cluster/lifecycle.h"

/* Fork a keeper, which forks a server. Returns a socket on which the outcome is reported, as by
 * control_reply(). Connecting to the keeper's own socket starts another server, and reports likewise. */
int keeper_start(const Cluster *cluster, StartMode mode, Error *err);
