/* Places, faults, and the rules that any kind may use. */
#include "kinds/check.h"

#include "doc/json.h"
#include "object/quantity.h"
#include "object/status.h"

/* An object made of nothing but mistakes must not cost more to refuse than to read. */
#define CAUSES_MAX 1000
#define WARNINGS_MAX 100

static const struct {
    const char *reason, *text;
    bool shows_value;
} fault_types[] = {
    [FAULT_REQUIRED] = { "FieldValueRequired", "Required value" },
    [FAULT_INVALID] = { "FieldValueInvalid", "Invalid value", true },
    [FAULT_TYPE_INVALID] = { "FieldValueTypeInvalid", "Invalid value", true },
    [FAULT_NOT_SUPPORTED] = { "FieldValueNotSupported", "Unsupported value", true },
    [FAULT_FORBIDDEN] = { "FieldValueForbidden", "Forbidden" },
    [FAULT_DUPLICATE] = { "FieldValueDuplicate", "Duplicate value", true },
    [FAULT_NOT_FOUND] = { "FieldValueNotFound", "Not found", true },
    [FAULT_TOO_LONG] = { "FieldValueTooLong", "Too long" },
    [FAULT_TOO_MANY] = { "FieldValueTooMany", "Too many", true },
    [FAULT_INTERNAL] = { "InternalError", "Internal error" },
};

static const Field *field_new(Field field)
{
    return memcpy(scratch_alloc(sizeof field), &field, sizeof field);
}

static const Doc *unless_null(const Doc *value)
{
    return doc_type(value) == DOC_NULL ? NULL : value;
}

const Field *field_root(Check *check, const Doc *object, const Doc *old)
{
    return field_new((Field){ check, object, old, .name = "" });
}

const Field *field_as(const Field *field, const char *path, const Doc *value)
{
    const Doc *old = field->old ? unless_null(doc_get(field->old, path)) : NULL;
    return field_new((Field){ field->check, unless_null(value), old, field, path });
}

const Field *field_at(const Field *field, const char *path)
{
    return *path ? field_as(field, path, doc_get(field->value, path)) : field;
}

const Field *field_if(const Field *field, const char *path)
{
    const Doc *value = unless_null(doc_get(field->value, path));
    return value ? field_as(field, path, value) : NULL;
}

const Field *field_item(const Field *array, size_t index)
{
    const Doc *value = array ? doc_at(array->value, index) : NULL;
    return value ? field_new((Field){ array->check, value, .parent = array, .index = index }) : NULL;
}

const Field *field_key(const Field *map, const char *key)
{
    return field_new(
        (Field){ map->check, doc_member(map->value, key), doc_member(map->old, key), map, key, FIELD_KEY });
}

const char *field_path(const Field *field, const char *path)
{
    const char *here = field->name;
    if (!field->name)
        here = strf("%s[%zu]", field_path(field->parent, ""), field->index);
    else if (field->index == FIELD_KEY)
        here = strf("%s[%s]", field_path(field->parent, ""), field->name);
    else if (field->parent)
        here = field_path(field->parent, field->name);
    return *here && *path ? str_cat(here, ".", path) : str_or(here, path);
}

const Field *field_top(const Field *field)
{
    while (field->parent)
        field = field->parent;
    return field;
}

bool field_updating(const Field *field)
{
    return field->check->write && field->check->write->old;
}

static const Doc shown_marker = { .type = DOC_NULL };

const Doc *shown_as(const char *text)
{
    const Doc *items[] = { &shown_marker, doc_of_str(text) };
    return doc_of_list((DocList){ items, COUNT(items) });
}

static const char *show(const Doc *value)
{
    if (doc_at(value, 0) == &shown_marker)
        return doc_at(value, 1)->text;
    if (value->type == DOC_STRING)
        return str_quote(value->text);
    /* Go's JSON escapes what is special in HTML. */
    GString *out = scratch_buffer();
    for (const char *at = json_text(value); *at; at++)
        if (strchr("<>&", *at))
            g_string_append_printf(out, "\\u%04x", *at);
        else
            g_string_append_c(out, *at);
    return out->str;
}

void check_add(Check *check, const char *path, Fault type, const Doc *value, const char *detail)
{
    if (check->causes.len >= CAUSES_MAX)
        return;
    const char *message = fault_types[type].text;
    if (value && fault_types[type].shows_value)
        message = str_cat(message, ": ", show(value));
    if (!str_empty(detail))
        message = str_cat(message, ": ", detail);
    doc_list_add(&check->causes, doc_build("{reason:%s, message:%s, field:%s}", fault_types[type].reason,
                                           message, str_or(path, NULL)));
}

/* Decoding drops an empty map or list, but a message shows it as it was sent. */
static const Doc *as_sent(const Check *check, const char *path, const Doc *value)
{
    if (!value || value->type != DOC_NULL || !check->write)
        return value;
    const Doc *sent = doc_get(check->write->request->sent, path);
    return doc_type(sent) >= DOC_ARRAY && !sent->len ? sent : value;
}

