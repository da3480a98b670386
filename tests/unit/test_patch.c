#include "unit.h"

#include "patch/fieldset.h"
#include "patch/patch.h"

static const Doc *json_patched(const char *object, const char *patch)
{
    const Doc *result = NULL;
    assert_ok(patch_json(J(object), J(patch), &result, &err));
    return result;
}

TEST(a_json_patch_runs_its_operations_in_order)
{
    assert_doc(
        json_patched("{'a':[1,2],'b/~':{'c':1}}",
                     "[{'op':'add','path':'/a/-','value':3},{'op':'add','path':'/a/0','value':0},"
                     "{'op':'remove','path':'/a/-2'},{'op':'move','from':'/b~1~0/c','path':'/m'},"
                     "{'op':'copy','from':'/a','path':'/k'},{'op':'replace','path':'/k/1','value':null},"
                     "{'op':'test','path':'/m','value':1},{'op':'test','path':'/absent','value':null}]"),
        "{'a':[0,1,3],'b/~':{},'k':[0,null,3],'m':1}");
}

TEST(a_json_patch_that_does_not_apply_says_why)
{
    const Doc *object = J("{'a':[1]}"), *result;
    assert_fails(patch_json(object, J("[{'op':'add','path':'/x/y','value':1}]"), &result, &err),
                 REASON_INVALID, "\"/x/y\"");
    assert_fails(patch_json(object, J("[{'op':'remove','path':'/a/1'}]"), &result, &err), REASON_INVALID,
                 "missing path");
    assert_fails(patch_json(object, J("[{'op':'test','path':'/a/0','value':2}]"), &result, &err),
                 REASON_INVALID, "failed");
    assert_fails(patch_json(object, J("{}"), &result, &err), REASON_BAD_REQUEST, "array of operations");
}

TEST(a_json_patch_cannot_double_an_object_for_ever)
{
    DocList operations = { 0 };
    for (int i = 0; i < 60; i++)
        doc_list_add(&operations, J("{'op':'copy','from':'/a','path':'/a/-'}"));
    const Doc *result;
    assert_fails(patch_json(J("{'a':[1]}"), doc_of_list(operations), &result, &err), REASON_INVALID, "3 MiB");
}

static const Doc *random_tree(GRand *random, int depth)
{
    if (depth == 0 || (depth < 3 && g_rand_int_range(random, 0, 3) == 0))
        return g_rand_boolean(random) ? doc_of_int(g_rand_boolean(random)) : J("[1]");
    MemberList members = { 0 };
    for (int i = 0; i < 3; i++)
        if (g_rand_boolean(random))
            member_list_add(&members, strf("k%d", i), random_tree(random, depth - 1));
    return doc_of_members(members);
}

TEST(the_merge_patch_between_two_objects_turns_one_into_the_other)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        SCRATCH_SCOPE;
        const Doc *from = random_tree(random, 3), *to = random_tree(random, 3);
        assert_string_equal(json_text(patch_merge(from, patch_merge_between(from, to))), json_text(to));
        assert_ptr_equal(patch_merge(from, from), from);
    }
}

TEST(field_sets_behave_as_sets_of_their_paths)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int round = 0; round < 1000; round++) {
        SCRATCH_SCOPE;
        const Doc *a = fieldset_changes(NULL, J("{'x':1}"), random_tree(random, 3)).changed;
        const Doc *b = fieldset_claimed_by(NULL, random_tree(random, 3));
        StrList in_a = fieldset_paths(a), in_b = fieldset_paths(b), both = { 0 }, only_a = { 0 };
        STR_EACH (path, in_a)
            str_list_add(str_list_has(in_b, path) ? &both : &only_a, path);
        assert_string_equal(str_join(str_list_sorted(fieldset_paths(fieldset_intersection(a, b))), " "),
                            str_join(str_list_sorted(both), " "));
        assert_string_equal(str_join(str_list_sorted(fieldset_paths(fieldset_difference(a, b))), " "),
                            str_join(str_list_sorted(only_a), " "));
        assert_int_equal(fieldset_paths(fieldset_union(a, b)).len, only_a.len + in_b.len);
    }
}

TEST(a_value_made_atomic_belongs_to_whoever_owned_a_part)
{
    static const Schema atomic = { SCHEMA_MAP, .flags = SCHEMA_CUSTOM | SCHEMA_ATOMIC };
    static const Schema root = { SCHEMA_MAP, .flags = SCHEMA_CUSTOM, .items = &atomic };
    assert_doc(fieldset_fit(&root, J("{'f:a':{'f:b':{}}}")), "{'f:a':{}}");
}

static FieldWriter writer_named(const char *manager)
{
    return (FieldWriter){ schema_find("v1", "ConfigMap"), manager, "v1" };
}

static const Doc *applied(const Doc *live, const char *data)
{
    FieldWriter writer = writer_named("applier");
    const Doc *config =
        doc_build("{apiVersion:'v1', kind:'ConfigMap', metadata:{name:'n'}, data:%p}", J(data));
    assert_ok(fields_apply(&writer, live, config, false, &live, &err));
    return live;
}

TEST(a_manager_s_time_moves_only_when_it_changes_the_object)
{
    const Doc *first = applied(NULL, "{'a':'1'}");
    clock_advance(MINUTE);
    assert_true(doc_equal(applied(first, "{'a':'1'}"), first));

    /* As when admission undoes the change. */
    const Doc *second = applied(first, "{'a':'2'}");
    assert_false(doc_same(first, second, "metadata"));
    doc_take(&second, first, "data");
    fields_ignore_timestamps(first, &second);
    assert_true(doc_equal(second, first));
}

TEST(the_oldest_updaters_are_folded_into_one)
{
    const Doc *live = applied(NULL, "{'a':'1'}");
    for (int i = 0; i < 13; i++) {
        FieldWriter writer = writer_named(strf("m%d", i));
        const Doc *object = live;
        doc_set_str(&object, strf("data.k%d", i), "v");
        clock_advance(SECOND);
        fields_record_update(&writer, live, &object);
        live = object;
    }
    assert_int_equal(doc_len(live, "metadata.managedFields"), 1 + 10);
    assert_doc(doc_get(doc_find(live, "metadata.managedFields", "manager", "ancient-changes"), "fieldsV1"),
               "{'f:data':{'f:k0':{},'f:k1':{},'f:k2':{},'f:k3':{}}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_json_patch_runs_its_operations_in_order),
        cmocka_unit_test(a_json_patch_that_does_not_apply_says_why),
        cmocka_unit_test(a_json_patch_cannot_double_an_object_for_ever),
        cmocka_unit_test(the_merge_patch_between_two_objects_turns_one_into_the_other),
        cmocka_unit_test(field_sets_behave_as_sets_of_their_paths),
        cmocka_unit_test(a_value_made_atomic_belongs_to_whoever_owned_a_part),
        cmocka_unit_test(a_manager_s_time_moves_only_when_it_changes_the_object),
        cmocka_unit_test(the_oldest_updaters_are_folded_into_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
