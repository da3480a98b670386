/* What coracle-helper can be asked to do. Each command takes a request and gives a reply; see
 * image/helper.h for how they travel. */
#pragma once

#include "doc/doc.h"

typedef int HelperCommand(const Doc *request, const Doc **ret, Error *err);

/* {home, cluster}, and an archive: the references that it held. */
HelperCommand helper_load;
/* {home, reference, credentials}, and perhaps a terminal. */
HelperCommand helper_pull;
/* {path}: turn files, each as a line "SIZE NAME" and then its bytes, into the archive at `path`, and back. */
HelperCommand helper_pack, helper_unpack;
/* {dir, files: [{from, to}]}: write those trees as an archive. {dir, owners}: unpack it in a new cluster. */
HelperCommand helper_save, helper_restore;
