/* The cluster's state: every object, in memory, over a backend that makes changes durable.
 *
 * Reads never wait, and see only what has been committed. What they return is held by the current scratch
 * scope. The store gives each change the next revision and sets metadata.resourceVersion to it. It knows
 * a resource by its group and plural, so all versions of one share their objects. */
#pragma once

#include "base/fiber.h"
#include "doc/doc.h"
#include "net/tls.h"
#include "object/resource.h"

typedef struct Store Store;

/* Open or create the SQLite file at `path`, and load it. */
int store_open_sqlite(const char *path, Store **ret, Error *err);

typedef struct {
    StrList urls; /* of the members */
    const TlsClientConfig *tls;
} EtcdConfig;

/* In a fiber: load what etcd has, and follow it. Any number of servers may share it. */
int store_open_etcd(const EtcdConfig *config, Store **ret, Error *err);
/* In a fiber: write every object of `from` to `to`, which must have none. */
int store_copy(Store *from, Store *to, Error *err);
/* In a fiber: waits for the commit under way. */
void store_close(Store *store);

/* Wait until memory has all that was committed, by any server, before the call. */
int store_catch_up(Store *store, Error *err);
/* The latest revision, and one that moves only when this resource changes, to tell that a cache is stale. */
int64_t store_revision(const Store *store);
int64_t store_resource_revision(Store *store, const Resource *resource);

/* `ns` is NULL or "" for what has no namespace, and to list them all. Lists are in the order of keys. */
const Doc *store_get(Store *store, const Resource *resource, const char *ns, const char *name);
DocList store_list(Store *store, const Resource *resource, const char *ns);
size_t store_count(Store *store, const Resource *resource);

typedef struct {
    const char *ns;
    int64_t revision;  /* 0: the latest */
    const char *after; /* only keys after this one; NULL: from the start */
    size_t limit;      /* 0: none */
    bool (*filter)(const Doc *object, void *data);
    void *data;
} StoreQuery;

/* Objects as they were at a revision, and how many that pass the filter were left out by the limit (with
 * a filter, only 0 or 1). Fails with REASON_EXPIRED if history no longer goes back that far. */
int store_query(Store *store, const Resource *resource, const StoreQuery *query, DocList *ret,
                size_t *ret_remaining, Error *err);

typedef enum {
    WRITE_DURABLE,
    WRITE_VOLATILE, /* an update that need not survive a restart */
} WriteMode;

/* Replace `old`, as it was read from the store, with `object`; NULL for `old` creates, and NULL for
 * `object` deletes. Waits for the commit. Fails with REASON_CONFLICT if another write came first, by which
 * time that one can be read. *ret gets the object as stored (as it last was, for a delete). */
int store_write(Store *store, const Resource *resource, const Doc *old, const Doc *object, WriteMode mode,
                const Doc **ret, Error *err);

/* The object with this revision as its resourceVersion. */
const Doc *store_stamp(const Doc *object, int64_t revision);

typedef struct {
    int64_t revision;
    const Doc *old, *object; /* NULL before a create, and after a delete */
} Change;

/* Called for each change in order, as it is committed. It must not wait or write; it may end watches. */
typedef void ChangeHandler(const Change *change, void *data);
typedef struct StoreWatch StoreWatch;
StoreWatch *store_watch(Store *store, const Resource *resource, ChangeHandler *handler, void *data);
void store_unwatch(StoreWatch *watch);

/* Call `handler` now for the changes after revision `since`. Fails with REASON_EXPIRED, before any call,
 * if history no longer goes back that far. */
int store_replay(Store *store, const Resource *resource, int64_t since, ChangeHandler *handler, void *data,
                 Error *err);
