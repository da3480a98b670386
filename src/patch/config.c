/* The three walks of server-side apply over an object. Messages are upstream's, Go types and all. */
#include "patch/config.h"

#include "doc/json.h"
#include "patch/fieldset.h"
#include "patch/tree.h"

#define MAX_FAULTS 100

/* ---- Checking ---- */

/* The path to a value, on the stack: a member's key, an item's step, or else an index. */
typedef struct Place {
    const struct Place *parent;
    const Doc *key, *step;
    size_t index;
} Place;

static void add_fault(StrList *faults, const Place *at, const char *fault)
{
    const char *path = "";
    if (faults->len >= MAX_FAULTS)
        return;
    for (; at; at = at->parent)
        path = str_cat(at->key    ? str_cat(".", at->key->text)
                       : at->step ? fieldset_step_text(at->step)
                                  : strf("[%zu]", at->index),
                       path);
    str_list_add(faults, *path ? str_cat(path, ": ", fault) : fault);
}

static const char *go_type_of(const Doc *value)
{
    return value->type == DOC_STRING  ? "string"
           : value->type == DOC_BOOL  ? "bool"
           : value->type == DOC_ARRAY ? "[]interface {}"
                                      : "map[string]interface {}";
}

static const char *type_fault(const Schema *schema, const Doc *value)
{
    const char *wanted = NULL;
    switch (schema->type) {
    case SCHEMA_ANY:
    case SCHEMA_RAW:
    case SCHEMA_UNION:
        return NULL;
    case SCHEMA_INT32:
    case SCHEMA_INT64:
    case SCHEMA_DOUBLE:
        if (value->type == DOC_INT || value->type == DOC_FLOAT)
            return NULL;
        return str_cat("expected numeric (int or float), got ", go_type_of(value));
    case SCHEMA_STRING:
    case SCHEMA_BYTES:
        if (value->type == DOC_STRING)
            return NULL;
        return strf("expected string, got &value.valueUnstructured{Value:%s}", json_text(value));
    case SCHEMA_BOOL:
        wanted = value->type == DOC_BOOL ? NULL : "boolean";
        break;
    case SCHEMA_STRUCT:
    case SCHEMA_MAP:
        wanted = value->type == DOC_OBJECT ? NULL : "map";
        break;
    case SCHEMA_LIST:
        wanted = value->type == DOC_ARRAY ? NULL : "list";
        break;
    default:
        wanted = value->type < DOC_ARRAY ? NULL : "any scalar";
    }
    return wanted ? strf("expected %s, got &{%s}", wanted, go_syntax(value)) : NULL;
}

static const char *item_fault(const Schema *list, const Doc *item, const Doc *step)
{
    if (step->text[0] == 'v')
        return item->type == DOC_NULL ? "associative list without keys has an element that's an explicit null"
                                      : NULL;
    if (item->type != DOC_OBJECT)
        return item->type == DOC_NULL ? "associative list with keys may not have a null element"
                                      : "associative list with keys may not have non-map elements";
    if (!str_eq(step->text, "k:{}"))
        return NULL;
    return strf("associative list with keys has an element that omits all key fields [\"%s\"] "
                "(and doesn't have default values for any key fields)",
                str_join(str_list_of(list->keys), "\" \""));
}

static DocList steps_to_items(const Schema *schema, const Doc *list)
{
    DocList steps = { 0 };
    DOC_EACH (item, list, "")
        doc_list_add(&steps, step_to_item(schema, item));
    return steps;
}

static void check(const Schema *schema, const Doc *value, const Place *at, bool open, StrList *faults);

static void check_items(const Schema *schema, const Doc *list, const Place *at, bool open, StrList *faults)
{
    DocList steps = value_is_granular(schema, list) ? steps_to_items(schema, list) : (DocList){ 0 };
    const Doc *first = steps.len > 1 ? positions_of(steps) : NULL;
    DOC_EACH (item, list, "") {
        const Doc *step = steps.len ? steps.items[item_index] : NULL;
        const char *fault = step ? item_fault(schema, item, step) : NULL;
        if (fault) {
            add_fault(faults, at, strf("element %zu: %s", item_index, fault));
            return;
        }
        if (first && position_in(first, step) != (int64_t)item_index)
            add_fault(faults, at, str_cat("duplicate entries for key ", fieldset_step_text(step)));
        check(schema->items, item, &(Place){ at, NULL, step, item_index }, open, faults);
    }
}

/* `open` says that the value lies somewhere below a node that preserves unknown fields. */
static void check(const Schema *schema, const Doc *value, const Place *at, bool open, StrList *faults)
{
    if (!schema || value->type == DOC_NULL || schema->type == SCHEMA_RAW || schema->type == SCHEMA_UNION)
        return;
    const char *fault = type_fault(schema, value);
    open = open || schema->flags & SCHEMA_PRESERVES_UNKNOWN;
    if (fault) {
        add_fault(faults, at, fault);
    } else if (value->type == DOC_ARRAY) {
        check_items(schema, value, at, open, faults);
    } else if (value->type == DOC_OBJECT) {
        DOC_EACH_MEMBER (member, value, "") {
            const Schema *inner = schema_member(schema, key_bytes(member->key));
            Place place = { at, member->key };
            if (!inner && !open && schema->field_count) {
                add_fault(faults, &place, "field not declared in schema");
                return;
            }
            check(inner, member->value, &place, open && inner && inner->flags & SCHEMA_CUSTOM, faults);
        }
    }
}

