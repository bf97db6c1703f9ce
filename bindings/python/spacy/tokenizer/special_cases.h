/* The special cases, and the last pass, which finds those that splitting has torn apart. */
#ifndef TOKENIZER_SPECIAL_CASES_H
#define TOKENIZER_SPECIAL_CASES_H

#include "chunks.h"
#include "slice.h"

typedef struct {
    hash_map children; /* by the next token's orth */
    bool ends_phrase;
} phrase_node;

/* All zeros has none. */
typedef struct {
    chunk_table by_text;
    GROWABLE(phrase_node) phrases; /* a trie of the tokens into which they would be torn */
} special_cases;

/* The node to which an orth leads, which is added if need be. The root is 0, and so is failure. */
size_t extend_phrase(special_cases *cases, size_t node, uint64_t orth);

/* The tokens must cover the text. False if there is no memory. */
bool restore_special_cases(const special_cases *cases, slice text, token_list *tokens,
                           bool *is_first_restored);

void clear_special_cases(special_cases *cases);

#endif
