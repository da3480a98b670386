/* Running without root. */
#pragma once

#include "base/base.h"

/* Become root of a new user namespace in which id 0 is the user, and 1 onwards are the user's range in
 * /etc/subuid and /etc/subgid. The map is the same each time, so files that pods made can be reached again.
 * Does nothing for root. The process must have no other thread, so call it before the loop is made. */
int user_namespace_enter(Error *err);
