/* Strategic merge patch: a merge patch in which the schema makes some lists merge by a key, and members
 * that start with "$" give directions. Each step returns the result, or NULL after setting the error.
 *
 * A list's items are known by their identity: the JSON text of their merge key, or of a scalar itself. */
#include "doc/json.h"
#include "patch/patch.h"
#include "patch/tree.h"
#include "schema/schema.h"

#define DIRECTIVE "$patch"
#define RETAIN_KEYS "$retainKeys"
#define SET_ORDER "$setElementOrder"
#define DELETE_FROM "$deleteFromPrimitiveList"

/* Items, and their identities in the same order. */
typedef struct {
    DocList items, ids;
} Keyed;

static const Doc *merge_object(const Schema *schema, const Doc *object, const Doc *patch, Error *err);

static const Doc *bad_format(Error *err, const char *what)
{
    error_set(err, REASON_BAD_REQUEST, "invalid patch format of %s", what);
    return NULL;
}

static const Doc *bad_directive(Error *err, const Doc *patch)
{
    error_unexplained(err, "unknown patch type: %s in map: %s", go_syntax(doc_member(patch, DIRECTIVE)),
                      go_syntax(patch));
    return NULL;
}

/* A value with nothing to merge into loses the objects that carry a directive; NULL if it is one. */
static const Doc *without_directives(const Doc *doc)
{
    if (doc->type == DOC_ARRAY) {
        DocList items = { 0 };
        DOC_EACH (item, doc, "")
            doc_list_add(&items, without_directives(item));
        return array_like(doc, items);
    }
    if (doc->type != DOC_OBJECT)
        return doc;
    if (doc_member(doc, DIRECTIVE))
        return NULL;
    MemberList members = { 0 };
    DOC_EACH_MEMBER (member, doc, "") {
        const Doc *value = without_directives(member->value);
        if (value)
            member_list_add_doc(&members, member->key, value);
    }
    return object_like(doc, members);
}

/* ---- Lists ---- */

static void keyed_add(Keyed *list, const Doc *item, const Doc *id)
{
    doc_list_add(&list->items, item);
    doc_list_add(&list->ids, id);
}

static int identify(const Schema *schema, DocList items, Keyed *ret, Error *err)
{
    Keyed list = { 0 };
    FOR_EACH (item, items) {
        const Doc *id = schema->merge_key ? doc_member(item, schema->merge_key) : item;
        if (!id && item->type == DOC_OBJECT)
            return error_unexplained(err, "map: %s does not contain declared merge key: %s", go_syntax(item),
                                     schema->merge_key);
        if (!id)
            return error_unexplained(err, "list element types are not identical: %s", go_syntax(item));
        keyed_add(&list, item, doc_of_str(json_text(id)));
    }
    *ret = list;
    return 0;
}

static Keyed excluding(Keyed list, DocList ids)
{
    const Doc *unwanted = positions_of(ids);
    Keyed kept = { 0 };
    FOR_EACH (id, list.ids)
        if (!member_at(unwanted, id))
            keyed_add(&kept, list.items.items[id_index], id);
    return kept;
}

/* Each is [position, item, identity]. */
static int compare_positions(const Doc *a, const Doc *b)
{
    return (a->items[0]->integer > b->items[0]->integer) - (a->items[0]->integer < b->items[0]->integer);
}

/* The items that `positions` has, in its order, which brings those of one identity together. */
static Keyed in_order_of(Keyed list, const Doc *positions)
{
    DocList rows = { 0 };
    FOR_EACH (id, list.ids) {
        const Doc *row[] = { member_at(positions, id), list.items.items[id_index], id };
        if (row[0])
            doc_list_add(&rows, doc_of_list((DocList){ row, COUNT(row) }));
    }
    Keyed sorted = { 0 };
    FOR_EACH (row, doc_list_sorted(rows, compare_positions))
        keyed_add(&sorted, row->items[1], row->items[2]);
    return sorted;
}

/* The items that `order` names come in that order. Each of the others comes before the first of those that
 * it preceded in `before`. */
static DocList arrange(Keyed list, DocList order, DocList before)
{
    const Doc *earlier = positions_of(before);
    Keyed named = in_order_of(list, positions_of(order));
    Keyed others = in_order_of(excluding(list, order), positions_of(list.ids));
    DocList result = { 0 };
    size_t next = 0;
    FOR_EACH (item, named.items) {
        int64_t limit = position_in(earlier, named.ids.items[item_index]);
        for (; next < others.ids.len; next++) {
            int64_t position = position_in(earlier, others.ids.items[next]);
            if (position < 0 || position >= limit)
                break;
            doc_list_add(&result, others.items.items[next]);
        }
        doc_list_add(&result, item);
    }
    for (; next < others.items.len; next++)
        doc_list_add(&result, others.items.items[next]);
    return result;
}

/* A list in a patch, sorted out by what its items ask for. */
typedef struct {
    Keyed updates, deletions;
    bool replaces;
} ListPatch;

