/* Issues and checks service-account tokens. A signature is verified once and remembered; times and the
 * objects that a token depends on are checked at every use. */
#include "auth/internal.h"
#include "auth/jwt.h"
#include "object/meta.h"
#include "object/names.h"

#define LEGACY_ISSUER "kubernetes/serviceaccount"
#define LEGACY_CLAIM "kubernetes.io/serviceaccount/"
#define MAX_TOKEN_BYTES (64 * KIB)
#define MAX_VERIFIED 4096
/* For clocks that differ, and for a pod that is still shutting down. */
#define LEEWAY MINUTE

bool service_account_split(const char *user_name, const char **ret_ns, const char **ret_name)
{
    const char *rest = str_after(user_name, SERVICE_ACCOUNT_PREFIX);
    return rest && str_cut(rest, ":", ret_ns, ret_name) && name_is(name_faults_dns_label, *ret_ns) &&
           name_is(name_faults_dns_subdomain, *ret_name);
}

void add_service_account_groups(StrList *groups, const char *ns)
{
    str_list_add(groups, "system:serviceaccounts");
    str_list_add(groups, str_cat("system:serviceaccounts:", ns));
}

static const char *account_user(const Doc *account)
{
    return str_cat(SERVICE_ACCOUNT_PREFIX, meta_namespace(account), ":", meta_name(account));
}

const char *auth_issuer(const Auth *auth)
{
    return str_or(auth->config.issuer, DEFAULT_TOKEN_ISSUER);
}

/* ---- Issuing ---- */

static const Doc *reference_claim(const Doc *object)
{
    return object ? doc_build("{name:%s, uid:%p}", meta_name(object), doc_get(object, "metadata.uid")) : NULL;
}

int token_issue(Auth *auth, const TokenSpec *spec, const char **ret, Error *err)
{
    int64_t now = clock_now() / SECOND;
    const Doc *ours =
        doc_build("{namespace:%s, serviceaccount:%p, pod:%p, secret:%p, node:%p, warnafter:%p}",
                  meta_namespace(spec->account), reference_claim(spec->account), reference_claim(spec->pod),
                  reference_claim(spec->secret), reference_claim(spec->node),
                  spec->warn_after ? doc_of_int(now + spec->warn_after / SECOND) : NULL);
    const Doc *claims =
        doc_build("{aud:%p, exp:%ld, iat:%ld, nbf:%ld, iss:%s, jti:%s, sub:%s, 'kubernetes.io':%p}",
                  doc_of_strings(spec->audiences), now + spec->lifetime / SECOND, now, now, auth_issuer(auth),
                  random_uuid(), account_user(spec->account), ours);
    return jwt_sign(auth->config.token_key, claims, ret, err);
}

int token_issue_legacy(EVP_PKEY *key, const Doc *account, const char *secret_name, const char **ret,
                       Error *err)
{
    const Doc *claims =
        doc_build("{iss:%s, sub:%s, %s:%s, %s:%s, %s:%s, %s:%s}", LEGACY_ISSUER, account_user(account),
                  LEGACY_CLAIM "namespace", meta_namespace(account), LEGACY_CLAIM "secret.name", secret_name,
                  LEGACY_CLAIM "service-account.name", meta_name(account), LEGACY_CLAIM "service-account.uid",
                  meta_uid(account));
    return jwt_sign(key, claims, ret, err);
}

/* ---- Checking ---- */

#define refuse(err, ...) error_set((err), REASON_UNAUTHORIZED, __VA_ARGS__)

/* Borrowed until the next call. */
static const Doc *verified_claims(Auth *auth, const char *token)
{
    if (!auth->verified)
        auth->verified = str_table_new(doc_release);
    const Doc *claims = g_hash_table_lookup(auth->verified, token);
    if (claims || strlen(token) > MAX_TOKEN_BYTES)
        return claims;
    claims = jwt_verify(auth->config.token_key, token);
    if (!claims)
        claims = jwt_verify(auth->config.token_verify_key, token);
    if (!claims)
        return NULL;
    if (g_hash_table_size(auth->verified) >= MAX_VERIFIED)
        g_hash_table_remove_all(auth->verified);
    g_hash_table_insert(auth->verified, g_strdup(token), doc_keep(claims));
    return claims;
}

/* The object that a {name, uid} claim refers to must still be there. */
static int check_reference(Auth *auth, const Resource *resource, const char *ns, const Doc *claim,
                           const Doc **ret, Error *err)
{
    const Doc *object =
        store_get(auth->store, resource, resource->namespaced ? ns : NULL, doc_str(claim, "name"));
    if (!object ||
        (meta_deleting(object) && doc_time(object, "metadata.deletionTimestamp") < clock_now() - LEEWAY))
        return refuse(err, "service account token has been invalidated");
    if (!doc_is(claim, "uid", meta_uid(object)))
        return refuse(err, "%s UID (%s) does not match claim (%s)", str_lower(resource->kind),
                      meta_uid(object), doc_str(claim, "uid"));
    if (ret)
        *ret = object;
    return 0;
}

