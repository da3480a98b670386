/* What must stay the same is kept in one file, written once: the two authorities, the key that signs tokens,
 * and the administrator's credential. The server's own certificates are issued at each start, which costs no
 * more than reading them would, and keeps them current. */
#include "cluster/keys.h"

#include "auth/auth.h"
#include "base/fs.h"
#include "doc/json.h"
#include "network/network.h"

static const Doc *credential_to_doc(const Credential *credential)
{
    return doc_build("{certificate:%s, key:%s}", certificate_pem(credential->certificate),
                     key_pem(credential->key));
}

static int credential_from_doc(const Doc *doc, Credential *ret, Error *err)
{
    return credential_parse(doc_bytes(doc, "certificate"), doc_bytes(doc, "key"), ret, err);
}

static int make_lasting(const char *path, Keys *keys, Credential *proxy_ca, const Doc **ret, Error *err)
{
    g_auto(Credential) admin = { 0 };
    CertificateSpec admin_spec = { "kubernetes-admin", str_list_of(STRINGS("system:masters")),
                                   .client = true };
    if (credential_issue(NULL, &(CertificateSpec){ "kubernetes", .ca = true }, &keys->ca, err) < 0 ||
        credential_issue(NULL, &(CertificateSpec){ "front-proxy-ca", .ca = true }, proxy_ca, err) < 0 ||
        credential_issue(&keys->ca, &admin_spec, &admin, err) < 0)
        return -1;
    keys->token_key = key_generate();
    *ret = doc_build("{ca:%p, frontProxyCA:%p, admin:%p, tokenKey:%s}", credential_to_doc(&keys->ca),
                     credential_to_doc(proxy_ca), credential_to_doc(&admin), key_pem(keys->token_key));
    return file_replace(AT_FDCWD, path, bytes_of(json_text(*ret)), 0600, true, err);
}

static int read_lasting(const char *path, Keys *keys, Credential *proxy_ca, const Doc **ret, Error *err)
{
    Bytes text;
    if (file_read(AT_FDCWD, path, MIB, &text, err) < 0)
        return -1;
    if (json_parse(text, ret, err) < 0 || credential_from_doc(doc_get(*ret, "ca"), &keys->ca, err) < 0 ||
        credential_from_doc(doc_get(*ret, "frontProxyCA"), proxy_ca, err) < 0 ||
        key_parse(doc_bytes(*ret, "tokenKey"), &keys->token_key, err) < 0)
        return error_set(err, REASON_INTERNAL, "%s is damaged: %s", path, err->message);
    return 0;
}

int keys_load(const char *path, const char *address, Keys *ret, Error *err)
{
    g_auto(Credential) proxy_ca = { 0 };
    const Doc *lasting = NULL;
    if ((file_exists(AT_FDCWD, path) ? read_lasting : make_lasting)(path, ret, &proxy_ca, &lasting, err) < 0)
        return -1;
    ret->ca_pem = g_strdup(doc_str(lasting, "ca.certificate"));
    ret->front_proxy_ca_pem = g_strdup(doc_str(lasting, "frontProxyCA.certificate"));
    ret->admin_certificate_pem = g_strdup(doc_str(lasting, "admin.certificate"));
    ret->admin_key_pem = g_strdup(doc_str(lasting, "admin.key"));

    CertificateSpec server = {
        .common_name = "kube-apiserver",
        .hosts = str_list_of(STRINGS("kubernetes", "kubernetes.default", "kubernetes.default.svc",
                                     "kubernetes.default.svc." CLUSTER_DOMAIN, "localhost", "127.0.0.1",
                                     API_SERVICE_ADDRESS, SERVER_ADDRESS, str_or(address, NULL))),
        .server = true,
    };
    if (credential_issue(&ret->ca, &server, &ret->server, err) < 0)
        return -1;
    return credential_issue(&proxy_ca, &(CertificateSpec){ FRONT_PROXY_NAME, .client = true },
                            &ret->front_proxy, err);
}
