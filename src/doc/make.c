/* Making nodes and lists in scratch memory. */
#include "doc/node.h"

const Doc doc_null = { .type = DOC_NULL, .flags = NODE_CONSTANT };
const Doc doc_true = { .type = DOC_BOOL, .flags = NODE_CONSTANT, .integer = 1 };
const Doc doc_false = { .type = DOC_BOOL, .flags = NODE_CONSTANT };
const Doc doc_empty_array = { .type = DOC_ARRAY, .flags = NODE_CONSTANT };
const Doc doc_empty_object = { .type = DOC_OBJECT, .flags = NODE_CONSTANT };

const Doc *doc_of_str(const char *text)
{
    return text ? doc_of_bytes(bytes_of(text)) : NULL;
}

const Doc *doc_of_bytes(Bytes text)
{
    Doc *node = node_new(DOC_STRING, text.len);
    if (text.len)
        memcpy(node->text, text.data, text.len);
    node->text[text.len] = '\0';
    return node;
}

const Doc *doc_of_int(int64_t number)
{
    Doc *node = node_new(DOC_INT, 0);
    node->integer = number;
    return node;
}

const Doc *doc_of_float(double number)
{
    Doc *node = node_new(DOC_FLOAT, 0);
    node->real = number;
    return node;
}

const Doc *doc_of_bool(bool truth)
{
    return truth ? &doc_true : &doc_false;
}

const Doc *doc_of_time(Time time)
{
    return time ? doc_of_str(time_format(time, 0)) : NULL;
}

const Doc *doc_of_list(DocList list)
{
    if (!list.len)
        return &doc_empty_array;
    Doc *node = node_new(DOC_ARRAY, list.len);
    memcpy(node->items, list.items, list.len * sizeof(Doc *));
    return node;
}

const Doc *doc_of_strings(StrList list)
{
    DocList items = { 0 };
    STR_EACH (text, list)
        doc_list_add(&items, doc_of_str(text));
    return doc_of_list(items);
}

static int compare_members(gconstpointer a, gconstpointer b, gpointer data)
{
    return doc_compare_keys(((const Member *)a)->key, ((const Member *)b)->key);
}

/* Stable. Most objects are small or already in order, where insertion beats the call to a merge sort. */
static void sort_members(Member *members, size_t len)
{
    if (len > 32) {
        g_qsort_with_data(members, (gint)len, sizeof(Member), compare_members, NULL);
        return;
    }
    for (size_t i = 1; i < len; i++) {
        Member moving = members[i];
        size_t to = i;
        for (; to > 0 && doc_compare_keys(members[to - 1].key, moving.key) > 0; to--)
            members[to] = members[to - 1];
        members[to] = moving;
    }
}

const Doc *doc_of_members(MemberList members)
{
    if (!members.len)
        return &doc_empty_object;
    Doc *node = node_new(DOC_OBJECT, members.len);
    memcpy(node->members, members.items, members.len * sizeof(Member));
    sort_members(node->members, members.len);
    node->len = 1;
    for (size_t i = 1; i < members.len; i++) {
        bool repeated = doc_compare_keys(node->members[node->len - 1].key, node->members[i].key) == 0;
        node->len += !repeated;
        node->members[node->len - 1] = node->members[i];
    }
    return node;
}

void doc_list_add(DocList *list, const Doc *item)
{
    if (!item)
        return;
    list->items = scratch_reserve(list->items, list->len, &list->cap, sizeof(Doc *));
    list->items[list->len++] = item;
}

void doc_list_extend(DocList *list, DocList more)
{
    FOR_EACH (item, more)
        doc_list_add(list, item);
}

static int compare_items(gconstpointer a, gconstpointer b, gpointer compare)
{
    return ((int (*)(const Doc *, const Doc *))compare)(*(const Doc *const *)a, *(const Doc *const *)b);
}

DocList doc_list_sorted(DocList list, int (*compare)(const Doc *a, const Doc *b))
{
    DocList sorted = { 0 };
    doc_list_extend(&sorted, list);
    if (sorted.len > 1)
        g_qsort_with_data(sorted.items, (gint)sorted.len, sizeof(Doc *), compare_items, (gpointer)compare);
    return sorted;
}

DocList doc_list_filter(DocList list, bool (*keep)(const Doc *item))
{
    DocList kept = { 0 };
    FOR_EACH (item, list)
        if (keep(item))
            doc_list_add(&kept, item);
    return kept;
}

void member_list_add(MemberList *list, const char *key, const Doc *value)
{
    if (value)
        member_list_add_doc(list, doc_of_str(key), value);
}

void member_list_add_doc(MemberList *list, const Doc *key, const Doc *value)
{
    if (!value)
        return;
    list->items = scratch_reserve(list->items, list->len, &list->cap, sizeof(Member));
    list->items[list->len++] = (Member){ key, value };
}
