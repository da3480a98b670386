/* Between remote.c, which makes HTTP requests, and remote_transport.c, which speaks the API over them. */
#pragma once

#include "client/remote.h"
#include "net/http_client.h"

#define REMOTE_TIMEOUT MINUTE

Remote *remote_ref(Remote *remote);
/* Send a request whose `url` is only a path and query, with our credentials. Fails with the server's Status
 * unless the response is a success. */
int remote_open(Remote *remote, const HttpRequest *request, HttpResponse *ret, Error *err);
/* The same, and parse the body. */
int remote_fetch_json(Remote *remote, const HttpRequest *request, const Doc **ret, Error *err);
