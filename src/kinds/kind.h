/* A kind supplies its rules and nothing else; the API server's one pipeline runs them:
 *
 *     decode -> kind_default -> field management -> mutating admission -> kind_prepare -> kind_validate
 *            -> validating admission -> kind_to_storage -> store
 *
 * A custom resource is a Kind too, made at run time from its definition. */
#pragma once

#include "doc/doc.h"
#include "object/names.h"
#include "object/request.h"

typedef struct Kind Kind;
typedef struct Schema Schema;
typedef struct Field Field; /* a place in an object that is being checked; see kinds/check.h */

/* A create or an update on its way through the pipeline. */
typedef struct {
    const Kind *kind;
    Request *request; /* for the subresource, the user, and warnings */
    const Doc *old;   /* NULL on create */
    const Doc *object;
} Write;

enum {
    KIND_STATUS = 1 << 0,           /* has /status, and only that writes the status */
    KIND_GENERATION = 1 << 1,       /* metadata.generation counts changes */
    KIND_CREATE_ON_UPDATE = 1 << 2, /* a PUT makes what is not there */
    KIND_NEEDS_VERSION = 1 << 3,    /* a PUT must carry a resourceVersion */
    KIND_RETURNS_DELETED = 1 << 4,  /* a DELETE answers with the object, not a Status */
    KIND_NO_DELETE_COLLECTION = 1 << 5,
    KIND_VIRTUAL = 1 << 6,        /* never stored: the server answers it itself, as with reviews */
    KIND_CUSTOM = 1 << 7,         /* from a CustomResourceDefinition */
    KIND_ORPHANS = 1 << 8,        /* a DELETE that names no policy leaves the dependents */
    KIND_CREATES_STATUS = 1 << 9, /* despite KIND_STATUS, a create may bring a status */
    KIND_ANY_FINALIZER = 1 << 10, /* finalizers need no domain, as with KIND_CUSTOM */
};

/* Where /scale finds things: dotted paths. The selector is a LabelSelector, a plain map or a string. */
typedef struct {
    const char *spec_replicas, *status_replicas, *selector;
} ScalePaths;

/* A row of a table of defaults, which ends with { 0 }. Rows apply in order. */
typedef struct Default Default;
struct Default {
    const char *path;
    const char *text;      /* if it is absent, it becomes this string, */
    const char *json;      /* or this value; */
    const Default *inside; /* then these apply to it, or to each of its items, */
    DocEdit *apply;        /* and so does this */
    bool or_zero;          /* "" and 0 count as absent */
    bool drop;             /* instead of all that, remove it */
};
#define DEFAULTS(...) ((const Default[]){ __VA_ARGS__, { 0 } })

/* A column of a Table. Its cell comes from `cell`, or else from `path`. */
typedef struct {
    const char *name, *path;
    const Doc *(*cell)(const Doc *value); /* given what is at `path`, or the object if there is no path */
    const char *absent;                   /* shown in place of an empty string */
    const char *type;                     /* NULL: "string" */
    const char *format;
    bool wide;
} Column;

/* A name that field selectors may use. */
typedef struct {
    const char *name;
    const char *path;                        /* NULL: the name */
    const char *absent;                      /* NULL: "" */
    const char *(*value)(const Doc *object); /* instead of a path */
} SelectableField;

/* Checks the value at a place, adding what is wrong to the place's Check. It cannot change the object. */
typedef void FieldRule(const Field *field);

/* A subresource through which the object itself is written. */
typedef struct {
    const char *name;
    void (*prepare)(Write *write); /* reduces write->object to what may change */
    FieldRule *validate;
    const char *const *ignored; /* see kind_ignored_fields() */
} Subresource;

struct Kind {
    const Resource *resource;
    const char *singular, *list_kind; /* NULL: the kind in lower case, and with "List" */
    const char *const *short_names, *const *categories;
    unsigned flags;
    const Schema *schema; /* NULL: the built-in one */
    const ScalePaths *scale;
    const char *deprecation; /* a warning for each request */

    /* The rules. Each may be NULL; tables end with { 0 }. */
    const Default *defaults;
    const Default *disabled;       /* drops the fields of features that are off in 1.34 */
    void (*prepare)(Write *write); /* for the object itself, after the status has been reset */
    void (*prepare_status)(Write *write);
    const char *const *status_ignores;   /* what /status cannot change; NULL: "spec" */
    const char *const *generation_paths; /* what moves the generation; NULL: "spec", or for KIND_CUSTOM all
                                          * but the metadata */
    NameRule *name_rule;                 /* NULL: a DNS subdomain */
    FieldRule *validate;                 /* creates and updates; `old` tells which */
    FieldRule *validate_status;
    const char *const *immutable;     /* paths */
    void (*warn)(const Write *write); /* once the object is found valid; not for subresources */
    const Subresource *subresources;
    const SelectableField *fields; /* besides metadata.name and metadata.namespace */
    const Column *columns;         /* NULL: Name and Created At */
    const Doc *(*row_conditions)(const Doc *object);

    /* In place of the tables, for a kind made at run time. */
    const Schema *(*make_schema)(const Kind *kind);
    void (*apply_defaults)(const Kind *kind, const Doc **object);
    const Doc *(*make_columns)(const Kind *kind);
    const Doc *(*make_cells)(const Kind *kind, const Doc *object);

    /* Where its objects are stored if not under its own name, as events.k8s.io's are among core Events. */
    const Resource *stored_as;
    /* Convert objects, in place, to the form that is stored and back. May wait, for a webhook. */
    int (*to_storage)(const Kind *kind, DocList objects, Error *err);
    int (*from_storage)(const Kind *kind, DocList objects, Error *err);

    /* For a kind made at run time: what it was made from, and how to keep it alive. */
    void *data;
    void (*retain)(const Kind *kind);
    void (*release)(const Kind *kind);
};

/* Every built-in kind but CustomResourceDefinition, in the order of discovery, followed by NULL. */
extern const Kind *const builtin_kinds[];

const Schema *kind_schema(const Kind *kind);
/* The part of that which Kubernetes holds in Go types: of a custom resource, only the metadata. So a null
 * that an apply leaves in one is not pruned, and validation sees it. */
const Schema *kind_typed_schema(const Kind *kind);

/* Fill in what the client left out. Running it again changes nothing. */
void kind_default(const Kind *kind, const Doc **object);

/* Make write->object what would be stored: drop what this endpoint may not write (the status, or all but
 * the status), set the initial status, move the generation. The pipeline has already set or carried over
 * the name, uid, creation time and deletion fields. */
void kind_prepare(Write *write);
/* The dotted paths that a write through this subresource (NULL: none) cannot change. */
const char *const *kind_ignored_fields(const Kind *kind, const char *subresource);

/* Check metadata and all of the kind's rules, for updates and subresources too. Fails with REASON_INVALID
 * and every cause. On success adds the kind's warnings to the request. */
int kind_validate(const Write *write, Error *err);

/* Can a field selector name this field? And its value in an object of this kind's version. */
bool kind_has_field(const Kind *kind, const char *field);
const char *kind_field(const Kind *kind, const Doc *object, const char *field);

/* For a Table: the array of columnDefinitions, and an object's row as {cells, conditions}. */
const Doc *kind_columns(const Kind *kind);
const Doc *kind_row(const Kind *kind, const Doc *object);
