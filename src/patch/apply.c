/* Server-side apply: merge the configuration in, remove what its manager alone had and no longer wants,
 * and refuse to change what others own unless forced. */
#include "doc/json.h"
#include "object/status.h"
#include "patch/config.h"
#include "patch/managers.h"
#include "patch/tree.h"

#include <stdlib.h>

#define LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"
#define MAX_ANNOTATION_BYTES (256 * KIB)

static int check_config(const FieldWriter *writer, const Doc *config, Error *err)
{
    const char *api_version = doc_str(config, "apiVersion");
    const char *type =
        strf("%s%s, Kind=%s", strchr(api_version, '/') ? "" : "/", api_version, doc_str(config, "kind"));
    if (!str_eq(api_version, writer->api_version) || (writer->kind && !doc_is(config, "kind", writer->kind)))
        return error_set(err, REASON_BAD_REQUEST, "invalid object type: %s", type);
    if (doc_has(config, "metadata.managedFields"))
        return error_set(err, REASON_BAD_REQUEST, "metadata.managedFields must be nil");
    StrList faults = config_faults(writer->schema, config);
    if (!faults.len)
        return 0;
    return error_unexplained(err, "failed to create typed patch object (%s/%s; %s): %s%s",
                             doc_str(config, "metadata.namespace"), doc_str(config, "metadata.name"), type,
                             faults.len > 1 ? "errors:\n  " : "", str_join(faults, "\n  "));
}

/* ---- From client-side apply ---- */

static const char *last_applied(const Doc *object)
{
    return doc_str(doc_member(doc_get(object, "metadata.annotations"), LAST_APPLIED), "");
}

/* kubectl may take over, unforced, the fields that it last applied and that still have those values. */
static const Doc *fields_to_inherit(const FieldWriter *writer, const Doc *live)
{
    const Doc *config;
    if (!str_eq(writer->manager, "kubectl") || json_parse(bytes_of(last_applied(live)), &config, NULL) < 0 ||
        !doc_is(config, "apiVersion", writer->api_version) || config_faults(writer->schema, config).len)
        return NULL;
    FieldChanges drift = fieldset_changes(writer->schema, config, live);
    return fieldset_difference(fieldset_claimed_by(writer->schema, config),
                               fieldset_union(drift.changed, drift.removed));
}

/* Keep the annotation true, so that kubectl can go back to applying on the client's side. */
static void update_last_applied(const Doc *config, const Doc **object)
{
    if (doc_has(config, "metadata.annotations"))
        doc_set_member(&config, "metadata.annotations", LAST_APPLIED, NULL);
    doc_set_member(object, "metadata.annotations", LAST_APPLIED,
                   doc_of_str(str_cat(json_text(config), "\n")));
    size_t size = 0;
    DOC_EACH_MEMBER (annotation, *object, "metadata.annotations")
        size += annotation->key->len + annotation->value->len;
    if (size > MAX_ANNOTATION_BYTES)
        doc_set_member(object, "metadata.annotations", LAST_APPLIED, NULL);
}

/* ---- Conflicts ---- */

static const char *describe_manager(const Manager *m)
{
    const char *text = str_quote(m->name);
    if (!str_empty(m->subresource))
        text = str_cat(text, " with subresource ", str_quote(m->subresource));
    if (!m->applied)
        text = str_cat(text, " using ", m->api_version);
    return text;
}

