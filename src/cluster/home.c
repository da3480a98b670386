/* Finds clusters on disk and locks them. The kernel's locks end with their process, so there is no stale lock
 * or pid file to recover from. */
#include "cluster/home.h"

#include "base/fs.h"
#include "cluster/control.h"
#include "cluster/lifecycle.h"
#include "doc/json.h"

#include <stdlib.h>
#include <sys/file.h>

#define CLUSTER_NAME_MAX 63
#define LOCK_RETRY (10 * MILLISECOND)

const char *cluster_path(const Cluster *cluster, const char *file)
{
    return str_cat(cluster->dir, "/", file);
}

static void clear_abandoned(const char *home)
{
    StrList names = { 0 };
    dir_list(AT_FDCWD, str_cat(home, "/clusters"), &names, NULL);
    STR_EACH (name, names) {
        g_auto(Cluster) cluster = CLUSTER_NONE;
        if (cluster_open(home, name, OPEN_ABANDONED, &cluster, NULL) == 0)
            cluster_remove(&cluster, NULL);
    }
}

int home_open(const char **ret, Error *err)
{
    const char *given = str_or(getenv("CORACLE_HOME"), str_cat(g_get_user_data_dir(), "/coracle"));
    if (dir_make(AT_FDCWD, given, 0700, err) < 0)
        return error_wrap(err, "CORACLE_HOME");
    g_autofree char *home = realpath(given, NULL);
    struct stat status;
    if (!home || stat(home, &status) < 0)
        return error_errno(err, "CORACLE_HOME %s", given);
    if (status.st_uid != geteuid())
        return error_set(err, REASON_FORBIDDEN,
                         "%s belongs to another user; set CORACLE_HOME to a directory of your own", home);
    clear_abandoned(home);
    *ret = str_copy(home);
    return 0;
}

int home_list(const char *home, StrList *ret, Error *err)
{
    StrList names = { 0 }, clusters = { 0 };
    if (dir_list(AT_FDCWD, str_cat(home, "/clusters"), &names, err) < 0 &&
        error_ignore(err, REASON_NOT_FOUND) < 0)
        return -1;
    STR_EACH (name, names)
        if (file_exists(AT_FDCWD, strf("%s/clusters/%s/options.json", home, name)))
            str_list_add(&clusters, name);
    *ret = clusters;
    return 0;
}

void cluster_close(Cluster *cluster)
{
    fd_close(&cluster->lock);
    fd_close(&cluster->claim);
}

static bool name_is_valid(const char *name)
{
    size_t len = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");
    return g_ascii_isalnum(name[0]) && !name[len] && len <= CLUSTER_NAME_MAX;
}

static int not_found(const Cluster *cluster, Error *err)
{
    return error_set(err, REASON_NOT_FOUND,
                     "there is no cluster \"%s\"; `coracle list` shows those there are", cluster->name);
}

/* flock() cannot be waited for together with a signal, so this asks again and again. */
static int lock_waiting(const Cluster *cluster, int fd, Error *err)
{
    for (Duration waited = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; waited += LOCK_RETRY) {
        if (errno != EWOULDBLOCK)
            return error_errno(err, "lock %s", cluster->dir);
        if (waited == SECOND)
            progress_say(strf("another command on cluster \"%s\"", cluster->name));
        if (wait_readable(-1, LOCK_RETRY, NULL, err) < 0 && error_ignore(err, REASON_TIMEOUT) < 0)
            return -1;
    }
    return 0;
}

static int lock_directory(Cluster *cluster, bool create, Error *err)
{
    for (;;) {
        if (create && dir_make(AT_FDCWD, cluster->dir, 0700, err) < 0)
            return -1;
        AUTO_FD int fd = open(cluster->dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT && create)
            continue;
        if (fd < 0)
            return errno == ENOENT ? not_found(cluster, err) : error_errno(err, "open %s", cluster->dir);
        if (lock_waiting(cluster, fd, err) < 0)
            return -1;
        /* The command that we waited for may have deleted it. */
        struct stat locked, named;
        if (fstat(fd, &locked) == 0 && stat(cluster->dir, &named) == 0 && locked.st_ino == named.st_ino) {
            cluster->lock = TAKE_FD(fd);
            return 0;
        }
    }
}

