/* JSON patch (RFC 6902), with the liberties that Kubernetes takes: an index may count from the end, and a
 * member that is absent can be replaced, copied or tested as if it were null. */
#include "doc/json.h"

#include "patch/patch.h"
#include "patch/tree.h"

#define MAX_OPERATIONS 10000
#define MAX_COPIED_BYTES (3 * MIB)
/* Each edit copies the containers on its path; this bounds their members and items over a whole patch. */
#define MAX_REWRITTEN (4 * MIB)

typedef enum {
    EDIT_ADD,
    EDIT_REPLACE,
    EDIT_REMOVE,
} Edit;

typedef struct {
    const Doc *doc;
    size_t copied, rewritten;
} Patcher;

/* The names in a JSON pointer; none if it is the root's, malformed, or longer than a document is deep. */
static StrList pointer_names(const char *pointer)
{
    const char *slash = strchr(pointer, '/');
    StrList parts = str_split(slash ? slash : "", "/"), names = { 0 };
    for (size_t i = 1; i < parts.len && parts.len <= DOC_MAX_DEPTH + 1; i++) {
        const char *name = parts.items[i];
        if (strchr(name, '~'))
            name = str_join(str_split(str_join(str_split(name, "~1"), "/"), "~0"), "~");
        str_list_add(&names, name);
    }
    return names;
}

/* One of `count` places. */
static bool parse_index(const char *name, size_t count, size_t *ret)
{
    int64_t index;
    if (!str_to_int(name, &index) || index >= (int64_t)count || index < -(int64_t)count)
        return false;
    *ret = (size_t)(index < 0 ? index + (int64_t)count : index);
    return true;
}

static const Doc *child_of(const Doc *parent, const char *name)
{
    size_t index;
    if (doc_type(parent) == DOC_ARRAY)
        return parse_index(name, parent->len, &index) ? parent->items[index] : NULL;
    return doc_member(parent, name);
}

static const Doc *lookup(const Doc *doc, StrList names)
{
    const Doc *parent = NULL;
    STR_EACH (name, names) {
        parent = doc;
        doc = child_of(parent, name);
    }
    return !parent ? NULL : !doc && parent->type == DOC_OBJECT ? &doc_null : doc;
}

static const Doc *edit_array(const Doc *array, const char *name, Edit edit, const Doc *value)
{
    size_t index = array->len;
    if (!(edit == EDIT_ADD && str_eq(name, "-")) &&
        !parse_index(name, array->len + (edit == EDIT_ADD), &index))
        return NULL;
    size_t resume = index + (edit != EDIT_ADD);
    DocList all = doc_items(array, ""), items = { 0 };
    doc_list_extend(&items, (DocList){ all.items, index });
    doc_list_add(&items, value);
    if (resume < all.len)
        doc_list_extend(&items, (DocList){ all.items + resume, all.len - resume });
    return doc_of_list(items);
}

/* The edited document, or NULL if the path leads nowhere. */
static const Doc *edited(Patcher *p, const Doc *doc, StrList names, Edit edit, const Doc *value)
{
    if (!names.len || (doc_type(doc) != DOC_OBJECT && doc_type(doc) != DOC_ARRAY))
        return NULL;
    const char *name = names.items[0];
    if (names.len > 1) {
        value = edited(p, child_of(doc, name), (StrList){ names.items + 1, names.len - 1 }, edit, value);
        if (!value)
            return NULL;
        edit = EDIT_REPLACE;
    }
    p->rewritten += doc->len;
    if (doc->type == DOC_ARRAY)
        return edit_array(doc, name, edit, value);
    if (edit == EDIT_REMOVE && !doc_member(doc, name))
        return NULL;
    doc_set_member(&doc, "", name, value);
    return doc;
}

/* These return what went wrong, or NULL. */

static const char *edit_at(Patcher *p, const char *pointer, Edit edit, const Doc *value)
{
    p->doc = edited(p, p->doc, pointer_names(pointer), edit, value);
    return p->doc ? NULL : strf("doc is missing path: %s", str_quote(pointer));
}

static const char *transfer(Patcher *p, const char *from, const char *to, bool move)
{
    const Doc *value = lookup(p->doc, pointer_names(from));
    if (!value)
        return strf("doc is missing from path: %s", str_quote(from));
    if (move) {
        const char *fault = edit_at(p, from, EDIT_REMOVE, NULL);
        return fault ? fault : edit_at(p, to, EDIT_ADD, value);
    }
    if (doc_too_deep(value))
        return "the value is nested too deeply";
    p->copied += strlen(json_text(value));
    return p->copied > MAX_COPIED_BYTES ? "the copies add up to more than 3 MiB"
                                        : edit_at(p, to, EDIT_ADD, value);
}

static const char *run_operation(Patcher *p, const Doc *operation)
{
    const char *op = doc_str(operation, "op"), *path = doc_str(operation, "path");
    const Doc *value = doc_has(operation, "value") ? doc_member(operation, "value") : &doc_null;
    if (!doc_has(operation, "path"))
        return "it has no path";
    if (str_eq(op, "test"))
        return doc_equal(*path ? lookup(p->doc, pointer_names(path)) : p->doc, value)
                   ? NULL
                   : strf("testing value %s failed", path);
    if (str_eq(op, "replace") && !*path && value->type == DOC_OBJECT) {
        p->doc = value;
        return NULL;
    }
    if (str_in(op, "add", "replace"))
        return edit_at(p, path, str_eq(op, "add") ? EDIT_ADD : EDIT_REPLACE, value);
    if (str_eq(op, "remove"))
        return edit_at(p, path, EDIT_REMOVE, NULL);
    if (str_in(op, "move", "copy"))
        return transfer(p, doc_str(operation, "from"), path, str_eq(op, "move"));
    return "there is no such operation";
}

static bool is_well_formed(const Doc *patch)
{
    DOC_EACH (operation, patch, "") {
        if (operation->type != DOC_OBJECT && operation->type != DOC_NULL)
            return false;
        STR_EACH (name, str_list_of(STRINGS("op", "path", "from")))
            if (doc_has(operation, name) && doc_type(doc_get(operation, name)) != DOC_STRING)
                return false;
    }
    return doc_type(patch) == DOC_ARRAY || doc_type(patch) == DOC_NULL;
}

int patch_json(const Doc *object, const Doc *patch, const Doc **ret, Error *err)
{
    static const char refusal[] = "the server rejected our request due to an error in our request";
    if (!is_well_formed(patch))
        return error_set(err, REASON_BAD_REQUEST,
                         "error decoding patch: a JSON patch is an array of operations");
    if (doc_len(patch, "") > MAX_OPERATIONS)
        return error_set(
            err, REASON_TOO_LARGE,
            "Request entity too large: The allowed maximum operations in a JSON patch is %d, got %zu",
            MAX_OPERATIONS, doc_len(patch, ""));

    Patcher p = { object };
    DOC_EACH (operation, patch, "") {
        const char *fault = run_operation(&p, operation);
        if (fault)
            return error_set(err, REASON_INVALID, "%s: %s operation does not apply: %s", refusal,
                             str_quote(doc_str(operation, "op")), fault);
        if (p.rewritten > MAX_REWRITTEN)
            return error_set(
                err, REASON_TOO_LARGE,
                "Request entity too large: the JSON patch edits very large values too many times");
    }
    if (doc_too_deep(p.doc))
        return error_set(err, REASON_INVALID, "%s: the result is nested too deeply", refusal);
    *ret = p.doc;
    return 0;
}
