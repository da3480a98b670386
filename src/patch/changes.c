/* Field sets from objects: what an apply claims, and what differs between two versions.
 *
 * A granular list is first turned into an object keyed by the steps to its items, so that one walk serves
 * both. Subtrees that two versions share are never entered. */
#include "doc/json.h"
#include "patch/fieldset.h"
#include "patch/tree.h"

bool value_is_granular(const Schema *schema, const Doc *value)
{
    if (schema &&
        (schema->flags & SCHEMA_ATOMIC || schema->type == SCHEMA_RAW || schema->type == SCHEMA_UNION))
        return false;
    return doc_type(value) == (schema && schema->type == SCHEMA_LIST ? DOC_ARRAY : DOC_OBJECT);
}

const Doc *step_to_member(const Doc *key)
{
    char small[64];
    char *text = key->len + 2 <= sizeof(small) ? small : scratch_alloc(key->len + 2);
    text[0] = 'f';
    text[1] = ':';
    memcpy(text + 2, key->text, key->len);
    return doc_of_bytes((Bytes){ text, key->len + 2 });
}

static void write_keys(GString *out, const Schema *list, const Doc *item)
{
    const char *separator = "";
    g_string_append(out, "k:{");
    for (const char *const *name = list->keys; *name; name++) {
        const Doc *value = doc_member(item, *name);
        const Schema *field = value ? NULL : schema_field(list->items, bytes_of(*name));
        if (!value && !(field && field->default_json))
            continue;
        g_string_append(out, separator);
        json_write_string(out, bytes_of(*name));
        g_string_append_c(out, ':');
        if (value)
            json_write(out, value);
        else
            g_string_append(out, field->default_json);
        separator = ",";
    }
    g_string_append_c(out, '}');
}

const Doc *step_to_item(const Schema *list, const Doc *item)
{
    g_autoptr(GString) step = g_string_sized_new(64);
    if (list->keys && list->keys[0]) {
        write_keys(step, list, item);
    } else {
        g_string_append(step, "v:");
        json_write(step, item);
    }
    return doc_of_bytes(bytes_in(step));
}

/* Items that share a step, which an update may store, are put in one array and so count as one leaf. */
static const Doc *items_by_step(const Schema *schema, const Doc *list)
{
    MemberList members = { 0 };
    DocList steps = { 0 };
    DOC_EACH (item, list, "") {
        doc_list_add(&steps, step_to_item(schema, item));
        member_list_add_doc(&members, steps.items[item_index], item);
    }
    const Doc *distinct = doc_of_members(members);
    if (distinct->len == list->len)
        return distinct;

    const Doc *first = positions_of(steps);
    DocList *groups = scratch_new(DocList, list->len);
    DOC_EACH (item, list, "")
        doc_list_add(&groups[position_in(first, steps.items[item_index])], item);
    members = (MemberList){ 0 };
    DOC_EACH_MEMBER (member, first, "") {
        DocList group = groups[member->value->integer];
        member_list_add_doc(&members, member->key, group.len == 1 ? group.items[0] : doc_of_list(group));
    }
    return doc_of_members(members);
}

static bool is_list(const Schema *schema)
{
    return schema && schema->type == SCHEMA_LIST;
}

/* An object of the value's parts; NULL if it has none. */
static const Doc *parts_of(const Schema *schema, const Doc *value)
{
    if (!value || !value->len || !value_is_granular(schema, value))
        return NULL;
    return is_list(schema) ? items_by_step(schema, value) : value;
}

static const Schema *part_schema(const Schema *schema, const Doc *key)
{
    return is_list(schema) ? schema->items : schema_member(schema, key_bytes(key));
}

static const Doc *part_step(const Schema *schema, const Doc *key)
{
    return is_list(schema) ? key : step_to_member(key);
}

/* A declared field is claimed through its parts, if it has any. An item or a map's key is claimed itself
 * too. An empty granular list claims nothing. */
static const Doc *claimed(const Schema *schema, const Doc *value, bool declared)
{
    const Doc *parts = parts_of(schema, value);
    if (!parts)
        return declared && value->type == DOC_ARRAY && value_is_granular(schema, value) ? NULL
                                                                                        : &doc_empty_object;
    MemberList steps = { 0 };
    DOC_EACH_MEMBER (part, parts, "") {
        const Schema *field = schema_field(schema, key_bytes(part->key));
        const Doc *inner =
            claimed(field ? field : part_schema(schema, part->key), part->value, field != NULL);
        if (inner)
            member_list_add_doc(&steps, part_step(schema, part->key), inner);
    }
    return fieldset_of(steps, !declared);
}

const Doc *fieldset_claimed_by(const Schema *schema, const Doc *config)
{
    return config->len ? claimed(schema, config, true) : NULL;
}

/* Is this side something that cannot have parts, such as a string where the other side has an object? */
static bool is_other_shape(const Schema *schema, const Doc *value)
{
    return doc_type(value) != DOC_NULL && !value_is_granular(schema, value);
}

FieldChanges fieldset_changes(const Schema *schema, const Doc *before, const Doc *after)
{
    const Doc *old_parts = parts_of(schema, before), *new_parts = parts_of(schema, after);
    if (!old_parts && !new_parts) {
        if (!after)
            return (FieldChanges){ .removed = before ? &doc_empty_object : NULL };
        return (FieldChanges){ .changed = before && doc_equal(before, after) ? NULL : &doc_empty_object };
    }

    MemberList changed = { 0 }, removed = { 0 };
    for (Zip z = zip_of(old_parts, new_parts); zip_next(&z);) {
        if (z.left == z.right)
            continue;
        /* Scalars are most of an object, and need no schema. */
        bool nests = doc_type(z.left) >= DOC_ARRAY || doc_type(z.right) >= DOC_ARRAY;
        FieldChanges inner = fieldset_changes(nests ? part_schema(schema, z.key) : NULL, z.left, z.right);
        const Doc *step = inner.changed || inner.removed ? part_step(schema, z.key) : NULL;
        if (inner.changed)
            member_list_add_doc(&changed, step, inner.changed);
        if (inner.removed)
            member_list_add_doc(&removed, step, inner.removed);
    }
    bool is_new = !before || (after && (is_other_shape(schema, before) || is_other_shape(schema, after)));
    return (FieldChanges){ fieldset_of(changed, is_new), fieldset_of(removed, !after) };
}
