/* A stream's input; see inbox.h. */
#include "net/inbox.h"

#define INBOX_SIZE MIB

void inbox_put(Inbox *inbox, Bytes bytes, bool last)
{
    if (!inbox->closed && !inbox->ended)
        buffer_append(&inbox->waiting, bytes);
    inbox->ended |= last;
    cond_broadcast(&inbox->changed);
}

int inbox_wait_for_room(Inbox *inbox, Error *err)
{
    while (buffer_len(&inbox->waiting) > INBOX_SIZE)
        if (cond_wait(&inbox->changed, FOREVER, err) < 0)
            return -1;
    return 0;
}

int inbox_take(Inbox *inbox, Bytes *ret, Error *err)
{
    buffer_clear(&inbox->given);
    while (!buffer_len(&inbox->waiting) && !inbox->ended)
        if (cond_wait(&inbox->changed, FOREVER, err) < 0)
            return -1;
    inbox->given = inbox->waiting;
    inbox->waiting = (Buffer){ 0 };
    cond_broadcast(&inbox->changed);
    *ret = buffer_peek(&inbox->given, SIZE_MAX);
    return 0;
}

void inbox_close(Inbox *inbox)
{
    inbox->closed = true;
    buffer_clear(&inbox->waiting);
    buffer_clear(&inbox->given);
    cond_broadcast(&inbox->changed);
}
