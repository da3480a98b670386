#include "base/error.h"

#define FORMAT(format)                               \
    ({                                               \
        va_list args;                                \
        va_start(args, format);                      \
        char *made = g_strdup_vprintf(format, args); \
        va_end(args);                                \
        made;                                        \
    })

static int replace(Error *err, Error with)
{
    error_clear(err);
    *err = with;
    return -1;
}

int error_set(Error *err, Reason reason, const char *format, ...)
{
    return err ? replace(err, (Error){ .reason = reason, .message = FORMAT(format) }) : -1;
}

int error_errno(Error *err, const char *format, ...)
{
    if (!err)
        return -1;
    int code = errno;
    g_autofree char *what = FORMAT(format);
    replace(err, (Error){ REASON_INTERNAL, code, g_strconcat(what, ": ", g_strerror(code), NULL) });
    errno = code;
    return -1;
}

int error_wrap(Error *err, const char *format, ...)
{
    if (!err)
        return -1;
    g_autofree char *context = FORMAT(format);
    g_autofree char *inner = err->message;
    err->message = g_strconcat(context, ": ", inner, NULL);
    return -1;
}

int error_copy(Error *to, const Error *from)
{
    return to ? replace(to,
                        (Error){ from->reason, from->code, g_strdup(from->message), g_strdup(from->status) })
              : -1;
}

int error_ignore(Error *err, Reason reason)
{
    if (!err || err->reason != reason)
        return -1;
    error_clear(err);
    return 0;
}

void error_clear(Error *err)
{
    if (!err)
        return;
    g_free(err->message);
    g_free(err->status);
    *err = (Error){ 0 };
}
