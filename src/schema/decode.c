/* Bringing a document to the normal form of its schema.
 *
 * One walk serves built-in and custom kinds. It runs several times on every write, mostly over what is
 * already normal, so a container is copied only from the first child that changes. Each step returns the
 * normal value, or NULL after setting the error. */
#include "doc/json.h"
#include "object/quantity.h"
#include "schema/tables.h"

#define MAX_UNKNOWN_PATHS 100
#define GO_ZERO_TIME "0001-01-01T00:00:00"

/* Where the walk is. These live on the stack, and become text only for a report. */
typedef struct Step {
    const struct Step *parent;
    const Doc *key; /* NULL for a list's item */
    size_t index;
    const Schema *owner; /* the Go struct that `key` is a field of, if any */
} Step;

typedef struct {
    StrList *unknown;
    bool for_storage;
    Error *err;
} Decoder;

/* An object on its way to normal form. Its members are a view of the original's until one differs. */
typedef struct {
    const Doc *original;
    MemberList members;
} Rewrite;

static const Doc *decode(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old, const Step *at);

/* ---- Reports ---- */

static void append_path(GString *out, const Step *at)
{
    if (!at)
        return;
    append_path(out, at->parent);
    if (at->key)
        g_string_append_printf(out, "%s%s", out->len ? "." : "", at->key->text);
    else
        g_string_append_printf(out, "[%zu]", at->index);
}

static void report_unknown(Decoder *d, const Step *at)
{
    if (!d->unknown || d->unknown->len >= MAX_UNKNOWN_PATHS)
        return;
    GString *path = scratch_buffer();
    append_path(path, at);
    str_list_add(d->unknown, path->str);
}

/* As Go prints it: "[]v1.Container". */
static const char *go_type(const Schema *schema)
{
    static const char *const builtin[] = {
        [SCHEMA_BOOL] = "bool",      [SCHEMA_INT32] = "int32",   [SCHEMA_INT64] = "int64",
        [SCHEMA_DOUBLE] = "float64", [SCHEMA_STRING] = "string", [SCHEMA_BYTES] = "[]uint8",
    };
    if (schema->name) {
        StrList parts = str_split(schema->name, ".");
        return strf("%s.%s", parts.items[parts.len - 2], parts.items[parts.len - 1]);
    }
    if (schema->items)
        return str_cat(schema->type == SCHEMA_LIST ? "[]" : "map[string]", go_type(schema->items));
    return schema->type < COUNT(builtin) && builtin[schema->type] ? builtin[schema->type] : "interface {}";
}

/* Go names the innermost struct, and then the path of fields with no indexes or map keys. */
static const Doc *wrong_type(Decoder *d, const char *found, const char *wanted, const Step *at)
{
    const char *owner = NULL, *fields = "";
    for (; at; at = at->parent) {
        if (!at->owner)
            continue;
        owner = owner ? owner : strrchr(str_or(at->owner->name, "."), '.') + 1;
        fields = str_cat(".", at->key->text, fields);
    }
    error_set(d->err, REASON_BAD_REQUEST, "json: cannot unmarshal %s into Go %s of type %s", found,
              owner ? str_cat("struct field ", owner, fields) : "value", wanted);
    return NULL;
}

static const char *json_type(const Doc *doc)
{
    static const char *const names[] = {
        [DOC_NULL] = "null",     [DOC_BOOL] = "bool",   [DOC_INT] = "number",    [DOC_FLOAT] = "number",
        [DOC_STRING] = "string", [DOC_ARRAY] = "array", [DOC_OBJECT] = "object",
    };
    return names[doc->type];
}

/* Where an integer is wanted, Go shows the number that does not fit. */
static const char *found_for_integer(const Doc *doc)
{
    return doc->type == DOC_INT || doc->type == DOC_FLOAT ? str_cat("number ", json_text(doc))
                                                          : json_type(doc);
}

/* ---- Scalars ---- */

static const Doc *with_text(const Doc *doc, const char *text)
{
    return doc->type == DOC_STRING && str_eq(doc->text, text) ? doc : doc_of_str(text);
}

