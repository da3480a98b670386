/* 'text %s'.format([values]). The writers return NULL, or what is wrong. */
#include "cel/library.h"

#include <math.h>

#define MAX_PRECISION 1000

static const char *write_nested(Run *run, GString *out, Value value);

static const char *write_list(Run *run, GString *out, Value list)
{
    const char *fault = NULL;
    g_string_append_c(out, '[');
    for (size_t i = 0; i < list.len && !fault; i++)
        fault = write_nested(run, g_string_append(out, i ? ", " : ""), value_item(list, i));
    g_string_append_c(out, ']');
    return fault;
}

static const char *write_map(Run *run, GString *out, Value map)
{
    StrList entries = { 0 };
    for (size_t i = 0; i < map.len; i++) {
        g_autoptr(GString) entry = g_string_new(NULL);
        const char *fault = write_nested(run, entry, value_key(map, i));
        if (fault || (fault = write_nested(run, g_string_append_c(entry, ':'), value_item(map, i))))
            return fault;
        run_afford(run, entry->len);
        str_list_add(&entries, str_copy(entry->str));
    }
    g_string_append_printf(out, "{%s}", str_join(str_list_sorted(entries), ", "));
    return NULL;
}

static const char *write_string(Run *run, GString *out, Value value)
{
    if (!run_afford(run, 16 + (uint64_t)(value.tag == T_TIMESTAMP ? 0 : value.len)))
        return VALUE_EXHAUSTED.text;
    if (value.tag == T_LIST)
        return write_list(run, out, value);
    if (value.tag == T_MAP)
        return write_map(run, out, value);
    const char *text = value.tag == T_NULL ? "null" : value.tag < T_OBJECT ? value_spelling(value) : NULL;
    if (!text)
        return strf(
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, "
            "durations, and timestamps, was given %s",
            tag_name(value.tag));
    g_string_append(out, text);
    return NULL;
}

/* Inside a list or a map, a value is written as an expression would spell it. */
static const char *write_nested(Run *run, GString *out, Value value)
{
    const char *before = value.tag == T_BYTES       ? "b"
                         : value.tag == T_TIMESTAMP ? "timestamp("
                         : value.tag == T_DURATION  ? "duration("
                                                    : "";
    if (value.tag == T_DOUBLE && isfinite(value.real))
        value = value_string(strf("%.6f", value.real));
    else if (*before || value.tag == T_STRING || value.tag == T_DOUBLE)
        value =
            value_string(str_cat(before, str_quote(value_spelling(value)), strchr(before, '(') ? ")" : ""));
    return write_string(run, out, value);
}

static void write_integer(GString *out, Value value, char verb)
{
    unsigned base = verb == 'b' ? 2 : verb == 'o' ? 8 : verb == 'd' ? 10 : 16;
    bool negative = value.tag == T_INT && value.integer < 0;
    uint64_t rest = negative ? -value.natural : value.natural;
    g_string_append(out, negative ? "-" : "");
    gssize start = (gssize)out->len;
    do
        g_string_insert_c(out, start, (verb == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[rest % base]);
    while ((rest /= base));
}

/* Kubernetes formats these for the en-US locale. */
static void write_double(GString *out, double number, char verb, int precision)
{
    static const char *const raised[] = { "⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹" };
    if (!isfinite(number)) {
        g_string_append(out, isnan(number) ? "NaN" : number < 0 ? "-∞" : "∞");
    } else if (verb == 'f') {
        gssize first = (gssize)out->len + (signbit(number) != 0);
        g_string_append_printf(out, "%.*f", precision, number);
        for (gssize at = first + (gssize)strcspn(out->str + first, ".") - 3; at > first; at -= 3)
            g_string_insert_c(out, at, ',');
    } else {
        const char *mantissa, *exponent;
        str_cut(strf("%.*e", precision, number), "e", &mantissa, &exponent);
        g_string_append_printf(out, "%s×10%s", mantissa, *exponent == '-' ? "⁻" : "");
        while (*++exponent)
            g_string_append(out, raised[*exponent - '0']);
    }
}

static const char *write_clause(Run *run, GString *out, Value value, char verb, int precision)
{
    bool integer = value.tag == T_INT || value.tag == T_UINT,
         text = value.tag == T_STRING || value.tag == T_BYTES;
    const char *given = tag_name(value.tag);
    if (verb == 's')
        return write_string(run, out, value);
    if (verb == 'f' || verb == 'e') {
        if (value.tag == T_STRING && str_in(value_str(value), "NaN", "Infinity", "-Infinity"))
            value = value_double(g_ascii_strtod(value_str(value), NULL));
        if (value.tag != T_DOUBLE)
            return strf("%s clause can only be used on doubles, was given %s",
                        verb == 'f' ? "fixed-point" : "scientific", given);
        write_double(out, value.real, verb, precision);
    } else if (integer || (verb == 'b' && value.tag == T_BOOL)) {
        write_integer(out, value, verb);
    } else if (text && g_ascii_tolower(verb) == 'x') {
        for (size_t i = 0; i < value.len; i++)
            g_string_append_printf(out, verb == 'x' ? "%02x" : "%02X", (unsigned char)value.text[i]);
    } else {
        return strf("%s, was given %s",
                    verb == 'd'   ? "decimal clause can only be used on integers"
                    : verb == 'o' ? "octal clause can only be used on integers"
                    : verb == 'b' ? "only integers and bools can be formatted as binary"
                                  : "only integers, byte buffers, and strings can be formatted as hex",
                    given);
    }
    return NULL;
}

Value cel_format_string(const Invocation *call)
{
    GString *out = scratch_buffer();
    Value values = call->args[1];
    size_t next = 0;
    for (const char *at = value_str(call->args[0]); *at; at++) {
        if (*at != '%' || *++at == '%') {
            g_string_append_c(out, *at);
            continue;
        }
        if (next >= values.len)
            return value_error("index %zu out of range", next);
        if (!*at)
            return value_error("unexpected end of string");
        uint64_t precision = *at == '.' ? g_ascii_strtoull(at + 1, (char **)&at, 10) : 6;
        if (!*at || !strchr("sdfebxXo", *at))
            return value_error("could not parse formatting clause: unrecognized formatting clause \"%.1s\"",
                               at);
        size_t before = out->len;
        const char *fault =
            write_clause(call->run, out, value_item(values, next++), *at, (int)MIN(precision, MAX_PRECISION));
        if (fault || !run_afford(call->run, out->len - before))
            return value_error("error during formatting: %s", fault ? fault : VALUE_EXHAUSTED.text);
    }
    return value_text(T_STRING, bytes_in(out));
}
