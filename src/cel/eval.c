/* The evaluator walks the checked tree. An error is a value, which && and || and the quantifiers can
 * absorb. Cost is counted as Kubernetes counts it, on what macros expand to there. */
#include "cel/library.h"

#define WORK_PER_NODE 16
#define MAX_NESTING 1000 /* variables that use variables stack their expressions */

static Value eval(Run *run, const Node *node);

static Value missing_key(Value key)
{
    return value_error("no such key: %s", str_or(value_spelling(key), ""));
}

static bool select_field(Run *run, const Node *node, Value operand, Value *ret)
{
    const CelField *field = node->field;
    if (operand.tag == T_OBJECT && (!field || field->owner != operand.type))
        field = type_field_escaped(operand.type, node->name);
    if (operand.tag == T_OBJECT && field && (field->program || field->failure)) {
        *ret = cel_variable(run, field);
        return true;
    }
    if (operand.tag == T_OBJECT)
        return value_find_field(operand, field, ret);
    return operand.tag == T_MAP && value_find(run, operand, value_string(node->name), ret);
}

static Value eval_select(Run *run, const Node *node)
{
    Value operand = eval(run, node->args[0]), member;
    bool optional = node->kind == NODE_SELECT_OPTIONAL || operand.tag == T_OPTIONAL;
    if (operand.tag == T_OPTIONAL && operand.len)
        operand = *operand.items;
    if (operand.tag == T_ERROR)
        return operand;
    bool found = select_field(run, node, operand, &member);
    if (node->kind == NODE_HAS)
        return value_bool(found);
    run->cost++;
    if (optional)
        return found ? value_some(member) : VALUE_NONE;
    return found ? member : missing_key(value_string(node->name));
}

/* container[key] and container[?key]. The variant tells the second. */
Value cel_index(const Invocation *call)
{
    Value container = call->args[0], key = call->args[1], item;
    bool optional = call->variant || container.tag == T_OPTIONAL;
    if (container.tag == T_OPTIONAL && container.len)
        container = *container.items;
    if (container.tag == T_LIST) {
        if (key.tag == T_DOUBLE && key.real > -0x1p63 && key.real < 0x1p63 &&
            key.real == (double)(int64_t)key.real)
            key = value_int((int64_t)key.real);
        if (key.tag != T_INT && key.tag != T_UINT)
            return value_error("unsupported index type '%s' in list", tag_name(key.tag));
        if (key.natural >= container.len)
            return optional ? VALUE_NONE : value_error("index out of bounds: %s", value_spelling(key));
        item = value_item(container, key.natural);
    } else if ((container.tag != T_MAP && container.tag != T_OBJECT) ||
               !value_find(call->run, container, key, &item)) {
        return optional ? VALUE_NONE : missing_key(key);
    }
    return optional ? value_some(item) : item;
}

static bool accepts(const Candidate *candidate, const Value *args, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Tag tag = candidate->tags[i];
        if (tag != T_DYN && tag != args[i].tag && !(tag == T_MAP && args[i].tag == T_OBJECT))
            return false;
    }
    return true;
}

static Value no_overload(const Node *node, const Value *args)
{
    if (!g_ascii_isalpha(*node->name) ||
        str_in(node->name, "size", "contains", "matches", "startsWith", "endsWith"))
        return VALUE_NO_OVERLOAD;
    StrList names = { 0 };
    for (size_t i = 0; i < node->count; i++)
        str_list_add(&names, tag_name(args[i].tag));
    return value_error("no such overload: %s(%s)", node->name, str_join(names, ", "));
}

