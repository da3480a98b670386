/* UDP has no close, so a client that keeps sending keeps its old backend, or its refusal, for ever, unless
 * the kernel is made to forget the flow. */
#pragma once

#include "doc/doc.h"

typedef struct {
    int netns;
    const Doc *frontends; /* {"ADDRESS:PORT": ["ADDRESS:PORT" of each backend that it now has]} */
} StaleFlows;

/* A BlockingJob for StaleFlows: forget the UDP flows to these frontends that lead anywhere else. */
int conntrack_forget(void *stale, Error *err);
