/* The small things that most controllers need: common watches, timers, notes and careful writes. */
#include "controllers/controller.h"

#include "controllers/select.h"

void controller_add_key(Controller *c, const char *key)
{
    if (c->queue)
        queue_add(c->queue, key);
}

void controller_add(Controller *c, const Doc *object)
{
    controller_add_key(c, meta_key(object));
}

void controller_add_all(Controller *c, const char *ns)
{
    FOR_EACH (object, cached_list(&c->client, c->type->resource, ns))
        controller_add(c, object);
}

bool changed_at_any(const Doc *old, const Doc *object, const char *const *paths)
{
    if (!old || !object)
        return true;
    for (; *paths; paths++)
        if (!doc_same(old, object, *paths))
            return true;
    return false;
}

void watch_same_key(Controller *c, const Doc *old, const Doc *object)
{
    controller_add(c, latest(old, object));
}

static void add_controller_of(Controller *c, const Doc *object)
{
    const Doc *owner = meta_controller(object);
    if (doc_is(owner, "kind", c->type->resource->kind))
        controller_add_key(c, key_of(meta_namespace(object), doc_str(owner, "name")));
}

static void add_selecting(Controller *c, const Doc *object)
{
    FOR_EACH (selecting, cached_selecting(&c->client, c->type->resource, object))
        controller_add(c, selecting);
}

void watch_owned(Controller *c, const Doc *old, const Doc *object)
{
    if (old && !doc_same(old, object, "metadata.ownerReferences"))
        add_controller_of(c, old);
    if (meta_controller(object))
        add_controller_of(c, object);
    else if (object && changed_at(old, object, "metadata.labels", "metadata.ownerReferences"))
        add_selecting(c, object);
}

void watch_selected(Controller *c, const Doc *old, const Doc *object)
{
    add_selecting(c, latest(old, object));
    if (old && object && !doc_same(old, object, "metadata.labels"))
        add_selecting(c, old);
}

void watch_neighbours(Controller *c, const Doc *old, const Doc *object)
{
    controller_add_all(c, meta_namespace(latest(old, object)));
}

void watch_namespace(Controller *c, const Doc *old, const Doc *object)
{
    controller_add_key(c, meta_namespace(latest(old, object)));
}

void reconcile_at(Reconcile *rc, Time when)
{
    if (when != FOREVER)
        queue_add_after(rc->queue, rc->key, MAX(when - clock_now(), MILLISECOND));
}

const Doc *reconcile_note(Reconcile *rc)
{
    Controller *c = rc->data;
    return doc_hold(g_hash_table_lookup(c->notes, rc->key));
}

void reconcile_set_note(Reconcile *rc, const Doc *note)
{
    Controller *c = rc->data;
    if (note)
        g_hash_table_replace(c->notes, g_strdup(rc->key), doc_keep(note));
    else
        g_hash_table_remove(c->notes, rc->key);
}

typedef struct {
    Reconcile *rc;
    DocList items;
    EachJob *job;
    const void *data;
} Each;

static int run_one(size_t index, void *data, Error *err)
{
    Each *each = data;
    return each->job(each->rc, each->items.items[index], each->data, err);
}

int reconcile_each(Reconcile *rc, DocList items, EachJob *job, const void *data, Error *err)
{
    return items.len ? fiber_parallel(items.len, run_one, &(Each){ rc, items, job, data }, err) : 0;
}

int update_if_changed(Reconcile *rc, const Resource *resource, const Doc *old, const Doc *object, Error *err)
{
    if (doc_equal(old, object) || client_update(rc->client, resource, object, NULL, err) == 0)
        return 0;
    return error_ignore(err, REASON_NOT_FOUND);
}

bool error_is_terminating(const Error *err)
{
    return error_has_cause(err, "NamespaceTerminating");
}

int create_if_missing(Reconcile *rc, const Resource *resource, const Doc *object, Error *err)
{
    if (client_create(rc->client, resource, object, NULL, err) == 0)
        return 0;
    if (err->reason != REASON_ALREADY_EXISTS && err->reason != REASON_NOT_FOUND && !error_is_terminating(err))
        return -1;
    error_clear(err);
    return 0;
}

const Doc *condition_new(const char *type, const char *status, const char *reason, const char *message)
{
    return doc_build("{type:%s, status:%s, reason:%s, message:%s}", type, status, str_or(reason, NULL),
                     str_or(message, NULL));
}

void doc_set_count(const Doc **doc, const char *path, int64_t count)
{
    doc_set(doc, path, count ? doc_of_int(count) : NULL);
}

Time meta_created(const Doc *object)
{
    return doc_time(object, "metadata.creationTimestamp");
}

int compare_age(const Doc *a, const Doc *b)
{
    /* Stored timestamps are in UTC and of one length, so they sort as text. */
    int order = strcmp(doc_str(a, "metadata.creationTimestamp"), doc_str(b, "metadata.creationTimestamp"));
    return order ? order : strcmp(meta_name(a), meta_name(b));
}
