#include "base/str.h"

#include "base/scratch.h"

#include <stdio.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

bool str_starts(const char *text, const char *prefix)
{
    return str_after(text, prefix) != NULL;
}

bool str_ends(const char *text, const char *suffix)
{
    return g_str_has_suffix(text ? text : "", suffix);
}

const char *str_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    text = text ? text : "";
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool str_among(const char *text, const char *const *choices)
{
    for (; choices && *choices; choices++)
        if (str_eq(text, *choices))
            return true;
    return false;
}

char *strfv(const char *format, va_list args)
{
    char small[256];
    va_list again;
    va_copy(again, args);
    int len = vsnprintf(small, sizeof(small), format, again);
    va_end(again);
    g_assert(len >= 0);
    if ((size_t)len < sizeof(small))
        return str_copy_n(small, len);
    char *text = scratch_alloc((size_t)len + 1);
    vsnprintf(text, (size_t)len + 1, format, args);
    return text;
}

char *strf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = strfv(format, args);
    va_end(args);
    return text;
}

char *str_copy(const char *text)
{
    return text ? str_copy_n(text, strlen(text)) : NULL;
}

char *str_copy_n(const char *text, size_t len)
{
    char *copy = scratch_alloc(len + 1);
    if (len)
        memcpy(copy, text, len);
    copy[len] = '\0';
    return copy;
}

char *str_concat(const char *const *parts)
{
    return str_join(str_list_of(parts), "");
}

char *str_trim(const char *text)
{
    return g_strstrip(str_copy(text));
}

char *str_lower(const char *text)
{
    char *lower = str_copy(text);
    for (char *c = lower; *c; c++)
        *c = g_ascii_tolower(*c);
    return lower;
}

bool str_cut(const char *text, const char *separator, const char **ret_before, const char **ret_after)
{
    const char *at = strstr(text, separator);
    *ret_before = at ? str_copy_n(text, at - text) : text;
    *ret_after = at ? at + strlen(separator) : "";
    return at != NULL;
}

static void escape_character(GString *out, gunichar c)
{
    static const char plain[] = "\a\b\f\n\r\t\v", escaped[] = "abfnrtv";
    const char *special = c < 0x80 ? strchr(plain, (int)c) : NULL;
    if (special)
        g_string_append_printf(out, "\\%c", escaped[special - plain]);
    else if (c == ' ' || (g_unichar_isgraph(c) && !g_unichar_isspace(c)))
        g_string_append_unichar(out, c);
    else
        g_string_append_printf(out, c < 0x80 ? "\\x%02x" : c < 0x10000 ? "\\u%04x" : "\\U%08x", c);
}

/* Append `text` with what is not printable as escapes, and a backslash before each of `special`. */
static GString *escape(GString *out, const char *text, const char *special)
{
    while (text && *text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(c)) {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (strchr(special, *text))
            g_string_append_c(out, '\\');
        escape_character(out, c);
        text = g_utf8_next_char(text);
    }
    return out;
}

char *str_quote(const char *text)
{
    return g_string_append_c(escape(g_string_append_c(scratch_buffer(), '"'), text, "\\\""), '"')->str;
}

char *str_printable(const char *text)
{
    return escape(scratch_buffer(), text, "")->str;
}

bool str_to_int(const char *text, int64_t *ret)
{
    return text && g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, ret, NULL);
}

Bytes int_digits(int64_t number, char buffer[INT_DIGITS_MAX])
{
    char *end = buffer + INT_DIGITS_MAX, *at = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--at = '-';
    return (Bytes){ at, end - at };
}

char *str_from_int(int64_t number)
{
    char buffer[INT_DIGITS_MAX];
    Bytes digits = int_digits(number, buffer);
    return str_copy_n(digits.data, digits.len);
}

char *base64_encode(Bytes bytes)
{
    return scratch_defer(g_free, g_base64_encode((const guchar *)bytes.data, bytes.len));
}

