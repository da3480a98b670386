/* Edits, which copy the path to the change and share everything else. */
#include "doc/node.h"

/* A copy of an array or object with `removed` (0 or 1) entries at `index` replaced by `added`, if any. */
static const Doc *splice(const Doc *node, size_t index, size_t removed, const void *added)
{
    size_t size = node_payload_size(node->type, 1), inserted = added != NULL;
    Doc *copy = node_new(node->type, node->len - removed + inserted);
    char *at = mempcpy(copy->text, node->text, index * size);
    if (added)
        at = mempcpy(at, added, size);
    memcpy(at, node->text + (index + removed) * size, (node->len - index - removed) * size);
    return copy;
}

/* Comparing whole trees at each level of a path would cost more than the copy that it saves. */
static bool evidently_same(const Doc *a, const Doc *b)
{
    return a == b || (a && b && (a->type < DOC_ARRAY || !a->len) && doc_equal(a, b));
}

static const Doc *with_member(const Doc *object, Bytes key, const Doc *value)
{
    const Doc *base = doc_type(object) == DOC_OBJECT ? object : &doc_empty_object;
    size_t index;
    bool found = node_find(base, key.data, key.len, &index);
    if (evidently_same(found ? base->members[index].value : NULL, value))
        return object;
    if (!value)
        return splice(base, index, 1, NULL);
    return splice(base, index, found,
                  &(Member){ found ? base->members[index].key : doc_of_bytes(key), value });
}

static const Doc *with_path(const Doc *doc, const char *path, const Doc *value)
{
    const char *end = strchrnul(path, '.');
    Bytes key = { path, end - path };
    if (*end)
        value = with_path(doc_member_n(doc, key.data, key.len), end + 1, value);
    return with_member(doc, key, value);
}

static void replace(const Doc **doc, const char *path, const Doc *value)
{
    *doc = *path ? with_path(*doc, path, value) : value;
}

void doc_set(const Doc **doc, const char *path, const Doc *value)
{
    if (!doc_equal(doc_get(*doc, path), value))
        replace(doc, path, value);
}

void doc_set_str(const Doc **doc, const char *path, const char *text)
{
    doc_set(doc, path, doc_of_str(text));
}

void doc_set_int(const Doc **doc, const char *path, int64_t number)
{
    doc_set(doc, path, doc_of_int(number));
}

void doc_set_bool(const Doc **doc, const char *path, bool truth)
{
    doc_set(doc, path, doc_of_bool(truth));
}

void doc_set_list(const Doc **doc, const char *path, DocList list)
{
    doc_set(doc, path, list.len ? doc_of_list(list) : NULL);
}

void doc_set_member(const Doc **doc, const char *path, const char *key, const Doc *value)
{
    const Doc *object = doc_get(*doc, path);
    if (!doc_equal(doc_member(object, key), value))
        replace(doc, path, with_member(object, bytes_of(key), value));
}

void doc_remove(const Doc **doc, const char *path)
{
    doc_set(doc, path, NULL);
}

void doc_take(const Doc **doc, const Doc *from, const char *path)
{
    doc_set(doc, path, doc_get(from, path));
}

void doc_overlay(const Doc **doc, const char *path, const Doc *members)
{
    if (!doc_members(members, "").len)
        return;
    MemberList all = doc_members(*doc, path);
    DOC_EACH_MEMBER (member, members, "")
        member_list_add_doc(&all, member->key, member->value);
    doc_set(doc, path, doc_of_members(all));
}

void doc_append(const Doc **doc, const char *path, const Doc *item)
{
    const Doc *array = doc_get(*doc, path);
    if (doc_type(array) != DOC_ARRAY)
        array = &doc_empty_array;
    if (item)
        replace(doc, path, splice(array, array->len, 0, &item));
}

void doc_set_at(const Doc **doc, const char *path, size_t index, const Doc *item)
{
    const Doc *array = doc_get(*doc, path), *old = doc_at(array, index);
    if (old && !doc_equal(old, item))
        replace(doc, path, splice(array, index, 1, item ? &item : NULL));
}

void doc_upsert(const Doc **doc, const char *path, const char *key, const Doc *item)
{
    DOC_EACH (other, *doc, path)
        if (doc_same(other, item, key)) {
            doc_set_at(doc, path, other_index, item);
            return;
        }
    doc_append(doc, path, item);
}

void doc_edit(const Doc **doc, const char *path, DocEdit *edit)
{
    const Doc *old = doc_get(*doc, path), *value = old;
    if (doc_type(old) != DOC_NULL)
        edit(&value);
    if (value != old)
        replace(doc, path, value);
}

void doc_edit_each(const Doc **doc, const char *path, DocEdit *edit)
{
    DocList edited = { 0 };
    bool changed = false;
    DOC_EACH (item, *doc, path) {
        const Doc *value = item;
        edit(&value);
        changed |= value != item;
        doc_list_add(&edited, value);
    }
    if (changed)
        replace(doc, path, doc_of_list(edited));
}
