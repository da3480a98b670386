/* The way out of the cluster's network. */
#pragma once

#include "base/base.h"

/* Open it, for the life of the process. `dir` is that of cluster_network_enter(). If it cannot be opened, the
 * log says why, and the cluster is otherwise whole. */
void egress_start(const char *dir);
