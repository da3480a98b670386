/* NamespaceLifecycle: objects live only in namespaces that exist, nothing new enters one that is being
 * deleted, and the system's own are never deleted. */
#include "admission/plugin.h"

int namespace_lifecycle_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    const Resource *resource = admission->kind->resource;
    const char *name = admission->request->ns;
    if (admission_is(admission, OPERATION_DELETE, &res_namespaces, NULL) &&
        str_in(admission->name, "default", "kube-system", "kube-public"))
        return admission_forbid(admission, err, "this namespace may not be deleted");
    /* A review is answered either way, so that it cannot be used to learn which namespaces exist. */
    if (!resource->namespaced || resource == &res_localsubjectaccessreviews ||
        admission->operation == OPERATION_DELETE || admission->operation == OPERATION_CONNECT)
        return 0;

    const Doc *ns = store_get(admitter->config.store, &res_namespaces, NULL, name);
    if (!ns)
        return error_not_found(err, &res_namespaces, name);
    if (admission->operation != OPERATION_CREATE || !meta_deleting(ns))
        return 0;
    admission_forbid(admission, err,
                     "unable to create new content in namespace %s because it is being terminated", name);
    const Doc *details = doc_get(status_from_error(err), "details");
    doc_append(&details, "causes",
               doc_build("{reason:'NamespaceTerminating', message:%s, field:'metadata.namespace'}",
                         strf("namespace %s is being terminated", name)));
    return error_with_status(err, doc_build("{details:%p}", details));
}
