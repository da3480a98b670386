#include "unit.h"

#include "cel/cel.h"

#define SCHEMA                                                                                               \
    "{'type':'object','properties':{'name':{'type':'string','maxLength':10},'ratio':{'type':'number'},"      \
    "'port':{'x-kubernetes-int-or-string':true},'wait':{'type':'string','format':'duration'},"               \
    "'x-y':{'type':'integer'},'absent':{'type':'string'},'free':{'type':'array','items':{'type':'string'}}," \
    "'labels':{'type':'object','additionalProperties':{'type':'string'}},"                                   \
    "'ids':{'type':'array','maxItems':100,'x-kubernetes-list-type':'set','items':{'type':'integer'}}}}"
#define SELF "{'name':'héllo','ratio':1,'port':'50%','wait':'2 days','x-y':7,'labels':{'a':'b'},'ids':[1,2]}"

static int compile(const char *text, const CelProgram **ret, Error *err)
{
    CelEnv *env = scratch_defer((GDestroyNotify)cel_env_free, cel_env_new());
    return cel_compile_rule(env, text, cel_type_of_openapi(env, J(SCHEMA), false), false, ret, err);
}

static int run(const char *text, const Doc **ret, Error *err)
{
    const CelProgram *program;
    uint64_t cost;
    return compile(text, &program, err) < 0 ? -1 : cel_run_rule(program, J(SELF), NULL, ret, &cost, err);
}

static void assert_all_hold(const char *const *texts)
{
    STR_EACH (text, str_list_of(texts)) {
        const Doc *result = NULL;
        assert_ok(run(text, &result, &err));
        if (!doc_bool(result, ""))
            fail_msg("%s is not true", text);
    }
}

TEST(the_language_evaluates)
{
    assert_all_hold(STRINGS(
        "-9223372036854775808 + 7 % 4 * 2 == -9223372036854775802", "1 < 1.5 && 2u > 1 && dyn(1) == 1.0",
        "1 / 0 == 1 || true", "!(1 / 0 == 1 && false)",
        "b'\\xff' > b'a' && '\\u00e9' == \"é\" && r'\\n'.size() == 2",
        "[1, 2, 3].filter(x, x > 1).map(x, x * x) == [4, 9]", "[1, 2].exists_one(x, x == 2)",
        "{'a': 1}.transformMapEntry(k, v, {v: k})[1] == 'a'", "[?optional.none(), ?optional.of(1)] == [1]",
        "timestamp('2024-02-28T23:00:00Z') + duration('2h') == timestamp('2024-02-29T02:00:00+01:00')",
        "timestamp('2024-01-01T00:30:00Z').getFullYear('-01:00') == 2023", "string(1e6) == '1e+06'"));
}

TEST(a_schema_gives_values_their_types)
{
    assert_all_hold(STRINGS("self.ratio == 1.0", "self.wait == duration('48h')", "self.x__dash__y == 7",
                            "type(self.port) == string", "self.ids == [2, 1]",
                            "self.ids + [2, 3] == [3, 2, 1]",
                            "!has(self.absent) && self.?absent.orValue('none') == 'none'",
                            "self.labels.all(k, v, k < v) && 'a' in self.labels"));
}

TEST(the_libraries_answer)
{
    assert_all_hold(STRINGS(
        "self.name.substring(1, 3) == 'él' && self.name.lastIndexOf('l') == 3",
        "'a,b,c'.split(',', 2).join('|').replace('|', '::').upperAscii() == 'A::B,C'",
        "'%s has %d: %.1f'.format([self.name, 2, 0.75]) == 'héllo has 2: 0.8'",
        "'a1b22'.findAll('[0-9]+') == ['1', '22']",
        "[3, 1].min() == 1 && ![3, 1].isSorted() && [3, 1].sum() == 4", "sets.equivalent([1, 1, 2], [2, 1])",
        "url('https://[::1]:80/a b?k=1&k=2').getQuery().k == ['1', '2']",
        "quantity('1Gi').sub(1).isGreaterThan(quantity('1G')) && !quantity('1000m').isInteger()",
        "cidr('10.0.0.0/9').containsIP('10.127.0.1') && !cidr('10.0.0.0/9').containsCIDR('10.0.0.0/8')",
        "!ip.isCanonical('2001:DB8::1') && !isIP('01.2.3.4')",
        "format.dns1123Label().validate('A').hasValue()",
        "semver('1.0.0-rc.10').isGreaterThan(semver('1.0.0-rc.9')) && semver('v1.02', true).minor() == 2"));
}

