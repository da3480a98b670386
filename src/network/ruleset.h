/* A namespace's nftables table, kept up by sending `nft` only what has changed.
 *
 * Beyond its fixed part the table is made of units: {add, remove}, the commands that put a unit in and take
 * it out. An owner, such as a Service, states all the units that it wants, by name. When several want one
 * name, as two Services may want one external address, the first to ask has it until it lets go.
 *
 * A unit with `shared: true` is there before the others that come with it, and outlasts those that go with
 * it. One with `udp: {frontend, backends, guarded}` has its stale flows forgotten (see conntrack.h);
 * `guarded` says that without the unit, packets to that frontend are refused. */
#pragma once

#include "doc/doc.h"

#define TABLE "ip coracle"

typedef struct Ruleset Ruleset;

/* `netns` stays the caller's. `fixed` declares the table. `inherited`: an earlier server may have left one.
 */
int ruleset_new(int netns, const char *fixed, bool inherited, Ruleset **ret, Error *err);
void ruleset_free(Ruleset *ruleset);

/* `units` is an object, or NULL for none. Returns whether there is anything to commit. */
bool ruleset_want(Ruleset *ruleset, const char *owner, const Doc *units);
/* In a fiber, one at a time: make it so. After a failure, the next call writes the whole table anew. */
int ruleset_commit(Ruleset *ruleset, Error *err);
