/* From a parsed body to an object of the expected type, with its defaults. */
#include "apiserver/pipeline.h"
#include "doc/json.h"
#include "kinds/check.h"
#include "schema/schema.h"

#define MAX_ORDERED_PATH 1024
#define LARGE_BODY (64 * KIB)

static bool body_is_object(const Call *call)
{
    return str_eq(call->body_kind, call->kind->resource->kind);
}

static const Schema *body_schema(const Call *call)
{
    return body_is_object(call) ? kind_schema(call->kind)
                                : schema_find(call->body_api_version, call->body_kind);
}

typedef struct {
    GHashTable *sightings; /* path -> how often it has been seen */
    StrList pending, ordered;
} FaultOrder;

/* A field is unknown where it first stands, and a duplicate where it stands again. */
static void place_fault(Bytes path, void *data)
{
    FaultOrder *order = data;
    int *count = path.len <= MAX_ORDERED_PATH ? g_hash_table_lookup(order->sightings, path.data) : NULL;
    if (!count || ++*count > 2)
        return;
    const char *fault = str_cat(*count == 1 ? "unknown" : "duplicate", " field ", str_quote(path.data));
    for (size_t i = 0; i < order->pending.len; i++)
        if (str_eq(order->pending.items[i], fault))
            str_list_add(&order->ordered, TAKE(order->pending.items[i]));
}

/* Upstream meets the faults of a built-in kind as it reads the JSON, and clients match on that order. */
static StrList in_written_order(Bytes json, StrList faults)
{
    g_autoptr(GHashTable) sightings = str_table_new(NULL);
    STR_EACH (fault, faults) {
        const char *quoted = strchr(fault, '"');
        g_hash_table_insert(sightings, g_strndup(quoted + 1, strlen(quoted) - 2), scratch_new(int, 1));
    }
    FaultOrder order = { sightings, faults };
    json_visit_members(json, place_fault, &order);
    STR_EACH (fault, order.pending)
        if (fault)
            str_list_add(&order.ordered, fault);
    return order.ordered;
}

/* Unknown and repeated fields are an error, a warning or nothing, as the client chose. */
static int judge_fields(const Call *call, StrList unknown, Error *err)
{
    Request *request = call->request;
    StrList faults = { 0 };
    STR_EACH (duplicate, request->duplicate_fields)
        str_list_add(&faults, duplicate);
    STR_EACH (path, unknown)
        str_list_add(&faults, str_cat("unknown field ", str_quote(path)));
    if (faults.len > 1 && call->exchange && request->verb != VERB_PATCH &&
        !(call->kind->flags & KIND_CUSTOM) &&
        str_eq(http_header(call->exchange, "content-type"), "application/json"))
        faults = in_written_order(call->exchange->body, faults);
    if (faults.len && str_eq(request->field_validation, "Strict"))
        return error_set(err, REASON_BAD_REQUEST, "strict decoding error: %s", str_join(faults, ", "));
    if (!str_eq(request->field_validation, "Ignore"))
        STR_EACH (text, faults)
            request_warn(request, "%s", text);
    return 0;
}

static int add_defaults(const Call *call, const Doc **object, Error *err)
{
    const Doc *given = *object;
    /* Zero values can make a large body many times larger, and defaults and validation would again. */
    if (call->exchange && call->exchange->body.len > LARGE_BODY && check_object_size(given, err) < 0)
        return -1;
    if (body_is_object(call))
        kind_default(call->kind, object);
    if (*object == given || call->kind->flags & KIND_CUSTOM)
        return 0;
    return schema_decode(body_schema(call), object, given, NULL, err);
}

static int decode_fields(Call *call, const Doc **object, const Doc *old, Error *err)
{
    StrList unknown = { 0 };
    if (schema_decode(body_schema(call), object, old, &unknown, err) < 0 ||
        judge_fields(call, unknown, err) < 0)
        return -1;
    return add_defaults(call, object, err);
}

/* A built-in kind may leave its type to the path. A custom resource's wrong kind is for validation to report.
 */
