/* ValidatingAdmissionPolicy. Each binding that takes in a request has its policy evaluated once for each of
 * its parameters. A policy is compiled when it is first needed. */
#include "admission/match.h"
#include "kinds/registry.h"
#include "object/selector.h"

/* An expression that did not compile fails whenever it is run. */
typedef struct {
    const char *text;
    const CelProgram *program;
    char *failure;
} Expression;

typedef struct {
    grefcount refs;
    Doc *spec;
    CelEnv *env;
    size_t count;
    Expression expressions[]; /* each validation and its message, then the audit annotations */
} Compiled;

/* One binding at work on one request. */
typedef struct {
    Admitter *admitter;
    Admission *admission;
    const Doc *policy, *binding;
    const char *denial, *reason; /* the first */
} Trial;

/* ---- Compiling ---- */

static void compile_next(Compiled *compiled, const char *text, unsigned uses, CelWant want)
{
    Expression *expression = &compiled->expressions[compiled->count++];
    g_auto(Error) err = { 0 };
    expression->text = text;
    if (*text && cel_compile_admission(compiled->env, text, uses, want, &expression->program, &err) < 0)
        expression->failure = TAKE(err.message);
}

static Compiled *compile(const Doc *spec)
{
    size_t count = 2 * doc_len(spec, "validations") + doc_len(spec, "auditAnnotations");
    Compiled *compiled = g_malloc0(sizeof(Compiled) + count * sizeof(Expression));
    *compiled = (Compiled){ .spec = doc_keep(spec), .env = cel_admission_env_new(NULL, NULL) };
    g_ref_count_init(&compiled->refs);

    unsigned params = doc_has(spec, "paramKind") ? CEL_PARAMS : 0, all = params | CEL_AUTHORIZER;
    DOC_EACH (variable, compiled->spec, "variables")
        cel_add_variable(compiled->env, doc_str(variable, "name"), doc_str(variable, "expression"), all,
                         NULL);
    DOC_EACH (validation, compiled->spec, "validations") {
        compile_next(compiled, doc_str(validation, "expression"), all, CEL_WANT_BOOL);
        compile_next(compiled, doc_str(validation, "messageExpression"), params, CEL_WANT_STRING);
    }
    DOC_EACH (annotation, compiled->spec, "auditAnnotations")
        compile_next(compiled, doc_str(annotation, "valueExpression"), all, CEL_WANT_STRING_OR_NULL);
    return compiled;
}

static void compiled_unref(void *data)
{
    Compiled *compiled = data;
    if (!g_ref_count_dec(&compiled->refs))
        return;
    for (size_t i = 0; i < compiled->count; i++)
        g_free(compiled->expressions[i].failure);
    cel_env_free(compiled->env);
    doc_unref(compiled->spec);
    g_free(compiled);
}

static gboolean is_stale(void *name, void *compiled, void *store)
{
    return doc_get(store_get(store, &res_validatingadmissionpolicies, NULL, name), "spec") !=
           ((Compiled *)compiled)->spec;
}

/* It stays alive until the current scratch scope ends. */
static const Compiled *compiled_policy(Admitter *admitter, const Doc *policy)
{
    if (!admitter->policies)
        admitter->policies = str_table_new(compiled_unref);
    Compiled *compiled = g_hash_table_lookup(admitter->policies, meta_name(policy));
    if (!compiled || compiled->spec != doc_get(policy, "spec")) {
        compiled = compile(doc_get(policy, "spec"));
        g_hash_table_insert(admitter->policies, g_strdup(meta_name(policy)), compiled);
    }
    g_ref_count_inc(&compiled->refs);
    return scratch_defer(compiled_unref, compiled);
}

static void forget_stale_policies(Admitter *admitter)
{
    Store *store = admitter->config.store;
    int64_t revision = store_resource_revision(store, &res_validatingadmissionpolicies);
    if (admitter->policies && revision != admitter->policies_revision)
        g_hash_table_foreach_remove(admitter->policies, is_stale, store);
    admitter->policies_revision = revision;
}

/* ---- Verdicts ---- */

static bool fails_closed(const Trial *trial)
{
    return !doc_is(trial->policy, "spec.failurePolicy", "Ignore");
}

