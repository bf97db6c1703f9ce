// Matrix products, on cuBLAS.
#ifndef CUDA_PRODUCT_BLAS_CUH
#define CUDA_PRODUCT_BLAS_CUH

#include "kernels/cuda/simt/launch.cuh"
#include "kernels/shared/matrix.h"

#include <library_types.h>

// C[m, n] = A·B, or C += A·B. All are row-major and contiguous; A and B are [m, k] and [k, n] once
// transposed.
struct product_shape {
    int64_t m, n, k;
    bool trans_a, trans_b, adds;
};

// cuBLAS's room for one call's products, allocated by the first of them.
struct multiplier {
    lops_env *env;
    char *workspace = nullptr;

    // C = alpha·A·B + beta·C and X = T⁻¹·X, on views that are not empty.
    lops_status update(cudaDataType out, matrix C, double alpha, cudaDataType in, matrix A,
                       matrix B, double beta);
    lops_status solve(cudaDataType type, matrix T, matrix X);
};

template <class T>
constexpr cudaDataType CUDA_TYPE = std::is_same_v<T, float>    ? CUDA_R_32F
                                   : std::is_same_v<T, double> ? CUDA_R_64F
                                   : std::is_same_v<T, __half> ? CUDA_R_16F
                                                               : CUDA_R_16BF;

template <class To, class From>
static lops_status convert_all(lops_env *env, To *to, const From *from, int64_t count) {
    return each(env, count, [=] __device__(int64_t i) { to[i] = To(real_of<From>(from[i])); });
}

// The tensor itself, or a widened copy.
template <class T>
static lops_status as_reals(lops_env *env, const T *tensor, int64_t count, real_of<T> **widened) {
    if constexpr (std::is_same_v<T, real_of<T>>) {
        *widened = const_cast<T *>(tensor);
        return LOPS_OK;
    } else {
        TRY(allocate(env, widened, count));
        return convert_all(env, *widened, tensor, count);
    }
}

// cuBLAS multiplies bfloat16 only from compute capability 8 on.
template <class T> static lops_status needs_widening(lops_env *env, bool *needs) {
    int major = 8;
    if (std::is_same_v<T, __nv_bfloat16>)
        TRY(attribute_of(env, cudaDevAttrComputeCapabilityMajor, &major));
    *needs = major < 8;
    return LOPS_OK;
}

// C is of type T or of its arithmetic type.
template <class T, class Out>
static lops_status multiply(multiplier &blas, product_shape s, const T *A, const T *B, Out *C) {
    lops_env *env = blas.env;
    if (s.m * s.n == 0 || s.k == 0)
        return s.adds ? LOPS_OK : clear(env, C, s.m * s.n);
    bool widens;
    TRY(needs_widening<T>(env, &widens));
    if constexpr (std::is_same_v<T, __nv_bfloat16> && std::is_same_v<Out, T>) {
        if (widens) {
            float *a, *b, *c;
            TRY(as_reals(env, A, s.m * s.k, &a));
            TRY(as_reals(env, B, s.k * s.n, &b));
            TRY(as_reals(env, C, s.m * s.n, &c));
            TRY(multiply(blas, s, a, b, c));
            return convert_all(env, C, c, s.m * s.n);
        }
    }
    return blas.update(CUDA_TYPE<Out>, row_major(C, s.m, s.n, sizeof(Out)), 1, CUDA_TYPE<T>,
                       operand_of(A, s.m, s.k, sizeof(T), s.trans_a),
                       operand_of(B, s.k, s.n, sizeof(T), s.trans_b), s.adds);
}

#endif
