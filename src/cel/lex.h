/* Splits an expression into tokens. */
#pragma once

#include "cel/program.h"

typedef enum {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_LITERAL, /* an integer is a magnitude, in `natural`; the parser knows its sign */
    TOKEN_SYMBOL,  /* operators, punctuation and "in" */
} TokenKind;

typedef struct {
    TokenKind kind;
    uint32_t offset, len;
    Value value;
} Token;

/* The first token at or after `offset`. A fault is reported, and gives TOKEN_END. */
Token lex_token(Source *source, uint32_t offset);
