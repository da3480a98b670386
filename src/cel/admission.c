/* Expressions about a request: their variables, budgets and match conditions. */
#include "cel/library.h"

#define MAX_CACHED_CONDITIONS 1024

enum {
    SLOT_OBJECT,
    SLOT_OLD_OBJECT,
    SLOT_PARAMS,
    SLOT_REQUEST,
    SLOT_NAMESPACE,
    SLOT_VARIABLES,
    SLOT_AUTHORIZER,
    SLOT_RESOURCE_AUTHORIZER,
    SLOT_COUNT,
};

/* The fields that expressions may name, each a type or an object of more. "" is the name of the type. */
static const char request_fields[] =
    "{'':'AdmissionRequest', kind:%p, requestKind:%p, resource:%p, requestResource:%p, subResource:'string',"
    " requestSubResource:'string', name:'string', namespace:'string', operation:'string', dryRun:'bool',"
    " options:'dyn', userInfo:{'':'UserInfo', username:'string', uid:'string', groups:'list(string)',"
    " extra:'map(string, list(string))'}}";
static const char namespace_fields[] =
    "{'':'Namespace', spec:{'':'NamespaceSpec', finalizers:'list(string)'},"
    " status:{'':'NamespaceStatus', phase:'string', conditions:'list(dyn)'},"
    " metadata:{'':'NamespaceMetadata', name:'string', generateName:'string', namespace:'string', UID:'string',"
    " labels:'map(string, string)', annotations:'map(string, string)', creationTimestamp:'Timestamp',"
    " deletionTimestamp:'Timestamp', deletionGracePeriodSeconds:'int', generation:'int',"
    " resourceVersion:'string', finalizers:'list(string)'}}";

static const CelType *declare(CelEnv *env, const Doc *fields)
{
    if (fields->type == DOC_STRING)
        return type_keep(env, type_parse(&(const char *){ fields->text }, NULL));
    CelType *type = type_new_object(env, str_cat("kubernetes.", doc_member(fields, "")->text));
    DOC_EACH_MEMBER (member, fields, "") {
        const CelField *twin = type->fields;
        const char *name = doc_str(doc_member(member->value, ""), "");
        while (twin && !(*name && str_eq(str_after(twin->type->name, "kubernetes."), name)))
            twin = twin->next;
        if (member->key->len)
            type_add_field(type, member->key->text, twin ? twin->type : declare(env, member->value));
    }
    return type;
}

/* These two types are made once, and kept for good. */
static const CelType *standard_type(bool request)
{
    static const CelType *types[2];
    if (!types[0]) {
        CelEnv *env = cel_env_new();
        const Doc *kind =
            doc_build("{'':'GroupVersionKind', group:'string', version:'string', kind:'string'}");
        const Doc *resource =
            doc_build("{'':'GroupVersionResource', group:'string', version:'string', resource:'string'}");
        types[0] = declare(env, doc_build(namespace_fields));
        types[1] = declare(env, doc_build(request_fields, kind, kind, resource, resource));
    }
    return types[request];
}

CelEnv *cel_admission_env_new(const Schema *object, const Schema *params)
{
    CelEnv *env = cel_env_new();
    env->object = type_of_schema(env, object, "object");
    env->params = type_of_schema(env, params, "params");
    env->variables = type_new_object(env, "kubernetes.variables");
    return env;
}

