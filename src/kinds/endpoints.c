/* Endpoints and EndpointSlice. */
#include "kinds/rules.h"

#define SHOWN_MAX 3

static void check_app_protocol(const Field *port)
{
    check_protocol(port);
    if (doc_has(port->value, "appProtocol"))
        check_name(port, "appProtocol", name_faults_qualified);
}

static void check_location(const Field *endpoint)
{
    if (doc_has(endpoint->value, "hostname"))
        check_name(endpoint, "hostname", name_faults_dns_label);
    if (doc_has(endpoint->value, "nodeName"))
        check_name(endpoint, "nodeName", name_faults_dns_subdomain);
}

static void check_address(const Field *address)
{
    check_ip(address, "ip");
    check_routable(address, "ip");
    check_location(address);
}

static void check_subset(const Field *subset)
{
    if (!doc_has(subset->value, "addresses") && !doc_has(subset->value, "notReadyAddresses"))
        fault_required(subset, "", "must specify `addresses` or `notReadyAddresses`");
    check_each(subset, "addresses", check_address);
    check_each(subset, "notReadyAddresses", check_address);
    FIELD_EACH (port, subset, "ports") {
        (port->parent->value->len > 1 ? check_required_name : check_optional_name)(port, "name",
                                                                                   name_faults_dns_label);
        check_port_number(port, "port");
        check_app_protocol(port);
    }
}

static void endpoints_validate(const Field *endpoints)
{
    check_each(endpoints, "subsets", check_subset);
}

static const Doc *cell_endpoints(const Doc *subsets)
{
    StrList shown = { 0 };
    size_t total = 0;
    DOC_EACH (subset, subsets, "") {
        StrList ips = strings_at(doc_get(subset, "addresses"), "ip");
        size_t count = ips.len * MAX(doc_len(subset, "ports"), 1);
        for (size_t i = 0; i < count && shown.len < SHOWN_MAX; i++) {
            const char *ip = ips.items[i % ips.len];
            const Doc *port = doc_at(doc_get(subset, "ports"), i / ips.len);
            if (port)
                ip = str_cat(strchr(ip, ':') ? str_cat("[", ip, "]") : ip, ":",
                             str_from_int(doc_int(port, "port")));
            str_list_add(&shown, ip);
        }
        total += count;
    }
    return subsets ? cell_first_few(shown, total, SHOWN_MAX, ",") : doc_of_str("<none>");
}

const Kind kind_endpoints = {
    .resource = &res_endpoints,
    .short_names = STRINGS("ep"),
    .flags = KIND_CREATE_ON_UPDATE,
    .deprecation = "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
    .defaults =
        DEFAULTS({ "subsets", .inside = DEFAULTS({ "ports", .inside = DEFAULTS({ "protocol", "TCP" }) }) }),
    .validate = endpoints_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Endpoints", "subsets", cell_endpoints }, COLUMN_AGE),
};

static void check_slice_address(const Field *address, const char *type)
{
    const char *text = doc_str(address->value, "");
    bool v4 = str_eq(type, "IPv4");
    Address parsed;
    if (str_eq(type, "FQDN")) {
        text = str_copy_n(text, strlen(text) - str_ends(text, "."));
        check_domain(field_as(address, "", doc_of_str(text)), "", 2);
    } else if (v4 ? check_ip(address, "")
                  : str_eq(type, "IPv6") && check_name(address, "", strict_ip_faults)) {
        if (address_parse(text, &parsed) && parsed.v4 != v4)
            fault_value(address->parent, "", address->value, "must be an %s address", type);
        check_routable(address, "");
    }
}

static bool check_hints(const Field *endpoint, const char *path, NameRule *rule)
{
    Seen names = { 0 };
    if (!check_max_items(endpoint, path, 8))
        return false;
    FIELD_EACH (hint, endpoint, path) {
        check_unique(hint, "name", &names);
        check_name(hint, "name", rule);
    }
    return true;
}

static void slice_validate(const Field *slice)
{
    const char *type = doc_str(slice->value, "addressType");
    check_required_enum(slice, "addressType", STRINGS("FQDN", "IPv4", "IPv6"));
    if (str_eq(type, "FQDN") && !slice->old)
        warn_at(slice, "spec.addressType", "FQDN endpoints are deprecated");
    Seen names = { 0 };
    if (check_max_items(slice, "ports", 20000))
        FIELD_EACH (port, slice, "ports") {
            check_optional_name(port, "name", name_faults_dns_label);
            check_unique(port, "name", &names);
            check_app_protocol(port);
        }
    if (!check_max_items(slice, "endpoints", 1000))
        return;
    FIELD_EACH (endpoint, slice, "endpoints") {
        if (!doc_len(endpoint->value, "addresses"))
            fault_required(endpoint, "addresses", "must contain at least 1 address");
        check_max_items(endpoint, "addresses", 100);
        FIELD_EACH (address, endpoint, "addresses")
            check_slice_address(address, type);
        check_location(endpoint);
        if (check_hints(endpoint, "hints.forZones", name_faults_label_value))
            check_hints(endpoint, "hints.forNodes", name_faults_dns_subdomain);
    }
}

static const Doc *cell_slice_ports(const Doc *ports)
{
    StrList shown = { 0 };
    DOC_EACH (port, ports, "")
        str_list_add(&shown,
                     doc_has(port, "port") ? str_from_int(doc_int(port, "port")) : doc_str(port, "name"));
    return cell_first_few(shown, shown.len, SHOWN_MAX, ",");
}

static const Doc *cell_slice_addresses(const Doc *endpoints)
{
    StrList shown = { 0 };
    DOC_EACH (endpoint, endpoints, "")
        DOC_EACH (address, endpoint, "addresses")
            str_list_add(&shown, doc_str(address, ""));
    return cell_first_few(shown, shown.len, SHOWN_MAX, ",");
}

const Kind kind_endpointslices = {
    .resource = &res_endpointslices,
    .flags = KIND_GENERATION,
    .defaults = DEFAULTS({ "ports", .inside = DEFAULTS({ "name", "" }, { "protocol", "TCP" }) }),
    .disabled = DEFAULTS({ "endpoints", .inside = DEFAULTS({ "deprecatedTopology", .drop = true }) }),
    .generation_paths = STRINGS("endpoints", "ports", "metadata.labels"),
    .validate = slice_validate,
    .immutable = STRINGS("addressType"),
    .columns = COLUMNS(COLUMN_NAME, { "AddressType", "addressType" },
                       { "Ports", "ports", cell_slice_ports, "<unset>" },
                       { "Endpoints", "endpoints", cell_slice_addresses, "<unset>" }, COLUMN_AGE),
};
