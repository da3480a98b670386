/* The protobuf wire format, with no schema: numbered fields that hold a number or some bytes. */
#pragma once

#include "base/base.h"

#define PROTOBUF_MAGIC ((Bytes){ "k8s", 4 })

typedef enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
} WireType;

typedef struct {
    uint32_t number;
    WireType type;
    union {
        uint64_t value;
        Bytes bytes; /* for WIRE_BYTES */
    };
} WireField;

/* Each takes one thing from the front of *in. False if it is malformed or cut short. */
bool wire_read_varint(Bytes *in, uint64_t *ret);
bool wire_read(Bytes *in, WireField *ret);

void wire_write_int(GString *out, uint32_t number, int64_t value);
void wire_write_double(GString *out, uint32_t number, double value);
void wire_write_bytes(GString *out, uint32_t number, Bytes bytes);
/* Whatever is appended between the two becomes the field's bytes. */
size_t wire_open(GString *out, uint32_t number);
void wire_close(GString *out, size_t opened);
