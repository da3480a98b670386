/* What a node's table holds. These turn objects into units (see ruleset.h) and touch nothing. Only numbers
 * and addresses that we have parsed and printed again go into a rule; never a name. */
#pragma once

#include "client/informer.h"

/* The fixed part, for the node with this range of pods. */
const char *rules_fixed(const char *pod_range);

/* For a Service, which may be NULL, and its EndpointSlices. */
const Doc *rules_for_service(const Doc *service, DocList slices, const char *node_name,
                             const char *node_address);
/* For the host ports of a pod at `address`. */
const Doc *rules_for_host_ports(const Doc *pod, const char *address, const char *node_address);
/* For every NetworkPolicy. `local` maps the uids of the node's pods to their addresses. */
const Doc *rules_for_policies(const Client *client, const Doc *local);

/* "tcp", "udp" or "sctp" for an object with a `protocol`. */
const char *rule_protocol(const Doc *port);

/* The key of the Service that an EndpointSlice belongs to. */
StrList index_by_service(const Doc *slice);
