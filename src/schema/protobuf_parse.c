/* Protobuf to documents. A message is first split into its fields, in the order of their numbers, so that
 * the repeats of a list or a map lie together. Unknown numbers are skipped. Each step returns the value, or
 * NULL after setting the error. */
#include "doc/json.h"
#include "schema/protobuf.h"
#include "schema/tables.h"
#include "schema/wire.h"

#include <math.h>

typedef struct {
    WireField *items;
    size_t len, cap;
} WireFields;

typedef struct {
    int depth;
    Error *err;
} Parser;

static const Doc *parse_field(Parser *p, const Schema *schema, WireFields run);

static const Doc *malformed(Parser *p, const char *why)
{
    error_set(p->err, REASON_BAD_REQUEST, "proto: %s", why);
    return NULL;
}

static int compare_numbers(const void *a, const void *b, void *unused)
{
    uint32_t x = ((const WireField *)a)->number, y = ((const WireField *)b)->number;
    return (x > y) - (x < y);
}

static bool split(Parser *p, Bytes message, WireFields *ret)
{
    WireFields fields = { 0 };
    bool in_order = true;
    for (; message.len; fields.len++) {
        if (fields.len == fields.cap)
            fields.items = scratch_reserve(fields.items, fields.len, &fields.cap, sizeof(WireField));
        WireField *field = &fields.items[fields.len];
        if (!wire_read(&message, field))
            return malformed(p, "a field is malformed or cut short");
        in_order = in_order && (fields.len == 0 || field[-1].number <= field->number);
    }
    if (!in_order)
        g_qsort_with_data(fields.items, (int)fields.len, sizeof(WireField), compare_numbers, NULL);
    *ret = fields;
    return true;
}

/* Take the fields of this number from the front of *fields, passing over lower ones. */
static WireFields take_run(WireFields *fields, uint32_t number)
{
    WireField *start = fields->items, *end = start + fields->len;
    while (start < end && start->number < number)
        start++;
    WireField *stop = start;
    while (stop < end && stop->number == number)
        stop++;
    *fields = (WireFields){ stop, (size_t)(end - stop) };
    return (WireFields){ start, (size_t)(stop - start) };
}

/* The last field of this number and type, or a zeroed one. */
static WireField last_of(WireFields fields, uint32_t number, WireType type)
{
    for (size_t i = fields.len; i-- > 0;)
        if (fields.items[i].number == number && fields.items[i].type == type)
            return fields.items[i];
    return (WireField){ .bytes = { type == WIRE_BYTES ? "" : NULL, 0 } };
}

/* Documents hold only UTF-8; other bytes become U+FFFD, as they do in JSON. */
static const Doc *text_from(Bytes bytes)
{
    const char *end = bytes.data + bytes.len, *fault;
    if (g_utf8_validate_len(bytes.data, bytes.len, NULL))
        return doc_of_bytes(bytes);
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *at = bytes.data; at < end; at = fault + 1) {
        g_utf8_validate_len(at, (size_t)(end - at), &fault);
        g_string_append_len(text, at, fault - at);
        if (fault < end)
            g_string_append_len(text, *fault ? "\uFFFD" : "", *fault ? 3 : 1);
    }
    return doc_of_bytes(bytes_in(text));
}

static const Doc *parse_time(WireFields fields, bool micro)
{
    if (fields.len == 0)
        return &doc_null;
    int64_t seconds = (int64_t)last_of(fields, 1, WIRE_VARINT).value;
    int64_t nanos = micro ? (int64_t)(last_of(fields, 2, WIRE_VARINT).value % SECOND) : 0;
    return doc_of_str(time_format_exact(seconds, nanos, micro ? 6 : 0));
}

static const Doc *parse_raw(Parser *p, Bytes text)
{
    const Doc *value = &doc_null;
    return text.len && json_parse(text, &value, p->err) < 0 ? NULL : value;
}

