/* Collecting what no tag and no cluster refers to: mark the configurations and their layers, sweep the rest.
 */
#include "base/fiber.h"
#include "base/fs.h"
#include "image/layout.h"
#include "object/meta.h"

#include <stdio.h>
#include <sys/file.h>

/* `used` has both kinds of digest, which cannot coincide. */
static int mark_image(const ImageStore *store, const char *hex, GHashTable *used, Error *err)
{
    const Doc *config;
    StrList layers;
    if (!hex || !g_hash_table_add(used, g_strdup(hex)))
        return 0;
    if (layout_read_config(store, hex, &config, err) < 0 || layout_layers_of(config, &layers, err) < 0)
        return -1;
    STR_EACH (layer, layers)
        g_hash_table_add(used, g_strdup(layer));
    return 0;
}

static int mark_references_of(const ImageStore *owner, GHashTable *used, Error *err)
{
    DocList tags = { 0 };
    StrList holders, held, images = { 0 };
    const char *folder = layout_folder(owner, "held");
    if (layout_read_tags(owner, &tags, err) < 0 || layout_list(owner, folder, &holders, err) < 0)
        return -1;
    STR_EACH (holder, holders) {
        if (layout_list(owner, str_cat(folder, "/", holder), &held, err) < 0)
            return -1;
        STR_EACH (hex, held)
            str_list_add(&images, hex);
    }
    FOR_EACH (tag, tags)
        str_list_add(&images, digest_hex(doc_str(tag, "id")));
    STR_EACH (hex, images)
        if (mark_image(owner, hex, used, err) < 0)
            return -1;
    return 0;
}

static int mark(const ImageStore *store, GHashTable *used, Error *err)
{
    StrList clusters;
    g_hash_table_add(used, g_strdup("empty"));
    if (mark_references_of(&(ImageStore){ store->home }, used, err) < 0 ||
        layout_list(store, "clusters", &clusters, err) < 0)
        return -1;
    STR_EACH (cluster, clusters)
        if (mark_references_of(&(ImageStore){ store->home, cluster }, used, err) < 0)
            return -1;
    return 0;
}

/* Configurations go before their layers, so that none is ever left without them. */
static int sweep(const ImageStore *store, GHashTable *used, int64_t *freed, Error *err)
{
    STR_EACH (folder, str_list_of(STRINGS("configs", "layers", "sizes"))) {
        StrList names;
        if (layout_list(store, folder, &names, err) < 0)
            return -1;
        STR_EACH (name, names) {
            if (g_hash_table_contains(used, name))
                continue;
            if (str_eq(folder, "layers"))
                *freed += layout_layer_size(store, name);
            const char *path = layout_path(store, folder, name);
            if (rename(path, layout_path(store, "tmp", random_suffix(16))) < 0)
                return error_errno(err, "remove %s", path);
        }
    }
    return 0;
}

static int remove_trees(void *paths, Error *err)
{
    STR_EACH (path, *(StrList *)paths)
        if (tree_remove(AT_FDCWD, path, err) < 0)
            return -1;
    return 0;
}

/* Everything in tmp is rubbish while we hold the lock alone. It moves under one new name, which nobody
 * will reuse, so that the slow deletion can be done without the lock. */
static int take_rubbish(const ImageStore *store, const char **ret, Error *err)
{
    const char *bin = layout_path(store, "tmp", random_suffix(16));
    StrList names;
    if (layout_list(store, "tmp", &names, err) < 0 || dir_make(AT_FDCWD, bin, 0700, err) < 0)
        return -1;
    STR_EACH (name, names)
        if (rename(layout_path(store, "tmp", name), str_cat(bin, "/", name)) < 0 && errno != ENOENT)
            return error_errno(err, "move %s", layout_path(store, "tmp", name));
    *ret = bin;
    return 0;
}

int image_prune(const ImageStore *store, int64_t *ret_bytes, Error *err)
{
    g_autoptr(GHashTable) used = str_table_new(NULL);
    int64_t freed = 0;
    const char *bin = NULL;
    AUTO_FD int lock = layout_lock(store, LOCK_EX, err);
    if (lock < 0 || mark(store, used, err) < 0 || sweep(store, used, &freed, err) < 0 ||
        take_rubbish(store, &bin, err) < 0)
        return -1;
    fd_close(&lock);
    if (fiber_offload(remove_trees, &(StrList){ &bin, 1 }, err) < 0)
        return -1;
    *ret_bytes = freed;
    return 0;
}

int image_release(const ImageStore *store, Error *err)
{
    g_assert(store->holder);
    return tree_remove(AT_FDCWD, layout_path(store, layout_folder(store, "held"), store->holder), err);
}

int image_store_forget(const ImageStore *store, Error *err)
{
    g_assert(store->cluster);
    return tree_remove(AT_FDCWD, layout_path(store, "clusters", store->cluster), err);
}
