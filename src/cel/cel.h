/* The Common Expression Language, with the libraries and cost limits that Kubernetes 1.34 gives it.
 *
 * An expression is parsed, checked against the types of its variables, and then evaluated straight on
 * documents. This header has the two settings in which that happens: the rules of a custom resource, and
 * admission (webhooks' match conditions and policies). Errors carry upstream's text. */
#pragma once

#include "doc/doc.h"

#define CEL_CALL_LIMIT 1000000        /* the cost of one evaluation */
#define CEL_REQUEST_BUDGET 10000000   /* of all that one object or one binding causes */
#define CEL_CONDITIONS_BUDGET 2500000 /* of one list of match conditions */
#define CEL_MAX_MESSAGE (5 * KIB)     /* the length of what a messageExpression gives */

typedef struct Schema Schema;

/* Owns types and programs, which last until it is freed. */
typedef struct CelEnv CelEnv;
typedef struct CelType CelType;
typedef struct CelProgram CelProgram;

void cel_env_free(CelEnv *env);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CelEnv, cel_env_free)

/* The result of a messageExpression, trimmed; NULL unless it is one line of a size fit to show. */
const char *cel_message(const Doc *result);

/* ---- Rules of custom resources ---- */

CelEnv *cel_env_new(void);
/* The type of values under a structural OpenAPI schema, which must outlive `env`; NULL if CEL cannot see
 * them. A `resource` also has apiVersion, kind and a name. */
const CelType *cel_type_of_openapi(CelEnv *env, const Doc *schema, bool resource);
/* How many values of this type fit in one request. */
uint64_t cel_type_max_count(const CelType *type);

/* Compile with `self` and `oldSelf` of this type. The error is the list of issues, each with its place. */
int cel_compile_rule(CelEnv *env, const char *text, const CelType *self, bool optional_old,
                     const CelProgram **ret, Error *err);
/* "bool", "string", "dyn", "list(int)" and so on. */
const char *cel_result_type(const CelProgram *program);
bool cel_uses_old_self(const CelProgram *program);
/* The most that one evaluation could cost, from the sizes that the schema allows. */
uint64_t cel_estimate_cost(const CelProgram *program);
/* `old` may be NULL. *ret_cost is always set; *ret is NULL unless the result is a boolean or a string.
 * Passing CEL_CALL_LIMIT is REASON_TOO_LARGE. */
int cel_run_rule(const CelProgram *program, const Doc *self, const Doc *old, const Doc **ret,
                 uint64_t *ret_cost, Error *err);

/* ---- Admission ---- */

/* What an expression may use besides object, oldObject, request, namespaceObject and variables. */
enum {
    CEL_PARAMS = 1 << 0,
    CEL_AUTHORIZER = 1 << 1,
};

typedef enum {
    CEL_WANT_ANY,
    CEL_WANT_BOOL,
    CEL_WANT_STRING,
    CEL_WANT_STRING_OR_NULL,
} CelWant;

/* The schemas give `object` and `params` types, for status.typeChecking; with NULL they are dynamic. */
CelEnv *cel_admission_env_new(const Schema *object, const Schema *params);
/* The error is the detail of the field's fault: "compilation failed: ..." or "must evaluate to bool ...".
 * `ret` may be NULL. */
int cel_compile_admission(CelEnv *env, const char *text, unsigned uses, CelWant want, const CelProgram **ret,
                          Error *err);
/* Give later expressions `variables.NAME`. It is declared even if this fails, and then fails when used. */
int cel_add_variable(CelEnv *env, const char *name, const char *text, unsigned uses, Error *err);
/* Is this a condition on a `device`, as in resource.k8s.io? The error is as above, or REASON_TOO_LARGE if it
 * could cost too much. */
int cel_check_device_selector(const char *text, Error *err);
/* Could this name a variable? */
bool cel_is_identifier(const char *text);

/* Decides a SubjectAccessReview's spec ({user, uid, groups, extra, and resourceAttributes or
 * nonResourceAttributes}), and returns its status ({allowed, reason, evaluationError}). Must not wait. */
typedef const Doc *CelAuthorize(void *data, const Doc *spec);

/* What is under review. Any document but `request` may be NULL. */
typedef struct {
    const Doc *request; /* an AdmissionRequest; its object and oldObject are not read */
    const Doc *object, *old_object, *params, *namespace_object;
    CelAuthorize *authorize;
    void *authorize_data;
    int64_t budget;  /* what may still be spent; each evaluation lowers it */
    void *variables; /* NULL at first; then their values, in scratch memory, for one env */
} CelReview;

/* *ret is a boolean, a string or a null, and NULL for a result of any other type. Running out of budget is
 * REASON_TOO_LARGE. */
int cel_run_admission(const CelProgram *program, CelReview *review, const Doc **ret, Error *err);

/* Do all of `conditions`, an array of {name, expression}, hold? Returns 0 if one is false, otherwise -1 if
 * any could not be evaluated, otherwise 1. Has its own budget, and caches the programs. */
int cel_conditions_match(const Doc *conditions, const CelReview *review, Error *err);
