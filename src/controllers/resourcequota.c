/* Counts what each ResourceQuota's namespace uses. Admission raises the count before an object is stored,
 * so a recount is needed only when something is released; one made on each create would drop the charges of
 * the creates still under way. A resource is watched from the time that a quota first names it. */
#include "controllers/controller.h"
#include "object/quantity.h"
#include "object/quota.h"

/* How long a charge stands if its write then failed, as a create does when the name is taken. */
#define RECOUNT_DELAY (10 * SECOND)
#define SYNC_TIMEOUT (30 * SECOND)

typedef struct {
    Controller *controller;
    Resource *resource;
    Informer *informer;
} Monitor;

static void object_changed(const Doc *old, const Doc *object, void *data)
{
    const Monitor *monitor = data;
    Controller *c = monitor->controller;
    if (!old)
        return;
    FOR_EACH (quota, cached_list(&c->client, &res_resourcequotas, meta_namespace(old)))
        if (!object || changed_at(old, object, "metadata.deletionTimestamp") ||
            !doc_equal(quota_usage(monitor->resource, old), quota_usage(monitor->resource, object)) ||
            quota_scopes_match(quota, monitor->resource, old) !=
                quota_scopes_match(quota, monitor->resource, object))
            controller_add(c, quota);
}

static void monitor_free(void *data)
{
    Monitor *monitor = data;
    informer_unsubscribe(monitor->informer, object_changed, monitor);
    g_free(monitor->resource);
    g_free(monitor);
}

/* Gives NULL for a resource that is not served. What it gives is borrowed until the next wait. */
static int find_monitor(Reconcile *rc, const char *name, const Monitor **ret, Error *err)
{
    Controller *c = rc->data;
    ResourceList served = { 0 };
    if (!g_hash_table_contains(c->state, name) && client_discover(rc->client, &served, err) < 0)
        return -1;
    for (size_t i = 0; i < served.len && !g_hash_table_contains(c->state, name); i++) {
        if (!served.items[i]->namespaced || !str_eq(resource_name(served.items[i]), name))
            continue;
        Monitor *monitor = g_new(Monitor, 1);
        *monitor = (Monitor){ c, resource_copy(served.items[i]), informer_for(&c->client, served.items[i]) };
        g_hash_table_insert(c->state, g_strdup(name), monitor);
        informer_subscribe(monitor->informer, object_changed, monitor);
    }
    const Monitor *monitor = g_hash_table_lookup(c->state, name);
    if (monitor && !informer_synced(monitor->informer) && informers_wait(rc->client, SYNC_TIMEOUT, err) < 0)
        return -1;
    *ret = g_hash_table_lookup(c->state, name);
    return 0;
}

static const Doc *total_usage(Reconcile *rc, const Doc *quota, const Monitor *monitor)
{
    const Doc *total = &doc_empty_object;
    FOR_EACH (object, informer_list(monitor->informer, meta_namespace(quota))) {
        if (!quota_scopes_match(quota, monitor->resource, object))
            continue;
        total = resources_add(total, quota_usage(monitor->resource, object));
        if (quota_release_time(object) > clock_now())
            reconcile_at(rc, quota_release_time(object) + SECOND);
    }
    return total;
}

static int quota_reconcile(Reconcile *rc, const Doc *old, Error *err)
{
    const Doc *totals = NULL, *used = NULL, *quota = old;
    DOC_EACH_MEMBER (limit, old, "spec.hard") {
        const char *name = limit->key->text, *counted = quota_counted_resource(name);
        const Monitor *monitor = NULL;
        if (*counted && find_monitor(rc, counted, &monitor, err) < 0)
            return -1;
        if (!monitor)
            continue;
        if (!doc_member(totals, counted))
            doc_set_member(&totals, "", counted, total_usage(rc, old, monitor));
        doc_set_member(&used, "", name, doc_of_quantity(resources_get(doc_member(totals, counted), name)));
    }
    doc_set(&quota, "status", doc_build("{hard:%p, used:%p}", doc_get(old, "spec.hard"), used));
    return client_update_status(rc->client, &res_resourcequotas, old, quota, err);
}

static void quota_changed(Controller *c, const Doc *old, const Doc *quota)
{
    if (!quota || !c->queue)
        return;
    if (!old || !doc_same(old, quota, "spec") ||
        !doc_equal(doc_get(quota, "spec.hard"), doc_get(quota, "status.hard")))
        controller_add(c, quota);
    else
        queue_add_after(c->queue, meta_key(quota), RECOUNT_DELAY);
}

/* A definition has the name of its resource, which may now be served, or no longer, or at another version. */
static void definition_changed(Controller *c, const Doc *old, const Doc *definition)
{
    g_hash_table_remove(c->state, meta_name(latest(old, definition)));
    controller_add_all(c, NULL);
}

static void quota_start(Controller *c)
{
    c->state = str_table_new(monitor_free);
}

static void quota_stop(Controller *c)
{
    g_hash_table_unref(c->state);
}

const ControllerType controller_resourcequota = {
    .name = "resourcequota-controller",
    .resource = &res_resourcequotas,
    .changed = quota_changed,
    .watches = WATCHES({ &res_customresourcedefinitions, definition_changed }),
    .reconcile = quota_reconcile,
    .start = quota_start,
    .stop = quota_stop,
};
