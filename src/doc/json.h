/* JSON, read as Kubernetes reads it: a number without a fraction or an exponent that fits is a 64-bit
 * integer, bytes that are not UTF-8 become U+FFFD, and of members with one key the last counts. */
#pragma once

#include "doc/doc.h"

/* Parse one value into scratch memory. Fails with REASON_BAD_REQUEST. */
int json_parse(Bytes text, const Doc **ret, Error *err);
/* The same, and adds the paths of repeated keys, such as "spec.ports[0].name", to `duplicates`. */
int json_parse_strict(Bytes text, const Doc **ret, StrList *duplicates, Error *err);
/* Parse the value that *text starts with, and move *text past it. */
int json_parse_next(Bytes *text, const Doc **ret, Error *err);
/* The same, but arrays and objects under one of these keys, at any depth, are passed over unchecked. */
int json_parse_next_without(Bytes *text, const char *const *unwanted, const Doc **ret, Error *err);
/* Call `visit` with the path of each member of a valid text, in the order in which they are written. */
typedef void JsonVisit(Bytes path, void *data);
void json_visit_members(Bytes text, JsonVisit *visit, void *data);

/* Append the compact form. It is canonical: equal documents give equal bytes, in every release. */
void json_write(GString *out, const Doc *doc);
void json_write_string(GString *out, Bytes text);
/* Append a form for people, indented by two spaces. */
void json_write_pretty(GString *out, const Doc *doc);
/* The compact form in scratch memory. */
const char *json_text(const Doc *doc);

/* A hash of the content that is the same in every process and release, so it may be stored. */
uint64_t doc_stable_hash(const Doc *doc);
