/* The server: the process that holds a cluster's API, controllers, scheduler and nodes. */
#pragma once

#include "cluster/home.h"

/* Start everything, report on `report` as control_reply() does, and serve until told to stop. Exits with 0
 * only after an orderly stop. */
_Noreturn void server_main(Cluster *cluster, int report);
