/* On a worker, stands in for the API at its usual address inside the cluster's network, and passes
 * connections on to a server that is well. So the node and its pods fail over alike, and TLS still runs from
 * end to end. */
#pragma once

#include "base/base.h"

typedef struct ApiRelay ApiRelay;

/* In a fiber, for the life of the process. `urls` is never empty. */
int api_relay_start(Bytes ca_pem, StrList urls, ApiRelay **ret, Error *err);
void api_relay_set_servers(ApiRelay *relay, StrList urls);
