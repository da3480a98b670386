/* Service. Its addresses, IP families and node ports have been allocated by the time that it is validated. */
#include "kinds/rules.h"

#define ONLY_BALANCER "may only be used when `type` is 'LoadBalancer'"
#define RANGES_ANNOTATION "service.beta.kubernetes.io/load-balancer-source-ranges"
#define HINTS_ANNOTATION "service.kubernetes.io/topology-aware-hints"
#define MODE_ANNOTATION "service.kubernetes.io/topology-mode"

static bool is_balancer(const Doc *spec)
{
    return doc_is(spec, "type", "LoadBalancer");
}

static bool has_cluster_ip(const Doc *spec)
{
    return !doc_is(spec, "type", "ExternalName");
}

static bool has_node_ports(const Doc *spec)
{
    return is_balancer(spec) || doc_is(spec, "type", "NodePort");
}

static bool is_external(const Doc *spec)
{
    return has_node_ports(spec) || (doc_is(spec, "type", "ClusterIP") && doc_has(spec, "externalIPs"));
}

static bool has_health_check(const Doc *spec)
{
    return is_balancer(spec) && doc_is(spec, "externalTrafficPolicy", "Local");
}

static bool is_headless(const Doc *spec)
{
    return doc_len(spec, "clusterIPs") == 1 && doc_contains(spec, "clusterIPs", "None");
}

static void default_target_port(const Doc **port)
{
    if (!doc_int(*port, "targetPort") && !doc_len(*port, "targetPort"))
        doc_set_int(port, "targetPort", doc_int(*port, "port"));
}

static void default_ip_mode(const Doc **point)
{
    if (doc_has(*point, "ip") && !doc_has(*point, "ipMode"))
        doc_set_str(point, "ipMode", "VIP");
}

static void default_by_type(const Doc **service)
{
    const Doc *spec = doc_get(*service, "spec");
    if (doc_is(spec, "sessionAffinity", "None"))
        doc_remove(service, "spec.sessionAffinityConfig");
    if (doc_is(spec, "sessionAffinity", "ClientIP"))
        defaults_apply(DEFAULTS({ "spec.sessionAffinityConfig.clientIP.timeoutSeconds", .json = "10800" }),
                       service);
    if (is_external(spec))
        defaults_apply(DEFAULTS({ "spec.externalTrafficPolicy", "Cluster" }), service);
    if (has_node_ports(spec) || doc_is(spec, "type", "ClusterIP"))
        defaults_apply(DEFAULTS({ "spec.internalTrafficPolicy", "Cluster" }), service);
    if (is_balancer(spec))
        defaults_apply(DEFAULTS({ "spec.allocateLoadBalancerNodePorts", .json = "true" },
                                { "status.loadBalancer.ingress", .apply = default_ip_mode }),
                       service);
}

static bool has_new_node_port(const Doc *spec, const Doc *old)
{
    Seen known = { 0 };
    DOC_EACH (port, old, "ports")
        seen_add(&known, str_from_int(doc_int(port, "nodePort")));
    DOC_EACH (port, spec, "ports")
        if (doc_has(port, "nodePort") && !seen_has(&known, str_from_int(doc_int(port, "nodePort"))))
            return true;
    return false;
}

/* A change of type drops what only the old type had, unless the client changed that too. */
static void service_prepare(Write *write)
{
    static const struct {
        const char *path;
        bool (*applies)(const Doc *spec);
    } dependent[] = {
        { "ipFamilies", has_cluster_ip },
        { "ipFamilyPolicy", has_cluster_ip },
        { "healthCheckNodePort", has_health_check },
        { "allocateLoadBalancerNodePorts", is_balancer },
        { "loadBalancerClass", is_balancer },
        { "externalTrafficPolicy", is_external },
    };
    const Doc *written = doc_get(write->object, "spec"), *spec = written, *old = doc_get(write->old, "spec");
    if (!has_cluster_ip(spec) && str_in(doc_str(spec, "internalTrafficPolicy"), "Cluster", "Local"))
        doc_remove(&spec, "internalTrafficPolicy");
    for (size_t i = 0; i < COUNT(dependent); i++)
        if (old && dependent[i].applies(old) && !dependent[i].applies(written) &&
            doc_same(spec, old, dependent[i].path))
            doc_remove(&spec, dependent[i].path);
    if (old && !has_cluster_ip(spec) && doc_same(spec, old, "clusterIP") && doc_same(spec, old, "clusterIPs"))
        restore_paths(&spec, NULL, STRINGS("clusterIP", "clusterIPs"));
    if (has_node_ports(old) && !has_node_ports(spec) && !has_new_node_port(spec, old))
        defaults_apply(DEFAULTS({ "ports", .inside = DEFAULTS({ "nodePort", .drop = true }) }), &spec);
    doc_set(&write->object, "spec", spec);
    if (!is_balancer(spec))
        doc_set(&write->object, "status.loadBalancer", &doc_empty_object);
}

