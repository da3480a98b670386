#include "unit.h"

#include "base/fs.h"
#include "why/diagnosis.h"
#include "why/report.h"

/* Cut a piece out, repeat one, or change a byte to one that the readers care about. */
static void damage(GRand *rand, GString *text)
{
    static const char bytes[] = " \n:/\"'{}[]()-=,`\\|>09x\xff";
    gssize at = g_rand_int_range(rand, 0, (gint32)text->len + 1), len = g_rand_int_range(rand, 0, 60);
    len = MIN(len, (gssize)text->len - at);
    int how = g_rand_int_range(rand, 0, 8);
    if (how == 0)
        g_string_truncate(text, at);
    else if (how < 3)
        g_string_erase(text, at, len);
    else if (how < 5)
        g_string_insert_len(text, g_rand_int_range(rand, 0, (gint32)text->len + 1),
                            str_copy_n(text->str + at, len), len);
    else
        g_string_insert_c(text, at, bytes[g_rand_int_range(rand, 0, sizeof(bytes) - 1)]);
}

static void check_report(Bytes paste)
{
    g_autoptr(Evidence) evidence = evidence_new();
    evidence_read_paste(evidence, paste, "input");
    const Doc *diagnosis = diagnose(evidence, NULL);
    DOC_EACH (finding, diagnosis, "findings")
        assert_true(cause_find(doc_str(finding, "cause")) && doc_len(finding, "summary") &&
                    doc_len(finding, "fix"));
    GString *out = scratch_buffer();
    report_text(out, diagnosis, false);
    report_html(out, diagnosis, evidence);
    assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
    assert_null(strchr(out->str, '\x1b'));
}

TEST(a_damaged_paste_still_gives_a_sound_report)
{
    const char *cases = str_cat(scratch_defer(g_free, g_path_get_dirname(__FILE__)), "/../why/cases");
    int rounds = (int)strtol(str_or(getenv("CORACLE_ROUNDS"), "20"), NULL, 10);
    g_autoptr(GRand) rand = g_rand_new_with_seed(3);
    StrList names = { 0 };
    assert_ok(dir_list(AT_FDCWD, cases, &names, &err));
    STR_EACH (name, names)
        for (int round = 0; round < rounds; round++) {
            SCRATCH_SCOPE;
            Bytes paste = { 0 };
            assert_ok(file_read(AT_FDCWD, strf("%s/%s/input.txt", cases, name), MIB, &paste, &err));
            GString *text = g_string_append_len(scratch_buffer(), paste.data, (gssize)paste.len);
            for (int i = g_rand_int_range(rand, 1, 12); i > 0; i--)
                damage(rand, text);
            check_report(bytes_in(text));
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_damaged_paste_still_gives_a_sound_report) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
