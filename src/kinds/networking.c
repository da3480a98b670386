/* networking.k8s.io: NetworkPolicy, Ingress, IngressClass, IPAddress and ServiceCIDR. */
#include "kinds/rules.h"

#define CLASS_ANNOTATION "kubernetes.io/ingress.class"

/* ---- NetworkPolicy ---- */

static void default_policy_types(const Doc **spec)
{
    if (!doc_has(*spec, "policyTypes"))
        doc_set(spec, "policyTypes",
                doc_build("['Ingress', %s]", doc_has(*spec, "egress") ? "Egress" : NULL));
}

static void check_policy_port(const Field *port)
{
    const Doc *first = doc_get(port->value, "port");
    check_optional_enum(port, "protocol", STRINGS("TCP", "UDP", "SCTP"));
    if (first)
        check_port_or_name(port, "port");
    if (!doc_has(port->value, "endPort"))
        return;
    if (doc_type(first) != DOC_INT) {
        fault_number(port, "endPort", "may not be specified when `port` is %s",
                     first ? "non-numeric" : "not specified");
        return;
    }
    if (doc_int(port->value, "endPort") < first->integer)
        fault_value(port, "endPort", first, "must be greater than or equal to `port`");
    check_port_number(port, "endPort");
}

static void check_ip_block(const Field *block)
{
    Address whole, part;
    if (!check_required(block, "cidr") || !check_cidr(block, "cidr") ||
        !cidr_parse(doc_str(block->value, "cidr"), &whole))
        return;
    FIELD_EACH (except, block, "except")
        if (check_cidr(except, "") && cidr_parse(doc_str(except->value, ""), &part) &&
            (!cidr_contains(whole, part) || part.prefix <= whole.prefix))
            fault_invalid(except, "", "must be a strict subset of `cidr`");
}

static void check_peer(const Field *peer)
{
    check_if(peer, "podSelector", check_label_selector);
    check_if(peer, "namespaceSelector", check_label_selector);
    check_if(peer, "ipBlock", check_ip_block);
    if (!peer->value->len)
        fault_required(peer, "", "must specify a peer");
    if (peer->value->len > 1 && doc_has(peer->value, "ipBlock"))
        fault_forbidden(peer, "", "may not specify both ipBlock and another peer");
}

static void check_policy_rule(const Field *rule)
{
    check_each(rule, "ports", check_policy_port);
    check_each(rule, "from", check_peer);
    check_each(rule, "to", check_peer);
}

static void policy_validate(const Field *policy)
{
    const Field *spec = field_at(policy, "spec");
    check_if(spec, "podSelector", check_label_selector);
    check_each(spec, "ingress", check_policy_rule);
    check_each(spec, "egress", check_policy_rule);
    if (doc_len(spec->value, "policyTypes") > 2)
        fault_invalid(spec, "policyTypes", "may not specify more than two policyTypes");
    else
        FIELD_EACH (type, spec, "policyTypes")
            check_enum(type, "", STRINGS("Ingress", "Egress"));
}

static const Default policy_rule_defaults[] = { { "ports", .inside = DEFAULTS({ "protocol", "TCP" }) },
                                                { 0 } };

const Kind kind_networkpolicies = {
    .resource = &res_networkpolicies,
    .short_names = STRINGS("netpol"),
    .flags = KIND_GENERATION,
    .defaults = DEFAULTS({ "spec", .apply = default_policy_types },
                         { "spec.ingress", .inside = policy_rule_defaults },
                         { "spec.egress", .inside = policy_rule_defaults }),
    .validate = policy_validate,
    .columns = COLUMNS(COLUMN_NAME, { "Pod-Selector", "spec.podSelector", cell_selector }, COLUMN_AGE),
};

/* ---- Ingress and IngressClass ---- */

static void check_typed_reference(const Field *reference)
{
    if (doc_has(reference->value, "apiGroup"))
        check_name(reference, "apiGroup", name_faults_dns_subdomain);
    check_required_name(reference, "kind", name_faults_path_segment);
    check_required_name(reference, "name", name_faults_path_segment);
}

static void check_backend(const Field *backend)
{
    const Doc *blank = doc_of_str(""), *port = doc_get(backend->value, "service.port");
    bool service = doc_has(backend->value, "service");
    if (service == doc_has(backend->value, "resource")) {
        fault(backend, "", FAULT_INVALID, blank,
              service ? "cannot set both resource and service backends"
                      : "resource or service backend is required");
        return;
    }
    check_if(backend, "resource", check_typed_reference);
    if (!service)
        return;
    check_required_name(backend, "service.name", name_faults_dns1035_label);
    if (doc_len(port, "") > 1)
        fault_value(backend, "", blank, "cannot set both port name & port number");
    else if (doc_len(port, ""))
        check_port_or_name(backend, doc_has(port, "name") ? "service.port.name" : "service.port.number");
    else
        fault_required(backend, "", "port name or number is required");
}

