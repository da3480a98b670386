/* CEL's grammar, by recursive descent. Macros become nodes of their own. After a fault the parser sees only
 * the end of the text, so it unwinds without checks on the way. */
#include "cel/lex.h"

#define OPERAND_STARTS \
    "'[', '{', '(', '.', '-', '!', 'true', 'false', 'null', NUM_FLOAT, NUM_INT, NUM_UINT, STRING, BYTES, IDENTIFIER"

typedef struct {
    Source *source;
    Token token;
    int depth;
} Parser;

typedef struct {
    Node **items;
    size_t len, cap;
} NodeList;

static const struct Macro {
    const char *name;
    LoopKind loop;
    unsigned variables;
    bool test, body;
} macros[] = {
    { "all", LOOP_ALL, 1, .test = true },
    { "all", LOOP_ALL, 2, .test = true },
    { "exists", LOOP_EXISTS, 1, .test = true },
    { "exists", LOOP_EXISTS, 2, .test = true },
    { "exists_one", LOOP_EXISTS_ONE, 1, .test = true },
    { "exists_one", LOOP_EXISTS_ONE, 2, .test = true },
    { "existsOne", LOOP_EXISTS_ONE, 2, .test = true },
    { "filter", LOOP_FILTER, 1, .test = true },
    { "map", LOOP_LIST, 1, .body = true },
    { "map", LOOP_LIST, 1, .test = true, .body = true },
    { "transformList", LOOP_LIST, 2, .body = true },
    { "transformList", LOOP_LIST, 2, .test = true, .body = true },
    { "transformMap", LOOP_MAP, 2, .body = true },
    { "transformMap", LOOP_MAP, 2, .test = true, .body = true },
    { "transformMapEntry", LOOP_MAP_ENTRIES, 2, .body = true },
    { "transformMapEntry", LOOP_MAP_ENTRIES, 2, .test = true, .body = true },
    { "optMap", LOOP_OPTIONAL, 1, .body = true },
    { "optFlatMap", LOOP_OPTIONAL_FLAT, 1, .body = true },
};

/* Binary operators, from the loosest to the tightest: each symbol, then its function. */
static const char *const *const levels[] = {
    STRINGS("==", "_==_", "!=", "_!=_", "<", "_<_", "<=", "_<=_", ">", "_>_", ">=", "_>=_", "in", "@in"),
    STRINGS("+", "_+_", "-", "_-_"),
    STRINGS("*", "_*_", "/", "_/_", "%", "_%_"),
};

static Node *parse_expression(Parser *p);

static bool is_reserved(const char *name)
{
    return str_in(name, "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let",
                  "loop", "package", "namespace", "return", "var", "void", "while", "true", "false", "null",
                  "in");
}

bool cel_is_identifier(const char *text)
{
    return *text && !g_ascii_isdigit(*text) && !is_reserved(text) &&
           !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")];
}

static void fail(Parser *p, uint32_t offset, const char *message)
{
    if (!p->source->issues)
        source_fault(p->source, offset, "%s", message);
    p->token.kind = TOKEN_END;
}

static void fail_too_deep(Parser *p)
{
    fail(p, p->token.offset, "expression recursion limit exceeded: " G_STRINGIFY(CEL_MAX_DEPTH));
}

static void advance(Parser *p)
{
    if (!p->source->issues)
        p->token = lex_token(p->source, p->token.offset + p->token.len);
    if (p->source->issues)
        p->token.kind = TOKEN_END;
}

static const char *spelling(const Parser *p)
{
    return p->token.kind == TOKEN_END ? "<EOF>" : str_copy_n(p->source->text + p->token.offset, p->token.len);
}

static bool at_symbol(const Parser *p, const char *symbol)
{
    return p->token.kind == TOKEN_SYMBOL && p->token.len == strlen(symbol) &&
           memcmp(p->source->text + p->token.offset, symbol, p->token.len) == 0;
}

static bool accept_symbol(Parser *p, const char *symbol)
{
    if (!at_symbol(p, symbol))
        return false;
    advance(p);
    return true;
}

static void fail_expecting(Parser *p, const char *what, const char *expected)
{
    fail(p, p->token.offset, strf("Syntax error: %s input '%s' expecting %s", what, spelling(p), expected));
}

static void expect(Parser *p, const char *symbol)
{
    if (accept_symbol(p, symbol))
        return;
    if (p->token.kind == TOKEN_END && *symbol != ':')
        fail(p, p->token.offset, strf("Syntax error: missing '%s' at '<EOF>'", symbol));
    fail_expecting(p, "mismatched", strf("'%s'", symbol));
}

static void node_list_add(NodeList *list, Node *node)
{
    list->items = scratch_reserve(list->items, list->len, &list->cap, sizeof(Node *));
    list->items[list->len++] = node;
}

