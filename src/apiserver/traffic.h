/* Counting requests: those in flight, to keep one user from taking the whole server, and those that are
 * done, for /metrics. */
#pragma once

#include "apiserver/server.h"

Traffic *traffic_new(void);
void traffic_free(Traffic *traffic);

typedef enum {
    LOAD_REQUEST,
    LOAD_STREAM, /* a watch, exec, a log that is followed, a proxy */
    LOAD_COUNT,
} Load;

/* One user's share. */
typedef struct Share Share;
/* NULL, with REASON_TOO_MANY_REQUESTS, if the user has too many of this sort in flight. */
Share *traffic_enter(Traffic *traffic, const User *user, Load load, Error *err);
void traffic_leave(Share *share, Load load);

/* Count a request that has been answered. `kind` is NULL unless it named a resource that we serve. */
void traffic_record(Traffic *traffic, const char *verb, const Kind *kind, int64_t status, Duration took);

RouteHandler serve_prometheus;
