/* The heap of kept nodes: one set, in which each value occurs once. Children are kept before their parent,
 * so hashing and comparing a node need look only at its own bytes, child pointers included. */
#include "doc/node.h"

static GHashTable *heap;

static guint node_hash(gconstpointer node)
{
    return ((const Doc *)node)->hash;
}

static gboolean node_equal(gconstpointer first, gconstpointer second)
{
    const Doc *a = first, *b = second;
    return a == b || (a->type == b->type && a->len == b->len &&
                      memcmp(a->text, b->text, node_payload_size(a->type, a->len)) == 0);
}

static Doc *count(const Doc *node)
{
    Doc *counted = (Doc *)node;
    if (node->flags & NODE_COUNTED)
        counted->refs++;
    return counted;
}

/* The heap's node that equals `probe`, whose children are the heap's. A new one has no references yet,
 * but whatever it is a part of must then be new too, and will count it. */
static const Doc *find_or_add(Doc *probe)
{
    size_t size = node_payload_size(probe->type, probe->len);
    probe->hash = (uint32_t)hash_bytes(probe->text, size) + probe->type;
    Doc *node = g_hash_table_lookup(heap, probe);
    if (node)
        return node;

    node = memcpy(g_malloc(MAX(NODE_HEADER + size, sizeof(Doc))), probe, NODE_HEADER + size);
    node->refs = 0;
    node->flags |= NODE_COUNTED;
    if (node->type == DOC_STRING && text_plain_span(node->text, node->len) == node->len)
        node->flags |= NODE_PLAIN;
    for (size_t i = 0; i < node_child_count(node); i++)
        count(node->items[i]);
    g_hash_table_add(heap, node);
    return node;
}

static const Doc *intern(const Doc *doc)
{
    if (doc_is_kept(doc))
        return doc;
    if (doc->type < DOC_ARRAY)
        return find_or_add((Doc *)doc);
    if (!doc->len)
        return doc->type == DOC_ARRAY ? &doc_empty_array : &doc_empty_object;
    Doc *probe = node_new(doc->type, doc->len);
    for (size_t i = 0, children = node_child_count(doc); i < children; i++)
        probe->items[i] = intern(doc->items[i]);
    return find_or_add(probe);
}

Doc *doc_keep(const Doc *doc)
{
    if (!doc)
        return NULL;
    if (doc_is_kept(doc))
        return count(doc);
    if (!heap)
        heap = g_hash_table_new(node_hash, node_equal);
    SCRATCH_SCOPE;
    return count(intern(doc));
}

void doc_unref(Doc *doc)
{
    if (!doc || doc->flags & NODE_CONSTANT)
        return;
    g_assert(doc->flags & NODE_COUNTED && doc->refs > 0);
    if (--doc->refs)
        return;
    g_hash_table_remove(heap, doc);
    for (size_t i = 0; i < node_child_count(doc); i++)
        doc_unref((Doc *)doc->items[i]);
    g_free(doc);
}

void doc_release(void *doc)
{
    doc_unref(doc);
}

void doc_assign(Doc **slot, const Doc *doc)
{
    Doc *old = *slot;
    *slot = doc_keep(doc);
    doc_unref(old);
}

const Doc *doc_hold(const Doc *doc)
{
    return doc ? scratch_defer(doc_release, doc_keep(doc)) : NULL;
}

const Doc *doc_hold_outer(const Doc *doc)
{
    return doc ? scratch_defer_outer(doc_release, doc_keep(doc)) : NULL;
}

static void release_items(void *array)
{
    DOC_EACH (item, array, "")
        doc_unref((Doc *)item);
}

DocList doc_list_hold(DocList list)
{
    Doc *held = node_new(DOC_ARRAY, list.len);
    FOR_EACH (item, list)
        held->items[item_index] = doc_keep(item);
    scratch_defer(release_items, held);
    /* A copy, which the caller is free to reorder or overwrite. */
    return doc_items(doc_of_list(doc_items(held, "")), "");
}

bool doc_is_kept(const Doc *doc)
{
    return doc && doc->flags & (NODE_COUNTED | NODE_CONSTANT);
}

size_t doc_kept_count(void)
{
    return heap ? g_hash_table_size(heap) : 0;
}
