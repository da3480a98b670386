/* A server's side of joining. It stands in front of the API, and answers three paths itself:
 *
 *     GET  /coracle/ca           the CA, to anyone
 *     POST /coracle/join         with a join token: {name, certificate, server} -> a place in the cluster
 *     GET  /coracle/certificate  to a worker: a new certificate for the key that it has
 *
 * It also refuses the certificates of machines that have been removed. */
#pragma once

#include "apiserver/apiserver.h"
#include "client/client.h"
#include "cluster/home.h"
#include "cluster/keys.h"

#define PATH_CA "/coracle/ca"
#define PATH_JOIN "/coracle/join"
#define PATH_CERTIFICATE "/coracle/certificate"
#define LISTEN_PORT 6443 /* unless --port says otherwise */

typedef struct Enrolment Enrolment;

/* It lasts as long as the process, and so must the arguments. */
Enrolment *enrolment_new(const Cluster *cluster, const Keys *keys, ApiServer *api, const Client *client);
/* The HttpHandler. */
void enrolment_serve(HttpExchange *exchange, void *enrolment);