static Value eval_call(Run *run, const Node *node)
{
    const Candidate *candidate = node->candidates;
    Value args[CEL_MAX_ARGS];
    for (size_t i = 0; i < node->count; i++) {
        args[i] = eval(run, node->args[i]);
        if (args[i].tag == T_ERROR)
            return args[i];
        if (candidate->overload->price == PRICE_FALLBACK && i == 0 && args[0].tag == T_OPTIONAL &&
            args[0].len)
            return candidate->overload->variant ? *args[0].items : args[0];
        run->work += args[i].tag == T_STRING || args[i].tag == T_BYTES ? args[i].len : 0;
    }
    while (candidate && !accepts(candidate, args, node->count))
        candidate = candidate->next;
    /* Indexing what is not a container is a missing key. */
    if (!candidate && node->candidates->overload->price == PRICE_INDEX)
        candidate = node->candidates;
    if (!candidate)
        return no_overload(node, args);

    const Overload *overload = candidate->overload;
    Invocation call = { run, node, args, node->count, overload->variant };
    /* Paying first keeps a call that cannot be afforded from running. */
    run->cost += cel_price(overload, &call);
    return run_exhausted(run) ? VALUE_EXHAUSTED : overload->function(&call);
}

/* Fold one term into a conjunction or, if `decisive` is true, a disjunction. Returns true once settled. */
static bool fold_logic(Value *result, Value term, bool decisive)
{
    if (term.tag == T_BOOL && term.integer == decisive) {
        *result = term;
        return true;
    }
    if (term.tag != T_BOOL && result->tag != T_ERROR)
        *result = term.tag == T_ERROR ? term : VALUE_NO_OVERLOAD;
    return false;
}

static Value eval_logic(Run *run, const Node *node, bool decisive)
{
    Value result = value_bool(!decisive);
    for (size_t i = 0; i < node->count; i++)
        if (fold_logic(&result, eval(run, node->args[i]), decisive))
            break;
    return result;
}

static Value eval_bool(Run *run, const Node *node)
{
    Value value = eval(run, node);
    return value.tag == T_BOOL || value.tag == T_ERROR ? value : VALUE_NO_OVERLOAD;
}

static Value eval_aggregate(Run *run, const Node *node)
{
    if (node->literal.tag)
        return node->literal;
    size_t width = node->kind == NODE_MAP ? 2 : 1;
    run->cost += node->kind == NODE_MAP ? COST_MAP : COST_LIST;
    ValueList items = { 0 };
    for (size_t i = 0; i < node->count; i += width) {
        const Node *last = node->args[i + width - 1];
        Value key = width == 2 ? eval(run, node->args[i]) : VALUE_NONE, item = eval(run, last);
        if (key.tag == T_ERROR || item.tag == T_ERROR)
            return key.tag == T_ERROR ? key : item;
        if (last->optional && item.tag != T_OPTIONAL)
            return value_error("cannot initialize optional entry from non-optional value");
        if (last->optional && !item.len)
            continue;
        size_t place = width == 2 ? 0 : items.len;
        while (place < items.len && !value_equal(run, items.items[place], key))
            place += 2;
        item = last->optional ? *item.items : item;
        if (place + 1 < items.len) {
            items.items[place + 1] = item;
            continue;
        }
        if (width == 2)
            value_list_add(run, &items, key);
        value_list_add(run, &items, item);
    }
    return width == 2 ? value_of_pairs(items) : value_of_list(items);
}

/* ---- Loops ---- */

static void begin_turn(Run *run, const Node *loop, Value range, size_t index)
{
    Value *variables = &run->slots[loop->slot];
    variables[0] = loop->second || range.tag != T_LIST ? value_key(range, index) : value_item(range, index);
    if (loop->second)
        variables[1] = value_item(range, index);
}

static Value eval_quantifier(Run *run, const Node *loop, Value range)
{
    bool decisive = loop->loop == LOOP_EXISTS;
    Value result = value_bool(!decisive);
    for (size_t i = 0; i < range.len && !run_exhausted(run); i++) {
        begin_turn(run, loop, range, i);
        run->cost += cel_turn_cost(loop);
        if (fold_logic(&result, eval(run, loop->test), decisive))
            break;
    }
    return result;
}

/* Returns an error, or anything else if all is well. */
static Value collect_entry(Run *run, ValueList *pairs, Value key, Value item)
{
    if (value_find(run, value_of_pairs(*pairs), key, &(Value){ 0 }))
        return value_error("insert failed: key %s already exists", str_or(value_spelling(key), ""));
    value_list_add(run, pairs, key);
    value_list_add(run, pairs, item);
    return VALUE_NONE;
}