static const char *trial_name(const Trial *trial)
{
    return strf("ValidatingAdmissionPolicy '%s'%s", meta_name(trial->policy),
                trial->binding ? strf(" with binding '%s'", meta_name(trial->binding)) : "");
}

static void deny(Trial *trial, const char *reason, const char *message)
{
    if (trial->denial)
        return;
    trial->denial = strf("%s denied request: %s", trial_name(trial), message);
    trial->reason = str_or(reason, "Invalid");
}

/* Do what the binding says about a failed validation. */
static void act(Trial *trial, const char *reason, const char *message)
{
    if (doc_contains(trial->binding, "spec.validationActions", "Deny"))
        deny(trial, reason, message);
    if (doc_contains(trial->binding, "spec.validationActions", "Warn"))
        request_warn(trial->admission->request, "Validation failed for %s: %s", trial_name(trial), message);
    if (doc_contains(trial->binding, "spec.validationActions", "Audit"))
        log_info("%s %s failed %s: %s", resource_name(trial->admission->kind->resource),
                 key_of(trial->admission->request->ns, trial->admission->name), trial_name(trial), message);
}

static void act_on_error(Trial *trial, const Error *err)
{
    if (fails_closed(trial))
        act(trial, NULL, err->message);
}

static int run(const Expression *expression, CelReview *review, const Doc **ret, Error *err)
{
    if (!expression->program)
        return error_set(err, REASON_INVALID, "compilation error: %s",
                         str_or(expression->failure, "it is empty"));
    if (cel_run_admission(expression->program, review, ret, err) == 0)
        return 0;
    return err->reason == REASON_TOO_LARGE
               ? -1
               : error_wrap(err, "expression '%s' resulted in error", expression->text);
}

static const char *failure_message(const Doc *validation, const Expression *message, CelReview *review)
{
    const Doc *computed = NULL;
    if (message->program)
        cel_run_admission(message->program, review, &computed, NULL);
    const char *text = str_or(cel_message(computed), str_trim(doc_str(validation, "message")));
    return *text ? text : str_cat("failed expression: ", str_trim(doc_str(validation, "expression")));
}

static void evaluate(Trial *trial, const Compiled *compiled, CelReview review)
{
    g_auto(Error) err = { 0 };
    int matches = cel_conditions_match(doc_get(compiled->spec, "matchConditions"), &review, &err);
    if (matches < 0)
        act_on_error(trial, &err);
    if (matches <= 0)
        return;

    const Expression *next = compiled->expressions;
    const Doc *result;
    DOC_EACH (validation, compiled->spec, "validations") {
        if (run(next, &review, &result, &err) < 0)
            act_on_error(trial, &err);
        else if (!doc_bool(result, ""))
            act(trial, doc_str(validation, "reason"), failure_message(validation, next + 1, &review));
        if (err.reason == REASON_TOO_LARGE)
            return;
        next += 2;
    }
    /* There is no audit log to annotate, but an annotation that fails still refuses the request. */
    review.budget = CEL_REQUEST_BUDGET;
    for (; next < compiled->expressions + compiled->count && fails_closed(trial); next++)
        if (run(next, &review, &result, &err) < 0)
            deny(trial, NULL, err.message);
}

/* ---- Bindings ---- */

/* The kind as which a MatchResources takes in the request, or NULL. */
static const Kind *match_resources(const Trial *trial, const Doc *criteria)
{
    const char *policy = doc_str(criteria, "matchPolicy");
    DocList rules = doc_items(criteria, "resourceRules");
    const Kind *kind = rules.len ? match_rules(trial->admission, rules, policy) : trial->admission->kind;
    if (!kind || match_rules(trial->admission, doc_items(criteria, "excludeResourceRules"), policy))
        return NULL;
    return match_selectors(trial->admitter, trial->admission, criteria) ? kind : NULL;
}

