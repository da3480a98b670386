/* Functions. Each library is a table of overloads, which the checker, the estimator and the evaluator all
 * read. */
#pragma once

#include "cel/program.h"

typedef struct {
    Run *run;
    const Node *node;
    const Value *args; /* the receiver first; they have the signature's tags, and none is an error */
    size_t count;
    int variant;
} Invocation;

typedef Value Function(const Invocation *call);

/* How Kubernetes prices a call. Unless it says otherwise, a size is the first argument's. */
typedef enum {
    PRICE_UNIT,
    PRICE_SCAN,     /* a tenth of the size */
    PRICE_REWRITE,  /* the same, for a result that is no larger */
    PRICE_ENCODE,   /* the same, for up to four times the size */
    PRICE_QUOTE,    /* the same, for up to twice the size */
    PRICE_TWICE,    /* two scans */
    PRICE_SPLIT,    /* the same, for no more parts than characters */
    PRICE_REPLACE,  /* the same, for a result that may grow */
    PRICE_AFFIX,    /* estimated as a scan of the second */
    PRICE_COMPARE,  /* a scan of the smaller */
    PRICE_CONCAT,   /* a scan of both */
    PRICE_APPEND,   /* one unit, for a result with the items of both */
    PRICE_CONTAINS, /* the product of scans of both */
    PRICE_MEMBER,   /* the size of the second */
    PRICE_PAIRS,    /* the product of the sizes, `variant` times */
    PRICE_REGEX,
    PRICE_TRAVERSE,
    PRICE_JOIN,
    PRICE_INDEX,
    PRICE_SAME,     /* one unit, for the argument itself */
    PRICE_FALLBACK, /* free; the second is evaluated only if the first is an empty optional */
    PRICE_NETWORK,
    PRICE_VALIDATE,
    PRICE_SELECTOR,
    PRICE_AUTHORIZE,
} Price;

struct Overload {
    const char *name;
    const char *signature; /* "(int, int) bool", or with a receiver "list(A).(A) int" */
    Function *function;
    Price price;
    int variant; /* tells apart the overloads that share a function */
};

/* Each ends with a zeroed row. */
extern const Overload cel_operators[], cel_conversions[], cel_times[], cel_strings[], cel_collections[],
    cel_networks[], cel_measures[], cel_formats[], cel_authorizer[];

#define COST_LIST 10
#define COST_MAP 30

/* What a call costs; and one turn of a loop, apart from its test and body. */
uint64_t cel_price(const Overload *overload, const Invocation *call);
uint64_t cel_turn_cost(const Node *loop);

/* What libraries share. */
Function cel_arithmetic, cel_same, cel_index, cel_list_index_of, cel_format_string;
Value cel_timestamp(int64_t seconds, int64_t nanos);
Value cel_parse_timestamp(const char *text);
const char *cel_format_timestamp(Value timestamp);
/* ".5" for half a second, and "" for none. */
const char *cel_fraction(int64_t nanos);
bool cel_library_equal(Value a, Value b);
bool cel_network_equal(Value a, Value b);
const char *cel_network_spelling(Value value);
/* The size of the pattern that checking a format is priced as. */
uint64_t cel_format_weight(Value format);
/* The authorizer of the review's user; with `for_resource`, already narrowed to the request's resource. */
Value cel_authorizer_of(const CelReview *review, bool for_resource);
