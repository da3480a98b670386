/* Sets of field paths, kept in the form that managedFields shows, so that nothing is ever converted.
 *
 * A set is an object whose keys are steps: "f:name" into a member, "k:{...}" into the list item with those
 * keys, "v:..." to the item with that value. An empty object is a path in the set. One that goes on deeper
 * is itself in the set if it has the key ".". NULL is the empty set. */
#pragma once

#include "schema/schema.h"

/* Is the path that leads here itself in the set? */
bool fieldset_has_self(const Doc *set);
/* The set with these steps, and perhaps its own path. */
const Doc *fieldset_of(MemberList steps, bool self);

const Doc *fieldset_union(const Doc *a, const Doc *b);
const Doc *fieldset_intersection(const Doc *a, const Doc *b);
const Doc *fieldset_difference(const Doc *a, const Doc *b);
/* Without these dotted paths (a NULL-terminated array, or NULL) and everything below them. */
const Doc *fieldset_excluding(const Doc *set, const char *const *paths);

/* Bring a client's fieldsV1 to the canonical form. False if it is not a set. */
bool fieldset_parse(const Doc *fields, const Doc **ret);
/* Each path as messages show it: .spec.containers[name="web"].image */
StrList fieldset_paths(const Doc *set);
/* A step as a part of such a path. */
const char *fieldset_step_text(const Doc *step);

/* ---- Sets and objects. A NULL schema stands for a value that has none: its lists are atomic. ---- */

/* Is this an object or a list whose parts are owned one by one? */
bool value_is_granular(const Schema *schema, const Doc *value);
/* The step to an object's member, and to an item of a granular list. */
const Doc *step_to_member(const Doc *key);
const Doc *step_to_item(const Schema *list, const Doc *item);

/* The fields that an apply of `config` claims. */
const Doc *fieldset_claimed_by(const Schema *schema, const Doc *config);

typedef struct {
    const Doc *changed; /* added or modified */
    const Doc *removed;
} FieldChanges;
FieldChanges fieldset_changes(const Schema *schema, const Doc *before, const Doc *after);

/* After a definition has made a value atomic, who owned any part of it owns the whole. */
const Doc *fieldset_fit(const Schema *schema, const Doc *set);
