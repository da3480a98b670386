/* Reading documents. */
#include "doc/node.h"

/* Up to this many members, checking lengths in a row beats a binary search. */
#define FEW_MEMBERS 24

static int compare_text(const Doc *key, const char *text, size_t len)
{
    if (len && key->len && key->text[0] != text[0])
        return (unsigned char)key->text[0] - (unsigned char)text[0];
    int order = memcmp(key->text, text, MIN(key->len, len));
    return order ? order : (key->len > len) - (key->len < len);
}

int doc_compare_keys(const Doc *a, const Doc *b)
{
    return a == b ? 0 : compare_text(a, b->text, b->len);
}

bool node_find(const Doc *object, const char *key, size_t key_len, size_t *ret_index)
{
    size_t low = 0, high = object->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare_text(object->members[middle].key, key, key_len);
        if (order == 0) {
            *ret_index = middle;
            return true;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *ret_index = low;
    return false;
}

const Doc *doc_member_n(const Doc *object, const char *key, size_t key_len)
{
    if (doc_type(object) != DOC_OBJECT)
        return NULL;
    size_t index;
    if (object->len > FEW_MEMBERS)
        return node_find(object, key, key_len, &index) ? object->members[index].value : NULL;
    for (const Member *member = object->members; member < object->members + object->len; member++)
        if (member->key->len == key_len && memcmp(member->key->text, key, key_len) == 0)
            return member->value;
    return NULL;
}

const Doc *doc_member(const Doc *object, const char *key)
{
    return object ? doc_member_n(object, key, strlen(key)) : NULL;
}

const Doc *doc_get(const Doc *doc, const char *path)
{
    while (doc && *path) {
        const char *end = strchrnul(path, '.');
        doc = doc_member_n(doc, path, end - path);
        path = *end ? end + 1 : end;
    }
    return doc;
}

static const Doc *get_typed(const Doc *doc, const char *path, DocType type)
{
    doc = doc_get(doc, path);
    return doc_type(doc) == type ? doc : NULL;
}

const Doc *doc_at(const Doc *array, size_t index)
{
    return doc_type(array) == DOC_ARRAY && index < array->len ? array->items[index] : NULL;
}

bool doc_has(const Doc *doc, const char *path)
{
    return doc_type(doc_get(doc, path)) != DOC_NULL;
}

const char *doc_str(const Doc *doc, const char *path)
{
    return doc_bytes(doc, path).data;
}

Bytes doc_bytes(const Doc *doc, const char *path)
{
    doc = get_typed(doc, path, DOC_STRING);
    return doc ? (Bytes){ doc->text, doc->len } : (Bytes){ "", 0 };
}

bool doc_is(const Doc *doc, const char *path, const char *text)
{
    Bytes found = doc_bytes(doc, path);
    return str_eq(found.data, text) && found.len == strlen(found.data);
}

int64_t doc_int(const Doc *doc, const char *path)
{
    return doc_int_or(doc, path, 0);
}

int64_t doc_int_or(const Doc *doc, const char *path, int64_t fallback)
{
    doc = get_typed(doc, path, DOC_INT);
    return doc ? doc->integer : fallback;
}

double doc_float(const Doc *doc, const char *path)
{
    doc = doc_get(doc, path);
    return doc_type(doc) == DOC_FLOAT ? doc->real : (double)doc_int(doc, "");
}

bool doc_bool(const Doc *doc, const char *path)
{
    return doc_bool_or(doc, path, false);
}

bool doc_bool_or(const Doc *doc, const char *path, bool fallback)
{
    doc = get_typed(doc, path, DOC_BOOL);
    return doc ? doc->integer : fallback;
}

Time doc_time(const Doc *doc, const char *path)
{
    Time time;
    return time_parse(doc_str(doc, path), &time) ? time : 0;
}

size_t doc_len(const Doc *doc, const char *path)
{
    doc = doc_get(doc, path);
    return doc ? doc->len : 0;
}

DocList doc_items(const Doc *doc, const char *path)
{
    doc = get_typed(doc, path, DOC_ARRAY);
    return doc ? (DocList){ (const Doc **)doc->items, doc->len } : (DocList){ 0 };
}

MemberList doc_members(const Doc *doc, const char *path)
{
    doc = get_typed(doc, path, DOC_OBJECT);
    return doc ? (MemberList){ (Member *)doc->members, doc->len } : (MemberList){ 0 };
}

StrList doc_strings(const Doc *doc, const char *path)
{
    StrList strings = { 0 };
    DOC_EACH (item, doc, path)
        str_list_add(&strings, doc_str(item, ""));
    return strings;
}

bool doc_contains(const Doc *doc, const char *path, const char *text)
{
    return doc_find(doc, path, "", text) != NULL;
}

const Doc *doc_find(const Doc *doc, const char *path, const char *key, const char *text)
{
    DOC_EACH (item, doc, path)
        if (doc_is(item, key, text))
            return item;
    return NULL;
}

bool doc_equal(const Doc *a, const Doc *b)
{
    if (a == b)
        return true;
    if (!a || !b || a->type != b->type || a->len != b->len || (a->flags & b->flags & NODE_COUNTED))
        return false;
    if (a->type != DOC_ARRAY && a->type != DOC_OBJECT)
        return memcmp(a->text, b->text, node_payload_size(a->type, a->len)) == 0;
    for (size_t i = 0, count = node_child_count(a); i < count; i++)
        if (!doc_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

bool doc_same(const Doc *a, const Doc *b, const char *path)
{
    return doc_equal(doc_get(a, path), doc_get(b, path));
}

static bool deeper_than(const Doc *doc, int depth)
{
    if (doc->type < DOC_ARRAY)
        return false;
    if (depth == 0)
        return true;
    for (size_t i = 0; i < doc->len; i++)
        if (deeper_than(doc->type == DOC_ARRAY ? doc->items[i] : doc->members[i].value, depth - 1))
            return true;
    return false;
}

bool doc_too_deep(const Doc *doc)
{
    return doc && deeper_than(doc, DOC_MAX_DEPTH);
}
