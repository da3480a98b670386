/* A Service's address and node ports. Each is claimed by creating an object of that name in the store, so
 * servers that share one cannot hand it out twice. A claim that a crash has left behind is taken over when
 * it is next wanted. The cluster is IPv4 only. */
#include "apiserver/pipeline.h"
#include "kinds/check.h"

#include <arpa/inet.h>

#define FIRST_NODE_PORT 30000
#define NODE_PORT_COUNT 2768
#define RESERVED_PORTS                                                                   \
    86 /* the lowest of each range are left to those who ask for them, while others last \
        */
#define RESERVED_ADDRESSES 256
#define CLAIM_GRACE MINUTE
#define DRY_RUN_PORT_BASE 32768
#define OWNER "coracle/service-uid"

/* Kept in the store, and served to nobody. */
static const Resource res_nodeports = { "coracle", "v1", "nodeports", "NodePort" };

typedef struct {
    const Resource *resource;
    uint32_t first, count, reserved;
} Pool;

static const Pool port_pool = { &res_nodeports, FIRST_NODE_PORT, NODE_PORT_COUNT, RESERVED_PORTS };

static Pool address_pool(const ApiServer *server)
{
    const char *address, *bits;
    struct in_addr base = { 0 };
    str_cut(server->config.service_cidr, "/", &address, &bits);
    inet_pton(AF_INET, address, &base);
    uint32_t size = 1u << (32 - strtol(bits, NULL, 10));
    return (Pool){ &res_ipaddresses, (ntohl(base.s_addr) & -size) + 1, size - 2,
                   MIN(size / 16, RESERVED_ADDRESSES) };
}

static const char *pool_name(const Pool *pool, uint32_t number)
{
    return pool->resource == &res_nodeports ? str_from_int(number)
                                            : inet_ntop(AF_INET, &(struct in_addr){ htonl(number) },
                                                        scratch_alloc(INET_ADDRSTRLEN), INET_ADDRSTRLEN);
}

static StrList names_held(const Resource *resource, const Doc *service)
{
    if (resource == &res_ipaddresses)
        return doc_strings(service, "spec.clusterIPs");
    StrList ports = { 0 };
    str_list_add(&ports, str_from_int(doc_int(service, "spec.healthCheckNodePort")));
    DOC_EACH (port, service, "spec.ports")
        str_list_add(&ports, str_from_int(doc_int(port, "nodePort")));
    return ports;
}

static bool in_use(Store *store, const Resource *resource, const Doc *claim)
{
    const Doc *service = store_get(store, &res_services, doc_str(claim, "spec.parentRef.namespace"),
                                   doc_str(claim, "spec.parentRef.name"));
    return str_list_has(names_held(resource, service), meta_name(claim));
}

/* Returns 1 if the service now has it, and 0 if another does. */
static int try_claim(Call *call, const Resource *resource, const char *name, const Doc *service, Error *err)
{
    Store *store = call->server->store;
    const Doc *old = store_get(store, resource, NULL, name), *claim = object_new(resource, NULL, name);
    const char *owner = meta_annotation(old, OWNER);
    if (old && (!owner || clock_now() - doc_time(old, "metadata.creationTimestamp") < CLAIM_GRACE ||
                in_use(store, resource, old)))
        return str_eq(owner, meta_uid(service));
    if (call->request->dry_run)
        return 1;
    doc_overlay(
        &claim, "metadata",
        doc_build(
            "{annotations:{%s:%s}, creationTimestamp:%p, uid:%s, labels:{'ipaddress.kubernetes.io/ip-family':'IPv4',"
            " 'ipaddress.kubernetes.io/managed-by':'ipallocator.k8s.io'}}",
            OWNER, meta_uid(service), doc_of_time(clock_now()), random_uuid()));
    doc_set(&claim, "spec.parentRef",
            doc_build("{name:%s, namespace:%s, resource:'services'}", meta_name(service),
                      meta_namespace(service)));
    return store_write(store, resource, old, claim, WRITE_DURABLE, NULL, err) == 0
               ? 1
               : error_ignore(err, REASON_CONFLICT);
}

static int claim_any(Call *call, const Pool *pool, const Doc *service, uint32_t *ret, Error *err)
{
    uint32_t common = pool->count - pool->reserved, start = g_random_int() % common;
    StrList own = names_held(pool->resource, service);
    for (uint32_t i = 0; i < pool->count; i++) {
        SCRATCH_SCOPE;
        *ret = pool->first + (i < common ? pool->reserved + (start + i) % common : i - common);
        const char *name = pool_name(pool, *ret);
        int result = str_list_has(own, name) ? 0 : try_claim(call, pool->resource, name, service, err);
        if (result != 0)
            return MIN(result, 0);
    }
    return error_internal(err, "failed to allocate a %s: range is full",
                          pool == &port_pool ? "nodePort" : "serviceIP");
}

