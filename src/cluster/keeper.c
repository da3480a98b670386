/* The keeper makes the cluster's mount and PID namespaces (and without root its user namespace) and then only
 * waits. If it ends, the kernel ends every process and mount of the cluster, and so its networks. If the
 * server crashes, the keeper stays, so containers run on until another server adopts them.
 *
 * It is forked from the command and the server from it, with no exec: that saves linking twice, and they
 * share their pages. It has no loop and no threads, which is what lets it fork again later. */
#include "cluster/keeper.h"

#include "base/fs.h"
#include "base/log_file.h"
#include "cluster/control.h"
#include "cluster/server.h"
#include "cluster/user_namespace.h"

#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The descriptors that the keeper inherits, once it has put them in order. */
enum {
    FD_REPORT = 3,
    FD_OWNER,
    FD_FIRST_FREE,
};

typedef struct {
    Cluster cluster;
    StartMode mode;
    bool isolated; /* it has namespaces */
    pid_t server;
} Keeper;

static int open_log(const Keeper *keeper, Error *err)
{
    return keeper->mode.foreground ? 0 : log_to_file(cluster_path(&keeper->cluster, "server.log"), err);
}

/* Takes `report`. */
static void start_server(Keeper *keeper, int report)
{
    SCRATCH_SCOPE;
    g_auto(Error) err = { 0 };
    pid_t self = getpid();
    if (keeper->server > 0)
        error_set(&err, REASON_CONFLICT, "the cluster's server is already running");
    else if (open_log(keeper, &err) == 0 && (keeper->server = fork()) < 0)
        error_errno(&err, "fork the server");

    if (err.message) {
        control_reply(report, &err);
    } else if (keeper->server == 0) {
        prctl(PR_SET_NAME, "coracle-server");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != self)
            _exit(1);
        interrupts_release();
        dup2(report, FD_REPORT);
        fcntl(FD_REPORT, F_SETFD, FD_CLOEXEC);
        close_range(FD_REPORT + 1, ~0U, 0);
        server_main(&keeper->cluster, FD_REPORT);
    }
    close(report);
}

/* Reap all that have ended: the server, and the orphans that process 1 inherits. */
static void reap(Keeper *keeper)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != keeper->server)
            continue;
        SCRATCH_SCOPE;
        if (WIFSIGNALED(status))
            log_error("the server was ended by signal %d (%s)", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
        if (status == 0 || !keeper->isolated || keeper->mode.foreground)
            _exit(status != 0);
        keeper->server = 0;
    }
}

static void handle_signal(Keeper *keeper, int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD)
        reap(keeper);
    else if (keeper->server > 0)
        kill(keeper->server, SIGTERM);
    else
        _exit(0);
}

static int mount_own(const Keeper *keeper, Error *err)
{
    const char *run = cluster_path(&keeper->cluster, "run");
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_errno(err, "keep the cluster's mounts from the machine");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, "mount /proc for the cluster (in a container, that needs --privileged)");
    if (dir_make(AT_FDCWD, run, 0700, err) < 0)
        return -1;
    if (mount("tmpfs", run, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
        return error_errno(err, "mount a tmpfs on %s", run);
    return 0;
}

/* Returns only if it cannot start. */
static int keeper_main(Keeper *keeper, Error *err)
{
    prctl(PR_SET_NAME, "coracle-keeper");
    if (cluster_take_role(&keeper->cluster, "keeper", err) < 0 ||
        (keeper->isolated && mount_own(keeper, err) < 0))
        return -1;
    int requests = control_listen(&keeper->cluster, "keeper", err);
    if (requests < 0)
        return -1;

    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigprocmask(SIG_SETMASK, &set, NULL);
    struct pollfd fds[] = {
        { signalfd(-1, &set, SFD_CLOEXEC), POLLIN },
        { requests, POLLIN },
        { keeper->mode.attached ? FD_OWNER : -1, POLLIN },
    };
    /* A command that died before we took the role may have been cleared up after without us. */
    struct pollfd owner = { FD_OWNER, POLLIN };
    if (poll(&owner, 1, 0) > 0)
        _exit(1);

    malloc_trim(0);
    start_server(keeper, FD_REPORT);
    for (;;) {
        if (poll(fds, COUNT(fds), -1) < 0)
            continue;
        if (fds[2].revents)
            _exit(1);
        if (fds[0].revents)
            handle_signal(keeper, fds[0].fd);
        int report = fds[1].revents ? accept4(requests, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (report < 0)
            continue;
        /* A server gives up its lock a moment before it can be reaped. */
        if (keeper->server > 0 && !cluster_pid(&keeper->cluster, "server"))
            waitid(P_PID, (id_t)keeper->server, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
        reap(keeper);
        start_server(keeper, report);
    }
}

/* Leave the command's session, directory and descriptors behind. */
static int detach(const Keeper *keeper, int report, int owner, Error *err)
{
    interrupts_release();
    report = fcntl(report, F_DUPFD, FD_FIRST_FREE);
    owner = fcntl(owner, F_DUPFD, FD_FIRST_FREE);
    dup2(report, FD_REPORT);
    dup2(owner, FD_OWNER);
    close_range(FD_FIRST_FREE, ~0U, 0);

    AUTO_FD int null = open("/dev/null", O_RDWR);
    if (setsid() < 0 || chdir("/") < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return error_errno(err, "detach the keeper");
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    return open_log(keeper, err);
}

static int make_namespaces(Error *err)
{
    if (user_namespace_enter(err) < 0)
        return -1;
    if (unshare(CLONE_NEWNS | CLONE_NEWPID) < 0)
        return error_set(err, REASON_UNAVAILABLE,
                         "cannot make mount and PID namespaces (%s); in a container use --privileged, or "
                         "use --nodes 0",
                         g_strerror(errno));
    return 0;
}

/* A new PID namespace is for one's children, so a go-between makes it, forks the keeper and ends. */
static int launch(Keeper *keeper, int report, int owner, Error *err)
{
    if (detach(keeper, report, owner, err) < 0 || (keeper->isolated && make_namespaces(err) < 0))
        return -1;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "fork the keeper");
    return pid == 0 ? keeper_main(keeper, err) : 0;
}

int keeper_start(const Cluster *cluster, StartMode mode, Error *err)
{
    AUTO_FD int owner = pidfd_open(getpid(), 0);
    if (owner < 0)
        return error_errno(err, "open a pidfd, which needs Linux 5.3 or later");
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    AUTO_FD int ours = pair[0];
    AUTO_FD int theirs = pair[1];

    fflush(stdout);
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "fork");
    if (pid == 0) {
        Keeper keeper = { *cluster, mode, .isolated = cluster_has_network(cluster) };
        keeper.cluster.lock = keeper.cluster.claim = -1;
        if (launch(&keeper, theirs, owner, err) < 0)
            control_reply(FD_REPORT, err);
        _exit(0);
    }
    waitpid(pid, NULL, 0);
    return TAKE_FD(ours);
}
