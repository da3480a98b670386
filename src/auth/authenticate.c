/* Who is asking: a front proxy's word, a client certificate, a token or nobody, in that order; and then
 * whom they ask to be taken for. */
#include "auth/internal.h"
#include "auth/jwt.h"
#include "net/url.h"

#include <openssl/err.h>

#define ANONYMOUS "system:anonymous"
#define GROUP_UNAUTHENTICATED "system:unauthenticated"
#define AUTHENTICATION_GROUP "authentication.k8s.io"
#define MAX_CLAIM_HEADERS 1000

/* What a connection's certificate came to. It is verified once, on the first request. */
typedef struct {
    Doc *user;        /* NULL if it is not one of our users' */
    bool front_proxy; /* its holder may say who the user is */
    Time expiry;
} PeerMemo;

Auth *auth_new(Store *store, const AuthConfig *config)
{
    Auth *auth = g_new0(Auth, 1);
    auth->store = store;
    if (config)
        auth->config = *config;
    return auth;
}

void auth_free(Auth *auth)
{
    if (!auth)
        return;
    for (size_t i = 0; auth->grants && i < COUNT(auth->binding_watches); i++)
        store_unwatch(auth->binding_watches[i]);
    g_clear_pointer(&auth->grants, g_hash_table_unref);
    g_clear_pointer(&auth->verified, g_hash_table_unref);
    X509_STORE_free(auth->client_trust);
    X509_STORE_free(auth->front_proxy_trust);
    g_free(auth);
}

/* ---- Certificates ---- */

bool peer_is_trusted(const HttpPeer *peer, const char *ca_pem, X509_STORE **trust)
{
    if (!*trust && (str_empty(ca_pem) || trust_store_parse(bytes_of(ca_pem), trust, NULL) < 0))
        return false;
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    bool trusted = X509_STORE_CTX_init(context, *trust, peer->certificate, peer->chain) &&
                   X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_CLIENT) &&
                   X509_verify_cert(context) == 1;
    X509_STORE_CTX_free(context);
    ERR_clear_error();
    return trusted;
}

static const Doc *certificate_extra(const X509 *certificate)
{
    unsigned char hash[SHA256_DIGEST_LENGTH];
    X509_digest(certificate, EVP_sha256(), hash, NULL);
    GString *id = g_string_append(scratch_buffer(), "X509SHA256=");
    for (size_t i = 0; i < sizeof hash; i++)
        g_string_append_printf(id, "%02x", hash[i]);
    return doc_build("{%s:[%s]}", EXTRA_CREDENTIAL_ID, id->str);
}

static const char *certificate_uid(const X509_NAME *subject)
{
    static int nid;
    if (!nid)
        nid = OBJ_create("1.3.6.1.4.1.57683.2", "kubernetesUid", "Kubernetes user's uid");
    StrList values = x509_name_values(subject, nid);
    return values.len == 1 ? values.items[0] : NULL;
}

User certificate_user(const X509 *certificate)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    StrList names = x509_name_values(subject, NID_commonName);
    return (User){ names.len ? names.items[names.len - 1] : "", certificate_uid(subject),
                   x509_name_values(subject, NID_organizationName), certificate_extra(certificate) };
}

static void peer_memo_free(void *data)
{
    doc_unref(((PeerMemo *)data)->user);
    g_free(data);
}

static const PeerMemo *peer_memo(Auth *auth, HttpPeer *peer)
{
    if (peer->memo)
        return peer->memo;
    PeerMemo *memo = peer->memo = g_new0(PeerMemo, 1);
    peer->free_memo = peer_memo_free;
    memo->expiry = certificate_expiry(peer->certificate);

    User user = certificate_user(peer->certificate);
    memo->front_proxy = str_eq(user.name, FRONT_PROXY_NAME) &&
                        peer_is_trusted(peer, auth->config.front_proxy_ca_pem, &auth->front_proxy_trust);
    if (*user.name && peer_is_trusted(peer, auth->config.client_ca_pem, &auth->client_trust))
        memo->user = doc_keep(user_to_doc(&user));
    return memo;
}

/* ---- Headers that name a user ---- */

/* Gather PREFIX-user, -uid, -group and -extra-KEY. Returns how many there are. */
static size_t user_from_headers(const HttpExchange *exchange, const char *prefix, User *ret)
{
    size_t count = 0;
    *ret = (User){ 0 };
    for (size_t i = 0; i < exchange->header_count && count <= MAX_CLAIM_HEADERS; i++) {
        const char *what = str_after(exchange->headers[i].name, prefix), *value = exchange->headers[i].value;
        if (!what)
            continue;
        count++;
        const char *key = str_after(what, "extra-");
        if (str_eq(what, "user") && !ret->name) {
            ret->name = value;
        } else if (str_eq(what, "uid") && !ret->uid) {
            ret->uid = value;
        } else if (str_eq(what, "group")) {
            str_list_add(&ret->groups, value);
        } else if (key) {
            key = str_or(url_unescape(bytes_of(key)), key);
            const Doc *values = doc_member(ret->extra, key);
            doc_append(&values, "", doc_of_str(value));
            doc_set_member(&ret->extra, "", key, values);
        }
    }
    return count;
}

