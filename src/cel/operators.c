/* Operators, and conversions between the basic types. */
#include "cel/format.h"
#include "cel/library.h"

#include <math.h>

enum {
    BELOW = 1,
    SAME = 2,
    ABOVE = 4,
};

static Value integer_result(Tag tag, __int128 number)
{
    if (tag == T_UINT && (number < 0 || number > UINT64_MAX))
        return value_error("unsigned integer overflow");
    if (tag != T_UINT && (number < INT64_MIN || number > INT64_MAX))
        return value_error("integer overflow");
    return (Value){ .tag = tag, .natural = (uint64_t)number };
}

/* Durations and timestamps are counts of nanoseconds. */
static __int128 wide(Value value)
{
    if (value.tag == T_TIMESTAMP)
        return (__int128)value.integer * SECOND + value.len;
    return value.tag == T_UINT ? (__int128)value.natural : (__int128)value.integer;
}

/* The variant is the operator's character. */
Value cel_arithmetic(const Invocation *call)
{
    Value left = call->args[0], right = call->args[1];
    int op = call->variant;
    if (left.tag == T_DOUBLE) {
        double x = left.real, y = right.real;
        return value_double(op == '+' ? x + y : op == '-' ? x - y : op == '*' ? x * y : x / y);
    }
    __int128 a = wide(left), b = wide(right), result;
    if ((op == '/' || op == '%') && b == 0)
        return value_error("%s by zero", op == '/' ? "division" : "modulus");
    if (op == '*' && __builtin_mul_overflow(a, b, &result))
        return integer_result(left.tag, (__int128)UINT64_MAX + 1);
    if (op == '%' && a == INT64_MIN && b == -1)
        return integer_result(T_INT, -a);
    result = op == '+' ? a + b : op == '-' ? a - b : op == '*' ? a * b : op == '/' ? a / b : a % b;
    if ((left.tag == T_TIMESTAMP) != (right.tag == T_TIMESTAMP))
        return cel_timestamp((int64_t)(result / SECOND), (int64_t)(result % SECOND));
    return integer_result(left.tag == T_TIMESTAMP ? T_DURATION : left.tag, result);
}

static Value negate(const Invocation *call)
{
    Value value = call->args[0];
    if (value.tag == T_BOOL)
        return value_bool(!value.integer);
    return value.tag == T_DOUBLE ? value_double(-value.real) : integer_result(T_INT, -wide(value));
}

static Value concat_text(const Invocation *call)
{
    Value a = call->args[0], b = call->args[1];
    size_t len = (size_t)a.len + b.len;
    if (!run_afford(call->run, len))
        return VALUE_EXHAUSTED;
    char *text = scratch_alloc(len);
    memcpy(mempcpy(text, a.text, a.len), b.text, b.len);
    return value_text(a.tag, (Bytes){ text, len });
}

static Value concat_lists(const Invocation *call)
{
    return value_concat(call->run, call->args[0], call->args[1]);
}

static Value equals(const Invocation *call)
{
    return value_bool(value_equal(call->run, call->args[0], call->args[1]) == call->variant);
}

static Value relation(const Invocation *call)
{
    Value order = value_compare(call->args[0], call->args[1]);
    if (order.tag == T_ERROR)
        return order;
    return value_bool(call->variant & (order.integer < 0 ? BELOW : order.integer ? ABOVE : SAME));
}

static Value is_in(const Invocation *call)
{
    Value item = call->args[0], container = call->args[1];
    if (container.tag == T_LIST)
        return value_bool(value_position(call->run, container, item) >= 0);
    return value_bool(value_find(call->run, container, item, &item));
}

static Value size(const Invocation *call)
{
    return value_int((int64_t)value_size(call->args[0]));
}

/* clang-format off */
#define ARITHMETIC(name, op)                                                                          \
    { name, "(int, int) int", cel_arithmetic, .variant = op },                                        \
    { name, "(uint, uint) uint", cel_arithmetic, .variant = op },                                     \
    { name, "(double, double) double", cel_arithmetic, .variant = op }
