/* General products of tensors, on the matrix units or else on BLAS. */
#ifndef CPU_PRODUCT_MATMUL_H
#define CPU_PRODUCT_MATMUL_H

#include "kernels/cpu/product/split_matmul.h"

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

/* A factor of some products. BLAS has none for the 16-bit types, so it is widened when BLAS first
 * needs it. */
typedef struct {
    const elem *elems;
    const real *reals;
} multiplicand;

static inline const real *reals_of(multiplicand *x, int64_t count, lops_env *env) {
    return x->reals = x->reals ? x->reals : as_reals(x->elems, count, env);
}

/* Y[m, n] = A·B, which are [m, k] and [k, n] once transposed. */
static inline lops_status matmul(elem *Y, multiplicand *A, bool trans_a, multiplicand *B,
                                 bool trans_b, int64_t m, int64_t n, int64_t k, lops_env *env) {
    conversion job = {.elems = Y,
                      .reals = ELEM_IS_REAL ? (real *)Y : env->scratch(env, m * n, sizeof(real))};
    bool splits = repays_splitting(m, n, k);
    blas_product product = {
        .item_bytes = sizeof(real),
        .A = splits ? (const void *)A->elems : reals_of(A, m * k, env),
        .B = splits ? (const void *)B->elems : reals_of(B, k * n, env),
        .C = job.reals,
        .trans_a = trans_a,
        .trans_b = trans_b,
        .m = m,
        .n = n,
        .k = k,
        .units = {.operand_bytes = sizeof(elem), .a_parts = ELEM_PARTS, .b_parts = ELEM_PARTS}};
    if (!product.A || !product.B || !product.C)
        return LOPS_ERROR_MEMORY;
    TRY(splits ? multiply_tiles_in_parts(product, env) : blas_multiply(&product, env));
    return ELEM_IS_REAL ? LOPS_OK : PARALLEL(env, round_span, &job, m * n, ELEMENTS_PER_TASK, 0);
}

/* The same for reals. B has that many parts: fewer than REAL_PARTS if it was widened from them. */
static inline lops_status multiply_reals(blas_product product, int b_parts, lops_env *env) {
    product.item_bytes = product.units.operand_bytes = sizeof(real);
    product.units.a_parts = REAL_PARTS;
    product.units.b_parts = b_parts;
    return repays_splitting(product.m, product.n, product.k) ? multiply_tiles_in_parts(product, env)
                                                             : blas_multiply(&product, env);
}

#endif
