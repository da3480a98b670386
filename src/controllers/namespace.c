/* Empties a namespace that is being deleted, says in its conditions what is left, and lets it go when
 * nothing is. Pods go first, so that none runs on after the policies that confined it. */
#include "controllers/census.h"

#define FINALIZER "kubernetes"

typedef struct {
    Reconcile *rc;
    ResourceList resources;
    GHashTable *finalizers; /* how many objects each one holds */
    StrList remaining, failures;
} Sweep;

static int remove_all(Reconcile *rc, const Resource *resource, DocList *ret_left, Error *err)
{
    if (client_list(rc->client, resource, rc->key, ret_left, err) < 0)
        return -1;
    bool undeleted = false;
    FOR_EACH (object, *ret_left)
        undeleted |= !meta_deleting(object);
    if (!undeleted)
        return 0;

    const Doc *options = doc_build("{propagationPolicy:'Background'}");
    Request request = { VERB_DELETE_COLLECTION, resource, .ns = rc->key, .body = options };
    if (client_call(rc->client, &request, NULL, err) < 0) {
        if (error_ignore(err, REASON_METHOD_NOT_ALLOWED) < 0)
            return -1;
        FOR_EACH (object, *ret_left)
            if (client_delete(rc->client, resource, object, options, err) < 0)
                return -1;
    }
    return client_list(rc->client, resource, rc->key, ret_left, err);
}

static void sweep_resource(Sweep *sweep, const Resource *resource)
{
    g_auto(Error) err = { 0 };
    DocList left;
    if (remove_all(sweep->rc, resource, &left, &err) < 0) {
        if (err.reason != REASON_NOT_FOUND) /* which means that its CRD has gone */
            str_list_add(&sweep->failures, str_copy(err.message));
        return;
    }
    if (left.len)
        str_list_add(&sweep->remaining,
                     strf("%s.%s has %zu resource instances", resource->plural, resource->group, left.len));
    FOR_EACH (object, left) {
        STR_EACH (finalizer, doc_strings(object, "metadata.finalizers")) {
            size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(sweep->finalizers, finalizer));
            g_hash_table_insert(sweep->finalizers, g_strdup(finalizer), GSIZE_TO_POINTER(count + 1));
        }
    }
}

static int sweep_other(size_t index, void *data, Error *err)
{
    Sweep *sweep = data;
    const Resource *resource = sweep->resources.items[index];
    if (resource->namespaced && !resource_equal(resource, &res_pods) &&
        !resource_equal(resource, &res_events_v1))
        sweep_resource(sweep, resource);
    return 0;
}

typedef struct {
    const char *type, *good_reason, *good_message, *bad_reason;
} Finding;

static const Finding discovery = { "NamespaceDeletionDiscoveryFailure", "ResourcesDiscovered",
                                   "All resources successfully discovered", "DiscoveryFailed" };
static const Finding parsing = { "NamespaceDeletionGroupVersionParsingFailure", "ParsedGroupVersions",
                                 "All legacy kube types successfully parsed" };
static const Finding deletion = { "NamespaceDeletionContentFailure", "ContentDeleted",
                                  "All content successfully deleted, may be waiting on finalization",
                                  "ContentDeletionFailed" };
static const Finding content = { "NamespaceContentRemaining", "ContentRemoved",
                                 "All content successfully removed", "SomeResourcesRemain" };
static const Finding finalizers = { "NamespaceFinalizersRemaining", "ContentHasNoFinalizers",
                                    "All content-preserving finalizers finished", "SomeFinalizersRemain" };

static void report(const Doc **ns, const Finding *finding, const char *prefix, StrList faults)
{
    const char *message = str_cat(prefix, str_join(str_list_sorted(faults), ", "));
    condition_set(
        ns, faults.len ? condition_new(finding->type, "True", finding->bad_reason, message)
                       : condition_new(finding->type, "False", finding->good_reason, finding->good_message));
}

