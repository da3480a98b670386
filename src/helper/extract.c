/* Each entry's parent is opened with the layer standing for "/", as the container will see it, and the
 * entry is then made by its last name alone without following a link. That is the whole of the confinement:
 * no path is inspected for tricks. */
#include "helper/extract.h"

#include "base/fs.h"

#include <archive_entry.h>
#include <sys/xattr.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    MAX_ENTRIES = 2000000,
    /* Up to this many files are synced one by one. Syncing the file system is cheaper for more, but waits
     * for everyone else's writes too. */
    MAX_SEPARATE_SYNCS = 64,
};

typedef struct archive_entry Entry;

/* Making a directory's children changes its time, so that is set last. */
typedef struct {
    char *path;
    struct timespec mtime;
} DirectoryTime;

typedef struct {
    Archive *tar;
    int root;
    bool is_layer, owners;
    char *parent_path; /* neighbours mostly share a parent, so the last one stays open */
    int parent;
    GArray *directories;
    GPtrArray *unsynced;
    int64_t size;
} Extraction;

static void extraction_clear(Extraction *x)
{
    g_free(x->parent_path);
    fd_close(&x->parent);
    for (guint i = 0; i < x->directories->len; i++)
        g_free(g_array_index(x->directories, DirectoryTime, i).path);
    g_array_unref(x->directories);
    g_ptr_array_unref(x->unsynced);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Extraction, extraction_clear)

static void note_unsynced(Extraction *x, const char *path)
{
    if (x->unsynced->len <= MAX_SEPARATE_SYNCS)
        g_ptr_array_add(x->unsynced, g_strdup(path));
}

/* Absolute, and without "." or "..". */
static const char *clean_path(const char *path)
{
    char *clean = scratch_defer(g_free, g_canonicalize_filename(path, "/"));
    return str_starts(clean, "//") ? clean + 1 : clean;
}

static const char *parent_of(const char *path)
{
    return str_or(str_copy_n(path, strrchr(path, '/') - path), "/");
}

static const char *name_of(const char *path)
{
    return str_or(strrchr(path, '/') + 1, ".");
}

/* Archives may leave out parents, so they are made as needed. */
static int open_directory(Extraction *x, const char *path, Error *err)
{
    int fd = open_in_root(x->root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0, NULL);
    if (fd >= 0)
        return fd;
    if (!str_eq(path, "/")) {
        AUTO_FD int parent = open_directory(x, parent_of(path), err);
        if (parent < 0)
            return -1;
        if (mkdirat(parent, name_of(path), 0755) < 0 && errno != EEXIST)
            return error_errno(err, "make %s", path);
        note_unsynced(x, path);
    }
    return open_in_root(x->root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0, err);
}

static int enter_parent(Extraction *x, const char *path, Error *err)
{
    const char *parent = parent_of(path);
    if (str_eq(x->parent_path, parent))
        return 0;
    fd_close(&x->parent);
    g_free(x->parent_path);
    x->parent_path = g_strdup(parent);
    x->parent = open_directory(x, parent, err);
    return x->parent < 0 ? -1 : 0;
}

/* Only real root may use the trusted namespace, and only others mount with `userxattr`. */
static int make_opaque(int dir, Error *err)
{
    if (fsetxattr(dir, "trusted.overlay.opaque", "y", 1, 0) == 0 ||
        (errno == EPERM && fsetxattr(dir, "user.overlay.opaque", "y", 1, 0) == 0))
        return 0;
    return error_errno(err, "mark the directory opaque");
}

