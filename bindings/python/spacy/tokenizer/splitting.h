/* Splits a text at whitespace into chunks, and those into tokens.
 *
 * Callers hold the GIL, but any call to Python may let another thread in. So all that a caller is
 * working on is its own, and it keeps no pointer into the cache across such a call. */
#ifndef TOKENIZER_SPLITTING_H
#define TOKENIZER_SPLITTING_H

#include "functions.h"
#include "special_cases.h"

typedef struct {
    tokenizer_function functions[N_ROLES];
    special_cases special;
    chunk_table cache;
    bool has_users_function;
} tokenizer_rules;

/* The work on one text. The caller fills in the first four fields, and frees the tokens. */
typedef struct {
    tokenizer_rules *rules;
    PyObject *tokenizer;
    PyObject *add_string; /* stores a string in the vocab, and gives its id */
    size_t max_cached;    /* no chunk is added to a cache of so many */
    token_list tokens;
    bool has_met_special_case; /* other than in the cache */
    token_list suffixes;       /* of the present chunk, from its end inwards */
    slice_list infixes;
} splitting;

/* False with no exception set means that the text must be left to spaCy. */
bool split_text(splitting *s, slice text);

#endif