static Node *node_new(Parser *p, NodeKind kind, uint32_t offset, const char *name, Node **args, size_t count)
{
    Node *node = env_alloc(p->source->env, sizeof(Node) + count * sizeof(Node *));
    *node = (Node){ kind, .offset = offset, .count = (uint32_t)count, .args = (Node **)(node + 1), name };
    for (size_t i = 0; i < count; i++) {
        node->args[i] = args[i];
        node->height = MAX(node->height, args[i]->height + 1);
    }
    if (node->height > CEL_MAX_DEPTH)
        fail_too_deep(p);
    return node;
}

static const char *parse_name(Parser *p)
{
    if (p->token.kind != TOKEN_NAME)
        fail_expecting(p, "mismatched", "IDENTIFIER");
    const char *name = env_copy(p->source->env, bytes_of(spelling(p)));
    advance(p);
    return name;
}

static void parse_arguments(Parser *p, NodeList *args)
{
    if (accept_symbol(p, ")"))
        return;
    do
        node_list_add(args, parse_expression(p));
    while (accept_symbol(p, ","));
    expect(p, ")");
}

static Node *parse_literal(Parser *p, uint32_t offset, bool negative)
{
    Node *node = node_new(p, NODE_LITERAL, offset, NULL, NULL, 0);
    node->literal = p->token.value;
    if (node->literal.tag == T_INT && node->literal.natural > (uint64_t)INT64_MAX + negative)
        fail(p, offset, "invalid int literal");
    if (negative && node->literal.tag == T_INT)
        node->literal.natural = -node->literal.natural;
    else if (negative)
        node->literal.real = -node->literal.real;
    advance(p);
    return node;
}

static Node *parse_aggregate(Parser *p, NodeKind kind, uint32_t offset, const char *close)
{
    NodeList items = { 0 };
    while (!at_symbol(p, close)) {
        bool optional = accept_symbol(p, "?");
        node_list_add(&items, parse_expression(p));
        if (kind == NODE_MAP) {
            expect(p, ":");
            node_list_add(&items, parse_expression(p));
        }
        items.items[items.len - 1]->optional = optional;
        if (!accept_symbol(p, ","))
            break;
    }
    expect(p, close);
    return node_new(p, kind, offset, NULL, items.items, items.len);
}

static Node *parse_name_or_call(Parser *p)
{
    uint32_t offset = p->token.offset;
    const char *name = parse_name(p);
    if (is_reserved(name))
        fail(p, offset, strf("reserved identifier: %s", name));
    uint32_t open = p->token.offset;
    if (!accept_symbol(p, "("))
        return node_new(p, NODE_NAME, offset, name, NULL, 0);

    NodeList args = { 0 };
    parse_arguments(p, &args);
    if (!str_eq(name, "has") || args.len != 1)
        return node_new(p, NODE_CALL, open, name, args.items, args.len);
    Node *field = args.items[0];
    if (field->kind != NODE_SELECT)
        fail(p, field->offset, "invalid argument to has() macro");
    field->kind = NODE_HAS;
    field->offset = open;
    return field;
}

static Node *parse_primary(Parser *p)
{
    uint32_t offset = p->token.offset;
    if (p->token.kind == TOKEN_LITERAL)
        return parse_literal(p, offset, false);
    if (p->token.kind == TOKEN_NAME || accept_symbol(p, "."))
        return parse_name_or_call(p);
    if (accept_symbol(p, "["))
        return parse_aggregate(p, NODE_LIST, offset, "]");
    if (accept_symbol(p, "{"))
        return parse_aggregate(p, NODE_MAP, offset, "}");
    if (!accept_symbol(p, "(")) {
        fail_expecting(p, "mismatched", "{" OPERAND_STARTS "}");
        return node_new(p, NODE_LITERAL, offset, NULL, NULL, 0);
    }
    Node *inner = parse_expression(p);
    expect(p, ")");
    return inner;
}

static void expand_macro(Parser *p, Node *call, const struct Macro *macro)
{
    for (unsigned i = 1; i <= macro->variables; i++)
        if (call->args[i]->kind != NODE_NAME)
            fail(p, call->args[i]->offset,
                 macro->loop == LOOP_LIST || macro->loop == LOOP_FILTER ? "argument is not an identifier"
                                                                        : "argument must be a simple name");
    call->kind = NODE_LOOP;
    call->loop = macro->loop;
    call->name = call->args[1]->name;
    call->second = macro->variables == 2 ? call->args[2]->name : NULL;
    call->test = macro->test ? call->args[1 + macro->variables] : NULL;
    call->body = macro->body ? call->args[call->count - 1] : NULL;
    call->count = 1;
    if (str_eq(call->name, call->second))
        fail(p, call->args[2]->offset, strf("duplicate variable name: %s", call->name));
}