static const Doc *decode_integer(Decoder *d, const Schema *schema, const Doc *doc, const Step *at)
{
    if (doc->type == DOC_INT && (schema->type == SCHEMA_INT64 || doc->integer == (int32_t)doc->integer))
        return doc;
    return wrong_type(d, found_for_integer(doc),
                      schema->type == SCHEMA_INT_OR_STRING ? "int32" : go_type(schema), at);
}

/* Go writes a whole float without a fraction, so it is an integer to every later reader. */
static const Doc *decode_double(const Doc *doc)
{
    bool whole = doc->type == DOC_FLOAT && ABS(doc->real) < 0x1p63 && doc->real == (double)(int64_t)doc->real;
    return whole ? doc_of_int((int64_t)doc->real) : doc;
}

static bool is_base64_digit(char c)
{
    return g_ascii_isalnum(c) || c == '+' || c == '/';
}

static const Doc *decode_base64(Decoder *d, const Doc *doc)
{
    size_t digits = 0;
    while (is_base64_digit(doc->text[digits]))
        digits++;
    /* Before padding, only some digits leave the spare bits clear. */
    const char *tail = doc->text + digits;
    if (doc->len % 4 == 0 &&
        (digits == doc->len ||
         (digits + 1 == doc->len && *tail == '=' && strchr("AEIMQUYcgkosw048", tail[-1])) ||
         (digits + 2 == doc->len && str_eq(tail, "==") && strchr("AQgw", tail[-1]))))
        return doc;

    Bytes bytes;
    if (strlen(doc->text) == doc->len && base64_decode(doc->text, &bytes))
        return doc_of_str(base64_encode(bytes));
    size_t fault = digits == doc->len ? digits - digits % 4 : digits;
    if (digits % 4 >= 2 && strspn(tail, "=") >= 4 - digits % 4)
        fault += 4 - digits % 4; /* it is what follows the padding */
    error_set(d->err, REASON_BAD_REQUEST, "illegal base64 data at input byte %zu", fault);
    return NULL;
}

/* Go also takes bytes as an array of numbers. */
static const Doc *decode_byte_array(Decoder *d, const Doc *doc, const Step *at)
{
    char *bytes = scratch_alloc(doc->len);
    DOC_EACH (item, doc, "") {
        if (item->type != DOC_NULL && (item->type != DOC_INT || item->integer != (uint8_t)item->integer))
            return wrong_type(d, found_for_integer(item), "uint8", at);
        bytes[item_index] = (char)item->integer;
    }
    return doc_of_str(base64_encode((Bytes){ bytes, doc->len }));
}

static const Doc *decode_quantity(Decoder *d, const Doc *doc)
{
    const char *text;
    if (quantity_respell(doc->type == DOC_STRING ? str_trim(doc->text) : json_text(doc), &text, d->err) < 0)
        return NULL;
    return with_text(doc, text);
}

/* Say, in Go's words, at which part of the layout `text` stops matching. */
static void explain_bad_time(Error *err, const char *text, bool micro)
{
    static const struct {
        const char *layout, *shape;
    } parts[] = {
        { "2006", "0000" }, { "-", "-" }, { "01", "00" }, { "-", "-" },
        { "02", "00" },     { "T", "T" }, { "15", "00" }, { ":", ":" },
        { "04", "00" },     { ":", ":" }, { "05", "00" }, { ".000000", ".000000" },
    };
    const char *rest = text, *expected = "Z07:00";
    for (size_t i = 0; i < COUNT(parts) - !micro; i++) {
        const char *shape = parts[i].shape;
        size_t n = 0;
        while (shape[n] && (shape[n] == '0' ? g_ascii_isdigit(rest[n]) : rest[n] == shape[n]))
            n++;
        if (shape[n]) {
            expected = parts[i].layout;
            break;
        }
        rest += n;
    }
    if (*rest == 'Z' && rest[1] && *expected == 'Z') {
        error_set(err, REASON_BAD_REQUEST, "parsing time %s: extra text: %s", str_quote(text),
                  str_quote(rest + 1));
        return;
    }
    error_set(err, REASON_BAD_REQUEST,
              "parsing time %s as \"2006-01-02T15:04:05%sZ07:00\": cannot parse %s as \"%s\"",
              str_quote(text), micro ? ".000000" : "", str_quote(rest), expected);
}

