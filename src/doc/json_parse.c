/* A recursive-descent JSON parser. Its messages are Go's, since clients show them to people who know those.
 */
#include "doc/json.h"
#include "doc/node.h"

#include <math.h>

#define MAX_DUPLICATES 100

/* One step of the way from the root to where the parser is. */
typedef struct Step {
    const struct Step *parent;
    const Doc *key; /* NULL in an array */
    size_t index;
    int depth;
} Step;

typedef struct {
    const char *at, *end;
    DocList pending; /* the children so far of every array and object that is open */
    StrList *duplicates;
    const char *const *unwanted;
    Error *err;
} Parser;

static const Doc *parse_value(Parser *p, const Step *step);

static const Doc *fail(Parser *p, const char *context)
{
    if (p->at >= p->end) {
        error_set(p->err, REASON_BAD_REQUEST, "unexpected end of JSON input");
        return NULL;
    }
    const char *shown = *p->at == '\'' ? "\\'" : *p->at ? str_printable(str_copy_n(p->at, 1)) : "\\x00";
    error_set(p->err, REASON_BAD_REQUEST, "invalid character '%s' %s", shown, context);
    return NULL;
}

static char peek(const Parser *p)
{
    return p->at < p->end ? *p->at : '\0';
}

static void skip_space(Parser *p)
{
    const char *at = p->at;
    while (at < p->end && (unsigned char)*at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) {
        /* Indented JSON is mostly spaces, so they go eight at a time. */
        uint64_t others = 0;
        for (at++; !others && p->end - at >= 8; at += others ? __builtin_ctzll(others) / 8 : 8) {
            memcpy(&others, at, 8);
            others = GUINT64_FROM_LE(others) ^ 0x2020202020202020;
        }
    }
    p->at = at;
}

static bool accept(Parser *p, char c)
{
    bool found = peek(p) == c;
    p->at += found;
    return found;
}

static bool accept_token(Parser *p, char c)
{
    skip_space(p);
    return accept(p, c);
}

static bool parse_hex4(Parser *p, gunichar *ret)
{
    *ret = 0;
    for (int i = 0; i < 4; i++, p->at++) {
        if (!g_ascii_isxdigit(peek(p)))
            return fail(p, "in \\u hexadecimal character escape");
        *ret = *ret << 4 | g_ascii_xdigit_value(*p->at);
    }
    return true;
}

/* After "\u". Half of a surrogate pair becomes U+FFFD. */
static bool parse_code_point(Parser *p, gunichar *ret)
{
    if (!parse_hex4(p, ret))
        return false;
    if (*ret < 0xd800 || *ret > 0xdfff)
        return true;
    const char *after = p->at;
    gunichar low;
    if (*ret < 0xdc00 && accept(p, '\\') && accept(p, 'u') && parse_hex4(p, &low) && low >= 0xdc00 &&
        low <= 0xdfff) {
        *ret = 0x10000 + ((*ret - 0xd800) << 10) + (low - 0xdc00);
        return true;
    }
    p->at = after;
    *ret = 0xfffd;
    return true;
}

static bool parse_character(Parser *p, gunichar *ret)
{
    static const char escaped[] = "\"\\/bfnrt", plain[] = "\"\\/\b\f\n\r\t";
    if ((unsigned char)peek(p) < ' ')
        return fail(p, "in string literal");
    if (!accept(p, '\\')) {
        *ret = g_utf8_get_char_validated(p->at, p->end - p->at);
        bool valid = g_unichar_validate(*ret);
        p->at = valid ? g_utf8_next_char(p->at) : p->at + 1;
        *ret = valid ? *ret : 0xfffd;
        return true;
    }
    if (accept(p, 'u'))
        return parse_code_point(p, ret);
    const char *known = peek(p) ? strchr(escaped, *p->at) : NULL;
    if (!known)
        return fail(p, "in string escape code");
    p->at++;
    *ret = (unsigned char)plain[known - escaped];
    return true;
}

static Bytes take_plain(Parser *p)
{
    Bytes run = { p->at, text_plain_span(p->at, p->end - p->at) };
    p->at += run.len;
    return run;
}

/* After the opening quote. */
static const Doc *parse_string(Parser *p)
{
    Bytes run = take_plain(p);
    if (accept(p, '"')) {
        Doc *string = (Doc *)doc_of_bytes(run);
        string->flags = NODE_PLAIN;
        return string;
    }
    g_autoptr(GString) text = g_string_new_len(run.data, (gssize)run.len);
    while (!accept(p, '"')) {
        gunichar c = 0;
        if (!parse_character(p, &c))
            return NULL;
        run = take_plain(p);
        g_string_append_len(g_string_append_unichar(text, c), run.data, (gssize)run.len);
    }
    return doc_of_bytes(bytes_in(text));
}

static bool skip_digits(Parser *p)
{
    const char *start = p->at;
    while (g_ascii_isdigit(peek(p)))
        p->at++;
    return p->at > start;
}

static const Doc *parse_number(Parser *p)
{
    const char *start = p->at;
    accept(p, '-');
    if (!accept(p, '0') && !skip_digits(p))
        return fail(p, "in numeric literal");
    const char *whole_end = p->at;
    if (accept(p, '.') && !skip_digits(p))
        return fail(p, "after decimal point in numeric literal");
    if (accept(p, 'e') || accept(p, 'E')) {
        if (!accept(p, '+'))
            accept(p, '-');
        if (!skip_digits(p))
            return fail(p, "in exponent of numeric literal");
    }
    const char *text = str_copy_n(start, p->at - start);
    int64_t integer;
    if (p->at == whole_end && str_to_int(text, &integer))
        return doc_of_int(integer);
    double real = g_ascii_strtod(text, NULL);
    if (isfinite(real))
        return doc_of_float(real);
    error_set(p->err, REASON_BAD_REQUEST, "json: cannot unmarshal number %.40s into Go value of type float64",
              text);
    return NULL;
}