static int settle_type(const Call *call, const Doc **object, Error *err)
{
    bool custom = call->kind->flags & KIND_CUSTOM && body_is_object(call);
    const char *api_version = doc_str(*object, "apiVersion"), *kind = doc_str(*object, "kind");
    if (doc_type(*object) != DOC_OBJECT)
        return error_set(err, REASON_BAD_REQUEST,
                         "the object provided is unrecognized (must be of type %s): it is not a JSON object",
                         call->body_kind);
    if (custom && !*kind)
        return error_set(err, REASON_BAD_REQUEST, "Object 'Kind' is missing in '%.1000s'",
                         json_text(*object));
    /* Evictions are still taken in the version that they had for years. */
    bool old_eviction = str_eq(call->body_kind, "Eviction") && str_eq(api_version, "policy/v1beta1");
    if ((*api_version || custom) && !str_eq(api_version, call->body_api_version) && !old_eviction)
        return error_set(err, REASON_BAD_REQUEST,
                         "the API version in the data (%s) does not match the expected API version (%s)",
                         api_version, call->body_api_version);
    if (custom)
        return 0;
    if (*kind && !str_eq(kind, call->body_kind))
        return error_set(err, REASON_BAD_REQUEST, "%s in version %s cannot be handled as a %s", kind,
                         str_quote(call->kind->resource->version), call->body_kind);
    doc_set_str(object, "apiVersion", call->body_api_version);
    doc_set_str(object, "kind", call->body_kind);
    return 0;
}

int call_decode(Call *call, const Doc **object, Error *err)
{
    if (settle_type(call, object, err) < 0)
        return -1;
    if (decode_fields(call, object, NULL, err) < 0)
        return error_wrap(err, "%s in version %s cannot be handled as a %s", call->body_kind,
                          str_quote(key_name(call->body_api_version)), call->body_kind);
    return 0;
}

int call_decode_patched(Call *call, const Doc **object, const Doc *old, Error *err)
{
    const Doc *patched = *object;
    if (doc_too_deep(patched))
        return error_set(err, REASON_BAD_REQUEST, "the patched object exceeds the max depth of %d",
                         DOC_MAX_DEPTH);
    if (settle_type(call, object, err) < 0)
        return -1;
    if (decode_fields(call, object, old, err) == 0)
        return 0;
    if (err->reason == REASON_TOO_LARGE)
        return -1;
    return error_invalid(err, "", "", "", "patch", FAULT_INVALID, doc_of_str(json_text(patched)),
                         str_copy(err->message));
}

int call_decode_applied(Call *call, const Doc **object, const Doc *old, Error *err)
{
    if (judge_fields(call, (StrList){ 0 }, err) < 0)
        return error_set(
            err, REASON_BAD_REQUEST,
            "error strict decoding YAML: error converting YAML to JSON: yaml: unmarshal errors:\n  %s",
            str_join(call->request->duplicate_fields, "\n  "));
    const Schema *schema = body_is_object(call) ? kind_typed_schema(call->kind) : body_schema(call);
    if (schema_normalize(schema, object, old, err) == 0)
        return add_defaults(call, object, err);
    error_set(err, REASON_INTERNAL, "failed to convert new object (%s/%s) to proper version: %s",
              meta_namespace(*object), meta_name(*object), err->message);
    return error_with_status(err, doc_build("{reason:''}"));
}

int call_check_names(const Call *call, const Doc **object, Error *err)
{
    const Request *request = call->request;
    if (!str_empty(request->ns) && *meta_namespace(*object) && !str_eq(meta_namespace(*object), request->ns))
        return error_set(
            err, REASON_BAD_REQUEST,
            "the namespace of the provided object does not match the namespace sent on the request");
    doc_set_str(object, "metadata.namespace", str_or(request->ns, NULL));
    const char *name = meta_name(*object);
    if (str_empty(request->name) || str_eq(name, request->name))
        return 0;
    if (!*name)
        return error_set(err, REASON_BAD_REQUEST,
                         "the name of the object (%s based on URL) was undeterminable: name must be provided",
                         request->name);
    return error_set(err, REASON_BAD_REQUEST,
                     "the name of the object (%s) does not match the name on the URL (%s)", name,
                     request->name);
}

int call_edit(Call *call, const Doc *shown, const Doc **ret, Error *err)
{
    const Request *request = call->request;
    int result = 0;
    if (request->verb == VERB_UPDATE)
        *ret = request->body;
    else if (request->patch_type == PATCH_JSON)
        result = patch_json(shown, request->body, ret, err);
    else if (request->patch_type == PATCH_STRATEGIC)
        result = patch_strategic(body_schema(call), shown, request->body, ret, err);
    else
        *ret = patch_merge(shown, request->body);
    if (result < 0 || (request->verb == VERB_PATCH && call_decode_patched(call, ret, shown, err) < 0))
        return -1;
    return call_check_names(call, ret, err);
}
