/* Where to ask for an image, and as whom. */
#pragma once

#include "helper/registry.h"
#include "image/image.h"

typedef struct {
    Endpoint *items;
    size_t len, cap;
} EndpointList;

/* The mirrors that CORACLE_HOME/registries.yaml names, then the registry itself; each once for every login
 * in `credentials` that is meant for it, or once anonymously. */
int endpoints_for(const char *home, const ImageReference *reference, DocList credentials, EndpointList *ret,
                  Error *err);
/* Is this URL's host on loopback? A registry there need not speak TLS. */
bool url_is_loopback(const char *url);
