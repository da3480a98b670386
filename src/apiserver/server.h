/* The inside of the API server, shared by the files of this folder. */
#pragma once

#include "admission/admission.h"
#include "apiserver/apiserver.h"
#include "kinds/registry.h"
#include "net/http_client.h"

typedef struct {
    HttpHandler *handler;
    void *data;
} LocalNode;

typedef struct Traffic Traffic;
typedef struct Aggregator Aggregator;
typedef struct Denials Denials;
typedef struct Definitions Definitions;

struct ApiServer {
    ApiConfig config;
    Store *store;
    Auth *auth;
    Admitter *admitter;
    GHashTable *local_nodes; /* name -> LocalNode */
    Traffic *traffic;
    Aggregator *aggregator;
    Denials *denials;
    Definitions *definitions;
    HttpClient *kubelet_client, *pod_client; /* made on first use */
    GQueue watches;                          /* those over HTTP */
};

typedef struct Endpoint Endpoint;

/* A request being served. */
typedef struct {
    ApiServer *server;
    Request *request;
    const Kind *kind;       /* of the resource that the path names */
    HttpExchange *exchange; /* NULL for our own clients */
    const char *rest;       /* the path after the subresource, as a proxy has; "" or with a leading "/" */
    bool unreviewed;        /* part of the server's own work, which admission does not see */

    /* Set by call_resolve(). */
    const Endpoint *endpoint;
    const char *body_api_version, *body_kind;
} Call;

/* Answers with an object. For a create, request->body has been decoded and defaulted. */
typedef int Action(Call *call, const Doc **ret, Error *err);
/* Answers call->exchange itself, unless it fails. */
typedef int RawAction(Call *call, Error *err);

#define VERBS(verb) (1u << (verb))

/* A subresource other than /status and /scale, or a KIND_VIRTUAL resource. The table is in endpoints.c. */
struct Endpoint {
    const Resource *resource;
    const char *subresource;        /* NULL for the resource itself */
    const char *api_version, *kind; /* of its body, for discovery and decoding */
    unsigned verbs;
    Action *action;
    RawAction *raw; /* with neither, it is an update of the object that kind_prepare() confines */
};

/* A path outside the resources, such as /version; a final "*" matches any rest. It is served once the
 * user is authorised for it. The table is in routes.c. */
typedef int RouteHandler(ApiServer *server, HttpExchange *exchange, const User *user, Error *err);
typedef struct {
    const char *path;
    RouteHandler *serve;
} Route;

/* All rows of the table, ended by a zeroed one. */
extern const Endpoint endpoints[];

/* The verbs that a kind takes at one of its subresources (NULL: itself); 0 if it has no such thing. */
unsigned kind_verbs(const Kind *kind, const char *subresource);
/* Its row of the table, or the stand-in for /scale; otherwise NULL. */
const Endpoint *endpoint_find(const Kind *kind, const char *subresource);

/* Find the kind and the endpoint of call->request, and check that they take its verb. */
int call_resolve(Call *call, Error *err);
int call_authorize(Call *call, const char *verb, Error *err);
/* Carry out a resolved call of any verb but watch. */
int call_run(Call *call, const Doc **ret, Error *err);
/* Make a request as the server itself; in the second form, without admission. */
int server_call(ApiServer *server, Request *request, const Doc **ret, Error *err);
int server_call_unreviewed(ApiServer *server, Request *request, const Doc **ret, Error *err);

/* The verbs. Each answers in the call's version; call_get() with the object itself, whatever the subresource.
 */
Action call_get, call_list, call_create, call_update, call_delete, call_delete_collection;
RawAction call_watch;
/* End the watches of kinds that the registry no longer has, or with `all` every one. */
void watches_end(ApiServer *server, bool all);

/* Check the type and the fields of a body, drop what is unknown, and fill in defaults. */
int call_decode(Call *call, const Doc **object, Error *err);
/* Run both phases of admission on the body of an action (which they may change) or the options of a connect.
 */
int call_admit(Call *call, Operation operation, const Doc **object, Error *err);

/* Make what every cluster has, if it is missing. */
int server_bootstrap(ApiServer *server, Error *err);

/* The APIGroupDiscovery of each group, the core group first. */
DocList discovery_groups(ApiServer *server);

/* A boolean query parameter: any value but "false" and "0" is true. NULL is false. */
bool option_true(const char *value);
int error_no_such_path(Error *err);
int error_no_such_method(Error *err);
/* A Status that reports success. */
const Doc *status_success(void);

/* Reply in the encoding that the client accepts. */
void reply_object(HttpExchange *exchange, int status, const Doc *object);
void reply_error(HttpExchange *exchange, const Error *err);