#define ORDERING(name, outcomes, a, b, price) { name, "(" a ", " b ") bool", relation, price, outcomes }
#define RELATION(name, outcomes)                                                                      \
    ORDERING(name, outcomes, "int", "int", PRICE_UNIT),                                               \
    ORDERING(name, outcomes, "int", "double", PRICE_UNIT),                                            \
    ORDERING(name, outcomes, "int", "uint", PRICE_UNIT),                                              \
    ORDERING(name, outcomes, "double", "double", PRICE_UNIT),                                         \
    ORDERING(name, outcomes, "double", "int", PRICE_UNIT),                                            \
    ORDERING(name, outcomes, "double", "uint", PRICE_UNIT),                                           \
    ORDERING(name, outcomes, "uint", "uint", PRICE_UNIT),                                             \
    ORDERING(name, outcomes, "uint", "int", PRICE_UNIT),                                              \
    ORDERING(name, outcomes, "uint", "double", PRICE_UNIT),                                           \
    ORDERING(name, outcomes, "bool", "bool", PRICE_UNIT),                                             \
    ORDERING(name, outcomes, "Timestamp", "Timestamp", PRICE_UNIT),                                   \
    ORDERING(name, outcomes, "Duration", "Duration", PRICE_UNIT),                                     \
    ORDERING(name, outcomes, "string", "string", PRICE_COMPARE),                                      \
    ORDERING(name, outcomes, "bytes", "bytes", PRICE_COMPARE)
/* clang-format on */

const Overload cel_operators[] = {
    { "_==_", "(A, A) bool", equals, PRICE_COMPARE, true },
    { "_!=_", "(A, A) bool", equals, PRICE_COMPARE, false },
    { "!_", "(bool) bool", negate },
    { "-_", "(int) int", negate },
    { "-_", "(double) double", negate },
    ARITHMETIC("_+_", '+'),
    { "_+_", "(Duration, Duration) Duration", cel_arithmetic, .variant = '+' },
    { "_+_", "(Timestamp, Duration) Timestamp", cel_arithmetic, .variant = '+' },
    { "_+_", "(Duration, Timestamp) Timestamp", cel_arithmetic, .variant = '+' },
    { "_+_", "(string, string) string", concat_text, PRICE_CONCAT },
    { "_+_", "(bytes, bytes) bytes", concat_text, PRICE_CONCAT },
    { "_+_", "(list(A), list(A)) list(A)", concat_lists, PRICE_APPEND },
    ARITHMETIC("_-_", '-'),
    { "_-_", "(Duration, Duration) Duration", cel_arithmetic, .variant = '-' },
    { "_-_", "(Timestamp, Duration) Timestamp", cel_arithmetic, .variant = '-' },
    { "_-_", "(Timestamp, Timestamp) Duration", cel_arithmetic, .variant = '-' },
    ARITHMETIC("_*_", '*'),
    ARITHMETIC("_/_", '/'),
    { "_%_", "(int, int) int", cel_arithmetic, .variant = '%' },
    { "_%_", "(uint, uint) uint", cel_arithmetic, .variant = '%' },
    RELATION("_<_", BELOW),
    RELATION("_<=_", BELOW | SAME),
    RELATION("_>_", ABOVE),
    RELATION("_>=_", ABOVE | SAME),
    { "_[_]", "(list(A), int) A", cel_index, PRICE_INDEX },
    { "_[_]", "(map(A, B), A) B", cel_index, PRICE_INDEX },
    { "_[_]", "(optional(list(A)), int) optional(A)", cel_index, PRICE_INDEX },
    { "_[_]", "(optional(map(A, B)), A) optional(B)", cel_index, PRICE_INDEX },
    { "_[?_]", "(list(A), int) optional(A)", cel_index, PRICE_INDEX, true },
    { "_[?_]", "(map(A, B), A) optional(B)", cel_index, PRICE_INDEX, true },
    { "_[?_]", "(optional(list(A)), int) optional(A)", cel_index, PRICE_INDEX, true },
    { "_[?_]", "(optional(map(A, B)), A) optional(B)", cel_index, PRICE_INDEX, true },
    { "@in", "(A, list(A)) bool", is_in, PRICE_MEMBER },
    { "@in", "(A, map(A, B)) bool", is_in },
    { "size", "(string) int", size },
    { "size", "(bytes) int", size },
    { "size", "(list) int", size },
    { "size", "(map) int", size },
    { "size", "string.() int", size },
    { "size", "bytes.() int", size },
    { "size", "list.() int", size },
    { "size", "map.() int", size },
    { 0 },
};

/* ---- Conversions ---- */

const char *value_spelling(Value value)
{
    switch (value.tag) {
    case T_BOOL:
        return value.integer ? "true" : "false";
    case T_INT:
        return str_from_int(value.integer);
    case T_UINT:
        return strf("%" PRIu64, value.natural);
    case T_DOUBLE:
        return format_float(value.real);
    case T_STRING:
    case T_BYTES:
    case T_TYPE:
        return value_str(value);
    case T_DURATION:
        return strf("%s%" PRId64 "%ss", value.integer < 0 ? "-" : "", imaxabs(value.integer / SECOND),
                    cel_fraction(imaxabs(value.integer % SECOND)));
    case T_TIMESTAMP:
        return cel_format_timestamp(value);
    case T_IP:
    case T_CIDR:
        return cel_network_spelling(value);
    default:
        return NULL;
    }
}

