/* The server's log: one line on standard error for each call, with control characters escaped. */
#pragma once

#include "base/macros.h"

typedef enum {
    LEVEL_DEBUG, /* shown when CORACLE_DEBUG is set */
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
} LogLevel;

bool log_debugging(void);
void log_write(LogLevel level, const char *format, ...) PRINTF(2, 3);

#define log_debug(...) (log_debugging() ? log_write(LEVEL_DEBUG, __VA_ARGS__) : (void)0)
#define log_info(...) log_write(LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LEVEL_ERROR, __VA_ARGS__)
