/* The aggregation layer. An APIService that names a Service hands a group and version over to an extension
 * API server; the others describe what this server has itself. */
#pragma once

#include "apiserver/server.h"

Aggregator *aggregator_new(ApiServer *server);
/* In a fiber. */
void aggregator_free(Aggregator *aggregator);

/* Is this path an extension server's? */
bool aggregator_claims(Aggregator *aggregator, const char *path);
/* Pass an authorised request for such a path on, in the name of `user`. */
int aggregator_serve(Aggregator *aggregator, HttpExchange *exchange, const User *user, Error *err);
/* Add the extension servers' versions to our own APIGroupDiscovery objects. */
DocList aggregator_extend_discovery(Aggregator *aggregator, DocList groups);

/* ---- aggregator_local.c ---- */

/* Write the APIServices of built-in and custom groups, and the ConfigMap that tells extension servers whom
 * to trust, where they are missing or out of date. */
int aggregator_register_local(ApiServer *server, Error *err);
/* Set an APIService's condition Available, if it differs. */
int apiservice_set_available(ApiServer *server, const char *name, bool available, const char *reason,
                             const char *message, Error *err);
