/* A cluster's keys and certificates. */
#pragma once

#include "net/pki.h"

/* Zeroed, it is empty. It lasts as long as the server. */
typedef struct {
    Credential ca, server, front_proxy;
    EVP_PKEY *token_key;
    char *ca_pem, *front_proxy_ca_pem;
    char *admin_certificate_pem, *admin_key_pem;
} Keys;

/* Read the keys at `path`, first making them if there is no such file. The server's certificate is also for
 * `address`, unless that is empty. Blocks; may run on any thread. */
int keys_load(const char *path, const char *address, Keys *ret, Error *err);
