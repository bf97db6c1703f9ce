/* The matches in a list of documents, and what Python gets of them. */
#ifndef SPACY_MATCHER_BATCH_H
#define SPACY_MATCHER_BATCH_H

#include "search.h"

typedef struct {
    PyObject *doc; /* or a Span */
    size_t first_row;
    int32_t n_tokens;
    const match *matches;
    size_t n_matches;
} document;

/* The documents that one thread takes at once. */
typedef struct {
    size_t first, end;
    search search;
} share;

typedef struct {
    pattern_set *set;
    const uint64_t *rows;
    GROWABLE(document) documents;
    GROWABLE(share) shares;
} searched_batch;

/* `docs` is a tuple, and `tokens` a matrix with their rows. False if Python has an exception.
 * Either way, the batch must be freed. */
bool search_batch(searched_batch *batch, PyObject *docs, PyObject *tokens);
void free_batch(searched_batch *batch);

/* For each document, a list of (key, start, end). */
PyObject *list_matches(const searched_batch *batch);

/* Sets the token of each match, in a batch of Docs. By a rule's key, `effects` has its precedence,
 * its token's index in a match, and the attrs. False, with nothing set, if an index is outside its
 * match or an attribute is not the token's own. */
PyObject *set_matched_tokens(const searched_batch *batch, PyObject *effects);

#endif
