/* Matching and printing selectors. */
#include "object/selector.h"

bool labels_include(const Doc *labels, const Doc *wanted)
{
    DOC_EACH_MEMBER (label, wanted, "")
        if (!doc_equal(doc_member_n(labels, label->key->text, label->key->len), label->value))
            return false;
    return true;
}

bool requirement_matches(const Doc *requirement, const Doc *labels)
{
    const char *op = doc_str(requirement, "operator");
    const Doc *label = doc_member(labels, doc_str(requirement, "key"));
    if (str_in(op, "In", "NotIn"))
        return (label && doc_contains(requirement, "values", doc_str(label, ""))) == str_eq(op, "In");
    if (str_in(op, "Exists", "DoesNotExist"))
        return (label != NULL) == str_eq(op, "Exists");

    const Doc *values = doc_get(requirement, "values");
    int64_t value, bound;
    if (doc_len(values, "") != 1 || !str_to_int(doc_str(label, ""), &value) ||
        !str_to_int(doc_str(doc_at(values, 0), ""), &bound))
        return false;
    return str_eq(op, "Gt") ? value > bound : str_eq(op, "Lt") && value < bound;
}

bool selector_matches(const Doc *selector, const Doc *labels)
{
    if (doc_type(selector) != DOC_OBJECT || !labels_include(labels, doc_member(selector, "matchLabels")))
        return false;
    DOC_EACH (requirement, selector, "matchExpressions")
        if (!requirement_matches(requirement, labels))
            return false;
    return true;
}

static const char *requirement_format(const Doc *requirement)
{
    static const struct {
        const char *op, *before, *between, *after;
    } forms[] = {
        { "=", "", "=", "" },     { "In", "", " in (", ")" },      { "NotIn", "", " notin (", ")" },
        { "Exists", "", "", "" }, { "DoesNotExist", "!", "", "" }, { "Gt", "", ">", "" },
        { "Lt", "", "<", "" },
    };
    const char *values = str_join(str_list_sorted(doc_strings(requirement, "values")), ",");
    for (size_t i = 0; i < COUNT(forms); i++)
        if (doc_is(requirement, "operator", forms[i].op))
            return str_cat(forms[i].before, doc_str(requirement, "key"), forms[i].between, values,
                           forms[i].after);
    return "<error>";
}

static int compare_by_key(const Doc *a, const Doc *b)
{
    return strcmp(doc_str(a, "key"), doc_str(b, "key"));
}

const char *selector_format(const Doc *selector)
{
    DocList requirements = { 0 };
    DOC_EACH_MEMBER (label, selector, "matchLabels")
        doc_list_add(&requirements,
                     doc_build("{key:%p, operator:'=', values:[%p]}", label->key, label->value));
    doc_list_extend(&requirements, doc_items(selector, "matchExpressions"));
    StrList parts = { 0 };
    FOR_EACH (requirement, doc_list_sorted(requirements, compare_by_key))
        str_list_add(&parts, requirement_format(requirement));
    return str_join(parts, ",");
}

const char *field_selector_exact(const Doc *selector, const char *field)
{
    DOC_EACH (term, selector, "")
        if (doc_is(term, "key", field) && doc_is(term, "operator", "In"))
            return doc_str(doc_at(doc_get(term, "values"), 0), "");
    return NULL;
}
