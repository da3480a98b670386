/* Files. `dir` is a directory descriptor or AT_FDCWD. These block, so large jobs go through fiber_offload. */
#pragma once

#include "base/base.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Read to the end, into scratch memory and followed by a NUL. More than `max` bytes is REASON_TOO_LARGE;
 * a missing file is REASON_NOT_FOUND. */
int fd_read_all(int fd, size_t max, Bytes *ret, Error *err);
int file_read(int dir, const char *path, size_t max, Bytes *ret, Error *err);

int fd_write_all(int fd, Bytes bytes, Error *err);
/* Create or truncate, and write. Does not follow a link at the end of `path`. */
int file_write(int dir, const char *path, Bytes bytes, mode_t mode, Error *err);
/* Replace in one step, so that a reader sees the old or the new. With `durable`, so does a reboot. */
int file_replace(int dir, const char *path, Bytes bytes, mode_t mode, bool durable, Error *err);
bool file_exists(int dir, const char *path);

/* Make a directory and its parents; that it exists is fine. */
int dir_make(int dir, const char *path, mode_t mode, Error *err);
/* Returns a descriptor. */
int dir_open(int dir, const char *path, Error *err);
/* The names in it, sorted. A missing directory is REASON_NOT_FOUND. */
int dir_list(int dir, const char *path, StrList *ret, Error *err);
/* Remove a file or a tree; that it is missing is fine. Follows no link, and fails at a mount point. */
int tree_remove(int dir, const char *path, Error *err);

/* open() with `root` standing for "/": neither ".." nor a link leads out of it. Returns a descriptor. */
int open_in_root(int root, const char *path, int flags, mode_t mode, Error *err);
