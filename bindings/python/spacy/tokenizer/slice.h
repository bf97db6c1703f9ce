/* Stretches of well-formed UTF-8. */
#ifndef TOKENIZER_SLICE_H
#define TOKENIZER_SLICE_H

#include "bindings/python/stable_abi.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *start, *end;
} slice;

static inline slice between(const uint8_t *start, const uint8_t *end) {
    return (slice){.start = start, .end = end};
}

static inline slice slice_of(const char *bytes, size_t size) {
    return between((const uint8_t *)bytes, (const uint8_t *)bytes + size);
}

static inline size_t size_of(slice text) {
    return text.end - text.start;
}

/* A pattern may hold lone surrogates. */
static inline PyObject *str_of(slice text) {
    return PyUnicode_DecodeUTF8((const char *)text.start, size_of(text), "surrogatepass");
}

/* Reads a code point, and moves past it. */
static inline uint32_t take_char(const uint8_t **at) {
    uint32_t c = *(*at)++;
    if (c < 0x80)
        return c;
    int n_more = 1 + (c >= 0xE0) + (c >= 0xF0);
    for (c &= 0x3F >> n_more; n_more; n_more--)
        c = c << 6 | (*(*at)++ & 0x3F);
    return c;
}

static inline const uint8_t *previous_char(const uint8_t *at) {
    while ((*--at & 0xC0) == 0x80)
        continue;
    return at;
}

/* Appleby's MurmurHash64A, seeded as spaCy seeds it. spaCy takes texts with one hash to be one
 * text, so we may too. */
static inline uint64_t hash_of(slice text) {
    const uint64_t factor = 0xC6A4A7935BD1E995;
    uint64_t hash = 1 ^ size_of(text) * factor, block;
    for (; size_of(text) >= sizeof block; text.start += sizeof block) {
        memcpy(&block, text.start, sizeof block);
        block *= factor;
        hash = (hash ^ (block ^ block >> 47) * factor) * factor;
    }
    for (size_t i = 0; i < size_of(text); i++)
        hash ^= (uint64_t)text.start[i] << 8 * i;
    hash *= size_of(text) ? factor : 1;
    hash = (hash ^ hash >> 47) * factor;
    return hash ^ hash >> 47;
}

#endif