int cel_compile_admission(CelEnv *env, const char *text, unsigned uses, CelWant want, const CelProgram **ret,
                          Error *err)
{
    const Declaration variables[] = {
        [SLOT_OBJECT] = { "object", env->object },
        [SLOT_OLD_OBJECT] = { "oldObject", env->object },
        [SLOT_PARAMS] = { "params", uses & CEL_PARAMS ? env->params : NULL },
        [SLOT_REQUEST] = { "request", standard_type(true) },
        [SLOT_NAMESPACE] = { "namespaceObject", standard_type(false) },
        [SLOT_VARIABLES] = { "variables", env->variable_count ? env->variables : NULL },
        [SLOT_AUTHORIZER] = { "authorizer", uses & CEL_AUTHORIZER ? type_plain(T_AUTHORIZER) : NULL },
        [SLOT_RESOURCE_AUTHORIZER] = { "authorizer.requestResource",
                                       uses & CEL_AUTHORIZER ? type_plain(T_RESOURCE_CHECK) : NULL },
    };
    CelProgram *program;
    if (cel_compile(env, text, variables, COUNT(variables), &program, err) < 0)
        return error_wrap(err, "compilation failed");

    Tag tag = program->result->tag, wanted = want == CEL_WANT_BOOL ? T_BOOL : T_STRING;
    if (want != CEL_WANT_ANY && tag != wanted && (want != CEL_WANT_STRING_OR_NULL || tag != T_NULL))
        return error_set(err, REASON_INVALID, "must evaluate to %s but got %s",
                         want == CEL_WANT_STRING_OR_NULL ? "one of [string null_type]" : tag_name(wanted),
                         program->result->item ? cel_result_type(program) : program->result->name);
    program->self = env->variables;
    if (ret)
        *ret = program;
    return 0;
}

static const CelType *at_most(CelEnv *env, const CelType *type, uint64_t size)
{
    CelType *bounded = env_alloc(env, sizeof(CelType));
    *bounded = *type;
    bounded->max_size = size;
    return bounded;
}

/* With the sizes that a ResourceSlice allows. Attributes and capacities go by domain, then by name. */
static const CelType *device_type(CelEnv *env)
{
    const CelType *domain = at_most(env, type_plain(T_STRING), 63), *name = at_most(env, domain, 32);
    CelType *device = type_new_object(env, "kubernetes.DRADevice");
    type_add_field(device, "driver", domain);
    for (int capacity = 0; capacity <= 1; capacity++) {
        const CelType *value = capacity ? type_plain(T_QUANTITY) : at_most(env, type_plain(T_DYN), 64);
        const CelType *by_name = at_most(env, type_of(T_MAP, name, value), 32);
        type_add_field(device, capacity ? "capacity" : "attributes",
                       at_most(env, type_of(T_MAP, domain, by_name), 32));
    }
    return device;
}

int cel_check_device_selector(const char *text, Error *err)
{
    g_autoptr(CelEnv) env = cel_env_new();
    env->binds = true;
    CelProgram *program;
    if (cel_compile(env, text, &(Declaration){ "device", device_type(env) }, 1, &program, err) < 0)
        return error_wrap(err, "compilation failed");
    if (program->result->tag != T_BOOL && program->result->tag != T_DYN)
        return error_set(err, REASON_INVALID, "must evaluate to bool or the unknown type, not %s",
                         cel_result_type(program));
    if (program->estimate > CEL_CALL_LIMIT)
        return error_set(err, REASON_TOO_LARGE, "too complex, exceeds cost limit");
    return 0;
}

int cel_add_variable(CelEnv *env, const char *name, const char *text, unsigned uses, Error *err)
{
    g_auto(Error) failure = { 0 };
    const CelProgram *program = NULL;
    cel_compile_admission(env, text, uses, CEL_WANT_ANY, &program, &failure);
    const CelType *type = program && program->result->tag < T_OBJECT ? program->result : type_plain(T_DYN);
    CelField *variable = type_add_field(env->variables, name, type);
    variable->index = env->variable_count++;
    variable->program = program;
    if (program)
        return 0;
    variable->failure = env_copy(env, bytes_of(failure.message));
    return error_copy(err, &failure);
}

