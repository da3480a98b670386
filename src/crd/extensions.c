/* Checks a value against Kubernetes' extensions to OpenAPI: embedded objects, lists without duplicates, and
 * CEL rules. */
#include "crd/jsonpath.h"
#include "crd/shape.h"

#include "doc/json.h"

typedef struct Pass Pass;

struct Pass {
    unsigned wants; /* HAS_... */
    /* `known` is the nearest place, this or one above, that has an earlier value. */
    void (*visit)(Pass *pass, const Shape *shape, const Field *field, const Field *known);
    int64_t budget; /* negative stops the pass */
};

static void walk(Pass *pass, const Shape *shape, const Field *field, const Field *known)
{
    if (!shape || !(shape->has & pass->wants) || doc_type(field->value) == DOC_NULL || pass->budget < 0)
        return;
    known = field->old ? field : known;
    pass->visit(pass, shape, field, known);

    DOC_EACH_MEMBER (member, field->value, "") {
        const Shape *inner = shape_member(shape, member->key);
        if (!inner || !(inner->has & pass->wants))
            continue;
        const char *name = member->key->text;
        size_t style = &inner->schema == shape->schema.items ? FIELD_KEY : 0;
        walk(pass, inner,
             &(Field){ field->check, member->value, doc_member(field->old, name), field, name, style },
             known);
    }
    Counterparts before = { shape, field->old };
    DOC_EACH (item, field->value, "")
        walk(pass, shape_items(shape),
             &(Field){ field->check, item, counterpart_of(&before, item, item_index), field,
                       .index = item_index },
             known);
}

/* ---- Embedded objects ---- */

static bool check_type_field(const Field *object, const char *name)
{
    if (!doc_get(object->value, name))
        fault_required(object, name, NULL);
    else if (doc_type(doc_get(object->value, name)) != DOC_STRING)
        fault_invalid(object, name, "must be a string");
    else if (!doc_len(object->value, name))
        fault_invalid(object, name, "must not be empty");
    else
        return true;
    return false;
}

static void visit_embedded(Pass *pass, const Shape *shape, const Field *field, const Field *known)
{
    if (!doc_bool(shape->doc, X_EMBEDDED) || field->value->type != DOC_OBJECT)
        return;
    const char *api_version = doc_str(field->value, "apiVersion");
    if (check_type_field(field, "apiVersion") && strchr(api_version, '/') != strrchr(api_version, '/'))
        fault_invalid(field, "apiVersion", "unexpected GroupVersion string: %s", api_version);
    if (check_type_field(field, "kind"))
        check_kind_name(field, "kind");

    const Doc *metadata = doc_get(field->value, "metadata");
    if (!metadata)
        return;
    if (!doc_len(metadata, "name"))
        doc_set_str(&metadata, "name", "unnamed");
    check_metadata(&(Field){ field->check, metadata, NULL, field, "metadata" },
                   doc_len(metadata, "namespace"), name_faults_path_segment);
}

void check_kind_name(const Field *field, const char *path)
{
    StrList faults = name_faults_dns1035_label(str_lower(doc_str(field->value, path)));
    if (faults.len)
        fault_invalid(field, path, "may have mixed case, but should otherwise match: %s",
                      str_join(faults, ","));
}

void check_embedded_resources(const Shape *shape, const Field *field)
{
    walk(&(Pass){ HAS_EMBEDDED, visit_embedded }, shape, field, NULL);
}

/* ---- Sets and keyed lists ---- */

static void visit_list(Pass *pass, const Shape *shape, const Field *field, const Field *known)
{
    if (shape->schema.type != SCHEMA_LIST || shape->schema.flags & SCHEMA_ATOMIC)
        return;
    DOC_EACH (item, field->value, "")
        if (shape->schema.keys && item->type != DOC_OBJECT && item->type != DOC_NULL) {
            fault_invalid(field_item(field, item_index), "",
                          "must be an object for an array of list-type map");
            return;
        }
    Seen seen = { 0 }, reported = { 0 };
    for (size_t i = 0; field->value->type == DOC_ARRAY && field->value->len > 1 && i < field->value->len;
         i++) {
        const Doc *item = field->value->items[i],
                  *identity = shape->schema.keys ? shape_item_key(shape, item) : item;
        const char *text = json_text(identity);
        if (!seen_add(&seen, text) && seen_add(&reported, text))
            fault(field_item(field, i), "", FAULT_DUPLICATE, identity, NULL);
    }
}

static bool has_duplicates(const Shape *shape, const Doc *value)
{
    Check check = { 0 };
    walk(&(Pass){ HAS_UNIQUE_LISTS, visit_list }, shape, field_root(&check, value, NULL), NULL);
    return check.causes.len;
}

void check_unique_items(const Shape *shape, const Field *field)
{
    size_t causes = field->check->causes.len;
    walk(&(Pass){ HAS_UNIQUE_LISTS, visit_list }, shape, field, NULL);
    if (field->check->causes.len > causes && has_duplicates(shape, field->old))
        field->check->causes.len = causes;
}

