/* YAML through libyaml's events. Kubernetes turns YAML into JSON before it looks at it, typing plain
 * scalars the 1.1 way (yes, 0755, 1_000) but leaving dates and 12:30 as strings; so do we.
 *
 * An alias shares the anchor's tree, which is cheap here but not for whoever walks the result, so each is
 * charged the size and height of what it stands for. */
#include "doc/yaml.h"

#include "doc/json.h"

#include <math.h>
#include <yaml.h>

#define ALIAS_BUDGET (4 * MIB)
#define NODE_WEIGHT 8

typedef struct {
    const Doc *doc;
    size_t weight; /* about its size as JSON */
    int height;
} Node;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    GHashTable *anchors; /* name -> Node */
    size_t alias_budget;
    StrList *duplicates;
    Error *err;
} Reader;

/* ---- Scalars ---- */

/* With Go's prefixes: 0x, 0o, 0b, or a bare 0 for octal. */
static const Doc *integer_from(const char *text)
{
    bool negative = *text == '-';
    const char *digits = text + (negative || *text == '+');
    unsigned base = *digits == '0' ? 8 : 10;
    if (*digits == '0' && digits[1] && strchr("xXoObB", digits[1])) {
        char prefix = g_ascii_tolower(digits[1]);
        base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : 2;
        digits += 2;
    }
    guint64 value;
    if (!g_ascii_isxdigit(*digits) || !g_ascii_string_to_unsigned(digits, base, 0, UINT64_MAX, &value, NULL))
        return NULL;
    if (value > (uint64_t)INT64_MAX + negative)
        return doc_of_float(negative ? -(double)value : (double)value);
    return doc_of_int((int64_t)(negative ? -value : value));
}

static const Doc *number_from(const char *text)
{
    if (!*text || !strchr("+-.0123456789", *text))
        return NULL;
    text = str_join(str_split(text, "_"), "");
    const Doc *integer = integer_from(text);
    if (integer || text[strspn(text, "+-.0123456789eE")])
        return integer;
    char *end;
    double real = g_ascii_strtod(text, &end);
    if (*end || end == text || !isfinite(real))
        return NULL;
    return ABS(real) < 0x1p63 && real == trunc(real) ? doc_of_int((int64_t)real) : doc_of_float(real);
}

/* What a plain scalar means, or NULL if it is a string. */
static const Doc *typed_scalar(const char *text)
{
    if (strlen(text) > strlen("false"))
        return number_from(text);
    if (str_in(text, "", "~", "null", "Null", "NULL"))
        return &doc_null;
    if (str_in(text, "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON"))
        return &doc_true;
    if (str_in(text, "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF"))
        return &doc_false;
    return number_from(text);
}

static bool is_not_finite(const char *text)
{
    return str_in(text + (*text == '+' || *text == '-'), ".inf", ".Inf", ".INF") ||
           str_in(text, ".nan", ".NaN", ".NAN");
}

/* ---- Reading ---- */

static int fail_at(Reader *r, size_t line, const char *problem)
{
    return error_set(r->err, REASON_BAD_REQUEST, "yaml: line %zu: %s", line + 1, problem);
}

static int fail(Reader *r, const char *problem)
{
    return fail_at(r, r->event.start_mark.line, problem);
}

static int advance(Reader *r)
{
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return 0;
    const char *problem = str_or(r->parser.problem, "out of memory");
    if (r->parser.error == YAML_READER_ERROR)
        return error_set(r->err, REASON_BAD_REQUEST, "yaml: byte %zu: %s", r->parser.problem_offset, problem);
    return fail_at(r, r->parser.problem_mark.line, problem);
}

static int read_scalar(Reader *r, Node *ret)
{
    Bytes text = { (const char *)r->event.data.scalar.value, r->event.data.scalar.length };
    const char *tag = (const char *)r->event.data.scalar.tag;
    bool must_be_typed = tag && str_in(tag, YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG, YAML_NULL_TAG);
    const Doc *doc = NULL;
    if (must_be_typed || (!tag && r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE)) {
        if (is_not_finite(text.data))
            return fail(r, strf("%s has no JSON form", text.data));
        doc = typed_scalar(text.data);
    }
    if (must_be_typed && !doc)
        return fail(r, strf("cannot decode %s as a %s", str_quote(text.data), tag));
    if (str_eq(tag, "tag:yaml.org,2002:binary")) {
        if (!base64_decode(text.data, &text))
            return fail(r, "!!binary value contains invalid base64 data");
        text = bytes_of(scratch_defer(g_free, g_utf8_make_valid(text.data, (gssize)text.len)));
    }
    *ret = (Node){ doc ? doc : doc_of_bytes(text), NODE_WEIGHT + text.len, 0 };
    return 0;
}

