/* A saved cluster is one file: a tar archive, and after its closing zeros three lines of text.
 *
 *     keys.json, store.db, nodes/NODE/root/...     the archive, as in the cluster's directory
 *     coracle saved cluster, format 1
 *     {"options": {...}, "images": [...], "volumes": true}
 *     0123456789abcdef                             the XXH3 of every byte before this line
 *
 * So `tar` can list it, and coracle can check it without libarchive. These block and may fork, so they come
 * before any loop, and the caller holds the cluster's lock. */
#pragma once

#include "cluster/home.h"

/* Write the cluster, running or not, to `path`, which is replaced in one step. */
int cluster_save(const Cluster *cluster, const char *path, Error *err);

typedef struct {
    int fd; /* -1 for none */
    const Doc *description;
} Saved;

static inline void saved_close(Saved *saved)
{
    fd_close(&saved->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Saved, saved_close)

/* Open it, and check all of it. Fails with REASON_BAD_REQUEST. */
int saved_open(const char *path, Saved *ret, Error *err);
/* Fill a new cluster's directory, and give it the saved one's private tags where it has none of its own.
 * Images that the store lacks are named on standard error. */
int saved_restore(const Saved *saved, const Cluster *cluster, Error *err);
