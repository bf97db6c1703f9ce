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

// Several problems of one shape, each that many bytes after the one before.
struct strided_batch {
    int64_t count, of_c, of_a, of_b;
};

// cuBLAS may add all the terms of a sum in one chain, whose error grows with its length. So it gets
// at most this many float32 terms at once.
enum { LONGEST_CHAIN = 4096 };

// How many partial results of that many elements a product may keep at once.
static inline int64_t most_partial_results(int64_t n_elements) {
    return smaller(larger((1 << 23) / n_elements, 1), 256);
}

// One call's products and solves, and the room that the first of them allocates.
struct multiplier {
    lops_env *env;
    bool uses_tf32 = false; // for float32 products
    char *workspace = nullptr, *partials = nullptr;
    int64_t partial_bytes = 0;
    char **pointers = nullptr;

    // C = alpha·A·B + beta·C, on views that are not empty. Beta is 0 or 1.
    lops_status update(cudaDataType out, matrix C, double alpha, cudaDataType in, matrix A,
                       matrix B, double beta);
    // For a batch, C must be of the arithmetic type.
    lops_status update_each(strided_batch batch, cudaDataType out, matrix C, double alpha,
                            cudaDataType in, matrix A, matrix B, double beta);
    // X = T⁻¹·X, for `count` pairs that are `step` bytes apart.
    lops_status solve(cudaDataType type, matrix T, matrix X, int64_t count, int64_t step);
    // Fills `pointers` with `count` to the first matrix and then as many to the second, as batched
    // routines take them. The count is the same each time.
    lops_status point_to(char *first, char *second, int64_t count, int64_t step);
};

static inline int64_t bytes_of(cudaDataType type) {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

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
