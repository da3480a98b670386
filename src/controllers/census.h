/* A view of every resource that the server has, which follows discovery as CRDs and APIServices come and
 * go. It is what the garbage collector needs, and what tells a terminating namespace that it has emptied. */
#pragma once

#include "controllers/controller.h"

typedef struct Census Census;

/* One resource. It is borrowed until the next wait. */
typedef struct {
    Resource *resource;
    char *name; /* "deployments.apps" */
    Informer *informer;
    Census *census;
} Population;

typedef void CensusHandler(Controller *c, const Population *population, const Doc *old, const Doc *object);

/* `changed` hears of every object but Events. `rediscovered`, unless NULL, runs when the resources change. */
Census *census_new(Controller *c, CensusHandler *changed, void (*rediscovered)(Controller *c));
/* In a fiber. */
void census_free(Census *census);

/* Of Population pointers. */
const GPtrArray *census_populations(const Census *census);
/* NULL if there is no such resource. */
const Population *census_by_name(const Census *census, const char *name);
const Population *census_by_kind(const Census *census, const char *api_version, const char *kind);
