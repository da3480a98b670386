/* What is particular to pods in the API server. */
#pragma once

#include "apiserver/server.h"

Action pod_bind, pod_evict;
