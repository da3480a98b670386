/* What a definition's openAPIV3Schema must be like. */
#pragma once

#include "crd/shape.h"

/* Every field has a type, and allOf, anyOf, oneOf and not only restrict values. */
void check_structural(const Field *schema);
/* That, and everything else: keywords, extensions, defaults, and the types and costs of rules. */
void check_openapi_schema(const Field *schema);

/* The schemas under "properties". */
#define PROPERTY_EACH(property, schema)                                                     \
    DOC_EACH_MEMBER (property##_member, (schema)->value, "properties")                      \
        for (const Field *property =                                                        \
                 field_key(field_at((schema), "properties"), property##_member->key->text); \
             property; property = NULL)

/* The schema at `path`, or NULL if there is none, or a boolean or an array instead. */
static inline const Field *subschema(const Field *schema, const char *path)
{
    return doc_type(doc_get(schema->value, path)) == DOC_OBJECT ? field_at(schema, path) : NULL;
}

/* `path` must be `wanted`. */
void check_is(const Field *schema, const char *path, const char *wanted, const char *detail);
