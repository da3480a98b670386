/* The messages of Kubernetes and its tools that prove a cause. The first row that matches wins. A pattern is
 * compiled only once its keyword has been seen, and its named groups become the finding's variables. */
#include "why/causes.h"

#define MAX_MESSAGE (16 * KIB)

/* Quotes come escaped any number of times, doubled or lost. */
#define Q "[\\\\\"'`]*"
#define WORD "[\\w][\\w.:@-]*(?<![.:])"
#define NAME Q "(?<name>" WORD ")" Q
#define DETAIL ":? *(?<detail>.{0,300})"
#define PULL                                                                                   \
    "(?i)^(?=.*(?:pull|resolve reference|reading manifest|initializing source))(?:.*?image " Q \
    "(?<image>[\\w][\\w./:@-]*[./:][\\w]+))?.*?"
#define VOLUME "(?:.*?volume " Q "(?<volume>" WORD "))?"

typedef struct {
    const char *keyword, *cause, *pattern;
    const char *variables; /* a template for doc_build(), or NULL */
} Signature;

static const Signature signatures[] = {
    /* A probe's output can say anything, so these come first. */
    { "failed liveness probe", "liveness-probe-kills",
      "(?:ontainer " Q "(?<container>" WORD ")" Q " )?failed liveness probe" },
    { "failed startup probe", "startup-probe-kills",
      "(?:ontainer " Q "(?<container>" WORD ")" Q " )?failed startup probe" },
    { "is unhealthy, it will be killed", "liveness-probe-kills", "" },
    { "Readiness probe", "readiness-probe-fails", "Readiness probe (?:failed|errored)" DETAIL },
    { " probe ", "probe-failed", "(?:Liveness|Startup) probe (?:failed|errored)" },
    { "readiness gate", "readiness-gate-unmet",
      "(?:condition|status) of pod readiness gate " Q "(?<gate>[\\w./-]+)" },
    { "ReadinessGatesNotReady", "readiness-gate-unmet", "" },

    { "database space exceeded", "etcd-out-of-space", "" },
    { "NOSPACE", "etcd-out-of-space", "(?i)alarm\\W{0,6}(?:type\\W+)?NOSPACE" },
    { "certificate has expired", "certificate-expired",
      "(?:x509|SSL|verify|tls)\\b.*certificate has expired(?:.* is after (?<expiry>[\\w:+-]+))?" },
    { "ertificate expired on", "certificate-expired", "ertificate expired on (?<expiry>[^\"]{5,29})" },
    { "tls: expired certificate", "certificate-expired", "" },
    { "<invalid>", "certificate-expired", "(?<expiry>\\w{3} \\d\\d, \\d{4} \\d\\d:\\d\\d UTC) +<invalid>" },
    { "plugin/loop", "dns-forwarding-loop", "plugin/loop: (?:Loop|Seen|Forwarding loop)" },

    { "ubelet stopped posting node status", "node-unreachable", "" },
    { "ubelet never posted node status", "node-unreachable", "" },
    { "IP", "pod-ip-exhausted",
      "no IP addresses available|failed to assign an IP address to container|no (?:more )?(?:free|available) IP|No more IPs available|InsufficientFreeAddressesInSubnet" },
    { "allocate", "pod-ip-exhausted",
      "(?i)(?:sandbox|ipam|cni).*allocate.*(?:range is full|no available addresses|could not allocate IP|exhausted)" },
    { "NetworkPluginNotReady", "cni-not-ready", "" },
    { "cni ", "cni-not-ready",
      "cni plugin not initialized|cni config uninitialized|Unable to update cni config.*[Nn]o (?:valid )?networks found" },
    { "node was low on resource", "node-pressure", "low on resource: \\[?(?<resource>[\\w-]+)" },
    { "had condition", "node-pressure", "node had conditions?: \\[(?<resource>Disk|Memory|PID)Pressure" },
    { "ttempting to reclaim", "node-pressure",
      "ttempting to reclaim\\W+(?:resourceName=)?" Q "(?<resource>[\\w-]+)" },

    { "may not be set for init containers", "native-sidecar-unsupported",
      "(?:(?<kind>[A-Z]\\w+)[\\w.]* " NAME
      " is invalid.*)?(?:Probe|lifecycle): Forbidden: may not be set for init containers(?<aware> without restartPolicy)?" },
    { "must not be set for init containers", "native-sidecar-unsupported",
      "(?:(?<kind>[A-Z]\\w+)[\\w.]* " NAME " is invalid.*)?must not be set for init containers" },
    { "no matches for kind", "api-kind-not-served",
      "no matches for kind " NAME "(?: in (?:version|group) " Q "(?<version>[\\w./-]+))?" },
    { "have a resource type", "api-kind-not-served", "server doesn.t have a resource type " NAME },
    { "denied", "admission-denied", "admission webhook " NAME " denied the request" DETAIL },
    { "denied request", "admission-denied", "ValidatingAdmissionPolicy " NAME ".*? denied request" DETAIL,
      "{kind:'ValidatingAdmissionPolicy'}" },
    { "failed calling", "webhook-unreachable",
      "failed calling (?:admission )?webhook " NAME
      "(?:.*?https://(?<service>[\\w-]+)\\.(?<serviceNamespace>[\\w-]+)\\.svc)?" },
    { "conversion webhook for", "webhook-unreachable",
      "conversion webhook for .*? failed: Post " Q
      "https://(?<name>(?<service>[\\w-]+))\\.(?<serviceNamespace>[\\w-]+)" },
    { "would violate PodSecurity", "pod-security-warning", "" },
    { "violates PodSecurity", "pod-security-denied",
      "(?:pods " Q "(?<refusedPod>" WORD ")" Q " is forbidden: )?violates PodSecurity " Q
      "(?<level>\\w+)[\\w:.]*" Q DETAIL },
    { " quota: ", "quota-exceeded", "(?:exceeded|failed) quota: " NAME "[,:]?" DETAIL },
    { "not found", "missing-service-account",
      "(?:service account (?<namespace>[\\w-]+)/.*?)?serviceaccounts? " NAME " not found" },
    { " cannot ", "rbac-denied",
      "User " Q "(?:system:serviceaccount:(?<namespace>[\\w-]+):(?<account>" WORD
      ")|(?<name>[^\\s\"'\\\\]+(?: [^\\s\"'\\\\]+){0,3}?))" Q
      " cannot (?<verb>\\w+) (?:(?<path>path )|resource )?" Q "(?<resource>[\\w./*-]+)" Q
      "(?: in API group " Q "(?<group>[\\w.-]*)" Q ")?(?: in (?:the namespace|project) " Q
      "(?<scope>[\\w-]+))?" },
    { "is invalid", "invalid-spec",
      "(?<kind>[A-Z]\\w+)[\\w.]* [\\\\\"']+(?<name>[^\"'\\\\]+)" Q " is invalid:" DETAIL },
    { "disruption budget", "pdb-blocks-eviction",
      "(?:when evicting pods?[/ ]" Q "(?:[\\w-]+/)?(?<name>" WORD ")" Q "(?: -n " Q
      "(?<namespace>[\\w-]+))?.*)?Cannot evict pod as it would violate" },
    { "unable to retrieve the complete list of server APIs", "apiservice-unavailable",
      "server APIs(?:: (?<group>[\\w.-]+)/(?<version>v\\w+): (?!.*(?:connection refused|no matches)))" },
    { "currently unable to handle the request", "apiservice-unavailable",
      "(?:resource list for|GroupVersion=|APIs: )\\W*(?<group>[\\w.-]+)/(?<version>v\\w+)" },
    { "stale GroupVersion discovery", "apiservice-unavailable",
      "(?<group>[\\w.-]+)/(?<version>v\\w+): stale" },

    { "exec format error", "wrong-architecture", "" },
    { "Exec format error", "wrong-architecture", "" },
    { "manifest", "wrong-architecture",
      PULL
      "(?:no match for platform in manifest|no matching manifest for|no image found in manifest list for)",
      "{pulling:true}" },
    { "runAsNonRoot and image", "run-as-non-root-violation", "" },
    { "runAsUser breaks non-root policy", "run-as-non-root-violation", "" },
    { "exec", "command-not-found",
      "(?:container (?:process|init|create)|OCI runtime (?:create|start)|failed to create|runc ).*?(?:exec: " Q
      "(?<command>[^\"\\\\]+)" Q
      ": )(?:stat .*?: )?(?:executable file not found|no such file or directory|permission denied)" },
    { "executable file", "command-not-found",
      "(?:^|Error: .*|failed.*container.*|container .*)executable file " Q "(?<command>[^\\s`]+)?" Q
      " ?not found in \\$PATH" },
    { "no such file or directory", "command-not-found",
      "exec user process caused|^exec (?<command>/\\S+): no such file" },
    { "ErrImageNeverPull", "image-not-found", "" },
    { "is not present with pull policy of Never", "image-not-found", "image " Q "(?<image>[^\"\\\\ ]+)" },
    { "ull", "image-pull-rate-limited",
      PULL "(?:toomanyrequests|429 Too Many|status(?: code)?:? 429|pull rate limit)" },
    { "ull", "image-pull-unauthorized",
      PULL
      "(?:40[13] (?:Unauthorized|Forbidden)|status(?: code)?:? 40[13]|no basic auth credentials|\\bunauthorized:|pull access denied|denied: |authentication required|authorization failed|insufficient_scope)" },
    { "ull", "registry-unreachable",
      PULL
      "(?:dial tcp|i/o timeout|no such host|TLS handshake|x509: |tls: |Client\\.Timeout|request canceled|server gave HTTP response|connection (?:refused|reset)|network is unreachable|server misbehaving|context deadline exceeded|proxyconnect|Could not resolve|Couldn.t connect)(?<!^)" },
    { "ull", "image-not-found",
      PULL
      "(?:code = NotFound|: not found|manifest unknown|name unknown|manifest for \\S+ not found|(?:image|tag|repository) \\S+ (?:was )?not found|404 Not Found)" },

    { "find key", "missing-config-key",
      "ouldn.t find key (?<key>\\S+) in (?<kind>Secret|ConfigMap) (?:(?<namespace>[\\w-]+)/)?(?<name>" WORD
      ")" },
    { "references non-existent", "missing-config-key",
      VOLUME ".*references non-existent config key(?:: (?<key>[\\w.-]+))?", "{kind:'ConfigMap'}" },
    { "references non-existent", "missing-config-key",
      VOLUME ".*references non-existent secret key(?:: (?<key>[\\w.-]+))?", "{kind:'Secret'}" },
    { "not found", "missing-configmap",
      "(?i)^(?!.*optional).*?configmaps? [\\\\\"']+(?<name>" WORD ")" Q " not found" },
    { "not found", "missing-secret",
      "(?i)^(?!.*(?:optional|pull secret)).*?secrets? [\\\\\"']+(?<name>" WORD ")" Q " not found" },
    { "Multi-Attach error", "volume-multi-attach", "Multi-Attach error" VOLUME },
    { "not found", "pvc-unbound",
      "storageclass(?:es)?(?:\\.storage\\.k8s\\.io)? " Q
      "\\S+ not found|persistentvolumeclaims? [\\\\\"']+(?<name>" WORD ")" Q " not found" },
    { "to provision volume with StorageClass", "volume-provisioning-failed",
      "with StorageClass " Q "(?<class>" WORD ")" Q DETAIL },
    { "no persistent volumes available for this claim", "pvc-unbound", "" },
    { "aiting for a volume to be created", "pvc-unbound", "", "{weak:true}" },
    { "no volume plugin matched", "pvc-unbound", "" },
    { "has unbound", "pvc-unbound", "pod has unbound (?:immediate )?PersistentVolumeClaims", "{weak:true}" },
    { "PersistentVolumeClaim is not bound", "pvc-unbound", "is not bound: " NAME },
    { "waiting for first consumer", "waits-for-consumer", "" },
    { "failed for volume", "volume-mount-failed",
      "(?:Mount|Attach|Map)Volume\\.\\w+ failed for volume " Q "(?<volume>" WORD ")" Q
      "(?!.{0,160}(?:timed out waiting for the condition|not registered$|failed to sync \\w+ cache)) ?(?:\\(UniqueName.*?\\) *: )?" DETAIL },

    { "load balancer", "load-balancer-pending",
      "(?i)(?:failed to ensure|error (?:syncing|creating)) load balancer(?: \\(will retry\\))?(?:: failed to ensure load balancer)?(?: for service (?<namespace>[\\w-]+)/(?<name>" WORD
      "))?" DETAIL },
    { "Failed to allocate IP for", "load-balancer-pending",
      "IP for " Q "(?<namespace>[\\w-]+)/" NAME DETAIL },
    { "has finalizers remaining", "stuck-finalizer", "finalizers remaining: (?<finalizers>[^\\s\"]+)" },
    { "ermission denied", "volume-permission-denied", "/" },
    { "is not writable", "volume-permission-denied", "/" },
    { "Operation not permitted", "volume-permission-denied", "(?:chown|chmod|permissions).*/" },
    { "AccessDeniedException", "volume-permission-denied", "/" },
    { "Permission Denied", "volume-permission-denied", "/" },
    { "the object has been modified", "update-conflict", "" },
    { "LimitRanger plugin set", "limit-ranger", "" },
    { "due to client-side throttling", "client-throttling", "" },
};

