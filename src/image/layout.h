/* How the image store lies on disk; for this folder and the helper. Under CORACLE_HOME/images:
 *
 *     layers/HEX/           a layer in overlayfs's form, named for the digest of its uncompressed tar
 *     sizes/HEX             the bytes in that layer
 *     configs/HEX           an image's configuration, named for its digest
 *     tags/HEX              {reference, id, pinned, loaded, added}, named for the digest of the reference
 *     clusters/NAME/tags/   the same, for one cluster
 *     clusters/NAME/held/   a folder for each holder, with an empty file for each image that it uses
 *     tmp/                  layers on their way in or out
 *     lock
 *
 * Everything appears by a rename, and only after what it refers to is on disk: layers, then the
 * configuration, then the tag. So a crash at any moment leaves at worst something for prune. Whoever adds a
 * reference shares the lock, and prune takes it alone. */
#pragma once

#include "image/image.h"

#define IMAGE_JSON_MAX_BYTES (4 * MIB)
#define IMAGE_MAX_LAYERS 128

/* The absolute path of images/FOLDER/NAME; `name` may be NULL. */
const char *layout_path(const ImageStore *store, const char *folder, const char *name);
/* The folder of the cluster's own `kind`, "tags" or "held"; without a cluster, the shared one. */
const char *layout_folder(const ImageStore *store, const char *kind);
/* The names in a folder, which may be missing. */
int layout_list(const ImageStore *store, const char *folder, StrList *ret, Error *err);

/* Make the store if need be, and lock it with LOCK_SH or LOCK_EX. Returns the descriptor that holds it. */
int layout_lock(const ImageStore *store, int operation, Error *err);

/* The digests of a configuration's layers as file names, lowest first. Fails if any is malformed. */
int layout_layers_of(const Doc *config, StrList *ret, Error *err);
int layout_read_config(const ImageStore *store, const char *hex, const Doc **ret, Error *err);
int64_t layout_layer_size(const ImageStore *store, const char *hex);

const char *layout_tag_path(const ImageStore *store, const char *reference);
/* The tags of the store's cluster alone, or without one the shared tags. */
int layout_read_tags(const ImageStore *store, DocList *ret, Error *err);
/* Record an image whose layers are all in place, under a full reference or its id. `manifest_digest` may be
 * NULL. */
int layout_add_image(const ImageStore *store, Bytes config, const char *reference,
                     const char *manifest_digest, bool loaded, Error *err);
