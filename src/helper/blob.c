/* Reading parts of files through libarchive. */
#include "helper/blob.h"

#include "image/layout.h"

#include <openssl/evp.h>

int64_t expansion_limit(int64_t stored)
{
    return (int64_t)(1024 * MIB) + 100 * stored;
}

int blob_read(Blob blob, Bytes *ret, Error *err)
{
    if (blob.size > (int64_t)IMAGE_JSON_MAX_BYTES)
        return error_set(err, REASON_BAD_REQUEST, "it is larger than %zu MiB", IMAGE_JSON_MAX_BYTES / MIB);
    char *data = scratch_new(char, blob.size + 1);
    if (pread(blob.fd, data, blob.size, blob.offset) != blob.size)
        return error_set(err, REASON_BAD_REQUEST, "it is cut short");
    *ret = (Bytes){ data, blob.size };
    return 0;
}

Archive *reader_new(void)
{
    /* Not every filter: libarchive would run outside programs for some of the others. */
    Archive *reader = archive_read_new();
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    return reader;
}

static la_ssize_t read_blob(Archive *reader, void *data, const void **ret)
{
    static char buffer[256 * KIB]; /* one blob is read at a time */
    Blob *blob = data;
    ssize_t got = pread(blob->fd, buffer, MIN((int64_t)sizeof buffer, blob->size), blob->offset);
    if (got < 0) {
        archive_set_error(reader, errno, "%s", g_strerror(errno));
        return -1;
    }
    blob->offset += got;
    blob->size -= got;
    *ret = buffer;
    return got;
}

int reader_open_blob(Archive *reader, Blob *blob)
{
    return archive_read_open(reader, blob, NULL, read_blob, NULL);
}

int reader_error(Archive *reader, Error *err)
{
    return error_set(err, REASON_BAD_REQUEST, "%s", str_or(archive_error_string(reader), "damaged data"));
}

static void sha256_free(void *hash)
{
    EVP_MD_CTX_free(hash);
}

/* OpenSSL's rather than GLib's, for the processor's SHA instructions. */
Sha256 *sha256_new(void)
{
    Sha256 *hash = scratch_defer(sha256_free, EVP_MD_CTX_new());
    EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    return hash;
}

void sha256_add(Sha256 *hash, Bytes piece)
{
    EVP_DigestUpdate(hash, piece.data, piece.len);
}

const char *sha256_digest(Sha256 *hash)
{
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned len;
    GString *text = g_string_append(scratch_buffer(), "sha256:");
    EVP_DigestFinal_ex(hash, sum, &len);
    for (unsigned i = 0; i < len; i++)
        g_string_append_printf(text, "%02x", sum[i]);
    return text->str;
}
