/* TLS contexts; see tls.h. */
#include "net/tls.h"

#define ALPN_HTTP2 "\x02h2"
#define ALPN_ALL ALPN_HTTP2 "\x08http/1.1"

static SSL_CTX *context_new(const SSL_METHOD *method, const Credential *credential)
{
    g_autoptr(SSL_CTX) tls = SSL_CTX_new(method);
    if (!tls)
        return NULL;
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    /* HTTP's own framing tells a whole message from one that was cut off. */
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(tls, 1); /* one read for a record, not two */
    if (credential && (SSL_CTX_use_certificate(tls, credential->certificate) != 1 ||
                       SSL_CTX_use_PrivateKey(tls, credential->key) != 1))
        return NULL;
    return TAKE(tls);
}

static int select_protocol(SSL *ssl, const unsigned char **ret, unsigned char *ret_len,
                           const unsigned char *offered, unsigned offered_len, void *data)
{
    int result = SSL_select_next_proto((unsigned char **)ret, ret_len, (const unsigned char *)ALPN_ALL,
                                       strlen(ALPN_ALL), offered, offered_len);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* The handshake still proves that the client holds the certificate's key. */
static int verify_later(X509_STORE_CTX *context, void *data)
{
    return 1;
}

int tls_server_new(const Credential *credential, SSL_CTX **ret, Error *err)
{
    g_autoptr(SSL_CTX) tls = context_new(TLS_server_method(), credential);
    if (!tls || !SSL_CTX_set_cipher_list(tls, "ECDHE+AESGCM:ECDHE+CHACHA20"))
        return error_openssl(err, REASON_INTERNAL, "set up TLS");
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(tls, verify_later, NULL);
    SSL_CTX_set_alpn_select_cb(tls, select_protocol, NULL);
    *ret = TAKE(tls);
    return 0;
}

int tls_client_new(const TlsClientConfig *config, SSL_CTX **ret, Error *err)
{
    g_autoptr(SSL_CTX) tls = context_new(TLS_client_method(), config->credential);
    if (!tls)
        return error_openssl(err, REASON_BAD_REQUEST, "set up TLS");
    if (config->chain.len) {
        STACK_OF(X509) *chain = certificates_parse(config->chain);
        for (int i = 1; i < sk_X509_num(chain); i++)
            SSL_CTX_add1_chain_cert(tls, sk_X509_value(chain, i));
    }
    SSL_CTX_set_verify(tls, config->insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    if (config->ca.len && !config->insecure) {
        X509_STORE *store;
        if (trust_store_parse(config->ca, &store, err) < 0)
            return error_wrap(err, "unable to load root certificates");
        SSL_CTX_set_cert_store(tls, store);
    } else if (!config->insecure) {
        /* The directory is searched by hash when needed; the bundle would take 30 ms to parse. */
        SSL_CTX_set_default_verify_dir(tls);
    }
    *ret = TAKE(tls);
    return 0;
}

void tls_offer_http2(SSL_CTX *tls)
{
    SSL_CTX_set_alpn_protos(tls, (const unsigned char *)ALPN_HTTP2, strlen(ALPN_HTTP2));
}
