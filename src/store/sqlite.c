/* The SQLite backend: group commit.
 *
 * A write takes its revision and joins a queue. One fiber takes the whole queue at a time and has a thread
 * encode and commit it, while the next batch gathers. Only then do the changes become visible and their
 * writers wake. A key has at most one write under way, so compare-and-swap need look only at what is visible.
 *
 * Volatile writes take revisions that no row records. Revisions are therefore reserved in blocks, and each
 * start resumes above the last block. */
#include "doc/json.h"
#include "object/meta.h"
#include "store/backend.h"
#include "store/database.h"

#define REVISION_BLOCK 100000
#define UNKNOWN_SIZE KIB

typedef struct {
    const StoreWrite *write;
    const char *id; /* its resource and key */
    const Doc *object;
    int64_t revision, old_row;
    size_t size;
    Error error;
    Cond done;
    GList link;
} Pending;

typedef struct {
    Store *store;
    Database *database;
    int64_t revision, reserved;
    GQueue queue, batch;
    GHashTable *under_way; /* id -> Pending */
    GHashTable *old_rows;  /* id -> the revision of the row, where a volatile write has left it behind */
    bool committing;
    Cond idle;
} Sqlite;

static int write_rows(Sqlite *s, Pending *pending, GString *text, Error *err)
{
    if (pending->old_row && database_delete(s->database, pending->old_row, err) < 0)
        return -1;
    if (!pending->object)
        return 0;
    SCRATCH_SCOPE;
    json_write(g_string_truncate(text, 0), store_unstamp(pending->object));
    pending->size = text->len;
    return database_insert(s->database, pending->write->collection->name, pending->revision, bytes_in(text),
                           err);
}

static int write_batch(Sqlite *s, Error *err)
{
    g_autoptr(GString) text = g_string_sized_new(8 * KIB);
    int64_t last = ((Pending *)s->batch.tail->data)->revision;
    int64_t reserved = last > s->reserved ? last + REVISION_BLOCK : s->reserved;
    if (database_begin(s->database, err) < 0)
        return -1;
    for (GList *link = s->batch.head; link; link = link->next) {
        Pending *pending = link->data;
        if (pending->write->mode == WRITE_DURABLE && write_rows(s, pending, text, err) < 0)
            return -1;
    }
    if ((reserved != s->reserved && database_reserve(s->database, reserved, err) < 0) ||
        database_commit(s->database, err) < 0)
        return -1;
    s->reserved = reserved;
    return 0;
}

static int commit_batch(void *self, Error *err)
{
    if (write_batch(self, err) == 0)
        return 0;
    database_rollback(((Sqlite *)self)->database);
    return error_wrap(err, "the change was not stored");
}

static bool needs_disk(const Sqlite *s)
{
    for (GList *link = s->batch.head; link; link = link->next) {
        const Pending *pending = link->data;
        if (pending->write->mode == WRITE_DURABLE || pending->revision > s->reserved)
            return true;
    }
    return false;
}

static void publish(Sqlite *s, const Pending *pending)
{
    const StoreWrite *write = pending->write;
    if (write->mode == WRITE_VOLATILE)
        g_hash_table_insert(s->old_rows, g_strdup(pending->id),
                            g_memdup2(&pending->old_row, sizeof(int64_t)));
    else
        g_hash_table_remove(s->old_rows, pending->id);
    store_apply(s->store, write->collection, write->key, pending->object, pending->revision, pending->size);
}

static void commit_queued(void *self)
{
    Sqlite *s = self;
    while (s->queue.length) {
        SCRATCH_SCOPE;
        s->batch = s->queue;
        g_queue_init(&s->queue);
        g_auto(Error) err = { 0 };
        bool failed = needs_disk(s) && fiber_offload(commit_batch, s, &err) < 0;
        for (GList *link; (link = g_queue_pop_head_link(&s->batch));) {
            Pending *pending = link->data;
            if (failed)
                error_copy(&pending->error, &err);
            else
                publish(s, pending);
            g_hash_table_remove(s->under_way, pending->id);
            cond_broadcast(&pending->done);
        }
    }
    s->committing = false;
    cond_broadcast(&s->idle);
}

static int sqlite_write(void *self, const StoreWrite *write, const Doc **ret, int64_t *ret_revision,
                        Error *err)
{
    Sqlite *s = self;
    const char *id = str_cat(write->collection->name, "/", write->key);
    for (Pending *other; (other = g_hash_table_lookup(s->under_way, id));)
        cond_wait_firmly(&other->done);
    if (meta_revision(object_map_get(write->collection->objects, write->key)) != meta_revision(write->old))
        return error_set(err, REASON_CONFLICT, "%s has changed", id);

    const int64_t *old_row = g_hash_table_lookup(s->old_rows, id);
    Pending pending = { write,
                        id,
                        .revision = ++s->revision,
                        .old_row = old_row ? *old_row : meta_revision(write->old),
                        .size = UNKNOWN_SIZE,
                        .link = { &pending } };
    if (write->object)
        pending.object = doc_hold(store_stamp(write->object, pending.revision));
    g_hash_table_insert(s->under_way, g_strdup(id), &pending);
    g_queue_push_tail_link(&s->queue, &pending.link);
    if (!s->committing)
        fiber_start(commit_queued, s);
    s->committing = true;
    cond_wait_firmly(&pending.done);

    g_auto(Error) failure = pending.error;
    if (failure.message)
        return error_copy(err, &failure);
    *ret = pending.object;
    *ret_revision = pending.revision;
    return 0;
}

static void sqlite_close(void *self)
{
    Sqlite *s = self;
    while (s->committing)
        cond_wait_firmly(&s->idle);
    database_close(s->database);
    g_hash_table_unref(s->under_way);
    g_hash_table_unref(s->old_rows);
    g_free(s);
}

static int load_row(const char *resource, int64_t revision, Bytes body, void *store, Error *err)
{
    const Doc *object = NULL;
    if (json_parse(body, &object, NULL) < 0 || !*meta_name(object))
        return error_set(err, REASON_INTERNAL, "it is damaged: revision %" PRId64 " is not an object",
                         revision);
    object_map_set(store_collection(store, resource)->objects, meta_key(object),
                   store_stamp(object, revision));
    return 0;
}

int store_open_sqlite(const char *path, Store **ret, Error *err)
{
    static const Backend backend = { .write = sqlite_write, .close = sqlite_close };
    Database *database = NULL;
    int64_t reserved = 0;
    if (database_open(path, &database, &reserved, err) < 0)
        return error_wrap(err, "open the store %s", path);

    /* Revision 0 means "any" to clients, so even an empty store is at 1. */
    Sqlite *s = g_new(Sqlite, 1);
    *s = (Sqlite){ .database = database,
                   .revision = MAX(reserved, 1),
                   .reserved = reserved,
                   .under_way = str_table_new(NULL),
                   .old_rows = str_table_new(g_free) };
    s->store = store_new(&backend, s, s->revision);
    if (database_load(database, load_row, s->store, err) < 0) {
        store_close(s->store);
        return error_wrap(err, "load the store %s", path);
    }
    *ret = s->store;
    return 0;
}
