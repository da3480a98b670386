/* Image references: [REGISTRY/]REPOSITORY[:TAG][@DIGEST], with Docker's defaults for what is left out. */
#pragma once

#include "base/base.h"

typedef struct {
    const char *registry;   /* "docker.io", "localhost:5000" */
    const char *repository; /* "library/busybox" */
    const char *tag;        /* "latest" if neither it nor a digest was given; otherwise it may be "" */
    const char *digest;     /* "sha256:...", or "" */
} ImageReference;

/* Fails with REASON_BAD_REQUEST and the message that a kubelet gives with InvalidImageName. */
int image_reference_parse(const char *text, ImageReference *ret, Error *err);
/* In full: "docker.io/library/busybox:latest". A digest takes the place of the tag. */
const char *image_reference_format(const ImageReference *reference);
/* Parse, then format. */
int image_reference_expand(const char *text, const char **ret, Error *err);

/* The 64 hexadecimal digits of a well-formed "sha256:..." digest, which are safe as a file name; or NULL. */
const char *digest_hex(const char *digest);
/* "sha256:..." */
const char *digest_of(Bytes bytes);
