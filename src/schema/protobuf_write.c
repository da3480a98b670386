/* Documents to protobuf, byte for byte as Kubernetes writes them: fields in the order of their numbers, and
 * every field that is not a pointer, a list or a map present even when it is empty. */
#include "doc/json.h"
#include "schema/protobuf.h"
#include "schema/tables.h"
#include "schema/wire.h"

static void write_value(GString *out, uint32_t number, const Schema *schema, const Doc *value);
static void write_struct(GString *out, const Schema *schema, const Doc *doc);

static Bytes text_of(const Doc *value)
{
    return doc_type(value) == DOC_STRING ? (Bytes){ value->text, value->len } : (Bytes){ "", 0 };
}

static void write_field(GString *out, const SchemaField *field, const Doc *value)
{
    SchemaType type = field->schema->type;
    bool can_be_nil = field->flags & FIELD_POINTER || type == SCHEMA_BYTES || type == SCHEMA_MAP ||
                      (type == SCHEMA_LIST && !(field->schema->flags & SCHEMA_BOXED));
    if (doc_type(value) != DOC_NULL || !can_be_nil)
        write_value(out, field->number, field->schema, value);
}

static void write_struct(GString *out, const Schema *schema, const Doc *doc)
{
    /* One pass pairs members with fields, which are in the same order. */
    const Doc *values[SCHEMA_MAX_FIELDS];
    size_t count = doc_type(doc) == DOC_OBJECT ? doc->len : 0, next = 0;
    for (size_t i = 0; i < schema->field_count; i++) {
        int order = -1;
        while (next < count &&
               (order = field_compare(&schema->fields[i], text_of(doc->members[next].key))) > 0)
            next++;
        values[i] = order == 0 ? doc->members[next++].value : NULL;
    }
    for (size_t i = 0; i < schema->wire_count; i++) {
        size_t index = schema->wire[i];
        write_field(out, &schema->fields[index], index < schema->field_count ? values[index] : doc);
    }
}

static void write_union(GString *out, const Schema *schema, const Doc *value)
{
    const SchemaField *choice = union_choice(schema, value), *other = &schema->fields[0];
    if (other->schema->type == SCHEMA_BOOL && choice != other)
        write_field(out, other, &doc_true); /* a schema for further properties allows them */
    write_field(out, choice, value);
}

static void write_time(GString *out, const Doc *value)
{
    int64_t seconds, nanos;
    if (doc_type(value) != DOC_STRING || !time_parse_exact(value->text, &seconds, &nanos))
        return;
    wire_write_int(out, 1, seconds);
    wire_write_int(out, 2, nanos);
}

static void write_items(GString *out, uint32_t number, const Schema *schema, const Doc *list)
{
    DOC_EACH (item, list, "")
        write_value(out, number, schema->items, item);
}

/* The content of a value that is a message. */
static void write_message(GString *out, const Schema *schema, const Doc *value)
{
    Duration duration = 0;
    switch (schema->type) {
    case SCHEMA_QUANTITY:
        wire_write_bytes(out, 1, doc_type(value) == DOC_STRING ? text_of(value) : bytes_of("0"));
        break;
    case SCHEMA_INT_OR_STRING:
        wire_write_int(out, 1, doc_type(value) == DOC_STRING);
        wire_write_int(out, 2, doc_int(value, ""));
        wire_write_bytes(out, 3, text_of(value));
        break;
    case SCHEMA_TIME:
    case SCHEMA_MICRO_TIME:
        write_time(out, value);
        break;
    case SCHEMA_DURATION:
        wire_write_int(out, 1, duration_parse(doc_str(value, ""), &duration) ? duration : 0);
        break;
    case SCHEMA_LIST:
        write_items(out, 1, schema, value);
        break;
    case SCHEMA_UNION:
        write_union(out, schema, value);
        break;
    case SCHEMA_STRUCT:
        write_struct(out, schema, value);
        break;
    default:
        if (doc_type(value) != DOC_NULL) {
            size_t raw = wire_open(out, 1);
            json_write(out, value);
            wire_close(out, raw);
        }
    }
}

