/* Checks a schema in stages, each only where those before found nothing: its structure, its defaults, and
 * then, along with its keywords, the types and costs of its rules. */
#include "crd/schema_check.h"

#include "crd/jsonpath.h"

#define RULE_COST_LIMIT 10000000
#define SCHEMA_COST_LIMIT 100000000
#define COSTLIEST_SHOWN 4
#define RULE_LAYOUT "Rule='' Message='' MessageExpression='' Reason FieldPath='' OptionalOldSelf"

typedef struct {
    CelEnv *env; /* NULL: rules are not compiled */
    Check rule_faults;
    double total_cost;
    DocList costly; /* {path, cost} */
} Survey;

/* What is true of a schema because of where it lies. */
typedef struct {
    bool root, in_metadata, restriction;
    const char *no_defaults;   /* why it may have none */
    const Field *uncorrelated; /* the list above it whose items have no identity */
    double count;              /* how often it can occur in an object; negative if unbounded */
} Context;

/* ---- Defaults ---- */

static void check_default(ShapeSet *shapes, const Field *schema, bool in_metadata)
{
    const Shape *shape = shape_of(shapes, schema->value);
    Field value = { schema->check, shape->fallback, NULL, schema, "default" };
    const Doc *pruned = value.value;
    size_t causes = schema->check->causes.len;
    g_auto(Error) err = { 0 };
    StrList unknown = { 0 };
    if (!in_metadata && schema_decode(&shape->schema, &pruned, NULL, &unknown, &err) < 0)
        fault_invalid(&value, "", "%s", err.message);
    else if (unknown.len)
        fault_invalid(&value, "", "must not have unknown fields");
    check_embedded_resources(shape, &value);
    check_values(shape, &value);
    if (schema->check->causes.len == causes)
        check_rules(shape, &value);
}

static void check_defaults(ShapeSet *shapes, const Field *schema, bool root, bool in_metadata)
{
    bool object = root || doc_bool(schema->value, X_EMBEDDED);
    in_metadata &= !object;
    if (doc_has(schema->value, "default"))
        check_default(shapes, schema, in_metadata);
    if (subschema(schema, "items"))
        check_defaults(shapes, field_at(schema, "items"), false, in_metadata);
    PROPERTY_EACH(property, schema)
    check_defaults(shapes, property, false,
                   in_metadata || (object && str_in(property->name, "metadata", "apiVersion", "kind")));
}

/* ---- Rules ---- */

static bool has_line_break(const char *text)
{
    return strpbrk(text, "\r\n");
}

static bool is_blank(const Doc *rule, const char *path)
{
    return doc_len(rule, path) && !*str_trim(doc_str(rule, path));
}

static void check_rule_text(const Field *rule, const Doc *schema)
{
    const Doc *doc = rule->value;
    const char *text = str_trim(doc_str(doc, "rule")), *message = str_trim(doc_str(doc, "message"));
    if (!*text)
        fault_required(rule, "rule", "rule is not specified");
    else if (is_blank(doc, "message"))
        fault_invalid(rule, "message", "must be non-empty if specified");
    else if (has_line_break(message))
        fault_invalid(rule, "message", "must not contain line breaks");
    else if (has_line_break(text) && !*message)
        fault_required(rule, "message", "message must be specified if rule contains line breaks");
    if (is_blank(doc, "messageExpression"))
        fault_required(rule, "messageExpression", "messageExpression must be non-empty if specified");
    check_optional_enum(
        rule, "reason",
        STRINGS("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"));
    if (is_blank(doc, "fieldPath"))
        fault_invalid(rule, "fieldPath", "must be non-empty if specified");
    if (has_line_break(doc_str(doc, "fieldPath")))
        fault_invalid(rule, "fieldPath", "must not contain line breaks");
    if (field_path_parse(doc_str(doc, "fieldPath"), schema, true, &(FieldPath){ 0 }, NULL) < 0)
        fault_invalid(rule, "fieldPath", "must be a valid path");
}

static void check_cost(const Field *field, const char *path, const char *what, double cost, double limit)
{
    double factor = cost / limit;
    if (factor > 1)
        fault_forbidden(field, path,
                        "%s exceeds budget by factor of %s (try simplifying the rule, or adding maxItems, "
                        "maxProperties, and maxLength where arrays, maps, and strings are declared)",
                        what, factor > 100 ? "more than 100x" : strf("%.*fx", factor < 1.5 ? 6 : 1, factor));
}