static const Doc *decode_time(Decoder *d, const Doc *doc, bool micro)
{
    size_t seconds_end = strlen(GO_ZERO_TIME), fraction_len = micro ? strlen(".000000") : 0;
    int64_t seconds, nanos;
    if (!time_parse_exact(doc->text, &seconds, &nanos) ||
        (micro && strspn(doc->text + seconds_end, ".0123456789") != fraction_len)) {
        explain_bad_time(d->err, doc->text, micro);
        return NULL;
    }
    if (str_starts(doc->text, GO_ZERO_TIME))
        return &doc_null;
    if (doc->len == seconds_end + fraction_len + 1)
        return doc; /* there is room only for "Z" */
    return doc_of_str(time_format_exact(seconds, nanos, micro ? 6 : 0));
}

static const Doc *decode_duration(Decoder *d, const Doc *doc)
{
    Duration duration;
    if (duration_parse(doc->text, &duration))
        return with_text(doc, duration_format(duration));
    error_set(d->err, REASON_BAD_REQUEST, "time: invalid duration %s", str_quote(doc->text));
    return NULL;
}

/* ---- Containers ---- */

static Rewrite rewrite_of(const Doc *object)
{
    return (Rewrite){ object, { (Member *)object->members } };
}

static void rewrite_add(Rewrite *r, const Doc *key, const Doc *value)
{
    const Member *next = r->members.items + r->members.len;
    if (!r->members.cap && r->members.len < r->original->len && next->key == key && next->value == value)
        r->members.len++;
    else
        member_list_add_doc(&r->members, key, value);
}

static const Doc *rewrite_finish(const Rewrite *r)
{
    return !r->members.cap && r->members.len == r->original->len ? r->original : doc_of_members(r->members);
}

static const Doc *old_member(const Doc *old, const Doc *key)
{
    return old ? doc_member_n(old, key->text, key->len) : NULL;
}

/* Would Go leave `value` out of this field, were it optional? */
static bool is_empty(const SchemaField *field, const Doc *value)
{
    if (value->type == DOC_NULL)
        return true;
    if (field->flags & FIELD_POINTER || field->schema->type == SCHEMA_RAW)
        return false;
    if (value->type == DOC_BOOL || value->type == DOC_INT)
        return value->integer == 0;
    return value->type != DOC_FLOAT && value->len == 0;
}

static int decode_field(Decoder *d, const SchemaField *field, const Member *member, const Doc *old,
                        const Step *at, Rewrite *out)
{
    const Doc *value = member->value;
    if (value->type != DOC_NULL && (value->type != DOC_STRING || field->schema->type != SCHEMA_STRING))
        value = decode(d, field->schema, value, old_member(old, member->key), at);
    if (!value)
        return -1;
    if (!(field->flags & FIELD_ALWAYS)) {
        bool keeps_empty = field->flags & FIELD_KEEPS_EMPTY && !d->for_storage && value->type == DOC_ARRAY;
        if (keeps_empty || !is_empty(field, value))
            rewrite_add(out, member->key, value);
        return 0;
    }
    bool becomes_nil = d->for_storage && field->schema->type == SCHEMA_LIST && value->len == 0;
    if (value->type == DOC_NULL || becomes_nil) {
        const Doc *zero = field_zero(field);
        value = zero->type == DOC_NULL && value->type == DOC_NULL ? value : zero;
    }
    rewrite_add(out, member->key, value);
    return 0;
}

static void add_if_always(Rewrite *out, const SchemaField *field)
{
    if (field->flags & FIELD_ALWAYS)
        rewrite_add(out, doc_of_str(field->name), field_zero(field));
}

