/* From an HTTP request to a Request. */
#pragma once

#include "apiserver/server.h"

/* Fill in the verb, the resource and the names, which is all that authorisation needs. Returns false if the
 * path is not that of a resource. */
bool parse_target(Call *call);
/* For a resolved call: the options and the body. */
int parse_options(Call *call, Error *err);
int parse_body(Call *call, Error *err);
/* The one value that the request's field selector allows for a field, or NULL. */
const char *selected_field(const HttpExchange *exchange, const char *field);
