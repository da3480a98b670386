/* Links, addresses and routes, in the network namespace that a socket was opened in. These block. */
#pragma once

#include "base/base.h"

#include <libmnl/libmnl.h>

#define LOOPBACK_INDEX 1

typedef struct mnl_socket Netlink;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Netlink, mnl_socket_close)

/* `bus` is NETLINK_ROUTE or NETLINK_NETFILTER. */
int netlink_open(int bus, Netlink **ret, Error *err);
/* Start a request, in scratch memory, with a zeroed header of its family as its payload. */
struct nlmsghdr *netlink_message(int type, int flags, size_t header_size);
/* Send it and wait for the end of the answer, calling `visit` (unless NULL) with each message of a dump.
 * Returns -1 with errno set. */
int netlink_call(Netlink *netlink, struct nlmsghdr *message, mnl_cb_t visit, void *data);

/* We choose the links' indexes, which saves asking for them. */
typedef struct {
    const char *name;
    int index;
} Link;

/* Make a pair of links: `near` here and up, replacing any link with its index, and `far` in `far_namespace`.
 */
int link_add_pair(Netlink *netlink, Link near, Link far, int far_namespace, Error *err);
/* That there is none is fine. */
void link_remove(Netlink *netlink, int index);
int link_set_up(Netlink *netlink, int index, Error *err);
int address_add(Netlink *netlink, int index, const char *address, Error *err);
/* That there is none is fine. */
void route_remove(Netlink *netlink, const char *range, int index);
/* Add or replace the route to `range`: by the link `index`, through `gateway` unless that is NULL. With an
 * index of 0 the range is unreachable. */
int route_set(Netlink *netlink, const char *range, int index, const char *gateway, Error *err);