TEST(mistakes_are_named_with_their_place)
{
    static const char *const cases[][2] = {
        { "self.nmae == ''", "ERROR: <input>:1:5: undefined field 'nmae'\n | self.nmae == ''\n | ....^" },
        { "self.name == 1", "found no matching overload for '_==_' applied to '(string, int)'" },
        { "[1, 'a']", "1:5: expected type 'int' but found 'string'" },
        { "self.name.matches('[')", "invalid matches argument" },
        { "(1", "Syntax error: missing ')' at '<EOF>'" },
        { "self.absent == ''", "no such key: absent" },
        { "self.port > 1", "no such overload" },
        { "9223372036854775807 + 1", "integer overflow" },
    };
    const Doc *result;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(run(cases[i][0], &result, &err), REASON_INVALID, cases[i][1]);
}

TEST(cost_is_estimated_from_the_schemas_bounds)
{
    const CelProgram *program;
    assert_ok(compile("self.ids.all(x, x > 0)", &program, &err));
    assert_int_equal(cel_estimate_cost(program), 2 + 1 + 100 * 5);
    assert_ok(compile("self.free.all(x, x.contains('a'))", &program, &err));
    assert_true(cel_estimate_cost(program) > 100 * (uint64_t)CEL_REQUEST_BUDGET);
}

static const char *nested(const char *before, const char *middle, const char *after, int times)
{
    for (; times > 0; times--)
        middle = str_cat(before, middle, after);
    return middle;
}

TEST(time_memory_and_depth_are_bounded)
{
    const Doc *result;
    assert_fails(run(nested("[0,1,2,3,4,5,6,7,8,9].all(x, ", "true", ")", 9), &result, &err),
                 REASON_TOO_LARGE, "cost limit");
    assert_fails(run(nested("", "[[1]]", ".map(x, x + x)", 60), &result, &err), REASON_TOO_LARGE,
                 "cost limit");
    assert_fails(run(nested("(", "1", ")", 300), &result, &err), REASON_INVALID, "recursion limit");
    assert_fails(run(nested("", "1", " + 1", 300), &result, &err), REASON_INVALID, "recursion limit");
}

static const Doc *allow_only_get(void *data, const Doc *spec)
{
    return doc_build("{allowed:%p}", doc_of_bool(doc_is(spec, "user", "ann") &&
                                                 doc_is(spec, "resourceAttributes.verb", "get")));
}

TEST(a_false_condition_outweighs_a_failing_one)
{
    CelReview review = { J("{'userInfo':{'username':'ann'}}"), J("{}"), .authorize = allow_only_get };
    const char *may = "authorizer.group('').resource('pods').check('%s').allowed()";
    const Doc *broken = J("{'expression':'object.spec == 1'}");
    assert_int_equal(cel_conditions_match(doc_build("[{expression:%s}]", strf(may, "get")), &review, NULL),
                     1);
    assert_int_equal(
        cel_conditions_match(doc_build("[%p, {expression:%s}]", broken, strf(may, "list")), &review, NULL),
        0);
    assert_fails(cel_conditions_match(doc_build("[%p]", broken), &review, &err), REASON_INVALID,
                 "no such key: spec");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_language_evaluates),
        cmocka_unit_test(a_schema_gives_values_their_types),
        cmocka_unit_test(the_libraries_answer),
        cmocka_unit_test(mistakes_are_named_with_their_place),
        cmocka_unit_test(cost_is_estimated_from_the_schemas_bounds),
        cmocka_unit_test(time_memory_and_depth_are_bounded),
        cmocka_unit_test(a_false_condition_outweighs_a_failing_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
