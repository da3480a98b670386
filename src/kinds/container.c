/* The rules for a pod's containers. */
#include "kinds/pod.h"

#include "object/pod.h"

#define PROBES STRINGS("livenessProbe", "readinessProbe", "startupProbe")

static void check_ports(const Field *container)
{
    Seen names = { 0 };
    FIELD_EACH (port, container, "ports") {
        if (doc_has(port->value, "name") && check_name(port, "name", name_faults_port))
            check_unique(port, "name", &names);
        if (doc_int(port->value, "containerPort"))
            check_port_number(port, "containerPort");
        else
            fault_required(port, "containerPort", NULL);
        if (doc_has(port->value, "hostPort"))
            check_port_number(port, "hostPort");
        check_protocol(port);
    }
}

static void check_host_ports(const Field *container, Seen *taken)
{
    FIELD_EACH (port, container, "ports") {
        if (!doc_has(port->value, "hostPort"))
            continue;
        const char *key = strf("%s/%s/%" PRId64, doc_str(port->value, "protocol"),
                               doc_str(port->value, "hostIP"), doc_int(port->value, "hostPort"));
        if (!seen_add(taken, key))
            fault(port, "hostPort", FAULT_DUPLICATE, doc_of_str(key), NULL);
    }
}

static void check_environment(const Field *container)
{
    Seen names = { 0 };
    FIELD_EACH (variable, container, "env") {
        const char *name = doc_str(variable->value, "name"), *value = doc_str(variable->value, "value");
        check_env_var(variable);
        if (seen_add(&names, name))
            continue;
        const char *reference = str_cat("$(", name, ")");
        if (!strstr(value, reference) || str_eq(value, reference))
            warn_at(variable, "", "hides previous definition of %s, which may be dropped when using apply",
                    str_quote(name));
    }
    check_each(container, "envFrom", check_env_from);
}

/* The names and paths of a container's mounts, or of its devices. */
typedef struct {
    const char *list;
    Seen names, paths;
} Attachments;

static Attachments attachments_of(const Field *container, const char *list, const char *path)
{
    Attachments attachments = { list };
    DOC_EACH (item, container->value, list) {
        seen_add(&attachments.names, doc_str(item, "name"));
        seen_add(&attachments.paths, doc_str(item, path));
    }
    return attachments;
}

static void check_attachment(const PodCheck *check, const Field *item, const char *path, Seen *paths,
                             const Attachments *others)
{
    const char *name = doc_str(item->value, "name");
    check_required(item, "name");
    if (!seen_has(&check->volumes, name))
        fault(item, "name", FAULT_NOT_FOUND, doc_of_str(name), NULL);
    check_required(item, path);
    if (!seen_add(paths, doc_str(item->value, path)))
        fault_invalid(item, path, "must be unique");
    if (seen_has(&others->names, name))
        fault_invalid(item, "name", "must not already exist in %s", others->list);
    if (seen_has(&others->paths, doc_str(item->value, path)))
        fault_invalid(item, path, "must not already exist as a path in %s", others->list);
}

static void check_mount_options(const Field *container, const Field *mount)
{
    /* These are reported at the list, without an index. */
    const Field *options = field_as(mount->parent, "", mount->value);
    const char *propagation = doc_str(mount->value, "mountPropagation");
    check_optional_name(options, "subPath", path_faults_descending);
    check_optional_name(options, "subPathExpr", path_faults_descending);
    if (doc_has(mount->value, "subPath") && doc_has(mount->value, "subPathExpr"))
        fault_invalid(mount, "subPathExpr", "subPathExpr and subPath are mutually exclusive");
    check_optional_enum(options, "mountPropagation", STRINGS("Bidirectional", "HostToContainer", "None"));
    if (str_eq(propagation, "Bidirectional") && !doc_bool(container->value, "securityContext.privileged"))
        fault_forbidden(options, "mountPropagation",
                        "Bidirectional mount propagation is available only to privileged containers");
    check_optional_enum(options, "recursiveReadOnly", STRINGS("Disabled", "Enabled", "IfPossible"));
    if (!str_in(doc_str(mount->value, "recursiveReadOnly"), "Enabled", "IfPossible"))
        return;
    if (!doc_bool(mount->value, "readOnly"))
        fault_forbidden(options, "recursiveReadOnly", "may only be specified when readOnly is true");
    if (doc_has(mount->value, "mountPropagation") && !str_eq(propagation, "None"))
        fault_forbidden(options, "recursiveReadOnly",
                        "may only be specified when mountPropagation is None or not specified");
}

