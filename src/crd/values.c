/* Checks a value against OpenAPI's keywords, in the words of Kubernetes' validator. */
#include "crd/shape.h"

#include "doc/json.h"

#include <math.h>

#define MAX_EXACT_INTEGER 0x1p53

typedef struct {
    const Field *top; /* where the check began */
    /* How much has fitted so far. Of alternatives that all fail, the one that got furthest is reported. */
    size_t fitted;
} Walk;

static void visit(Walk *walk, const Shape *shape, const Field *field);

static const char *name_in_body(const Walk *walk, const Field *field)
{
    const char *name = field_path(field, "") + strlen(field_path(walk->top, ""));
    return name + (*name == '.');
}

static void refuse(const Walk *walk, const Field *field, const Doc *shown, const char *format, ...)
    PRINTF(4, 5);
static void refuse(const Walk *walk, const Field *field, const Doc *shown, const char *format, ...)
{
    fault(field, "", FAULT_INVALID, shown,
          str_cat(name_in_body(walk, field), " in body ", STR_FORMAT_ARGS(format)));
}

static void refuse_type(const Walk *walk, const Field *field, const char *wanted, const char *found)
{
    fault(field, "", FAULT_TYPE_INVALID, doc_of_str(found),
          strf("%s in body must be of type %s: %s", name_in_body(walk, field), wanted, str_quote(found)));
}

static bool check_type(const Walk *walk, const Shape *shape, const Field *field)
{
    static const char *const names[] = {
        "null", "boolean", "integer", "number", "string", "array", "object"
    };
    const Doc *value = field->value;
    DocType type = value->type;
    if (type == DOC_FLOAT && shape->types & 1 << DOC_INT && value->real == trunc(value->real) &&
        fabs(value->real) < MAX_EXACT_INTEGER)
        type = DOC_INT;
    if (!shape->types || shape->types & 1 << type ||
        (type == DOC_NULL && shape->schema.flags & SCHEMA_NULLABLE))
        return true;

    const char *format = doc_str(shape->doc, "format");
    if (format_find(format) && type != DOC_NULL && type != DOC_STRING && type != DOC_ARRAY)
        refuse_type(walk, field, format, type == DOC_INT ? "int64" : type == DOC_FLOAT ? "float64" : "");
    else
        refuse_type(walk, field,
                    shape->schema.type == SCHEMA_INT_OR_STRING ? "integer,string"
                                                               : doc_str(shape->doc, "type"),
                    names[type]);
    return false;
}

static void check_string(const Walk *walk, const Shape *shape, const Field *field)
{
    const Doc *value = field->value;
    int64_t length = g_utf8_strlen(value->text, value->len);
    int64_t max = doc_int_or(shape->doc, "maxLength", INT64_MAX), min = doc_int(shape->doc, "minLength");
    const Regex *pattern = shape_pattern(shape);
    if (length > max)
        fault(field, "", FAULT_TOO_LONG, NULL,
              strf("may not be more than %" PRId64 " byte%s", max, max == 1 ? "" : "s"));
    else if (length < min)
        refuse(walk, field, value, "should be at least %" PRId64 " chars long", min);
    else if (pattern && !regex_matches(pattern, doc_bytes(value, "")))
        refuse(walk, field, value, "should match '%s'", doc_str(shape->doc, "pattern"));

    const char *format = doc_str(shape->doc, "format");
    FormatTest *test = *format ? format_find(format) : NULL;
    if (test && !test(value->text))
        refuse_type(walk, field, format, value->text);
}

/* An integer is compared with the whole part of a bound. */
static long double bound_for(const Doc *value, const Doc *bound)
{
    return value->type == DOC_INT ? trunc(doc_float(bound, "")) : doc_float(bound, "");
}

static const char *bound_text(const Doc *value, const Doc *bound)
{
    return value->type == DOC_INT ? strf("%.0Lf", bound_for(value, bound))
                                  : format_float(doc_float(bound, ""));
}

static void check_number(const Walk *walk, const Shape *shape, const Field *field)
{
    const Doc *value = field->value, *factor = doc_get(shape->doc, "multipleOf");
    const Doc *min = doc_get(shape->doc, "minimum"), *max = doc_get(shape->doc, "maximum");
    long double number = value->type == DOC_INT ? (long double)value->integer : value->real;
    long double ratio = factor ? number / bound_for(value, factor) : 0;
    if (factor && bound_for(value, factor) <= 0)
        fault(field, "", FAULT_INVALID, doc_of_float((double)bound_for(value, factor)),
              strf("factor MultipleOf declared for %s must be positive: %s", name_in_body(walk, field),
                   bound_text(value, factor)));
    else if (fabsl(ratio - roundl(ratio)) > (value->type == DOC_INT ? 0 : 1e-9 * fabsl(ratio)))
        refuse(walk, field, value, "should be a multiple of %s", bound_text(value, factor));

    bool open = min && doc_bool(shape->doc, "exclusiveMinimum");
    if (min && (open ? number <= bound_for(value, min) : number < bound_for(value, min)))
        refuse(walk, field, value, "should be greater than %s%s", open ? "" : "or equal to ",
               bound_text(value, min));
    open = max && doc_bool(shape->doc, "exclusiveMaximum");
    if (max && (open ? number >= bound_for(value, max) : number > bound_for(value, max)))
        refuse(walk, field, value, "should be less than %s%s", open ? "" : "or equal to ",
               bound_text(value, max));
}

