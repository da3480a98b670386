/* Security contexts, the annotations that came before them, and what each operating system allows. */
#include "kinds/pod.h"

#include "object/pod.h"

#define SECCOMP_POD_ANNOTATION "seccomp.security.alpha.kubernetes.io/pod"
#define SECCOMP_ANNOTATION "container.seccomp.security.alpha.kubernetes.io/"
#define SYSCTL_SEGMENT "[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
#define PROFILE_LAYOUT "Type='' LocalhostProfile"
#define CONTEXT_LAYOUT                                                                                          \
    "Capabilities{Add Drop} Privileged SELinuxOptions{User='' Role='' Type='' Level=''} "                       \
    "WindowsOptions{GMSACredentialSpecName GMSACredentialSpec RunAsUserName HostProcess} RunAsUser RunAsGroup " \
    "RunAsNonRoot ReadOnlyRootFilesystem AllowPrivilegeEscalation ProcMount SeccompProfile{" PROFILE_LAYOUT     \
    "} AppArmorProfile{" PROFILE_LAYOUT "}"

static bool check_profile_type(const Field *profile)
{
    if (doc_len(profile->value, "type"))
        return check_enum(profile, "type", STRINGS("Localhost", "RuntimeDefault", "Unconfined"));
    fault_required(profile, "type", strf("type is required when %s is set", profile->name));
    return false;
}

static void check_seccomp(const Field *profile)
{
    bool local = doc_is(profile->value, "type", "Localhost"),
         named = doc_has(profile->value, "localhostProfile");
    check_profile_type(profile);
    if (local && !named)
        fault_required(profile, "localhostProfile", "must be set when seccomp type is Localhost");
    else if (local)
        check_name(profile, "localhostProfile", path_faults_descending);
    else if (named)
        fault_value(profile, "localhostProfile", shown_struct(profile->value, PROFILE_LAYOUT),
                    "can only be set when seccomp type is Localhost");
}

static void check_apparmor(const Field *profile)
{
    const char *name = doc_str(profile->value, "localhostProfile");
    if (!check_profile_type(profile))
        return;
    if (!doc_is(profile->value, "type", "Localhost")) {
        if (doc_has(profile->value, "localhostProfile"))
            fault_invalid(profile, "localhostProfile", "can only be set when AppArmor type is Localhost");
    } else if (!*name) {
        fault_required(profile, "localhostProfile", "must be set when AppArmor type is Localhost");
    } else if (!str_eq(name, str_trim(name))) {
        fault_invalid(profile, "localhostProfile", "must not be padded with whitespace");
    }
    check_max_bytes(profile, "localhostProfile", 4095);
}

static StrList windows_user_faults(const char *text)
{
    StrList faults = { 0 };
    const char *domain = "", *user = text;
    bool has_domain = strchr(text, '\\') && str_cut(text, "\\", &domain, &user), control = false;
    for (const char *at = text; *at; at++)
        control |= g_ascii_iscntrl(*at);
    if (!*text || control || strchr(user, '\\')) {
        str_list_add(&faults, !*text    ? "runAsUserName cannot be an empty string"
                              : control ? "runAsUserName cannot contain control characters"
                                        : "runAsUserName cannot contain more than one backslash");
        return faults;
    }
    bool netbios = *domain && *domain != '.' && strlen(domain) <= 15 && !strpbrk(domain, "/:*?\"<>|");
    if (strlen(domain) >= 256)
        str_list_add(&faults, "runAsUserName's Domain length must be under 256 characters");
    if (has_domain && !netbios && !name_is(name_faults_dns_subdomain, str_lower(domain)))
        str_list_add(&faults, "runAsUserName's Domain doesn't match the NetBios nor the DNS format");
    if (!*user)
        str_list_add(&faults, "runAsUserName's User cannot be empty");
    else if (strlen(user) > 104)
        str_list_add(&faults, "runAsUserName's User length must not be longer than 104 characters");
    if (*user && !user[strspn(user, ". ")])
        str_list_add(&faults, "runAsUserName's User cannot contain only periods or spaces");
    if (strpbrk(user, "\"/\\:;|=,+*?<>@[]"))
        str_list_add(&faults,
                     "runAsUserName's User cannot contain the following characters: \"/\\:;|=,+*?<>@[]");
    return faults;
}

