/* Mounts: tmpfs, binds from descriptors, and overlayfs over image layers. */
#include "runtime/mount.h"

#include "base/fs.h"
#include "runtime/namespace.h"

#include <sys/mount.h>

const char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? str_copy_n(path, (size_t)(slash - path)) : "";
}

const char *path_of_fd(int fd)
{
    return strf("/proc/self/fd/%d", fd);
}

int dir_make_exact(const char *path, mode_t mode, Error *err)
{
    if (dir_make(AT_FDCWD, path, 0700, err) < 0)
        return -1;
    return chmod(path, mode) < 0 ? error_errno(err, "set the mode of %s", path) : 0;
}

bool is_mount_point(const char *path)
{
    struct statx info;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int mount_tmpfs(const char *target, mode_t mode, int64_t size, Error *err)
{
    const char *options = size ? strf("mode=%o,size=%" PRId64, mode, size) : strf("mode=%o", mode);
    if (dir_make(AT_FDCWD, target, 0700, err) < 0)
        return -1;
    return mount("tmpfs", target, "tmpfs", MS_NODEV, options) < 0 ? error_errno(err, "mount a tmpfs") : 0;
}

int mount_bind(int source, const char *target, Error *err)
{
    struct stat info;
    if (fstat(source, &info) < 0)
        return error_errno(err, "stat the source of a mount");
    bool is_dir = S_ISDIR(info.st_mode);
    if (dir_make(AT_FDCWD, is_dir ? target : path_parent(target), 0755, err) < 0)
        return -1;
    if (!is_dir && mknod(target, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, "make a mount point");
    if (mount(path_of_fd(source), target, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "bind mount");
    return 0;
}

int mount_bind_at(int source, int target, bool read_only, Error *err)
{
    struct mount_attr change = { .attr_set = read_only ? MOUNT_ATTR_RDONLY : 0 };
    AUTO_FD int copy =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0 ||
        move_mount(copy, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(err, "bind mount");
    return 0;
}

int mount_make_shared(const char *target, Error *err)
{
    return mount(NULL, target, NULL, MS_SHARED | MS_REC, NULL) < 0 ? error_errno(err, "share a mount") : 0;
}

static void close_scoped(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

/* Options hold 4 KiB and give commas and colons a meaning, so directories go into them by descriptor. */
static int add_directory(GString *options, const char *before, const char *path, Error *err)
{
    int fd = dir_open(AT_FDCWD, path, err);
    if (fd < 0)
        return -1;
    scratch_defer(close_scoped, GINT_TO_POINTER(fd));
    g_string_append_printf(options, "%s%s", before, path_of_fd(fd));
    return 0;
}

int mount_layers(StrList layers, const char *changes, const char *target, Error *err)
{
    SCRATCH_SCOPE;
    const char *upper = str_cat(changes, "/upper"), *work = str_cat(changes, "/work");
    if (dir_make_exact(upper, 0755, err) < 0 || dir_make(AT_FDCWD, work, 0700, err) < 0 ||
        dir_make(AT_FDCWD, target, 0700, err) < 0)
        return -1;

    GString *options = scratch_buffer();
    g_string_append(options, in_user_namespace() ? "volatile,userxattr" : "volatile,index=off");
    if (add_directory(options, ",upperdir=", upper, err) < 0 ||
        add_directory(options, ",workdir=", work, err) < 0)
        return -1;
    for (size_t i = 0; i < layers.len; i++) {
        if (add_directory(options, i ? ":" : ",lowerdir=", layers.items[i], err) < 0)
            return -1;
    }
    if (options->len >= 4 * KIB)
        return error_set(err, REASON_TOO_LARGE, "the image has too many layers (%zu)", layers.len);
    if (mount("overlay", target, "overlay", 0, options->str) < 0)
        return error_errno(err, "mount overlayfs (CORACLE_HOME must be on ext4, xfs, btrfs or tmpfs)");
    return 0;
}

void mount_remove(const char *target)
{
    /* Unmounting below a shared mount would unmount from its peers too. */
    while (is_mount_point(target) && mount(NULL, target, NULL, MS_PRIVATE | MS_REC, NULL) == 0 &&
           umount2(target, MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
    }
}
