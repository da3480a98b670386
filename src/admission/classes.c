/* The plugins for claims, volumes and Ingresses: DefaultStorageClass, DefaultIngressClass,
 * StorageObjectInUseProtection and PersistentVolumeClaimResize. */
#include "admission/plugin.h"
#include "object/quantity.h"
#include "object/volume.h"

/* Name the newest class that one of `marks` makes a default, unless the object has chosen one. */
static void set_default_class(Admitter *admitter, Admission *admission, const char *path,
                              const char *annotation, const Resource *classes, const char *const *marks)
{
    if (doc_has(admission->object, path) || meta_annotation(admission->object, annotation))
        return;
    const Doc *best = NULL;
    FOR_EACH (class, store_list(admitter->config.store, classes, NULL))
        STR_EACH (mark, str_list_of(marks))
            if (str_eq(meta_annotation(class, mark), "true") &&
                (!best || doc_time(class, "metadata.creationTimestamp") >
                              doc_time(best, "metadata.creationTimestamp")))
                best = class;
    if (best)
        doc_set_str(&admission->object, path, meta_name(best));
}

int default_storage_class_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (admission_is(admission, OPERATION_CREATE, &res_persistentvolumeclaims, NULL))
        set_default_class(admitter, admission, "spec.storageClassName",
                          "volume.beta.kubernetes.io/storage-class", &res_storageclasses,
                          STRINGS("storageclass.kubernetes.io/is-default-class",
                                  "storageclass.beta.kubernetes.io/is-default-class"));
    return 0;
}

int default_ingress_class_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (admission_is(admission, OPERATION_CREATE, &res_ingresses, NULL))
        set_default_class(admitter, admission, "spec.ingressClassName", "kubernetes.io/ingress.class",
                          &res_ingressclasses, STRINGS("ingressclass.kubernetes.io/is-default-class"));
    return 0;
}

int storage_protection_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    static const struct {
        const Resource *resource;
        const char *finalizer;
    } protections[] = {
        { &res_persistentvolumeclaims, "kubernetes.io/pvc-protection" },
        { &res_persistentvolumes, "kubernetes.io/pv-protection" },
        { &res_volumeattributesclasses, "kubernetes.io/vac-protection" },
    };
    for (size_t i = 0; i < COUNT(protections); i++)
        if (admission_is(admission, OPERATION_CREATE, protections[i].resource, NULL))
            meta_set_finalizer(&admission->object, protections[i].finalizer, true);
    return 0;
}

static Quantity requested_storage(const Doc *claim)
{
    return quantity_of(doc_get(claim, "spec.resources.requests.storage"));
}

int claim_resize_validate(Admitter *admitter, Admission *admission, Error *err)
{
    const Doc *claim = admission->object, *old = admission->old;
    if (!admission_is(admission, OPERATION_UPDATE, &res_persistentvolumeclaims, NULL) ||
        quantity_compare(requested_storage(claim), requested_storage(old)) <= 0)
        return 0;
    if (!doc_is(old, "status.phase", "Bound"))
        return admission_forbid(admission, err, "Only bound persistent volume claims can be expanded");
    const Doc *class = store_get(admitter->config.store, &res_storageclasses, NULL, storage_class_of(claim));
    if (!doc_bool(class, "allowVolumeExpansion") || !str_eq(storage_class_of(claim), storage_class_of(old)))
        return admission_forbid(
            admission, err,
            "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize");
    return 0;
}
