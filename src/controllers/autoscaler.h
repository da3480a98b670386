/* Between the two halves of the HorizontalPodAutoscaler controller. */
#pragma once

#include "controllers/workload.h"

typedef struct {
    int64_t replicas;
    const char *name;  /* as conditions and Events call the metric */
    const Doc *status; /* its entry in currentMetrics */
} Proposal;

/* In a fiber: read one of spec.metrics, and say how many replicas it calls for. */
int autoscaler_propose(const Client *client, const Doc *autoscaler, const Doc *metric, const Doc *scale,
                       Proposal *ret, Error *err);
