/* The APIServices that stand for this server's own groups. Nothing is routed by them: they are there for
 * clients that list them. */
#include "apiserver/aggregator.h"

#include "apiserver/pipeline.h"

#define MANAGED_LABEL "kube-aggregator.kubernetes.io/automanaged"
#define TRUST_MAP "extension-apiserver-authentication"

static const struct {
    const char *name;
    int group_priority, version_priority;
} priorities[] = {
    { "v1.", 18000, 1 },
    { "v1.apps", 17800, 15 },
    { "v1.events.k8s.io", 17750, 15 },
    { "v1.authentication.k8s.io", 17700, 15 },
    { "v1.authorization.k8s.io", 17600, 15 },
    { "v1.autoscaling", 17500, 15 },
    { "v2.autoscaling", 17500, 30 },
    { "v1.batch", 17400, 15 },
    { "v1.certificates.k8s.io", 17300, 15 },
    { "v1.networking.k8s.io", 17200, 15 },
    { "v1.policy", 17100, 15 },
    { "v1.rbac.authorization.k8s.io", 17000, 15 },
    { "v1.storage.k8s.io", 16800, 15 },
    { "v1.admissionregistration.k8s.io", 16700, 15 },
    { "v1.apiextensions.k8s.io", 16700, 15 },
    { "v1.scheduling.k8s.io", 16600, 15 },
    { "v1.coordination.k8s.io", 16500, 15 },
    { "v1.node.k8s.io", 16300, 15 },
    { "v1.discovery.k8s.io", 16200, 15 },
    { "v1.resource.k8s.io", 16200, 21 },
    { "v1.flowcontrol.apiserver.k8s.io", 16100, 21 },
};

typedef struct {
    ApiServer *server;
    const Doc *wanted; /* by name */
} Registration;

static void want(MemberList *wanted, const char *group, const char *version, bool custom)
{
    const char *name = str_cat(version, ".", group);
    int group_priority = custom ? 1000 : 100, version_priority = 100;
    for (size_t i = 0; i < COUNT(priorities); i++)
        if (str_eq(priorities[i].name, name)) {
            group_priority = priorities[i].group_priority;
            version_priority = priorities[i].version_priority;
        }
    const Doc *service = object_new(&res_apiservices, NULL, name);
    meta_set_label(&service, MANAGED_LABEL, custom ? "true" : "onstart");
    doc_set(&service, "spec",
            doc_build("{group:%s, version:%s, groupPriorityMinimum:%d, versionPriority:%d}",
                      str_or(group, NULL), version, group_priority, version_priority));
    member_list_add(wanted, name, service);
}

static const Doc *wanted_services(ApiServer *server)
{
    MemberList wanted = { 0 };
    FOR_EACH (definition, store_list(server->store, &res_customresourcedefinitions, NULL))
        DOC_EACH (version, definition, "spec.versions")
            if (doc_bool(version, "served"))
                want(&wanted, doc_str(definition, "spec.group"), doc_str(version, "name"), true);
    KindList kinds = registry_list();
    for (size_t i = 0; i < kinds.len; i++) {
        const Resource *resource = kinds.items[i]->resource;
        if (!(kinds.items[i]->flags & KIND_CUSTOM) && resource != &res_apiservices)
            want(&wanted, resource->group, resource->version, false);
    }
    return doc_of_members(wanted);
}

int apiservice_set_available(ApiServer *server, const char *name, bool available, const char *reason,
                             const char *message, Error *err)
{
    const Doc *old = store_get(server->store, &res_apiservices, NULL, name), *service = old;
    condition_set(&service, doc_build("{type:'Available', status:%s, reason:%s, message:%s}",
                                      available ? "True" : "False", reason, message));
    if (!old || doc_equal(old, service))
        return 0;
    return server_call(server, &(Request){ VERB_UPDATE, &res_apiservices, "status", NULL, name, service },
                       NULL, err);
}

/* One that someone has edited is theirs from then on. */
static int create_service(size_t index, void *data, Error *err)
{
    const Registration *registration = data;
    const Doc *service = registration->wanted->members[index].value;
    if (store_get(registration->server->store, &res_apiservices, NULL, meta_name(service)))
        return 0;
    Request request = { VERB_CREATE, &res_apiservices, .body = service };
    return server_call_unreviewed(registration->server, &request, NULL, err) < 0
               ? error_ignore(err, REASON_ALREADY_EXISTS)
               : 0;
}

static int tend_service(ApiServer *server, const Doc *wanted, const Doc *service, Error *err)
{
    const char *name = meta_name(service);
    if (doc_has(service, "spec.service"))
        return 0;
    if (str_eq(meta_label(service, MANAGED_LABEL), "true") && !doc_member(wanted, name))
        return server_call_unreviewed(server, &(Request){ VERB_DELETE, &res_apiservices, .name = name }, NULL,
                                      err);
    return apiservice_set_available(server, name, true, "Local", "Local APIServices are always available",
                                    err);
}

static int publish_trust(ApiServer *server, Error *err)
{
    const AuthConfig *config = server->config.auth;
    const Doc *old = store_get(server->store, &res_configmaps, "kube-system", TRUST_MAP);
    const Doc *map = old ? old : object_new(&res_configmaps, "kube-system", TRUST_MAP);
    doc_overlay(&map, "data", doc_build("{'client-ca-file':%s}", config->client_ca_pem));
    if (config->front_proxy_ca_pem)
        doc_overlay(&map, "data",
                    doc_build("{'requestheader-client-ca-file':%s, 'requestheader-allowed-names':%s,"
                              " 'requestheader-username-headers':%s, 'requestheader-group-headers':%s,"
                              " 'requestheader-extra-headers-prefix':%s}",
                              config->front_proxy_ca_pem, "[\"" FRONT_PROXY_NAME "\"]", "[\"X-Remote-User\"]",
                              "[\"X-Remote-Group\"]", "[\"X-Remote-Extra-\"]"));
    if (doc_equal(old, map))
        return 0;
    Request request = {
        old ? VERB_UPDATE : VERB_CREATE, &res_configmaps, NULL, "kube-system", old ? TRUST_MAP : NULL, map
    };
    return server_call_unreviewed(server, &request, NULL, err);
}

int aggregator_register_local(ApiServer *server, Error *err)
{
    Registration registration = { server, wanted_services(server) };
    int result = publish_trust(server, err);
    result |= fiber_parallel(registration.wanted->len, create_service, &registration, err);
    FOR_EACH (service, store_list(server->store, &res_apiservices, NULL))
        result |= tend_service(server, registration.wanted, service, err);
    return result;
}
