/* JSON Web Tokens in compact form, signed with ECDSA (ES256, ES384, ES512) or RSA (RS256). */
#pragma once

#include "doc/doc.h"
#include "net/pki.h"

/* The key decides the algorithm, and this is its name; NULL if it is of no use. */
const char *jwt_algorithm(const EVP_PKEY *key);

int jwt_sign(EVP_PKEY *key, const Doc *claims, const char **ret, Error *err);
/* The claims, in scratch memory, if `key` signed the token; otherwise NULL. Times are not looked at. */
const Doc *jwt_verify(EVP_PKEY *key, const char *token);
/* The public key as a JSON Web Key. */
const Doc *jwt_public_key(EVP_PKEY *key);

/* The URL-safe alphabet without padding. The result is followed by a NUL. */
bool base64url_decode(const char *text, Bytes *ret);