static void check_http_path(const Field *entry)
{
    const char *type = doc_str(entry->value, "pathType"), *path = doc_str(entry->value, "path");
    if (!doc_has(entry->value, "pathType")) {
        fault_required(entry, "pathType", "pathType must be specified");
        return;
    }
    bool literal = str_in(type, "Exact", "Prefix");
    if (check_enum(entry, "pathType", STRINGS("Exact", "ImplementationSpecific", "Prefix")) && *path != '/' &&
        (literal || *path))
        fault_invalid(entry, "path", "must be an absolute path");
    STR_EACH (sequence, str_list_of(STRINGS("//", "/./", "/../", "%2f", "%2F")))
        if (literal && strstr(path, sequence))
            fault_invalid(entry, "path", "must not contain '%s'", sequence);
    STR_EACH (suffix, str_list_of(STRINGS("/..", "/.")))
        if (literal && str_ends(path, suffix))
            fault_invalid(entry, "path", "cannot end with '%s'", suffix);
    check_backend(field_at(entry, "backend"));
}

static StrList host_faults(const char *host)
{
    return strchr(host, '*') ? name_faults_dns_wildcard(host) : name_faults_dns_subdomain(host);
}

static void check_ingress_rule(const Field *rule)
{
    Address address;
    if (address_parse(doc_str(rule->value, "host"), &address))
        fault_invalid(rule, "host", "must be a DNS name, not an IP address");
    check_optional_name(rule, "host", host_faults);
    if (doc_has(rule->value, "http") && check_required(rule, "http.paths"))
        check_each(rule, "http.paths", check_http_path);
}

static void ingress_validate(const Field *ingress)
{
    const Field *spec = field_at(ingress, "spec");
    const Doc *class = doc_get(spec->value, "ingressClassName");
    if (!doc_has(spec->value, "rules") && !doc_has(spec->value, "defaultBackend"))
        fault_value(spec, "", NULL, "either `defaultBackend` or `rules` must be specified");
    check_if(spec, "defaultBackend", check_backend);
    check_each(spec, "rules", check_ingress_rule);
    FIELD_EACH (tls, spec, "tls") {
        check_names(tls, "hosts", host_faults);
        check_optional_name(tls, "secretName", name_faults_dns_subdomain);
    }
    if (class)
        check_name(spec, "ingressClassName", name_faults_dns_subdomain);
    const char *annotated = ingress->old ? NULL : meta_annotation(ingress->value, CLASS_ANNOTATION);
    if (annotated && !class)
        warn_at(ingress, NULL,
                "annotation \"" CLASS_ANNOTATION
                "\" is deprecated, please use 'spec.ingressClassName' instead");
    else if (annotated && !doc_is(class, "", annotated))
        fault_value(ingress, "annotations." CLASS_ANNOTATION, doc_of_str(annotated),
                    "must match `ingressClassName` when both are specified");
}

static void ingress_validate_status(const Field *ingress)
{
    check_each(ingress, "status.loadBalancer.ingress", check_ingress_point);
}

static const Doc *cell_hosts(const Doc *rules)
{
    enum {
        SHOWN_MAX = 3
    };
    StrList hosts = { 0 };
    bool more = false;
    DOC_EACH (rule, rules, "") {
        more |= hosts.len == SHOWN_MAX;
        if (doc_has(rule, "host"))
            str_list_add(&hosts, doc_str(rule, "host"));
    }
    return cell_first_few(hosts, more ? rules->len : hosts.len, SHOWN_MAX, ",");
}

static const Doc *cell_ingress_ports(const Doc *tls)
{
    return doc_of_str(tls ? "80, 443" : "80");
}

const Kind kind_ingresses = {
    .resource = &res_ingresses,
    .short_names = STRINGS("ing"),
    .flags = KIND_STATUS | KIND_GENERATION,
    .validate = ingress_validate,
    .validate_status = ingress_validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "Class", "spec.ingressClassName", .absent = "<none>" },
                       { "Hosts", "spec.rules", cell_hosts, "*" },
                       { "Address", "status.loadBalancer", cell_load_balancer },
                       { "Ports", "spec.tls", cell_ingress_ports }, COLUMN_AGE),
};