/* A whiteout hides what lower layers have, never what its own layer has. */
static int make_whiteout(Extraction *x, const char *name, Error *err)
{
    if (str_eq(name, OPAQUE))
        return make_opaque(x->parent, err);
    const char *hidden = name + strlen(WHITEOUT);
    if (str_in(hidden, "", ".", ".."))
        return error_set(err, REASON_BAD_REQUEST, "it is not a valid whiteout");
    if (str_starts(hidden, WHITEOUT) || mknodat(x->parent, hidden, S_IFCHR, 0) == 0)
        return 0;
    if (errno != EEXIST)
        return error_errno(err, "make a whiteout");
    AUTO_FD int dir = openat(x->parent, hidden, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 ? 0 : make_opaque(dir, err);
}

/* File capabilities and users' attributes are kept; overlayfs's own are ours alone to set. */
static int set_attributes(int fd, Entry *entry, Error *err)
{
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
        bool kept = str_eq(name, "security.capability") ||
                    (str_starts(name, "user.") && !str_starts(name, "user.overlay."));
        if (kept && fsetxattr(fd, name, value, size, 0) < 0 && errno != ENOTSUP)
            return error_errno(err, "set %s", name);
    }
    return 0;
}

static struct timespec mtime_of(Entry *entry)
{
    return (struct timespec){ archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) };
}

/* The owner goes first, since changing it clears set-id bits and capabilities. `fd` is -1 for what cannot
 * be opened. */
