/* Who is asking, and whether they may. Roles, bindings and accounts are read straight from the store. */
#pragma once

#include "net/http.h"
#include "object/request.h"
#include "store/store.h"

typedef struct Auth Auth;
typedef struct AuthConfig AuthConfig; /* CAs, the token key and issuer */

Auth *auth_new(Store *store, const AuthConfig *config);
void auth_free(Auth *auth);

/* From the certificate or the bearer token, or else anonymous; then impersonation. Fails with
 * REASON_UNAUTHORIZED or REASON_FORBIDDEN. */
int auth_authenticate(Auth *auth, HttpExchange *exchange, User *ret, Error *err);

/* What is asked for: a resource, or else a `path`. */
typedef struct {
    const char *verb;
    const char *group, *version, *resource, *subresource, *ns, *name;
    const char *path;
} Access;

/* Fails with REASON_FORBIDDEN and upstream's message. */
int auth_authorize(Auth *auth, const User *user, const Access *access, Error *err);

/* Refuse a role or a binding that grants what the requester does not have. Other objects pass. */
int auth_check_escalation(Auth *auth, const Request *request, const Doc *old, const Doc *object, Error *err);

/* The roles and bindings that every cluster has, aggregated ones already filled in. */
DocList auth_default_policy(void);
