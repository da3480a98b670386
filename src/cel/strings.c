/* Functions on strings. Positions count characters, and results are views of their source where they can be.
 */
#include "cel/library.h"

#define WORK_PER_PATTERN_BYTE 2000
#define WORK_PER_SEARCHED_BYTE 20

static Value view(Value text, size_t from, size_t to)
{
    return value_text(T_STRING, (Bytes){ text.text + from, to - from });
}

static size_t next_char(Value text, size_t at)
{
    while (++at < text.len && (text.text[at] & 0xc0) == 0x80)
        continue;
    return at;
}

/* Where a character starts, or -1 if `index` is beyond the end. */
static ssize_t offset_of(Value text, int64_t index)
{
    size_t at = 0;
    for (; index > 0 && at < text.len; index--)
        at = next_char(text, at);
    return index ? -1 : (ssize_t)at;
}

/* The first offset from `from` at which `part` stands, or -1. */
static ssize_t search(Value text, Value part, size_t from)
{
    const char *found =
        from > text.len ? NULL : memmem(text.text + from, text.len - from, part.text, part.len);
    return found ? found - text.text : -1;
}

static Value out_of_range(Value index)
{
    return value_error("index out of range: %" PRId64, index.integer);
}

static Value contains(const Invocation *call)
{
    return value_bool(search(call->args[0], call->args[1], 0) >= 0);
}

static Value has_affix(const Invocation *call)
{
    Value text = call->args[0], affix = call->args[1];
    return value_bool(affix.len <= text.len &&
                      !memcmp(text.text + (call->variant ? text.len - affix.len : 0), affix.text, affix.len));
}

static Value char_at(const Invocation *call)
{
    Value text = call->args[0];
    ssize_t at = offset_of(text, call->args[1].integer);
    if (at < 0)
        return out_of_range(call->args[1]);
    return view(text, (size_t)at, MIN(next_char(text, (size_t)at), text.len));
}

/* With the variant, the last occurrence. */
static Value index_of(const Invocation *call)
{
    Value text = call->args[0], part = call->args[1];
    bool last = call->variant;
    ssize_t limit = call->count > 2 ? offset_of(text, call->args[2].integer) : last ? (ssize_t)text.len : 0;
    if (call->count > 2 && call->args[2].integer < 0)
        return out_of_range(call->args[2]);
    if (limit < 0 && part.len)
        return value_int(-1);
    ssize_t at = limit < 0 ? (ssize_t)text.len : limit;
    if (!last)
        at = search(text, part, (size_t)at);
    for (at = MIN(at, (ssize_t)text.len - (ssize_t)part.len);
         last && at >= 0 && memcmp(text.text + at, part.text, part.len) != 0; at--)
        if (!run_afford(call->run, part.len / 256))
            return VALUE_EXHAUSTED;
    return value_int(at < 0 ? -1 : (int64_t)value_size(view(text, 0, (size_t)at)));
}

static Value change_case(const Invocation *call)
{
    Value text = call->args[0];
    run_afford(call->run, text.len);
    char *out = scratch_alloc(text.len);
    for (size_t i = 0; i < text.len; i++)
        out[i] = call->variant ? g_ascii_toupper(text.text[i]) : g_ascii_tolower(text.text[i]);
    return value_text(T_STRING, (Bytes){ out, text.len });
}

static Value substring(const Invocation *call)
{
    const Value *args = call->args;
    if (call->count > 2 && args[1].integer > args[2].integer)
        return value_error("invalid substring range. start: %" PRId64 ", end: %" PRId64, args[1].integer,
                           args[2].integer);
    ssize_t from = offset_of(args[0], args[1].integer);
    ssize_t to = call->count > 2 ? offset_of(args[0], args[2].integer) : (ssize_t)args[0].len;
    return from < 0 || to < 0 ? out_of_range(args[from < 0 ? 1 : 2])
                              : view(args[0], (size_t)from, (size_t)to);
}

