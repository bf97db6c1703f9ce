// The general matrix product and its gradients, all on cuBLAS.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"

FLAT_KERNEL(gemm) {
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    return multiply(
        blas, {.m = f.M, .n = f.N, .k = f.K, .trans_a = f.trans_a != 0, .trans_b = f.trans_b != 0},
        f.A, f.B, f.Y);
}

// dA = dY·Bᵀ and dB = Aᵀ·dY. An operand that came transposed gets the transpose of that.
FLAT_KERNEL(gemm_backward) {
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    bool trans_a = f.trans_a, trans_b = f.trans_b;
    TRY(trans_a
            ? multiply(blas, {.m = f.K, .n = f.M, .k = f.N, .trans_a = trans_b, .trans_b = true},
                       f.B, f.dY, f.dA)
            : multiply(blas, {.m = f.M, .n = f.K, .k = f.N, .trans_b = !trans_b}, f.dY, f.B, f.dA));
    return trans_b
               ? multiply(blas, {.m = f.N, .n = f.K, .k = f.M, .trans_a = true, .trans_b = trans_a},
                          f.dY, f.A, f.dB)
               : multiply(blas, {.m = f.K, .n = f.N, .k = f.M, .trans_a = !trans_a}, f.A, f.dY,
                          f.dB);
}
