#include "unit.h"

#include "object/cron.h"

static const char *next(const char *schedule, const char *zone, const char *after)
{
    Cron cron;
    Time time = 0;
    assert_ok(cron_parse(schedule, zone, &cron, &err));
    assert_true(time_parse(after, &time));
    time = cron_next(&cron, time);
    return time ? time_format(time, 0) : "never";
}

TEST(the_next_time_is_strictly_later)
{
    assert_string_equal(next("*/15 * * * *", NULL, "2024-01-01T00:15:00Z"), "2024-01-01T00:30:00Z");
    assert_string_equal(next("@monthly", NULL, "2024-12-31T23:59:59Z"), "2025-01-01T00:00:00Z");
    assert_string_equal(next("@every 90m", NULL, "2024-01-01T00:00:01Z"), "2024-01-01T01:30:01Z");
    assert_string_equal(next("0 0 29 feb *", NULL, "2024-03-01T00:00:00Z"), "2028-02-29T00:00:00Z");
    assert_string_equal(next("0 0 30 2 *", NULL, "2024-03-01T00:00:00Z"), "never");
}

TEST(either_day_field_suffices_when_both_are_given)
{
    assert_string_equal(next("0 0 13 * FRI", NULL, "2024-01-01T00:00:00Z"), "2024-01-05T00:00:00Z");
    assert_string_equal(next("0 0 13 * *", NULL, "2024-01-01T00:00:00Z"), "2024-01-13T00:00:00Z");
}

TEST(a_zone_skips_and_repeats_times_when_its_offset_changes)
{
    assert_string_equal(next("30 2 * * *", "Europe/Berlin", "2024-03-30T12:00:00Z"), "2024-04-01T00:30:00Z");
    assert_string_equal(next("30 2 * * *", "Europe/Berlin", "2024-10-27T00:30:00Z"), "2024-10-27T01:30:00Z");
    assert_string_equal(next("0 9 * * *", "Asia/Kathmandu", "2024-01-01T00:00:00Z"), "2024-01-01T03:15:00Z");
}

TEST(a_bad_schedule_or_zone_is_refused)
{
    Cron cron;
    assert_fails(cron_parse("* * * *", NULL, &cron, &err), REASON_BAD_REQUEST, "found 4: [* * * *]");
    assert_fails(cron_parse("*/0 * * * *", NULL, &cron, &err), REASON_BAD_REQUEST, "should be a positive");
    assert_fails(cron_parse("@daily", "../UTC", &cron, &err), REASON_BAD_REQUEST, "unknown time zone");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_time_is_strictly_later),
        cmocka_unit_test(either_day_field_suffices_when_both_are_given),
        cmocka_unit_test(a_zone_skips_and_repeats_times_when_its_offset_changes),
        cmocka_unit_test(a_bad_schedule_or_zone_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
