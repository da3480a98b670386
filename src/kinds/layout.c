/* Some messages and annotations hold a value as Go prints its struct: members in the order of declaration,
 * and under their Go names where the struct is one of the server's own. A layout states that order. */
#include "kinds/check.h"

#include "doc/json.h"

static const Doc *member_in_any_case(const Doc *object, const char *name)
{
    DOC_EACH_MEMBER (member, object, "")
        if (g_ascii_strcasecmp(member->key->text, name) == 0)
            return member->value;
    return NULL;
}

static const char *past_group(const char *layout)
{
    int depth = 0;
    do
        depth += (*layout == '{') - (*layout == '}');
    while (*++layout && depth);
    return layout;
}

static void write_struct(GString *out, const Doc *value, const char *layout);

static void write_members(GString *out, const Doc *object, const char *layout)
{
    const char *separator = "";
    while (*(layout += strspn(layout, " ")) && *layout != '}') {
        const char *name = str_copy_n(layout, strcspn(layout, " ={}")), *rest = layout + strlen(name);
        const Doc *value = member_in_any_case(object, name);
        layout = *rest == '{' ? past_group(rest) : rest + strcspn(rest, " }");
        if (!value && g_ascii_islower(*name))
            continue;
        g_string_append_printf(out, "%s\"%s\":", separator, name);
        separator = ",";
        if (!value && *rest == '=')
            g_string_append(out, g_strdelimit(str_copy_n(rest + 1, (size_t)(layout - rest - 1)), "'", '"'));
        else if (*rest == '{')
            write_struct(out, value, rest + 1);
        else
            json_write(out, value ? value : &doc_null);
    }
}

static void write_struct(GString *out, const Doc *value, const char *layout)
{
    if (doc_type(value) == DOC_OBJECT) {
        g_string_append_c(out, '{');
        write_members(out, value, layout);
        g_string_append_c(out, '}');
    } else if (doc_type(value) == DOC_ARRAY) {
        g_string_append_c(out, '[');
        DOC_EACH (item, value, "") {
            g_string_append(out, item_index ? "," : "");
            write_struct(out, item, layout);
        }
        g_string_append_c(out, ']');
    } else {
        json_write(out, value ? value : &doc_null);
    }
}

const char *json_as_struct(const Doc *value, const char *layout)
{
    GString *out = scratch_buffer();
    write_struct(out, value, layout);
    return out->str;
}
