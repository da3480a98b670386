/* Parsing and printing IPv4 addresses and ranges. */
#include "network/address.h"

#include <arpa/inet.h>

bool ipv4_parse(const char *text, uint32_t *ret)
{
    struct in_addr address;
    if (inet_pton(AF_INET, text, &address) != 1)
        return false;
    *ret = ntohl(address.s_addr);
    return true;
}

const char *ipv4_format(uint32_t address)
{
    return strf("%u.%u.%u.%u", address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255);
}

const char *ipv4_clean(const char *text)
{
    uint32_t address;
    return ipv4_parse(text, &address) ? ipv4_format(address) : NULL;
}

static uint32_t mask_of(int bits)
{
    return bits ? UINT32_MAX << (32 - bits) : 0;
}

bool range_parse(const char *text, Range *ret)
{
    const char *host, *length;
    int64_t bits = 32;
    uint32_t address;
    if (str_cut(text, "/", &host, &length) && (!str_to_int(length, &bits) || bits < 0 || bits > 32))
        return false;
    if (!ipv4_parse(host, &address))
        return false;
    *ret = (Range){ address & mask_of((int)bits), (int)bits };
    return true;
}

const char *range_format(Range range)
{
    return strf("%s/%d", ipv4_format(range.first), range.bits);
}

Range range_of(const char *text)
{
    Range range;
    if (!range_parse(text, &range))
        g_error("%s is no range", text);
    return range;
}

bool range_has(Range range, uint32_t address)
{
    return (address & mask_of(range.bits)) == range.first;
}
