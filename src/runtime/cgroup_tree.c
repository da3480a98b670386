/* Where a cluster's control groups go. On version 1 that is below the caller's own group in each hierarchy,
 * so the caller's limits hold for the cluster too. Version 2 gives controllers only to the children of a
 * group without processes, so there it is a group that the caller has to itself, or else a scope that systemd
 * delegates, or else the nearest group that offers them. The record has one line for each Controller: the
 * tree's directory. */
#include "base/fs.h"
#include "runtime/cgroup_private.h"
#include "runtime/mount.h"
#include "runtime/namespace.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#define TREE_PREFIX "coracle-"
#define SCOPE_PATIENCE (5 * SECOND)
#define SMALL_FILE (64 * KIB)

static const char *const controller_names[CONTROLLER_COUNT] = { "memory", "cpu", "cpuacct", "devices" };

static bool is_v2(const char *mount_point)
{
    struct statfs info;
    return statfs(mount_point, &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC;
}

/* The caller's group in the hierarchy of a version 1 controller or, for "", of version 2; or NULL. */
static const char *own_group(const char *controller)
{
    Bytes text;
    if (file_read(AT_FDCWD, "/proc/self/cgroup", SMALL_FILE, &text, NULL) < 0)
        return NULL;
    STR_EACH (line, str_split(text.data, "\n")) {
        const char *id, *rest, *names, *path;
        if (!str_cut(line, ":", &id, &rest) || !str_cut(rest, ":", &names, &path))
            continue;
        if (!str_eq(names, controller) && !str_list_has(str_split(names, ","), controller))
            continue;
        const char *top = *names ? str_cat(CGROUP_MOUNT "/", names) : CGROUP_MOUNT;
        const char *dir = str_eq(path, "/") ? top : str_cat(top, path);
        /* In a container the top of the mount may be the group itself. */
        return file_exists(AT_FDCWD, dir) ? dir : top;
    }
    return NULL;
}

static bool lists_controllers(const char *dir, const char *file)
{
    Bytes text;
    if (file_read(AT_FDCWD, str_cat(dir, "/", file), SMALL_FILE, &text, NULL) < 0)
        return false;
    StrList names = str_split(str_trim(text.data), " ");
    return str_list_has(names, "cpu") && str_list_has(names, "memory");
}

static bool may_manage(const char *dir)
{
    return dir && access(dir, W_OK) == 0 && access(str_cat(dir, "/cgroup.procs"), W_OK) == 0;
}

/* A group that was delegated to the caller alone, as to a service or a container, can have children with
 * controllers once the caller has stepped into a leaf. */
static bool step_aside(const char *own)
{
    Bytes members;
    if (!may_manage(own) || !lists_controllers(own, "cgroup.controllers") ||
        file_read(AT_FDCWD, str_cat(own, "/cgroup.procs"), SMALL_FILE, &members, NULL) < 0 ||
        !str_eq(members.data, strf("%d\n", getpid())))
        return false;
    const char *leaf = str_cat(own, "/server");
    return dir_make(AT_FDCWD, leaf, 0755, NULL) == 0 && cgroup_write(leaf, "cgroup.procs", "0", NULL) == 0 &&
           cgroup_write(own, "cgroup.subtree_control", "+cpu +memory", NULL) == 0;
}

/* Have systemd move the caller to a new scope that is ours to manage: the user's manager, unless we are root.
 * systemd drops the scope with its last process. */
static bool enter_scope(const char *name)
{
    const char *unit = str_cat(name, ".scope");
    const char *const *argv = STRINGS(
        "busctl", geteuid() ? "--user" : "--system", strf("--timeout=%" PRId64, SCOPE_PATIENCE / SECOND),
        "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4", "PIDs", "au", "1",
        str_from_int(getpid()), "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "TasksMax",
        "t", strf("%" PRIu64, UINT64_MAX), "0");
    int status;
    if (!file_exists(AT_FDCWD, "/run/systemd/system") ||
        !g_spawn_sync(NULL, (char **)argv, NULL,
                      G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                      NULL, NULL, NULL, &status, NULL) ||
        status != 0)
        return false;
    /* The reply says only that the move is queued, and the kernel does not tell a process of it. */
    for (Duration deadline = clock_monotonic() + SCOPE_PATIENCE; clock_monotonic() < deadline; usleep(1000)) {
        SCRATCH_SCOPE;
        if (str_ends(str_or(own_group(""), ""), unit))
            return true;
    }
    return false;
}

static const char *v2_parent(const char *name)
{
    const char *own = own_group("");
    if (!own || step_aside(own))
        return own;
    if (enter_scope(name) && step_aside(own = own_group("")))
        return own;
    for (const char *dir = own; str_starts(dir, CGROUP_MOUNT); dir = path_parent(dir)) {
        if (may_manage(dir) && lists_controllers(dir, "cgroup.subtree_control"))
            return dir;
    }
    /* The machine's root group may hold processes too; with no service manager nobody has set it up. */
    return cgroup_write(CGROUP_MOUNT, "cgroup.subtree_control", "+cpu +memory", NULL) == 0 ? CGROUP_MOUNT
                                                                                           : NULL;
}

/* The tree's directory for each controller, or nothing if one of them is not ours to use. */
static StrList choose_roots(void)
{
    const char *name = str_cat(TREE_PREFIX, str_copy_n(random_uuid(), 8));
    bool v2 = is_v2(CGROUP_MOUNT);
    const char *unified = v2 ? v2_parent(name) : NULL;
    StrList roots = { 0 };
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *parent = v2 ? unified : own_group(controller_names[i]);
        if (!may_manage(parent))
            return (StrList){ 0 };
        str_list_add(&roots, str_cat(parent, "/", name));
    }
    return roots;
}

