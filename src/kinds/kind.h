/* A kind supplies its rules and nothing else; the API server's one pipeline runs them:
 *
 *     decode -> kind_default -> field management -> mutating admission -> kind_prepare -> kind_validate
 *            -> validating admission -> kind_to_storage -> store
 *
 * A custom resource is a Kind too, made at run time from its definition. */
#pragma once

#include "doc/doc.h"
#include "object/request.h"

typedef struct Kind Kind;
typedef struct Schema Schema;
typedef struct Check Check; /* gathers faults with their field paths; see kinds/check.h */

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
    KIND_VIRTUAL = 1 << 6, /* never stored: the server answers it itself, as with reviews */
    KIND_CUSTOM = 1 << 7,  /* from a CustomResourceDefinition */
    KIND_ORPHANS = 1 << 8, /* a DELETE that names no policy leaves the dependents */
};

/* Where /scale finds things: dotted paths. The selector is a LabelSelector, a plain map or a string. */
typedef struct {
    const char *spec_replicas, *status_replicas, *selector;
} ScalePaths;

struct Kind {
    const Resource *resource;
    const char *singular, *list_kind; /* NULL: the kind in lower case, and with "List" */
    const char *const *short_names, *const *categories;
    unsigned flags;
    const Schema *schema; /* NULL: the built-in one */
    const ScalePaths *scale;
    const char *deprecation; /* a warning for each request */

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
