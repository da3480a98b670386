#include "why/causes.h"

#define POD "[-n {podNamespace} ]"
#define NS "[-n {namespace} ]"
#define CONTAINER "[ in container {container}]"
#define PREVIOUS_LOG "kubectl " POD "logs --previous {pod}[ -c {container}]"
#define NODE_USE \
    "kubectl describe nodes  # compare \"Allocated resources\" with the pod's requests; lower those, or add a node"

static const Cause causes[] = {
    /* The control plane and the nodes */
    { "etcd-out-of-space", STAGE_REQUEST, 99, "",
      "etcd has reached its size quota, so the cluster takes no writes.",
      "etcdctl compact REVISION && etcdctl defrag --cluster && etcdctl alarm disarm" },
    { "certificate-expired", STAGE_REQUEST, 95, "",
      "A TLS certificate has expired[ (at {expiry})], or a clock is wrong.",
      "Renew the certificate; on a kubeadm control plane: kubeadm certs renew all" },
    { "node-unreachable", STAGE_OBJECT, 92, "Node",
      "The kubelet[ of {name}] has stopped reporting: the machine is down, cut off, or the kubelet is not running.",
      "On the node: systemctl status kubelet; journalctl -u kubelet", "NodeReady" },
    { "cni-not-ready", STAGE_OBJECT, 91, "Node",
      "No network plugin is set up on the node[ {name}], so it cannot run pods.",
      "Install a network plugin, or see why its pod on this node is not running: kubectl get pods -A -o wide[ --field-selector spec.nodeName={name}]",
      "NodeReady" },
    { "node-pressure", STAGE_OBJECT, 90, "Node",
      "The node[ {name}] is short of {resource}, so it refuses and evicts pods.",
      "Free {resource} on the node; kubectl describe node[ {name}] shows when the pressure ends",
      "NodeHasNoDiskPressure" },
    { "pod-ip-exhausted", STAGE_MOUNTING, 88, "Node", "The node[ {name}] has no pod address left to give.",
      "Run fewer pods on it, widen its pod range, or clear leaked leases (host-local keeps them in /var/lib/cni/networks)" },
    { "dns-forwarding-loop", STAGE_RUNNING, 87, NULL,
      "CoreDNS forwards queries to itself, mostly because the node's resolv.conf names a loopback resolver.",
      "Point the kubelet's resolvConf at the real one, such as /run/systemd/resolve/resolv.conf" },

    /* Refused requests */
    { "native-sidecar-unsupported", STAGE_REQUEST, 82, NULL,
      "An init container has a probe or a hook, which only a sidecar may: {reason}", "{advice}" },
    { "api-kind-not-served", STAGE_REQUEST, 80, "CustomResourceDefinition",
      "The cluster does not serve {name}[ in {version}]: its definition is not installed, or that version was removed.",
      "kubectl api-resources | grep -i {name}  # install the definition first, or use the version shown" },
    { "missing-service-account", STAGE_REQUEST, 79, "ServiceAccount",
      "The ServiceAccount {name} does not exist, so no pod that names it can be created.",
      "kubectl " NS "create serviceaccount {name}", "SuccessfulCreate" },
    { "pod-security-denied", STAGE_REQUEST, 78, NULL,
      "The namespace enforces the Pod Security level {level}, which the pod breaks[: {detail}]",
      "Change the pod to comply, or: kubectl label namespace [{namespace} ]pod-security.kubernetes.io/enforce=privileged --overwrite",
      "SuccessfulCreate" },
    { "quota-exceeded", STAGE_REQUEST, 78, "ResourceQuota",
      "The ResourceQuota {name} refuses the object[: {detail}]",
      "kubectl " NS "describe resourcequota {name}  # raise it, or set or lower the requests and limits",
      "SuccessfulCreate" },
    { "admission-denied", STAGE_REQUEST, 77, "Webhook",
      "{name} examined the request and refused it[: {detail}]",
      "Change the object as its message asks, or change the policy", "SuccessfulCreate" },
    { "rbac-denied", STAGE_REQUEST, 76, "User",
      "{name} may not {verb} {resource}[ in the API group {group}][ in the namespace {scope}].", "{advice}" },
    { "invalid-spec", STAGE_REQUEST, 45, NULL, "The API server finds {name} invalid[: {detail}]", "{advice}",
      "SuccessfulCreate" },
    { "webhook-unreachable", STAGE_REQUEST, 42, "Webhook",
      "The API server cannot call the webhook {name}, so it refuses what that would review.",
      "kubectl [-n {serviceNamespace} ]get pods,endpoints  # its pods must be ready; if it is uninstalled, delete its webhook configuration",
      "SuccessfulCreate" },
    { "apiservice-unavailable", STAGE_REQUEST, 41, "APIService",
      "The aggregated API[ {name}] does not answer, which breaks discovery and the deletion of namespaces.",
      "kubectl describe apiservice[ {name}]  # repair the pods behind it, or delete it" },
    { "pdb-blocks-eviction", STAGE_REQUEST, 30, "Pod",
      "A PodDisruptionBudget allows no disruption, so the pod cannot be evicted.",
      "kubectl " NS "get poddisruptionbudgets  # add a replica, or relax the budget" },

    /* Storage and references */
    { "volume-provisioning-failed", STAGE_OBJECT, 75, "PersistentVolumeClaim",
      "The provisioner[ of the StorageClass {class}] tried to make a volume, and failed[: {detail}]",
      "kubectl describe storageclass[ {class}]  # then read its provisioner's log", "ProvisioningSucceeded" },
    { "missing-config-key", STAGE_CREATING, 74, "Secret",
      "The {kind}[ {name}] has no key {key}, which the pod needs.",
      "kubectl " NS "describe {kind}[ {name}]  # add the key, or correct the reference" },
    { "missing-configmap", STAGE_CREATING, 73, "ConfigMap",
      "The ConfigMap {name} does not exist, and is not optional.",
      "kubectl " NS "create configmap {name} ...  # or correct the reference" },
    { "missing-secret", STAGE_CREATING, 73, "Secret",
      "The Secret {name} does not exist, and is not optional.",
      "kubectl " NS "create secret generic {name} ...  # or correct the reference" },
    { "volume-multi-attach", STAGE_MOUNTING, 70, NULL,
      "The volume[ {volume}] is still attached to another node, and allows only one.",
      "Stop the pod that holds it; a Deployment with such a volume needs strategy Recreate",
      "SuccessfulAttachVolume" },
    { "volume-mount-failed", STAGE_MOUNTING, 68, NULL,
      "The volume[ {volume}] cannot be attached or mounted[: {detail}]",
      "Repair what the message names, on the node or in the storage driver" },
    { "pvc-unbound", STAGE_OBJECT, 58, "PersistentVolumeClaim",
      "The claim[ {name}] has no volume: none matches it, and no provisioner makes one.",
      "kubectl get storageclass  # name one that exists and has a running provisioner, or create a matching volume",
      "ProvisioningSucceeded" },

    /* Scheduling */
    { "insufficient-cpu", STAGE_SCHEDULING, 64, NULL,
      "No node that the pod could use has enough CPU left unrequested.", NODE_USE },
    { "insufficient-memory", STAGE_SCHEDULING, 64, NULL,
      "No node that the pod could use has enough memory left unrequested.", NODE_USE },
    { "insufficient-resource", STAGE_SCHEDULING, 64, NULL,
      "No node that the pod could use has room: {detail}.", NODE_USE },
    { "host-port-conflict", STAGE_SCHEDULING, 64, NULL,
      "A host port that the pod asks for is taken on each node that it could use.",
      "Remove the hostPort, or stop the pod that has it" },
    { "volume-node-conflict", STAGE_SCHEDULING, 64, NULL,
      "The pod's volume can be used only on nodes that the pod cannot run on.",
      "kubectl describe pv  # see its node affinity; a class with volumeBindingMode WaitForFirstConsumer avoids this" },
    { "pod-affinity-unsatisfiable", STAGE_SCHEDULING, 64, NULL,
      "No node satisfies the pod's affinity, anti-affinity or topology spread.",
      "Add a node, run fewer replicas, or make the rule a preference" },
    { "node-selector-mismatch", STAGE_SCHEDULING, 64, NULL,
      "No node has the labels that the pod selects[ ({selector})].",
      "kubectl get nodes --show-labels  # label a node, or correct the selector" },
    { "untolerated-taint", STAGE_SCHEDULING, 63, NULL,
      "Every node has a taint[ ({taint})] that the pod does not tolerate.",
      "Add a toleration to the pod[, or: kubectl taint nodes --all {taint}-]" },
    { "node-cordoned", STAGE_SCHEDULING, 62, NULL, "Every node that the pod could use is cordoned.",
      "kubectl uncordon NODE" },

    /* Images and containers */
    { "wrong-architecture", STAGE_RUNNING, 72, NULL,
      "The image[ {image}] is not built for the node's processor.",
      "Use an image for the node's architecture: docker buildx build --platform linux/amd64,linux/arm64" },
    { "image-pull-rate-limited", STAGE_PULLING, 67, NULL,
      "The registry refuses the pull[ of {image}] because of its rate limit.",
      "Pull with credentials (imagePullSecrets), or through a mirror" },
    { "image-pull-unauthorized", STAGE_PULLING, 66, NULL,
      "The registry refuses access[ to {image}]: credentials are missing or wrong, or there is no such repository.",
      "kubectl " POD "create secret docker-registry NAME ...  # and name it in the pod's imagePullSecrets" },
    { "image-not-found", STAGE_PULLING, 66, NULL,
      "The image[ {image}] does not exist where it is looked for.",
      "Correct the name or the tag, or push or load the image" },
    { "registry-unreachable", STAGE_PULLING, 65, NULL,
      "The node gets no answer from the registry[ of {image}].",
      "Check the node's DNS, route, proxy and trusted CAs for that registry" },
    { "run-as-non-root-violation", STAGE_CREATING, 66, NULL,
      "The pod demands runAsNonRoot, and the image's user is root or not a number.",
      "Set securityContext.runAsUser to a number other than 0" },
    { "command-not-found", STAGE_RUNNING, 66, NULL, "The command[ {command}] cannot be run from the image.",
      "Correct the container's command, or use an image that has it" },
    { "volume-permission-denied", STAGE_RUNNING, 61, NULL,
      "The container's user may not use the volume mounted at {mount}.",
      "Set securityContext.fsGroup, or give the directory to the container's user" },
    { "oom-killed", STAGE_RUNNING, 60, NULL,
      "The kernel killed the process" CONTAINER " for want of memory[; its limit is {limit}].",
      "Raise resources.limits.memory, or make it use less" },
    { "startup-probe-kills", STAGE_RUNNING, 52, NULL,
      "The kubelet restarts the container[ {container}] because its startup probe does not pass in time.",
      "Check the probe's port and path, or raise its failureThreshold" },
    { "liveness-probe-kills", STAGE_RUNNING, 51, NULL,
      "The kubelet restarts the container[ {container}] because its liveness probe fails.",
      "Check the probe's port and path; if the program starts slowly, add a startupProbe" },
    { "app-exits-zero", STAGE_RUNNING, 38, NULL,
      "The program" CONTAINER " ends at once with status 0, and the pod's policy is to restart it.",
      "Keep the program in the foreground, or run it as a Job" },
    { "app-exits-with-error", STAGE_RUNNING, 36, NULL,
      "The program" CONTAINER " ends by itself[ with status {exitCode}][, {runTime} after it starts].",
      PREVIOUS_LOG },
    { "readiness-probe-fails", STAGE_RUNNING, 34, NULL,
      "The container runs, but its readiness probe keeps failing[: {detail}]",
      "kubectl " POD "logs {pod}  # and check the probe's port and path" },
    { "readiness-gate-unmet", STAGE_RUNNING, 33, NULL,
      "The containers are ready, but a readiness gate[ ({gate})] is not set to True.",
      "Check the controller that sets that condition, often a load balancer's" },

    /* Services and deletion */
    { "service-selector-mismatch", STAGE_OBJECT, 44, "Service",
      "The Service selects {selector}, which no pod has, so it has no endpoints.",
      "kubectl " NS "get pods --show-labels  # make the selector and the labels agree" },
    { "load-balancer-pending", STAGE_OBJECT, 28, "Service",
      "No load balancer has given the Service an address[: {detail}]",
      "kubectl " NS
      "describe service[ {name}]  # without a cloud provider, install one such as MetalLB, or use a NodePort",
      "EnsuredLoadBalancer" },
    { "stuck-finalizer", STAGE_OBJECT, 26, NULL,
      "It cannot be deleted until a controller removes its finalizers[ ({finalizers})], and none does.",
      "Bring back the controller that owns them. To skip its clean-up: kubectl " NS
      "patch {kind} {name} --type merge -p '{\"metadata\":{\"finalizers\":null}}'" },
    { "cause-not-shown", STAGE_OBJECT, 0, NULL,
      "It is not well[ ({state})], and the input does not show why.",
      "kubectl " NS "describe {kind}[ {name}]" },

    /* What alarms people, and should not */
    { "update-conflict", STAGE_HARMLESS, 0, NULL,
      "\"The object has been modified\" means that two writers met; the loser tries again." },
    { "waits-for-consumer", STAGE_HARMLESS, 0, NULL,
      "The claim is Pending by design: its class makes a volume only once a pod uses it." },
    { "limit-ranger", STAGE_HARMLESS, 0, NULL,
      "The LimitRanger annotation only records that the namespace's default requests and limits were filled in." },
    { "pod-security-warning", STAGE_HARMLESS, 0, NULL,
      "\"Would violate PodSecurity\" is a warning; the object was accepted." },
    { "client-throttling", STAGE_HARMLESS, 0, NULL,
      "Client-side throttling is the client pacing itself, not a fault of the cluster." },
    { "probe-failed", STAGE_HARMLESS, 0, NULL,
      "A probe has failed, but not often enough in a row for a restart." },
};

