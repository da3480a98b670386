/* What admission, the scheduler, controllers and the node all ask about a pod. */
#pragma once

#include "doc/doc.h"

bool pod_is_ready(const Doc *pod);
/* Succeeded or Failed. */
bool pod_is_terminal(const Doc *pod);
/* Neither terminal nor being deleted. */
bool pod_is_active(const Doc *pod);

/* The init, ordinary and ephemeral containers of a pod's spec, in that order. */
DocList pod_spec_containers(const Doc *spec);
/* Is this init container one that keeps running? */
bool container_is_sidecar(const Doc *container);
/* The number of a port given by number or by name in this container, or 0. */
int container_port(const Doc *container, const Doc *port);

/* What the pod needs at its peak, as a resource list: init containers, sidecars, pod-level resources and
 * overhead included. */
const Doc *pod_requests(const Doc *pod);
const Doc *pod_limits(const Doc *pod);
/* "Guaranteed", "Burstable" or "BestEffort", worked out from the spec. */
const char *pod_qos_class(const Doc *pod);

bool toleration_matches(const Doc *toleration, const Doc *taint);
bool pod_tolerates(const Doc *pod, const Doc *taint);
/* Does a NodeSelector ({nodeSelectorTerms}) select this node? And one of its terms? */
bool node_selector_matches(const Doc *selector, const Doc *node);
bool node_selector_term_matches(const Doc *term, const Doc *node);
/* Do the pod's nodeSelector and required node affinity allow this node? */
bool pod_selects_node(const Doc *pod, const Doc *node);

/* An integer, or a percentage such as "25%" of `total`. */
int64_t scaled_value(const Doc *value, int64_t total, bool round_up);
