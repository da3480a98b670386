/* doc_build(): documents from templates. Templates are our own, so a mistake in one is an assertion. */
#include "doc/doc.h"

typedef struct {
    const char *template, *at;
    va_list args;
} Builder;

static const Doc *build_value(Builder *b);

static bool skip(Builder *b, const char *token)
{
    while (*b->at == ' ' || *b->at == '\n')
        b->at++;
    const char *after = *b->at == *token ? str_after(b->at, token) : NULL;
    if (after)
        b->at = after;
    return after != NULL;
}

static void expect(Builder *b, bool found)
{
    if (!found)
        g_error("bad template at offset %td of: %s", b->at - b->template, b->template);
}

static const Doc *take_text(Builder *b, size_t len)
{
    b->at += len;
    return doc_of_bytes((Bytes){ b->at - len, len });
}

static const Doc *build_quoted(Builder *b, const char *quote)
{
    const Doc *text = take_text(b, strcspn(b->at, quote));
    expect(b, *b->at++ == *quote);
    return text;
}

static const Doc *build_key(Builder *b)
{
    if (skip(b, "'"))
        return build_quoted(b, "'");
    if (skip(b, "\""))
        return build_quoted(b, "\"");
    return skip(b, "%s") ? doc_of_str(va_arg(b->args, const char *)) : take_text(b, strcspn(b->at, ": "));
}

static const Doc *build_object(Builder *b)
{
    MemberList members = { 0 };
    while (!skip(b, "}")) {
        const Doc *key = build_key(b);
        expect(b, skip(b, ":"));
        const Doc *value = build_value(b);
        member_list_add_doc(&members, key, key ? value : NULL);
        expect(b, skip(b, ",") || *b->at == '}');
    }
    return doc_of_members(members);
}

static const Doc *build_array(Builder *b)
{
    DocList items = { 0 };
    while (!skip(b, "]")) {
        doc_list_add(&items, build_value(b));
        expect(b, skip(b, ",") || *b->at == ']');
    }
    return doc_of_list(items);
}

static const Doc *build_argument(Builder *b)
{
    if (skip(b, "s"))
        return doc_of_str(va_arg(b->args, const char *));
    if (skip(b, "p"))
        return va_arg(b->args, const Doc *);
    if (skip(b, "d"))
        return doc_of_int(va_arg(b->args, int));
    if (skip(b, "ld"))
        return doc_of_int(va_arg(b->args, long));
    expect(b, skip(b, "zu"));
    return doc_of_int((int64_t)va_arg(b->args, size_t));
}

static const Doc *build_value(Builder *b)
{
    if (skip(b, "%"))
        return build_argument(b);
    if (skip(b, "{"))
        return build_object(b);
    if (skip(b, "["))
        return build_array(b);
    if (*b->at == '\'' || *b->at == '"')
        return build_key(b);
    if (skip(b, "true"))
        return &doc_true;
    if (skip(b, "false"))
        return &doc_false;
    if (skip(b, "null"))
        return &doc_null;
    char *end;
    int64_t number = strtoll(b->at, &end, 10);
    expect(b, end != b->at);
    b->at = end;
    return doc_of_int(number);
}

const Doc *doc_build(const char *template, ...)
{
    Builder b = { template, template };
    va_start(b.args, template);
    const Doc *doc = build_value(&b);
    va_end(b.args);
    expect(&b, *b.at == '\0');
    return doc;
}
