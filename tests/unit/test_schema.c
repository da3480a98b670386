#include "unit.h"

#include "schema/protobuf.h"
#include "schema/tables.h"
#include "schema/wire.h"

static const Doc *decoded(const char *api_version, const char *kind, const char *json, StrList *unknown)
{
    const Doc *doc = J(json);
    assert_ok(schema_decode(schema_find(api_version, kind), &doc, NULL, unknown, &err));
    return doc;
}

static void assert_refused(const char *kind, const char *json, const char *message)
{
    const Doc *doc = J(json);
    assert_fails(schema_decode(schema_find("v1", kind), &doc, NULL, NULL, &err), REASON_BAD_REQUEST, message);
}

TEST(decoding_drops_what_is_empty_and_adds_what_is_always_there)
{
    StrList unknown = { 0 };
    const Doc *pod =
        decoded("v1", "Pod",
                "{'metadata':{'labels':{'a':null},'annotations':{},'creationTimestamp':null},'spec':{"
                "'hostPID':false,'priority':0,'containers':[{'imaeg':'x','args':[],'ports':[{}]}]}}",
                &unknown);
    assert_doc(pod, "{'metadata':{'labels':{'a':''}},'spec':{'priority':0,"
                    "'containers':[{'name':'','ports':[{'containerPort':0}],'resources':{}}]},'status':{}}");
    assert_string_equal(str_join(unknown, " "), "spec.containers[0].imaeg");
}

TEST(quantities_times_and_base64_become_canonical)
{
    assert_doc(
        doc_get(decoded("v1", "ResourceQuota", "{'spec':{'hard':{'a':0.5,'b':'1024Mi','c':null}}}", NULL),
                "spec"),
        "{'hard':{'a':'500m','b':'1Gi','c':'0'}}");
    assert_doc(
        decoded(
            "v1", "Secret",
            "{'data':{'a':'YW\\nJj','b':'YR=='},'metadata':{'deletionTimestamp':'2024-01-01T01:00:00.5+01:00'}}",
            NULL),
        "{'data':{'a':'YWJj','b':'YQ=='},'metadata':{'deletionTimestamp':'2024-01-01T00:00:00Z'}}");
}

TEST(bytes_may_be_given_as_numbers)
{
    assert_doc(doc_get(decoded("v1", "Secret", "{'data':{'a':[104,105]}}", NULL), "data"), "{'a':'aGk='}");
}

TEST(a_wrong_type_is_refused_in_the_words_of_go)
{
    assert_refused(
        "Pod", "{'spec':{'containers':[{'env':[{'value':1}]}]}}",
        "cannot unmarshal number into Go struct field EnvVar.spec.containers.env.value of type string");
    assert_refused("Pod", "{'spec':{'containers':{}}}", "PodSpec.spec.containers of type []v1.Container");
    assert_refused("Pod", "{'spec':{'priority':2147483648}}", "cannot unmarshal number 2147483648 into");
    assert_refused("Secret", "{'data':{'a':[1,'x']}}",
                   "string into Go struct field Secret.data of type uint8");
    assert_refused("Secret", "{'data':{'a':'a!bc'}}", "illegal base64 data at input byte 1");
    assert_refused("Secret", "{'metadata':{'creationTimestamp':'soon'}}",
                   "cannot parse \"soon\" as \"2006\"");
}

TEST(an_empty_list_that_is_always_present_is_stored_as_null)
{
    const Doc *role = decoded("rbac.authorization.k8s.io/v1", "Role", "{'rules':[]}", NULL);
    assert_doc(role, "{'metadata':{},'rules':[]}");
    assert_ok(schema_normalize(schema_find("rbac.authorization.k8s.io/v1", "Role"), &role, NULL, &err));
    assert_doc(role, "{'metadata':{},'rules':null}");
}

