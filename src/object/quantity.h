/* Resource quantities such as "100m" and "1.5Gi", held exactly. */
#pragma once

#include "doc/doc.h"

typedef enum {
    QUANTITY_DECIMAL,  /* 12M */
    QUANTITY_BINARY,   /* 12Mi */
    QUANTITY_EXPONENT, /* 12e6 */
} QuantityFormat;

/* Zeroed, it is 0. */
typedef struct {
    __int128 nanos;
    QuantityFormat format;
} Quantity;

/* Fails with REASON_BAD_REQUEST and upstream's message. */
int quantity_parse(const char *text, Quantity *ret, Error *err);
/* The canonical spelling. */
const char *quantity_format(Quantity quantity);
/* How the API spells `text` once it has read it: canonically, except that some spellings close to the
 * canonical one ("1.500", "+1") are kept. Returns `text` itself if that is the answer. */
int quantity_respell(const char *text, const char **ret, Error *err);
/* The quantity in a string or a number; 0 if it is absent or malformed. */
Quantity quantity_of(const Doc *value);
const Doc *doc_of_quantity(Quantity quantity);
Quantity quantity_from_units(int64_t units, QuantityFormat format);
Quantity quantity_from_millis(int64_t millis, QuantityFormat format);

/* Rounded up, and saturating. */
int64_t quantity_units(Quantity quantity);
int64_t quantity_millis(Quantity quantity);

int quantity_compare(Quantity a, Quantity b);
Quantity quantity_add(Quantity a, Quantity b);
Quantity quantity_subtract(Quantity a, Quantity b);

/* Resource lists: objects of quantities by resource name. NULL is an empty one. */
Quantity resources_get(const Doc *list, const char *name);
const Doc *resources_add(const Doc *a, const Doc *b);
const Doc *resources_subtract(const Doc *a, const Doc *b);
const Doc *resources_max(const Doc *a, const Doc *b);
