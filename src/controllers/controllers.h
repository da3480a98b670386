/* The controllers, which do the work of kube-controller-manager. They start and stop together. */
#pragma once

#include "client/client.h"
#include "net/pki.h"

typedef struct Controllers Controllers;

/* What it points to must outlive the controllers. */
typedef struct {
    const char *ca_pem;   /* published in each namespace as kube-root-ca.crt */
    const char *pod_cidr; /* "10.244.0.0/16": each node that has no range gets a part. NULL: none does */
    Duration node_grace;  /* how long a node may be silent before it is unreachable; 0: 50 s */
    const char *const *disabled; /* names of controllers to leave out, such as "job-controller" */
    const Credential *signer;    /* the CA that signs certificate requests; NULL: none is signed */
    EVP_PKEY *token_key;         /* as in AuthConfig; NULL: no Secret gets a token */
} ControllersConfig;

/* Does not wait: work begins once the informers have had their first lists. The config is copied. */
Controllers *controllers_start(Connection *connection, const ControllersConfig *config);
/* In a fiber. Waits for the runs under way. They may be started again on the same connection. Takes NULL. */
void controllers_stop(Controllers *controllers);
