/* Get and list. All pages of a list come from the revision of the first, which the continue token carries. */
#include "apiserver/pipeline.h"
#include "doc/json.h"
#include "kinds/check.h"
#include "object/selector.h"

int error_bad_option(Error *err, const char *options, const char *name, const char *detail)
{
    return error_invalid(err, "meta.k8s.io", options, "", name, FAULT_FORBIDDEN, NULL, detail);
}

int call_revision(const Call *call, bool reached, int64_t *ret, Error *err)
{
    const char *text = str_or(call->request->resource_version, "0");
    if (!str_to_int(text, ret) || *ret < 0)
        return error_set(err, REASON_BAD_REQUEST,
                         "invalid resource version: strconv.ParseUint: parsing %s: invalid syntax",
                         str_quote(text));
    int64_t current = store_revision(call->server->store);
    if (!reached || *ret <= current)
        return 0;
    error_set(err, REASON_TIMEOUT, "Timeout: Too large resource version: %" PRId64 ", current: %" PRId64,
              *ret, current);
    return error_with_status(
        err,
        doc_build(
            "{details:{causes:[{reason:'ResourceVersionTooLarge', message:'Too large resource version'}], retryAfterSeconds:1}}"));
}

int call_read(Call *call, Current *ret, Error *err)
{
    Store *store = call->server->store;
    if (store_catch_up(store, err) < 0)
        return -1;
    ret->stored = ret->live =
        store_get(store, kind_storage(call->kind), call->request->ns, call->request->name);
    return kind_from_storage(call->kind, &ret->live, err);
}

int call_get(Call *call, const Doc **ret, Error *err)
{
    Current current;
    if (call_read(call, &current, err) < 0 ||
        (call->request->resource_version && call_revision(call, true, &(int64_t){ 0 }, err) < 0))
        return -1;
    *ret = current.live;
    return *ret ? 0 : error_not_found(err, call->request->resource, call->request->name);
}

int filter_parse(const Call *call, Filter *ret, Error *err)
{
    const Request *request = call->request;
    Filter filter = { call->kind, doc_of_str(str_or(request->ns, NULL)) };
    if (selector_parse(request->label_selector, &filter.labels, err) < 0 ||
        field_selector_parse(request->field_selector, &filter.fields, err) < 0)
        return -1;
    DOC_EACH (term, filter.fields, "")
        if (!kind_has_field(call->kind, doc_str(term, "key")))
            return error_set(err, REASON_BAD_REQUEST, "field label not supported: %s", doc_str(term, "key"));
    if (!str_empty(request->name))
        doc_append(&filter.fields, "",
                   doc_build("{key:'metadata.name', operator:'In', values:[%s]}", request->name));
    filter.labels = filter.labels->len ? filter.labels : NULL;
    filter.fields = filter.fields->len ? filter.fields : NULL;
    *ret = filter;
    return 0;
}

static bool fields_match(const Filter *filter, const Doc *object)
{
    SCRATCH_SCOPE;
    /* Built-in kinds convert without waiting; a custom resource's fields are read as they are stored. */
    if (!(filter->kind->flags & KIND_CUSTOM) && kind_from_storage(filter->kind, &object, NULL) < 0)
        return false;
    DOC_EACH (term, filter->fields, "")
        if (doc_contains(term, "values", kind_field(filter->kind, object, doc_str(term, "key"))) !=
            doc_is(term, "operator", "In"))
            return false;
    return true;
}

bool filter_matches(const Filter *filter, const Doc *object)
{
    return object && (!filter->ns || doc_equal(doc_get(object, "metadata.namespace"), filter->ns)) &&
           (!filter->labels || selector_matches(filter->labels, meta_labels(object))) &&
           (!filter->fields || fields_match(filter, object));
}

static bool passes(const Doc *object, void *filter)
{
    return filter_matches(filter, object);
}

/* A revision of -1 stands for the latest. */
static const char *continue_token(int64_t revision, const char *after)
{
    char *token = base64_encode(
        bytes_of(json_text(doc_build("{v:'meta.k8s.io/v1', rv:%ld, start:%s}", revision, after))));
    token[strcspn(token, "=")] = '\0';
    return g_strdelimit(g_strdelimit(token, "+", '-'), "/", '_');
}

