/* A tokenizer's five functions. Each is run as our own regular expression, or else called. */
#ifndef TOKENIZER_FUNCTIONS_H
#define TOKENIZER_FUNCTIONS_H

#include "regex.h"

typedef enum { PREFIX_SEARCH, SUFFIX_SEARCH, INFIX_FINDITER, TOKEN_MATCH, URL_MATCH, N_ROLES } role;

typedef struct {
    PyObject *name; /* of the tokenizer's attribute; NULL if it has no such function */
    regex compiled;
} tokenizer_function;

typedef GROWABLE(slice) slice_list;

/* Each of these fails on an exception, and on an answer that does not lie within the text. */

/* 1 or 0, and negative on failure. */
int function_matches(const tokenizer_function *function, PyObject *tokenizer, slice text);

/* In bytes, and negative on failure. It is as long as the match, wherever that is. */
Py_ssize_t size_of_affix(const tokenizer_function *function, PyObject *tokenizer, slice text,
                         bool is_suffix);

/* Replaces what the list held. */
bool find_infixes(const tokenizer_function *function, PyObject *tokenizer, slice text,
                  slice_list *infixes);

#endif
