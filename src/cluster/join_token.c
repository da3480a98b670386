/* See join_token.h. */
#include "cluster/join_token.h"

#define VERSION "coracle1"
#define HASH_DIGITS 64

const char *join_token_pin(Bytes ca_pem)
{
    return scratch_defer(
        g_free, g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)ca_pem.data, ca_pem.len));
}

static const char *token_text(const Keys *keys, bool server, Time expiry)
{
    const char *secret = key_pem(keys->ca.key);
    const char *claims = strf(VERSION ".%s.%s.%" PRId64, join_token_pin(bytes_of(keys->ca_pem)),
                              server ? "server" : "node", expiry / SECOND);
    g_autofree char *proof =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)secret, strlen(secret), claims, -1);
    return str_cat(claims, ".", proof);
}

const char *join_token_make(const Keys *keys, bool server, Duration lifetime)
{
    return token_text(keys, server, clock_now() + lifetime);
}

static bool is_hash(const char *text)
{
    return strspn(text, "0123456789abcdef") == HASH_DIGITS && !text[HASH_DIGITS];
}

int join_token_parse(const char *text, JoinToken *ret, Error *err)
{
    StrList parts = str_split(text, ".");
    int64_t seconds;
    if (parts.len != 5 || !str_eq(parts.items[0], VERSION) || !is_hash(parts.items[1]) ||
        !str_in(parts.items[2], "node", "server") || !str_to_int(parts.items[3], &seconds) || seconds < 0 ||
        !is_hash(parts.items[4]))
        return error_set(err, REASON_BAD_REQUEST, "this is not a whole token from `coracle token`");
    *ret = (JoinToken){ parts.items[1], str_eq(parts.items[2], "server"), duration_seconds(seconds) };
    return 0;
}

int join_token_verify(const Keys *keys, const char *text, JoinToken *ret, Error *err)
{
    JoinToken token;
    const char *genuine =
        join_token_parse(text, &token, NULL) < 0 ? NULL : token_text(keys, token.server, token.expiry);
    if (!genuine || strlen(genuine) != strlen(text) || CRYPTO_memcmp(genuine, text, strlen(text)) != 0)
        return error_set(err, REASON_UNAUTHORIZED, "this cluster did not make that token");
    if (clock_now() > token.expiry)
        return error_set(err, REASON_UNAUTHORIZED,
                         "the token expired at %s; make another with `coracle token`",
                         time_format(token.expiry, 0));
    *ret = token;
    return 0;
}
