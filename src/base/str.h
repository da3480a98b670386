/* Strings and lists of strings. Results are in scratch memory. Comparisons take NULL for "". */
#pragma once

#include "base/macros.h"

#define UTF8_BOM "\xef\xbb\xbf"

typedef struct {
    const char **items;
    size_t len, cap;
} StrList;

#define STR_EACH(item, list)                                                  \
    for (StrList item##_list = (list); item##_list.len; item##_list.len = 0)  \
        for (const char **item##_at = item##_list.items, *item G_GNUC_UNUSED; \
             item##_at < item##_list.items + item##_list.len && (item = *item##_at, true); item##_at++)

static inline bool str_empty(const char *text)
{
    return !text || !*text;
}

static inline bool str_eq(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

/* `text`, or `fallback` if it is empty. */
static inline const char *str_or(const char *text, const char *fallback)
{
    return str_empty(text) ? fallback : text;
}

bool str_starts(const char *text, const char *prefix);
bool str_ends(const char *text, const char *suffix);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *str_after(const char *text, const char *prefix);
/* Is `text` one of a NULL-terminated array (which may itself be NULL), or one of the arguments? */
bool str_among(const char *text, const char *const *choices);
#define str_in(text, ...) str_among((text), STRINGS(__VA_ARGS__))

char *strf(const char *format, ...) PRINTF(1, 2);
char *strfv(const char *format, va_list args) PRINTF(1, 0);
/* In a function whose last parameters are `format, ...`: the text that they make. */
#define STR_FORMAT_ARGS(format)             \
    ({                                      \
        va_list args_;                      \
        va_start(args_, format);            \
        char *text_ = strfv(format, args_); \
        va_end(args_);                      \
        text_;                              \
    })
char *str_copy(const char *text);
char *str_copy_n(const char *text, size_t len);
#define str_cat(...) str_concat(STRINGS(__VA_ARGS__))
char *str_concat(const char *const *parts);
char *str_trim(const char *text);
char *str_lower(const char *text);
/* Split at the first `separator`. If there is none, returns false with everything in *ret_before. */
bool str_cut(const char *text, const char *separator, const char **ret_before, const char **ret_after);
/* In double quotes with escapes, as Go's %q prints it; Kubernetes' messages quote that way. */
char *str_quote(const char *text);
/* Safe for a terminal or one line of a log: control characters and bad UTF-8 become escapes. */
char *str_printable(const char *text);
/* A whole decimal number with nothing around it. */
bool str_to_int(const char *text, int64_t *ret);
char *str_from_int(int64_t number);
/* The same without allocating: the result is in `buffer`. */
#define INT_DIGITS_MAX 20
Bytes int_digits(int64_t number, char buffer[INT_DIGITS_MAX]);

char *base64_encode(Bytes bytes);
/* Standard alphabet with padding; line breaks are skipped. The result is followed by a NUL. */
bool base64_decode(const char *text, Bytes *ret);

/* Unpredictable bytes, and a version 4 UUID made of them. */
void random_bytes(void *out, size_t len);
char *random_uuid(void);

/* Seeded, so that clients cannot choose keys that collide. Never store one. */
uint64_t hash_bytes(const void *data, size_t len);
/* A table whose keys are g_strdup'd strings, which it frees. `free_value` may be NULL. */
GHashTable *str_table_new(GDestroyNotify free_value);

/* Its keys, in no order, borrowed. */
StrList str_table_keys(GHashTable *table);

void str_list_add(StrList *list, const char *text);
bool str_list_has(StrList list, const char *text);
/* A view of a NULL-terminated array, which may itself be NULL. */
StrList str_list_of(const char *const *items);
/* A sorted copy without repeats. */
StrList str_list_sorted(StrList list);
/* The items followed by NULL, as exec wants them. */
const char *const *str_list_terminated(StrList list);
/* The empty string has no parts; otherwise empty parts are kept. */
StrList str_split(const char *text, const char *separator);
char *str_join(StrList list, const char *separator);
