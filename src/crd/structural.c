/* The rules that make a schema structural. */
#include "crd/schema_check.h"

static const char *const junctors[] = { "allOf", "anyOf", "oneOf" };

static void check_nested(const Field *nested, bool any_of_is_typed);

void check_is(const Field *schema, const char *path, const char *wanted, const char *detail)
{
    if (!doc_len(schema->value, path))
        fault_required(schema, path, detail);
    else if (!doc_is(schema->value, path, wanted))
        fault_invalid(schema, path, "%s", detail);
}

/* The one place where alternatives may name types. */
static bool spells_int_or_string(const Doc *schema)
{
    return doc_len(schema, "anyOf") == 2 &&
           doc_equal(doc_get(schema, "anyOf"), doc_build("[{type:'integer'}, {type:'string'}]"));
}

static void check_restrictions(const Field *schema, bool any_of_is_typed, bool first_all_of_is_typed)
{
    for (size_t i = 0; i < COUNT(junctors); i++)
        FIELD_EACH (nested, schema, junctors[i])
            if (!any_of_is_typed || !str_eq(junctors[i], "anyOf"))
                check_nested(nested, first_all_of_is_typed && i == 0 && nested->index == 0);
    if (subschema(schema, "not"))
        check_nested(field_at(schema, "not"), false);

    g_auto(Error) err = { 0 };
    g_autoptr(Regex) pattern = NULL;
    if (doc_len(schema->value, "pattern") &&
        regex_compile(doc_bytes(schema->value, "pattern"), &pattern, &err) < 0)
        fault_invalid(schema, "pattern", "must be a valid regular expression, but isn't: %s", err.message);
}

static void check_nested(const Field *nested, bool any_of_is_typed)
{
    static const struct {
        const char *keyword, *state;
    } forbidden[] = {
        { "type", "empty" },          { "additionalProperties", "undefined" },
        { "default", "undefined" },   { "title", "empty" },
        { "description", "empty" },   { "nullable", "false" },
        { X_PRESERVES, "false" },     { X_EMBEDDED, "false" },
        { X_INT_OR_STRING, "false" }, { X_LIST_KEYS, "empty" },
        { X_LIST_TYPE, "undefined" }, { X_MAP_TYPE, "undefined" },
        { X_RULES, "empty" },
    };
    check_restrictions(nested, any_of_is_typed, false);
    if (subschema(nested, "items"))
        check_nested(field_at(nested, "items"), false);
    PROPERTY_EACH(property, nested)
    {
        check_nested(property, false);
        if (str_eq(property->name, "metadata"))
            fault_forbidden(property, "", "must not be specified in a nested context");
    }
    for (size_t i = 0; i < COUNT(forbidden); i++)
        if (doc_has(nested->value, forbidden[i].keyword))
            fault_forbidden(nested, forbidden[i].keyword, "must be %s to be structural", forbidden[i].state);
}

static bool constrains_only_names(const Doc *metadata)
{
    DOC_EACH_MEMBER (keyword, metadata, "")
        if (!str_in(keyword->key->text, "type", "default", "properties", "example", "externalDocs"))
            return false;
    DOC_EACH_MEMBER (property, metadata, "properties")
        if (!str_in(property->key->text, "name", "generateName"))
            return false;
    return true;
}

static void check_object_fields(const Field *schema, bool root)
{
    PROPERTY_EACH(property, schema)
    {
        bool metadata = str_eq(property->name, "metadata");
        const char *type = metadata ? "object" : "string";
        if ((metadata || str_in(property->name, "apiVersion", "kind")) &&
            !doc_is(property->value, "type", type))
            fault_invalid(property, "type", "must be %s", type);
        if (metadata && root && !constrains_only_names(property->value))
            fault_forbidden(
                property, "",
                "must not specify anything other than name and generateName, but metadata is implicitly specified");
    }
}

static void check_embedding(const Field *schema)
{
    check_is(schema, "type", "object", "must be object if " X_EMBEDDED " is true");
    check_absent(schema, "additionalProperties", "must not be used if " X_EMBEDDED " is set");
    if (!doc_bool(schema->value, X_PRESERVES) && !doc_len(schema->value, "properties"))
        fault_required(schema, "properties",
                       "must not be empty if " X_EMBEDDED " is true without " X_PRESERVES);
}

/* `where` completes "must not be empty", and is NULL at the root. */
static void check_skeleton(const Field *schema, const char *where)
{
    const Doc *doc = schema->value;
    bool embedded = doc_bool(doc, X_EMBEDDED), either = doc_bool(doc, X_INT_OR_STRING);
    if (doc_is(doc, "type", "array") && !doc_has(doc, "items"))
        fault_required(schema, "items", "must be specified");
    if (subschema(schema, "items"))
        check_skeleton(field_at(schema, "items"), "for specified array items");
    PROPERTY_EACH(property, schema)
    check_skeleton(property, "for specified object fields");
    if (subschema(schema, "additionalProperties"))
        check_skeleton(field_at(schema, "additionalProperties"), "for specified object fields");

    STR_EACH (keyword, str_list_of(STRINGS(X_PRESERVES, X_EMBEDDED)))
        if (either && doc_bool(doc, keyword))
            fault_invalid(schema, keyword, "must be false if " X_INT_OR_STRING " is true");
    check_restrictions(schema, spells_int_or_string(doc),
                       spells_int_or_string(doc_at(doc_get(doc, "allOf"), 0)));
    if (embedded)
        check_embedding(schema);
    else if (!doc_len(doc, "type") && !either && !doc_bool(doc, X_PRESERVES))
        fault_required(schema, "type", str_cat("must not be empty ", str_or(where, "at the root")));
    if (embedded || !where)
        check_object_fields(schema, !where);
}

/* What a restriction names, the skeleton must have too. */
static void check_declared(const Field *restriction, const Field *skeleton)
{
    if (!skeleton->value) {
        fault_required(skeleton, "", str_cat("because it is defined in ", field_path(restriction, "")));
        return;
    }
    for (size_t i = 0; i < COUNT(junctors); i++)
        FIELD_EACH (nested, restriction, junctors[i])
            check_declared(nested, skeleton);
    if (subschema(restriction, "not"))
        check_declared(field_at(restriction, "not"), skeleton);
    if (restriction == skeleton)
        return;
    if (subschema(restriction, "items"))
        check_declared(field_at(restriction, "items"), field_at(skeleton, "items"));
    PROPERTY_EACH(property, restriction)
    check_declared(property, field_key(field_at(skeleton, "properties"), property->name));
}

static int compare_causes(const Doc *a, const Doc *b)
{
    return strcmp(str_cat(doc_str(a, "field"), ": ", doc_str(a, "message")),
                  str_cat(doc_str(b, "field"), ": ", doc_str(b, "message")));
}

void check_structural(const Field *schema)
{
    Check check = { 0 };
    Field root = *schema;
    root.check = &check;
    check_skeleton(&root, NULL);
    check_absent(&root, "additionalProperties", "must not be used at the root");
    if (doc_len(root.value, "type") && !doc_is(root.value, "type", "object"))
        fault_invalid(&root, "type", "must be object at the root");
    check_declared(&root, &root);
    doc_list_extend(&schema->check->causes, doc_list_sorted(check.causes, compare_causes));
}
