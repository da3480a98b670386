/* Addresses for Services of type LoadBalancer. */
#pragma once

#include "client/client.h"

/* For the life of the process. */
void load_balancers_start(const Client *client);
