/* Reading documents as values, and what all values can do: be looked into, compared and joined. */
#include "cel/format.h"
#include "cel/library.h"

#include <math.h>

#define WORK_PER_VISIT 16

Value value_error(const char *format, ...)
{
    return value_text(T_ERROR, bytes_of(STR_FORMAT_ARGS(format)));
}

Value value_some(Value value)
{
    if (value.tag == T_ERROR)
        return value;
    Value *box = scratch_alloc(sizeof(Value));
    *box = value;
    return (Value){ .tag = T_OPTIONAL, .len = 1, .items = box };
}

static Value value_of_string(const Doc *doc, const CelType *type)
{
    Duration duration;
    Bytes bytes;
    Value time;
    switch (type ? type->tag : T_STRING) {
    case T_DURATION:
        if (!format_parse_duration(doc->text, &duration))
            return value_error("Invalid duration %s: unable to parse %s as duration", doc->text, doc->text);
        return value_integer(T_DURATION, duration);
    case T_TIMESTAMP:
        time = cel_parse_timestamp(doc_is(type->openapi, "format", "date") ? str_cat(doc->text, "T00:00:00Z")
                                                                           : doc->text);
        if (time.tag == T_ERROR)
            return value_error("Invalid %s formatted string %s", doc_str(type->openapi, "format"), doc->text);
        return time;
    case T_BYTES:
        if (!base64_decode(doc->text, &bytes))
            return value_error("Invalid byte formatted string %s: illegal base64 data", doc->text);
        return value_text(T_BYTES, bytes);
    default:
        return value_text(T_STRING, doc_bytes(doc, ""));
    }
}

static Value read_doc(const Doc *doc, const CelType *type)
{
    Tag wanted = type ? type->tag : T_DYN;
    switch (doc_type(doc)) {
    case DOC_BOOL:
        return value_bool(doc->integer);
    case DOC_INT:
        return wanted == T_DOUBLE ? value_double((double)doc->integer) : value_int(doc->integer);
    case DOC_FLOAT:
        /* JSON does not tell 1.0 from 1. */
        if (wanted == T_INT && doc->real == trunc(doc->real) && fabs(doc->real) < 0x1p63)
            return value_int((int64_t)doc->real);
        return value_double(doc->real);
    case DOC_STRING:
        return value_of_string(doc, type);
    case DOC_ARRAY:
        return (Value){ T_LIST, true, doc->len, .doc = doc, type };
    case DOC_OBJECT:
        return (Value){ wanted == T_OBJECT ? T_OBJECT : T_MAP, true, doc->len, .doc = doc, type };
    default:
        return (Value){ .tag = T_NULL };
    }
}

Value value_of_doc(const Doc *doc, const CelType *type)
{
    Value value = read_doc(doc, type);
    if (!type || value.tag == type->tag || type->tag == T_DYN || value.tag == T_ERROR)
        return value;
    if (value.tag != T_NULL)
        return value_error("invalid data, expected %s, got %s", tag_name(type->tag), tag_name(value.tag));
    if (!doc_bool(type->openapi, "nullable"))
        return value_error("invalid data, got null for schema with nullable=false");
    return value;
}

uint64_t value_size(Value value)
{
    uint64_t characters = 0;
    switch (value.tag) {
    case T_STRING:
        for (size_t i = 0; i < value.len; i++)
            characters += (value.text[i] & 0xc0) != 0x80;
        return characters;
    case T_BYTES:
    case T_LIST:
    case T_MAP:
    case T_OBJECT:
        return value.len;
    case T_OPTIONAL:
        return value.len ? value_size(*value.items) : 1;
    default:
        return 1;
    }
}

/* ---- Lists and maps ---- */

void value_list_add(Run *run, ValueList *list, Value item)
{
    /* Lists double, and scratch memory keeps what they outgrow. */
    if (!run_afford(run, 2 * sizeof(Value)))
        return;
    list->items = scratch_reserve(list->items, list->len, &list->cap, sizeof(Value));
    list->items[list->len++] = item;
}

Value value_of_list(ValueList list)
{
    return (Value){ .tag = T_LIST, .len = (uint32_t)list.len, .items = list.items };
}

Value value_of_pairs(ValueList pairs)
{
    return (Value){ .tag = T_MAP, .len = (uint32_t)(pairs.len / 2), .items = pairs.items };
}

Value value_item(Value container, size_t index)
{
    if (!container.in_doc)
        return container.items[container.tag == T_LIST ? index : 2 * index + 1];
    const CelType *type = container.type ? container.type->item : NULL;
    if (container.tag == T_LIST)
        return value_of_doc(container.doc->items[index], type);

    const Member *member = &container.doc->members[index];
    const CelField *field = container.tag == T_OBJECT ? type_field(container.type, member->key->text) : NULL;
    return value_of_doc(member->value, field && member->value->type != DOC_NULL ? field->type : type);
}

Value value_key(Value container, size_t index)
{
    if (container.tag == T_LIST)
        return value_int((int64_t)index);
    return container.in_doc ? value_of_doc(container.doc->members[index].key, NULL)
                            : container.items[2 * index];
}

bool value_find_field(Value object, const CelField *field, Value *ret)
{
    const Doc *member = field ? doc_member(object.doc, field->name) : NULL;
    if (doc_type(member) == DOC_NULL)
        return false;
    *ret = value_of_doc(member, field->type);
    return true;
}

