/* A scope takes memory in chunks of one size, which each thread recycles; a large request gets a chunk of
 * its own. */
#include "base/scratch.h"

#define CHUNK_SIZE (16 * KIB)

#ifdef __SANITIZE_ADDRESS__
#define MAX_SPARE 0 /* so that a pointer which outlives its scope is caught */
#else
#define MAX_SPARE 128
#endif

typedef struct ScratchChunk {
    struct ScratchChunk *next;
    size_t size;
    char data[];
} Chunk;

typedef struct ScratchCleanup {
    struct ScratchCleanup *next;
    void (*release)(void *);
    void *data;
} Cleanup;

/* The main thread's outermost scope, which is never released. */
static Scratch process_scope;
_Thread_local Scratch *scratch_current = &process_scope;

static _Thread_local Chunk *spare;
static _Thread_local size_t spare_count;

static Chunk *chunk_new(size_t size)
{
    Chunk *chunk = spare;
    if (size == CHUNK_SIZE && chunk) {
        spare = chunk->next;
        spare_count--;
        return chunk;
    }
    chunk = g_malloc(sizeof(Chunk) + size);
    chunk->size = size;
    return chunk;
}

static void chunk_free(Chunk *chunk)
{
    if (chunk->size != CHUNK_SIZE || spare_count == MAX_SPARE) {
        g_free(chunk);
        return;
    }
    chunk->next = spare;
    spare = chunk;
    spare_count++;
}

void scratch_trim(void)
{
    while (spare)
        g_free(chunk_new(CHUNK_SIZE));
}

void scratch_begin(Scratch *scope)
{
    *scope = (Scratch){ .outer = scratch_current };
    scratch_current = scope;
}

void scratch_end(Scratch *scope)
{
    g_assert(scope == scratch_current);
    while (scope->cleanups) {
        Cleanup *cleanup = scope->cleanups;
        scope->cleanups = cleanup->next;
        cleanup->release(cleanup->data);
    }
    while (scope->chunks) {
        Chunk *chunk = scope->chunks;
        scope->chunks = chunk->next;
        chunk_free(chunk);
    }
    scratch_current = scope->outer;
}

void *scratch_grow(size_t size)
{
    Scratch *scope = scratch_current;
    bool large = size > CHUNK_SIZE / 4;
    Chunk *chunk = chunk_new(large ? size : CHUNK_SIZE);
    chunk->next = scope->chunks;
    scope->chunks = chunk;
    if (!large) {
        scope->next = chunk->data + size;
        scope->end = chunk->data + CHUNK_SIZE;
    }
    return chunk->data;
}

void *scratch_zeroed(size_t size, size_t count)
{
    size_t total;
    if (!g_size_checked_mul(&total, size, count))
        g_error("cannot allocate %zu values of %zu bytes", count, size);
    return memset(scratch_alloc(total), 0, total);
}

void *scratch_reserve(const void *items, size_t len, size_t *cap, size_t item_size)
{
    if (len < *cap)
        return (void *)items;
    *cap = MAX(8, 2 * len);
    void *larger = scratch_alloc(*cap * item_size);
    return len ? memcpy(larger, items, len * item_size) : larger;
}

void *scratch_defer(void (*release)(void *), void *data)
{
    Cleanup *cleanup = scratch_alloc(sizeof(Cleanup));
    *cleanup = (Cleanup){ scratch_current->cleanups, release, data };
    scratch_current->cleanups = cleanup;
    return data;
}

void *scratch_defer_outer(void (*release)(void *), void *data)
{
    Scratch *inner = scratch_current;
    scratch_current = inner->outer;
    scratch_defer(release, data);
    scratch_current = inner;
    return data;
}

static void buffer_free(void *buffer)
{
    g_string_free(buffer, true);
}

GString *scratch_buffer(void)
{
    return scratch_defer(buffer_free, g_string_sized_new(500));
}
