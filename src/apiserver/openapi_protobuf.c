/* OpenAPI documents as the messages of gnostic's OpenAPIv2.proto and OpenAPIv3.proto.
 *
 * Those wrap most values in several messages, so each rule gives a route: the field numbers that lead from
 * a message down to one of its members. Only the members that our documents have are listed. */
#include "apiserver/openapi.h"

#include "doc/json.h"
#include "schema/wire.h"

/* In a route, before a field number: repeat it for each item of an array (or a lone value), or for each
 * member of an object, as a message of the name (1) and the value (2). */
enum {
    EACH = -1,
    NAMED = -2
};

typedef enum {
    AS_ITSELF, /* a string, a boolean or an integer; or an object, by the rule's `message` */
    AS_DOUBLE,
    AS_YAML,
} Encoding;

typedef struct Rule {
    const char *key; /* "" for the value itself, and "x-" for each extension */
    int8_t route[6];
    const struct Rule *message;
    Encoding encoding;
    bool (*when)(const Doc *value);
} Rule;

static bool is_bool(const Doc *value)
{
    return value->type == DOC_BOOL;
}

static bool is_string(const Doc *value)
{
    return value->type == DOC_STRING;
}

static bool is_number(const Doc *value)
{
    return value->type == DOC_INT || value->type == DOC_FLOAT;
}

static bool is_inline_schema(const Doc *value)
{
    return value->type == DOC_OBJECT && !doc_member(value, "$ref");
}

static bool is_object(const Doc *value)
{
    return value->type == DOC_OBJECT;
}

static bool in_body(const Doc *parameter)
{
    return doc_is(parameter, "in", "body");
}

static bool in_query(const Doc *parameter)
{
    return doc_is(parameter, "in", "query");
}

static bool in_path(const Doc *parameter)
{
    return doc_is(parameter, "in", "path");
}

#define MESSAGE(...) ((const Rule[]){ __VA_ARGS__, { 0 } })

/* The validations have the same order in both versions. */
#define VALIDATIONS(n)                                                                                   \
    { "multipleOf", { n }, NULL, AS_DOUBLE }, { "maximum", { (n) + 1 }, NULL, AS_DOUBLE },               \
        { "exclusiveMaximum", { (n) + 2 } }, { "minimum", { (n) + 3 }, NULL, AS_DOUBLE },                \
        { "exclusiveMinimum", { (n) + 4 } }, { "maxLength", { (n) + 5 } }, { "minLength", { (n) + 6 } }, \
        { "pattern", { (n) + 7 } }, { "maxItems", { (n) + 8 } }, { "minItems", { (n) + 9 } },            \
        { "uniqueItems", { (n) + 10 } }, { "maxProperties", { (n) + 11 } },                              \
        { "minProperties", { (n) + 12 } }, { "required", { EACH, (n) + 13 } },                           \
    {                                                                                                    \
        "enum", { EACH, (n) + 14, 2 }, NULL, AS_YAML                                                     \
    }

static const Rule v2_schema[] = {
    { "$ref", { 1 } },
    { "format", { 2 } },
    { "title", { 3 } },
    { "description", { 4 } },
    VALIDATIONS(6),
    { "additionalProperties", { 21, 1 }, v2_schema, .when = is_object },
    { "additionalProperties", { 21, 2 }, .when = is_bool },
    { "type", { 22, 1 } },
    { "items", { 23, EACH, 1 }, v2_schema },
    { "properties", { 25, NAMED, 1, 2 }, v2_schema },
    { "x-", { 31 } },
    { 0 },
};

static const Rule v2_parameter[] = {
    { "",
      { 1 },
      MESSAGE({ "name", { 2 } }, { "in", { 3 } }, { "required", { 4 } }, { "schema", { 5 }, v2_schema }),
      .when = in_body },
    { "", { 2, 3 }, MESSAGE({ "in", { 2 } }, { "name", { 4 } }, { "type", { 6 } }), .when = in_query },
    { "",
      { 2, 4 },
      MESSAGE({ "required", { 1 } }, { "in", { 2 } }, { "name", { 4 } }, { "type", { 5 } }),
      .when = in_path },
    { 0 },
};

static const Rule v2_operation[] = {
    { "operationId", { 5 } },
    { "consumes", { EACH, 7 } },
    { "parameters", { EACH, 8, 1 }, v2_parameter },
    { "responses",
      { 9, NAMED, 1, 2, 1 },
      MESSAGE({ "description", { 1 } }, { "schema", { 2, 1 }, v2_schema }) },
    { "x-", { 13 } },
    { 0 },
};

static const Rule v2_path[] = {
    { "get", { 2 }, v2_operation },
    { "put", { 3 }, v2_operation },
    { "post", { 4 }, v2_operation },
    { "delete", { 5 }, v2_operation },
    { "patch", { 8 }, v2_operation },
    { "parameters", { EACH, 9, 1 }, v2_parameter },
    { 0 },
};

static const Rule v2_document[] = {
    { "swagger", { 1 } },
    { "info", { 2 }, MESSAGE({ "title", { 1 } }, { "version", { 2 } }) },
    { "paths", { 8, NAMED, 2, 2 }, v2_path },
    { "definitions", { 9, NAMED, 1, 2 }, v2_schema },
    { 0 },
};

static const Rule v3_schema_or_reference[3];

