/* What the store needs from the place where it makes changes durable, and what it offers in return. */
#pragma once

#include "object/map.h"
#include "store/store.h"

/* The objects of one resource. */
typedef struct {
    char *name; /* as resource_name() gives it */
    ObjectMap *objects;
    int64_t revision;  /* of its last change */
    int64_t forgotten; /* history has every change after this revision */
    GQueue history, watches;
} Collection;

typedef struct {
    Collection *collection;
    const char *key;
    const Doc *old, *object;
    WriteMode mode;
} StoreWrite;

typedef struct {
    /* As store_write(). Returns once the change has been through store_apply(), with its revision and, unless
     * it is a delete, the object as stored, held by the current scope. */
    int (*write)(void *self, const StoreWrite *write, const Doc **ret, int64_t *ret_revision, Error *err);
    int (*catch_up)(void *self, Error *err);
    void (*close)(void *self);
} Backend;

/* An empty store, whose history starts at `revision`. */
Store *store_new(const Backend *backend, void *self, int64_t revision);
Collection *store_collection(Store *store, const char *name);

/* An object as it is stored, without its resourceVersion. */
const Doc *store_unstamp(const Doc *object);

/* Make a committed change visible; NULL for `object` deletes. `size` is roughly its encoded size. */
void store_apply(Store *store, Collection *collection, const char *key, const Doc *object, int64_t revision,
                 size_t size);
/* Note a revision that changed no object. */
void store_advance(Store *store, int64_t revision);
/* Jump to the state of `other`. Watches hear of each difference, and history starts afresh. */
void store_become(Store *store, Store *other);
