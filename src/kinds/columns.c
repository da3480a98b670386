/* Tables for `kubectl get`: a kind's columns become definitions and rows. Also the cells that kinds share. */
#include "kinds/rules.h"
#include "object/selector.h"

static const Column *columns_of(const Kind *kind)
{
    static const Column plain[] = {
        COLUMN_NAME,
        { "Created At", "metadata.creationTimestamp", .type = "date" },
        { 0 },
    };
    return kind->columns ? kind->columns : plain;
}

const Doc *kind_columns(const Kind *kind)
{
    if (kind->make_columns)
        return kind->make_columns(kind);
    DocList definitions = { 0 };
    for (const Column *column = columns_of(kind); column->name; column++)
        if (*column->name) /* upstream's rows of IPAddresses end in a cell that no column names */
            doc_list_add(&definitions,
                         doc_build("{name:%s, type:%s, format:%s, description:'', priority:%d}", column->name,
                                   str_or(column->type, "string"), str_or(column->format, ""), column->wide));
    return doc_of_list(definitions);
}

static const Doc *column_cell(const Column *column, const Doc *object)
{
    const Doc *value = column->path ? doc_get(object, column->path) : object;
    if (column->cell)
        value = column->cell(value);
    if (doc_type(value) != DOC_NULL && (value->type != DOC_STRING || value->len))
        return value;
    if (str_eq(column->type, "integer"))
        return doc_of_int(0);
    return str_eq(column->type, "boolean") ? &doc_false : doc_of_str(str_or(column->absent, ""));
}

const Doc *kind_row(const Kind *kind, const Doc *object)
{
    if (kind->make_cells)
        return doc_build("{cells:%p}", kind->make_cells(kind, object));
    DocList cells = { 0 };
    for (const Column *column = columns_of(kind); column->name; column++)
        doc_list_add(&cells, column_cell(column, object));
    return doc_build("{cells:%p, conditions:%p}", doc_of_list(cells),
                     kind->row_conditions ? kind->row_conditions(object) : NULL);
}

const Doc *cell_age(const Doc *value)
{
    Time time = doc_time(value, "");
    return doc_of_str(time ? duration_human(clock_now() - time) : "<unknown>");
}

const Doc *cell_count(const Doc *value)
{
    return doc_of_int((int64_t)doc_len(value, ""));
}

const Doc *cell_number(const Doc *value)
{
    return doc_of_int(doc_int(value, ""));
}

const Doc *cell_joined(const Doc *value)
{
    return doc_of_str(str_join(doc_strings(value, ""), ","));
}

const Doc *cell_labels(const Doc *value)
{
    StrList pairs = { 0 };
    DOC_EACH_MEMBER (label, value, "")
        str_list_add(&pairs, str_cat(label->key->text, "=", doc_str(label->value, "")));
    return doc_of_str(pairs.len ? str_join(str_list_sorted(pairs), ",") : "<none>");
}

const Doc *cell_selector(const Doc *value)
{
    return doc_of_str(str_or(selector_format(value), "<none>"));
}

StrList strings_at(const Doc *array, const char *path)
{
    StrList strings = { 0 };
    DOC_EACH (item, array, "")
        str_list_add(&strings, doc_str(item, path));
    return strings;
}

const Doc *cell_container_names(const Doc *value)
{
    return doc_of_str(str_join(strings_at(doc_get(value, "containers"), "name"), ","));
}

const Doc *cell_container_images(const Doc *value)
{
    return doc_of_str(str_join(strings_at(doc_get(value, "containers"), "image"), ","));
}

const Doc *cell_load_balancer(const Doc *value)
{
    StrList points = { 0 };
    DOC_EACH (point, value, "ingress")
        if (doc_has(point, "ip") || doc_has(point, "hostname"))
            str_list_add(&points, str_or(doc_str(point, "ip"), doc_str(point, "hostname")));
    return doc_of_str(str_join(str_list_sorted(points), ","));
}

const Doc *cell_first_few(StrList first, size_t total, size_t max, const char *separator)
{
    first.len = MIN(first.len, max);
    const char *shown = str_join(first, separator);
    return doc_of_str(total > max ? strf("%s + %zu more...", shown, total - max) : shown);
}
