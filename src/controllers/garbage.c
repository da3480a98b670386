/* The garbage collector: deletes objects whose owners are gone, and carries out foreground and orphaning
 * deletion. It keeps no graph: an object names its owners, and each informer indexes their dependents.
 *
 * A key is "RESOURCE/NAMESPACE/NAME". The cache only raises suspicion. An owner counts as gone when the
 * server says so, and a dependent is deleted only at the revision that was judged. */
#include "controllers/census.h"
#include "controllers/workload.h"

#define FOREGROUND "foregroundDeletion"
#define ORPHAN "orphan"
#define CACHE_PATIENCE (30 * SECOND)

typedef struct {
    Census *census;
    GHashTable *unresolved; /* keys with an owner of a kind that is not served, at least yet */
    bool settling;          /* informers were started, and may not have had their first lists */
} Collector;

typedef struct {
    const Resource *resource;
    const char *key;
    const Doc *object;
} Item;

typedef struct {
    Item *items;
    size_t len, cap;
} ItemList;

static const char *item_key(const Population *population, const char *object_key)
{
    return str_cat(population->name, "/", object_key);
}

/* A copy that outlasts a wait, during which its CRD may go. */
static const Resource *held_resource(const Population *population)
{
    return scratch_defer(g_free, resource_copy(population->resource));
}

static bool awaits_dependents(const Doc *object)
{
    return meta_deleting(object) && meta_has_finalizer(object, FOREGROUND);
}

static bool orphans_dependents(const Doc *object)
{
    return meta_deleting(object) && meta_has_finalizer(object, ORPHAN);
}

static ItemList dependents_of(const Collector *gc, const Doc *owner)
{
    ItemList list = { 0 };
    const GPtrArray *populations = census_populations(gc->census);
    for (size_t i = 0; i < populations->len; i++) {
        const Population *population = populations->pdata[i];
        if (!informer_count(population->informer))
            continue;
        DocList found = informer_lookup(population->informer, index_by_owner, meta_uid(owner));
        const Resource *resource = found.len ? held_resource(population) : NULL;
        FOR_EACH (object, found) {
            list.items = scratch_reserve(list.items, list.len, &list.cap, sizeof *list.items);
            list.items[list.len++] = (Item){ resource, item_key(population, meta_key(object)), object };
        }
    }
    return list;
}

static const Population *owner_population(const Collector *gc, const Doc *reference)
{
    return census_by_kind(gc->census, doc_str(reference, "apiVersion"), doc_str(reference, "kind"));
}

static const char *owner_key(const Population *population, const Doc *dependent, const Doc *reference)
{
    return key_of(population->resource->namespaced ? meta_namespace(dependent) : NULL,
                  doc_str(reference, "name"));
}

static const Doc *cached_owner(const Population *population, const Doc *dependent, const Doc *reference)
{
    const Doc *owner = informer_get(population->informer, owner_key(population, dependent, reference));
    return doc_is(reference, "uid", meta_uid(owner)) ? owner : NULL;
}

typedef enum {
    OWNER_PRESENT,
    OWNER_WAITING, /* for its dependents to be deleted */
    OWNER_GONE,
    OWNER_STATES,
} OwnerState;

static void warn_of_namespace(Reconcile *rc, const Doc *object, const Doc *reference)
{
    const char *ns = meta_namespace(object);
    event_warning(rc->client, object, "OwnerRefInvalidNamespace",
                  "ownerRef [%s/%s, namespace: %s, name: %s, uid: %s] does not exist in namespace \"%s\"",
                  doc_str(reference, "apiVersion"), doc_str(reference, "kind"), ns,
                  doc_str(reference, "name"), doc_str(reference, "uid"), ns);
}

