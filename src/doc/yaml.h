/* YAML, with scalars typed as Kubernetes types them. Errors are REASON_BAD_REQUEST and name the line. */
#pragma once

#include "doc/doc.h"

/* Parse the first document; an empty text gives a null. `duplicates`, unless NULL, gets a message for each
 * repeated key. JSON is accepted too. */
int yaml_parse(Bytes text, const Doc **ret, StrList *duplicates, Error *err);

/* Call `visit` with each document that is not empty, and the line on which it starts. */
typedef int YamlVisit(const Doc *doc, size_t line, void *data, Error *err);
int yaml_parse_each(Bytes text, YamlVisit *visit, void *data, Error *err);

/* Append `doc` in block style. */
void yaml_write(GString *out, const Doc *doc);
