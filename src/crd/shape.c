#include "crd/shape.h"

#include "doc/json.h"

struct ShapeSet {
    GHashTable *shapes; /* by the address of their documents */
    Shape *root;
    CelEnv *env;
};

static void shape_free(void *data)
{
    Shape *shape = data;
    if (!shape)
        return;
    for (size_t i = 0; shape->rules && i < doc_len(shape->doc, X_RULES); i++)
        g_free(shape->rules[i].failure);
    g_free(shape->rules);
    regex_free(shape->pattern);
    g_strfreev((char **)shape->schema.keys);
    g_free((char *)shape->schema.default_json);
    g_free(shape);
}

ShapeSet *shape_set_new(void)
{
    ShapeSet *set = g_new0(ShapeSet, 1);
    set->shapes = g_hash_table_new_full(NULL, NULL, NULL, shape_free);
    return set;
}

void shape_set_free(ShapeSet *set)
{
    if (!set)
        return;
    g_hash_table_unref(set->shapes);
    shape_free(set->root);
    cel_env_free(set->env);
    g_free(set);
}

static void read_type(Shape *shape)
{
    static const struct {
        const char *name;
        SchemaType type;
        unsigned takes;
    } types[] = {
        { "object", SCHEMA_STRUCT, 1 << DOC_OBJECT },
        { "string", SCHEMA_STRING, 1 << DOC_STRING },
        { "array", SCHEMA_LIST, 1 << DOC_ARRAY },
        { "integer", SCHEMA_INT64, 1 << DOC_INT },
        { "boolean", SCHEMA_BOOL, 1 << DOC_BOOL },
        { "number", SCHEMA_DOUBLE, 1 << DOC_INT | 1 << DOC_FLOAT },
    };
    const char *name = doc_str(shape->doc, "type");
    for (size_t i = 0; i < COUNT(types); i++)
        if (str_eq(types[i].name, name)) {
            shape->schema.type = (uint8_t)types[i].type;
            shape->types = (uint8_t)types[i].takes;
        }
    if (doc_bool(shape->doc, X_INT_OR_STRING)) {
        shape->schema.type = SCHEMA_INT_OR_STRING;
        shape->types = 1 << DOC_INT | 1 << DOC_STRING;
    }
}

static void read_keywords(Shape *shape)
{
    const Doc *doc = shape->doc;
    Schema *schema = &shape->schema;
    bool unique = str_in(doc_str(doc, X_LIST_TYPE), "set", "map");
    bool atomic = schema->type == SCHEMA_LIST ? !unique : doc_is(doc, X_MAP_TYPE, "atomic");
    schema->flags = SCHEMA_CUSTOM | (atomic ? SCHEMA_ATOMIC : 0) |
                    (doc_bool(doc, "nullable") ? SCHEMA_NULLABLE : 0) |
                    (doc_bool(doc, X_PRESERVES) ? SCHEMA_PRESERVES_UNKNOWN : 0) |
                    (doc_bool(doc, X_EMBEDDED) ? SCHEMA_EMBEDDED : 0);
    if (doc_len(doc, X_LIST_KEYS))
        schema->keys = (const char *const *)g_strdupv(
            (char **)str_list_terminated(str_list_sorted(doc_strings(doc, X_LIST_KEYS))));
    if (doc_has(doc, "default")) {
        shape->fallback = doc_get(doc, "default");
        schema->default_json = g_strdup(json_text(shape->fallback));
    }
    shape->has = (shape->fallback ? HAS_DEFAULTS : 0) | (unique ? HAS_UNIQUE_LISTS : 0) |
                 (schema->flags & SCHEMA_EMBEDDED ? HAS_EMBEDDED : 0) |
                 (doc_len(doc, X_RULES) ? HAS_RULES : 0);
    DOC_EACH_MEMBER (member, doc, "")
        shape->constrained |=
            !str_starts(member->key->text, "x-") &&
            !str_in(member->key->text, "type", "description", "properties", "items", "default");
}

static const Schema *child(Shape *parent, const Doc *doc)
{
    const Shape *shape = shape_of(parent->set, doc);
    parent->has |= shape ? shape->has : 0;
    return (const Schema *)shape;
}

static Shape *shape_new(ShapeSet *set, const Doc *doc)
{
    MemberList properties = doc_members(doc, "properties");
    Shape *shape = g_malloc0(sizeof(Shape) + properties.len * sizeof(SchemaField));
    shape->doc = doc;
    shape->set = set;
    read_type(shape);
    read_keywords(shape);

    Schema *schema = &shape->schema;
    SchemaField *fields = (SchemaField *)(shape + 1);
    for (const Member *property = properties.items; property < properties.items + properties.len; property++)
        fields[schema->field_count++] =
            (SchemaField){ property->key->text, child(shape, property->value), property->key->len };
    schema->fields = fields;
    const Doc *others = doc_get(doc, "additionalProperties");
    if (others && schema->type != SCHEMA_LIST)
        schema->type = SCHEMA_MAP;
    schema->items = child(shape, schema->type == SCHEMA_MAP ? others : doc_get(doc, "items"));
    return shape;
}

const Shape *shape_of(ShapeSet *set, const Doc *doc)
{
    if (doc_type(doc) != DOC_OBJECT)
        return NULL;
    Shape *shape = g_hash_table_lookup(set->shapes, doc);
    if (!shape) {
        shape = shape_new(set, doc);
        g_hash_table_insert(set->shapes, (void *)doc, shape);
    }
    return shape;
}

