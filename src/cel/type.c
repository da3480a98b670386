/* Types: their names, and how schemas give rise to them. */
#include "cel/type.h"

#include "schema/schema.h"

#define MAX_STRING (CEL_MAX_REQUEST - 2)

static const CelType plain[T_COUNT] = {
#define PLAIN(tag, ...) [tag] = { tag, __VA_ARGS__ }
    PLAIN(T_DYN, .name = "dyn"),
    PLAIN(T_ERROR, .name = "!error!"),
    PLAIN(T_NULL, .name = "null_type"),
    PLAIN(T_BOOL, .name = "bool"),
    PLAIN(T_INT, .name = "int"),
    PLAIN(T_UINT, .name = "uint"),
    PLAIN(T_DOUBLE, .name = "double"),
    PLAIN(T_STRING, .name = "string"),
    PLAIN(T_BYTES, .name = "bytes"),
    PLAIN(T_LIST, .name = "list", .item = &plain[T_DYN]),
    PLAIN(T_MAP, .name = "map", .key = &plain[T_DYN], .item = &plain[T_DYN]),
    PLAIN(T_TYPE, .name = "type"),
    PLAIN(T_UNBOUND, .name = "dyn"),
    PLAIN(T_DURATION, .name = "google.protobuf.Duration"),
    PLAIN(T_TIMESTAMP, .name = "google.protobuf.Timestamp"),
    PLAIN(T_OBJECT, .name = "object"),
    PLAIN(T_OPTIONAL, .name = "optional_type", .item = &plain[T_DYN]),
    PLAIN(T_URL, .name = "kubernetes.URL"),
    PLAIN(T_IP, .name = "net.IP"),
    PLAIN(T_CIDR, .name = "net.CIDR"),
    PLAIN(T_QUANTITY, .name = "kubernetes.Quantity"),
    PLAIN(T_SEMVER, .name = "kubernetes.Semver"),
    PLAIN(T_FORMAT, .name = "kubernetes.NamedFormat"),
    PLAIN(T_AUTHORIZER, .name = "kubernetes.authorization.Authorizer"),
    PLAIN(T_PATH_CHECK, .name = "kubernetes.authorization.PathCheck"),
    PLAIN(T_GROUP_CHECK, .name = "kubernetes.authorization.GroupCheck"),
    PLAIN(T_RESOURCE_CHECK, .name = "kubernetes.authorization.ResourceCheck"),
    PLAIN(T_DECISION, .name = "kubernetes.authorization.Decision"),
#undef PLAIN
};

const CelType *type_plain(Tag tag)
{
    return &plain[tag];
}

const char *tag_name(Tag tag)
{
    return plain[tag].name;
}

const CelType *type_of(Tag tag, const CelType *key, const CelType *item)
{
    CelType *type = scratch_new(CelType, 1);
    *type = (CelType){ tag, .key = key, .item = item, .name = tag_name(tag) };
    return type;
}

static CelType *type_new(CelEnv *env, Tag tag, const CelType *key, const CelType *item)
{
    CelType *type = env_alloc(env, sizeof(CelType));
    *type = (CelType){ tag, .key = key, .item = item, .name = tag_name(tag), .env = env };
    return type;
}

const CelType *type_keep(CelEnv *env, const CelType *type)
{
    if (!type || type->env)
        return type;
    if (!type->item)
        return type_plain(type->tag);
    return type_new(env, type->tag, type_keep(env, type->key), type_keep(env, type->item));
}

CelType *type_new_object(CelEnv *env, const char *name)
{
    CelType *type = type_new(env, T_OBJECT, NULL, NULL);
    type->name = env_copy(env, bytes_of(name));
    return type;
}

/* In a signature a type goes by the last part of its name, or the start of that: "Duration", "optional". */
const CelType *type_parse(const char **text, const CelType *const *parameters)
{
    const char *word = *text;
    size_t len = strcspn(word, "(),. ");
    *text += len;
    if (len == 1)
        return parameters[*word - 'A'];

    Tag tag = T_DYN;
    for (const char *dot;
         dot = strrchr(tag_name(tag), '.'), strncmp(dot ? dot + 1 : tag_name(tag), word, len);)
        tag++;
    if (**text != '(')
        return type_plain(tag);
    ++*text;
    const CelType *key = NULL, *item = type_parse(text, parameters);
    if (tag == T_MAP) {
        *text += strlen(", ");
        key = item;
        item = type_parse(text, parameters);
    }
    ++*text;
    return type_of(tag, key, item);
}

