/* What must stay the same is kept in one file: the two authorities, the key that signs tokens,
 * and the administrator's credential. The server's own certificates are issued at each start, which costs no
 * more than reading them would, and keeps them current. */
#include "cluster/keys.h"

#include "auth/auth.h"
#include "base/fs.h"
#include "doc/json.h"
#include "network/network.h"

#define LIFETIME (HOUR * 24 * 365 * 10)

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

/* Sign the same certificate again, with a later end. Whatever trusted it trusts the new one. */
static int extend(X509 *certificate, EVP_PKEY *issuer_key, Error *err)
{
    if (!ASN1_TIME_set(X509_getm_notAfter(certificate), (clock_now() + LIFETIME) / SECOND) ||
        !X509_sign(certificate, issuer_key, EVP_sha256()))
        return error_openssl(err, REASON_INTERNAL, "renew a certificate");
    return 0;
}

/* Past half their life, so that a server which starts now can run for years. The keys stay, so tokens and
 * the kubeconfigs that are about stay good. */
static int renew_lasting(const char *path, Keys *keys, Credential *proxy_ca, const Doc **lasting, Error *err)
{
    if (certificate_expiry(keys->ca.certificate) - clock_now() > LIFETIME / 2)
        return 0;
    g_autoptr(X509) admin = NULL;
    if (certificate_parse(doc_bytes(*lasting, "admin.certificate"), &admin, err) < 0 ||
        extend(admin, keys->ca.key, err) < 0 || extend(keys->ca.certificate, keys->ca.key, err) < 0 ||
        extend(proxy_ca->certificate, proxy_ca->key, err) < 0)
        return error_wrap(err, "%s", path);
    doc_set_str(lasting, "admin.certificate", certificate_pem(admin));
    doc_set_str(lasting, "ca.certificate", certificate_pem(keys->ca.certificate));
    doc_set_str(lasting, "frontProxyCA.certificate", certificate_pem(proxy_ca->certificate));
    log_info("renewed the cluster's certificates");
    return file_replace(AT_FDCWD, path, bytes_of(json_text(*lasting)), 0600, true, err);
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
    return renew_lasting(path, keys, proxy_ca, ret, err);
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
