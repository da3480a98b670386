#include "base/clock.h"

#include "base/scratch.h"
#include "base/str.h"

#include <stdio.h>
#include <time.h>

#define DAY (24 * HOUR)
#define YEAR (365 * DAY)
/* Of the years 0000 to 9999, which are all that RFC 3339 can write. */
#define FIRST_SECOND INT64_C(-62167219200)
#define LAST_SECOND INT64_C(253402300799)

static Duration advanced;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec + advanced;
}

Time clock_now(void)
{
    return read_clock(CLOCK_REALTIME);
}

Duration clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void clock_advance(Duration by)
{
    advanced += by;
}

/* Read exactly `digits` digits, and then `next` unless it is 0. */
static bool read_field(const char **text, int digits, char next, int *ret)
{
    for (*ret = 0; digits--; ++*text) {
        if (!g_ascii_isdigit(**text))
            return false;
        *ret = *ret * 10 + (**text - '0');
    }
    return !next || *(*text)++ == next;
}

/* Read ".DIGITS", if it is there. */
static double read_fraction(const char **text)
{
    double fraction = 0, scale = 1;
    if (**text == '.')
        for (++*text; g_ascii_isdigit(**text); ++*text)
            if (scale < 1e15) {
                fraction = fraction * 10 + (**text - '0');
                scale *= 10;
            }
    return fraction / scale;
}

static bool read_zone(const char *text, int *ret_seconds)
{
    int hours = 0, minutes = 0;
    char sign = *text++;
    if (sign != 'Z' && !((sign == '+' || sign == '-') && read_field(&text, 2, ':', &hours) &&
                         read_field(&text, 2, 0, &minutes)))
        return false;
    *ret_seconds = (sign == '-' ? -60 : 60) * (hours * 60 + minutes);
    return !*text && hours <= 24 && minutes <= 60;
}

bool time_parse_exact(const char *text, int64_t *ret_seconds, Duration *ret_nanos)
{
    struct tm tm = { 0 };
    if (!read_field(&text, 4, '-', &tm.tm_year) || !read_field(&text, 2, '-', &tm.tm_mon) ||
        !read_field(&text, 2, 'T', &tm.tm_mday) || !read_field(&text, 2, ':', &tm.tm_hour) ||
        !read_field(&text, 2, ':', &tm.tm_min) || !read_field(&text, 2, 0, &tm.tm_sec))
        return false;
    /* The calendar repeats every 400 years, and GLib has no year 0. */
    if (!g_date_valid_dmy(tm.tm_mday, tm.tm_mon, tm.tm_year + 400) || tm.tm_hour > 23 || tm.tm_min > 59 ||
        tm.tm_sec > 59)
        return false;
    if (text[0] == '.' && !g_ascii_isdigit(text[1]))
        return false;
    Duration nanos = (Duration)(read_fraction(&text) * SECOND + 1e-4);
    int offset;
    if (!read_zone(text, &offset))
        return false;
    tm.tm_year -= 1900;
    tm.tm_mon -= 1;
    *ret_seconds = timegm(&tm) - offset;
    *ret_nanos = nanos;
    return true;
}

bool time_parse(const char *text, Time *ret)
{
    int64_t seconds, nanos, limit = INT64_MAX / SECOND - 1;
    if (!time_parse_exact(text, &seconds, &nanos))
        return false;
    *ret = CLAMP(seconds, -limit, limit) * SECOND + nanos;
    return true;
}

char *time_format_exact(int64_t seconds, Duration nanos, int digits)
{
    /* Nearly every call is for the present second. */
    static _Thread_local int64_t last = INT64_MIN;
    static _Thread_local char date[20];
    seconds = CLAMP(seconds, FIRST_SECOND, LAST_SECOND);
    if (seconds != last) {
        struct tm tm;
        gmtime_r(&(time_t){ seconds }, &tm);
        g_snprintf(date, sizeof(date), "%04d-%02d-%02dT%02d:%02d:%02d", tm.tm_year + 1900, tm.tm_mon + 1,
                   tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec);
    }
    last = seconds;
    return digits ? strf("%s.%.*sZ", date, digits, strf("%09" PRId64, nanos)) : str_cat(date, "Z");
}

