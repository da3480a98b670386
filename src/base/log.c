#include "base/log.h"

#include "base/base.h"

#include <stdio.h>

bool log_debugging(void)
{
    static int enabled = -1;
    if (enabled < 0)
        enabled = !str_empty(getenv("CORACLE_DEBUG"));
    return enabled;
}

void log_write(LogLevel level, const char *format, ...)
{
    static const char *const names[] = { "debug", "info ", "warn ", "error" };
    SCRATCH_SCOPE;
    const char *message = STR_FORMAT_ARGS(format);
    fprintf(stderr, "%s %s %s\n", time_format(clock_now(), 3), names[level], str_printable(message));
}
