/* Starting, finding and signalling containers.
 *
 * We manage control groups ourselves: when crun does, it moves a process into each, and the kernel makes
 * that wait for every CPU (10 to 20 ms). A process that moves itself does not wait, so crun is run through
 * a line of shell that first joins the groups. conmon stays outside them, safe from their limits. */
#include "runtime/container.h"

#include "base/fs.h"
#include "base/process.h"
#include "doc/json.h"
#include "runtime/mount.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define LOG_MAX_BYTES (10 * MIB)
#define START_TIMEOUT (2 * MINUTE)

/* Its arguments are DOOR... -- STATES VERB ARGUMENT... conmon only knows how to `create`; `run --detach`
 * does that and `start` in one process. */
static const char enter_and_run[] = "while [ \"$1\" != -- ]; do echo 0 >\"$1\" || exit; shift; done\n"
                                    "states=$2 verb=$3; shift 3\n"
                                    "[ \"$verb\" = create ] && verb='run --detach'\n"
                                    "exec crun --root \"$states\" --cgroup-manager disabled $verb \"$@\"";

int runtime_check(Error *err)
{
    STR_EACH (name, str_list_of(STRINGS("crun", "conmon"))) {
        g_autofree char *path = g_find_program_in_path(name);
        if (!path)
            return error_set(err, REASON_NOT_FOUND, "%s is not installed; run `sudo apt-get install %s`",
                             name, name);
    }
    return 0;
}

StrList runtime_command(const Bundle *bundle)
{
    static const char *const shell[] = { "/bin/sh", "-c", enter_and_run, "crun", NULL };
    StrList argv = str_list_of(shell);
    STR_EACH (door, cgroup_doors(bundle->cgroups, bundle->cgroup, bundle->all_devices))
        str_list_add(&argv, door);
    str_list_add(&argv, "--");
    str_list_add(&argv, bundle->states);
    return argv;
}

const char *const *runtime_environment(const char *extra)
{
    const char **env = scratch_new(const char *, 3);
    env[0] = str_cat("PATH=", str_or(g_getenv("PATH"), "/usr/bin:/bin"));
    env[1] = extra;
    return env;
}

static const char *bundle_file(const Bundle *bundle, const char *name)
{
    return str_cat(bundle->dir, "/", name);
}

/* The number in a file of the bundle, or -1. */
static int read_number(const Bundle *bundle, const char *name)
{
    Bytes text;
    int64_t number;
    if (file_read(AT_FDCWD, bundle_file(bundle, name), KIB, &text, NULL) < 0 ||
        !str_to_int(text.data, &number))
        return -1;
    return (int)number;
}

static const char *const *monitor_command(const Bundle *bundle, ContainerStreams streams)
{
    const char *const *fixed = STRINGS(
        "conmon", "--api-version=1", "--sync", "--full-attach", "--no-sync-log",
        str_cat("--cid=", bundle->id), str_cat("--cuuid=", bundle->id), str_cat("--bundle=", bundle->dir),
        str_cat("--persist-dir=", bundle->dir), str_cat("--container-pidfile=", bundle_file(bundle, "pid")),
        str_cat("--log-path=k8s-file:", streams.log), strf("--log-size-max=%zu", LOG_MAX_BYTES));
    StrList argv = str_list_of(fixed), runtime = runtime_command(bundle);
    for (size_t i = 0; i < runtime.len; i++)
        str_list_add(&argv, str_cat(i ? "--runtime-arg=" : "--runtime=", runtime.items[i]));
    if (streams.terminal)
        str_list_add(&argv, "--terminal");
    if (streams.input)
        str_list_add(&argv, "--stdin");
    if (streams.input && !streams.input_once)
        str_list_add(&argv, "--leave-stdin-open");
    return str_list_terminated(argv);
}

/* conmon reports in one line of JSON: {"data": PID}, or a negative number and crun's message. */
static int await_report(int pipe_fd, Error *err)
{
    char line[16 * KIB];
    if (fiber_wait_fd(pipe_fd, FD_READ, START_TIMEOUT, err) < 0)
        return -1;
    ssize_t len = read(pipe_fd, line, sizeof line);
    const Doc *report = NULL;
    if (len <= 0 || json_parse((Bytes){ line, (size_t)len }, &report, NULL) < 0)
        return error_set(err, REASON_INTERNAL, "conmon ended without starting the container");
    if (doc_int(report, "data") <= 0)
        return error_set(err, REASON_INTERNAL, "OCI runtime create failed: %s",
                         str_trim(doc_str(report, "message")));
    return 0;
}

