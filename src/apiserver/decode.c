/* From a parsed body to an object of the expected type, with its defaults. */
#include "apiserver/pipeline.h"
#include "doc/json.h"
#include "kinds/check.h"
#include "schema/schema.h"

static bool body_is_object(const Call *call)
{
    return str_eq(call->body_kind, call->kind->resource->kind);
}

static const Schema *body_schema(const Call *call)
{
    return body_is_object(call) ? kind_schema(call->kind)
                                : schema_find(call->body_api_version, call->body_kind);
}

/* Unknown and repeated fields are an error, a warning or nothing, as the client chose. */
static int judge_fields(Request *request, StrList unknown, Error *err)
{
    StrList faults = { 0 };
    STR_EACH (duplicate, request->duplicate_fields)
        str_list_add(&faults, duplicate);
    STR_EACH (path, unknown)
        str_list_add(&faults, str_cat("unknown field ", str_quote(path)));
    if (faults.len && str_eq(request->field_validation, "Strict"))
        return error_set(err, REASON_BAD_REQUEST, "strict decoding error: %s", str_join(faults, ", "));
    if (!str_eq(request->field_validation, "Ignore"))
        STR_EACH (text, faults)
            request_warn(request, "%s", text);
    return 0;
}

static int decode_fields(Call *call, const Doc **object, const Doc *old, Error *err)
{
    StrList unknown = { 0 };
    const Schema *schema = body_schema(call);
    if (schema_decode(schema, object, old, &unknown, err) < 0 ||
        judge_fields(call->request, unknown, err) < 0)
        return -1;
    const Doc *given = *object;
    if (body_is_object(call))
        kind_default(call->kind, object);
    return *object == given ? 0 : schema_decode(schema, object, given, NULL, err);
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
    if (decode_fields(call, object, old, err) < 0)
        return error_invalid(err, "", "", "", "patch", FAULT_INVALID, doc_of_str(json_text(patched)),
                             str_copy(err->message));
    return 0;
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
