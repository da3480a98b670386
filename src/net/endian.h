/* Integers as wire formats have them: most significant byte first. */
#pragma once

#include "base/macros.h"

static inline uint32_t be32_read(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return GUINT32_FROM_BE(value);
}

static inline void be32_append(GString *out, uint32_t value)
{
    value = GUINT32_TO_BE(value);
    g_string_append_len(out, (const char *)&value, sizeof value);
}
