/* The general matrix product and its gradients. */
#include "kernels/cpu/product/matmul.h"

enum { DOT_CHAINS = 8, DOT_BLOCK = 1 << 14 };

typedef struct {
    const elem *a, *b;
    int64_t count;
    real *sums; /* of each block */
} dot_job;

TASK(dot_blocks, dot_job) {
    for (int64_t block = begin; block < end; block++) {
        int64_t at = block * DOT_BLOCK, limit = smaller(at + DOT_BLOCK, job.count);
        vec sums[DOT_CHAINS] = {0}, rest = splat(0);
        for (; at + DOT_CHAINS * LANES <= limit;) {
            UNROLL
            for (int i = 0; i < DOT_CHAINS; i++, at += LANES)
                sums[i] = mul_add(load(job.a + at, LANES), load(job.b + at, LANES), sums[i]);
        }
        FOR_LANES (i, n, limit - at)
            rest = mul_add(load(job.a + at + i, n), load(job.b + at + i, n), rest);
        for (int i = 0; i < DOT_CHAINS; i++)
            rest += sums[i];
        job.sums[block] = sum_lanes(rest)[0];
    }
}

/* One row times one column, such as a gradient's squared norm. BLAS would pack both. */
static lops_status dot_product(const gemm_frame *frame, lops_env *env) {
    int64_t n_blocks = divide_up(frame->K, DOT_BLOCK);
    dot_job job = {.a = frame->A,
                   .b = frame->B,
                   .count = frame->K,
                   .sums = env->scratch(env, n_blocks, sizeof(real))};
    if (!job.sums)
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, dot_blocks, &job, n_blocks, rows_per_task(DOT_BLOCK), 0));
    double total = 0;
    for (int64_t block = 0; block < n_blocks; block++)
        total += job.sums[block];
    store(frame->Y, splat((real)total), 1);
    return LOPS_OK;
}

KERNEL(gemm) {
    if (frame->M == 1 && frame->N == 1)
        return dot_product(frame, env);
    multiplicand A = {.elems = frame->A}, B = {.elems = frame->B};
    return matmul(frame->Y, &A, frame->trans_a, &B, frame->trans_b, frame->M, frame->N, frame->K,
                  env);
}

/* dA = dY·Bᵀ and dB = Aᵀ·dY. An operand that came transposed gets the transpose of that. */
KERNEL(gemm_backward) {
    multiplicand A = {.elems = frame->A}, B = {.elems = frame->B}, dY = {.elems = frame->dY};
    int64_t M = frame->M, N = frame->N, K = frame->K;
    TRY(frame->trans_a ? matmul(frame->dA, &B, frame->trans_b, &dY, true, K, M, N, env)
                       : matmul(frame->dA, &dY, false, &B, !frame->trans_b, M, K, N, env));
    return frame->trans_b ? matmul(frame->dB, &dY, true, &A, frame->trans_a, N, K, M, env)
                          : matmul(frame->dB, &A, !frame->trans_a, &dY, false, K, N, M, env);
}