StrList config_faults(const Schema *schema, const Doc *config)
{
    StrList faults = { 0 };
    check(schema, config, NULL, false, &faults);
    return faults;
}

/* ---- Merging ---- */

/* The configuration's items come in its order, and the others keep their place among those that both have,
 * as far as that order allows. */
static const Doc *merge_items(const Schema *schema, const Doc *live, const Doc *config)
{
    DocList live_steps = steps_to_items(schema, live), config_steps = steps_to_items(schema, config);
    const Doc *in_config = positions_of(config_steps);
    const Doc **partners = scratch_new(const Doc *, config->len); /* null where the live item is repeated */
    int64_t *places = scratch_new(int64_t, live->len);
    DOC_EACH (item, live, "") {
        int64_t place = places[item_index] = position_in(in_config, live_steps.items[item_index]);
        if (place >= 0)
            partners[place] = partners[place] ? &doc_null : item;
    }

    DocList items = { 0 };
    size_t next = 0, shared = 0;
    for (size_t i = 0; i < config->len; i++) {
        for (shared = MAX(shared, i); shared < config->len && !partners[shared];)
            shared++;
        /* Pass on through the live list up to the next item that both have. */
        for (; next < live->len; next++) {
            if (places[next] < 0)
                doc_list_add(&items, live->items[next]);
            else if (shared == config->len || places[next] == (int64_t)shared)
                break;
        }
        next += next < live->len && places[next] <= (int64_t)i;
        doc_list_add(&items, config_merge(schema->items, partners[i], config->items[i]));
    }
    for (; next < live->len; next++)
        if (places[next] < 0)
            doc_list_add(&items, live->items[next]);
    return array_like(live, items);
}

const Doc *config_merge(const Schema *schema, const Doc *live, const Doc *config)
{
    if (!live || !config || live == config)
        return config ? config : live;
    if (!value_is_granular(schema, live) || !live->len ||
        (config->type != DOC_NULL && config->type != live->type))
        return doc_equal(live, config) ? live : config;
    if (!config->len)
        return live;
    if (live->type == DOC_ARRAY)
        return merge_items(schema, live, config);
    MemberList members = { 0 };
    for (Zip z = zip_of(live, config); zip_next(&z);) {
        const Schema *inner = z.left && z.right ? schema_member(schema, key_bytes(z.key)) : NULL;
        member_list_add_doc(&members, z.key, config_merge(inner, z.left, z.right));
    }
    return object_like(live, members);
}

/* ---- Pruning ---- */

/* The two sets at one place in the object. A declared field counts as in a set if anything below it is. */
typedef struct {
    const Doc *released, *owned;
    bool inside_released;
    bool unowned; /* it, or something around it, is inside what was released and has no owner */
} Claims;

static const Doc *prune_parts(const Schema *schema, const Doc *value, Claims claims);

/* NULL if the part goes. */
static const Doc *prune_part(const Schema *schema, const Doc *value, const Doc *step, bool declared,
                             Claims outer)
{
    Claims claims = { member_at(outer.released, step), member_at(outer.owned, step) };
    if (!claims.released)
        return value;
    bool is_released = declared || fieldset_has_self(claims.released);
    bool is_owned = declared ? claims.owned != NULL : fieldset_has_self(claims.owned);
    claims.inside_released = outer.inside_released || is_released;
    claims.unowned = outer.unowned || (claims.inside_released && !is_owned);
    return is_released && claims.unowned ? NULL : prune_parts(schema, value, claims);
}

/* What loses its last part becomes null, which decoding then drops. */
static const Doc *prune_parts(const Schema *schema, const Doc *value, Claims claims)
{
    if (!claims.released->len || !value->len || !value_is_granular(schema, value))
        return value;
    if (value->type == DOC_ARRAY) {
        DocList items = { 0 };
        DOC_EACH (item, value, "")
            doc_list_add(&items, prune_part(schema->items, item, step_to_item(schema, item), false, claims));
        return items.len ? array_like(value, items) : &doc_null;
    }
    MemberList members = { 0 };
    DOC_EACH_MEMBER (member, value, "") {
        Bytes name = key_bytes(member->key);
        const Doc *kept = prune_part(schema_member(schema, name), member->value, step_to_member(member->key),
                                     schema_field(schema, name) != NULL, claims);
        if (kept)
            member_list_add_doc(&members, member->key, kept);
    }
    return members.len ? object_like(value, members) : &doc_null;
}

const Doc *config_prune(const Schema *schema, const Doc *object, const Doc *released, const Doc *owned)
{
    return released ? prune_parts(schema, object, (Claims){ released, owned }) : object;
}
