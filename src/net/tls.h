/* TLS contexts: version 1.2 and later. */
#pragma once

#include "net/pki.h"

#include <openssl/ssl.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

/* For http_server_new(). It offers HTTP/2, and asks for a client certificate, which it leaves to the
 * handler to verify. The context takes references of its own; free it with SSL_CTX_free(). */
int tls_server_new(const Credential *credential, SSL_CTX **ret, Error *err);

typedef struct {
    Bytes ca;                     /* a PEM bundle; empty: the system's */
    bool insecure;                /* accept any server, as probes do */
    const Credential *credential; /* to present, or NULL */
    Bytes chain;                  /* PEM whose certificates after the first are presented with it */
} TlsClientConfig;

int tls_client_new(const TlsClientConfig *config, SSL_CTX **ret, Error *err);
/* Make a client's context ask for HTTP/2, as gRPC servers demand. */
void tls_offer_http2(SSL_CTX *tls);