Value cel_same(const Invocation *call)
{
    return call->args[call->count - 1];
}

static Value cannot_convert(Tag to)
{
    return value_error("type conversion error from 'string' to '%s'", tag_name(to));
}

/* The variant is T_INT or T_UINT. */
static Value to_integer(const Invocation *call)
{
    Value from = call->args[0], result = { .tag = (uint8_t)call->variant };
    if (from.tag == T_STRING) {
        const char *text = value_str(from);
        bool valid = result.tag == T_INT
                         ? g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &result.integer, NULL)
                         : g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, &result.natural, NULL);
        return valid ? result : cannot_convert(result.tag);
    }
    if (from.tag != T_DOUBLE)
        return integer_result(result.tag, from.tag == T_TIMESTAMP ? from.integer : wide(from));
    bool within = from.real < 0x1p65 && (result.tag == T_INT ? from.real > -0x1p63 : from.real >= 0);
    return integer_result(result.tag, within ? (__int128)from.real : (__int128)UINT64_MAX + 1);
}

static Value to_double(const Invocation *call)
{
    if (call->args[0].tag != T_STRING)
        return value_double((double)wide(call->args[0]));
    const char *text = value_str(call->args[0]);
    char *end;
    double number = g_ascii_strtod(text, &end);
    if (end == text || *end || g_ascii_isspace(*text) || (errno == ERANGE && isinf(number)))
        return cannot_convert(T_DOUBLE);
    return value_double(number);
}

static Value to_bool(const Invocation *call)
{
    const char *text = value_str(call->args[0]);
    bool truth = str_in(text, "1", "t", "T", "true", "True", "TRUE");
    return truth || str_in(text, "0", "f", "F", "false", "False", "FALSE") ? value_bool(truth)
                                                                           : cannot_convert(T_BOOL);
}

static Value to_string(const Invocation *call)
{
    Value from = call->args[0];
    if (from.tag != T_BYTES)
        return value_string(value_spelling(from));
    const char *at = from.text, *end = from.text + from.len;
    while (!g_utf8_validate_len(at, (size_t)(end - at), &at)) /* it also stops at a NUL */
        if (*at++)
            return value_error("invalid UTF-8 in bytes, cannot convert to string");
    return value_text(T_STRING, value_bytes(from));
}

static Value to_bytes(const Invocation *call)
{
    return value_text(T_BYTES, value_bytes(call->args[0]));
}

static Value to_type(const Invocation *call)
{
    Tag tag = call->args[0].tag;
    return value_text(T_TYPE, bytes_of(tag_name(tag == T_OBJECT ? T_MAP : tag)));
}

const Overload cel_conversions[] = {
    { "dyn", "(A) dyn", cel_same, PRICE_SAME },
    { "type", "(A) type(A)", to_type },
    { "bool", "(bool) bool", cel_same },
    { "bool", "(string) bool", to_bool },
    { "bytes", "(bytes) bytes", cel_same },
    { "bytes", "(string) bytes", to_bytes, PRICE_ENCODE },
    { "double", "(double) double", cel_same },
    { "double", "(int) double", to_double },
    { "double", "(uint) double", to_double },
    { "double", "(string) double", to_double },
    { "int", "(int) int", cel_same },
    { "int", "(uint) int", to_integer, .variant = T_INT },
    { "int", "(double) int", to_integer, .variant = T_INT },
    { "int", "(string) int", to_integer, .variant = T_INT },
    { "int", "(Duration) int", to_integer, .variant = T_INT },
    { "int", "(Timestamp) int", to_integer, .variant = T_INT },
    { "uint", "(uint) uint", cel_same },
    { "uint", "(int) uint", to_integer, .variant = T_UINT },
    { "uint", "(double) uint", to_integer, .variant = T_UINT },
    { "uint", "(string) uint", to_integer, .variant = T_UINT },
    { "string", "(string) string", cel_same },
    { "string", "(bool) string", to_string },
    { "string", "(int) string", to_string },
    { "string", "(uint) string", to_string },
    { "string", "(double) string", to_string },
    { "string", "(bytes) string", to_string, PRICE_REWRITE },
    { "string", "(Duration) string", to_string },
    { "string", "(Timestamp) string", to_string },
    { "string", "(IP) string", to_string },
    { "string", "(CIDR) string", to_string },
    { 0 },
};
