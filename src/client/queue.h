/* A work queue calls a function, in a fiber, for each key that was added. A key that is added many times
 * runs once, and never twice at once. One that fails is tried again with back-off. A key does not run again
 * until the informers show what its last run wrote, so the function needs no memory of that. */
#pragma once

#include "client/client.h"

typedef struct Queue Queue;

/* One run. */
typedef struct {
    const Client *client; /* write through this one */
    Queue *queue;
    const char *key;
    void *data;
} Reconcile;

typedef int ReconcileFn(Reconcile *rc, Error *err);

/* Runs up to `workers` keys at once, once the connection's informers have had their first lists. The
 * client is copied. */
Queue *queue_new(const Client *client, size_t workers, ReconcileFn *reconcile, void *data);
/* In a fiber: cancels the runs under way, and waits for them. */
void queue_free(Queue *queue);

/* Neither waits. Of several delays for one key the shortest counts, and a run that starts takes it back. */
void queue_add(Queue *queue, const char *key);
void queue_add_after(Queue *queue, const char *key, Duration delay);

/* An InformerHandler, with the queue as its data, that adds the object's own key. */
void queue_object(const Doc *old, const Doc *object, void *queue);
