/* A queue of bytes that holds no memory while it is empty. Zeroed, it is empty. */
#pragma once

#include "base/macros.h"

typedef struct {
    GString *bytes;
    size_t start; /* what comes before has been taken */
} Buffer;

static inline size_t buffer_len(const Buffer *buffer)
{
    return buffer->bytes ? buffer->bytes->len - buffer->start : 0;
}

/* Up to `max` bytes from the front, valid until the buffer changes. */
static inline Bytes buffer_peek(const Buffer *buffer, size_t max)
{
    if (!buffer->bytes)
        return (Bytes){ "", 0 };
    return (Bytes){ buffer->bytes->str + buffer->start, MIN(max, buffer_len(buffer)) };
}

void buffer_append(Buffer *buffer, Bytes bytes);
/* Remove bytes from the front. */
void buffer_drop(Buffer *buffer, size_t len);
/* Move up to `size` bytes from the front to `out`. Returns how many. */
size_t buffer_take(Buffer *buffer, void *out, size_t size);
void buffer_clear(Buffer *buffer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Buffer, buffer_clear)
