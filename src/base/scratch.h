/* Scratch memory: where every temporary string, list and document lives, so that nothing frees them one
 * by one.
 *
 * There is always a current scope. Each fiber, loop callback and offloaded job runs in its own, which is
 * released in one step when it returns; a fiber's scope survives its waits. A loop that runs long opens
 * an inner scope for each turn:
 *
 *     for (;;) {
 *         SCRATCH_SCOPE;
 *         ...
 *     }
 *
 * Whatever outlives its scope must be copied to the heap (g_strdup, doc_keep). That includes an outer
 * list: do not add to it from an inner scope. */
#pragma once

#include "base/macros.h"

typedef struct Scratch {
    char *next, *end;
    struct ScratchChunk *chunks;
    struct ScratchCleanup *cleanups;
    struct Scratch *outer;
} Scratch;

extern _Thread_local Scratch *scratch_current;

/* Open a scope that lasts to the end of the enclosing block. */
#define SCRATCH_SCOPE SCRATCH_SCOPE_NAMED(G_PASTE(scratch_, __LINE__))
#define SCRATCH_SCOPE_NAMED(name)                       \
    Scratch name __attribute__((cleanup(scratch_end))); \
    scratch_begin(&name)
void scratch_begin(Scratch *scope);
void scratch_end(Scratch *scope);

void *scratch_grow(size_t size);

/* Uninitialised memory, aligned to 8 bytes. */
static inline void *scratch_alloc(size_t size)
{
    Scratch *scope = scratch_current;
    size = (size + 7) & ~(size_t)7;
    if (size >= (size_t)(scope->end - scope->next))
        return scratch_grow(size);
    scope->next += size;
    return scope->next - size;
}

/* An array of `count` zeroed values. */
#define scratch_new(type, count) ((type *)scratch_zeroed(sizeof(type), (count)))
void *scratch_zeroed(size_t size, size_t count);

/* Make room for one more in a list that has `len` items and room for `*cap`; returns its items. A list
 * with no room of its own, such as a view, is copied. */
void *scratch_reserve(const void *items, size_t len, size_t *cap, size_t item_size);

/* Call release(data) when the current scope ends, latest first. Returns `data`. */
void *scratch_defer(void (*release)(void *), void *data);
/* The same for the scope around the current one, to pass a result out. */
void *scratch_defer_outer(void (*release)(void *), void *data);

/* An empty string buffer that is freed with the scope. */
GString *scratch_buffer(void);

/* Give this thread's spare memory back to the allocator. */
void scratch_trim(void);
