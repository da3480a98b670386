/* The tables that tools/schemagen/tables.py makes from kubernetes.txt at build time, and what this
 * folder's files share for walking them. */
#pragma once

#include "schema/schema.h"

/* No built-in struct has more. */
#define SCHEMA_MAX_FIELDS 48

typedef struct {
    const char *kind, *api_version;
    const Schema *schema;
} SchemaKind;

/* Sorted by kind, and then by version. */
extern const SchemaKind schema_kinds[];
extern const size_t schema_kind_count;

/* The order of a field's name and another: negative, 0 or positive. */
static inline int field_compare(const SchemaField *field, Bytes name)
{
    if (name.len && field->name[0] != name.data[0])
        return (unsigned char)field->name[0] - (unsigned char)name.data[0];
    int order = memcmp(field->name, name.data, MIN(field->name_len, name.len));
    return order ? order : (field->name_len > name.len) - (field->name_len < name.len);
}

/* What a FIELD_ALWAYS field holds when it is not given. */
const Doc *field_zero(const SchemaField *field);
/* The field of a union that `value` belongs in. */
const SchemaField *union_choice(const Schema *schema, const Doc *value);
