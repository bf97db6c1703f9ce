/* The search for all matches in some documents, one after the other. */
#ifndef SPACY_MATCHER_SEARCH_H
#define SPACY_MATCHER_SEARCH_H

#include "patterns.h"

typedef struct {
    uint32_t rule;
    int32_t start, end;
} match;

/* A pattern that has taken the tokens from `start` to the present one, and is now at `step`. */
typedef struct {
    uint32_t step;
    int32_t start;
} thread;

typedef GROWABLE(thread) thread_list;
typedef GROWABLE(uint64_t) pair_list; /* of two 32-bit numbers, which sort by the upper */

typedef struct {
    pattern_set *set;
    size_t width;            /* of a token's row */
    bool has_failed;         /* for lack of memory, unless Python has an exception */
    GROWABLE(match) matches; /* of all documents so far */

    /* The present document. */
    PyObject *doc;
    const uint64_t *rows;
    int32_t n_tokens;
    PyObject *token; /* the last that Python was asked about */
    int32_t token_place;
    hash_map answers; /* of the predicates BY_TOKEN, by predicate and token */

    pair_list seeds;        /* the tokens and patterns at which a match may start */
    hash_map unseeded;      /* by pattern, the first token that it has not looked back at */
    GROWABLE(uint32_t) met; /* the triggers that a new value meets */

    thread_list threads, forks;
    hash_map visited;  /* by step and start, 1 + the last token for which a thread was there */
    hash_map reported; /* by rule, start and the parity of the end, the last end */
} search;

static inline uint64_t pair(uint32_t upper, uint32_t lower) {
    return (uint64_t)upper << 32 | lower;
}

static inline uint64_t value_at(const search *s, int32_t token, uint32_t at) {
    assert(token >= 0 && token < s->n_tokens && at < s->width);
    return s->rows[token * s->width + at];
}

/* ---- conditions.c ---- */

bool python_says(search *s, const condition *c, int32_t token);

/* False only if the step would not take the token, as far as that is known without Python. */
bool may_take(const search *s, const step *at, int32_t token);
bool takes(search *s, const step *at, int32_t token);

/* Counts things that the set is about to remember. It forgets all, if they are too many. */
void make_room(pattern_set *set, size_t count);

/* ---- seeds.c ---- */

/* Fills `seeds`, in order. False if there are too many, so that every pattern must be tried. */
bool find_seeds(search *s);

/* Quick if they are nearly in order. */
void sort_pairs(uint64_t *pairs, size_t count);

/* ---- search.c ---- */

/* Appends the matches of the present document, in spaCy's order. */
void search_document(search *s);

void free_search(search *s);

#endif
