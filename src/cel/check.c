/* The type checker. It gives each node a type, each name a slot and each call its possible overloads, and
 * then refuses what Kubernetes refuses of literals. Type parameters are bound in place; a trail undoes the
 * bindings of an overload that does not fit. */
#include "cel/library.h"

#define MAX_TYPE_SIZE 64 /* nested macros could otherwise double a type at each level */

typedef struct Scope {
    const char *name;
    const CelType *type;
    uint32_t slot;
    const struct Scope *outer;
} Scope;

typedef struct Binding {
    CelType *parameter;
    const CelType *before;
    struct Binding *earlier;
} Binding;

typedef struct {
    Source *source;
    CelProgram *program;
    size_t declared;
    Binding *trail;
} Checker;

typedef struct {
    bool receiver;
    size_t count;
    const CelType *args[CEL_MAX_ARGS], *result;
} Signature;

static const Overload *const libraries[] = { cel_operators, cel_conversions, cel_times,
                                             cel_strings,   cel_collections, cel_networks,
                                             cel_measures,  cel_formats,     cel_authorizer };

static const CelType *check(Checker *c, Node *node, const Scope *scope);

/* ---- Unification ---- */

static const CelType *parameter_new(void)
{
    return type_of(T_UNBOUND, NULL, NULL);
}

static const CelType *follow(const CelType *type)
{
    while (type->tag == T_UNBOUND && type->item)
        type = type->item;
    return type;
}

static bool is_open(const CelType *type)
{
    return type->tag == T_DYN || type->tag == T_ERROR;
}

static const CelType *settle_within(const CelType *type, int *room)
{
    type = follow(type);
    if (type->tag == T_UNBOUND || --*room < 0)
        return type_plain(T_DYN);
    if (!type->item || type->env)
        return type;
    const CelType *key = type->key ? settle_within(type->key, room) : NULL;
    return type_of(type->tag, key, settle_within(type->item, room));
}

/* With parameters replaced by what they are bound to, or else by dyn. */
static const CelType *settle(const CelType *type)
{
    return settle_within(type, &(int){ MAX_TYPE_SIZE });
}

static bool mentions(const CelType *type, const CelType *parameter, int *room)
{
    type = follow(type);
    return type == parameter || --*room < 0 || (type->key && mentions(type->key, parameter, room)) ||
           (type->item && !type->env && mentions(type->item, parameter, room));
}

static bool is_too_large(const CelType *type)
{
    return mentions(type, NULL, &(int){ MAX_TYPE_SIZE });
}

/* Of two types that fit each other, is the first at most as specific? */
static bool is_as_general(const CelType *a, const CelType *b)
{
    a = follow(a);
    b = follow(b);
    if (a->tag == T_DYN || b->tag == T_UNBOUND || b->tag == T_NULL)
        return true;
    if (a->tag != b->tag)
        return false;
    return (!a->key || is_as_general(a->key, b->key)) && (!a->item || is_as_general(a->item, b->item));
}

static void bind_parameter(Checker *c, const CelType *parameter, const CelType *type)
{
    Binding *binding = scratch_new(Binding, 1);
    *binding = (Binding){ (CelType *)parameter, parameter->item, c->trail };
    binding->parameter->item = type;
    c->trail = binding;
}

static bool unify(Checker *c, const CelType *a, const CelType *b);

static bool unify_parameter(Checker *c, const CelType *parameter, const CelType *type)
{
    bool bound = parameter->item;
    if (bound && !unify(c, parameter->item, type))
        return false;
    if (mentions(type, parameter, &(int){ 2 * MAX_TYPE_SIZE }))
        return bound;
    if (!bound || !is_as_general(parameter->item, type))
        bind_parameter(c, parameter, follow(type));
    return true;
}

static bool unify(Checker *c, const CelType *a, const CelType *b)
{
    if (follow(a) == follow(b))
        return true;
    if (b->tag == T_UNBOUND)
        return unify_parameter(c, b, a);
    if (a->tag == T_UNBOUND)
        return unify_parameter(c, a, b);
    if (is_open(a) || is_open(b))
        return true;
    if (a->tag == T_NULL || b->tag == T_NULL)
        return MAX(a->tag, b->tag) >= T_DURATION;
    if (a->tag != b->tag || a->tag == T_OBJECT)
        return false;
    return a->tag == T_TYPE ||
           ((!a->key || unify(c, a->key, b->key)) && (!a->item || unify(c, a->item, b->item)));
}

