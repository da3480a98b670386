/* Builds config.json: what every container gets, and what its security context changes. */
#include "runtime/spec.h"

#include "base/fs.h"
#include "runtime/mount.h"
#include "runtime/namespace.h"

#include <sys/prctl.h>
#include <sys/sysmacros.h>

/* In the order of their numbers. */
static const char *const capability_names[] = {
    "CHOWN",
    "DAC_OVERRIDE",
    "DAC_READ_SEARCH",
    "FOWNER",
    "FSETID",
    "KILL",
    "SETGID",
    "SETUID",
    "SETPCAP",
    "LINUX_IMMUTABLE",
    "NET_BIND_SERVICE",
    "NET_BROADCAST",
    "NET_ADMIN",
    "NET_RAW",
    "IPC_LOCK",
    "IPC_OWNER",
    "SYS_MODULE",
    "SYS_RAWIO",
    "SYS_CHROOT",
    "SYS_PTRACE",
    "SYS_PACCT",
    "SYS_ADMIN",
    "SYS_BOOT",
    "SYS_NICE",
    "SYS_RESOURCE",
    "SYS_TIME",
    "SYS_TTY_CONFIG",
    "MKNOD",
    "LEASE",
    "AUDIT_WRITE",
    "AUDIT_CONTROL",
    "SETFCAP",
    "MAC_OVERRIDE",
    "MAC_ADMIN",
    "SYSLOG",
    "WAKE_ALARM",
    "BLOCK_SUSPEND",
    "AUDIT_READ",
    "PERFMON",
    "BPF",
    "CHECKPOINT_RESTORE",
};

static const char *const *const default_capabilities =
    STRINGS("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
            "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT");

static const char *const *const masked_paths =
    STRINGS("/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys",
            "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
            "/sys/devices/virtual/powercap", "/sys/firmware");

static const char *const *const read_only_paths =
    STRINGS("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger");

static bool names_capability(StrList names, const char *name)
{
    STR_EACH (each, names) {
        if (g_ascii_strcasecmp(str_or(str_after(each, "CAP_"), each), name) == 0)
            return true;
    }
    return false;
}

/* A capability's own name counts for more than ALL, and dropping for more than adding. */
static bool wants_capability(const ContainerSpec *spec, const char *name)
{
    if (spec->privileged)
        return true;
    if (names_capability(spec->drop_capabilities, name))
        return false;
    if (names_capability(spec->add_capabilities, name))
        return true;
    if (names_capability(spec->drop_capabilities, "ALL"))
        return false;
    return names_capability(spec->add_capabilities, "ALL") || str_among(name, default_capabilities);
}

StrList spec_capabilities(const ContainerSpec *spec)
{
    StrList names = { 0 };
    for (size_t i = 0; i < COUNT(capability_names); i++) {
        /* Asking by name for one that we lack makes the start fail, rather than be ignored. */
        if (wants_capability(spec, capability_names[i]) &&
            (prctl(PR_CAPBSET_READ, i) == 1 || names_capability(spec->add_capabilities, capability_names[i])))
            str_list_add(&names, str_cat("CAP_", capability_names[i]));
    }
    return names;
}

/* Going below our own score takes a privilege that we may not have. */
static int attainable_oom_score(int wanted)
{
    Bytes text;
    int64_t own = 0;
    if (file_read(AT_FDCWD, "/proc/self/oom_score_adj", KIB, &text, NULL) == 0)
        str_to_int(str_trim(text.data), &own);
    return MAX(wanted, (int)own);
}

static const Doc *build_process(const ContainerSpec *spec)
{
    const Doc *capabilities = doc_of_strings(spec_capabilities(spec));
    return doc_build("{args:%p, env:%p, cwd:%s, user:%p, terminal:%p, noNewPrivileges:%p, oomScoreAdj:%d,"
                     " capabilities:{bounding:%p, effective:%p, permitted:%p}}",
                     doc_of_strings(spec->args), doc_of_strings(spec->env), spec->cwd, spec->user,
                     doc_of_bool(spec->terminal), doc_of_bool(spec->no_new_privileges),
                     attainable_oom_score(spec->oom_score), capabilities, capabilities, capabilities);
}

static const Doc *filesystem(const char *type, const char *destination, const char *options)
{
    return doc_build("{type:%s, source:%s, destination:%s, options:%p}", type, type, destination,
                     doc_of_strings(str_split(options, ",")));
}

