/* Services and host ports as nftables maps. A frontend (address, protocol, port) is looked up in `frontends`,
 * which says how many backends it has; a shared chain draws a number below that; and frontend and number are
 * looked up in `backends`. So a packet costs two lookups and an update a few elements, however many Services
 * there are. Only session affinity needs a chain of a frontend's own. */
#include "network/rules.h"

#include "doc/json.h"
#include "network/address.h"
#include "network/network.h"
#include "network/ruleset.h"
#include "object/pod.h"

#define FRONTEND "ip daddr . meta l4proto . th dport"
#define FRONTEND_TYPE "ipv4_addr . inet_proto . inet_service"
#define VIRTUAL "ip daddr { " SERVICE_RANGE ", " LOAD_BALANCER_RANGE " }"
#define DEFAULT_AFFINITY_SECONDS 10800

/* `inside` overrides `frontends` for traffic from pods and from the node itself. A virtual address that is
 * still there after translation has no backend. A reply must come back through the node that translated the
 * request, so what is sent on to another node, or back to its sender, takes our address. */
static const char fixed[] =
    "table " TABLE " {\n"
    "map frontends { type " FRONTEND_TYPE " : verdict; }\n"
    "map inside { type " FRONTEND_TYPE " : verdict; }\n"
    "map backends { type " FRONTEND_TYPE " . mark : ipv4_addr . inet_service; }\n"
    "set affinity { type ipv4_addr . mark; flags dynamic, timeout; size 65535; }\n"
    "set hairpins { type ipv4_addr . ipv4_addr; }\n"
    "chain refuse {\n"
    "  meta l4proto tcp reject with tcp reset\n"
    "  reject\n"
    "}\n"
    "chain arriving {\n"
    "  type nat hook prerouting priority -100\n"
    "  ip daddr 127.0.0.0/8 drop\n"
    "  ip saddr " POD_RANGE " " FRONTEND " vmap @inside\n"
    "  " FRONTEND " vmap @frontends\n"
    "  " VIRTUAL " goto refuse\n"
    "}\n"
    "chain sent {\n"
    "  type nat hook output priority -100\n"
    "  " FRONTEND " vmap @inside\n"
    "  " FRONTEND " vmap @frontends\n"
    "  " VIRTUAL " goto refuse\n"
    "}\n"
    "chain leaving {\n"
    "  type nat hook postrouting priority 100\n"
    "  ct status dnat ip saddr . ip daddr @hairpins masquerade\n"
    "  ct status dnat ip saddr 127.0.0.0/8 masquerade\n"
    "  ct status dnat oifname eth0 ip saddr != %s masquerade\n"
    "  oifname eth0 ip daddr != { " POD_RANGE ", " NODE_RANGE " } masquerade\n"
    "}\n"
    /* Host ports on 127.0.0.1 need route_localnet, which would also open the node's loopback to its pods. */
    "chain own {\n"
    "  type filter hook input priority 0\n"
    "  iifname != lo ip daddr 127.0.0.0/8 ct status & dnat == 0 drop\n"
    "}\n"
    "chain from_pods {}\n"
    "chain to_pods {}\n"
    "chain check_egress {\n"
    "  type filter hook forward priority 0\n"
    "  ct state vmap { established : accept, related : accept, invalid : drop }\n"
    "  jump from_pods\n"
    "}\n"
    "chain check_ingress {\n"
    "  type filter hook forward priority 1\n"
    "  ct state established,related accept\n"
    "  ip saddr { " SERVER_ADDRESS ", " MACHINE_RANGE " } accept\n"
    "  jump to_pods\n"
    "}\n"
    "}\n"
    "add element " TABLE " hairpins { %s }\n";

const char *rules_fixed(const char *pod_range)
{
    Range range = range_of(pod_range);
    StrList hairpins = { 0 };
    for (uint32_t address = range.first; range_has(range, address); address++)
        str_list_add(&hairpins, str_cat(ipv4_format(address), " . ", ipv4_format(address)));
    return strf(fixed, pod_range, str_join(hairpins, ", "));
}

const char *rule_protocol(const Doc *port)
{
    return doc_is(port, "protocol", "UDP") ? "udp" : doc_is(port, "protocol", "SCTP") ? "sctp" : "tcp";
}

StrList index_by_service(const Doc *slice)
{
    StrList keys = { 0 };
    const char *name = meta_label(slice, "kubernetes.io/service-name");
    if (name)
        str_list_add(&keys, key_of(meta_namespace(slice), name));
    return keys;
}

