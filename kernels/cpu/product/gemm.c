/* The general matrix product and its gradients, all on BLAS. */
#include "kernels/cpu/product/matmul.h"

KERNEL(gemm) {
    const real *A = as_reals(f->A, f->M * f->K, env), *B = as_reals(f->B, f->K * f->N, env);
    return matmul(f->Y, A, f->trans_a, B, f->trans_b, f->M, f->N, f->K, env);
}

/* dA = dY·Bᵀ and dB = Aᵀ·dY. An operand that came transposed gets the transpose of that. */
KERNEL(gemm_backward) {
    const real *A = as_reals(f->A, f->M * f->K, env), *B = as_reals(f->B, f->K * f->N, env);
    const real *dY = as_reals(f->dY, f->M * f->N, env);
    TRY(f->trans_a ? matmul(f->dA, B, f->trans_b, dY, true, f->K, f->M, f->N, env)
                   : matmul(f->dA, dY, false, B, !f->trans_b, f->M, f->K, f->N, env));
    return f->trans_b ? matmul(f->dB, dY, true, A, f->trans_a, f->N, f->K, f->M, env)
                      : matmul(f->dB, A, !f->trans_a, dY, false, f->K, f->N, f->M, env);
}
