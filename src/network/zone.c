/* Answers straight from the informers, so a name exists from the moment that its object does.
 *
 *     SERVICE.NS.svc                 its address; a headless one's ready endpoints; an ExternalName's CNAME
 *     HOST.SERVICE.NS.svc            an endpoint, by its hostname or its address with dashes
 *     _PORT._PROTOCOL.SERVICE.NS.svc SRV
 *     A-B-C-D.NS.pod                 that address
 *
 * and PTR records for Services and their endpoints. */
#include "network/zone.h"

#include "network/address.h"
#include "network/network.h"
#include "network/rules.h"

#define ORIGIN CLUSTER_DOMAIN "."

const char *zone_authority(void)
{
    return "ns.dns." ORIGIN " hostmaster." ORIGIN " 1 7200 1800 86400 " G_STRINGIFY(DNS_TTL);
}

static void add_record(DocList *records, const char *type, const char *data)
{
    doc_list_add(records, doc_build("{type:%s, data:%s}", type, data));
}

static void add_address(DocList *records, const char *address)
{
    add_record(records, strchr(address, ':') ? "AAAA" : "A", address);
}

static const char *service_domain(const char *key)
{
    return strf("%s.%s.svc." ORIGIN, key_name(key), key_namespace(key));
}

static const char *endpoint_address(const Doc *endpoint)
{
    return doc_str(doc_at(doc_get(endpoint, "addresses"), 0), "");
}

static const char *endpoint_host(const Doc *endpoint)
{
    return str_or(doc_str(endpoint, "hostname"),
                  g_strdelimit(str_copy(endpoint_address(endpoint)), ".:", '-'));
}

/* With publishNotReadyAddresses, the slice calls them all ready. */
static bool is_published(const Doc *endpoint)
{
    return doc_bool_or(endpoint, "conditions.ready", true);
}

/* What stands before a Service's name. Each is NULL if any will do. */
typedef struct {
    const char *host, *port, *protocol;
} Question;

static void add_ports(DocList *records, const Question *question, DocList ports, const char *target,
                      const char *address)
{
    FOR_EACH (port, ports)
        if (!question->port ||
            (doc_is(port, "name", question->port) && str_eq(rule_protocol(port), question->protocol)))
            doc_list_add(records, doc_build("{type:'SRV', data:%s, target:%s, address:%s}",
                                            strf("0 100 %" PRId64 " %s", doc_int(port, "port"), target),
                                            target, ipv4_clean(address)));
}

static void add_endpoints(const Client *client, const char *key, const Question *question, DocList *records)
{
    FOR_EACH (slice, informer_lookup(informer_for(client, &res_endpointslices), index_by_service, key)) {
        if (doc_is(slice, "addressType", "FQDN"))
            continue;
        DOC_EACH (endpoint, slice, "endpoints") {
            const char *host = endpoint_host(endpoint), *address = endpoint_address(endpoint);
            if (!is_published(endpoint) || (question->host && !str_eq(host, question->host)))
                continue;
            if (!question->port)
                add_address(records, address);
            add_ports(records, question, doc_items(slice, "ports"), str_cat(host, ".", service_domain(key)),
                      address);
        }
    }
}

/* `labels` are those before ".svc", at least two. */
static void add_service(const Client *client, StrList labels, DocList *records)
{
    const char *key = key_of(labels.items[labels.len - 1], labels.items[labels.len - 2]);
    const Doc *service = informer_get(informer_for(client, &res_services), key);
    Question question = { 0 };
    if (labels.len == 3)
        question.host = labels.items[0];
    else if (labels.len == 4 && labels.items[0][0] == '_' && labels.items[1][0] == '_')
        question = (Question){ .port = labels.items[0] + 1, .protocol = labels.items[1] + 1 };
    else if (labels.len != 2)
        return;
    if (!service)
        return;

    const char *address = doc_str(service, "spec.clusterIP"), *alias = doc_str(service, "spec.externalName");
    if (doc_is(service, "spec.type", "ExternalName")) {
        if (labels.len == 2)
            add_record(records, "CNAME", str_cat(alias, str_ends(alias, ".") ? "" : "."));
    } else if (question.host || !ipv4_clean(address)) {
        add_endpoints(client, key, &question, records);
    } else {
        if (!question.port)
            add_address(records, address);
        add_ports(records, &question, doc_items(service, "spec.ports"), service_domain(key), address);
    }
}

