/* What every cluster has. It is all written at once, so that a first start shares its commits. */
#include "apiserver/pipeline.h"

typedef struct {
    ApiServer *server;
    DocList objects;
} Missing;

static const Resource *resource_of(const Doc *object)
{
    return registry_find_kind(doc_str(object, "apiVersion"), doc_str(object, "kind"))->resource;
}

static const Doc *stored_version(ApiServer *server, const Doc *object)
{
    return store_get(server->store, resource_of(object), meta_namespace(object), meta_name(object));
}

static void add(DocList *objects, const Resource *resource, const char *ns, const char *name,
                const Doc *content)
{
    doc_list_add(objects, patch_merge(object_new(resource, ns, name), content));
}

static void add_fixtures(ApiServer *server, DocList *objects)
{
    STR_EACH (name, str_list_of(STRINGS("default", "kube-system", "kube-public", "kube-node-lease")))
        doc_list_add(objects, object_new(&res_namespaces, NULL, name));
    add(objects, &res_priorityclasses, NULL, "system-cluster-critical",
        doc_build("{value:2000000000, description:'For pods that the cluster needs, on any node.'}"));
    add(objects, &res_priorityclasses, NULL, "system-node-critical",
        doc_build("{value:2000001000, description:'For pods that their node needs.'}"));
    add(objects, &res_servicecidrs, NULL, "kubernetes",
        doc_build("{spec:{cidrs:[%s]}}", server->config.service_cidr));
}

/* The way from pods to this server, whose port may differ from one start to the next. */
static DocList api_service(ApiServer *server)
{
    const char *address = server->config.advertise_address;
    int port = server->config.advertise_port;
    const Doc *ports = doc_build("[{name:'https', port:%d, protocol:'TCP'}]", port);
    DocList objects = { 0 };
    add(&objects, &res_services, "default", "kubernetes",
        doc_build("{metadata:{labels:{component:'apiserver', provider:'kubernetes'}}, spec:{clusterIP:%s,"
                  " ports:[{name:'https', port:443, protocol:'TCP', targetPort:%d}]}}",
                  service_first_address(server), port));
    /* No pod can reach a server that is only on loopback. */
    if (str_empty(address) || str_starts(address, "127."))
        return objects;
    add(&objects, &res_endpoints, "default", "kubernetes",
        doc_build(
            "{metadata:{labels:{'endpointslice.kubernetes.io/skip-mirror':'true'}}, subsets:[{addresses:[{ip:%s}], ports:%p}]}",
            address, ports));
    add(&objects, &res_endpointslices, "default", "kubernetes",
        doc_build("{metadata:{labels:{'kubernetes.io/service-name':'kubernetes'}}, addressType:'IPv4',"
                  " endpoints:[{addresses:[%s], conditions:{ready:true}}], ports:%p}",
                  address, ports));
    return objects;
}

static int write_object(size_t index, void *data, Error *err)
{
    SCRATCH_SCOPE;
    const Missing *missing = data;
    const Doc *object = missing->objects.items[index];
    Request request = { VERB_CREATE, resource_of(object), .ns = meta_namespace(object), .body = object };
    if (stored_version(missing->server, object)) {
        request.verb = VERB_PATCH;
        request.name = meta_name(object);
    }
    if (server_call_unreviewed(missing->server, &request, NULL, err) < 0)
        return error_ignore(err, REASON_ALREADY_EXISTS);
    return 0;
}

int server_bootstrap(ApiServer *server, Error *err)
{
    SCRATCH_SCOPE;
    Missing missing = { server, api_service(server) };
    DocList wanted = auth_default_policy();
    add_fixtures(server, &wanted);
    FOR_EACH (object, wanted)
        if (!stored_version(server, object))
            doc_list_add(&missing.objects, object);
    return fiber_parallel(missing.objects.len, write_object, &missing, err);
}
