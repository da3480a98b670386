/* The records of the cluster's own names, as Kubernetes' DNS specification gives them. */
#pragma once

#include "client/client.h"

#define DNS_TTL 5

typedef enum {
    ZONE_FOUND, /* the name exists, though perhaps without records of that type */
    ZONE_MISSING,
    ZONE_FOREIGN, /* it is not the cluster's to answer for */
} ZoneResult;

/* Look up a name, in lower case and with its final dot, adding its records of every type to `records`. Each
 * is {type, data}, both as in a zone file; an SRV record also has the `target` and its `address`. Never
 * waits. */
ZoneResult zone_lookup(const Client *client, const char *name, DocList *records);
/* The data of the SOA record. */
const char *zone_authority(void);
