/* TokenRequest, TokenReview, SelfSubjectReview, and OpenID discovery of the keys that sign tokens. */
#include "apiserver/identity.h"

#include "apiserver/pipeline.h"
#include "auth/jwt.h"
#include "auth/token.h"
#include "doc/json.h"
#include "kinds/check.h"
#include "net/socket.h"

#define DEFAULT_TOKEN_SECONDS 3600
/* The lifetime that the ServiceAccount admission plugin asks for. Such a token is given a year, as upstream
 * does, for the sake of programs that read it only once. */
#define AUTOMATIC_TOKEN_SECONDS 3607

static int error_bad_token_request(Error *err, const char *name, const char *path, const Doc *body,
                                   const char *detail)
{
    return error_invalid(err, res_tokenreviews.group, "TokenRequest", name, path, FAULT_INVALID,
                         doc_get(body, path), detail);
}

static int complete_token_request(Call *call, const Doc *account, const Doc **body, Error *err)
{
    const char *name = meta_name(account);
    if (!str_in(meta_name(*body), "", name))
        return error_bad_token_request(err, name, "metadata.name", *body,
                                       "must match the service account name if specified");
    if (call_check_names(&(Call){ .request = &(Request){ .ns = call->request->ns } }, body, err) < 0)
        return -1;
    if (!str_in(meta_uid(*body), "", meta_uid(account)))
        return error_conflict(
            err, &(Resource){ res_tokenreviews.group, "v1", "TokenRequest" }, name,
            "the UID in the token request (%s) does not match the UID of the service account (%s)",
            meta_uid(*body), meta_uid(account));
    doc_overlay(body, "metadata",
                doc_build("{name:%s, uid:%s, creationTimestamp:%p}", name, meta_uid(account),
                          doc_of_time(clock_now())));
    if (!doc_len(*body, "spec.audiences"))
        doc_set(body, "spec.audiences", doc_build("[%s]", auth_issuer(call->server->auth)));

    const char *path = "spec.expirationSeconds";
    int64_t seconds = doc_int_or(*body, path, DEFAULT_TOKEN_SECONDS);
    doc_set_int(body, path, seconds);
    if (seconds < 600)
        return error_bad_token_request(err, "", path, *body,
                                       "may not specify a duration less than 10 minutes");
    if (seconds > (int64_t)1 << 32)
        return error_bad_token_request(err, "", path, *body,
                                       "may not specify a duration larger than 2^32 seconds");
    return 0;
}

static int bind_token(Store *store, const Doc *reference, TokenSpec *spec, Error *err)
{
    const char *group, *version, *kind = doc_str(reference, "kind"), *name = doc_str(reference, "name");
    api_version_split(doc_str(reference, "apiVersion"), &group, &version);
    if (*group || !str_in(kind, "Pod", "Secret", "Node"))
        return error_set(err, REASON_BAD_REQUEST, "cannot bind token to object of type %s/%s, Kind=%s", group,
                         version, kind);
    const Resource *resource = str_eq(kind, "Pod")      ? &res_pods
                               : str_eq(kind, "Secret") ? &res_secrets
                                                        : &res_nodes;
    const Doc *object =
        store_get(store, resource, resource->namespaced ? meta_namespace(spec->account) : NULL, name);
    if (!object)
        return error_not_found(err, resource, name);
    if (resource == &res_pods && !doc_is(object, "spec.serviceAccountName", meta_name(spec->account)))
        return error_set(
            err, REASON_BAD_REQUEST,
            "cannot bind token for serviceaccount %s to pod running with different serviceaccount name.",
            str_quote(meta_name(spec->account)));
    if (!str_in(doc_str(reference, "uid"), "", meta_uid(object)))
        return error_conflict(
            err, &(Resource){ "", "v1", kind }, name,
            "the UID in the bound object reference (%s) does not match the UID in record. The "
            "object might have been deleted and then recreated",
            doc_str(reference, "uid"));

    *(resource == &res_pods ? &spec->pod : resource == &res_secrets ? &spec->secret : &spec->node) = object;
    const char *node = doc_str(spec->pod, "spec.nodeName");
    if (*node && !(spec->node = store_get(store, &res_nodes, NULL, node)))
        spec->node = object_new(&res_nodes, NULL, node);
    return 0;
}

