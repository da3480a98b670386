/* IPv4 addresses as numbers in host order. What users write passes through these before it reaches a rule. */
#pragma once

#include "base/base.h"

typedef struct {
    uint32_t first;
    int bits;
} Range;

bool ipv4_parse(const char *text, uint32_t *ret);
/* In scratch memory. */
const char *ipv4_format(uint32_t address);
/* `text` in its plain form, or NULL if it is no IPv4 address. */
const char *ipv4_clean(const char *text);

/* "10.0.0.0/8", or a lone address. Bits past the prefix are dropped. */
bool range_parse(const char *text, Range *ret);
const char *range_format(Range range);
/* The same for our own constants, which cannot be wrong. */
Range range_of(const char *text);
bool range_has(Range range, uint32_t address);