/* Members and fields are in the same order, so one pass pairs them. */
static const Doc *decode_struct(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old,
                                const Step *at)
{
    Rewrite out = rewrite_of(doc);
    const SchemaField *field = schema->fields, *end = field + schema->field_count;
    for (const Member *member = doc->members; member < doc->members + doc->len; member++) {
        Step step = { at, member->key, .owner = schema };
        int order = 1;
        while (field < end && (order = field_compare(field, (Bytes){ step.key->text, step.key->len })) < 0)
            add_if_always(&out, field++);
        if (order != 0)
            report_unknown(d, &step);
        else if (decode_field(d, field++, member, old, &step, &out) < 0)
            return NULL;
    }
    while (field < end)
        add_if_always(&out, field++);
    return rewrite_finish(&out);
}

static const Doc *decode_map(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old, const Step *at)
{
    Rewrite out = rewrite_of(doc);
    for (const Member *member = doc->members; member < doc->members + doc->len; member++) {
        const Doc *value =
            decode(d, schema->items, member->value, old_member(old, member->key), &(Step){ at, member->key });
        if (!value)
            return NULL;
        rewrite_add(&out, member->key, value);
    }
    return rewrite_finish(&out);
}

static const Doc *prune(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old, const Step *at,
                        bool preserve);

/* `preserve` says that a custom list keeps its items' unknown fields. */
static const Doc *decode_items(Decoder *d, const Schema *items, const Doc *doc, const Doc *old,
                               const Step *at, bool preserve)
{
    const Doc **copy = NULL;
    for (size_t i = 0; i < doc->len; i++) {
        Step step = { at, .index = i };
        const Doc *item = preserve ? prune(d, items, doc->items[i], doc_at(old, i), &step, true)
                                   : decode(d, items, doc->items[i], doc_at(old, i), &step);
        if (!item)
            return NULL;
        if (!copy && item != doc->items[i])
            copy = memcpy(scratch_alloc(doc->len * sizeof(Doc *)), doc->items, doc->len * sizeof(Doc *));
        if (copy)
            copy[i] = item;
    }
    return copy ? doc_of_list((DocList){ copy, doc->len, doc->len }) : doc;
}

/* ---- Custom resources ---- */

static bool keeps_null(const Decoder *d, const Schema *parent, const Schema *schema, const Doc *old)
{
    if (schema->flags & SCHEMA_NULLABLE)
        return true;
    /* Defaulting fills an absent field, but must still see the key of a map. */
    if (schema->default_json)
        return schema == parent->items;
    /* Only an apply leaves one this late, and validation is to refuse it. */
    bool is_typed = schema->flags & SCHEMA_CUSTOM && schema->type != SCHEMA_ANY;
    return is_typed && (d->for_storage || old == &doc_null);
}

static const Doc *prune_members(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old,
                                const Step *at, bool preserve)
{
    Rewrite out = rewrite_of(doc);
    for (const Member *member = doc->members; member < doc->members + doc->len; member++) {
        Bytes name = { member->key->text, member->key->len };
        const Schema *inner = schema_member(schema, name);
        Step step = { at, member->key };
        const Doc *value = member->value;
        bool is_metadata = inner && inner->type == SCHEMA_STRUCT && !(inner->flags & SCHEMA_CUSTOM);
        if (inner && value->type == DOC_NULL && !is_metadata) {
            if (!keeps_null(d, schema, inner, old_member(old, member->key)))
                continue;
        } else if (inner || (schema && schema->type == SCHEMA_MAP && !preserve)) {
            value = decode(d, inner, value, old_member(old, member->key), &step);
        } else if (!preserve) {
            report_unknown(d, &step);
            continue;
        }
        if (!value)
            return NULL;
        rewrite_add(&out, member->key, value);
    }
    return rewrite_finish(&out);
}

/* A NULL schema declares nothing. */
static const Doc *prune(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old, const Step *at,
                        bool preserve)
{
    if (doc == old || (preserve && !schema))
        return doc;
    preserve = preserve || (schema && schema->flags & SCHEMA_PRESERVES_UNKNOWN);
    if (doc->type == DOC_OBJECT)
        return prune_members(d, schema, doc, old, at, preserve);
    if (doc->type == DOC_ARRAY)
        return decode_items(d, schema && schema->type != SCHEMA_MAP ? schema->items : NULL, doc, old, at,
                            preserve);
    return decode_double(doc);
}

