/* A structural schema, compiled. A Shape is the Schema that pruning and apply walk, together with what
 * defaulting and validation need; the rarer keywords are read from the OpenAPI document when they apply. */
#pragma once

#include "base/regex.h"
#include "cel/cel.h"
#include "cel/format.h"
#include "kinds/check.h"
#include "schema/schema.h"

#define X_RULES "x-kubernetes-validations"
#define X_LIST_TYPE "x-kubernetes-list-type"
#define X_LIST_KEYS "x-kubernetes-list-map-keys"
#define X_MAP_TYPE "x-kubernetes-map-type"
#define X_EMBEDDED "x-kubernetes-embedded-resource"
#define X_PRESERVES "x-kubernetes-preserve-unknown-fields"
#define X_INT_OR_STRING "x-kubernetes-int-or-string"

/* What a shape has, itself or anywhere below, so that a pass can skip the rest. */
enum {
    HAS_DEFAULTS = 1 << 0,
    HAS_UNIQUE_LISTS = 1 << 1,
    HAS_EMBEDDED = 1 << 2,
    HAS_RULES = 1 << 3,
};

typedef struct {
    const Doc *source;
    const CelProgram *test, *message; /* either may be NULL */
    char *failure;                    /* why `test` did not compile */
} Rule;

typedef struct ShapeSet ShapeSet;

typedef struct {
    Schema schema; /* its fields and items are Shapes too */
    const Doc *doc, *fallback;
    ShapeSet *set;
    uint8_t has;
    uint8_t types;    /* a bit for each DocType that it takes; 0 if it names none */
    bool constrained; /* it has keywords on values */
    /* Made when first needed: */
    Regex *pattern;
    Rule *rules;
} Shape;

/* Owns shapes, one for each distinct subtree: real schemas repeat themselves a great deal. */
ShapeSet *shape_set_new(void);
void shape_set_free(ShapeSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ShapeSet, shape_set_free)
/* `doc` is kept, and outlives the set. NULL for what is not a schema. */
const Shape *shape_of(ShapeSet *set, const Doc *doc);
/* The same for a custom resource as a whole. */
const Shape *shape_of_root(ShapeSet *set, const Doc *doc);

/* These take NULL. A member's shape is that of the property, or else of additionalProperties. */
const Shape *shape_member(const Shape *shape, const Doc *key);
const Shape *shape_items(const Shape *shape);
/* NULL if it has none, or a bad one. */
const Regex *shape_pattern(const Shape *shape);
/* One for each of its x-kubernetes-validations. */
const Rule *shape_rules(const Shape *shape);

const Doc *shape_defaulted(const Shape *shape, const Doc *value);

/* Finds the earlier version of each item of a keyed list. */
typedef struct {
    const Shape *shape;
    const Doc *old;
    GHashTable *by_key;
} Counterparts;

/* NULL if there is none, or the list has no keys. */
const Doc *counterpart_of(Counterparts *list, const Doc *item, size_t index);
/* The key fields of an item of a keyed list, as an object. */
const Doc *shape_item_key(const Shape *list, const Doc *item);

/* ---- Validation. Faults that were there before an update, in values that it left alone, are let pass. ----
 */

/* OpenAPI's keywords. Messages name places from `field` down. */
void check_values(const Shape *shape, const Field *field);
void check_embedded_resources(const Shape *shape, const Field *field);
void check_unique_items(const Shape *shape, const Field *field);
void check_rules(const Shape *shape, const Field *field);
/* The name of a kind, such as "Widget". */
void check_kind_name(const Field *field, const char *path);
