/* A window onto a file or a pipe, so that a snapshot of any size is read in little memory. */
#pragma once

#include "why/evidence.h"

typedef struct {
    int fd;
    GString *buffer;
    size_t at;   /* the first byte of the buffer that has not been taken */
    size_t left; /* of the present file, from there; a pipe goes on to the next */
} Source;

/* At least `want` bytes of the file, unless it ends sooner. Valid until the next call. */
Bytes source_peek(Source *source, size_t want);
void source_take(Source *source, size_t len);

/* Read one file of a snapshot, which its path tells the meaning of, and leave none of it. */
void read_snapshot_file(Evidence *evidence, const char *path, Source *source);
