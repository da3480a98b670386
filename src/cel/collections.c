/* Functions on lists, sets and optionals. */
#include "cel/library.h"

Value cel_list_index_of(const Invocation *call)
{
    Value list = call->args[0];
    if (!call->variant)
        return value_int(value_position(call->run, list, call->args[1]));
    int64_t index = (int64_t)list.len - 1;
    while (index >= 0 && !value_equal(call->run, value_item(list, (size_t)index), call->args[1]))
        index--;
    return value_int(index);
}

static Value is_sorted(const Invocation *call)
{
    for (size_t i = 1; i < call->args[0].len; i++) {
        Value order = value_compare(value_item(call->args[0], i - 1), value_item(call->args[0], i));
        if (order.tag == T_ERROR || order.integer > 0)
            return order.tag == T_ERROR ? order : value_bool(false);
    }
    return value_bool(true);
}

/* The variant is the sign of a better item against the best so far. */
static Value extreme(const Invocation *call)
{
    Value list = call->args[0];
    if (!list.len)
        return value_error("%s called on empty list", call->node->name);
    Value best = value_item(list, 0);
    for (size_t i = 1; i < list.len; i++) {
        Value item = value_item(list, i), order = value_compare(item, best);
        if (order.tag == T_ERROR)
            return order;
        best = order.integer * call->variant > 0 ? item : best;
    }
    return best;
}

/* The variant is the type of an empty list's sum. */
static Value sum(const Invocation *call)
{
    Value list = call->args[0],
          terms[2] = { { .tag = list.len ? value_item(list, 0).tag : (uint8_t)call->variant } };
    if (terms[0].tag != T_DURATION && (terms[0].tag < T_INT || terms[0].tag > T_DOUBLE))
        return VALUE_NO_OVERLOAD;
    for (size_t i = 0; i < list.len && terms[0].tag != T_ERROR; i++) {
        terms[1] = value_item(list, i);
        if (terms[1].tag != terms[0].tag)
            return VALUE_NO_OVERLOAD;
        terms[0] = cel_arithmetic(&(Invocation){ .args = terms, .variant = '+' });
    }
    return terms[0];
}

/* Is some item of `items` in `list`, or with `inside` false, missing from it? */
static bool any_item(Run *run, Value list, Value items, bool inside)
{
    for (size_t i = 0; i < items.len; i++)
        if ((value_position(run, list, value_item(items, i)) >= 0) == inside)
            return true;
    return false;
}

/* With a variant of 2, each must contain the other. */
static Value set_contains(const Invocation *call)
{
    return value_bool(!any_item(call->run, call->args[0], call->args[1], false) &&
                      (call->variant == 1 || !any_item(call->run, call->args[1], call->args[0], false)));
}

static Value sets_intersect(const Invocation *call)
{
    return value_bool(any_item(call->run, call->args[0], call->args[1], true));
}

static bool is_zero(Value value)
{
    switch (value.tag) {
    case T_STRING:
    case T_BYTES:
    case T_LIST:
    case T_MAP:
        return !value.len;
    case T_DOUBLE:
        return value.real == 0;
    default:
        return (value.tag <= T_UINT || value.tag == T_DURATION) && !value.integer;
    }
}

/* With the variant, a zero value gives none. */
static Value optional_of(const Invocation *call)
{
    return !call->count || (call->variant && is_zero(call->args[0])) ? VALUE_NONE : value_some(call->args[0]);
}

static Value has_value(const Invocation *call)
{
    return value_bool(call->args[0].len);
}

static Value optional_value(const Invocation *call)
{
    return call->args[0].len ? *call->args[0].items : value_error("optional.none() dereference");
}

static Value list_end(const Invocation *call)
{
    Value list = call->args[0];
    return list.len ? value_some(value_item(list, call->variant ? list.len - 1 : 0)) : VALUE_NONE;
}

static Value unwrap(const Invocation *call)
{
    ValueList values = { 0 };
    call->run->work += 16 * (uint64_t)call->args[0].len;
    for (size_t i = 0; i < call->args[0].len; i++) {
        Value item = value_item(call->args[0], i);
        if (item.tag != T_OPTIONAL)
            return VALUE_NO_OVERLOAD;
        if (item.len)
            value_list_add(call->run, &values, *item.items);
    }
    return value_of_list(values);
}

/* clang-format off */
#define OVER(name, function, variant, item, result) \
    { name, "list(" item ").() " result, function, PRICE_TRAVERSE, variant }
#define OVER_ORDERED(ROW, name, function, variant)                                                    \
    ROW(name, function, variant, "int"), ROW(name, function, variant, "uint"),                        \
    ROW(name, function, variant, "double"), ROW(name, function, variant, "bool"),                     \
    ROW(name, function, variant, "Duration"), ROW(name, function, variant, "Timestamp"),              \
    ROW(name, function, variant, "string"), ROW(name, function, variant, "bytes")
#define TO_ITEM(name, function, variant, item) OVER(name, function, variant, item, item)
#define TO_BOOL(name, function, variant, item) OVER(name, function, variant, item, "bool")
/* clang-format on */

const Overload cel_collections[] = {
    OVER_ORDERED(TO_BOOL, "isSorted", is_sorted, 0),
    OVER_ORDERED(TO_ITEM, "min", extreme, -1),
    OVER_ORDERED(TO_ITEM, "max", extreme, 1),
    TO_ITEM("sum", sum, T_INT, "int"),
    TO_ITEM("sum", sum, T_UINT, "uint"),
    TO_ITEM("sum", sum, T_DOUBLE, "double"),
    TO_ITEM("sum", sum, T_DURATION, "Duration"),
    { "sets.contains", "(list(A), list(A)) bool", set_contains, PRICE_PAIRS, 1 },
    { "sets.equivalent", "(list(A), list(A)) bool", set_contains, PRICE_PAIRS, 2 },
    { "sets.intersects", "(list(A), list(A)) bool", sets_intersect, PRICE_PAIRS, 1 },
    { "optional.none", "() optional(A)", optional_of },
    { "optional.of", "(A) optional(A)", optional_of },
    { "optional.ofNonZeroValue", "(A) optional(A)", optional_of, .variant = true },
    { "optional.unwrap", "(list(optional(A))) list(A)", unwrap },
    { "unwrapOpt", "list(optional(A)).() list(A)", unwrap },
    { "hasValue", "optional(A).() bool", has_value },
    { "value", "optional(A).() A", optional_value },
    { "or", "optional(A).(optional(A)) optional(A)", cel_same, PRICE_FALLBACK, false },
    { "orValue", "optional(A).(A) A", cel_same, PRICE_FALLBACK, true },
    { "first", "list(A).() optional(A)", list_end, .variant = false },
    { "last", "list(A).() optional(A)", list_end, .variant = true },
    { 0 },
};
