/* Kubernetes' prices, twice over: what a call costs given its arguments, and the most that an expression
 * could cost given the sizes in a schema. A definition is accepted or refused on the second, so that follows
 * upstream's estimator in its oddities too. */
#include "cel/library.h"

#include <math.h>

#define UNKNOWN UINT64_MAX
#define COST_AUTHORIZE 350000

static uint64_t plus(uint64_t a, uint64_t b)
{
    return __builtin_add_overflow(a, b, &a) ? UNKNOWN : a;
}

static uint64_t times(uint64_t a, uint64_t b)
{
    return __builtin_mul_overflow(a, b, &a) ? UNKNOWN : a;
}

static uint64_t scaled(uint64_t size, double factor)
{
    double product = ceil((double)size * factor);
    return product >= 0x1p64 ? UNKNOWN : (uint64_t)product;
}

static uint64_t scan(uint64_t size)
{
    return scaled(size, 0.1);
}

static uint64_t regex_price(uint64_t text, uint64_t pattern)
{
    return times(scan(plus(text, 1)), scaled(pattern, 0.25));
}

/* The prices that depend only on the sizes of the first two arguments. */
static uint64_t price_by_size(const Overload *overload, uint64_t a, uint64_t b)
{
    switch (overload->price) {
    case PRICE_SCAN:
    case PRICE_REWRITE:
    case PRICE_ENCODE:
    case PRICE_QUOTE:
    case PRICE_AFFIX:
    case PRICE_TRAVERSE:
        return scan(a);
    case PRICE_TWICE:
    case PRICE_SPLIT:
    case PRICE_REPLACE:
        return scaled(a, 0.2);
    case PRICE_COMPARE:
        return scan(MIN(a, b));
    case PRICE_CONCAT:
        return scan(plus(a, b));
    case PRICE_CONTAINS:
        return times(scan(a), scan(b));
    case PRICE_MEMBER:
        return b;
    case PRICE_PAIRS:
        return plus(1, times(times(a, b), (uint64_t)overload->variant));
    case PRICE_REGEX:
        return regex_price(a, b);
    case PRICE_NETWORK:
        return (overload->variant ? 7 : 4) + (strstr(overload->signature, "string") ? scan(b) : 0);
    case PRICE_VALIDATE:
        return times(scan(b), 32);
    case PRICE_SELECTOR:
        return plus(COST_LIST + scan(b), times(scaled(b, 0.5), 50));
    case PRICE_AUTHORIZE:
        return COST_AUTHORIZE;
    default:
        return 1;
    }
}

uint64_t cel_turn_cost(const Node *loop)
{
    static const uint64_t costs[] = {
        [LOOP_ALL] = 3, [LOOP_EXISTS] = 4,           [LOOP_EXISTS_ONE] = 2,  [LOOP_FILTER] = 3 + COST_LIST,
        [LOOP_MAP] = 3, [LOOP_LIST] = 2 + COST_LIST, [LOOP_MAP_ENTRIES] = 2,
    };
    return costs[loop->loop];
}

/* ---- At run time ---- */

static uint64_t traversal(Run *run, Value value)
{
    run->work += 16;
    if (value.tag == T_STRING || value.tag == T_BYTES)
        return value.len / 10;
    if (value.tag != T_LIST && value.tag != T_MAP && value.tag != T_OBJECT)
        return 1;
    uint64_t cost = 0;
    for (size_t i = 0; i < value.len && !run_exhausted(run); i++)
        cost += traversal(run, value_item(value, i)) +
                (value.tag == T_LIST ? 0 : traversal(run, value_key(value, i)));
    return cost;
}

uint64_t cel_price(const Overload *overload, const Invocation *call)
{
    const Value *args = call->args;
    uint64_t total = 0;
    switch (overload->price) {
    case PRICE_UNIT:
    case PRICE_INDEX:
        return 1;
    case PRICE_FALLBACK:
        return 0;
    case PRICE_TRAVERSE:
        return traversal(call->run, args[0]);
    case PRICE_VALIDATE:
        return regex_price(value_size(args[1]), cel_format_weight(args[0]));
    case PRICE_JOIN:
        for (size_t i = 0; i < args[0].len; i++)
            total += value_item(args[0], i).len + (i && call->count > 1 ? args[1].len : 0);
        return scaled(total, 0.2);
    case PRICE_MEMBER: /* upstream turns a list of literals into a set */
        return call->node->args[1]->kind == NODE_LIST && call->node->args[1]->literal.tag ? 0 : args[1].len;
    default:
        return price_by_size(overload, value_size(args[0]), call->count > 1 ? value_size(args[1]) : 0);
    }
}

/* ---- In advance ---- */

/* What is known of an expression's value. */
typedef struct {
    uint64_t cost, size;
    bool sized, exact;
    /* Where in the schema it lies; `place` is NULL for a path that leads nowhere. */
    bool has_path;
    const CelType *place;
    /* For a list or map that the expression makes, the sizes of what is in it. */
    bool has_entries;
    uint64_t key_size, item_size;
} Estimate;

