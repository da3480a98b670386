/* Where a Service leads. */
#pragma once

#include "store/store.h"

/* A ready endpoint behind the Service's port of this name, chosen at random; its port goes to *ret_port.
 * NULL if there is none. */
const Doc *service_endpoint(Store *store, const Doc *service, const char *port_name, int *ret_port);
/* The Service's port with this number, or NULL. */
const Doc *service_port(const Doc *service, int64_t number);
