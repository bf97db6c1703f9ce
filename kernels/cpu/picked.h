/* A product with a sparse row: each of its entries picks a strip of the other operand, from the
 * first cache. */
#ifndef CPU_PICKED_H
#define CPU_PICKED_H

#include "kernels/cpu/kernel.h"

enum { STRIP_VECTORS = VECTOR_BYTES == 64 ? 8 : 12, CACHED_STRIP_BYTES = 24 << 10 };

INLINE int64_t strip_width(int64_t width) {
    return even_part(width, STRIP_VECTORS * LANES, LANES);
}

/* out += Σᵢ factors[i]·(the strip at base + i·step + picks[i]·stride), in whole vectors. */
void add_picked(real *out, int64_t n_vectors, const real *base, int64_t step, int64_t stride,
                const int32_t *picks, const real *factors, int64_t count) IN_REALS(add_picked);

#endif