typedef struct {
    const CelType *root;
    Estimate *variables; /* by slot */
} Estimator;

typedef enum {
    STEP_FIELD,
    STEP_KEY,
    STEP_ITEM,
} Step;

static Estimate estimate(Estimator *e, const Node *node);

static uint64_t size_of(Estimate value)
{
    return value.sized ? value.size : UNKNOWN;
}

static void set_size(Estimate *value, uint64_t size)
{
    value->size = value->sized ? MAX(value->size, size) : size;
    value->sized = true;
}

/* Upstream takes the first step of any path for `self`, even if that step is a field of something else. */
static Estimate step_from(const Estimator *e, Estimate from, Step step, const char *name)
{
    const CelType *place = from.place;
    const CelField *field = place && step == STEP_FIELD ? type_field_escaped(place, name) : NULL;
    if (!from.has_path)
        place = e->root;
    else if (place)
        place = step == STEP_KEY ? place->key : step == STEP_ITEM ? place->item : field ? field->type : NULL;
    return (Estimate){ .has_path = true, .place = place };
}

static void unite_entries(Estimate *into, Estimate a, Estimate b)
{
    into->has_entries = a.has_entries || b.has_entries;
    into->key_size = MAX(a.key_size, b.key_size);
    into->item_size = MAX(a.item_size, b.item_size);
}

static bool is_scalar(const CelType *type)
{
    return (type->tag >= T_BOOL && type->tag <= T_DOUBLE) || type->tag == T_DURATION ||
           type->tag == T_TIMESTAMP || (type->tag == T_OPTIONAL && is_scalar(type->item));
}

static uint64_t item_size_in_schema(Estimate list)
{
    return list.place && list.place->item ? list.place->item->max_size : UNKNOWN;
}

static uint64_t replaced_size(const Estimate *args)
{
    uint64_t text = size_of(args[0]), least = args[1].exact ? args[1].size : 0, new = size_of(args[2]);
    if (!least)
        return plus(times(plus(text, 1), new), text);
    return new <= least ? text : times(scaled(text, 1.0 / (double)least), new);
}

/* Returns the price of the call itself, and adds what is known of its result. */
static uint64_t estimate_overload(Estimator *e, const Node *node, const Overload *overload,
                                  const Estimate *args, Estimate *result)
{
    uint64_t a = size_of(args[0]), b = size_of(args[1]), size;
    const CelType *type = node->count ? node->args[0]->type : NULL, *item = type ? type->item : NULL;
    switch (overload->price) {
    case PRICE_REWRITE:
    case PRICE_ENCODE:
        set_size(result, times(a, overload->price == PRICE_ENCODE ? 4 : 1));
        break;
    case PRICE_QUOTE:
        set_size(result, plus(times(a, 2), 2));
        break;
    case PRICE_SPLIT:
        set_size(result, node->count > 2 && args[2].exact ? node->args[2]->literal.natural : a);
        break;
    case PRICE_REPLACE:
        set_size(result, replaced_size(args));
        break;
    case PRICE_CONCAT:
    case PRICE_APPEND:
        set_size(result, plus(a, b));
        unite_entries(result, args[0], args[1]);
        break;
    case PRICE_REGEX:
        if (!str_eq(overload->name, "matches"))
            set_size(result, a);
        return node->receiver ? regex_price(a, b) : 1;
    case PRICE_AFFIX:
        return scan(b);
    case PRICE_COMPARE:
        if (type->tag > T_URL && type->tag == node->args[1]->type->tag && str_eq(node->name, "_==_"))
            return 1;
        break;
    case PRICE_TRAVERSE:
        if (!item)
            break;
        return times(a, item->tag == T_STRING || item->tag == T_BYTES ? 1 + scan(item_size_in_schema(args[0]))
                                                                      : 1);
    case PRICE_JOIN:
        size = item ? times(a, item_size_in_schema(args[0])) : 0;
        set_size(result, node->count > 1 && a ? plus(size, times(b, a - 1)) : size);
        return scan(result->size);
    case PRICE_INDEX:
        if (overload->variant || type->tag == T_OPTIONAL)
            break;
        *result = step_from(e, args[0], STEP_ITEM, NULL);
        if (args[0].has_entries)
            set_size(result, args[0].item_size);
        break;
    case PRICE_SAME:
        *result = (Estimate){ .size = args[0].size, .sized = args[0].sized };
        unite_entries(result, args[0], args[0]);
        break;
    default:
        break;
    }
    return price_by_size(overload, a, b);
}

static Estimate estimate_call(Estimator *e, const Node *node)
{
    Estimate args[CEL_MAX_ARGS] = { 0 }, result = { 0 };
    uint64_t cost = 0, price = 0;
    for (size_t i = 0; i < node->count; i++) {
        args[i] = estimate(e, node->args[i]);
        cost = plus(cost, args[i].cost);
    }
    for (const Candidate *candidate = node->candidates; candidate; candidate = candidate->next) {
        uint64_t one = estimate_overload(e, node, candidate->overload, args, &result);
        price = MAX(price, one);
    }
    result.cost = plus(cost, price);
    return result;
}

