/* metrics.k8s.io, which elsewhere takes a metrics-server: what `kubectl top` and autoscalers read. */
#pragma once

#include "apiserver/server.h"

extern const Kind kind_nodemetrics, kind_podmetrics;

Action node_metrics, pod_metrics;
