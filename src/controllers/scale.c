/* A kind is turned into a resource by discovery. */
#include "controllers/scale.h"

int scale_get(const Client *client, const char *ns, const Doc *reference, const Resource **ret_resource,
              const Doc **ret, Error *err)
{
    const char *group, *version;
    api_version_split(doc_str(reference, "apiVersion"), &group, &version);
    ResourceList resources;
    if (client_discover(client, &resources, err) < 0)
        return -1;
    for (size_t i = 0; i < resources.len; i++) {
        if (!str_eq(resources.items[i]->group, group) || !doc_is(reference, "kind", resources.items[i]->kind))
            continue;
        const Resource *resource = scratch_defer(g_free, resource_copy(resources.items[i]));
        if (ret_resource)
            *ret_resource = resource;
        return client_call(client, &(Request){ VERB_GET, resource, "scale", ns, doc_str(reference, "name") },
                           ret, err);
    }
    return error_set(err, REASON_NOT_FOUND, "no matches for kind \"%s\" in group \"%s\"",
                     doc_str(reference, "kind"), group);
}
