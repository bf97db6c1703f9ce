/* The distinct rows of a matrix of integers, by a hash table with linear probing. */
#ifndef CPU_ENCODER_DISTINCT_H
#define CPU_ENCODER_DISTINCT_H

#include "kernels/cpu/kernel.h"
#include "kernels/shared/murmur.h"

/* The caller lends both arrays, with an item for each row. */
typedef struct {
    int64_t count;
    int64_t *firsts; /* of each distinct row, where it first is */
    int64_t *places; /* of each row, which distinct one it is */
} distinct_rows;

/* The table is at most half full. */
INLINE int64_t slots_for(int64_t n_rows) {
    return (int64_t)2 << (64 - __builtin_clzll(n_rows | 1));
}

INLINE bool rows_are_equal(const int64_t *a, const int64_t *b, int64_t width) {
    int64_t differences = 0;
    for (int64_t i = 0; i < width; i++)
        differences |= a[i] ^ b[i];
    return !differences;
}

/* The rows are `stride` apart. */
INLINE void find_distinct(distinct_rows *found, const int64_t *rows, int64_t n_rows, int64_t width,
                          int64_t stride, int64_t *slots) {
    uint64_t mask = slots_for(n_rows) - 1;
    int64_t count = 0;
    memset(slots, -1, (mask + 1) * sizeof *slots);
    for (int64_t i = 0; i < n_rows; i++) {
        const int64_t *row = rows + i * stride;
        uint64_t hash = 0;
        for (int64_t column = 0; column < width; column++)
            hash = (rotated(hash, 23) ^ (uint64_t)row[column]) * 0x9E3779B97F4A7C15u;
        uint64_t slot = hash >> __builtin_clzll(mask);
        while (slots[slot] >= 0 &&
               !rows_are_equal(rows + found->firsts[slots[slot]] * stride, row, width))
            slot = (slot + 1) & mask;
        if (slots[slot] < 0) {
            found->firsts[count] = i;
            slots[slot] = count++;
        }
        found->places[i] = slots[slot];
    }
    found->count = count;
}

#endif
