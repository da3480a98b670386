/* The subresources that are conversations with a node, a pod or a Service rather than objects. */
#pragma once

#include "apiserver/server.h"
#include "net/http_client.h"
#include "store/endpoints.h"

RawAction pod_log, pod_exec, pod_attach, pod_port_forward;
RawAction proxy_pod, proxy_service, proxy_node;

/* Pass the call's exchange on to a node's kubelet API, for `target`: an escaped path with its query. */
int kubelet_forward(Call *call, const char *node, const char *target, Error *err);
/* GET from a node, for a caller that looks at the response. */
int kubelet_get(Call *call, const char *node, const char *target, HttpResponse *ret, Error *err);
/* The port of that API, and the node's address. */
int kubelet_port(const Doc *node);
const char *node_address(const Doc *node);
/* Run admission on a connect, whose options are of the endpoint's kind with these members. */
int call_admit_connect(Call *call, const Doc *members, Error *err);