/* Compile the rule itself or its messageExpression, and charge `count` evaluations of it. */
static const CelProgram *check_expression(Survey *survey, const Field *rule, const char *path,
                                          const CelType *self, double count)
{
    bool test = str_eq(path, "rule");
    const CelProgram *program;
    g_auto(Error) err = { 0 };
    if (cel_compile_rule(survey->env, doc_str(rule->value, path), self,
                         doc_bool(rule->value, "optionalOldSelf"), &program, &err) < 0)
        error_wrap(&err, "%scompilation failed", test ? "" : "messageExpression ");
    else if (!str_eq(cel_result_type(program), test ? "bool" : "string"))
        error_set(&err, REASON_INVALID, "%s must evaluate to a %s", test ? "cel expression" : path,
                  test ? "bool" : "string");
    if (err.reason) {
        fault_value(rule, path, shown_struct(rule->value, RULE_LAYOUT), "%s", err.message);
        return NULL;
    }

    double cost = (double)cel_estimate_cost(program) * count;
    check_cost(rule, path, strf("estimated %s cost", path), cost, RULE_COST_LIMIT);
    survey->total_cost += cost;
    if (cost >= SCHEMA_COST_LIMIT / 100.0)
        doc_list_add(&survey->costly, doc_build("{path:%s, cost:%p}", field_path(rule, path),
                                                doc_of_float(MIN(cost, 0x1p64))));
    return program;
}

static void check_rule_programs(Survey *survey, const Field *place, Context context)
{
    Field schema = *place;
    schema.check = &survey->rule_faults;
    const CelType *self = cel_type_of_openapi(survey->env, schema.value, context.root);
    if (!self) {
        fault(&schema, X_RULES, FAULT_INTERNAL, NULL,
              "internal error: failed to construct type information for " X_RULES " rules: unable to convert "
              "structural schema to CEL declarations");
        return;
    }
    FIELD_EACH (rule, &schema, X_RULES) {
        const CelProgram *test = check_expression(
            survey, rule, "rule", self, context.count < 0 ? (double)cel_type_max_count(self) : context.count);
        if (test && doc_len(rule->value, "messageExpression"))
            check_expression(survey, rule, "messageExpression", self, 1);
        bool transition = test && cel_uses_old_self(test);
        if (transition && context.uncorrelated)
            fault_invalid(rule, "rule",
                          "oldSelf cannot be used on the uncorrelatable portion of the schema within %s",
                          field_path(context.uncorrelated, ""));
        if (!transition && doc_has(rule->value, "optionalOldSelf"))
            fault_invalid(rule, "optionalOldSelf", "may not be set if oldSelf is not used in rule");
    }
}

static int costlier_first(const Doc *a, const Doc *b)
{
    return (doc_float(a, "cost") < doc_float(b, "cost")) - (doc_float(a, "cost") > doc_float(b, "cost"));
}

static void check_total_cost(const Survey *survey, const Field *schema)
{
    if (survey->total_cost <= SCHEMA_COST_LIMIT)
        return;
    FOR_EACH (rule, doc_list_sorted(survey->costly, costlier_first))
        if (rule_index < COSTLIEST_SHOWN)
            check_add(
                schema->check, doc_str(rule, "path"), FAULT_FORBIDDEN, NULL,
                "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema");
    check_cost(schema, "", X_RULES " estimated rule cost total for entire OpenAPIv3 schema",
               survey->total_cost, SCHEMA_COST_LIMIT);
}

/* ---- Keywords ---- */

static bool is_unsupported(const char *keyword)
{
    return str_in(keyword, "id", "additionalItems", "patternProperties", "definitions", "dependencies",
                  "$ref");
}

