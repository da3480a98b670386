/* URLs and query strings. Results are in scratch memory. */
#pragma once

#include "base/base.h"

typedef struct {
    bool tls;           /* https, rather than http */
    const char *host;   /* without brackets */
    int port;           /* the scheme's, if none was written */
    const char *target; /* the path and query as written; starts with "/" */
} Url;

/* Parse an absolute http or https URL. Fails with REASON_BAD_REQUEST. */
int url_parse(const char *text, Url *ret, Error *err);
/* "host:port", or just the host where the port is the scheme's. */
const char *url_authority(const Url *url);

/* Percent-encode one path segment or query value; and a whole path, keeping its slashes. */
const char *url_escape(const char *text);
const char *url_escape_path(const char *path);
/* Decode %XX. NULL if an escape is malformed or stands for NUL. */
const char *url_unescape(Bytes text);

/* The decoded values of a parameter in "a=1&b=2". */
StrList query_values(const char *query, const char *name);
/* Append "name=value", escaped and after a "&" if need be. Does nothing for a NULL value. */
void query_add(GString *query, const char *name, const char *value);
