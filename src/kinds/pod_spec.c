/* The rules for a pod as a whole, which hold for the templates in workloads too. */
#include "kinds/pod.h"

#include "object/pod.h"

static void check_volume_names(PodCheck *check, const Field *volume, const Seen *made_claims)
{
    const char *name = doc_str(volume->value, "name"), *pod_name = meta_name(check->pod->value);
    check_required_name(volume, "name", name_faults_dns_label);
    if (seen_has(&check->volumes, name))
        fault_duplicate(volume, "name");
    if (check->is_template || !*pod_name)
        return;
    if (*name && doc_has(volume->value, "ephemeral")) {
        const char *claim = str_cat(pod_name, "-", name);
        STR_EACH (detail, name_faults_dns_subdomain(claim))
            fault_invalid(volume, "name", "PVC name %s: %s", str_quote(claim), detail);
    }
    if (seen_has(made_claims, doc_str(volume->value, "persistentVolumeClaim.claimName")))
        fault_invalid(volume, "persistentVolumeClaim.claimName",
                      "must not reference a PVC that gets created for an ephemeral volume");
}

/* A volume with a fault does not count as one that can be mounted. */
static void check_volumes(PodCheck *check)
{
    const DocList *causes = &check->spec->check->causes;
    Seen made_claims = { 0 };
    DOC_EACH (volume, check->spec->value, "volumes")
        if (doc_has(volume, "ephemeral"))
            seen_add(&made_claims, str_cat(meta_name(check->pod->value), "-", doc_str(volume, "name")));
    FIELD_EACH (volume, check->spec, "volumes") {
        size_t before = causes->len;
        check_volume_source(volume, false);
        check_volume_names(check, volume, &made_claims);
        if (causes->len == before)
            seen_add(&check->volumes, doc_str(volume->value, "name"));
        if (doc_has(volume->value, "persistentVolumeClaim") || doc_has(volume->value, "ephemeral"))
            seen_add(&check->block_volumes, doc_str(volume->value, "name"));
        if (!check->is_template && !doc_has(check->spec->value, "serviceAccountName"))
            FIELD_EACH (source, volume, "projected.sources")
                check_absent(source, "serviceAccountToken",
                             "must not be specified when serviceAccountName is not set");
    }
}

static void check_resource_claims(PodCheck *check)
{
    FIELD_EACH (claim, check->spec, "resourceClaims") {
        if (!check->is_template && meta_annotation(check->pod->value, MIRROR_ANNOTATION))
            check_add(claim->check, "[]", FAULT_FORBIDDEN, NULL,
                      "static pods do not support resource claims");
        if (check_required(claim, "name") && check_unique(claim, "name", &check->claims))
            check_name(claim, "name", name_faults_dns_label);
        int sources = 0;
        STR_EACH (path, str_list_of(STRINGS("resourceClaimName", "resourceClaimTemplateName")))
            if (doc_has(claim->value, path)) {
                check_name(claim, path, name_faults_dns_subdomain);
                sources++;
            }
        if (sources != 1)
            fault(claim, "", FAULT_INVALID,
                  shown_struct(claim->value, "Name='' ResourceClaimName ResourceClaimTemplateName"),
                  sources
                      ? "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified"
                      : "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`");
    }
}

static void check_covers(const Field *resources, const char *list, const Doc *of_containers,
                         bool huge_pages_only)
{
    const Field *amounts = field_at(resources, list);
    DOC_EACH_MEMBER (member, amounts->value, "") {
        const char *name = member->key->text;
        Quantity needed = resources_get(of_containers, name);
        if (name_is(resource_name_faults, name) && !str_in(name, "cpu", "memory") &&
            !str_starts(name, "hugepages-"))
            fault_unsupported(field_as(field_key(amounts, name), "", member->key), "",
                              STRINGS("cpu", "hugepages-", "memory"));
        if ((!huge_pages_only || str_starts(name, "hugepages-")) && doc_member(of_containers, name) &&
            quantity_compare(needed, quantity_of(member->value)) > 0)
            fault_invalid(field_key(amounts, name), "",
                          "must be greater than or equal to aggregate container %s of %s", list,
                          quantity_format(needed));
    }
}