void service_release(Call *call, const Doc *service)
{
    static const Resource *const resources[] = { &res_ipaddresses, &res_nodeports };
    Store *store = call->server->store;
    for (size_t i = 0; i < COUNT(resources) && !call->request->dry_run; i++)
        STR_EACH (name, names_held(resources[i], service)) {
            const Doc *claim = store_get(store, resources[i], NULL, name);
            if (claim && *meta_uid(service) && str_eq(meta_annotation(claim, OWNER), meta_uid(service)) &&
                !in_use(store, resources[i], claim))
                store_write(store, resources[i], claim, NULL, WRITE_DURABLE, NULL, NULL);
        }
}

static int refuse(const Doc *service, const char *path, const Doc *value, const char *detail, Error *err)
{
    return error_invalid(err, "", "Service", meta_name(service), path, FAULT_INVALID, value, detail);
}

static bool has_address(const Doc *service)
{
    return service && !doc_is(service, "spec.type", "ExternalName");
}

static bool has_node_ports(const Doc *service)
{
    return str_in(doc_str(service, "spec.type"), "NodePort", "LoadBalancer");
}

static bool has_health_port(const Doc *service)
{
    return doc_is(service, "spec.type", "LoadBalancer") &&
           doc_is(service, "spec.externalTrafficPolicy", "Local");
}

/* An update that leaves out what was allocated keeps it. */
static void keep_allocated(const Doc *old, const Doc **service)
{
    STR_EACH (path, str_list_of(STRINGS("spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies",
                                        "spec.ipFamilyPolicy")))
        if (has_address(old) && has_address(*service) && !doc_len(*service, path))
            doc_take(service, old, path);
    if (has_health_port(old) && has_health_port(*service) && !doc_int(*service, "spec.healthCheckNodePort"))
        doc_take(service, old, "spec.healthCheckNodePort");
    if (!has_node_ports(old) || !has_node_ports(*service))
        return;
    StrList asked = names_held(&res_nodeports, *service);
    DOC_EACH (port, *service, "spec.ports") {
        const Doc *before = doc_find(old, "spec.ports", "name", doc_str(port, "name"));
        if (!doc_int(port, "nodePort") && !str_list_has(asked, str_from_int(doc_int(before, "nodePort"))))
            doc_take(&port, before, "nodePort");
        doc_set_at(service, "spec.ports", port_index, port);
    }
}

/* Clients that know only clusterIP must be able to set, change and clear it. */
static void match_cluster_ips(const Doc *old, const Doc **service)
{
    const char *address = doc_str(*service, "spec.clusterIP");
    bool changed = !doc_is(old, "spec.clusterIP", address), given = doc_len(*service, "spec.clusterIPs");
    if (old && !changed && !given)
        doc_take(service, old, "spec.clusterIPs");
    else if (changed && (!given || doc_same(old, *service, "spec.clusterIPs")))
        doc_set(service, "spec.clusterIPs", *address ? doc_build("[%s]", address) : NULL);
}

static int choose_families(const Doc **service, Error *err)
{
    /* Without a selector or an address, a Service is only a name, and may be of any family. */
    bool only_name = doc_is(*service, "spec.clusterIP", "None") && !doc_len(*service, "spec.selector");
    if (!doc_has(*service, "spec.ipFamilyPolicy"))
        doc_set_str(service, "spec.ipFamilyPolicy", only_name ? "RequireDualStack" : "SingleStack");
    const Doc *spec = doc_get(*service, "spec"), *policy = doc_get(spec, "ipFamilyPolicy");
    bool single = doc_is(policy, "", "SingleStack");
    if (single && (doc_len(spec, "clusterIPs") == 2 || doc_len(spec, "ipFamilies") == 2))
        return refuse(*service, "spec.ipFamilyPolicy", policy,
                      strf("must be 'RequireDualStack' or 'PreferDualStack' when multiple %s are specified",
                           doc_len(spec, "clusterIPs") == 2 ? "cluster IPs" : "IP families"),
                      err);
    DOC_EACH (address, spec, "clusterIPs")
        if (address_index >= doc_len(spec, "ipFamilies") &&
            inet_pton(AF_INET6, doc_str(address, ""), &(struct in6_addr){ 0 }) == 1)
            return refuse(*service, strf("spec.clusterIPs[%zu]", address_index), doc_get(spec, "clusterIPs"),
                          "IPv6 is not configured on this cluster", err);
    if (!only_name && doc_is(policy, "", "RequireDualStack"))
        return refuse(*service, "spec.ipFamilyPolicy", policy,
                      "this cluster is not configured for dual-stack services", err);
    DOC_EACH (family, spec, "ipFamilies")
        if (!only_name && doc_is(family, "", "IPv6"))
            return refuse(*service, strf("spec.ipFamilies[%zu]", family_index), family,
                          "not configured on this cluster", err);

    if (!doc_len(spec, "ipFamilies"))
        doc_append(service, "spec.ipFamilies", doc_of_str("IPv4"));
    if (only_name && !single && doc_len(*service, "spec.ipFamilies") == 1)
        doc_append(service, "spec.ipFamilies",
                   doc_of_str(doc_contains(*service, "spec.ipFamilies", "IPv4") ? "IPv6" : "IPv4"));
    return 0;
}