const char *type_format(const CelType *type)
{
    if (type->key)
        return strf("map(%s, %s)", type_format(type->key), type_format(type->item));
    if (type->item)
        return strf("%s(%s)", type->name, type_format(type->item));
    return type->tag == T_NULL        ? "null"
           : type->tag == T_DURATION  ? "duration"
           : type->tag == T_TIMESTAMP ? "timestamp"
                                      : type->name;
}

/* ---- From OpenAPI ---- */

static const Doc *openapi_items(const Doc *schema)
{
    const Doc *items = doc_member(schema, doc_is(schema, "type", "array") ? "items" : "additionalProperties");
    return doc_type(items) == DOC_OBJECT ? items : NULL;
}

/* T_ERROR for what CEL cannot see. */
static Tag openapi_tag(const Doc *schema)
{
    const char *type = doc_str(schema, "type"), *format = doc_str(schema, "format");
    const Doc *items = openapi_items(schema);
    if (doc_bool(schema, "x-kubernetes-int-or-string"))
        return T_DYN;
    if (str_eq(type, "string"))
        return str_eq(format, "byte")                ? T_BYTES
               : str_eq(format, "duration")          ? T_DURATION
               : str_in(format, "date", "date-time") ? T_TIMESTAMP
                                                     : T_STRING;
    if (items && openapi_tag(items) == T_ERROR)
        return T_ERROR;
    if (str_eq(type, "object"))
        return items ? T_MAP : T_OBJECT;
    if (str_eq(type, "array") && items)
        return T_LIST;
    return str_eq(type, "boolean")   ? T_BOOL
           : str_eq(type, "number")  ? T_DOUBLE
           : str_eq(type, "integer") ? T_INT
                                     : T_ERROR;
}

/* The fewest bytes that a value takes in JSON. */
static uint64_t least_bytes(const Doc *schema)
{
    uint64_t bytes = 2;
    switch (openapi_tag(schema)) {
    case T_DYN:
    case T_INT:
    case T_DOUBLE:
        return 1;
    case T_BOOL:
        return 4;
    case T_DURATION:
        return 3;
    case T_TIMESTAMP:
        return doc_is(schema, "format", "date") ? 12 : 21;
    case T_OBJECT:
        STR_EACH (name, str_list_sorted(doc_strings(schema, "required"))) {
            const Doc *property = doc_member(doc_member(schema, "properties"), name);
            if (openapi_tag(property) != T_ERROR && !doc_has(property, "default"))
                bytes += strlen(name) + least_bytes(property) + 4;
        }
        return bytes;
    default:
        return bytes;
    }
}

static uint64_t bound(const Doc *schema, const char *keyword, uint64_t scale, uint64_t otherwise)
{
    uint64_t stated = (uint64_t)CLAMP(doc_int(schema, keyword), 0, INT64_MAX / 4);
    return doc_has(schema, keyword) ? stated * scale : otherwise;
}

static uint64_t greatest_size(const Doc *schema, Tag tag)
{
    uint64_t longest = 0;
    switch (tag) {
    case T_LIST:
        return bound(schema, "maxItems", 1, MAX_STRING / (least_bytes(openapi_items(schema)) + 1));
    case T_MAP:
        return bound(schema, "maxProperties", 1, MAX_STRING / (least_bytes(openapi_items(schema)) + 6));
    case T_STRING:
        DOC_EACH (choice, schema, "enum")
            longest = MAX(longest, doc_bytes(choice, "").len);
        return bound(schema, "maxLength", 4, doc_len(schema, "enum") ? longest : MAX_STRING);
    case T_DYN:
    case T_BYTES:
        return bound(schema, "maxLength", tag == T_DYN ? 4 : 1, MAX_STRING);
    case T_DURATION:
    case T_TIMESTAMP:
        return doc_is(schema, "format", "date") ? 12 : 32;
    default:
        return 0;
    }
}

const CelType *cel_type_of_openapi(CelEnv *env, const Doc *schema, bool resource)
{
    Tag tag = openapi_tag(schema);
    if (tag == T_ERROR)
        return NULL;
    CelType *type = type_new(env, tag, tag == T_MAP ? type_plain(T_STRING) : NULL, NULL);
    if (tag == T_LIST || tag == T_MAP)
        type->item = cel_type_of_openapi(env, openapi_items(schema), false);
    type->openapi = schema;
    type->resource = resource || doc_bool(schema, "x-kubernetes-embedded-resource");
    type->max_size = greatest_size(schema, tag);
    return type;
}

uint64_t cel_type_max_count(const CelType *type)
{
    return CEL_MAX_REQUEST / (least_bytes(type->openapi) + 1);
}

