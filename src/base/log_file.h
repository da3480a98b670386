/* Where the log goes, for whoever starts a server. */
#pragma once

#include "base/error.h"

/* Make `path` our standard error. Whenever it has passed 4 MiB it becomes PATH.1, and starts afresh. */
int log_to_file(const char *path, Error *err);
