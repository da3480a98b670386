/* How the control plane removes a pod for reasons that are not the pod's own. */
#pragma once

#include "client/client.h"

/* Give the pod a DisruptionTarget condition, by which a Job can tell that it did not fail by itself, and
 * delete it. No disruption budget is asked. That it is gone already is fine. */
int pod_disrupt(const Client *client, const Doc *pod, const char *reason, const char *message,
                const Doc *options, Error *err);
