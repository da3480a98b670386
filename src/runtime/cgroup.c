/* The groups within a cluster's tree: making, limiting, measuring and removing them.
 *
 * On version 1 only memory, cpu and cpuacct have a group for each container. All unprivileged containers
 * share the top of the devices hierarchy, which was restricted once. */
#include "base/fs.h"
#include "runtime/cgroup_private.h"

#include <dirent.h>
#include <signal.h>

#define CPU_PERIOD_US 100000
#define CPU_MAX_MILLIS 100000000 /* far beyond any machine, and within what the kernel takes */
#define REMOVE_PATIENCE (10 * SECOND)

bool cgroup_can_limit(const CgroupTree *tree)
{
    return tree->roots[0] != NULL;
}

static const char *group_dir(const CgroupTree *tree, Controller controller, const char *path)
{
    return str_cat(tree->roots[controller], "/", path);
}

/* One directory for each hierarchy; controllers may share one. */
static StrList group_dirs(const CgroupTree *tree, const char *path)
{
    StrList dirs = { 0 };
    for (Controller each = 0; each < CONTROLLER_DEVICES && cgroup_can_limit(tree); each++)
        str_list_add(&dirs, group_dir(tree, each, path));
    return str_list_sorted(dirs);
}

int cgroup_write(const char *dir, const char *file, const char *value, Error *err)
{
    AUTO_FD int fd = open(str_cat(dir, "/", file), O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, value, strlen(value)) < 0)
        return error_errno(err, "write %s to %s", value, file);
    return 0;
}

static StrList read_lines(const char *dir, const char *file)
{
    Bytes text;
    if (file_read(AT_FDCWD, str_cat(dir, "/", file), 16 * MIB, &text, NULL) < 0)
        return (StrList){ 0 };
    return str_split(text.data, "\n");
}

/* The number on the first line that starts with `prefix`, or -1. */
static int64_t read_number(const char *dir, const char *file, const char *prefix)
{
    int64_t number;
    STR_EACH (line, read_lines(dir, file)) {
        if (str_starts(line, prefix) && str_to_int(str_after(line, prefix), &number))
            return number;
    }
    return -1;
}

static int make_group(const CgroupTree *tree, const char *path, Error *err)
{
    STR_EACH (dir, group_dirs(tree, path)) {
        if (mkdir(dir, 0755) < 0 && errno != EEXIST)
            return error_errno(err, "make the control group %s", path);
    }
    return 0;
}

int cgroup_make_branch(const CgroupTree *tree, const char *path, Error *err)
{
    if (make_group(tree, path, err) < 0)
        return -1;
    if (!tree->v2 || !cgroup_can_limit(tree))
        return 0;
    return cgroup_write(group_dir(tree, CONTROLLER_CPU, path), "cgroup.subtree_control", "+cpu +memory", err);
}

int cgroup_make_leaf(const CgroupTree *tree, const char *path, bool all_devices, Error *err)
{
    if (make_group(tree, path, err) < 0)
        return -1;
    if (!tree->v2 || !cgroup_can_limit(tree))
        return 0;
    const char *dir = group_dir(tree, CONTROLLER_MEMORY, path);
    if (cgroup_write(dir, "memory.oom.group", "1", err) < 0)
        return -1;
    return all_devices || tree->device_filter < 0 ? 0 : devices_filter_attach(tree->device_filter, dir, err);
}

StrList cgroup_doors(const CgroupTree *tree, const char *path, bool all_devices)
{
    StrList doors = { 0 };
    STR_EACH (dir, group_dirs(tree, path))
        str_list_add(&doors, str_cat(dir, tree->v2 ? "/cgroup.procs" : "/tasks"));
    if (doors.len && !tree->v2 && !all_devices)
        str_list_add(&doors, str_cat(tree->roots[CONTROLLER_DEVICES], "/tasks"));
    return doors;
}

const char *cgroup_of_member(const CgroupTree *tree, const char *path, pid_t pid)
{
    if (!tree->v2)
        return path;
    STR_EACH (line, read_lines(strf("/proc/%d", pid), "cgroup")) {
        const char *below = strstr(line, str_cat("/", path, "/"));
        if (below && str_starts(line, "0::"))
            return below + 1;
    }
    return path;
}

static int set_cpu(const CgroupTree *tree, const char *dir, CgroupLimits limits, Error *err)
{
    /* The same arithmetic as upstream, since programs size themselves by these files. */
    int64_t shares = CLAMP(MIN(limits.cpu_request_millis, CPU_MAX_MILLIS) * 1024 / 1000, 2, 262144);
    int64_t quota = CLAMP(limits.cpu_limit_millis, 10, CPU_MAX_MILLIS) * CPU_PERIOD_US / 1000;
    if (tree->v2) {
        if (cgroup_write(dir, "cpu.weight", str_from_int(1 + (shares - 2) * 9999 / 262142), err) < 0)
            return -1;
        return cgroup_write(dir, "cpu.max", limits.cpu_limit_millis ? str_from_int(quota) : "max", err);
    }
    if (cgroup_write(dir, "cpu.shares", str_from_int(shares), err) < 0)
        return -1;
    if (!limits.cpu_limit_millis && read_number(dir, "cpu.cfs_quota_us", "") < 0)
        return 0;
    return cgroup_write(dir, "cpu.cfs_quota_us", str_from_int(limits.cpu_limit_millis ? quota : -1), err);
}

