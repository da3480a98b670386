/* Follows CustomResourceDefinitions. The registry changes as a definition is committed, so its kinds are
 * served by the time that its writer hears back. A fiber then catches up with what needs writing: the
 * definition's status and, when it is being deleted, the removal of its objects and then of its finalizer. */
#include "apiserver/custom.h"

#include "apiserver/pipeline.h"
#include "base/group.h"
#include "crd/crd.h"

#define RETRY_DELAY SECOND

struct Definitions {
    ApiServer *server;
    StoreWatch *watch;
    WebhookCaller *caller;
    GHashTable *entries;   /* by name */
    GHashTable *unsettled; /* the names of those that may need writing */
    FiberGroup writer;
    bool writing;
};

typedef struct {
    Definitions *all;
    Doc *definition;
    Doc *names;          /* those accepted */
    Doc *verdict;        /* the condition NamesAccepted */
    CustomKinds *kinds;  /* NULL until it is established */
    StoreWatch *remains; /* of its objects, while it waits for the last to go */
} Entry;

static void write_soon(Entry *entry);

static void set_kinds(Entry *entry, CustomKinds *kinds)
{
    KindList before = custom_kinds_served(entry->kinds), after = custom_kinds_served(kinds);
    for (size_t i = 0; i < before.len; i++)
        registry_remove(before.items[i]);
    for (size_t i = 0; i < after.len; i++)
        registry_add(after.items[i]);
    custom_kinds_unref(entry->kinds);
    entry->kinds = kinds;
    if (before.len)
        watches_end(entry->all->server, false);
}

static void entry_free(void *data)
{
    Entry *entry = data;
    set_kinds(entry, NULL);
    g_clear_pointer(&entry->remains, store_unwatch);
    doc_unref(entry->definition);
    doc_unref(entry->names);
    doc_unref(entry->verdict);
    g_free(entry);
}

/* ---- Names ---- */

static bool names_include(const Doc *names, const char *name, bool of_kind)
{
    if (of_kind)
        return doc_is(names, "kind", name) || doc_is(names, "listKind", name);
    return doc_is(names, "plural", name) || doc_is(names, "singular", name) ||
           doc_contains(names, "shortNames", name);
}

static bool is_taken(const Entry *entry, const char *name, bool of_kind)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, entry->all->entries);
    for (Entry *other; g_hash_table_iter_next(&each, NULL, (void **)&other);)
        if (other != entry && names_include(other->names, name, of_kind) &&
            doc_same(other->definition, entry->definition, "spec.group"))
            return true;
    return false;
}

/* Accept each of the wanted names that no other definition of the group has. Returns whether any changed. */
static bool accept_names(Entry *entry)
{
    static const struct {
        const char *path, *reason;
        bool of_kind;
    } parts[] = { { "plural", "PluralConflict" },
                  { "singular", "SingularConflict" },
                  { "shortNames", "ShortNamesConflict" },
                  { "kind", "KindConflict", true },
                  { "listKind", "ListKindConflict", true } };
    const Doc *wanted = doc_get(entry->definition, "spec.names"), *names = entry->names;
    const char *reason = NULL, *message = "no conflicts found";
    for (size_t i = 0; i < COUNT(parts); i++) {
        const Doc *value = doc_get(wanted, parts[i].path);
        if (doc_same(wanted, names, parts[i].path))
            continue;
        StrList conflicts = { 0 };
        FOR_EACH (name, doc_type(value) == DOC_STRING ? ((DocList){ &value, 1 }) : doc_items(value, ""))
            if (is_taken(entry, name->text, parts[i].of_kind))
                str_list_add(&conflicts, str_cat(str_quote(name->text), " is already in use"));
        if (!conflicts.len) {
            doc_set(&names, parts[i].path, value);
            continue;
        }
        reason = parts[i].reason;
        message = strf(conflicts.len > 1 ? "[%s]" : "%s", str_join(conflicts, ", "));
    }
    doc_take(&names, wanted, "categories");
    doc_assign(&entry->verdict, doc_build("{type:'NamesAccepted', status:%s, reason:%s, message:%s}",
                                          reason ? "False" : "True", str_or(reason, "NoConflicts"), message));
    bool changed = !doc_equal(names, entry->names);
    doc_assign(&entry->names, names);
    return changed;
}

static const Resource *resource_of(const Doc *definition)
{
    Resource *resource = scratch_new(Resource, 1);
    *resource =
        (Resource){ doc_str(definition, "spec.group"), "", doc_str(definition, "spec.names.plural"), "" };
    return resource;
}

