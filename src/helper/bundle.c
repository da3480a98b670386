/* Snapshots as archives. Files travel to and from coracle as one stream, so nothing is unpacked on disk. */
#include "base/fs.h"
#include "helper/commands.h"
#include "image/helper.h"

#include <archive.h>
#include <archive_entry.h>

static void free_archive(void *archive)
{
    archive_free(archive);
}

static int failed(struct archive *archive, const char *path, Error *err)
{
    return error_set(err, REASON_BAD_REQUEST, "%s: %s", path,
                     str_or(archive_error_string(archive), "it is cut short"));
}

static int add_file(struct archive *archive, const char *name, Bytes content)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0600);
    archive_entry_set_size(entry, (la_int64_t)content.len);
    archive_entry_set_mtime(entry, clock_now() / SECOND, 0);
    bool done = archive_write_header(archive, entry) == ARCHIVE_OK &&
                archive_write_data(archive, content.data, content.len) >= 0;
    archive_entry_free(entry);
    return done ? 0 : -1;
}

int helper_pack(const Doc *request, const Doc **ret, Error *err)
{
    const char *path = doc_str(request, "path");
    Bytes files;
    if (fd_read_all(HELPER_FD_DATA, SIZE_MAX / 2, &files, err) < 0)
        return -1;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600); /* open until the helper ends */
    if (fd < 0)
        return error_errno(err, "create %s", path);
    struct archive *archive = scratch_defer(free_archive, archive_write_new());
    if (archive_write_set_format_filter_by_ext_def(archive, path, ".tar.gz") != ARCHIVE_OK ||
        archive_write_open_fd(archive, fd) != ARCHIVE_OK)
        return failed(archive, path, err);
    for (const char *at = files.data; at < files.data + files.len;) {
        char *name;
        size_t size = strtoull(at, &name, 10);
        const char *content = strchr(name, '\n') + 1;
        if (add_file(archive, str_copy_n(name + 1, content - name - 2), (Bytes){ content, size }) < 0)
            return failed(archive, path, err);
        at = content + size;
    }
    return archive_write_close(archive) == ARCHIVE_OK ? 0 : failed(archive, path, err);
}

/* Exactly the size that the header gave goes out, since the reader counts on it. */
static int send_file(struct archive *archive, struct archive_entry *entry, const char *path, Error *err)
{
    static char buffer[256 * KIB];
    la_int64_t left = archive_entry_size(entry);
    const char *name = str_printable(str_or(archive_entry_pathname(entry), "?"));
    if (fd_write_all(HELPER_FD_DATA, bytes_of(strf("%" PRId64 " %.4000s\n", left, name)), err) < 0)
        return -1;
    while (left > 0) {
        la_ssize_t got = archive_read_data(archive, buffer, MIN(sizeof(buffer), (size_t)left));
        if (got <= 0)
            return failed(archive, path, err);
        if (fd_write_all(HELPER_FD_DATA, (Bytes){ buffer, got }, err) < 0)
            return -1;
        left -= got;
    }
    return 0;
}

int helper_unpack(const Doc *request, const Doc **ret, Error *err)
{
    const char *path = doc_str(request, "path");
    struct archive *archive = scratch_defer(free_archive, archive_read_new());
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip(archive);
    if (archive_read_open_filename(archive, path, 256 * KIB) != ARCHIVE_OK)
        return failed(archive, path, err);
    int status;
    for (struct archive_entry *entry;
         (status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN;) {
        SCRATCH_SCOPE;
        if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_size(entry) > 0 &&
            send_file(archive, entry, path, err) < 0)
            return -1;
    }
    return status == ARCHIVE_EOF ? 0 : failed(archive, path, err);
}
