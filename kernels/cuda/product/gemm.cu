// The general matrix product and its gradients, all on cuBLAS.
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/product/blas.cuh"

FLAT_KERNEL(gemm) {
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    return multiply(blas,
                    {.m = frame.M,
                     .n = frame.N,
                     .k = frame.K,
                     .trans_a = frame.trans_a != 0,
                     .trans_b = frame.trans_b != 0},
                    frame.A, frame.B, frame.Y);
}

// dA = dY·Bᵀ and dB = Aᵀ·dY. An operand that came transposed gets the transpose of that.
FLAT_KERNEL(gemm_backward) {
    multiplier blas = {.env = env, .uses_tf32 = env->allows_tf32};
    bool trans_a = frame.trans_a, trans_b = frame.trans_b;
    TRY(trans_a
            ? multiply(
                  blas,
                  {.m = frame.K, .n = frame.M, .k = frame.N, .trans_a = trans_b, .trans_b = true},
                  frame.B, frame.dY, frame.dA)
            : multiply(blas, {.m = frame.M, .n = frame.K, .k = frame.N, .trans_b = !trans_b},
                       frame.dY, frame.B, frame.dA));
    return trans_b ? multiply(blas,
                              {.m = frame.N,
                               .n = frame.K,
                               .k = frame.M,
                               .trans_a = true,
                               .trans_b = trans_a},
                              frame.dY, frame.A, frame.dB)
                   : multiply(blas, {.m = frame.K, .n = frame.N, .k = frame.M, .trans_a = !trans_a},
                              frame.A, frame.dY, frame.dB);
}
