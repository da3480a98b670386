/* status, why and snapshot, for `up` and `run` too. Each needs a fiber. */
#pragma once

#include "cli/cli.h"

/* Any Kubernetes. What is NULL is found as kubectl finds it; a NULL namespace is all of them. */
typedef struct {
    const char *kubeconfig, *context, *ns;
} Target;

/* Print what changes until all is healthy. If the time runs out, print why, and fail. */
int inspect_wait(const Target *target, Duration timeout, Error *err);
int inspect_snapshot(const Target *target, const char *path, bool hide_addresses, Error *err);