static void check_ports(const Field *spec)
{
    Seen names = { 0 }, ports = { 0 }, node_ports = { 0 };
    if (has_cluster_ip(spec->value) && !is_headless(spec->value))
        check_required(spec, "ports");
    FIELD_EACH (port, spec, "ports") {
        const char *protocol = doc_str(port->value, "protocol");
        int64_t number = doc_int(port->value, "port"), node_port = doc_int(port->value, "nodePort");
        if (doc_has(port->value, "name")) {
            check_name(port, "name", name_faults_dns_label);
            check_unique(port, "name", &names);
        } else if (port->parent->value->len > 1) {
            fault_required(port, "name", NULL);
        }
        check_port_number(port, "port");
        check_protocol(port);
        check_port_or_name(port, "targetPort");
        if (doc_has(port->value, "appProtocol"))
            check_name(port, "appProtocol", name_faults_qualified);
        if (doc_is(spec->value, "type", "ClusterIP"))
            check_absent(port, "nodePort", "may not be used when `type` is 'ClusterIP'");
        if (node_port && !seen_add(&node_ports, strf("%s/%" PRId64, protocol, node_port)))
            fault_duplicate(port, "nodePort");
        if (!seen_add(&ports, strf("%s/%" PRId64, protocol, number)))
            fault(port, "", FAULT_DUPLICATE,
                  shown_struct(doc_build("{protocol:%s, port:%ld}", protocol, number),
                               "Name='' Protocol AppProtocol Port TargetPort=0 NodePort=0"),
                  NULL);
    }
}

void check_cluster_ips(const Field *spec)
{
    const Field *ips = field_at(spec, "clusterIPs");
    const Doc *first = doc_at(ips->value, 0), *single = doc_get(spec->value, "clusterIP");
    if (single && !first)
        fault_required(ips, "", NULL);
    else if (first && !doc_equal(first, single))
        fault_invalid(ips, "", "%s",
                      single ? "first value must match `clusterIP`"
                             : "must be empty when `clusterIP` is not specified");

    Seen families = { 0 };
    FIELD_EACH (family, spec, "ipFamilies") {
        check_enum(family, "", STRINGS("IPv4", "IPv6"));
        check_unique(family, "", &families);
    }
    check_optional_enum(spec, "ipFamilyPolicy",
                        STRINGS("PreferDualStack", "RequireDualStack", "SingleStack"));

    bool sound = !doc_is(first, "", "None");
    if (!sound && ips->value->len > 1)
        fault_invalid(ips, "", "'None' must be the first and only value");
    FIELD_EACH (ip, spec, "clusterIPs")
        if (ip->index || !doc_is(first, "", "None"))
            sound &= check_ip(ip, "");
    if (doc_len(ips->value, "") > 2)
        fault_invalid(ips, "", "may only hold up to 2 values");
    if (!sound)
        return;
    if (doc_len(ips->value, "") == 2 && !one_of_each_family(doc_strings(ips->value, "")))
        fault_invalid(ips, "", "may specify no more than one IP for each IP family");
    FIELD_EACH (ip, spec, "clusterIPs") {
        const char *family = doc_str(doc_at(doc_get(spec->value, "ipFamilies"), ip->index), "");
        if (str_eq(family, strchr(ip->value->text, ':') ? "IPv4" : "IPv6"))
            fault_invalid(ip, "", "expected an %s value as indicated by `ipFamilies[%zu]`", family,
                          ip->index);
    }
}

static void check_external_name(const Field *spec)
{
    const char *name = doc_str(spec->value, "externalName");
    STR_EACH (path, str_list_of(STRINGS("clusterIPs", "ipFamilies", "ipFamilyPolicy")))
        check_absent(spec, path, "may not be set for ExternalName services");
    check_required_name(
        field_as(spec, "externalName", doc_of_str(str_copy_n(name, strlen(name) - str_ends(name, ".")))), "",
        name_faults_dns_subdomain);
}

static void check_source_range(const Field *field, const char *text)
{
    check_cidr(field_as(field, "", doc_of_str(str_trim(text))), "");
}

