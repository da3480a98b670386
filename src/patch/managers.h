/* An object's managedFields while a write works on them. */
#pragma once

#include "patch/fieldset.h"
#include "patch/patch.h"

/* One entry. It is the same manager as another if the name, operation and subresource match, and for an
 * update the version too. */
typedef struct {
    const char *name, *api_version, *subresource;
    bool applied;
    const Doc *time;   /* or NULL */
    const Doc *fields; /* with none, the entry goes */
    const Doc *entry;  /* what it was read from, or NULL */
} Manager;

typedef struct {
    Manager *items;
    size_t len, cap;
} Managers;

/* Those of a stored object, which may be NULL. */
Managers managers_of(const Doc *object);
/* The writer's own entry, added with no fields if there is none. Adding moves the others. */
Manager *managers_get(Managers *managers, const FieldWriter *writer, bool applied);
/* By name, and then by the rest of what tells managers apart. */
int managers_compare(const void *a, const void *b);
/* Put them in (*object).metadata. */
void managers_store(Managers managers, const Doc **object);
/* Credit the writer with how `after` differs from `before`, and take that from the others. */
void managers_record_update(Managers *managers, const FieldWriter *writer, const Doc *before,
                            const Doc *after);

/* The changes that a write makes, as managers of each API version see them. */
typedef struct VersionChanges {
    const char *api_version;
    FieldChanges changes;
    bool is_gone; /* the version is no longer served */
    struct VersionChanges *next;
} VersionChanges;

typedef struct {
    const FieldWriter *writer;
    const Doc *before, *after;
    VersionChanges own;
} Comparison;

Comparison comparison_of(const FieldWriter *writer, const Doc *before, const Doc *after);
const VersionChanges *comparison_at(Comparison *comparison, const char *api_version);
/* Take from a manager what the write changed or removed. */
void manager_yield(Manager *manager, Comparison *comparison);

/* Without what nobody can own: the kind, the name and the rest of the metadata that the server sets. */
const Doc *fieldset_ownable(const Doc *set);
/* What a new object is compared with. */
const Doc *blank_object(const Schema *schema);
