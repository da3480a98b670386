#include "apiserver/parse.h"

#include "apiserver/pipeline.h"
#include "doc/json.h"
#include "doc/yaml.h"
#include "kinds/check.h"
#include "object/selector.h"
#include "schema/protobuf.h"

#define MAX_MANAGER 128

bool option_true(const char *value)
{
    return value && !str_in(str_lower(value), "0", "false");
}

/* Take the next segment of a path; "" at its end. */
static const char *next_segment(const char **path)
{
    const char *start = *path + (**path == '/');
    *path = strchrnul(start, '/');
    return str_copy_n(start, *path - start);
}

static Verb verb_of(const HttpExchange *exchange, bool named)
{
    const char *method = exchange->method;
    if (str_in(method, "GET", "HEAD"))
        return named ? VERB_GET : option_true(http_param(exchange, "watch")) ? VERB_WATCH : VERB_LIST;
    if (str_eq(method, "DELETE"))
        return named ? VERB_DELETE : VERB_DELETE_COLLECTION;
    return str_eq(method, "POST")    ? VERB_CREATE
           : str_eq(method, "PUT")   ? VERB_UPDATE
           : str_eq(method, "PATCH") ? VERB_PATCH
                                     : VERB_GET;
}

const char *selected_field(const HttpExchange *exchange, const char *field)
{
    const char *text = http_param(exchange, "fieldSelector");
    const Doc *selector = NULL;
    return text && field_selector_parse(text, &selector, NULL) == 0 ? field_selector_exact(selector, field)
                                                                    : NULL;
}

/* A list or a watch of one name is about that object, so a role that names it applies. */
static const char *selected_name(const HttpExchange *exchange)
{
    return selected_field(exchange, "metadata.name");
}

/* (/api | /apis/GROUP) /VERSION [/watch] [/namespaces/NAMESPACE] /PLURAL [/NAME [/SUBRESOURCE [/REST]]] */
bool parse_target(Call *call)
{
    Request *request = call->request;
    const char *path = call->exchange->path, *prefix = next_segment(&path);
    if (!str_in(prefix, "api", "apis"))
        return false;
    Resource *resource = scratch_new(Resource, 1);
    resource->group = str_eq(prefix, "api") ? "" : next_segment(&path);
    resource->version = next_segment(&path);
    resource->plural = next_segment(&path);
    bool watch_path = str_eq(resource->plural, "watch");
    if (watch_path)
        resource->plural = next_segment(&path);
    if (!*resource->plural)
        return false;

    request->resource = resource;
    request->name = next_segment(&path);
    request->subresource = next_segment(&path);
    if (str_eq(resource->plural, "namespaces") && !str_in(request->subresource, "", "status", "finalize")) {
        request->ns = request->name;
        resource->plural = request->subresource;
        request->name = next_segment(&path);
        request->subresource = next_segment(&path);
    }
    call->rest = str_eq(path, "/") && !str_eq(request->subresource, "proxy") ? "" : path;
    request->verb = verb_of(call->exchange, *request->name && !watch_path);
    if (watch_path && request->verb == VERB_LIST)
        request->verb = VERB_WATCH;
    if (!*request->name && (request->verb == VERB_LIST || request->verb == VERB_WATCH))
        request->name = selected_name(call->exchange);
    return true;
}

static int parse_write_options(Call *call, Error *err)
{
    static const char *const kinds[VERB_COUNT] = {
        [VERB_CREATE] = "CreateOptions", [VERB_UPDATE] = "UpdateOptions", [VERB_PATCH] = "PatchOptions"
    };
    const HttpExchange *exchange = call->exchange;
    Request *request = call->request;
    const char *force = http_param(exchange, "force");
    StrList dry_run = http_params(exchange, "dryRun");
    request->dry_run = dry_run.len > 0;
    request->force = option_true(force);
    request->field_manager = str_or(http_param(exchange, "fieldManager"), "");
    request->field_validation = http_param(exchange, "fieldValidation");

    Check check = { 0 };
    bool apply = request->verb == VERB_PATCH && request->patch_type == PATCH_APPLY;
    if (apply && !*request->field_manager)
        check_add(&check, "fieldManager", FAULT_REQUIRED, NULL, "is required for apply patch");
    if (request->verb == VERB_PATCH && !apply && force)
        check_add(&check, "force", FAULT_FORBIDDEN, NULL, "may not be specified for non-apply patch");
    if (strlen(request->field_manager) > MAX_MANAGER)
        check_add(&check, "fieldManager", FAULT_TOO_LONG, NULL,
                  "may not be more than " G_STRINGIFY(MAX_MANAGER) " bytes");
    else if (*request->field_manager &&
             !str_eq(str_printable(request->field_manager), request->field_manager))
        check_add(&check, "fieldManager", FAULT_INVALID, doc_of_str(request->field_manager),
                  "invalid character");
    STR_EACH (value, dry_run)
        if (!str_eq(value, "All"))
            check_add(&check, "dryRun", FAULT_NOT_SUPPORTED, doc_of_strings(dry_run),
                      "supported values: \"All\"");
    if (!str_in(request->field_validation, "", "Ignore", "Strict", "Warn"))
        check_add(&check, "fieldValidation", FAULT_NOT_SUPPORTED, doc_of_str(request->field_validation),
                  "supported values: \"\", \"Ignore\", \"Strict\", \"Warn\"");

    if (!*request->field_manager)
        request->field_manager =
            str_copy_n(request->user_agent, MIN(strcspn(request->user_agent, "/"), MAX_MANAGER));
    return check_finish(&check, "meta.k8s.io", str_or(kinds[request->verb], "DeleteOptions"), "", err);
}

