/* The inside of the API server, shared by the files of this folder. */
#pragma once

#include "admission/admission.h"
#include "apiserver/apiserver.h"
#include "kinds/registry.h"

typedef struct {
    HttpHandler *handler;
    void *data;
} LocalNode;

struct ApiServer {
    ApiConfig config;
    Store *store;
    Auth *auth;
    Admitter *admitter;
    GHashTable *local_nodes; /* name -> LocalNode */
};

/* A request being served. */
typedef struct {
    ApiServer *server;
    Request *request;
    const Kind *kind;       /* of the resource that the path names */
    HttpExchange *exchange; /* NULL for our own clients */
    const char *rest;       /* the path after the subresource, as a proxy has; "" or with a leading "/" */
} Call;

/* Answers with an object. For a create, request->body has been decoded and defaulted. */
typedef int Action(Call *call, const Doc **ret, Error *err);
/* Answers call->exchange itself, unless it fails. */
typedef int RawAction(Call *call, Error *err);

#define VERBS(verb) (1u << (verb))

/* A subresource other than /status and /scale, or a KIND_VIRTUAL resource. The table is in endpoints.c. */
typedef struct {
    const Resource *resource;
    const char *subresource;        /* NULL for the resource itself */
    const char *api_version, *kind; /* of its body, for discovery and decoding */
    unsigned verbs;
    Action *action;
    RawAction *raw; /* with neither, it is an update of the object that kind_prepare() confines */
} Endpoint;

/* A path outside the resources, such as /version; a final "*" matches any rest. It is served once the
 * user is authorised for it. The table is in routes.c. */
typedef struct {
    const char *path;
    int (*serve)(ApiServer *server, HttpExchange *exchange, const User *user, Error *err);
} Route;

/* All rows of the table, ended by a zeroed one. */
extern const Endpoint endpoints[];

/* The object that the call names, in the call's version; or "not found". */
int call_get(Call *call, const Doc **ret, Error *err);
/* Run both phases of admission on the body of an action (which they may change) or the options of a connect.
 */
int call_admit(Call *call, Operation operation, const Doc **object, Error *err);
/* Make a request as the server itself. */
int server_call(ApiServer *server, Request *request, const Doc **ret, Error *err);

/* Reply in the encoding that the client accepts. */
void reply_object(HttpExchange *exchange, int status, const Doc *object);
void reply_error(HttpExchange *exchange, const Error *err);
