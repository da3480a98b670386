/* managedFields: reading and writing the entries, and keeping them true through every update. */
#include "patch/managers.h"

#include "patch/tree.h"

#include <stdlib.h>

#define MANAGED_FIELDS "metadata.managedFields"
/* Beyond this many, the oldest updaters are folded into one. */
#define MAX_UPDATERS 10
/* A longer list from a client is ignored, as a malformed one is. */
#define MAX_SUPPLIED_ENTRIES 1000

/* ---- Entries ---- */

static Manager *add_manager(Managers *managers, Manager manager)
{
    managers->items = scratch_reserve(managers->items, managers->len, &managers->cap, sizeof(Manager));
    managers->items[managers->len] = manager;
    return &managers->items[managers->len++];
}

Managers managers_of(const Doc *object)
{
    Managers managers = { 0 };
    DOC_EACH (entry, object, MANAGED_FIELDS) {
        const Doc *fields = doc_member(entry, "fieldsV1");
        add_manager(&managers, (Manager){
                                   .name = doc_str(entry, "manager"),
                                   .api_version = doc_str(entry, "apiVersion"),
                                   .subresource = doc_str(entry, "subresource"),
                                   .applied = doc_is(entry, "operation", "Apply"),
                                   .time = doc_member(entry, "time"),
                                   .fields = doc_type(fields) == DOC_OBJECT && fields->len ? fields : NULL,
                                   .entry = entry,
                               });
    }
    return managers;
}

int managers_compare(const void *a, const void *b)
{
    const Manager *x = a, *y = b;
    int order = strcmp(x->name, y->name);
    order = order ? order : y->applied - x->applied;
    order = order || x->applied ? order : strcmp(x->api_version, y->api_version);
    return order ? order : strcmp(x->subresource, y->subresource);
}

static void sort_managers(Managers managers, int (*compare)(const void *, const void *))
{
    if (managers.len > 1)
        qsort(managers.items, managers.len, sizeof(Manager), compare);
}

/* Appliers first, and then from the oldest. */
static int compare_for_storage(const void *a, const void *b)
{
    const Manager *x = a, *y = b;
    int order = y->applied - x->applied;
    order = order ? order : strcmp(doc_str(x->time, ""), doc_str(y->time, ""));
    return order ? order : managers_compare(a, b);
}

Manager *managers_get(Managers *managers, const FieldWriter *writer, bool applied)
{
    Manager wanted = { str_or(writer->manager, "unknown"), writer->api_version,
                       str_or(writer->subresource, ""), applied };
    for (size_t i = 0; i < managers->len; i++)
        if (managers_compare(&managers->items[i], &wanted) == 0)
            return &managers->items[i];
    return add_manager(managers, wanted);
}

static const Doc *entry_of(const Manager *m)
{
    if (m->entry && doc_member(m->entry, "fieldsV1") == m->fields &&
        doc_member(m->entry, "time") == m->time && doc_is(m->entry, "apiVersion", m->api_version))
        return m->entry;
    return doc_build("{apiVersion:%s, fieldsType:'FieldsV1', fieldsV1:%p, manager:%s, operation:%s, "
                     "subresource:%s, time:%p}",
                     m->api_version, m->fields, str_or(m->name, NULL), m->applied ? "Apply" : "Update",
                     str_or(m->subresource, NULL), m->time);
}

void managers_store(Managers managers, const Doc **object)
{
    DocList entries = { 0 };
    sort_managers(managers, compare_for_storage);
    for (size_t i = 0; i < managers.len; i++)
        if (managers.items[i].fields)
            doc_list_add(&entries, entry_of(&managers.items[i]));
    doc_set(object, MANAGED_FIELDS,
            entries.len ? array_like(doc_get(*object, MANAGED_FIELDS), entries) : NULL);
}

/* The entries that a client wrote itself; none unless all are sound. */
static Managers supplied_managers(const Doc *object)
{
    Managers all = managers_of(object), distinct = { 0 };
    for (Manager *m = all.items; m < all.items + all.len; m++) {
        if (all.len > MAX_SUPPLIED_ENTRIES || str_empty(m->api_version) ||
            !(m->applied || doc_is(m->entry, "operation", "Update")) ||
            !doc_is(m->entry, "fieldsType", "FieldsV1") ||
            !fieldset_parse(doc_member(m->entry, "fieldsV1"), &m->fields))
            return (Managers){ 0 };
    }
    sort_managers(all, managers_compare);
    for (size_t i = 0; i < all.len; i++)
        if (i + 1 == all.len || managers_compare(&all.items[i], &all.items[i + 1]) != 0)
            add_manager(&distinct, all.items[i]);
    return distinct;
}

/* A client may rewrite the entries, or clear them with [{}] (for a built-in kind, also with []), but not
 * through a subresource. */
static Managers managers_for_update(const FieldWriter *writer, const Doc *live, const Doc *object)
{
    const Doc *sent = doc_get(object, MANAGED_FIELDS);
    if (!sent || !str_empty(writer->subresource) || doc_equal(sent, doc_get(live, MANAGED_FIELDS)))
        return managers_of(live);
    if (sent->len == 0 ? !(writer->schema->flags & SCHEMA_CUSTOM)
                       : sent->len == 1 && !doc_len(doc_at(sent, 0), ""))
        return (Managers){ 0 };
    Managers supplied = supplied_managers(object);
    return supplied.len ? supplied : managers_of(live);
}

/* ---- Comparing ---- */

