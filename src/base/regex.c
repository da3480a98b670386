/* A pattern is checked against Go's syntax and respelled, literal by literal, for PCRE2.
 *
 * PCRE2 backtracks, and counts its steps afresh at each starting point. So the pattern is anchored behind a
 * lazy "anything", which puts the whole search under one count. When that runs out, PCRE2's automaton decides
 * whether there is a match, in a workspace small enough to bound its time too. */
#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_REPEAT 1000
#define STEPS_PER_BYTE 50
#define AUTOMATON_STEPS 200000000
#define BACKTRACK_HEAP_KIB 4096

struct Regex {
    pcre2_code *code;
};

typedef struct {
    const char *start, *at, *end;
    GString *out;
    ssize_t atom;       /* where in `out` the last thing that can be repeated starts, or -1 */
    const char *repeat; /* the repetition just read, if one was */
    int depth;
    Error *err;
} Translation;

static int refuse(Translation *t, const char *why, const char *from, const char *to)
{
    return error_set(t->err, REASON_BAD_REQUEST, "error parsing regexp: %s: `%.*s`", why,
                     (int)(MIN(to, t->end) - from), from);
}

static gunichar next_char(Translation *t)
{
    gunichar c = g_utf8_get_char(t->at);
    t->at = g_utf8_next_char(t->at);
    return c;
}

static bool skip(Translation *t, const char *text)
{
    if (!str_starts(t->at, text))
        return false;
    t->at += strlen(text);
    return true;
}

static void put_char(Translation *t, gunichar c)
{
    g_string_append_printf(t->out, "\\x{%x}", c);
}

static bool is_octal(char c)
{
    return c >= '0' && c <= '7';
}

static int read_hex(Translation *t, const char *from, gunichar *ret)
{
    bool braces = skip(t, "{");
    size_t digits = 0;
    for (*ret = 0; g_ascii_isxdigit(*t->at) && (braces || digits < 2) && *ret <= 0x10ffff; digits++)
        *ret = *ret * 16 + (gunichar)g_ascii_xdigit_value(*t->at++);
    if (*ret > 0x10ffff || (braces ? !digits || !skip(t, "}") : digits < 2))
        return refuse(t, "invalid escape sequence", from, t->at + 1);
    return 0;
}

/* One character, as itself or escaped. */
static int read_literal(Translation *t, gunichar *ret)
{
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    const char *from = t->at;
    if ((*ret = next_char(t)) != '\\')
        return 0;
    if (t->at == t->end)
        return refuse(t, "trailing backslash at end of expression", t->end, t->end);
    gunichar c = *ret = next_char(t);
    if (c < 0x80 && !g_ascii_isalnum(c))
        return 0;
    if (c == '0' || (c >= '1' && c <= '7' && is_octal(*t->at))) {
        *ret -= '0';
        for (int i = 0; i < 2 && is_octal(*t->at); i++)
            *ret = *ret * 8 + (gunichar)(*t->at++ - '0');
        return 0;
    }
    if (c == 'x')
        return read_hex(t, from, ret);
    if (c >= 0x80 || !strchr(letters, (int)c))
        return refuse(t, "invalid escape sequence", from, t->at);
    *ret = (gunichar)controls[strchr(letters, (int)c) - letters];
    return 0;
}

static int read_property(Translation *t)
{
    const char *from = t->at;
    t->at += 2;
    const char *close = *t->at == '{' ? strchr(t->at, '}') : NULL;
    if (t->at == t->end || (*t->at == '{' && !close))
        return refuse(t, "invalid character class range", from, t->end);
    t->at = close ? close + 1 : g_utf8_next_char(t->at);

    const char *spelling = str_copy_n(from, (size_t)(t->at - from));
    int code;
    size_t offset;
    pcre2_code *known =
        pcre2_compile((PCRE2_SPTR)spelling, strlen(spelling), PCRE2_UTF, &code, &offset, NULL);
    bool valid = known && !strpbrk(spelling, ":=& ");
    pcre2_code_free(known);
    if (!valid)
        return refuse(t, "invalid character class range", from, t->at);
    g_string_append(t->out, spelling);
    return 1;
}

/* Write \d, \s, \pL and the like as they stand inside brackets. Returns 0 if there is none here. */
static int read_named_set(Translation *t)
{
    if (skip(t, "\\s"))
        g_string_append(t->out, "\\t\\n\\f\\r ");
    else if (skip(t, "\\S"))
        g_string_append(t->out, "\\x00-\\x08\\x0b\\x0e-\\x1f\\x21-\\x{10ffff}");
    else if (skip(t, "\\d") || skip(t, "\\D") || skip(t, "\\w") || skip(t, "\\W"))
        g_string_append_len(t->out, t->at - 2, 2);
    else if (str_starts(t->at, "\\p") || str_starts(t->at, "\\P"))
        return read_property(t);
    else
        return 0;
    return 1;
}