const Doc *spec_bind(const char *source, const char *destination, const char *access, const char *propagation)
{
    const char *absolute = scratch_defer(g_free, g_canonicalize_filename(destination, "/"));
    return doc_build("{type:'bind', source:%s, destination:%s, options:['rbind', %s, %s]}", source, absolute,
                     propagation, access);
}

static size_t mount_depth(const Doc *mount)
{
    return str_split(doc_str(mount, "destination"), "/").len;
}

/* /var/run is mostly a link to /run, so what is below /var/run must follow a mount on /run: by depth it
 * does. */
static int parents_first(const Doc *a, const Doc *b)
{
    return (int)mount_depth(a) - (int)mount_depth(b);
}

static DocList build_mounts(const ContainerSpec *spec)
{
    const char *sys_options = spec->privileged ? "nosuid,noexec,nodev,rw" : "nosuid,noexec,nodev,ro";
    const Doc *standard[] = {
        filesystem("proc", "/proc", "nosuid,noexec,nodev"),
        filesystem("tmpfs", "/dev", "nosuid,strictatime,mode=755,size=65536k"),
        filesystem("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
        filesystem("mqueue", "/dev/mqueue", "nosuid,noexec,nodev"),
        filesystem("sysfs", "/sys", sys_options),
        spec->has_cgroups ? filesystem("cgroup", "/sys/fs/cgroup", sys_options) : NULL,
    };
    const Doc *own = doc_of_list(spec->mounts);
    bool own_dev = doc_find(own, "", "destination", "/dev");
    DocList mounts = { 0 };
    for (size_t i = 0; i < COUNT(standard); i++) {
        const char *destination = doc_str(standard[i], "destination");
        if (!doc_find(own, "", "destination", destination) && !(own_dev && str_starts(destination, "/dev/")))
            doc_list_add(&mounts, standard[i]);
    }
    doc_list_extend(&mounts, spec->mounts);
    return doc_list_sorted(mounts, parents_first);
}

/* The way that mounts pass through the root must allow the most that any volume asks for. */
static const char *root_propagation(const ContainerSpec *spec)
{
    const char *widest = "rprivate";
    FOR_EACH (mount, spec->mounts) {
        if (doc_contains(mount, "options", "rshared"))
            return "rshared";
        if (doc_contains(mount, "options", "rslave"))
            widest = "rslave";
    }
    return widest;
}

static void add_devices(DocList *devices, const char *dir)
{
    StrList names = { 0 };
    dir_list(AT_FDCWD, dir, &names, NULL);
    STR_EACH (name, names) {
        const char *path = str_cat(dir, "/", name);
        struct stat info;
        if (str_in(path, "/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/console", "/dev/ptmx") ||
            lstat(path, &info) < 0)
            continue;
        if (S_ISDIR(info.st_mode))
            add_devices(devices, path);
        else if (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode))
            doc_list_add(devices,
                         doc_build("{path:%s, type:%s, major:%d, minor:%d, fileMode:%d, uid:0, gid:%d}", path,
                                   S_ISCHR(info.st_mode) ? "c" : "b", (int)major(info.st_rdev),
                                   (int)minor(info.st_rdev), (int)(info.st_mode & 0777),
                                   in_user_namespace() ? 0 : (int)info.st_gid));
    }
}

static const Doc *build_linux(const ContainerSpec *spec)
{
    const Doc *section = doc_build(
        "{namespaces:[{type:'mount'}, {type:'uts'}, {type:'cgroup'}, {type:'pid', path:%s}, {type:'ipc', path:%s},"
        " {type:'network', path:%s}], rootfsPropagation:%s, sysctl:%p, seccomp:%p}",
        spec->pid_namespace, spec->ipc_namespace, spec->network_namespace, root_propagation(spec),
        spec->sysctls, spec->seccomp);
    if (spec->privileged) {
        DocList devices = { 0 };
        add_devices(&devices, "/dev");
        doc_set_list(&section, "devices", devices);
    } else if (!spec->unmasked_proc) {
        doc_set(&section, "maskedPaths", doc_of_strings(str_list_of(masked_paths)));
        doc_set(&section, "readonlyPaths", doc_of_strings(str_list_of(read_only_paths)));
    }
    return section;
}

const Doc *spec_build(const ContainerSpec *spec)
{
    return doc_build(
        "{ociVersion:'1.0.2', hostname:%s, root:{path:%s, readonly:%p}, process:%p, mounts:%p, linux:%p}",
        spec->hostname, spec->root, doc_of_bool(spec->read_only_root), build_process(spec),
        doc_of_list(build_mounts(spec)), build_linux(spec));
}
