/* `crun exec`, as a child of ours: unlike a container, it need not outlive the server. */
#include "runtime/exec.h"

#include "base/fs.h"
#include "base/process.h"
#include "doc/json.h"
#include "runtime/mount.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#define OUTPUT_MAX (10 * KIB)
#define TERMINAL_TIMEOUT MINUTE

/* Wait until `fd` is readable or the process has ended. */
static int wait_either(int fd, int pidfd, Duration timeout, Error *err)
{
    struct epoll_event readable = { .events = EPOLLIN };
    AUTO_FD int both = epoll_create1(EPOLL_CLOEXEC);
    if (both < 0 || epoll_ctl(both, EPOLL_CTL_ADD, fd, &readable) < 0 ||
        epoll_ctl(both, EPOLL_CTL_ADD, pidfd, &readable) < 0)
        return error_errno(err, "wait for a command");
    return fiber_wait_fd(both, FD_READ, timeout, err);
}

/* A file in memory that describes the process: the container's own, with another command. */
static int describe_process(const Bundle *bundle, StrList command, bool terminal, Error *err)
{
    Bytes text;
    const Doc *config;
    if (file_read(AT_FDCWD, str_cat(bundle->dir, "/config.json"), 64 * MIB, &text, err) < 0 ||
        json_parse(text, &config, err) < 0)
        return error_set(err, REASON_NOT_FOUND, "container is not running");
    const Doc *process = doc_get(config, "process");
    doc_set(&process, "args", doc_of_strings(command));
    doc_set_bool(&process, "terminal", terminal);
    if (terminal && !doc_bool(config, "process.terminal"))
        doc_append(&process, "env", doc_of_str("TERM=xterm"));

    AUTO_FD int file = memfd_create("process", MFD_CLOEXEC);
    if (file < 0)
        return error_errno(err, "describe a command");
    return fd_write_all(file, bytes_of(json_text(process)), err) < 0 ? -1 : TAKE_FD(file);
}

/* Listen at `name` in the bundle, where crun will hand over the terminal. */
static int listen_for_terminal(const Bundle *bundle, const char *name, Error *err)
{
    AUTO_FD int dir = dir_open(AT_FDCWD, bundle->dir, err);
    if (dir < 0)
        return -1;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    g_strlcpy(address.sun_path, str_cat(path_of_fd(dir), "/", name), sizeof address.sun_path);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        return error_errno(err, "listen for a terminal");
    return TAKE_FD(fd);
}

/* Returns the terminal, or -1 if crun ends without sending one. */
static int receive_terminal(int listener, int pidfd)
{
    if (wait_either(listener, pidfd, TERMINAL_TIMEOUT, NULL) < 0)
        return -1;
    AUTO_FD int peer = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (peer < 0 || wait_either(peer, pidfd, TERMINAL_TIMEOUT, NULL) < 0)
        return -1;

    char name[256];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = { .msg_iov = &(struct iovec){ name, sizeof name },
                              .msg_iovlen = 1,
                              .msg_control = control,
                              .msg_controllen = sizeof control };
    int terminal = -1;
    if (recvmsg(peer, &message, MSG_CMSG_CLOEXEC) > 0 && CMSG_FIRSTHDR(&message))
        memcpy(&terminal, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof terminal);
    return terminal;
}

static int spawn(const Bundle *bundle, StrList command, const int fds[3], const char *console, Exec *ret,
                 Error *err)
{
    AUTO_FD int description = describe_process(bundle, command, console != NULL, err);
    if (description < 0)
        return -1;
    const char *pid_file = str_cat(bundle->dir, "/exec-", random_uuid());
    Bundle entered = *bundle;
    entered.cgroup = cgroup_of_member(bundle->cgroups, bundle->cgroup, container_pid(bundle));
    StrList argv = runtime_command(&entered);
    str_list_add(&argv, "exec");
    str_list_add(&argv, "--process=/proc/self/fd/3");
    str_list_add(&argv, str_cat("--pid-file=", pid_file));
    if (console)
        str_list_add(&argv, str_cat("--console-socket=", console));
    str_list_add(&argv, bundle->id);

    ProcessSpec crun = {
        .argv = str_list_terminated(argv),
        .env = runtime_environment(NULL),
        .fds = (const int[]){ fds[0], fds[1], fds[2], description },
        .fd_count = 4,
        .dir = bundle->dir,
        .new_session = true,
    };
    int pidfd = process_start(&crun, NULL, err);
    if (pidfd < 0)
        return -1;
    *ret = (Exec){ .pidfd = pidfd, .terminal = -1, .pid_file = pid_file };
    return 0;
}

