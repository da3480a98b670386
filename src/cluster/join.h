/* A new machine's side of joining; enrol.h has the server's. */
#pragma once

#include "cluster/home.h"

typedef struct {
    Cluster *cluster; /* new, and without options */
    const char *url, *token, *name;
    bool server;
} Join;

/* A BlockingJob for run_in_child(): check the server against the token's pin, ask it for a place, and write
 * the options and credentials with which the cluster then starts on this machine. */
int join_cluster(void *join, Error *err);

/* May a machine have this name? Fails with REASON_BAD_REQUEST. */
int join_check_name(const char *name, Error *err);
/* Is it an IPv4 address that other machines could reach, and outside the cluster's own ranges? */
bool address_can_join(const char *address);
