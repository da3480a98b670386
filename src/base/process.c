#include "base/process.h"

#include "base/fs.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define MAX_OUTPUT (64 * MIB)

/* Each descriptor goes by way of a number above them all, so that placing one cannot overwrite another. */
static void arrange_fds(posix_spawn_file_actions_t *actions, const ProcessSpec *spec)
{
    int count = MAX((int)spec->fd_count, 3), above = count;
    for (size_t i = 0; i < spec->fd_count; i++)
        above = MAX(above, spec->fds[i] + 1);
    for (int i = 0; i < (int)spec->fd_count; i++)
        if (spec->fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, spec->fds[i], above + i);
    for (int i = 0; i < count; i++)
        if (i < (int)spec->fd_count && spec->fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, above + i, i);
        else
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(actions, count);
}

/* What we block or ignore, SIGPIPE above all, is not for the child to inherit. */
static void reset_signals(posix_spawnattr_t *attributes, bool new_session)
{
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             (new_session ? POSIX_SPAWN_SETSID : 0));
}

int process_start(const ProcessSpec *spec, pid_t *ret_pid, Error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    arrange_fds(&actions, spec);
    if (spec->dir)
        posix_spawn_file_actions_addchdir_np(&actions, spec->dir);
    reset_signals(&attributes, spec->new_session);
    pid_t pid;
    int code = posix_spawnp(&pid, spec->argv[0], &actions, &attributes, (char *const *)spec->argv,
                            spec->env ? (char *const *)spec->env : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (code)
        return error_set(err, code == ENOENT ? REASON_NOT_FOUND : REASON_INTERNAL, "run %s: %s",
                         spec->argv[0], g_strerror(code));

    int pidfd = pidfd_open(pid, 0);
    if (pidfd < 0) {
        error_errno(err, "watch %s", spec->argv[0]);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return -1;
    }
    if (ret_pid)
        *ret_pid = pid;
    return pidfd;
}

static int reap(int pidfd, Error *err)
{
    siginfo_t info;
    if (TEMP_FAILURE_RETRY(waitid(P_PIDFD, pidfd, &info, WEXITED)) < 0)
        return error_errno(err, "wait for a child");
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

int process_wait(int pidfd, Duration timeout, Error *err)
{
    return fiber_wait_fd(pidfd, FD_READ, timeout, err) < 0 ? -1 : reap(pidfd, err);
}

static int reap_job(void *pidfd, Error *err)
{
    return reap(*(int *)pidfd, err);
}

void process_kill(int pidfd)
{
    pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    fiber_offload(reap_job, &pidfd, NULL);
}

static int read_back(int fd, Bytes *ret, Error *err)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? error_errno(err, "seek") : fd_read_all(fd, MAX_OUTPUT, ret, err);
}

/* Its input and output are files in memory, so that no pipe can fill while we wait. */
int process_run(const char *const *argv, Bytes input, Duration timeout, Bytes *ret_output, Error *err)
{
    AUTO_FD int in = memfd_create("stdin", MFD_CLOEXEC);
    AUTO_FD int out = memfd_create("stdout", MFD_CLOEXEC);
    AUTO_FD int errors = memfd_create("stderr", MFD_CLOEXEC);
    if (in < 0 || out < 0 || errors < 0 || fd_write_all(in, input, NULL) < 0 || lseek(in, 0, SEEK_SET) < 0)
        return error_errno(err, "run %s", argv[0]);

    AUTO_FD int pidfd =
        process_start(&(ProcessSpec){ argv, .fds = (int[]){ in, out, errors }, .fd_count = 3 }, NULL, err);
    if (pidfd < 0)
        return -1;
    int status = process_wait(pidfd, timeout, err);
    if (status < 0) {
        process_kill(pidfd);
        return error_wrap(err, "%s", argv[0]);
    }
    if (status > 0) {
        Bytes said = { "" };
        read_back(errors, &said, NULL);
        return error_set(err, REASON_INTERNAL, "%s exited with %d: %s", argv[0], status, str_trim(said.data));
    }
    return ret_output ? read_back(out, ret_output, err) : 0;
}
