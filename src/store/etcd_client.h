/* The part of etcd's v3 API that the store uses. Requests go to one member until it fails, and then to the
 * next. */
#pragma once

#include "net/grpc.h"
#include "store/store.h"

typedef struct EtcdClient EtcdClient;

typedef struct {
    const char *key;
    Bytes value;
    int64_t revision; /* of its last change */
    bool deleted;
} EtcdPair;
typedef int EtcdVisit(const EtcdPair *pair, void *data, Error *err);

int etcd_client_new(const EtcdConfig *config, EtcdClient **ret, Error *err);
void etcd_client_free(EtcdClient *client);
/* Give up on the member in use. */
void etcd_next_member(EtcdClient *client);

/* The latest revision, as a quorum of members knows it. */
int etcd_revision(EtcdClient *client, int64_t *ret, Error *err);
/* Visit the keys that start with `prefix`, as they were at a revision. */
int etcd_scan(EtcdClient *client, const char *prefix, int64_t revision, EtcdVisit *visit, void *data,
              Error *err);
/* Set a key, or with no `value.data` delete it, if its last change was `expected` (0: it does not exist).
 * Returns 1 if that was so and 0 if not, with the latest revision. After a failure, either may be the case.
 */
int etcd_swap(EtcdClient *client, const char *key, int64_t expected, Bytes value, int64_t *ret_revision,
              Error *err);
int etcd_compact(EtcdClient *client, int64_t revision, Error *err);
/* Visit every change to any key after `since`, in order, until something fails: with REASON_EXPIRED if
 * those changes have been compacted. The changes of one revision are visited without a wait between them. */
int etcd_follow(EtcdClient *client, int64_t since, EtcdVisit *visit, void *data, Error *err);
