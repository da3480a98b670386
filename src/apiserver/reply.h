/* How an answer is shaped and encoded, which the Accept header chooses. */
#pragma once

#include "apiserver/server.h"

typedef enum {
    ENCODING_JSON,
    ENCODING_YAML,
    ENCODING_PROTOBUF
} Encoding;
typedef enum {
    SHAPE_WHOLE,
    SHAPE_TABLE,
    SHAPE_METADATA,
    SHAPE_DISCOVERY
} Shape;
typedef enum {
    ROW_METADATA,
    ROW_NONE,
    ROW_OBJECT
} RowObject;

typedef struct {
    Encoding encoding;
    Shape shape;
    RowObject row_object; /* what each row of a Table carries */
    bool beta;            /* Tables and metadata as meta.k8s.io/v1beta1 */
    bool pretty;
} Format;

/* The first format in the Accept header that has one of `shapes` (a bit for each), and is not protobuf
 * unless that is possible. Fails with REASON_NOT_ACCEPTABLE. */
int format_choose(const HttpExchange *exchange, unsigned shapes, bool protobuf, Format *ret, Error *err);
int call_format(const Call *call, Format *ret, Error *err);

/* One object in the format's shape. */
const Doc *format_shape(Format format, const Kind *kind, const Doc *object);
/* Answer a call with its object, list or Status. */
void reply_result(Call *call, Format format, int status, const Doc *result);
void reply_warnings(const Call *call);
