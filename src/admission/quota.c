/* ResourceQuota: adds what a write will use to each quota's status before the write is stored, and refuses
 * it if that would pass the limit. The status is claimed by compare-and-swap, so writes that race, on this
 * server or another, cannot both take the last unit. Usage is lowered only by the controller. */
#include "object/quota.h"
#include "admission/plugin.h"
#include "object/pod.h"
#include "object/quantity.h"

static bool may_raise_usage(const Admission *admission)
{
    const Resource *resource = admission->kind->resource;
    const char *subresource = admission->request->subresource;
    if (admission->operation == OPERATION_CREATE)
        return resource->namespaced && str_empty(subresource) && !(admission->kind->flags & KIND_VIRTUAL);
    if (admission->operation != OPERATION_UPDATE)
        return false;
    if (resource == &res_pods) /* a deadline moves it between scopes */
        return str_eq(subresource, "resize") || doc_has(admission->old, "spec.activeDeadlineSeconds") !=
                                                    doc_has(admission->object, "spec.activeDeadlineSeconds");
    return resource == &res_persistentvolumeclaims || (resource == &res_services && str_empty(subresource));
}

/* The names in the quota that this request counts toward. */
static StrList names_that_apply(const Admission *admission, const Doc *quota)
{
    const Resource *resource = admission->kind->resource;
    const char *counted = resource_name(resource);
    StrList names = { 0 };
    DOC_EACH_MEMBER (limit, quota, "status.hard")
        if (str_eq(quota_counted_resource(limit->key->text), counted))
            str_list_add(&names, limit->key->text);
    return names.len && quota_scopes_match(quota, resource, admission->object) ? names : (StrList){ 0 };
}

/* A quota on CPU or memory would mean nothing if containers could leave them unstated. */
static int check_stated(const Admission *admission, const Doc *quota, StrList names, Error *err)
{
    const Doc *spec = doc_get(admission->object, "spec");
    if (admission->kind->resource != &res_pods || doc_len(spec, "resources.requests") ||
        doc_len(spec, "resources.limits"))
        return 0;
    doc_remove(&spec, "ephemeralContainers");
    StrList complaints = { 0 };
    STR_EACH (name, names) {
        if (!str_in(name, "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"))
            continue;
        const char *path = str_cat(strchr(name, '.') ? "resources." : "resources.requests.", name);
        StrList silent = { 0 };
        FOR_EACH (container, pod_spec_containers(spec))
            if (!doc_has(container, path))
                str_list_add(&silent, doc_str(container, "name"));
        if (silent.len)
            str_list_add(&complaints, strf("%s for: %s", name, str_join(str_list_sorted(silent), ",")));
    }
    if (complaints.len)
        return admission_forbid(admission, err, "failed quota: %s: must specify %s", meta_name(quota),
                                str_join(complaints, "; "));
    return 0;
}

static const char *amounts(const Doc *list, StrList names)
{
    StrList parts = { 0 };
    STR_EACH (name, names)
        str_list_add(&parts, str_cat(name, "=", quantity_format(resources_get(list, name))));
    return str_join(parts, ",");
}

/* Gives the quota with this request's usage added; it is left as it is if there is none. */
static int charge(const Admission *admission, const Doc **quota, Error *err)
{
    const Resource *resource = admission->kind->resource;
    StrList names = names_that_apply(admission, *quota), exceeded = { 0 };
    if (!names.len)
        return 0;
    if (check_stated(admission, *quota, names, err) < 0)
        return -1;
    const Doc *used = doc_get(*quota, "status.used"), *hard = doc_get(*quota, "status.hard");
    const Doc *growth = quota_usage(resource, admission->object);
    if (admission->old && quota_scopes_match(*quota, resource, admission->old))
        growth = resources_subtract(growth, quota_usage(resource, admission->old));

    STR_EACH (name, names) {
        if (!doc_member(used, name))
            return admission_forbid(admission, err, "status unknown for quota: %s, resources: %s",
                                    meta_name(*quota), str_join(names, ","));
        if (resources_get(growth, name).nanos <= 0)
            continue;
        Quantity total = quantity_add(resources_get(used, name), resources_get(growth, name));
        if (quantity_compare(total, resources_get(hard, name)) > 0)
            str_list_add(&exceeded, name);
        doc_set_member(quota, "status.used", name, doc_of_quantity(total));
    }
    if (exceeded.len)
        return admission_forbid(admission, err, "exceeded quota: %s, requested: %s, used: %s, limited: %s",
                                meta_name(*quota), amounts(growth, exceeded), amounts(used, exceeded),
                                amounts(hard, exceeded));
    return 0;
}

/* A lost race means that another write got its charge in, so the loop ends when those do. */
static int claim(Admitter *admitter, const Admission *admission, const char *name, Error *err)
{
    const AdmissionConfig *config = &admitter->config;
    for (;;) {
        SCRATCH_SCOPE;
        const Doc *stored = store_get(config->store, &res_resourcequotas, admission->request->ns, name),
                  *quota = stored, *written;
        if (charge(admission, &quota, err) < 0)
            return -1;
        Request update = { VERB_UPDATE,
                           &res_resourcequotas,
                           "status",
                           admission->request->ns,
                           name,
                           quota,
                           .field_manager = "kube-apiserver" };
        if (quota == stored || config->call(config->data, &update, &written, err) == 0)
            return 0;
        if (fiber_cancelled() ||
            (error_ignore(err, REASON_CONFLICT) < 0 && error_ignore(err, REASON_NOT_FOUND) < 0))
            return -1;
    }
}

int quota_validate(Admitter *admitter, Admission *admission, Error *err)
{
    if (!may_raise_usage(admission))
        return 0;
    /* Every quota is tried before any is written, so that a refusal seldom leaves a charge behind. */
    DocList quotas = store_list(admitter->config.store, &res_resourcequotas, admission->request->ns);
    FOR_EACH (quota, quotas)
        if (charge(admission, &quota, err) < 0)
            return -1;
    if (!admission->request->dry_run)
        FOR_EACH (quota, quotas)
            if (claim(admitter, admission, meta_name(quota), err) < 0)
                return -1;
    return 0;
}
