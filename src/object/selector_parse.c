/* Reading the selectors of a query string. */
#include "object/names.h"
#include "object/selector.h"

#define SPACES " \t\r\n"
#define SYMBOLS "=!(),<>"

/* The next word or symbol, without moving past it; "" at the end. */
static const char *peek(const char **at)
{
    *at += strspn(*at, SPACES);
    size_t len = strcspn(*at, SPACES SYMBOLS);
    if (!len && **at)
        len = str_starts(*at, "==") || str_starts(*at, "!=") ? 2 : 1;
    return str_copy_n(*at, len);
}

static const char *next(const char **at)
{
    const char *token = peek(at);
    *at += strlen(token);
    return token;
}

static bool accept(const char **at, const char *token)
{
    return str_eq(peek(at), token) && next(at);
}

static bool is_word(const char *token)
{
    return !strchr(SYMBOLS, *token);
}

static int unexpected(const char **at, const char *expected, Error *err)
{
    return error_set(err, REASON_BAD_REQUEST, "found '%s', expected: %s", peek(at), expected);
}

/* A value may be empty. */
static int parse_value(const char **at, StrList *values, Error *err)
{
    const char *value = is_word(peek(at)) ? next(at) : "";
    StrList faults = name_faults_label_value(value);
    if (faults.len)
        return error_set(err, REASON_BAD_REQUEST, "values[%zu]: Invalid value: %s: %s", values->len,
                         str_quote(value), str_join(faults, "; "));
    str_list_add(values, value);
    return 0;
}

static int parse_set(const char **at, StrList *values, Error *err)
{
    if (!accept(at, "("))
        return error_set(err, REASON_BAD_REQUEST, "found '%s' expected: '('", peek(at));
    do {
        if (parse_value(at, values, err) < 0)
            return -1;
    } while (accept(at, ","));
    return accept(at, ")") ? 0 : unexpected(at, "',' or ')'", err);
}

static int parse_bound(const char **at, StrList *values, Error *err)
{
    if (parse_value(at, values, err) < 0)
        return -1;
    if (!str_to_int(values->items[0], &(int64_t){ 0 }))
        return error_set(
            err, REASON_BAD_REQUEST,
            "values[0]: Invalid value: %s: for 'Gt', 'Lt' operators, the value must be an integer",
            str_quote(values->items[0]));
    return 0;
}

static int parse_requirement(const char **at, DocList *requirements, Error *err)
{
    static const struct {
        const char *token, *name;
        int (*parse)(const char **at, StrList *values, Error *err);
    } operators[] = {
        { "=", "In", parse_value }, { "==", "In", parse_value },     { "!=", "NotIn", parse_value },
        { "in", "In", parse_set },  { "notin", "NotIn", parse_set }, { ">", "Gt", parse_bound },
        { "<", "Lt", parse_bound },
    };
    bool negated = accept(at, "!");
    if (!is_word(peek(at)))
        return unexpected(at, "identifier", err);
    const char *key = next(at);
    StrList faults = name_faults_qualified(key), values = { 0 };
    if (faults.len)
        return error_set(err, REASON_BAD_REQUEST, "<nil>: Invalid value: %s: %s", str_quote(key),
                         str_join(faults, "; "));
    if (negated || str_in(peek(at), "", ",")) {
        doc_list_add(requirements,
                     doc_build("{key:%s, operator:%s}", key, negated ? "DoesNotExist" : "Exists"));
        return 0;
    }
    for (size_t i = 0; i < COUNT(operators); i++) {
        if (!accept(at, operators[i].token))
            continue;
        if (operators[i].parse(at, &values, err) < 0)
            return -1;
        doc_list_add(requirements, doc_build("{key:%s, operator:%s, values:%p}", key, operators[i].name,
                                             doc_of_strings(values)));
        return 0;
    }
    return unexpected(at, "in, notin, =, ==, !=, gt, lt", err);
}

int selector_parse(const char *text, const Doc **ret, Error *err)
{
    DocList requirements = { 0 };
    text = str_or(text, "");
    for (bool more = *peek(&text); more; more = accept(&text, ","))
        if (parse_requirement(&text, &requirements, err) < 0)
            return error_wrap(err, "unable to parse requirement");
    if (*peek(&text))
        return unexpected(&text, "',' or 'end of string'", err);
    *ret = &doc_empty_object;
    doc_set_list(ret, "matchExpressions", requirements);
    return 0;
}

/* Read a value up to the next bare comma, undoing the escapes \\, \, and \=. */
static int parse_field_value(const char **at, const char **ret, Error *err)
{
    GString *value = scratch_buffer();
    for (; **at && **at != ','; ++*at) {
        if (**at == '=')
            return error_set(err, REASON_BAD_REQUEST,
                             "invalid field selector: unescaped character in value: 61");
        if (**at == '\\' && (!*++*at || !strchr("\\,=", **at)))
            return error_set(err, REASON_BAD_REQUEST,
                             "invalid field selector: invalid escape sequence: \\%.1s", *at);
        g_string_append_c(value, **at);
    }
    *ret = value->str;
    return 0;
}

int field_selector_parse(const char *text, const Doc **ret, Error *err)
{
    DocList terms = { 0 };
    for (const char *at = str_or(text, ""), *value = NULL; *(at += strspn(at, ","));) {
        size_t len = strcspn(at, "=,");
        if (at[len] != '=')
            return error_set(err, REASON_BAD_REQUEST, "invalid selector: '%s'; can't understand '%.*s'", text,
                             (int)len, at);
        bool negated = len && at[len - 1] == '!';
        const char *key = str_copy_n(at, len - negated);
        at += len + 1 + (!negated && at[len + 1] == '=');
        if (parse_field_value(&at, &value, err) < 0)
            return -1;
        doc_list_add(&terms,
                     doc_build("{key:%s, operator:%s, values:[%s]}", key, negated ? "NotIn" : "In", value));
    }
    *ret = doc_of_list(terms);
    return 0;
}
