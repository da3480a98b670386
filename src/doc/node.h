/* The inside of a node, for the files of this folder. */
#pragma once

#include "doc/doc.h"

enum {
    NODE_COUNTED = 1 << 0,  /* on the heap */
    NODE_CONSTANT = 1 << 1, /* one of the five that are the only nodes of their value */
    NODE_PLAIN = 1 << 2,    /* a string known to need no escapes in JSON */
};

#define NODE_HEADER offsetof(Doc, text)

static inline size_t node_payload_size(DocType type, size_t len)
{
    return type == DOC_STRING   ? len + 1
           : type == DOC_ARRAY  ? len * sizeof(Doc *)
           : type == DOC_OBJECT ? len * sizeof(Member)
                                : sizeof(int64_t);
}

/* In scratch memory, with its payload still to be filled in. */
static inline Doc *node_new(DocType type, size_t len)
{
    g_assert(len <= UINT32_MAX);
    Doc *node = scratch_alloc(NODE_HEADER + MAX(node_payload_size(type, len), sizeof(int64_t)));
    node->len = (uint32_t)len;
    node->type = type;
    node->flags = 0;
    return node;
}

/* Arrays and objects are both rows of child pointers. */
static inline size_t node_child_count(const Doc *node)
{
    return node->type == DOC_ARRAY ? node->len : node->type == DOC_OBJECT ? 2 * (size_t)node->len : 0;
}

/* Where the member `key` is in an object, or where it would go. */
bool node_find(const Doc *object, const char *key, size_t key_len, size_t *ret_index);

/* How many bytes at the start are ASCII that JSON allows in a string as it is. */
static inline size_t text_plain_span(const char *text, size_t len)
{
    /* Eight at a time: a byte's top bit ends up set if it is below a space, a quote, a backslash or not
     * ASCII. */
    const uint64_t ones = 0x0101010101010101;
    size_t i = 0;
    for (uint64_t word; i + 8 <= len; i += 8) {
        memcpy(&word, text + i, 8);
        word = GUINT64_FROM_LE(word);
        uint64_t stops =
            (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones)) &
            ones * 0x80;
        if (stops)
            return i + __builtin_ctzll(stops) / 8;
    }
    while (i < len && (signed char)text[i] >= ' ' && text[i] != '"' && text[i] != '\\')
        i++;
    return i;
}
