/* Paths, the lock and the small records of the image store. */
#include "image/layout.h"

#include "base/fiber.h"
#include "base/fs.h"
#include "doc/json.h"

#include <sys/file.h>

const char *layout_path(const ImageStore *store, const char *folder, const char *name)
{
    return str_cat(store->home, "/images/", folder, name ? "/" : "", name ? name : "");
}

const char *layout_folder(const ImageStore *store, const char *kind)
{
    return store->cluster ? str_cat("clusters/", store->cluster, "/", kind) : kind;
}

int layout_list(const ImageStore *store, const char *folder, StrList *ret, Error *err)
{
    const char *path = layout_path(store, folder, NULL);
    *ret = (StrList){ 0 };
    return file_exists(AT_FDCWD, path) ? dir_list(AT_FDCWD, path, ret, err) : 0;
}

int layout_lock(const ImageStore *store, int operation, Error *err)
{
    const char *path = layout_path(store, "lock", NULL);
    if (!file_exists(AT_FDCWD, path))
        STR_EACH (folder, str_list_of(STRINGS("layers", "sizes", "configs", "tmp")))
            if (dir_make(AT_FDCWD, layout_path(store, folder, NULL), 0700, err) < 0)
                return -1;
    AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "open %s", path);

    /* A lock cannot be waited for on the loop; prune holds it only while it renames. */
    while (flock(fd, operation | (fiber_self() ? LOCK_NB : 0)) < 0) {
        if (errno != EWOULDBLOCK)
            return error_errno(err, "lock %s", path);
        if (fiber_sleep(20 * MILLISECOND, err) < 0)
            return -1;
    }
    return TAKE_FD(fd);
}

static int read_json(const char *path, const Doc **ret, Error *err)
{
    Bytes text;
    if (file_read(AT_FDCWD, path, IMAGE_JSON_MAX_BYTES, &text, err) < 0)
        return -1;
    return json_parse(text, ret, err) < 0 ? error_wrap(err, "%s is damaged", path) : 0;
}

int layout_layers_of(const Doc *config, StrList *ret, Error *err)
{
    StrList layers = { 0 };
    if (!doc_is(config, "rootfs.type", "layers"))
        return error_set(err, REASON_BAD_REQUEST, "not a container image: its configuration has no layers");
    DOC_EACH (id, config, "rootfs.diff_ids") {
        const char *hex = digest_hex(doc_str(id, ""));
        if (!hex)
            return error_set(err, REASON_BAD_REQUEST, "%s is not a SHA-256 digest", json_text(id));
        str_list_add(&layers, hex);
    }
    if (layers.len > IMAGE_MAX_LAYERS)
        return error_set(err, REASON_BAD_REQUEST, "the image has more than %d layers", IMAGE_MAX_LAYERS);
    *ret = layers;
    return 0;
}

int layout_read_config(const ImageStore *store, const char *hex, const Doc **ret, Error *err)
{
    return read_json(layout_path(store, "configs", hex), ret, err);
}

int64_t layout_layer_size(const ImageStore *store, const char *hex)
{
    Bytes text;
    int64_t size;
    bool known = file_read(AT_FDCWD, layout_path(store, "sizes", hex), KIB, &text, NULL) == 0;
    return known && str_to_int(text.data, &size) ? size : 0;
}

const char *layout_tag_path(const ImageStore *store, const char *reference)
{
    return layout_path(store, layout_folder(store, "tags"), digest_hex(digest_of(bytes_of(reference))));
}

int layout_read_tags(const ImageStore *store, DocList *ret, Error *err)
{
    const char *folder = layout_folder(store, "tags");
    StrList names;
    if (layout_list(store, folder, &names, err) < 0)
        return -1;
    STR_EACH (name, names) {
        g_auto(Error) failure = { 0 };
        const Doc *tag = NULL;
        if (!digest_hex(str_cat("sha256:", name)))
            continue; /* still being written */
        if (read_json(layout_path(store, folder, name), &tag, &failure) < 0 &&
            failure.reason != REASON_NOT_FOUND)
            return error_copy(err, &failure);
        doc_list_add(ret, tag);
    }
    return 0;
}

int layout_add_image(const ImageStore *store, Bytes config, const char *reference,
                     const char *manifest_digest, bool loaded, Error *err)
{
    const char *id = digest_of(config), *pinned = id;
    ImageReference parts;
    if (manifest_digest && !digest_hex(reference) && image_reference_parse(reference, &parts, NULL) == 0) {
        parts.digest = manifest_digest;
        pinned = image_reference_format(&parts);
    }
    const Doc *tag = doc_build("{reference:%s, id:%s, pinned:%s, loaded:%p, added:%p}", reference, id, pinned,
                               doc_of_bool(loaded), doc_of_time(clock_now()));
    const char *config_path = layout_path(store, "configs", digest_hex(id));

    if (!file_exists(AT_FDCWD, config_path) &&
        file_replace(AT_FDCWD, config_path, config, 0600, true, err) < 0)
        return -1;
    if (dir_make(AT_FDCWD, layout_path(store, layout_folder(store, "tags"), NULL), 0700, err) < 0)
        return -1;
    return file_replace(AT_FDCWD, layout_tag_path(store, reference), bytes_of(json_text(tag)), 0600, true,
                        err);
}
