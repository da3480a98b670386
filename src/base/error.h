/* An error carries a Kubernetes reason and a message, gains context on its way up, and is reported once,
 * at the top. A function that can fail takes an Error last, and returns -1 after filling it in:
 *
 *     g_auto(Error) err = { 0 };
 *     if (pod_start(pod, &err) < 0)
 *         log_warn("%s", err.message);
 *
 * A caller that does not care why may pass NULL. */
#pragma once

#include "base/macros.h"

typedef enum {
    REASON_NONE,
    REASON_INTERNAL,
    REASON_BAD_REQUEST, /* also bad usage and unreadable input, on the command line */
    REASON_UNAUTHORIZED,
    REASON_FORBIDDEN,
    REASON_NOT_FOUND,
    REASON_METHOD_NOT_ALLOWED,
    REASON_NOT_ACCEPTABLE,
    REASON_ALREADY_EXISTS,
    REASON_CONFLICT,
    REASON_GONE,
    REASON_EXPIRED,
    REASON_TOO_LARGE,
    REASON_UNSUPPORTED_MEDIA_TYPE,
    REASON_INVALID,
    REASON_TOO_MANY_REQUESTS,
    REASON_SERVER_TIMEOUT,
    REASON_UNAVAILABLE,
    REASON_TIMEOUT,
    REASON_CANCELLED,
    REASON_COUNT,
} Reason;

typedef struct {
    Reason reason;
    int code; /* errno, where a system call failed */
    char *message;
    char *status; /* JSON: further members of the Status that reports it; see object/status.h */
} Error;

/* These three return -1, and replace whatever `err` held; their arguments may point into it. */
int error_set(Error *err, Reason reason, const char *format, ...) PRINTF(3, 4);
/* "MESSAGE: strerror(errno)", with REASON_INTERNAL. */
int error_errno(Error *err, const char *format, ...) PRINTF(2, 3);
/* Put "CONTEXT: " before the message, keeping the reason. */
int error_wrap(Error *err, const char *format, ...) PRINTF(2, 3);

/* Make `to` a copy of `from`. Returns -1. */
int error_copy(Error *to, const Error *from);
/* Returns 0 and clears `err` if it has this reason; otherwise returns -1. */
int error_ignore(Error *err, Reason reason);
void error_clear(Error *err);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Error, error_clear)
