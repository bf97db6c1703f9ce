#include "kernels/cpu/encoder/sparse_product.h"

INLINE void add_sparse_vectors(real *out, const int n_vectors, const real *base, int64_t step,
                               int64_t stride, const int32_t *indices, const real *factors,
                               int64_t count) {
    vec sums[STRIP_VECTORS];
    UNROLL
    for (int v = 0; v < n_vectors; v++)
        sums[v] = splat(0);
    for (int64_t i = 0; i < count; i++, base += step) {
        const real *strip = base + indices[i] * stride;
        UNROLL
        for (int v = 0; v < n_vectors; v++)
            sums[v] = mul_add(splat(factors[i]), load_reals(strip + v * LANES, LANES), sums[v]);
    }
    UNROLL
    for (int v = 0; v < n_vectors; v++)
        store_reals(out + v * LANES, load_reals(out + v * LANES, LANES) + sums[v], LANES);
}

void add_sparse_product(real *out, int64_t n_vectors, const real *base, int64_t step,
                        int64_t stride, const int32_t *indices, const real *factors,
                        int64_t count) {
    UNROLL
    for (int n = 1; n <= STRIP_VECTORS; n++)
        if (n == n_vectors)
            add_sparse_vectors(out, n, base, step, stride, indices, factors, count);
}