static void check_mounts(const PodCheck *check, const Field *container)
{
    Attachments devices = attachments_of(container, "volumeDevices", "devicePath");
    Seen paths = { 0 };
    FIELD_EACH (mount, container, "volumeMounts") {
        check_attachment(check, mount, "mountPath", &paths, &devices);
        check_mount_options(container, mount);
    }
}

static void check_devices(const PodCheck *check, const Field *container)
{
    Attachments mounts = attachments_of(container, "volumeMounts", "mountPath");
    Seen names = { 0 }, paths = { 0 };
    FIELD_EACH (device, container, "volumeDevices") {
        const char *name = doc_str(device->value, "name");
        check_attachment(check, device, "devicePath", &paths, &mounts);
        if (*name && !seen_add(&names, name))
            fault_invalid(device, "name", "must be unique");
        if (seen_has(&check->volumes, name) && !seen_has(&check->block_volumes, name))
            fault_invalid(
                device, "name",
                "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode");
        if (!name_is(path_faults_backstep, doc_str(device->value, "devicePath")))
            fault_invalid(device, "devicePath", "can not contain backsteps ('..')");
    }
    if (!doc_bool_or(check->spec->value, "hostUsers", true))
        check_absent(container, "volumeDevices", "when `hostUsers` is false");
}

void check_claims(const PodCheck *check, const Field *container)
{
    Seen wholes = { 0 }, parts = { 0 }, names = { 0 };
    FIELD_EACH (claim, container, "resources.claims") {
        const char *name = doc_str(claim->value, "name"), *request = doc_str(claim->value, "request");
        if (!*name) {
            fault_required(claim, "", NULL);
            continue;
        }
        check_optional_name(claim, "request", name_faults_dns_label);
        bool repeated = !seen_add(&names, name);
        if (seen_has(&wholes, name) || (repeated && !*request))
            fault(claim, "", FAULT_DUPLICATE, doc_of_str(name), NULL);
        else if (!seen_add(*request ? &parts : &wholes, *request ? str_cat(name, "/", request) : name))
            fault(claim, "", FAULT_DUPLICATE, doc_of_str(str_cat(name, "/", request)), NULL);
        if (seen_has(&check->claims, name))
            continue;
        StrList known = { 0 };
        DOC_EACH (declared, check->spec->value, "resourceClaims")
            if (doc_len(declared, "name") && known.len < 100)
                str_list_add(&known, doc_str(declared, "name"));
        fault(claim, "", FAULT_NOT_FOUND, doc_of_str(name),
              str_cat("must be one of the names in pod.spec.resourceClaims",
                      known.len ? ": " : " which is empty", str_join(str_list_sorted(known), ", ")));
    }
}

static void check_resize_policy(const PodCheck *check, const Field *container)
{
    Seen resources = { 0 };
    FIELD_EACH (policy, container, "resizePolicy") {
        const Doc *resource = doc_get(policy->value, "resourceName");
        const Field *restart = field_as(policy->parent, "", doc_get(policy->value, "restartPolicy"));
        check_unique(field_as(policy, "", resource), "", &resources);
        check_required_enum(field_as(policy->parent, "", resource), "", STRINGS("cpu", "memory"));
        check_required_enum(restart, "", STRINGS("NotRequired", "RestartContainer"));
        if (doc_is(check->spec->value, "restartPolicy", "Never") &&
            !doc_is(restart->value, "", "NotRequired"))
            fault_invalid(restart, "", "must be 'NotRequired' when `restartPolicy` is 'Never'");
    }
}

