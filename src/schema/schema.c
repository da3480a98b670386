/* Looking things up in schemas. */
#include "schema/tables.h"

#include <stdlib.h>

#define META_VERSION "meta.k8s.io/v1"

static int compare_kinds(const void *a, const void *b)
{
    const SchemaKind *x = a, *y = b;
    int order = strcmp(x->kind, y->kind);
    return order ? order : strcmp(x->api_version, y->api_version);
}

static const Schema *find_exactly(const char *api_version, const char *kind)
{
    SchemaKind wanted = { kind, api_version, NULL };
    const SchemaKind *row = bsearch(&wanted, schema_kinds, schema_kind_count, sizeof(wanted), compare_kinds);
    return row ? row->schema : NULL;
}

const Schema *schema_find(const char *api_version, const char *kind)
{
    api_version = str_or(api_version, "");
    kind = str_or(kind, "");
    const Schema *schema = find_exactly(api_version, kind);
    if (!schema && (str_in(api_version, "v1", "meta.k8s.io/v1beta1") || str_ends(kind, "Options")))
        schema = find_exactly(META_VERSION, kind);
    if (schema || !str_ends(kind, "List"))
        return schema;
    schema = find_exactly(api_version, str_copy_n(kind, strlen(kind) - strlen("List")));
    return schema ? schema_list_of(schema) : NULL;
}

const Schema *schema_object_meta(void)
{
    return schema_field(find_exactly(META_VERSION, "PartialObjectMetadata"), bytes_of("metadata"));
}

static const Schema plain_string = { .type = SCHEMA_STRING };

const Schema *schema_list_of(const Schema *item)
{
    static const uint8_t wire[] = { 3, 1 };
    const Schema *list_meta = schema_field(find_exactly(META_VERSION, "Status"), bytes_of("metadata"));
    Schema *list = scratch_new(Schema, 2), *items = list + 1;
    const SchemaField fields[] = {
        { "apiVersion", &plain_string, 10, 0, 0 },
        { "items", items, 5, 2, FIELD_ALWAYS | FIELD_REQUIRED },
        { "kind", &plain_string, 4, 0, 0 },
        { "metadata", list_meta, 8, 1, FIELD_ALWAYS },
    };
    *items = (Schema){ .type = SCHEMA_LIST, .flags = SCHEMA_ATOMIC, .items = item };
    *list = (Schema){
        .type = SCHEMA_STRUCT,
        .name = item->name ? str_cat(item->name, "List") : NULL,
        .fields = memcpy(scratch_alloc(sizeof(fields)), fields, sizeof(fields)),
        .field_count = COUNT(fields),
        .wire = wire,
        .wire_count = COUNT(wire),
    };
    return list;
}

static bool is_named(Bytes name, const char *text)
{
    return name.len == strlen(text) && memcmp(name.data, text, name.len) == 0;
}

const Schema *schema_field(const Schema *schema, Bytes name)
{
    if (!schema)
        return NULL;
    if (schema->flags & SCHEMA_EMBEDDED) {
        if (is_named(name, "metadata"))
            return schema_object_meta();
        if (is_named(name, "apiVersion") || is_named(name, "kind"))
            return &plain_string;
    }
    for (size_t low = 0, high = schema->field_count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = field_compare(&schema->fields[middle], name);
        if (order == 0)
            return schema->fields[middle].schema;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const Schema *schema_member(const Schema *schema, Bytes name)
{
    const Schema *field = schema_field(schema, name);
    return field || !schema || schema->type == SCHEMA_LIST ? field : schema->items;
}

const SchemaField *union_choice(const Schema *schema, const Doc *value)
{
    /* Sorted by name, the field for an object comes second in every union. */
    return &schema->fields[doc_type(value) == DOC_OBJECT];
}

const Doc *field_zero(const SchemaField *field)
{
    bool is_nil = field->flags & FIELD_POINTER || field->schema->type == SCHEMA_BYTES;
    return is_nil ? &doc_null : schema_zero(field->schema);
}

static const Doc *zero_struct(const Schema *schema)
{
    MemberList members = { 0 };
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].flags & FIELD_ALWAYS)
            member_list_add(&members, schema->fields[i].name, field_zero(&schema->fields[i]));
    return members.len ? doc_of_members(members) : &doc_empty_object;
}

const Doc *schema_zero(const Schema *schema)
{
    switch (schema->type) {
    case SCHEMA_BOOL:
        return &doc_false;
    case SCHEMA_INT32:
    case SCHEMA_INT64:
    case SCHEMA_DOUBLE:
    case SCHEMA_INT_OR_STRING:
        return doc_of_int(0);
    case SCHEMA_STRING:
    case SCHEMA_BYTES:
        return doc_of_str("");
    case SCHEMA_QUANTITY:
        return doc_of_str("0");
    case SCHEMA_DURATION:
        return doc_of_str("0s");
    case SCHEMA_STRUCT:
        return zero_struct(schema);
    default:
        return &doc_null;
    }
}