static GRegex *compiled(GRegex **slot, const char *pattern)
{
    if (!*slot)
        *slot = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DUPNAMES | G_REGEX_DOTALL, 0, NULL);
    g_assert(*slot != NULL);
    return *slot;
}

const Doc *match_groups(GRegex **slot, const char *pattern, const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    if (*pattern && !g_regex_match(compiled(slot, pattern), text, 0, &match))
        return NULL;
    const Doc *groups = &doc_empty_object;
    for (const char *at = pattern; (at = strstr(at, "(?<")); at++) {
        const char *name = str_copy_n(at + 3, strcspn(at + 3, ">"));
        g_autofree char *value = g_ascii_isalpha(*name) ? g_match_info_fetch_named(match, name) : NULL;
        if (!str_empty(value))
            doc_set_str(&groups, name, scratch_defer(g_free, g_utf8_make_valid(value, -1)));
    }
    return groups;
}

const Doc *signature_match(const char *text)
{
    static GRegex *regexes[COUNT(signatures)];
    if (strnlen(text, MAX_MESSAGE) == MAX_MESSAGE)
        text = str_copy_n(text, MAX_MESSAGE);
    const Doc *clue = scheduling_match(text);
    for (size_t i = 0; !clue && i < COUNT(signatures); i++) {
        if (!strstr(text, signatures[i].keyword) ||
            !(clue = match_groups(&regexes[i], signatures[i].pattern, text)))
            continue;
        doc_set_str(&clue, "cause", signatures[i].cause);
        if (signatures[i].variables)
            doc_overlay(&clue, "", doc_build(signatures[i].variables, NULL));
    }
    return clue;
}

