/* Queues of bytes; see buffer.h. */
#include "net/buffer.h"

void buffer_append(Buffer *buffer, Bytes bytes)
{
    if (!bytes.len)
        return;
    if (!buffer->bytes) {
        buffer->bytes = g_string_sized_new(bytes.len);
    } else if (buffer->start > buffer_len(buffer)) {
        /* Moves less than was taken, so the cost stays linear. */
        g_string_erase(buffer->bytes, 0, (gssize)buffer->start);
        buffer->start = 0;
    }
    g_string_append_len(buffer->bytes, bytes.data, (gssize)bytes.len);
}

void buffer_drop(Buffer *buffer, size_t len)
{
    buffer->start += len;
    if (buffer->bytes && buffer->start >= buffer->bytes->len)
        buffer_clear(buffer);
}

size_t buffer_take(Buffer *buffer, void *out, size_t size)
{
    Bytes front = buffer_peek(buffer, size);
    memcpy(out, front.data, front.len);
    buffer_drop(buffer, front.len);
    return front.len;
}

void buffer_clear(Buffer *buffer)
{
    if (buffer->bytes)
        g_string_free(buffer->bytes, true);
    *buffer = (Buffer){ 0 };
}
