/* What the files on control groups share. */
#pragma once

#include "runtime/cgroup.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

typedef enum {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT,
    CONTROLLER_DEVICES,
    CONTROLLER_COUNT,
} Controller;

struct CgroupTree {
    char *roots[CONTROLLER_COUNT]; /* the tree's top directory in each one's hierarchy; NULL if it is empty */
    bool v2;
    int device_filter; /* version 2: a BPF program, or -1 in a user namespace, which cannot make devices */
};

/* Write one value to a control file. */
int cgroup_write(const char *dir, const char *file, const char *value, Error *err);
/* cgroup_remove() for one directory. */
int cgroup_remove_dir(const char *dir, Error *err);

/* Version 1: restrict a group of the devices hierarchy to the harmless devices. */
int devices_restrict(const char *dir, Error *err);
/* Version 2: load a program that does the same, returning its descriptor; and attach it to a group. */
int devices_filter_load(Error *err);
int devices_filter_attach(int program, const char *dir, Error *err);
