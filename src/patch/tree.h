/* What every sort of patch needs of documents. */
#pragma once

#include "doc/doc.h"

/* Walks the members of two objects together, in order. Anything else counts as an empty object.
 *
 *     for (Zip z = zip_of(a, b); zip_next(&z);) */
typedef struct {
    const Doc *key, *left, *right; /* the side that lacks the key is NULL */
    const Member *a, *a_end, *b, *b_end;
} Zip;

static inline Zip zip_of(const Doc *left, const Doc *right)
{
    left = doc_type(left) == DOC_OBJECT ? left : &doc_empty_object;
    right = doc_type(right) == DOC_OBJECT ? right : &doc_empty_object;
    return (
        Zip){ .a = left->members, left->members + left->len, right->members, right->members + right->len };
}

static inline bool zip_next(Zip *z)
{
    if (z->a == z->a_end && z->b == z->b_end)
        return false;
    int order = z->a == z->a_end         ? 1
                : z->b == z->b_end       ? -1
                : z->a->key == z->b->key ? 0
                                         : doc_compare_keys(z->a->key, z->b->key);
    z->key = order <= 0 ? z->a->key : z->b->key;
    z->left = order <= 0 ? z->a++->value : NULL;
    z->right = order >= 0 ? z->b++->value : NULL;
    return true;
}

static inline Bytes key_bytes(const Doc *key)
{
    return (Bytes){ key->text, key->len };
}

static inline const Doc *member_at(const Doc *object, const Doc *key)
{
    return doc_member_n(object, key->text, key->len);
}

/* The object or array with this content: `original` if it has just these pointers, so that later walks can
 * skip it. */
const Doc *object_like(const Doc *original, MemberList members);
const Doc *array_like(const Doc *original, DocList items);

/* An object that gives, for each of these strings, where it first occurs. */
const Doc *positions_of(DocList keys);
/* -1 if it has no such key. */
int64_t position_in(const Doc *positions, const Doc *key);

/* With no null members, at any depth. */
const Doc *without_nulls(const Doc *doc);

/* As Go's %v prints it, which upstream's messages do: "map[name:a ports:[1 2]]". */
const char *go_syntax(const Doc *doc);
/* Refuse a patch as upstream refuses those that it has no reason for: code 500. Returns -1. */
int error_unexplained(Error *err, const char *format, ...) PRINTF(2, 3);
