/* A compiled expression is its syntax tree, with what the checker found out written into the nodes. */
#pragma once

#include "base/regex.h"
#include "cel/value.h"

#define CEL_MAX_LENGTH 100000 /* characters */
#define CEL_MAX_DEPTH 250
#define CEL_MAX_ARGS 4

typedef enum {
    NODE_LITERAL,
    NODE_NAME,
    NODE_SELECT,          /* args[0].name */
    NODE_SELECT_OPTIONAL, /* args[0].?name */
    NODE_HAS,             /* has(args[0].name) */
    NODE_CALL,            /* operators too; a receiver is args[0] */
    NODE_AND,
    NODE_OR,
    NODE_CONDITIONAL,
    NODE_LIST,
    NODE_MAP,  /* key, value, key, value */
    NODE_LOOP, /* a macro over args[0] */
} NodeKind;

typedef enum {
    LOOP_ALL,
    LOOP_EXISTS,
    LOOP_EXISTS_ONE,
    LOOP_FILTER,
    LOOP_LIST, /* map and transformList */
    LOOP_MAP,
    LOOP_MAP_ENTRIES,
    LOOP_BIND, /* cel.bind(): one turn, with args[0] itself */
    LOOP_OPTIONAL,
    LOOP_OPTIONAL_FLAT,
} LoopKind;

typedef struct Node Node;
typedef struct Overload Overload;

/* An overload that a call may turn out to mean, with the tags that its arguments must then have. */
typedef struct Candidate {
    const Overload *overload;
    uint8_t tags[CEL_MAX_ARGS];
    struct Candidate *next;
} Candidate;

struct Node {
    uint8_t kind;
    bool receiver; /* a call written x.f() */
    bool optional; /* an item or a key written with "?" */
    uint16_t height;
    uint32_t offset; /* in the source, for messages */
    uint32_t count;
    uint32_t slot; /* where a name's value is, or a loop puts its variables' */
    Node **args;
    const char *name;
    const CelType *type; /* in scratch memory: only while compiling */
    union {
        Value literal; /* also of a list or map that has only literals */
        const CelField *field;
        struct {
            Candidate *candidates;
            const Regex *regex; /* the pattern, if it is a literal */
        };
        struct {
            LoopKind loop;
            const char *second; /* the name of a second variable, after `name` */
            Node *test, *body;  /* either may be NULL */
        };
    };
};

struct CelProgram {
    const Node *root;
    const CelType *result, *self;
    size_t slot_count;
    uint32_t used; /* a bit for each declared variable that it names */
    uint64_t estimate;
    bool optional_old;
};

/* A variable; its place in the array is its slot. With no type it is not declared. */
typedef struct {
    const char *name;
    const CelType *type;
} Declaration;

/* The faults found in one expression. */
typedef struct {
    CelEnv *env;
    const char *text;
    struct Issue *issues;
    size_t issue_count;
} Source;

void source_fault(Source *source, uint32_t offset, const char *format, ...) PRINTF(3, 4);

/* The steps of compiling. The first two report to `source`; parsing stops at its first fault, with NULL. */
Node *cel_parse(Source *source);
void cel_check(Source *source, Node *root, const Declaration *variables, size_t count, CelProgram *program);
uint64_t cel_estimate(const CelProgram *program);
/* All of them. */
int cel_compile(CelEnv *env, const char *text, const Declaration *variables, size_t count, CelProgram **ret,
                Error *err);

/* Evaluate with these values for the declared variables. */
Value cel_evaluate(const CelProgram *program, const Value *variables, size_t count, Run *run);
/* Give a result the form that cel.h promises. */
int cel_conclude(const Run *run, Value result, const Doc **ret, Error *err);
/* The value of one of a policy's variables, computed when first needed. */
Value cel_variable(Run *run, const CelField *variable);
