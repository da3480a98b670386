/* Reading and writing protobuf fields. All outside bytes pass through wire_read(), which checks bounds. */
#include "schema/wire.h"

#define VARINT_MAX_BYTES 10

bool wire_read_varint(Bytes *in, uint64_t *ret)
{
    uint64_t value = 0;
    for (size_t i = 0; i < MIN(in->len, VARINT_MAX_BYTES); i++) {
        value |= (uint64_t)(in->data[i] & 0x7f) << (7 * i);
        if (!(in->data[i] & 0x80)) {
            *in = (Bytes){ in->data + i + 1, in->len - i - 1 };
            *ret = value;
            return true;
        }
    }
    return false;
}

static bool take(Bytes *in, uint64_t len, Bytes *ret)
{
    if (len > in->len)
        return false;
    *ret = (Bytes){ in->data, len };
    *in = (Bytes){ in->data + len, in->len - len };
    return true;
}

bool wire_read(Bytes *in, WireField *ret)
{
    uint64_t tag, value = 0;
    Bytes fixed;
    if (!wire_read_varint(in, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *ret = (WireField){ .number = (uint32_t)(tag >> 3), .type = (WireType)(tag & 7) };
    switch (ret->type) {
    case WIRE_VARINT:
        return wire_read_varint(in, &ret->value);
    case WIRE_BYTES:
        return wire_read_varint(in, &value) && take(in, value, &ret->bytes);
    case WIRE_FIXED32:
    case WIRE_FIXED64:
        if (!take(in, ret->type == WIRE_FIXED64 ? 8 : 4, &fixed))
            return false;
        memcpy(&value, fixed.data, fixed.len);
        ret->value = GUINT64_FROM_LE(value);
        return true;
    default:
        return false;
    }
}

static void write_varint(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

void wire_write_int(GString *out, uint32_t number, int64_t value)
{
    write_varint(out, number << 3 | WIRE_VARINT);
    write_varint(out, (uint64_t)value);
}

void wire_write_double(GString *out, uint32_t number, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    bits = GUINT64_TO_LE(bits);
    write_varint(out, number << 3 | WIRE_FIXED64);
    g_string_append_len(out, (const char *)&bits, sizeof(bits));
}

void wire_write_bytes(GString *out, uint32_t number, Bytes bytes)
{
    write_varint(out, number << 3 | WIRE_BYTES);
    write_varint(out, bytes.len);
    if (bytes.len)
        g_string_append_len(out, bytes.data, (gssize)bytes.len);
}

/* Most messages are short, so one byte is set aside for the length, and longer ones are moved up. */
size_t wire_open(GString *out, uint32_t number)
{
    write_varint(out, number << 3 | WIRE_BYTES);
    g_string_append_c(out, '\0');
    return out->len;
}

void wire_close(GString *out, size_t opened)
{
    char rest[VARINT_MAX_BYTES];
    size_t len = out->len - opened, count = 0;
    out->str[opened - 1] = (char)(len >= 0x80 ? len | 0x80 : len);
    for (len >>= 7; len; len >>= 7)
        rest[count++] = (char)(len >= 0x80 ? len | 0x80 : len);
    if (count)
        g_string_insert_len(out, (gssize)opened, rest, (gssize)count);
}
