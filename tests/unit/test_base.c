#include "unit.h"

#include "base/fs.h"
#include "base/process.h"

TEST(times_and_durations_read_and_print_as_in_go)
{
    Time time;
    assert_true(time_parse("2024-02-29T23:59:59.123456+01:30", &time));
    assert_string_equal(time_format(time, 6), "2024-02-29T22:29:59.123456Z");
    assert_false(time_parse("2023-02-29T00:00:00Z", &time));
    assert_false(time_parse("2024-01-01T00:00:00", &time));

    Duration duration;
    STR_EACH (text, str_split("0s 1h0m0s 2m3.5s -1.5ms 250ns 10s", " ")) {
        assert_true(duration_parse(text, &duration));
        assert_string_equal(duration_format(duration), text);
    }
    STR_EACH (text, str_split(",5,1d,.s,9999999h", ","))
        assert_false(duration_parse(text, &duration));
    assert_string_equal(duration_human(200 * SECOND), "3m20s");
    assert_string_equal(duration_human(53 * HOUR), "2d5h");
}

TEST(quoting_leaves_no_control_characters)
{
    assert_string_equal(str_quote("a\"\\\n\x1b\u00e9\xff"), "\"a\\\"\\\\\\n\\x1b\u00e9\\xff\"");
    assert_string_equal(str_printable("\"\x1b[2J\u202e"), "\"\\x1b[2J\\u202e");
}

static void sleep_an_hour(void *result)
{
    *(int *)result = fiber_sleep(HOUR, NULL) == 0 ? 1 : -1;
}

TEST(a_sleep_ends_when_the_clock_says_or_on_cancellation)
{
    int woken = 0, cancelled = 0;
    fiber_start(sleep_an_hour, &woken);
    Fiber *other = fiber_start(sleep_an_hour, &cancelled);
    fiber_yield();
    fiber_cancel(other);
    fiber_yield();
    assert_int_equal(cancelled, -1);
    assert_int_equal(woken, 0);
    clock_advance(HOUR);
    fiber_yield();
    assert_int_equal(woken, 1);
}

static int format_index(void *slot, Error *err)
{
    *(const char **)slot = strf("%s!", *(const char **)slot);
    return 0;
}

static int format_on_a_thread(size_t index, void *results, Error *err)
{
    const char **slot = (const char **)results + index;
    *slot = str_from_int((int64_t)index);
    return index == 7 ? error_set(err, REASON_CONFLICT, "seven") : fiber_offload(format_index, slot, err);
}

TEST(parallel_jobs_all_run_and_their_results_outlive_them)
{
    const char *results[300];
    assert_fails(fiber_parallel(COUNT(results), format_on_a_thread, results, &err), REASON_CONFLICT, "seven");
    assert_string_equal(results[0], "0!");
    assert_string_equal(results[299], "299!");
}

TEST(a_program_gets_its_input_and_its_failure_is_quoted)
{
    Bytes output;
    assert_ok(process_run(STRINGS("cat"), bytes_of("$HOME"), MINUTE, &output, &err));
    assert_string_equal(output.data, "$HOME");
    assert_fails(process_run(STRINGS("sh", "-c", "echo no >&2; exit 3"), output, MINUTE, NULL, &err),
                 REASON_INTERNAL, "3: no");
    assert_fails(process_run(STRINGS("sleep", "60"), output, MILLISECOND, NULL, &err), REASON_TIMEOUT,
                 "sleep");
}

TEST(removing_a_tree_follows_no_link_and_minds_no_depth)
{
    g_autofree char *top = g_dir_make_tmp(NULL, NULL);
    AUTO_FD int dir = dir_open(AT_FDCWD, top, NULL);
    GString *deep = g_string_append(scratch_buffer(), "tree");
    for (int i = 0; i < 200; i++)
        g_string_append(deep, "/d");
    assert_ok(dir_make(dir, deep->str, 0700, &err));
    assert_ok(dir_make(dir, "outside/kept", 0700, &err));
    assert_int_equal(symlinkat("../outside", dir, "tree/link"), 0);

    AUTO_FD int tree = dir_open(dir, "tree", NULL);
    assert_fails(open_in_root(tree, "link/kept", O_RDONLY, 0, &err), REASON_NOT_FOUND, "link/kept");
    assert_ok(tree_remove(dir, "tree", &err));
    assert_false(file_exists(dir, "tree"));
    assert_true(file_exists(dir, "outside/kept"));
    assert_ok(tree_remove(AT_FDCWD, top, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_and_durations_read_and_print_as_in_go),
        cmocka_unit_test(quoting_leaves_no_control_characters),
        cmocka_unit_test(a_sleep_ends_when_the_clock_says_or_on_cancellation),
        cmocka_unit_test(parallel_jobs_all_run_and_their_results_outlive_them),
        cmocka_unit_test(a_program_gets_its_input_and_its_failure_is_quoted),
        cmocka_unit_test(removing_a_tree_follows_no_link_and_minds_no_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
