/* Folders, archives and single files. */
#include "why/source.h"

#include "base/fiber.h"
#include "base/fs.h"
#include "image/helper.h"

#define READ_SIZE (256 * KIB)
#define MAX_FOLDER_DEPTH 16
#define LARGE_JSON (4 * MIB)

Bytes source_peek(Source *source, size_t want)
{
    GString *buffer = source->buffer;
    while (buffer->len - source->at < MIN(want, source->left)) {
        g_string_erase(buffer, 0, (gssize)source->at);
        source->at = 0;
        size_t len = buffer->len;
        ssize_t got = read(source->fd, g_string_set_size(buffer, len + READ_SIZE)->str + len, READ_SIZE);
        bool again = got < 0 && errno == EAGAIN && fiber_wait_fd(source->fd, FD_READ, FOREVER, NULL) == 0;
        g_string_truncate(buffer, len + MAX(got, 0));
        if (got <= 0 && !again)
            source->left = len;
    }
    return (Bytes){ buffer->str + source->at, MIN(buffer->len - source->at, source->left) };
}

void source_take(Source *source, size_t len)
{
    source->at += len;
    source->left -= len;
}

static void read_file(Evidence *evidence, int fd, size_t size, const char *name, GString *buffer)
{
    read_snapshot_file(evidence, name, &(Source){ fd, g_string_truncate(buffer, 0), .left = size });
}

/* Files come before folders, so that a namespace's pods are known before their logs. Links are not followed.
 */
static void read_folder(Evidence *evidence, int dir, const char *prefix, int depth, GString *buffer)
{
    StrList names = { 0 }, folders = { 0 };
    g_auto(Error) err = { 0 };
    if (dir_list(dir, ".", &names, &err) < 0)
        evidence_note_gap(evidence, err.message);
    STR_EACH (name, names) {
        struct stat status;
        if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
            str_list_add(&folders, name);
        SCRATCH_SCOPE;
        AUTO_FD int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
            read_file(evidence, fd, status.st_size, str_cat(prefix, name), buffer);
        else if (fd < 0 && errno == EACCES)
            evidence_note_gap(evidence, strf("%s%s may not be read.", prefix, name));
    }
    STR_EACH (name, folders) {
        SCRATCH_SCOPE;
        AUTO_FD int inner = depth < MAX_FOLDER_DEPTH ? dir_open(dir, name, NULL) : -1;
        if (inner >= 0)
            read_folder(evidence, inner, str_cat(prefix, name, "/"), depth + 1, buffer);
    }
}

typedef struct {
    Evidence *evidence;
    const char *path;
    int ends[2];
} Unpacking;

static int unpack(Unpacking *job, Error *err)
{
    const Doc *reply;
    int result = helper_call("unpack", doc_build("{path:%s}", job->path), job->ends[1], &reply, err);
    fd_close(&job->ends[1]);
    return result;
}

static void read_unpacked(Unpacking *job)
{
    SCRATCH_SCOPE;
    Source source = { job->ends[0], scratch_buffer() };
    for (;;) {
        SCRATCH_SCOPE;
        source.left = SIZE_MAX;
        Bytes head = source_peek(&source, 8 * KIB);
        const char *end = memchr(head.data, '\n', head.len);
        if (!end)
            return;
        char *name;
        size_t size = strtoull(head.data, &name, 10);
        name = str_copy_n(name + 1, end - name - 1);
        source_take(&source, end + 1 - head.data);
        source.left = size;
        read_snapshot_file(job->evidence, name, &source);
    }
}

static int unpack_or_read(size_t index, void *job, Error *err)
{
    if (index == 0)
        return unpack(job, err);
    read_unpacked(job);
    return 0;
}

static int read_archive(Evidence *evidence, const char *path, Error *err)
{
    Unpacking job = { evidence, path };
    if (pipe2(job.ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    fcntl(job.ends[0], F_SETFL, O_NONBLOCK);
    fcntl(job.ends[0], F_SETPIPE_SZ, (int)MIB);
    int result = fiber_parallel(2, unpack_or_read, &job, err);
    fd_close(&job.ends[0]);
    return result;
}

static bool is_archive(int fd)
{
    char head[262] = { 0 };
    if (pread(fd, head, sizeof(head), 0) < 0)
        return false;
    STR_EACH (magic, str_list_of(STRINGS("\x1f\x8b", "PK\3\4", "\x28\xb5\x2f\xfd", "\3757zXZ", "BZh9")))
        if (memcmp(head, magic, strlen(magic)) == 0)
            return true;
    return memcmp(head + 257, "ustar", 5) == 0;
}

int evidence_read_path(Evidence *evidence, const char *path, Error *err)
{
    AUTO_FD int fd = str_eq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    Bytes text;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, REASON_BAD_REQUEST, "open %s: %s", path, g_strerror(errno));
    if (is_archive(fd))
        return read_archive(evidence, str_eq(path, "-") ? strf("/proc/%d/fd/%d", getpid(), fd) : path, err);
    if (S_ISDIR(status.st_mode))
        read_folder(evidence, fd, "", 0, scratch_buffer());
    else if (str_ends(path, ".json") && (size_t)status.st_size > LARGE_JSON)
        read_file(evidence, fd, status.st_size, path, scratch_buffer());
    else if (fd_read_all(fd, MAX_PASTE, &text, err) < 0)
        return error_set(err, REASON_BAD_REQUEST, "%s: %s", path, err->message);
    else
        evidence_read_paste(evidence, text, str_eq(path, "-") ? "input" : path);
    return 0;
}
