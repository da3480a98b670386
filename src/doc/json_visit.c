/* A document forgets the order of its members, so what is to be reported in a client's own order is found
 * again in the text. */
#include "doc/json.h"

typedef struct {
    Bytes rest;
    GString *path;
    JsonVisit *visit;
    void *data;
} Scan;

/* The next character that is not a space or a separator. */
static char peek(Scan *s)
{
    while (s->rest.len && strchr(" \t\r\n,:", *s->rest.data))
        s->rest = (Bytes){ s->rest.data + 1, s->rest.len - 1 };
    return s->rest.len ? *s->rest.data : '\0';
}

static bool accept(Scan *s, char c)
{
    if (peek(s) != c)
        return false;
    s->rest = (Bytes){ s->rest.data + 1, s->rest.len - 1 };
    return true;
}

static bool scan_value(Scan *s)
{
    const Doc *token;
    bool is_object = accept(s, '{');
    if (!is_object && !accept(s, '['))
        return json_parse_next(&s->rest, &token, NULL) == 0;
    for (size_t index = 0, parent_len = s->path->len; !accept(s, is_object ? '}' : ']'); index++) {
        if (!is_object) {
            g_string_append_printf(s->path, "[%zu]", index);
        } else if (json_parse_next(&s->rest, &token, NULL) == 0) {
            g_string_append_printf(s->path, "%s%s", parent_len ? "." : "", doc_str(token, ""));
            s->visit(bytes_in(s->path), s->data);
        }
        if (!scan_value(s))
            return false;
        g_string_truncate(s->path, parent_len);
    }
    return true;
}

void json_visit_members(Bytes text, JsonVisit *visit, void *data)
{
    scan_value(&(Scan){ text, scratch_buffer(), visit, data });
}