static int resume(const char *token, StoreQuery *query, Error *err)
{
    char *padded = strf("%s%.*s", token, (int)(-strlen(token) % 4), "===");
    Bytes text;
    const Doc *place = NULL;
    if (!base64_decode(g_strdelimit(g_strdelimit(padded, "-", '+'), "_", '/'), &text) ||
        json_parse(text, &place, NULL) < 0 || !doc_int(place, "rv") || !doc_len(place, "start"))
        return error_set(err, REASON_BAD_REQUEST, "invalid continue token: continue key is not valid");
    query->revision = MAX(doc_int(place, "rv"), 0);
    query->after = doc_str(place, "start");
    return 0;
}

/* Where and when the list starts. */
static int position(const Call *call, StoreQuery *query, Error *err)
{
    const Request *request = call->request;
    const char *match = request->resource_version_match;
    if (!str_empty(match) && str_empty(request->resource_version))
        return error_bad_option(err, "ListOptions", "resourceVersionMatch",
                                "resourceVersionMatch is forbidden unless resourceVersion is provided");
    if (!str_empty(match) && !str_empty(request->continue_token))
        return error_bad_option(err, "ListOptions", "resourceVersionMatch",
                                "resourceVersionMatch is forbidden when continue is provided");
    if (!str_in(match, "", "Exact", "NotOlderThan"))
        return error_invalid(err, "meta.k8s.io", "ListOptions", "", "resourceVersionMatch",
                             FAULT_NOT_SUPPORTED, doc_of_str(match),
                             "supported values: \"Exact\", \"NotOlderThan\", \"\"");
    int64_t revision;
    if (call_revision(call, true, &revision, err) < 0)
        return -1;
    if (str_eq(match, "Exact") && !revision)
        return error_bad_option(err, "ListOptions", "resourceVersionMatch",
                                "resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\"");
    if (!str_empty(request->continue_token))
        return revision ? error_set(err, REASON_BAD_REQUEST,
                                    "specifying resource version is not allowed when using continue")
                        : resume(request->continue_token, query, err);
    if (str_eq(match, "Exact") || (str_empty(match) && query->limit))
        query->revision = revision;
    return 0;
}

static int error_expired(const StoreQuery *query, Error *err)
{
    if (!query->after)
        return error_set(err, REASON_EXPIRED, "The resourceVersion for the provided list is too old.");
    error_set(
        err, REASON_EXPIRED,
        "The provided continue parameter is too old to display a consistent list result. "
        "Start a new list, or go on with the token in this response, which may miss or repeat changes.");
    return error_with_status(err, doc_build("{metadata:{continue:%s}}", continue_token(-1, query->after)));
}

static int find_objects(Call *call, Filter *filter, StoreQuery *query, DocList *ret, size_t *ret_remaining,
                        Error *err)
{
    Store *store = call->server->store;
    const char *name = field_selector_exact(filter->fields, "metadata.name");
    /* kubectl asks for single objects this way, and should not pay for all the others. */
    if (name && !query->revision && !query->after &&
        call->kind->resource->namespaced == (filter->ns != NULL)) {
        const Doc *object = store_get(store, kind_storage(call->kind), query->ns, name);
        doc_list_add(ret, filter_matches(filter, object) ? object : NULL);
        return 0;
    }
    query->filter = filter->labels || filter->fields ? passes : NULL;
    query->data = filter;
    return store_query(store, kind_storage(call->kind), query, ret, ret_remaining, err) < 0
               ? error_expired(query, err)
               : 0;
}

int call_list(Call *call, const Doc **ret, Error *err)
{
    const Kind *kind = call->kind;
    Filter filter;
    StoreQuery query = { call->request->ns, .limit = MAX(call->request->limit, 0) };
    DocList items = { 0 };
    size_t remaining = 0;
    if (filter_parse(call, &filter, err) < 0 || store_catch_up(call->server->store, err) < 0 ||
        position(call, &query, err) < 0 || find_objects(call, &filter, &query, &items, &remaining, err) < 0)
        return -1;

    int64_t revision = query.revision ? query.revision : store_revision(call->server->store);
    const char *token = remaining ? continue_token(revision, meta_key(items.items[items.len - 1]))
                        : kind->flags & KIND_CUSTOM ? ""
                                                    : NULL;
    if (items.len && kind->from_storage && kind->from_storage(kind, items, err) < 0)
        return -1;
    *ret = doc_build(
        "{apiVersion:%s, items:%p, kind:%s, metadata:{continue:%s, remainingItemCount:%p, resourceVersion:%s}}",
        resource_api_version(kind->resource), doc_of_list(items),
        str_or(kind->list_kind, str_cat(kind->resource->kind, "List")), token,
        remaining && !query.filter ? doc_of_int((int64_t)remaining) : NULL, str_from_int(revision));
    return 0;
}
