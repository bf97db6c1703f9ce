#include "runtime/expr.h"

#include <assert.h>
#include <string.h>

enum { MAX_NESTING = 16 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

int name_length(const char *text) {
    int length = 0;
    while (is_letter(text[length]) || (length > 0 && is_digit(text[length])))
        length++;
    return length;
}

bool skip_token(const char **text, const char *token) {
    *text += strspn(*text, " ");
    int length = (int)strlen(token);
    if (strncmp(*text, token, length) != 0 || (is_letter(*token) && name_length(*text) != length))
        return false;
    *text += length;
    return true;
}

int find_symbol(const expr_pool *pool, const char *name, int length) {
    for (int symbol = 0; symbol < pool->n_symbols; symbol++)
        if (strncmp(pool->names[symbol], name, length) == 0 && pool->names[symbol][length] == 0)
            return symbol;
    return -1;
}

int add_symbol(expr_pool *pool, const char *name, int length) {
    int symbol = find_symbol(pool, name, length);
    if (symbol >= 0 || length == 0 || length >= MAX_NAME || pool->n_symbols == MAX_SYMBOLS)
        return symbol;
    memcpy(pool->names[pool->n_symbols], name, length);
    pool->names[pool->n_symbols][length] = 0;
    return pool->n_symbols++;
}

/* ---- Parsing ---- */

typedef struct {
    expr_pool *pool;
    const char *text;
    int nesting;
} parser;

static expr_id add_node(parser *p, char operation, expr_id left, expr_id right, int64_t value) {
    bool is_leaf = operation == '#' || operation == '$';
    if (p->pool->n_nodes == MAX_NODES || value < 0 || !(is_leaf || (left && right)))
        return 0;
    p->pool->nodes[++p->pool->n_nodes] =
        (expr_node){.operation = operation, .left = left, .right = right, .value = value};
    return (expr_id)p->pool->n_nodes;
}

static int parse_name(parser *p) {
    skip_token(&p->text, "");
    int length = name_length(p->text);
    p->text += length;
    return add_symbol(p->pool, p->text - length, length);
}

static expr_id parse_expr(parser *p);

static expr_id parse_factor(parser *p) {
    if (skip_token(&p->text, "(")) {
        expr_id inner = parse_expr(p);
        return skip_token(&p->text, ")") ? inner : 0;
    }
    if (skip_token(&p->text, "-")) {
        expr_id zero = add_node(p, '#', 0, 0, 0);
        return zero ? add_node(p, '-', zero, parse_factor(p), 0) : 0;
    }
    if (!is_digit(*p->text))
        return add_node(p, '$', 0, 0, parse_name(p));
    int64_t number = 0;
    for (; is_digit(*p->text); p->text++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *p->text - '0', &number))
            return 0;
    return add_node(p, '#', 0, 0, number);
}

/* Operators by level, loosest first. */
static expr_id parse_binary(parser *p, int level) {
    static const char *const levels[][4] = {{">=", "<=", "=="}, {"+", "-"}, {"*", "/"}};
    if (level == 3)
        return parse_factor(p);
    expr_id left = parse_binary(p, level + 1);
    for (const char *const *sign = levels[level]; left && *sign;) {
        if (!skip_token(&p->text, *sign)) {
            sign++;
            continue;
        }
        left = add_node(p, **sign, left, parse_binary(p, level + 1), 0);
        if (level == 0)
            break; /* Python would chain a second comparison */
        sign = levels[level];
    }
    return left;
}

static expr_id parse_expr(parser *p) {
    if (++p->nesting > MAX_NESTING)
        return 0;
    expr_id expr = parse_binary(p, 0);
    if (expr && skip_token(&p->text, "if")) {
        int flag = parse_name(p);
        expr = skip_token(&p->text, "else") ? add_node(p, '?', expr, parse_expr(p), flag) : 0;
    }
    p->nesting--;
    return expr;
}

expr_id expr_parse(expr_pool *pool, const char **text) {
    parser p = {.pool = pool, .text = *text};
    expr_id expr = parse_expr(&p);
    *text = p.text;
    return expr;
}

/* ---- Evaluating ---- */

symbol_set expr_symbols(const expr_pool *pool, expr_id expr) {
    if (!expr)
        return 0;
    const expr_node *node = &pool->nodes[expr];
    symbol_set own =
        node->operation == '$' || node->operation == '?' ? symbol_bit((int)node->value) : 0;
    return own | expr_symbols(pool, node->left) | expr_symbols(pool, node->right);
}

static const expr_node *chosen(const expr_pool *pool, expr_id expr, const int64_t *values) {
    assert(expr > 0 && expr <= pool->n_nodes);
    const expr_node *node = &pool->nodes[expr];
    while (node->operation == '?')
        node = &pool->nodes[values[node->value] ? node->left : node->right];
    return node;
}

int expr_as_symbol(const expr_pool *pool, expr_id expr, const int64_t *values) {
    const expr_node *node = chosen(pool, expr, values);
    return node->operation == '$' ? (int)node->value : -1;
}

expr_status expr_evaluate(const expr_pool *pool, expr_id expr, const int64_t *values,
                          int64_t *result) {
    const expr_node *node = chosen(pool, expr, values);
    if (node->operation == '#' || node->operation == '$') {
        *result = node->operation == '#' ? node->value : values[node->value];
        return EXPR_OK;
    }
    int64_t a, b;
    expr_status status = expr_evaluate(pool, node->left, values, &a);
    if (status == EXPR_OK)
        status = expr_evaluate(pool, node->right, values, &b);
    if (status != EXPR_OK)
        return status;
    switch (node->operation) {
    case '+':
        return __builtin_add_overflow(a, b, result) ? EXPR_OVERFLOW : EXPR_OK;
    case '-':
        return __builtin_sub_overflow(a, b, result) ? EXPR_OVERFLOW : EXPR_OK;
    case '*':
        return __builtin_mul_overflow(a, b, result) ? EXPR_OVERFLOW : EXPR_OK;
    case '/':
        if (b <= 0 || a % b != 0)
            return EXPR_INEXACT;
        *result = a / b;
        return EXPR_OK;
    case '>':
        *result = a >= b;
        return EXPR_OK;
    case '<':
        *result = a <= b;
        return EXPR_OK;
    default:
        assert(node->operation == '=');
        *result = a == b;
        return EXPR_OK;
    }
}
