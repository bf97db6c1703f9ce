// The general matrix product and its gradients, all on cuBLAS.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"

FLAT_KERNEL(gemm) {
    multiplier blas = {env, env->allows_tf32};
    return multiply(blas, {f.M, f.N, f.K, f.trans_a != 0, f.trans_b != 0, false}, f.A, f.B, f.Y);
}

// dA = dY·Bᵀ and dB = Aᵀ·dY. An operand that came transposed gets the transpose of that.
FLAT_KERNEL(gemm_backward) {
    multiplier blas = {env, env->allows_tf32};
    bool trans_a = f.trans_a, trans_b = f.trans_b;
    TRY(trans_a ? multiply(blas, {f.K, f.M, f.N, trans_b, true, false}, f.B, f.dY, f.dA)
                : multiply(blas, {f.M, f.K, f.N, false, !trans_b, false}, f.dY, f.B, f.dA));
    return trans_b ? multiply(blas, {f.N, f.K, f.M, true, trans_a, false}, f.dY, f.A, f.dB)
                   : multiply(blas, {f.K, f.N, f.M, !trans_a, false, false}, f.A, f.dY, f.dB);
}
