/* What loading and pulling share: from a manifest to an image in the store. They differ only in where a
 * blob comes from. */
#pragma once

#include "helper/blob.h"
#include "image/layout.h"

typedef struct Import Import;
struct Import {
    ImageStore store;
    int lock;       /* the store's, held shared */
    int64_t budget; /* bytes that layers may still expand to */

    /* Get what an OCI descriptor names. Checking digests is done here, not by these. */
    int (*read)(Import *import, const Doc *descriptor, bool is_manifest, Bytes *ret, Error *err);
    int (*open)(Import *import, const Doc *descriptor, Blob *ret, Error *err);
};

/* Follow a manifest, or an index to this machine's manifest, and unpack the layers that are new. Gives the
 * image's configuration. */
int import_manifest(Import *import, Bytes manifest, Bytes *ret_config, Error *err);
/* Unpack those of a configuration's layers that are new, from their descriptors. */
int import_layers(Import *import, Bytes config, DocList descriptors, Error *err);
/* import->read, and a check of the digest. */
int import_read(Import *import, const Doc *descriptor, bool is_manifest, Bytes *ret, Error *err);

/* Is this descriptor for a platform that the machine runs, or for any? */
bool descriptor_fits_machine(const Doc *descriptor);
