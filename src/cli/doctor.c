/* coracle doctor. Each check tries the thing itself, as a cluster would, in a child process with namespaces
 * of its own; so it cannot be wrong about a kernel's configuration, and it leaves nothing behind. */
#include "base/fs.h"
#include "base/process.h"
#include "cli/cli.h"
#include "cluster/control.h"
#include "image/helper.h"
#include "network/netns.h"
#include "runtime/cgroup.h"
#include "runtime/mount.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#define IN_A_CONTAINER "in a container, use --privileged"

typedef struct Check Check;

typedef struct {
    const Check *check;
    const char *home;
} Trial;

struct Check {
    const char *name;
    BlockingJob *run;    /* its data is a Trial */
    bool isolated;       /* runs in new namespaces, so it is skipped if there can be none */
    const char *without; /* what a cluster lacks if this fails; NULL if it cannot run pods at all */
    const char *fix;     /* unless the error has it */
};

static int isolate(Error *err)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "make mount, network and PID namespaces");
    return 0;
}

static int check_namespaces(void *trial, Error *err)
{
    int status = 0;
    pid_t pid = fork();
    if (pid == 0)
        _exit(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ? errno : 0);
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return error_errno(err, "fork");
    errno = WEXITSTATUS(status);
    return status ? error_errno(err, "mount /proc") : 0;
}

/* run_in_child() has entered the user namespace. */
static int check_ids(void *trial, Error *err)
{
    return setgid(UINT16_MAX) < 0 || setuid(UINT16_MAX) < 0
               ? error_set(
                     err, REASON_UNAVAILABLE,
                     "your range in /etc/subuid or /etc/subgid has fewer than 65536 ids; make it that long")
               : 0;
}

static const char *trial_path(const Trial *trial)
{
    return strf("%s/doctor-%d", trial->home, getpid());
}

static int check_overlay(void *trial, Error *err)
{
    const char *dir = trial_path(trial), *layer = str_cat(dir, "/layer"), *top = str_cat(dir, "/top");
    int result = dir_make(AT_FDCWD, layer, 0700, err);
    if (result == 0)
        result = mount_layers(str_list_of(STRINGS(layer)), str_cat(dir, "/changes"), top, err);
    mount_remove(top);
    tree_remove(AT_FDCWD, dir, NULL);
    return result;
}

static int check_cgroups(void *trial, Error *err)
{
    const char *record = trial_path(trial);
    Bytes groups = { 0 };
    int result = cgroup_tree_make(record, err) < 0 ? -1 : file_read(AT_FDCWD, record, MIB, &groups, err);
    cgroup_tree_remove(record, NULL);
    if (result == 0 && !groups.len)
        return error_set(err, REASON_FORBIDDEN,
                         "there is no control group with cpu and memory that you may use");
    return result;
}

static int check_links(void *trial, Error *err)
{
    g_autoptr(Netlink) netlink = NULL;
    AUTO_FD int own = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    return link_add_pair(netlink, (Link){ "near", 100 }, (Link){ "far", 101 }, own, err);
}

static int check_nftables(void *trial, Error *err)
{
    static const char rules[] = "table ip trial {\n chain out {\n"
                                "  type nat hook output priority -100;\n"
                                "  ct state new dnat to numgen random mod 1 map { 0 : 10.0.0.1 }\n }\n}\n";
    const char *nft = NULL;
    if (program_find("nft", "nftables", &nft, err) < 0)
        return -1;
    if (process_run(STRINGS(nft, "-f", "-"), bytes_of(rules), MINUTE, NULL, err) < 0)
        return error_wrap(
            err,
            "the kernel refuses NAT rules; try `sudo modprobe -a nft_chain_nat nft_nat nft_ct nft_numgen`");
    return 0;
}

static int check_tun(void *trial, Error *err)
{
    AUTO_FD int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open /dev/net/tun") : 0;
}

static int check_program(void *data, Error *err)
{
    const char *name = ((Trial *)data)->check->name, *path;
    return program_find(name, str_eq(name, "kubectl") ? "kubernetes-client" : name, &path, err);
}

static int check_helper(void *trial, Error *err)
{
    return access(helper_path(), X_OK) < 0 ? error_errno(err, "%s", helper_path()) : 0;
}

static const Check checks[] = {
    { "user namespace and ids", check_ids },
    { "namespaces", check_namespaces, true, .fix = "Run as root, or " IN_A_CONTAINER "." },
    { "overlayfs", check_overlay, true,
      .fix =
          "Run `sudo modprobe overlay`, or set CORACLE_HOME to a folder on such a file system. Without root it "
          "needs Linux 5.11." },
    { "veth", check_links, true, .fix = "Run `sudo modprobe veth`." },
    { "nftables", check_nftables, true },
    { "cgroups", check_cgroups, .without = "CPU and memory limits",
      .fix = "As root, mount /sys/fs/cgroup read-write. Otherwise, on cgroup v2, start coracle under "
             "`systemd-run --user --scope -p Delegate=yes`." },
    { "tun", check_tun, .without = "pod egress",
      .fix = "Run `sudo modprobe tun && sudo chmod 666 /dev/net/tun`, or use --offline." },
    { "coracle-helper", check_helper, .fix = "Install coracle again." },
    { "crun", check_program },
    { "conmon", check_program },
    { "slirp4netns", check_program, .without = "pod egress" },
    { "catatonit", check_program, .without = "shareProcessNamespace" },
    { "kubectl", check_program, .without = "a client" },
};

static int try_check(void *data, Error *err)
{
    const Trial *trial = data;
    return trial->check->isolated && isolate(err) < 0 ? -1 : trial->check->run(data, err);
}

static void print_verdict(const char *verdict, int colour, const Check *check)
{
    if (cli_colour(STDOUT_FILENO))
        printf("\033[%dm%-8s\033[0m%s\n", colour, verdict, check->name);
    else
        printf("%-8s%s\n", verdict, check->name);
}

static void print_failure(const Check *check, bool fatal, const Error *cause)
{
    print_verdict(fatal ? "FAILED" : "warning", fatal ? 31 : 33, check);
    printf("        %s\n", str_printable(cause->message));
    if (!fatal)
        printf("        Clusters run, but without %s.\n", check->without);
    if (check->fix)
        printf("        %s\n", check->fix);
}

static int doctor(const Invocation *call, Error *err)
{
    const char *home = NULL;
    bool healthy = true, can_isolate = true;
    if (home_open(&home, err) < 0)
        return -1;
    for (const Check *check = checks; check < checks + COUNT(checks); check++) {
        g_auto(Error) cause = { 0 };
        bool owning = check->isolated || check->run == check_ids;
        if (check->isolated && !can_isolate) {
            print_verdict("skipped", 33, check);
        } else if (run_in_child(try_check, &(Trial){ check, home }, owning, NULL, &cause) == 0) {
            print_verdict("ok", 32, check);
        } else {
            /* Root's containers are kept from the machine's devices by a control group. */
            bool fatal = !check->without || (check->run == check_cgroups && geteuid() == 0);
            print_failure(check, fatal, &cause);
            healthy &= !fatal;
            can_isolate &= check->run != check_ids && check->run != check_namespaces;
        }
    }
    puts(healthy ? "\nThis machine can run clusters with pods."
                 : "\nUntil that is fixed, only clusters with --nodes 0 are sure to run.");
    return !healthy;
}

const Command command_doctor = {
    .name = "doctor",
    .summary = "check that this machine can run pods, and say how to fix what it lacks",
    .details =
        "Run it as the user who will run clusters. The status is 1 if a check failed; a warning leaves it 0.",
    .example = "coracle doctor",
    .run = doctor,
};
