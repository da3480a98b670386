/* A schedule is a set of bits for each field. The next time is found by walking the clock forward, by hours
 * until the day and hour fit and then by minutes, so a time that a change of offset skips never comes and
 * one that it repeats comes twice, as in Kubernetes. */
#include "object/cron.h"

#include <time.h>

/* Marks a field written as "*": the two day fields combine with "and" only if one has it. */
#define ANY ((uint64_t)1 << 63)
#define SEARCH_SECONDS ((int64_t)5 * 366 * 24 * 3600)

typedef struct {
    int64_t min, max;
    const char *const *names; /* from `min` up */
} Bounds;

static const Bounds field_bounds[CRON_FIELDS] = {
    { 0, 59 },
    { 0, 23 },
    { 1, 31 },
    { 1, 12, STRINGS("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec") },
    { 0, 6, STRINGS("sun", "mon", "tue", "wed", "thu", "fri", "sat") },
};

static const struct {
    const char *name, *fields;
} descriptors[] = {
    { "@yearly", "0 0 1 1 *" }, { "@annually", "0 0 1 1 *" }, { "@monthly", "0 0 1 * *" },
    { "@weekly", "0 0 * * 0" }, { "@daily", "0 0 * * *" },    { "@midnight", "0 0 * * *" },
    { "@hourly", "0 * * * *" },
};

#define REFUSE(...) error_set(err, REASON_BAD_REQUEST, __VA_ARGS__)

/* GLib would also take a path or a POSIX rule for a name. */
static GTimeZone *zone_open(const char *name)
{
    if (str_empty(name) || str_eq(name, "UTC"))
        return g_time_zone_new_utc();
    if (*name == '/' || strstr(name, ".."))
        return NULL;
    const char *path = str_cat(str_or(g_getenv("TZDIR"), "/usr/share/zoneinfo"), "/", name);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_time_zone_new_identifier(path) : NULL;
}

bool time_zone_exists(const char *name)
{
    g_autoptr(GTimeZone) zone = zone_open(name);
    return zone != NULL;
}

static int parse_value(const char *text, const Bounds *bounds, int64_t *ret, Error *err)
{
    for (int64_t i = 0; bounds && bounds->names && bounds->names[i]; i++)
        if (g_ascii_strcasecmp(text, bounds->names[i]) == 0) {
            *ret = bounds->min + i;
            return 0;
        }
    if (!str_to_int(text, ret))
        return REFUSE("failed to parse int from %s: strconv.Atoi: parsing %s: invalid syntax", text,
                      str_quote(text));
    return *ret < 0 ? REFUSE("negative number (%" PRId64 ") not allowed: %s", *ret, text) : 0;
}

/* "*", "5", "1-5", or any of them with "/STEP". */
static int add_range(const char *text, const Bounds *bounds, uint64_t *bits, Error *err)
{
    const char *range, *step_text, *low, *high;
    bool stepped = str_cut(text, "/", &range, &step_text), two_ends = str_cut(range, "-", &low, &high);
    bool any = str_in(low, "*", "?");
    int64_t first = bounds->min, last = bounds->max, step = 1;
    if (!any && parse_value(low, bounds, &first, err) < 0)
        return -1;
    if (!any && two_ends && strchr(high, '-'))
        return REFUSE("too many hyphens: %s", text);
    if (!any && two_ends && parse_value(high, bounds, &last, err) < 0)
        return -1;
    if (!any && !two_ends && !stepped)
        last = first;
    if (stepped && strchr(step_text, '/'))
        return REFUSE("too many slashes: %s", text);
    if (stepped && parse_value(step_text, NULL, &step, err) < 0)
        return -1;

    if (first < bounds->min)
        return REFUSE("beginning of range (%" PRId64 ") below minimum (%" PRId64 "): %s", first, bounds->min,
                      text);
    if (last > bounds->max)
        return REFUSE("end of range (%" PRId64 ") above maximum (%" PRId64 "): %s", last, bounds->max, text);
    if (first > last)
        return REFUSE("beginning of range (%" PRId64 ") beyond end of range (%" PRId64 "): %s", first, last,
                      text);
    if (step == 0)
        return REFUSE("step of range should be a positive number: %s", text);

    for (int64_t value = first; value <= last; value += MIN(step, 64))
        *bits |= (uint64_t)1 << value;
    if (any && step == 1)
        *bits |= ANY;
    return 0;
}

