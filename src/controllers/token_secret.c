/* Legacy service-account tokens. A Secret of their type that names an account gets a token, the CA and its
 * namespace; it is deleted when the account is, or if there is none. */
#include "auth/token.h"
#include "controllers/controller.h"

#define TOKEN_TYPE "kubernetes.io/service-account-token"
#define ACCOUNT_NAME "kubernetes.io/service-account.name"
#define ACCOUNT_UID "kubernetes.io/service-account.uid"

static StrList index_by_account(const Doc *secret)
{
    StrList keys = { 0 };
    if (doc_is(secret, "type", TOKEN_TYPE))
        str_list_add(&keys,
                     key_of(meta_namespace(secret), str_or(meta_annotation(secret, ACCOUNT_NAME), "")));
    return keys;
}

static void set_data(const Doc **secret, const char *key, const char *text)
{
    doc_set_member(secret, "data", key, doc_of_str(base64_encode(bytes_of(text))));
}

static int token_reconcile(Reconcile *rc, const Doc *old, Error *err)
{
    const ControllersConfig *config = ((Controller *)rc->data)->config;
    const char *ns = meta_namespace(old), *name = meta_annotation(old, ACCOUNT_NAME);
    if (!doc_is(old, "type", TOKEN_TYPE) || str_empty(name) || meta_deleting(old) || !config->token_key)
        return 0;
    /* From the server: a stale cache must not cost a Secret. */
    const Doc *account = NULL;
    if (client_get(rc->client, &res_serviceaccounts, ns, name, &account, err) < 0 &&
        error_ignore(err, REASON_NOT_FOUND) < 0)
        return -1;
    if (!account || !str_in(meta_annotation(old, ACCOUNT_UID), "", meta_uid(account)))
        return client_delete(rc->client, &res_secrets, old, NULL, err);

    const Doc *secret = old;
    if (!doc_len(secret, "data.token")) {
        const char *token;
        if (token_issue_legacy(config->token_key, account, meta_name(secret), &token, err) < 0)
            return -1;
        set_data(&secret, "token", token);
    }
    if (!doc_len(secret, "data.namespace"))
        set_data(&secret, "namespace", ns);
    if (config->ca_pem)
        set_data(&secret, "ca.crt", config->ca_pem);
    meta_set_annotation(&secret, ACCOUNT_UID, meta_uid(account));
    return update_if_changed(rc, &res_secrets, old, secret, err);
}

static void secret_changed(Controller *c, const Doc *old, const Doc *secret)
{
    if (doc_is(secret, "type", TOKEN_TYPE))
        controller_add(c, secret);
}

static void account_changed(Controller *c, const Doc *old, const Doc *account)
{
    if (old && !doc_same(old, account, "metadata.uid"))
        FOR_EACH (secret,
                  informer_lookup(informer_for(&c->client, &res_secrets), index_by_account, meta_key(old)))
            controller_add(c, secret);
}

const ControllerType controller_token_secret = {
    .name = "serviceaccount-token-controller",
    .resource = &res_secrets,
    .changed = secret_changed,
    .watches = WATCHES({ &res_serviceaccounts, account_changed }),
    .reconcile = token_reconcile,
};
