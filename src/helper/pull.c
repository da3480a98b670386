/* Pulling an image. Each layer that we lack is downloaded to a nameless file, and is unpacked only once its
 * size and digest are those of the manifest. */
#include "base/fs.h"
#include "helper/commands.h"
#include "helper/endpoints.h"
#include "helper/import.h"
#include "image/helper.h"

#include <stdio.h>
#include <sys/file.h>

enum {
    BAR_WIDTH = 30
};

typedef struct {
    Import import; /* first, so that its callbacks can find the rest */
    Registry *registry;
    int spool;
    bool show_progress;
} Pull;

typedef struct {
    const Pull *pull;
    const char *hex;
    int64_t size, received;
    Duration drawn_at;
    Sha256 *hash;
} Download;

static void draw_progress(Download *download, bool last)
{
    if (!download->pull->show_progress ||
        (!last && clock_monotonic() - download->drawn_at < 100 * MILLISECOND))
        return;
    download->drawn_at = clock_monotonic();
    int filled = (int)(BAR_WIDTH * (double)download->received / (double)MAX(download->size, 1));
    g_autofree char *bar = g_strnfill(filled, '=');
    dprintf(HELPER_FD_DATA, "\r%.12s [%-*s] %.1f of %.1f MB%s", download->hex, BAR_WIDTH, bar,
            (double)download->received / 1e6, (double)download->size / 1e6, last ? "\n" : "");
}

static int receive(Bytes piece, void *data, Error *err)
{
    Download *download = data;
    if ((int64_t)piece.len > download->size - download->received)
        return error_set(err, REASON_BAD_REQUEST,
                         "the registry sent more than the manifest's %" PRId64 " bytes", download->size);
    download->received += (int64_t)piece.len;
    sha256_add(download->hash, piece);
    draw_progress(download, false);
    return fd_write_all(download->pull->spool, piece, err);
}

static int download_layer(Import *import, const Doc *descriptor, Blob *ret, Error *err)
{
    const Pull *pull = (Pull *)import;
    const char *digest = doc_str(descriptor, "digest");
    Download download = { pull, digest_hex(digest), doc_int(descriptor, "size"), .hash = sha256_new() };
    if (!download.hex)
        return error_set(err, REASON_BAD_REQUEST, "%s is not a SHA-256 digest", str_quote(digest));
    if (ftruncate(pull->spool, 0) < 0)
        return error_errno(err, "empty the download file");

    int result = registry_get(pull->registry, str_cat("blobs/", digest), receive, &download, err);
    draw_progress(&download, true);
    if (result < 0)
        return -1;
    const char *actual = sha256_digest(download.hash);
    if (!str_eq(actual, digest))
        return error_set(err, REASON_BAD_REQUEST, "unexpected digest %s, expected %s", actual, digest);
    import->budget += expansion_limit(download.received) - expansion_limit(0);
    *ret = (Blob){ pull->spool, 0, download.received };
    return 0;
}

static int read_descriptor(Import *import, const Doc *descriptor, bool is_manifest, Bytes *ret, Error *err)
{
    const char *path = str_cat(is_manifest ? "manifests/" : "blobs/", doc_str(descriptor, "digest"));
    return registry_read(((Pull *)import)->registry, path, ret, err);
}

static int resolve_at(Pull *pull, Endpoint endpoint, const ImageReference *reference, Bytes *ret, Error *err)
{
    pull->registry = registry_new(&endpoint);
    int result = *reference->digest
                     ? import_read(&pull->import, doc_build("{digest:%s}", reference->digest), true, ret, err)
                     : registry_read(pull->registry, str_cat("manifests/", reference->tag), ret, err);
    const char *secure = str_after(endpoint.url, "https://");
    if (result == 0 || err->reason != REASON_UNAVAILABLE || !secure || !url_is_loopback(endpoint.url))
        return result;
    endpoint.url = str_cat("http://", secure);
    return resolve_at(pull, endpoint, reference, ret, err);
}

static int pull_from(Pull *pull, Endpoint endpoint, const ImageReference *reference, Error *err)
{
    const char *name = image_reference_format(reference);
    Bytes manifest, config;
    if (resolve_at(pull, endpoint, reference, &manifest, err) < 0)
        return error_wrap(err, "failed to resolve reference %s", str_quote(name));
    if (import_manifest(&pull->import, manifest, &config, err) < 0)
        return -1;
    return layout_add_image(&pull->import.store, config, name, digest_of(manifest), false, err);
}

int helper_pull(const Doc *request, const Doc **ret, Error *err)
{
    ImageStore store = { doc_str(request, "home") };
    ImageReference reference;
    EndpointList endpoints = { 0 };
    if (image_reference_parse(doc_str(request, "reference"), &reference, err) < 0 ||
        endpoints_for(store.home, &reference, doc_items(request, "credentials"), &endpoints, err) < 0)
        return -1;
    AUTO_FD int lock = layout_lock(&store, LOCK_SH, err);
    if (lock < 0)
        return -1;
    AUTO_FD int spool =
        open(layout_path(&store, "tmp", NULL), O_TMPFILE | O_RDWR | O_APPEND | O_CLOEXEC, 0600);
    if (spool < 0)
        return error_errno(err, "make a file in %s", layout_path(&store, "tmp", NULL));

    for (size_t i = 0; i < endpoints.len; i++) {
        Pull pull = {
            .import = { store, lock, expansion_limit(0), read_descriptor, download_layer },
            .spool = spool,
            .show_progress = isatty(HELPER_FD_DATA),
        };
        if (pull_from(&pull, endpoints.items[i], &reference, err) == 0)
            return 0;
    }
    /* The last error is that of the registry itself. Whatever it sent, the request was well formed. */
    if (err->reason == REASON_BAD_REQUEST)
        err->reason = REASON_INTERNAL;
    return error_wrap(err, "failed to pull and unpack image %s",
                      str_quote(image_reference_format(&reference)));
}
