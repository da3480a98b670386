/* Says which addresses stand behind each Service: in EndpointSlices, in the older Endpoints, and, for a
 * Service without a selector, by mirroring the Endpoints that its user writes into slices. */
#include "controllers/backends.h"

#define MAX_ENDPOINTS 1000 /* in one Endpoints object */
#define LABEL_MANAGER "endpoints.kubernetes.io/managed-by"
#define LABEL_ZONE "topology.kubernetes.io/zone"

static const char *primary_family(const Doc *service)
{
    return str_or(doc_str(doc_at(doc_get(service, "spec.ipFamilies"), 0), ""), "IPv4");
}

/* ---- EndpointSlices ---- */

static const Doc *slice_endpoint(const Doc *service, const Doc *pod, const Doc *node, const char *address)
{
    bool serving = pod_is_ready(pod), terminating = meta_deleting(pod);
    bool ready = doc_bool(service, "spec.publishNotReadyAddresses") || (serving && !terminating);
    return doc_build("{addresses:[%s], conditions:{ready:%p, serving:%p, terminating:%p}, hostname:%s,"
                     "nodeName:%p, zone:%s, targetRef:%p}",
                     address, doc_of_bool(ready), doc_of_bool(serving), doc_of_bool(terminating),
                     pod_hostname_in(pod, service), doc_get(pod, "spec.nodeName"),
                     meta_label(node, LABEL_ZONE), pod_target(pod));
}

static int drop_slices(Reconcile *rc, Error *err)
{
    return slices_write(rc, NULL, NULL, (DocList){ 0 }, err);
}

static int slices_reconcile(Reconcile *rc, const Doc *service, Error *err)
{
    if (meta_deleting(service))
        return 0;
    if (!service_selects_pods(service))
        return drop_slices(rc, err);
    DocList endpoints = { 0 }, pods = service_pods(rc->client, service);
    STR_EACH (family, doc_strings(service, "spec.ipFamilies")) {
        size_t before = endpoints.len;
        FOR_EACH (pod, pods) {
            const char *address = pod_address(pod, family);
            const Doc *node = cached_get(rc->client, &res_nodes, NULL, doc_str(pod, "spec.nodeName"));
            if (address && (node || doc_bool(service, "spec.publishNotReadyAddresses")))
                doc_list_add(&endpoints, doc_build("{group:{addressType:%s, ports:%p}, item:%p}", family,
                                                   pod_service_ports(pod, service),
                                                   slice_endpoint(service, pod, node, address)));
        }
        if (endpoints.len == before)
            doc_list_add(&endpoints, doc_build("{group:{addressType:%s, ports:[]}}", family));
    }
    return slices_write(rc, service, service_endpoint_labels(service), endpoints, err);
}

static void node_changed(Controller *c, const Doc *old, const Doc *node)
{
    if (!old || !node || !str_eq(meta_label(old, LABEL_ZONE), meta_label(node, LABEL_ZONE)))
        FOR_EACH (pod, cached_pods_on(&c->client, meta_name(latest(old, node))))
            watch_backend(c, NULL, pod);
}

const ControllerType controller_endpoint_slices = {
    .name = "endpointslice-controller",
    .resource = &res_services,
    .watches = WATCHES({ &res_pods, watch_backend }, { &res_endpointslices, watch_slice },
                       { &res_nodes, node_changed }),
    .reconcile = slices_reconcile,
    .absent = drop_slices,
};

/* ---- Endpoints ---- */

static int compare_addresses(const Doc *a, const Doc *b)
{
    return strcmp(doc_str(a, "ip"), doc_str(b, "ip"));
}

static const Doc *subset_of(const Doc *group)
{
    DocList ready = { 0 }, unready = { 0 }, ports = { 0 };
    DOC_EACH (item, group, "items")
        doc_list_add(doc_bool(item, "ready") ? &ready : &unready, doc_get(item, "address"));
    DOC_EACH (port, group, "group") {
        if (!doc_len(port, "name"))
            doc_remove(&port, "name");
        doc_list_add(&ports, port);
    }
    const Doc *subset = &doc_empty_object;
    doc_set_list(&subset, "addresses", doc_list_sorted(ready, compare_addresses));
    doc_set_list(&subset, "notReadyAddresses", doc_list_sorted(unready, compare_addresses));
    doc_set_list(&subset, "ports", ports);
    return subset;
}

