/* The characters that one atom of a regular expression matches: a literal, a class or an escape. */
#ifndef TOKENIZER_CHAR_SET_H
#define TOKENIZER_CHAR_SET_H

#include "bindings/python/spacy/growable.h"
#include "bindings/python/spacy/hash_map.h"
#include "slice.h"

/* UTF-8 never has this byte, so it stands for what lies before and after a text. */
enum { EDGE = 0xFF };

typedef struct {
    uint64_t bits[4];
} byte_set;

static inline bool has_byte(const byte_set *set, uint8_t byte) {
    return set->bits[byte / 64] >> byte % 64 & 1;
}

static inline void add_bytes(byte_set *set, int first, int last) {
    for (int byte = first; byte <= last; byte++)
        set->bits[byte / 64] |= UINT64_C(1) << byte % 64;
}

typedef struct {
    uint32_t first, last;
} char_range;

/* Members are found a block at a time, when a text first has a character of that block. */
enum { CHARS_IN_BLOCK = 32 };

typedef struct {
    byte_set bytes;  /* the members in ASCII, and at least every byte of the other members */
    hash_map blocks; /* from a block's number to a bit for each member, with one more bit on top */
    GROWABLE(char_range) ranges;
    bool is_negated;
    PyObject *compiled; /* if not NULL, the atom as `re` compiled it, which decides instead */
} char_set;

/* Fills in a set of all zeros. `re_compile` is `re.compile` with the pattern's flags. It is asked
 * about categories such as \w, and where case is ignored, since those follow Python's Unicode. */
bool read_char_set(char_set *set, slice atom, PyObject *re_compile, bool ignores_case);

/* Enters a block in `blocks`, and returns its value. 0 on failure. */
uint64_t learn_block(char_set *set, uint32_t block);

void clear_char_set(char_set *set);

#endif
