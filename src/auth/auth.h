/* Who is asking, and whether they may. Roles, bindings and accounts are read straight from the store. */
#pragma once

#include "net/http.h"
#include "net/pki.h"
#include "object/request.h"
#include "store/store.h"

typedef struct Auth Auth;

#define DEFAULT_TOKEN_ISSUER "https://kubernetes.default.svc.cluster.local"
#define FRONT_PROXY_NAME "front-proxy-client"
#define GROUP_AUTHENTICATED "system:authenticated"
#define GROUP_MASTERS "system:masters"
#define GROUP_NODES "system:nodes"
#define NODE_USER_PREFIX "system:node:"
/* Our own nodes on other machines, which also run the network, and the table of them in kube-system. */
#define GROUP_MACHINES "coracle:machines"
#define MACHINES_CONFIG_MAP "coracle-machines"

/* What it points to must outlive the Auth. */
typedef struct AuthConfig {
    const char *client_ca_pem;  /* a bundle: who vouches for users' certificates */
    EVP_PKEY *token_key;        /* signs service-account tokens: ECDSA or RSA */
    EVP_PKEY *token_verify_key; /* another whose tokens are accepted, or NULL */
    const char *issuer;         /* also the default audience; NULL: DEFAULT_TOKEN_ISSUER */
    /* For extension API servers; without them none can be reached. A CA of its own, and a client's
     * certificate from it for FRONT_PROXY_NAME, whose holder may say who the user is. */
    const char *front_proxy_ca_pem;
    const Credential *front_proxy;
    const Credential *kubelet_client; /* presented to nodes on other machines, or NULL */
    bool allow_all;                   /* refuse no request, as the authorization mode AlwaysAllow */
} AuthConfig;

Auth *auth_new(Store *store, const AuthConfig *config);
void auth_free(Auth *auth);

/* From the certificate or the bearer token, or else anonymous; then impersonation. Fails with
 * REASON_UNAUTHORIZED or REASON_FORBIDDEN. */
int auth_authenticate(Auth *auth, HttpExchange *exchange, User *ret, Error *err);

/* Is the peer's certificate a client's, from a CA of the bundle? *trust, at first NULL, keeps that parsed. */
bool peer_is_trusted(const HttpPeer *peer, const char *ca_pem, X509_STORE **trust);
/* Whom a certificate names, trusted or not. */
User certificate_user(const X509 *certificate);
/* The node that the user is, or NULL. */
const char *user_node_name(const User *user);
/* Does the pod use this Secret, ConfigMap, claim or account? `resource` is a plural; NULL stands for any. */
bool pod_refers_to(const Doc *pod, const char *resource, const char *name);

/* What is asked for: a resource, or else a `path`. */
typedef struct {
    const char *verb;
    const char *group, *version, *resource, *subresource, *ns, *name;
    const char *path;
    const char *selected_node; /* the spec.nodeName that a list or a watch is confined to */
} Access;

/* Fails with REASON_FORBIDDEN and upstream's message. */
int auth_authorize(Auth *auth, const User *user, const Access *access, Error *err);
/* The same as a yes or no. *ret_reason, unless NULL, gets what a review says of it, perhaps "". */
bool auth_allows(Auth *auth, const User *user, const Access *access, const char **ret_reason);
/* What the user may do in a namespace, as the status of a SelfSubjectRulesReview. */
const Doc *auth_rules(Auth *auth, const User *user, const char *ns);

/* Have fn told whenever auth_authorize() refuses. It must not wait. */
typedef void DenialHandler(const User *user, const Access *access, void *data);
void auth_on_denial(Auth *auth, DenialHandler *fn, void *data);
/* "cannot list resource \"pods\" in API group \"\" at the cluster scope" */
const char *access_denial_text(const Access *access);

/* Refuse a role or a binding that grants what the requester does not have. Other objects pass. */
int auth_check_escalation(Auth *auth, const Request *request, const Doc *old, const Doc *object, Error *err);

/* The roles and bindings that every cluster has, aggregated ones already filled in. */
DocList auth_default_policy(void);
