/* Writes, checks and restores saved clusters. The archive itself is coracle-helper's work. */
#include "cluster/saved.h"

#include "base/fs.h"
#include "cluster/control.h"
#include "doc/json.h"
#include "image/helper.h"
#include "image/used.h"
#include "object/meta.h"
#include "store/database.h"

#include <stdio.h>
#include <xxhash.h>

#define HEADING "coracle saved cluster, format "
#define FORMAT 1
#define TRAILER_MAX (4 * MIB)
#define CHECKSUM_LEN 17 /* with its line break */
#define STORE_COPY "saving.db"

/* The rest tie a cluster to its machine, or would collide with the original's. */
static const char *const *const portable_options = STRINGS("nodes", "offline", "nodeGrace");

typedef struct {
    const Cluster *cluster;
    int fd;
    const Doc *description;
} Job;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(XXH3_state_t, XXH3_freeState)

/* The last line of a file whose other lines are its first `size` bytes. */
static int checksum(int fd, off_t size, const char **ret, Error *err)
{
    g_autoptr(XXH3_state_t) hash = XXH3_createState();
    g_autofree char *buffer = g_malloc(MIB);
    XXH3_64bits_reset(hash);
    for (off_t at = 0; at < size;) {
        ssize_t got = pread(fd, buffer, MIN(MIB, (size_t)(size - at)), at);
        if (got <= 0)
            return got < 0 ? error_errno(err, "read") : error_set(err, REASON_INTERNAL, "it has shrunk");
        XXH3_64bits_update(hash, buffer, (size_t)got);
        at += got;
    }
    *ret = strf("%016" PRIx64 "\n", (uint64_t)XXH3_64bits_digest(hash));
    return 0;
}

static StrList node_roots(const Cluster *cluster)
{
    StrList nodes = { 0 }, roots = { 0 };
    dir_list(AT_FDCWD, cluster_path(cluster, "nodes"), &nodes, NULL);
    STR_EACH (node, nodes) {
        const char *root = strf("nodes/%s/root", node);
        if (file_exists(AT_FDCWD, cluster_path(cluster, root)))
            str_list_add(&roots, root);
    }
    return roots;
}

static int write_archive(void *data, Error *err)
{
    const Job *job = data;
    const Cluster *cluster = job->cluster;
    const Doc *files =
        doc_build("[{from:'keys.json', to:'keys.json'}, {from:%s, to:'store.db'}]", STORE_COPY);
    STR_EACH (root, node_roots(cluster))
        doc_append(&files, "", doc_build("{from:%s, to:%s}", root, root));
    const Doc *reply;
    if (tree_remove(cluster->lock, STORE_COPY, err) < 0 ||
        database_copy(cluster_path(cluster, "store.db"), cluster_path(cluster, STORE_COPY), err) < 0)
        return -1;
    return helper_call("save", doc_build("{dir:%s, files:%p}", cluster->dir, files), job->fd, &reply, err);
}

static int write_trailer(void *data, Error *err)
{
    const Job *job = data;
    const Doc *options = &doc_empty_object, *images = NULL;
    STR_EACH (name, str_list_of(portable_options))
        doc_take(&options, job->cluster->options, name);
    if (image_describe_used(&(ImageStore){ job->cluster->home, job->cluster->name }, &images, err) < 0)
        return -1;
    const Doc *description = doc_build("{options:%p, images:%p, volumes:%p}", options, images,
                                       doc_of_bool(node_roots(job->cluster).len > 0));
    const char *sum = "";
    if (fd_write_all(job->fd, bytes_of(strf(HEADING "%d\n%s\n", FORMAT, json_text(description))), err) < 0 ||
        checksum(job->fd, lseek(job->fd, 0, SEEK_CUR), &sum, err) < 0 ||
        fd_write_all(job->fd, bytes_of(sum), err) < 0)
        return -1;
    return fsync(job->fd) < 0 ? error_errno(err, "sync") : 0;
}

/* The store alone can be copied at any time, but volumes only while nothing writes to them. */
static int write_archive_paused(Job *job, Error *err)
{
    const Cluster *cluster = job->cluster;
    AUTO_FD int server = -1;
    if (doc_int(cluster->options, "nodes") > 0 && cluster_pid(cluster, "keeper")) {
        if (!cluster_pid(cluster, "server"))
            return error_set(err, REASON_CONFLICT,
                             "its pods run without their server; first run `coracle up %s`", cluster->name);
        if ((server = control_connect(cluster, "server", err)) < 0 ||
            control_send(server, doc_build("{do:'pause'}"), err) < 0 ||
            control_await(server, "pods to pause", err) < 0)
            return -1;
    }
    int result =
        run_in_child(write_archive, job, node_roots(cluster).len > 0, "the cluster to be copied", err);
    tree_remove(cluster->lock, STORE_COPY, NULL);
    return result;
}