/* Unify them all, or bind nothing. */
static bool fit(Checker *c, const CelType *const *a, const CelType *const *b, size_t count)
{
    const Binding *mark = c->trail;
    size_t i = 0;
    while (i < count && unify(c, a[i], b[i]))
        i++;
    for (; i < count && c->trail != mark; c->trail = c->trail->earlier)
        c->trail->parameter->item = c->trail->before;
    return i == count;
}

static bool is_same(const CelType *a, const CelType *b)
{
    if (a->tag != b->tag || a->tag == T_OBJECT)
        return a == b;
    return (!a->key || is_same(a->key, b->key)) && (!a->item || is_same(a->item, b->item));
}

static void mismatch(Checker *c, const Node *node, const CelType *expected, const CelType *found)
{
    source_fault(c->source, node->offset, "expected type '%s' but found '%s'", type_format(settle(expected)),
                 type_format(settle(found)));
}

static void demand(Checker *c, const Node *node, const CelType *expected)
{
    if (!fit(c, &node->type, &expected, 1))
        mismatch(c, node, expected, node->type);
}

/* ---- Names and fields ---- */

/* "a.b.c" for a name or a chain of selections from one; otherwise NULL. */
static const char *dotted_name(const Node *node)
{
    if (node->kind == NODE_NAME)
        return node->name;
    const char *prefix = node->kind == NODE_SELECT && node->height < 4 ? dotted_name(node->args[0]) : NULL;
    return prefix ? str_cat(prefix, ".", node->name) : NULL;
}

/* If `name` is that of a variable or a type, make `node` stand for it. */
static const CelType *resolve_name(Checker *c, Node *node, const char *name, const Scope *scope)
{
    for (; scope; scope = scope->outer) {
        if (!scope->type || !str_eq(scope->name, name))
            continue;
        *node = (Node){ NODE_NAME, .optional = node->optional, .offset = node->offset, .slot = scope->slot };
        c->program->used |= scope->slot < c->declared ? 1u << scope->slot : 0;
        return scope->type;
    }
    for (Tag tag = T_NULL; tag < T_COUNT; tag++) {
        if (tag == T_UNBOUND || tag == T_OBJECT || !str_eq(tag_name(tag), name))
            continue;
        node->kind = NODE_LITERAL;
        node->count = 0;
        node->literal = value_text(T_TYPE, bytes_of(tag_name(tag)));
        return type_of(T_TYPE, NULL, type_plain(tag));
    }
    return NULL;
}

static const CelType *undeclared(Checker *c, const Node *node)
{
    source_fault(c->source, node->offset, "undeclared reference to '%s' (in container '')", node->name);
    return type_plain(T_ERROR);
}

static const CelType *check_select(Checker *c, Node *node, const Scope *scope)
{
    const char *name = dotted_name(node);
    const CelType *result = name ? resolve_name(c, node, name, scope) : NULL;
    if (result)
        return result;

    const CelType *operand = follow(check(c, node->args[0], scope));
    bool optional = operand->tag == T_OPTIONAL;
    operand = optional ? follow(operand->item) : operand;
    result = type_plain(T_DYN);
    if (operand->tag == T_MAP) {
        result = operand->item;
    } else if (operand->tag == T_OBJECT) {
        node->field = type_field_escaped(operand, node->name);
        result = node->field ? node->field->type : type_plain(T_ERROR);
        if (!node->field)
            source_fault(c->source, node->offset, "undefined field '%s'", node->name);
    } else if (!is_open(operand) && operand->tag != T_UNBOUND) {
        source_fault(c->source, node->offset, "type '%s' does not support field selection",
                     type_format(settle(operand)));
    }
    if (node->kind == NODE_HAS)
        return type_plain(T_BOOL);
    return optional || node->kind == NODE_SELECT_OPTIONAL ? type_of(T_OPTIONAL, NULL, result) : result;
}

