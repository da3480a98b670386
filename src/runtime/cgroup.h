/* Control groups, version 1 or 2. A cluster has one tree of them, which a small file records so that later
 * processes find it; nodes, pods and containers are groups within it. Where we may not make groups the tree
 * is empty: containers still run, and cgroup_can_limit() says that limits do not hold. */
#pragma once

#include "base/base.h"

/* ---- The cluster's tree. These need a scratch scope but no loop, so they may come before a fork. ---- */

/* Make a tree with a name of its own and write `record`, first removing the tree that it may still name.
 * Call it before the keeper is forked: it may move the caller to another group. */
int cgroup_tree_make(const char *record, Error *err);
/* Remove the tree and its record, once its processes have ended. That there is none is fine. */
int cgroup_tree_remove(const char *record, Error *err);

/* ---- Groups, named by their path in the tree: "node-1/POD/CONTAINER" ---- */

typedef struct CgroupTree CgroupTree;

/* Also readies /sys/fs/cgroup for the OCI runtime, so call it in the cluster's mount namespace. */
int cgroup_tree_open(const char *record, CgroupTree **ret, Error *err);
void cgroup_tree_free(CgroupTree *tree);
bool cgroup_can_limit(const CgroupTree *tree);

/* 0 stands for none. */
typedef struct {
    int64_t cpu_request_millis, cpu_limit_millis;
    int64_t memory_limit_bytes;
} CgroupLimits;

typedef struct {
    Duration cpu;        /* used since the group was made */
    int64_t working_set; /* bytes of memory that cannot be taken back at once */
} CgroupUsage;

/* Make a group whose children will be groups; that it exists is fine. */
int cgroup_make_branch(const CgroupTree *tree, const char *path, Error *err);
/* Make a group for processes. Unless `all_devices`, they can open only the harmless ones. */
int cgroup_make_leaf(const CgroupTree *tree, const char *path, bool all_devices, Error *err);
/* The files to which a process writes "0" to join a leaf. */
StrList cgroup_doors(const CgroupTree *tree, const char *path, bool all_devices);
/* The group, at or below a leaf, that one of its processes is in now. A privileged container may have made
 * groups of its own, and on version 2 the leaf then takes no more processes. */
const char *cgroup_of_member(const CgroupTree *tree, const char *path, pid_t pid);

int cgroup_set_limits(const CgroupTree *tree, const char *path, CgroupLimits limits, Error *err);
int cgroup_usage(const CgroupTree *tree, const char *path, CgroupUsage *ret, Error *err);
/* Has the kernel killed one of its processes for want of memory? */
bool cgroup_oom_killed(const CgroupTree *tree, const char *path);

/* Send SIGKILL to every process of a leaf. */
void cgroup_kill(const CgroupTree *tree, const char *path);
/* Remove a group and those below it, killing what is in them. Blocks until that has ended. */
int cgroup_remove(const CgroupTree *tree, const char *path, Error *err);
