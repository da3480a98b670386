/* IP addresses, networks and ports, as the API spells and checks them. */
#include "kinds/rules.h"

#include <arpa/inet.h>

#define NOT_AN_IP "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"
#define NOT_A_CIDR "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"

enum {
    V4_OFFSET = 12, /* bytes before an IPv4 address in its IPv6 mapping */
    V4_PREFIX = 8 * V4_OFFSET,
    BITS = 128,
};

static const uint8_t v4_mapping[V4_OFFSET] = { [10] = 0xff, [11] = 0xff };

static bool read_number(const char **text, int max, int *ret)
{
    const char *start = *text;
    for (*ret = 0; g_ascii_isdigit(**text) && *ret <= max; ++*text)
        *ret = *ret * 10 + **text - '0';
    return *text > start && *ret <= max;
}

bool address_parse(const char *text, Address *ret)
{
    Address address = { .prefix = BITS };
    if (strchr(text, ':')) {
        if (inet_pton(AF_INET6, text, address.bytes) != 1)
            return false;
    } else {
        memcpy(address.bytes, v4_mapping, V4_OFFSET);
        for (int i = 0, number; i < 4; i++) {
            if (!read_number(&text, UINT8_MAX, &number) || *text++ != (i < 3 ? '.' : '\0'))
                return false;
            address.bytes[V4_OFFSET + i] = (uint8_t)number;
        }
    }
    address.v4 = memcmp(address.bytes, v4_mapping, V4_OFFSET) == 0;
    *ret = address;
    return true;
}

bool cidr_parse(const char *text, Address *ret)
{
    const char *host, *length;
    if (!str_cut(text, "/", &host, &length) || !address_parse(host, ret))
        return false;
    int implied = strchr(host, ':') ? 0 : V4_PREFIX;
    if (!read_number(&length, BITS - implied, &ret->prefix) || *length)
        return false;
    ret->prefix += implied;
    return true;
}

const char *address_format(Address address)
{
    char text[INET6_ADDRSTRLEN];
    return str_copy(inet_ntop(address.v4 ? AF_INET : AF_INET6, address.bytes + (address.v4 ? V4_OFFSET : 0),
                              text, sizeof text));
}

static Address masked(Address address, int prefix)
{
    for (int bit = prefix; bit < BITS; bit++)
        address.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    address.v4 &= prefix >= V4_PREFIX;
    return address;
}

static bool has_host_bits(Address cidr)
{
    Address network = masked(cidr, cidr.prefix);
    return memcmp(network.bytes, cidr.bytes, sizeof cidr.bytes) != 0;
}

const char *cidr_format(Address cidr)
{
    cidr = masked(cidr, cidr.prefix);
    return strf("%s/%d", address_format(cidr), cidr.prefix - (cidr.v4 ? V4_PREFIX : 0));
}

