/* The integer expressions in which shapes, bounds and rules are written. They read as Python's
 * do:
 *
 *   expr       = comparison [ "if" name "else" expr ]
 *   comparison = sum [ ( ">=" | "<=" | "==" ) sum ]
 *   sum        = product { ( "+" | "-" ) product }
 *   product    = factor { ( "*" | "/" ) factor }       division must be exact
 *   factor     = number | name | "-" factor | "(" expr ")"
 */
#ifndef RUNTIME_EXPR_H
#define RUNTIME_EXPR_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_SYMBOLS = 32, MAX_NODES = 192, MAX_NAME = 32 };

typedef uint8_t expr_id; /* 0 is no expression */
typedef uint32_t symbol_set;

typedef struct {
    char operation; /* '#' number, '$' symbol, '?' choice by symbol, or the operator's first sign */
    expr_id left, right;
    int64_t value; /* the number, or the symbol's index */
} expr_node;

/* The expressions of one op and the names that they share. */
typedef struct {
    int n_symbols, n_nodes;
    char names[MAX_SYMBOLS][MAX_NAME];
    expr_node nodes[MAX_NODES + 1];
} expr_pool;

typedef enum { EXPR_OK, EXPR_OVERFLOW, EXPR_INEXACT } expr_status;

static inline symbol_set symbol_bit(int symbol) {
    return (symbol_set)1 << symbol;
}

/* The length of the identifier at the start of `text`. */
int name_length(const char *text);
/* Skips spaces and, if it is next, the token. */
bool skip_token(const char **text, const char *token);

/* Both return -1 on failure. */
int find_symbol(const expr_pool *pool, const char *name, int length);
int add_symbol(expr_pool *pool, const char *name, int length);

/* Advances `text` past one expression. Returns 0 if it is malformed or too large. */
expr_id expr_parse(expr_pool *pool, const char **text);
symbol_set expr_symbols(const expr_pool *pool, expr_id expr);
/* The symbol that the expression is once its choices are made, or -1. */
int expr_as_symbol(const expr_pool *pool, expr_id expr, const int64_t *values);
expr_status expr_evaluate(const expr_pool *pool, expr_id expr, const int64_t *values,
                          int64_t *result);

#endif