int container_start(const Bundle *bundle, const Doc *config, ContainerStreams streams, Error *err)
{
    int ends[2];
    if (file_write(AT_FDCWD, bundle_file(bundle, "config.json"), bytes_of(json_text(config)), 0600, err) < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    AUTO_FD int report = ends[0];

    ProcessSpec conmon = {
        .argv = monitor_command(bundle, streams),
        .env = runtime_environment("_OCI_SYNCPIPE=3"),
        .fds = (const int[]){ -1, -1, -1, ends[1] },
        .fd_count = 4,
        .dir = bundle->dir, /* it leaves a file there when memory runs out */
        .new_session = true,
    };
    pid_t pid;
    AUTO_FD int monitor = process_start(&conmon, &pid, err);
    close(ends[1]);
    if (monitor < 0)
        return -1;
    if (file_write(AT_FDCWD, bundle_file(bundle, "monitor"), bytes_of(str_from_int(pid)), 0600, err) < 0 ||
        await_report(report, err) < 0) {
        process_kill(monitor);
        container_signal(bundle, SIGKILL);
        return -1;
    }
    return TAKE_FD(monitor);
}

int container_adopt(const Bundle *bundle)
{
    int pid = read_number(bundle, "monitor");
    AUTO_FD int monitor = pid > 0 ? pidfd_open(pid, 0) : -1;
    /* The number may have gone to another process since. */
    Bytes command;
    if (monitor < 0 || file_read(AT_FDCWD, strf("/proc/%d/cmdline", pid), MIB, &command, NULL) < 0 ||
        !memmem(command.data, command.len, bundle->id, strlen(bundle->id)))
        return -1;
    return TAKE_FD(monitor);
}

int container_reap(const Bundle *bundle, int monitor, Time *ret_finished)
{
    if (monitor >= 0) {
        siginfo_t info;
        waitid(P_PIDFD, (id_t)monitor, &info, WEXITED | WNOHANG); /* an adopted one is not our child */
        close(monitor);
    }
    /* In a PID namespace that others share, its processes outlive the first. */
    container_signal(bundle, SIGKILL);
    tree_remove(AT_FDCWD, str_cat(bundle->states, "/", bundle->id), NULL);

    struct stat note;
    bool unwatched = monitor < 0 && stat(bundle_file(bundle, "exit"), &note) == 0;
    *ret_finished = unwatched ? note.st_mtim.tv_sec * SECOND + note.st_mtim.tv_nsec : clock_now();
    return read_number(bundle, "exit");
}

pid_t container_pid(const Bundle *bundle)
{
    /* The number stays the container's only while conmon has yet to reap it. */
    AUTO_FD int monitor = container_adopt(bundle);
    return monitor < 0 || file_exists(AT_FDCWD, bundle_file(bundle, "exit"))
               ? 0
               : MAX(read_number(bundle, "pid"), 0);
}

void container_signal(const Bundle *bundle, int signal)
{
    pid_t pid = container_pid(bundle);
    if (pid)
        kill(pid, signal);
    if (signal == SIGKILL)
        cgroup_kill(bundle->cgroups, bundle->cgroup);
}

int signal_parse(const char *name)
{
    int64_t number;
    if (str_to_int(name, &number))
        return number > 0 && number <= SIGRTMAX ? (int)number : 0;
    name = str_lower(name);
    name = str_or(str_after(name, "sig"), name);
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        bool matches = signal < SIGRTMIN
                           ? sigabbrev_np(signal) && str_eq(name, str_lower(sigabbrev_np(signal)))
                           : str_in(name, signal == SIGRTMIN ? "rtmin" : strf("rtmin+%d", signal - SIGRTMIN),
                                    signal == SIGRTMAX ? "rtmax" : strf("rtmax-%d", SIGRTMAX - signal));
        if (matches)
            return signal;
    }
    return 0;
}

int container_attach(const Bundle *bundle, Error *err)
{
    AUTO_FD int dir = dir_open(AT_FDCWD, bundle->dir, err);
    if (dir < 0)
        return -1;
    struct sockaddr_un address = { .sun_family = AF_UNIX }; /* too short for the bundle's path */
    g_strlcpy(address.sun_path, str_cat(path_of_fd(dir), "/attach"), sizeof address.sun_path);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, "attach to the container");
    return TAKE_FD(fd);
}

void container_resize_terminal(const Bundle *bundle, int width, int height)
{
    AUTO_FD int control = open(bundle_file(bundle, "ctl"), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (control >= 0)
        fd_write_all(control, bytes_of(strf("1 %d %d\n", height, width)), NULL);
}
