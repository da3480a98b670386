/* Mounts in the cluster's mount namespace. These block briefly, and may run off the loop. Each makes its
 * target if that is missing. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

/* What comes before the last slash. */
const char *path_parent(const char *path);
/* A short name for what a descriptor has open, which no link or rename can redirect. */
const char *path_of_fd(int fd);
/* Make a directory and its parents, and give it exactly this mode, whatever the umask. */
int dir_make_exact(const char *path, mode_t mode, Error *err);

bool is_mount_point(const char *path);

/* `size` is in bytes, or 0 for half of the machine's memory. */
int mount_tmpfs(const char *target, mode_t mode, int64_t size, Error *err);
/* Show the file or tree that `source` has open, with the mounts below it. */
int mount_bind(int source, const char *target, Error *err);
/* The same onto what `target` has open. */
int mount_bind_at(int source, int target, bool read_only, Error *err);
/* Let mounts that are made below it later pass between its copies. */
int mount_make_shared(const char *target, Error *err);
/* A writable tree over image layers, topmost first. Changes go into the empty or missing directory
 * `changes`, and are never synced, since they do not outlive the mount. */
int mount_layers(StrList layers, const char *changes, const char *target, Error *err);

/* Detach whatever is mounted at `target`, with all below it, and leave its copies alone. */
void mount_remove(const char *target);