/* Where the file system allows, the draft has no name until it is whole, so being killed leaves nothing. */
static int write_draft(const Cluster *cluster, int dir, const char *draft, Error *err)
{
    AUTO_FD int fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    bool nameless = fd >= 0;
    if (!nameless && (fd = openat(dir, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "create a file");
    Job job = { cluster, fd };
    if (write_archive_paused(&job, err) < 0 ||
        run_in_child(write_trailer, &job, false, "the file to be written", err) < 0)
        return -1;
    if (nameless && linkat(AT_FDCWD, strf("/proc/self/fd/%d", fd), dir, draft, AT_SYMLINK_FOLLOW) < 0)
        return error_errno(err, "name the file");
    return 0;
}

int cluster_save(const Cluster *cluster, const char *path, Error *err)
{
    struct stat old;
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return error_set(err, REASON_BAD_REQUEST, "%s exists and is not a regular file", path);
    if (doc_has(cluster->options, "etcd") || !file_exists(cluster->lock, "store.db"))
        return error_set(err, REASON_CONFLICT, "cluster \"%s\" does not keep its objects on this machine",
                         cluster->name);
    g_autofree char *folder = g_path_get_dirname(path);
    AUTO_FD int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_set(err, REASON_BAD_REQUEST, "open %s: %s", folder, g_strerror(errno));
    const char *draft = str_cat(".coracle-save-", random_suffix(8));
    int result = write_draft(cluster, dir, draft, err);
    if (result == 0 && (renameat(dir, draft, AT_FDCWD, path) < 0 || fsync(dir) < 0))
        result = error_errno(err, "put the file in place");
    unlinkat(dir, draft, 0);
    return result < 0 ? error_wrap(err, "save to %s", path) : 0;
}

static int read_description(int fd, const Doc **ret, Error *err)
{
    struct stat file;
    if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
        return error_set(err, REASON_BAD_REQUEST, "it is not a regular file");
    size_t len = MIN((size_t)file.st_size, TRAILER_MAX);
    g_autofree char *tail = g_malloc0(len + 1);
    if (pread(fd, tail, len, file.st_size - (off_t)len) < 0)
        return error_errno(err, "read");
    const char *zero = memrchr(tail, 0, len), *sum = "";
    StrList lines = str_split(str_or(str_after(zero ? zero + 1 : "", HEADING), ""), "\n");
    if (!lines.len)
        return error_set(err, REASON_BAD_REQUEST, "it is not a saved cluster, or it is cut short");
    int64_t format;
    if (str_to_int(lines.items[0], &format) && format > FORMAT)
        return error_set(err, REASON_BAD_REQUEST,
                         "it has format %" PRId64 ", and this coracle reads format %d; use a newer one",
                         format, FORMAT);
    if (checksum(fd, file.st_size - CHECKSUM_LEN, &sum, err) < 0)
        return -1;
    if (lines.len != 4 || !str_eq(sum, tail + len - CHECKSUM_LEN) ||
        json_parse(bytes_of(str_copy(lines.items[1])), ret, NULL) < 0)
        return error_set(err, REASON_BAD_REQUEST, "it is damaged");
    return 0;
}

int saved_open(const char *path, Saved *ret, Error *err)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, REASON_BAD_REQUEST, "open %s: %s", path, g_strerror(errno));
    const Doc *found = NULL, *description = &doc_empty_object;
    if (read_description(fd, &found, err) < 0)
        return error_wrap(err, "%s", path);
    doc_take(&description, found, "images");
    doc_take(&description, found, "volumes");
    STR_EACH (name, str_list_of(portable_options))
        doc_take(&description, found, str_cat("options.", name));
    *ret = (Saved){ TAKE_FD(fd), description };
    return 0;
}

static int restore(void *data, Error *err)
{
    const Job *job = data;
    const Cluster *cluster = job->cluster;
    const Doc *reply,
        *request = doc_build("{dir:%s, owners:%p}", cluster->dir, doc_get(job->description, "volumes"));
    StrList missing = { 0 };
    if (helper_call("restore", request, job->fd, &reply, err) < 0 ||
        image_adopt_used(&(ImageStore){ cluster->home, cluster->name }, doc_get(job->description, "images"),
                         &missing, err) < 0)
        return -1;
    STR_EACH (reference, missing)
        fprintf(stderr, "The saved cluster used %s, which is not here; load or pull it.\n",
                str_printable(reference));
    return 0;
}

int saved_restore(const Saved *saved, const Cluster *cluster, Error *err)
{
    Job job = { cluster, saved->fd, saved->description };
    if (run_in_child(restore, &job, doc_bool(saved->description, "volumes"), "the cluster to be restored",
                     err) < 0)
        return error_wrap(err, "restore the saved cluster");
    return 0;
}
