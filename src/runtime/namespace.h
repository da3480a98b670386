/* Namespaces that belong to a pod rather than to one of its containers. */
#pragma once

#include "base/base.h"

/* Are we root only within a user namespace? */
bool in_user_namespace(void);

/* Make an IPC namespace, and keep it alive as a mount at `path`. */
int ipc_namespace_make(const char *path, Error *err);
