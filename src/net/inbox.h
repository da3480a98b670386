/* What a client has sent on one stream of a Mux, on its way from the fiber that reads the connection to the
 * one that wants it. Zeroed, it is empty. */
#pragma once

#include "base/fiber.h"
#include "net/buffer.h"

typedef struct {
    Buffer waiting, given;
    bool ended;  /* nothing more will be put */
    bool closed; /* nothing more will be taken */
    Cond changed;
} Inbox;

/* Never waits. Follow it with inbox_wait_for_room(), which is all the flow control there is. */
void inbox_put(Inbox *inbox, Bytes bytes, bool last);
int inbox_wait_for_room(Inbox *inbox, Error *err);
/* Wait for bytes, which last until the next call; there are none at the end. */
int inbox_take(Inbox *inbox, Bytes *ret, Error *err);
/* Drop what is waiting, and all that comes. */
void inbox_close(Inbox *inbox);