static int parse_number(const HttpExchange *exchange, const char *name, int64_t *ret, Error *err)
{
    const char *text = http_param(exchange, name);
    if (!str_empty(text) && !str_to_int(text, ret))
        return error_set(err, REASON_BAD_REQUEST, "strconv.ParseInt: parsing %s: invalid syntax",
                         str_quote(text));
    return 0;
}

static const char *media_type(const HttpExchange *exchange)
{
    const char *type = str_or(http_header(exchange, "content-type"), "");
    return str_lower(str_trim(str_copy_n(type, strcspn(type, ";"))));
}

static int error_media_type(Error *err, const char *accepted)
{
    return error_set(err, REASON_UNSUPPORTED_MEDIA_TYPE,
                     "the body of the request was in an unknown format - accepted media types include: %s",
                     accepted);
}

static int parse_patch_type(Call *call, Error *err)
{
    static const PatchType types[] = { PATCH_JSON, PATCH_MERGE, PATCH_STRATEGIC, PATCH_APPLY };
    StrList accepted = { 0 };
    const char *type = media_type(call->exchange);
    for (size_t i = 0; i < COUNT(types); i++) {
        if (types[i] == PATCH_STRATEGIC && call->kind->flags & KIND_CUSTOM)
            continue;
        call->request->patch_type = types[i];
        if (str_eq(type, patch_content_type(types[i])))
            return 0;
        str_list_add(&accepted, patch_content_type(types[i]));
    }
    return error_media_type(err, str_join(accepted, ", "));
}

int parse_options(Call *call, Error *err)
{
    const HttpExchange *exchange = call->exchange;
    Request *request = call->request;
    if (*exchange->query) {
        request->label_selector = http_param(exchange, "labelSelector");
        request->field_selector = http_param(exchange, "fieldSelector");
        request->resource_version = http_param(exchange, "resourceVersion");
        request->resource_version_match = http_param(exchange, "resourceVersionMatch");
        request->continue_token = http_param(exchange, "continue");
        if (parse_number(exchange, "limit", &request->limit, err) < 0)
            return -1;
    }
    if (request->verb == VERB_PATCH && parse_patch_type(call, err) < 0)
        return -1;
    return request->verb >= VERB_CREATE ? parse_write_options(call, err) : 0;
}

static int parse_json(Call *call, Error *err)
{
    StrList repeated = { 0 };
    if (json_parse_strict(call->exchange->body, &call->request->body, &repeated, err) < 0)
        return -1;
    STR_EACH (path, repeated)
        str_list_add(&call->request->duplicate_fields, str_cat("duplicate field ", str_quote(path)));
    return 0;
}

static int parse_yaml(Call *call, Error *err)
{
    return yaml_parse(call->exchange->body, &call->request->body, &call->request->duplicate_fields, err);
}

static int parse_object(Call *call, const char *api_version, const char *kind, Error *err)
{
    const char *type = media_type(call->exchange);
    if (str_in(type, "", "application/json"))
        return parse_json(call, err) < 0 ? error_wrap(err, "couldn't get version/kind; json parse error") : 0;
    if (str_eq(type, "application/yaml"))
        return parse_yaml(call, err);
    if (str_eq(type, PROTOBUF_CONTENT_TYPE) && protobuf_supports(api_version, kind))
        return protobuf_parse(call->exchange->body, api_version, kind, &call->request->body, err);
    return error_media_type(err, "application/json, application/yaml, " PROTOBUF_CONTENT_TYPE);
}

static int parse_patch(Call *call, Error *err)
{
    Request *request = call->request;
    if (request->patch_type == PATCH_APPLY && parse_yaml(call, err) < 0)
        return error_wrap(err, "error decoding YAML");
    if (request->patch_type != PATCH_APPLY && parse_json(call, err) < 0)
        return error_wrap(err, "error decoding patch");
    if (doc_type(request->body) != (request->patch_type == PATCH_JSON ? DOC_ARRAY : DOC_OBJECT))
        return error_set(err, REASON_BAD_REQUEST, "error decoding patch: it must be %s",
                         request->patch_type == PATCH_JSON ? "an array" : "an object");
    return 0;
}

/* DeleteOptions come as the body, or else in the query. */
static int parse_delete_options(Call *call, Error *err)
{
    const HttpExchange *exchange = call->exchange;
    Request *request = call->request;
    if (exchange->body.len) {
        if (parse_object(call, "v1", "DeleteOptions", err) < 0 ||
            schema_decode(schema_find("v1", "DeleteOptions"), &request->body, NULL, NULL, err) < 0)
            return -1;
        DOC_EACH (value, request->body, "dryRun")
            if (!doc_is(value, "", "All"))
                return error_invalid(err, "meta.k8s.io", "DeleteOptions", "", "dryRun", FAULT_NOT_SUPPORTED,
                                     doc_get(request->body, "dryRun"), "supported values: \"All\"");
        request->dry_run |= doc_len(request->body, "dryRun") > 0;
        return 0;
    }
    const char *orphan = http_param(exchange, "orphanDependents");
    int64_t grace = INT64_MIN;
    if (parse_number(exchange, "gracePeriodSeconds", &grace, err) < 0)
        return -1;
    request->body = doc_build("{gracePeriodSeconds:%p, orphanDependents:%p, propagationPolicy:%s}",
                              grace == INT64_MIN ? NULL : doc_of_int(grace),
                              orphan ? doc_of_bool(option_true(orphan)) : NULL,
                              http_param(exchange, "propagationPolicy"));
    return 0;
}

int parse_body(Call *call, Error *err)
{
    Verb verb = call->request->verb;
    if (verb < VERB_CREATE)
        return 0;
    if (verb == VERB_PATCH)
        return parse_patch(call, err);
    return verb >= VERB_DELETE ? parse_delete_options(call, err)
                               : parse_object(call, call->body_api_version, call->body_kind, err);
}
