/* Values at run time. Lists, maps and objects that come from a document stay in it, with the type that says
 * how to read its members; only what an expression builds is allocated, in scratch memory. */
#pragma once

#include "cel/type.h"

typedef struct Value Value;

struct Value {
    uint8_t tag;
    bool in_doc;
    uint32_t len; /* bytes, items or entries; a timestamp's nanoseconds */
    union {
        int64_t integer; /* also a boolean, a Duration, and a timestamp's seconds */
        uint64_t natural;
        double real;
        const char *text;   /* a string or bytes (perhaps with no NUL), an error, a type's name */
        const Value *items; /* a map has key, value, key, value; an optional has one or none */
        const Doc *doc;
        const void *data; /* a library's own */
    };
    const CelType *type; /* of `doc`; NULL reads it as plain JSON */
};

/* One evaluation. `cost` is Kubernetes' measure; `work` bounds the time and memory that it overlooks. */
typedef struct {
    uint64_t cost, work;
    int depth;
    Value *slots;
    CelReview *review;
} Run;

#define CEL_WORK_LIMIT 400000000
#define CEL_WORK_PER_BYTE 8 /* of memory, which makes at most 50 MB */

static inline bool run_exhausted(const Run *run)
{
    return run->cost > CEL_CALL_LIMIT || run->work > CEL_WORK_LIMIT;
}

/* Count `bytes` of memory. False if that is too much; the evaluation will then end. */
static inline bool run_afford(Run *run, uint64_t bytes)
{
    run->work += MIN(bytes, CEL_WORK_LIMIT) * CEL_WORK_PER_BYTE;
    return !run_exhausted(run);
}

static inline Value value_integer(Tag tag, int64_t number)
{
    return (Value){ .tag = tag, .integer = number };
}

static inline Value value_bool(bool truth)
{
    return value_integer(T_BOOL, truth);
}

static inline Value value_int(int64_t number)
{
    return value_integer(T_INT, number);
}

static inline Value value_double(double number)
{
    return (Value){ .tag = T_DOUBLE, .real = number };
}

static inline Value value_text(Tag tag, Bytes text)
{
    return (Value){ .tag = tag, .len = (uint32_t)text.len, .text = text.data };
}

static inline Value value_string(const char *text)
{
    return value_text(T_STRING, bytes_of(text));
}

static inline Value value_data(Tag tag, const void *data)
{
    return (Value){ .tag = tag, .data = data };
}

static inline Bytes value_bytes(Value value)
{
    return (Bytes){ value.text, value.len };
}

/* A string's text, followed by a NUL. */
static inline const char *value_str(Value value)
{
    return str_copy_n(value.text, value.len);
}

#define VALUE_NONE ((Value){ .tag = T_OPTIONAL })
#define VALUE_NO_OVERLOAD value_text(T_ERROR, bytes_of("no such overload"))
#define VALUE_EXHAUSTED value_text(T_ERROR, bytes_of("operation cancelled: actual cost limit exceeded"))

Value value_error(const char *format, ...) PRINTF(1, 2);
/* An optional that has `value`; an error stays an error. */
Value value_some(Value value);
Value value_of_doc(const Doc *doc, const CelType *type);
/* A scalar as string() gives it; NULL for other values. */
const char *value_spelling(Value value);
/* Characters, bytes, items or entries; 1 for what has none. */
uint64_t value_size(Value value);

/* A list or map being built. Zeroed, it is empty. */
typedef struct {
    Value *items;
    size_t len, cap;
} ValueList;

void value_list_add(Run *run, ValueList *list, Value item);
Value value_of_list(ValueList list);
Value value_of_pairs(ValueList pairs);

/* By position in a list, a map or an object. A list's keys are its indexes. */
Value value_item(Value container, size_t index);
Value value_key(Value container, size_t index);
/* Look up a key of a map or a field of an object. */
bool value_find(Run *run, Value map, Value key, Value *ret);
bool value_find_field(Value object, const CelField *field, Value *ret);
/* The first position of `item` in `list`, or -1. */
int64_t value_position(Run *run, Value list, Value item);
/* a + b; sets are united, and keyed lists merged. */
Value value_concat(Run *run, Value a, Value b);

bool value_equal(Run *run, Value a, Value b);
/* An integer below, at or above 0; or an error if they have no order. */
Value value_compare(Value a, Value b);