static int read_posix_set(Translation *t)
{
    const char *close = str_starts(t->at, "[:") ? strstr(t->at + 2, ":]") : NULL;
    if (!close)
        return 0;
    const char *name = t->at + 2 + (t->at[2] == '^');
    if (!str_in(str_copy_n(name, (size_t)(close - name)), "alnum", "alpha", "ascii", "blank", "cntrl",
                "digit", "graph", "lower", "print", "punct", "space", "upper", "word", "xdigit"))
        return refuse(t, "invalid character class range", t->at, close + 2);
    g_string_append_len(t->out, t->at, close + 2 - t->at);
    t->at = close + 2;
    return 1;
}

static int read_range(Translation *t)
{
    const char *from = t->at;
    gunichar low, high;
    if (read_literal(t, &low) < 0)
        return -1;
    put_char(t, low);
    if (t->at[0] != '-' || t->at + 1 == t->end || t->at[1] == ']')
        return 0;
    t->at++;
    if (read_literal(t, &high) < 0)
        return -1;
    if (high < low)
        return refuse(t, "invalid character class range", from, t->at);
    g_string_append_c(t->out, '-');
    put_char(t, high);
    return 0;
}

static int read_class(Translation *t)
{
    const char *from = t->at++;
    g_string_append(t->out, skip(t, "^") ? "[^" : "[");
    do {
        if (t->at == t->end)
            return refuse(t, "missing closing ]", from, t->end);
        int found = read_posix_set(t);
        if (!found)
            found = read_named_set(t);
        if (found < 0 || (!found && read_range(t) < 0))
            return -1;
    } while (!skip(t, "]"));
    g_string_append_c(t->out, ']');
    return 0;
}

static int read_group_start(Translation *t)
{
    static const char word[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_";
    const char *from = t->at++, *flags = "";
    t->atom = -1;
    if (skip(t, "?P<") || skip(t, "?<")) {
        const char *close = strchr(t->at, '>');
        if (!close || close == t->at || t->at + strspn(t->at, word) != close)
            return refuse(t, "invalid named capture", from, close ? close + 1 : t->end);
        t->at = close + 1;
    } else if (skip(t, "?")) {
        t->at += strspn(t->at, "imsU");
        if (skip(t, "-"))
            t->at += strspn(t->at, "imsU");
        if (t->at[-1] == '-' || (*t->at != ':' && *t->at != ')'))
            return refuse(t, "invalid or unsupported Perl syntax", from, g_utf8_next_char(t->at));
        flags = str_copy_n(from + 2, (size_t)(t->at - from - 2));
        if (*t->at++ == ')') {
            g_string_append_printf(t->out, "(?%s)", flags);
            return 0;
        }
    }
    t->depth++;
    g_string_append_printf(t->out, "(?%s:", flags);
    return 0;
}

static bool read_count(const char **at, long *ret)
{
    if (!g_ascii_isdigit(**at) || (**at == '0' && g_ascii_isdigit((*at)[1])))
        return false;
    *ret = strtol(*at, (char **)at, 10);
    return true;
}

/* A brace that does not start {n}, {n,} or {n,m} is a literal. */
static bool read_counts(Translation *t, long *min, long *max)
{
    const char *at = t->at + 1;
    if (*t->at != '{' || !read_count(&at, min))
        return false;
    *max = *min;
    if (*at == ',' && *++at != '}' && !read_count(&at, max))
        return false;
    if (*at != '}')
        return false;
    t->at = at + 1;
    return true;
}

/* Returns 0 if there is no repetition here. */
static int read_repeat(Translation *t)
{
    const char *from = t->at;
    long min = 0, max = 0;
    if (!skip(t, "*") && !skip(t, "+") && !skip(t, "?") && !read_counts(t, &min, &max))
        return 0;
    if (max > MAX_REPEAT || min > max)
        return refuse(t, "invalid repeat count", from, t->at);
    bool lazy = skip(t, "?");
    if (t->repeat)
        return refuse(t, "invalid nested repetition operator", t->repeat, t->at);
    if (t->atom < 0)
        return refuse(t, "missing argument to repetition operator", from, t->at);
    t->repeat = from;

    /* The automaton keeps a state for each length that x+ has reached, but only one for xx*. */
    if (*from == '+' && t->out->str[t->out->len - 1] != ')')
        g_string_append_printf(t->out, "%s*%s", str_copy(t->out->str + t->atom), lazy ? "?" : "");
    else
        g_string_append_len(t->out, from, t->at - from);
    return 1;
}

static int read_escape(Translation *t)
{
    if (skip(t, "\\Q")) {
        while (t->at < t->end && !skip(t, "\\E")) {
            t->atom = (ssize_t)t->out->len;
            put_char(t, next_char(t));
        }
        return 0;
    }
    if (skip(t, "\\A") || skip(t, "\\z") || skip(t, "\\b") || skip(t, "\\B")) {
        g_string_append_printf(t->out, "(?:\\%c)", t->at[-1]);
        return 0;
    }
    g_string_append_c(t->out, '[');
    int found = read_named_set(t);
    gunichar c;
    if (found < 0 || (!found && read_literal(t, &c) < 0))
        return -1;
    if (!found)
        put_char(t, c);
    g_string_append_c(t->out, ']');
    return 0;
}

static int read_atom(Translation *t)
{
    t->repeat = NULL;
    t->atom = (ssize_t)t->out->len;
    switch (*t->at) {
    case '(':
        return read_group_start(t);
    case '[':
        return read_class(t);
    case '\\':
        return read_escape(t);
    case ')':
        if (--t->depth < 0)
            return refuse(t, "unexpected )", t->start, t->end);
        break;
    case '|':
        t->atom = -1;
        break;
    case '.':
        break;
    case '^':
    case '$':
        g_string_append_printf(t->out, "(?:%c)", *t->at++);
        return 0;
    default:
        put_char(t, next_char(t));
        return 0;
    }
    g_string_append_c(t->out, *t->at++);
    return 0;
}

int regex_compile(Bytes pattern, Regex **ret, Error *err)
{
    SCRATCH_SCOPE;
    const char *text = str_copy_n(pattern.data, pattern.len);
    Translation t = { text, text, text + pattern.len, scratch_buffer(), .atom = -1, .err = err };
    if (!g_utf8_validate(text, -1, NULL))
        return refuse(&t, "invalid UTF-8", t.start, t.start);

    /* The empty group is the one capture: where the match starts. */
    bool anchored = *text == '^' && !strchr(text, '|') && !strchr("*?{", text[1]);
    g_string_append(t.out, anchored ? "()(?:" : "(?s:.*?)()(?:");
    while (t.at < t.end) {
        int found = read_repeat(&t);
        if (found < 0 || (!found && read_atom(&t) < 0))
            return -1;
    }
    if (t.depth)
        return refuse(&t, "missing closing )", t.start, t.end);
    g_string_append_c(t.out, ')');

    int code;
    size_t offset;
    uint32_t options = PCRE2_UTF | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX |
                       PCRE2_NO_AUTO_POSSESS; /* a possessive loop's steps are not counted */
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)t.out->str, t.out->len, options, &code, &offset, NULL);
    if (!compiled)
        return refuse(&t, "expression too large", t.start, t.end);
    *ret = g_new(Regex, 1);
    (*ret)->code = compiled;
    return 0;
}