const Cause *cause_find(const char *id)
{
    for (const Cause *cause = causes; *id && cause < causes + COUNT(causes); cause++)
        if (str_eq(cause->id, id))
            return cause;
    return NULL;
}

bool cause_is_of_pods(const Cause *cause)
{
    return cause->stage >= STAGE_SCHEDULING && cause->stage <= STAGE_RUNNING && !cause->kind;
}

static const char *shell_word(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!g_ascii_isalnum(*c) && !strchr("_./:@=,-", *c))
            return scratch_defer(g_free, g_shell_quote(text));
    return text;
}

const char *cause_text(const char *template, const Doc *variables, bool command)
{
    GString *out = scratch_buffer();
    size_t part = 0;
    bool whole = true;
    for (const char *at = template; at && *at; at++) {
        if (*at == '[') {
            part = out->len;
            whole = true;
        } else if (*at == ']') {
            g_string_truncate(out, whole ? out->len : part);
        } else if (*at == '{' && g_ascii_islower(at[1])) {
            const char *name = str_copy_n(at + 1, strcspn(at + 1, "}")), *value = doc_str(variables, name);
            whole &= *value != '\0';
            /* Advice is a text of ours, whose own values have been quoted. */
            g_string_append(out, command && !str_eq(name, "advice") ? shell_word(value) : value);
            at += strlen(name) + 1;
        } else {
            g_string_append_c(out, *at);
        }
    }
    return out->str;
}