/* ---- Calls ---- */

/* The overloads of a function, which stand together in one library; NULL after the last. */
static const Overload *next_overload(const char *name, const Overload *previous)
{
    if (previous)
        return str_eq(previous[1].name, name) ? previous + 1 : NULL;
    for (size_t i = 0; i < COUNT(libraries); i++)
        for (const Overload *overload = libraries[i]; overload->name; overload++)
            if (overload->name[0] == name[0] && str_eq(overload->name, name))
                return overload;
    return NULL;
}

static Signature signature_parse(const char *text)
{
    const CelType *parameters[] = { parameter_new(), parameter_new() };
    Signature signature = { .receiver = *text != '(' };
    if (signature.receiver)
        signature.args[signature.count++] = type_parse(&text, parameters);
    for (text += strspn(text, ".("); *text != ')'; text += strspn(text, ", "))
        signature.args[signature.count++] = type_parse(&text, parameters);
    text += strlen(") ");
    signature.result = type_parse(&text, parameters);
    return signature;
}

static const CelType *no_overload(Checker *c, const Node *node)
{
    StrList names = { 0 };
    for (size_t i = node->receiver; i < node->count; i++)
        str_list_add(&names, type_format(settle(node->args[i]->type)));
    source_fault(c->source, node->offset, "found no matching overload for '%s' applied to '%s(%s)'",
                 node->name, node->receiver ? str_cat(type_format(settle(node->args[0]->type)), ".") : "",
                 str_join(names, ", "));
    return type_plain(T_ERROR);
}

static const CelType *resolve_overloads(Checker *c, Node *node, const Overload *overload)
{
    const CelType *args[CEL_MAX_ARGS], *result = NULL;
    for (size_t i = 0; i < MIN(node->count, CEL_MAX_ARGS); i++)
        args[i] = node->args[i]->type;

    for (Candidate **tail = &node->candidates; overload; overload = next_overload(node->name, overload)) {
        Signature signature = signature_parse(overload->signature);
        if (signature.receiver != node->receiver || signature.count != node->count ||
            !fit(c, args, signature.args, node->count))
            continue;
        *tail = env_alloc(c->source->env, sizeof(Candidate));
        (*tail)->overload = overload;
        for (size_t i = 0; i < node->count; i++)
            (*tail)->tags[i] = signature.args[i]->tag == T_UNBOUND ? T_DYN : signature.args[i]->tag;
        tail = &(*tail)->next;
        if (!result)
            result = follow(signature.result);
        else if (!is_same(settle(result), settle(signature.result)))
            result = type_plain(T_DYN);
    }
    return result ? result : no_overload(c, node);
}

static const CelType *check_call(Checker *c, Node *node, const Scope *scope)
{
    /* In sets.contains(a, b), what looks like a receiver is part of the function's name. */
    const char *prefix = node->receiver ? dotted_name(node->args[0]) : NULL;
    const Overload *overload = prefix ? next_overload(str_cat(prefix, ".", node->name), NULL) : NULL;
    if (overload) {
        node->name = overload->name;
        node->receiver = false;
        node->args++;
        node->count--;
    } else {
        overload = next_overload(node->name, NULL);
    }
    for (size_t i = 0; i < node->count; i++)
        check(c, node->args[i], scope);
    return overload ? resolve_overloads(c, node, overload) : undeclared(c, node);
}

static const CelType *check_conditional(Checker *c, Node *node, const Scope *scope)
{
    const CelType *result = parameter_new(), *args[3];
    for (size_t i = 0; i < COUNT(args); i++)
        args[i] = check(c, node->args[i], scope);
    if (!fit(c, args, (const CelType *[]){ type_plain(T_BOOL), result, result }, COUNT(args)))
        return no_overload(c, node);
    return follow(result);
}

/* ---- Lists, maps and loops ---- */

