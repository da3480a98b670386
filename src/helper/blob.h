/* A stretch of a file, and a stream of what it decompresses to. */
#pragma once

#include "base/base.h"

#include <archive.h>

typedef struct {
    int fd;
    int64_t offset, size;
} Blob;

typedef struct archive Archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_read_free)

/* How much `stored` bytes may expand to. Far above any real image, and far below a compression bomb. */
int64_t expansion_limit(int64_t stored);

/* All of a manifest or a configuration, in scratch memory. */
int blob_read(Blob blob, Bytes *ret, Error *err);

/* A reader that knows gzip, zstd, bzip2 and xz, and no format yet. */
Archive *reader_new(void);
/* Open `reader` on a blob, which it consumes. */
int reader_open_blob(Archive *reader, Blob *blob);
/* Report the reader's last error as bad input. Returns -1. */
int reader_error(Archive *reader, Error *err);

/* A digest of what is too large to hold. It lasts as long as the current scratch scope. */
typedef struct evp_md_ctx_st Sha256;
Sha256 *sha256_new(void);
void sha256_add(Sha256 *hash, Bytes piece);
/* "sha256:..." */
const char *sha256_digest(Sha256 *hash);