/* Would its kinds stand in the place of built-in ones, in the registry or in the store? */
static bool overlaps_built_in(const Doc *definition)
{
    const char *group = doc_str(definition, "spec.group");
    KindList kinds = str_ends(group, ".k8s.io") ? registry_list() : (KindList){ 0 };
    for (size_t i = 0; i < kinds.len; i++)
        if (!(kinds.items[i]->flags & KIND_CUSTOM) && str_eq(kinds.items[i]->resource->group, group) &&
            (doc_is(definition, "spec.names.plural", kinds.items[i]->resource->plural) ||
             doc_is(definition, "spec.names.kind", kinds.items[i]->resource->kind)))
            return true;
    return false;
}

/* Returns whether its names changed. */
static bool refresh(Entry *entry, bool spec_changed)
{
    const Doc *definition = entry->definition;
    bool renamed = accept_names(entry);
    bool established =
        entry->kinds || condition_true(definition, "Established") || doc_is(entry->verdict, "status", "True");
    if (established && (!entry->kinds || renamed || spec_changed) && !overlaps_built_in(definition)) {
        bool fresh = !store_count(entry->all->server->store, resource_of(definition)) ||
                     doc_int(definition, "metadata.generation") == 1;
        set_kinds(entry, custom_kinds_new(definition, entry->names, fresh, entry->all->caller));
    }
    write_soon(entry);
    return renamed;
}

/* Names may have come free. */
static void refresh_waiting(Definitions *all)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, all->entries);
    for (Entry *entry; g_hash_table_iter_next(&each, NULL, (void **)&entry);)
        if (!doc_is(entry->verdict, "status", "True"))
            refresh(entry, false);
}

static Entry *entry_for(Definitions *all, const Doc *definition)
{
    Entry *entry = g_hash_table_lookup(all->entries, meta_name(definition));
    if (!entry) {
        entry = g_memdup2(&(Entry){ all, .names = doc_keep(doc_get(definition, "status.acceptedNames")) },
                          sizeof(Entry));
        g_hash_table_insert(all->entries, g_strdup(meta_name(definition)), entry);
    }
    doc_assign(&entry->definition, definition);
    return entry;
}

static void definition_changed(const Change *change, void *data)
{
    SCRATCH_SCOPE;
    Definitions *all = data;
    if (!change->object)
        g_hash_table_remove(all->entries, meta_name(change->old));
    if (!change->object ||
        refresh(entry_for(all, change->object), !doc_same(change->old, change->object, "spec")))
        refresh_waiting(all);
}

/* ---- Writing ---- */

static const Doc *with_status(const Entry *entry)
{
    const Doc *definition = entry->definition, *approval = crd_approval(definition);
    bool established = entry->kinds || doc_is(entry->verdict, "status", "True");
    doc_set(&definition, "status.acceptedNames", entry->names);
    if (approval)
        condition_set(&definition, approval);
    condition_set(&definition, entry->verdict);
    condition_set(
        &definition,
        doc_build("{type:'Established', status:%s, reason:%s, message:%s}", established ? "True" : "False",
                  established ? "InitialNamesAccepted" : "NotAccepted",
                  established ? "the initial names have been accepted" : "not all names are accepted"));
    return definition;
}

/* If it has changed meanwhile, it is due for another look anyway. */
static int write_definition(Definitions *all, const Doc *definition, const char *subresource, Error *err)
{
    Request request = { VERB_UPDATE, &res_customresourcedefinitions, subresource,
                        .name = meta_name(definition), .body = definition };
    if (server_call_unreviewed(all->server, &request, NULL, err) == 0 ||
        error_ignore(err, REASON_CONFLICT) == 0)
        return 0;
    return error_ignore(err, REASON_NOT_FOUND);
}

typedef struct {
    ApiServer *server;
    const Kind *kind;
    DocList objects;
} Purge;

static int purge_object(size_t index, void *data, Error *err)
{
    SCRATCH_SCOPE;
    const Purge *purge = data;
    const Doc *object = purge->objects.items[index], *result;
    Request request = { VERB_DELETE, purge->kind->resource, .ns = meta_namespace(object),
                        .name = meta_name(object) };
    Call call = { purge->server, &request, purge->kind, .unreviewed = true };
    return meta_deleting(object) || call_delete(&call, &result, err) == 0
               ? 0
               : error_ignore(err, REASON_NOT_FOUND);
}