static void check_pod_resources(const PodCheck *check, const Field *resources)
{
    const Doc *spec = resources->parent->value;
    if (doc_is(spec, "os.name", "windows")) {
        fault_forbidden(resources, "", "may not be set for a windows pod");
        return;
    }
    check_absent(resources, "claims", "claims may not be set for Resources at pod-level");
    check_claims(check, check->spec);
    check_requirements(resources, resource_name_faults);
    const Doc *containers = doc_build("{spec:{containers:%p, initContainers:%p}}",
                                      doc_get(spec, "containers"), doc_get(spec, "initContainers"));
    check_covers(resources, "requests", pod_requests(containers), false);
    check_covers(resources, "limits", pod_limits(containers), true);
    FIELD_EACH (container, field_as(resources, "containers", doc_get(spec, "containers")), "")
        DOC_EACH_MEMBER (limit, container->value, "resources.limits") {
            const Doc *ceiling = doc_member(doc_get(resources->value, "limits"), limit->key->text);
            if (ceiling && quantity_compare(quantity_of(limit->value), quantity_of(ceiling)) > 0)
                fault_value(field_key(container, limit->key->text), "limits", limit->value,
                            "must be less than or equal to pod limits of %s", doc_str(ceiling, ""));
        }
}

static void check_host_network_ports(const PodCheck *check)
{
    FIELD_EACH (container, check->spec, "containers")
        FIELD_EACH (port, container, "ports")
            if ((!check->is_template || doc_has(port->value, "hostPort")) &&
                doc_int(port->value, "hostPort") != doc_int(port->value, "containerPort"))
                fault_number(port, "hostPort", "must match `containerPort` when `hostNetwork` is true");
}

static void check_dns_config(const Field *config)
{
    if (doc_len(config->value, "nameservers") > 3)
        fault_invalid(config, "nameservers", "must not have more than 3 nameservers");
    FIELD_EACH (server, config, "nameservers")
        check_ip(server, "");
    if (doc_len(config->value, "searches") > 32)
        fault_invalid(config, "searches", "must not have more than 32 search paths");
    if (strlen(str_join(doc_strings(config->value, "searches"), " ")) > 2048)
        fault_invalid(config, "searches",
                      "must not have more than 2048 characters (including spaces) in the search list");
    FIELD_EACH (search, config, "searches") {
        const char *domain = doc_str(search->value, "");
        if (!str_eq(domain, "."))
            check_text(search, "", str_copy_n(domain, strlen(domain) - str_ends(domain, ".")),
                       name_faults_dns_search);
    }
    FIELD_EACH (option, config, "options")
        if (!doc_len(option->value, "name"))
            fault_required(option, "", "must not be empty");
}

static void check_names_and_dns(const Field *spec)
{
    bool custom = doc_is(spec->value, "dnsPolicy", "None");
    check_required_enum(spec, "dnsPolicy",
                        STRINGS("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"));
    if (custom && !doc_has(spec->value, "dnsConfig"))
        fault_required(spec, "dnsConfig", "must provide `dnsConfig` when `dnsPolicy` is None");
    else if (custom && !doc_has(spec->value, "dnsConfig.nameservers"))
        fault_required(spec, "dnsConfig.nameservers",
                       "must provide at least one DNS nameserver when `dnsPolicy` is None");
    else
        check_if(spec, "dnsConfig", check_dns_config);
    check_optional_name(spec, "hostname", name_faults_dns_label);
    check_optional_name(spec, "subdomain", name_faults_dns_label);
    Seen addresses = { 0 };
    FIELD_EACH (alias, spec, "hostAliases") {
        check_ip(alias, "ip");
        check_names(alias, "hostnames", name_faults_dns_subdomain);
        if (!seen_add(&addresses, doc_str(alias->value, "ip")))
            warn_at(alias, "ip", "duplicate ip %s", str_quote(doc_str(alias->value, "ip")));
    }
}

static void check_scheduling(const Field *spec)
{
    check_optional_name(spec, "nodeName", name_faults_dns_subdomain);
    check_if(spec, "nodeSelector", check_labels);
    DOC_EACH_MEMBER (label, spec->value, "nodeSelector")
        if (node_label_deprecation(label->key->text))
            warn_at(field_key(field_at(spec, "nodeSelector"), label->key->text), "", "%s",
                    node_label_deprecation(label->key->text));
    check_if(spec, "affinity", check_affinity);
    check_if(spec, "topologySpreadConstraints", check_spread_constraints);
    check_if(spec, "tolerations", check_tolerations);
    Seen gates = { 0 };
    FIELD_EACH (gate, spec, "schedulingGates") {
        const Field *name = field_as(gate, "", doc_get(gate->value, "name"));
        check_name(name, "", name_faults_qualified);
        check_unique(name, "", &gates);
    }
    check_optional_name(spec, "priorityClassName", name_faults_dns_subdomain);
    if (doc_has(spec->value, "preemptionPolicy"))
        check_required_enum(spec, "preemptionPolicy", STRINGS("PreemptLowerPriority", "Never"));
    if (doc_has(spec->value, "runtimeClassName"))
        check_name(spec, "runtimeClassName", name_faults_dns_subdomain);
    if (doc_has(spec->value, "overhead"))
        check_requirements(
            field_as(spec, "overhead", doc_build("{limits:%p}", doc_get(spec->value, "overhead"))),
            container_resource_faults);
}