static Estimate estimate_aggregate(Estimator *e, const Node *node)
{
    bool map = node->kind == NODE_MAP;
    Estimate result = { map ? COST_MAP : COST_LIST, node->count >> map, true, .has_entries = true, !map };
    for (size_t i = 0; i < node->count; i++) {
        Estimate item = estimate(e, node->args[i]);
        uint64_t *size = map && i % 2 == 0 ? &result.key_size : &result.item_size;
        *size = MAX(*size, size_of(item));
        result.cost = plus(result.cost, item.cost);
    }
    return result;
}

/* A loop's variable is sized by the schema if it can be, and otherwise by the entries of the range. */
static Estimate loop_variable(const Estimator *e, Estimate range, Step step)
{
    Estimate variable = step_from(e, range, step, NULL);
    if (!variable.place && range.has_entries)
        set_size(&variable, step == STEP_KEY ? range.key_size : range.item_size);
    return variable;
}

static Estimate estimate_loop(Estimator *e, const Node *loop)
{
    Estimate range = estimate(e, loop->args[0]), *variables = &e->variables[loop->slot];
    if (loop->loop == LOOP_BIND) {
        variables[0] = range;
        Estimate result = estimate(e, loop->body);
        result.cost = plus(plus(range.cost, COST_LIST), result.cost);
        return result;
    }
    if (loop->loop >= LOOP_OPTIONAL) {
        variables[0] = (Estimate){ .has_path = false };
        uint64_t own = 2 + COST_LIST + (loop->loop == LOOP_OPTIONAL);
        return (Estimate){ plus(plus(times(range.cost, 2), own), estimate(e, loop->body).cost), UNKNOWN,
                           true };
    }

    bool items = !loop->second && loop->args[0]->type->tag == T_LIST;
    variables[0] = loop_variable(e, range, items ? STEP_ITEM : STEP_KEY);
    variables[1] = loop_variable(e, range, STEP_ITEM);
    Estimate body = loop->body ? estimate(e, loop->body) : variables[0],
             result = { .size = 1, .sized = true };
    uint64_t turn = plus(plus(cel_turn_cost(loop), body.cost), loop->test ? estimate(e, loop->test).cost : 0);
    uint64_t own = loop->loop >= LOOP_MAP      ? 1 + COST_MAP
                   : loop->loop >= LOOP_FILTER ? 1 + COST_LIST
                                               : 1 + (loop->loop == LOOP_EXISTS_ONE);
    if (loop->loop >= LOOP_FILTER)
        result.size = size_of(range);
    if (loop->loop == LOOP_FILTER || loop->loop == LOOP_LIST)
        unite_entries(&result, result,
                      (Estimate){ .has_entries = true,
                                  1,
                                  !body.sized && body.place ? body.place->max_size : size_of(body) });
    result.cost = plus(plus(range.cost, own), times(size_of(range), turn));
    return result;
}

static Estimate estimate_node(Estimator *e, const Node *node)
{
    Estimate result = { 0 }, a, b;
    Tag tag;
    switch ((NodeKind)node->kind) {
    case NODE_LITERAL:
        if (node->literal.tag == T_TYPE) /* upstream sees a name */
            return (Estimate){ 1, .has_path = true, e->root };
        return (Estimate){ 0, value_size(node->literal), true, true };
    case NODE_NAME:
        result = e->variables[node->slot];
        result.cost = 1;
        return result;
    case NODE_SELECT:
        a = estimate(e, node->args[0]);
        tag = node->args[0]->type->tag;
        result = step_from(e, a, STEP_FIELD, node->name);
        result.cost = plus(a.cost, tag == T_MAP || tag == T_OBJECT);
        return result;
    case NODE_CALL:
        return estimate_call(e, node);
    case NODE_CONDITIONAL:
        a = estimate(e, node->args[1]);
        b = estimate(e, node->args[2]);
        result.cost = plus(estimate(e, node->args[0]).cost, MAX(a.cost, b.cost));
        set_size(&result, MAX(size_of(a), size_of(b)));
        unite_entries(&result, a, b);
        return result;
    case NODE_LIST:
    case NODE_MAP:
        return estimate_aggregate(e, node);
    case NODE_LOOP:
        return estimate_loop(e, node);
    default:
        result.cost = node->kind == NODE_SELECT_OPTIONAL;
        for (size_t i = 0; i < node->count; i++)
            result.cost = plus(result.cost, estimate(e, node->args[i]).cost);
        return result;
    }
}

static Estimate estimate(Estimator *e, const Node *node)
{
    Estimate result = estimate_node(e, node);
    if (!result.sized && (result.place || is_scalar(node->type)))
        set_size(&result, result.place ? result.place->max_size : 1);
    return result;
}

uint64_t cel_estimate(const CelProgram *program)
{
    Estimator e = { program->self, scratch_new(Estimate, program->slot_count) };
    for (size_t i = 0; i < program->slot_count; i++)
        e.variables[i] = (Estimate){ .has_path = true, .place = program->self };
    return estimate(&e, program->root).cost;
}