static int read_alias(Reader *r, Node *ret)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    const Node *node = g_hash_table_lookup(r->anchors, name);
    if (!node)
        return fail(r, strf("unknown anchor '%s' referenced", name));
    if (node->weight > r->alias_budget)
        return fail(r, "document contains excessive aliasing");
    r->alias_budget -= node->weight;
    *ret = *node;
    return 0;
}

static int read_node(Reader *r, int depth, Node *ret);

/* Read the current event's node as a part of `parent`, and move past it. */
static int read_child(Reader *r, int depth, Node *parent, const Doc **ret)
{
    Node child = { 0 };
    if (read_node(r, depth + 1, &child) < 0)
        return -1;
    parent->weight += child.weight;
    parent->height = MAX(parent->height, child.height + 1);
    *ret = child.doc;
    return advance(r);
}

static int read_sequence(Reader *r, int depth, Node *node)
{
    DocList items = { 0 };
    while (r->event.type != YAML_SEQUENCE_END_EVENT) {
        const Doc *item;
        if (read_child(r, depth, node, &item) < 0)
            return -1;
        doc_list_add(&items, item);
    }
    node->doc = doc_of_list(items);
    return 0;
}

/* The value of a "<<" key: a mapping, or several of which the first counts most. */
static bool merge_into(MemberList *members, const Doc *value)
{
    DocList sources = value->type == DOC_ARRAY ? doc_items(value, "") : (DocList){ &value, 1 };
    for (size_t i = sources.len; i-- > 0;) {
        if (sources.items[i]->type != DOC_OBJECT)
            return false;
        DOC_EACH_MEMBER (member, sources.items[i], "")
            member_list_add_doc(members, member->key, member->value);
    }
    return true;
}

static int read_mapping(Reader *r, int depth, Node *node)
{
    MemberList members = { 0 };
    g_autoptr(GHashTable) seen = r->duplicates ? str_table_new(NULL) : NULL;
    while (r->event.type != YAML_MAPPING_END_EVENT) {
        size_t line = r->event.start_mark.line;
        bool is_plain = r->event.type == YAML_SCALAR_EVENT && r->event.data.scalar.plain_implicit;
        const Doc *key, *value;
        if (read_child(r, depth, node, &key) < 0 || read_child(r, depth, node, &value) < 0)
            return -1;
        if (key->type == DOC_NULL || key->type == DOC_ARRAY || key->type == DOC_OBJECT)
            return fail_at(r, line, "a key must be a string, a number or a boolean");
        if (is_plain && doc_is(key, "", "<<")) {
            if (!merge_into(&members, value))
                return fail_at(r, line, "map merge requires map or sequence of maps as the value");
            continue;
        }
        key = key->type == DOC_STRING ? key : doc_of_str(json_text(key));
        if (seen && !g_hash_table_add(seen, g_strdup(key->text)))
            str_list_add(r->duplicates,
                         strf("line %zu: key %s already set in map", line + 1, str_quote(key->text)));
        member_list_add_doc(&members, key, value);
    }
    node->doc = doc_of_members(members);
    return 0;
}

/* Read the node that the current event opens, and stop on its last event. */
static int read_node(Reader *r, int depth, Node *ret)
{
    yaml_event_type_t type = r->event.type;
    const yaml_char_t *name = type == YAML_SCALAR_EVENT           ? r->event.data.scalar.anchor
                              : type == YAML_SEQUENCE_START_EVENT ? r->event.data.sequence_start.anchor
                              : type == YAML_MAPPING_START_EVENT  ? r->event.data.mapping_start.anchor
                                                                  : NULL;
    g_autofree char *anchor = g_strdup((const char *)name);
    Node node = { .weight = NODE_WEIGHT, .height = 1 };
    int result = 0;
    if (type == YAML_SCALAR_EVENT)
        result = read_scalar(r, &node);
    else if (type == YAML_ALIAS_EVENT)
        result = read_alias(r, &node);
    else if (depth < DOC_MAX_DEPTH)
        result = advance(r) < 0
                     ? -1
                     : (type == YAML_MAPPING_START_EVENT ? read_mapping : read_sequence)(r, depth, &node);
    if (result < 0)
        return -1;
    if (depth + node.height > DOC_MAX_DEPTH)
        return fail(r, strf("exceeded max depth of %d", DOC_MAX_DEPTH));
    if (anchor)
        g_hash_table_replace(r->anchors, TAKE(anchor), g_memdup2(&node, sizeof(node)));
    *ret = node;
    return 0;
}

/* *ret is NULL after the last one. */
static int read_document(Reader *r, const Doc **ret, size_t *ret_line)
{
    Node node = { 0 };
    g_hash_table_remove_all(r->anchors);
    while (r->event.type != YAML_DOCUMENT_START_EVENT && r->event.type != YAML_STREAM_END_EVENT)
        if (advance(r) < 0)
            return -1;
    if (r->event.type == YAML_DOCUMENT_START_EVENT) {
        if (advance(r) < 0)
            return -1;
        *ret_line = r->event.start_mark.line + 1;
        if (read_node(r, 0, &node) < 0)
            return -1;
    }
    *ret = node.doc;
    return 0;
}

