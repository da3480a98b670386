/* The one document type: an immutable JSON tree. Every Kubernetes object is one.
 *
 * A node is born in scratch memory, where making one costs a pointer bump and nothing needs freeing. An
 * edit copies the path down to the change and shares the rest. doc_keep() moves a tree to the heap, where
 * nodes are counted and unique by content: a thousand pods of one Deployment share one container list, and
 * two kept trees are equal only if they are the same pointer.
 *
 * A `const Doc *` is borrowed: from the scratch scope, or from someone who keeps it. A `Doc *` is a
 * reference to release with doc_unref(). A scratch node does not count its children, so whatever it was
 * made from must be held for as long; the store and informers hand out objects held by the current scope.
 *
 * A path is member names joined by dots, and "" is the node itself. Names that may hold a dot, such as
 * label keys, go through the *_member functions. NULL is an absent value: every reader takes it and gives
 * the zero value, as Go would, and so does a value of another type. */
#pragma once

#include "base/base.h"

/* Deeper documents are refused wherever they could arise, so recursion over one is safe. */
#define DOC_MAX_DEPTH 256

typedef enum {
    DOC_NULL,
    DOC_BOOL,
    DOC_INT,
    DOC_FLOAT,
    DOC_STRING,
    DOC_ARRAY,
    DOC_OBJECT,
} DocType;

typedef struct Doc Doc;

/* An object's members are sorted by the bytes of their keys, which are strings. */
typedef struct {
    const Doc *key, *value;
} Member;

struct Doc {
    uint32_t len; /* bytes of a string, items of an array, members of an object; otherwise 0 */
    uint8_t type;
    uint8_t flags;       /* private */
    uint32_t refs, hash; /* private */
    union {
        int64_t integer; /* also a boolean */
        double real;
        char text[0]; /* followed by a NUL */
        const Doc *items[0];
        Member members[0];
    };
};

/* A growing list in scratch memory, or a view of an array's items. Zeroed, it is empty. */
typedef struct {
    const Doc **items;
    size_t len, cap;
} DocList;

/* Members in any order, on their way to becoming an object. Zeroed, it is empty. */
typedef struct {
    Member *items;
    size_t len, cap;
} MemberList;