bool value_find(Run *run, Value map, Value key, Value *ret)
{
    if (!map.in_doc) {
        for (size_t i = 0; i < map.len; i++)
            if (value_equal(run, map.items[2 * i], key)) {
                *ret = map.items[2 * i + 1];
                return true;
            }
        return false;
    }
    if (key.tag != T_STRING)
        return false;
    if (map.tag == T_OBJECT)
        return value_find_field(map, type_field_escaped(map.type, value_str(key)), ret);
    const Doc *member = doc_member_n(map.doc, key.text, key.len);
    if (member)
        *ret = value_of_doc(member, map.type ? map.type->item : NULL);
    return member;
}

int64_t value_position(Run *run, Value list, Value item)
{
    for (size_t i = 0; i < list.len && !run_exhausted(run); i++)
        if (value_equal(run, value_item(list, i), item))
            return (int64_t)i;
    return -1;
}

static bool is_unordered(Value list)
{
    return list.type && str_in(doc_str(list.type->openapi, "x-kubernetes-list-type"), "set", "map");
}

/* Are these the same entry of a set or a keyed list of this type? */
static bool same_entry(Run *run, const CelType *type, Value a, Value b)
{
    DocList keys = doc_items(type->openapi, "x-kubernetes-list-map-keys");
    if (!keys.len || !a.in_doc || !b.in_doc)
        return value_equal(run, a, b);
    run->work += WORK_PER_VISIT * keys.len;
    FOR_EACH (key, keys)
        if (!doc_equal(doc_member(a.doc, key->text), doc_member(b.doc, key->text)))
            return false;
    return true;
}

Value value_concat(Run *run, Value a, Value b)
{
    ValueList out = { 0 };
    bool unordered = is_unordered(a);
    for (size_t i = 0; i < a.len; i++)
        value_list_add(run, &out, value_item(a, i));
    for (size_t i = 0; i < b.len && !run_exhausted(run); i++) {
        Value item = value_item(b, i);
        size_t place = unordered ? 0 : out.len;
        while (place < out.len && !same_entry(run, a.type, out.items[place], item))
            place++;
        if (place < out.len)
            out.items[place] = item;
        else
            value_list_add(run, &out, item);
    }
    Value result = value_of_list(out);
    result.type = unordered ? a.type : NULL;
    return result;
}

/* ---- Comparing ---- */

static bool is_number(Value value)
{
    return value.tag >= T_INT && value.tag <= T_DOUBLE;
}

static double as_double(Value number)
{
    return number.tag == T_DOUBLE ? number.real
           : number.tag == T_INT  ? (double)number.integer
                                  : (double)number.natural;
}

static __int128 as_wide(Value number)
{
    return number.tag == T_UINT ? (__int128)number.natural : (__int128)number.integer;
}

#define ORDER(a, b) value_int(((a) > (b)) - ((a) < (b)))

Value value_compare(Value a, Value b)
{
    if (is_number(a) && is_number(b)) {
        if (a.tag != T_DOUBLE && b.tag != T_DOUBLE)
            return ORDER(as_wide(a), as_wide(b));
        if (isunordered(as_double(a), as_double(b)))
            return value_text(T_ERROR, bytes_of("NaN values cannot be ordered"));
        return ORDER(as_double(a), as_double(b));
    }
    int order;
    switch (a.tag == b.tag ? a.tag : T_ERROR) {
    case T_BOOL:
    case T_DURATION:
    case T_TIMESTAMP:
        return a.integer != b.integer ? ORDER(a.integer, b.integer) : ORDER(a.len, b.len);
    case T_STRING:
    case T_BYTES:
    case T_TYPE:
        order = memcmp(a.text, b.text, MIN(a.len, b.len));
        return order ? value_int(order) : ORDER(a.len, b.len);
    default:
        return VALUE_NO_OVERLOAD;
    }
}

static bool lists_equal(Run *run, Value a, Value b)
{
    bool unordered = is_unordered(a);
    for (size_t i = 0; i < a.len; i++) {
        Value item = value_item(a, i);
        if (!value_equal(run, item, value_item(b, i)) && (!unordered || value_position(run, b, item) < 0))
            return false;
    }
    return true;
}

static bool maps_equal(Run *run, Value a, Value b)
{
    for (size_t i = 0; i < a.len; i++) {
        Value other;
        if (a.in_doc && b.in_doc) { /* their members are in the same order */
            if (!doc_equal(a.doc->members[i].key, b.doc->members[i].key))
                return false;
            other = value_item(b, i);
        } else if (!value_find(run, b, value_key(a, i), &other)) {
            return false;
        }
        if (!value_equal(run, value_item(a, i), other))
            return false;
    }
    return true;
}

bool value_equal(Run *run, Value a, Value b)
{
    run->work += WORK_PER_VISIT + (a.tag == T_STRING || a.tag == T_BYTES ? MIN(a.len, b.len) / 16 : 0);
    if (run_exhausted(run))
        return false;
    if (a.in_doc && b.in_doc && a.doc == b.doc)
        return true;
    if ((a.tag == T_MAP || a.tag == T_OBJECT) && (b.tag == T_MAP || b.tag == T_OBJECT))
        return a.len == b.len && maps_equal(run, a, b);
    if (a.tag != b.tag && !(is_number(a) && is_number(b)))
        return false;
    if (a.tag == T_LIST)
        return a.len == b.len && lists_equal(run, a, b);
    if (a.tag == T_OPTIONAL)
        return a.len == b.len && (!a.len || value_equal(run, *a.items, *b.items));
    if (a.tag > T_OPTIONAL)
        return cel_library_equal(a, b);
    Value order = value_compare(a, b);
    return a.tag == T_NULL || (order.tag == T_INT && order.integer == 0);
}