static bool add_fields(Parser *p, const Schema *schema, WireFields fields, MemberList *members)
{
    for (size_t i = 0; i < schema->wire_count && fields.len; i++) {
        const SchemaField *field = &schema->fields[schema->wire[i]];
        WireFields run = take_run(&fields, field->number);
        /* Go sends every empty string, and schema_decode() would only drop them. */
        if (run.len == 0 || (field->flags == 0 && field->schema->type == SCHEMA_STRING &&
                             run.items[run.len - 1].type == WIRE_BYTES && !run.items[run.len - 1].bytes.len))
            continue;
        const Doc *value = parse_field(p, field->schema, run);
        if (!value)
            return false;
        if (!(field->flags & FIELD_INLINE))
            member_list_add_doc(members, doc_of_bytes((Bytes){ field->name, field->name_len }), value);
        else
            DOC_EACH_MEMBER (inner, value, "")
                member_list_add_doc(members, inner->key, inner->value);
    }
    return true;
}

static const Doc *parse_struct(Parser *p, const Schema *schema, WireFields fields)
{
    MemberList members = { 0 };
    if (!add_fields(p, schema, fields, &members))
        return NULL;
    const Doc *object = doc_of_members(members);
    if (schema->type == SCHEMA_STRUCT)
        return object;
    return object->len ? object->members[object->len - 1].value : &doc_null; /* a union's object wins */
}

static const Doc *parse_value(Parser *p, const Schema *schema, const WireField *field);

static const Doc *parse_list(Parser *p, const Schema *items, WireFields run)
{
    bool can_be_packed = items->type == SCHEMA_INT32 || items->type == SCHEMA_INT64;
    DocList list = { 0 };
    for (const WireField *field = run.items; field < run.items + run.len; field++) {
        if (can_be_packed && field->type == WIRE_BYTES) {
            for (WireField packed = { 0 }, rest = *field; rest.bytes.len;) {
                if (!wire_read_varint(&rest.bytes, &packed.value))
                    return malformed(p, "a packed list is cut short");
                doc_list_add(&list, parse_value(p, items, &packed));
            }
            continue;
        }
        const Doc *item = parse_value(p, items, field);
        if (!item)
            return NULL;
        doc_list_add(&list, item);
    }
    return doc_of_list(list);
}

static const Doc *parse_map(Parser *p, const Schema *items, WireFields run)
{
    MemberList members = { 0 };
    for (const WireField *field = run.items; field < run.items + run.len; field++) {
        WireFields entry;
        if (field->type != WIRE_BYTES)
            return malformed(p, "wrong wireType for a map");
        if (!split(p, field->bytes, &entry))
            return NULL;
        const Doc *key = text_from(last_of(entry, 1, WIRE_BYTES).bytes);
        WireFields values = take_run(&entry, 2);
        const Doc *value = values.len ? parse_field(p, items, values) : &doc_null;
        if (!value)
            return NULL;
        member_list_add_doc(&members, key, value);
    }
    return doc_of_members(members);
}

static const Doc *parse_message(Parser *p, const Schema *schema, WireFields fields)
{
    switch (schema->type) {
    case SCHEMA_QUANTITY:
        return fields.len ? text_from(last_of(fields, 1, WIRE_BYTES).bytes) : &doc_null;
    case SCHEMA_INT_OR_STRING:
        if (last_of(fields, 1, WIRE_VARINT).value)
            return text_from(last_of(fields, 3, WIRE_BYTES).bytes);
        return doc_of_int((int32_t)last_of(fields, 2, WIRE_VARINT).value);
    case SCHEMA_TIME:
    case SCHEMA_MICRO_TIME:
        return parse_time(fields, schema->type == SCHEMA_MICRO_TIME);
    case SCHEMA_DURATION:
        return doc_of_str(duration_format((Duration)last_of(fields, 1, WIRE_VARINT).value));
    case SCHEMA_LIST:
        return parse_list(p, schema->items, take_run(&fields, 1));
    case SCHEMA_STRUCT:
    case SCHEMA_UNION:
        return parse_struct(p, schema, fields);
    default:
        return parse_raw(p, last_of(fields, 1, WIRE_BYTES).bytes);
    }
}

