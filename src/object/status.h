/* Errors as the API reports them, in a Status object. Those that take an Error return -1. */
#pragma once

#include "doc/doc.h"
#include "object/resource.h"

/* Add members to the Status that will report `err`, or override them: details, code, reason. */
int error_with_status(Error *err, const Doc *members);
const Doc *status_from_error(const Error *err);
int error_from_status(Error *err, const Doc *status);
/* Does its Status have a cause with this reason, such as "NamespaceTerminating"? */
bool error_has_cause(const Error *err, const char *reason);

/* The usual refusals, in the words that clients match on. */
int error_not_found(Error *err, const Resource *resource, const char *name);
int error_already_exists(Error *err, const Resource *resource, const char *name);
int error_conflict(Error *err, const Resource *resource, const char *name, const char *format, ...)
    PRINTF(4, 5);
int error_forbidden(Error *err, const Resource *resource, const char *name, const char *format, ...)
    PRINTF(4, 5);
/* "Internal error occurred: ..." */
int error_internal(Error *err, const char *format, ...) PRINTF(2, 3);
