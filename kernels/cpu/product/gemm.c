/* The general matrix product and its gradients, all on BLAS. */
#include "kernels/cpu/product/matmul.h"

KERNEL(gemm) {
    const real *A = as_reals(frame->A, frame->M * frame->K, env),
               *B = as_reals(frame->B, frame->K * frame->N, env);
    return matmul(frame->Y, A, frame->trans_a, B, frame->trans_b, frame->M, frame->N, frame->K,
                  env);
}

/* dA = dY·Bᵀ and dB = Aᵀ·dY. An operand that came transposed gets the transpose of that. */
KERNEL(gemm_backward) {
    const real *A = as_reals(frame->A, frame->M * frame->K, env),
               *B = as_reals(frame->B, frame->K * frame->N, env);
    const real *dY = as_reals(frame->dY, frame->M * frame->N, env);
    TRY(frame->trans_a
            ? matmul(frame->dA, B, frame->trans_b, dY, true, frame->K, frame->M, frame->N, env)
            : matmul(frame->dA, dY, false, B, !frame->trans_b, frame->M, frame->K, frame->N, env));
    return frame->trans_b
               ? matmul(frame->dB, dY, true, A, frame->trans_a, frame->N, frame->K, frame->M, env)
               : matmul(frame->dB, A, !frame->trans_a, dY, false, frame->K, frame->N, frame->M,
                        env);
}
