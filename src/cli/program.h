/* The user's program, under `run` and `shell`. */
#pragma once

#include "cluster/home.h"

/* Replace this process with the program, with the cluster in its environment. If that fails, say why and
 * exit as a shell does: with 127 if it is missing, and otherwise 126. */
_Noreturn void program_become(const Cluster *cluster, StrList argv);