bool cidr_contains(Address cidr, Address address)
{
    Address a = masked(cidr, cidr.prefix), b = masked(address, cidr.prefix);
    return cidr.v4 == address.v4 && memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool one_of_each_family(StrList addresses)
{
    int counts[2] = { 0 };
    Address address;
    STR_EACH (text, addresses)
        if (address_parse(text, &address) || cidr_parse(text, &address))
            counts[address.v4]++;
    return addresses.len < 2 || (addresses.len == 2 && counts[0] == 1 && counts[1] == 1);
}

static void warn_spelling(const Field *field, const char *path, const char *what, bool v4,
                          const char *canonical)
{
    const char *text = doc_str(field->value, path);
    if (str_eq(text, canonical))
        return;
    if (v4)
        warn_at(field, path,
                "non-standard %s %s will be considered invalid in a future Kubernetes release: use %s", what,
                str_quote(text), str_quote(canonical));
    else
        warn_at(field, path, "IPv6 %s %s should be in RFC 5952 canonical format (%s)",
                str_eq(what, "IP address") ? "address" : what, str_quote(text), str_quote(canonical));
}

bool check_ip(const Field *field, const char *path)
{
    Address address;
    if (!address_parse(doc_str(field->value, path), &address)) {
        fault_invalid(field, path, NOT_AN_IP);
        return false;
    }
    warn_spelling(field, path, "IP address", address.v4, address_format(address));
    return true;
}

bool check_cidr(const Field *field, const char *path)
{
    Address cidr;
    const char *text = doc_str(field->value, path);
    if (!cidr_parse(text, &cidr)) {
        fault_invalid(field, path, NOT_A_CIDR);
        return false;
    }
    if (!has_host_bits(cidr))
        warn_spelling(field, path, "CIDR value", cidr.v4, cidr_format(cidr));
    else
        warn_at(field, path, "CIDR value %s is ambiguous in this context (should be \"%s\" or \"%s/%d\"?)",
                str_quote(text), cidr_format(cidr), address_format(cidr), cidr.v4 ? BITS - V4_PREFIX : BITS);
    return true;
}

static StrList strict_faults(const char *text, const char *problem, const char *canonical)
{
    StrList faults = { 0 };
    if (problem)
        str_list_add(&faults, problem);
    else if (!str_eq(text, canonical))
        str_list_add(&faults, strf("must be in canonical form (%s)", str_quote(canonical)));
    return faults;
}

StrList strict_ip_faults(const char *text)
{
    Address address;
    if (!address_parse(text, &address))
        return strict_faults(text, NOT_AN_IP, NULL);
    const char *canonical = address_format(address), *problem = NULL;
    if (address.v4 && !str_eq(text, canonical))
        problem = strchr(text, ':') ? "must not be an IPv4-mapped IPv6 address" : "must not have leading 0s";
    return strict_faults(text, problem, canonical);
}

StrList strict_cidr_faults(const char *text)
{
    Address cidr;
    if (!cidr_parse(text, &cidr))
        return strict_faults(text, NOT_A_CIDR, NULL);
    const char *canonical = cidr_format(cidr), *problem = NULL;
    if (cidr.v4 && strchr(text, ':'))
        problem = "must not have an IPv4-mapped IPv6 address";
    else if (has_host_bits(cidr))
        problem = "must not have bits set beyond the prefix length";
    else if (cidr.v4 && !str_eq(text, canonical))
        problem = "must not have leading 0s in IP or prefix length";
    return strict_faults(text, problem, canonical);
}

void check_routable(const Field *field, const char *path)
{
    static const struct {
        const char *v4, *v6, *name;
    } ranges[] = {
        { "127.0.0.0/8", "::1/128", "loopback" },
        { "169.254.0.0/16", "fe80::/10", "link-local" },
        { "224.0.0.0/24", "ff02::/10", "link-local multicast" },
    };
    const char *text = doc_str(field->value, path);
    Address address, range;
    if (!address_parse(text, &address)) {
        fault_invalid(field, path, "must be a valid IP address");
        return;
    }
    if (str_in(address_format(address), "0.0.0.0", "::"))
        fault_invalid(field, path, "may not be unspecified (%s)", text);
    /* Of IPv6 multicast, only the one scope is link-local, whatever the message says. */
    bool other_scope = !address.v4 && address.bytes[0] == 0xff && (address.bytes[1] & 0x0f) != 2;
    for (size_t i = 0; i < COUNT(ranges) && !other_scope; i++)
        if (cidr_parse(address.v4 ? ranges[i].v4 : ranges[i].v6, &range) && cidr_contains(range, address))
            fault_invalid(field, path, "may not be in the %s range (%s, %s)", ranges[i].name, ranges[i].v4,
                          ranges[i].v6);
}

void check_port_number(const Field *field, const char *path)
{
    int64_t port = doc_int(field->value, path);
    if (port < 1 || port > UINT16_MAX)
        fault_number(field, path, "must be between 1 and 65535, inclusive");
}

void check_port_or_name(const Field *field, const char *path)
{
    if (doc_type(doc_get(field->value, path)) == DOC_STRING)
        check_name(field, path, name_faults_port);
    else
        check_port_number(field, path);
}

void check_protocol(const Field *field)
{
    check_required_enum(field, "protocol", STRINGS("SCTP", "TCP", "UDP"));
}

void check_ingress_point(const Field *point)
{
    Address address;
    if (doc_has(point->value, "ip"))
        check_ip(point, "ip");
    check_optional_name(point, "hostname", name_faults_dns_subdomain);
    if (address_parse(doc_str(point->value, "hostname"), &address))
        fault_invalid(point, "hostname", "must be a DNS name, not an IP address");
}