void fault(const Field *field, const char *path, Fault type, const Doc *value, const char *detail)
{
    if (field->check->causes.len >= CAUSES_MAX)
        return;
    path = str_or(field_path(field, path), "<nil>");
    check_add(field->check, path, type, as_sent(field->check, path, value), detail);
}

#define FORMATTED(format)                       \
    ({                                          \
        va_list args;                           \
        va_start(args, format);                 \
        const char *text = strfv(format, args); \
        va_end(args);                           \
        text;                                   \
    })

static const Doc *value_or_blank(const Field *field, const char *path)
{
    const Doc *value = doc_get(field->value, path);
    return value ? value : doc_of_str("");
}

void fault_required(const Field *field, const char *path, const char *detail)
{
    fault(field, path, FAULT_REQUIRED, NULL, detail);
}

void fault_forbidden(const Field *field, const char *path, const char *format, ...)
{
    fault(field, path, FAULT_FORBIDDEN, NULL, FORMATTED(format));
}

void fault_invalid(const Field *field, const char *path, const char *format, ...)
{
    fault(field, path, FAULT_INVALID, value_or_blank(field, path), FORMATTED(format));
}

void fault_number(const Field *field, const char *path, const char *format, ...)
{
    fault(field, path, FAULT_INVALID, doc_of_int(doc_int(field->value, path)), FORMATTED(format));
}

void fault_value(const Field *field, const char *path, const Doc *value, const char *format, ...)
{
    fault(field, path, FAULT_INVALID, value ? value : &doc_null, FORMATTED(format));
}

void warn_at(const Field *field, const char *path, const char *format, ...)
{
    Check *check = field->check;
    if (check->quiet || check->warnings.len >= WARNINGS_MAX)
        return;
    const char *warning = FORMATTED(format);
    str_list_add(&check->warnings, path ? str_cat(field_path(field, path), ": ", warning) : warning);
}

void fault_duplicate(const Field *field, const char *path)
{
    fault(field, path, FAULT_DUPLICATE, value_or_blank(field, path), NULL);
}

void fault_unsupported(const Field *field, const char *path, const char *const *choices)
{
    StrList quoted = { 0 };
    STR_EACH (choice, str_list_of(choices))
        str_list_add(&quoted, str_quote(choice));
    fault(field, path, FAULT_NOT_SUPPORTED, value_or_blank(field, path),
          str_cat("supported values: ", str_join(quoted, ", ")));
}

int check_finish(const Check *check, const char *group, const char *kind, const char *name, Error *err)
{
    if (!check->causes.len)
        return 0;
    Seen seen = { 0 };
    StrList lines = { 0 };
    FOR_EACH (cause, check->causes) {
        const char *line = str_cat(doc_str(cause, "field"), ": ", doc_str(cause, "message"));
        if (seen_add(&seen, line))
            str_list_add(&lines, line);
    }
    const char *list = lines.len > 1 ? str_cat("[", str_join(lines, ", "), "]") : lines.items[0];
    error_set(err, REASON_INVALID, "%s %s is invalid: %s",
              str_empty(group) ? kind : str_cat(kind, ".", group), str_quote(str_or(name, "")), list);
    return error_with_status(err, doc_build("{details:{name:%s, group:%s, kind:%s, causes:%p}}",
                                            str_or(name, NULL), str_or(group, NULL), str_or(kind, NULL),
                                            doc_of_list(check->causes)));
}

int error_invalid(Error *err, const char *group, const char *kind, const char *name, const char *path,
                  Fault type, const Doc *value, const char *detail)
{
    Check check = { 0 };
    check_add(&check, path, type, value, detail);
    return check_finish(&check, group, kind, name, err);
}

void check_if(const Field *field, const char *path, FieldRule *rule)
{
    const Field *present = field_if(field, path);
    if (present)
        rule(present);
}

void check_each(const Field *field, const char *path, FieldRule *rule)
{
    FIELD_EACH (item, field, path)
        rule(item);
}

bool check_required(const Field *field, const char *path)
{
    const Doc *value = unless_null(doc_get(field->value, path));
    if (value && (value->type < DOC_STRING || value->len))
        return true;
    fault_required(field, path, NULL);
    return false;
}

void check_all_required(const Field *field, const char *const *paths)
{
    for (; paths && *paths; paths++)
        check_required(field, *paths);
}

bool check_name(const Field *field, const char *path, NameRule *rule)
{
    StrList faults = rule(doc_str(field->value, path));
    STR_EACH (detail, faults)
        fault_invalid(field, path, "%s", detail);
    return !faults.len;
}

bool check_optional_name(const Field *field, const char *path, NameRule *rule)
{
    return !doc_len(field->value, path) || check_name(field, path, rule);
}

bool check_required_name(const Field *field, const char *path, NameRule *rule)
{
    return check_required(field, path) && check_name(field, path, rule);
}

