/* The DNS server, on UDP and TCP. ldns reads and writes the messages, zone.c knows the cluster's names, and
 * the rest go to the machine's resolvers. Each query has a fiber, so a slow resolver delays only its own. */
#include "network/dns.h"

#include "net/socket.h"
#include "network/address.h"
#include "network/listener.h"
#include "network/network.h"
#include "network/resolver.h"
#include "network/zone.h"

#include <ldns/ldns.h>
#include <netinet/in.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ldns_pkt, ldns_pkt_free)

#define PLAIN_DATAGRAM_MAX 512
#define DATAGRAM_MAX 4096
#define QUERIES_PER_TURN 64
#define MAX_FORWARDS 512
#define MAX_CONNECTIONS 256
#define MAX_ALIASES 8
#define IDLE_TIMEOUT (10 * SECOND)

typedef struct {
    Client client;
    bool forward;
    int socket;
    size_t forwards;
} Dns;

static void push_record(ldns_pkt *reply, ldns_pkt_section section, const char *owner, const char *type,
                        const char *data)
{
    ldns_rr *record = NULL;
    /* The names in it are DNS labels, as validation has seen to; what ldns refuses is left out. */
    if (ldns_rr_new_frm_str(&record, strf("%s %d IN %s %s", owner, DNS_TTL, type, data), 0, NULL, NULL) ==
        LDNS_STATUS_OK)
        ldns_pkt_push_rr(reply, section, record);
}

/* Nearly every answer is one of these, and the parser of zone files takes far longer than all else. */
static void push_address(ldns_pkt *reply, ldns_pkt_section section, const char *owner, const char *address)
{
    ldns_rdf *name = ldns_dname_new_frm_str(owner);
    if (!name)
        return;
    ldns_rr *record = ldns_rr_new();
    ldns_rr_set_owner(record, name);
    ldns_rr_set_type(record, LDNS_RR_TYPE_A);
    ldns_rr_set_ttl(record, DNS_TTL);
    ldns_rr_push_rdf(record, ldns_native2rdf_int32(LDNS_RDF_TYPE_A, range_of(address).first));
    ldns_pkt_push_rr(reply, section, record);
}

static void push_authority(ldns_pkt *reply)
{
    static ldns_rr *soa;
    if (!soa)
        ldns_rr_new_frm_str(&soa, strf(CLUSTER_DOMAIN ". %d IN SOA %s", DNS_TTL, zone_authority()), 0, NULL,
                            NULL);
    ldns_pkt_push_rr(reply, LDNS_SECTION_AUTHORITY, ldns_rr_clone(soa));
}

/* Add the records of the wanted type. Returns the name to go on with if there is an alias, or else NULL. */
static const char *push_answers(ldns_pkt *reply, const char *name, ldns_rr_type wanted, DocList records)
{
    g_autoptr(GHashTable) seen = str_table_new(NULL); /* an endpoint may be in several slices */
    FOR_EACH (record, records) {
        const char *type = doc_str(record, "type"), *data = doc_str(record, "data");
        bool is_address = str_eq(type, "A");
        ldns_rr_type number = is_address ? LDNS_RR_TYPE_A : ldns_get_rr_type_by_name(type);
        if ((number != wanted && number != LDNS_RR_TYPE_CNAME && wanted != LDNS_RR_TYPE_ANY) ||
            !g_hash_table_add(seen, g_strdup(data)))
            continue;
        if (!is_address)
            push_record(reply, LDNS_SECTION_ANSWER, name, type, data);
        else if (ipv4_clean(data))
            push_address(reply, LDNS_SECTION_ANSWER, name, data);
        if (doc_has(record, "address"))
            push_address(reply, LDNS_SECTION_ADDITIONAL, doc_str(record, "target"),
                         doc_str(record, "address"));
        if (number == LDNS_RR_TYPE_CNAME && wanted != LDNS_RR_TYPE_CNAME)
            return data;
    }
    return NULL;
}

static Bytes encode(const ldns_pkt *packet)
{
    uint8_t *wire = NULL;
    size_t len = 0;
    if (ldns_pkt2wire(&wire, packet, &len) != LDNS_STATUS_OK)
        return bytes_of("");
    return (Bytes){ scratch_defer(free, wire), len };
}

static ldns_pkt *decode(Bytes message)
{
    ldns_pkt *packet = NULL;
    return ldns_wire2pkt(&packet, (const uint8_t *)message.data, message.len) == LDNS_STATUS_OK ? packet
                                                                                                : NULL;
}

static int forward(Dns *dns, Bytes query, bool stream, Bytes *ret)
{
    if (dns->forwards >= MAX_FORWARDS)
        return -1;
    dns->forwards++;
    int result = resolver_ask(query, stream, ret, NULL);
    dns->forwards--;
    return result;
}

