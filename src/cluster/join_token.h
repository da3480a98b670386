/* What lets a machine join: "coracle1.PIN.ROLE.EXPIRY.PROOF". The pin is the SHA-256 of the cluster's CA, so
 * the machine can tell the server from an impostor before it shows the rest. The proof is an HMAC under the
 * CA's key, so every server can check a token and none stores it. */
#pragma once

#include "cluster/keys.h"

typedef struct {
    const char *pin;
    bool server; /* its holder may also become a server, and so gets the cluster's keys */
    Time expiry;
} JoinToken;

const char *join_token_pin(Bytes ca_pem);
const char *join_token_make(const Keys *keys, bool server, Duration lifetime);
/* Reads only its form. Fails with REASON_BAD_REQUEST. */
int join_token_parse(const char *text, JoinToken *ret, Error *err);
/* Fails with REASON_UNAUTHORIZED unless we made it and it has not expired. */
int join_token_verify(const Keys *keys, const char *text, JoinToken *ret, Error *err);
