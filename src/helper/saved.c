/* The archive in a saved cluster; see cluster/saved.h. */
#include "base/fs.h"
#include "helper/commands.h"
#include "helper/extract.h"
#include "image/helper.h"

#include <archive_entry.h>
#include <stdio.h>

#define BLOCK (256 * KIB)

typedef struct archive_entry Entry;
typedef struct archive_entry_linkresolver Links;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Entry, archive_entry_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Links, archive_entry_linkresolver_free)

static int failed(Archive *archive, const char *name, Error *err)
{
    int code = archive_errno(archive);
    return error_set(err, REASON_INTERNAL, "copy %.200s: %s", str_printable(name),
                     code > 0 ? g_strerror(code) : archive_error_string(archive));
}

static int add_entry(Archive *tar, Links *links, Archive *disk, Entry *entry, const char *name, Error *err)
{
    static char buffer[BLOCK];
    if (strlen(name) >= PATH_MAX - 1)
        return error_set(err, REASON_INTERNAL, "copy %.200s...: its name is too long", str_printable(name));
    archive_entry_copy_pathname(entry, name);
    Entry *spare = NULL;
    archive_entry_linkify(links, &entry, &spare);
    if (archive_write_header(tar, entry) < ARCHIVE_WARN)
        return failed(tar, name, err);
    for (la_ssize_t got; archive_entry_size(entry) > 0 && (got = archive_read_data(disk, buffer, BLOCK));) {
        if (got < 0)
            return failed(disk, name, err);
        if (archive_write_data(tar, buffer, (size_t)got) < 0)
            return failed(tar, name, err);
    }
    return 0;
}

static int add_tree(Archive *tar, Links *links, const char *from, const char *to, Error *err)
{
    g_autoptr(Archive) disk = archive_read_disk_new();
    archive_read_disk_set_symlink_physical(disk);
    archive_read_disk_set_behavior(disk, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS | ARCHIVE_READDISK_NO_FFLAGS);
    if (archive_read_disk_open(disk, from) != ARCHIVE_OK)
        return failed(disk, from, err);
    for (;;) {
        SCRATCH_SCOPE;
        g_autoptr(Entry) entry = archive_entry_new();
        int status = archive_read_next_header2(disk, entry);
        if (status == ARCHIVE_EOF)
            return 0;
        if (status < ARCHIVE_WARN)
            return failed(disk, from, err);
        archive_read_disk_descend(disk);
        mode_t type = archive_entry_filetype(entry);
        if (type == AE_IFSOCK || type == AE_IFCHR || type == AE_IFBLK)
            continue;
        if (add_entry(tar, links, disk, entry, str_cat(to, archive_entry_pathname(entry) + strlen(from)),
                      err) < 0)
            return -1;
    }
}

int helper_save(const Doc *request, const Doc **ret, Error *err)
{
    if (chdir(doc_str(request, "dir")) < 0)
        return error_errno(err, "enter %s", doc_str(request, "dir"));
    g_autoptr(Archive) tar = archive_write_new();
    g_autoptr(Links) links = archive_entry_linkresolver_new();
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    archive_write_set_format_pax(tar);
    archive_write_set_options(tar, "hdrcharset=BINARY"); /* a file's name is bytes */
    archive_write_set_bytes_per_block(tar, BLOCK);
    archive_write_set_bytes_in_last_block(tar, 512);
    if (archive_write_open_fd(tar, HELPER_FD_DATA) != ARCHIVE_OK)
        return failed(tar, "the cluster", err);
    DOC_EACH (file, request, "files")
        if (add_tree(tar, links, doc_str(file, "from"), doc_str(file, "to"), err) < 0)
            return -1;
    return archive_write_close(tar) == ARCHIVE_OK ? 0 : failed(tar, "the cluster", err);
}

/* Unpacked apart and then moved, so that the archive cannot replace the cluster's other files. */
int helper_restore(const Doc *request, const Doc **ret, Error *err)
{
    AUTO_FD int dir = dir_open(AT_FDCWD, doc_str(request, "dir"), err);
    if (dir < 0 || dir_make(dir, "restoring", 0700, err) < 0)
        return -1;
    AUTO_FD int staging = dir_open(dir, "restoring", err);
    if (staging < 0)
        return -1;
    g_autoptr(Archive) tar = archive_read_new();
    archive_read_support_format_tar(tar);
    if (archive_read_open_fd(tar, HELPER_FD_DATA, BLOCK) != ARCHIVE_OK)
        return reader_error(tar, err);
    if (extract_files(tar, staging, doc_bool(request, "owners"), err) < 0)
        return -1;
    STR_EACH (name, str_list_of(STRINGS("keys.json", "store.db", "nodes")))
        if (renameat(staging, name, dir, name) < 0 && !(errno == ENOENT && str_eq(name, "nodes")))
            return error_errno(err, "move %s into place", name);
    return tree_remove(dir, "restoring", err);
}