static void check_balancer_fields(const Field *service, const Field *spec)
{
    const Field *ranges =
        field_as(spec, "LoadBalancerSourceRanges", doc_get(spec->value, "loadBalancerSourceRanges"));
    const Field *annotation = ranges->value ? NULL : annotation_field(service, RANGES_ANNOTATION);
    FIELD_EACH (range, ranges, "")
        check_source_range(range, doc_str(range->value, ""));
    if (annotation)
        STR_EACH (range, str_split(str_trim(doc_str(annotation->value, "")), ","))
            check_source_range(annotation, range);
    if (!is_balancer(spec->value)) {
        check_absent(annotation ? annotation : ranges, "", ONLY_BALANCER);
        check_absent(spec, "allocateLoadBalancerNodePorts", ONLY_BALANCER);
        check_absent(spec, "loadBalancerClass", ONLY_BALANCER);
    } else if (doc_has(spec->value, "loadBalancerClass")) {
        check_name(spec, "loadBalancerClass", name_faults_qualified);
    }
}

static void check_traffic(const Field *spec)
{
    const char *timeout = "sessionAffinityConfig.clientIP.timeoutSeconds";
    check_required_enum(spec, "sessionAffinity", STRINGS("ClientIP", "None"));
    if (doc_is(spec->value, "sessionAffinity", "ClientIP") &&
        (doc_int(spec->value, timeout) <= 0 || doc_int(spec->value, timeout) > 86400))
        fault_number(spec, timeout, "must be greater than 0 and less than 86400");
    if (is_external(spec->value))
        check_required_enum(spec, "externalTrafficPolicy", STRINGS("Cluster", "Local"));
    else if (doc_has(spec->value, "externalTrafficPolicy"))
        fault_invalid(spec, "externalTrafficPolicy", "may only be set for externally-accessible services");
    if (has_health_check(spec->value)) {
        if (check_required(spec, "healthCheckNodePort"))
            check_port_number(spec, "healthCheckNodePort");
    } else if (doc_has(spec->value, "healthCheckNodePort")) {
        fault_number(spec, "healthCheckNodePort",
                     "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'");
    }
    check_optional_enum(spec, "internalTrafficPolicy", STRINGS("Cluster", "Local"));
    check_optional_enum(spec, "trafficDistribution",
                        STRINGS("PreferClose", "PreferSameZone", "PreferSameNode"));
}

/* A second address or family may come and go, but the first stays. */
static void check_stack_change(const Field *spec, const char *path, const char *what)
{
    const Field *list = field_at(spec, path);
    size_t len = doc_len(list->value, ""), old_len = doc_len(list->old, "");
    for (size_t i = 0; i < MIN(len, old_len); i++)
        if (!doc_equal(doc_at(list->value, i), doc_at(list->old, i)))
            fault_value(spec, strf("%s[%zu]", path, i), list->value, "may not change once set");
    if (old_len && !len && !doc_has(spec->value, "clusterIPs"))
        fault_value(spec, strf("%s[0]", path), NULL, "primary %s can not be unset", what);
    if (old_len > 1 && len == 1 && !doc_is(spec->value, "ipFamilyPolicy", "SingleStack"))
        fault_invalid(spec, "ipFamilyPolicy", "must be set to 'SingleStack' when releasing the secondary %s",
                      what);
}

static void check_service_update(const Field *spec)
{
    if (has_cluster_ip(spec->value) && has_cluster_ip(spec->old)) {
        check_stack_change(spec, "clusterIPs", "clusterIP");
        if (!is_headless(spec->value) && !is_headless(spec->old))
            check_stack_change(spec, "ipFamilies", "ipFamily");
    }
    if (is_balancer(spec->value) && is_balancer(spec->old) && field_changed(spec, "loadBalancerClass"))
        fault_value(spec, "loadBalancerClass", doc_get(spec->value, "loadBalancerClass"),
                    "may not change once set");
    if (has_health_check(spec->value) && has_health_check(spec->old) &&
        field_changed(spec, "healthCheckNodePort"))
        fault_forbidden(spec, "healthCheckNodePort", "field is immutable");
}

static void warn_of_ignored_fields(const Field *spec)
{
    const Doc *value = spec->value;
    if (doc_is(value, "type", "ClusterIP") && doc_is(value, "clusterIP", "None")) {
        STR_EACH (path, str_list_of(STRINGS("loadBalancerIP", "externalIPs")))
            if (doc_has(value, path))
                warn_at(spec, NULL, "spec.%s is ignored for headless services", path);
        if (!doc_is(value, "sessionAffinity", "None"))
            warn_at(spec, NULL, "spec.SessionAffinity is ignored for headless services");
    }
    if (!has_cluster_ip(value) && doc_has(value, "externalIPs"))
        warn_at(spec, NULL, "spec.externalIPs is ignored when spec.type is \"ExternalName\"");
    if (has_cluster_ip(value) && doc_has(value, "externalName"))
        warn_at(spec, NULL, "spec.externalName is ignored when spec.type is not \"ExternalName\"");
}