/* Where a frontend leads. A backend is "ADDRESS:PORT". */
typedef struct {
    const char *protocol;
    StrList backends;
    StrList inside;        /* for traffic from within the cluster, where that differs */
    const char *otherwise; /* the verdict if there are no backends */
    int64_t affinity;      /* seconds, or 0 */
    const char *identity;  /* frontends with the same share their clients' affinity */
} Route;

/* One frontend's unit, as it is written. */
typedef struct {
    MemberList *units;
    const Route *route;
    const char *key;
    GString *add, *remove;
    size_t used; /* numbers in `backends` */
} Writer;

static uint32_t number_for(const char *a, const char *b)
{
    return (uint32_t)doc_stable_hash(doc_build("[%s, %s]", a, b));
}

static const char *write_random(Writer *w, StrList backends)
{
    const char *chain = strf("pick_%zu_from_%zu", backends.len, w->used);
    const char *add = strf("add chain " TABLE " %s\n"
                           "add rule " TABLE " %s meta mark set numgen random mod %zu offset %zu\n"
                           "add rule " TABLE " %s meta l4proto { tcp, udp, sctp } dnat ip to " FRONTEND
                           " . meta mark map @backends\n",
                           chain, chain, backends.len, w->used, chain);
    member_list_add(
        w->units, chain,
        doc_build("{shared:true, add:%s, remove:%s}", add, strf("delete chain " TABLE " %s\n", chain)));

    StrList keys = { 0 }, elements = { 0 };
    STR_EACH (backend, backends) {
        const char *key = strf("%s . %zu", w->key, w->used++), *address, *port;
        str_cut(backend, ":", &address, &port);
        str_list_add(&keys, key);
        str_list_add(&elements, strf("%s : %s . %s", key, address, port));
    }
    g_string_append_printf(w->add, "add element " TABLE " backends { %s }\n", str_join(elements, ", "));
    g_string_append_printf(w->remove, "delete element " TABLE " backends { %s }\n", str_join(keys, ", "));
    return chain;
}

/* First a rule for each backend that the client may have used lately, then one each for drawing lots. */
static const char *write_sticky(Writer *w, const char *map, StrList backends)
{
    const char *chain = g_strdelimit(strf("sticky_%s_%s", map, w->key), " .", '_');
    g_string_append_printf(w->add, "add chain " TABLE " %s\n", chain);
    for (size_t i = 0; i < 2 * backends.len; i++) {
        const char *backend = backends.items[i % backends.len];
        const char *test = i < backends.len ? "ip saddr . meta mark @affinity"
                                            : strf("numgen random mod %zu 0", 2 * backends.len - i);
        g_string_append_printf(w->add,
                               "add rule " TABLE
                               " %s meta mark set %u %s update @affinity { ip saddr . meta mark "
                               "timeout %" PRId64 "s } meta l4proto %s dnat to %s\n",
                               chain, number_for(w->route->identity, backend), test, w->route->affinity,
                               w->route->protocol, backend);
    }
    g_string_append_printf(w->remove, "delete chain " TABLE " %s\n", chain);
    return chain;
}

static void write_entry(Writer *w, const char *map, StrList backends)
{
    const char *verdict = w->route->otherwise;
    if (backends.len)
        verdict =
            str_cat("goto ", w->route->affinity ? write_sticky(w, map, backends) : write_random(w, backends));
    g_string_append_printf(w->add, "add element " TABLE " %s { %s : %s }\n", map, w->key, verdict);
    /* Before the chain that it leads to. */
    g_string_prepend(w->remove, strf("delete element " TABLE " %s { %s }\n", map, w->key));
}

static void add_frontend(MemberList *units, const char *given, int64_t port, const Route *route)
{
    const char *address = ipv4_clean(given);
    if (!address || port <= 0 || port > UINT16_MAX || (!route->backends.len && !route->otherwise))
        return;
    const char *key = strf("%s . %s . %" PRId64, address, route->protocol, port);
    Writer w = { units, route, key, scratch_buffer(), scratch_buffer() };
    write_entry(&w, "frontends", route->backends);
    if (route->inside.len)
        write_entry(&w, "inside", route->inside);

    const Doc *udp = NULL;
    if (str_eq(route->protocol, "udp"))
        udp = doc_build("{frontend:%s, backends:%p, guarded:%p}", strf("%s:%" PRId64, address, port),
                        doc_of_strings(route->inside.len ? route->inside : route->backends),
                        doc_of_bool(range_has(range_of(SERVICE_RANGE), range_of(address).first)));
    member_list_add(units, key, doc_build("{add:%s, remove:%s, udp:%p}", w.add->str, w.remove->str, udp));
}

