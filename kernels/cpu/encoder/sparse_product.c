#include "kernels/cpu/encoder/sparse_product.h"

INLINE void add_sparse_vectors(sparse_product p, const int n_vectors, const bool has_counts) {
    enum { LISTS_AHEAD = 3 };
    for (int64_t list = 0; list < p.n_lists; list++) {
        const int32_t *indices = p.indices + list * p.list_stride;
        const real *factors = p.factors + list * p.list_stride, *base = p.strips;
        real *out = p.out + list * p.out_stride;
        UNROLL
        for (int line = 0; line < 2; line++) {
            __builtin_prefetch((const void *)((uintptr_t)indices + line * CACHE_LINE +
                                              LISTS_AHEAD * p.list_stride * sizeof *indices));
            __builtin_prefetch((const void *)((uintptr_t)factors + line * CACHE_LINE +
                                              LISTS_AHEAD * p.list_stride * sizeof *factors));
        }
        vec sums[MOST_SPARSE_VECTORS];
        UNROLL
        for (int v = 0; v < n_vectors; v++) {
            sums[v] = splat(0);
            if (v * VECTOR_BYTES % CACHE_LINE == 0)
                __builtin_prefetch(out + v * LANES, 1);
        }
        for (int64_t i = 0, count = has_counts ? p.counts[list] : p.count; i < count; i++) {
            const real *strip = base + (has_counts ? indices[i] : indices[i] * p.stride);
            base += has_counts ? 0 : p.step;
            UNROLL
            for (int v = 0; v < n_vectors; v++)
                sums[v] = mul_add(splat(factors[i]), load_reals(strip + v * LANES, LANES), sums[v]);
        }
        UNROLL
        for (int v = 0; v < n_vectors; v++)
            store_reals(out + v * LANES, load_reals(out + v * LANES, LANES) + sums[v], LANES);
    }
}

void add_sparse_product(const sparse_product *p) {
    assert(p->n_vectors <= MOST_SPARSE_VECTORS);
    UNROLL
    for (int n = 1; n <= MOST_SPARSE_VECTORS; n++)
        if (n == p->n_vectors && p->counts)
            add_sparse_vectors(*p, n, true);
        else if (n == p->n_vectors)
            add_sparse_vectors(*p, n, false);
}
