/* Finding, listing and untagging images. */
#include "base/fs.h"
#include "doc/json.h"
#include "image/layout.h"

#include <sys/file.h>

enum {
    SHORT_ID_MIN_LEN = 4
};

static ImageStore shared_part(const ImageStore *store)
{
    return (ImageStore){ .home = store->home };
}

/* The cluster's own tags, then the shared ones that those do not hide. */
static int visible_tags(const ImageStore *store, DocList *ret, Error *err)
{
    ImageStore shared = shared_part(store);
    DocList common = { 0 };
    if ((store->cluster && layout_read_tags(store, ret, err) < 0) ||
        layout_read_tags(&shared, &common, err) < 0)
        return -1;
    FOR_EACH (tag, common)
        if (!store->cluster || !file_exists(AT_FDCWD, layout_tag_path(store, doc_str(tag, "reference"))))
            doc_list_add(ret, tag);
    return 0;
}

static const Doc *tag_named(const ImageStore *store, const char *reference)
{
    Bytes text;
    const Doc *tag;
    if (file_read(AT_FDCWD, layout_tag_path(store, reference), IMAGE_JSON_MAX_BYTES, &text, NULL) < 0)
        return NULL;
    return json_parse(text, &tag, NULL) < 0 ? NULL : tag;
}

/* Gives NULL if there is none. A digest also finds the tag that was pulled or loaded with it. */
static int find_tag(const ImageStore *store, const char *reference, const Doc **ret, Error *err)
{
    ImageStore shared = shared_part(store);
    DocList tags = { 0 };
    *ret = tag_named(store, reference) ?: tag_named(&shared, reference);
    if (*ret || !strstr(reference, "sha256:"))
        return 0;
    if (visible_tags(store, &tags, err) < 0)
        return -1;
    *ret = doc_find(doc_of_list(tags), "", digest_hex(reference) ? "id" : "pinned", reference);
    if (!*ret && digest_hex(reference))
        *ret = doc_build("{reference:%s, id:%s, pinned:%s}", reference, reference, reference);
    return 0;
}

static int image_from_tag(const ImageStore *store, const Doc *tag, Image *ret, Error *err)
{
    Image image = {
        .reference = doc_str(tag, "reference"),
        .id = doc_str(tag, "id"),
        .pinned = doc_str(tag, "pinned"),
        .loaded = doc_bool(tag, "loaded"),
        .added = doc_time(tag, "added"),
    };
    const Doc *config;
    StrList layers;
    if (layout_read_config(store, str_or(digest_hex(image.id), "unknown"), &config, err) < 0 ||
        layout_layers_of(config, &layers, err) < 0)
        return -1;
    image.config = doc_get(config, "config");

    /* Overlayfs refuses a repeated layer, whose upper copy hides all of its lower one anyway. */
    for (size_t i = layers.len; i-- > 0;) {
        const char *path = layout_path(store, "layers", layers.items[i]);
        if (!str_list_has(image.layers, path)) {
            str_list_add(&image.layers, path);
            image.size += layout_layer_size(store, layers.items[i]);
        }
    }
    if (!layers.len) {
        str_list_add(&image.layers, layout_path(store, "layers", "empty"));
        if (dir_make(AT_FDCWD, image.layers.items[0], 0755, err) < 0)
            return -1;
    }
    *ret = image;
    return 0;
}

static int hold(const ImageStore *store, const char *id, Error *err)
{
    if (!store->holder)
        return 0;
    const char *folder = layout_path(store, layout_folder(store, "held"), store->holder);
    const char *path = str_cat(folder, "/", digest_hex(id));
    if (file_exists(AT_FDCWD, path))
        return 0;
    if (dir_make(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    return file_write(AT_FDCWD, path, bytes_of(""), 0600, err);
}

int image_find(const ImageStore *store, const char *reference, Image *ret, Error *err)
{
    const Doc *tag;
    if (!digest_hex(reference) && image_reference_expand(reference, &reference, err) < 0)
        return -1;
    AUTO_FD int lock = layout_lock(store, LOCK_SH, err);
    if (lock < 0 || find_tag(store, reference, &tag, err) < 0)
        return -1;
    if (!tag)
        return error_set(err, REASON_NOT_FOUND, "no such image: %s", reference);
    return image_from_tag(store, tag, ret, err) < 0 ? -1 : hold(store, ret->id, err);
}

static int by_reference(const Doc *a, const Doc *b)
{
    return strcmp(doc_str(a, "reference"), doc_str(b, "reference"));
}

int image_list(const ImageStore *store, Image **ret, size_t *ret_count, Error *err)
{
    DocList tags = { 0 };
    AUTO_FD int lock = layout_lock(store, LOCK_SH, err);
    if (lock < 0 || visible_tags(store, &tags, err) < 0)
        return -1;
    Image *images = scratch_new(Image, tags.len);
    FOR_EACH (tag, doc_list_sorted(tags, by_reference))
        if (image_from_tag(store, tag, &images[tag_index], err) < 0)
            return error_wrap(err, "image %s", doc_str(tag, "reference"));
    *ret = images;
    *ret_count = tags.len;
    return 0;
}

static int tags_of_id(const ImageStore *store, const char *text, DocList *ret, Error *err)
{
    const char *prefix = str_after(text, "sha256:") ?: text;
    DocList tags = { 0 };
    if (strlen(prefix) >= SHORT_ID_MIN_LEN && layout_read_tags(store, &tags, err) < 0)
        return -1;
    FOR_EACH (tag, tags) {
        if (!str_starts(doc_str(tag, "id"), str_cat("sha256:", prefix)))
            continue;
        if (ret->len && !doc_same(tag, ret->items[0], "id"))
            return error_set(err, REASON_BAD_REQUEST, "more than one image has an id that starts with %s",
                             text);
        doc_list_add(ret, tag);
    }
    return 0;
}

int image_remove(const ImageStore *store, const char *reference, Error *err)
{
    ImageStore shared = shared_part(store);
    DocList tags = { 0 };
    const char *full;
    const Doc *named = NULL;
    if (!digest_hex(reference) && image_reference_expand(reference, &full, NULL) == 0 &&
        find_tag(&shared, full, &named, err) < 0)
        return -1;
    doc_list_add(&tags, named);
    if (!named && tags_of_id(&shared, reference, &tags, err) < 0)
        return -1;
    if (!tags.len)
        return error_set(err, REASON_NOT_FOUND, "no such image: %s", reference);
    FOR_EACH (tag, tags)
        if (tree_remove(AT_FDCWD, layout_tag_path(&shared, doc_str(tag, "reference")), err) < 0)
            return -1;
    return 0;
}