void regex_free(Regex *regex)
{
    if (regex)
        pcre2_code_free(regex->code);
    g_free(regex);
}

/* The automaton compares each of its live states with the others at each character. */
static int run_automaton(const Regex *regex, Bytes text, size_t from, pcre2_match_data *match)
{
    size_t states = 8;
    while (states < 4096 && 4 * states * states * (text.len - from + 1) < AUTOMATON_STEPS)
        states *= 2;
    size_t room = 6 * states + 2;
    g_autofree int *workspace = g_new(int, room);
    return pcre2_dfa_match(regex->code, (PCRE2_SPTR)text.data, text.len, from,
                           PCRE2_DFA_SHORTEST | PCRE2_NO_UTF_CHECK, match, NULL, workspace, room);
}

int regex_find(const Regex *regex, Bytes text, size_t from, Bytes *ret, Error *err)
{
    static _Thread_local pcre2_match_data *match;
    static _Thread_local pcre2_match_context *limits;
    if (!match) {
        match = pcre2_match_data_create(2, NULL);
        limits = pcre2_match_context_create(NULL);
        pcre2_set_heap_limit(limits, BACKTRACK_HEAP_KIB);
    }
    pcre2_set_match_limit(limits, (uint32_t)MIN(STEPS_PER_BYTE * (text.len - from + 200), 20000000));

    int result = pcre2_match(regex->code, (PCRE2_SPTR)text.data, text.len, from,
                             from ? PCRE2_NO_UTF_CHECK : 0, match, limits);
    if (result >= 0 && ret) {
        const size_t *offsets = pcre2_get_ovector_pointer(match);
        *ret = (Bytes){ text.data + offsets[2], offsets[1] - offsets[2] };
    }
    if (result == PCRE2_ERROR_MATCHLIMIT || result == PCRE2_ERROR_HEAPLIMIT) {
        result = run_automaton(regex, text, from, match);
        if (result != PCRE2_ERROR_NOMATCH && (result < 0 || ret))
            return error_set(err, REASON_TOO_LARGE, "the regular expression takes too long on this text");
    }
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        return error_set(err, REASON_BAD_REQUEST, "the text is not valid UTF-8");
    return result >= 0;
}

bool regex_matches(const Regex *regex, Bytes text)
{
    return regex_find(regex, text, 0, NULL, NULL) > 0;
}