static bool lock_abandoned(Cluster *cluster)
{
    cluster->claim = open(cluster_path(cluster, "transient"), O_RDONLY | O_CLOEXEC);
    if (cluster->claim < 0)
        return false;
    cluster->lock = open(cluster->dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    return flock(cluster->lock, LOCK_EX | LOCK_NB) == 0 && flock(cluster->claim, LOCK_EX | LOCK_NB) == 0 &&
           fstat(cluster->claim, &status) == 0 && status.st_nlink > 0;
}

static int open_cluster(Cluster *cluster, OpenMode mode, Error *err)
{
    if (mode == OPEN_ABANDONED) {
        if (!lock_abandoned(cluster))
            return not_found(cluster, err);
        cluster_read_options(cluster, NULL);
        return 0;
    }
    if (mode != OPEN_READ && lock_directory(cluster, mode == OPEN_CREATE, err) < 0)
        return -1;
    if (file_exists(AT_FDCWD, cluster_path(cluster, "options.json")))
        return cluster_read_options(cluster, err);
    if (mode != OPEN_CREATE)
        return not_found(cluster, err);

    /* What we claim we may later remove, so it must be ours. */
    StrList content;
    if (dir_list(AT_FDCWD, cluster->dir, &content, err) < 0)
        return -1;
    if (content.len && !str_list_has(content, "transient"))
        return error_set(err, REASON_CONFLICT, "%s holds something other than a cluster; move it away",
                         cluster->dir);
    return cluster_claim(cluster, err);
}

int cluster_open(const char *home, const char *name, OpenMode mode, Cluster *ret, Error *err)
{
    if (!name_is_valid(name))
        return error_set(err, REASON_BAD_REQUEST,
                         "%s cannot name a cluster: use up to %d letters, digits, '-', '_' and '.', "
                         "starting with a letter or a digit",
                         str_quote(name), CLUSTER_NAME_MAX);
    Cluster cluster = CLUSTER_NONE;
    cluster.home = home;
    cluster.name = name;
    cluster.dir = str_cat(home, "/clusters/", name);
    if (open_cluster(&cluster, mode, err) < 0) {
        cluster_close(&cluster);
        return -1;
    }
    *ret = cluster;
    return 0;
}

int cluster_find(const char *name, OpenMode mode, Cluster *ret, Error *err)
{
    const char *home = NULL;
    return home_open(&home, err) < 0 ? -1 : cluster_open(home, name, mode, ret, err);
}

bool cluster_has_network(const Cluster *cluster)
{
    return doc_int(cluster->options, "nodes") > 0 || doc_len(cluster->options, "listen");
}

int cluster_read_options(Cluster *cluster, Error *err)
{
    const char *path = cluster_path(cluster, "options.json");
    Bytes text;
    if (file_read(AT_FDCWD, path, MIB, &text, err) < 0)
        return -1;
    /* Damaged options must not keep a cluster from being listed or deleted; only starting it is refused. */
    if (json_parse(text, &cluster->options, NULL) < 0 || !doc_has(cluster->options, "nodes"))
        cluster->options = doc_build("{damaged:%s}", path);
    return 0;
}

int cluster_write_options(const Cluster *cluster, Error *err)
{
    GString *text = scratch_buffer();
    json_write_pretty(text, cluster->options);
    bool durable = cluster->claim < 0;
    return file_replace(AT_FDCWD, cluster_path(cluster, "options.json"), bytes_in(text), 0600, durable, err);
}

int cluster_claim(Cluster *cluster, Error *err)
{
    if (cluster->claim >= 0)
        return 0;
    const char *path = cluster_path(cluster, "transient");
    cluster->claim = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (cluster->claim < 0)
        return error_errno(err, "create %s", path);
    flock(cluster->claim, LOCK_EX | LOCK_NB); /* if that fails, `run` holds it for us */
    return 0;
}

int cluster_keep(Cluster *cluster, Error *err)
{
    if (cluster->claim < 0)
        return 0;
    if (unlink(cluster_path(cluster, "transient")) < 0)
        return error_errno(err, "remove %s", cluster_path(cluster, "transient"));
    fd_close(&cluster->claim);
    return cluster_write_options(cluster, err); /* syncs the directory too */
}

pid_t cluster_pid(const Cluster *cluster, const char *role)
{
    AUTO_FD int fd = open(cluster_path(cluster, str_cat(role, ".lock")), O_RDONLY | O_CLOEXEC);
    struct flock lock = { .l_type = F_WRLCK };
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

int cluster_take_role(const Cluster *cluster, const char *role, Error *err)
{
    const char *path = cluster_path(cluster, str_cat(role, ".lock"));
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
        return error_errno(err, "lock %s", path);
    return 0;
}

int cluster_port(const Cluster *cluster)
{
    Bytes text;
    int64_t port;
    if (file_read(AT_FDCWD, cluster_path(cluster, "port"), KIB, &text, NULL) < 0 ||
        !str_to_int(str_trim(text.data), &port) || port < 0 || port > UINT16_MAX)
        return 0;
    return (int)port;
}

const char *cluster_url(const Cluster *cluster)
{
    int port = cluster_port(cluster);
    return port ? strf("https://127.0.0.1:%d", port) : "";
}
