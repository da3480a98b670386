/* One repository at one endpoint of the OCI distribution API, with whatever authentication it asks for. */
#pragma once

#include "doc/doc.h"

typedef struct {
    const char *url;        /* "https://host:port/v2" */
    const char *repository; /* "library/busybox" */
    const char *query;      /* "?ns=docker.io" for a mirror; otherwise "" */
    const char *ca_file;    /* NULL: the machine's CAs */
    const Doc *login;       /* {username, password} or {identitytoken}; NULL for anonymous */
} Endpoint;

/* Takes a body piece by piece. */
typedef int BodySink(Bytes piece, void *data, Error *err);

typedef struct Registry Registry;
/* It lasts as long as the current scratch scope. */
Registry *registry_new(const Endpoint *endpoint);

/* GET "manifests/REFERENCE" or "blobs/DIGEST". Fails with REASON_UNAUTHORIZED if other credentials might
 * do, and with REASON_UNAVAILABLE if the endpoint did not answer in TLS at all. */
int registry_get(Registry *registry, const char *path, BodySink *sink, void *data, Error *err);
/* The same into scratch memory, for what is small. */
int registry_read(Registry *registry, const char *path, Bytes *ret, Error *err);