/* The ready endpoints of a port, on one node unless that is NULL; failing any, those that are being deleted
 * but still serve. */
static StrList backends_of(DocList slices, const Doc *service_port, const char *node)
{
    StrList ready = { 0 }, leaving = { 0 };
    FOR_EACH (slice, slices) {
        const Doc *port = NULL;
        DOC_EACH (candidate, slice, "ports")
            if (doc_is(candidate, "name", doc_str(service_port, "name")) &&
                str_eq(rule_protocol(candidate), rule_protocol(service_port)))
                port = candidate;
        int64_t number = doc_int(port, "port");
        if (number <= 0 || number > UINT16_MAX)
            continue;
        DOC_EACH (endpoint, slice, "endpoints") {
            const char *address = ipv4_clean(doc_str(doc_at(doc_get(endpoint, "addresses"), 0), ""));
            if (!address || (node && !doc_is(endpoint, "nodeName", node)))
                continue;
            const char *backend = strf("%s:%" PRId64, address, number);
            if (doc_bool_or(endpoint, "conditions.ready", true))
                str_list_add(&ready, backend);
            else if (doc_bool(endpoint, "conditions.terminating") &&
                     doc_bool_or(endpoint, "conditions.serving", true))
                str_list_add(&leaving, backend);
        }
    }
    return str_list_sorted(ready.len ? ready : leaving);
}

static void add_service_port(MemberList *units, const Doc *service, const Doc *port, DocList slices,
                             const char *node_name, const char *node_address)
{
    int64_t number = doc_int(port, "port");
    Route cluster = {
        .protocol = rule_protocol(port),
        .backends = backends_of(slices, port, NULL),
        .identity = str_cat(meta_uid(service), doc_str(port, "name")),
    };
    if (doc_is(service, "spec.sessionAffinity", "ClientIP"))
        cluster.affinity = doc_int_or(service, "spec.sessionAffinityConfig.clientIP.timeoutSeconds",
                                      DEFAULT_AFFINITY_SECONDS);

    Route local = cluster;
    bool internal_local = doc_is(service, "spec.internalTrafficPolicy", "Local");
    bool external_local = doc_is(service, "spec.externalTrafficPolicy", "Local");
    if (cluster.backends.len && (internal_local || external_local)) {
        local.backends = backends_of(slices, port, node_name);
        local.otherwise = "drop";
    }
    add_frontend(units, doc_str(service, "spec.clusterIP"), number, internal_local ? &local : &cluster);

    /* Whoever can reach a load balancer's address is inside the cluster. */
    DOC_EACH (ingress, service, "status.loadBalancer.ingress")
        if (doc_is(service, "spec.type", "LoadBalancer") && !doc_is(ingress, "ipMode", "Proxy"))
            add_frontend(units, doc_str(ingress, "ip"), number, &cluster);

    Route external = external_local ? local : cluster;
    external.otherwise = str_or(external.otherwise, "goto refuse");
    if (external_local)
        external.inside = cluster.backends;
    add_frontend(units, node_address, doc_int(port, "nodePort"), &external);
    STR_EACH (address, doc_strings(service, "spec.externalIPs"))
        add_frontend(units, address, number, &external);
}

const Doc *rules_for_service(const Doc *service, DocList slices, const char *node_name,
                             const char *node_address)
{
    if (!ipv4_clean(doc_str(service, "spec.clusterIP")) ||
        meta_label(service, "service.kubernetes.io/service-proxy-name"))
        return NULL;
    MemberList units = { 0 };
    DOC_EACH (port, service, "spec.ports")
        add_service_port(&units, service, port, slices, node_name, node_address);
    return doc_of_members(units);
}

const Doc *rules_for_host_ports(const Doc *pod, const char *address, const char *node_address)
{
    MemberList units = { 0 };
    FOR_EACH (container, pod_spec_containers(doc_get(pod, "spec"))) {
        DOC_EACH (port, container, "ports") {
            Route route = { rule_protocol(port) };
            str_list_add(&route.backends, strf("%s:%" PRId64, address, doc_int(port, "containerPort")));
            const char *host = str_or(doc_str(port, "hostIP"), "0.0.0.0");
            bool any = str_eq(host, "0.0.0.0");
            /* Any other address is not the node's, and the pod must not capture traffic to it. */
            if (any || str_eq(host, node_address))
                add_frontend(&units, node_address, doc_int(port, "hostPort"), &route);
            if (any || str_starts(host, "127."))
                add_frontend(&units, any ? "127.0.0.1" : host, doc_int(port, "hostPort"), &route);
        }
    }
    return doc_of_members(units);
}