/* ---- Rules ---- */

static const char *rule_name(const Rule *rule)
{
    return str_trim(str_or(doc_str(rule->source, "message"), doc_str(rule->source, "rule")));
}

static void rule_broke(const Shape *shape, const Field *field, const char *detail)
{
    fault(field, "", FAULT_INVALID, doc_of_str(doc_str(shape->doc, "type")), detail);
}

/* What the messageExpression gives if that is fit to show, or else the fixed message. */
static const char *failure_message(Pass *pass, const Rule *rule, const Doc *self, const Doc *old)
{
    const Doc *result = NULL;
    uint64_t cost = 0;
    g_auto(Error) err = { 0 };
    if (rule->message)
        cel_run_rule(rule->message, self, old, &result, &cost, &err);
    pass->budget -= (int64_t)MIN(cost, CEL_REQUEST_BUDGET + 1);
    if (pass->budget < 0)
        return "messageExpression evaluation failed due to running out of cost budget, no further validation rules will be run";
    if (err.reason == REASON_TOO_LARGE) {
        pass->budget = -1;
        return strf(
            "no further validation rules will be run due to call cost exceeds limit for messageExpression: %s",
            str_quote(doc_str(rule->source, "messageExpression")));
    }
    const char *computed = cel_message(result);
    return computed ? computed
                    : str_cat(doc_len(rule->source, "message") ? "" : "failed rule: ", rule_name(rule));
}

static void rule_failed(const Shape *shape, const Rule *rule, const Field *field, const char *message)
{
    const char *reason = doc_str(rule->source, "reason");
    Fault type = str_eq(reason, "FieldValueForbidden")   ? FAULT_FORBIDDEN
                 : str_eq(reason, "FieldValueRequired")  ? FAULT_REQUIRED
                 : str_eq(reason, "FieldValueDuplicate") ? FAULT_DUPLICATE
                                                         : FAULT_INVALID;
    FieldPath below = { "" };
    field_path_parse(doc_str(rule->source, "fieldPath"), shape->doc, true, &below, NULL);
    fault(field, below.spelling, type, doc_of_str(doc_str(shape->doc, "type")),
          type == FAULT_DUPLICATE ? NULL : message);
}

/* A rule that fails on a value which the update left alone gives only a warning. */
static void forgive_last(Check *check)
{
    const Doc *cause = check->causes.items[--check->causes.len];
    if (check->write)
        request_warn(check->write->request, "%s: %s", doc_str(cause, "field"), doc_str(cause, "message"));
}

static void run_rule(Pass *pass, const Shape *shape, const Rule *rule, const Field *field, const Field *known)
{
    const Doc *old = doc_type(field->old) == DOC_NULL ? NULL : field->old, *result = NULL;
    bool transition = cel_uses_old_self(rule->test);
    if (transition && !old && !doc_bool(rule->source, "optionalOldSelf"))
        return;
    uint64_t cost;
    g_auto(Error) err = { 0 };
    cel_run_rule(rule->test, field->value, old, &result, &cost, &err);
    pass->budget -= (int64_t)MIN(cost, CEL_REQUEST_BUDGET + 1);

    size_t causes = field->check->causes.len;
    if (pass->budget < 0) {
        rule_broke(
            shape, field,
            "validation failed due to running out of cost budget, no further validation rules will be run");
    } else if (err.reason == REASON_TOO_LARGE) {
        pass->budget = -1;
        rule_broke(
            shape, field,
            strf("'%s': no further validation rules will be run due to call cost exceeds limit for rule: %s",
                 err.message, rule_name(rule)));
    } else if (str_starts(err.message, "no such overload")) {
        rule_broke(
            shape, field,
            strf(
                "'%s': call arguments did not match a supported operator, function or macro signature for rule: %s",
                err.message, rule_name(rule)));
    } else if (err.reason) {
        rule_broke(shape, field, strf("%s evaluating rule: %s", err.message, rule_name(rule)));
    } else if (!doc_bool(result, "")) {
        rule_failed(shape, rule, field, failure_message(pass, rule, field->value, old));
        if (!transition && pass->budget >= 0 && known && field->check->causes.len > causes &&
            doc_equal(known->value, known->old))
            forgive_last(field->check);
    }
}

static void visit_rules(Pass *pass, const Shape *shape, const Field *field, const Field *known)
{
    for (size_t i = 0, count = doc_len(shape->doc, X_RULES); i < count && pass->budget >= 0; i++) {
        const Rule *rule = &shape_rules(shape)[i];
        if (rule->failure)
            rule_broke(shape, field, strf("rule compile error: compilation failed: %s", rule->failure));
        else
            run_rule(pass, shape, rule, field, known);
    }
}

void check_rules(const Shape *shape, const Field *field)
{
    walk(&(Pass){ HAS_RULES, visit_rules, CEL_REQUEST_BUDGET }, shape, field, NULL);
}
