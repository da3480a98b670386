/* Network namespaces. A namespace belongs to a thread, and ours are all in the cluster's but for a moment. */
#pragma once

#include "network/netlink.h"

/* Step into a namespace, and back into the cluster's. Nothing may wait in between. */
int netns_enter(int fd, Error *err);
void netns_leave(void);

/* A descriptor of the namespace that is pinned at `pin`; REASON_NOT_FOUND if none is. */
int netns_open(const char *pin, Error *err);
/* Blocks. The namespace, with its links, goes when nothing else holds it. */
void netns_unpin(const char *pin);

/* Settings under /proc/sys/net for this thread's namespace, each "PATH=VALUE". A PATH that starts with "?"
 * may be missing or refused. */
int netns_configure(const char *const *settings, Error *err);

/* A namespace that hangs from another by a pair of links, with its default route through that one. */
typedef struct {
    const char *pin;
    int parent;       /* a descriptor, or -1 for the cluster's */
    const char *kind; /* the parent's end of the pair is named KIND-NUMBER */
    int number;
    const char *address, *gateway;
    const char *const *settings;
    /* For one that is a parent in turn: the range below it, and its own address there. Otherwise NULL. */
    const char *range, *router;
} Branch;

/* The index of the parent's end of a branch's link. */
int netns_branch_link(int number);
/* A BlockingJob for a Branch. The pin comes last, so a namespace that can be found is a whole one. */
int netns_branch(void *branch, Error *err);

/* The path of a program that may be in an sbin that is not on PATH; else an error naming Debian's `package`.
 */
int program_find(const char *name, const char *package, const char **ret, Error *err);
