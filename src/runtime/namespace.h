/* Namespaces that belong to a pod rather than to one of its containers. */
#pragma once

#include "base/base.h"

/* Are we root only within a user namespace? */
bool in_user_namespace(void);

/* These two move the calling thread for a moment, so run them through fiber_offload(). */

/* Make an IPC namespace, and keep it alive as a mount at `path`. */
int ipc_namespace_make(const char *path, Error *err);
/* A non-blocking TCP socket of this address family in the network namespace at `path`. */
int socket_in_namespace(const char *path, int family, Error *err);
