/* One function for each control of the standards, and a table of when each applies. A function gives the
 * detail of its violation, or NULL. The words are upstream's, since people search for them. */
#include "admission/pod_standards.h"

#include "object/pod.h"

#define CONTEXT "securityContext."
#define APPARMOR_ANNOTATION "container.apparmor.security.beta.kubernetes.io/"

typedef struct {
    const Doc *spec, *annotations;
    DocList containers;
    int minor;
    const char *reason; /* the row's, which a check may put in the plural */
} Subject;

/* Who set something forbidden, and to what. */
typedef struct {
    bool pod;
    StrList containers, values;
} Offenders;

/* Adds the values that it objects to in a container, or in a pod's spec. */
typedef void Inspect(const Subject *s, const Doc *holder, StrList *bad);

static const char *plural(const char *noun, size_t count)
{
    return count == 1 ? noun : str_cat(noun, "s");
}

static const char *quoted(StrList items)
{
    return str_cat("\"", str_join(items, "\", \""), "\"");
}

/* `container "a"`, `volumes "a", "b"` */
static const char *named(const char *noun, StrList names)
{
    return str_cat(plural(noun, names.len), " ", quoted(names));
}

static Offenders find_offenders(const Subject *s, Inspect *inspect, bool pod_too)
{
    Offenders found = { 0 };
    if (pod_too)
        inspect(s, s->spec, &found.values);
    found.pod = found.values.len > 0;
    FOR_EACH (container, s->containers) {
        size_t before = found.values.len;
        inspect(s, container, &found.values);
        if (found.values.len > before)
            str_list_add(&found.containers, doc_str(container, "name"));
    }
    found.values = str_list_sorted(found.values);
    return found;
}

static const char *who(Offenders o)
{
    if (!o.containers.len)
        return o.pod ? "pod" : "";
    return str_cat(o.pod ? "pod and " : "", named("container", o.containers));
}

/* "WHO PHRASE", with the values and `tail` after it unless that is NULL. */
static const char *complain(Offenders o, const char *phrase, const char *tail)
{
    if (!o.values.len)
        return NULL;
    return str_cat(who(o), " ", phrase, tail ? str_cat(" ", quoted(o.values), tail) : "");
}

/* `container "a" uses THING VALUES` */
static const char *uses(const char *noun, StrList users, const char *thing, size_t count, const char *values)
{
    return users.len ? strf("%s %s %s %s", named(noun, users), users.len == 1 ? "uses" : "use",
                            plural(thing, count), values)
                     : NULL;
}

static void note_if(bool wrong, StrList *bad)
{
    if (wrong)
        str_list_add(bad, "");
}

static void note_unless_among(const Doc *holder, const char *path, const char *const *allowed, StrList *bad)
{
    if (doc_has(holder, path) && !str_among(doc_str(holder, path), allowed))
        str_list_add(bad, doc_str(holder, path));
}

/* For what every container must set, unless the pod sets it for them. */
static const char *must_set(const Subject *s, const char *path, const char *wanted)
{
    StrList lacking = { 0 };
    FOR_EACH (container, s->containers)
        if (!doc_has(container, path) && !doc_has(s->spec, path))
            str_list_add(&lacking, doc_str(container, "name"));
    return lacking.len ? strf("pod or %s must set %s%s", named("container", lacking), path, wanted) : NULL;
}

/* ---- Baseline ---- */

static void inspect_apparmor(const Subject *s, const Doc *holder, StrList *bad)
{
    note_unless_among(holder, CONTEXT "appArmorProfile.type", STRINGS("RuntimeDefault", "Localhost"), bad);
}

static const char *check_apparmor(Subject *s)
{
    Offenders o = find_offenders(s, inspect_apparmor, true);
    size_t annotations = 0;
    DOC_EACH_MEMBER (annotation, s->annotations, "") {
        const char *value = doc_str(annotation->value, "");
        if (str_starts(annotation->key->text, APPARMOR_ANNOTATION) && !str_in(value, "", "runtime/default") &&
            !str_starts(value, "localhost/")) {
            str_list_add(&o.values, str_cat(annotation->key->text, "=", str_quote(value)));
            annotations++;
        }
    }
    if (!o.values.len)
        return NULL;
    s->reason = plural(s->reason, o.values.len);
    const char *setters =
        annotations ? str_cat(who(o), *who(o) ? " and " : "", plural("annotation", annotations)) : who(o);
    return strf("%s must not set AppArmor profile type to %s", setters, quoted(o.values));
}