static void check_count(const Walk *walk, const Shape *shape, const Field *field)
{
    bool array = field->value->type == DOC_ARRAY;
    int64_t count = field->value->len, min = doc_int(shape->doc, array ? "minItems" : "minProperties");
    int64_t max = doc_int_or(shape->doc, array ? "maxItems" : "maxProperties", INT64_MAX);
    if (count < min)
        refuse(walk, field, doc_of_int(count), "should have at least %" PRId64 " %s", min,
               array ? "items" : "properties");
    if (count > max)
        fault(field, "", FAULT_TOO_MANY, doc_of_int(count),
              strf("must have at most %" PRId64 " item%s", max, max == 1 ? "" : "s"));
}

static void check_choices(const Shape *shape, const Field *field)
{
    StrList choices = { 0 };
    DOC_EACH (choice, shape->doc, "enum")
        if (choice->type != DOC_NULL && doc_equal(choice, field->value))
            return;
    DOC_EACH (choice, shape->doc, "enum")
        str_list_add(&choices, choice->type == DOC_STRING ? choice->text : json_text(choice));
    if (choices.len)
        fault_unsupported(field, "", str_list_terminated(choices));
}

/* ---- allOf, anyOf, oneOf and not ---- */

typedef struct {
    size_t count, passed;
    DocList best, all; /* the causes of the failure that got furthest, and of every one */
} Trial;

static Trial try_each(const Walk *walk, const Shape *shape, DocList alternatives, const Field *field)
{
    Trial trial = { alternatives.len };
    size_t furthest = 0;
    FOR_EACH (alternative, alternatives) {
        Check check = { field->check->write };
        Field place = *field;
        place.check = &check;
        place.old = NULL;
        Walk attempt = { walk->top };
        visit(&attempt, shape_of(shape->set, alternative), &place);
        trial.passed += !check.causes.len;
        doc_list_extend(&trial.all, check.causes);
        if (check.causes.len && attempt.fitted > furthest) {
            furthest = attempt.fitted;
            trial.best = check.causes;
        }
    }
    return trial;
}

static void refuse_combination(const Walk *walk, const Field *field, const char *text, DocList causes)
{
    check_add(field->check, str_or(field_path(walk->top, ""), "<nil>"), FAULT_INVALID, doc_of_str(""),
              str_cat(str_quote(name_in_body(walk, field)), " ", text));
    doc_list_extend(&field->check->causes, causes);
}

static void check_combinations(const Walk *walk, const Shape *shape, const Field *field)
{
    static const DocList none;
    Trial trial = try_each(walk, shape, doc_items(shape->doc, "anyOf"), field);
    if (trial.count && !trial.passed)
        refuse_combination(walk, field, "must validate at least one schema (anyOf)", trial.best);

    trial = try_each(walk, shape, doc_items(shape->doc, "oneOf"), field);
    if (trial.count && trial.passed != 1)
        refuse_combination(walk, field,
                           strf("must validate one and only one schema (oneOf). Found %s",
                                trial.passed ? strf("%zu valid alternatives", trial.passed) : "none valid"),
                           trial.passed ? none : trial.best);

    trial = try_each(walk, shape, doc_items(shape->doc, "allOf"), field);
    if (trial.passed < trial.count)
        refuse_combination(
            walk, field,
            str_cat("must validate all the schemas (allOf)", trial.passed ? "" : ". None validated"),
            trial.all);

    const Doc *negated = doc_get(shape->doc, "not");
    if (negated && try_each(walk, shape, (DocList){ &negated, 1 }, field).passed)
        refuse_combination(walk, field, "must not validate the schema (not)", none);
}

/* ---- The walk ---- */

static void visit_members(Walk *walk, const Shape *shape, const Field *field)
{
    bool closed = shape->constrained && !doc_bool_or(shape->doc, "additionalProperties", true);
    DOC_EACH_MEMBER (member, field->value, "") {
        const Shape *inner = shape_member(shape, member->key);
        const char *name = member->key->text;
        if (inner)
            visit(walk, inner,
                  &(Field){ field->check, member->value, doc_member(field->old, name), field, name });
        else if (closed)
            fault(field, "", FAULT_INVALID, member->key,
                  strf("%s.%s in body is a forbidden property", name_in_body(walk, field), name));
    }
    if (shape->constrained)
        DOC_EACH (name, shape->doc, "required")
            if (!doc_member(field->value, name->text))
                fault_required(field, name->text, NULL);
}

static void check_keywords(Walk *walk, const Shape *shape, const Field *field)
{
    DocType type = field->value->type;
    if (type != DOC_NULL)
        check_combinations(walk, shape, field);
    if (type == DOC_STRING)
        check_string(walk, shape, field);
    else if (type == DOC_INT || type == DOC_FLOAT)
        check_number(walk, shape, field);
    else if (type >= DOC_ARRAY)
        check_count(walk, shape, field);
    check_choices(shape, field);
}

static void visit(Walk *walk, const Shape *shape, const Field *field)
{
    if (!shape || field->value == field->old)
        return;
    size_t causes = field->check->causes.len;
    walk->fitted += 4 + check_type(walk, shape, field);
    if (shape->constrained)
        check_keywords(walk, shape, field);
    if (field->value->type == DOC_OBJECT)
        visit_members(walk, shape, field);

    Counterparts before = { shape, field->old };
    DOC_EACH (item, field->value, "")
        visit(walk, shape_items(shape),
              &(Field){ field->check, item, counterpart_of(&before, item, item_index), field,
                        .index = item_index });
    if (field->check->causes.len > causes && doc_equal(field->value, field->old))
        field->check->causes.len = causes;
}

void check_values(const Shape *shape, const Field *field)
{
    visit(&(Walk){ field }, shape, field);
}
