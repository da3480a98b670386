/* Further processes in a running container, with its user, environment and restrictions. In a fiber. */
#pragma once

#include "runtime/container.h"

typedef struct {
    int pidfd;            /* of crun, which waits for the process and ends as it does */
    int terminal;         /* the master side, or -1 */
    const char *pid_file; /* in scratch memory */
} Exec;

/* `fds` become its standard streams; -1 is /dev/null. With NULL it gets a terminal instead. */
int exec_start(const Bundle *bundle, StrList command, const int fds[3], Exec *ret, Error *err);
/* Wait for its exit code, and release it. One that is still running after `timeout` is killed. */
int exec_finish(Exec *exec, Duration timeout, Error *err);

/* Both in one, with no input. Gives the first 10 KiB of its output and errors, mixed. */
int exec_run(const Bundle *bundle, StrList command, Duration timeout, const char **ret_output, Error *err);