static int find_params(const Trial *trial, const Kind *kind, const Doc *reference, DocList *ret, Error *err)
{
    Store *store = trial->admitter->config.store;
    const char *ns = doc_str(reference, "namespace");
    if (!kind->resource->namespaced && *ns)
        return error_set(err, REASON_INVALID,
                         "paramRef.namespace must not be provided for a cluster-scoped `paramKind`");
    if (kind->resource->namespaced && str_empty(ns = str_or(ns, trial->admission->request->ns)))
        return error_set(
            err, REASON_INVALID,
            "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources");

    if (doc_len(reference, "name"))
        doc_list_add(ret, store_get(store, kind_storage(kind), ns, doc_str(reference, "name")));
    else
        FOR_EACH (object, store_list(store, kind_storage(kind), ns))
            if (selector_matches(doc_get(reference, "selector"), meta_labels(object)))
                doc_list_add(ret, object);
    if (!ret->len && doc_is(reference, "parameterNotFoundAction", "Deny"))
        return error_set(err, REASON_INVALID,
                         "no params found for policy binding with `Deny` parameterNotFoundAction");
    return kind->from_storage ? kind->from_storage(kind, *ret, err) : 0;
}

static void try_binding(Trial *trial)
{
    const Kind *kind = match_resources(trial, doc_get(trial->policy, "spec.matchConstraints"));
    if (!kind)
        return;
    const Doc *type = doc_get(trial->policy, "spec.paramKind"),
              *reference = doc_get(trial->binding, "spec.paramRef");
    const Kind *param_kind =
        type ? registry_find_kind(doc_str(type, "apiVersion"), doc_str(type, "kind")) : NULL;
    if (type && !param_kind) {
        const char *group, *version;
        api_version_split(doc_str(type, "apiVersion"), &group, &version);
        trial->binding = NULL;
        if (fails_closed(trial))
            deny(
                trial, NULL,
                strf(
                    "failed to configure policy: failed to find resource referenced by paramKind: '%s/%s, Kind=%s'",
                    group, version, doc_str(type, "kind")));
        return;
    }
    if (!match_resources(trial, doc_get(trial->binding, "spec.matchResources")))
        return;

    DocList params = { 0 };
    CelReview review;
    g_auto(Error) err = { 0 };
    if (!type || !reference)
        doc_list_add(&params, &doc_null);
    if ((!params.len && find_params(trial, param_kind, reference, &params, &err) < 0) ||
        admission_review(trial->admitter, trial->admission, kind, &review, &err) < 0) {
        if (fails_closed(trial))
            deny(trial, NULL, str_cat("failed to configure binding: ", err.message));
        return;
    }
    if (trial->admission->kind->resource == &res_namespaces)
        review.namespace_object = NULL;
    const Compiled *compiled = compiled_policy(trial->admitter, trial->policy);
    FOR_EACH (param, params) {
        review.params = param;
        evaluate(trial, compiled, review);
        fiber_pace();
    }
}

static int refuse(const Trial *trial, Error *err)
{
    const Admission *admission = trial->admission;
    const Resource *resource = admission->kind->resource;
    admission_forbid(admission, err, "%s", trial->denial);
    if (!str_eq(trial->reason, "Forbidden"))
        err->reason = str_eq(trial->reason, "Unauthorized")            ? REASON_UNAUTHORIZED
                      : str_eq(trial->reason, "RequestEntityTooLarge") ? REASON_TOO_LARGE
                                                                       : REASON_INVALID;
    return error_with_status(err, doc_build("{details:{name:%s, group:%s, kind:%s, causes:[{message:%s}]}}",
                                            str_or(admission->name, NULL), str_or(resource->group, NULL),
                                            resource->plural, trial->denial));
}

int policies_validate(Admitter *admitter, Admission *admission, Error *err)
{
    Store *store = admitter->config.store;
    forget_stale_policies(admitter);
    /* Reviews of who one is and what one may do are spared too, so that a policy cannot lock everyone out. */
    if (!store_count(store, &res_validatingadmissionpolicybindings) ||
        admission_configures_admission(admission) ||
        str_in(admission->kind->resource->group, "authentication.k8s.io", "authorization.k8s.io"))
        return 0;
    Trial trial = { admitter, admission };
    FOR_EACH (binding, store_list(store, &res_validatingadmissionpolicybindings, NULL)) {
        trial.binding = binding;
        trial.policy =
            store_get(store, &res_validatingadmissionpolicies, NULL, doc_str(binding, "spec.policyName"));
        if (trial.policy)
            try_binding(&trial);
    }
    return trial.denial ? refuse(&trial, err) : 0;
}