/* Swap would let a container pass its limit, so it gets none; a kernel may lack the files for that. */
static int set_memory(const CgroupTree *tree, const char *dir, int64_t limit, Error *err)
{
    if (tree->v2) {
        cgroup_write(dir, "memory.swap.max", "0", NULL);
        return cgroup_write(dir, "memory.max", limit ? str_from_int(limit) : "max", err);
    }
    /* Memory with swap may never be below memory, so it moves first going up and last going down. */
    const char *value = str_from_int(limit ? limit : -1);
    cgroup_write(dir, "memory.memsw.limit_in_bytes", value, NULL);
    if (cgroup_write(dir, "memory.limit_in_bytes", value, err) < 0)
        return -1;
    cgroup_write(dir, "memory.memsw.limit_in_bytes", value, NULL);
    return 0;
}

int cgroup_set_limits(const CgroupTree *tree, const char *path, CgroupLimits limits, Error *err)
{
    if (!cgroup_can_limit(tree))
        return 0;
    if (set_cpu(tree, group_dir(tree, CONTROLLER_CPU, path), limits, err) < 0)
        return -1;
    return set_memory(tree, group_dir(tree, CONTROLLER_MEMORY, path), limits.memory_limit_bytes, err);
}

int cgroup_usage(const CgroupTree *tree, const char *path, CgroupUsage *ret, Error *err)
{
    if (!cgroup_can_limit(tree))
        return error_set(err, REASON_NOT_FOUND, "this node has no control groups");
    const char *memory = group_dir(tree, CONTROLLER_MEMORY, path);
    const char *cpu = group_dir(tree, CONTROLLER_CPUACCT, path);
    Duration time = tree->v2 ? read_number(cpu, "cpu.stat", "usage_usec ") * MICROSECOND
                             : read_number(cpu, "cpuacct.usage", "");
    int64_t used = read_number(memory, tree->v2 ? "memory.current" : "memory.usage_in_bytes", "");
    int64_t inactive =
        read_number(memory, "memory.stat", tree->v2 ? "inactive_file " : "total_inactive_file ");
    if (time < 0 || used < 0)
        return error_set(err, REASON_NOT_FOUND, "the control group %s is gone", path);
    *ret = (CgroupUsage){ .cpu = time, .working_set = MAX(used - inactive, 0) };
    return 0;
}

bool cgroup_oom_killed(const CgroupTree *tree, const char *path)
{
    return cgroup_can_limit(tree) &&
           read_number(group_dir(tree, CONTROLLER_MEMORY, path),
                       tree->v2 ? "memory.events" : "memory.oom_control", "oom_kill ") > 0;
}

static void kill_members(const char *dir)
{
    int64_t pid;
    STR_EACH (line, read_lines(dir, "cgroup.procs")) {
        if (str_to_int(line, &pid) && pid > 0) /* those outside our PID namespace show as 0 */
            kill((pid_t)pid, SIGKILL);
    }
}

void cgroup_kill(const CgroupTree *tree, const char *path)
{
    if (cgroup_can_limit(tree))
        kill_members(group_dir(tree, CONTROLLER_MEMORY, path));
}

static StrList child_groups(const char *dir)
{
    StrList children = { 0 };
    DIR *listing = opendir(dir);
    if (!listing)
        return children;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_type == DT_DIR && !str_in(entry->d_name, ".", ".."))
            str_list_add(&children, str_cat(dir, "/", entry->d_name));
    }
    closedir(listing);
    return children;
}

int cgroup_remove_dir(const char *dir, Error *err)
{
    Duration deadline = clock_monotonic() + REMOVE_PATIENCE;
    /* Version 1 does not say when a group has emptied, so ask again after a growing pause. */
    for (useconds_t pause_us = 0; rmdir(dir) < 0 && errno != ENOENT;
         pause_us = MIN(2 * pause_us + 200, 50000)) {
        SCRATCH_SCOPE;
        if (errno != EBUSY || clock_monotonic() > deadline)
            return error_errno(err, "remove the control group %s", dir);
        STR_EACH (child, child_groups(dir)) {
            if (cgroup_remove_dir(child, err) < 0)
                return -1;
        }
        kill_members(dir);
        if (pause_us)
            usleep(pause_us);
    }
    return 0;
}

int cgroup_remove(const CgroupTree *tree, const char *path, Error *err)
{
    STR_EACH (dir, group_dirs(tree, path)) {
        if (cgroup_remove_dir(dir, err) < 0)
            return -1;
    }
    return 0;
}
