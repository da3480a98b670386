/* Every object counts as "count/RESOURCE". Pods, Services, volume claims and resource claims use more. */
#include "object/quota.h"

#include "object/pod.h"
#include "object/quantity.h"
#include "object/selector.h"
#include "object/volume.h"

#define BY_STORAGE_CLASS ".storageclass.storage.k8s.io/"
#define BY_DEVICE_CLASS ".deviceclass.resource.k8s.io/devices"

enum {
    MAX_DEVICES_PER_REQUEST = 32
};

/* These are counted under their bare names too. */
static const char *const plain_counts[] = {
    "configmaps", "persistentvolumeclaims", "replicationcontrollers", "resourcequotas", "secrets", "services",
    NULL,
};

static bool is_compute(const char *name)
{
    return str_in(name, "cpu", "memory", "ephemeral-storage");
}

static bool is_extended(const char *name)
{
    return strchr(name, '/') && !strstr(name, "kubernetes.io/");
}

const char *quota_counted_resource(const char *name)
{
    const char *requested = str_after(name, "requests.") ?: "";
    if (str_starts(name, "count/"))
        return str_in(name, "count/events", "count/events.events.k8s.io") ? "" : str_after(name, "count/");
    if (str_among(name, plain_counts))
        return name;
    if (str_in(name, "services.nodeports", "services.loadbalancers"))
        return "services";
    if (str_eq(requested, "storage") || str_ends(name, BY_STORAGE_CLASS "requests.storage") ||
        str_ends(name, BY_STORAGE_CLASS "persistentvolumeclaims"))
        return "persistentvolumeclaims";
    if (str_ends(name, BY_DEVICE_CLASS))
        return resource_name(&res_resourceclaims);
    bool of_pods = str_eq(name, "pods") || is_compute(*requested ? requested : str_after(name, "limits.") ?: name) ||
                   str_starts(*requested ? requested : name, "hugepages-") || is_extended(requested);
    return of_pods ? "pods" : "";
}

static const Doc *count_of(int64_t count)
{
    return doc_of_quantity(quantity_from_units(count, QUANTITY_DECIMAL));
}

Time quota_release_time(const Doc *pod)
{
    Time deleted = doc_time(pod, "metadata.deletionTimestamp");
    Duration grace = duration_seconds(doc_int(pod, "metadata.deletionGracePeriodSeconds"));
    return deleted ? deleted + MIN(grace, FOREVER - deleted) : 0;
}

static void add_pod_usage(const Doc *pod, MemberList *usage)
{
    Time release = quota_release_time(pod);
    if (pod_is_terminal(pod) || (release && clock_now() > release))
        return;
    member_list_add(usage, "pods", count_of(1));
    DOC_EACH_MEMBER (request, pod_requests(pod), "") {
        const char *name = request->key->text;
        member_list_add(usage, str_cat("requests.", name), request->value);
        if (!is_extended(name))
            member_list_add(usage, name, request->value);
    }
    DOC_EACH_MEMBER (limit, pod_limits(pod), "")
        if (is_compute(limit->key->text))
            member_list_add(usage, str_cat("limits.", limit->key->text), limit->value);
}

static void add_service_usage(const Doc *service, MemberList *usage)
{
    bool balanced = doc_is(service, "spec.type", "LoadBalancer");
    bool allocates = doc_is(service, "spec.type", "NodePort") ||
                     (balanced && doc_bool_or(service, "spec.allocateLoadBalancerNodePorts", true));
    int64_t node_ports = 0;
    DOC_EACH (port, service, "spec.ports")
        node_ports += allocates || (balanced && doc_int(port, "nodePort"));
    member_list_add(usage, "services.nodeports", count_of(node_ports));
    member_list_add(usage, "services.loadbalancers", count_of(balanced));
}

static void add_claim_usage(const Doc *claim, MemberList *usage)
{
    Quantity storage = resources_get(
        resources_max(doc_get(claim, "spec.resources.requests"), doc_get(claim, "status.allocatedResources")),
        "storage");
    const Doc *bytes = doc_of_quantity(quantity_from_units(quantity_units(storage), storage.format));
    const char *class = storage_class_of(claim);
    member_list_add(usage, "requests.storage", bytes);
    if (*class) {
        member_list_add(usage, str_cat(class, BY_STORAGE_CLASS "persistentvolumeclaims"), count_of(1));
        member_list_add(usage, str_cat(class, BY_STORAGE_CLASS "requests.storage"), bytes);
    }
}