static void write_map(GString *out, uint32_t number, const Schema *schema, const Doc *map)
{
    DOC_EACH_MEMBER (member, map, "") {
        size_t entry = wire_open(out, number);
        wire_write_bytes(out, 1, text_of(member->key));
        write_value(out, 2, schema->items, member->value);
        wire_close(out, entry);
    }
}

static void write_value(GString *out, uint32_t number, const Schema *schema, const Doc *value)
{
    Bytes bytes;
    if (schema->type == SCHEMA_STRING) {
        wire_write_bytes(out, number, text_of(value));
    } else if (schema->type == SCHEMA_BOOL || schema->type == SCHEMA_INT32 || schema->type == SCHEMA_INT64) {
        bool is_set = doc_type(value) == DOC_BOOL || doc_type(value) == DOC_INT;
        wire_write_int(out, number, is_set ? value->integer : 0);
    } else if (schema->type == SCHEMA_DOUBLE) {
        wire_write_double(out, number, doc_float(value, ""));
    } else if (schema->type == SCHEMA_BYTES) {
        wire_write_bytes(out, number, base64_decode(doc_str(value, ""), &bytes) ? bytes : (Bytes){ 0 });
    } else if (schema->type == SCHEMA_MAP) {
        write_map(out, number, schema, value);
    } else if (schema->type == SCHEMA_LIST && !(schema->flags & SCHEMA_BOXED)) {
        write_items(out, number, schema, value);
    } else {
        size_t message = wire_open(out, number);
        write_message(out, schema, value);
        wire_close(out, message);
    }
}

static const Schema *find_encodable(const char *api_version, const char *kind)
{
    const Schema *schema = schema_find(api_version, kind);
    return schema && schema->wire_count ? schema : NULL;
}

static const Schema *schema_of(const Doc *object)
{
    return find_encodable(doc_str(object, "apiVersion"), doc_str(object, "kind"));
}

bool protobuf_supports(const char *api_version, const char *kind)
{
    return find_encodable(api_version, kind) != NULL;
}

static void write_envelope(GString *out, const Schema *schema, const Doc *object)
{
    g_string_append_len(out, PROTOBUF_MAGIC.data, (gssize)PROTOBUF_MAGIC.len);
    size_t type = wire_open(out, 1);
    wire_write_bytes(out, 1, doc_bytes(object, "apiVersion"));
    wire_write_bytes(out, 2, doc_bytes(object, "kind"));
    wire_close(out, type);
    write_value(out, 2, schema, object);
    wire_write_bytes(out, 3, bytes_of("")); /* content encoding */
    wire_write_bytes(out, 4, bytes_of("")); /* content type */
}

bool protobuf_write(GString *out, const Doc *object)
{
    const Schema *schema = schema_of(object);
    if (schema)
        write_envelope(out, schema, object);
    return schema != NULL;
}

bool protobuf_write_list(GString *out, const Doc *list, DocList items)
{
    doc_set(&list, "items", doc_of_list(items));
    return protobuf_write(out, list);
}

bool protobuf_write_event(GString *out, const char *type, const Doc *object)
{
    const Schema *schema = schema_of(object);
    if (!schema)
        return false;
    uint32_t length = 0;
    size_t start = out->len;
    g_string_append_len(out, (const char *)&length, sizeof(length));
    wire_write_bytes(out, 1, bytes_of(type));
    size_t extension = wire_open(out, 2), raw = wire_open(out, 1);
    write_envelope(out, schema, object);
    wire_close(out, raw);
    wire_close(out, extension);
    length = GUINT32_TO_BE((uint32_t)(out->len - start - sizeof(length)));
    memcpy(out->str + start, &length, sizeof(length));
    return true;
}
