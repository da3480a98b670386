/* The node's own file system, as hostPath and local volumes see it: a directory of the node's, in which only
 * /proc, /sys, /dev and the user's --mount folders are the machine's. Pods can write there, so paths are
 * resolved by the kernel within it, and used by descriptor. */
#include "base/fs.h"
#include "node/internal.h"
#include "runtime/mount.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

/* What charts expect a node to have. */
static const char *const *const usual_directories = STRINGS(
    "etc", "home", "lib/modules", "mnt", "opt", "run", "srv", "usr", "var/lib/kubelet", "var/log", "var/run");

static const struct {
    const char *type, *noun;
    mode_t format;
} host_path_types[] = {
    { "Directory", "directory", S_IFDIR },
    { "DirectoryOrCreate", "directory", S_IFDIR },
    { "File", "file", S_IFREG },
    { "FileOrCreate", "file", S_IFREG },
    { "Socket", "socket file", S_IFSOCK },
    { "CharDevice", "character device", S_IFCHR },
    { "BlockDevice", "block device", S_IFBLK },
};

static int resolve(int root, const char *path, bool strict, int flags)
{
    struct open_how how = {
        .flags = (uint64_t)flags | O_CLOEXEC,
        .resolve = RESOLVE_NO_MAGICLINKS | (strict ? RESOLVE_BENEATH : RESOLVE_IN_ROOT),
    };
    int fd, tries = 100; /* a rename or a mount anywhere makes the kernel unsure of ".." */
    while ((fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how)) < 0 && errno == EAGAIN && tries--) {
    }
    return fd;
}

static int make_missing(int root, const char *path, bool strict, mode_t mode)
{
    const char *reached = ".";
    STR_EACH (name, str_split(path, "/")) {
        AUTO_FD int parent = resolve(root, reached, strict, O_PATH | O_DIRECTORY);
        if (parent < 0)
            return -1;
        reached = str_cat(reached, "/", name);
        if (!*name || mkdirat(parent, name, 0700) < 0)
            continue;
        AUTO_FD int made = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (made < 0 || fchmod(made, mode) < 0)
            return -1;
    }
    return 0;
}

int open_below(int root, const char *path, bool strict, mode_t mode, Error *err)
{
    int fd = resolve(root, path, strict, O_PATH);
    if (fd < 0 && errno == ENOENT && mode && make_missing(root, path, strict, mode) == 0)
        fd = resolve(root, path, strict, O_PATH);
    if (fd < 0 && errno == EXDEV)
        return error_set(err, REASON_FORBIDDEN, "%s leads out of the volume", str_quote(path));
    return fd < 0 ? error_errno(err, "open %s", path) : fd;
}

int file_make_below(int root, const char *path)
{
    int fd = open_in_root(root, path, O_WRONLY | O_CREAT | O_EXCL, 0644, NULL);
    if (fd >= 0)
        fchmod(fd, 0644);
    return fd;
}

static int open_file_making(int root, const char *path, Error *err)
{
    close(file_make_below(root, path));
    return open_below(root, path, false, 0, err);
}

static int show(int root, const NodeMount *folder, Error *err)
{
    struct stat info;
    AUTO_FD int source = open(folder->source, O_PATH | O_CLOEXEC);
    if (source < 0 || fstat(source, &info) < 0)
        return error_errno(err, "open %s", folder->source);
    bool is_dir = S_ISDIR(info.st_mode);
    AUTO_FD int parent = open_below(root, str_cat("/", path_parent(folder->target)), false, 0755, err);
    if (parent < 0)
        return -1;
    AUTO_FD int target = is_dir ? open_below(root, folder->target, false, 0755, err)
                                : open_file_making(root, folder->target, err);
    return target < 0 ? -1 : mount_bind_at(source, target, folder->read_only, err);
}

static int furnish(const Node *node, const char *dir, Error *err)
{
    AUTO_FD int root = dir_open(AT_FDCWD, dir, err);
    if (root < 0)
        return -1;
    close(open_below(root, "tmp", false, 01777, NULL));
    STR_EACH (path, str_list_of(usual_directories))
        close(open_below(root, path, false, 0755, NULL));
    if (names_write_for_node(node, root, err) < 0)
        return -1;
    STR_EACH (path, str_list_of(STRINGS("/proc", "/sys", "/dev"))) {
        if (show(root, &(NodeMount){ path, path }, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < node->config.mount_count; i++) {
        if (show(root, &node->config.mounts[i], err) < 0)
            return -1;
    }
    return mount_make_shared(dir, err);
}

/* On first use, since every mount makes starting a container a little slower. */
static int open_root(Node *node, Error *err)
{
    const char *dir = node_path(node, "root");
    if (!is_mount_point(dir)) {
        AUTO_FD int plain = dir_make_exact(dir, 0755, err) < 0 ? -1 : dir_open(AT_FDCWD, dir, err);
        if (plain < 0 || mount_bind(plain, dir, err) < 0 || furnish(node, dir, err) < 0) {
            mount_remove(dir);
            return -1;
        }
    }
    return dir_open(AT_FDCWD, dir, err);
}

int host_open(Node *node, const char *path, const char *type, mode_t mode, Error *err)
{
    AUTO_FD int root = open_root(node, err);
    if (root < 0)
        return -1;
    AUTO_FD int fd =
        str_eq(type, "FileOrCreate")
            ? open_file_making(root, path, err)
            : open_below(root, path, false, str_in(type, "", "DirectoryOrCreate") ? mode : 0, err);
    struct stat info = { 0 };
    if (fd >= 0)
        fstat(fd, &info);
    for (size_t i = 0; i < COUNT(host_path_types); i++) {
        if (str_eq(type, host_path_types[i].type) && (info.st_mode & S_IFMT) != host_path_types[i].format)
            return error_set(err, REASON_NOT_FOUND, "hostPath type check failed: %s is not a %s", path,
                             host_path_types[i].noun);
    }
    return TAKE_FD(fd);
}
