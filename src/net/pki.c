/* Makes and reads keys and certificates; see pki.h. */
#include "net/pki.h"

#include "net/socket.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

/* A certificate is valid from a little before it is made, for peers whose clocks lag. */
#define BACKDATE (5 * MINUTE)
#define DEFAULT_LIFETIME (HOUR * 24 * 3650)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_EXTENSION, X509_EXTENSION_free)

/* Kubernetes' names for usages, and OpenSSL's. */
static const struct {
    const char *name;
    int extension;
    const char *value;
} usage_table[] = {
    { "signing", NID_key_usage, "digitalSignature" },
    { "digital signature", NID_key_usage, "digitalSignature" },
    { "content commitment", NID_key_usage, "nonRepudiation" },
    { "key encipherment", NID_key_usage, "keyEncipherment" },
    { "key agreement", NID_key_usage, "keyAgreement" },
    { "data encipherment", NID_key_usage, "dataEncipherment" },
    { "cert sign", NID_key_usage, "keyCertSign" },
    { "crl sign", NID_key_usage, "cRLSign" },
    { "server auth", NID_ext_key_usage, "serverAuth" },
    { "client auth", NID_ext_key_usage, "clientAuth" },
};

int error_openssl(Error *err, Reason reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = strfv(format, args);
    va_end(args);
    const char *cause = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return cause ? error_set(err, reason, "%s: %s", message, cause) : error_set(err, reason, "%s", message);
}

void credential_clear(Credential *credential)
{
    X509_free(credential->certificate);
    EVP_PKEY_free(credential->key);
    *credential = (Credential){ 0 };
}

/* ---- Making ---- */

EVP_PKEY *key_generate(void)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    if (!key)
        g_error("OpenSSL cannot make a P-256 key");
    return key;
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    g_autoptr(X509_EXTENSION) extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    return extension && X509_add_ext(certificate, extension, -1);
}

static bool add_usages(X509 *certificate, StrList usages, int nid)
{
    StrList values = { 0 };
    for (size_t i = 0; i < COUNT(usage_table); i++)
        if (usage_table[i].extension == nid && str_list_has(usages, usage_table[i].name))
            str_list_add(&values, usage_table[i].value);
    return !values.len ||
           add_extension(certificate, NULL, nid,
                         str_cat(nid == NID_key_usage ? "critical," : "", str_join(values, ",")));
}

static bool add_names(X509 *certificate, GENERAL_NAMES *names)
{
    return sk_GENERAL_NAME_num(names) <= 0 ||
           X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
}

static bool add_hosts(X509 *certificate, StrList hosts)
{
    g_autoptr(GENERAL_NAMES) names = GENERAL_NAMES_new();
    STR_EACH (host, hosts) {
        GENERAL_NAME *name =
            a2i_GENERAL_NAME(NULL, NULL, NULL, is_ip_address(host) ? GEN_IPADD : GEN_DNS, host, 0);
        if (!name || !sk_GENERAL_NAME_push(names, name))
            return false;
    }
    return add_names(certificate, names);
}

static bool add_subject(X509 *certificate, int nid, const char *value)
{
    /* With an explicit string type OpenSSL does not cap the length, and users' names can be long. */
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, V_ASN1_UTF8STRING,
                                      (const unsigned char *)value, -1, -1, 0);
}

/* X509_set_pubkey() encodes the key and decodes it again, which takes longer than all the rest of making a
 * certificate. Our keys are all of one form, so write the point directly. */
static bool set_public_point(X509 *certificate, EVP_PKEY *key)
{
    unsigned char *point = NULL;
    size_t len = EVP_PKEY_get1_encoded_public_key(key, &point);
    return len &&
           X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate), OBJ_nid2obj(NID_X9_62_id_ecPublicKey),
                                  V_ASN1_OBJECT, OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)len);
}

/* Finish a certificate that has its subject and key. */
static bool certify(X509 *certificate, const Credential *issuer, bool ca, StrList usages, Duration lifetime)
{
    Time now = clock_now(), expiry = now + MIN(lifetime, DEFAULT_LIFETIME);
    if (issuer->certificate != certificate)
        expiry = MIN(expiry, certificate_expiry(issuer->certificate));
    g_autoptr(BIGNUM) serial = BN_new();
    return X509_set_version(certificate, X509_VERSION_3) &&
           BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
           ASN1_TIME_set(X509_getm_notBefore(certificate), (now - BACKDATE) / SECOND) &&
           ASN1_TIME_set(X509_getm_notAfter(certificate), expiry / SECOND) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           add_usages(certificate, usages, NID_key_usage) &&
           add_usages(certificate, usages, NID_ext_key_usage) &&
           add_extension(certificate, NULL, NID_basic_constraints,
                         ca ? "critical,CA:TRUE" : "critical,CA:FALSE") &&
           add_extension(certificate, NULL, NID_subject_key_identifier, "hash") &&
           (issuer->certificate == certificate ||
            add_extension(certificate, issuer->certificate, NID_authority_key_identifier, "keyid,issuer")) &&
           X509_sign(certificate, issuer->key, EVP_sha256());
}