TEST(a_custom_schema_only_prunes)
{
    static const Schema text = { SCHEMA_STRING, .flags = SCHEMA_CUSTOM };
    static const Schema nullable = { SCHEMA_STRING, .flags = SCHEMA_CUSTOM | SCHEMA_NULLABLE };
    static const Schema open = { SCHEMA_STRUCT, .flags = SCHEMA_CUSTOM | SCHEMA_PRESERVES_UNKNOWN };
    static const SchemaField fields[] = {
        { "a", &text, 1 }, { "b", &text, 1 }, { "n", &nullable, 1 }, { "o", &open, 1 }
    };
    static const Schema root = { SCHEMA_STRUCT, 0, SCHEMA_CUSTOM | SCHEMA_EMBEDDED, COUNT(fields), fields };
    const Doc *doc =
        J("{'a':0,'b':null,'n':null,'o':{'x':{'y':null}},'z':1,'kind':'K','metadata':{'name':'n','q':1}}");
    StrList unknown = { 0 };
    assert_ok(schema_decode(&root, &doc, NULL, &unknown, &err));
    assert_doc(doc, "{'a':0,'n':null,'o':{'x':{'y':null}},'kind':'K','metadata':{'name':'n'}}");
    assert_string_equal(str_join(unknown, " "), "metadata.q z");
}

/* A random value of the schema, not yet in normal form. */
static const Doc *random_value(GRand *random, const Schema *schema, int depth)
{
    static const char *const samples[] = {
        [SCHEMA_BOOL] = "[true,false]",
        [SCHEMA_INT32] = "[0,-1,300,2147483647]",
        [SCHEMA_INT64] = "[0,-9223372036854775808,1099511627776]",
        [SCHEMA_DOUBLE] = "[0,-2.5,3]",
        [SCHEMA_STRING] = "['','a','\\u00e9\\u0000']",
        [SCHEMA_BYTES] = "['AA==','/+8=']",
        [SCHEMA_QUANTITY] = "['0','1500m','2Gi']",
        [SCHEMA_INT_OR_STRING] = "[0,-5,'','25%']",
        [SCHEMA_TIME] = "['1969-07-20T20:17:00Z','1970-01-01T00:00:00Z']",
        [SCHEMA_MICRO_TIME] = "['1969-07-20T20:17:00.000001Z','2030-01-01T00:00:00.250000Z']",
        [SCHEMA_DURATION] = "['0s','1m30s']",
        [SCHEMA_RAW] = "[{},{'a':[1]}]",
    };
    if (schema->type == SCHEMA_UNION)
        return random_value(random, schema->fields[g_rand_boolean(random)].schema, depth);
    if (schema->type < SCHEMA_STRUCT) {
        const Doc *choices = J(samples[schema->type]);
        return choices->items[g_rand_int_range(random, 0, (int)choices->len)];
    }
    MemberList members = { 0 };
    DocList items = { 0 };
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].schema->type != SCHEMA_STRING ||
            !str_in(schema->fields[i].name, "apiVersion", "kind"))
            if (g_rand_int_range(random, 0, 2 + depth) == 0 && depth < 8)
                member_list_add(&members, schema->fields[i].name,
                                random_value(random, schema->fields[i].schema, depth + 1));
    for (int i = schema->items ? g_rand_int_range(random, 1, 3) : 0; i > 0; i--) {
        doc_list_add(&items, random_value(random, schema->items, depth));
        member_list_add(&members, strf("key%d", i), items.items[items.len - 1]);
    }
    return schema->type == SCHEMA_LIST ? doc_of_list(items) : doc_of_members(members);
}

static const Doc *random_object(GRand *random, const SchemaKind *row)
{
    const Doc *object = random_value(random, row->schema, 0);
    doc_set_str(&object, "apiVersion", row->api_version);
    doc_set_str(&object, "kind", row->kind);
    assert_ok(schema_normalize(row->schema, &object, NULL, &err));
    return object;
}

