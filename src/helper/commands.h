/* What coracle-helper can be asked to do. Each command takes a request and gives a reply; see
 * image/helper.h for how they travel. */
#pragma once

#include "doc/doc.h"

typedef int HelperCommand(const Doc *request, const Doc **ret, Error *err);

/* {home, cluster}, and an archive: the references that it held. */
HelperCommand helper_load;
/* {home, reference, credentials}, and perhaps a terminal. */
HelperCommand helper_pull;
