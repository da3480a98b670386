/* One decision about one pod: filter the nodes, score those that pass, or else look for pods to preempt.
 * Nothing here waits, and all of it lives in the current scratch scope. */
#pragma once

#include "scheduler/cache.h"

/* What could make a refused pod fit. */
enum {
    AWAITS_NODE = 1,      /* a node came, went or changed */
    AWAITS_DEPARTURE = 2, /* a pod left or shrank */
    AWAITS_ARRIVAL = 4,   /* a pod was placed or relabelled */
    AWAITS_STORAGE = 8,
};

typedef struct Topology Topology;

typedef struct {
    const Client *client;
    Cache *cache;
    PodInfo *info;
    const Doc *pod;
    bool selective; /* it has a node selector or required node affinity */

    Topology *topology;
    DocList volumes, unbound_claims; /* of its bound claims; and the claims that wait for it */
    StrList exclusive_claims;        /* ReadWriteOncePod */
} Decision;

/* Why a node will not do. */
typedef struct {
    StrList reasons; /* none: it will */
    unsigned awaits;
    bool hopeless; /* removing pods from it would not help */
} Refusal;

typedef struct {
    NodeInfo *node; /* the choice, or NULL */
    const char *message;
    unsigned awaits;
    NodeInfo *nominee; /* where it will fit once `victims`, and earlier ones, have gone */
    DocList victims;
} Outcome;

/* decision.c. The search starts at *cursor in the roster, and moves it on. */
Outcome decide(const Client *client, Cache *cache, PodInfo *info, size_t *cursor);
/* "0/3 nodes are available: 1 REASON, 2 REASON." */
const char *unavailable_message(size_t nodes, StrList reasons);

/* filter.c */
Refusal filter_node(Decision *d, NodeInfo *node);
/* These return false, for a filter to return in turn. */
bool refuse(Refusal *refusal, unsigned awaits, const char *reason);
bool refuse_outright(Refusal *refusal, unsigned awaits, const char *reason);
bool tolerates_node(const Doc *pod, const NodeInfo *node);
/* Put a pod on a node or take it off, in the cache and in this decision's counts, to see what would happen.
 */
void suppose_placed(Decision *d, PodInfo *other, NodeInfo *node);
void suppose_removed(Decision *d, PodInfo *other);

/* topology.c */
void topology_prepare(Decision *d);
void topology_count(Decision *d, const Cohort *cohort, const NodeInfo *node, int64_t change);
bool filter_spread(Decision *d, const NodeInfo *node, Refusal *refusal);
bool filter_pod_affinity(Decision *d, const NodeInfo *node, Refusal *refusal);
/* How crowded its domains are; NAN if it lacks a label that a constraint needs. */
double score_spread(const Decision *d, const NodeInfo *node);
/* The weights of the preferences that it meets, less those that it offends. */
double score_pod_affinity(const Decision *d, const NodeInfo *node);

/* volumes.c */
/* Returns why no node can do, or NULL. */
const char *volumes_prepare(Decision *d);
bool filter_volumes(Decision *d, const NodeInfo *node, Refusal *refusal);
/* In a fiber: ask for the pod's unbound claims to be bound on `node`. Returns 1 when all are bound and
 * usable there, 0 while that is under way, and -1 if it cannot be. `asked`: this is not the first call. */
int volumes_bind(const Client *client, const Doc *pod, const Doc *node, bool asked, Error *err);

/* score.c */
NodeInfo *best_node(const Decision *d, NodeInfo **nodes, size_t count);

/* preempt.c: `refusals` has one for each node of the roster. Fills in the nominee, or returns why not. */
const char *preempt(Decision *d, const Refusal *refusals, Outcome *outcome);