static int read_list_patch(const Schema *schema, const Doc *patch, ListPatch *ret, Error *err)
{
    DocList updates = { 0 }, deletions = { 0 };
    DOC_EACH (item, patch, "") {
        const Doc *directive = doc_member(item, DIRECTIVE);
        if (item->type == DOC_ARRAY)
            return error_set(err, REASON_INVALID, "lists of lists are not supported");
        if (!directive)
            doc_list_add(&updates, item);
        else if (doc_is(directive, "", "delete"))
            doc_list_add(&deletions, item);
        else if (doc_is(directive, "", "replace"))
            ret->replaces = true;
        else if (doc_is(directive, "", "merge"))
            return error_unexplained(err, "merging lists cannot yet be specified in the patch");
        else if (!bad_directive(err, item))
            return -1;
    }
    return identify(schema, updates, &ret->updates, err) < 0
               ? -1
               : identify(schema, deletions, &ret->deletions, err);
}

/* Merge each update into the first item of its identity, or add it at the end. */
static int merge_updates(const Schema *schema, Keyed *list, Keyed updates, Error *err)
{
    g_autoptr(GHashTable) places = str_table_new(NULL); /* identity -> index + 1 */
    for (size_t i = list->ids.len; i-- > 0;)
        g_hash_table_insert(places, g_strdup(list->ids.items[i]->text), GSIZE_TO_POINTER(i + 1));
    FOR_EACH (update, updates.items) {
        const Doc *id = updates.ids.items[update_index];
        size_t place = GPOINTER_TO_SIZE(g_hash_table_lookup(places, id->text));
        if (!place) {
            keyed_add(list, update, id);
            g_hash_table_insert(places, g_strdup(id->text), GSIZE_TO_POINTER(list->ids.len));
        } else if (schema->merge_key) {
            const Doc **item = &list->items.items[place - 1];
            *item = merge_object(schema->items, *item, update, err);
            if (!*item)
                return -1;
        }
    }
    return 0;
}

/* Are all of `ids` in `order`, and in that order? */
static bool follows_order(DocList ids, DocList order)
{
    size_t matched = 0;
    FOR_EACH (id, order)
        matched += matched < ids.len && doc_equal(ids.items[matched], id);
    return matched == ids.len || order.len == 0;
}

/* `order` is the list that came with $setElementOrder, or NULL. */
static const Doc *merge_list(const Schema *schema, const Doc *list, const Doc *patch, const Doc *order,
                             Error *err)
{
    ListPatch changes = { 0 };
    Keyed original, ordered;
    if (identify(schema, doc_items(list, ""), &original, err) < 0 ||
        read_list_patch(schema, patch, &changes, err) < 0 ||
        identify(schema, doc_items(order, ""), &ordered, err) < 0)
        return NULL;
    if (!follows_order(changes.updates.ids, ordered.ids)) {
        error_unexplained(err, "The order in patch list:\n%s\n doesn't match " SET_ORDER " list:\n%s\n",
                          go_syntax(patch), go_syntax(order));
        return NULL;
    }

    Keyed merged = changes.updates;
    DocList before = original.ids;
    if (!changes.replaces && (!patch || schema->flags & SCHEMA_PATCH_MERGES)) {
        merged = excluding(original, changes.deletions.ids);
        size_t survivors = merged.ids.len;
        if (merge_updates(schema, &merged, changes.updates, err) < 0)
            return NULL;
        /* Under an explicit order, Kubernetes counts a new item for each deleted one as having been last. */
        before = (DocList){ merged.ids.items, order ? MIN(original.ids.len, merged.ids.len) : survivors };
    }
    return array_like(list, arrange(merged, order ? ordered.ids : changes.updates.ids, before));
}

static const Doc *delete_scalars(const Schema *schema, const Doc *list, const Doc *patch, Error *err)
{
    Keyed original, unwanted;
    if (identify(schema, doc_items(list, ""), &original, err) < 0 ||
        identify(schema, doc_items(patch, ""), &unwanted, err) < 0)
        return NULL;
    return array_like(list, excluding(original, unwanted.ids).items);
}

/* ---- Objects ---- */

static bool is_list_directive(const Doc *key)
{
    return key->text[0] == '$' && (str_starts(key->text, SET_ORDER) || str_starts(key->text, DELETE_FROM));
}

static const Doc *retain_keys(const Doc *object, const Doc *patch, Error *err)
{
    const Doc *names = doc_member(patch, RETAIN_KEYS);
    if (!names)
        return object;
    if (names->type != DOC_ARRAY)
        return bad_format(err, "retainKeys");
    MemberList listed = { 0 }, kept = { 0 };
    DOC_EACH (name, names, "")
        if (name->type == DOC_STRING)
            member_list_add_doc(&listed, name, name);
    const Doc *retained = doc_of_members(listed);
    DOC_EACH_MEMBER (member, patch, "")
        if (member->value->type != DOC_NULL && !is_list_directive(member->key) &&
            !str_eq(member->key->text, RETAIN_KEYS) && !member_at(retained, member->key))
            return bad_format(err, "retainKeys");
    DOC_EACH_MEMBER (member, object, "")
        if (member_at(retained, member->key))
            member_list_add_doc(&kept, member->key, member->value);
    return object_like(object, kept);
}