static void reader_open(Reader *r, Bytes text)
{
    if (!yaml_parser_initialize(&r->parser))
        g_error("out of memory");
    yaml_parser_set_input_string(&r->parser, (const yaml_char_t *)(text.len ? text.data : ""), text.len);
    r->anchors = str_table_new(g_free);
    r->alias_budget = ALIAS_BUDGET;
}

static void reader_close(Reader *r)
{
    yaml_event_delete(&r->event);
    yaml_parser_delete(&r->parser);
    g_hash_table_unref(r->anchors);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_close)

int yaml_parse(Bytes text, const Doc **ret, StrList *duplicates, Error *err)
{
    /* Most "YAML" that programs send is JSON, which our own parser reads many times faster. */
    const Doc *doc;
    StrList repeated = { 0 };
    if (text.len && text.data[0] == '{' && json_parse_strict(text, &doc, &repeated, NULL) == 0 &&
        !repeated.len) {
        *ret = doc;
        return 0;
    }
    g_auto(Reader) r = { .duplicates = duplicates, .err = err };
    reader_open(&r, text);
    size_t line;
    if (read_document(&r, &doc, &line) < 0)
        return -1;
    *ret = doc ? doc : &doc_null;
    return 0;
}

int yaml_parse_each(Bytes text, YamlVisit *visit, void *data, Error *err)
{
    g_auto(Reader) r = { .err = err };
    reader_open(&r, text);
    for (;;) {
        const Doc *doc;
        size_t line = 0;
        if (read_document(&r, &doc, &line) < 0)
            return -1;
        if (!doc)
            return 0;
        if (doc->type != DOC_NULL && visit(doc, line, data, err) < 0)
            return -1;
    }
}

/* ---- Writing ---- */

static int append_output(void *out, unsigned char *bytes, size_t len)
{
    g_string_append_len(out, (const char *)bytes, (gssize)len);
    return 1;
}

/* Documents hold only UTF-8 and the output cannot fail, which leaves running out of memory. */
static void emit(yaml_emitter_t *emitter, yaml_event_t *event, int initialised)
{
    if (!initialised || !yaml_emitter_emit(emitter, event))
        g_error("write YAML: %s", str_or(emitter->problem, "out of memory"));
}

static yaml_scalar_style_t style_of(const Doc *doc)
{
    if (doc->type != DOC_STRING)
        return YAML_PLAIN_SCALAR_STYLE;
    if (strchr(doc->text, '\n'))
        return YAML_LITERAL_SCALAR_STYLE;
    /* Other readers also take dates and 12:30 for something else than text. */
    bool is_date_or_time = g_ascii_isdigit(*doc->text) && !doc->text[strspn(doc->text, "0123456789-:.+TZ ")];
    bool ambiguous = typed_scalar(doc->text) || is_not_finite(doc->text) || str_in(doc->text, "<<", "=");
    return ambiguous || is_date_or_time ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE;
}

static void emit_node(yaml_emitter_t *emitter, const Doc *doc)
{
    yaml_event_t e;
    if (doc->type == DOC_OBJECT) {
        emit(emitter, &e, yaml_mapping_start_event_initialize(&e, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE));
        DOC_EACH_MEMBER (member, doc, "") {
            emit_node(emitter, member->key);
            emit_node(emitter, member->value);
        }
        emit(emitter, &e, yaml_mapping_end_event_initialize(&e));
    } else if (doc->type == DOC_ARRAY) {
        emit(emitter, &e, yaml_sequence_start_event_initialize(&e, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE));
        DOC_EACH (item, doc, "")
            emit_node(emitter, item);
        emit(emitter, &e, yaml_sequence_end_event_initialize(&e));
    } else {
        Bytes text = doc->type == DOC_STRING ? doc_bytes(doc, "") : bytes_of(json_text(doc));
        emit(emitter, &e,
             yaml_scalar_event_initialize(&e, NULL, NULL, (const yaml_char_t *)text.data, (int)text.len, 1, 1,
                                          style_of(doc)));
    }
}

void yaml_write(GString *out, const Doc *doc)
{
    yaml_emitter_t emitter;
    yaml_event_t e;
    if (!yaml_emitter_initialize(&emitter))
        g_error("out of memory");
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    emit(&emitter, &e, yaml_stream_start_event_initialize(&e, YAML_UTF8_ENCODING));
    emit(&emitter, &e, yaml_document_start_event_initialize(&e, NULL, NULL, NULL, 1));
    emit_node(&emitter, doc ? doc : &doc_null);
    emit(&emitter, &e, yaml_document_end_event_initialize(&e, 1));
    emit(&emitter, &e, yaml_stream_end_event_initialize(&e));
    yaml_emitter_delete(&emitter);
}
