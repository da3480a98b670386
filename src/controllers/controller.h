/* What a controller is written with. A controller is one file that ends in a ControllerType, and a row in
 * controllers.def:
 *
 *     const ControllerType controller_replicaset = {
 *         .name = "replicaset-controller",
 *         .resource = &res_replicasets,
 *         .watches = WATCHES({ &res_pods, watch_owned }),
 *         .reconcile = replicaset_reconcile,
 *     };
 *
 * Each change to an object of its resource, and whatever its watches add, queues that object's key. The
 * reconcile function is then given the object as it is now, and closes the gap; client/queue.h says when it
 * runs. rc->data is the Controller. */
#pragma once

#include "client/informer.h"
#include "client/queue.h"
#include "controllers/controllers.h"
#include "object/status.h"

typedef struct Controller Controller;

/* Told of a change, as an InformerHandler is: `old` is NULL for an add and `object` for a delete. */
typedef void WatchFn(Controller *c, const Doc *old, const Doc *object);

typedef struct {
    const Resource *resource;
    WatchFn *changed; /* NULL: it is only read, so its informer must be filled before the first run */
} Watch;

#define WATCHES(...) ((const Watch[]){ __VA_ARGS__, { 0 } })

typedef struct {
    const char *name;         /* the source of its Events */
    const Resource *resource; /* what its keys name; NULL if they are its own affair */
    WatchFn *changed;         /* for that resource, instead of queueing each change */
    const Watch *watches;     /* every other resource that it reads from an informer */
    size_t workers;           /* keys that may run at once; 0: CONTROLLER_WORKERS */

    /* Make the world agree with `object`. An error means "try again later". */
    int (*reconcile)(Reconcile *rc, const Doc *object, Error *err);
    /* Optional: runs instead for a key that names no object. */
    int (*absent)(Reconcile *rc, Error *err);

    /* Optional: make c->state before the first change is seen, and free it after the last run. */
    void (*start)(Controller *c);
    void (*stop)(Controller *c);
} ControllerType;

/* Enough that independent keys share commits. A worker costs nothing until it has a key. */
#define CONTROLLER_WORKERS 64

struct Controller {
    const ControllerType *type;
    const ControllersConfig *config;
    Client client; /* for reads in watches; a run writes through rc->client */
    Queue *queue;  /* NULL once it is stopping */
    void *state;
    GHashTable *notes;
    GPtrArray *subscriptions;
};

#define CONTROLLER(name) extern const ControllerType controller_##name;
#include "controllers/controllers.def"
#undef CONTROLLER

/* Queue a key, the key of one of the controller's objects, or all of those in a namespace (NULL: all). */
void controller_add_key(Controller *c, const char *key);
void controller_add(Controller *c, const Doc *object);
void controller_add_all(Controller *c, const char *ns);

/* For watches: the object, or after a delete its last state. */
static inline const Doc *latest(const Doc *old, const Doc *object)
{
    return object ? object : old;
}

/* Is this an add, a delete, or an update of what is at one of the paths? */
#define changed_at(old, object, ...) changed_at_any((old), (object), STRINGS(__VA_ARGS__))
bool changed_at_any(const Doc *old, const Doc *object, const char *const *paths);

/* Ready-made watches. These queue: the object of the same key; the object's controller, or for an orphan
 * those that could adopt it; those whose spec.selector matches it; all in its namespace; its namespace. */
WatchFn watch_same_key, watch_owned, watch_selected, watch_neighbours, watch_namespace;

/* Run this key again at `when`, unless something runs it sooner. Each run must ask anew. */
void reconcile_at(Reconcile *rc, Time when);

/* A note that a key leaves for its next run, about what the API does not record. It is NULL at first and
 * after a restart, and is dropped when the object goes. */
const Doc *reconcile_note(Reconcile *rc);
void reconcile_set_note(Reconcile *rc, const Doc *note);

/* Call `job` for each item, many at once so that their writes share commits. Returns the first error. */
typedef int EachJob(Reconcile *rc, const Doc *item, const void *data, Error *err);
int reconcile_each(Reconcile *rc, DocList items, EachJob *job, const void *data, Error *err);

/* Update `object`, which was made from `old`, unless it is the same. That it is gone is fine. */
int update_if_changed(Reconcile *rc, const Resource *resource, const Doc *old, const Doc *object, Error *err);
/* That it exists already, or that its namespace is going or gone, is fine. */
int create_if_missing(Reconcile *rc, const Resource *resource, const Doc *object, Error *err);
/* Did a create fail because its namespace is being deleted? That is not worth reporting or retrying. */
bool error_is_terminating(const Error *err);

/* The condition of this type as the simple controllers write it. `reason` and `message` may be NULL. */
const Doc *condition_new(const char *type, const char *status, const char *reason, const char *message);
/* Set a number, or remove it if it is 0, as the server stores most counts. */
void doc_set_count(const Doc **doc, const char *path, int64_t count);
Time meta_created(const Doc *object);
/* Orders by creation time, then name. */
int compare_age(const Doc *a, const Doc *b);
