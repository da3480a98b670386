/* When RBAC refuses a request made with a pod's token, say so in a Warning Event on that pod. */
#pragma once

#include "apiserver/server.h"

Denials *denials_new(ApiServer *server);
/* In a fiber. */
void denials_free(Denials *denials);
