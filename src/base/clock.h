/* The one clock, which tests can advance, and the ways that Kubernetes writes time. */
#pragma once

#include "base/macros.h"

typedef int64_t Duration; /* nanoseconds */
typedef int64_t Time;     /* nanoseconds since 1970, UTC; 0 stands for "not set" */

#define MICROSECOND ((Duration)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define FOREVER INT64_MAX

Time clock_now(void);
/* For measuring: never set back, and with no meaning as a date. */
Duration clock_monotonic(void);
/* Jump both forward. Timers that fall due run at the loop's next turn. */
void clock_advance(Duration by);

/* RFC 3339 with any offset and fraction. Dates that a Time cannot hold become the nearest that it can. */
bool time_parse(const char *text, Time *ret);
/* The same for any year, as seconds since 1970 and a fraction. */
bool time_parse_exact(const char *text, int64_t *ret_seconds, Duration *ret_nanos);
/* RFC 3339 in UTC with `digits` (0 to 9) of fraction: 0 for a Kubernetes Time, 6 for a MicroTime. */
char *time_format(Time time, int digits);
/* The same for any year; `nanos` is less than a second, and not negative. */
char *time_format_exact(int64_t seconds, Duration nanos, int digits);

/* `count` seconds, saturating, for counts that users choose. */
Duration duration_seconds(int64_t count);
/* Go's notation: "1h2m3.5s", "250ms". */
bool duration_parse(const char *text, Duration *ret);
char *duration_format(Duration duration);
/* As in kubectl's AGE column: "45s", "3m20s", "2d5h". */
char *duration_human(Duration duration);