static void warn_of_pull_secrets(const Field *spec)
{
    Seen names = { 0 };
    FIELD_EACH (secret, spec, "imagePullSecrets") {
        const char *name = doc_str(secret->value, "name");
        if (!seen_add(&names, name))
            warn_at(secret, "name", "duplicate name %s", str_quote(name));
        if (!*name)
            warn_at(secret, "name", "invalid empty name \"\"");
    }
}

static bool is_deletion_cost(const char *text)
{
    int64_t cost;
    return *text != '+' && (*text != '0' || !text[1]) && str_to_int(text, &cost) && cost >= INT32_MIN &&
           cost <= INT32_MAX;
}

void check_pod_annotations(const Field *pod)
{
    static const char *const retired[][2] = {
        { "scheduler.alpha.kubernetes.io/critical-pod",
          "non-functional in v1.16+; use the \"priorityClassName\" field instead" },
        { "security.alpha.kubernetes.io/sysctls",
          "non-functional in v1.11+; use the \"sysctls\" field instead" },
        { "security.alpha.kubernetes.io/unsafe-sysctls",
          "non-functional in v1.11+; use the \"sysctls\" field instead" },
    };
    const Doc *values = doc_get(pod->value, "metadata.annotations");
    if (!values)
        return;
    /* A template's metadata is reported as if it stood in the template itself. */
    const Field *annotations = field_as(pod, pod->parent ? "annotations" : "metadata.annotations", values);
    DOC_EACH_MEMBER (annotation, values, "") {
        const char *key = annotation->key->text, *text = doc_str(annotation->value, "");
        if (str_eq(key, MIRROR_ANNOTATION) && !doc_has(pod->value, "spec.nodeName"))
            fault_invalid(field_key(annotations, key), "",
                          "must set spec.nodeName if mirror pod annotation is set");
        if (str_eq(key, "controller.kubernetes.io/pod-deletion-cost") && !is_deletion_cost(text))
            fault_invalid(field_key(annotations, key), "", "must be a 32bit integer");
        for (size_t i = 0; i < COUNT(retired); i++)
            if (str_eq(key, retired[i][0]))
                warn_at(annotation_field(pod, key), "", "%s", retired[i][1]);
    }
    check_json_annotation(annotations, "scheduler.alpha.kubernetes.io/tolerations", "", check_tolerations);
    check_profile_annotations(annotations, doc_get(pod->value, "spec"));
}

static const Field **containers_of(const Field *spec)
{
    const Field **containers = scratch_new(const Field *, pod_spec_containers(spec->value).len + 1),
                **at = containers;
    STR_EACH (list, str_list_of(STRINGS("initContainers", "containers", "ephemeralContainers")))
        FIELD_EACH (container, spec, list)
            *at++ = container;
    return containers;
}

void check_pod(const Field *pod, bool is_template)
{
    const Field *spec = field_at(pod, "spec");
    PodCheck check = { pod, spec, is_template, .containers = containers_of(spec) };
    check_pod_annotations(pod);
    check_volumes(&check);
    check_resource_claims(&check);
    check_containers(&check);
    if (doc_has(spec->value, "resources"))
        check_pod_resources(&check, field_at(spec, "resources"));
    if (doc_bool(spec->value, "hostNetwork"))
        check_host_network_ports(&check);
    check_required_enum(spec, "restartPolicy", STRINGS("Always", "OnFailure", "Never"));
    check_names_and_dns(spec);
    check_scheduling(spec);
    check_pod_security(&check);
    FIELD_EACH (gate, spec, "readinessGates")
        check_name(gate, "conditionType", name_faults_qualified);
    check_optional_name(spec, "serviceAccountName", name_faults_dns_subdomain);
    check_range(spec, "activeDeadlineSeconds", 1, INT32_MAX);
    warn_of_pull_secrets(spec);
    if (doc_int(spec->value, "terminationGracePeriodSeconds") < 0)
        warn_at(spec, "terminationGracePeriodSeconds",
                "must be >= 0; negative values are invalid and will be treated as 1");
}

void check_pod_template(const Field *template)
{
    check_labels(field_as(template, "labels", doc_get(template->value, "metadata.labels")));
    check_annotations(field_as(template, "annotations", doc_get(template->value, "metadata.annotations")));
    check_pod(template, true);
    check_absent(template, "spec.ephemeralContainers", "ephemeral containers not allowed in pod template");
}

void warn_workload_name(const Field *object)
{
    StrList faults = name_faults_dns_label(meta_name(object->value));
    if (faults.len && !object->old)
        warn_at(
            object, "metadata.name",
            "this is used in %s, which can result in surprising behavior; a DNS label is recommended: [%s]",
            doc_is(object->value, "kind", "Pod") ? "the Pod's hostname" : "Pod names and hostnames",
            str_join(faults, " "));
}
