/* JSONPath is read as it is evaluated: each step turns the values selected so far into the next ones. */
#include "crd/jsonpath.h"

#include "doc/json.h"

#define MAX_SELECTED 100000 /* "..", repeated, would otherwise multiply them without end */

static bool select_path(const char *path, bool in_filter, DocList *values);

static void add_children(DocList *out, const Doc *value)
{
    doc_list_extend(out, doc_items(value, ""));
    DOC_EACH_MEMBER (member, value, "")
        doc_list_add(out, member->value);
}

static void add_descendants(DocList *out, const Doc *value)
{
    if (value->type < DOC_ARRAY || out->len > MAX_SELECTED)
        return;
    doc_list_add(out, value);
    for (size_t i = 0; i < value->len; i++)
        add_descendants(out, value->type == DOC_ARRAY ? value->items[i] : value->members[i].value);
}

/* A name, in which a backslash makes the next character plain. */
static const char *read_name(const char **at)
{
    GString *name = scratch_buffer();
    for (; **at && !strchr(" \t\n\r.,[]$@{}", **at); ++*at) {
        *at += **at == '\\' && (*at)[1];
        g_string_append_c(name, **at);
    }
    return name->str;
}

/* One side of a filter's comparison: a literal, or a path from `item`. */
static bool read_operand(const char *text, const Doc *item, const Doc **ret)
{
    text = str_trim(text);
    size_t len = strlen(text);
    if (len >= 2 && *text == '\'' && text[len - 1] == '\'') {
        *ret = doc_of_bytes((Bytes){ text + 1, len - 2 });
        return true;
    }
    if (json_parse(bytes_of(text), ret, NULL) == 0)
        return true;
    DocList values = { &item, item != NULL };
    bool valid = select_path(text, true, &values);
    *ret = values.len ? values.items[0] : NULL;
    return valid;
}

static bool compare(const Doc *a, const char *op, const Doc *b)
{
    if (!a || !b || a->type != b->type)
        return false;
    int order = a->type == DOC_STRING ? strcmp(a->text, b->text)
                : a->type == DOC_BOOL
                    ? a->integer != b->integer
                    : (doc_float(a, "") > doc_float(b, "")) - (doc_float(a, "") < doc_float(b, ""));
    if (str_eq(op, "!="))
        return order != 0;
    return order == 0 ? str_in(op, "==", "<=", ">=") : *op == (order < 0 ? '<' : '>');
}

/* Returns whether the filter is well-formed. */
static bool apply_filter(const char *filter, const Doc *item, DocList *out)
{
    size_t left = strcspn(filter, "!<>="), op = strspn(filter + left, "!<>=");
    const Doc *a, *b = NULL;
    if (!read_operand(str_copy_n(filter, left), item, &a) ||
        (op && !read_operand(filter + left + op, item, &b)))
        return false;
    if (op ? compare(a, str_copy_n(filter + left, op), b) : a != NULL)
        doc_list_add(out, item);
    return true;
}

/* "2", "-1", "1:3" or "*". */
static bool apply_slice(const char *text, DocList values, DocList *out)
{
    StrList parts = str_split(str_eq(text, "*") ? ":" : text, ":");
    int64_t numbers[] = { 0, INT64_MAX, 1 };
    for (size_t i = 0; i < parts.len; i++)
        if (i == COUNT(numbers) || (*parts.items[i] && !str_to_int(parts.items[i], &numbers[i])))
            return false;
    FOR_EACH (value, values) {
        int64_t len = value->type == DOC_ARRAY ? value->len : 0;
        int64_t from = numbers[0] + (numbers[0] < 0 ? len : 0), to = numbers[1] + (numbers[1] < 0 ? len : 0);
        for (int64_t i = from; i >= 0 && i < MIN(to, len) && numbers[2] > 0;
             i += parts.len > 1 ? MIN(numbers[2], len) : len)
            doc_list_add(out, value->items[i]);
    }
    return true;
}

