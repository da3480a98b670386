/* A layer is decompressed by one libarchive reader and untarred by a second; between the two, its bytes
 * are counted and hashed. It takes its name in the store only if the hash is the one that the image's
 * configuration promised. */
#include "helper/import.h"

#include "base/fs.h"
#include "doc/json.h"
#include "helper/extract.h"

#include <stdio.h>

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#endif

enum {
    MAX_INDEX_DEPTH = 4
};

typedef struct {
    Archive *source;
    Sha256 *hash;
    int64_t *budget;
    bool ended;
} Meter;

static la_ssize_t read_metered(Archive *tar, void *data, const void **ret)
{
    Meter *meter = data;
    size_t len = 0;
    la_int64_t offset;
    int result = meter->ended ? ARCHIVE_EOF : archive_read_data_block(meter->source, ret, &len, &offset);
    meter->ended = result == ARCHIVE_EOF;
    if (meter->ended)
        return 0;
    *meter->budget -= (int64_t)len;
    if (result != ARCHIVE_OK || *meter->budget < 0) {
        archive_set_error(tar, EINVAL, "%s", str_or(archive_error_string(meter->source), "damaged data"));
        return -1;
    }
    sha256_add(meter->hash, (Bytes){ *ret, len });
    return (la_ssize_t)len;
}

static int unpack(Import *import, Blob blob, const char *hex, int root, int64_t *ret_size, Error *err)
{
    g_autoptr(Archive) source = reader_new();
    struct archive_entry *entry;
    archive_read_support_format_raw(source);
    archive_read_support_format_empty(source);
    int first = reader_open_blob(source, &blob) ?: archive_read_next_header(source, &entry);
    if (first < 0)
        return reader_error(source, err);

    Meter meter = { source, sha256_new(), &import->budget, .ended = first == ARCHIVE_EOF };
    g_autoptr(Archive) tar = archive_read_new();
    archive_read_support_format_tar(tar);
    archive_read_support_format_empty(tar);
    if (archive_read_open(tar, &meter, NULL, read_metered, NULL) != ARCHIVE_OK)
        return reader_error(tar, err);
    if (extract_layer(tar, root, ret_size, err) < 0)
        return -1;
    for (const void *padding; !meter.ended;)
        if (read_metered(tar, &meter, &padding) < 0)
            return reader_error(tar, err);

    const char *actual = sha256_digest(meter.hash);
    if (!str_eq(digest_hex(actual), hex))
        return error_set(err, REASON_BAD_REQUEST, "its content has the digest %s instead", actual);
    return 0;
}

/* Processes that want the same layer take turns, on a byte of the lock file that its digest picks. */
static int lock_layer(const Import *import, const char *hex, short type, Error *err)
{
    struct flock range = { .l_type = type,
                           .l_start = g_ascii_strtoll(str_copy_n(hex, 15), NULL, 16),
                           .l_len = 1 };
    return fcntl(import->lock, F_OFD_SETLKW, &range) < 0 ? error_errno(err, "lock the layer") : 0;
}

static int add_layer(Import *import, const char *hex, const Doc *descriptor, Error *err)
{
    const ImageStore *store = &import->store;
    const char *staging = layout_path(store, "tmp", hex), *final = layout_path(store, "layers", hex);
    Blob blob;
    int64_t size = 0;
    if (file_exists(AT_FDCWD, final))
        return 0;
    if (import->open(import, descriptor, &blob, err) < 0 || tree_remove(AT_FDCWD, staging, err) < 0 ||
        dir_make(AT_FDCWD, staging, 0755, err) < 0)
        return -1;
    AUTO_FD int root = open(staging, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open %s", staging);
    if (unpack(import, blob, hex, root, &size, err) < 0) {
        tree_remove(AT_FDCWD, staging, NULL);
        if (import->budget < 0)
            error_set(err, REASON_BAD_REQUEST,
                      "it expands to more than 1 GiB plus 100 times the image's size");
        return -1;
    }
    if (file_write(AT_FDCWD, layout_path(store, "sizes", hex), bytes_of(str_from_int(size)), 0600, err) < 0)
        return -1;
    AUTO_FD int layers = open(layout_path(store, "layers", NULL), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return rename(staging, final) < 0 || fsync(layers) < 0 ? error_errno(err, "put %s in place", final) : 0;
}

int import_layers(Import *import, Bytes config, DocList descriptors, Error *err)
{
    const Doc *parsed;
    StrList layers;
    if (json_parse(config, &parsed, err) < 0)
        return error_wrap(err, "read the image's configuration");
    if (layout_layers_of(parsed, &layers, err) < 0)
        return -1;
    if (layers.len != descriptors.len)
        return error_set(err, REASON_BAD_REQUEST, "the manifest lists %zu layers, but the configuration %zu",
                         descriptors.len, layers.len);
    FOR_EACH (descriptor, descriptors) {
        const char *hex = layers.items[descriptor_index];
        if (lock_layer(import, hex, F_WRLCK, err) < 0)
            return -1;
        int result = add_layer(import, hex, descriptor, err);
        lock_layer(import, hex, F_UNLCK, NULL);
        if (result < 0)
            return error_wrap(err, "layer sha256:%s", hex);
    }
    return 0;
}

int import_read(Import *import, const Doc *descriptor, bool is_manifest, Bytes *ret, Error *err)
{
    const char *digest = doc_str(descriptor, "digest");
    if (!digest_hex(digest))
        return error_set(err, REASON_BAD_REQUEST, "%s is not a SHA-256 digest", str_quote(digest));
    if (import->read(import, descriptor, is_manifest, ret, err) < 0)
        return -1;
    if (!str_eq(digest_of(*ret), digest))
        return error_set(err, REASON_BAD_REQUEST, "unexpected digest %s, expected %s", digest_of(*ret),
                         digest);
    return 0;
}

bool descriptor_fits_machine(const Doc *descriptor)
{
    const Doc *platform = doc_get(descriptor, "platform");
    return !doc_len(platform, "") ||
           (doc_is(platform, "os", "linux") && doc_is(platform, "architecture", ARCHITECTURE));
}

/* The plainest variant that fits, since every processor runs that; and a stated platform before none. */
static const Doc *choose_manifest(const Doc *index)
{
    const Doc *best = NULL;
    DOC_EACH (candidate, index, "manifests")
        if (descriptor_fits_machine(candidate) &&
            (!best || (doc_has(candidate, "platform") &&
                       (!doc_has(best, "platform") || strcmp(doc_str(candidate, "platform.variant"),
                                                             doc_str(best, "platform.variant")) < 0))))
            best = candidate;
    return best;
}

int import_manifest(Import *import, Bytes text, Bytes *ret_config, Error *err)
{
    const Doc *manifest;
    for (int depth = 0;; depth++) {
        if (json_parse(text, &manifest, err) < 0)
            return error_wrap(err, "read the manifest");
        if (!doc_has(manifest, "manifests") || depth == MAX_INDEX_DEPTH)
            break;
        const Doc *chosen = choose_manifest(manifest);
        if (!chosen)
            return error_set(err, REASON_NOT_FOUND,
                             "no match for platform linux/" ARCHITECTURE " in manifest");
        if (import_read(import, chosen, true, &text, err) < 0)
            return -1;
    }
    if (doc_int(manifest, "schemaVersion") != 2 || !doc_has(manifest, "config"))
        return error_set(err, REASON_BAD_REQUEST, "not an OCI or Docker schema 2 image manifest");
    if (import_read(import, doc_get(manifest, "config"), false, ret_config, err) < 0)
        return -1;
    return import_layers(import, *ret_config, doc_items(manifest, "layers"), err);
}
