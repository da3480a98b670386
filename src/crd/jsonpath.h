/* The two sorts of path in a definition. */
#pragma once

#include "doc/doc.h"

/* The first value that a JSONPath in kubectl's dialect selects, or NULL; false if the path is malformed. */
bool jsonpath_first(const char *path, const Doc *doc, const Doc **ret);

typedef struct {
    const char *spelling; /* as in a fault: "spec.labels[app]" */
    const Doc *schema;
} FieldPath;

/* Follow ".spec.name" or, with `brackets`, ".labels['app']" through an OpenAPI schema. */
int field_path_parse(const char *text, const Doc *schema, bool brackets, FieldPath *ret, Error *err);
