/* Kubernetes' functions on URLs, IP addresses and CIDR ranges. A parser's variant says that only whether it
 * parses is wanted. */
#include "cel/format.h"
#include "cel/library.h"

#include <arpa/inet.h>

typedef struct {
    uint8_t bytes[16];
    int size, prefix; /* bytes; and bits, for a range */
} Address;

typedef struct {
    const char *text;
    UrlParts parts;
} ParsedUrl;

/* ---- URLs ---- */

static Value parse_url(const Invocation *call)
{
    run_afford(call->run, 4 * (uint64_t)call->args[0].len + sizeof(ParsedUrl));
    ParsedUrl *url = scratch_new(ParsedUrl, 1);
    url->text = value_str(call->args[0]);
    const char *fault = format_parse_url(url->text, &url->parts);
    if (call->variant)
        return value_bool(!fault);
    if (fault)
        return value_error("URL parse error during conversion from string: %s", fault);
    format_parse_url(str_copy_n(url->text, strcspn(url->text, "#")), &url->parts);
    return value_data(T_URL, url);
}

/* The variant is the offset of the part. */
static Value url_part(const Invocation *call)
{
    const ParsedUrl *url = call->args[0].data;
    const char *part = G_STRUCT_MEMBER(const char *, &url->parts, call->variant);
    call->run->work += strlen(url->text);
    return value_string(part);
}

static Value escaped_path(const Invocation *call)
{
    const ParsedUrl *url = call->args[0].data;
    run_afford(call->run, 3 * strlen(url->text));
    return value_string(
        scratch_defer(g_free, g_uri_escape_string(url->parts.path, "!$&'()*+,;=:@/[]%", false)));
}

static const char *query_unescape(const char *text)
{
    return scratch_defer(g_free, g_uri_unescape_string(g_strdelimit(str_copy(text), "+", ' '), NULL));
}

static Value query(const Invocation *call)
{
    const ParsedUrl *url = call->args[0].data;
    if (!run_afford(call->run, 16 * strlen(url->text)))
        return VALUE_EXHAUSTED;
    g_autoptr(GHashTable) lists = str_table_new(NULL);
    StrList names = { 0 };
    STR_EACH (pair, str_split(url->parts.query, "&")) {
        const char *name, *value;
        value = str_cut(pair, "=", &name, &value) ? value : "";
        if (!*pair || strchr(pair, ';') || !(name = query_unescape(name)) || !(value = query_unescape(value)))
            continue;
        if (!g_hash_table_contains(lists, name)) {
            g_hash_table_insert(lists, g_strdup(name), scratch_new(DocList, 1));
            str_list_add(&names, name);
        }
        doc_list_add(g_hash_table_lookup(lists, name), doc_of_str(value));
    }
    MemberList members = { 0 };
    STR_EACH (name, names)
        member_list_add(&members, name, doc_of_list(*(DocList *)g_hash_table_lookup(lists, name)));
    return value_of_doc(doc_of_members(members), NULL);
}

/* ---- Addresses ---- */

static const char *ipv4_fault(const char *text)
{
    StrList fields = str_split(text, ".");
    STR_EACH (field, fields) {
        size_t digits = strspn(field, G_CSET_DIGITS);
        if (*field == '0' && digits > 1)
            return "IPv4 field has octet with leading zero";
        if (digits && g_ascii_strtoull(field, NULL, 10) > 255)
            return "IPv4 field has value >255";
        if (field[digits])
            return strf("unexpected character (at %s)", str_quote(field + digits));
        if (!digits)
            return "IPv4 field must have at least one digit";
    }
    return fields.len < 4 ? "IPv4 address too short" : "IPv4 address too long";
}

/* Returns NULL, or what is wrong in Go's words. */
static const char *read_address(const char *text, Address *ret)
{
    const char *mark = strpbrk(text, ".:");
    ret->size = mark && *mark == ':' ? 16 : 4;
    if (inet_pton(ret->size == 4 ? AF_INET : AF_INET6, text, ret->bytes) == 1)
        return NULL;
    return strf("ParseAddr(%s): %s", str_quote(text),
                mark && *mark == '.' ? ipv4_fault(text) : "unable to parse IP");
}

