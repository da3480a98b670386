/* Runs a kind's tables and hooks for the pipeline. */
#include "doc/json.h"
#include "kinds/rules.h"
#include "schema/schema.h"

const Schema *kind_schema(const Kind *kind)
{
    if (kind->make_schema)
        return kind->make_schema(kind);
    return kind->schema ? kind->schema
                        : schema_find(resource_api_version(kind->resource), kind->resource->kind);
}

const Schema *kind_typed_schema(const Kind *kind)
{
    static const Schema untyped = { SCHEMA_STRUCT,
                                    .flags = SCHEMA_CUSTOM | SCHEMA_EMBEDDED | SCHEMA_PRESERVES_UNKNOWN };
    return kind->flags & KIND_CUSTOM ? &untyped : kind_schema(kind);
}

static bool is_unset(const Default *row, const Doc *value)
{
    if (doc_type(value) == DOC_NULL)
        return true;
    return row->or_zero && (value->type == DOC_INT ? value->integer == 0 : value->len == 0);
}

static const Doc *row_applied(const Default *row, const Doc *value)
{
    if (doc_type(value) == DOC_ARRAY) {
        DocList items = { 0 };
        bool changed = false;
        DOC_EACH (item, value, "") {
            const Doc *edited = row_applied(row, item);
            changed |= edited != item;
            doc_list_add(&items, edited);
        }
        return changed ? doc_of_list(items) : value;
    }
    defaults_apply(row->inside, &value);
    if (row->apply)
        row->apply(&value);
    return value;
}

void defaults_apply(const Default *rows, const Doc **doc)
{
    for (const Default *row = rows; row && row->path; row++) {
        const Doc *before = doc_get(*doc, row->path), *value = row->drop ? NULL : before;
        if (row->text && is_unset(row, value))
            value = doc_of_str(row->text);
        if (row->json && is_unset(row, value) && json_parse(bytes_of(row->json), &value, NULL) < 0)
            g_assert_not_reached();
        if ((row->inside || row->apply) && doc_type(value) != DOC_NULL)
            value = row_applied(row, value);
        if (value != before)
            doc_set(doc, row->path, value);
    }
}

void kind_default(const Kind *kind, const Doc **object)
{
    if (kind->apply_defaults)
        kind->apply_defaults(kind, object);
    defaults_apply(kind->defaults, object);
}

void restore_paths(const Doc **doc, const Doc *old, const char *const *paths)
{
    const Doc *written = *doc;
    for (; *paths; paths++)
        doc_take(doc, old, *paths);
    doc_take(doc, written, "metadata.managedFields");
    doc_take(doc, written, "metadata.resourceVersion");
}

bool alike_except(const Doc *doc, const Doc *old, const char *const *paths)
{
    for (; *paths && doc != old; paths++)
        doc_take(&doc, old, *paths);
    return doc_alike(doc, old);
}

static const Subresource *subresource_find(const Kind *kind, const char *name)
{
    for (const Subresource *subresource = kind->subresources; subresource && subresource->name; subresource++)
        if (str_eq(subresource->name, name))
            return subresource;
    return NULL;
}

const char *const *kind_ignored_fields(const Kind *kind, const char *subresource)
{
    static const char *const nothing[] = { NULL }, *const status[] = { "status", NULL },
                             *const spec[] = { "spec", NULL };
    const Subresource *special = subresource_find(kind, subresource);
    if (special)
        return special->ignored ? special->ignored : nothing;
    if (!str_eq(subresource, "status"))
        return kind->flags & KIND_STATUS ? status : nothing;
    if (kind->status_ignores)
        return kind->status_ignores;
    return spec;
}

static void prepare_status(Write *write)
{
    const Kind *kind = write->kind;
    if (kind->flags & KIND_CUSTOM) {
        const Doc *written = write->object;
        write->object = write->old;
        doc_set(&write->object, "status", doc_has(written, "status") ? doc_get(written, "status") : NULL);
        doc_take(&write->object, written, "metadata.managedFields");
    } else {
        restore_paths(&write->object, write->old, kind_ignored_fields(kind, "status"));
    }
    if (kind->prepare_status)
        kind->prepare_status(write);
}