/* `rivals` hold only the fields in dispute. */
static int refuse(Managers rivals, Error *err)
{
    DocList causes = { 0 };
    StrList lines = { 0 };
    qsort(rivals.items, rivals.len, sizeof(Manager), managers_compare);
    for (const Manager *m = rivals.items; m < rivals.items + rivals.len; m++) {
        const char *who = describe_manager(m);
        str_list_add(&lines, strf("conflicts with %s:", who));
        STR_EACH (path, fieldset_paths(m->fields)) {
            str_list_add(&lines, str_cat("- ", path));
            doc_list_add(&causes, doc_build("{reason:'FieldManagerConflict', message:%s, field:%s}",
                                            str_cat("conflict with ", who), path));
        }
    }
    if (causes.len == 1)
        error_set(err, REASON_CONFLICT, "Apply failed with 1 conflict: %s: %s",
                  doc_str(causes.items[0], "message"), doc_str(causes.items[0], "field"));
    else
        error_set(err, REASON_CONFLICT, "Apply failed with %zu conflicts: %s", causes.len,
                  str_join(lines, "\n"));
    return error_with_status(err, doc_build("{details:{causes:%p}}", doc_of_list(causes)));
}

static int check_conflicts(Managers managers, const Manager *self, Comparison *comparison, Error *err)
{
    Managers rivals = { scratch_new(Manager, managers.len) };
    const Doc *inherited = NULL;
    for (const Manager *m = managers.items; m < managers.items + managers.len; m++) {
        const VersionChanges *view = m == self ? NULL : comparison_at(comparison, m->api_version);
        const Doc *disputed =
            view && !view->is_gone ? fieldset_intersection(m->fields, view->changes.changed) : NULL;
        if (disputed && !inherited)
            inherited = fields_to_inherit(comparison->writer, comparison->before);
        rivals.items[rivals.len] = *m;
        rivals.items[rivals.len].fields = fieldset_difference(disputed, inherited);
        rivals.len += rivals.items[rivals.len].fields != NULL;
    }
    return rivals.len ? refuse(rivals, err) : 0;
}

/* ---- Applying ---- */

static Managers managers_before_apply(const FieldWriter *writer, const Doc *live)
{
    Managers managers = managers_of(live);
    if (live && !managers.len) {
        FieldWriter earlier = *writer;
        earlier.manager = "before-first-apply";
        managers_record_update(&managers, &earlier, blank_object(writer->schema), live);
    }
    for (size_t i = 0; i < managers.len && writer->schema->flags & SCHEMA_CUSTOM; i++)
        if (str_eq(managers.items[i].api_version, writer->api_version))
            managers.items[i].fields = fieldset_fit(writer->schema, managers.items[i].fields);
    return managers;
}

static const Doc *without_released(const Schema *schema, const Doc *object, const Doc *released,
                                   Managers managers)
{
    const Doc *owned = NULL;
    for (size_t i = 0; i < managers.len; i++)
        owned = fieldset_union(owned, managers.items[i].fields);
    /* Nobody owns the name, but it keeps the metadata in place. */
    return config_prune(schema, object, released,
                        fieldset_union(owned, doc_build("{'f:metadata':{'f:name':{}}}")));
}

int fields_apply(const FieldWriter *writer, const Doc *live, const Doc *config, bool force, const Doc **ret,
                 Error *err)
{
    if (check_config(writer, config, err) < 0)
        return -1;
    Managers managers = managers_before_apply(writer, live);
    Manager *self = managers_get(&managers, writer, true);
    const Doc *before = live ? live : blank_object(writer->schema), *previous = self->fields;
    const Doc *object = config_merge(writer->schema, before, config);

    const Doc *claimed = fieldset_excluding(fieldset_claimed_by(writer->schema, config), writer->ignored);
    self->api_version = writer->api_version;
    self->fields = fieldset_ownable(claimed);
    if (doc_equal(previous, self->fields))
        self->fields = previous;
    else if (previous)
        object = without_released(writer->schema, object, previous, managers);

    if (object != before) {
        Comparison comparison = comparison_of(writer, before, object);
        if (!force && check_conflicts(managers, self, &comparison, err) < 0)
            return -1;
        for (Manager *m = managers.items; m < managers.items + managers.len; m++)
            if (m != self)
                manager_yield(m, &comparison);
        self->time = doc_of_time(clock_now());
    }
    if (str_eq(writer->manager, "kubectl") && !str_empty(last_applied(object)))
        update_last_applied(config, &object);
    managers_store(managers, &object);
    *ret = object;
    return 0;
}