static int parse_fields(const char *text, Cron *cron, Error *err)
{
    StrList fields = { 0 };
    STR_EACH (word, str_split(g_strdelimit(str_copy(text), "\t\n\v\f\r", ' '), " "))
        if (*word)
            str_list_add(&fields, word);
    if (fields.len != CRON_FIELDS)
        return REFUSE("expected exactly 5 fields, found %zu: [%s]", fields.len, str_join(fields, " "));
    for (size_t i = 0; i < CRON_FIELDS; i++)
        STR_EACH (range, str_split(fields.items[i], ","))
            if (*range && add_range(range, &field_bounds[i], &cron->fields[i], err) < 0)
                return -1;
    return 0;
}

static int parse_descriptor(const char *text, Cron *cron, Error *err)
{
    for (size_t i = 0; i < COUNT(descriptors); i++)
        if (str_eq(text, descriptors[i].name))
            return parse_fields(descriptors[i].fields, cron, err);
    const char *period = str_after(text, "@every ");
    if (!period)
        return REFUSE("unrecognized descriptor: %s", text);
    if (!duration_parse(period, &cron->every))
        return REFUSE("failed to parse duration %s: time: invalid duration %s", text, str_quote(period));
    cron->every = MAX(cron->every - cron->every % SECOND, SECOND);
    return 0;
}

int cron_parse(const char *schedule, const char *zone, Cron *ret, Error *err)
{
    Cron cron = { .zone = zone };
    if (!*schedule)
        return REFUSE("empty spec string");
    if ((str_starts(schedule, "TZ=") || str_starts(schedule, "CRON_TZ=")) && strchr(schedule, ' ')) {
        str_cut(strchr(schedule, '=') + 1, " ", &cron.zone, &schedule);
        schedule = str_trim(schedule);
    }
    if (!time_zone_exists(cron.zone))
        return REFUSE("provided bad location %s: unknown time zone %s", cron.zone, cron.zone);
    if ((*schedule == '@' ? parse_descriptor : parse_fields)(schedule, &cron, err) < 0)
        return -1;
    *ret = cron;
    return 0;
}

static bool has(const Cron *cron, int field, int value)
{
    return cron->fields[field] >> value & 1;
}

static bool day_fits(const Cron *cron, const struct tm *local)
{
    bool day = has(cron, CRON_DAY, local->tm_mday), weekday = has(cron, CRON_WEEKDAY, local->tm_wday);
    bool both = (cron->fields[CRON_DAY] | cron->fields[CRON_WEEKDAY]) & ANY;
    return has(cron, CRON_MONTH, local->tm_mon + 1) && (both ? day && weekday : day || weekday);
}

Time cron_next(const Cron *cron, Time after)
{
    if (cron->every)
        return after > FOREVER - cron->every ? 0 : after - after % SECOND + cron->every;
    g_autoptr(GTimeZone) zone = zone_open(cron->zone);
    int64_t at = after / MINUTE * 60 + 60, end = MIN(at + SEARCH_SECONDS, FOREVER / SECOND);
    while (zone && cron->fields[CRON_MINUTE] && at < end) {
        struct tm local;
        int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, at);
        gmtime_r(&(time_t){ at + g_time_zone_get_offset(zone, interval) }, &local);
        if (!day_fits(cron, &local) || !has(cron, CRON_HOUR, local.tm_hour))
            at += (int64_t)60 * (60 - local.tm_min);
        else if (has(cron, CRON_MINUTE, local.tm_min))
            return at * SECOND;
        else
            at += 60;
    }
    return 0;
}
