/* The kinds that this process serves: the built-in ones, and those that definitions add and remove. */
#pragma once

#include "kinds/kind.h"

typedef struct {
    const Kind **items;
    size_t len, cap;
} KindList;

/* Adding replaces any kind of the same group, version and plural. */
void registry_add(const Kind *kind);
void registry_remove(const Kind *kind);
/* Moves with each change. */
uint64_t registry_generation(void);

/* What these return stays alive until the current scratch scope ends. NULL if there is none. */
const Kind *registry_find(const char *group, const char *version, const char *plural);
const Kind *registry_find_kind(const char *api_version, const char *kind);
/* In the order that they were added. */
KindList registry_list(void);

/* Where the store has this kind's objects. */
const Resource *kind_storage(const Kind *kind);
/* Convert one object, in place, to the stored form or from it. NULL stays NULL. */
int kind_to_storage(const Kind *kind, const Doc **object, Error *err);
int kind_from_storage(const Kind *kind, const Doc **object, Error *err);
