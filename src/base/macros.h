/* The everyday grammar. Heap memory is released by scope with GLib's g_autofree, g_auto and g_autoptr. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) G_N_ELEMENTS(array)
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

/* A NULL-terminated array of strings, usable in constant tables. */
#define STRINGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Hand over a pointer or a descriptor, so that its scope no longer releases it. */
#define TAKE(pointer) g_steal_pointer(&(pointer))
#define TAKE_FD(fd) g_steal_fd(&(fd))
#define AUTO_FD __attribute__((cleanup(fd_close)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Borrowed bytes, not necessarily followed by a NUL. */
typedef struct {
    const char *data;
    size_t len;
} Bytes;

static inline Bytes bytes_of(const char *text)
{
    return (Bytes){ text, strlen(text) };
}

static inline Bytes bytes_in(const GString *buffer)
{
    return (Bytes){ buffer->str, buffer->len };
}

/* Close *fd if it is open, and set it to -1. Leaves errno alone. */
static inline void fd_close(int *fd)
{
    if (*fd < 0)
        return;
    int saved = errno;
    close(*fd);
    errno = saved;
    *fd = -1;
}