static int start_on_terminal(const Bundle *bundle, StrList command, Exec *ret, Error *err)
{
    const char *console = str_cat("console-", random_uuid());
    AUTO_FD int complaints = memfd_create("errors", MFD_CLOEXEC);
    AUTO_FD int listener = listen_for_terminal(bundle, console, err);
    if (listener < 0)
        return -1;
    int result = spawn(bundle, command, (const int[]){ -1, -1, complaints }, console, ret, err);
    if (result == 0)
        ret->terminal = receive_terminal(listener, ret->pidfd);
    unlink(str_cat(bundle->dir, "/", console));
    if (result < 0 || ret->terminal >= 0)
        return result;

    Bytes text = bytes_of("");
    exec_finish(ret, SECOND, NULL);
    file_read(AT_FDCWD, path_of_fd(complaints), OUTPUT_MAX, &text, NULL);
    return error_set(err, REASON_INTERNAL, "OCI runtime exec failed: %s", str_trim(text.data));
}

int exec_start(const Bundle *bundle, StrList command, const int fds[3], Exec *ret, Error *err)
{
    return fds ? spawn(bundle, command, fds, NULL, ret, err) : start_on_terminal(bundle, command, ret, err);
}

/* Killing crun alone would leave the process running. It leads a session, so its children go with it. */
static void exec_kill(Exec *exec)
{
    Bytes text;
    int64_t pid;
    if (file_read(AT_FDCWD, exec->pid_file, KIB, &text, NULL) == 0 && str_to_int(text.data, &pid) &&
        pid > 1 && kill((pid_t)-pid, SIGKILL) < 0)
        kill((pid_t)pid, SIGKILL);
    process_kill(exec->pidfd);
}

int exec_finish(Exec *exec, Duration timeout, Error *err)
{
    int code = process_wait(exec->pidfd, timeout, err);
    if (code < 0)
        exec_kill(exec);
    unlink(exec->pid_file);
    fd_close(&exec->pidfd);
    fd_close(&exec->terminal);
    return code;
}

/* Read until the pipe ends, or the process has ended and left it empty: its children may keep it open. */
static void collect_output(int pipe_fd, int pidfd, Duration deadline, GString *output)
{
    char chunk[4 * KIB];
    for (Duration left;
         (left = deadline - clock_monotonic()) > 0 && wait_either(pipe_fd, pidfd, left, NULL) == 0;) {
        ssize_t len = read(pipe_fd, chunk, sizeof chunk);
        if (len <= 0)
            return;
        g_string_append_len(output, chunk, (gssize)MIN((size_t)len, OUTPUT_MAX - output->len));
    }
}

int exec_run(const Bundle *bundle, StrList command, Duration timeout, const char **ret_output, Error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    AUTO_FD int reader = ends[0];
    fcntl(reader, F_SETFL, O_NONBLOCK);
    Exec exec;
    int started = exec_start(bundle, command, (const int[]){ -1, ends[1], ends[1] }, &exec, err);
    close(ends[1]);
    if (started < 0)
        return -1;

    Duration deadline = clock_monotonic() + MIN(timeout, FOREVER / 2);
    GString *output = scratch_buffer();
    collect_output(reader, exec.pidfd, deadline, output);
    *ret_output = scratch_defer(g_free, g_utf8_make_valid(output->str, (gssize)output->len));
    return exec_finish(&exec, MAX(deadline - clock_monotonic(), MILLISECOND), err);
}
