/* Types, and the environment that owns them. The fields of an object type are worked out when first asked
 * for, so a rule at the root of a large schema pays only for what it names. */
#pragma once

#include "cel/cel.h"

#define CEL_MAX_REQUEST (3 * MIB)

/* What a type is, and what a value is. */
typedef enum {
    T_DYN,
    T_ERROR,
    T_NULL,
    T_BOOL,
    T_INT,
    T_UINT,
    T_DOUBLE,
    T_STRING,
    T_BYTES,
    T_LIST,
    T_MAP,
    T_TYPE,
    T_UNBOUND, /* a type parameter */
    /* From here on a value can be compared with null. */
    T_DURATION,
    T_TIMESTAMP,
    T_OBJECT,
    T_OPTIONAL,
    T_URL,
    T_IP,
    T_CIDR,
    T_QUANTITY,
    T_SEMVER,
    T_FORMAT,
    T_AUTHORIZER,
    T_PATH_CHECK,
    T_GROUP_CHECK,
    T_RESOURCE_CHECK,
    T_DECISION,
    T_COUNT,
} Tag;

typedef struct CelField {
    const char *name; /* as in the document: not escaped */
    const CelType *owner, *type;
    const CelProgram *program; /* for one of `variables`: how to compute it, or else `failure` */
    const char *failure;
    size_t index;
    struct CelField *next;
} CelField;

struct CelType {
    Tag tag;
    bool resource;
    const CelType *key;  /* of a map */
    const CelType *item; /* of a list, map, optional or type; what a parameter is bound to */
    uint64_t max_size;   /* the most bytes or items that the schema allows */
    const Doc *openapi;
    const Schema *schema;
    const char *name; /* of an object */
    CelField *fields; /* those looked up so far */
    CelEnv *env;
};

struct CelEnv {
    GPtrArray *blocks, *regexes;
    char *next;
    size_t room;
    bool binds; /* has cel.bind() */
    /* In admission: */
    const CelType *object, *params;
    CelType *variables;
    size_t variable_count;
};

/* Zeroed memory, and a copy followed by a NUL, that last as long as `env`. */
void *env_alloc(CelEnv *env, size_t size);
const char *env_copy(CelEnv *env, Bytes text);

/* The type that is only a tag; its items, if it has any, are dynamic. */
const CelType *type_plain(Tag tag);
/* A list, map, optional or type, in scratch memory. */
const CelType *type_of(Tag tag, const CelType *key, const CelType *item);
/* A copy of that in `env`. */
const CelType *type_keep(CelEnv *env, const CelType *type);
const CelType *type_of_schema(CelEnv *env, const Schema *schema, const char *name);
/* Read the type that *text starts with, such as "map(string, A)". `parameters` stand for A and B. */
const CelType *type_parse(const char **text, const CelType *const *parameters);

/* What type() answers, as "google.protobuf.Duration"; and what messages say, as "list(duration)". */
const char *tag_name(Tag tag);
const char *type_format(const CelType *type);

/* The field of an object type by its name in a document, or as an expression spells it. NULL if none. */
const CelField *type_field(const CelType *type, const char *name);
const CelField *type_field_escaped(const CelType *type, const char *spelling);
/* An object type that has only the fields that are added to it. */
CelType *type_new_object(CelEnv *env, const char *name);
CelField *type_add_field(CelType *type, const char *name, const CelType *field_type);
