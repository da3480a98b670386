/* What a pod's spec is given by default, and what it loses because the feature is off in 1.34. */
#include "kinds/rules.h"
#include "object/pod.h"
#include "object/reference.h"

#define EACH_CONTAINER(...)                                           \
    { "containers", __VA_ARGS__ }, { "initContainers", __VA_ARGS__ }, \
    {                                                                 \
        "ephemeralContainers", __VA_ARGS__                            \
    }

/* A reference that does not parse has no tag at all, not even the implied one. */
static bool image_is_latest(const char *image)
{
    ImageReference reference;
    return image_reference_parse(image, &reference, NULL) == 0 && str_eq(reference.tag, "latest");
}

static void default_policy_for(const Doc **holder, const char *policy, const char *image)
{
    if (!doc_has(*holder, policy))
        doc_set_str(holder, policy, image_is_latest(doc_str(*holder, image)) ? "Always" : "IfNotPresent");
}

static void default_pull_policy(const Doc **container)
{
    default_policy_for(container, "imagePullPolicy", "image");
}

static void default_volume_pull_policy(const Doc **source)
{
    default_policy_for(source, "pullPolicy", "reference");
}

static const Default http_get[] = { { "path", "/" }, { "scheme", "HTTP" }, { 0 } };
static const Default field_reference[] = { { "apiVersion", "v1" }, { 0 } };

static const Default probe[] = {
    { "timeoutSeconds", .json = "1" },
    { "periodSeconds", .json = "10" },
    { "successThreshold", .json = "1" },
    { "failureThreshold", .json = "3" },
    { "httpGet", .inside = http_get },
    { "grpc", .inside = DEFAULTS({ "service", "" }) },
    { 0 },
};

static const Default container[] = {
    { "", .apply = default_pull_policy },
    { "terminationMessagePath", "/dev/termination-log" },
    { "terminationMessagePolicy", "File" },
    { "ports", .inside = DEFAULTS({ "protocol", "TCP" }) },
    { "env",
      .inside = DEFAULTS({ "valueFrom.fieldRef", .inside = field_reference },
                         { "valueFrom.fileKeyRef", .inside = DEFAULTS({ "optional", .json = "false" }) }) },
    { "resources", .inside = resource_requirements_defaults },
    { "livenessProbe", .inside = probe },
    { "readinessProbe", .inside = probe },
    { "startupProbe", .inside = probe },
    { "lifecycle.postStart.httpGet", .inside = http_get },
    { "lifecycle.preStop.httpGet", .inside = http_get },
    { 0 },
};

static void default_to_empty_dir(const Doc **volume)
{
    if (doc_len(*volume, "") == doc_has(*volume, "name"))
        doc_set(volume, "emptyDir", &doc_empty_object);
}

static const Default downward_files[] = {
    { "items", .inside = DEFAULTS({ "fieldRef", .inside = field_reference }) }, { 0 }
};
static const Default file_mode[] = { { "defaultMode", .json = "420" }, { 0 } };

static const Default projection[] = {
    { "downwardAPI", .inside = downward_files },
    { "serviceAccountToken", .inside = DEFAULTS({ "expirationSeconds", .json = "3600" }) },
    { 0 },
};

static const Default volume[] = {
    { "image", .apply = default_volume_pull_policy },
    { "", .inside = volume_source_defaults, .apply = default_to_empty_dir },
    { "secret", .inside = file_mode },
    { "configMap", .inside = file_mode },
    { "downwardAPI", .inside = file_mode },
    { "downwardAPI", .inside = downward_files },
    { "projected", .inside = file_mode },
    { "projected.sources", .inside = projection },
    { "ephemeral.volumeClaimTemplate.spec", .inside = claim_spec_defaults },
    { 0 },
};

/* serviceAccount is the older spelling, and both are always shown. */
static void mirror_service_account(const Doc **spec)
{
    if (!doc_has(*spec, "serviceAccountName"))
        doc_set(spec, "serviceAccountName", doc_get(*spec, "serviceAccount"));
    doc_set(spec, "serviceAccount", doc_get(*spec, "serviceAccountName"));
}

static const Default spec_defaults[] = {
    { "dnsPolicy", "ClusterFirst" },
    { "restartPolicy", "Always" },
    { "schedulerName", "default-scheduler" },
    { "securityContext", .json = "{}" },
    { "terminationGracePeriodSeconds", .json = "30" },
    EACH_CONTAINER(.inside = container),
    { "volumes", .inside = volume },
    { "overhead", .apply = default_resource_list },
    { "resources", .inside = resource_requirements_defaults },
    { "", .apply = mirror_service_account },
    { 0 },
};

static void drop_init_container_annotations(const Doc **annotations)
{
    STR_EACH (key, str_list_of(STRINGS("pod.alpha.kubernetes.io/init-containers",
                                       "pod.beta.kubernetes.io/init-containers",
                                       "pod.alpha.kubernetes.io/init-container-statuses",
                                       "pod.beta.kubernetes.io/init-container-statuses")))
        doc_set_member(annotations, "", key, NULL);
    if (!doc_len(*annotations, ""))
        *annotations = NULL;
}

