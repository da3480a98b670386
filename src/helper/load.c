/* Loading a Docker or OCI archive. Its manifest may come last, so one pass notes where each member is, and
 * only then are the layers that we lack read. Members of a plain file are read in place; those of a pipe
 * or a compressed archive are first copied to a nameless file. */
#include "base/fs.h"
#include "doc/json.h"
#include "helper/commands.h"
#include "helper/import.h"
#include "image/helper.h"

#include <archive_entry.h>
#include <sys/file.h>

enum {
    MAX_MEMBERS = 100000,
    MAX_LINK_HOPS = 8,
};

typedef struct {
    Import import; /* first, so that its callbacks can find the rest */
    GHashTable *members;
    int spool;
    int64_t spooled;
    StrList references;
} Load;

typedef struct {
    Blob blob;
    const char *link; /* `docker save` stores a repeated layer as a link */
} ArchiveMember;

static const char *resolve(const char *path, const char *folder)
{
    return scratch_defer(g_free, g_canonicalize_filename(path, folder));
}

static int spool_member(Load *load, Archive *tar, Blob *ret, Error *err)
{
    const void *block;
    size_t len;
    la_int64_t offset;
    int result;
    *ret = (Blob){ load->spool, load->spooled, 0 };
    while ((result = archive_read_data_block(tar, &block, &len, &offset)) == ARCHIVE_OK) {
        ret->size += (int64_t)len;
        load->spooled += (int64_t)len;
        if (load->spooled > expansion_limit(archive_filter_bytes(tar, -1)))
            return error_set(err, REASON_BAD_REQUEST,
                             "it expands to more than 1 GiB plus 100 times its size");
        if (fd_write_all(load->spool, (Bytes){ block, len }, err) < 0)
            return error_wrap(err, "copy it into the image store");
    }
    return result == ARCHIVE_EOF ? 0 : reader_error(tar, err);
}

static int index_members(Load *load, int fd, Error *err)
{
    struct stat file;
    off_t start = lseek(fd, 0, SEEK_CUR);
    if (fstat(fd, &file) < 0 || S_ISDIR(file.st_mode))
        return error_set(err, REASON_BAD_REQUEST, "it is a directory, not an archive");
    g_autoptr(Archive) tar = reader_new();
    archive_read_support_format_tar(tar);
    if (archive_read_open_fd(tar, fd, 256 * KIB) != ARCHIVE_OK)
        return error_set(err, REASON_BAD_REQUEST, "not a tar archive: %s", archive_error_string(tar));
    bool in_place = S_ISREG(file.st_mode) && archive_filter_count(tar) == 1;

    struct archive_entry *entry;
    int result;
    for (size_t count = 0; (result = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF; count++) {
        if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || !archive_entry_pathname(entry))
            return reader_error(tar, err);
        if (count == MAX_MEMBERS)
            return error_set(err, REASON_BAD_REQUEST, "it has more than %d members", MAX_MEMBERS);
        const char *path = resolve(archive_entry_pathname(entry), "/");
        ArchiveMember *member = scratch_new(ArchiveMember, 1);
        if (archive_entry_hardlink(entry))
            member->link = resolve(archive_entry_hardlink(entry), "/");
        else if (archive_entry_symlink(entry))
            member->link = resolve(archive_entry_symlink(entry), resolve("..", path));
        else if (in_place && !archive_entry_sparse_count(entry))
            member->blob = (Blob){ fd, start + archive_filter_bytes(tar, 0), archive_entry_size(entry) };
        else if (spool_member(load, tar, &member->blob, err) < 0)
            return -1;
        g_hash_table_insert(load->members, g_strdup(path), member);
    }
    load->import.budget = expansion_limit(archive_filter_bytes(tar, -1));
    return 0;
}

static int find_member(const Load *load, const char *path, Blob *ret, Error *err)
{
    const ArchiveMember *member = g_hash_table_lookup(load->members, resolve(path, "/"));
    for (int hops = 0; member && member->link && hops < MAX_LINK_HOPS; hops++)
        member = g_hash_table_lookup(load->members, member->link);
    if (!member || member->link)
        return error_set(err, REASON_BAD_REQUEST, "the archive lacks %s", str_quote(path));
    *ret = member->blob;
    return 0;
}

static int read_member(const Load *load, const char *path, Bytes *ret, Error *err)
{
    Blob blob = { 0 };
    if (find_member(load, path, &blob, err) < 0)
        return -1;
    return blob_read(blob, ret, err) < 0 ? error_wrap(err, "read %s", str_quote(path)) : 0;
}

/* Gives NULL if the archive has no such member. */
static int parse_member(const Load *load, const char *path, const Doc **ret, Error *err)
{
    Bytes text;
    *ret = NULL;
    if (!g_hash_table_contains(load->members, resolve(path, "/")))
        return 0;
    if (read_member(load, path, &text, err) < 0)
        return -1;
    return json_parse(text, ret, err) < 0 ? error_wrap(err, "read %s", path) : 0;
}