static Value collect(Run *run, const Node *loop, ValueList *out)
{
    Value first = run->slots[loop->slot], item = loop->body ? eval(run, loop->body) : first;
    run->cost += cel_turn_cost(loop);
    if (item.tag == T_ERROR && loop->body)
        return item;
    if (loop->loop != LOOP_MAP_ENTRIES) {
        if (loop->loop == LOOP_MAP)
            value_list_add(run, out, first);
        value_list_add(run, out, item);
        return VALUE_NONE;
    }
    Value outcome = item.tag == T_MAP ? VALUE_NONE : VALUE_NO_OVERLOAD;
    for (size_t i = 0; outcome.tag != T_ERROR && i < item.len && !run_exhausted(run); i++)
        outcome = collect_entry(run, out, value_key(item, i), value_item(item, i));
    return outcome;
}

static Value eval_collection(Run *run, const Node *loop, Value range)
{
    ValueList out = { 0 };
    for (size_t i = 0; i < range.len && !run_exhausted(run); i++) {
        begin_turn(run, loop, range, i);
        Value outcome = loop->test ? eval_bool(run, loop->test) : value_bool(true);
        if (outcome.tag == T_BOOL && outcome.integer)
            outcome = collect(run, loop, &out);
        if (outcome.tag == T_ERROR)
            return outcome;
    }
    if (loop->loop == LOOP_EXISTS_ONE)
        return value_bool(out.len == 1);
    return loop->loop >= LOOP_MAP ? value_of_pairs(out) : value_of_list(out);
}

static Value eval_loop(Run *run, const Node *loop)
{
    Value range = eval(run, loop->args[0]);
    run->cost++;
    if (range.tag == T_ERROR)
        return range;
    if (loop->loop == LOOP_BIND) {
        run->slots[loop->slot] = range;
        return eval(run, loop->body);
    }
    if (loop->loop >= LOOP_OPTIONAL) {
        if (range.tag != T_OPTIONAL || !range.len)
            return range.tag == T_OPTIONAL ? range : VALUE_NO_OVERLOAD;
        run->slots[loop->slot] = *range.items;
        Value result = eval(run, loop->body);
        return loop->loop == LOOP_OPTIONAL ? value_some(result) : result;
    }
    if (range.tag != T_LIST && range.tag != T_MAP && range.tag != T_OBJECT)
        return value_error("got '%s', expected iterable type", tag_name(range.tag));
    return loop->loop <= LOOP_EXISTS ? eval_quantifier(run, loop, range) : eval_collection(run, loop, range);
}

static Value eval(Run *run, const Node *node)
{
    run->work += WORK_PER_NODE;
    if (run_exhausted(run))
        return VALUE_EXHAUSTED;
    Value value;
    switch ((NodeKind)node->kind) {
    case NODE_LITERAL:
        return node->literal;
    case NODE_NAME:
        run->cost++;
        return run->slots[node->slot];
    case NODE_CALL:
        value = eval_call(run, node);
        break;
    case NODE_AND:
    case NODE_OR:
        return eval_logic(run, node, node->kind == NODE_OR);
    case NODE_CONDITIONAL:
        value = eval_bool(run, node->args[0]);
        return value.tag == T_ERROR ? value : eval(run, node->args[value.integer ? 1 : 2]);
    case NODE_LIST:
    case NODE_MAP:
        return eval_aggregate(run, node);
    case NODE_LOOP:
        return eval_loop(run, node);
    default:
        value = eval_select(run, node);
    }
    /* A message can quote a long value, and a loop can absorb many. */
    if (value.tag == T_ERROR)
        run_afford(run, value.len);
    return value;
}

Value cel_evaluate(const CelProgram *program, const Value *variables, size_t count, Run *run)
{
    run->depth += program->root->height + 2;
    if (run->depth > MAX_NESTING)
        return value_error("variables are nested too deeply");
    run->slots = scratch_alloc(program->slot_count * sizeof(Value));
    memcpy(run->slots, variables, count * sizeof(Value));
    return eval(run, program->root);
}
