#include "unit.h"

#include "base/regex.h"

/* The first match, or NULL. */
static const char *found(const char *pattern, const char *text)
{
    g_autoptr(Regex) regex = NULL;
    assert_ok(regex_compile(bytes_of(pattern), &regex, &err));
    Bytes match;
    return regex_find(regex, bytes_of(text), 0, &match, NULL) > 0 ? str_copy_n(match.data, match.len) : NULL;
}

TEST(patterns_mean_what_they_mean_in_go)
{
    assert_null(found("^a$", "a\n"));
    assert_string_equal(found("(?m)^b$", "a\nb\nc"), "b");
    assert_null(found("\\s", "\v"));
    assert_string_equal(found("[\\w-.]+", "!a-b.c!"), "a-b.c");
    assert_string_equal(found("[^\\S]", "a b"), " ");
    assert_string_equal(found("a{,2}", "a{,2}"), "a{,2}");
    assert_string_equal(found("a|ab", "ab"), "a");
    assert_string_equal(found("(?i)\\p{Greek}+?É", "αβé"), "αβé");
    assert_string_equal(found("\\Q.*\\E+", "a.**"), ".**");
}

TEST(what_go_refuses_is_refused_in_its_words)
{
    static const char *const cases[][2] = {
        { "(?=a)", "invalid or unsupported Perl syntax: `(?=`" },
        { "(a)\\1", "invalid escape sequence: `\\1`" },
        { "a++", "invalid nested repetition operator: `++`" },
        { "(*UTF)a", "missing argument to repetition operator: `*`" },
        { "a{1001}", "invalid repeat count: `{1001}`" },
        { "[z-a]", "invalid character class range: `z-a`" },
        { "[a", "missing closing ]: `[a`" },
        { "(a", "missing closing ): `(a`" },
    };
    Regex *regex;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(regex_compile(bytes_of(cases[i][0]), &regex, &err), REASON_BAD_REQUEST, cases[i][1]);
}

TEST(a_pattern_that_backtracks_without_end_still_gets_the_right_answer)
{
    g_autoptr(Regex) regex = NULL;
    g_autofree char *many = g_strnfill(2000, 'a');
    assert_ok(regex_compile(bytes_of("^((a+)+b|a*c)$"), &regex, &err));
    assert_int_equal(regex_find(regex, bytes_of(many), 0, NULL, NULL), 0);
    assert_int_equal(regex_find(regex, bytes_of(str_cat(many, "c")), 0, NULL, NULL), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_mean_what_they_mean_in_go),
        cmocka_unit_test(what_go_refuses_is_refused_in_its_words),
        cmocka_unit_test(a_pattern_that_backtracks_without_end_still_gets_the_right_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
