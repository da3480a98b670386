/* Running coracle-helper, the short-lived program that holds libarchive and libcurl. */
#pragma once

#include "doc/doc.h"

/* Where the helper finds what it was given. Its reply is JSON on standard output. */
enum {
    HELPER_FD_REQUEST = 0, /* JSON */
    HELPER_FD_DATA = 3,    /* a command's own: the archive to load, the terminal for progress */
};

/* Beside us in a build tree, or in libexec once installed. */
const char *helper_path(void);

/* Run `command` on the machine's network and wait for its reply, or its error. Cancelling the fiber kills
 * it. `data_fd` may be -1. */
int helper_call(const char *command, const Doc *request, int data_fd, const Doc **ret, Error *err);
