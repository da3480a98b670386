/* The inside of a connection, shared by the files of this folder. */
#pragma once

#include "client/transport.h"

typedef struct Recorder Recorder;

struct Connection {
    const Transport *transport;
    void *self;
    GHashTable *informers; /* by resource, version and field selector */
    size_t unsynced;
    Cond synced;
    Recorder *recorder;
};

void informer_free(void *informer);
void recorder_free(Recorder *recorder);

/* The writes of one run that informers did not show yet when they returned. */
typedef struct WriteLog {
    struct Unseen *first;
} WriteLog;

/* Note a write whose reply was `result`. */
void write_log_add(const Client *client, const Request *request, const Doc *result);
/* Wait until the informers show every write, and empty the log. */
void write_log_settle(const Client *client);
