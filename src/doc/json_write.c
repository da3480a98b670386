/* Writing JSON. Lists and watches spend most of their time here, so it writes straight into the buffer. */
#include "doc/json.h"
#include "doc/node.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

/* Lengthen `out` by `len` bytes, and return where they go. The final NUL is left to the caller. */
static inline char *extend(GString *out, size_t len)
{
    size_t start = out->len;
    if (start + len >= out->allocated_len)
        g_string_set_size(out, start + len);
    out->len = start + len;
    return out->str + start;
}

static inline void put(GString *out, const char *text, size_t len)
{
    memcpy(extend(out, len), text, len);
}

static inline void put_char(GString *out, char c)
{
    *extend(out, 1) = c;
}

/* Write the character that `text` starts with, which is not plain. Returns its length. */
static size_t put_special(GString *out, const char *text, size_t len)
{
    static const char plain[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
    const char *known = *text ? strchr(plain, *text) : NULL;
    if (known) {
        put(out, (char[]){ '\\', escaped[known - plain] }, 2);
    } else if ((unsigned char)*text < ' ') {
        g_string_append_printf(out, "\\u%04x", *text);
    } else if (g_unichar_validate(g_utf8_get_char_validated(text, (gssize)len))) {
        put(out, text, g_utf8_next_char(text) - text);
        return g_utf8_next_char(text) - text;
    } else {
        put(out, "\ufffd", 3);
    }
    return 1;
}

static void put_escaped(GString *out, Bytes text)
{
    put_char(out, '"');
    for (size_t i = 0; i < text.len;) {
        size_t span = text_plain_span(text.data + i, text.len - i);
        put(out, text.data + i, span);
        i += span;
        if (i < text.len)
            i += put_special(out, text.data + i, text.len - i);
    }
    put_char(out, '"');
}

static inline void put_string(GString *out, const Doc *string)
{
    if (!(string->flags & NODE_PLAIN)) {
        put_escaped(out, (Bytes){ string->text, string->len });
        return;
    }
    char *at = extend(out, string->len + 2);
    *at = '"';
    *(char *)mempcpy(at + 1, string->text, string->len) = '"';
}

static void put_int(GString *out, int64_t number)
{
    char digits[INT_DIGITS_MAX];
    Bytes text = int_digits(number, digits);
    put(out, text.data, text.len);
}

/* The fewest digits that read back the same, with an exponent only where Go would write one. */
static void put_float(GString *out, double number)
{
    char text[64];
    int precision = 0;
    if (!isfinite(number)) {
        put(out, "null", 4);
        return;
    }
    do
        snprintf(text, sizeof(text), "%.*e", precision, number);
    while (strtod(text, NULL) != number && ++precision < 17);
    char *exponent_at = strchr(text, 'e');
    int exponent = (int)strtol(exponent_at + 1, NULL, 10);
    if (exponent >= -6 && exponent < 21)
        snprintf(text, sizeof(text), "%.*f", MAX(precision - exponent, 0), number);
    else
        snprintf(exponent_at, 8, "e%+d", exponent);
    put(out, text, strlen(text));
}

static void put_value(GString *out, const Doc *doc);

static inline void put_child(GString *out, const Doc *doc)
{
    if (doc->type == DOC_STRING)
        put_string(out, doc);
    else
        put_value(out, doc);
}

static void put_value(GString *out, const Doc *doc)
{
    switch (doc_type(doc)) {
    case DOC_NULL:
        put(out, "null", 4);
        break;
    case DOC_BOOL:
        put(out, doc->integer ? "true" : "false", doc->integer ? 4 : 5);
        break;
    case DOC_INT:
        put_int(out, doc->integer);
        break;
    case DOC_FLOAT:
        put_float(out, doc->real);
        break;
    case DOC_STRING:
        put_string(out, doc);
        break;
    case DOC_ARRAY:
        put_char(out, '[');
        for (size_t i = 0; i < doc->len; i++) {
            if (i)
                put_char(out, ',');
            put_child(out, doc->items[i]);
        }
        put_char(out, ']');
        break;
    case DOC_OBJECT:
        put_char(out, '{');
        for (size_t i = 0; i < doc->len; i++) {
            if (i)
                put_char(out, ',');
            put_string(out, doc->members[i].key);
            put_char(out, ':');
            put_child(out, doc->members[i].value);
        }
        put_char(out, '}');
        break;
    }
}

void json_write(GString *out, const Doc *doc)
{
    put_value(out, doc);
    out->str[out->len] = '\0';
}

void json_write_string(GString *out, Bytes text)
{
    put_escaped(out, text);
    out->str[out->len] = '\0';
}

static void put_line_break(GString *out, size_t depth)
{
    put_char(out, '\n');
    memset(extend(out, 2 * depth), ' ', 2 * depth);
}

static void put_pretty(GString *out, const Doc *doc, size_t depth)
{
    if (doc_type(doc) < DOC_ARRAY || !doc->len) {
        put_value(out, doc);
        return;
    }
    bool object = doc->type == DOC_OBJECT;
    for (size_t i = 0; i < doc->len; i++) {
        put(out, i ? "," : object ? "{" : "[", 1);
        put_line_break(out, depth + 1);
        if (object) {
            put_string(out, doc->members[i].key);
            put(out, ": ", 2);
        }
        put_pretty(out, object ? doc->members[i].value : doc->items[i], depth + 1);
    }
    put_line_break(out, depth);
    put(out, object ? "}" : "]", 1);
}

void json_write_pretty(GString *out, const Doc *doc)
{
    put_pretty(out, doc, 0);
    out->str[out->len] = '\0';
}

const char *json_text(const Doc *doc)
{
    GString *out = scratch_buffer();
    json_write(out, doc);
    return out->str;
}

uint64_t doc_stable_hash(const Doc *doc)
{
    g_autoptr(GString) text = g_string_sized_new(2 * KIB);
    json_write(text, doc);
    return XXH3_64bits(text->str, text->len);
}
