/* CronJob schedules: five fields, "@daily" and its like, or "@every 90m", in a time zone. */
#pragma once

#include "base/base.h"

enum {
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELDS,
};

typedef struct {
    uint64_t fields[CRON_FIELDS]; /* a bit for each value */
    Duration every;               /* instead of the fields, unless 0 */
    const char *zone;             /* NULL: UTC. Borrowed, or in scratch memory. */
} Cron;

/* `zone` may be NULL or "", and a "TZ=NAME " before the schedule overrides it. Fails with
 * REASON_BAD_REQUEST and upstream's message. */
int cron_parse(const char *schedule, const char *zone, Cron *ret, Error *err);
/* The first time on the schedule that is later than `after`; 0 if there is none within five years. */
Time cron_next(const Cron *cron, Time after);

/* Is this the name of a zone in the machine's IANA database, or "UTC"? */
bool time_zone_exists(const char *name);