static void inspect_unusual_capabilities(const Subject *s, const Doc *container, StrList *bad)
{
    DOC_EACH (capability, container, CONTEXT "capabilities.add")
        note_unless_among(capability, "",
                          STRINGS("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
                                  "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
                          bad);
}

static const char *check_added(const Subject *s, Inspect *inspect)
{
    return complain(find_offenders(s, inspect, false), "must not include",
                    " in securityContext.capabilities.add");
}

static const char *check_unusual_capabilities(Subject *s)
{
    return check_added(s, inspect_unusual_capabilities);
}

static const char *check_host_namespaces(Subject *s)
{
    StrList shared = { 0 };
    STR_EACH (field, str_list_of(STRINGS("hostNetwork", "hostPID", "hostIPC")))
        if (doc_bool(s->spec, field))
            str_list_add(&shared, str_cat(field, "=true"));
    return str_or(str_join(shared, ", "), NULL);
}

static const char *check_host_paths(Subject *s)
{
    StrList volumes = { 0 };
    DOC_EACH (volume, s->spec, "volumes")
        if (doc_has(volume, "hostPath"))
            str_list_add(&volumes, doc_str(volume, "name"));
    return volumes.len ? named("volume", volumes) : NULL;
}

static void inspect_host_ports(const Subject *s, const Doc *container, StrList *bad)
{
    DOC_EACH (port, container, "ports")
        if (doc_int(port, "hostPort"))
            str_list_add(bad, str_from_int(doc_int(port, "hostPort")));
}

static const char *check_host_ports(Subject *s)
{
    Offenders o = find_offenders(s, inspect_host_ports, false);
    return uses("container", o.containers, "hostPort", o.values.len, str_join(o.values, ", "));
}

static void inspect_probe_hosts(const Subject *s, const Doc *container, StrList *bad)
{
    STR_EACH (path, str_list_of(STRINGS("livenessProbe", "readinessProbe", "startupProbe",
                                        "lifecycle.postStart", "lifecycle.preStop"))) {
        note_unless_among(doc_get(container, path), "httpGet.host", STRINGS(""), bad);
        note_unless_among(doc_get(container, path), "tcpSocket.host", STRINGS(""), bad);
    }
}

static const char *check_probe_hosts(Subject *s)
{
    Offenders o = find_offenders(s, inspect_probe_hosts, false);
    return uses("container", str_list_sorted(o.containers), "probe or lifecycle host", o.values.len,
                quoted(o.values));
}

static void inspect_privileged(const Subject *s, const Doc *container, StrList *bad)
{
    note_if(doc_bool(container, CONTEXT "privileged"), bad);
}

static const char *check_privileged(Subject *s)
{
    return complain(find_offenders(s, inspect_privileged, false),
                    "must not set securityContext.privileged=true", NULL);
}

static void inspect_proc_mount(const Subject *s, const Doc *container, StrList *bad)
{
    note_unless_among(container, CONTEXT "procMount", STRINGS("Default"), bad);
}

static const char *check_proc_mount(Subject *s)
{
    return complain(find_offenders(s, inspect_proc_mount, false), "must not set securityContext.procMount to",
                    "");
}

/* Its values are "type:NAME", "user" and "role". */
static void inspect_selinux(const Subject *s, const Doc *holder, StrList *bad)
{
    const Doc *options = doc_get(holder, CONTEXT "seLinuxOptions");
    const char *type = doc_str(options, "type");
    if (!str_in(type, "", "container_t", "container_init_t", "container_kvm_t") &&
        !(s->minor >= 31 && str_eq(type, "container_engine_t")))
        str_list_add(bad, str_cat("type:", type));
    STR_EACH (field, str_list_of(STRINGS("user", "role")))
        if (doc_len(options, field))
            str_list_add(bad, field);
}

static const char *check_selinux(Subject *s)
{
    Offenders o = find_offenders(s, inspect_selinux, true);
    StrList types = { 0 }, parts = { 0 };
    STR_EACH (value, o.values)
        if (str_after(value, "type:"))
            str_list_add(&types, str_after(value, "type:"));
    if (types.len)
        str_list_add(&parts, named("type", types));
    STR_EACH (field, str_list_of(STRINGS("user", "role")))
        if (str_list_has(o.values, field))
            str_list_add(&parts, str_cat(field, " may not be set"));
    return complain(o, str_cat("set forbidden securityContext.seLinuxOptions: ", str_join(parts, "; ")),
                    NULL);
}

/* Before version 1.19 a profile was chosen by annotation. */
static const char *check_seccomp_annotations(const Subject *s)
{
    StrList bad = { 0 };
    DOC_EACH_MEMBER (annotation, s->annotations, "") {
        const char *key = annotation->key->text, *value = doc_str(annotation->value, "");
        if ((str_eq(key, "seccomp.security.alpha.kubernetes.io/pod") ||
             str_starts(key, "container.seccomp.security.alpha.kubernetes.io/")) &&
            !str_in(value, "runtime/default", "docker/default") && !str_starts(value, "localhost/"))
            str_list_add(&bad, str_cat(key, "=", str_quote(value)));
    }
    return bad.len ? strf("forbidden %s %s", plural("annotation", bad.len), str_join(bad, ", ")) : NULL;
}

static void inspect_seccomp(const Subject *s, const Doc *holder, StrList *bad)
{
    note_unless_among(holder, CONTEXT "seccompProfile.type", STRINGS("RuntimeDefault", "Localhost"), bad);
}

static const char *check_seccomp(Subject *s)
{
    if (s->minor < 19)
        return check_seccomp_annotations(s);
    return complain(find_offenders(s, inspect_seccomp, true),
                    "must not set securityContext.seccompProfile.type to", "");
}

static const char *check_sysctls(Subject *s)
{
    static const struct {
        const char *name;
        int since;
    } safe[] = {
        { "kernel.shm_rmid_forced", 0 },
        { "net.ipv4.ip_local_port_range", 0 },
        { "net.ipv4.tcp_syncookies", 0 },
        { "net.ipv4.ping_group_range", 0 },
        { "net.ipv4.ip_unprivileged_port_start", 0 },
        { "net.ipv4.ip_local_reserved_ports", 27 },
        { "net.ipv4.tcp_keepalive_time", 29 },
        { "net.ipv4.tcp_fin_timeout", 29 },
        { "net.ipv4.tcp_keepalive_intvl", 29 },
        { "net.ipv4.tcp_keepalive_probes", 29 },
        { "net.ipv4.tcp_rmem", 32 },
        { "net.ipv4.tcp_wmem", 32 },
    };
    StrList bad = { 0 };
    DOC_EACH (sysctl, s->spec, CONTEXT "sysctls") {
        bool allowed = false;
        for (size_t i = 0; i < COUNT(safe); i++)
            allowed |= s->minor >= safe[i].since && doc_is(sysctl, "name", safe[i].name);
        if (!allowed)
            str_list_add(&bad, doc_str(sysctl, "name"));
    }
    return bad.len ? str_join(bad, ", ") : NULL;
}

static void inspect_host_process(const Subject *s, const Doc *holder, StrList *bad)
{
    note_if(doc_bool(holder, CONTEXT "windowsOptions.hostProcess"), bad);
}

static const char *check_host_process(Subject *s)
{
    return complain(find_offenders(s, inspect_host_process, true),
                    "must not set securityContext.windowsOptions.hostProcess=true", NULL);
}

/* ---- Restricted ---- */

static void inspect_escalation(const Subject *s, const Doc *container, StrList *bad)
{
    note_if(doc_bool_or(container, CONTEXT "allowPrivilegeEscalation", true), bad);
}

static const char *check_escalation(Subject *s)
{
    return complain(find_offenders(s, inspect_escalation, false),
                    "must set securityContext.allowPrivilegeEscalation=false", NULL);
}

static void inspect_drop(const Subject *s, const Doc *container, StrList *bad)
{
    note_if(!doc_contains(container, CONTEXT "capabilities.drop", "ALL"), bad);
}

static void inspect_any_capability(const Subject *s, const Doc *container, StrList *bad)
{
    DOC_EACH (capability, container, CONTEXT "capabilities.add")
        note_unless_among(capability, "", STRINGS("NET_BIND_SERVICE"), bad);
}

static const char *check_capabilities(Subject *s)
{
    const char *kept = complain(find_offenders(s, inspect_drop, false),
                                "must set securityContext.capabilities.drop=[\"ALL\"]", NULL);
    const char *added = check_added(s, inspect_any_capability);
    return kept && added ? str_cat(kept, "; ", added) : kept ?: added;
}

static const char *check_volume_types(Subject *s)
{
    StrList volumes = { 0 }, types = { 0 };
    DOC_EACH (volume, s->spec, "volumes")
        DOC_EACH_MEMBER (source, volume, "")
            if (!str_in(source->key->text, "name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral",
                        "image", "persistentVolumeClaim", "projected", "secret")) {
                str_list_add(&volumes, doc_str(volume, "name"));
                str_list_add(&types, source->key->text);
            }
    types = str_list_sorted(types);
    return uses("volume", volumes, "restricted volume type", types.len, quoted(types));
}

static void inspect_may_be_root(const Subject *s, const Doc *holder, StrList *bad)
{
    note_if(!doc_bool_or(holder, CONTEXT "runAsNonRoot", true), bad);
}

static const char *check_non_root(Subject *s)
{
    return complain(find_offenders(s, inspect_may_be_root, true),
                    "must not set securityContext.runAsNonRoot=false", NULL)
               ?: must_set(s, CONTEXT "runAsNonRoot", "=true");
}

static void inspect_root_user(const Subject *s, const Doc *holder, StrList *bad)
{
    note_if(doc_int_or(holder, CONTEXT "runAsUser", -1) == 0, bad);
}

static const char *check_user(Subject *s)
{
    return complain(find_offenders(s, inspect_root_user, true), "must not set runAsUser=0", NULL);
}

static const char *check_seccomp_is_set(Subject *s)
{
    return check_seccomp(s)
               ?: must_set(s, CONTEXT "seccompProfile.type", " to \"RuntimeDefault\" or \"Localhost\"");
}

static const struct {
    StandardLevel level;
    const char *reason;
    const char *(*check)(Subject *s);
    int since;
    bool superseded; /* at the restricted level, a stricter check takes its place */
    int superseded_since;
    bool linux_only; /* from version 1.25 */
} controls[] = {
    { STANDARD_BASELINE, "forbidden AppArmor profile", check_apparmor },
    { STANDARD_BASELINE, "non-default capabilities", check_unusual_capabilities, .superseded = true, 22 },
    { STANDARD_BASELINE, "host namespaces", check_host_namespaces },
    { STANDARD_BASELINE, "hostPath volumes", check_host_paths, .superseded = true },
    { STANDARD_BASELINE, "hostPort", check_host_ports },
    { STANDARD_BASELINE, "probe or lifecycle host", check_probe_hosts, 34 },
    { STANDARD_BASELINE, "privileged", check_privileged },
    { STANDARD_BASELINE, "procMount", check_proc_mount },
    { STANDARD_BASELINE, "seLinuxOptions", check_selinux },
    { STANDARD_BASELINE, "seccompProfile", check_seccomp, .superseded = true, 19 },
    { STANDARD_BASELINE, "forbidden sysctls", check_sysctls },
    { STANDARD_BASELINE, "hostProcess", check_host_process },
    { STANDARD_RESTRICTED, "allowPrivilegeEscalation != false", check_escalation, 8, .linux_only = true },
    { STANDARD_RESTRICTED, "unrestricted capabilities", check_capabilities, 22, .linux_only = true },
    { STANDARD_RESTRICTED, "restricted volume types", check_volume_types },
    { STANDARD_RESTRICTED, "runAsNonRoot != true", check_non_root },
    { STANDARD_RESTRICTED, "runAsUser=0", check_user, 23 },
    { STANDARD_RESTRICTED, "seccompProfile", check_seccomp_is_set, 19, .linux_only = true },
};

DocList standard_violations(Standard standard, const Doc *pod)
{
    const Doc *spec = doc_get(pod, "spec");
    Subject subject = { spec, doc_get(pod, "metadata.annotations"), pod_spec_containers(spec),
                        standard.minor };
    bool windows = standard.minor >= 25 && doc_is(spec, "os.name", "windows");
    DocList violations = { 0 };
    for (size_t i = 0; i < COUNT(controls); i++) {
        if (standard.level < controls[i].level || standard.minor < controls[i].since ||
            (windows && controls[i].linux_only) ||
            (standard.level == STANDARD_RESTRICTED && controls[i].superseded &&
             standard.minor >= controls[i].superseded_since))
            continue;
        subject.reason = controls[i].reason;
        const char *detail = controls[i].check(&subject);
        if (detail)
            doc_list_add(&violations, doc_build("{reason:%s, detail:%s}", subject.reason, detail));
    }
    return violations;
}
