/* Chooses one of several servers to lead, by a Lease in kube-system. */
#pragma once

#include "client/client.h"

typedef struct Election Election;

/* Called in a fiber, in turn with true and false. */
typedef void LeadHandler(bool leading, void *data);

/* Does not wait. `name` says who we are, for people. The client is copied. */
Election *election_start(const Client *client, const char *name, LeadHandler *handler, void *data);
/* In a fiber: step down, and let another take over at once. Takes NULL. */
void election_stop(Election *election);