char *time_format(Time time, int digits)
{
    return time_format_exact(time / SECOND - (time % SECOND < 0), (time % SECOND + SECOND) % SECOND, digits);
}

Duration duration_seconds(int64_t count)
{
    /* A century: long enough to mean never, and safe to add to the present. */
    int64_t limit = 100 * YEAR / SECOND;
    return CLAMP(count, -limit, limit) * SECOND;
}

static Duration read_unit(const char **text)
{
    static const struct {
        const char *name;
        Duration size;
    } units[] = {
        { "ns", 1 },
        { "us", MICROSECOND },
        { "\u00b5s", MICROSECOND },
        { "\u03bcs", MICROSECOND },
        { "ms", MILLISECOND },
        { "s", SECOND },
        { "m", MINUTE },
        { "h", HOUR },
    };
    for (size_t i = 0; i < COUNT(units); i++)
        if (str_starts(*text, units[i].name)) {
            *text += strlen(units[i].name);
            return units[i].size;
        }
    return 0;
}

bool duration_parse(const char *text, Duration *ret)
{
    bool negative = *text == '-';
    text += negative || *text == '+';
    __int128 total = 0;
    if (!*text)
        return false;
    if (str_eq(text, "0"))
        text++;
    while (*text) {
        if (!g_ascii_isdigit(text[*text == '.']))
            return false;
        __int128 whole = 0;
        for (; g_ascii_isdigit(*text) && whole <= INT64_MAX; text++)
            whole = whole * 10 + (*text - '0');
        double fraction = read_fraction(&text);
        Duration unit = read_unit(&text);
        total += whole * unit + (Duration)(fraction * (double)unit + 1e-4);
        if (!unit || total > (__int128)INT64_MAX + negative)
            return false;
    }
    *ret = (Duration)(negative ? -total : total);
    return true;
}

/* `amount` in `unit`s, with as much fraction as it needs. */
static const char *decimal(uint64_t amount, uint64_t unit)
{
    char *fraction = strf("%" PRIu64, unit + amount % unit);
    fraction[0] = '.';
    for (char *end = fraction + strlen(fraction); end > fraction && strchr("0.", end[-1]);)
        *--end = '\0';
    return strf("%" PRIu64 "%s", amount / unit, fraction);
}

char *duration_format(Duration duration)
{
    const char *sign = duration < 0 ? "-" : "";
    uint64_t size = duration < 0 ? -(uint64_t)duration : (uint64_t)duration;
    if (size && size < MICROSECOND)
        return str_cat(sign, decimal(size, 1), "ns");
    if (size && size < MILLISECOND)
        return str_cat(sign, decimal(size, MICROSECOND), "\u00b5s");
    if (size && size < SECOND)
        return str_cat(sign, decimal(size, MILLISECOND), "ms");
    const char *hours = size >= HOUR ? strf("%" PRIu64 "h", size / HOUR) : "";
    const char *minutes = size >= MINUTE ? strf("%" PRIu64 "m", size % HOUR / MINUTE) : "";
    return str_cat(sign, hours, minutes, decimal(size % MINUTE, SECOND), "s");
}

char *duration_human(Duration duration)
{
    static const struct {
        Duration below, major, minor;
        const char *names;
    } steps[] = {
        { 2 * MINUTE, SECOND, 0, "s" }, { 10 * MINUTE, MINUTE, SECOND, "ms" },
        { 3 * HOUR, MINUTE, 0, "m" },   { 8 * HOUR, HOUR, MINUTE, "hm" },
        { 2 * DAY, HOUR, 0, "h" },      { 8 * DAY, DAY, HOUR, "dh" },
        { 2 * YEAR, DAY, 0, "d" },      { 8 * YEAR, YEAR, DAY, "yd" },
        { FOREVER, YEAR, 0, "y" },
    };
    if (duration <= -2 * SECOND)
        return str_copy("<invalid>");
    duration = MAX(duration, 0);
    size_t i = 0;
    while (i + 1 < COUNT(steps) && duration >= steps[i].below)
        i++;
    char *major = strf("%" PRId64 "%c", duration / steps[i].major, steps[i].names[0]);
    int64_t minor = steps[i].minor ? duration % steps[i].major / steps[i].minor : 0;
    return minor ? strf("%s%" PRId64 "%c", major, minor, steps[i].names[1]) : major;
}