static int read_record(const char *record, StrList *ret, Error *err)
{
    Bytes text;
    if (file_read(AT_FDCWD, record, SMALL_FILE, &text, err) < 0)
        return -1;
    StrList roots = str_split(text.data, "\n");
    bool sound = roots.len == 0 || roots.len == CONTROLLER_COUNT;
    STR_EACH (root, roots)
        sound =
            sound && str_starts(root, CGROUP_MOUNT "/") && str_starts(strrchr(root, '/') + 1, TREE_PREFIX);
    if (!sound)
        return error_set(err, REASON_INTERNAL, "%s is damaged; remove it", record);
    *ret = roots;
    return 0;
}

int cgroup_tree_remove(const char *record, Error *err)
{
    StrList roots = { 0 };
    if (!file_exists(AT_FDCWD, record))
        return 0;
    if (read_record(record, &roots, err) < 0)
        return -1;
    STR_EACH (root, str_list_sorted(roots)) {
        if (cgroup_remove_dir(root, err) < 0)
            return -1;
    }
    return tree_remove(AT_FDCWD, record, err);
}

int cgroup_tree_make(const char *record, Error *err)
{
    if (cgroup_tree_remove(record, err) < 0)
        return -1;
    /* The record comes first, so that being killed here leaves nothing that it does not name. */
    StrList roots = choose_roots();
    if (file_replace(AT_FDCWD, record, bytes_of(str_join(roots, "\n")), 0600, false, err) < 0)
        return -1;
    STR_EACH (root, str_list_sorted(roots)) {
        if (dir_make(AT_FDCWD, root, 0755, err) < 0)
            return -1;
    }
    if (!roots.len)
        return 0;
    if (is_v2(CGROUP_MOUNT))
        return cgroup_write(roots.items[0], "cgroup.subtree_control", "+cpu +memory", err);
    return devices_restrict(roots.items[CONTROLLER_DEVICES], err);
}

/* crun refuses a machine that has both versions mounted. In a user namespace the machine's mounts cannot be
 * removed, only covered. */
static int hide_hybrid_layout(Error *err)
{
    if (!is_v2(CGROUP_MOUNT "/unified") || umount2(CGROUP_MOUNT "/unified", MNT_DETACH) == 0)
        return 0;
    if (mount("tmpfs", CGROUP_MOUNT, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") < 0)
        return error_errno(err, "cover " CGROUP_MOUNT);
    return 0;
}

int cgroup_tree_open(const char *record, CgroupTree **ret, Error *err)
{
    StrList roots = { 0 };
    if (read_record(record, &roots, err) < 0 || hide_hybrid_layout(err) < 0)
        return -1;
    if (!roots.len && !in_user_namespace())
        return error_set(
            err, REASON_INTERNAL,
            "cannot make control groups, which keep containers from the machine's devices: mount "
            "%s read-write, with the cpu and memory controllers",
            CGROUP_MOUNT);

    bool v2 = is_v2(CGROUP_MOUNT);
    int filter = -1;
    if (v2 && !in_user_namespace() && (filter = devices_filter_load(err)) < 0)
        return -1;

    CgroupTree *tree = g_new(CgroupTree, 1);
    *tree = (CgroupTree){ .v2 = v2, .device_filter = filter };
    for (size_t i = 0; i < roots.len && file_exists(AT_FDCWD, roots.items[0]); i++)
        tree->roots[i] = g_strdup(roots.items[i]);
    *ret = tree;
    return 0;
}

void cgroup_tree_free(CgroupTree *tree)
{
    if (!tree)
        return;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        g_free(tree->roots[i]);
    fd_close(&tree->device_filter);
    g_free(tree);
}
