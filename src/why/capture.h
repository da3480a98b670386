/* A live cluster, read once with GET requests only. `why` and `snapshot` start from the same capture, so a
 * snapshot gives the answer that the cluster would have. */
#pragma once

#include "client/remote.h"
#include "why/evidence.h"

#define SNAPSHOT_KIND "CoracleSnapshot"

/* A cluster, and the namespace to look at; NULL for all. */
typedef struct {
    Remote *remote;
    Client client;
    const char *ns;
} Live;

/* In scratch memory. */
typedef struct {
    Time taken;
    DocList lists; /* {apiVersion, kind, resource, items} */
    DocList logs;  /* {namespace, pod, container, previous, text} */
    StrList gaps;  /* what was refused */
} Capture;

/* In a fiber. Secrets are read only to be kept out of a snapshot. */
int capture_take(const Live *live, bool with_secrets, Capture *ret, Error *err);
void evidence_read_capture(Evidence *evidence, const Capture *capture);

/* Take out secrets, and with `hide_addresses` replace addresses and host names by keyed hashes. */
void capture_redact(Capture *capture, bool hide_addresses);
/* In a fiber: write an archive, of the format that the name's ending says. */
int capture_write(const Capture *capture, const char *path, Error *err);
