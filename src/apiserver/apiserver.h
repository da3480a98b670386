/* The API server: one pipeline for every kind, reached over HTTP or, by our own controllers, directly. */
#pragma once

#include "auth/auth.h"
#include "net/http.h"
#include "object/request.h"
#include "store/store.h"

#define KUBERNETES_VERSION "v1.34.3"
#define API_MAX_BODY (3 * MIB)

typedef struct ApiServer ApiServer;

/* What it points to must outlive the server. */
typedef struct {
    Store *store;
    const AuthConfig *auth;
    const char *ca_pem;            /* the cluster's CA, which clients trust */
    const char *service_cidr;      /* "10.96.0.0/16" */
    const char *advertise_address; /* where pods reach this server, behind the `kubernetes` Service */
    int advertise_port;
    const char *const *disabled_admission;
} ApiConfig;

/* In a fiber. Creates what every cluster has (namespaces, roles, the `kubernetes` Service) if it is missing.
 */
int apiserver_new(const ApiConfig *config, ApiServer **ret, Error *err);
void apiserver_free(ApiServer *server);

/* The HttpHandler; its data is the server. */
void apiserver_serve(HttpExchange *exchange, void *server);

/* In a fiber: authorise and carry out any request but a watch. *ret, unless NULL, gets the object, the
 * list or the Status. */
int apiserver_call(ApiServer *server, Request *request, const Doc **ret, Error *err);

/* Tell `handler` of each object that the request selects as if it were new, and then of each change, as
 * in store_watch(). An object that leaves the selection is reported as deleted. Objects are in their
 * stored form. */
typedef struct ApiWatch ApiWatch;
int apiserver_watch(ApiServer *server, Request *request, ChangeHandler *handler, void *data, ApiWatch **ret,
                    Error *err);
void apiserver_unwatch(ApiWatch *watch);
int64_t apiserver_revision(const ApiServer *server);

/* Say that a node runs in this process, or with a NULL handler that it no longer does. Requests for its
 * logs, exec and so on go straight to `handler`, with the paths and parameters of the kubelet's API. */
void apiserver_set_local_node(ApiServer *server, const char *name, HttpHandler *handler, void *data);
