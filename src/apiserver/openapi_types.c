/* The definitions in an OpenAPI document: built-in types from their schemas, and custom ones from the
 * openAPIV3Schema of their definition. */
#include "apiserver/openapi.h"

#include "doc/json.h"
#include "schema/schema.h"

#define META_PREFIX "io.k8s.apimachinery.pkg.apis.meta.v1."
#define TYPE_NAMES "x-kubernetes-group-version-kind"
#define PRESERVES_UNKNOWN "x-kubernetes-preserve-unknown-fields"

/* Built-in fields have no descriptions but for these, whose first words clients look for. */
static const char *description_of(const Schema *owner, const char *field)
{
    bool is_object = !owner || schema_field(owner, bytes_of("metadata"));
    if (is_object && str_eq(field, "apiVersion"))
        return "APIVersion defines the group and version in which this object is written.";
    if (is_object && str_eq(field, "kind"))
        return "Kind names the type of this object.";
    if (str_eq(field, "metadata"))
        return "Standard object's metadata.";
    if (str_eq(field, "creationTimestamp"))
        return "CreationTimestamp is a timestamp that the server sets when it first stores the object.";
    return NULL;
}

static const Doc *reference_to(const OpenApi *api, const char *name)
{
    return doc_build("{'$ref':%s}", str_cat(api->v3 ? "#/components/schemas/" : "#/definitions/", name));
}

static const char *name_in(const Doc *reference)
{
    return strrchr(doc_str(reference, "$ref"), '/') + 1;
}

static const Doc *define(OpenApi *api, const char *name, const Doc *definition)
{
    g_hash_table_replace(api->definitions, g_strdup(name), (void *)definition);
    return reference_to(api, name);
}

/* In v3 a reference may have no other members. */
static const Doc *annotated(const OpenApi *api, const Doc *type, const Doc *notes)
{
    if (notes->len && api->v3 && doc_member(type, "$ref"))
        type = doc_build("{allOf:[%p]}", type);
    doc_overlay(&type, "", notes);
    return type;
}

const Doc *openapi_type_name(const char *api_version, const char *kind)
{
    const char *group, *version;
    api_version_split(api_version, &group, &version);
    return doc_build("{group:%s, kind:%s, version:%s}", group, kind, version);
}

static const Doc *name_kind(OpenApi *api, const Doc *reference, const char *api_version, const char *kind)
{
    const Doc *definition = g_hash_table_lookup(api->definitions, name_in(reference));
    doc_set(&definition, TYPE_NAMES, doc_build("[%p]", openapi_type_name(api_version, kind)));
    return define(api, name_in(reference), definition);
}

/* ---- Built-in types ---- */

static const Doc *type_of(OpenApi *api, const Schema *schema);

static const Doc *scalar_type(const OpenApi *api, const Schema *schema)
{
    static const struct {
        const char *type, *format;
    } scalars[] = {
        [SCHEMA_BOOL] = { "boolean" },
        [SCHEMA_INT32] = { "integer", "int32" },
        [SCHEMA_INT64] = { "integer", "int64" },
        [SCHEMA_DOUBLE] = { "number", "double" },
        [SCHEMA_STRING] = { "string" },
        [SCHEMA_BYTES] = { "string", "byte" },
        [SCHEMA_QUANTITY] = { "string" },
        [SCHEMA_INT_OR_STRING] = { "string", "int-or-string" },
        [SCHEMA_TIME] = { "string", "date-time" },
        [SCHEMA_MICRO_TIME] = { "string", "date-time" },
        [SCHEMA_DURATION] = { "string" },
        [SCHEMA_RAW] = { "object" },
        [SCHEMA_UNION] = { NULL },
    };
    if (api->v3 && schema->type == SCHEMA_QUANTITY)
        return doc_build("{oneOf:[{type:'string'}, {type:'number'}]}");
    if (api->v3 && schema->type == SCHEMA_INT_OR_STRING)
        return doc_build("{format:'int-or-string', oneOf:[{type:'integer'}, {type:'string'}]}");
    if (str_ends(str_or(schema->name, ""), ".JSON"))
        return &doc_empty_object;
    return doc_build("{enum:%p, format:%s, type:%s}",
                     schema->choices ? doc_of_strings(str_split(schema->choices, ",")) : NULL,
                     scalars[schema->type].format, scalars[schema->type].type);
}

