/* The formats of OpenAPI strings, which schemas check and expressions read, and some of Go's notations. */
#pragma once

#include "base/base.h"

typedef bool FormatTest(const char *text);

/* The test for a format such as "date-time"; NULL for one that Kubernetes does not check. */
FormatTest *format_find(const char *name);

/* Go's notation, or counts with units in words: "3 days". */
bool format_parse_duration(const char *text, Duration *ret);

/* A number as Go prints it by default: "0.5", "1e+06". */
const char *format_float(double number);

/* The parts of an absolute URL or path, as Go reads them. */
typedef struct {
    const char *scheme, *host, *hostname, *port, *query;
    const char *path; /* still escaped */
    const char *user; /* NULL if there is none */
} UrlParts;

/* Returns NULL, or what is wrong in Go's words. */
const char *format_parse_url(const char *text, UrlParts *ret);