static const Doc *parse_word(Parser *p, const char *word, const Doc *value)
{
    for (const char *c = word; *c; c++)
        if (!accept(p, *c))
            return fail(p, strf("in literal %s (expecting '%c')", word, *c));
    return value;
}

static const Doc *parse_array(Parser *p, Step step)
{
    size_t first = p->pending.len;
    if (accept_token(p, ']'))
        return &doc_empty_array;
    do {
        const Doc *item = parse_value(p, &step);
        if (!item)
            return NULL;
        doc_list_add(&p->pending, item);
        step.index++;
    } while (accept_token(p, ','));
    if (!accept(p, ']'))
        return fail(p, "after array element");
    p->pending.len = first;
    return doc_of_list((DocList){ p->pending.items + first, step.index });
}

static const char *path_of(const Step *step)
{
    const char *above = step->parent ? path_of(step->parent) : "";
    return step->key ? str_cat(above, *above ? "." : "", step->key->text)
                     : strf("%s[%zu]", above, step->index);
}

static void report_duplicates(Parser *p, Step step, MemberList written, const Doc *object)
{
    unsigned char *seen = scratch_new(unsigned char, object->len);
    for (size_t i = 0, index; i < written.len && p->duplicates->len < MAX_DUPLICATES; i++) {
        step.key = written.items[i].key;
        node_find(object, step.key->text, step.key->len, &index);
        if (seen[index] == 1)
            str_list_add(p->duplicates, path_of(&step));
        seen[index] += seen[index] < 2;
    }
}

/* Pass over the array or object that is next, minding only its brackets and strings. */
static bool skip_container(Parser *p)
{
    for (size_t depth = 0; p->at < p->end; skip_space(p)) {
        char c = *p->at++;
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (!depth)
            return true;
        for (bool open = c == '"'; open && (take_plain(p), p->at < p->end);) {
            open = *p->at != '"';
            p->at = MIN(p->at + 1 + (*p->at == '\\'), p->end);
        }
    }
    return fail(p, "");
}

static bool is_unwanted(Parser *p, const Doc *key)
{
    skip_space(p);
    return (peek(p) == '{' || peek(p) == '[') && str_among(key->text, p->unwanted);
}

static const Doc *parse_object(Parser *p, Step step)
{
    size_t first = p->pending.len;
    if (accept_token(p, '}'))
        return &doc_empty_object;
    do {
        if (!accept_token(p, '"'))
            return fail(p, "looking for beginning of object key string");
        if (!(step.key = parse_string(p)))
            return NULL;
        if (!accept_token(p, ':'))
            return fail(p, "after object key");
        if (p->unwanted && is_unwanted(p, step.key)) {
            if (!skip_container(p))
                return NULL;
            continue;
        }
        const Doc *value = parse_value(p, &step);
        if (!value)
            return NULL;
        doc_list_add(&p->pending, step.key);
        doc_list_add(&p->pending, value);
    } while (accept_token(p, ','));
    if (!accept(p, '}'))
        return fail(p, "after object key:value pair");

    MemberList written = { (Member *)(p->pending.items + first), (p->pending.len - first) / 2 };
    const Doc *object = doc_of_members(written);
    if (p->duplicates && object->len < written.len)
        report_duplicates(p, step, written, object);
    p->pending.len = first;
    return object;
}

static const Doc *parse_value(Parser *p, const Step *step)
{
    skip_space(p);
    char c = peek(p);
    if (accept(p, '"'))
        return parse_string(p);
    if (accept(p, '{') || accept(p, '[')) {
        Step inner = { .parent = step, .depth = step ? step->depth + 1 : 1 };
        if (inner.depth <= DOC_MAX_DEPTH)
            return c == '{' ? parse_object(p, inner) : parse_array(p, inner);
        error_set(p->err, REASON_BAD_REQUEST, "exceeded max depth of %d", DOC_MAX_DEPTH);
        return NULL;
    }
    if (c == '-' || g_ascii_isdigit(c))
        return parse_number(p);
    if (c == 't')
        return parse_word(p, "true", &doc_true);
    if (c == 'f')
        return parse_word(p, "false", &doc_false);
    return c == 'n' ? parse_word(p, "null", &doc_null) : fail(p, "looking for beginning of value");
}

int json_parse_strict(Bytes text, const Doc **ret, StrList *duplicates, Error *err)
{
    const char *start = text.data ? text.data : "";
    Parser p = { start, start + text.len, .duplicates = duplicates, .err = err };
    const Doc *doc = parse_value(&p, NULL);
    skip_space(&p);
    if (doc && p.at < p.end)
        doc = fail(&p, "after top-level value");
    if (!doc)
        return -1;
    *ret = doc;
    return 0;
}

int json_parse(Bytes text, const Doc **ret, Error *err)
{
    return json_parse_strict(text, ret, NULL, err);
}

int json_parse_next(Bytes *text, const Doc **ret, Error *err)
{
    return json_parse_next_without(text, NULL, ret, err);
}

int json_parse_next_without(Bytes *text, const char *const *unwanted, const Doc **ret, Error *err)
{
    Parser p = { text->data, text->data + text->len, .unwanted = unwanted, .err = err };
    const Doc *doc = parse_value(&p, NULL);
    if (!doc)
        return -1;
    *text = (Bytes){ p.at, p.end - p.at };
    *ret = doc;
    return 0;
}