/* What follows `operand` and a dot. */
static Node *parse_selection(Parser *p, Node *operand, uint32_t dot)
{
    bool optional = accept_symbol(p, "?");
    if (p->token.kind != TOKEN_NAME)
        fail(p, p->token.offset,
             strf("Syntax error: no viable alternative at input '.%s'",
                  p->token.kind == TOKEN_END ? "" : spelling(p)));
    const char *name = parse_name(p);
    uint32_t open = p->token.offset;
    if (optional || !accept_symbol(p, "("))
        return node_new(p, optional ? NODE_SELECT_OPTIONAL : NODE_SELECT, dot, name, &operand, 1);

    NodeList args = { 0 };
    node_list_add(&args, operand);
    parse_arguments(p, &args);
    Node *call = node_new(p, NODE_CALL, open, name, args.items, args.len);
    call->receiver = true;
    if (p->source->env->binds && operand->kind == NODE_NAME && str_eq(operand->name, "cel") &&
        str_eq(name, "bind") && args.len == 4) {
        call->args[0] = call->args[2];
        expand_macro(p, call, &(struct Macro){ name, LOOP_BIND, 1, .body = true });
    }
    for (const struct Macro *m = macros; m < macros + COUNT(macros) && call->kind == NODE_CALL; m++)
        if (args.len == 1 + m->variables + m->test + m->body && str_eq(name, m->name))
            expand_macro(p, call, m);
    return call;
}

static Node *parse_members(Parser *p, Node *node)
{
    for (;;) {
        uint32_t offset = p->token.offset;
        if (accept_symbol(p, ".")) {
            node = parse_selection(p, node, offset);
        } else if (accept_symbol(p, "[")) {
            const char *name = accept_symbol(p, "?") ? "_[?_]" : "_[_]";
            node = node_new(p, NODE_CALL, offset, name, (Node *[]){ node, parse_expression(p) }, 2);
            expect(p, "]");
        } else {
            return node;
        }
    }
}

static Node *parse_unary(Parser *p)
{
    uint32_t offset = p->token.offset;
    const char *symbol = at_symbol(p, "!") ? "!" : "-";
    bool odd = false;
    while (accept_symbol(p, symbol))
        odd = !odd;

    /* The least integer has no positive counterpart, so a minus belongs to the number. */
    bool negative = *symbol == '-' ? odd : accept_symbol(p, "-");
    if (negative && p->token.kind == TOKEN_LITERAL &&
        (p->token.value.tag == T_INT || p->token.value.tag == T_DOUBLE)) {
        Node *number = parse_members(p, parse_literal(p, offset, true));
        return *symbol == '!' && odd ? node_new(p, NODE_CALL, offset, "!_", &number, 1) : number;
    }
    if (negative && *symbol == '!')
        fail(p, p->token.offset, strf("Syntax error: no viable alternative at input '-%s'", spelling(p)));
    Node *operand = parse_members(p, parse_primary(p));
    return odd ? node_new(p, NODE_CALL, offset, *symbol == '!' ? "!_" : "-_", &operand, 1) : operand;
}

static Node *parse_binary(Parser *p, size_t level)
{
    if (level == COUNT(levels))
        return parse_unary(p);
    Node *left = parse_binary(p, level + 1);
    for (;;) {
        uint32_t offset = p->token.offset;
        const char *const *op = levels[level];
        while (*op && !accept_symbol(p, *op))
            op += 2;
        if (!*op)
            return left;
        left = node_new(p, NODE_CALL, offset, op[1], (Node *[]){ left, parse_binary(p, level + 1) }, 2);
    }
}

static Node *parse_logical(Parser *p, NodeKind kind)
{
    NodeList terms = { 0 };
    uint32_t offset = 0;
    do {
        node_list_add(&terms, kind == NODE_OR ? parse_logical(p, NODE_AND) : parse_binary(p, 0));
        offset = offset ? offset : p->token.offset;
    } while (accept_symbol(p, kind == NODE_OR ? "||" : "&&"));
    return terms.len == 1 ? terms.items[0] : node_new(p, kind, offset, NULL, terms.items, terms.len);
}

static Node *parse_expression(Parser *p)
{
    if (++p->depth > CEL_MAX_DEPTH)
        fail_too_deep(p);
    Node *node = parse_logical(p, NODE_OR);
    uint32_t offset = p->token.offset;
    if (accept_symbol(p, "?")) {
        Node *then = parse_logical(p, NODE_OR);
        expect(p, ":");
        node =
            node_new(p, NODE_CONDITIONAL, offset, "_?_:_", (Node *[]){ node, then, parse_expression(p) }, 3);
    }
    p->depth--;
    return node;
}

Node *cel_parse(Source *source)
{
    Parser p = { source };
    advance(&p);
    Node *root = parse_expression(&p);
    if (p.token.kind != TOKEN_END) {
        bool last = !source->text[p.token.offset + p.token.len];
        fail_expecting(&p, last ? "extraneous" : "mismatched", "<EOF>");
    }
    return source->issues ? NULL : root;
}
