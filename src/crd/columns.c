/* A custom resource as a row of a Table. */
#include "crd/custom.h"
#include "crd/jsonpath.h"
#include "doc/json.h"
#include "object/meta.h"

/* The columns after the name, up to the first whose path is malformed. */
static DocList printer_columns(const Kind *kind)
{
    DocList columns = doc_items(((const Version *)kind->data)->spec, "additionalPrinterColumns");
    if (!columns.len)
        doc_list_add(&columns,
                     doc_build("{name:'Age', type:'date', jsonPath:'.metadata.creationTimestamp'}"));
    FOR_EACH (column, columns)
        if (!jsonpath_first(doc_str(column, "jsonPath"), NULL, &(const Doc *){ NULL }))
            return (DocList){ columns.items, column_index };
    return columns;
}

const Doc *custom_columns(const Kind *kind)
{
    DocList definitions = { 0 };
    doc_list_add(&definitions,
                 doc_build("{name:'Name', type:'string', format:'name', description:'', priority:0}"));
    FOR_EACH (column, printer_columns(kind))
        doc_list_add(&definitions,
                     doc_build("{name:%s, type:%s, format:%s, description:%s, priority:%ld}",
                               doc_str(column, "name"), doc_str(column, "type"), doc_str(column, "format"),
                               str_or(doc_str(column, "description"), doc_str(column, "jsonPath")),
                               doc_int(column, "priority")));
    return doc_of_list(definitions);
}

static const Doc *date_cell(const char *text)
{
    Time time;
    if (str_in(text, "", "null"))
        return doc_of_str("<unknown>");
    return doc_of_str(time_parse(text, &time) ? duration_human(clock_now() - MAX(time, -INT64_MAX / 2))
                                              : "<invalid>");
}

static const Doc *cell(const char *type, const Doc *value)
{
    bool number = value->type == DOC_INT || value->type == DOC_FLOAT;
    if (str_eq(type, "string"))
        return value->type == DOC_STRING ? value
                                         : doc_of_str(value->type == DOC_NULL    ? "<no value>"
                                                      : value->type == DOC_FLOAT ? format_float(value->real)
                                                                                 : json_text(value));
    if (str_eq(type, "date") && value->type == DOC_STRING)
        return date_cell(value->text);
    if (str_eq(type, "integer") && value->type == DOC_FLOAT)
        return doc_of_int((int64_t)CLAMP(value->real, -0x1p62, 0x1p62));
    if (number ? str_in(type, "integer", "number") : value->type == DOC_BOOL && str_eq(type, "boolean"))
        return value;
    return &doc_null;
}

const Doc *custom_cells(const Kind *kind, const Doc *object)
{
    DocList cells = { 0 };
    doc_list_add(&cells, doc_of_str(meta_name(object)));
    FOR_EACH (column, printer_columns(kind)) {
        const Doc *value;
        jsonpath_first(doc_str(column, "jsonPath"), object, &value);
        doc_list_add(&cells, value ? cell(doc_str(column, "type"), value) : &doc_null);
    }
    return doc_of_list(cells);
}