/* Merge each list that the patch gives an order for, and take it out of *patch. */
static const Doc *merge_ordered_lists(const Schema *schema, const Doc *object, const Doc **patch, Error *err)
{
    DOC_EACH_MEMBER (member, *patch, "") {
        if (!str_starts(member->key->text, SET_ORDER))
            continue;
        const char *name = str_after(member->key->text, SET_ORDER "/");
        if (!name)
            return bad_format(err, "setElementOrder list");
        const Schema *field = schema_field(schema, bytes_of(name));
        const Doc *list = doc_member(object, name), *changes = doc_member(*patch, name);
        if (!field || field->type != SCHEMA_LIST || member->value->type != DOC_ARRAY ||
            (changes && changes->type != DOC_ARRAY)) {
            error_unexplained(err, "%s: expected a list field and lists for it", member->key->text);
            return NULL;
        }
        if (!list && !changes)
            continue;
        list = merge_list(field, list, list ? changes : without_directives(changes), member->value, err);
        if (!list)
            return NULL;
        doc_set_member(&object, "", name, list);
        doc_set_member(patch, "", name, NULL);
    }
    return object;
}

static const Doc *delete_from_lists(const Schema *schema, const Doc *object, const Doc *patch, Error *err)
{
    DOC_EACH_MEMBER (member, patch, "") {
        if (!str_starts(member->key->text, DELETE_FROM))
            continue;
        const char *name = str_after(member->key->text, DELETE_FROM "/");
        if (!name)
            return bad_format(err, "primitive list");
        const Schema *field = schema_field(schema, bytes_of(name));
        const Doc *list = doc_member(object, name);
        if (!field || doc_type(list) != DOC_ARRAY)
            continue;
        list = delete_scalars(field, list, member->value, err);
        if (!list)
            return NULL;
        doc_set_member(&object, "", name, list);
    }
    return object;
}

/* *ret is NULL if the member goes. */
static int merge_member(const Schema *schema, const Doc *value, const Doc *patch, const Doc **ret, Error *err)
{
    unsigned flags = schema ? schema->flags : 0;
    if (patch->type == DOC_NULL) {
        *ret = NULL;
        return 0;
    }
    if (doc_type(value) != patch->type) {
        *ret = without_directives(without_nulls(patch));
        return 0;
    }
    if (patch->type == DOC_OBJECT && !(flags & SCHEMA_PATCH_REPLACES))
        *ret = merge_object(schema, value, patch, err);
    else if (patch->type == DOC_ARRAY && flags & SCHEMA_PATCH_MERGES)
        *ret = merge_list(schema, value, patch, NULL, err);
    else
        *ret = doc_equal(value, patch) ? value : patch;
    return *ret ? 0 : -1;
}

static const Doc *merge_object(const Schema *schema, const Doc *object, const Doc *patch, Error *err)
{
    /* Directives sort before nearly every name, and most patches have none. */
    if (patch->len && (unsigned char)patch->members[0].key->text[0] <= '$') {
        const Doc *directive = doc_member(patch, DIRECTIVE);
        if (doc_is(directive, "", "delete"))
            return &doc_empty_object;
        if (doc_is(directive, "", "replace")) {
            doc_set_member(&patch, "", DIRECTIVE, NULL);
            return patch;
        }
        object = directive ? bad_directive(err, patch) : retain_keys(object, patch, err);
        object = object ? merge_ordered_lists(schema, object, &patch, err) : NULL;
        object = object ? delete_from_lists(schema, object, patch, err) : NULL;
        if (!object)
            return NULL;
    }
    MemberList members = { 0 };
    for (Zip z = zip_of(object, patch); zip_next(&z);) {
        const Doc *value = z.left;
        bool is_change = z.right && !is_list_directive(z.key) && !str_eq(z.key->text, RETAIN_KEYS);
        if (is_change &&
            merge_member(schema_member(schema, key_bytes(z.key)), z.left, z.right, &value, err) < 0)
            return NULL;
        if (value)
            member_list_add_doc(&members, z.key, value);
    }
    return object_like(object, members);
}

int patch_strategic(const Schema *schema, const Doc *object, const Doc *patch, const Doc **ret, Error *err)
{
    if (doc_type(patch) != DOC_OBJECT && doc_type(patch) != DOC_NULL)
        return error_set(err, REASON_BAD_REQUEST, "a strategic merge patch must be an object");
    const Doc *result = doc_type(patch) == DOC_NULL ? object : merge_object(schema, object, patch, err);
    if (!result)
        return -1;
    *ret = result;
    return 0;
}
