/* A sparse row times a dense matrix, for the encoder's backward pass.
 *
 * Only the winning piece of each maxout has a gradient, so a dense product would mostly multiply
 * zeros. Each entry of the sparse row selects one row of the matrix. The matrix is taken in
 * strips of columns that fit the L1 cache, and a strip's sums stay in registers. */
#ifndef CPU_ENCODER_SPARSE_PRODUCT_H
#define CPU_ENCODER_SPARSE_PRODUCT_H

#include "kernels/cpu/kernel.h"

enum { STRIP_VECTORS = VECTOR_BYTES == 64 ? 8 : 12, CACHED_STRIP_BYTES = 24 << 10 };

INLINE int64_t strip_width(int64_t width) {
    return even_part(width, STRIP_VECTORS * LANES, LANES);
}

/* out += Σᵢ factors[i]·(the strip at base + i·step + indices[i]·stride), in whole vectors. */
void add_sparse_product(real *out, int64_t n_vectors, const real *base, int64_t step,
                        int64_t stride, const int32_t *indices, const real *factors, int64_t count)
    IN_REALS(add_sparse_product);

#endif
