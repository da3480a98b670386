/* The algebra of field sets. A result shares every subtree that it can with its first operand. */
#include "patch/fieldset.h"

#include "doc/json.h"
#include "patch/tree.h"

/* "." sorts before every step. */
static bool is_self_key(const Doc *key)
{
    return key->text[0] == '.';
}

bool fieldset_has_self(const Doc *set)
{
    return set && (set->len == 0 || is_self_key(set->members[0].key));
}

const Doc *fieldset_of(MemberList steps, bool self)
{
    if (!steps.len)
        return self ? &doc_empty_object : NULL;
    if (self) {
        member_list_add(&steps, ".", &doc_empty_object);
        Member dot = steps.items[steps.len - 1];
        memmove(steps.items + 1, steps.items, (steps.len - 1) * sizeof(Member));
        steps.items[0] = dot;
    }
    return doc_of_members(steps);
}

const Doc *fieldset_union(const Doc *a, const Doc *b)
{
    if (!a || !b || a == b)
        return a ? a : b;
    MemberList steps = { 0 };
    bool self = fieldset_has_self(a) || fieldset_has_self(b), same = self == fieldset_has_self(a);
    for (Zip z = zip_of(a, b); zip_next(&z);) {
        if (is_self_key(z.key))
            continue;
        const Doc *inner = fieldset_union(z.left, z.right);
        same = same && inner == z.left;
        member_list_add_doc(&steps, z.key, inner);
    }
    return same ? a : fieldset_of(steps, self);
}

/* The paths of `a` that are in `b`, or those that are not. */
static const Doc *select_paths(const Doc *a, const Doc *b, bool in_b)
{
    if (!a || !b)
        return in_b ? NULL : a;
    MemberList steps = { 0 };
    bool self = fieldset_has_self(a) && fieldset_has_self(b) == in_b, same = self == fieldset_has_self(a);
    for (const Member *step = a->members; step < a->members + a->len; step++) {
        if (is_self_key(step->key))
            continue;
        const Doc *inner = select_paths(step->value, member_at(b, step->key), in_b);
        same = same && inner == step->value;
        if (inner)
            member_list_add_doc(&steps, step->key, inner);
    }
    return same ? a : fieldset_of(steps, self);
}

const Doc *fieldset_intersection(const Doc *a, const Doc *b)
{
    return select_paths(a, b, true);
}

const Doc *fieldset_difference(const Doc *a, const Doc *b)
{
    return select_paths(a, b, false);
}

static const Doc *without_path(const Doc *set, const char *path)
{
    size_t name_len = strcspn(path, ".");
    const Member *found = NULL;
    for (size_t i = 0; set && i < set->len && !found; i++) {
        const Doc *key = set->members[i].key;
        if (key->len == name_len + 2 && key->text[0] == 'f' && memcmp(key->text + 2, path, name_len) == 0)
            found = &set->members[i];
    }
    if (!found)
        return set;
    const Doc *inner = path[name_len] ? without_path(found->value, path + name_len + 1) : NULL;
    if (inner == found->value)
        return set;
    MemberList steps = { 0 };
    for (const Member *step = set->members; step < set->members + set->len; step++)
        if (step == found ? inner != NULL : !is_self_key(step->key))
            member_list_add_doc(&steps, step->key, step == found ? inner : step->value);
    return fieldset_of(steps, fieldset_has_self(set));
}

const Doc *fieldset_excluding(const Doc *set, const char *const *paths)
{
    for (; paths && *paths; paths++)
        set = without_path(set, *paths);
    return set;
}

/* The JSON value in a "k:", "v:" or "i:" step, or NULL. */
static const Doc *step_value(const Doc *step)
{
    const Doc *value;
    return json_parse((Bytes){ step->text + 2, step->len - 2 }, &value, NULL) < 0 ? NULL : value;
}

static bool parse_steps(const Doc *fields, const Doc **ret)
{
    MemberList steps = { 0 };
    bool self = fields->len == 0;
    if (fields->type != DOC_OBJECT)
        return false;
    DOC_EACH_MEMBER (member, fields, "") {
        const Doc *step = member->key, *inner;
        if (str_eq(step->text, ".")) {
            self = true;
            continue;
        }
        if (step->len < 2 || step->text[1] != ':' || !parse_steps(member->value, &inner))
            return false;
        char sort = step->text[0];
        if (sort == 'k' || sort == 'v' || sort == 'i') {
            const Doc *value = step_value(step);
            if (!value || (sort == 'k' && value->type != DOC_OBJECT))
                return false;
            step = doc_of_str(strf("%c:%s", sort, json_text(value)));
        } else if (sort != 'f') {
            continue; /* left for a later release to give a meaning */
        }
        if (inner)
            member_list_add_doc(&steps, step, inner);
    }
    *ret = fieldset_of(steps, self);
    return true;
}

bool fieldset_parse(const Doc *fields, const Doc **ret)
{
    const Doc *set = NULL;
    if (fields && !parse_steps(fields, &set))
        return false;
    *ret = fieldset_difference(set, &doc_empty_object); /* the root is not a field */
    return true;
}

static const char *value_text(const Doc *value)
{
    return doc_type(value) == DOC_STRING ? str_quote(value->text) : json_text(value);
}

const char *fieldset_step_text(const Doc *step)
{
    if (step->text[0] == 'f')
        return str_cat(".", step->text + 2);
    if (step->text[0] != 'k')
        return str_cat(step->text[0] == 'v' ? "[=" : "[", value_text(step_value(step)), "]");
    StrList keys = { 0 };
    DOC_EACH_MEMBER (key, step_value(step), "")
        str_list_add(&keys, str_cat(key->key->text, "=", value_text(key->value)));
    return str_cat("[", str_join(keys, ","), "]");
}

/* Shorter paths come first, as they do upstream. */
static void list_paths(const Doc *set, const char *prefix, StrList *paths)
{
    DOC_EACH_MEMBER (step, set, "")
        if (!is_self_key(step->key) && fieldset_has_self(step->value))
            str_list_add(paths, str_cat(prefix, fieldset_step_text(step->key)));
    DOC_EACH_MEMBER (step, set, "")
        if (step->value->len)
            list_paths(step->value, str_cat(prefix, fieldset_step_text(step->key)), paths);
}

StrList fieldset_paths(const Doc *set)
{
    StrList paths = { 0 };
    list_paths(set, "", &paths);
    return paths;
}

const Doc *fieldset_fit(const Schema *schema, const Doc *set)
{
    if (!schema || !set || !set->len)
        return set;
    if (schema->flags & SCHEMA_ATOMIC)
        return &doc_empty_object;
    MemberList steps = { 0 };
    DOC_EACH_MEMBER (step, set, "") {
        const Doc *key = step->key;
        const Schema *inner = key->text[0] == 'f'
                                  ? schema_member(schema, (Bytes){ key->text + 2, key->len - 2 })
                                  : schema->items;
        member_list_add_doc(&steps, key, fieldset_fit(inner, step->value));
    }
    return object_like(set, steps);
}
