/* JSON Web Tokens; see jwt.h. A token's header is never believed: the key alone chooses the algorithm. */
#include "auth/jwt.h"

#include "doc/json.h"

#include <openssl/core_names.h>
#include <openssl/err.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ECDSA_SIG, ECDSA_SIG_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)

typedef struct {
    const char *name, *digest;
    const char *curve; /* NULL for RSA */
    int bits;
} Algorithm;

static const Algorithm *algorithm_of(const EVP_PKEY *key)
{
    static const Algorithm rsa = { "RS256", "SHA256" }, curves[] = {
        { "ES256", "SHA256", "P-256", 256 },
        { "ES384", "SHA384", "P-384", 384 },
        { "ES512", "SHA512", "P-521", 521 },
    };
    for (size_t i = 0; i < COUNT(curves); i++)
        if (EVP_PKEY_get_base_id(key) == EVP_PKEY_EC && EVP_PKEY_get_bits(key) == curves[i].bits)
            return &curves[i];
    return EVP_PKEY_get_base_id(key) == EVP_PKEY_RSA ? &rsa : NULL;
}

/* Bytes in a coordinate, and in each half of a signature. */
static int curve_width(const Algorithm *algorithm)
{
    return (algorithm->bits + 7) / 8;
}

const char *jwt_algorithm(const EVP_PKEY *key)
{
    const Algorithm *algorithm = algorithm_of(key);
    return algorithm ? algorithm->name : NULL;
}

static const char *base64url_encode(Bytes bytes)
{
    char *text = base64_encode(bytes);
    *strchrnul(text, '=') = 0;
    return g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
}

bool base64url_decode(const char *text, Bytes *ret)
{
    if (strpbrk(text, "+/=\r\n"))
        return false;
    char *padded = str_cat(text, str_copy_n("===", -strlen(text) % 4));
    return base64_decode(g_strdelimit(g_strdelimit(padded, "-", '+'), "_", '/'), ret);
}

/* The hash of the public key, as upstream names it. Working it out takes longer than a signature. */
static const char *key_id(EVP_PKEY *key)
{
    static int slot = -1;
    if (slot < 0)
        slot = EVP_PKEY_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    if (!EVP_PKEY_get_ex_data(key, slot)) {
        unsigned char *der = NULL, hash[SHA256_DIGEST_LENGTH];
        int len = i2d_PUBKEY(key, &der);
        SHA256(der, MAX(len, 0), hash);
        OPENSSL_free(der);
        const char *id = base64url_encode((Bytes){ (const char *)hash, sizeof hash });
        EVP_PKEY_set_ex_data(key, slot, (void *)g_intern_string(id));
    }
    return EVP_PKEY_get_ex_data(key, slot);
}

/* OpenSSL writes an ECDSA signature in DER, and a token has its two numbers side by side. */
static Bytes signature_from_der(const unsigned char *der, size_t len, int width)
{
    g_autoptr(ECDSA_SIG) pair = d2i_ECDSA_SIG(NULL, &der, (long)len);
    unsigned char *raw = scratch_alloc(2 * (size_t)width);
    BN_bn2binpad(ECDSA_SIG_get0_r(pair), raw, width);
    BN_bn2binpad(ECDSA_SIG_get0_s(pair), raw + width, width);
    return (Bytes){ (const char *)raw, 2 * (size_t)width };
}

static Bytes signature_to_der(Bytes signature, int width)
{
    if (signature.len != 2 * (size_t)width)
        return bytes_of("");
    const unsigned char *raw = (const unsigned char *)signature.data;
    g_autoptr(ECDSA_SIG) pair = ECDSA_SIG_new();
    ECDSA_SIG_set0(pair, BN_bin2bn(raw, width, NULL), BN_bin2bn(raw + width, width, NULL));
    unsigned char *der = scratch_alloc(i2d_ECDSA_SIG(pair, NULL)), *end = der;
    return (Bytes){ (const char *)der, i2d_ECDSA_SIG(pair, &end) };
}

int jwt_sign(EVP_PKEY *key, const Doc *claims, const char **ret, Error *err)
{
    const Algorithm *algorithm = key ? algorithm_of(key) : NULL;
    if (!algorithm)
        return error_set(err, REASON_INTERNAL, "signing tokens needs an ECDSA or RSA key");
    const Doc *header = doc_build("{alg:%s, kid:%s}", algorithm->name, key_id(key));
    const char *text = str_cat(base64url_encode(bytes_of(json_text(header))), ".",
                               base64url_encode(bytes_of(json_text(claims))));

    size_t len = EVP_PKEY_get_size(key);
    unsigned char *signature = scratch_alloc(len);
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    if (EVP_DigestSignInit_ex(context, NULL, algorithm->digest, NULL, NULL, key, NULL) != 1 ||
        EVP_DigestSign(context, signature, &len, (const unsigned char *)text, strlen(text)) != 1)
        return error_openssl(err, REASON_INTERNAL, "sign a token");
    *ret =
        str_cat(text, ".",
                base64url_encode(algorithm->curve ? signature_from_der(signature, len, curve_width(algorithm))
                                                  : (Bytes){ (const char *)signature, len }));
    return 0;
}

const Doc *jwt_verify(EVP_PKEY *key, const char *token)
{
    const Algorithm *algorithm = key ? algorithm_of(key) : NULL;
    StrList parts = str_split(token, ".");
    Bytes payload, signature;
    if (!algorithm || parts.len != 3 || !base64url_decode(parts.items[1], &payload) ||
        !base64url_decode(parts.items[2], &signature))
        return NULL;
    if (algorithm->curve)
        signature = signature_to_der(signature, curve_width(algorithm));

    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();
    bool genuine = EVP_DigestVerifyInit_ex(context, NULL, algorithm->digest, NULL, NULL, key, NULL) == 1 &&
                   EVP_DigestVerify(context, (const unsigned char *)signature.data, signature.len,
                                    (const unsigned char *)token, strrchr(token, '.') - token) == 1;
    ERR_clear_error();
    const Doc *claims;
    return genuine && json_parse(payload, &claims, NULL) == 0 ? claims : NULL;
}

/* A `width` of 0 takes as many bytes as the number needs. */
static const char *key_number(const EVP_PKEY *key, const char *name, int width)
{
    g_autoptr(BIGNUM) number = NULL;
    if (!EVP_PKEY_get_bn_param(key, name, &number))
        return NULL;
    width = MAX(width, BN_num_bytes(number));
    unsigned char *bytes = scratch_alloc(width);
    BN_bn2binpad(number, bytes, width);
    return base64url_encode((Bytes){ (const char *)bytes, width });
}

const Doc *jwt_public_key(EVP_PKEY *key)
{
    const Algorithm *algorithm = algorithm_of(key);
    if (!algorithm)
        return NULL;
    if (!algorithm->curve)
        return doc_build("{use:'sig', kty:'RSA', kid:%s, alg:%s, n:%s, e:%s}", key_id(key), algorithm->name,
                         key_number(key, OSSL_PKEY_PARAM_RSA_N, 0),
                         key_number(key, OSSL_PKEY_PARAM_RSA_E, 0));
    return doc_build("{use:'sig', kty:'EC', kid:%s, alg:%s, crv:%s, x:%s, y:%s}", key_id(key),
                     algorithm->name, algorithm->curve,
                     key_number(key, OSSL_PKEY_PARAM_EC_PUB_X, curve_width(algorithm)),
                     key_number(key, OSSL_PKEY_PARAM_EC_PUB_Y, curve_width(algorithm)));
}