static void check_keywords(const Field *schema, Context context)
{
    const Doc *doc = schema->value;
    if (doc_len(doc, "type"))
        check_enum(schema, "type", STRINGS("array", "boolean", "integer", "number", "object", "string"));
    if (context.no_defaults)
        check_absent(schema, "default", str_cat("must not be set ", context.no_defaults));
    DOC_EACH_MEMBER (member, doc, "")
        if (is_unsupported(member->key->text))
            fault_forbidden(schema, member->key->text, "%s is not supported", member->key->text);
    if (doc_is(doc, "type", "null"))
        fault_forbidden(schema, "type", "type cannot be set to null, use nullable as an alternative");
    if (doc_items(doc, "items").len)
        fault_forbidden(schema, "items", "items must be a schema object and not an array");
    if (context.in_metadata && doc_bool(doc, X_EMBEDDED))
        fault_forbidden(schema, X_EMBEDDED, "must not be used inside of resource meta");
    if (doc_bool(doc, "uniqueItems"))
        fault_forbidden(schema, "uniqueItems",
                        "uniqueItems cannot be set to true since the runtime complexity becomes quadratic");
    if (doc_len(doc, "properties") && !doc_bool(doc, "additionalProperties"))
        check_absent(schema, "additionalProperties",
                     "additionalProperties and properties are mutual exclusive");
    if (!doc_bool_or(doc, X_PRESERVES, true))
        fault_invalid(schema, X_PRESERVES, "must be true or undefined");
    if (doc_has(doc, X_MAP_TYPE)) {
        check_is(schema, "type", "object", "must be object if " X_MAP_TYPE " is specified");
        check_enum(schema, X_MAP_TYPE, STRINGS("atomic", "granular"));
    }
}

static void check_list_keys(const Field *list, const Field *items)
{
    Seen seen = { 0 };
    STR_EACH (name, doc_strings(list->value, X_LIST_KEYS)) {
        const Field *key = field_key(field_at(items, "properties"), name);
        if (!key->value)
            fault_invalid(list, X_LIST_KEYS, "entries must all be names of item properties");
        if (str_in(doc_str(key->value, "type"), "array", "object"))
            fault_value(key, "type", doc_of_str("object"),
                        "must be a scalar type if parent array's " X_LIST_TYPE " is map");
        if (!seen_add(&seen, name))
            fault_invalid(list, X_LIST_KEYS, "must not contain duplicate entries");
        if (key->value && !doc_has(key->value, "default") && !doc_contains(items->value, "required", name))
            fault_required(key, "default",
                           "this property is in " X_LIST_KEYS
                           ", so it must have a default or be a required property");
        if (doc_bool(key->value, "nullable"))
            fault_forbidden(key, "nullable", "this property is in " X_LIST_KEYS ", so it cannot be nullable");
    }
}

static void check_set_items(const Field *items)
{
    const Doc *doc = items->value;
    bool object = doc_is(doc, "type", "object");
    if (object ? !doc_is(doc, X_MAP_TYPE, "atomic")
               : doc_is(doc, "type", "array") && !str_in(doc_str(doc, X_LIST_TYPE), "", "atomic"))
        fault_value(items, object ? X_MAP_TYPE : X_LIST_TYPE, doc_get(doc, X_LIST_TYPE),
                    "must be atomic as item of a list with " X_LIST_TYPE "=set");
}

static void check_list_type(const Field *list)
{
    const char *type = doc_str(list->value, X_LIST_TYPE);
    if (doc_len(list->value, X_LIST_KEYS))
        check_is(list, X_LIST_TYPE, "map", "must be map if " X_LIST_KEYS " is non-empty");
    if (!doc_has(list->value, X_LIST_TYPE))
        return;
    check_is(list, "type", "array", "must be array if " X_LIST_TYPE " is specified");
    check_enum(list, X_LIST_TYPE, STRINGS("atomic", "set", "map"));

    const Field *items = subschema(list, "items");
    if (items && str_in(type, "set", "map") && doc_bool(items->value, "nullable"))
        fault_forbidden(items, "nullable", "cannot be nullable when " X_LIST_TYPE " is %s", type);
    if (items && str_eq(type, "set") && doc_is(list->value, "type", "array"))
        check_set_items(items);
    if (!str_eq(type, "map"))
        return;
    if (!doc_len(list->value, X_LIST_KEYS))
        fault_required(list, X_LIST_KEYS, "must not be empty if " X_LIST_TYPE " is map");
    if (!doc_has(list->value, "items"))
        fault_required(list, "items", "must have a schema if " X_LIST_TYPE " is map");
    else if (!items)
        fault_invalid(list, "items", "must only have a single schema if " X_LIST_TYPE " is map");
    else if (!doc_is(items->value, "type", "object"))
        fault_invalid(items, "type", "must be object if parent array's " X_LIST_TYPE " is map");
    else
        check_list_keys(list, items);
}

/* ---- The walk ---- */

