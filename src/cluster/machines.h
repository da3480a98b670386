/* The table of a cluster's machines, which exists once a server listens for others. It is one ConfigMap, so
 * that numbers are handed out by compare-and-swap; nodes may read it, and only servers write it.
 *
 * A machine is {number, address, name, id, url}. The first has the number 0, and neither name nor id. The
 * others count down from NODE_MAX, as the first one's nodes count up. Only servers have a url. */
#pragma once

#include "client/informer.h"

/* The machines of the ConfigMap, which may be NULL. Entries that make no sense are left out. */
DocList machines_parse(const Doc *table);
/* The one with this number, or whose `key` is `text`; or NULL. */
const Doc *machine_numbered(DocList machines, int number);
const Doc *machine_with(DocList machines, const char *key, const char *text);

Informer *machines_informer(const Client *client);

/* These ask the server, in a fiber. */
int machines_get(const Client *client, DocList *ret, Error *err);
/* Add a machine and give it a number and an id. Its name and its address must be new. */
int machines_add(const Client *client, const Doc **machine, Error *err);
/* Record a server as it is now. One that has been removed is REASON_FORBIDDEN. */
int machines_update(const Client *client, const Doc *machine, Error *err);
/* Remove a machine, and its Node. An unknown name is REASON_NOT_FOUND. */
int machines_remove(const Client *client, const char *name, Error *err);