/* `relative` is what stands before the domain. */
static ZoneResult lookup_forward(const Client *client, const char *relative, DocList *records)
{
    StrList labels = str_split(relative, ".");
    const char *top = labels.len ? labels.items[--labels.len] : "";
    if (str_eq(relative, "dns-version"))
        add_record(records, "TXT", "1.1.0");
    if (str_eq(relative, "ns.dns"))
        add_address(records, CLUSTER_DNS_ADDRESS);
    if (!str_in(top, "svc", "pod"))
        return records->len ? ZONE_FOUND : ZONE_MISSING;
    if (!labels.len)
        return ZONE_FOUND;
    if (!cached_get(client, &res_namespaces, NULL, labels.items[labels.len - 1]))
        return ZONE_MISSING;
    if (labels.len == 1)
        return ZONE_FOUND;

    const char *dotted = ipv4_clean(g_strdelimit(str_copy(labels.items[0]), "-", '.'));
    if (str_eq(top, "svc"))
        add_service(client, labels, records);
    else if (labels.len == 2 && dotted)
        add_address(records, dotted);
    return records->len ? ZONE_FOUND : ZONE_MISSING;
}

static StrList index_by_cluster_ip(const Doc *service)
{
    return doc_strings(service, "spec.clusterIPs");
}

static StrList index_by_endpoint_address(const Doc *slice)
{
    StrList addresses = { 0 };
    DOC_EACH (endpoint, slice, "endpoints")
        str_list_add(&addresses, endpoint_address(endpoint));
    return str_list_sorted(addresses);
}

static void add_endpoint_names(const Client *client, const char *address, bool named, DocList *records)
{
    FOR_EACH (slice,
              informer_lookup(informer_for(client, &res_endpointslices), index_by_endpoint_address, address))
        STR_EACH (key, index_by_service(slice))
            DOC_EACH (endpoint, slice, "endpoints")
                if (str_eq(endpoint_address(endpoint), address) && is_published(endpoint) &&
                    doc_has(endpoint, "hostname") == named)
                    add_record(records, "PTR", str_cat(endpoint_host(endpoint), ".", service_domain(key)));
}

static ZoneResult lookup_reverse(const Client *client, const char *reversed, DocList *records)
{
    uint32_t number;
    if (!ipv4_parse(reversed, &number))
        return ZONE_FOREIGN;
    number = GUINT32_SWAP_LE_BE(number);
    const char *address = ipv4_format(number);
    FOR_EACH (service, informer_lookup(informer_for(client, &res_services), index_by_cluster_ip, address))
        add_record(records, "PTR", service_domain(meta_key(service)));
    /* A pod with a name of its own is known by that alone, which clustered databases depend on. */
    if (!records->len)
        add_endpoint_names(client, address, true, records);
    if (!records->len)
        add_endpoint_names(client, address, false, records);
    if (records->len)
        return ZONE_FOUND;
    STR_EACH (range, str_list_of(STRINGS(POD_RANGE, SERVICE_RANGE, NODE_RANGE, LOAD_BALANCER_RANGE)))
        if (range_has(range_of(range), number))
            return ZONE_MISSING;
    return ZONE_FOREIGN;
}

ZoneResult zone_lookup(const Client *client, const char *name, DocList *records)
{
    if (str_eq(name, ORIGIN)) {
        add_record(records, "SOA", zone_authority());
        add_record(records, "NS", "ns.dns." ORIGIN);
        return ZONE_FOUND;
    }
    if (str_ends(name, "." ORIGIN))
        return lookup_forward(client, str_copy_n(name, strlen(name) - strlen("." ORIGIN)), records);
    if (str_ends(name, ".in-addr.arpa."))
        return lookup_reverse(client, str_copy_n(name, strlen(name) - strlen(".in-addr.arpa.")), records);
    return ZONE_FOREIGN;
}
