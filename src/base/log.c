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
    va_list args;
    va_start(args, format);
    const char *message = strfv(format, args);
    va_end(args);
    fprintf(stderr, "%s %s %s\n", time_format(clock_now(), 3), names[level], str_printable(message));
}