/* The type that every `step`th argument from `first` has. */
static const CelType *check_items(Checker *c, Node *node, size_t first, size_t step, const Scope *scope)
{
    const CelType *joined = NULL;
    for (size_t i = first; i < node->count; i += step) {
        const CelType *type = check(c, node->args[i], scope);
        if (node->args[i]->optional) {
            type = parameter_new();
            demand(c, node->args[i], type_of(T_OPTIONAL, NULL, type));
        }
        if (joined && !fit(c, &joined, &type, 1))
            joined = type_plain(T_DYN);
        else if (!joined || !is_as_general(joined, type))
            joined = type;
    }
    return joined ? joined : parameter_new();
}

/* Set the types of a loop's first and second variable. */
static void check_range(Checker *c, Node *node, Scope *variables, const Scope *scope)
{
    Node *range = node->args[0];
    const CelType *type = follow(check(c, range, scope));
    variables[0].type = variables[1].type = type_plain(T_DYN);
    if (node->loop == LOOP_BIND) {
        variables[0].type = type;
    } else if (node->loop >= LOOP_OPTIONAL) {
        variables[0].type = parameter_new();
        demand(c, range, type_of(T_OPTIONAL, NULL, variables[0].type));
    } else if (type->tag == T_LIST || type->tag == T_MAP) {
        variables[0].type = type->key ? type->key : node->second ? type_plain(T_INT) : type->item;
        variables[1].type = type->item;
    } else if (!is_open(type) && type->tag != T_UNBOUND) {
        source_fault(
            c->source, range->offset,
            "expression of type '%s' cannot be range of a comprehension (must be list, map, or dynamic)",
            type_format(settle(type)));
    }
}

static const CelType *check_loop(Checker *c, Node *node, const Scope *scope)
{
    node->slot = (uint32_t)c->program->slot_count;
    c->program->slot_count += 2;
    Scope variables[] = { { node->name, NULL, node->slot, scope },
                          { node->second, NULL, node->slot + 1, variables } };
    check_range(c, node, variables, scope);
    if (node->test) {
        check(c, node->test, &variables[1]);
        demand(c, node->test, type_plain(T_BOOL));
    }
    const CelType *body = node->body ? check(c, node->body, &variables[1]) : variables[0].type, *result;
    switch (node->loop) {
    case LOOP_FILTER:
    case LOOP_LIST:
        return type_of(T_LIST, NULL, body);
    case LOOP_MAP:
        return type_of(T_MAP, variables[0].type, body);
    case LOOP_BIND:
        return body;
    case LOOP_OPTIONAL:
        return type_of(T_OPTIONAL, NULL, body);
    case LOOP_MAP_ENTRIES:
        result = type_of(T_MAP, parameter_new(), parameter_new());
        break;
    case LOOP_OPTIONAL_FLAT:
        result = type_of(T_OPTIONAL, NULL, parameter_new());
        break;
    default:
        return type_plain(T_BOOL);
    }
    demand(c, node->body, result);
    return result;
}

static const CelType *infer(Checker *c, Node *node, const Scope *scope)
{
    const CelType *type;
    switch ((NodeKind)node->kind) {
    case NODE_LITERAL:
        return type_plain(node->literal.tag);
    case NODE_NAME:
        type = resolve_name(c, node, node->name, scope);
        return type ? type : undeclared(c, node);
    case NODE_CALL:
        return check_call(c, node, scope);
    case NODE_AND:
    case NODE_OR:
        for (size_t i = 0; i < node->count; i++) {
            check(c, node->args[i], scope);
            demand(c, node->args[i], type_plain(T_BOOL));
        }
        return type_plain(T_BOOL);
    case NODE_CONDITIONAL:
        return check_conditional(c, node, scope);
    case NODE_LIST:
        return type_of(T_LIST, NULL, check_items(c, node, 0, 1, scope));
    case NODE_MAP:
        type = check_items(c, node, 0, 2, scope);
        return type_of(T_MAP, type, check_items(c, node, 1, 2, scope));
    case NODE_LOOP:
        return check_loop(c, node, scope);
    default:
        return check_select(c, node, scope);
    }
}

static const CelType *check(Checker *c, Node *node, const Scope *scope)
{
    const CelType *type = infer(c, node, scope);
    return node->type = is_too_large(type) ? settle(type) : type;
}

