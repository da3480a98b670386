/* An endpoint stays in the slice that it is in, so a change to one pod rewrites one slice. */
#include "controllers/backends.h"

#define LABEL_SERVICE "kubernetes.io/service-name"
#define LABEL_MANAGER "endpointslice.kubernetes.io/managed-by"
#define SLICE_SIZE 100

bool service_selects_pods(const Doc *service)
{
    return doc_len(service, "spec.selector") && !doc_is(service, "spec.type", "ExternalName");
}

DocList service_pods(const Client *client, const Doc *service)
{
    DocList pods = { 0 };
    FOR_EACH (pod, cached_selected(client, &res_pods, meta_namespace(service), selector_of(service)))
        if (!pod_is_terminal(pod))
            doc_list_add(&pods, pod);
    return pods;
}

const Doc *service_endpoint_labels(const Doc *service)
{
    meta_set_label(&service, LABEL_HEADLESS, doc_is(service, "spec.clusterIP", "None") ? "" : NULL);
    return meta_labels(service);
}

const char *address_family(const char *address)
{
    return strchr(address, ':') ? "IPv6" : "IPv4";
}

const char *pod_address(const Doc *pod, const char *family)
{
    DOC_EACH (address, pod, "status.podIPs")
        if (str_eq(address_family(doc_str(address, "ip")), family))
            return doc_str(address, "ip");
    const char *only = doc_str(pod, "status.podIP");
    return *only && str_eq(address_family(only), family) ? only : NULL;
}

const char *pod_hostname_in(const Doc *pod, const Doc *service)
{
    return doc_is(pod, "spec.subdomain", meta_name(service)) ? str_or(doc_str(pod, "spec.hostname"), NULL)
                                                             : NULL;
}

static int64_t target_port(const Doc *pod, const Doc *port)
{
    const Doc *target = doc_get(port, "targetPort");
    if (doc_type(target) != DOC_STRING)
        return doc_int(target, "");
    DocList containers = { 0 };
    doc_list_extend(&containers, doc_items(pod, "spec.containers"));
    doc_list_extend(&containers,
                    doc_list_filter(doc_items(pod, "spec.initContainers"), container_is_sidecar));
    FOR_EACH (container, containers) {
        const Doc *named = doc_find(container, "ports", "name", target->text);
        if (named && doc_same(named, port, "protocol"))
            return doc_int(named, "containerPort");
    }
    return 0;
}

const Doc *pod_service_ports(const Doc *pod, const Doc *service)
{
    DocList ports = { 0 };
    DOC_EACH (port, service, "spec.ports") {
        int64_t number = target_port(pod, port);
        if (number)
            doc_list_add(&ports,
                         doc_build("{name:%s, port:%ld, protocol:%p, appProtocol:%p}", doc_str(port, "name"),
                                   number, doc_get(port, "protocol"), doc_get(port, "appProtocol")));
    }
    return doc_of_list(ports);
}

const Doc *pod_target(const Doc *pod)
{
    return doc_build("{kind:'Pod', namespace:%s, name:%s, uid:%s}", meta_namespace(pod), meta_name(pod),
                     meta_uid(pod));
}

void watch_backend(Controller *c, const Doc *old, const Doc *pod)
{
    if (!doc_has(old, "status.podIP") && !doc_has(pod, "status.podIP"))
        return;
    if (pod_is_ready(old) != pod_is_ready(pod) ||
        changed_at(old, pod, "metadata.labels", "metadata.deletionTimestamp", "metadata.uid", "status.podIP",
                   "status.podIPs", "status.phase"))
        watch_selected(c, old, pod);
}

DocList group_items(DocList items)
{
    g_autoptr(GHashTable) lists = g_hash_table_new(NULL, NULL);
    DocList groups = { 0 }, gathered = { 0 };
    FOR_EACH (entry, items) {
        const Doc *group = doc_hold(doc_get(entry, "group")); /* so that equal groups have one address */
        DocList *list = g_hash_table_lookup(lists, group);
        if (!list) {
            g_hash_table_insert(lists, (void *)group, list = scratch_new(DocList, 1));
            doc_list_add(&groups, group);
        }
        doc_list_add(list, doc_get(entry, "item"));
    }
    FOR_EACH (group, groups)
        doc_list_add(&gathered, doc_build("{group:%p, items:%p}", group,
                                          doc_of_list(*(DocList *)g_hash_table_lookup(lists, group))));
    return gathered;
}

static const char *manager_name(const Controller *c)
{
    return c->type->resource == &res_services ? "endpointslice-controller.k8s.io"
                                              : "endpointslicemirroring-controller.k8s.io";
}

static StrList index_by_service(const Doc *slice)
{
    StrList keys = { 0 };
    if (meta_label(slice, LABEL_SERVICE))
        str_list_add(&keys, key_of(meta_namespace(slice), meta_label(slice, LABEL_SERVICE)));
    return keys;
}