static void check_windows_options(const Field *options)
{
    size_t len = doc_len(options->value, "gmsaCredentialSpec");
    if (doc_has(options->value, "gmsaCredentialSpecName"))
        check_name(options, "gmsaCredentialSpecName", name_faults_dns_subdomain);
    if (doc_has(options->value, "gmsaCredentialSpec") && (len == 0 || len > 64 * KIB))
        fault_invalid(options, "gmsaCredentialSpec", "gmsaCredentialSpec %s",
                      len ? "size must be under 64 KiB" : "cannot be an empty string");
    if (doc_has(options->value, "runAsUserName"))
        check_name(options, "runAsUserName", windows_user_faults);
}

/* What pods' and containers' contexts have in common. */
static void check_context(const Field *context)
{
    check_range(context, "runAsUser", 0, INT32_MAX);
    check_range(context, "runAsGroup", 0, INT32_MAX);
    check_if(context, "seccompProfile", check_seccomp);
    check_if(context, "appArmorProfile", check_apparmor);
    check_if(context, "windowsOptions", check_windows_options);
}

void check_container_security(const PodCheck *check, const Field *context)
{
    check_context(context);
    check_optional_enum(context, "procMount", STRINGS("Default", "Unmasked"));
    if (doc_is(context->value, "procMount", "Unmasked") && doc_bool_or(check->spec->value, "hostUsers", true))
        fault_invalid(context, "procMount", "`hostUsers` must be false to use `Unmasked`");
    if (doc_bool_or(context->value, "allowPrivilegeEscalation", true))
        return;
    const char *refusal = "cannot set `allowPrivilegeEscalation` to false and";
    if (doc_bool(context->value, "privileged"))
        fault_value(context, "", shown_struct(context->value, CONTEXT_LAYOUT), "%s `privileged` to true",
                    refusal);
    if (doc_contains(context->value, "capabilities.add", "CAP_SYS_ADMIN"))
        fault_value(context, "", shown_struct(context->value, CONTEXT_LAYOUT),
                    "%s `capabilities.Add` CAP_SYS_ADMIN", refusal);
}

static bool is_sysctl_name(const char *dotted)
{
    STR_EACH (segment, str_split(dotted, "."))
        if (*segment == '_')
            return false;
    return name_is(name_faults_dns_search, dotted);
}

static void check_sysctls(const Field *context, const Doc *spec)
{
    Seen names = { 0 };
    FIELD_EACH (sysctl, context, "sysctls") {
        const char *name = g_strdelimit(str_copy(doc_str(sysctl->value, "name")), "/", '.');
        if (!check_required(sysctl, "name"))
            continue;
        if (is_sysctl_name(name))
            check_unique(sysctl, "name", &names);
        else
            fault_invalid(sysctl, "name", "must have at most 253 characters and match regex ^(%s[\\./])*%s$",
                          SYSCTL_SEGMENT, SYSCTL_SEGMENT);
        bool of_ipc = str_starts(name, "fs.mqueue.") ||
                      str_in(name, "kernel.sem", "kernel.shmall", "kernel.shmmax", "kernel.shmmni",
                             "kernel.shm_rmid_forced", "kernel.msgmax", "kernel.msgmnb", "kernel.msgmni");
        const char *host = str_starts(name, "net.") ? "hostNetwork" : of_ipc ? "hostIPC" : NULL;
        if (host && doc_bool(spec, host))
            fault_invalid(sysctl, "name", "may not be specified when '%s' is true", host);
    }
}

static void check_pod_context(const Field *context, const Doc *spec)
{
    check_context(context);
    check_range(context, "fsGroup", 0, INT32_MAX);
    FIELD_EACH (group, context, "supplementalGroups")
        check_range(group, "", 0, INT32_MAX);
    check_sysctls(context, spec);
    check_optional_enum(context, "fsGroupChangePolicy", STRINGS("Always", "OnRootMismatch"));
    check_optional_enum(context, "supplementalGroupsPolicy", STRINGS("Merge", "Strict"));
    check_optional_enum(context, "seLinuxChangePolicy", STRINGS("Recursive"));
}

