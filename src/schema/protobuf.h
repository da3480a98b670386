/* Kubernetes' protobuf encoding of built-in kinds: "k8s\0", then an envelope that names the kind around
 * the object's own message. */
#pragma once

#include "schema/schema.h"

#define PROTOBUF_CONTENT_TYPE "application/vnd.kubernetes.protobuf"

/* Parse an object or a list into scratch memory, as schema_normalize() would leave it. `api_version` and
 * `kind` count where the envelope's are blank. Fails with REASON_BAD_REQUEST. */
int protobuf_parse(Bytes bytes, const char *api_version, const char *kind, const Doc **ret, Error *err);

/* Has this kind, or kind of list, a protobuf form? Custom resources and Tables have none. */
bool protobuf_supports(const char *api_version, const char *kind);

/* Each appends to `out`, going by the apiVersion and kind of the document. If that has no protobuf form, it
 * appends nothing and returns false. */
bool protobuf_write(GString *out, const Doc *object);
/* `list` gives apiVersion, kind and metadata. */
bool protobuf_write_list(GString *out, const Doc *list, DocList items);
/* One frame of a watch: a length, and an event of a type such as "ADDED". */
bool protobuf_write_event(GString *out, const char *type, const Doc *object);