static const char *patch_strategy(unsigned flags)
{
    if (flags & SCHEMA_PATCH_RETAINS_KEYS)
        return flags & SCHEMA_PATCH_MERGES ? "merge,retainKeys" : "retainKeys";
    return flags & SCHEMA_PATCH_MERGES ? "merge" : flags & SCHEMA_PATCH_REPLACES ? "replace" : NULL;
}

static const Doc *property_of(OpenApi *api, const Schema *owner, const SchemaField *field)
{
    const Schema *schema = field->schema;
    const Doc *fallback = NULL;
    if (api->v3 && schema->default_json && json_parse(bytes_of(schema->default_json), &fallback, NULL) < 0)
        g_error("the default of %s is not JSON", field->name);
    return annotated(api, type_of(api, schema),
                     doc_build("{default:%p, description:%s, 'x-kubernetes-patch-merge-key':%s, "
                               "'x-kubernetes-patch-strategy':%s}",
                               fallback, description_of(owner, field->name), schema->merge_key,
                               patch_strategy(schema->flags)));
}

static const Doc *struct_type(OpenApi *api, const Schema *schema)
{
    MemberList properties = { 0 };
    StrList required = { 0 };
    for (const SchemaField *field = schema->fields; field < schema->fields + schema->field_count; field++) {
        member_list_add(&properties, field->name, property_of(api, schema, field));
        if (field->flags & FIELD_REQUIRED)
            str_list_add(&required, field->name);
    }
    return doc_build("{properties:%p, required:%p, type:'object'}",
                     properties.len ? doc_of_members(properties) : NULL,
                     required.len ? doc_of_strings(required) : NULL);
}

static const Doc *named_type(OpenApi *api, const Schema *schema)
{
    const Doc *definition = g_hash_table_lookup(api->definitions, schema->name);
    if (!definition) {
        define(api, schema->name, &doc_empty_object); /* types can be recursive */
        definition = schema->type == SCHEMA_STRUCT ? struct_type(api, schema) : scalar_type(api, schema);
    }
    /* Here and not above, since the first field to have a type may override this. */
    if (schema->flags & SCHEMA_ATOMIC)
        doc_set_str(&definition, "x-kubernetes-map-type", "atomic");
    return define(api, schema->name, definition);
}

static const Doc *type_of(OpenApi *api, const Schema *schema)
{
    bool atomic = schema->flags & SCHEMA_ATOMIC;
    if (schema->type == SCHEMA_MAP)
        return doc_build("{additionalProperties:%p, type:'object', 'x-kubernetes-map-type':%s}",
                         type_of(api, schema->items), atomic ? "atomic" : NULL);
    if (schema->type == SCHEMA_LIST)
        return doc_build(
            "{items:%p, type:'array', 'x-kubernetes-list-map-keys':%p, 'x-kubernetes-list-type':%s}",
            type_of(api, schema->items), schema->keys ? doc_of_strings(str_list_of(schema->keys)) : NULL,
            atomic         ? "atomic"
            : schema->keys ? "map"
                           : "set");
    return schema->type >= SCHEMA_QUANTITY ? named_type(api, schema) : scalar_type(api, schema);
}

const Doc *openapi_define_builtin(OpenApi *api, const char *api_version, const char *kind)
{
    return name_kind(api, named_type(api, schema_find(api_version, kind)), api_version, kind);
}

const Doc *openapi_define_patch(OpenApi *api)
{
    return define(api, META_PREFIX "Patch", doc_build("{type:'object'}"));
}

/* ---- Custom types ---- */

static void add_object_properties(OpenApi *api, const Doc **type, const Schema *metadata)
{
    STR_EACH (name, str_list_of(STRINGS("apiVersion", "kind", "metadata"))) {
        const Doc *property =
            str_eq(name, "metadata") ? named_type(api, metadata) : doc_build("{type:'string'}");
        doc_set_member(type, "properties", name,
                       annotated(api, property, doc_build("{description:%s}", description_of(NULL, name))));
    }
}

/* v2 cannot say "or null", "one of" or "and anything else". A client must not refuse what the server would
 * take, so whatever they qualify goes with them. */