static const char *mapped_fault(const char *text, const Address *address)
{
    static const uint8_t mapped[12] = { [10] = 0xff, 0xff };
    if (address->size == 4 || memcmp(address->bytes, mapped, sizeof(mapped)) != 0)
        return NULL;
    return strf("IPv4-mapped IPv6 address %s is not allowed", str_quote(text));
}

static Value read_ip(Run *run, Value source)
{
    run_afford(run, source.len + sizeof(Address));
    Address *address = scratch_new(Address, 1);
    const char *text = value_str(source), *fault = read_address(text, address);
    if (fault && strchr(text, '%') && strchr(text, ':'))
        return value_error("IP address %s with zone value is not allowed", str_quote(text));
    if (fault)
        return value_error("IP Address %s parse error during conversion from string: %s", str_quote(text),
                           fault);
    fault = mapped_fault(text, address);
    return fault ? value_error("%s", fault) : value_data(T_IP, address);
}

static const char *read_prefix(const char *text, Address *range)
{
    const char *slash = strrchr(text, '/');
    if (!slash)
        return "no '/'";
    const char *fault = read_address(str_copy_n(text, (size_t)(slash - text)), range);
    int64_t bits;
    if (fault)
        return fault;
    if (!g_ascii_isdigit(slash[1]) || (slash[1] == '0' && slash[2]) || !str_to_int(slash + 1, &bits))
        return strf("bad bits after slash: %s", str_quote(slash + 1));
    range->prefix = (int)MIN(bits, 129);
    return range->prefix > 8 * range->size ? "prefix length out of range" : NULL;
}

static Value read_cidr(Run *run, Value source)
{
    static const char preface[] = "network address parse error during conversion from string";
    run_afford(run, 2 * (uint64_t)source.len + sizeof(Address));
    Address *range = scratch_new(Address, 1);
    const char *text = value_str(source), *fault = read_prefix(text, range);
    if (fault)
        return value_error("%s: %s: netip.ParsePrefix(%s): %s", preface, preface, str_quote(text), fault);
    fault = mapped_fault(text, range);
    return fault ? value_error("%s: %s", preface, fault) : value_data(T_CIDR, range);
}

static Value parse_ip(const Invocation *call)
{
    Value ip = read_ip(call->run, call->args[0]);
    return call->variant ? value_bool(ip.tag != T_ERROR) : ip;
}

static Value parse_cidr(const Invocation *call)
{
    Value cidr = read_cidr(call->run, call->args[0]);
    return call->variant ? value_bool(cidr.tag != T_ERROR) : cidr;
}

const char *cel_network_spelling(Value value)
{
    const Address *address = value.data;
    char text[INET6_ADDRSTRLEN];
    inet_ntop(address->size == 4 ? AF_INET : AF_INET6, address->bytes, text, sizeof(text));
    return value.tag == T_IP ? str_copy(text) : strf("%s/%d", text, address->prefix);
}

bool cel_network_equal(Value a, Value b)
{
    if (a.tag == T_URL)
        return str_eq(((const ParsedUrl *)a.data)->text, ((const ParsedUrl *)b.data)->text);
    return str_eq(cel_network_spelling(a), cel_network_spelling(b));
}

static Value is_canonical(const Invocation *call)
{
    Value ip = read_ip(call->run, call->args[0]);
    return ip.tag == T_ERROR ? ip : value_bool(str_eq(cel_network_spelling(ip), value_str(call->args[0])));
}

typedef enum {
    IS_UNSPECIFIED,
    IS_LOOPBACK,
    IS_LOCAL_MULTICAST,
    IS_LOCAL_UNICAST,
    IS_GLOBAL_UNICAST,
} AddressClass;

static Value classify(const Invocation *call)
{
    static const uint8_t zeros[16];
    const Address *address = call->args[0].data;
    const uint8_t *b = address->bytes;
    bool v4 = address->size == 4, low = memcmp(b, zeros, 15) == 0;
    bool multicast = v4 ? (b[0] & 0xf0) == 0xe0 : b[0] == 0xff,
         broadcast = v4 && (b[0] & b[1] & b[2] & b[3]) == 0xff;
    bool is[] = {
        [IS_UNSPECIFIED] = low && b[15] == 0,
        [IS_LOOPBACK] = v4 ? b[0] == 127 : low && b[15] == 1,
        [IS_LOCAL_MULTICAST] = v4 ? b[0] == 224 && !b[1] && !b[2] : multicast && (b[1] & 0x0f) == 2,
        [IS_LOCAL_UNICAST] = v4 ? b[0] == 169 && b[1] == 254 : b[0] == 0xfe && (b[1] & 0xc0) == 0x80,
    };
    if (call->variant != IS_GLOBAL_UNICAST)
        return value_bool(is[call->variant]);
    return value_bool(!multicast && !broadcast && !is[IS_UNSPECIFIED] && !is[IS_LOOPBACK] &&
                      !is[IS_LOCAL_UNICAST]);
}