static void check_action(const PodCheck *check, const Field *action)
{
    if (str_eq(action->name, "exec")) {
        check_required(action, "command");
    } else if (str_eq(action->name, "sleep")) {
        int64_t seconds = doc_int(action->value, "seconds");
        int64_t grace = doc_int(check->spec->value, "terminationGracePeriodSeconds");
        if (seconds < 0 || seconds > grace)
            fault_value(action, "", doc_of_int(seconds),
                        "must be non-negative and less than terminationGracePeriodSeconds (%" PRId64 ")",
                        grace);
    } else {
        check_port_or_name(action, "port");
    }
    if (str_eq(action->name, "httpGet")) {
        check_enum(action, "scheme", STRINGS("HTTP", "HTTPS"));
        DOC_EACH (header, action->value, "httpHeaders")
            check_text(action, "httpHeaders", doc_str(header, "name"), name_faults_http_header);
    }
}

static void check_handler(const PodCheck *check, const Field *handler)
{
    bool found = false;
    STR_EACH (name, str_list_of(STRINGS("exec", "httpGet", "tcpSocket", "grpc", "sleep"))) {
        const Field *action = field_if(handler, name);
        if (action && found)
            fault_forbidden(action, "", "may not specify more than 1 handler type");
        else if (action)
            check_action(check, action);
        found |= action != NULL;
    }
    if (!found)
        fault_required(handler, "", "must specify a handler type");
}

static void check_probe(const PodCheck *check, const Field *probe)
{
    check_handler(check, probe);
    check_not_negative(probe, STRINGS("initialDelaySeconds", "timeoutSeconds", "periodSeconds",
                                      "successThreshold", "failureThreshold"));
    if (doc_int_or(probe->value, "terminationGracePeriodSeconds", 1) <= 0)
        fault_number(probe, "terminationGracePeriodSeconds", "must be greater than 0");
    if (!str_eq(probe->name, "readinessProbe")) {
        if (doc_int(probe->value, "successThreshold") != 1)
            fault_number(probe, "successThreshold", "must be 1");
    } else if (doc_has(probe->value, "terminationGracePeriodSeconds")) {
        fault_number(probe, "terminationGracePeriodSeconds", "must not be set for readinessProbes");
    }
}

static void check_probes_and_hooks(const PodCheck *check, const Field *container)
{
    STR_EACH (path, str_list_of(STRINGS("lifecycle.postStart", "lifecycle.preStop")))
        if (doc_has(container->value, path))
            check_handler(check, field_at(container, path));
    STR_EACH (path, str_list_of(PROBES))
        if (doc_has(container->value, path))
            check_probe(check, field_at(container, path));
}

static void forbid_probes_and_hooks(const Field *container, const char *why)
{
    check_absent(container, "lifecycle", why);
    STR_EACH (path, str_list_of(PROBES))
        check_absent(container, path, why);
}

static void check_container(const PodCheck *check, const Field *container)
{
    const char *image = doc_str(container->value, "image");
    check_required_name(container, "name", name_faults_dns_label);
    if (check_required(container, "image") && !check->is_template &&
        (g_ascii_isspace(*image) || g_ascii_isspace(image[strlen(image) - 1])))
        fault_invalid(container, "image", "must not have leading or trailing whitespace");
    check_required_enum(container, "terminationMessagePolicy", STRINGS("File", "FallbackToLogsOnError"));
    check_ports(container);
    check_environment(container);
    check_mounts(check, container);
    if (doc_has(container->value, "volumeDevices"))
        check_devices(check, container);
    check_required_enum(container, "imagePullPolicy", STRINGS("Always", "IfNotPresent", "Never"));
    check_requirements(field_at(container, "resources"), container_resource_faults);
    check_claims(check, container);
    check_resize_policy(check, container);
    if (doc_has(container->value, "securityContext"))
        check_container_security(check, field_at(container, "securityContext"));
}