/* The last object going ends the wait; one that slipped in late must go too. */
static void remains_changed(const Change *change, void *data)
{
    Entry *entry = data;
    if (!change->old || !store_count(entry->all->server->store, resource_of(entry->definition)))
        write_soon(entry);
}

static int finalize(Entry *entry, Error *err)
{
    Definitions *all = entry->all;
    const Doc *definition = doc_hold(entry->definition);
    const Resource *resource = resource_of(definition);
    DocList objects = entry->kinds ? store_list(all->server->store, resource, NULL) : (DocList){ 0 };
    if (!objects.len) {
        meta_set_finalizer(&definition, CRD_FINALIZER, false);
        return write_definition(all, definition, NULL, err);
    }
    if (!entry->remains)
        entry->remains = store_watch(all->server->store, resource, remains_changed, entry);
    Purge purge = { all->server, custom_kinds_storage(entry->kinds), objects };
    condition_set(&definition,
                  doc_build("{type:'Terminating', status:'True', reason:'InstanceDeletionInProgress',"
                            " message:'CustomResource deletion is in progress'}"));
    if (write_definition(all, definition, "status", err) < 0)
        return -1;
    return fiber_parallel(objects.len, purge_object, &purge, err);
}

typedef struct {
    Definitions *all;
    StrList names;
} Round;

static int settle_one(size_t index, void *data, Error *err)
{
    SCRATCH_SCOPE;
    const Round *round = data;
    const char *name = round->names.items[index];
    Entry *entry = g_hash_table_lookup(round->all->entries, name);
    if (!entry)
        return 0;
    const Doc *stored = doc_hold(entry->definition), *wanted = doc_hold(with_status(entry));
    int result = 0;
    if (wanted != stored)
        result = write_definition(round->all, wanted, "status", err);
    else if (meta_deleting(stored) && meta_has_finalizer(stored, CRD_FINALIZER))
        result = finalize(entry, err);
    if (result == 0)
        return 0;
    g_hash_table_add(round->all->unsettled, g_strdup(name));
    return error_wrap(err, "custom resource definition %s", name);
}

static void write_all(void *data)
{
    Definitions *all = data;
    while (g_hash_table_size(all->unsettled) && !fiber_cancelled()) {
        SCRATCH_SCOPE;
        Round round = { all };
        GHashTableIter each;
        g_hash_table_iter_init(&each, all->unsettled);
        for (void *name; g_hash_table_iter_next(&each, &name, NULL); g_hash_table_iter_remove(&each))
            str_list_add(&round.names, str_copy(name));
        g_auto(Error) err = { 0 };
        if (fiber_parallel(round.names.len, settle_one, &round, &err) < 0 && !fiber_cancelled()) {
            log_warn("%s", err.message);
            fiber_sleep(RETRY_DELAY, NULL);
        }
    }
    all->writing = false;
}

static void write_soon(Entry *entry)
{
    Definitions *all = entry->all;
    g_hash_table_add(all->unsettled, g_strdup(meta_name(entry->definition)));
    if (!all->writing)
        fiber_group_start(&all->writer, write_all, all);
    all->writing = true;
}

Definitions *definitions_new(ApiServer *server)
{
    registry_add(&kind_customresourcedefinitions);
    Definitions *all = g_new(Definitions, 1);
    *all = (Definitions){ server,
                          store_watch(server->store, &res_customresourcedefinitions, definition_changed, all),
                          webhook_caller_new(server->store), str_table_new(entry_free), str_table_new(NULL) };
    DocList stored = store_list(server->store, &res_customresourcedefinitions, NULL);
    FOR_EACH (definition, stored)
        entry_for(all, definition);
    FOR_EACH (definition, stored)
        refresh(entry_for(all, definition), true);
    return all;
}

void definitions_free(Definitions *definitions)
{
    store_unwatch(definitions->watch);
    fiber_group_stop(&definitions->writer);
    g_hash_table_unref(definitions->entries);
    g_hash_table_unref(definitions->unsettled);
    webhook_caller_free(definitions->caller);
    g_free(definitions);
}

int custom_claim(Call *call, const Doc *old, const Doc **object, Error *err)
{
    const Resource *resource = call->kind->resource;
    if (old || !meta_deleting(store_get(call->server->store, &res_customresourcedefinitions, NULL,
                                        resource_name(resource))))
        return 0;
    return error_forbidden(err, resource, meta_name(*object),
                           "create not allowed while custom resource definition is terminating");
}
