/* Plain TCP services. */
#pragma once

#include "net/conn.h"

typedef void ConnHandler(Conn *conn, void *data);

/* For the life of the process, call `handler` in a fiber for each connection to the listening socket, and
 * close the connection afterwards. Past `limit` at once, newcomers wait. */
void listener_serve(int fd, size_t limit, ConnHandler *handler, void *data);
