/* Blocking waits that a signal can end, and the messages between our processes. */
#include "cluster/control.h"

#include "base/fs.h"
#include "cluster/lifecycle.h"
#include "cluster/user_namespace.h"
#include "doc/json.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define MESSAGE_MAX (64 * KIB)
#define ERROR_TEXT_MAX (8 * KIB)

static int interrupts = -1, last_interrupt;

void interrupts_set(sigset_t *ret)
{
    sigemptyset(ret);
    const int wanted[] = { SIGINT, SIGTERM, SIGHUP };
    for (size_t i = 0; i < COUNT(wanted); i++) {
        struct sigaction action; /* what the caller ignores, as under nohup, stays ignored */
        if (sigaction(wanted[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(ret, wanted[i]);
    }
}

void interrupts_catch(void)
{
    sigset_t set;
    interrupts_set(&set);
    sigprocmask(SIG_BLOCK, &set, NULL);
    interrupts = signalfd(interrupts, &set, SFD_CLOEXEC);
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would leave no child to wait for */
}

int interrupts_last(void)
{
    return last_interrupt;
}

void interrupts_release(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    fd_close(&interrupts);
}

void progress_say(const char *what)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "Waiting for %s ...\n", what);
}

int wait_readable(int fd, Duration timeout, const char *what, Error *err)
{
    struct pollfd fds[] = { { fd, POLLIN }, { interrupts, POLLIN } };
    for (Duration start = clock_monotonic(), left = timeout; left > 0;
         left = timeout - (clock_monotonic() - start)) {
        int ready = poll(fds, COUNT(fds), (int)(MIN(left, what ? SECOND : HOUR) / MILLISECOND) + 1);
        if (ready < 0 && errno != EINTR)
            return error_errno(err, "poll");
        struct signalfd_siginfo info;
        if (ready > 0 && fds[1].revents && read(interrupts, &info, sizeof(info)) > 0) {
            last_interrupt = (int)info.ssi_signo;
            return error_set(err, REASON_CANCELLED, "interrupted");
        }
        if (ready > 0)
            return 0;
        if (what)
            progress_say(TAKE(what));
    }
    return error_set(err, REASON_TIMEOUT, "timed out");
}

static int control_open(const Cluster *cluster, const char *role, bool listening, Error *err)
{
    /* A socket's address holds 108 bytes, which a path under CORACLE_HOME may not fit in. */
    AUTO_FD int dir = dir_open(AT_FDCWD, cluster->dir, err);
    if (dir < 0)
        return -1;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s.sock", dir, role);
    if (listening)
        unlink(address.sun_path);

    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0), 0);
    const struct sockaddr *generic = (struct sockaddr *)&address;
    if (fd < 0 || (listening ? bind(fd, generic, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
                             : connect(fd, generic, sizeof(address)) < 0))
        return error_errno(err, "%s %s/%s.sock", listening ? "listen on" : "connect to", cluster->dir, role);
    return TAKE_FD(fd);
}

int control_listen(const Cluster *cluster, const char *role, Error *err)
{
    return control_open(cluster, role, true, err);
}

int control_connect(const Cluster *cluster, const char *role, Error *err)
{
    return control_open(cluster, role, false, err);
}

int control_send(int fd, const Doc *message, Error *err)
{
    const char *text = json_text(message);
    return send(fd, text, strlen(text), MSG_NOSIGNAL) < 0 ? error_errno(err, "send a message") : 0;
}

int control_receive(int fd, const Doc **ret, Error *err)
{
    char *text = scratch_alloc(MESSAGE_MAX);
    ssize_t len = TEMP_FAILURE_RETRY(recv(fd, text, MESSAGE_MAX, 0));
    if (len <= 0)
        return error_set(err, REASON_GONE, "the process ended without a reply");
    return json_parse((Bytes){ text, (size_t)len }, ret, err);
}

void control_reply(int fd, const Error *failure)
{
    const Doc *reply = &doc_empty_object;
    if (failure)
        reply = doc_build("{reason:%d, message:%s}", (int)failure->reason,
                          strf("%.*s", (int)ERROR_TEXT_MAX, failure->message));
    control_send(fd, reply, NULL); /* whoever asked may have gone */
}

static int await_reply(int fd, const char *what, const Doc **ret, Error *err)
{
    const Doc *reply = NULL;
    if (wait_readable(fd, FOREVER, what, err) < 0 || control_receive(fd, &reply, err) < 0)
        return -1;
    if (doc_has(reply, "message"))
        return error_set(err, (Reason)doc_int(reply, "reason"), "%s", doc_str(reply, "message"));
    *ret = reply;
    return 0;
}

int control_await(int fd, const char *what, Error *err)
{
    return await_reply(fd, what, &(const Doc *){ NULL }, err);
}

int control_ask(const Cluster *cluster, const Doc *message, const char *what, const Doc **ret, Error *err)
{
    AUTO_FD int process = cluster_process(cluster, "server", err);
    AUTO_FD int fd = process < 0 ? -1 : control_connect(cluster, "server", err);
    return fd < 0 || control_send(fd, message, err) < 0 ? -1 : await_reply(fd, what, ret, err);
}

typedef struct {
    BlockingJob *job;
    void *data;
    int fd;
} Child;

static void child_main(void *data)
{
    Child *child = data;
    g_auto(Error) err = { 0 };
    int result = child->job(child->data, &err);
    fflush(stdout);
    control_reply(child->fd, result < 0 ? &err : NULL);
}

int run_in_child(BlockingJob *job, void *data, bool owning, const char *what, Error *err)
{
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
        interrupts_release();
        signal(SIGPIPE, SIG_IGN);
        if (owning && user_namespace_enter(err) < 0) {
            control_reply(theirs, err);
        } else {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            fiber_main(child_main, &(Child){ job, data, theirs });
        }
        _exit(0);
    }
    fd_close(&theirs);
    int result = control_await(ours, what, err);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return result;
}
