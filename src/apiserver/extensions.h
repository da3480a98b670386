/* Extension API servers, for our own controllers. */
#pragma once

#include "apiserver/apiserver.h"
#include "net/http_client.h"

/* Does an APIService hand this resource's group and version to one? */
bool extensions_claim(ApiServer *server, const Resource *resource);
/* What they serve, as APIGroupDiscovery objects. One that is unavailable has no resources. */
DocList extensions_discover(ApiServer *server);
/* As http_open(), in the server's own name, for a request whose `url` is only a path and a query. */
int extensions_open(ApiServer *server, const HttpRequest *request, HttpResponse *ret, Error *err);
