/* How controllers, the scheduler and the node see the cluster, whether the API server is in this process
 * or on another machine. Calls wait, so they run in a fiber. What they return is held by the current
 * scratch scope, has its apiVersion and kind, and is not wanted if `ret` is NULL. */
#pragma once

#include "base/fiber.h"
#include "object/meta.h"
#include "object/request.h"

typedef struct Connection Connection; /* a transport, and the informers that all its clients share */
typedef struct ApiServer ApiServer;

/* A connection and a name to write under: a plain value, to be copied freely. */
typedef struct {
    Connection *connection;
    const char *manager;     /* in managedFields: "kube-controller-manager", "kubelet" */
    const char *component;   /* the source of its Events: "replicaset-controller" */
    const char *host;        /* likewise, for a node */
    const User *user;        /* in process, whom admission sees; NULL: the server itself */
    struct WriteLog *writes; /* set by a queue */
} Client;

Connection *connection_new_local(ApiServer *server);
void connection_free(Connection *connection);

/* Any request but a watch. */
int client_call(const Client *client, Request *request, const Doc **ret, Error *err);

/* These ask the server; controllers mostly read from informers instead. */
int client_get(const Client *client, const Resource *resource, const char *ns, const char *name,
               const Doc **ret, Error *err);
int client_list(const Client *client, const Resource *resource, const char *ns, DocList *ret, Error *err);

/* The namespace and name are the object's. An update fails with REASON_CONFLICT if the object has a
 * resourceVersion that is no longer the latest. */
int client_create(const Client *client, const Resource *resource, const Doc *object, const Doc **ret,
                  Error *err);
int client_update(const Client *client, const Resource *resource, const Doc *object, const Doc **ret,
                  Error *err);
/* Write `object`'s status, unless it is the same as that of `old`, from which it was made. Zeros and empty
 * values that the server would drop make no difference. */
int client_update_status(const Client *client, const Resource *resource, const Doc *old, const Doc *object,
                         Error *err);
/* Send what differs between `old` and `object` as a merge patch, to a subresource unless that is NULL;
 * nothing if they are equal. It holds for this uid only, but for any resourceVersion. */
int client_patch(const Client *client, const Resource *resource, const char *subresource, const Doc *old,
                 const Doc *object, const Doc **ret, Error *err);
/* Delete this very object, not a later one of its name; that it is gone already is fine. `options` are
 * DeleteOptions, or NULL. */
int client_delete(const Client *client, const Resource *resource, const Doc *object, const Doc *options,
                  Error *err);
/* Post `body` to a subresource of `object`: binding, eviction, token. */
int client_post(const Client *client, const Resource *resource, const Doc *object, const char *subresource,
                const Doc *body, const Doc **ret, Error *err);

/* The resources that can be listed, watched and deleted, each at its preferred version, in scratch memory. */
typedef struct {
    const Resource **items;
    size_t len, cap;
} ResourceList;
int client_discover(const Client *client, ResourceList *ret, Error *err);

/* Record an Event about an object, or about the part of it at `field_path` ("spec.containers{web}").
 * Returns at once, in a fiber or not. Repeats are counted, and floods thinned, as upstream does. */
void event_normal(const Client *client, const Doc *object, const char *reason, const char *format, ...)
    PRINTF(4, 5);
void event_warning(const Client *client, const Doc *object, const char *reason, const char *format, ...)
    PRINTF(4, 5);
void event_record(const Client *client, const Doc *object, const char *field_path, const char *type,
                  const char *reason, const char *message);
