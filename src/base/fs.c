#include "base/fs.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static int path_error(Error *err, const char *action, const char *path)
{
    error_errno(err, "%s %s", action, path);
    if (err && err->code == ENOENT)
        err->reason = REASON_NOT_FOUND;
    return -1;
}

int fd_read_all(int fd, size_t max, Bytes *ret, Error *err)
{
    GString *text = scratch_buffer();
    for (size_t len = 0;;) {
        g_string_set_size(text, len + MAX(len, 4 * KIB - 1));
        size_t room = text->len - len;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, text->str + len, max - len < room ? max - len + 1 : room));
        if (got < 0)
            return error_errno(err, "read");
        len += got;
        if (len > max)
            return error_set(err, REASON_TOO_LARGE, "larger than the limit of %zu bytes", max);
        if (got == 0) {
            *ret = bytes_in(g_string_truncate(text, len));
            return 0;
        }
    }
}

int file_read(int dir, const char *path, size_t max, Bytes *ret, Error *err)
{
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return path_error(err, "open", path);
    return fd_read_all(fd, max, ret, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int fd_write_all(int fd, Bytes bytes, Error *err)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.len - done));
        if (wrote < 0)
            return error_errno(err, "write");
        done += wrote;
    }
    return 0;
}

static int write_new(int dir, const char *path, Bytes bytes, mode_t mode, bool durable, Error *err)
{
    AUTO_FD int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return path_error(err, "create", path);
    if (fd_write_all(fd, bytes, err) < 0)
        return error_wrap(err, "%s", path);
    return durable && fsync(fd) < 0 ? path_error(err, "sync", path) : 0;
}

int file_write(int dir, const char *path, Bytes bytes, mode_t mode, Error *err)
{
    return write_new(dir, path, bytes, mode, false, err);
}

static int sync_parent(int dir, const char *path, Error *err)
{
    g_autofree char *name = g_path_get_dirname(path);
    AUTO_FD int parent = dir_open(dir, name, err);
    if (parent < 0)
        return -1;
    return fsync(parent) < 0 ? path_error(err, "sync", name) : 0;
}

int file_replace(int dir, const char *path, Bytes bytes, mode_t mode, bool durable, Error *err)
{
    const char *draft = strf("%s.%.8s", path, random_uuid());
    int result = write_new(dir, draft, bytes, mode, durable, err);
    if (result == 0 && renameat(dir, draft, dir, path) < 0)
        result = path_error(err, "replace", path);
    if (result < 0) {
        unlinkat(dir, draft, 0);
        return -1;
    }
    return durable ? sync_parent(dir, path, err) : 0;
}

bool file_exists(int dir, const char *path)
{
    return faccessat(dir, path, F_OK, 0) == 0;
}

int dir_make(int dir, const char *path, mode_t mode, Error *err)
{
    if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return path_error(err, "make directory", path);
    if (dir_make(dir, str_copy_n(path, slash - path), mode, err) < 0)
        return -1;
    return mkdirat(dir, path, mode) == 0 || errno == EEXIST ? 0 : path_error(err, "make directory", path);
}

int dir_open(int dir, const char *path, Error *err)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? path_error(err, "open", path) : fd;
}

int dir_list(int dir, const char *path, StrList *ret, Error *err)
{
    AUTO_FD int fd = dir_open(dir, path, err);
    if (fd < 0)
        return -1;
    g_autoptr(DIR) stream = fdopendir(fd);
    if (!stream)
        return path_error(err, "list", path);
    fd = -1;
    StrList names = { 0 };
    for (struct dirent *entry; (entry = readdir(stream));)
        if (!str_in(entry->d_name, ".", ".."))
            str_list_add(&names, str_copy(entry->d_name));
    *ret = str_list_sorted(names);
    return 0;
}

static int open_resolved(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
    struct open_how how = { .flags = flags | O_CLOEXEC,
                            .mode = flags & O_CREAT ? mode : 0,
                            .resolve = resolve };
    long fd = -1;
    /* EAGAIN: a rename or a mount, anywhere on the machine, raced with the walk. */
    for (int tries = 0; fd < 0 && tries < 64; tries++)
        if ((fd = syscall(SYS_openat2, dir, path, &how, sizeof(how))) < 0 && errno != EAGAIN)
            break;
    return (int)fd;
}

int open_in_root(int root, const char *path, int flags, mode_t mode, Error *err)
{
    int fd = open_resolved(root, path, flags, mode, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    return fd < 0 ? path_error(err, "open", path) : fd;
}

/* Deeper directories are moved up to the top of the tree and removed from there, so that neither the stack
 * nor the descriptors depend on what a container made. */
#define MAX_REMOVE_DEPTH 32

static int remove_entry(int top, int dir, const char *name, int depth, Error *err);

static int remove_contents(int top, int dir, int depth, Error *err)
{
    for (;;) {
        SCRATCH_SCOPE;
        StrList names = { 0 };
        if (dir_list(dir, ".", &names, err) < 0)
            return -1;
        STR_EACH (name, names)
            if (remove_entry(top, dir, name, depth, err) < 0)
                return -1;
        if (dir != top || !names.len)
            return 0;
    }
}

static int remove_entry(int top, int dir, const char *name, int depth, Error *err)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return path_error(err, "remove", name);
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
        return 0;
    if (depth == MAX_REMOVE_DEPTH)
        return renameat(dir, name, top, random_uuid()) < 0 ? path_error(err, "remove", name) : 0;

    AUTO_FD int handle =
        open_resolved(dir, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
    if (handle < 0 && errno == EXDEV)
        return error_set(err, REASON_INTERNAL, "remove %s: it is a mount point", name);
    if (handle < 0)
        return path_error(err, "open", name);
    /* Without root, a directory of our own can be closed to us. */
    if (faccessat(handle, ".", R_OK | W_OK | X_OK, AT_EACCESS) < 0)
        chmod(strf("/proc/self/fd/%d", handle), 0700);
    if (remove_contents(depth ? top : handle, handle, depth + 1, err) < 0)
        return error_wrap(err, "%s", name);
    return unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? path_error(err, "remove", name) : 0;
}

int tree_remove(int dir, const char *path, Error *err)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_assert(!str_in(name, "/", ".", "..") && !str_ends(path, "/"));
    AUTO_FD int parent = openat(dir, parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return errno == ENOENT ? 0 : path_error(err, "open", parent_path);
    return remove_entry(-1, parent, name, 0, err);
}
