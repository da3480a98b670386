/* Whether a pod may run here, and whether it may grow. The scheduler asks much the same, but a pod can name
 * its node, and only the node knows what it cannot enforce. */
#include "base/fs.h"
#include "node/internal.h"
#include "object/pod.h"
#include "object/quantity.h"

#define NEW_IMAGE_PAUSE SECOND

typedef struct {
    const char *reason, *message; /* NULL if there is no objection */
} Refusal;

/* Those that cannot affect another pod. */
static const char *const *const safe_sysctls =
    STRINGS("kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
            "net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout",
            "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time",
            "net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem");

static bool holds_resources(const Pod *pod)
{
    return pod->start_time && pod->latest && !pod->finished;
}

typedef struct {
    const char *name; /* NULL if everything fits */
    int64_t requested, used, capacity;
} Shortage;

static int64_t amount(const Doc *list, const char *name)
{
    Quantity quantity = resources_get(list, name);
    return str_eq(name, "cpu") ? quantity_millis(quantity) : quantity_units(quantity);
}

static Shortage find_shortage(const Pod *pod, const Doc *requests)
{
    const Doc *allocatable = doc_get(node_object(pod->node), "status.allocatable");
    Pod **all = node_pods(pod->node);
    if (!allocatable)
        return (Shortage){ 0 };
    doc_set_member(&requests, "", "pods", doc_of_str("1"));
    DOC_EACH_MEMBER (request, requests, "") {
        const char *name = request->key->text;
        Shortage need = { name, amount(requests, name), 0, amount(allocatable, name) };
        for (Pod **other = all; *other; other++) {
            if (*other != pod && holds_resources(*other))
                need.used += str_eq(name, "pods") ? 1 : amount((*other)->requests, name);
        }
        if (need.requested > 0 && need.requested > need.capacity - need.used)
            return need;
    }
    return (Shortage){ 0 };
}

static const char *describe_shortage(Shortage shortage)
{
    return strf("Node didn't have enough resource: %s, requested: %" PRId64 ", used: %" PRId64
                ", capacity: %" PRId64,
                shortage.name, shortage.requested, shortage.used, shortage.capacity);
}

static Refusal check_resources(const Pod *pod)
{
    Shortage shortage = find_shortage(pod, pod->requests);
    return shortage.name ? (Refusal){ str_cat("OutOf", shortage.name), describe_shortage(shortage) }
                         : (Refusal){ 0 };
}

static Refusal check_placement(const Pod *pod)
{
    const Doc *node = node_object(pod->node);
    if (doc_has(pod->object, "spec.os") && !doc_is(pod->object, "spec.os.name", "linux"))
        return (Refusal){ "PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS" };
    if (node && !pod_selects_node(pod->object, node))
        return (Refusal){
            "NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
        };
    return (Refusal){ 0 };
}

static DocList host_ports(const Pod *pod)
{
    DocList ports = { 0 };
    CONTAINER_EACH(container, pod)
    {
        DOC_EACH (port, container->spec, "ports") {
            if (container->role != ROLE_INIT && doc_int(port, "hostPort"))
                doc_list_add(&ports, port);
        }
    }
    return ports;
}

static bool ports_clash(const Doc *a, const Doc *b)
{
    return doc_same(a, b, "hostPort") && doc_same(a, b, "protocol") &&
           (doc_same(a, b, "hostIP") || str_in(doc_str(a, "hostIP"), "", "0.0.0.0") ||
            str_in(doc_str(b, "hostIP"), "", "0.0.0.0"));
}

static Refusal check_ports(const Pod *pod)
{
    DocList wanted = host_ports(pod);
    for (Pod **other = node_pods(pod->node); wanted.len && *other; other++) {
        FOR_EACH (taken, holds_resources(*other) ? host_ports(*other) : (DocList){ 0 }) {
            FOR_EACH (port, wanted) {
                if (ports_clash(port, taken))
                    return (Refusal){
                        "NodePorts",
                        "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports"
                    };
            }
        }
    }
    return (Refusal){ 0 };
}

static Refusal check_sysctls(const Pod *pod)
{
    DOC_EACH_MEMBER (sysctl, pod_sysctls(pod), "") {
        const char *name = sysctl->key->text, *fault = NULL;
        bool network = str_starts(name, "net.");
        if (!str_among(name, safe_sysctls))
            fault = "not allowlisted";
        else if (doc_bool(pod->object, network ? "spec.hostNetwork" : "spec.hostIPC"))
            fault = network ? "not allowed with host net enabled" : "not allowed with host ipc enabled";
        if (fault)
            return (Refusal){ "SysctlForbidden", strf("forbidden sysctl: %s %s", str_quote(name), fault) };
    }
    return (Refusal){ 0 };
}

static bool asks_for_selinux(const Doc *context)
{
    return doc_len(context, "seLinuxOptions") &&
           !doc_is(context, "seLinuxOptions.type", "spc_t"); /* unconfined */
}

static Refusal check_security_context(const Doc *context)
{
    if (doc_has(context, "appArmorProfile") && !doc_is(context, "appArmorProfile.type", "Unconfined"))
        return (Refusal){ "AppArmor", "Cannot enforce AppArmor: this node does not support it" };
    /* Without SELinux in the kernel a label means nothing, and Kubernetes must run the pod all the same. */
    if (asks_for_selinux(context) && file_exists(AT_FDCWD, "/sys/fs/selinux/enforce"))
        return (Refusal){ "SELinux", "Cannot enforce seLinuxOptions: this node does not support SELinux" };
    return (Refusal){ 0 };
}

const char *security_context_fault(const Doc *context)
{
    return check_security_context(context).message;
}