int request_token(Call *call, const Doc **ret, Error *err)
{
    Auth *auth = call->server->auth;
    const Doc *body = call->request->body;
    TokenSpec spec = { 0 };
    if (call_get(call, &spec.account, err) < 0 ||
        complete_token_request(call, spec.account, &body, err) < 0 ||
        call_admit(call, OPERATION_CREATE, &body, err) < 0)
        return -1;
    if (doc_has(body, "spec.boundObjectRef") &&
        bind_token(call->server->store, doc_get(body, "spec.boundObjectRef"), &spec, err) < 0)
        return -1;
    spec.audiences = doc_strings(body, "spec.audiences");
    spec.lifetime = duration_seconds(doc_int(body, "spec.expirationSeconds"));
    Time expiry = clock_now() + MIN(spec.lifetime, SECOND << 32);
    if (spec.pod && spec.lifetime == AUTOMATIC_TOKEN_SECONDS * SECOND && spec.audiences.len == 1 &&
        str_eq(spec.audiences.items[0], auth_issuer(auth))) {
        spec.warn_after = spec.lifetime;
        spec.lifetime = HOUR * 24 * 365;
    }
    const char *token;
    if (token_issue(auth, &spec, &token, err) < 0)
        return -1;
    doc_set(&body, "status", doc_build("{token:%s, expirationTimestamp:%p}", token, doc_of_time(expiry)));
    *ret = body;
    return 0;
}

int review_token(Call *call, const Doc **ret, Error *err)
{
    const Doc *review = call->request->body;
    if (!doc_len(review, "spec.token"))
        return error_set(err, REASON_BAD_REQUEST, "token is required for TokenReview in authentication");
    if (call_admit(call, OPERATION_CREATE, &review, err) < 0)
        return -1;
    StrList audiences = doc_strings(review, "spec.audiences");
    User user;
    g_auto(Error) refusal = { 0 };
    doc_set(
        &review, "status",
        token_authenticate(call->server->auth, doc_str(review, "spec.token"), &audiences, &user, &refusal) < 0
            ? doc_build("{user:{}, error:%s}", refusal.message)
            : doc_build("{authenticated:true, user:%p, audiences:%p}", user_to_doc(&user),
                        doc_of_strings(audiences)));
    *ret = review;
    return 0;
}

int review_self(Call *call, const Doc **ret, Error *err)
{
    if (call_admit(call, OPERATION_CREATE, &call->request->body, err) < 0)
        return -1;
    *ret = object_new(&res_selfsubjectreviews, NULL, NULL);
    doc_set(ret, "metadata.creationTimestamp", doc_of_time(clock_now()));
    doc_set(ret, "status.userInfo", user_to_doc(call->request->user));
    return 0;
}

/* ---- OpenID discovery ---- */

static DocList public_keys(const ApiServer *server)
{
    const AuthConfig *config = server->config.auth;
    const Doc *first = config->token_key ? jwt_public_key(config->token_key) : NULL;
    const Doc *second = config->token_verify_key ? jwt_public_key(config->token_verify_key) : NULL;
    return doc_items(doc_build("[%p, %p]", first, doc_equal(first, second) ? NULL : second), "");
}

static int reply_cacheable(HttpExchange *exchange, const char *content_type, const Doc *doc)
{
    http_add_header(exchange, "cache-control", "public, max-age=3600");
    http_reply(exchange, 200, content_type, bytes_of(json_text(doc)));
    return 0;
}

int serve_openid_configuration(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    StrList algorithms = { 0 };
    FOR_EACH (key, public_keys(server))
        str_list_add(&algorithms, doc_str(key, "alg"));
    const char *address =
        host_port_join(str_or(server->config.advertise_address, "127.0.0.1"), server->config.advertise_port);
    return reply_cacheable(
        exchange, "application/json",
        doc_build("{issuer:%s, jwks_uri:%s, response_types_supported:['id_token'],"
                  " subject_types_supported:['public'], id_token_signing_alg_values_supported:%p}",
                  auth_issuer(server->auth), strf("https://%s/openid/v1/jwks", address),
                  doc_of_strings(str_list_sorted(algorithms))));
}

int serve_openid_keys(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    return reply_cacheable(exchange, "application/jwk-set+json",
                           doc_build("{keys:%p}", doc_of_list(public_keys(server))));
}
