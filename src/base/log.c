#include "base/log.h"

#include "base/base.h"
#include "base/log_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define LOG_MAX ((off_t)(4 * MIB))

static char *log_path;
G_LOCK_DEFINE_STATIC(log_path);

/* Another process that shares the file may have moved it already. */
static int reopen(Error *err)
{
    struct stat status;
    if (stat(log_path, &status) == 0 && status.st_size > LOG_MAX)
        rename(log_path, str_cat(log_path, ".1"));
    AUTO_FD int fd = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || dup2(fd, STDERR_FILENO) < 0 ? error_errno(err, "open %s", log_path) : 0;
}

int log_to_file(const char *path, Error *err)
{
    g_free(log_path);
    log_path = g_strdup(path);
    return reopen(err);
}

static void keep_bounded(void)
{
    struct stat status;
    if (!log_path || fstat(STDERR_FILENO, &status) < 0 || status.st_size <= LOG_MAX)
        return;
    G_LOCK(log_path);
    reopen(NULL);
    G_UNLOCK(log_path);
}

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
    keep_bounded();
    fprintf(stderr, "%s %s %s\n", time_format(clock_now(), 3), names[level], str_printable(message));
}
