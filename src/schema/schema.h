/* The shape of each API type. Built-in schemas are constant tables, generated from kubernetes.txt; a
 * CustomResourceDefinition compiles to the same structure at run time. Decoding, protobuf, patches, field
 * management and OpenAPI all walk it. */
#pragma once

#include "doc/doc.h"

typedef enum {
    SCHEMA_ANY, /* no type given: any value, though it may still have fields and items */
    SCHEMA_BOOL,
    SCHEMA_INT32,
    SCHEMA_INT64,
    SCHEMA_DOUBLE,
    SCHEMA_STRING,
    SCHEMA_BYTES, /* base64 in a document */
    SCHEMA_QUANTITY,
    SCHEMA_INT_OR_STRING,
    SCHEMA_TIME,
    SCHEMA_MICRO_TIME,
    SCHEMA_DURATION,
    SCHEMA_RAW,    /* any value, carried whole and never looked into */
    SCHEMA_STRUCT, /* an object with `fields` */
    SCHEMA_MAP,    /* an object whose members are all `items` */
    SCHEMA_LIST,
    SCHEMA_UNION, /* whichever of its two `fields` suits the value's type */
} SchemaType;

enum {
    /* Owned and replaced as a whole. A list that is not atomic is a map by its `keys`, or else a set. */
    SCHEMA_ATOMIC = 1 << 0,

    /* Set on every node that comes from a definition. Decoding then only prunes: it leaves empty values
     * in, and values of the wrong type for validation to report. */
    SCHEMA_CUSTOM = 1 << 1,
    SCHEMA_PRESERVES_UNKNOWN = 1 << 2,
    SCHEMA_NULLABLE = 1 << 3,
    /* A whole object, as a custom resource's root is too: it has apiVersion, kind and an ObjectMeta,
     * whatever `fields` says of them. */
    SCHEMA_EMBEDDED = 1 << 4,

    /* Strategic merge patch. */
    SCHEMA_PATCH_MERGES = 1 << 5,
    SCHEMA_PATCH_REPLACES = 1 << 6,
    SCHEMA_PATCH_RETAINS_KEYS = 1 << 7,

    SCHEMA_BOXED = 1 << 8, /* a list that protobuf wraps in a message of its own */
};

enum {
    FIELD_ALWAYS = 1 << 0,  /* present even when empty, as its zero value */
    FIELD_POINTER = 1 << 1, /* an empty value differs from none */
    FIELD_REQUIRED = 1 << 2,
    FIELD_INLINE = 1 << 3,      /* a protobuf message whose fields a document has in the outer struct */
    FIELD_KEEPS_EMPTY = 1 << 4, /* a client's empty list means something, though it is not stored */
};

typedef struct Schema Schema;

/* A custom schema sets only the first three. */
typedef struct {
    const char *name;
    const Schema *schema;
    uint32_t name_len;
    uint16_t number; /* in protobuf; 0 if it has none */
    uint16_t flags;
} SchemaField;

struct Schema {
    uint8_t type;
    uint8_t wire_count;
    uint16_t flags;
    uint32_t field_count;
    const SchemaField *fields; /* sorted by name, as members are */
    const Schema *items;       /* of a list or a map; NULL if a definition says nothing about them */
    const char *const *keys;   /* of a list that is a map: sorted, and followed by NULL */
    const char *default_json;  /* or NULL. It stands in for a list item's missing key. */

    /* Only built-in schemas have the rest. */
    const char *name;      /* as in OpenAPI: "io.k8s.api.core.v1.Pod"; NULL if the type has none */
    const char *merge_key; /* of a list of objects with SCHEMA_PATCH_MERGES */
    const char *choices;   /* of an enumeration, with commas between */
    const uint8_t *wire;   /* indexes in `fields` by protobuf number; inline ones lie past field_count */
};

/* A built-in kind, or NULL. Status, DeleteOptions and their like are found under "v1" and "meta.k8s.io/v1",
 * and options under any version. The schema of a list, such as "PodList", is made in scratch memory. */
const Schema *schema_find(const char *api_version, const char *kind);
const Schema *schema_object_meta(void);
/* In scratch memory: a list object, with metadata and an array of `item`. */
const Schema *schema_list_of(const Schema *item);

/* The schema of a declared field, or NULL. Takes NULL. */
const Schema *schema_field(const Schema *schema, Bytes name);
/* The same, or else that of a map's members. */
const Schema *schema_member(const Schema *schema, Bytes name);
/* The value that Go starts with: "", 0, null, or a struct of its FIELD_ALWAYS fields. */
const Doc *schema_zero(const Schema *schema);

/* Make *doc what it would be after a trip through Kubernetes' Go types: unknown fields, nulls and empty
 * optional values go, zero values that are always present come, and quantities, times and base64 take their
 * canonical form. Whatever is already so keeps its pointer.
 *
 * `old` is NULL or an earlier result, whose subtrees are not looked at again. `unknown`, unless NULL, gets
 * the paths of the first hundred fields that were dropped as unknown, such as "spec.ports[0].nmae". A value
 * of the wrong type fails with REASON_BAD_REQUEST and Go's words: "json: cannot unmarshal ...". */
int schema_decode(const Schema *schema, const Doc **doc, const Doc *old, StrList *unknown, Error *err);
/* The same for an object on its way to validation and the store. An empty list that is always present then
 * becomes null, and a custom resource keeps the nulls that its schema forbids. */
int schema_normalize(const Schema *schema, const Doc **doc, const Doc *old, Error *err);