/* Loops. In the first two, item##_index counts from 0. */
#define FOR_EACH(item, list)                                                                       \
    for (DocList item##_list = (list); item##_list.len; item##_list.len = 0)                       \
        for (size_t item##_index = 0; item##_list.len; item##_list.len = 0)                        \
            for (const Doc *item G_GNUC_UNUSED;                                                    \
                 item##_index < item##_list.len && (item = item##_list.items[item##_index], true); \
                 item##_index++)
#define DOC_EACH(item, doc, path) FOR_EACH (item, doc_items((doc), (path)))
#define DOC_EACH_MEMBER(member, doc, path)                                                                 \
    for (MemberList member##_list = doc_members((doc), (path)); member##_list.len; member##_list.len = 0)  \
        for (const Member *member = member##_list.items; member < member##_list.items + member##_list.len; \
             member++)

/* ---- Reading ---- */

static inline DocType doc_type(const Doc *doc)
{
    return doc ? (DocType)doc->type : DOC_NULL;
}

/* NULL if absent; an explicit null is returned as a node. */
const Doc *doc_get(const Doc *doc, const char *path);
const Doc *doc_member(const Doc *object, const char *key);
const Doc *doc_member_n(const Doc *object, const char *key, size_t key_len);
const Doc *doc_at(const Doc *array, size_t index);

/* Present and not null. */
bool doc_has(const Doc *doc, const char *path);
/* Never NULL. */
const char *doc_str(const Doc *doc, const char *path);
Bytes doc_bytes(const Doc *doc, const char *path);
bool doc_is(const Doc *doc, const char *path, const char *text);
int64_t doc_int(const Doc *doc, const char *path);
int64_t doc_int_or(const Doc *doc, const char *path, int64_t fallback);
/* Reads integers too. */
double doc_float(const Doc *doc, const char *path);
bool doc_bool(const Doc *doc, const char *path);
bool doc_bool_or(const Doc *doc, const char *path, bool fallback);
Time doc_time(const Doc *doc, const char *path);
size_t doc_len(const Doc *doc, const char *path);
DocList doc_items(const Doc *doc, const char *path);
MemberList doc_members(const Doc *doc, const char *path);
StrList doc_strings(const Doc *doc, const char *path);

/* Does the array of strings at `path` have `text`? */
bool doc_contains(const Doc *doc, const char *path, const char *text);
/* The first item of the array at `path` whose string at `key` is `text`, as a container by its name. */
const Doc *doc_find(const Doc *doc, const char *path, const char *key, const char *text);

bool doc_equal(const Doc *a, const Doc *b);
/* Do both have the same at `path`? */
bool doc_same(const Doc *a, const Doc *b, const char *path);
/* The order of members: negative, 0 or positive. */
int doc_compare_keys(const Doc *a, const Doc *b);
/* Is it nested deeper than DOC_MAX_DEPTH? Safe on any tree. */
bool doc_too_deep(const Doc *doc);

/* ---- Making, in scratch memory ---- */

extern const Doc doc_null, doc_true, doc_false, doc_empty_array, doc_empty_object;

/* NULL for NULL. The text is copied. */
const Doc *doc_of_str(const char *text);
const Doc *doc_of_bytes(Bytes text);
const Doc *doc_of_int(int64_t number);
const Doc *doc_of_float(double number);
const Doc *doc_of_bool(bool truth);
/* To the second; NULL for 0. */
const Doc *doc_of_time(Time time);
const Doc *doc_of_list(DocList list);
const Doc *doc_of_strings(StrList list);
/* Of members with one key, the last counts. */
const Doc *doc_of_members(MemberList members);

/* A literal: JSON in which keys may be bare and strings may be in 'single quotes', with %s for a string,
 * %d, %ld and %zu for integers and %p for a Doc. %s can also be a key. A member or item whose argument is
 * NULL is left out. Arguments are values, never syntax; a mistake in the template aborts.
 *
 *     doc_build("{name:%s, ports:[{port:%d, protocol:'TCP'}], labels:%p}", name, 80, labels) */
const Doc *doc_build(const char *template, ...) PRINTF(1, 2);

/* Adding NULL does nothing. */
void doc_list_add(DocList *list, const Doc *item);
void doc_list_extend(DocList *list, DocList more);
/* A sorted copy; equal items keep their order. */
DocList doc_list_sorted(DocList list, int (*compare)(const Doc *a, const Doc *b));
DocList doc_list_filter(DocList list, bool (*keep)(const Doc *item));
void member_list_add(MemberList *list, const char *key, const Doc *value);
void member_list_add_doc(MemberList *list, const Doc *key, const Doc *value);

/* ---- Editing ----
 * Each points *doc at an edited tree and leaves the old one as it was. An edit that changes nothing leaves
 * the pointer alone. Missing parents are made. Each copies the nodes on the path, so build a long array or
 * a large object with a list instead. */

/* A NULL value removes. */
void doc_set(const Doc **doc, const char *path, const Doc *value);
void doc_set_str(const Doc **doc, const char *path, const char *text);
void doc_set_int(const Doc **doc, const char *path, int64_t number);
void doc_set_bool(const Doc **doc, const char *path, bool truth);
/* An empty list removes. */
void doc_set_list(const Doc **doc, const char *path, DocList list);
/* Set, or with NULL remove, the member `key` of the object at `path`. */
void doc_set_member(const Doc **doc, const char *path, const char *key, const Doc *value);
void doc_remove(const Doc **doc, const char *path);
/* Make `path` what it is in `from`, present or not. */
void doc_take(const Doc **doc, const Doc *from, const char *path);
/* Set each member of `members` in the object at `path`. */
void doc_overlay(const Doc **doc, const char *path, const Doc *members);
void doc_append(const Doc **doc, const char *path, const Doc *item);
/* Replace, or with NULL remove, an item of the array at `path`. */
void doc_set_at(const Doc **doc, const char *path, size_t index, const Doc *item);
/* Replace the item whose string at `key` is the same as `item`'s, or else append it. */
void doc_upsert(const Doc **doc, const char *path, const char *key, const Doc *item);

typedef void DocEdit(const Doc **doc);
/* Apply `edit` to the value at `path` if there is one, or to each item of the array there. */
void doc_edit(const Doc **doc, const char *path, DocEdit *edit);
void doc_edit_each(const Doc **doc, const char *path, DocEdit *edit);

/* ---- Keeping; on the loop's thread only. All take NULL. ---- */

/* A reference to the heap's copy of this tree. For a tree that is already there it only counts. */
Doc *doc_keep(const Doc *doc);
void doc_unref(Doc *doc);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Doc, doc_unref)
/* doc_unref, with the type that containers want. */
void doc_release(void *doc);
/* Keep `doc` in *slot, releasing what was there. */
void doc_assign(Doc **slot, const Doc *doc);
/* Keep until the current scratch scope ends, or the one around it. */
const Doc *doc_hold(const Doc *doc);
const Doc *doc_hold_outer(const Doc *doc);
DocList doc_list_hold(DocList list);
/* Is it on the heap? Then its address stands for its content for as long as it is kept. */
bool doc_is_kept(const Doc *doc);
/* How many nodes the heap has. */
size_t doc_kept_count(void);
