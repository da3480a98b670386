/* An applied configuration as a tree: checking it, merging it into an object, and removing what it no
 * longer has. */
#pragma once

#include "schema/schema.h"

/* What keeps `config` from being merged: undeclared fields, wrong types, and list items that cannot be told
 * apart. Each is ".path: fault". */
StrList config_faults(const Schema *schema, const Doc *config);

/* `config` has no faults. What does not change keeps its pointer. */
const Doc *config_merge(const Schema *schema, const Doc *live, const Doc *config);

/* Remove the fields of the set `released` that are not in the set `owned`. */
const Doc *config_prune(const Schema *schema, const Doc *object, const Doc *released, const Doc *owned);