static void check_host_namespaces(const Field *spec)
{
    static const char *const namespaces[][2] = { { "hostNetwork", "hostNetwork" },
                                                 { "hostPID", "HostPID" },
                                                 { "hostIPC", "HostIPC" } };
    if (doc_bool(spec->value, "shareProcessNamespace") && doc_bool(spec->value, "hostPID"))
        fault_value(spec, "securityContext.shareProcessNamespace", &doc_true,
                    "ShareProcessNamespace and HostPID cannot both be enabled");
    for (size_t i = 0; i < COUNT(namespaces) && !doc_bool_or(spec->value, "hostUsers", true); i++)
        if (doc_bool(spec->value, namespaces[i][0]))
            fault_forbidden(spec, namespaces[i][1], "when `hostUsers` is false");
}

static void check_host_process(const PodCheck *check)
{
    const char *path = "securityContext.windowsOptions.hostProcess";
    const Doc *of_pod = doc_get(check->spec->value, path);
    bool any = false, all = true;
    for (const Field **container = check->containers; *container; container++) {
        const Doc *own = doc_get((*container)->value, path);
        if (of_pod && own && !doc_equal(of_pod, own))
            fault_invalid(*container, path,
                          "pod hostProcess value must be identical if both are specified, was %s",
                          doc_bool(of_pod, "") ? "true" : "false");
        any |= doc_bool(own ? own : of_pod, "");
        all &= doc_bool(own ? own : of_pod, "");
    }
    if (any && !all)
        fault_value(
            check->spec, "", doc_of_str(""),
            "If pod contains any hostProcess containers then all containers must be HostProcess containers");
    if (any && !doc_bool(check->spec->value, "hostNetwork"))
        fault_value(check->spec, "hostNetwork", &doc_false,
                    "hostNetwork must be true if pod contains any hostProcess containers");
}

/* Allow only these members of a pod's or a container's context. */
static void check_for_system(const Field *holder, bool windows)
{
    const char *why = "cannot be set for a windows pod";
    if (!windows) {
        check_absent(holder, "securityContext.windowsOptions",
                     "windows options cannot be set for a linux pod");
        return;
    }
    DOC_EACH_MEMBER (member, holder->value, "securityContext")
        if (!str_in(member->key->text, "windowsOptions", "runAsNonRoot"))
            check_absent(field_at(holder, "securityContext"), member->key->text, why);
    STR_EACH (path, str_list_of(STRINGS("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace")))
        check_absent(holder, path, why);
}

static void check_system(const PodCheck *check)
{
    const Doc *name = doc_get(check->spec->value, "os.name");
    if (!check_required(check->spec, "os.name") ||
        !check_enum(field_as(check->spec, "os", name), "", STRINGS("linux", "windows")))
        return;
    check_for_system(check->spec, doc_is(name, "", "windows"));
    for (const Field **container = check->containers; *container; container++)
        check_for_system(*container, doc_is(name, "", "windows"));
}

/* The profile that an annotation stands for, or NULL. */
static const Doc *profile_of_annotation(const char *value)
{
    if (str_in(value, "runtime/default", "docker/default"))
        return doc_build("{type:'RuntimeDefault'}");
    if (str_eq(value, "unconfined"))
        return doc_build("{type:'Unconfined'}");
    const char *name = str_after(value, "localhost/");
    return name ? doc_build("{type:'Localhost', localhostProfile:%s}", name) : NULL;
}

void check_profile_annotations(const Field *annotations, const Doc *spec)
{
    Seen names = { 0 };
    DOC_EACH_MEMBER (annotation, annotations->value, "") {
        const char *key = annotation->key->text, *value = doc_str(annotation->value, "");
        const char *container = str_after(key, APPARMOR_ANNOTATION);
        if (str_eq(key, SECCOMP_POD_ANNOTATION) || str_starts(key, SECCOMP_ANNOTATION)) {
            const Doc *profile = profile_of_annotation(value);
            if (!profile)
                fault_value(annotations, key, annotation->value, "must be a valid seccomp profile");
            check_text(annotations, key, doc_str(profile, "localhostProfile"), path_faults_descending);
        }
        if (!container)
            continue;
        if (!names.len)
            FOR_EACH (item, pod_spec_containers(spec))
                seen_add(&names, doc_str(item, "name"));
        if (!seen_has(&names, container))
            fault_value(field_key(annotations, key), "", doc_of_str(container), "container not found");
        if (*value && (!profile_of_annotation(value) || str_eq(value, "docker/default")))
            fault_invalid(field_key(annotations, key), "", "invalid AppArmor profile name: %s",
                          str_quote(value));
    }
}

