/* Patches, and the record of who manages which field. */
#pragma once

#include "doc/doc.h"

typedef struct Schema Schema;

/* RFC 6902, RFC 7386 and Kubernetes' strategic merge. Errors have the reason that upstream answers with. */
int patch_json(const Doc *object, const Doc *patch, const Doc **ret, Error *err);
const Doc *patch_merge(const Doc *object, const Doc *patch);
int patch_strategic(const Schema *schema, const Doc *object, const Doc *patch, const Doc **ret, Error *err);
/* The merge patch that turns `from` into `to`; an empty object if they are equal. */
const Doc *patch_merge_between(const Doc *from, const Doc *to);

/* Who writes, and through what. */
typedef struct FieldWriter {
    const Schema *schema;
    const char *manager, *api_version;
    const char *subresource;    /* or NULL */
    const char *const *ignored; /* dotted paths that this endpoint cannot write, which nobody comes to own */
    const char *kind;           /* that an applied configuration must have, or NULL */

    /* Turn objects, in place, into those of another version, to see what a write does to the fields of its
     * managers. REASON_NOT_FOUND drops those managers. After another error, or with no function, the two
     * versions are taken to have the same paths. */
    int (*convert)(const struct FieldWriter *writer, const char *api_version, DocList objects,
                   const Schema **ret_schema, Error *err);
    const void *data;
} FieldWriter;

/* Record a create (`live` is NULL), an update or a patch in (*object).metadata.managedFields. */
void fields_record_update(const FieldWriter *writer, const Doc *live, const Doc **object);
/* Server-side apply: merge `config`, as the client sent it, into `live` (NULL if there is none yet).
 * The result has yet to be decoded and defaulted. */
int fields_apply(const FieldWriter *writer, const Doc *live, const Doc *config, bool force, const Doc **ret,
                 Error *err);
/* If `object` differs from `live` only in the times of its managedFields, give it back the old ones, so
 * that the write is seen to change nothing. */
void fields_ignore_timestamps(const Doc *live, const Doc **object);
