#include "unit.h"

#include "doc/yaml.h"

static const Doc *Y(const char *text)
{
    const Doc *doc = NULL;
    assert_ok(yaml_parse(bytes_of(text), &doc, NULL, &err));
    return doc;
}

static void assert_refused(const char *text, const char *message)
{
    const Doc *doc;
    assert_fails(yaml_parse(bytes_of(text), &doc, NULL, &err), REASON_BAD_REQUEST, message);
}

TEST(plain_scalars_are_typed_the_1_1_way)
{
    assert_doc(Y("[yes, Off, n, ~, 0755, 0x1F, 0o17, -0b11, 1_000, 089, 1.0, 1e3, .5]"),
               "[true,false,false,null,493,31,15,-3,1000,89,1,1000,0.5]");
    assert_doc(Y("['yes', !!str 1, 12:30, 2024-01-01, 1.2.3, 0x, -, 1e, yEs, !!int '7', !!binary aGk=]"),
               "['yes','1','12:30','2024-01-01','1.2.3','0x','-','1e','yEs',7,'hi']");
    assert_doc(Y("{1: a, on: b}"), "{'1':'a','true':'b'}");
    assert_doc(Y("# nothing\n"), "null");
}

TEST(anchors_and_merge_keys_are_expanded)
{
    assert_doc(
        doc_get(Y("a: &a {x: 1, w: 1}\nb: &b {x: 2, z: 2}\nc:\n  <<: [*a, *b]\n  w: 3\n  '<<': *a\n"), "c"),
        "{'x':1,'w':3,'z':2,'<<':{'x':1,'w':1}}");
}

TEST(a_byte_order_mark_and_crlf_change_nothing)
{
    assert_doc(Y("\xEF\xBB\xBF"
                 "a: |\r\n  one\r\n  two\r\nb: 1\r\n"),
               "{'a':'one\\ntwo\\n','b':1}");
}

TEST(repeated_keys_are_reported_by_line)
{
    const Doc *doc;
    StrList repeated = { 0 };
    assert_ok(yaml_parse(bytes_of("a: 1\nb: 2\na: 3\n"), &doc, &repeated, &err));
    assert_doc(doc, "{'a':3,'b':2}");
    assert_string_equal(str_join(repeated, ";"), "line 3: key \"a\" already set in map");
}

TEST(bad_yaml_is_refused_with_its_line)
{
    assert_refused("a: 1\nb: c: d\n", "yaml: line 2: mapping values are not allowed");
    assert_refused("a: &a [*a]", "unknown anchor 'a'");
    assert_refused("a: .inf", "has no JSON form");
    assert_refused("[1]: 2", "a key must be");
}

TEST(aliases_and_nesting_are_bounded)
{
    GString *wide = scratch_buffer(), *deep = scratch_buffer();
    g_string_append(wide, "- &a0 [x]\n");
    g_string_append(deep, "- &a0 [x]\n");
    for (int i = 1; i < 300; i++) {
        g_string_append_printf(wide, "- &a%d [*a%d, *a%d]\n", i, i - 1, i - 1);
        g_string_append_printf(deep, "- &a%d [*a%d]\n", i, i - 1);
    }
    assert_refused(wide->str, "excessive aliasing");
    assert_refused(deep->str, "max depth");
    assert_refused(scratch_defer(g_free, g_strnfill(MIB, '[')), "max depth");
}

static int note_document(const Doc *doc, size_t line, void *seen, Error *err)
{
    str_list_add(seen, strf("%zu:%s", line, json_text(doc)));
    return 0;
}

TEST(each_document_that_is_not_empty_comes_with_its_line)
{
    StrList seen = { 0 };
    assert_ok(yaml_parse_each(bytes_of("---\na: 1\n---\n# none\n---\n\nb: 2\n"), note_document, &seen, &err));
    assert_string_equal(str_join(seen, " "), "2:{\"a\":1} 7:{\"b\":2}");
}

TEST(what_is_written_reads_back_the_same)
{
    const Doc *doc =
        J("{'a':['','yes','0755','1e3','~','a: b',' x','#','two\\nlines\\n','\\n\\tx ','\\u0000\\u00e9',"
          "'.inf','2024-01-01'],'<<':{},'on':[],'z':[null,true,-1,2.5]}");
    GString *text = scratch_buffer();
    yaml_write(text, doc);
    assert_string_equal(json_text(Y(text->str)), json_text(doc));

    g_string_truncate(text, 0);
    yaml_write(text, J("{'clusters':[{'name':'a','server':'https://127.0.0.1:6443'}]}"));
    assert_string_equal(text->str, "clusters:\n- name: a\n  server: https://127.0.0.1:6443\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_scalars_are_typed_the_1_1_way),
        cmocka_unit_test(anchors_and_merge_keys_are_expanded),
        cmocka_unit_test(a_byte_order_mark_and_crlf_change_nothing),
        cmocka_unit_test(repeated_keys_are_reported_by_line),
        cmocka_unit_test(bad_yaml_is_refused_with_its_line),
        cmocka_unit_test(aliases_and_nesting_are_bounded),
        cmocka_unit_test(each_document_that_is_not_empty_comes_with_its_line),
        cmocka_unit_test(what_is_written_reads_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
