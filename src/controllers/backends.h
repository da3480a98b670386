/* What Endpoints and EndpointSlices share: which pods stand behind a Service, and how slices are written. */
#pragma once

#include "controllers/workload.h"

#define LABEL_HEADLESS "service.kubernetes.io/headless"

/* Are its endpoints ours to work out? */
bool service_selects_pods(const Doc *service);
/* The pods that it selects and that have not ended. */
DocList service_pods(const Client *client, const Doc *service);
/* Its labels, and the mark of a headless Service. */
const Doc *service_endpoint_labels(const Doc *service);
/* The pod's address of this family ("IPv4"), or NULL. */
const char *pod_address(const Doc *pod, const char *family);
const char *address_family(const char *address);
/* NULL unless the pod has a name under the Service's domain. */
const char *pod_hostname_in(const Doc *pod, const Doc *service);
/* The Service's ports as this pod serves them: an array of {name, port, protocol, appProtocol}. */
const Doc *pod_service_ports(const Doc *pod, const Doc *service);
const Doc *pod_target(const Doc *pod);
/* Queues the Services that select a pod, if what they show of it may have changed. */
WatchFn watch_backend;

/* Gather `items`, each {group, item}, into one {group, items} for each group, in order of first appearance.
 */
DocList group_items(DocList items);

/* Make the slices that this controller manages for the run's key hold `endpoints`, each {group:{addressType,
 * ports}, item}, and nothing else. A group with no item gets an empty slice. `owner` is NULL if it is gone.
 */
int slices_write(Reconcile *rc, const Doc *owner, const Doc *labels, DocList endpoints, Error *err);
/* Queues the key of a slice that this controller manages. */
WatchFn watch_slice;
