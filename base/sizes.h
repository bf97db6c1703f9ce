/* Arithmetic on sizes. */
#ifndef BASE_SIZES_H
#define BASE_SIZES_H

#include <stdint.h>

enum { CACHE_LINE = 64 };

#ifdef __CUDACC__
# define ON_ANY_DEVICE static inline __host__ __device__
#else
# define ON_ANY_DEVICE static inline
#endif

ON_ANY_DEVICE int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

ON_ANY_DEVICE int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

ON_ANY_DEVICE int64_t divide_up(int64_t n, int64_t unit) {
    return (n + unit - 1) / unit;
}

ON_ANY_DEVICE int64_t round_up(int64_t n, int64_t unit) {
    return divide_up(n, unit) * unit;
}

/* For a kernel with LOPS_TOLERATES_RACES: the index, read just once and held to [0, last]. */
#define BOUNDED_INDEX(place, last) bounded(*(volatile __typeof__(*(place)) *)(place), last)

ON_ANY_DEVICE int64_t bounded(int64_t index, int64_t last) {
    return (uint64_t)index < (uint64_t)last ? index : last;
}

/* The size of the fewest equal parts of n, in whole units, that are at most about `most`. */
ON_ANY_DEVICE int64_t even_part(int64_t n, int64_t most, int64_t unit) {
    return round_up(n <= most ? larger(n, 1) : divide_up(n, divide_up(n, most)), unit);
}

#endif