static int endpoints_reconcile(Reconcile *rc, const Doc *service, Error *err)
{
    if (!service_selects_pods(service))
        return 0;
    bool publish_all = doc_bool(service, "spec.publishNotReadyAddresses");
    DocList items = { 0 }, unready = { 0 }, subsets = { 0 };
    FOR_EACH (pod, service_pods(rc->client, service)) {
        const char *address = pod_address(pod, primary_family(service));
        const Doc *ports = address ? pod_service_ports(pod, service) : NULL;
        if (!address || (meta_deleting(pod) && !publish_all) ||
            (!ports->len && doc_len(service, "spec.ports")))
            continue;
        bool ready = publish_all || pod_is_ready(pod);
        doc_list_add(
            ready ? &items : &unready,
            doc_build("{group:%p, item:{ready:%p, address:{ip:%s, hostname:%s, nodeName:%p, targetRef:%p}}}",
                      ports, doc_of_bool(ready), address, pod_hostname_in(pod, service),
                      doc_get(pod, "spec.nodeName"), pod_target(pod)));
    }
    doc_list_extend(&items, unready);
    FOR_EACH (group, group_items((DocList){ items.items, MIN(items.len, MAX_ENDPOINTS) }))
        doc_list_add(&subsets, subset_of(group));

    const Doc *old = informer_get(informer_for(rc->client, &res_endpoints), rc->key);
    const Doc *endpoints =
        old ? old : object_new(&res_endpoints, meta_namespace(service), meta_name(service));
    doc_set(&endpoints, "metadata.labels", service_endpoint_labels(service));
    meta_set_label(&endpoints, LABEL_MANAGER, "endpoint-controller");
    meta_set_annotation(&endpoints, "endpoints.kubernetes.io/over-capacity",
                        items.len > MAX_ENDPOINTS ? "truncated" : NULL);
    doc_set_list(&endpoints, "subsets", subsets);
    return old ? update_if_changed(rc, &res_endpoints, old, endpoints, err)
               : create_if_missing(rc, &res_endpoints, endpoints, err);
}

static int drop_endpoints(Reconcile *rc, Error *err)
{
    const Doc *endpoints = informer_get(informer_for(rc->client, &res_endpoints), rc->key);
    return endpoints ? client_delete(rc->client, &res_endpoints, endpoints, NULL, err) : 0;
}

/* Endpoints that a user wrote may come before their Service, and are left alone until one is deleted. */
static void endpoints_changed(Controller *c, const Doc *old, const Doc *endpoints)
{
    bool has_service =
        informer_get(informer_for(&c->client, &res_services), meta_key(latest(old, endpoints)));
    if (endpoints ? !old && meta_label(endpoints, LABEL_MANAGER) : has_service)
        watch_same_key(c, old, endpoints);
}

const ControllerType controller_endpoints = {
    .name = "endpoint-controller",
    .resource = &res_services,
    .watches = WATCHES({ &res_pods, watch_backend }, { &res_endpoints, endpoints_changed }),
    .reconcile = endpoints_reconcile,
    .absent = drop_endpoints,
};

/* ---- Mirroring ---- */

static void mirror_addresses(DocList *mirrored, const Doc *subset, const char *path, bool ready)
{
    DocList ports = { 0 };
    DOC_EACH (port, subset, "ports") {
        doc_set_str(&port, "name", doc_str(port, "name"));
        doc_list_add(&ports, port);
    }
    DOC_EACH (address, subset, path)
        doc_list_add(
            mirrored,
            doc_build("{group:{addressType:%s, ports:%p},"
                      "item:{addresses:[%p], conditions:{ready:%p}, hostname:%p, nodeName:%p, targetRef:%p}}",
                      address_family(doc_str(address, "ip")), doc_of_list(ports), doc_get(address, "ip"),
                      doc_of_bool(ready), doc_get(address, "hostname"), doc_get(address, "nodeName"),
                      doc_get(address, "targetRef")));
}

static int mirror_reconcile(Reconcile *rc, const Doc *endpoints, Error *err)
{
    const Doc *service = informer_get(informer_for(rc->client, &res_services), rc->key);
    if (!service || doc_len(service, "spec.selector") ||
        str_eq(meta_label(endpoints, "endpointslice.kubernetes.io/skip-mirror"), "true") ||
        meta_annotation(endpoints, "control-plane.alpha.kubernetes.io/leader"))
        return drop_slices(rc, err);
    DocList mirrored = { 0 };
    DOC_EACH (subset, endpoints, "subsets") {
        mirror_addresses(&mirrored, subset, "addresses", true);
        mirror_addresses(&mirrored, subset, "notReadyAddresses", false);
    }
    return slices_write(rc, endpoints, meta_labels(endpoints), mirrored, err);
}

const ControllerType controller_endpoint_mirror = {
    .name = "endpointslice-mirroring-controller",
    .resource = &res_endpoints,
    .watches = WATCHES({ &res_services, watch_same_key }, { &res_endpointslices, watch_slice }),
    .reconcile = mirror_reconcile,
    .absent = drop_slices,
};
