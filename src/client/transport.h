/* What a connection needs from its way to the server. */
#pragma once

#include "client/client.h"

/* Where a transport delivers the objects of one resource. None of these waits. */
typedef struct Informer Informer;
/* An object was added or changed, or with `deleted` is gone; `revision` is that of the change. */
void informer_deliver(Informer *informer, const Doc *object, bool deleted, int64_t revision);
/* These are all the objects at `revision`: the first list, or one after a watch was lost. */
void informer_replace(Informer *informer, DocList objects, int64_t revision);

typedef struct {
    int (*call)(void *self, Request *request, const Doc **ret, Error *err);
    int (*discover)(void *self, ResourceList *ret, Error *err);
    /* Start feeding an informer, without waiting, and keep at it through failures until unwatch() is given
     * what this returns. The arguments last as long. */
    void *(*watch)(void *self, const Resource *resource, const char *field_selector, Informer *informer);
    void (*unwatch)(void *watch);
    void (*free)(void *self);
} Transport;

Connection *connection_new(const Transport *transport, void *self);
