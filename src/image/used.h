/* The images that a cluster uses, as a list that a copy of the cluster can take over. */
#pragma once

#include "image/image.h"

/* The tags that the store's cluster has or uses, for a saved cluster. */
int image_describe_used(const ImageStore *store, const Doc **ret, Error *err);
/* Give the store's cluster those tags where it would otherwise lack them, and add to `missing` the references
 * whose images are not in the store. A shared tag stays shared, whatever it names now. */
int image_adopt_used(const ImageStore *store, const Doc *used, StrList *missing, Error *err);