bool text_names_pod(const char *text, const char **ret_ns, const char **ret_name)
{
    static GRegex *regex;
    const Doc *groups = match_groups(
        &regex,
        "(?<name>[a-z0-9][a-z0-9.-]*)_(?<ns>[a-z0-9-]+)\\([0-9a-f-]{8,}\\)|(?:\\bpod" Q "[=: ] ?|assigned )" Q
        "(?<ns>[a-z0-9-]+)" Q "/" Q "(?<name>" WORD ")|"
        "Successfully assigned (?<name>" WORD ") to|\\b[Pp]od(?:/| [\\\\\"']+)(?<name>[a-z0-9][a-z0-9.-]*)",
        text);
    *ret_ns = doc_str(groups, "ns");
    *ret_name = doc_str(groups, "name");
    return groups != NULL;
}

bool text_reports_success(const char *text)
{
    static GRegex *regex;
    STR_EACH (word, str_list_of(STRINGS("created", "configured", "applied", "evicted", "drained", "deployed",
                                        "rolled out", "condition met", "upgraded")))
        if (strstr(text, word))
            return match_groups(
                       &regex,
                       "\\b[a-z][a-z0-9.]*/[\\w.:-]+ (?:created|configured|serverside-applied|evicted|drained|condition met)\\b|"
                       "STATUS: deployed|\" successfully rolled out|has been upgraded",
                       text) != NULL;
    return false;
}

bool text_sounds_fatal(const char *text)
{
    STR_EACH (word, str_list_of(STRINGS("rror", "ERROR", "atal", "FATAL", "panic", "xception", "Traceback",
                                        "emerg", "CRITICAL", "failed", "Failed", "not found")))
        if (strstr(text, word))
            return true;
    return strchr("EF", text[0]) && text[0] && strspn(text + 1, "0123456789") == 4;
}
