/* The inside of Auth, shared by the files of this folder. */
#pragma once

#include "auth/token.h"

#define EXTRA_CREDENTIAL_ID "authentication.kubernetes.io/credential-id"

/* Apart from the first two, everything is made on first use, to keep it out of start-up. */
struct Auth {
    Store *store;
    AuthConfig config;
    X509_STORE *client_trust, *front_proxy_trust;
    GHashTable *verified; /* token -> its claims */
    GHashTable *grants;   /* namespace and subject -> GPtrArray of bindings */
    StoreWatch *binding_watches[2];
    DenialHandler *on_denial;
    void *on_denial_data;
};

/* Add the groups that a service account of this namespace is in. */
void add_service_account_groups(StrList *groups, const char *ns);

/* The rules that apply to a user in a namespace (NULL: only those for the whole cluster). Roles that are
 * bound but missing are described in `faults`. */
DocList rbac_rules_of(Auth *auth, const User *user, const char *ns, StrList *faults);
/* The role that a binding refers to; or "not found". */
int rbac_role_of(Auth *auth, const Doc *binding, const Doc **ret, Error *err);
bool rule_allows(const Doc *rule, const Access *access);
/* Does the Node authorizer allow it? */
bool node_allows(Auth *auth, const User *user, const Access *access);
/* Several messages as one, as upstream joins them. */
const char *faults_text(StrList faults);
/* As Go's %q prints a list: ["a" "b"]. */
const char *quoted_list(StrList list);