/* A pod does not run with less protection than it asked for. */
static Refusal check_support(const Pod *pod)
{
    if (!doc_bool_or(pod->object, "spec.hostUsers", true))
        return (Refusal){ "UserNamespaces", "Cannot enforce hostUsers=false: this node does not support it" };
    if (doc_len(pod->object, "spec.resourceClaims"))
        return (Refusal){ "ResourceClaims",
                          "Cannot prepare resourceClaims: this node has no device drivers" };
    Refusal refusal = check_security_context(doc_get(pod->object, "spec.securityContext"));
    CONTAINER_EACH(container, pod)
    {
        if (!refusal.reason)
            refusal = check_security_context(doc_get(container->spec, "securityContext"));
    }
    return refusal;
}

static void warn_of_unenforced(const Pod *pod)
{
    StrList fields = { 0 };
    DOC_EACH_MEMBER (limit, pod_limits(pod->object), "") {
        const char *name = limit->key->text;
        if (str_eq(name, "ephemeral-storage") ||
            (str_in(name, "cpu", "memory") && !cgroup_can_limit(pod->node->cgroups)))
            str_list_add(&fields, strf("the %s limit", name));
    }
    DOC_EACH (volume, pod->object, "spec.volumes") {
        if (doc_has(volume, "emptyDir.sizeLimit") && !doc_is(volume, "emptyDir.medium", "Memory"))
            str_list_add(&fields, strf("the sizeLimit of volume %s", str_quote(doc_str(volume, "name"))));
    }
    bool labelled = asks_for_selinux(doc_get(pod->object, "spec.securityContext"));
    CONTAINER_EACH(container, pod)
    labelled |= asks_for_selinux(doc_get(container->spec, "securityContext"));
    if (labelled)
        str_list_add(&fields, "seLinuxOptions");
    if (fields.len)
        event_warning(pod->node->client, pod->object, "NotEnforced", "This node does not enforce %s",
                      str_join(fields, ", "));
}

static void admit(Pod *pod)
{
    static Refusal (*const checks[])(const Pod *) = { check_support, check_sysctls, check_placement,
                                                      check_resources, check_ports };
    Refusal refusal = { 0 };
    for (size_t i = 0; i < COUNT(checks) && !refusal.reason; i++)
        refusal = checks[i](pod);
    pod->start_time = clock_now();
    if (!refusal.reason) {
        warn_of_unenforced(pod);
        return;
    }
    event_warning(pod->node->client, pod->object, refusal.reason, "%s", refusal.message);
    pod_fail(pod, refusal.reason, str_cat("Pod was rejected: ", refusal.message));
    pod->rejected = true;
}

/* ---- Resizing ---- */

/* `object` with the resources that the pod has been granted. */
static const Doc *with_granted_resources(const Pod *pod, const Doc *object)
{
    STR_EACH (list, str_list_of(STRINGS("spec.initContainers", "spec.containers"))) {
        DOC_EACH (spec, object, list) {
            doc_take(&spec, pod_container(pod, doc_str(spec, "name"))->spec, "resources");
            doc_set_at(&object, list, spec_index, spec);
        }
    }
    return object;
}

static void defer_resize(Pod *pod, Shortage shortage)
{
    bool never = shortage.requested > shortage.capacity;
    const char *reason = never ? "Infeasible" : "Deferred";
    const char *message =
        never ? strf("Node didn't have enough capacity: %s, requested: %" PRId64 ", capacity: %" PRId64,
                     shortage.name, shortage.requested, shortage.capacity)
              : describe_shortage(shortage);
    if (!doc_is(pod->resize_pending, "reason", reason))
        event_warning(pod->node->client, pod->object, str_cat("Resize", reason), "%s", message);
    doc_assign(&pod->resize_pending,
               doc_build("{type:'PodResizePending', status:'True', reason:%s, message:%s}", reason, message));
}

void resizes_retry(Node *node)
{
    for (Pod **pod = node_pods(node); *pod; pod++) {
        if ((*pod)->resize_pending)
            pod_wake(*pod);
    }
}

/* ---- Taking up changes ---- */

static bool replaces_running_container(const Pod *pod)
{
    CONTAINER_EACH(container, pod)
    {
        const char *list = container->role == ROLE_MAIN ? "spec.containers" : "spec.initContainers";
        const Doc *wanted = doc_find(pod->latest, list, "name", container->name);
        if (wanted && container_is_running(container) && !doc_same(wanted, container->spec, "image"))
            return true;
    }
    return false;
}

/* Replacing a container brings a burst of status writes. Upstream's come with its next look at the runtime,
 * and a client that changes an image and then updates the pod relies on that pause to escape a conflict. */
static bool new_images_wait(Pod *pod)
{
    if (doc_same(pod->latest, pod->object, "spec") || !replaces_running_container(pod))
        return false;
    if (!pod->new_images_due)
        pod->new_images_due = clock_monotonic() + NEW_IMAGE_PAUSE;
    return clock_monotonic() < pod->new_images_due;
}

void pod_admit(Pod *pod)
{
    if (new_images_wait(pod)) {
        pod_wake_at(pod, pod->new_images_due);
        return;
    }
    pod->new_images_due = 0;

    const Doc *wanted = pod->latest, *granted = wanted;
    if (pod->start_time && !doc_same(wanted, pod->object, "spec"))
        granted = with_granted_resources(pod, wanted);
    bool resized = !doc_same(wanted, granted, "spec");
    Shortage shortage = resized ? find_shortage(pod, pod_requests(wanted)) : (Shortage){ 0 };
    pod_set_object(pod, shortage.name ? granted : wanted);

    if (shortage.name)
        defer_resize(pod, shortage);
    else
        doc_assign(&pod->resize_pending, NULL);
    if (resized && !shortage.name)
        resizes_retry(pod->node);
    if (!pod->start_time)
        admit(pod);
}