static int set_metadata(Extraction *x, const char *name, int fd, Entry *entry, Error *err)
{
    int64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
    if (x->owners && fchownat(x->parent, name, (uid_t)uid, (gid_t)gid, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "give it to %" PRId64 ":%" PRId64 "%s", uid, gid,
                           errno == EINVAL ? ", which is outside your range in /etc/subuid or /etc/subgid"
                                           : "");
    if (fd >= 0 && fchmod(fd, archive_entry_perm(entry)) < 0)
        return error_errno(err, "set its mode");
    if (fd >= 0 && set_attributes(fd, entry, err) < 0)
        return -1;
    utimensat(x->parent, name, (struct timespec[]){ mtime_of(entry), mtime_of(entry) }, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int make_file(Extraction *x, const char *name, Entry *entry, Error *err)
{
    AUTO_FD int fd = openat(x->parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "create it");

    const void *block;
    size_t len;
    la_int64_t offset, end = 0;
    int result;
    while ((result = archive_read_data_block(x->tar, &block, &len, &offset)) == ARCHIVE_OK) {
        if (offset != end && lseek(fd, offset, SEEK_SET) < 0) /* a hole stays one */
            return error_errno(err, "seek");
        if (fd_write_all(fd, (Bytes){ block, len }, err) < 0)
            return -1;
        end = offset + (la_int64_t)len;
        x->size += (int64_t)len;
    }
    if (result != ARCHIVE_EOF)
        return reader_error(x->tar, err);
    if (end != archive_entry_size(entry) && ftruncate(fd, archive_entry_size(entry)) < 0)
        return error_errno(err, "set its size");
    return set_metadata(x, name, fd, entry, err);
}

static int make_directory(Extraction *x, const char *name, bool hides_lower, Entry *entry, Error *err)
{
    if (mkdirat(x->parent, name, 0700) < 0 && errno != EEXIST)
        return error_errno(err, "create it");
    AUTO_FD int fd = openat(x->parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "open it");
    if (hides_lower && make_opaque(fd, err) < 0)
        return -1;
    return set_metadata(x, name, fd, entry, err);
}

static int make_hard_link(Extraction *x, const char *name, const char *target, Error *err)
{
    target = clean_path(target);
    AUTO_FD int from = open_in_root(x->root, parent_of(target), O_PATH | O_DIRECTORY | O_CLOEXEC, 0, NULL);
    if (from < 0 || linkat(from, name_of(target), x->parent, name, 0) < 0)
        return error_set(err, REASON_BAD_REQUEST, "it is a link to %s, which is not a file in this layer",
                         str_quote(target));
    return 0;
}

static int extract_entry(Extraction *x, const char *path, Entry *entry, Error *err)
{
    const char *name = name_of(path), *link = archive_entry_hardlink(entry);
    mode_t type = link ? 0 : archive_entry_filetype(entry);
    if (strlen(path) >= PATH_MAX || (str_eq(path, "/") && type != AE_IFDIR))
        return error_set(err, REASON_BAD_REQUEST, "that is not a usable name");
    if (enter_parent(x, path, err) < 0)
        return -1;
    if (x->is_layer && str_starts(name, WHITEOUT))
        return make_whiteout(x, name, err);

    /* A later entry replaces an earlier one, except that directories merge. */
    struct stat old;
    bool replaces = fstatat(x->parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
                    !(S_ISDIR(old.st_mode) && type == AE_IFDIR);
    if (replaces && tree_remove(x->parent, name, err) < 0)
        return -1;
    if (link)
        return make_hard_link(x, name, link, err);

    switch (type) {
    case AE_IFREG:
        note_unsynced(x, path);
        return make_file(x, name, entry, err);
    case AE_IFDIR:
        note_unsynced(x, path);
        g_array_append_vals(x->directories, &(DirectoryTime){ g_strdup(path), mtime_of(entry) }, 1);
        return make_directory(x, name, replaces, entry, err);
    case AE_IFLNK:
        if (symlinkat(str_or(archive_entry_symlink(entry), ""), x->parent, name) < 0)
            return error_errno(err, "create it");
        return set_metadata(x, name, -1, entry, err);
    case AE_IFIFO:
        if (mkfifoat(x->parent, name, archive_entry_perm(entry)) < 0)
            return error_errno(err, "create it");
        return set_metadata(x, name, -1, entry, err);
    default:
        return 0; /* An image does not get to bring device nodes. */
    }
}

/* A path that a later entry took away is passed over. */
static int finish(Extraction *x, Error *err)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC;
    for (guint i = 0; i < x->directories->len; i++) {
        const DirectoryTime *dir = &g_array_index(x->directories, DirectoryTime, i);
        AUTO_FD int fd = open_in_root(x->root, dir->path, flags | O_DIRECTORY, 0, NULL);
        futimens(fd, (struct timespec[]){ dir->mtime, dir->mtime });
    }
    if (x->unsynced->len > MAX_SEPARATE_SYNCS)
        return syncfs(x->root) < 0 ? error_errno(err, "sync") : 0;
    for (guint i = 0; i < x->unsynced->len; i++) {
        AUTO_FD int fd = open_in_root(x->root, x->unsynced->pdata[i], flags, 0, NULL);
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
            return error_errno(err, "sync");
    }
    return 0;
}

static int extract(Archive *tar, int root, bool is_layer, bool owners, int64_t *ret_size, Error *err)
{
    g_auto(Extraction) x = {
        .tar = tar,
        .root = root,
        .is_layer = is_layer,
        .owners = owners,
        .parent = -1,
        .directories = g_array_new(false, false, sizeof(DirectoryTime)),
        .unsynced = g_ptr_array_new_with_free_func(g_free),
    };
    note_unsynced(&x, "/");
    for (size_t count = 0;; count++) {
        SCRATCH_SCOPE;
        Entry *entry;
        int result = archive_read_next_header(tar, &entry);
        if (result == ARCHIVE_EOF)
            break;
        /* The usual warning is of a name that is not UTF-8, which is then taken as bytes. */
        if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || !archive_entry_pathname(entry))
            return reader_error(tar, err);
        if (is_layer && count == MAX_ENTRIES)
            return error_set(err, REASON_BAD_REQUEST, "it has more than %d entries", MAX_ENTRIES);
        const char *path = clean_path(archive_entry_pathname(entry));
        if (extract_entry(&x, path, entry, err) < 0)
            return error_wrap(err, "unpack %.200s", str_quote(path));
    }
    *ret_size = x.size;
    return finish(&x, err);
}

int extract_layer(Archive *tar, int root, int64_t *ret_size, Error *err)
{
    return extract(tar, root, true, true, ret_size, err);
}

int extract_files(Archive *tar, int root, bool owners, Error *err)
{
    return extract(tar, root, false, owners, &(int64_t){ 0 }, err);
}