static Value run_program(const CelProgram *program, Run *run)
{
    const CelReview *review = run->review;
    Value variables[SLOT_COUNT] = {
        [SLOT_OBJECT] = value_of_doc(review->object, NULL),
        [SLOT_OLD_OBJECT] = value_of_doc(review->old_object, NULL),
        [SLOT_PARAMS] = value_of_doc(review->params, NULL),
        [SLOT_REQUEST] = value_of_doc(review->request, NULL),
        [SLOT_NAMESPACE] = value_of_doc(review->namespace_object, NULL),
        [SLOT_VARIABLES] = value_of_doc(&doc_empty_object, program->self),
    };
    for (int slot = SLOT_AUTHORIZER; slot < SLOT_COUNT; slot++)
        if (program->used & 1u << slot)
            variables[slot] = review->authorize ? cel_authorizer_of(review, slot == SLOT_RESOURCE_AUTHORIZER)
                                                : value_error("no such attribute(s): authorizer");
    Value result = cel_evaluate(program, variables, SLOT_COUNT, run);
    run->review->budget -= (int64_t)run->cost;
    return result;
}

Value cel_variable(Run *run, const CelField *variable)
{
    CelReview *review = run->review;
    if (variable->failure)
        return value_error("composited variable %s fails to compile: %s", str_quote(variable->name),
                           variable->failure);
    if (!review->variables)
        review->variables = scratch_new(Value, variable->owner->env->variable_count);
    Value *value = (Value *)review->variables + variable->index;
    if (value->tag)
        return *value;

    /* It has a cost limit of its own, but shares the bound on time and memory. */
    Run own = { .work = run->work, .depth = run->depth, .review = review };
    *value = run_program(variable->program, &own);
    run->work = own.work;
    if (run_exhausted(&own))
        *value = VALUE_EXHAUSTED;
    if (value->tag == T_ERROR)
        *value = value_error("composited variable %s fails to evaluate: %s", str_quote(variable->name),
                             value->text);
    return *value;
}

int cel_run_admission(const CelProgram *program, CelReview *review, const Doc **ret, Error *err)
{
    Run run = { .review = review };
    Value result = run_program(program, &run);
    if (run.work > CEL_WORK_LIMIT)
        review->budget = -1;
    if (review->budget < 0)
        return error_set(
            err, REASON_TOO_LARGE,
            "validation failed due to running out of cost budget, no further validation rules will be run");
    if (cel_conclude(&run, result, ret, err) == 0)
        return 0;
    return err ? error_set(err, REASON_INVALID, "%s", err->message) : -1;
}

/* The cache is emptied when it is full; no program is in use then, since evaluation never waits. */
static int compile_condition(const char *text, const CelProgram **ret, Error *err)
{
    static CelEnv *env;
    static GHashTable *programs;
    static size_t compiled;
    if (programs && (*ret = g_hash_table_lookup(programs, text)))
        return 0;
    if (compiled++ % MAX_CACHED_CONDITIONS == 0) {
        g_clear_pointer(&programs, g_hash_table_unref);
        cel_env_free(env);
        programs = str_table_new(NULL);
        env = cel_admission_env_new(NULL, NULL);
    }
    if (cel_compile_admission(env, text, CEL_PARAMS | CEL_AUTHORIZER, CEL_WANT_BOOL, ret, err) < 0)
        return -1;
    g_hash_table_insert(programs, g_strdup(text), (void *)*ret);
    return 0;
}

int cel_conditions_match(const Doc *conditions, const CelReview *review, Error *err)
{
    CelReview own = *review;
    own.budget = CEL_CONDITIONS_BUDGET;
    own.namespace_object = NULL;
    StrList failures = { 0 };
    DOC_EACH (condition, conditions, "") {
        g_auto(Error) failure = { 0 };
        const char *text = doc_str(condition, "expression");
        const CelProgram *program;
        const Doc *result;
        if (compile_condition(text, &program, &failure) < 0)
            str_list_add(&failures, strf("compilation error: %s", failure.message));
        else if (cel_run_admission(program, &own, &result, &failure) < 0)
            str_list_add(&failures, strf("expression '%s' resulted in error: %s", text, failure.message));
        else if (!doc_bool(result, ""))
            return 0;
        if (failure.reason == REASON_TOO_LARGE)
            return error_copy(err, &failure);
    }
    if (!failures.len)
        return 1;
    return error_set(err, REASON_INVALID, failures.len > 1 ? "[%s]" : "%s", str_join(failures, ", "));
}