static Value trim(const Invocation *call)
{
    Value text = call->args[0];
    size_t from = 0, to = 0;
    for (size_t at = 0; at < text.len; at = next_char(text, at)) {
        gunichar c = g_utf8_get_char_validated(text.text + at, (gssize)(text.len - at));
        if (c == '\v' || c == 0x85 || (c <= 0x3000 && g_unichar_isspace(c)))
            continue;
        from = to ? from : at;
        to = next_char(text, at);
    }
    return view(text, from, to);
}

/* Cut at up to `cuts` (negative: all) occurrences. An empty separator stands between characters, and with
 * `ends` also before and after them. */
static ValueList cut(Run *run, Value text, Value separator, int64_t cuts, bool ends)
{
    ValueList parts = { 0 };
    size_t from = 0;
    for (; cuts != 0 && !run_exhausted(run); cuts -= cuts > 0) {
        ssize_t at = separator.len        ? search(text, separator, from)
                     : ends && !parts.len ? 0
                                          : (ssize_t)next_char(text, from);
        if (at < 0 || (!separator.len && (size_t)at >= text.len + ends))
            break;
        value_list_add(run, &parts, view(text, from, (size_t)at));
        from = (size_t)at + separator.len;
    }
    if (separator.len || text.len || ends)
        value_list_add(run, &parts, view(text, from, text.len));
    return parts;
}

static Value join_with(Run *run, Value list, Value separator)
{
    uint64_t len = 0;
    for (size_t i = 0; i < list.len; i++) {
        Value item = value_item(list, i);
        if (item.tag != T_STRING)
            return value_error("join: invalid input: %s", str_or(value_spelling(item), tag_name(item.tag)));
        len += item.len + (i ? separator.len : 0);
    }
    run->work += 16 * (uint64_t)list.len;
    if (!run_afford(run, len))
        return VALUE_EXHAUSTED;
    char *text = scratch_alloc(len), *end = text;
    for (size_t i = 0; i < list.len; i++) {
        Value item = value_item(list, i);
        end = mempcpy(mempcpy(end, separator.text, i ? separator.len : 0), item.text, item.len);
    }
    return value_text(T_STRING, (Bytes){ text, len });
}

static Value join(const Invocation *call)
{
    return join_with(call->run, call->args[0], call->count > 1 ? call->args[1] : value_string(""));
}

static Value split(const Invocation *call)
{
    int64_t limit = call->count > 2 ? call->args[2].integer : -1;
    if (limit == 0)
        return value_of_list((ValueList){ 0 });
    return value_of_list(cut(call->run, call->args[0], call->args[1], limit - (limit > 0), false));
}

static Value replace(const Invocation *call)
{
    ValueList parts =
        cut(call->run, call->args[0], call->args[1], call->count > 3 ? call->args[3].integer : -1, true);
    return join_with(call->run, value_of_list(parts), call->args[2]);
}

static Value quote(const Invocation *call)
{
    static const char controls[] = "\a\b\f\n\r\t\v\\\"", letters[] = "abfnrtv\\\"";
    Value text = call->args[0];
    run_afford(call->run, 2 * (uint64_t)text.len);
    GString *out = g_string_append_c(scratch_buffer(), '"');
    for (size_t i = 0; i < text.len; i++) {
        const char *special = text.text[i] ? strchr(controls, text.text[i]) : NULL;
        if (special)
            g_string_append_c(out, '\\');
        g_string_append_c(out, special ? letters[special - controls] : text.text[i]);
    }
    g_string_append_c(out, '"');
    return value_text(T_STRING, bytes_in(out));
}

typedef enum {
    MATCH_ANY,
    MATCH_FIRST,
    MATCH_ALL,
} MatchMode;