/* Of several alternatives any might be granted, so each class is charged its largest. */
static void add_device_usage(const Doc *claim, MemberList *usage)
{
    const Doc *total = NULL;
    DOC_EACH (request, claim, "spec.devices.requests") {
        DocList choices = doc_items(request, "firstAvailable");
        const Doc *most = NULL;
        doc_list_add(&choices, doc_get(request, "exactly"));
        FOR_EACH (choice, choices) {
            int64_t count =
                doc_is(choice, "allocationMode", "All") ? MAX_DEVICES_PER_REQUEST : doc_int(choice, "count");
            most = resources_max(most, doc_build("{%s:%p}",
                                                 str_cat(doc_str(choice, "deviceClassName"), BY_DEVICE_CLASS),
                                                 count_of(count)));
        }
        total = resources_add(total, most);
    }
    DOC_EACH_MEMBER (devices, total, "")
        member_list_add_doc(usage, devices->key, devices->value);
}

const Doc *quota_usage(const Resource *resource, const Doc *object)
{
    const char *name = resource_name(resource);
    MemberList usage = { 0 };
    member_list_add(&usage, str_cat("count/", name), count_of(1));
    if (str_among(name, plain_counts))
        member_list_add(&usage, name, count_of(1));

    if (resource_equal(resource, &res_pods))
        add_pod_usage(object, &usage);
    else if (resource_equal(resource, &res_services))
        add_service_usage(object, &usage);
    else if (resource_equal(resource, &res_persistentvolumeclaims))
        add_claim_usage(object, &usage);
    else if (resource_equal(resource, &res_resourceclaims))
        add_device_usage(object, &usage);
    return doc_of_members(usage);
}

/* Does a scope's requirement hold for this value, where "" is none? */
static bool scope_selects(const Doc *scope, const char *value)
{
    doc_set_str(&scope, "key", "value");
    return requirement_matches(scope, doc_build("{value:%s}", str_or(value, NULL)));
}

static bool reaches_other_namespaces(const Doc *pod)
{
    DocList terms = { 0 };
    STR_EACH (path, str_list_of(STRINGS("spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"))) {
        doc_list_extend(&terms,
                        doc_items(doc_get(pod, path), "requiredDuringSchedulingIgnoredDuringExecution"));
        DOC_EACH (preference, doc_get(pod, path), "preferredDuringSchedulingIgnoredDuringExecution")
            doc_list_add(&terms, doc_get(preference, "podAffinityTerm"));
    }
    FOR_EACH (term, terms)
        if (doc_len(term, "namespaces") || doc_has(term, "namespaceSelector"))
            return true;
    return false;
}

static bool pod_in_scope(const Doc *scope, const Doc *pod)
{
    const char *name = doc_str(scope, "scopeName");
    if (str_in(name, "Terminating", "NotTerminating"))
        return doc_has(pod, "spec.activeDeadlineSeconds") == str_eq(name, "Terminating");
    if (str_in(name, "BestEffort", "NotBestEffort"))
        return str_eq(pod_qos_class(pod), "BestEffort") == str_eq(name, "BestEffort");
    if (str_eq(name, "PriorityClass"))
        return scope_selects(scope, doc_str(pod, "spec.priorityClassName"));
    return str_eq(name, "CrossNamespacePodAffinity") && reaches_other_namespaces(pod);
}

static bool claim_in_scope(const Doc *scope, const Doc *claim)
{
    if (!doc_is(scope, "scopeName", "VolumeAttributesClass"))
        return false;
    bool has_class = false;
    STR_EACH (path,
              str_list_of(STRINGS("spec.volumeAttributesClassName", "status.currentVolumeAttributesClassName",
                                  "status.modifyVolumeStatus.targetVolumeAttributesClassName"))) {
        has_class |= doc_len(claim, path) > 0;
        if (doc_len(claim, path) && scope_selects(scope, doc_str(claim, path)))
            return true;
    }
    return !has_class && scope_selects(scope, "");
}

bool quota_scopes_match(const Doc *quota, const Resource *resource, const Doc *object)
{
    DocList scopes = doc_items(quota, "spec.scopeSelector.matchExpressions");
    DOC_EACH (name, quota, "spec.scopes")
        doc_list_add(&scopes, doc_build("{scopeName:%p, operator:'Exists'}", name));
    FOR_EACH (scope, scopes)
        if (!(resource_equal(resource, &res_pods) && pod_in_scope(scope, object)) &&
            !(resource_equal(resource, &res_persistentvolumeclaims) && claim_in_scope(scope, object)))
            return false;
    return true;
}