static void check_class_parameters(const Field *parameters)
{
    check_typed_reference(parameters);
    if (!check_enum(parameters, "scope", STRINGS("Cluster", "Namespace")))
        return;
    if (doc_is(parameters->value, "scope", "Cluster"))
        check_absent(parameters, "namespace", "`parameters.scope` is set to 'Cluster'");
    else if (doc_has(parameters->value, "namespace"))
        check_name(parameters, "namespace", name_faults_dns_label);
    else
        fault_required(parameters, "namespace", "`parameters.scope` is set to 'Namespace'");
}

static void ingress_class_validate(const Field *class)
{
    check_max_bytes(class, "spec.controller", 250);
    check_domain_path(class, "spec.controller");
    check_if(class, "spec.parameters", check_class_parameters);
}

static const Doc *cell_parameters(const Doc *reference)
{
    if (!reference)
        return NULL;
    return doc_of_str(str_cat(doc_str(reference, "kind"), doc_has(reference, "apiGroup") ? "." : "",
                              doc_str(reference, "apiGroup"), "/", doc_str(reference, "name")));
}

const Kind kind_ingressclasses = {
    .resource = &res_ingressclasses,
    .flags = KIND_GENERATION,
    .defaults = DEFAULTS({ "spec.parameters", .inside = DEFAULTS({ "scope", "Cluster" }) }),
    .validate = ingress_class_validate,
    .immutable = STRINGS("spec.controller"),
    .columns = COLUMNS(COLUMN_NAME, { "Controller", "spec.controller" },
                       { "Parameters", "spec.parameters", cell_parameters, "<none>" }, COLUMN_AGE),
};

/* ---- IPAddress and ServiceCIDR ---- */

static void ip_address_validate(const Field *address)
{
    const Field *parent = field_if(address, "spec.parentRef");
    if (!parent) {
        fault_required(address, "spec.parentRef", NULL);
        return;
    }
    check_optional_name(parent, "group", name_faults_dns_subdomain);
    check_required_name(parent, "resource", name_faults_path_segment);
    check_required_name(parent, "name", name_faults_path_segment);
    check_optional_name(parent, "namespace", name_faults_path_segment);
}

static const Doc *cell_parent(const Doc *parent)
{
    const char *type =
        str_cat(doc_str(parent, "resource"), doc_has(parent, "group") ? "." : "", doc_str(parent, "group"));
    return doc_of_str(
        str_cat(str_lower(type), "/", key_of(doc_str(parent, "namespace"), doc_str(parent, "name"))));
}

const Kind kind_ipaddresses = {
    .resource = &res_ipaddresses,
    .short_names = STRINGS("ip"),
    .name_rule = strict_ip_faults,
    .validate = ip_address_validate,
    .immutable = STRINGS("spec.parentRef"),
    .columns = COLUMNS(COLUMN_NAME, { "ParentRef", "spec.parentRef", cell_parent },
                       { "", "metadata.creationTimestamp", cell_age }),
};

static void service_cidr_validate(const Field *object)
{
    const Field *cidrs = field_at(object, "spec.cidrs");
    size_t len = doc_len(cidrs->value, ""), old_len = doc_len(cidrs->old, "");
    if (object->old && (len < old_len || len > 2)) {
        check_immutable(cidrs, "");
    } else if (len == 0) {
        fault_required(cidrs, "", "at least one CIDR required");
    } else if (len > 2) {
        fault_value(cidrs, "", shown_struct(doc_get(object->value, "spec"), "CIDRs"),
                    "may only hold up to 2 values");
    } else {
        Address a, b;
        FIELD_EACH (cidr, cidrs, "")
            if (cidr->index < old_len && !doc_equal(cidr->value, doc_at(cidrs->old, cidr->index)))
                fault_invalid(cidr, "", "field is immutable");
        if (len > old_len)
            check_names(cidrs, "", strict_cidr_faults);
        if (len > old_len && cidr_parse(doc_str(doc_at(cidrs->value, 0), ""), &a) &&
            cidr_parse(doc_str(doc_at(cidrs->value, 1), ""), &b) && a.v4 == b.v4)
            fault_invalid(
                cidrs, "",
                "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64");
    }
}

const Kind kind_servicecidrs = {
    .resource = &res_servicecidrs,
    .flags = KIND_STATUS | KIND_CREATES_STATUS,
    .status_ignores = STRINGS("metadata", "spec"),
    .validate = service_cidr_validate,
    .columns = COLUMNS(COLUMN_NAME, { "CIDRs", "spec.cidrs", cell_joined }, COLUMN_AGE),
};
