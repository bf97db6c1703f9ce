/* When a score that came from a matrix product is accurate enough, on any device. The bounds
 * follow from the error of a dot product (Higham, Accuracy and Stability of Numerical
 * Algorithms, §3.1). */
#ifndef SHARED_DISTANCE_H
#define SHARED_DISTANCE_H

#include "base/sizes.h"

#include <inttypes.h>
#include <stdbool.h>

enum { COSINE, EUCLIDEAN, DOT }; /* as in nearest's choices */

enum {
    MOST_DEPTH = 256,   /* terms in one chain of a product: its length bounds the error */
    MOST_WIDTH = 32768, /* beyond this, adding up the chains would err too much */
    FEW_ROWS = 4,       /* against so few, memory is the limit, and a product gains nothing */
    CENTRE_ROWS = 27,   /* of B, from which the origin is taken */
};

/* The origin is the median of medians of three, column by column: an outlier would drag a mean
 * away from all the other rows. */
ON_ANY_DEVICE int64_t sampled_row(int64_t i, int64_t n_b) {
    return n_b * i / CENTRE_ROWS;
}

ON_ANY_DEVICE bool suits_products(int64_t n_a, int64_t n_b, int64_t width) {
    return smaller(n_a, n_b) > FEW_ROWS && width > 0 && width <= MOST_WIDTH;
}

/* Pairs closer than this fraction of |a|² + |b|² lose digits of their gradient in a product. */
#define LEAST_FRACTION (1.0 / 64)

/* |a|² + |b|² - 2ab errs by at most (length + 16)·u·(|a|² + |b|²), for chains of that length and
 * the unit roundoff u. Above this fraction of |a|² + |b|², that is under 1e-4 of its root in
 * float32. */
static inline double least_trusted_fraction(int64_t width, bool is_double) {
    int64_t length = even_part(width, MOST_DEPTH, 1) + divide_up(width, MOST_DEPTH);
    double fraction = is_double ? 0 : (double)(length + 16) * 0x1p-24 / 1.9e-4;
    return fraction > LEAST_FRACTION ? fraction : LEAST_FRACTION;
}

/* Rows of no width all tie, so the first k that are allowed win, however many there are. */
static inline int64_t rows_to_search(int64_t n_b, int64_t width, int64_t k, const void *allowed) {
    return width || allowed ? n_b : k;
}

/* The key by which pairs are ranked, smallest first. It is also the inverse of itself. */
ON_ANY_DEVICE double key_of(int64_t metric, double score) {
    return metric == EUCLIDEAN ? score : -score;
}

/* A pair whose key from a product is above this cannot beat the worst so far. */
ON_ANY_DEVICE double cutoff_above(int64_t metric, double worst) {
    return metric == DOT ? worst : metric == COSINE ? worst + 3e-5 : worst * (1 + 2e-4);
}

/* The error of a dot product depends on its rows. So a matrix product's result is raised by this
 * fraction of |a|·|b|, which makes it an upper bound. */
#define DOT_SLACK 6e-5

#define NEGATIVE_WEIGHT "weights must be at least 0, but weights[%" PRId64 "] is not"

#endif
