/* coracle run. The keeper watches this process, so even SIGKILL leaves nothing running; and the cluster stays
 * transient, so the next command clears what is then left on disk. */
#include "cli/inspect.h"
#include "cli/program.h"
#include "cli/up.h"
#include "cluster/control.h"
#include "object/meta.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static int run_program(const Cluster *cluster, StrList argv, Error *err)
{
    sigset_t signals;
    interrupts_set(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "fork");
    if (pid == 0) {
        interrupts_release();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        program_become(cluster, argv);
    }
    for (;;) {
        siginfo_t info;
        int status, number = sigwaitinfo(&signals, &info);
        if (waitpid(pid, &status, WNOHANG) == pid)
            return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        /* What the terminal sends, it has sent to the program too. */
        if (number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL)
            kill(pid, number);
    }
}

typedef struct {
    Target target;
    const char *path;
} Keepsake;

static int write_snapshot(void *data, Error *err)
{
    const Keepsake *keepsake = data;
    return inspect_snapshot(&keepsake->target, keepsake->path, true, err);
}

/* The command's own status is what counts, so a failure here is only reported. */
static void keep_snapshot(const Cluster *cluster, const char *path)
{
    g_auto(Error) err = { 0 };
    if (run_in_child(write_snapshot, &(Keepsake){ { cluster_path(cluster, "kubeconfig") }, path }, false,
                     "the snapshot", &err) < 0)
        cli_say("coracle: keep a snapshot: %s", err.message);
    else
        cli_say("Kept a snapshot; read it with `coracle why %s`.", path);
}

static int run(const Invocation *call, Error *err)
{
    if (!call->program.len)
        return error_set(err, REASON_BAD_REQUEST,
                         "a command must follow \"--\", as in `coracle run -- make test`");
    g_auto(Cluster) cluster = CLUSTER_NONE;
    int status = bring_up(call, str_cat("run-", random_suffix(8)), true, &cluster, err);
    if (status == 0)
        status = run_program(&cluster, call->program, err);
    if (!cluster.dir)
        return status;

    if (status != 0 && cli_flag(call, "snapshot-on-failure") && cluster_pid(&cluster, "server"))
        keep_snapshot(&cluster, cli_value(call, "snapshot-on-failure"));
    fd_close(&cluster.lock);
    g_auto(Cluster) locked = CLUSTER_NONE;
    g_auto(Error) failure = { 0 };
    if ((cluster_open(cluster.home, cluster.name, OPEN_CHANGE, &locked, &failure) < 0 ||
         cluster_remove(&locked, &failure) < 0) &&
        failure.reason != REASON_NOT_FOUND) {
        cli_say("coracle: remove the cluster: %s", failure.message);
        return status ? status : 1;
    }
    return status;
}

const Command command_run = {
    .name = "run",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENT]...",
    .summary = "run a command with a throwaway cluster",
    .details =
        "The command gets the cluster in KUBECONFIG and its name in CORACLE_CLUSTER. When it ends the cluster\n"
        "is deleted, and its exit status is coracle's.",
    .example = "coracle run --image operator.tar -f deploy/ -- go test ./e2e",
    .options = (const Option[]){ UP_OPTIONS,
                                 { "snapshot-on-failure", 0, "FILE",
                                   "if the command fails, keep a snapshot for `coracle why`" },
                                 { 0 } },
    .runs_program = true,
    .run = run,
};