/* A stub resolver does not follow an alias itself, so we add what an outside name leads to. */
static void push_foreign(Dns *dns, ldns_pkt *reply, const char *name, ldns_rr_type type, bool stream)
{
    g_autoptr(ldns_pkt) query = NULL;
    if (ldns_pkt_query_new_frm_str(&query, name, type, LDNS_RR_CLASS_IN, LDNS_RD) != LDNS_STATUS_OK)
        return;
    uint16_t id;
    random_bytes(&id, sizeof(id));
    ldns_pkt_set_id(query, id);
    Bytes message;
    g_autoptr(ldns_pkt) answer = forward(dns, encode(query), stream, &message) == 0 ? decode(message) : NULL;
    if (!answer)
        return;
    ldns_pkt_set_tc(reply, ldns_pkt_tc(answer));
    for (size_t i = 0; i < ldns_rr_list_rr_count(ldns_pkt_answer(answer)); i++)
        ldns_pkt_push_rr(reply, LDNS_SECTION_ANSWER,
                         ldns_rr_clone(ldns_rr_list_rr(ldns_pkt_answer(answer), i)));
}

/* Returns false if the question itself is for the machine's resolvers. */
static bool resolve(Dns *dns, const ldns_rr *question, bool stream, ldns_pkt *reply)
{
    ldns_rr_type type = ldns_rr_get_type(question);
    const char *name = scratch_defer(free, ldns_rdf2str(ldns_rr_owner(question)));
    for (int aliases = 0; name && aliases < MAX_ALIASES; aliases++) {
        DocList records = { 0 };
        ZoneResult result = zone_lookup(&dns->client, str_lower(name), &records);
        if (result == ZONE_FOREIGN && dns->forward) {
            if (aliases)
                push_foreign(dns, reply, name, type, stream);
            return aliases > 0;
        }
        if (result != ZONE_FOUND && !aliases)
            ldns_pkt_set_rcode(reply, LDNS_RCODE_NXDOMAIN);
        ldns_pkt_set_aa(reply, true);
        name = push_answers(reply, name, type, records);
        if (result != ZONE_FOREIGN && !ldns_pkt_ancount(reply))
            push_authority(reply);
    }
    return true;
}

static size_t drop_records(ldns_rr_list *records, size_t keep)
{
    while (ldns_rr_list_rr_count(records) > keep)
        ldns_rr_free(ldns_rr_list_pop_rr(records));
    return keep;
}

/* What does not fit is cut and marked so, which has the client ask again over TCP. */
static Bytes encode_within(ldns_pkt *reply, size_t limit)
{
    Bytes wire = encode(reply);
    if (wire.len > limit) {
        ldns_pkt_set_arcount(reply, (uint16_t)drop_records(ldns_pkt_additional(reply), 0));
        wire = encode(reply);
    }
    while (wire.len > limit && ldns_pkt_ancount(reply)) {
        size_t keep = ldns_pkt_ancount(reply) * limit / wire.len;
        ldns_pkt_set_ancount(reply, (uint16_t)drop_records(ldns_pkt_answer(reply), keep));
        ldns_pkt_set_tc(reply, true);
        wire = encode(reply);
    }
    return wire;
}

/* The reply to a message; empty if it deserves none. */
static Bytes answer(Dns *dns, Bytes message, bool stream)
{
    g_autoptr(ldns_pkt) query = decode(message);
    if (!query || ldns_pkt_qr(query))
        return bytes_of("");
    g_autoptr(ldns_pkt) reply = ldns_pkt_new();
    ldns_pkt_set_id(reply, ldns_pkt_id(query));
    ldns_pkt_set_opcode(reply, ldns_pkt_get_opcode(query));
    ldns_pkt_set_qr(reply, true);
    ldns_pkt_set_rd(reply, ldns_pkt_rd(query));
    ldns_pkt_set_ra(reply, true);
    if (ldns_pkt_edns(query))
        ldns_pkt_set_edns_udp_size(reply, DATAGRAM_MAX);

    const ldns_rr *question =
        ldns_pkt_qdcount(query) == 1 ? ldns_rr_list_rr(ldns_pkt_question(query), 0) : NULL;
    if (question)
        ldns_pkt_push_rr(reply, LDNS_SECTION_QUESTION, ldns_rr_clone(question));
    if (!question) {
        ldns_pkt_set_rcode(reply, LDNS_RCODE_FORMERR);
    } else if (ldns_pkt_get_opcode(query) != LDNS_PACKET_QUERY ||
               ldns_rr_get_class(question) != LDNS_RR_CLASS_IN) {
        ldns_pkt_set_rcode(reply, LDNS_RCODE_NOTIMPL);
    } else if (!resolve(dns, question, stream, reply)) {
        Bytes forwarded;
        if (forward(dns, message, stream, &forwarded) == 0)
            return forwarded;
        ldns_pkt_set_rcode(reply, LDNS_RCODE_SERVFAIL);
    }
    size_t offered = CLAMP(ldns_pkt_edns_udp_size(query), PLAIN_DATAGRAM_MAX, DATAGRAM_MAX);
    return encode_within(reply, stream ? DNS_MESSAGE_MAX : offered);
}

