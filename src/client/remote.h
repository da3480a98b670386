/* A connection to any Kubernetes over HTTPS. */
#pragma once

#include "client/client.h"
#include "client/kubeconfig.h"

typedef struct Remote Remote;

/* Copies what it needs of `config`, and connects on first use, on the machine's network. */
int remote_new(const Kubeconfig *config, Remote **ret, Error *err);
void remote_free(Remote *remote);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Remote, remote_free)
/* Present this certificate, which is for the same key, on new connections. */
void remote_set_certificate(Remote *remote, Bytes pem);

/* The connection then owns `remote`, which can still be used for the calls below. */
Connection *connection_new_remote(Remote *remote);

/* In a fiber: GET a path with its query, such as a pod's log. A refusal becomes the error in its Status. */
int remote_get(Remote *remote, const char *path, Duration timeout, Bytes *ret, Error *err);
/* The same for a JSON document. */
int remote_get_json(Remote *remote, const char *path, Duration timeout, const Doc **ret, Error *err);
