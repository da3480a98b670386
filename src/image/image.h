/* The image store: unpacked layers, image configurations and tags under CORACLE_HOME, shared by all
 * clusters. Any number of processes may use it at once. Archives and registries are read by
 * coracle-helper, so that their libraries stay out of the server.
 *
 * Call these from a fiber; they may wait. Results are in scratch memory. Without root, the caller must be
 * in a user namespace with the user's id map to load, pull or prune, and mounts the layers with overlayfs's
 * `userxattr` option. */
#pragma once

#include "doc/doc.h"
#include "object/reference.h"

/* Nothing is opened or made until it is needed, so there is nothing to free. */
typedef struct {
    const char *home;    /* CORACLE_HOME, as an absolute path */
    const char *cluster; /* whose private tags come first; NULL for none */
    const char *holder;  /* who in that cluster holds what is found, as a file name; NULL for nobody */
} ImageStore;

typedef struct {
    const char *reference; /* in full: "docker.io/library/busybox:latest" */
    const char *id;        /* "sha256:...", the digest of its configuration */
    const char *pinned;    /* a status's imageID: "REGISTRY/REPOSITORY@DIGEST" if known, or else `id` */
    bool loaded;           /* the user gave it to us, so it is never pulled */
    int64_t size;          /* bytes of its layers, unpacked */
    Time added;
    const Doc *config; /* OCI's {Entrypoint, Cmd, Env, User, WorkingDir, StopSignal, ...}; may be NULL */
    /* Absolute directories, topmost first and without repeats, as overlayfs wants them; at least one. Many
     * of them overflow a mount's 4 KiB of options, so name them relative to their common parent, or as
     * /proc/self/fd/N. */
    StrList layers;
} Image;

/* Look up a reference, or an id. The store's holder then holds the image: its layers stay, even while the
 * cluster is stopped, until image_release() or image_store_forget(). An absent image is
 * REASON_NOT_FOUND, and a malformed reference REASON_BAD_REQUEST. */
int image_find(const ImageStore *store, const char *reference, Image *ret, Error *err);
/* Every tagged image that the store's cluster sees, sorted by reference. Holds nothing. */
int image_list(const ImageStore *store, Image **ret, size_t *ret_count, Error *err);

/* Read a Docker or OCI archive, compressed or not, from a file or a pipe. Its tags are private to the
 * store's cluster if it has one. Gives the references, or the id of an image that has no name. An
 * unreadable archive is REASON_BAD_REQUEST. */
int image_load(const ImageStore *store, int fd, StrList *ret_references, Error *err);

typedef struct {
    /* Tried in order: the content of pull secrets, {"auths": {HOST: ...}} or the older {HOST: ...}. */
    DocList credentials;
    bool show_progress; /* on standard error, which is a terminal */
} PullOptions;

/* Ask the registry, over the machine's network, and fetch the layers that are new; then image_find(). The
 * error's message is what follows `Failed to pull image "NAME": ` in an Event. Cancelling the fiber stops
 * it. `options` may be NULL. */
int image_pull(const ImageStore *store, const char *reference, const PullOptions *options, Image *ret,
               Error *err);

/* Remove a shared tag, or every tag of an id or of a unique prefix of one. Layers stay until image_prune().
 */
int image_remove(const ImageStore *store, const char *reference, Error *err);
/* Delete the layers that no tag and no cluster needs. Gives their size. */
int image_prune(const ImageStore *store, int64_t *ret_bytes, Error *err);

/* Let go of the images that the store's holder holds. */
int image_release(const ImageStore *store, Error *err);
/* Drop the cluster's private tags and all that it holds. For when it is deleted. */
int image_store_forget(const ImageStore *store, Error *err);