const Default pod_template_defaults[] = {
    { "metadata.annotations", .apply = drop_init_container_annotations },
    { "spec", .inside = spec_defaults },
    { 0 },
};

static void request_the_limits(const Doc **resources)
{
    resources_fill(resources, "requests", doc_get(*resources, "limits"));
}

static void open_host_port(const Doc **port)
{
    if (!doc_has(*port, "hostPort") && doc_int(*port, "containerPort"))
        doc_set(port, "hostPort", doc_get(*port, "containerPort"));
}

/* The amounts in `list` of cpu and memory, or else of huge pages, that `except` does not name. */
static const Doc *pod_level_part(const Doc *list, bool huge_pages, const Doc *except)
{
    MemberList part = { 0 };
    DOC_EACH_MEMBER (member, list, "") {
        const char *name = member->key->text;
        if ((huge_pages ? str_starts(name, "hugepages-") : str_in(name, "cpu", "memory")) &&
            !doc_member(except, name))
            member_list_add_doc(&part, member->key, member->value);
    }
    return doc_of_members(part);
}

static void default_pod_level_resources(const Doc **pod)
{
    const Doc *containers = *pod, *resources = doc_get(*pod, "spec.resources");
    doc_remove(&containers, "spec.resources");
    doc_remove(&containers, "spec.overhead");
    resources_fill(&resources, "limits",
                   pod_level_part(pod_limits(containers), true, doc_get(resources, "requests")));
    const Doc *limits = doc_get(resources, "limits");
    if (limits) {
        resources_fill(&resources, "requests", pod_level_part(pod_requests(containers), false, NULL));
        resources_fill(&resources, "requests", pod_level_part(limits, false, NULL));
        resources_fill(&resources, "requests", pod_level_part(limits, true, NULL));
    }
    doc_set(pod, "spec.resources", resources);
}

/* The singular field wins over the list. */
static void list_pod_ip(const Doc **status)
{
    const Doc *ip = doc_get(*status, "podIP"), *first = doc_get(doc_at(doc_get(*status, "podIPs"), 0), "ip");
    if (!ip)
        doc_set(status, "podIP", first);
    else if (!doc_equal(ip, first))
        doc_set(status, "podIPs", doc_build("[{ip:%p}]", ip));
}

static void default_running_pod(const Doc **pod)
{
    static const Default host_ports[] = { { "ports", .apply = open_host_port }, { 0 } };
    if (doc_bool(*pod, "spec.hostNetwork"))
        defaults_apply(DEFAULTS({ "spec.containers", .inside = host_ports },
                                { "spec.initContainers", .inside = host_ports }),
                       pod);
    if (doc_has(*pod, "spec.resources.limits") || doc_has(*pod, "spec.resources.requests"))
        default_pod_level_resources(pod);
    if (doc_int(*pod, "spec.terminationGracePeriodSeconds") < 0)
        doc_set_int(pod, "spec.terminationGracePeriodSeconds", 1);
}

static const Default requests[] = { { "resources", .apply = request_the_limits }, { 0 } };

/* These are left out of templates, so that they follow whatever admission changes in the pod. */
const Default pod_defaults[] = {
    { "", .inside = pod_template_defaults },
    { "spec.enableServiceLinks", .json = "true" },
    { "spec.containers", .inside = requests },
    { "spec.initContainers", .inside = requests },
    { "status", .apply = list_pod_ip },
    { "", .apply = default_running_pod },
    { 0 },
};

static void drop_stop_signal(const Doc **lifecycle)
{
    if (doc_has(*lifecycle, "stopSignal") && (*lifecycle)->len == 1)
        *lifecycle = NULL;
    else
        doc_remove(lifecycle, "stopSignal");
}

static void keep_only_always(const Doc **policy)
{
    if (!doc_is(*policy, "", "Always"))
        *policy = NULL;
}

static const Default disabled_in_container[] = {
    { "restartPolicyRules", .drop = true },
    { "env", .inside = DEFAULTS({ "valueFrom.fileKeyRef", .drop = true }) },
    { "lifecycle", .apply = drop_stop_signal },
    { 0 },
};

static const Default disabled_in_spec[] = {
    { "hostnameOverride", .drop = true },
    EACH_CONTAINER(.inside = disabled_in_container),
    { "containers", .inside = DEFAULTS({ "restartPolicy", .drop = true }) },
    { "initContainers", .inside = DEFAULTS({ "restartPolicy", .apply = keep_only_always }) },
    { "ephemeralContainers", .inside = DEFAULTS({ "restartPolicy", .drop = true }) },
    { "volumes",
      .inside = DEFAULTS({ "projected.sources", .inside = DEFAULTS({ "clusterTrustBundle", .drop = true },
                                                                   { "podCertificate", .drop = true }) }) },
    { 0 },
};

void drop_disabled_pod_features(const Doc **spec)
{
    defaults_apply(disabled_in_spec, spec);
}