static void check_ephemeral(const Field *container, const Seen *targets)
{
    const char *why = "cannot be set for an Ephemeral Container";
    const Doc *target = doc_get(container->value, "targetContainerName");
    if (target && !seen_has(targets, doc_str(target, "")))
        fault(container, "targetContainerName", FAULT_NOT_FOUND, target, NULL);
    check_absent(container, "ports", why);
    check_absent(container, "resizePolicy", why);
    if (doc_len(container->value, "resources"))
        fault_forbidden(container, "resources", "%s", why);
    forbid_probes_and_hooks(container, why);
    FIELD_EACH (mount, container, "volumeMounts") {
        check_absent(mount, "subPath", why);
        check_absent(mount, "subPathExpr", why);
    }
}

static const char *port_clash(const Doc *a, const Doc *b)
{
    if (!doc_same(a, b, "containerPort") || !doc_same(a, b, "protocol"))
        return NULL;
    if (doc_same(a, b, "hostIP") && doc_same(a, b, "hostPort"))
        return "duplicate";
    if (!doc_has(a, "hostPort") || !doc_has(b, "hostPort"))
        return "overlapping";
    return doc_same(a, b, "hostPort") && doc_has(a, "hostIP") != doc_has(b, "hostIP")
               ? "dangerously ambiguous"
               : NULL;
}

static void warn_of_port(const Field *port, const Field *const *earlier, size_t count)
{
    const Doc *value = port->value;
    if (doc_has(value, "hostIP") && !doc_has(value, "hostPort"))
        warn_at(port, "",
                "hostIP set without hostPort: {Name:%s HostPort:0 ContainerPort:%" PRId64
                " Protocol:%s HostIP:%s}",
                doc_str(value, "name"), doc_int(value, "containerPort"), doc_str(value, "protocol"),
                doc_str(value, "hostIP"));
    const Field *namesake = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *clash = port_clash(value, earlier[i]->value);
        if (clash)
            warn_at(port, "", "%s port definition with %s", clash, field_path(earlier[i], ""));
        if (!namesake && doc_has(value, "name") && doc_same(value, earlier[i]->value, "name"))
            namesake = earlier[i];
    }
    if (namesake)
        warn_at(port, "",
                "duplicate port name %s with %s, services and probes that select ports by name will use %s",
                str_quote(doc_str(value, "name")), field_path(namesake, ""), field_path(namesake, ""));
}

static void warn_of_ports(const PodCheck *check)
{
    const Field *earlier[128]; /* each is compared with all of these */
    size_t count = 0;
    for (const Field **container = check->containers; *container; container++)
        FIELD_EACH (port, *container, "ports") {
            warn_of_port(port, earlier, count);
            if (count < COUNT(earlier))
                earlier[count++] = port;
        }
}

void check_containers(const PodCheck *check)
{
    Seen names = { 0 }, ephemeral_names = { 0 }, host_ports = { 0 };
    check_required(check->spec, "containers");
    FIELD_EACH (container, check->spec, "containers") {
        check_container(check, container);
        check_unique(container, "name", &names);
        check_probes_and_hooks(check, container);
        check_host_ports(container, &host_ports);
    }
    FIELD_EACH (container, check->spec, "initContainers") {
        check_container(check, container);
        if (doc_len(container->value, "name") || seen_has(&names, ""))
            check_unique(container, "name", &names);
        check_host_ports(container, &(Seen){ 0 });
        if (container_is_sidecar(container->value))
            check_probes_and_hooks(check, container);
        else
            forbid_probes_and_hooks(container,
                                    "may not be set for init containers without restartPolicy=Always");
    }
    FIELD_EACH (container, check->spec, "ephemeralContainers") {
        check_container(check, container);
        check_unique(container, "name",
                     seen_has(&names, doc_str(container->value, "name")) ? &names : &ephemeral_names);
        check_ephemeral(container, &names);
    }
    if (!check->spec->check->quiet)
        warn_of_ports(check);
}
