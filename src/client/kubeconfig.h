/* Finds and reads a kubeconfig as kubectl does. Results are in scratch memory. */
#pragma once

#include "doc/doc.h"

/* One context, with the files that it names already read. A string that is not set is "". */
typedef struct {
    const char *context, *ns;
    const char *server, *server_name;
    Bytes ca;
    bool insecure;
    Bytes certificate, key;
    const char *token;
    const char *token_file; /* where `token` came from, if it may be replaced there */
    const char *impersonate;
    StrList impersonate_groups;
    const Doc *exec;  /* a credential plugin, or NULL */
    bool own_network; /* the server is on the calling thread's network, not the machine's */
} Kubeconfig;

/* Load `context` (NULL: the current one) from `path`. With a NULL path, from the files that KUBECONFIG
 * lists, or ~/.kube/config, or else a pod's service account. Fails with REASON_BAD_REQUEST. */
int kubeconfig_load(const char *path, const char *context, Kubeconfig *ret, Error *err);

/* In a fiber: run the credential plugin, or read the token's file again, and put the result in `config`.
 * *ret_expiry gets the time at which to do that again, or 0. */
int kubeconfig_refresh(Kubeconfig *config, Time *ret_expiry, Error *err);
