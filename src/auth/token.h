/* Service-account tokens. A bound one expires, and dies with the pod, Secret or node that it names; a legacy
 * one lives as long as the Secret that holds it. */
#pragma once

#include "auth/auth.h"

#define SERVICE_ACCOUNT_PREFIX "system:serviceaccount:"
/* Keys of a User's extra. */
#define EXTRA_POD_NAME "authentication.kubernetes.io/pod-name"
#define EXTRA_POD_UID "authentication.kubernetes.io/pod-uid"

typedef struct {
    const Doc *account;
    const Doc *pod, *secret, *node; /* each may be NULL; beside a pod, the node is only for information */
    StrList audiences;
    Duration lifetime;
    Duration warn_after; /* when its holder should have replaced it, or 0 */
} TokenSpec;

const char *auth_issuer(const Auth *auth);
int token_issue(Auth *auth, const TokenSpec *spec, const char **ret, Error *err);
int token_issue_legacy(EVP_PKEY *key, const Doc *account, const char *secret_name, const char **ret,
                       Error *err);

/* Whose is this token? It must be meant for one of *audiences (none: the server itself), which is narrowed
 * to those. Fails with REASON_UNAUTHORIZED and a message that says why, which only a TokenReview shows. */
int token_authenticate(Auth *auth, const char *token, StrList *audiences, User *ret, Error *err);

/* Is this the name of a service account's user? Then its namespace and name. */
bool service_account_split(const char *user_name, const char **ret_ns, const char **ret_name);
