/* Sparse rows times a dense matrix, for the encoder's backward pass.
 *
 * Only the winning piece of each maxout has a gradient, so a dense product would mostly multiply
 * zeros. A sparse row is a list, and each of its entries selects one row of the matrix. The matrix
 * is taken in strips of columns that fit the L1 cache, and a strip's sums stay in registers. */
#ifndef CPU_ENCODER_SPARSE_PRODUCT_H
#define CPU_ENCODER_SPARSE_PRODUCT_H

#include "kernels/cpu/kernel.h"

enum { MOST_SPARSE_VECTORS = 12, CACHED_STRIP_BYTES = 24 << 10 };

/* For each list, out += Σᵢ factors[i]·(the strip that entry i selects), in whole vectors. */
typedef struct {
    int64_t n_lists, list_stride;
    const int32_t *indices;
    const real *factors;
    const real *strips;
    int64_t n_vectors;
    real *out;
    int64_t out_stride;
    /* Either each list has a length of its own, and a strip starts at indices[i], */
    const int32_t *counts;
    /* or all have this one, and a strip starts at i·step + indices[i]·stride. */
    int64_t count, step, stride;
} sparse_product;

void add_sparse_product(const sparse_product *p) IN_REALS(add_sparse_product);

#endif
