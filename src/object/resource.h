/* The names of the built-in resources, for clients and the server alike: res_pods, res_deployments, ... */
#pragma once

#include "base/base.h"

typedef struct {
    const char *group; /* "" for the core group */
    const char *version, *plural, *kind;
    bool namespaced;
} Resource;

#define RESOURCE(name, group, version, plural, kind, namespaced) extern const Resource res_##name;
#include "object/resources.def"
#undef RESOURCE

/* "apps/v1", or "v1". */
const char *resource_api_version(const Resource *resource);
/* "deployments.apps", or "pods". */
const char *resource_name(const Resource *resource);
/* Are they the same objects, at whatever version? */
bool resource_equal(const Resource *a, const Resource *b);
/* A copy on the heap, in one block for g_free(). */
Resource *resource_copy(const Resource *resource);

const char *api_version_join(const char *group, const char *version);
void api_version_split(const char *api_version, const char **ret_group, const char **ret_version);
/* Orders versions as discovery does: v2, v1, v1beta1, v1alpha1, then others by name. */
int api_version_compare(const char *a, const char *b);
