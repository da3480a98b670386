/* An informer is a connection's up-to-date view of one resource, shared by all who ask for it. In process
 * it holds the store's own documents. Reads never wait; what they return is held by the current scratch
 * scope, and may lag behind the server. */
#pragma once

#include "client/client.h"

typedef struct Informer Informer;

/* The informer for a resource, started on first use. It lasts as long as the connection. */
Informer *informer_for(const Client *client, const Resource *resource);
/* The same for only the objects that a field selector matches, such as "spec.nodeName=node-1". */
Informer *informer_for_fields(const Client *client, const Resource *resource, const char *field_selector);
/* The same for one object, which takes only the right to read that one. */
Informer *informer_for_object(const Client *client, const Resource *resource, const char *ns,
                              const char *name);
/* Stop and free the informer of a resource that is no longer served, unless it has subscribers. */
void informer_retire(Informer *informer);

bool informer_synced(const Informer *informer);
/* Wait until every informer of the connection has had its first list. */
int informers_wait(const Client *client, Duration timeout, Error *err);

const Doc *informer_get(Informer *informer, const char *key);
/* In the order of keys; `ns` is NULL for all. */
DocList informer_list(Informer *informer, const char *ns);
size_t informer_count(const Informer *informer);

/* An index is named by its function, which gives the values under which an object is to be found. It is
 * built on first use and kept up from then on. Results are in the order of keys. */
typedef StrList IndexFn(const Doc *object);
DocList informer_lookup(Informer *informer, IndexFn *index, const char *value);
StrList index_by_owner(const Doc *object); /* the uids in its ownerReferences */
StrList index_by_node(const Doc *pod);     /* spec.nodeName, "" included */

/* Called after the informer has changed, and at once for the objects that it already has. `old` is NULL
 * for an add, and `object` for a delete. It must not wait; mostly it adds keys to a queue. */
typedef void InformerHandler(const Doc *old, const Doc *object, void *data);
void informer_subscribe(Informer *informer, InformerHandler *handler, void *data);
void informer_unsubscribe(Informer *informer, InformerHandler *handler, void *data);

/* Short for the reads above, on the resource's informer. */
const Doc *cached_get(const Client *client, const Resource *resource, const char *ns, const char *name);
DocList cached_list(const Client *client, const Resource *resource, const char *ns);
