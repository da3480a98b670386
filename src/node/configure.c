/* From a container's spec, its pod's and its image's configuration to what the runtime needs: command,
 * security context, user and mounts. */
#include "base/fs.h"
#include "doc/json.h"
#include "node/internal.h"
#include "object/pod.h"
#include "object/quantity.h"
#include "runtime/mount.h"
#include "runtime/user.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define SECCOMP_PROFILES "/var/lib/kubelet/seccomp/"

const Doc *security_field(const Container *container, const char *name)
{
    const Doc *own = doc_member(doc_get(container->spec, "securityContext"), name);
    return own ? own : doc_member(doc_get(container->pod->object, "spec.securityContext"), name);
}

static void add_words(StrList *args, StrList words, const Doc *variables)
{
    STR_EACH (word, words)
        str_list_add(args, variables ? expand_variables(word, variables) : word);
}

static StrList command_of(const Doc *spec, const Doc *image, const Doc *variables)
{
    StrList args = { 0 }, entrypoint = doc_strings(image, "Entrypoint");
    if (doc_len(spec, "command"))
        add_words(&args, doc_strings(spec, "command"), variables);
    else if (entrypoint.len != 1 || *entrypoint.items[0]) /* [""] clears an inherited one */
        add_words(&args, entrypoint, NULL);
    if (doc_len(spec, "args"))
        add_words(&args, doc_strings(spec, "args"), variables);
    else if (!doc_len(spec, "command"))
        add_words(&args, doc_strings(image, "Cmd"), NULL);
    return args;
}

static StrList process_environment(const ContainerSpec *spec, const Doc *image, const Doc *variables)
{
    const Doc *all = doc_build("{PATH:%s, HOSTNAME:%s, TERM:%s}", DEFAULT_PATH, spec->hostname,
                               spec->terminal ? "xterm" : NULL);
    MemberList from_image = { 0 };
    STR_EACH (entry, doc_strings(image, "Env")) {
        const char *name, *value;
        if (str_cut(entry, "=", &name, &value))
            member_list_add(&from_image, name, doc_of_str(value));
    }
    doc_overlay(&all, "", doc_of_members(from_image));
    doc_overlay(&all, "", variables);
    StrList env = { 0 };
    DOC_EACH_MEMBER (variable, all, "")
        str_list_add(&env, str_cat(variable->key->text, "=", variable->value->text));
    return env;
}

/* Who goes first when the machine runs out of memory: the less a container asked for, the sooner. */
static int oom_score(const Container *container)
{
    const char *class = pod_qos_class(container->pod->object);
    if (!str_eq(class, "Burstable"))
        return str_eq(class, "Guaranteed") ? -997 : 1000;
    int64_t request = quantity_units(resources_get(doc_get(container->spec, "resources.requests"), "memory"));
    return (int)CLAMP(1000 - request / (machine_memory() / 1000), 3, 999);
}

static int check_non_root(const Container *container, const Image *image, Error *err)
{
    const char *where =
        strf("(pod: %s, container: %s)", str_quote(pod_label(container->pod)), container->name);
    const Doc *chosen = security_field(container, "runAsUser");
    const char *user, *group;
    int64_t uid = 0;
    if (chosen)
        return doc_int(chosen, "")
                   ? 0
                   : error_set(err, REASON_INVALID, "container's runAsUser breaks non-root policy %s", where);
    str_cut(doc_str(image->config, "User"), ":", &user, &group);
    if (*user && !str_to_int(user, &uid))
        return error_set(
            err, REASON_INVALID,
            "container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root %s",
            user, where);
    return uid ? 0
               : error_set(err, REASON_INVALID, "container has runAsNonRoot and image will run as root %s",
                           where);
}

/* A profile on the node is in OCI's form. Docker's adds conditions that the runtime would take for plain
 * permissions. */
static int load_seccomp(Node *node, const char *name, const Doc **ret, Error *err)
{
    Bytes text;
    AUTO_FD int file = host_open(node, str_cat(SECCOMP_PROFILES, name), "File", 0, err);
    if (file < 0 || file_read(AT_FDCWD, path_of_fd(file), MIB, &text, err) < 0 ||
        json_parse(text, ret, err) < 0)
        return error_wrap(err, "cannot load seccomp profile %s", str_quote(str_cat(SECCOMP_PROFILES, name)));
    bool plain = doc_has(*ret, "defaultAction") && !doc_has(*ret, "listenerPath");
    DOC_EACH (rule, *ret, "syscalls")
        plain = plain && !doc_len(rule, "includes") && !doc_len(rule, "excludes");
    return plain
               ? 0
               : error_set(
                     err, REASON_INVALID,
                     "seccomp profile %s needs a defaultAction, and may have no includes, excludes or listenerPath",
                     str_quote(name));
}