static const Doc *parse_double(Parser *p, uint64_t bits)
{
    double real;
    memcpy(&real, &bits, sizeof(real));
    return isfinite(real) ? doc_of_float(real) : malformed(p, "a number is not finite");
}

static const Doc *parse_value(Parser *p, const Schema *schema, const WireField *field)
{
    bool is_varint =
        schema->type == SCHEMA_BOOL || schema->type == SCHEMA_INT32 || schema->type == SCHEMA_INT64;
    if (field->type != (is_varint ? WIRE_VARINT : schema->type == SCHEMA_DOUBLE ? WIRE_FIXED64 : WIRE_BYTES))
        return malformed(p, strf("wrong wireType = %d for field %" PRIu32, field->type, field->number));

    switch (schema->type) {
    case SCHEMA_BOOL:
        return doc_of_bool(field->value != 0);
    case SCHEMA_INT32:
        return doc_of_int((int32_t)field->value);
    case SCHEMA_INT64:
        return doc_of_int((int64_t)field->value);
    case SCHEMA_DOUBLE:
        return parse_double(p, field->value);
    case SCHEMA_STRING:
        return text_from(field->bytes);
    case SCHEMA_BYTES:
        return doc_of_str(base64_encode(field->bytes));
    default:
        break;
    }
    WireFields fields;
    if (++p->depth > DOC_MAX_DEPTH)
        return malformed(p, "the object is nested too deeply");
    const Doc *value = split(p, field->bytes, &fields) ? parse_message(p, schema, fields) : NULL;
    p->depth--;
    return value;
}

/* `run` has every occurrence of one field. */
static const Doc *parse_field(Parser *p, const Schema *schema, WireFields run)
{
    if (schema->type == SCHEMA_MAP)
        return parse_map(p, schema->items, run);
    if (schema->type == SCHEMA_LIST && !(schema->flags & SCHEMA_BOXED))
        return parse_list(p, schema->items, run);
    return parse_value(p, schema, &run.items[run.len - 1]);
}

int protobuf_parse(Bytes bytes, const char *api_version, const char *kind, const Doc **ret, Error *err)
{
    Parser p = { .err = err };
    Bytes magic = PROTOBUF_MAGIC;
    if (bytes.len < magic.len || memcmp(bytes.data, magic.data, magic.len) != 0)
        return error_set(
            err, REASON_BAD_REQUEST,
            "provided data does not appear to be a protobuf message, expected prefix [107 56 115 0]");
    WireFields envelope, type;
    if (!split(&p, (Bytes){ bytes.data + magic.len, bytes.len - magic.len }, &envelope) ||
        !split(&p, last_of(envelope, 1, WIRE_BYTES).bytes, &type))
        return -1;
    api_version = str_or(text_from(last_of(type, 1, WIRE_BYTES).bytes)->text, str_or(api_version, ""));
    kind = str_or(text_from(last_of(type, 2, WIRE_BYTES).bytes)->text, str_or(kind, ""));
    if (!protobuf_supports(api_version, kind))
        return error_set(err, REASON_BAD_REQUEST, "no kind %s is registered for version %s", str_quote(kind),
                         str_quote(api_version));

    const Schema *schema = schema_find(api_version, kind);
    WireField body = { .type = WIRE_BYTES, .bytes = last_of(envelope, 2, WIRE_BYTES).bytes };
    const Doc *object = parse_value(&p, schema, &body);
    if (!object)
        return -1;
    if (doc_too_deep(object))
        return error_set(err, REASON_BAD_REQUEST, "proto: the object is nested too deeply");
    doc_set_str(&object, "apiVersion", api_version);
    doc_set_str(&object, "kind", kind);
    if (schema_normalize(schema, &object, NULL, err) < 0)
        return -1;
    *ret = object;
    return 0;
}
