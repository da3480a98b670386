/* The manifests of `up -f`. */
#pragma once

#include "doc/doc.h"

/* Read and check files, folders and "-", without a loop. Gives an array for manifests_apply(). What cannot be
 * read, or is no Kubernetes object, is REASON_BAD_REQUEST with its file and line. */
int manifests_read(StrList paths, const Doc **ret, Error *err);

/* In a fiber: apply them as an administrator. One that is refused does not hold up the others; the error
 * names each such by file and line. */
int manifests_apply(const Doc *files, const char *kubeconfig, Error *err);