/* ---- Literals, once all types are known ---- */

static void check_literal_argument(Checker *c, Node *call)
{
    bool pattern = call->candidates->overload->price == PRICE_REGEX;
    const Node *arg = call->count > pattern ? call->args[pattern] : NULL;
    if (!arg || arg->kind != NODE_LITERAL || arg->literal.tag != T_STRING)
        return;

    bool valid = true;
    if (pattern) {
        Regex *regex = NULL;
        valid = regex_compile(value_bytes(arg->literal), &regex, NULL) == 0;
        g_ptr_array_add(c->source->env->regexes, regex);
        call->regex = regex;
    } else if (str_in(call->name, "duration", "timestamp")) {
        Invocation conversion = { &(Run){ 0 }, call, &arg->literal, 1 };
        valid = call->candidates->overload->function(&conversion).tag != T_ERROR;
    }
    if (!valid)
        source_fault(c->source, arg->offset, "invalid %s argument", call->name);
}

/* A literal format must have a clause for each item of a literal list. */
static void check_format(Checker *c, const Node *call)
{
    if (call->args[0]->kind != NODE_LITERAL || call->args[0]->literal.tag != T_STRING ||
        call->args[1]->kind != NODE_LIST)
        return;
    uint32_t clauses = 0, given = call->args[1]->count;
    for (const char *at = call->args[0]->literal.text; (at = strchr(at, '%')); at += 1 + (at[1] == '%'))
        clauses += at[1] != '%';
    if (clauses > given)
        source_fault(c->source, call->offset, "index %u out of range", given);
    if (clauses < given)
        source_fault(c->source, call->offset,
                     "too many arguments supplied to string.format (expected %u, got %u)", clauses, given);
}

static const CelType *item_type(const Node *item)
{
    return item->optional && item->type->item ? item->type->item : item->type;
}

static void check_homogeneous(Checker *c, const Node *node)
{
    size_t step = node->kind == NODE_MAP ? 2 : 1;
    for (size_t i = step; i < node->count; i++) {
        const CelType *expected = item_type(node->args[i % step]), *found = item_type(node->args[i]);
        if (!is_same(expected, found)) {
            mismatch(c, node->args[i], expected, found);
            if (node->kind == NODE_LIST)
                return;
        }
    }
}

/* A list of literals is built once. */
static void fold_list(Checker *c, Node *node)
{
    for (size_t i = 0; i < node->count; i++)
        if (node->args[i]->kind != NODE_LITERAL || node->args[i]->optional)
            return;
    Value *items = env_alloc(c->source->env, node->count * sizeof(Value));
    for (size_t i = 0; i < node->count; i++)
        items[i] = node->args[i]->literal;
    node->literal = value_of_list((ValueList){ items, node->count });
}

/* The arguments of format() are the one place where a list may mix types. */
static void finish(Checker *c, Node *node, bool may_mix)
{
    node->type = settle(node->type);
    if (node->kind == NODE_CALL && str_eq(node->name, "format")) {
        check_format(c, node);
        may_mix = true;
    }
    for (size_t i = 0; i < node->count; i++)
        finish(c, node->args[i], may_mix);
    if (node->kind == NODE_LOOP && node->test)
        finish(c, node->test, may_mix);
    if (node->kind == NODE_LOOP && node->body)
        finish(c, node->body, may_mix);
    if (node->kind == NODE_CALL)
        check_literal_argument(c, node);
    if ((node->kind == NODE_LIST || node->kind == NODE_MAP) && !may_mix)
        check_homogeneous(c, node);
    if (node->kind == NODE_LIST)
        fold_list(c, node);
}

void cel_check(Source *source, Node *root, const Declaration *variables, size_t count, CelProgram *program)
{
    Scope *scopes = scratch_new(Scope, count), *scope = NULL;
    for (size_t i = 0; i < count; scope = &scopes[i++])
        scopes[i] = (Scope){ variables[i].name, variables[i].type, (uint32_t)i, scope };
    program->slot_count = count;

    Checker c = { source, program, count };
    check(&c, root, scope);
    if (!source->issues)
        finish(&c, root, false);
}
