/* A balanced tree, whose nodes hold their key and their object in one block. */
#include "object/map.h"

typedef struct {
    Doc *object;
    char key[];
} Entry;

#define TREE(map) ((GTree *)(map))

static void entry_free(void *entry)
{
    doc_unref(((Entry *)entry)->object);
    g_free(entry);
}

static int compare_keys(gconstpointer a, gconstpointer b, gpointer data)
{
    return strcmp(a, b);
}

ObjectMap *object_map_new(void)
{
    return (ObjectMap *)g_tree_new_full(compare_keys, NULL, NULL, entry_free);
}

void object_map_free(ObjectMap *map)
{
    if (map)
        g_tree_unref(TREE(map));
}

size_t object_map_size(const ObjectMap *map)
{
    return g_tree_nnodes(TREE(map));
}

const Doc *object_map_get(const ObjectMap *map, const char *key)
{
    const Entry *entry = g_tree_lookup(TREE(map), key);
    return entry ? entry->object : NULL;
}

void object_map_set(ObjectMap *map, const char *key, const Doc *object)
{
    if (!object) {
        g_tree_remove(TREE(map), key);
        return;
    }
    Entry *entry = g_tree_lookup(TREE(map), key);
    if (!entry) {
        size_t size = strlen(key) + 1;
        entry = g_malloc0(sizeof(Entry) + size);
        g_tree_insert(TREE(map), memcpy(entry->key, key, size), entry);
    }
    doc_assign(&entry->object, object);
}

void object_map_visit(const ObjectMap *map, const char *ns, const char *after, ObjectVisit *visit, void *data)
{
    const char *prefix = str_empty(ns) ? "" : str_cat(ns, "/");
    size_t prefix_len = strlen(prefix);
    GTreeNode *node = g_tree_upper_bound(TREE(map), after && strcmp(after, prefix) > 0 ? after : prefix);
    for (; node; node = g_tree_node_next(node)) {
        const Entry *entry = g_tree_node_value(node);
        if (strncmp(entry->key, prefix, prefix_len) != 0 || !visit(entry->key, entry->object, data))
            return;
    }
}

static bool collect(const char *key, const Doc *object, void *list)
{
    doc_list_add(list, object);
    return true;
}

DocList object_map_list(const ObjectMap *map, const char *ns)
{
    DocList objects = { 0 };
    object_map_visit(map, ns, NULL, collect, &objects);
    return doc_list_hold(objects);
}