int credential_issue(const Credential *issuer, const CertificateSpec *spec, Credential *ret, Error *err)
{
    char curve[32];
    if (spec->key && (!EVP_PKEY_get_group_name(spec->key, curve, sizeof curve, NULL) ||
                      !str_eq(curve, SN_X9_62_prime256v1)))
        return error_openssl(err, REASON_BAD_REQUEST, "the key is not on the curve P-256");
    g_auto(Credential) made = { X509_new(),
                                spec->key && EVP_PKEY_up_ref(spec->key) ? spec->key : key_generate() };
    StrList usages = { 0 };
    str_list_add(&usages, "digital signature");
    if (spec->ca)
        str_list_add(&usages, "cert sign");
    if (spec->server)
        str_list_add(&usages, "server auth");
    if (spec->client)
        str_list_add(&usages, "client auth");

    g_autoptr(X509) draft = TAKE(made.certificate);
    bool ok = set_public_point(draft, made.key) && add_hosts(draft, spec->hosts);
    STR_EACH (organization, spec->organizations)
        ok = ok && add_subject(draft, NID_organizationName, organization);
    ok = ok && add_subject(draft, NID_commonName, spec->common_name) &&
         certify(draft, issuer ? issuer : &(Credential){ draft, made.key }, spec->ca, usages,
                 spec->lifetime ? spec->lifetime : DEFAULT_LIFETIME);
    /* The copy is parsed, so unlike the draft it knows its public key. */
    if (!ok || !(made.certificate = X509_dup(draft)))
        return error_openssl(err, REASON_INTERNAL, "make a certificate for %s", spec->common_name);
    *ret = (Credential){ TAKE(made.certificate), TAKE(made.key) };
    return 0;
}

GENERAL_NAMES *csr_alternative_names(X509_REQ *csr)
{
    STACK_OF(X509_EXTENSION) *extensions = X509_REQ_get_extensions(csr);
    GENERAL_NAMES *names = X509V3_get_d2i(extensions, NID_subject_alt_name, NULL, NULL);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    return names;
}

int csr_sign(const Credential *issuer, X509_REQ *csr, StrList usages, Duration lifetime, X509 **ret,
             Error *err)
{
    g_autoptr(X509) certificate = X509_new();
    g_autoptr(GENERAL_NAMES) names = csr_alternative_names(csr);
    if (!X509_set_subject_name(certificate, X509_REQ_get_subject_name(csr)) ||
        !X509_set_pubkey(certificate, X509_REQ_get0_pubkey(csr)) || !add_names(certificate, names) ||
        !certify(certificate, issuer, false, usages, lifetime))
        return error_openssl(err, REASON_INTERNAL, "sign the certificate");
    *ret = TAKE(certificate);
    return 0;
}

/* ---- PEM ---- */

static const char *bio_text(BIO *bio)
{
    char *data;
    long len = BIO_get_mem_data(bio, &data);
    return len > 0 ? str_copy_n(data, len) : "";
}

const char *certificate_pem(const X509 *certificate)
{
    g_autoptr(BIO) bio = BIO_new(BIO_s_mem());
    PEM_write_bio_X509(bio, certificate);
    return bio_text(bio);
}

const char *key_pem(const EVP_PKEY *key)
{
    g_autoptr(BIO) bio = BIO_new(BIO_s_mem());
    PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL);
    return bio_text(bio);
}

static BIO *bio_of(Bytes pem)
{
    return BIO_new_mem_buf(pem.len ? pem.data : "", (int)MIN(pem.len, INT_MAX));
}

/* Without this, OpenSSL would ask on the terminal. */
static int no_password(char *buffer, int size, int writing, void *data)
{
    return -1;
}

static int not_found(Error *err, const char *what)
{
    ERR_clear_error();
    return error_set(err, REASON_BAD_REQUEST, "no valid %s in PEM form", what);
}

int certificate_parse(Bytes pem, X509 **ret, Error *err)
{
    g_autoptr(BIO) bio = bio_of(pem);
    X509 *certificate = PEM_read_bio_X509(bio, NULL, no_password, NULL);
    if (!certificate)
        return not_found(err, "certificate");
    *ret = certificate;
    return 0;
}

int key_parse(Bytes pem, EVP_PKEY **ret, Error *err)
{
    g_autoptr(BIO) bio = bio_of(pem);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(bio, NULL, no_password, NULL);
    if (!key)
        return not_found(err, "unencrypted private key");
    *ret = key;
    return 0;
}

int public_key_parse(Bytes pem, EVP_PKEY **ret, Error *err)
{
    g_autoptr(BIO) bio = bio_of(pem);
    g_autoptr(X509) certificate = NULL;
    EVP_PKEY *key = PEM_read_bio_PUBKEY(bio, NULL, no_password, NULL);
    if (!key && certificate_parse(pem, &certificate, NULL) == 0)
        key = X509_get_pubkey(certificate);
    if (!key && key_parse(pem, &key, NULL) < 0)
        return not_found(err, "key");
    ERR_clear_error();
    *ret = key;
    return 0;
}

