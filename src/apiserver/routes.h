/* The paths that are not resources. */
#pragma once

#include "apiserver/server.h"

const Route *route_find(const char *path);

RouteHandler serve_discovery;