static void add_standard_group(User *user)
{
    if (str_list_has(user->groups, GROUP_UNAUTHENTICATED))
        return;
    if (str_eq(user->name, ANONYMOUS))
        str_list_add(&user->groups, GROUP_UNAUTHENTICATED);
    else if (!str_list_has(user->groups, GROUP_AUTHENTICATED))
        str_list_add(&user->groups, GROUP_AUTHENTICATED);
}

static int may_impersonate(Auth *auth, const User *user, Access access, Error *err)
{
    access.verb = "impersonate";
    return auth_authorize(auth, user, &access, err);
}

static int impersonate(Auth *auth, const HttpExchange *exchange, User *user, Error *err)
{
    User target;
    size_t count = user_from_headers(exchange, "impersonate-", &target);
    if (count > MAX_CLAIM_HEADERS)
        return error_set(err, REASON_BAD_REQUEST, "more than %d impersonation headers", MAX_CLAIM_HEADERS);
    if (str_empty(target.name)) {
        if (target.groups.len || target.extra || !str_empty(target.uid))
            return error_set(err, REASON_BAD_REQUEST,
                             "requested groups, extras or a uid without impersonating a user");
        return 0;
    }

    const char *ns, *name;
    bool account = service_account_split(target.name, &ns, &name);
    Access whom = account ? (Access){ .resource = "serviceaccounts", .ns = ns, .name = name }
                          : (Access){ .resource = "users", .name = target.name };
    if (may_impersonate(auth, user, whom, err) < 0)
        return -1;
    STR_EACH (group, target.groups)
        if (may_impersonate(auth, user, (Access){ .resource = "groups", .name = group }, err) < 0)
            return -1;
    DOC_EACH_MEMBER (member, target.extra, "")
        DOC_EACH (value, member->value, "") {
            Access extra = { .group = AUTHENTICATION_GROUP,
                             .resource = "userextras",
                             .subresource = member->key->text,
                             .name = value->text };
            if (may_impersonate(auth, user, extra, err) < 0)
                return -1;
        }
    Access uid = { .group = AUTHENTICATION_GROUP, .resource = "uids", .name = target.uid };
    if (!str_empty(target.uid) && may_impersonate(auth, user, uid, err) < 0)
        return -1;

    if (account && !target.groups.len)
        add_service_account_groups(&target.groups, ns);
    add_standard_group(&target);
    *user = target;
    return 0;
}

/* ---- The request ---- */

static const char *bearer_token(const HttpExchange *exchange)
{
    const char *header = http_header(exchange, "authorization");
    if (header && g_ascii_strncasecmp(header, "bearer ", strlen("bearer ")) == 0)
        return header + strlen("bearer ");
    /* A browser cannot set headers on a WebSocket. */
    STR_EACH (protocol, http_header_items(exchange, "sec-websocket-protocol")) {
        const char *encoded = str_after(protocol, "base64url.bearer.authorization.k8s.io.");
        Bytes token;
        if (encoded)
            return base64url_decode(encoded, &token) ? token.data : encoded;
    }
    return NULL;
}

static bool user_from_certificate(Auth *auth, const HttpExchange *exchange, User *ret)
{
    const PeerMemo *memo = peer_memo(auth, exchange->peer);
    if (clock_now() > memo->expiry)
        return false;
    if (!memo->front_proxy || !user_from_headers(exchange, "x-remote-", ret) || str_empty(ret->name))
        *ret = user_from_doc(memo->user);
    if (str_empty(ret->name))
        return false;
    add_standard_group(ret);
    return true;
}

static bool identify(Auth *auth, const HttpExchange *exchange, User *ret)
{
    if (exchange->peer->certificate && user_from_certificate(auth, exchange, ret))
        return true;
    const char *token = bearer_token(exchange);
    if (!str_empty(token))
        return token_authenticate(auth, token, &(StrList){ 0 }, ret, NULL) == 0;
    /* Who shows a bad credential is refused, not taken for anonymous. */
    *ret = (User){ ANONYMOUS };
    add_standard_group(ret);
    return !exchange->peer->certificate;
}

int auth_authenticate(Auth *auth, HttpExchange *exchange, User *ret, Error *err)
{
    User user;
    if (!identify(auth, exchange, &user))
        return error_set(err, REASON_UNAUTHORIZED, "Unauthorized");
    if (impersonate(auth, exchange, &user, err) < 0)
        return -1;
    *ret = user;
    return 0;
}