void watch_slice(Controller *c, const Doc *old, const Doc *slice)
{
    const Doc *both[] = { old, slice };
    for (size_t i = 0; i < COUNT(both); i++)
        if (str_eq(meta_label(both[i], LABEL_MANAGER), manager_name(c)))
            STR_EACH (key, index_by_service(both[i]))
                controller_add_key(c, key);
}

static const char *endpoint_identity(const Doc *endpoint)
{
    return str_cat(doc_str(doc_at(doc_get(endpoint, "addresses"), 0), ""), " ",
                   doc_str(endpoint, "targetRef.uid"));
}

static bool slice_is_of(const Doc *slice, const Doc *group)
{
    return doc_same(slice, group, "addressType") &&
           doc_equal(doc_of_list(doc_items(slice, "ports")), doc_get(group, "ports"));
}

/* Add to `plan` the slices that should hold one group, taking those that it reuses out of `unused`. */
static void plan_group(const Doc *blank, const Doc *group, DocList endpoints, DocList unused, DocList *plan)
{
    g_autoptr(GHashTable) homeless = str_table_new(NULL);
    FOR_EACH (endpoint, endpoints)
        g_hash_table_insert(homeless, g_strdup(endpoint_identity(endpoint)), (void *)endpoint);

    size_t most = unused.len + endpoints.len / SLICE_SIZE + 1, count = 0;
    const Doc **slices = scratch_new(const Doc *, most);
    DocList *contents = scratch_new(DocList, most);
    FOR_EACH (slice, unused) {
        if (!slice || !slice_is_of(slice, group))
            continue;
        DOC_EACH (present, slice, "endpoints") {
            const char *identity = endpoint_identity(present);
            doc_list_add(&contents[count], g_hash_table_lookup(homeless, identity));
            g_hash_table_remove(homeless, identity);
        }
        if (contents[count].len || !count) {
            slices[count++] = slice;
            unused.items[slice_index] = NULL;
        }
    }

    size_t open = 0;
    FOR_EACH (endpoint, endpoints) {
        if (!g_hash_table_remove(homeless, endpoint_identity(endpoint)))
            continue;
        while (contents[open].len >= SLICE_SIZE)
            open++;
        doc_list_add(&contents[open], endpoint);
    }
    for (size_t i = 0; i < MAX(count, open + 1); i++) {
        const Doc *slice = slices[i] ? slices[i] : blank;
        if (!slices[i])
            doc_overlay(&slice, "", group);
        doc_take(&slice, blank, "metadata.labels");
        if (contents[i].len || doc_len(slice, "endpoints"))
            doc_set_list(&slice, "endpoints", contents[i]);
        if (slices[i] && !contents[i].len && endpoints.len)
            doc_list_add(plan, doc_build("{old:%p}", slices[i]));
        else if (!doc_equal(slice, slices[i]))
            doc_list_add(plan, doc_build("{old:%p, new:%p}", slices[i], slice));
    }
}

static int write_slice(Reconcile *rc, const Doc *step, const void *data, Error *err)
{
    const Doc *old = doc_get(step, "old"), *slice = doc_get(step, "new");
    if (!slice)
        return client_delete(rc->client, &res_endpointslices, old, NULL, err);
    return old ? update_if_changed(rc, &res_endpointslices, old, slice, err)
               : create_if_missing(rc, &res_endpointslices, slice, err);
}

int slices_write(Reconcile *rc, const Doc *owner, const Doc *labels, DocList endpoints, Error *err)
{
    const char *manager = manager_name(rc->data);
    DocList own = { 0 }, stale = { 0 }, writes = { 0 };
    FOR_EACH (slice,
              informer_lookup(informer_for(rc->client, &res_endpointslices), index_by_service, rc->key))
        if (str_eq(meta_label(slice, LABEL_MANAGER), manager) && !meta_deleting(slice))
            doc_list_add(owner && doc_is(meta_controller(slice), "uid", meta_uid(owner)) ? &own : &stale,
                         slice);

    if (owner) {
        const Doc *blank = object_new(&res_endpointslices, meta_namespace(owner), NULL);
        doc_overlay(&blank, "metadata",
                    doc_build("{generateName:%s, labels:%p, ownerReferences:[%p]}",
                              str_cat(meta_name(owner), "-"), labels, owner_reference(owner)));
        meta_set_label(&blank, LABEL_SERVICE, meta_name(owner));
        meta_set_label(&blank, LABEL_MANAGER, manager);
        FOR_EACH (group, group_items(endpoints))
            plan_group(blank, doc_get(group, "group"), doc_items(group, "items"), own, &writes);
    }
    FOR_EACH (slice, own)
        doc_list_add(&stale, slice);
    FOR_EACH (slice, stale)
        doc_list_add(&writes, doc_build("{old:%p}", slice));
    /* Together, so that watchers see the move from one slice to another in one commit. */
    return reconcile_each(rc, writes, write_slice, NULL, err);
}
