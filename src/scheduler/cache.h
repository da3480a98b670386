/* The scheduler's account of which pods are on which nodes, counting those whose bindings are still being
 * written. It is kept up change by change, so that no decision has to walk all pods. */
#pragma once

#include "client/informer.h"

typedef enum {
    AMOUNT_CPU, /* thousandths */
    AMOUNT_MEMORY,
    AMOUNT_STORAGE,
    AMOUNT_SCORED_CPU, /* with a nominal request for pods that state none, so that they spread too */
    AMOUNT_SCORED_MEMORY,
    AMOUNT_COUNT,
} Amount;

/* The resource names of the amounts that must fit. */
extern const char *const amount_names[AMOUNT_SCORED_CPU];

typedef struct {
    char *name;
    Doc *node; /* NULL while only pods name it */
    int64_t allocatable[AMOUNT_COUNT], max_pods;
    __int128 requested[AMOUNT_COUNT];
    Doc *extended;         /* the sum of its pods' other requests */
    GHashTable *pods;      /* a set of PodInfo */
    GHashTable *siblings;  /* how many pods have each ownerReferences */
    GPtrArray *port_users; /* those of its pods that have host ports */
    GPtrArray *nominees;   /* pods for which room is being made here */
    /* Borrowed from `node`, for speed. */
    const Doc *labels, *taints, *zone;
    bool unschedulable;
} NodeInfo;

/* Placed pods that no selector and no affinity term can tell apart. */
typedef struct {
    Doc *traits;          /* {ns, labels, affinity, deleting} */
    GHashTable *per_node; /* how many of them each NodeInfo has */
} Cohort;

typedef enum {
    POD_IDLE,    /* new, or in the middle of a decision */
    POD_QUEUED,  /* next in line */
    POD_WAITING, /* no node would do; it is tried again when something relevant changes */
    POD_ASSUMED, /* it has a node, and its binding is being written */
    POD_BOUND,
} PodState;

typedef struct {
    char *key;
    Doc *pod;
    int64_t priority, requests[AMOUNT_COUNT];
    Doc *extended, *ports; /* its other requests and its host ports, or NULL */
    NodeInfo *node, *nominated;
    Cohort *cohort;

    PodState state;
    GSequenceIter *place; /* while queued */
    uint64_t ticket;      /* orders pods of one priority */
    unsigned attempts, awaits;
    bool stirred;      /* something that it awaits has happened */
    bool provisioning; /* its claims have been told of its node */
    Duration due;      /* on the monotonic clock: the end of its back-off, or of its wait for volumes */
    Doc *failure;      /* what is yet to be reported: {reason, message, victims} */
} PodInfo;

typedef struct {
    GHashTable *pods, *nodes; /* by key */
    GPtrArray *roster;        /* the NodeInfos that have a node */
    GHashTable *cohorts;      /* by traits */
    GHashTable *by_label;     /* "KEY=VALUE" to a set of cohorts */
    GHashTable *opinionated;  /* the set of cohorts with pod affinity or anti-affinity */
    GHashTable *claim_users;  /* how many placed pods use each claim */
    GHashTable *priorities;   /* how many placed pods have each priority */
} Cache;

void cache_init(Cache *cache);
void cache_clear(Cache *cache);

/* With a NULL `node`, it is gone. */
void cache_set_node(Cache *cache, const char *name, const Doc *node);
/* The entry of this name, made if need be. */
NodeInfo *cache_node(Cache *cache, const char *name);

PodInfo *cache_add_pod(Cache *cache, const Doc *pod);
/* Returns whether anything changed that decisions depend on. */
bool cache_update_pod(Cache *cache, PodInfo *info, const Doc *pod);
void cache_remove_pod(Cache *cache, PodInfo *info);

/* Move a pod to a node, or with NULL off its node. */
void cache_place(Cache *cache, PodInfo *info, NodeInfo *node);
void cache_nominate(PodInfo *info, NodeInfo *node);

/* A table of counts by address, from which zeros vanish. */
int64_t count_get(GHashTable *counts, const void *key);
void count_add(GHashTable *counts, const void *key, int64_t change);