static void prepare_object(Write *write)
{
    const Kind *kind = write->kind;
    if (kind->flags & KIND_STATUS && (write->old || kind->flags & KIND_CUSTOM))
        doc_take(&write->object, write->old, "status");
    else if (kind->flags & KIND_STATUS && !(kind->flags & KIND_CREATES_STATUS))
        doc_set(&write->object, "status", schema_zero(schema_field(kind_schema(kind), bytes_of("status"))));
    if (kind->prepare)
        kind->prepare(write);
}

static bool moves_generation(const Write *write)
{
    const Kind *kind = write->kind;
    if (kind->flags & KIND_CUSTOM && !kind->generation_paths) {
        const Doc *content = write->object;
        doc_take(&content, write->old, "metadata");
        return !doc_equal(content, write->old);
    }
    STR_EACH (path, str_list_of(kind->generation_paths ? kind->generation_paths : STRINGS("spec")))
        if (!doc_alike(doc_get(write->object, path), doc_get(write->old, path)))
            return true;
    return false;
}

void kind_prepare(Write *write)
{
    const Kind *kind = write->kind;
    const Subresource *special = subresource_find(kind, write->request->subresource);
    bool of_status = str_eq(write->request->subresource, "status");
    if (write->old)
        doc_take(&write->object, write->old, "metadata.generation");
    defaults_apply(kind->disabled, &write->object);

    if (special)
        special->prepare(write);
    else if (of_status)
        prepare_status(write);
    else
        prepare_object(write);

    if (kind->flags & KIND_GENERATION && !of_status && (!write->old || moves_generation(write)))
        doc_set_int(&write->object, "metadata.generation", doc_int(write->old, "metadata.generation") + 1);
}

static void check_object_metadata(const Kind *kind, const Field *metadata)
{
    NameRule *name_rule = kind->name_rule ? kind->name_rule : name_faults_dns_subdomain;
    check_metadata(metadata, kind->resource->namespaced,
                   metadata->old ? name_faults_path_segment : name_rule);
    if (metadata->old)
        check_metadata_update(metadata);
    if (!(kind->flags & (KIND_CUSTOM | KIND_ANY_FINALIZER)))
        check_each(metadata, "finalizers", check_finalizer_domain);
}

int kind_validate(const Write *write, Error *err)
{
    const Kind *kind = write->kind;
    const Subresource *special = subresource_find(kind, write->request->subresource);
    bool whole = !special && !str_eq(write->request->subresource, "status");
    Check check = { write };
    const Field *object = field_root(&check, write->object, write->old);

    /* What was said of a spec is not said again while the spec stays the same. */
    check.quiet = whole && write->old && kind->flags & KIND_GENERATION && !(kind->flags & KIND_CUSTOM) &&
                  doc_same(write->object, write->old, "metadata.generation");

    if (!(kind->flags & KIND_VIRTUAL))
        check_object_metadata(kind, field_at(object, "metadata"));
    FieldRule *rule = special ? special->validate : whole ? kind->validate : kind->validate_status;
    if (rule)
        rule(object);
    if (whole)
        STR_EACH (path, str_list_of(kind->immutable))
            check_immutable(object, path);
    const Resource *named =
        kind->stored_as && !(kind->flags & KIND_CUSTOM) ? kind->stored_as : kind->resource;
    if (check_finish(&check, named->group, named->kind, meta_name(write->object), err) < 0)
        return -1;

    STR_EACH (warning, check.warnings)
        request_warn(write->request, "%s", warning);
    if (whole && kind->warn)
        kind->warn(write);
    return 0;
}

static const SelectableField *selectable_find(const Kind *kind, const char *name)
{
    static const SelectableField common[] = { { "metadata.name" }, { "metadata.namespace" } };
    for (size_t i = 0; i < COUNT(common); i++)
        if (str_eq(common[i].name, name))
            return &common[i];
    for (const SelectableField *field = kind->fields; field && field->name; field++)
        if (str_eq(field->name, name))
            return field;
    return NULL;
}

bool kind_has_field(const Kind *kind, const char *field)
{
    return selectable_find(kind, field) != NULL;
}

const char *kind_field(const Kind *kind, const Doc *object, const char *field)
{
    const SelectableField *selectable = selectable_find(kind, field);
    if (!selectable)
        return "";
    if (selectable->value)
        return selectable->value(object);
    const Doc *value = doc_get(object, str_or(selectable->path, field));
    if (doc_type(value) == DOC_NULL)
        return str_or(selectable->absent, "");
    return value->type == DOC_STRING ? value->text : json_text(value);
}