/* GLib's decoder skips whatever it does not know, so the check is ours. */
static bool base64_valid(const char *text)
{
    size_t symbols = 0, padding = 0;
    for (; *text; text++) {
        if (*text == '\r' || *text == '\n')
            continue;
        if (*text == '=')
            padding++;
        else if (padding || !(g_ascii_isalnum(*text) || *text == '+' || *text == '/'))
            return false;
        symbols++;
    }
    return symbols % 4 == 0 && padding <= 2;
}

bool base64_decode(const char *text, Bytes *ret)
{
    if (!base64_valid(text))
        return false;
    size_t len = strlen(text);
    char *out = scratch_alloc(len / 4 * 3 + 4);
    len = g_base64_decode_step(text, len, (guchar *)out, &(gint){ 0 }, &(guint){ 0 });
    out[len] = '\0';
    *ret = (Bytes){ out, len };
    return true;
}

void random_bytes(void *out, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((char *)out + done, len - done, 0));
        if (got < 0)
            g_error("getrandom: %s", g_strerror(errno));
        done += got;
    }
}

char *random_uuid(void)
{
    unsigned char bytes[16];
    random_bytes(bytes, sizeof(bytes));
    bytes[6] = 0x40 | (bytes[6] & 0x0f);
    bytes[8] = 0x80 | (bytes[8] & 0x3f);
    char *uuid = scratch_alloc(37), *at = uuid;
    for (size_t i = 0; i < sizeof(bytes); i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *at++ = '-';
        *at++ = "0123456789abcdef"[bytes[i] >> 4];
        *at++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *at = '\0';
    return uuid;
}

static uint64_t hash_seed;

__attribute__((constructor)) static void choose_hash_seed(void)
{
    random_bytes(&hash_seed, sizeof(hash_seed));
}

uint64_t hash_bytes(const void *data, size_t len)
{
    return XXH3_64bits_withSeed(data, len, hash_seed);
}

static guint hash_string(gconstpointer text)
{
    return (guint)hash_bytes(text, strlen(text));
}

GHashTable *str_table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(hash_string, g_str_equal, g_free, free_value);
}

StrList str_table_keys(GHashTable *table)
{
    return str_list_of(scratch_defer(g_free, g_hash_table_get_keys_as_array(table, NULL)));
}

void str_list_add(StrList *list, const char *text)
{
    list->items = scratch_reserve(list->items, list->len, &list->cap, sizeof(char *));
    list->items[list->len++] = text;
}

bool str_list_has(StrList list, const char *text)
{
    STR_EACH (item, list)
        if (str_eq(item, text))
            return true;
    return false;
}

StrList str_list_of(const char *const *items)
{
    return (StrList){ (const char **)items, items ? g_strv_length((char **)items) : 0 };
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

StrList str_list_sorted(StrList list)
{
    StrList sorted = { (const char **)str_list_terminated(list) };
    qsort(sorted.items, list.len, sizeof(char *), compare_strings);
    for (size_t i = 0; i < list.len; i++)
        if (!sorted.len || !str_eq(sorted.items[sorted.len - 1], sorted.items[i]))
            sorted.items[sorted.len++] = sorted.items[i];
    return sorted;
}

const char *const *str_list_terminated(StrList list)
{
    list.cap = 0;
    str_list_add(&list, NULL);
    return list.items;
}

StrList str_split(const char *text, const char *separator)
{
    StrList parts = { 0 };
    for (bool more = !str_empty(text); more;) {
        const char *part;
        more = str_cut(text, separator, &part, &text);
        str_list_add(&parts, part);
    }
    return parts;
}

char *str_join(StrList list, const char *separator)
{
    size_t size = 1 + list.len * strlen(separator);
    STR_EACH (item, list)
        size += strlen(item);
    char *joined = scratch_alloc(size), *at = joined;
    *at = '\0';
    for (size_t i = 0; i < list.len; i++)
        at = stpcpy(i ? stpcpy(at, separator) : at, list.items[i]);
    return joined;
}