void check_names(const Field *field, const char *path, NameRule *rule)
{
    FIELD_EACH (item, field, path)
        check_name(item, "", rule);
}

bool check_enum(const Field *field, const char *path, const char *const *choices)
{
    if (str_among(doc_str(field->value, path), choices))
        return true;
    fault_unsupported(field, path, choices);
    return false;
}

bool check_optional_enum(const Field *field, const char *path, const char *const *choices)
{
    return !doc_has(field->value, path) || check_enum(field, path, choices);
}

bool check_required_enum(const Field *field, const char *path, const char *const *choices)
{
    return check_required(field, path) && check_enum(field, path, choices);
}

bool check_at_least(const Field *field, const char *path, int64_t min)
{
    if (doc_int_or(field->value, path, min) >= min)
        return true;
    fault_number(field, path, "must be greater than or equal to %" PRId64, min);
    return false;
}

void check_not_negative(const Field *field, const char *const *paths)
{
    for (; *paths; paths++)
        check_at_least(field, *paths, 0);
}

bool check_positive(const Field *field, const char *path)
{
    if (doc_int_or(field->value, path, 1) > 0)
        return true;
    fault_number(field, path, "must be greater than zero");
    return false;
}

bool check_range(const Field *field, const char *path, int64_t min, int64_t max)
{
    int64_t number = doc_int_or(field->value, path, min);
    if (number >= min && number <= max)
        return true;
    fault_number(field, path, "must be between %" PRId64 " and %" PRId64 ", inclusive", min, max);
    return false;
}

bool check_max_bytes(const Field *field, const char *path, size_t max)
{
    if (doc_len(field->value, path) <= max)
        return true;
    fault(field, path, FAULT_TOO_LONG, NULL, strf("may not be more than %zu bytes", max));
    return false;
}

bool check_max_items(const Field *field, const char *path, size_t max)
{
    size_t len = doc_len(field->value, path);
    if (len <= max)
        return true;
    fault(field, path, FAULT_TOO_MANY, doc_of_int((int64_t)len),
          strf("must have at most %zu item%s", max, max == 1 ? "" : "s"));
    return false;
}

void check_absent(const Field *field, const char *path, const char *detail)
{
    if (doc_has(field->value, path))
        fault(field, path, FAULT_FORBIDDEN, NULL, detail);
}

static bool is_nothing(const Doc *doc)
{
    return doc_type(doc) == DOC_NULL || (doc->type == DOC_ARRAY && !doc->len);
}

static bool alike(const Doc *a, const Doc *b, bool quantities)
{
    if (a == b || (is_nothing(a) && is_nothing(b)))
        return true;
    if (doc_type(a) != doc_type(b))
        return false;
    if (a->type == DOC_STRING && quantities)
        return quantity_compare(quantity_of(a), quantity_of(b)) == 0;
    if (a->type < DOC_ARRAY || a->len != b->len)
        return doc_equal(a, b);
    DOC_EACH (item, a, "")
        if (!alike(item, b->items[item_index], false))
            return false;
    DOC_EACH_MEMBER (member, a, "") {
        const char *key = member->key->text;
        const Doc *other = b->members[member - a->members].value;
        if (!doc_equal(member->key, b->members[member - a->members].key))
            return false;
        bool list =
            member->value->type == DOC_OBJECT && str_in(key, "limits", "requests", "overhead", "capacity");
        if (!alike(member->value, other, list || (quantities && member->value->type == DOC_STRING)))
            return false;
    }
    return true;
}

bool doc_alike(const Doc *a, const Doc *b)
{
    return doc_equal(a, b) || alike(a, b, false);
}

bool field_changed(const Field *field, const char *path)
{
    return field_updating(field) && !doc_alike(doc_get(field->value, path), doc_get(field->old, path));
}

bool check_immutable(const Field *field, const char *path)
{
    if (!field_changed(field, path))
        return true;
    const Doc *value = doc_get(field->value, path);
    if (!value && doc_type(doc_get(field->old, path)) == DOC_STRING)
        value = doc_of_str("");
    fault_value(field, path, value, "field is immutable");
    return false;
}

bool seen_has(const Seen *seen, const char *text)
{
    for (size_t i = 0; i < seen->len; i++)
        if (strcmp(seen->few[i], text) == 0)
            return true;
    return seen->many && g_hash_table_contains(seen->many, text);
}

bool seen_add(Seen *seen, const char *text)
{
    if (seen_has(seen, text))
        return false;
    if (seen->len < COUNT(seen->few)) {
        seen->few[seen->len++] = text;
        return true;
    }
    if (!seen->many)
        seen->many = scratch_defer((GDestroyNotify)g_hash_table_unref, str_table_new(NULL));
    return g_hash_table_add(seen->many, g_strdup(text));
}

bool check_unique(const Field *field, const char *path, Seen *seen)
{
    if (seen_add(seen, doc_str(field->value, path)))
        return true;
    fault_duplicate(field, path);
    return false;
}