static Value family(const Invocation *call)
{
    return value_int(((const Address *)call->args[0].data)->size == 4 ? 4 : 6);
}

static Value prefix_length(const Invocation *call)
{
    return value_int(((const Address *)call->args[0].data)->prefix);
}

static Value range_ip(const Invocation *call)
{
    return value_data(T_IP, call->args[0].data);
}

static Value mask(const Address *address, int prefix)
{
    Address *range = scratch_new(Address, 1);
    *range = *address;
    range->prefix = prefix;
    for (int i = 0; i < range->size; i++)
        range->bytes[i] &= (uint8_t)(0xff00 >> CLAMP(prefix - 8 * i, 0, 8));
    return value_data(T_CIDR, range);
}

static Value masked(const Invocation *call)
{
    return mask(call->args[0].data, (int)prefix_length(call).integer);
}

/* With the variant, of another range. */
static Value range_contains(const Invocation *call)
{
    Value other = call->args[1];
    if (other.tag == T_STRING)
        other = call->variant ? read_cidr(call->run, other) : read_ip(call->run, other);
    if (other.tag == T_ERROR)
        return other;
    const Address *range = call->args[0].data, *inner = other.data;
    return value_bool((!call->variant || inner->prefix >= range->prefix) &&
                      memcmp(masked(call).data, mask(inner, range->prefix).data, sizeof(Address)) == 0);
}

const Overload cel_networks[] = {
    { "url", "(string) URL", parse_url, PRICE_REWRITE },
    { "isURL", "(string) bool", parse_url, .variant = true },
    { "getScheme", "URL.() string", url_part, .variant = offsetof(UrlParts, scheme) },
    { "getHost", "URL.() string", url_part, .variant = offsetof(UrlParts, host) },
    { "getHostname", "URL.() string", url_part, .variant = offsetof(UrlParts, hostname) },
    { "getPort", "URL.() string", url_part, .variant = offsetof(UrlParts, port) },
    { "getEscapedPath", "URL.() string", escaped_path },
    { "getQuery", "URL.() map(string, list(string))", query },
    { "ip", "(string) IP", parse_ip, PRICE_SCAN },
    { "ip", "CIDR.() IP", range_ip },
    { "isIP", "(string) bool", parse_ip, PRICE_SCAN, true },
    { "ip.isCanonical", "(string) bool", is_canonical, PRICE_TWICE },
    { "family", "IP.() int", family },
    { "isUnspecified", "IP.() bool", classify, .variant = IS_UNSPECIFIED },
    { "isLoopback", "IP.() bool", classify, .variant = IS_LOOPBACK },
    { "isLinkLocalMulticast", "IP.() bool", classify, .variant = IS_LOCAL_MULTICAST },
    { "isLinkLocalUnicast", "IP.() bool", classify, .variant = IS_LOCAL_UNICAST },
    { "isGlobalUnicast", "IP.() bool", classify, .variant = IS_GLOBAL_UNICAST },
    { "cidr", "(string) CIDR", parse_cidr, PRICE_SCAN },
    { "isCIDR", "(string) bool", parse_cidr, PRICE_SCAN, true },
    { "containsIP", "CIDR.(string) bool", range_contains, PRICE_NETWORK },
    { "containsIP", "CIDR.(IP) bool", range_contains, PRICE_NETWORK },
    { "containsCIDR", "CIDR.(string) bool", range_contains, PRICE_NETWORK, true },
    { "containsCIDR", "CIDR.(CIDR) bool", range_contains, PRICE_NETWORK, true },
    { "prefixLength", "CIDR.() int", prefix_length },
    { "masked", "CIDR.() CIDR", masked },
    { 0 },
};
