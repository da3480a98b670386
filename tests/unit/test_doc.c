#include "unit.h"

static const char *reparsed(const char *text)
{
    const Doc *doc = NULL;
    assert_ok(json_parse(bytes_of(text), &doc, &err));
    return json_text(doc);
}

TEST(json_is_written_in_one_canonical_form)
{
    assert_string_equal(reparsed(" {\"b\": [1, true, null], \"a\": {}, \"b\": 2}\r\n"), "{\"a\":{},\"b\":2}");
    assert_string_equal(reparsed("[9223372036854775807,-9223372036854775808,1e21,0.1,1.0,1e-7,-2.5E3]"),
                        "[9223372036854775807,-9223372036854775808,1e+21,0.1,1,1e-7,-2500]");
    assert_string_equal(reparsed("\"\\u00e9\\ud83d\\ude00\\ud83dx\\u0000\\/\\n\xff\""),
                        "\"\u00e9\U0001F600\ufffdx\\u0000/\\n\ufffd\"");
}

TEST(bad_json_is_refused_with_the_place)
{
    const Doc *doc;
    assert_fails(json_parse(bytes_of("{\"a\":1,}"), &doc, &err), REASON_BAD_REQUEST,
                 "'}' looking for beginning of object key");
    assert_fails(json_parse(bytes_of("[1"), &doc, &err), REASON_BAD_REQUEST, "unexpected end");
    assert_fails(json_parse(bytes_of("01"), &doc, &err), REASON_BAD_REQUEST, "after top-level value");
    assert_fails(json_parse(bytes_of("\"a\nb\""), &doc, &err), REASON_BAD_REQUEST, "in string literal");
    g_autofree char *deep = g_strnfill(100000, '[');
    assert_fails(json_parse(bytes_of(deep), &doc, &err), REASON_BAD_REQUEST, "max depth");
}

TEST(repeated_keys_are_reported_by_path)
{
    const Doc *doc;
    StrList repeated = { 0 };
    assert_ok(json_parse_strict(bytes_of("{\"a\":[0,{\"b\":1,\"b\":2,\"b\":3}]}"), &doc, &repeated, &err));
    assert_string_equal(str_join(repeated, " "), "a[1].b");
}

TEST(an_edit_leaves_the_original_and_shares_the_rest)
{
    const Doc *before = J("{'a':{'b':1},'c':[{'name':'x'}]}"), *after = before;
    doc_set_int(&after, "a.b", 1);
    doc_remove(&after, "no.such.path");
    assert_ptr_equal(after, before);
    doc_set_str(&after, "a.d.e", "f");
    assert_ptr_equal(doc_get(after, "c"), doc_get(before, "c"));
    doc_upsert(&after, "c", "name", J("{'name':'x','n':1}"));
    doc_upsert(&after, "c", "name", J("{'name':'y'}"));
    doc_set_member(&after, "a", "k.8", &doc_true);
    doc_remove(&after, "a.b");
    assert_doc(after, "{'a':{'d':{'e':'f'},'k.8':true},'c':[{'name':'x','n':1},{'name':'y'}]}");
    assert_doc(before, "{'a':{'b':1},'c':[{'name':'x'}]}");
}

TEST(template_arguments_are_values_and_null_is_left_out)
{
    const char *absent = NULL;
    assert_string_equal(
        json_text(doc_build("{a:%s, %s:[%d, -2, %p, 'x y'], gone:%s}", "'},", "k.1", 7, &doc_true, absent)),
        "{\"a\":\"'},\",\"k.1\":[7,-2,true,\"x y\"]}");
}

static const Doc *random_doc(GRand *rand, int depth)
{
    static const char *const texts[] = {
        "", "a", "b", "\"\\\n", "\u00e9", "a longer string with a \t in it"
    };
    DocList items = { 0 };
    MemberList members = { 0 };
    int choice = g_rand_int_range(rand, 0, depth ? 7 : 3);
    if (choice == 0)
        return doc_of_int(g_rand_int_range(rand, -2, 2));
    if (choice == 1)
        return doc_of_float(g_rand_double(rand));
    if (choice == 2)
        return doc_of_str(texts[g_rand_int_range(rand, 0, COUNT(texts))]);
    for (int n = g_rand_int_range(rand, 0, 5); n > 0; n--) {
        doc_list_add(&items, random_doc(rand, depth - 1));
        member_list_add(&members, texts[g_rand_int_range(rand, 0, COUNT(texts))], items.items[items.len - 1]);
    }
    return choice % 2 ? doc_of_list(items) : doc_of_members(members);
}

TEST(kept_documents_are_unique_by_content_and_leave_nothing_behind)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    size_t before = doc_kept_count();
    for (int i = 0; i < 2000; i++) {
        SCRATCH_SCOPE;
        const Doc *doc = random_doc(rand, 4), *copy;
        assert_ok(json_parse(bytes_of(json_text(doc)), &copy, &err));
        assert_true(doc_equal(doc, copy));
        assert_ptr_equal(doc_hold(doc), doc_hold(copy));
        assert_true(doc_equal(doc_hold(doc), copy));
    }
    assert_int_equal(doc_kept_count(), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_written_in_one_canonical_form),
        cmocka_unit_test(bad_json_is_refused_with_the_place),
        cmocka_unit_test(repeated_keys_are_reported_by_path),
        cmocka_unit_test(an_edit_leaves_the_original_and_shares_the_rest),
        cmocka_unit_test(template_arguments_are_values_and_null_is_left_out),
        cmocka_unit_test(kept_documents_are_unique_by_content_and_leave_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