static void check_profile_agrees(const Field *profile, const Field *annotation, const char *what)
{
    const Doc *annotated = profile_of_annotation(doc_str(annotation->value, ""));
    if (!str_in(doc_str(profile->value, "type"), "Localhost", "RuntimeDefault", "Unconfined"))
        return;
    if (!doc_same(profile->value, annotated, "type"))
        fault_forbidden(profile, "type", "%s type in annotation and field must match", what);
    else if (doc_is(annotated, "type", "Localhost") &&
             !doc_same(profile->value, annotated, "localhostProfile"))
        fault_forbidden(profile, "localhostProfile", "%s profile in annotation and field must match", what);
}

static void check_seccomp_annotation(const PodCheck *check, const Field *holder, const char *key)
{
    const Field *annotation = annotation_field(check->pod, key);
    const Field *profile = field_if(holder, "securityContext.seccompProfile");
    if (annotation && profile)
        check_profile_agrees(profile, annotation, "seccomp");
    else if (annotation)
        warn_at(annotation, "", "non-functional in v1.27+; use the \"seccompProfile\" field instead");
}

#define APPARMOR_PATH "securityContext.appArmorProfile"
#define APPARMOR_WARNING "deprecated since v1.30; use the \"appArmorProfile\" field instead"

static void check_apparmor_annotation(const PodCheck *check, const Field *container)
{
    const Field *annotation =
        annotation_field(check->pod, str_cat(APPARMOR_ANNOTATION, doc_str(container->value, "name")));
    const Doc *own = doc_get(container->value, APPARMOR_PATH),
              *of_pod = doc_get(check->spec->value, APPARMOR_PATH);
    if (!annotation || doc_is(check->spec->value, "os.name", "windows"))
        return;
    check_profile_agrees(field_as(container, APPARMOR_PATH, own ? own : of_pod), annotation, "apparmor");
    if (check->is_template && !own && !of_pod)
        warn_at(annotation, "", APPARMOR_WARNING);
}

void check_pod_security(const PodCheck *check)
{
    if (doc_len(check->spec->value, "securityContext"))
        check_pod_context(field_at(check->spec, "securityContext"), check->spec->value);
    check_host_namespaces(check->spec);
    check_host_process(check);
    if (doc_has(check->spec->value, "os"))
        check_system(check);
    if (!doc_has(check->pod->value, "metadata.annotations") || (!check->is_template && check->pod->old))
        return;
    check_seccomp_annotation(check, check->spec, SECCOMP_POD_ANNOTATION);
    for (const Field **container = check->containers; *container; container++) {
        check_seccomp_annotation(check, *container,
                                 str_cat(SECCOMP_ANNOTATION, doc_str((*container)->value, "name")));
        check_apparmor_annotation(check, *container);
    }
}

static const Doc *with_annotated_apparmor(Write *write, const Doc *container)
{
    const char *key = str_cat(APPARMOR_ANNOTATION, doc_str(container, "name"));
    const char *value = meta_annotation(write->object, key);
    if (!value || doc_has(container, APPARMOR_PATH))
        return container;
    Check trial = { 0 };
    const Doc *profile = str_eq(value, "docker/default") ? NULL : profile_of_annotation(value);
    if (profile && doc_equal(profile, doc_get(write->object, "spec." APPARMOR_PATH)))
        return container;
    check_apparmor(field_root(&trial, profile, NULL));
    if (!trial.causes.len)
        doc_set(&container, APPARMOR_PATH, profile);
    request_warn(write->request, "metadata.annotations[%s]: " APPARMOR_WARNING, key);
    return container;
}

void adopt_apparmor_annotations(Write *write)
{
    if (!doc_has(write->object, "metadata.annotations") || doc_is(write->object, "spec.os.name", "windows"))
        return;
    STR_EACH (list, str_list_of(STRINGS("spec.initContainers", "spec.containers"))) {
        DocList containers = { 0 };
        DOC_EACH (container, write->object, list)
            doc_list_add(&containers, with_annotated_apparmor(write, container));
        if (containers.len)
            doc_set_list(&write->object, list, containers);
    }
}
