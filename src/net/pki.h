/* Keys and certificates. Ours are ECDSA P-256; those that we are given may be of any kind. OpenSSL 3 takes
 * about as long to parse a key as to make one, so pass these objects around rather than their PEM. */
#pragma once

#include "base/base.h"

#include <openssl/x509v3.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_REQ, X509_REQ_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_STORE, X509_STORE_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GENERAL_NAMES, GENERAL_NAMES_free)

/* A certificate and its private key. Zeroed, it is empty. */
typedef struct {
    X509 *certificate;
    EVP_PKEY *key;
} Credential;

void credential_clear(Credential *credential);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Credential, credential_clear)

typedef struct {
    const char *common_name; /* the user, in a client's certificate */
    StrList organizations;   /* and the groups */
    StrList hosts;           /* DNS names and IP addresses, for a server's */
    bool ca, server, client; /* what it is for */
    Duration lifetime;       /* 0: ten years */
    EVP_PKEY *key;           /* a P-256 key to certify, of which the public half is enough; NULL: a new one */
} CertificateSpec;

EVP_PKEY *key_generate(void);
/* Make a key and its certificate, signed by `issuer` or, if that is NULL, by itself. */
int credential_issue(const Credential *issuer, const CertificateSpec *spec, Credential *ret, Error *err);
/* Read a certificate and its key; both may be in one text. */
int credential_parse(Bytes certificate_pem, Bytes key_pem, Credential *ret, Error *err);

/* PEM, in scratch memory. */
const char *certificate_pem(const X509 *certificate);
const char *key_pem(const EVP_PKEY *key);

/* These read the first fitting PEM block, and fail with REASON_BAD_REQUEST. The caller frees *ret. */
int certificate_parse(Bytes pem, X509 **ret, Error *err);
int key_parse(Bytes pem, EVP_PKEY **ret, Error *err);
/* Also takes the public half of a private key or of a certificate. */
int public_key_parse(Bytes pem, EVP_PKEY **ret, Error *err);
/* Also checks the request's signature. */
int csr_parse(Bytes pem, X509_REQ **ret, Error *err);
/* Every certificate of a bundle, freed with the scratch scope. */
STACK_OF(X509) * certificates_parse(Bytes pem);
/* The same as trust anchors. */
int trust_store_parse(Bytes pem, X509_STORE **ret, Error *err);

/* Certify the subject, key and alternative names of a request. `usages` are as a
 * CertificateSigningRequest names them: "digital signature", "client auth". */
int csr_sign(const Credential *issuer, X509_REQ *csr, StrList usages, Duration lifetime, X509 **ret,
             Error *err);

/* The alternative names that a request asks for, or NULL. The caller frees them. */
GENERAL_NAMES *csr_alternative_names(X509_REQ *csr);
/* The values of one attribute of a name, such as NID_commonName. */
StrList x509_name_values(const X509_NAME *name, int nid);
Time certificate_expiry(const X509 *certificate);

/* "MESSAGE: OpenSSL's reason", emptying OpenSSL's queue of errors. Returns -1. */
int error_openssl(Error *err, Reason reason, const char *format, ...) PRINTF(3, 4);