/* What a whole object has, unless its schema spells all of it out. */
static const Doc *standard_property(const Doc *properties, const char *name)
{
    static Doc *standard;
    if (!standard) {
        const Doc *text = doc_build("{type:'string'}");
        standard = doc_keep(doc_build("{apiVersion:%p, kind:%p, metadata:{type:'object', "
                                      "properties:{name:%p, generateName:%p}}}",
                                      text, text, text, text));
    }
    STR_EACH (path, str_list_of(STRINGS("apiVersion", "kind", "metadata.properties.name",
                                        "metadata.properties.generateName")))
        if (!doc_has(properties, path))
            return doc_member(standard, name);
    return NULL;
}

/* ---- From a Schema ---- */

const CelType *type_of_schema(CelEnv *env, const Schema *schema, const char *name)
{
    static const Tag tags[SCHEMA_UNION + 1] = {
        [SCHEMA_BOOL] = T_BOOL,     [SCHEMA_INT32] = T_INT,      [SCHEMA_INT64] = T_INT,
        [SCHEMA_DOUBLE] = T_DOUBLE, [SCHEMA_STRING] = T_STRING,  [SCHEMA_DURATION] = T_STRING,
        [SCHEMA_BYTES] = T_BYTES,   [SCHEMA_TIME] = T_TIMESTAMP, [SCHEMA_MICRO_TIME] = T_TIMESTAMP,
    };
    if (!schema)
        return type_plain(T_DYN);
    if (schema->type == SCHEMA_LIST)
        return type_new(env, T_LIST, NULL, type_of_schema(env, schema->items, str_cat(name, ".@idx")));
    if (schema->type == SCHEMA_MAP)
        return type_new(env, T_MAP, type_plain(T_STRING),
                        type_of_schema(env, schema->items, str_cat(name, ".@elem")));
    if (schema->type != SCHEMA_STRUCT)
        return type_plain(tags[schema->type]);
    CelType *type = type_new_object(env, name);
    type->schema = schema;
    type->resource = schema->flags & SCHEMA_EMBEDDED;
    return type;
}

/* ---- Fields ---- */

CelField *type_add_field(CelType *type, const char *name, const CelType *field_type)
{
    CelField *field = env_alloc(type->env, sizeof(CelField));
    *field = (CelField){ env_copy(type->env, bytes_of(name)), type, field_type, .next = type->fields };
    return type->fields = field;
}

static const CelType *field_type(const CelType *type, const char *name)
{
    if (type->schema) {
        const Schema *field = schema_field(type->schema, bytes_of(name));
        if (type->resource && str_in(name, "apiVersion", "kind"))
            return type_plain(T_STRING);
        if (type->resource && str_eq(name, "metadata"))
            field = schema_object_meta();
        return field ? type_of_schema(type->env, field, str_cat(type->name, ".", name)) : NULL;
    }
    const Doc *properties = doc_member(type->openapi, "properties");
    const Doc *property = type->resource ? standard_property(properties, name) : NULL;
    return cel_type_of_openapi(type->env, property ? property : doc_member(properties, name), false);
}

const CelField *type_field(const CelType *type, const char *name)
{
    for (const CelField *field = type->fields; field; field = field->next)
        if (str_eq(field->name, name))
            return field;
    const CelType *found = field_type(type, name);
    return found ? type_add_field((CelType *)type, name, found) : NULL;
}

const CelField *type_field_escaped(const CelType *type, const char *spelling)
{
    static const char *const escapes[][2] = {
        { "__underscores__", "__" }, { "__dot__", "." }, { "__dash__", "-" }, { "__slash__", "/" }
    };
    size_t len = strlen(spelling);
    if (!strstr(spelling, "__") || (!type->openapi && !type->schema))
        return type_field(type, spelling);
    if (len > 4 && str_starts(spelling, "__") && str_ends(spelling, "__")) {
        const char *word = str_copy_n(spelling + 2, len - 4);
        if (!word[strspn(word, G_CSET_a_2_z)] && !cel_is_identifier(word))
            return type_field(type, word);
    }

    GString *name = scratch_buffer();
    while (*spelling) {
        size_t i = 0;
        while (i < COUNT(escapes) && !str_starts(spelling, escapes[i][0]))
            i++;
        if (i == COUNT(escapes) && str_starts(spelling, "__"))
            return NULL;
        g_string_append_len(name, i < COUNT(escapes) ? escapes[i][1] : spelling, i < COUNT(escapes) ? -1 : 1);
        spelling += i < COUNT(escapes) ? strlen(escapes[i][0]) : 1;
    }
    return type_field(type, name->str);
}
