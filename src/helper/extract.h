/* Turning a layer's tar stream into a directory that overlayfs can use. */
#pragma once

#include "helper/blob.h"

/* Unpack every entry of an open tar reader under `root`, and make the result durable. Nothing is written
 * outside it, whatever the entries say. Gives the bytes in its files. */
int extract_layer(Archive *tar, int root, int64_t *ret_size, Error *err);
/* The same for plain files, among which no name is a whiteout. Without `owners` they are all the caller's. */
int extract_files(Archive *tar, int root, bool owners, Error *err);
