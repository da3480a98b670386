/* Cluster DNS. */
#pragma once

#include "client/client.h"

/* In a fiber: serve for the life of the process, and make the `kube-dns` Service if it is missing. With
 * `forward`, other names go to the machine's resolvers; without, they do not exist. */
int dns_start(const Client *client, bool forward, Error *err);