static int configure_security(const Container *container, const Image *image, ContainerSpec *spec, Error *err)
{
    const Doc *context = doc_get(container->spec, "securityContext"),
              *seccomp = security_field(container, "seccompProfile");
    spec->privileged = doc_bool(context, "privileged");
    spec->no_new_privileges = !doc_bool_or(context, "allowPrivilegeEscalation", true);
    spec->read_only_root = doc_bool(context, "readOnlyRootFilesystem");
    spec->unmasked_proc = doc_is(context, "procMount", "Unmasked");
    spec->add_capabilities = doc_strings(context, "capabilities.add");
    spec->drop_capabilities = doc_strings(context, "capabilities.drop");
    spec->sysctls = pod_sysctls(container->pod);
    /* Admission saw to this for all but ephemeral containers. */
    const char *unenforceable = security_context_fault(context);
    if (unenforceable)
        return error_set(err, REASON_INVALID, "%s", unenforceable);
    if (doc_bool(security_field(container, "runAsNonRoot"), "") && check_non_root(container, image, err) < 0)
        return -1;
    if (spec->privileged)
        return 0;
    if (doc_is(seccomp, "type", "Localhost"))
        return load_seccomp(container->pod->node, doc_str(seccomp, "localhostProfile"), &spec->seccomp, err);
    if (doc_is(seccomp, "type", "RuntimeDefault"))
        spec->seccomp = seccomp_default(spec_capabilities(spec));
    return 0;
}

int configure_process(const Container *container, const Image *image, const Doc *variables,
                      ContainerSpec *spec, Error *err)
{
    const Pod *pod = container->pod;
    const char *cwd = str_or(doc_str(container->spec, "workingDir"), doc_str(image->config, "WorkingDir"));
    spec->hostname = pod_hostname(pod);
    spec->terminal = doc_bool(container->spec, "tty");
    spec->args = command_of(container->spec, image->config, variables);
    spec->env = process_environment(spec, image->config, variables);
    spec->cwd = *cwd == '/' ? cwd : str_cat("/", cwd);
    spec->oom_score = oom_score(container);
    spec->network_namespace = pod->network_namespace;
    spec->ipc_namespace = str_cat(sandbox_ipc_dir(pod), "/ipc");
    spec->has_cgroups = cgroup_can_limit(pod->node->cgroups);
    if (doc_len(container->spec, "volumeDevices"))
        return error_set(err, REASON_INVALID, "this node does not support volumeDevices");
    return configure_security(container, image, spec, err);
}

int configure_user(const Container *container, const Image *image, ContainerSpec *spec, Error *err)
{
    const Doc *context = doc_get(container->pod->object, "spec.securityContext");
    const Doc *uid = security_field(container, "runAsUser"), *gid = security_field(container, "runAsGroup");
    const char *user, *group;
    if (!str_cut(uid ? str_from_int(doc_int(uid, "")) : doc_str(image->config, "User"), ":", &user, &group))
        group = NULL;
    DocList extra = doc_items(context, "supplementalGroups");
    doc_list_add(&extra, doc_get(context, "fsGroup"));

    AUTO_FD int root = dir_open(AT_FDCWD, spec->root, err);
    if (root < 0)
        return -1;
    return user_resolve(root, user, gid ? str_from_int(doc_int(gid, "")) : group, extra,
                        !doc_is(context, "supplementalGroupsPolicy", "Strict"), &spec->user, err);
}

/* ---- Mounts ---- */

/* Add one of the node's own, unless a volume has taken its place. */
static void offer(ContainerSpec *spec, const char *source, const char *destination, const char *access)
{
    const Doc *mount = spec_bind(source, destination, access, "rprivate");
    FOR_EACH (other, spec->mounts) {
        if (doc_same(other, mount, "destination"))
            return;
    }
    doc_list_add(&spec->mounts, mount);
}

static int offer_message_file(const Container *container, ContainerSpec *spec, Error *err)
{
    const char *file = str_cat(container_bundle(container).dir, "/message");
    if (!*doc_str(container->spec, "terminationMessagePath"))
        return 0;
    if (file_write(AT_FDCWD, file, bytes_of(""), 0666, err) < 0)
        return -1;
    chmod(file, 0666);
    offer(spec, file, doc_str(container->spec, "terminationMessagePath"), "rw");
    return 0;
}

/* An image's VOLUME directories stay writable under a read-only root. */
static int offer_image_volumes(const Image *image, const char *pins, ContainerSpec *spec, Error *err)
{
    AUTO_FD int root = dir_open(AT_FDCWD, spec->root, err);
    if (root < 0)
        return -1;
    DOC_EACH_MEMBER (volume, image->config, "Volumes") {
        const char *pin = str_cat(pins, "image-", random_uuid());
        AUTO_FD int dir = open_below(root, volume->key->text, false, 0755, err);
        if (dir < 0 || mount_bind(dir, pin, err) < 0)
            return -1;
        offer(spec, pin, volume->key->text, "rw");
    }
    return 0;
}

int configure_mounts(const Container *container, const Image *image, const Doc *variables,
                     ContainerSpec *spec, Error *err)
{
    const Pod *pod = container->pod;
    const char *pins = str_cat(container_bundle(container).dir, "/pins/");
    DOC_EACH (wanted, container->spec, "volumeMounts") {
        const Doc *mount;
        if (volume_mount(pod, wanted, variables, str_cat(pins, str_from_int((int64_t)wanted_index)), &mount,
                         err) < 0)
            return error_wrap(err, "failed to prepare subPath for volumeMount %s of container %s",
                              str_quote(doc_str(wanted, "name")), str_quote(container->name));
        doc_list_add(&spec->mounts, mount);
    }
    STR_EACH (name, str_list_of(STRINGS("hosts", "hostname", "resolv.conf")))
        offer(spec, pod_run_path(pod, name), str_cat("/etc/", name), spec->read_only_root ? "ro" : "rw");
    offer(spec, str_cat(sandbox_ipc_dir(pod), "/shm"), "/dev/shm", "rw");
    if (spec->read_only_root && offer_image_volumes(image, pins, spec, err) < 0)
        return -1;
    return offer_message_file(container, spec, err);
}
