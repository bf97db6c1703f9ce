/* spaCy's documents as its headers lay them out. The adapter checks those headers' fingerprints,
 * and the size of a Doc, before it calls anything that relies on this. */
#ifndef SPACY_DOCUMENTS_STRUCTS_H
#define SPACY_DOCUMENTS_STRUCTS_H

#include "bindings/python/stable_abi.h"

#include <stdint.h>

typedef struct {
    uint64_t flags, lang, id, length, orth, lower, norm, shape, prefix, suffix;
} spacy_lexeme;

typedef struct {
    const spacy_lexeme *lex;
    uint64_t morph;
    int32_t pos, spacy;
    uint64_t tag;
    int32_t idx;
    uint64_t lemma, norm;
    int32_t head;
    uint64_t dep;
    uint32_t l_kids, r_kids, l_edge, r_edge;
    int32_t sent_start, ent_iob;
    uint64_t ent_type, ent_kb_id, ent_id;
} spacy_token;

typedef struct {
    PyObject base;
    void *methods;
    PyObject *mem, *vocab, *vector, *vector_norm, *tensor, *cats, *user_data, *spans;
    spacy_token *tokens;
    float sentiment;
    PyObject *user_hooks, *user_token_hooks, *user_span_hooks;
    int has_unknown_spaces;
    PyObject *context;
    int length, max_length;
    PyObject *noun_chunks_iterator, *weak_references;
} spacy_doc;

/* spaCy's numbers for attributes. Those below N_FLAGS are bits of a lexeme's flags. */
enum { N_FLAGS = 64, ORTH = 65, LOWER, NORM, SHAPE, PREFIX, SUFFIX, LENGTH };
enum { LEMMA = 73, POS, TAG, DEP, ENT_IOB, ENT_TYPE, HEAD, SENT_START, SPACY };
enum { ENT_KB_ID = 452, MORPH, ENT_ID, IDX };

#endif
