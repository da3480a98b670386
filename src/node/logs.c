/* Reading containers' logs. conmon writes records of "TIME STREAM TAG TEXT\n", where the tag is F for the
 * end of a line and P for a part of one, and puts an empty file in the place of a full one. */
#include "base/fs.h"
#include "node/internal.h"

#include <sys/inotify.h>

#define CHUNK (64 * KIB) /* conmon's records are at most 8 KiB */

/* One inotify instance serves all of a node's followers, since a user may have only a few. */
typedef struct LogWatcher {
    int fd;
    FdWatch *watch;
    GHashTable *users; /* watch descriptor -> how many follow it */
    Cond changed;
} LogWatcher;

typedef struct {
    int fd;
    off_t offset;
    bool timestamps, mid_line;
    Time since;
    int64_t bytes_left;
} Reader;

static void on_log_written(void *data)
{
    LogWatcher *watcher = data;
    char events[4 * KIB];
    while (read(watcher->fd, events, sizeof events) == sizeof events) {
    }
    cond_broadcast(&watcher->changed);
}

void log_watcher_poke(Node *node)
{
    if (node->log_watcher)
        cond_broadcast(&node->log_watcher->changed);
}

void log_watcher_free(LogWatcher *watcher)
{
    if (!watcher)
        return;
    fd_watch_free(watcher->watch);
    close(watcher->fd);
    g_hash_table_destroy(watcher->users);
    g_free(watcher);
}

static void count_user(LogWatcher *watcher, int descriptor, int change)
{
    void *key = GINT_TO_POINTER(descriptor);
    int users = GPOINTER_TO_INT(g_hash_table_lookup(watcher->users, key)) + change;
    g_hash_table_insert(watcher->users, key, GINT_TO_POINTER(users));
    if (users)
        return;
    g_hash_table_remove(watcher->users, key);
    inotify_rm_watch(watcher->fd, descriptor);
}

/* Returns a watch descriptor, for count_user(). */
static int watch_directory(Node *node, const char *dir, Error *err)
{
    if (!node->log_watcher) {
        int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        if (fd < 0)
            return error_errno(err, "follow the log (raise fs.inotify.max_user_instances)");
        LogWatcher *watcher = node->log_watcher = g_new(LogWatcher, 1);
        *watcher = (LogWatcher){ fd, fd_watch_new(fd, FD_READ, on_log_written, watcher),
                                 g_hash_table_new(NULL, NULL) };
    }
    int descriptor = inotify_add_watch(node->log_watcher->fd, dir, IN_MODIFY | IN_MOVED_TO);
    if (descriptor < 0)
        return error_errno(err, "follow the log");
    count_user(node->log_watcher, descriptor, 1);
    return descriptor;
}

/* ---- Decoding ---- */

static void decode_record(Reader *reader, const char *record, const char *end, GString *out)
{
    const char *stream = memchr(record, ' ', (size_t)(end - record));
    const char *tag = stream ? memchr(stream + 1, ' ', (size_t)(end - stream - 1)) : NULL;
    if (!tag || end - tag < 3)
        return;
    Time time = 0;
    if (reader->since || reader->timestamps)
        time_parse(str_copy_n(record, (size_t)(stream - record)), &time);
    if (time < reader->since)
        return;
    if (reader->timestamps && !reader->mid_line)
        g_string_append_printf(out, "%s ", time_format(time, 9));
    reader->mid_line = tag[1] == 'P';
    g_string_append_len(out, tag + 3, end - (tag + 3) + !reader->mid_line);
}

/* Decode the next whole records. Returns false if there are none yet. */
static bool read_some(Reader *reader, GString *out)
{
    SCRATCH_SCOPE;
    char *chunk = scratch_alloc(CHUNK), *at = chunk;
    ssize_t len = reader->bytes_left > 0 ? pread(reader->fd, chunk, CHUNK, reader->offset) : 0;
    size_t before = out->len;
    for (char *end; len > 0 && (end = memchr(at, '\n', (size_t)(chunk + len - at))); at = end + 1)
        decode_record(reader, at, end, out);
    reader->offset += at - chunk;
    g_string_truncate(out, before + (size_t)MIN((int64_t)(out->len - before), reader->bytes_left));
    reader->bytes_left -= (int64_t)(out->len - before);
    return at > chunk;
}

/* Where the last `count` records begin. */
static off_t tail_offset(int fd, int64_t count)
{
    char *chunk = scratch_alloc(CHUNK);
    for (off_t end = lseek(fd, 0, SEEK_END); end > 0; end -= (off_t)CHUNK) {
        off_t start = MAX(end - (off_t)CHUNK, 0);
        ssize_t len = pread(fd, chunk, (size_t)(end - start), start);
        for (char *at; len > 0 && (at = memrchr(chunk, '\n', (size_t)len)); len = at - chunk) {
            if (count-- == 0)
                return start + (at - chunk) + 1;
        }
    }
    return 0;
}

const char *log_tail(const char *path, int64_t lines, size_t max_bytes)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    Reader reader = { .fd = fd, .offset = tail_offset(fd, lines), .bytes_left = INT64_MAX };
    GString *out = scratch_buffer();
    while (read_some(&reader, out)) {
    }
    size_t len = MIN(out->len, max_bytes);
    return scratch_defer(g_free, g_utf8_make_valid(out->str + out->len - len, (gssize)len));
}

