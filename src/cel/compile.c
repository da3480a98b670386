/* Environments, the way from text to a program, and the rules of custom resources. */
#include "cel/program.h"

#define BLOCK_SIZE 2048
#define MAX_ISSUES 100
#define MAX_SNIPPET 16384

typedef struct Issue {
    uint32_t offset;
    const char *message;
    struct Issue *next;
} Issue;

enum {
    SLOT_SELF,
    SLOT_OLD_SELF,
};

CelEnv *cel_env_new(void)
{
    CelEnv *env = g_new0(CelEnv, 1);
    env->blocks = g_ptr_array_new_with_free_func(g_free);
    env->regexes = g_ptr_array_new_with_free_func((GDestroyNotify)regex_free);
    return env;
}

void cel_env_free(CelEnv *env)
{
    if (!env)
        return;
    g_ptr_array_unref(env->blocks);
    g_ptr_array_unref(env->regexes);
    g_free(env);
}

void *env_alloc(CelEnv *env, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size >= env->room) {
        env->room = MAX(size, BLOCK_SIZE);
        env->next = g_malloc0(env->room);
        g_ptr_array_add(env->blocks, env->next);
    }
    env->room -= size;
    env->next += size;
    return env->next - size;
}

const char *env_copy(CelEnv *env, Bytes text)
{
    return memcpy(env_alloc(env, text.len + 1), text.data, text.len);
}

void source_fault(Source *source, uint32_t offset, const char *format, ...)
{
    if (source->issue_count++ >= MAX_ISSUES)
        return;
    Issue **place = &source->issues, *issue = scratch_new(Issue, 1);
    while (*place && (*place)->offset <= offset)
        place = &(*place)->next;
    *issue = (Issue){ offset, STR_FORMAT_ARGS(format), *place };
    *place = issue;
}

/* The message, then the line that it is about, then a mark under the place. */
static void issue_write(GString *out, const char *text, const Issue *issue)
{
    const char *place = text + issue->offset, *line = text;
    int number = 1;
    for (const char *at = text; at < place; at++)
        if (*at == '\n') {
            line = at + 1;
            number++;
        }
    g_string_append_printf(out, "%sERROR: <input>:%d:%ld: %s", out->len ? "\n" : "", number,
                           g_utf8_pointer_to_offset(line, place) + (*text != '\0'), issue->message);
    size_t len = strcspn(line, "\n");
    if (!*text || len > MAX_SNIPPET)
        return;
    g_string_append_printf(out, "\n | %s\n | ", g_strdelimit(str_copy_n(line, len), "\t", ' '));
    for (const char *at = line; at < place; at = g_utf8_next_char(at))
        g_string_append(out, *at & 0x80 ? "\uff0e" : ".");
    g_string_append(out, *place & 0x80 ? "\uff3e" : "^");
}

static int report(const Source *source, Error *err)
{
    GString *out = scratch_buffer();
    for (const Issue *issue = source->issues; issue; issue = issue->next)
        issue_write(out, source->text, issue);
    if (source->issue_count > MAX_ISSUES)
        g_string_append_printf(out, "\n%zu more errors were truncated", source->issue_count - MAX_ISSUES);
    return error_set(err, REASON_INVALID, "%s", out->str);
}

int cel_compile(CelEnv *env, const char *text, const Declaration *variables, size_t count, CelProgram **ret,
                Error *err)
{
    SCRATCH_SCOPE;
    if (!g_utf8_validate(text, -1, NULL))
        return error_set(err, REASON_INVALID, "ERROR: <input>:-1:0: the expression is not valid UTF-8");
    if (g_utf8_strlen(text, -1) > CEL_MAX_LENGTH)
        return error_set(err, REASON_INVALID,
                         "ERROR: <input>:-1:0: expression code point size exceeds limit: size: %ld, limit %d",
                         g_utf8_strlen(text, -1), CEL_MAX_LENGTH);

    Source source = { env, text };
    CelProgram *program = env_alloc(env, sizeof(CelProgram));
    Node *root = cel_parse(&source);
    if (root)
        cel_check(&source, root, variables, count, program);
    if (!root || source.issues)
        return report(&source, err);

    program->root = root;
    program->result = type_keep(env, root->type);
    program->self = count ? variables[SLOT_SELF].type : NULL;
    program->estimate = cel_estimate(program);
    *ret = program;
    return 0;
}

int cel_compile_rule(CelEnv *env, const char *text, const CelType *self, bool optional_old,
                     const CelProgram **ret, Error *err)
{
    const Declaration variables[] = {
        [SLOT_SELF] = { "self", self },
        [SLOT_OLD_SELF] = { "oldSelf", optional_old ? type_of(T_OPTIONAL, NULL, self) : self },
    };
    CelProgram *program;
    if (cel_compile(env, text, variables, COUNT(variables), &program, err) < 0)
        return -1;
    program->optional_old = optional_old;
    *ret = program;
    return 0;
}

const char *cel_result_type(const CelProgram *program)
{
    return type_format(program->result);
}

bool cel_uses_old_self(const CelProgram *program)
{
    return program->used & 1u << SLOT_OLD_SELF;
}

uint64_t cel_estimate_cost(const CelProgram *program)
{
    return program->estimate;
}

int cel_conclude(const Run *run, Value result, const Doc **ret, Error *err)
{
    if (run_exhausted(run))
        return error_set(err, REASON_TOO_LARGE, "%s", VALUE_EXHAUSTED.text);
    if (result.tag == T_ERROR)
        return error_set(err, REASON_INVALID, "%s", result.text);
    *ret = result.tag == T_BOOL     ? doc_of_bool(result.integer)
           : result.tag == T_STRING ? doc_of_bytes(value_bytes(result))
           : result.tag == T_NULL   ? &doc_null
                                    : NULL;
    return 0;
}

int cel_run_rule(const CelProgram *program, const Doc *self, const Doc *old, const Doc **ret,
                 uint64_t *ret_cost, Error *err)
{
    Value variables[] = {
        [SLOT_SELF] = value_of_doc(self, program->self),
        [SLOT_OLD_SELF] = old ? value_of_doc(old, program->self)
                              : value_text(T_ERROR, bytes_of("no such attribute(s): oldSelf")),
    };
    if (program->optional_old)
        variables[SLOT_OLD_SELF] = old ? value_some(variables[SLOT_OLD_SELF]) : VALUE_NONE;
    Run run = { 0 };
    Value result = cel_evaluate(program, variables, COUNT(variables), &run);
    *ret_cost = run.cost;
    return cel_conclude(&run, result, ret, err);
}

const char *cel_message(const Doc *result)
{
    const char *text = str_trim(doc_str(result, ""));
    return *text && strlen(text) <= CEL_MAX_MESSAGE && !strchr(text, '\n') ? text : NULL;
}