int credential_parse(Bytes certificate_text, Bytes key_text, Credential *ret, Error *err)
{
    g_auto(Credential) read = { 0 };
    if (certificate_parse(certificate_text, &read.certificate, err) < 0 ||
        key_parse(key_text, &read.key, err) < 0)
        return -1;
    if (!X509_check_private_key(read.certificate, read.key))
        return error_openssl(err, REASON_BAD_REQUEST, "the private key is not the certificate's");
    *ret = (Credential){ TAKE(read.certificate), TAKE(read.key) };
    return 0;
}

int csr_parse(Bytes pem, X509_REQ **ret, Error *err)
{
    g_autoptr(BIO) bio = bio_of(pem);
    g_autoptr(X509_REQ) csr = PEM_read_bio_X509_REQ(bio, NULL, no_password, NULL);
    if (!csr)
        return not_found(err, "certificate request");
    if (X509_REQ_verify(csr, X509_REQ_get0_pubkey(csr)) != 1)
        return error_openssl(err, REASON_BAD_REQUEST, "the request's signature is wrong");
    *ret = TAKE(csr);
    return 0;
}

static void certificates_free(void *certificates)
{
    sk_X509_pop_free(certificates, X509_free);
}

STACK_OF(X509) * certificates_parse(Bytes pem)
{
    g_autoptr(BIO) bio = bio_of(pem);
    STACK_OF(X509) *certificates = scratch_defer(certificates_free, sk_X509_new_null());
    for (X509 *next; (next = PEM_read_bio_X509(bio, NULL, no_password, NULL));)
        sk_X509_push(certificates, next);
    ERR_clear_error();
    return certificates;
}

/* Whether `ca` vouches for `leaf` outright: it is valid now, and no limit of its own is left to check. */
static bool vouches_for(X509 *ca, X509 *leaf)
{
    return X509_check_ca(ca) == 1 && X509_get_ext_by_NID(ca, NID_name_constraints, -1) < 0 &&
           !(X509_get_extension_flags(ca) & EXFLAG_CRITICAL) &&
           !(X509_get_extended_key_usage(leaf) & ~X509_get_extended_key_usage(ca)) &&
           X509_cmp_current_time(X509_get0_notBefore(ca)) < 0 &&
           X509_cmp_current_time(X509_get0_notAfter(ca)) > 0 && X509_verify(leaf, X509_get0_pubkey(ca)) == 1;
}

/* Operators often give their CA and their server one name, and Go then writes no authority key identifier.
 * OpenSSL takes such a certificate for a self-signed one, and looks no further; Go tries the signature.
 * When this returns 1, OpenSSL goes on to check the certificate's names, dates and purpose. */
static int accept_namesake(int ok, X509_STORE_CTX *context)
{
    if (ok || X509_STORE_CTX_get_error(context) != X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT)
        return ok;
    X509 *leaf = X509_STORE_CTX_get0_cert(context);
    STACK_OF(X509) *namesakes = X509_STORE_CTX_get1_certs(context, X509_get_issuer_name(leaf));
    ERR_set_mark();
    for (int i = 0; !ok && i < sk_X509_num(namesakes); i++)
        ok = vouches_for(sk_X509_value(namesakes, i), leaf);
    ERR_pop_to_mark();
    certificates_free(namesakes);
    if (ok)
        X509_STORE_CTX_set_error(context, X509_V_OK);
    return ok;
}

int trust_store_parse(Bytes pem, X509_STORE **ret, Error *err)
{
    STACK_OF(X509) *certificates = certificates_parse(pem);
    if (sk_X509_num(certificates) <= 0)
        return not_found(err, "certificate");
    X509_STORE *store = X509_STORE_new();
    /* As in Go, whatever is in the bundle is trusted, be it a root or not. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_set_verify_cb(store, accept_namesake);
    for (int i = 0; i < sk_X509_num(certificates); i++)
        X509_STORE_add_cert(store, sk_X509_value(certificates, i));
    *ret = store;
    return 0;
}

/* ---- Reading ---- */

StrList x509_name_values(const X509_NAME *name, int nid)
{
    StrList values = { 0 };
    for (int i = -1; (i = X509_NAME_get_index_by_NID(name, nid, i)) >= 0;) {
        unsigned char *text = NULL;
        int len = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, i)));
        /* Cut at a NUL, the value would pass for another. */
        if (len >= 0 && !memchr(text, 0, len))
            str_list_add(&values, str_copy_n((const char *)text, len));
        OPENSSL_free(text);
    }
    return values;
}

Time certificate_expiry(const X509 *certificate)
{
    struct tm date;
    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &date) ? duration_seconds(timegm(&date)) : 0;
}
