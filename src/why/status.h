/* The health table: a row for the control plane, and for each thing that can say whether it is well. */
#pragma once

#include "why/capture.h"

/* In a fiber. Each row is {name, version, available, progressing, degraded, since, message}. With
 * `on_change`, what is read is also watched from then on, and that condition is broadcast when any of it
 * changes. */
int status_read(const Live *live, Cond *on_change, DocList *ret, Error *err);
bool status_row_is_healthy(const Doc *row);
