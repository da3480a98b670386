/* The scale subresource of whatever a reference names, be it built in or custom. */
#pragma once

#include "controllers/controller.h"

/* Read the Scale of the {apiVersion, kind, name} in `ns`. *ret_resource, unless NULL, gets its resource. */
int scale_get(const Client *client, const char *ns, const Doc *reference, const Resource **ret_resource,
              const Doc **ret, Error *err);