static const Doc *with_conditions(const Doc *ns, const Sweep *sweep, StrList undiscovered)
{
    StrList held = { 0 };
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, sweep->finalizers);
    for (void *name, *count; g_hash_table_iter_next(&iter, &name, &count);)
        str_list_add(&held, strf("%s in %zu resource instances", (char *)name, GPOINTER_TO_SIZE(count)));

    doc_set_str(&ns, "status.phase", "Terminating");
    report(
        &ns, &discovery,
        strf(
            "Discovery failed for some groups, %zu failing: unable to retrieve the complete list of server APIs: ",
            undiscovered.len),
        undiscovered);
    report(&ns, &parsing, "", (StrList){ 0 });
    report(&ns, &deletion, strf("Failed to delete all resource types, %zu remaining: ", sweep->failures.len),
           sweep->failures);
    report(&ns, &content, "Some resources are remaining: ", sweep->remaining);
    report(&ns, &finalizers, "Some content in the namespace has finalizers remaining: ", held);
    return ns;
}

/* An extension server that is down may hold objects of this namespace. */
static StrList undiscovered_groups(Reconcile *rc)
{
    StrList groups = { 0 };
    FOR_EACH (service, cached_list(rc->client, &res_apiservices, NULL)) {
        const char *name = api_version_join(doc_str(service, "spec.group"), doc_str(service, "spec.version"));
        if (doc_has(service, "spec.service") && !condition_true(service, "Available"))
            str_list_add(&groups, strf("%s: stale GroupVersion discovery: %s", name, name));
    }
    return groups;
}

static int finalize(Reconcile *rc, const Doc *ns, Error *err)
{
    DocList others = { 0 };
    DOC_EACH (finalizer, ns, "spec.finalizers")
        if (!doc_is(finalizer, "", FINALIZER))
            doc_list_add(&others, finalizer);
    doc_set_list(&ns, "spec.finalizers", others);
    Request request = { VERB_UPDATE, &res_namespaces, "finalize", .name = rc->key, .body = ns };
    return client_call(rc->client, &request, NULL, err) < 0 ? error_ignore(err, REASON_NOT_FOUND) : 0;
}

static int namespace_reconcile(Reconcile *rc, const Doc *ns, Error *err)
{
    if (!meta_deleting(ns) || !doc_contains(ns, "spec.finalizers", FINALIZER))
        return 0;
    g_autoptr(GHashTable) counts = str_table_new(NULL);
    Sweep sweep = { rc, .finalizers = counts };
    if (client_discover(rc->client, &sweep.resources, err) < 0)
        return error_wrap(err, "discover resources");

    sweep_resource(&sweep, &res_pods);
    if (!sweep.remaining.len && !sweep.failures.len &&
        fiber_parallel(sweep.resources.len, sweep_other, &sweep, err) < 0)
        return -1;

    StrList undiscovered = undiscovered_groups(rc);
    const Doc *reported = with_conditions(ns, &sweep, undiscovered);
    /* The new status brings another run, which looks once more before letting go. */
    if (!doc_same(ns, reported, "status"))
        return client_update_status(rc->client, &res_namespaces, ns, reported, err);
    if (sweep.failures.len)
        return error_set(err, REASON_INTERNAL, "empty the namespace: %s", sweep.failures.items[0]);
    return sweep.remaining.len || undiscovered.len ? 0 : finalize(rc, ns, err);
}

static void content_changed(Controller *c, const Population *population, const Doc *old, const Doc *object)
{
    const char *ns = meta_namespace(latest(old, object));
    if (*ns && changed_at(old, object, "metadata.finalizers") &&
        meta_deleting(cached_get(&c->client, &res_namespaces, NULL, ns)))
        controller_add_key(c, ns);
}

static void rediscovered(Controller *c)
{
    FOR_EACH (ns, doc_list_filter(cached_list(&c->client, &res_namespaces, NULL), meta_deleting))
        controller_add(c, ns);
}

static void namespace_start(Controller *c)
{
    c->state = census_new(c, content_changed, rediscovered);
}

static void namespace_stop(Controller *c)
{
    census_free(c->state);
}

const ControllerType controller_namespace = {
    .name = "namespace-controller",
    .resource = &res_namespaces,
    .reconcile = namespace_reconcile,
    .start = namespace_start,
    .stop = namespace_stop,
};
