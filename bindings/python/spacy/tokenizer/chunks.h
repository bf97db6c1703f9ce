/* Tokens, and tables of the tokens that chunks of text turn into. */
#ifndef TOKENIZER_CHUNKS_H
#define TOKENIZER_CHUNKS_H

#include "bindings/python/spacy/growable.h"
#include "bindings/python/spacy/hash_map.h"

#include <assert.h>

typedef struct {
    uint64_t orth, norm; /* spaCy's ids of strings; a norm of 0 leaves the lexeme's */
    uint32_t size;       /* in bytes */
    bool has_space;
} token;

typedef GROWABLE(token) token_list;

typedef struct {
    const token *first;
    size_t count;
} token_span;

static inline token_span span_of(const token_list *list, size_t start, size_t end) {
    return (token_span){.first = list->items + start, .count = end - start};
}

static inline bool append_tokens(token_list *list, token_span span) {
    if (!RESERVE(*list, list->count + span.count))
        return false;
    for (size_t i = 0; i < span.count; i++)
        list->items[list->count++] = span.first[i];
    return true;
}

/* All zeros is an empty one. */
typedef struct {
    hash_map places; /* from a chunk's hash to where its tokens start, and below that their count */
    token_list tokens;
} chunk_table;

/* Empty if the table lacks the chunk. Good until the table changes, so until Python is called. */
static inline token_span look_up_chunk(const chunk_table *table, uint64_t hash) {
    uint64_t place = map_get(&table->places, hash);
    return (token_span){.first = place ? table->tokens.items + (place >> 32) : NULL,
                        .count = (uint32_t)place};
}

static inline bool enter_chunk(chunk_table *table, uint64_t hash, token_span span) {
    assert(span.count && table->tokens.count + span.count <= UINT32_MAX);
    uint64_t place = (uint64_t)table->tokens.count << 32 | span.count;
    return append_tokens(&table->tokens, span) && map_put(&table->places, hash, place);
}

static inline void clear_chunks(chunk_table *table) {
    map_clear(&table->places);
    free(table->tokens.items);
    *table = (chunk_table){0};
}

#endif