static const Rule v3_schema[] = {
    { "nullable", { 1 } },
    { "title", { 9 } },
    VALIDATIONS(10),
    { "type", { 25 } },
    { "allOf", { EACH, 26 }, v3_schema_or_reference },
    { "oneOf", { EACH, 27 }, v3_schema_or_reference },
    { "anyOf", { EACH, 28 }, v3_schema_or_reference },
    { "not", { 29 }, v3_schema },
    { "items", { 30, EACH, 1 }, v3_schema_or_reference },
    { "properties", { 31, NAMED, 1, 2 }, v3_schema_or_reference },
    { "additionalProperties", { 32, 1 }, v3_schema_or_reference, .when = is_object },
    { "additionalProperties", { 32, 2 }, .when = is_bool },
    { "default", { 33, 1 }, NULL, AS_DOUBLE, is_number },
    { "default", { 33, 2 }, .when = is_bool },
    { "default", { 33, 3 }, .when = is_string },
    { "description", { 34 } },
    { "format", { 35 } },
    { "x-", { 36 } },
    { 0 },
};

static const Rule v3_schema_or_reference[3] = {
    { "", { 1 }, v3_schema, .when = is_inline_schema },
    { "$ref", { 2, 1 } },
};

static const Rule v3_parameter[] = {
    { "name", { 1 } },
    { "in", { 2 } },
    { "required", { 4 } },
    { "schema", { 10 }, v3_schema_or_reference },
    { 0 },
};

static const Rule v3_media_type[] = { { "schema", { 1 }, v3_schema_or_reference }, { 0 } };

static const Rule v3_operation[] = {
    { "operationId", { 5 } },
    { "parameters", { EACH, 6, 1 }, v3_parameter },
    { "requestBody",
      { 7, 1 },
      MESSAGE({ "content", { 2, NAMED, 1, 2 }, v3_media_type }, { "required", { 3 } }) },
    { "responses",
      { 8, NAMED, 2, 2, 1 },
      MESSAGE({ "description", { 1 } }, { "content", { 3, NAMED, 1, 2 }, v3_media_type }) },
    { "x-", { 13 } },
    { 0 },
};

static const Rule v3_path[] = {
    { "get", { 4 }, v3_operation },
    { "put", { 5 }, v3_operation },
    { "post", { 6 }, v3_operation },
    { "delete", { 7 }, v3_operation },
    { "patch", { 10 }, v3_operation },
    { "parameters", { EACH, 13, 1 }, v3_parameter },
    { 0 },
};

static const Rule v3_document[] = {
    { "openapi", { 1 } },
    { "info", { 2 }, MESSAGE({ "title", { 1 } }, { "version", { 6 } }) },
    { "paths", { 4, NAMED, 1, 2 }, v3_path },
    { "components.schemas", { 5, 1, NAMED, 1, 2 }, v3_schema_or_reference },
    { 0 },
};

static void write_message(GString *out, const Rule *rules, const Doc *doc);
static void write_route(GString *out, const Rule *rule, const int8_t *route, const Doc *value);

static void write_leaf(GString *out, const Rule *rule, uint32_t number, const Doc *value)
{
    if (rule->encoding == AS_YAML)
        wire_write_bytes(out, number, bytes_of(json_text(value))); /* JSON is YAML */
    else if (rule->encoding == AS_DOUBLE)
        wire_write_double(out, number, doc_float(value, ""));
    else if (value->type == DOC_STRING)
        wire_write_bytes(out, number, doc_bytes(value, ""));
    else if (value->type == DOC_BOOL || value->type == DOC_INT)
        wire_write_int(out, number, value->integer);
}

static void write_named(GString *out, const Rule *rule, const int8_t *route, const Member *member)
{
    size_t entry = wire_open(out, (uint32_t)route[0]);
    wire_write_bytes(out, 1, doc_bytes(member->key, ""));
    write_route(out, rule, route + 1, member->value);
    wire_close(out, entry);
}

static void write_route(GString *out, const Rule *rule, const int8_t *route, const Doc *value)
{
    if (route[0] == EACH) {
        FOR_EACH (item, value->type == DOC_ARRAY ? doc_items(value, "") : ((DocList){ &value, 1 }))
            write_route(out, rule, route + 1, item);
    } else if (route[0] == NAMED) {
        DOC_EACH_MEMBER (member, value, "")
            write_named(out, rule, route + 1, member);
    } else if (route[1] || rule->message) {
        size_t opened = wire_open(out, (uint32_t)route[0]);
        if (route[1])
            write_route(out, rule, route + 1, value);
        else
            write_message(out, rule->message, value);
        wire_close(out, opened);
    } else {
        write_leaf(out, rule, (uint32_t)route[0], value);
    }
}

static void write_message(GString *out, const Rule *rules, const Doc *doc)
{
    for (const Rule *rule = rules; rule->key; rule++) {
        const Doc *value = doc_get(doc, rule->key);
        if (str_eq(rule->key, "x-")) {
            Rule extension = { .route = { rule->route[0], 2, 2 }, .encoding = AS_YAML };
            DOC_EACH_MEMBER (member, doc, "")
                if (str_starts(member->key->text, rule->key))
                    write_named(out, &extension, extension.route, member);
        } else if (value && (!rule->when || rule->when(value))) {
            write_route(out, rule, rule->route, value);
        }
    }
}

void openapi_write_protobuf(GString *out, const Doc *document, bool v3)
{
    write_message(out, v3 ? v3_document : v2_document, document);
}
