/* Small operations on documents that the patches share. */
#include "patch/tree.h"

#include "doc/json.h"
#include "object/status.h"

const Doc *object_like(const Doc *original, MemberList members)
{
    bool same = doc_type(original) == DOC_OBJECT && original->len == members.len &&
                (!members.len || memcmp(original->members, members.items, members.len * sizeof(Member)) == 0);
    return same ? original : doc_of_members(members);
}

const Doc *array_like(const Doc *original, DocList items)
{
    bool same = doc_type(original) == DOC_ARRAY && original->len == items.len &&
                (!items.len || memcmp(original->items, items.items, items.len * sizeof(Doc *)) == 0);
    return same ? original : doc_of_list(items);
}

const Doc *positions_of(DocList keys)
{
    MemberList members = { 0 };
    for (size_t i = keys.len; i-- > 0;)
        member_list_add_doc(&members, keys.items[i], doc_of_int((int64_t)i));
    return doc_of_members(members);
}

int64_t position_in(const Doc *positions, const Doc *key)
{
    const Doc *position = member_at(positions, key);
    return position ? position->integer : -1;
}

const Doc *without_nulls(const Doc *doc)
{
    if (doc->type == DOC_ARRAY) {
        DocList items = { 0 };
        DOC_EACH (item, doc, "")
            doc_list_add(&items, without_nulls(item));
        return array_like(doc, items);
    }
    if (doc->type != DOC_OBJECT)
        return doc;
    MemberList members = { 0 };
    DOC_EACH_MEMBER (member, doc, "")
        if (member->value->type != DOC_NULL)
            member_list_add_doc(&members, member->key, without_nulls(member->value));
    return object_like(doc, members);
}

static void append_go_syntax(GString *out, const Doc *doc)
{
    if (doc->type != DOC_OBJECT && doc->type != DOC_ARRAY) {
        g_string_append(out, doc->type == DOC_STRING ? doc->text
                             : doc->type == DOC_NULL ? "<nil>"
                                                     : json_text(doc));
        return;
    }
    g_string_append(out, doc->type == DOC_OBJECT ? "map[" : "[");
    for (size_t i = 0; i < doc->len; i++) {
        g_string_append(out, i ? " " : "");
        if (doc->type == DOC_OBJECT)
            g_string_append_printf(out, "%s:", doc->members[i].key->text);
        append_go_syntax(out, doc->type == DOC_OBJECT ? doc->members[i].value : doc->items[i]);
    }
    g_string_append_c(out, ']');
}

const char *go_syntax(const Doc *doc)
{
    GString *out = scratch_buffer();
    append_go_syntax(out, doc ? doc : &doc_null);
    return out->str;
}

int error_unexplained(Error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    error_set(err, REASON_INTERNAL, "%s", strfv(format, args));
    va_end(args);
    return error_with_status(err, doc_build("{reason:''}"));
}