static void survey_schema(Survey *survey, const Field *schema, Context context);

static void survey_children(Survey *survey, const Field *schema, Context context)
{
    const Doc *doc = schema->value;
    Context inner = context;
    inner.root = false;
    PROPERTY_EACH(property, schema)
    {
        Context own = inner;
        if ((context.root || doc_bool(doc, X_EMBEDDED)) &&
            str_in(property->name, "metadata", "apiVersion", "kind")) {
            own.in_metadata = true;
            own.no_defaults = context.root ? str_cat("in top-level ", property->name) : own.no_defaults;
        }
        survey_schema(survey, property, own);
    }

    Context nested = inner;
    nested.restriction = true;
    STR_EACH (junctor, str_list_of(STRINGS("allOf", "oneOf", "anyOf")))
        FIELD_EACH (alternative, schema, junctor)
            survey_schema(survey, alternative, nested);
    survey_schema(survey, subschema(schema, "not"), nested);

    const Doc *most = doc_get(doc, doc_is(doc, "type", "array") ? "maxItems" : "maxProperties");
    inner.count = most && context.count >= 0 ? context.count * MAX(doc_float(most, ""), 0) : -1;
    Context others = inner;
    if (context.in_metadata)
        others.no_defaults = "inside additionalProperties applying to object metadata";
    survey_schema(survey, subschema(schema, "additionalProperties"), others);
    if (!inner.uncorrelated && !doc_is(doc, X_LIST_TYPE, "map"))
        inner.uncorrelated = schema;
    survey_schema(survey, subschema(schema, "items"), inner);
}

static void survey_schema(Survey *survey, const Field *schema, Context context)
{
    if (!schema)
        return;
    size_t causes = schema->check->causes.len;
    const char *format = doc_str(schema->value, "format");
    if (*format && doc_is(schema->value, "type", "string") && !format_find(format))
        warn_at(schema, NULL, "unrecognized format %s", str_quote(format));
    check_keywords(schema, context);
    survey_children(survey, schema, context);
    check_list_type(schema);
    FIELD_EACH (rule, schema, X_RULES)
        check_rule_text(rule, schema->value);
    if (survey->env && !context.restriction && doc_len(schema->value, X_RULES) &&
        schema->check->causes.len == causes)
        check_rule_programs(survey, schema, context);
}

/* Is there something in it that a structural schema cannot even express? */
static bool is_inexpressible(const Doc *schema)
{
    DOC_EACH_MEMBER (member, schema, "") {
        const char *keyword = member->key->text;
        if (is_unsupported(keyword) || str_eq(keyword, "$schema") ||
            (str_eq(keyword, "items") && doc_items(member->value, "").len) ||
            (str_eq(keyword, X_PRESERVES) && !doc_bool(member->value, "")) ||
            (str_in(keyword, "items", "additionalProperties", "not") && is_inexpressible(member->value)))
            return true;
        if (str_in(keyword, "allOf", "anyOf", "oneOf"))
            DOC_EACH (nested, member->value, "")
                if (is_inexpressible(nested))
                    return true;
    }
    DOC_EACH_MEMBER (property, schema, "properties")
        if (is_inexpressible(property->value))
            return true;
    return false;
}

void check_openapi_schema(const Field *place)
{
    /* Shapes are shared by address, which takes a kept document. */
    const Field *schema = &(Field){ place->check, doc_hold(place->value), NULL, place->parent, place->name };
    g_autoptr(ShapeSet) shapes = shape_set_new();
    g_autoptr(CelEnv) env = cel_env_new();
    DocList *causes = &schema->check->causes;
    if (doc_bool(schema->value, "nullable"))
        fault_forbidden(schema, "nullable", "nullable cannot be true at the root");

    size_t before = causes->len;
    bool expressible = !is_inexpressible(schema->value);
    if (expressible)
        check_structural(schema);
    if (expressible && causes->len == before)
        check_defaults(shapes, schema, true, false);

    Survey survey = { expressible && causes->len == before ? env : NULL };
    survey_schema(&survey, schema, (Context){ .root = true, .count = 1 });
    doc_list_extend(causes, survey.rule_faults.causes);
    check_total_cost(&survey, schema);
    if (!expressible && causes->len == before)
        fault_value(schema, "", doc_of_str(""), "OpenAPIV3Schema 'schema' is not supported");
}
