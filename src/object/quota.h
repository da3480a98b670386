/* What objects cost against a ResourceQuota. Admission charges it, and the controller recounts it. */
#pragma once

#include "doc/doc.h"
#include "object/resource.h"

/* The resource whose objects a name in a quota counts, as resource_name() gives it: "pods" for
 * "requests.cpu", "widgets.example.com" for "count/widgets.example.com". "" if there is none. */
const char *quota_counted_resource(const char *name);
/* All that the object uses, as a resource list under every name that a quota might have for it. */
const Doc *quota_usage(const Resource *resource, const Doc *object);
/* Is the object within all of the quota's scopes? */
bool quota_scopes_match(const Doc *quota, const Resource *resource, const Doc *object);
/* When a pod that is being deleted stops counting, even if its node never confirms; otherwise 0. */
Time quota_release_time(const Doc *pod);