static Value find_matches(const Invocation *call, const Regex *regex, Error *err)
{
    Value text = call->args[0];
    int64_t limit = call->count > 2 ? call->args[2].integer : -1;
    ValueList matches = { 0 };
    call->run->work += WORK_PER_SEARCHED_BYTE * (uint64_t)text.len;
    for (size_t from = 0, end = SIZE_MAX; from <= text.len && (int64_t)matches.len != limit;) {
        Bytes match = { text.text, 0 };
        int found =
            regex_find(regex, value_bytes(text), from, call->variant == MATCH_ANY ? NULL : &match, err);
        if (found < 0 || run_exhausted(call->run)) {
            call->run->work = CEL_WORK_LIMIT + 1;
            return VALUE_EXHAUSTED;
        }
        if (call->variant != MATCH_ALL)
            return call->variant == MATCH_ANY ? value_bool(found) : value_text(T_STRING, match);
        if (!found)
            break;
        size_t at = (size_t)(match.data - text.text);
        if (match.len || at != end) /* an empty match right after another does not count */
            value_list_add(call->run, &matches, value_text(T_STRING, match));
        end = at + match.len;
        from = match.len ? end : next_char(text, end);
    }
    return value_of_list(matches);
}

static Value match(const Invocation *call)
{
    g_auto(Error) err = { 0 };
    g_autoptr(Regex) compiled = NULL;
    if (!call->node->regex) {
        call->run->work += WORK_PER_PATTERN_BYTE * (uint64_t)call->args[1].len;
        if (run_exhausted(call->run))
            return VALUE_EXHAUSTED;
        if (regex_compile(value_bytes(call->args[1]), &compiled, &err) < 0)
            return value_error("%s%s", call->variant == MATCH_ANY ? "" : "Illegal regex: ", err.message);
    }
    return find_matches(call, compiled ? compiled : call->node->regex, &err);
}

const Overload cel_strings[] = {
    { "contains", "string.(string) bool", contains, PRICE_CONTAINS },
    { "startsWith", "string.(string) bool", has_affix, PRICE_AFFIX, false },
    { "endsWith", "string.(string) bool", has_affix, PRICE_AFFIX, true },
    { "matches", "string.(string) bool", match, PRICE_REGEX, MATCH_ANY },
    { "matches", "(string, string) bool", match, PRICE_REGEX, MATCH_ANY },
    { "find", "string.(string) string", match, PRICE_REGEX, MATCH_FIRST },
    { "findAll", "string.(string) list(string)", match, PRICE_REGEX, MATCH_ALL },
    { "findAll", "string.(string, int) list(string)", match, PRICE_REGEX, MATCH_ALL },
    { "charAt", "string.(int) string", char_at },
    { "indexOf", "string.(string) int", index_of, PRICE_TRAVERSE, false },
    { "indexOf", "string.(string, int) int", index_of, PRICE_TRAVERSE, false },
    { "indexOf", "list(A).(A) int", cel_list_index_of, PRICE_TRAVERSE, false },
    { "lastIndexOf", "string.(string) int", index_of, PRICE_TRAVERSE, true },
    { "lastIndexOf", "string.(string, int) int", index_of, PRICE_TRAVERSE, true },
    { "lastIndexOf", "list(A).(A) int", cel_list_index_of, PRICE_TRAVERSE, true },
    { "lowerAscii", "string.() string", change_case, PRICE_REWRITE, false },
    { "upperAscii", "string.() string", change_case, PRICE_REWRITE, true },
    { "substring", "string.(int) string", substring, PRICE_REWRITE },
    { "substring", "string.(int, int) string", substring, PRICE_REWRITE },
    { "trim", "string.() string", trim, PRICE_REWRITE },
    { "split", "string.(string) list(string)", split, PRICE_SPLIT },
    { "split", "string.(string, int) list(string)", split, PRICE_SPLIT },
    { "replace", "string.(string, string) string", replace, PRICE_REPLACE },
    { "replace", "string.(string, string, int) string", replace, PRICE_REPLACE },
    { "join", "list(string).() string", join, PRICE_JOIN },
    { "join", "list(string).(string) string", join, PRICE_JOIN },
    { "format", "string.(list) string", cel_format_string, PRICE_SCAN },
    { "strings.quote", "(string) string", quote, PRICE_QUOTE },
    { 0 },
};