static void weaken_for_v2(const Doc **type)
{
    STR_EACH (name, str_list_of(STRINGS("allOf", "anyOf", "oneOf", "not", "default")))
        doc_remove(type, name);
    if (doc_bool(*type, "nullable") || doc_bool(*type, PRESERVES_UNKNOWN)) {
        if (doc_bool(*type, "nullable") || str_in(doc_str(*type, "type"), "object", "array"))
            doc_remove(type, "type");
        doc_remove(type, "items");
        doc_remove(type, "properties");
    }
    doc_remove(type, "nullable");
    DocList required = { 0 };
    DOC_EACH (name, *type, "required")
        if (!doc_bool(doc_member(doc_get(*type, "properties"), doc_str(name, "")), "nullable") &&
            !doc_bool(*type, "additionalProperties.nullable"))
            doc_list_add(&required, name);
    doc_set_list(type, "required", required);
}

static const Doc *custom_type(OpenApi *api, const Doc *type)
{
    if (doc_type(type) != DOC_OBJECT)
        return type;
    doc_remove(&type, "example");
    doc_remove(&type, "externalDocs");
    if (!api->v3)
        weaken_for_v2(&type);
    else if (doc_bool(type, "x-kubernetes-int-or-string") && !doc_has(type, "anyOf") &&
             !doc_has(type, "allOf"))
        doc_set(&type, "anyOf", doc_build("[{type:'integer'}, {type:'string'}]"));

    MemberList properties = { 0 };
    DOC_EACH_MEMBER (property, type, "properties")
        member_list_add_doc(&properties, property->key, custom_type(api, property->value));
    doc_set(&type, "properties", properties.len ? doc_of_members(properties) : NULL);
    STR_EACH (name, str_list_of(STRINGS("items", "additionalProperties")))
        doc_set(&type, name, custom_type(api, doc_get(type, name)));

    if (doc_bool(type, "x-kubernetes-embedded-resource") && (api->v3 || !doc_bool(type, PRESERVES_UNKNOWN))) {
        add_object_properties(api, &type, schema_object_meta());
        STR_EACH (name, str_list_of(STRINGS("kind", "apiVersion")))
            if (!doc_contains(type, "required", name))
                doc_append(&type, "required", doc_of_str(name));
    }
    return type;
}

/* "com.example.v1.Widget" */
static const char *custom_name(const Resource *resource, const char *kind)
{
    const char *name = strf("%s.%s", resource->version, kind);
    STR_EACH (label, str_split(resource->group, "."))
        name = str_cat(label, ".", name);
    return name;
}

static const Doc *define_custom(OpenApi *api, const Resource *resource)
{
    const Doc *definition =
        store_get(api->store, &res_customresourcedefinitions, NULL, resource_name(resource));
    const Doc *version = doc_find(definition, "spec.versions", "name", resource->version);
    const Doc *type = doc_get(version, "schema.openAPIV3Schema");
    if (!type || (!api->v3 && doc_bool(type, PRESERVES_UNKNOWN))) {
        type = doc_build("{type:'object'}");
    } else {
        type = custom_type(api, type);
        add_object_properties(api, &type, schema_object_meta());
    }
    DOC_EACH (field, version, "selectableFields")
        doc_append(&type, "x-kubernetes-selectable-fields",
                   doc_build("{fieldPath:%s}", str_after(doc_str(field, "jsonPath"), ".")));
    return define(api, custom_name(resource, resource->kind), type);
}

const Doc *openapi_define_kind(OpenApi *api, const Kind *kind)
{
    const Resource *resource = kind->resource;
    const Doc *reference =
        kind->flags & KIND_CUSTOM ? define_custom(api, resource) : named_type(api, kind_schema(kind));
    return name_kind(api, reference, resource_api_version(resource), resource->kind);
}

const Doc *openapi_define_list(OpenApi *api, const Kind *kind, const Doc *item_reference)
{
    const char *list_kind = kind->list_kind ? kind->list_kind : str_cat(kind->resource->kind, "List");
    const char *name = kind->flags & KIND_CUSTOM ? custom_name(kind->resource, list_kind)
                                                 : str_cat(name_in(item_reference), "List");
    const Doc *type = doc_build(
        "{properties:{items:{items:%p, type:'array'}}, required:['items'], type:'object'}", item_reference);
    add_object_properties(api, &type, schema_field(schema_list_of(kind_schema(kind)), bytes_of("metadata")));
    return name_kind(api, define(api, name, type), resource_api_version(kind->resource), list_kind);
}
