// Products and triangular solves of matrix views, on cuBLAS. It is column-major, so it reads
// each of our matrices as its transpose.
#include "kernels/cuda/product/blas.cuh"

#include "kernels/cuda/backend/library.cuh"

#include <cublas_v2.h>

#ifndef CUBLAS_LIBRARY
# define CUBLAS_LIBRARY "libcublas.so." TEXT(CUBLAS_VER_MAJOR)
#endif

enum { WORKSPACE_BYTES = 4 << 20, WORKSPACE_ALIGNMENT = 256 };

static library<cublasHandle_t> cublas = {CUBLAS_LIBRARY, CUBLAS_STATUS_ALLOC_FAILED};

// Its own workspace would be shared between streams, and results would then not repeat.
static lops_status take_handle(lops_env *env, char **workspace, cublasHandle_t *handle) {
    if (!*workspace)
        TRY(allocate(env, workspace, WORKSPACE_BYTES + WORKSPACE_ALIGNMENT));
    cublasHandle_t &kept = cublas.handles[env->device.device_id];
    if (!kept) {
        TRY_IN(cublas, cublasCreate, handle);
        TRY_IN(cublas, cublasSetMathMode, *handle,
               CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
        kept = *handle;
    }
    *handle = kept;
    TRY_IN(cublas, cublasSetStream, kept, stream_of(env)); // first: it resets the workspace
    TRY_IN(cublas, cublasSetWorkspace, kept,
           *workspace + -uintptr_t(*workspace) % WORKSPACE_ALIGNMENT, size_t(WORKSPACE_BYTES));
    return LOPS_OK;
}

static int64_t bytes_of(cudaDataType type) {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

static cublasOperation_t operation_on(storage s) {
    return s.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// Asks for Cᵀ = Bᵀ·Aᵀ.
lops_status multiplier::update(cudaDataType out, matrix C, double alpha, cudaDataType in, matrix A,
                               matrix B, double beta) {
    storage a = storage_of(A, bytes_of(in)), b = storage_of(B, bytes_of(in)),
            c = storage_of(C, bytes_of(out));
    if (c.is_transposed)
        return update(out, transposed(C), alpha, in, transposed(B), transposed(A), beta);
    std::lock_guard<std::mutex> lock(cublas.in_use);
    cublasHandle_t handle;
    TRY(take_handle(env, &workspace, &handle));
    const float singles[] = {float(alpha), float(beta)};
    const double doubles[] = {alpha, beta};
    bool is_double = in == CUDA_R_64F;
    auto scalar = [&](int i) {
        return is_double ? static_cast<const void *>(doubles + i) : singles + i;
    };
    TRY_IN(cublas, cublasGemmEx_64, handle, operation_on(b), operation_on(a), C.n_columns, C.n_rows,
           A.n_columns, scalar(0), B.at, in, b.stride, A.at, in, a.stride, scalar(1), C.at, out,
           c.stride, is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    return LOPS_OK;
}

// Asks for Xᵀ·T⁻ᵀ, unless X is stored transposed.
lops_status multiplier::solve(cudaDataType type, matrix T, matrix X) {
    storage x = storage_of(X, bytes_of(type));
    T = transposed_if(x.is_transposed, T);
    X = transposed_if(x.is_transposed, X);
    storage t = storage_of(T, bytes_of(type));
    cublasSideMode_t side = x.is_transposed ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    cublasFillMode_t triangle =
        (T.part == LOWER) == t.is_transposed ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
    std::lock_guard<std::mutex> lock(cublas.in_use);
    cublasHandle_t handle;
    TRY(take_handle(env, &workspace, &handle));
#define TRY_TRSM(name, R)                                                                          \
    const R one = 1;                                                                               \
    TRY_IN(cublas, name, handle, side, triangle, operation_on(t), CUBLAS_DIAG_NON_UNIT,            \
           X.n_columns, X.n_rows, &one, reinterpret_cast<R *>(T.at), t.stride,                     \
           reinterpret_cast<R *>(X.at), x.stride)
    if (type == CUDA_R_64F) {
        TRY_TRSM(cublasDtrsm_64, double);
    } else {
        TRY_TRSM(cublasStrsm_64, float);
    }
    return LOPS_OK;
}