/* ---- Serving ---- */

static bool flag(const HttpExchange *exchange, const char *name)
{
    const char *value = http_param(exchange, name);
    return value && !str_in(str_lower(value), "0", "false");
}

static int64_t number(const HttpExchange *exchange, const char *name, int64_t fallback)
{
    int64_t value;
    return str_to_int(str_or(http_param(exchange, name), ""), &value) && value >= 0 ? value : fallback;
}

/* Which run's log is meant. While a container waits to restart, its last run is both latest and previous. */
static int choose_run(const Container *container, bool previous, int64_t *ret, Error *err)
{
    const char *name = str_quote(container->name), *pod = str_quote(meta_name(container->pod->object));
    const Doc *waiting = container_is_running(container) ? NULL : container_waiting_state(container);
    *ret = doc_int(container->run, "restartCount") - (previous && !waiting);
    if (previous && (*ret < 0 || !container->run))
        return error_set(err, REASON_BAD_REQUEST, "previous terminated container %s in pod %s not found",
                         name, pod);
    if (container->run)
        return 0;
    const char *reason = doc_str(waiting, "reason");
    if (str_in(reason, "ErrImagePull", "ImagePullBackOff"))
        reason =
            str_eq(reason, "ErrImagePull") ? "image can't be pulled" : "trying and failing to pull image";
    return error_set(err, REASON_BAD_REQUEST, "container %s in pod %s is waiting to start: %s", name, pod,
                     reason);
}

typedef struct {
    Node *node;
    const char *uid, *container, *path;
    int64_t restart_count;
    bool follow, client_gone;
} LogRequest;

static bool is_still_written(const LogRequest *request)
{
    const Pod *pod = g_hash_table_lookup(request->node->pods, request->uid);
    const Container *container = pod ? pod_container(pod, request->container) : NULL;
    return container && !container->ended &&
           doc_int(container->run, "restartCount") == request->restart_count;
}

static void on_client_gone(void *data)
{
    LogRequest *request = data;
    request->client_gone = true;
    log_watcher_poke(request->node);
}

static int send_rest(Reader *reader, HttpStream *stream, GString *buffer)
{
    while (read_some(reader, g_string_truncate(buffer, 0))) {
        http_stream_write(stream, bytes_in(buffer));
        if (http_stream_drain(stream, FOREVER, NULL) < 0)
            return -1;
        fiber_pace();
    }
    return 0;
}

static bool was_replaced(int fd, const char *path)
{
    struct stat held, named;
    return stat(path, &named) == 0 && (fstat(fd, &held) < 0 || held.st_ino != named.st_ino);
}

/* The file is looked at before it is read, and read last of all, so that nothing is missed in between. */
static void send_log(LogRequest *request, Reader *reader, HttpStream *stream)
{
    GString *buffer = scratch_buffer();
    for (;;) {
        bool live = request->follow && is_still_written(request);
        bool replaced = request->follow && was_replaced(reader->fd, request->path);
        off_t before = reader->offset;
        if (send_rest(reader, stream, buffer) < 0 || request->client_gone || reader->bytes_left <= 0)
            return;
        if (replaced) {
            fd_close(&reader->fd);
            reader->fd = open(request->path, O_RDONLY | O_CLOEXEC);
            reader->offset = 0;
        } else if (!live || (reader->offset == before &&
                             cond_wait(&request->node->log_watcher->changed, FOREVER, NULL) < 0)) {
            return;
        }
    }
}

int serve_logs(HttpExchange *exchange, Container *container, Error *err)
{
    Node *node = container->pod->node;
    LogRequest request = { node, str_copy(container->pod->uid), str_copy(container->name),
                           .follow = flag(exchange, "follow") };
    if (choose_run(container, flag(exchange, "previous"), &request.restart_count, err) < 0)
        return -1;
    request.path = container_log_path(container, request.restart_count);
    int descriptor = request.follow ? watch_directory(node, pod_disk_path(container->pod, ""), err) : 0;
    if (descriptor < 0)
        return -1;

    Reader reader = {
        .fd = open(request.path, O_RDONLY | O_CLOEXEC), /* a run that has only just begun has none yet */
        .timestamps = flag(exchange, "timestamps"),
        .bytes_left = number(exchange, "limitBytes", INT64_MAX),
    };
    int64_t lines = number(exchange, "tailLines", -1), seconds = number(exchange, "sinceSeconds", -1);
    reader.offset = lines < 0 ? 0 : tail_offset(reader.fd, lines);
    if (seconds >= 0)
        reader.since = MAX(clock_now() - duration_seconds(seconds), 0);
    else
        time_parse(str_or(http_param(exchange, "sinceTime"), ""), &reader.since);

    HttpStream *stream = http_stream_begin(exchange, 200, "text/plain");
    http_stream_on_close(stream, on_client_gone, &request);
    send_log(&request, &reader, stream);
    http_stream_end(stream);
    fd_close(&reader.fd);
    if (request.follow)
        count_user(node->log_watcher, descriptor, -1);
    return 0;
}
