/* A Service's address and node ports. Each is claimed by creating an object of that name in the store, so
 * servers that share one cannot hand it out twice. A claim that a crash has left behind is taken over when
 * it is next wanted. The cluster is IPv4 only. */
#include "apiserver/pipeline.h"
#include "kinds/check.h"

#include <arpa/inet.h>

#define FIRST_NODE_PORT 30000
#define NODE_PORT_COUNT 2768
/* The lowest of each range are left to those who ask for them, while others last. */
#define RESERVED_PORTS 86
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

static int claim_any(Call *call, const Pool *pool, const Doc *service, const Seen *taken, uint32_t *ret,
                     Error *err)
{
    uint32_t common = pool->count - pool->reserved, start = g_random_int() % common;
    StrList own = names_held(pool->resource, service);
    for (uint32_t i = 0; i < pool->count; i++) {
        SCRATCH_SCOPE;
        *ret = pool->first + (i < common ? pool->reserved + (start + i) % common : i - common);
        const char *name = pool_name(pool, *ret);
        int result = seen_has(taken, name) || str_list_has(own, name)
                         ? 0
                         : try_claim(call, pool->resource, name, service, err);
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
        if (has_address(old) && has_address(*service) && !doc_has(*service, path))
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

/* Nothing is allocated for what is malformed, and only those faults are reported. */
static int check_addresses(const Doc *service, Error *err)
{
    Check check = { 0 };
    check_cluster_ips(field_at(field_root(&check, service, NULL), "spec"));
    return check_finish(&check, "", "Service", meta_name(service), err);
}

/* Going back to a single stack releases a second family that the client left alone. */
static int release_second_family(const Doc *old, const Doc **service, Error *err)
{
    const Doc *policy = doc_get(*service, "spec.ipFamilyPolicy");
    if (doc_len(old, "spec.ipFamilies") < 2)
        return 0;
    if (!doc_is(policy, "", "SingleStack") && doc_len(*service, "spec.ipFamilies") == 1)
        return refuse(*service, "spec.ipFamilyPolicy", policy,
                      "must be 'SingleStack' to release the secondary IP family", err);
    if (doc_is(policy, "", "SingleStack") && doc_same(old, *service, "spec.ipFamilies"))
        doc_set_at(service, "spec.ipFamilies", 1, NULL);
    return 0;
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

/* An address that has changed is left for validation to refuse. */
static int claim_address(Call *call, const Doc *old, const Doc **service, Error *err)
{
    Pool pool = address_pool(call->server);
    const Doc *addresses = doc_get(*service, "spec.clusterIPs");
    const char *address = doc_str(*service, "spec.clusterIP");
    struct in_addr parsed;
    uint32_t number;
    if (!*address && !doc_len(addresses, "")) {
        if (claim_any(call, &pool, *service, &(Seen){ 0 }, &number, err) < 0)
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

/* The node ports that one write has taken so far. */
typedef struct {
    Call *call;
    const Doc *service; /* as it was sent */
    Seen taken;
    int64_t highest;
} PortClaims;

/* Claim the port in *number, or any if that is 0. As upstream's, a dry run does not look at the range, and
 * counts up from past its end. A port that cannot be had is REASON_INVALID. */
static int claim_port(PortClaims *claims, int64_t *number, Error *err)
{
    bool dry_run = claims->call->request->dry_run;
    int got = 1;
    if (!*number && dry_run) {
        *number = (claims->taken.len ? claims->highest : DRY_RUN_PORT_BASE) + 1;
    } else if (!*number) {
        uint32_t chosen;
        if (claim_any(claims->call, &port_pool, claims->service, &claims->taken, &chosen, err) < 0)
            return -1;
        *number = chosen;
    } else if (!dry_run && (*number < FIRST_NODE_PORT || *number >= FIRST_NODE_PORT + NODE_PORT_COUNT)) {
        return error_set(err, REASON_INVALID,
                         "provided port is not in the valid range. The range of valid ports is %d-%d",
                         FIRST_NODE_PORT, FIRST_NODE_PORT + NODE_PORT_COUNT - 1);
    } else {
        got = try_claim(claims->call, &res_nodeports, str_from_int(*number), claims->service, err);
    }
    claims->highest = MAX(claims->highest, *number);
    if (got == 0 || (got > 0 && !seen_add(&claims->taken, str_from_int(*number))))
        return error_set(err, REASON_INVALID, "provided port is already allocated");
    return MIN(got, 0);
}

static int claim_port_at(PortClaims *claims, size_t index, int64_t *number, Error *err)
{
    if (claim_port(claims, number, err) == 0)
        return 0;
    if (err->reason != REASON_INVALID)
        return -1;
    return refuse(claims->service, strf("spec.ports[%zu].nodePort", index), doc_of_int(*number),
                  str_copy(err->message), err);
}

static bool wants_node_port(const Doc *service, const Doc *port)
{
    return doc_int(port, "nodePort") || !doc_is(service, "spec.type", "LoadBalancer") ||
           doc_bool_or(service, "spec.allocateLoadBalancerNodePorts", true);
}

/* In a new Service, one port under two protocols shares a node port: the first that either asks for. */
static int claim_first_ports(PortClaims *claims, DocList *ret, Error *err)
{
    g_autoptr(GHashTable) shared = g_hash_table_new(NULL, NULL), claimed = g_hash_table_new(NULL, NULL);
    DOC_EACH (port, claims->service, "spec.ports")
        if (!g_hash_table_lookup(shared, GINT_TO_POINTER(doc_int(port, "port"))))
            g_hash_table_insert(shared, GINT_TO_POINTER(doc_int(port, "port")),
                                GINT_TO_POINTER(doc_int(port, "nodePort")));
    DOC_EACH (port, claims->service, "spec.ports") {
        void *key = GINT_TO_POINTER(doc_int(port, "port"));
        int64_t common = GPOINTER_TO_INT(g_hash_table_lookup(shared, key)), own = doc_int(port, "nodePort");
        if (wants_node_port(claims->service, port)) {
            bool apart = own && own != common;
            if ((apart || g_hash_table_add(claimed, key)) &&
                claim_port_at(claims, port_index, apart ? &own : &common, err) < 0)
                return -1;
            g_hash_table_insert(shared, key, GINT_TO_POINTER(common));
            doc_set_int(&port, "nodePort", apart ? own : common);
        }
        doc_list_add(ret, port);
    }
    return 0;
}

static int claim_further_ports(PortClaims *claims, const Doc *old, DocList *ret, Error *err)
{
    Seen held = { 0 }, pairs = { 0 };
    DOC_EACH (port, old, "spec.ports")
        if (doc_int(port, "nodePort"))
            seen_add(&held, str_from_int(doc_int(port, "nodePort")));
    DOC_EACH (port, claims->service, "spec.ports") {
        int64_t number = doc_int(port, "nodePort");
        if (wants_node_port(claims->service, port)) {
            if (!seen_has(&held, str_from_int(number)) && claim_port_at(claims, port_index, &number, err) < 0)
                return -1;
            seen_add(&held, str_from_int(number));
            const char *pair = strf("{%s %" PRId64 "}", doc_str(port, "protocol"), number);
            if (!seen_add(&pairs, pair)) {
                error_set(err, REASON_INTERNAL, "duplicate nodePort: %s", pair);
                return error_with_status(err, doc_build("{reason:''}"));
            }
            doc_set_int(&port, "nodePort", number);
        }
        doc_list_add(ret, port);
    }
    return 0;
}

static int claim_node_ports(Call *call, const Doc *old, const Doc **service, Error *err)
{
    PortClaims claims = { call, *service };
    DocList ports = { 0 };
    int result =
        old ? claim_further_ports(&claims, old, &ports, err) : claim_first_ports(&claims, &ports, err);
    /* After a failure too, the Service names what it has claimed, so that it is given back. */
    DOC_EACH (port, *service, "spec.ports")
        if (port_index >= ports.len)
            doc_list_add(&ports, port);
    doc_set_list(service, "spec.ports", ports);
    if (result < 0 || !has_health_port(*service) || has_health_port(old))
        return result;

    int64_t health = doc_int(*service, "spec.healthCheckNodePort");
    if (claim_port(&claims, &health, err) < 0)
        return err->reason != REASON_INVALID
                   ? -1
                   : error_internal(err, "failed to allocate requested HealthCheck NodePort %" PRId64 ": %s",
                                    health, err->message);
    doc_set_int(service, "spec.healthCheckNodePort", health);
    return 0;
}

int service_claim(Call *call, const Doc *old, const Doc **service, Error *err)
{
    keep_allocated(old, service);
    match_cluster_ips(old, service);
    if (has_address(*service) &&
        (check_addresses(*service, err) < 0 || release_second_family(old, service, err) < 0 ||
         choose_families(service, err) < 0 || claim_address(call, old, service, err) < 0))
        return -1;
    return has_node_ports(*service) ? claim_node_ports(call, old, service, err) : 0;
}

const char *service_first_address(ApiServer *server)
{
    Pool pool = address_pool(server);
    return pool_name(&pool, pool.first);
}
