/* Child processes, without blocking the loop. No shell is involved. */
#pragma once

#include "base/fiber.h"

typedef struct {
    const char *const *argv; /* argv[0] is looked up on PATH */
    const char *const *env;  /* NULL: ours */
    const int *fds;          /* become its descriptors 0, 1, 2, ...; -1 is /dev/null */
    size_t fd_count;         /* the rest of 0 to 2 are /dev/null, and all others are closed */
    const char *dir;         /* its working directory; NULL: ours */
    bool new_session;
} ProcessSpec;

/* Returns a pidfd, and the pid in *ret_pid unless that is NULL. A missing program is REASON_NOT_FOUND. */
int process_start(const ProcessSpec *spec, pid_t *ret_pid, Error *err);
/* Wait for a child, and reap it. Returns its exit status, or 128 plus the signal that ended it. */
int process_wait(int pidfd, Duration timeout, Error *err);
/* Send SIGKILL to a child, and reap it; this cannot be cancelled. */
void process_kill(int pidfd);

/* Run a program to its end with `input`. Fails, quoting its standard error, unless it exits with 0.
 * Its standard output goes to *ret_output unless that is NULL. */
int process_run(const char *const *argv, Bytes input, Duration timeout, Bytes *ret_output, Error *err);
