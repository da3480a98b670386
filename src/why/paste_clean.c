#include "why/paste.h"

#define BORDER "\u2502"

static char *to_utf8(Bytes text)
{
    /* PowerShell redirects into UTF-16. */
    bool wide =
        text.len >= 2 && (memcmp(text.data, "\xff\xfe", 2) == 0 || memcmp(text.data, "\xfe\xff", 2) == 0);
    char *converted =
        wide ? g_convert(text.data, (gssize)text.len, "UTF-8", "UTF-16", NULL, NULL, NULL) : NULL;
    return scratch_defer(g_free, converted ? converted : g_utf8_make_valid(text.data, (gssize)text.len));
}

/* The length of the colour or cursor code at `at`, whose escape character may have been lost. */
static size_t terminal_code(const char *at)
{
    size_t lead = *at == '\x1b' ? 1 : str_starts(at, "\ufffd[") || str_starts(at, "\u241b[") ? 3 : 0;
    if (at[lead] != '[')
        return 0;
    size_t len = lead + 1 + strspn(at + lead + 1, "0123456789;?");
    return (lead ? g_ascii_isalpha(at[len]) : at[len] == 'm' && len > 1 && len < 9 && at[len + 1] != ']')
               ? len + 1
               : 0;
}

static char *plain_characters(const char *text)
{
    static const struct {
        const char *from, *to;
    } swaps[] = {
        { "\r\n", "\n" },  { "\r", "\n" },     { "\ufeff", "" },   { "\u200b", "" },     { "\u00a0", " " },
        { "\u3000", " " }, { "\u201c", "\"" }, { "\u201d", "\"" }, { "\u2018", "'" },    { "\u2019", "'" },
        { "&lt;", "<" },   { "&gt;", ">" },    { "&quot;", "\"" }, { "&#39;", "'" },     { "&#34;", "\"" },
        { "&nbsp;", " " }, { "&amp;", "&" },   { "<br>", " " },    { "\u2503", BORDER },
    };
    GString *out = scratch_buffer();
    while (*text) {
        size_t skip = g_ascii_isalnum(*text) || *text == ' ' ? 0 : terminal_code(text);
        for (size_t i = 0; !skip && !g_ascii_isalnum(*text) && *text != ' ' && i < COUNT(swaps); i++)
            if (str_starts(text, swaps[i].from)) {
                g_string_append(out, swaps[i].to);
                skip = strlen(swaps[i].from);
            }
        if (!skip)
            g_string_append_c(out, *text);
        text += MAX(skip, 1);
    }
    return out->str;
}

static const char *after_space(const char *at)
{
    return at + (*at == ' ' || *at == '\t');
}

/* "2025-03-11T09:14:04.0130004Z ", "[2025-03-11T09:14:04.013Z] " or "09:14:04 ". */
static const char *skip_stamp(const char *line)
{
    const char *at = line + (*line == '[');
    size_t len = g_ascii_isdigit(*at) ? strspn(at, "0123456789-:.TZ+") : 0;
    bool clock = len >= 8 && memchr(at, ':', len);
    at += len + (*line == '[' && at[len] == ']');
    return clock && strchr(" \t", *at) ? after_space(at) : line;
}

static const char *skip_number(const char *line, long *ret_number)
{
    const char *digits = line + strspn(line, " \t");
    char *end;
    *ret_number = g_ascii_isdigit(*digits) ? strtol(digits, &end, 10) : -1;
    if (*ret_number < 0)
        return line;
    const char *at = end + (*end && strchr(":|.)", *end));
    at = str_or(str_after(at, " |"), str_or(str_after(at, " " BORDER), at));
    return strchr(" \t", *at) ? after_space(at) : line;
}

/* Numbers count as line numbers where three lines in a row have them in a row. */
static void strip_line_numbers(StrList lines)
{
    long *numbers = scratch_new(long, lines.len + 2);
    for (size_t i = 0; i < lines.len; i++)
        skip_number(lines.items[i], &numbers[i]);
    for (size_t i = 0, run; i < lines.len; i += run) {
        for (run = 1; i + run < lines.len && numbers[i] >= 0 && numbers[i + run] - (long)run == numbers[i];)
            run++;
        for (size_t j = i; run >= 3 && j < i + run; j++)
            lines.items[j] = skip_number(lines.items[j], &(long){ 0 });
    }
}

static const char *strip_marks(const char *line)
{
    for (const char *at; *(at = line + strspn(line, " ")) == '>';)
        line = after_space(at + 1);
    const char *start = line + strspn(line, " \t");
    if (str_starts(start, "```") && strlen(start) < 20 && !strchr(str_trim(start), ' '))
        return "";
    line = *start == '`' ? start + strspn(start, "`") : skip_stamp(line);
    size_t len = strlen(line);
    while (len && line[len - 1] == '`')
        len--;
    return str_copy_n(line, len);
}

/* Take the frame off a line from a terminal UI or a table. Sets *ret_cut if the text ran into the frame. */
static const char *strip_frame(const char *line, bool *ret_cut)
{
    const char *trimmed = str_trim(line), *inside = str_after(trimmed, BORDER);
    *ret_cut = false;
    if (*trimmed == '|' && str_ends(trimmed, "|"))
        return g_strdelimit(str_copy(trimmed), "|", ' ');
    if (!inside)
        return line;
    if (!str_ends(inside, BORDER))
        return after_space(inside);
    char *text =
        str_copy_n(after_space(inside), MAX(strlen(after_space(inside)), strlen(BORDER)) - strlen(BORDER));
    size_t len = strlen(text);
    *ret_cut = len > 40 && text[len - 2] != ' ';
    return g_strchomp(text);
}

char *paste_clean(Bytes text)
{
    StrList lines = str_split(plain_characters(to_utf8(text)), "\n");
    for (size_t i = 0; i < lines.len; i++)
        lines.items[i] = strip_marks(lines.items[i]);
    strip_line_numbers(lines);
    for (size_t i = 0; i < lines.len; i++)
        lines.items[i] = strip_marks(lines.items[i]);

    /* A line that was cut is joined to the next, and its break comes after, so that numbers stay right. */
    GString *out = scratch_buffer();
    size_t breaks = 0;
    bool cut = false;
    STR_EACH (line, lines) {
        bool was_cut = cut;
        const char *inside = strip_frame(line, &cut);
        for (; breaks && (!was_cut || *inside == ' '); breaks--)
            g_string_append(out, breaks > 1 ? "\n\v" : "\n");
        g_string_append(out, inside);
        breaks++;
    }
    return out->str;
}