const Doc *fieldset_ownable(const Doc *set)
{
    static Doc *unownable;
    if (!unownable)
        unownable = doc_keep(doc_build(
            "{'.':{}, 'f:apiVersion':{}, 'f:kind':{}, 'f:metadata':{'.':{}, 'f:name':{}, 'f:namespace':{}, "
            "'f:creationTimestamp':{}, 'f:selfLink':{}, 'f:uid':{}, 'f:generation':{}, 'f:managedFields':{}, "
            "'f:resourceVersion':{}}}"));
    return fieldset_difference(set, unownable);
}

const Doc *blank_object(const Schema *schema)
{
    return schema && !(schema->flags & SCHEMA_CUSTOM) ? schema_zero(schema) : &doc_empty_object;
}

static FieldChanges changes_within(const FieldWriter *writer, const Schema *schema, const Doc *before,
                                   const Doc *after)
{
    FieldChanges changes = fieldset_changes(schema, before, after);
    return (FieldChanges){ fieldset_ownable(fieldset_excluding(changes.changed, writer->ignored)),
                           fieldset_excluding(changes.removed, writer->ignored) };
}

Comparison comparison_of(const FieldWriter *writer, const Doc *before, const Doc *after)
{
    FieldChanges changes = changes_within(writer, writer->schema, before, after);
    return (Comparison){ writer, before, after, { writer->api_version, changes } };
}

const VersionChanges *comparison_at(Comparison *c, const char *api_version)
{
    if (!c->writer->convert)
        return &c->own;
    for (const VersionChanges *known = &c->own; known; known = known->next)
        if (str_eq(known->api_version, api_version))
            return known;

    VersionChanges *view = scratch_new(VersionChanges, 1);
    *view = (VersionChanges){ api_version, c->own.changes, .next = c->own.next };
    c->own.next = view;
    const Doc *pair[] = { c->before, c->after };
    const Schema *schema;
    g_auto(Error) err = { 0 };
    if (c->writer->convert(c->writer, api_version, (DocList){ pair, COUNT(pair) }, &schema, &err) == 0)
        view->changes = changes_within(c->writer, schema, pair[0], pair[1]);
    view->is_gone = err.reason == REASON_NOT_FOUND;
    return view;
}

void manager_yield(Manager *manager, Comparison *comparison)
{
    if (!manager->fields)
        return;
    const VersionChanges *view = comparison_at(comparison, manager->api_version);
    const Doc *kept = fieldset_difference(manager->fields, view->changes.changed);
    manager->fields = view->is_gone ? NULL : fieldset_difference(kept, view->changes.removed);
}

/* ---- Updates ---- */

/* Fold the oldest updaters of each version into one, until few enough are left. */
static void cap_updaters(Managers *managers)
{
    size_t updaters = 0, count = managers->len;
    for (size_t i = 0; i < count; i++)
        updaters += managers->items[i].fields && !managers->items[i].applied;
    if (updaters > MAX_UPDATERS)
        sort_managers(*managers, compare_for_storage);

    for (size_t i = 0; i < count && updaters > MAX_UPDATERS; i++) {
        Manager m = managers->items[i];
        size_t oldest = 0;
        while (oldest < i && (managers->items[oldest].applied || !managers->items[oldest].fields ||
                              !str_eq(managers->items[oldest].api_version, m.api_version)))
            oldest++;
        if (m.applied || !m.fields || oldest == i)
            continue;
        /* The bucket takes the place of the oldest, unless it is already there. */
        Manager *bucket =
            managers_get(managers, &(FieldWriter){ NULL, "ancient-changes", m.api_version }, false);
        Manager *leaving = bucket == &managers->items[i] ? &managers->items[oldest] : &managers->items[i];
        if (!bucket->fields) {
            bucket = &managers->items[oldest];
            *bucket = (Manager){ "ancient-changes", m.api_version, "", .fields = bucket->fields };
        }
        bucket->fields = fieldset_union(bucket->fields, TAKE(leaving->fields));
        bucket->time = m.time;
        updaters--;
    }
}

void managers_record_update(Managers *managers, const FieldWriter *writer, const Doc *before,
                            const Doc *after)
{
    Comparison comparison = comparison_of(writer, before, after);
    for (size_t i = 0; i < managers->len; i++)
        manager_yield(&managers->items[i], &comparison);
    if (comparison.own.changes.changed) {
        Manager *self = managers_get(managers, writer, false);
        self->fields = fieldset_union(self->fields, comparison.own.changes.changed);
        self->time = doc_of_time(clock_now());
    }
    cap_updaters(managers);
}

void fields_record_update(const FieldWriter *writer, const Doc *live, const Doc **object)
{
    Managers managers = managers_for_update(writer, live, *object);
    /* An object whose entries were cleared is not tracked again until someone applies to it. */
    if (managers.len || !live) {
        doc_take(object, live, MANAGED_FIELDS);
        managers_record_update(&managers, writer, live ? live : blank_object(writer->schema), *object);
    }
    managers_store(managers, object);
}

void fields_ignore_timestamps(const Doc *live, const Doc **object)
{
    const Doc *old_entries = doc_get(live, MANAGED_FIELDS), *new_entries = doc_get(*object, MANAGED_FIELDS);
    if (old_entries == new_entries || doc_len(old_entries, "") != doc_len(new_entries, ""))
        return;
    const Doc *restored = *object;
    doc_set(&restored, MANAGED_FIELDS, old_entries);
    if (!doc_equal(restored, live))
        return;
    Managers before = managers_of(live), after = managers_of(*object);
    sort_managers(before, managers_compare);
    sort_managers(after, managers_compare);
    for (size_t i = 0; i < before.len; i++) {
        const Manager *a = &before.items[i], *b = &after.items[i];
        if (managers_compare(a, b) != 0 || !str_eq(a->api_version, b->api_version) ||
            !doc_equal(a->fields, b->fields))
            return;
    }
    *object = restored;
}
