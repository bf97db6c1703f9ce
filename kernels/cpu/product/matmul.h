/* General products of tensors. BLAS has none for the 16-bit types, so those are widened. */
#ifndef CPU_PRODUCT_MATMUL_H
#define CPU_PRODUCT_MATMUL_H

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/product/tiled_blas.h"

typedef struct {
    elem *elems;
    real *reals;
} conversion;

TASK(widen_span, conversion) {
    widen_elems(job.reals + begin, job.elems + begin, end - begin);
}

TASK(round_span, conversion) {
    round_reals(job.elems + begin, job.reals + begin, end - begin);
}

/* The tensor itself, or a widened copy; NULL if there is no memory for that. */
static inline const real *as_reals(const elem *tensor, int64_t count, lops_env *env) {
    if (ELEM_IS_REAL)
        return (const real *)tensor;
    conversion job = {.elems = (elem *)tensor, .reals = env->scratch(env, count, sizeof(real))};
    return job.reals && PARALLEL(env, widen_span, &job, count, ELEMENTS_PER_TASK, 0) == LOPS_OK
               ? job.reals
               : NULL;
}

/* Y[m, n] = A·B, which are [m, k] and [k, n] once transposed. */
static inline lops_status matmul(elem *Y, const real *A, bool trans_a, const real *B, bool trans_b,
                                 int64_t m, int64_t n, int64_t k, lops_env *env) {
    conversion job = {.elems = Y,
                      .reals = ELEM_IS_REAL ? (real *)Y : env->scratch(env, m * n, sizeof(real))};
    if (!A || !B || !job.reals)
        return LOPS_ERROR_MEMORY;
    TRY(blas_multiply(&(blas_product){.item_bytes = sizeof(real),
                                      .A = A,
                                      .B = B,
                                      .C = job.reals,
                                      .trans_a = trans_a,
                                      .trans_b = trans_b,
                                      .m = m,
                                      .n = n,
                                      .k = k},
                      env));
    return ELEM_IS_REAL ? LOPS_OK : PARALLEL(env, round_span, &job, m * n, ELEMENTS_PER_TASK, 0);
}

#endif
