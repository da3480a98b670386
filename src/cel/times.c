/* Timestamps, from the year 1 to 9999, and durations. */
#include "cel/library.h"

#include <time.h>

#define FIRST_SECOND (-62135596800)
#define LAST_SECOND 253402300799

typedef enum {
    PART_YEAR,
    PART_MONTH,
    PART_DAY_OF_YEAR,
    PART_DAY_OF_MONTH,
    PART_DATE,
    PART_DAY_OF_WEEK,
    PART_HOURS,
    PART_MINUTES,
    PART_SECONDS,
    PART_MILLISECONDS,
} Part;

Value cel_timestamp(int64_t seconds, int64_t nanos)
{
    if (nanos < 0) {
        seconds--;
        nanos += SECOND;
    }
    if (seconds < FIRST_SECOND || seconds > LAST_SECOND)
        return value_error("timestamp overflow");
    return (Value){ .tag = T_TIMESTAMP, .len = (uint32_t)nanos, .integer = seconds };
}

Value cel_parse_timestamp(const char *text)
{
    int64_t seconds, nanos;
    if (!time_parse_exact(text, &seconds, &nanos))
        return value_error("type conversion error from 'string' to 'google.protobuf.Timestamp'");
    return cel_timestamp(seconds, nanos);
}

const char *cel_fraction(int64_t nanos)
{
    char *text = strf(".%09" PRId64, nanos);
    for (size_t len = strlen(text); len && strchr(".0", text[len - 1]); len--)
        text[len - 1] = '\0';
    return text;
}

const char *cel_format_timestamp(Value timestamp)
{
    int digits = (int)strlen(cel_fraction(timestamp.len)) - 1;
    return time_format_exact(timestamp.integer, timestamp.len, MAX(digits, 0));
}

static Value to_timestamp(const Invocation *call)
{
    Value from = call->args[0];
    return from.tag == T_INT ? cel_timestamp(from.integer, 0) : cel_parse_timestamp(value_str(from));
}

static Value to_duration(const Invocation *call)
{
    Duration duration;
    if (!duration_parse(value_str(call->args[0]), &duration))
        return value_error("type conversion error from 'string' to 'google.protobuf.Duration'");
    return value_integer(T_DURATION, duration);
}

/* Seconds east of UTC in a zone such as "Europe/Paris" or "-08:00". */
static bool zone_offset(const char *zone, int64_t when, int64_t *ret)
{
    const char *before, *after;
    if (str_cut(zone, ":", &before, &after)) {
        int64_t h, m;
        if (!str_to_int(before + (*before == '+'), &h) || !str_to_int(after, &m) || h < -23 || h > 23 ||
            m < 0 || m > 59)
            return false;
        *ret = 60 * (60 * h + (*zone == '-' ? -m : m));
        return true;
    }
    /* GLib would also take a path to any file. */
    if (*zone == '/' || strchr(zone, '.'))
        return false;
    g_autoptr(GTimeZone) rules = g_time_zone_new_identifier(str_or(zone, "UTC"));
    if (rules)
        *ret = g_time_zone_get_offset(rules, g_time_zone_find_interval(rules, G_TIME_TYPE_UNIVERSAL, when));
    return rules;
}

static Value timestamp_part(const Invocation *call)
{
    Value time = call->args[0];
    int64_t offset = 0;
    if (call->count > 1) {
        call->run->work += 50000; /* it reads a file */
        if (!zone_offset(value_str(call->args[1]), time.integer, &offset))
            return value_error("unknown time zone %s", value_str(call->args[1]));
    }
    struct tm tm;
    gmtime_r(&(time_t){ time.integer + offset }, &tm);
    const int64_t parts[] = {
        tm.tm_year + 1900, tm.tm_mon,  tm.tm_yday, tm.tm_mday - 1, tm.tm_mday,
        tm.tm_wday,        tm.tm_hour, tm.tm_min,  tm.tm_sec,      time.len / MILLISECOND
    };
    return value_int(parts[call->variant]);
}

static Value duration_part(const Invocation *call)
{
    static const Duration units[] = { [PART_HOURS] = HOUR, MINUTE, SECOND, MILLISECOND };
    return value_int(call->args[0].integer / units[call->variant]);
}

/* clang-format off */
#define DATE_PART(name, part)                                          \
    { name, "Timestamp.() int", timestamp_part, .variant = part },     \
    { name, "Timestamp.(string) int", timestamp_part, .variant = part }
#define TIME_PART(name, part) DATE_PART(name, part), { name, "Duration.() int", duration_part, .variant = part }
/* clang-format on */

const Overload cel_times[] = {
    { "timestamp", "(string) Timestamp", to_timestamp },
    { "timestamp", "(int) Timestamp", to_timestamp },
    { "timestamp", "(Timestamp) Timestamp", cel_same },
    { "duration", "(string) Duration", to_duration },
    { "duration", "(Duration) Duration", cel_same },
    DATE_PART("getFullYear", PART_YEAR),
    DATE_PART("getMonth", PART_MONTH),
    DATE_PART("getDayOfYear", PART_DAY_OF_YEAR),
    DATE_PART("getDayOfMonth", PART_DAY_OF_MONTH),
    DATE_PART("getDate", PART_DATE),
    DATE_PART("getDayOfWeek", PART_DAY_OF_WEEK),
    TIME_PART("getHours", PART_HOURS),
    TIME_PART("getMinutes", PART_MINUTES),
    TIME_PART("getSeconds", PART_SECONDS),
    TIME_PART("getMilliseconds", PART_MILLISECONDS),
    { 0 },
};