static bool apply_brackets(const char *text, DocList values, DocList *out)
{
    STR_EACH (part, str_split(*text ? text : "0", ",")) {
        const char *choice = str_trim(part);
        size_t len = strlen(choice);
        DocList found = values;
        if (len < 2 || *choice != '\'' || choice[len - 1] != '\'') {
            if (!apply_slice(choice, values, out))
                return false;
        } else if (select_path(str_cat(".", str_copy_n(choice + 1, len - 2)), true, &found)) {
            doc_list_extend(out, found);
        }
        if (out->len > MAX_SELECTED)
            break;
    }
    return true;
}

static bool select_step(const char **at, bool in_filter, DocList values, DocList *out)
{
    const char *start = *at, *end;
    if (str_starts(start, "..")) {
        *at += 1 + !g_ascii_isalnum(start[2]);
        FOR_EACH (value, values)
            add_descendants(out, value);
    } else if (*start == '.') {
        ++*at;
        const char *name = read_name(at);
        FOR_EACH (value, values) {
            if (str_eq(name, "*"))
                add_children(out, value);
            else
                doc_list_add(out, *name ? doc_member(value, name) : value);
        }
    } else if (str_starts(start, "[?(") && !in_filter && (end = strstr(start, ")]"))) {
        const char *filter = str_copy_n(start + 3, (size_t)(end - start - 3));
        *at = end + 2;
        FOR_EACH (value, values)
            DOC_EACH (item, value, "")
                apply_filter(filter, item, out);
        return apply_filter(filter, NULL, out);
    } else if (*start == '[' && (end = strchr(start, ']'))) {
        *at = end + 1;
        return apply_brackets(str_copy_n(start + 1, (size_t)(end - start - 1)), values, out);
    } else {
        return false;
    }
    return true;
}

static bool select_path(const char *path, bool in_filter, DocList *values)
{
    while (*(path += strspn(path, " @$"))) {
        DocList next = { 0 };
        if (!select_step(&path, in_filter, *values, &next))
            return false;
        *values = next;
    }
    return true;
}

bool jsonpath_first(const char *path, const Doc *doc, const Doc **ret)
{
    DocList values = { &doc, doc != NULL };
    bool valid = select_path(path, false, &values);
    *ret = valid && values.len ? values.items[0] : NULL;
    return valid;
}

/* What follows a "[": a quoted name and the "]". */
static int read_bracketed(const char **at, const char **ret, Error *err)
{
    const char *start = *at + 1, *end = start;
    if (**at != '\'')
        return error_set(err, REASON_INVALID, "expected single quoted string but got %s", *at);
    while (*end && *end != '\'')
        end += 1 + (*end == '\\' && end[1]);
    if (!str_starts(end, "']"))
        return error_set(err, REASON_INVALID, "unexpected end of JSON path");
    *ret = scratch_defer(g_free, g_strcompress(str_copy_n(start, (size_t)(end - start))));
    *at = end + 2;
    return 0;
}

int field_path_parse(const char *text, const Doc *schema, bool brackets, FieldPath *ret, Error *err)
{
    const char *spelling = "";
    while (*text) {
        char opener = *text++;
        const char *name = str_copy_n(text, strcspn(text, ".[]"));
        if (opener == '[' && !brackets)
            return error_set(err, REASON_INVALID, "array notation is not allowed");
        if (opener != '[' && opener != '.')
            return error_set(err, REASON_INVALID, "expected [ or . but got: %c%s", opener,
                             opener == ']' ? "" : name);
        if (!*text)
            return error_set(err, REASON_INVALID, "unexpected end of JSON path");
        if (opener == '.')
            text += strlen(name);
        else if (read_bracketed(&text, &name, err) < 0)
            return -1;

        const Doc *properties = doc_get(schema, "properties");
        schema = properties ? doc_member(properties, name) : doc_get(schema, "additionalProperties");
        if (!schema)
            return error_set(err, REASON_INVALID, "does not refer to a valid field");
        spelling =
            properties ? str_cat(spelling, *spelling ? "." : "", name) : strf("%s[%s]", spelling, name);
    }
    *ret = (FieldPath){ spelling, schema };
    return 0;
}