/* An address that is malformed, or changed, is left for validation to refuse. */
static int claim_address(Call *call, const Doc *old, const Doc **service, Error *err)
{
    Pool pool = address_pool(call->server);
    const Doc *addresses = doc_get(*service, "spec.clusterIPs");
    const char *address = doc_str(*service, "spec.clusterIP");
    struct in_addr parsed;
    uint32_t number;
    if (!*address && !doc_len(addresses, "")) {
        if (claim_any(call, &pool, *service, &number, err) < 0)
            return -1;
        doc_overlay(
            service, "spec",
            doc_build("{clusterIP:%s, clusterIPs:[%s]}", pool_name(&pool, number), pool_name(&pool, number)));
        return 0;
    }
    if (has_address(old) || inet_pton(AF_INET, address, &parsed) != 1 ||
        !doc_is(doc_at(addresses, 0), "", address))
        return 0;
    bool in_range = ntohl(parsed.s_addr) - pool.first < pool.count;
    int result = in_range ? try_claim(call, &res_ipaddresses, address, *service, err) : 0;
    if (result != 0)
        return MIN(result, 0);
    return refuse(*service, "spec.clusterIPs", addresses,
                  strf("failed to allocate IP %s: %s", address,
                       in_range ? "provided IP is already allocated"
                                : "the provided network does not match the current range"),
                  err);
}

/* Claim the port in *number, or any if that is 0. A dry run is shown, as upstream shows it, the port after
 * the `last` that this write took. */
static int claim_port(Call *call, const Doc *service, const char *path, int64_t last, int64_t *number,
                      Error *err)
{
    uint32_t chosen = 0;
    if (!*number && call->request->dry_run) {
        *number = last + 1;
        return 0;
    }
    if (!*number) {
        int result = claim_any(call, &port_pool, service, &chosen, err);
        *number = chosen;
        return result;
    }
    if (*number < FIRST_NODE_PORT || *number >= FIRST_NODE_PORT + NODE_PORT_COUNT)
        return refuse(service, path, doc_of_int(*number),
                      strf("provided port is not in the valid range. The range of valid ports is %d-%d",
                           FIRST_NODE_PORT, FIRST_NODE_PORT + NODE_PORT_COUNT - 1),
                      err);
    int result = try_claim(call, &res_nodeports, str_from_int(*number), service, err);
    return result == 0 ? refuse(service, path, doc_of_int(*number), "provided port is already allocated", err)
                       : MIN(result, 0);
}

/* One port under two protocols gets one node port. */
static int64_t node_port_of_twin(const Doc *service, const Doc *port)
{
    DOC_EACH (other, service, "spec.ports")
        if (doc_same(other, port, "port") && doc_int(other, "nodePort"))
            return doc_int(other, "nodePort");
    return 0;
}

static int claim_node_ports(Call *call, const Doc *old, const Doc **service, Error *err)
{
    bool automatic = !doc_is(*service, "spec.type", "LoadBalancer") ||
                     doc_bool_or(*service, "spec.allocateLoadBalancerNodePorts", true);
    StrList held = names_held(&res_nodeports, old);
    int64_t last = DRY_RUN_PORT_BASE;
    DOC_EACH (port, *service, "spec.ports") {
        int64_t number = doc_int(port, "nodePort");
        if (!number && !automatic)
            continue;
        int64_t twin = number || old ? 0 : node_port_of_twin(*service, port);
        number = twin ? twin : number;
        const char *path = strf("spec.ports[%zu].nodePort", port_index);
        if (!twin && claim_port(call, *service, path, last, &number, err) < 0)
            return -1;
        if (!twin && !str_list_has(held, str_from_int(number)))
            last = number;
        doc_set_int(&port, "nodePort", number);
        doc_set_at(service, "spec.ports", port_index, port);
    }
    int64_t health = doc_int(*service, "spec.healthCheckNodePort");
    if (!has_health_port(*service) || has_health_port(old))
        return 0;
    if (claim_port(call, *service, "spec.healthCheckNodePort", last, &health, err) < 0)
        return -1;
    doc_set_int(service, "spec.healthCheckNodePort", health);
    return 0;
}

int service_claim(Call *call, const Doc *old, const Doc **service, Error *err)
{
    keep_allocated(old, service);
    match_cluster_ips(old, service);
    if (has_address(*service) &&
        (choose_families(service, err) < 0 || claim_address(call, old, service, err) < 0))
        return -1;
    return has_node_ports(*service) ? claim_node_ports(call, old, service, err) : 0;
}

const char *service_first_address(ApiServer *server)
{
    Pool pool = address_pool(server);
    return pool_name(&pool, pool.first);
}