typedef struct {
    Dns *dns;
    struct sockaddr_in client;
    size_t len;
    char message[DATAGRAM_MAX];
} Datagram;

static void serve_datagram(void *data)
{
    g_autofree Datagram *datagram = data;
    Bytes reply = answer(datagram->dns, (Bytes){ datagram->message, datagram->len }, false);
    if (reply.len)
        sendto(datagram->dns->socket, reply.data, reply.len, 0, (struct sockaddr *)&datagram->client,
               sizeof(datagram->client));
}

static void on_datagrams(void *data)
{
    Dns *dns = data;
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        g_autofree Datagram *datagram = g_new(Datagram, 1);
        ssize_t len =
            recvfrom(dns->socket, datagram->message, DATAGRAM_MAX, 0, (struct sockaddr *)&datagram->client,
                     &(socklen_t){ sizeof(datagram->client) });
        if (len < 0)
            return;
        datagram->dns = dns;
        datagram->len = (size_t)len;
        fiber_start(serve_datagram, TAKE(datagram));
    }
}

static void serve_stream(Conn *conn, void *dns)
{
    for (;;) {
        SCRATCH_SCOPE;
        Bytes message;
        if (dns_stream_read(conn, IDLE_TIMEOUT, &message, NULL) < 0)
            return;
        Bytes reply = answer(dns, message, true);
        if (!reply.len || dns_stream_write(conn, reply, IDLE_TIMEOUT, NULL) < 0)
            return;
    }
}

/* The Service has no selector, since no pod is behind it. */
static int create_object(size_t index, void *client, Error *err)
{
    const Doc *ports =
        doc_build("[{name:'dns', port:53, protocol:'UDP'}, {name:'dns-tcp', port:53, protocol:'TCP'}]");
    const Resource *resources[] = { &res_services, &res_endpointslices, &res_endpoints };
    const Doc *objects[] = {
        doc_build(
            "{metadata:{labels:{'kubernetes.io/cluster-service':'true'}}, spec:{clusterIP:%s, ports:%p}}",
            CLUSTER_DNS_ADDRESS, ports),
        doc_build("{metadata:{labels:{'kubernetes.io/service-name':'kube-dns'}}, addressType:'IPv4',"
                  " endpoints:[{addresses:[%s], conditions:{ready:true}}], ports:%p}",
                  DNS_SERVER_ADDRESS, ports),
        doc_build("{metadata:{labels:{'endpointslice.kubernetes.io/skip-mirror':'true'}},"
                  " subsets:[{addresses:[{ip:%s}], ports:%p}]}",
                  DNS_SERVER_ADDRESS, ports),
    };
    const Doc *object = object_new(resources[index], "kube-system", "kube-dns"), *content = objects[index];
    doc_overlay(&content, "metadata", doc_get(object, "metadata"));
    doc_overlay(&object, "", content);
    meta_set_label(&object, "k8s-app", "kube-dns");
    return client_create(client, resources[index], object, NULL, err);
}

int dns_start(const Client *client, bool forwarding, Error *err)
{
    struct sockaddr_in address = { AF_INET, htons(DNS_PORT), { htonl(range_of(DNS_SERVER_ADDRESS).first) } };
    AUTO_FD int datagrams = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (datagrams < 0 || bind(datagrams, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_errno(err, "listen for DNS queries");
    int streams = socket_listen(NETWORK_OWN, DNS_SERVER_ADDRESS, DNS_PORT, err);
    if (streams < 0)
        return -1;
    Dns *dns = g_memdup2(&(Dns){ *client, forwarding, TAKE_FD(datagrams) }, sizeof(Dns));
    fd_watch_new(dns->socket, FD_READ, on_datagrams, dns);
    listener_serve(streams, MAX_CONNECTIONS, serve_stream, dns);

    /* One that is there may be the user's, for a DNS server of their own. */
    g_auto(Error) failure = { 0 };
    if (client_get(client, &res_services, "kube-system", "kube-dns", NULL, NULL) < 0 &&
        fiber_parallel(3, create_object, &dns->client, &failure) < 0 &&
        failure.reason != REASON_ALREADY_EXISTS)
        log_warn("make the Service kube-dns: %s", failure.message);
    return 0;
}