/* ---- Any value ---- */

static const Doc *decode_text(Decoder *d, const Schema *schema, const Doc *doc, const Step *at)
{
    if (doc->type == DOC_ARRAY && schema->type == SCHEMA_BYTES)
        return decode_byte_array(d, doc, at);
    if (doc->type != DOC_STRING) {
        bool is_own_type = schema->type == SCHEMA_STRING || schema->type == SCHEMA_BYTES;
        return wrong_type(d, json_type(doc), is_own_type ? go_type(schema) : "string", at);
    }
    switch (schema->type) {
    case SCHEMA_BYTES:
        return decode_base64(d, doc);
    case SCHEMA_TIME:
    case SCHEMA_MICRO_TIME:
        return decode_time(d, doc, schema->type == SCHEMA_MICRO_TIME);
    case SCHEMA_DURATION:
        return decode_duration(d, doc);
    default:
        return doc;
    }
}

static const Doc *decode_union(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old,
                               const Step *at)
{
    const Schema *choice = union_choice(schema, doc)->schema;
    if (choice->type == SCHEMA_BOOL && doc->type != DOC_BOOL) {
        error_set(d->err, REASON_BAD_REQUEST, "boolean or JSON schema expected");
        return NULL;
    }
    /* Go takes anything else for neither alternative. */
    if (choice->type == SCHEMA_LIST && doc->type != DOC_ARRAY)
        return &doc_null;
    return decode(d, choice, doc, old, at);
}

static const Doc *decode(Decoder *d, const Schema *schema, const Doc *doc, const Doc *old, const Step *at)
{
    if (doc == old)
        return doc;
    if (!schema || schema->flags & SCHEMA_CUSTOM)
        return prune(d, schema, doc, old, at, false);
    if (doc->type == DOC_NULL)
        return schema_zero(schema);

    switch (schema->type) {
    case SCHEMA_ANY:
    case SCHEMA_RAW:
        return doc;
    case SCHEMA_BOOL:
        if (doc->type == DOC_BOOL)
            return doc;
        break;
    case SCHEMA_INT_OR_STRING:
        return doc->type == DOC_STRING ? doc : decode_integer(d, schema, doc, at);
    case SCHEMA_INT32:
    case SCHEMA_INT64:
        return decode_integer(d, schema, doc, at);
    case SCHEMA_DOUBLE:
        if (doc->type == DOC_INT || doc->type == DOC_FLOAT)
            return decode_double(doc);
        break;
    case SCHEMA_QUANTITY:
        return decode_quantity(d, doc);
    case SCHEMA_STRUCT:
    case SCHEMA_MAP:
        if (doc->type == DOC_OBJECT)
            return (schema->type == SCHEMA_MAP ? decode_map : decode_struct)(d, schema, doc, old, at);
        break;
    case SCHEMA_LIST:
        if (doc->type == DOC_ARRAY)
            return decode_items(d, schema->items, doc, old, at, false);
        break;
    case SCHEMA_UNION:
        return decode_union(d, schema, doc, old, at);
    default:
        return decode_text(d, schema, doc, at);
    }
    return wrong_type(d, json_type(doc), go_type(schema), at);
}

static int decode_root(Decoder *d, const Schema *schema, const Doc **doc, const Doc *old)
{
    const Doc *normal = decode(d, schema, *doc ? *doc : &doc_null, old, NULL);
    if (!normal)
        return -1;
    *doc = normal;
    return 0;
}

int schema_decode(const Schema *schema, const Doc **doc, const Doc *old, StrList *unknown, Error *err)
{
    return decode_root(&(Decoder){ .unknown = unknown, .err = err }, schema, doc, old);
}

int schema_normalize(const Schema *schema, const Doc **doc, const Doc *old, Error *err)
{
    return decode_root(&(Decoder){ .for_storage = true, .err = err }, schema, doc, old);
}