const Shape *shape_of_root(ShapeSet *set, const Doc *doc)
{
    if (!set->root) {
        SCRATCH_SCOPE;
        set->root = shape_new(set, doc);
        set->root->schema.flags |= SCHEMA_EMBEDDED;
    }
    return set->root;
}

const Shape *shape_member(const Shape *shape, const Doc *key)
{
    if (!shape)
        return NULL;
    /* What the definition says of apiVersion, kind and metadata, not what they always are. */
    Schema declared = shape->schema;
    declared.flags &= ~SCHEMA_EMBEDDED;
    return (const Shape *)schema_member(&declared, (Bytes){ key->text, key->len });
}

const Shape *shape_items(const Shape *shape)
{
    return shape && shape->schema.type != SCHEMA_MAP ? (const Shape *)shape->schema.items : NULL;
}

const Regex *shape_pattern(const Shape *shape)
{
    if (!shape->pattern && doc_len(shape->doc, "pattern"))
        regex_compile(doc_bytes(shape->doc, "pattern"), &((Shape *)shape)->pattern, NULL);
    return shape->pattern;
}

const Rule *shape_rules(const Shape *shape)
{
    if (shape->rules)
        return shape->rules;
    ShapeSet *set = shape->set;
    set->env = set->env ? set->env : cel_env_new();
    const CelType *self = cel_type_of_openapi(set->env, shape->doc, shape->schema.flags & SCHEMA_EMBEDDED);
    Rule *rules = g_new0(Rule, doc_len(shape->doc, X_RULES));
    DOC_EACH (source, shape->doc, X_RULES) {
        Rule *rule = &rules[source_index];
        g_auto(Error) err = { 0 };
        bool optional = doc_bool(source, "optionalOldSelf");
        rule->source = source;
        if (!self ||
            cel_compile_rule(set->env, doc_str(source, "rule"), self, optional, &rule->test, &err) < 0)
            rule->failure = g_strdup(self ? err.message : "the schema has no type");
        else if (doc_len(source, "messageExpression"))
            cel_compile_rule(set->env, doc_str(source, "messageExpression"), self, optional, &rule->message,
                             NULL);
    }
    return ((Shape *)shape)->rules = rules;
}

/* ---- Defaults ---- */

static const Doc *members_defaulted(const Shape *shape, const Doc *object)
{
    MemberList changes = { 0 };
    for (const SchemaField *field = shape->schema.fields;
         field < shape->schema.fields + shape->schema.field_count; field++) {
        const Shape *inner = (const Shape *)field->schema;
        if (!inner || !(inner->has & HAS_DEFAULTS))
            continue;
        const Doc *before = doc_member_n(object, field->name, field->name_len),
                  *after = shape_defaulted(inner, before);
        if (after != before)
            member_list_add(&changes, field->name, after);
    }
    for (size_t i = 0; shape->schema.type == SCHEMA_MAP && i < object->len; i++) {
        const Member *member = &object->members[i];
        const Doc *after = shape_defaulted((const Shape *)shape->schema.items, member->value);
        if (after != member->value)
            member_list_add_doc(&changes, member->key, after);
    }
    if (changes.len)
        doc_overlay(&object, "", doc_of_members(changes));
    return object;
}

const Doc *shape_defaulted(const Shape *shape, const Doc *value)
{
    if (!shape || !(shape->has & HAS_DEFAULTS))
        return value;
    if (shape->fallback && (!value || (value->type == DOC_NULL && !(shape->schema.flags & SCHEMA_NULLABLE))))
        value = shape->fallback;
    if (doc_type(value) == DOC_OBJECT)
        return members_defaulted(shape, value);

    DocList items = { 0 };
    bool changed = false;
    DOC_EACH (item, value, "") {
        doc_list_add(&items, shape_defaulted(shape_items(shape), item));
        changed |= items.items[item_index] != item;
    }
    return changed ? doc_of_list(items) : value;
}

/* ---- Keyed lists ---- */

const Doc *shape_item_key(const Shape *list, const Doc *item)
{
    MemberList key = { 0 };
    STR_EACH (name, str_list_of(list->schema.keys))
        if (doc_member(item, name))
            member_list_add(&key, name, doc_member(item, name));
    return doc_of_members(key);
}

static bool same_key(const Shape *list, const Doc *a, const Doc *b)
{
    for (const char *const *name = list->schema.keys; *name; name++)
        if (!doc_equal(doc_member(a, *name), doc_member(b, *name)))
            return false;
    return true;
}

const Doc *counterpart_of(Counterparts *list, const Doc *item, size_t index)
{
    if (!list->shape->schema.keys || !doc_len(list->old, ""))
        return NULL;
    if (doc_at(list->old, index) && same_key(list->shape, item, doc_at(list->old, index)))
        return doc_at(list->old, index);
    if (!list->by_key) {
        list->by_key = scratch_defer((GDestroyNotify)g_hash_table_unref, str_table_new(NULL));
        DOC_EACH (old, list->old, "")
            g_hash_table_insert(list->by_key, g_strdup(json_text(shape_item_key(list->shape, old))),
                                (void *)old);
    }
    return g_hash_table_lookup(list->by_key, json_text(shape_item_key(list->shape, item)));
}