TEST(every_kind_survives_protobuf_and_decodes_to_itself)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t round = 0; round < 30 * schema_kind_count; round++) {
        SCRATCH_SCOPE;
        const SchemaKind *row = &schema_kinds[round % schema_kind_count];
        if (str_in(row->kind, "Table", "WatchEvent"))
            continue;
        const Doc *object = random_object(random, row), *again = object;
        assert_ok(schema_decode(row->schema, &again, NULL, NULL, &err));
        assert_ptr_equal(again, object);
        GString *bytes = scratch_buffer();
        assert_true(protobuf_write(bytes, object));
        assert_ok(protobuf_parse(bytes_in(bytes), NULL, NULL, &again, &err));
        assert_string_equal(json_text(again), json_text(object));
    }
}

TEST(damaged_protobuf_is_refused_or_gives_a_normal_object)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    size_t refused = 0, rounds = 4000;
    for (size_t round = 0; round < rounds; round++) {
        SCRATCH_SCOPE;
        SchemaKind row = { "Pod", "v1", schema_find("v1", "Pod") };
        GString *bytes = scratch_buffer();
        protobuf_write(bytes, random_object(random, &row));
        bytes->str[g_rand_int_range(random, 0, (int)bytes->len)] = (char)g_rand_int(random);
        const Doc *doc = NULL, *again;
        if (protobuf_parse(bytes_in(bytes), "v1", "Pod", &doc, NULL) < 0) {
            refused++;
            continue;
        }
        assert_ok(json_parse(bytes_of(json_text(doc)), &again, &err));
        assert_ok(schema_decode(row.schema, &again, NULL, NULL, &err));
        assert_true(doc_equal(doc, again));
    }
    assert_in_range(refused, 1, rounds - 1);
}

TEST(protobuf_nested_too_deeply_is_refused)
{
    /* The body, spec.versions[].schema.openAPIV3Schema, and then "not" again and again. */
    uint32_t numbers[2000] = { 2, 2, 7, 4, 1 };
    size_t opened[COUNT(numbers)];
    GString *bytes = scratch_buffer();
    g_string_append_len(bytes, "k8s", 4);
    for (size_t i = 0; i < COUNT(numbers); i++)
        opened[i] = wire_open(bytes, numbers[i] ? numbers[i] : 28);
    for (size_t i = COUNT(numbers); i-- > 0;)
        wire_close(bytes, opened[i]);
    const Doc *doc;
    assert_fails(
        protobuf_parse(bytes_in(bytes), "apiextensions.k8s.io/v1", "CustomResourceDefinition", &doc, &err),
        REASON_BAD_REQUEST, "nested too deeply");
}

TEST(a_list_has_a_protobuf_form_and_a_custom_resource_has_none)
{
    const Doc *item = J("{'data':{'a':'b'},'metadata':{'name':'n'}}"), *list;
    GString *bytes = scratch_buffer();
    assert_false(protobuf_write(bytes, J("{'apiVersion':'example.com/v1','kind':'Status'}")));
    assert_true(protobuf_write_list(
        bytes, J("{'apiVersion':'v1','kind':'ConfigMapList','metadata':{'continue':'c'}}"),
        (DocList){ &item, 1 }));
    assert_ok(protobuf_parse(bytes_in(bytes), NULL, NULL, &list, &err));
    assert_doc(list, "{'apiVersion':'v1','kind':'ConfigMapList','metadata':{'continue':'c'},"
                     "'items':[{'data':{'a':'b'},'metadata':{'name':'n'}}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_drops_what_is_empty_and_adds_what_is_always_there),
        cmocka_unit_test(quantities_times_and_base64_become_canonical),
        cmocka_unit_test(bytes_may_be_given_as_numbers),
        cmocka_unit_test(a_wrong_type_is_refused_in_the_words_of_go),
        cmocka_unit_test(an_empty_list_that_is_always_present_is_stored_as_null),
        cmocka_unit_test(a_custom_schema_only_prunes),
        cmocka_unit_test(every_kind_survives_protobuf_and_decodes_to_itself),
        cmocka_unit_test(damaged_protobuf_is_refused_or_gives_a_normal_object),
        cmocka_unit_test(protobuf_nested_too_deeply_is_refused),
        cmocka_unit_test(a_list_has_a_protobuf_form_and_a_custom_resource_has_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
