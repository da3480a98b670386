/* Between remote.c, which makes HTTP requests, and remote_transport.c, which speaks the API over them. */
#pragma once

#include "client/remote.h"
#include "client/transport.h"
#include "net/http_client.h"

#define REMOTE_TIMEOUT MINUTE

/* Its `self` is a Remote. */
extern const Transport remote_transport;
/* Add what client_discover() gives of an APIGroupDiscovery. */
void resources_add_group(ResourceList *list, const Doc *group);

/* A Remote whose requests, which have only a path and a query, are addressed and sent by `open`. */
typedef int RemoteOpener(void *data, const HttpRequest *request, HttpResponse *ret, Error *err);
Remote *remote_new_through(const char *name, RemoteOpener *open, void *data);
Remote *remote_ref(Remote *remote);
/* Send a request whose `url` is only a path and query, with our credentials. Fails with the server's Status
 * unless the response is a success. */
int remote_open(Remote *remote, const HttpRequest *request, HttpResponse *ret, Error *err);
/* The same, and parse the body. */
int remote_fetch_json(Remote *remote, const HttpRequest *request, const Doc **ret, Error *err);