static void service_validate(const Field *service)
{
    const Field *spec = field_at(service, "spec");
    const Field *hints = annotation_field(service, HINTS_ANNOTATION),
                *mode = annotation_field(service, MODE_ANNOTATION);
    if (hints && mode && !doc_equal(hints->value, mode->value))
        fault_invalid(mode, "", "must match annotations[" HINTS_ANNOTATION "] when both are specified");
    if (hints)
        warn_at(service, NULL,
                "annotation " HINTS_ANNOTATION " is deprecated, please use " MODE_ANNOTATION " instead");

    check_ports(spec);
    check_if(spec, "selector", check_labels);
    check_required_enum(spec, "type", STRINGS("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"));
    if (has_node_ports(spec->value) && is_headless(spec->value))
        fault_value(spec, "clusterIPs[0]", doc_of_str("None"), "may not be set to 'None' for %s services",
                    doc_str(spec->value, "type"));
    (has_cluster_ip(spec->value) ? check_cluster_ips : check_external_name)(spec);
    FIELD_EACH (ip, spec, "externalIPs")
        if (check_ip(ip, ""))
            check_routable(ip, "");
    check_balancer_fields(service, spec);
    check_traffic(spec);
    warn_of_ignored_fields(spec);
    if (spec->old)
        check_service_update(spec);
}

static void service_validate_status(const Field *service)
{
    const char *path = "status.loadBalancer.ingress";
    if (!is_balancer(doc_get(service->value, "spec"))) {
        check_absent(service, path, "may only be used when `spec.type` is 'LoadBalancer'");
        return;
    }
    FIELD_EACH (point, service, path) {
        check_ingress_point(point);
        if (doc_has(point->value, "ip"))
            check_enum(point, "ipMode", STRINGS("Proxy", "VIP"));
        else
            check_absent(point, "ipMode", "may not be specified when `ip` is not set");
    }
}

static const Doc *cell_external_ip(const Doc *service)
{
    const Doc *spec = doc_get(service, "spec");
    if (!has_cluster_ip(spec))
        return doc_get(spec, "externalName");
    const char *own = doc_str(cell_joined(doc_get(spec, "externalIPs")), "");
    if (!is_balancer(spec))
        return doc_of_str(str_or(own, "<none>"));
    const char *given = doc_str(cell_load_balancer(doc_get(service, "status.loadBalancer")), "");
    return doc_of_str(str_or(str_cat(given, *given && *own ? "," : "", own), "<pending>"));
}

static const Doc *cell_ports(const Doc *ports)
{
    StrList shown = { 0 };
    DOC_EACH (port, ports, "") {
        const char *node_port = doc_has(port, "nodePort") ? strf(":%" PRId64, doc_int(port, "nodePort")) : "";
        str_list_add(&shown,
                     strf("%" PRId64 "%s/%s", doc_int(port, "port"), node_port, doc_str(port, "protocol")));
    }
    return doc_of_str(str_join(shown, ","));
}

const Kind kind_services = {
    .resource = &res_services,
    .short_names = STRINGS("svc"),
    .categories = STRINGS("all"),
    .flags = KIND_STATUS | KIND_CREATE_ON_UPDATE | KIND_RETURNS_DELETED,
    .defaults =
        DEFAULTS({ "spec.type", "ClusterIP" }, { "spec.sessionAffinity", "None" },
                 { "spec.ports", .inside = DEFAULTS({ "protocol", "TCP" }), .apply = default_target_port },
                 { "", .apply = default_by_type }),
    .prepare = service_prepare,
    .name_rule = name_faults_dns1035_label,
    .validate = service_validate,
    .validate_status = service_validate_status,
    .fields = SELECTABLE({ "spec.clusterIP" }, { "spec.type" }),
    .columns = COLUMNS(
        COLUMN_NAME, { "Type", "spec.type" }, { "Cluster-IP", "spec.clusterIP", .absent = "<none>" },
        { "External-IP", .cell = cell_external_ip }, { "Port(s)", "spec.ports", cell_ports, "<none>" },
        COLUMN_AGE, { "Selector", "spec.selector", cell_labels, .wide = true }),
};