/* Docker's manifest has a path where OCI's has a descriptor. */
static const char *path_of(const Doc *descriptor)
{
    if (doc_type(descriptor) == DOC_STRING)
        return doc_str(descriptor, "");
    return str_cat("blobs/", g_strdelimit(str_copy(doc_str(descriptor, "digest")), ":", '/'));
}

static int read_descriptor(Import *import, const Doc *descriptor, bool is_manifest, Bytes *ret, Error *err)
{
    return read_member((Load *)import, path_of(descriptor), ret, err);
}

static int open_descriptor(Import *import, const Doc *descriptor, Blob *ret, Error *err)
{
    return find_member((Load *)import, path_of(descriptor), ret, err);
}

static int add_image(Load *load, Bytes config, const char *name, const char *manifest_digest, Error *err)
{
    const char *reference = digest_of(config);
    if (name && image_reference_expand(name, &reference, err) < 0)
        return error_wrap(err, "the name %s", str_quote(name));
    str_list_add(&load->references, reference);
    return layout_add_image(&load->import.store, config, reference, manifest_digest, true, err);
}

static int load_docker(Load *load, const Doc *manifest, Error *err)
{
    DOC_EACH (image, manifest, "") {
        Bytes config;
        if (read_member(load, doc_str(image, "Config"), &config, err) < 0 ||
            import_layers(&load->import, config, doc_items(image, "Layers"), err) < 0)
            return -1;
        if (!doc_len(image, "RepoTags") && add_image(load, config, NULL, NULL, err) < 0)
            return -1;
        STR_EACH (name, doc_strings(image, "RepoTags"))
            if (add_image(load, config, name, NULL, err) < 0)
                return -1;
    }
    return 0;
}

/* OCI's own annotation often holds only a tag, which is no name. */
static const char *name_in_index(const Doc *descriptor)
{
    const Doc *annotations = doc_get(descriptor, "annotations");
    const char *full = doc_str(doc_member(annotations, "io.containerd.image.name"), "");
    const char *name = doc_str(doc_member(annotations, "org.opencontainers.image.ref.name"), "");
    bool bare_tag =
        !strpbrk(name, "/:") && (str_in(name, "", "latest") || g_ascii_isdigit(name[*name == 'v']));
    return *full ? full : bare_tag ? NULL : name;
}

static int load_oci(Load *load, const Doc *index, Error *err)
{
    FOR_EACH (descriptor, doc_list_filter(doc_items(index, "manifests"), descriptor_fits_machine)) {
        Bytes manifest, config;
        if (import_read(&load->import, descriptor, true, &manifest, err) < 0 ||
            import_manifest(&load->import, manifest, &config, err) < 0 ||
            add_image(load, config, name_in_index(descriptor), doc_str(descriptor, "digest"), err) < 0)
            return -1;
    }
    return 0;
}

static int load_archive(Load *load, Error *err)
{
    const Doc *docker, *oci;
    if (index_members(load, HELPER_FD_DATA, err) < 0 ||
        parse_member(load, "manifest.json", &docker, err) < 0 ||
        parse_member(load, "index.json", &oci, err) < 0)
        return -1;
    if (!docker && !oci)
        return error_set(err, REASON_BAD_REQUEST,
                         "not an image archive: it has neither manifest.json nor index.json "
                         "(`docker save` writes one, `docker export` does not)");

    /* An archive that is both has digests only in its index, and sometimes names only in its manifest. */
    bool use_oci = !docker || name_in_index(doc_at(doc_get(oci, "manifests"), 0));
    if ((use_oci ? load_oci(load, oci, err) : load_docker(load, docker, err)) < 0)
        return -1;
    return load->references.len ? 0
                                : error_set(err, REASON_BAD_REQUEST, "it holds no image for this machine");
}

int helper_load(const Doc *request, const Doc **ret, Error *err)
{
    ImageStore store = { doc_str(request, "home"), str_or(doc_str(request, "cluster"), NULL) };
    AUTO_FD int lock = layout_lock(&store, LOCK_SH, err);
    if (lock < 0)
        return -1;
    AUTO_FD int spool = open(layout_path(&store, "tmp", NULL), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spool < 0)
        return error_errno(err, "make a file in %s", layout_path(&store, "tmp", NULL));
    g_autoptr(GHashTable) members = str_table_new(NULL);
    Load load = {
        .import = { store, lock, .read = read_descriptor, .open = open_descriptor },
        .members = members,
        .spool = spool,
    };
    if (load_archive(&load, err) < 0)
        return -1;
    *ret = doc_of_strings(load.references);
    return 0;
}