static void add_extra(MemberList *extra, const char *key, const char *value)
{
    if (*value)
        member_list_add(extra, key, doc_of_strings(str_list_of(STRINGS(value))));
}

static int check_bound(Auth *auth, const Doc *claims, const Doc **ret_account, const Doc **ret_extra,
                       Error *err)
{
    Time now = clock_now();
    if (now - LEEWAY > duration_seconds(doc_int(claims, "exp")))
        return refuse(err, "service account token has expired");
    if (now + LEEWAY < duration_seconds(doc_int(claims, "nbf")))
        return refuse(err, "service account token is not valid yet");

    const Doc *ours = doc_member(claims, "kubernetes.io");
    const Doc *pod = doc_get(ours, "pod"), *secret = doc_get(ours, "secret"), *node = doc_get(ours, "node");
    const char *ns = doc_str(ours, "namespace");
    if (check_reference(auth, &res_serviceaccounts, ns, doc_get(ours, "serviceaccount"), ret_account, err) <
            0 ||
        (secret && check_reference(auth, &res_secrets, ns, secret, NULL, err) < 0) ||
        (pod && check_reference(auth, &res_pods, ns, pod, NULL, err) < 0) ||
        (node && !pod && check_reference(auth, &res_nodes, ns, node, NULL, err) < 0))
        return -1;

    MemberList extra = { 0 };
    if (doc_has(claims, "jti"))
        add_extra(&extra, EXTRA_CREDENTIAL_ID, str_cat("JTI=", doc_str(claims, "jti")));
    add_extra(&extra, "authentication.kubernetes.io/node-name", doc_str(node, "name"));
    add_extra(&extra, "authentication.kubernetes.io/node-uid", doc_str(node, "uid"));
    add_extra(&extra, EXTRA_POD_NAME, doc_str(pod, "name"));
    add_extra(&extra, EXTRA_POD_UID, doc_str(pod, "uid"));
    *ret_extra = extra.len ? doc_of_members(extra) : NULL;
    return 0;
}

static int check_legacy(Auth *auth, const char *token, const Doc *claims, const Doc **ret_account, Error *err)
{
    const char *ns = doc_str(doc_member(claims, LEGACY_CLAIM "namespace"), "");
    const Doc *secret =
        store_get(auth->store, &res_secrets, ns, doc_str(doc_member(claims, LEGACY_CLAIM "secret.name"), ""));
    if (!secret || meta_deleting(secret))
        return refuse(err, "Token has been invalidated");
    if (!doc_is(secret, "data.token", base64_encode(bytes_of(token))))
        return refuse(err, "Token does not match server's copy");
    const Doc *claim = doc_build("{name:%p, uid:%p}", doc_member(claims, LEGACY_CLAIM "service-account.name"),
                                 doc_member(claims, LEGACY_CLAIM "service-account.uid"));
    if (check_reference(auth, &res_serviceaccounts, ns, claim, ret_account, err) < 0)
        return -1;
    return meta_deleting(*ret_account) ? refuse(err, "Token has been invalidated") : 0;
}

static int narrow_audiences(Auth *auth, const Doc *claims, StrList *audiences, Error *err)
{
    StrList own = { 0 }, common = { 0 };
    str_list_add(&own, auth_issuer(auth));
    StrList wanted = audiences->len ? *audiences : own;
    StrList given = doc_has(claims, "aud") ? doc_strings(claims, "aud") : own;
    if (*doc_str(claims, "aud"))
        str_list_add(&given, doc_str(claims, "aud"));
    STR_EACH (audience, wanted)
        if (str_list_has(given, audience))
            str_list_add(&common, audience);
    if (!common.len)
        return refuse(err, "token audiences %s is invalid for the target audiences %s", quoted_list(given),
                      quoted_list(wanted));
    *audiences = common;
    return 0;
}

int token_authenticate(Auth *auth, const char *token, StrList *audiences, User *ret, Error *err)
{
    const Doc *claims = doc_hold(verified_claims(auth, token)), *account = NULL, *extra = NULL;
    bool legacy = doc_is(claims, "iss", LEGACY_ISSUER);
    if (!legacy && !doc_is(claims, "iss", auth_issuer(auth)))
        return refuse(err, "invalid bearer token");
    if (narrow_audiences(auth, claims, audiences, err) < 0 ||
        (legacy ? check_legacy(auth, token, claims, &account, err)
                : check_bound(auth, claims, &account, &extra, err)) < 0)
        return refuse(err, "[invalid bearer token, %s]", err ? err->message : "");

    *ret = (User){ account_user(account), meta_uid(account), .extra = extra };
    add_service_account_groups(&ret->groups, meta_namespace(account));
    str_list_add(&ret->groups, GROUP_AUTHENTICATED);
    return 0;
}
