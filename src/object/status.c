#include "object/status.h"

#include "doc/json.h"

static const struct {
    const char *name;
    int code;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = { NULL, 500 },
    [REASON_INTERNAL] = { "InternalError", 500 },
    [REASON_BAD_REQUEST] = { "BadRequest", 400 },
    [REASON_UNAUTHORIZED] = { "Unauthorized", 401 },
    [REASON_FORBIDDEN] = { "Forbidden", 403 },
    [REASON_NOT_FOUND] = { "NotFound", 404 },
    [REASON_METHOD_NOT_ALLOWED] = { "MethodNotAllowed", 405 },
    [REASON_NOT_ACCEPTABLE] = { "NotAcceptable", 406 },
    [REASON_ALREADY_EXISTS] = { "AlreadyExists", 409 },
    [REASON_CONFLICT] = { "Conflict", 409 },
    [REASON_GONE] = { "Gone", 410 },
    [REASON_EXPIRED] = { "Expired", 410 },
    [REASON_TOO_LARGE] = { "RequestEntityTooLarge", 413 },
    [REASON_UNSUPPORTED_MEDIA_TYPE] = { "UnsupportedMediaType", 415 },
    [REASON_INVALID] = { "Invalid", 422 },
    [REASON_TOO_MANY_REQUESTS] = { "TooManyRequests", 429 },
    [REASON_SERVER_TIMEOUT] = { "ServerTimeout", 500 },
    [REASON_UNAVAILABLE] = { "ServiceUnavailable", 503 },
    [REASON_TIMEOUT] = { "Timeout", 504 },
    [REASON_CANCELLED] = { "Timeout", 504 },
};

static const Doc *extra_members(const Error *err)
{
    const Doc *members = NULL;
    if (err->status)
        json_parse(bytes_of(err->status), &members, NULL);
    return members;
}

int error_with_status(Error *err, const Doc *members)
{
    if (!err)
        return -1;
    const Doc *all = extra_members(err);
    doc_overlay(&all, "", members);
    g_free(err->status);
    err->status = g_strdup(json_text(all));
    return -1;
}

const Doc *status_from_error(const Error *err)
{
    const Doc *status = doc_build(
        "{apiVersion:'v1', code:%d, kind:'Status', message:%s, metadata:{}, reason:%s, status:'Failure'}",
        reasons[err->reason].code, err->message, reasons[err->reason].name);
    doc_overlay(&status, "", extra_members(err));
    if (!doc_len(status, "reason"))
        doc_remove(&status, "reason");
    return status;
}

/* By its name if we know it, or else by its code. */
static Reason reason_of(const Doc *status)
{
    Reason by_code = REASON_INTERNAL;
    for (Reason reason = REASON_COUNT - 1; reason > REASON_NONE; reason--) {
        if (reason != REASON_CANCELLED && doc_is(status, "reason", reasons[reason].name))
            return reason;
        if (doc_int(status, "code") == reasons[reason].code)
            by_code = reason;
    }
    return by_code == REASON_ALREADY_EXISTS ? REASON_CONFLICT : by_code;
}

int error_from_status(Error *err, const Doc *status)
{
    error_set(err, reason_of(status), "%s", doc_str(status, "message"));
    return error_with_status(err, doc_build("{code:%p, details:%p, metadata:%p, reason:%s}",
                                            doc_get(status, "code"), doc_get(status, "details"),
                                            doc_get(status, "metadata"), doc_str(status, "reason")));
}

bool error_has_cause(const Error *err, const char *reason)
{
    return doc_find(extra_members(err), "details.causes", "reason", reason) != NULL;
}

static int with_subject(Error *err, const Resource *resource, const char *name)
{
    return error_with_status(err,
                             doc_build("{details:{group:%s, kind:%s, name:%s}}",
                                       str_or(resource->group, NULL), resource->plural, str_or(name, NULL)));
}

int error_not_found(Error *err, const Resource *resource, const char *name)
{
    error_set(err, REASON_NOT_FOUND, "%s %s not found", resource_name(resource), str_quote(name));
    return with_subject(err, resource, name);
}

int error_already_exists(Error *err, const Resource *resource, const char *name)
{
    error_set(err, REASON_ALREADY_EXISTS, "%s %s already exists", resource_name(resource), str_quote(name));
    return with_subject(err, resource, name);
}

int error_conflict(Error *err, const Resource *resource, const char *name, const char *format, ...)
{
    error_set(err, REASON_CONFLICT, "Operation cannot be fulfilled on %s %s: %s", resource_name(resource),
              str_quote(name), STR_FORMAT_ARGS(format));
    return with_subject(err, resource, name);
}

int error_forbidden(Error *err, const Resource *resource, const char *name, const char *format, ...)
{
    error_set(err, REASON_FORBIDDEN, "%s%s is forbidden: %s", resource_name(resource),
              str_empty(name) ? "" : str_cat(" ", str_quote(name)), STR_FORMAT_ARGS(format));
    return with_subject(err, resource, name);
}

int error_internal(Error *err, const char *format, ...)
{
    const char *message = STR_FORMAT_ARGS(format);
    error_set(err, REASON_INTERNAL, "Internal error occurred: %s", message);
    return error_with_status(err, doc_build("{details:{causes:[{message:%s}]}}", message));
}