/* Returns an OwnerState. An owner that cannot be looked up counts as present. */
static int find_owner(Reconcile *rc, const Doc *object, const Doc *reference, Error *err)
{
    Collector *gc = ((Controller *)rc->data)->state;
    const Population *population = owner_population(gc, reference);
    if (!population) {
        g_hash_table_add(gc->unresolved, g_strdup(rc->key));
        return OWNER_PRESENT;
    }
    if (population->resource->namespaced && !*meta_namespace(object)) {
        warn_of_namespace(rc, object, reference);
        return OWNER_PRESENT;
    }
    const Doc *owner = cached_owner(population, object, reference);
    if (!owner) {
        const char *key = owner_key(population, object, reference);
        if (client_get(rc->client, held_resource(population), key_namespace(key), key_name(key), &owner,
                       err) < 0)
            return error_ignore(err, REASON_NOT_FOUND) < 0 ? -1 : OWNER_GONE;
        if (!doc_is(reference, "uid", meta_uid(owner)))
            return OWNER_GONE;
    }
    return awaits_dependents(owner) ? OWNER_WAITING : OWNER_PRESENT;
}

/* A patch, which unlike an update cannot lose what this version of the resource does not show. */
static int write_metadata(Reconcile *rc, const Item *item, const Doc *edited, Error *err)
{
    const Doc *old = item->object;
    if (doc_equal(old, edited))
        return 0;
    doc_remove(&old, "metadata.resourceVersion"); /* which puts it in the patch, as a precondition */
    if (client_patch(rc->client, item->resource, NULL, old, edited, NULL, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    return 0;
}

static void unblock_owner(const Doc **reference)
{
    if (doc_bool(*reference, "blockOwnerDeletion"))
        doc_set_bool(reference, "blockOwnerDeletion", false);
}

static int delete_item(Reconcile *rc, const Item *item, bool owner_waits, Error *err)
{
    const Doc *object = item->object;
    ItemList dependents =
        owner_waits ? dependents_of(((Controller *)rc->data)->state, object) : (ItemList){ 0 };

    /* A dependent that is waiting too may close a circle, in which all would wait for ever. */
    const Doc *unblocked = object;
    for (size_t i = 0; i < dependents.len && unblocked == object; i++)
        if (awaits_dependents(dependents.items[i].object))
            doc_edit_each(&unblocked, "metadata.ownerReferences", unblock_owner);
    if (!doc_equal(unblocked, object))
        return write_metadata(rc, item, unblocked, err);

    const char *policy = dependents.len                           ? "Foreground"
                         : meta_has_finalizer(object, ORPHAN)     ? "Orphan"
                         : meta_has_finalizer(object, FOREGROUND) ? "Foreground"
                                                                  : "Background";
    const Doc *options = doc_build("{propagationPolicy:%s, preconditions:{uid:%s, resourceVersion:%s}}",
                                   policy, meta_uid(object), doc_str(object, "metadata.resourceVersion"));
    Request request = {
        VERB_DELETE, item->resource, NULL, meta_namespace(object), meta_name(object), options
    };
    return client_call(rc->client, &request, NULL, err) < 0 ? error_ignore(err, REASON_NOT_FOUND) : 0;
}

static int judge_by_owners(Reconcile *rc, const Item *item, Error *err)
{
    DocList owners[OWNER_STATES] = { 0 };
    DOC_EACH (reference, item->object, "metadata.ownerReferences") {
        int state = find_owner(rc, item->object, reference, err);
        if (state < 0)
            return error_wrap(err, "find owner %s", doc_str(reference, "name"));
        doc_list_add(&owners[state], reference);
    }
    if (!owners[OWNER_WAITING].len && !owners[OWNER_GONE].len)
        return 0;
    if (!owners[OWNER_PRESENT].len)
        return delete_item(rc, item, owners[OWNER_WAITING].len, err);
    const Doc *kept = item->object;
    doc_set_list(&kept, "metadata.ownerReferences", owners[OWNER_PRESENT]);
    return write_metadata(rc, item, kept, err);
}

typedef struct {
    Reconcile *rc;
    const Doc *owner;
    ItemList dependents;
} Orphaning;

static int orphan_dependent(size_t index, void *data, Error *err)
{
    const Orphaning *orphaning = data;
    const Item *item = &orphaning->dependents.items[index];
    const Doc *orphan = item->object;
    meta_remove_owner(&orphan, meta_uid(orphaning->owner));
    return write_metadata(orphaning->rc, item, orphan, err);
}

static bool blocks(const Doc *dependent, const Doc *owner)
{
    const Doc *reference = doc_find(dependent, "metadata.ownerReferences", "uid", meta_uid(owner));
    const char *ns = meta_namespace(owner);
    return doc_bool(reference, "blockOwnerDeletion") && (!*ns || str_eq(ns, meta_namespace(dependent)));
}

/* Each change to a dependent brings the owner back here, until none holds it up. */
static int finish_deletion(Reconcile *rc, const Item *item, Error *err)
{
    const Doc *owner = item->object;
    ItemList dependents = dependents_of(((Controller *)rc->data)->state, owner);
    bool orphaning = orphans_dependents(owner);
    if (orphaning && dependents.len)
        return fiber_parallel(dependents.len, orphan_dependent, &(Orphaning){ rc, owner, dependents }, err);
    for (size_t i = 0; i < dependents.len; i++)
        if (blocks(dependents.items[i].object, owner))
            return 0;
    meta_set_finalizer(&owner, orphaning ? ORPHAN : FOREGROUND, false);
    return write_metadata(rc, item, owner, err);
}

/* Until then a dependent may be missing from the cache. A resource that cannot be listed, such as that of a
 * broken extension server, holds deletions up only for so long. */
static void wait_for_caches(Reconcile *rc)
{
    Controller *c = rc->data;
    Collector *gc = c->state;
    if (gc->settling) {
        informers_wait(rc->client, CACHE_PATIENCE, NULL);
        gc->settling = false;
    }
}

static int collect(Reconcile *rc, Error *err)
{
    Collector *gc = ((Controller *)rc->data)->state;
    wait_for_caches(rc);
    const char *name, *key;
    str_cut(rc->key, "/", &name, &key);
    g_hash_table_remove(gc->unresolved, rc->key);
    const Population *population = census_by_name(gc->census, name);
    const Doc *object = population ? informer_get(population->informer, key) : NULL;
    if (!object)
        return 0;
    Item item = { held_resource(population), rc->key, object };
    if (awaits_dependents(object) || orphans_dependents(object))
        return finish_deletion(rc, &item, err);
    return meta_deleting(object) ? 0 : judge_by_owners(rc, &item, err);
}

/* Queue the owners that wait on `object`. Returns whether any of its owners waits or seems to be gone. */
static bool notify_owners(Controller *c, const Doc *object)
{
    bool suspect = false;
    DOC_EACH (reference, object, "metadata.ownerReferences") {
        const Population *population = owner_population(c->state, reference);
        const Doc *owner = population ? cached_owner(population, object, reference) : NULL;
        if (awaits_dependents(owner) || orphans_dependents(owner))
            controller_add_key(c, item_key(population, meta_key(owner)));
        suspect |= !owner || awaits_dependents(owner);
    }
    return suspect;
}

static void notify_dependents(Controller *c, const Doc *owner)
{
    ItemList dependents = dependents_of(c->state, owner);
    for (size_t i = 0; i < dependents.len; i++)
        controller_add_key(c, dependents.items[i].key);
}

static void object_changed(Controller *c, const Population *population, const Doc *old, const Doc *object)
{
    if (!meta_deleting(object) && !changed_at(old, object, "metadata.ownerReferences", "metadata.uid"))
        return;
    notify_owners(c, old);
    if (old && !doc_same(old, object, "metadata.uid"))
        notify_dependents(c, old);
    if (notify_owners(c, object) || awaits_dependents(object) || orphans_dependents(object))
        controller_add_key(c, item_key(population, meta_key(object)));
    if (awaits_dependents(object) && !awaits_dependents(old))
        notify_dependents(c, object);
}

static void rediscovered(Controller *c)
{
    Collector *gc = c->state;
    gc->settling = true;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, gc->unresolved);
    for (void *key; g_hash_table_iter_next(&iter, &key, NULL);)
        controller_add_key(c, key);
}

static void collector_start(Controller *c)
{
    Collector *gc = c->state = g_new0(Collector, 1);
    gc->unresolved = str_table_new(NULL);
    gc->census = census_new(c, object_changed, rediscovered);
}

static void collector_stop(Controller *c)
{
    Collector *gc = c->state;
    census_free(gc->census);
    g_hash_table_unref(gc->unresolved);
    g_free(gc);
}

const ControllerType controller_garbage = {
    .name = "garbage-collector-controller",
    .workers = 256,
    .absent = collect,
    .start = collector_start,
    .stop = collector_stop,
};
