// Products and triangular solves of matrix views, on cuBLAS. It is column-major, so it reads
// each of our matrices as its transpose.
#include "kernels/cuda/product/blas.cuh"

#include "kernels/cuda/backend/library.cuh"

#include <cublas_v2.h>

#ifndef CUBLAS_LIBRARY
# define CUBLAS_LIBRARY "libcublas.so." TEXT(CUBLAS_VER_MAJOR)
#endif

static library<cublasHandle_t> cublas = {.file = CUBLAS_LIBRARY,
                                         .out_of_memory = CUBLAS_STATUS_ALLOC_FAILED};

// Its own workspace would be shared between streams, and results would then not repeat. The sizes
// are those that NVIDIA advises.
static lops_status take_handle(lops_env *env, char **workspace, cublasHandle_t *handle) {
    enum { ALIGNMENT = 256 };
    int major;
    TRY(attribute_of(env, cudaDevAttrComputeCapabilityMajor, &major));
    size_t bytes = major >= 9 ? 32 << 20 : 4 << 20;
    if (!*workspace)
        TRY(allocate(env, workspace, bytes + ALIGNMENT));
    cublasHandle_t &kept = cublas.handles[env->device.device_id];
    if (!kept) {
        apart_from_capture allowed;
        TRY_IN(cublas, cublasCreate, handle);
        TRY_IN(cublas, cublasSetMathMode, *handle,
               CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
        kept = *handle;
    }
    *handle = kept;
    TRY_IN(cublas, cublasSetStream, kept, stream_of(env)); // first: it resets the workspace
    TRY_IN(cublas, cublasSetWorkspace, kept, *workspace + -uintptr_t(*workspace) % ALIGNMENT,
           bytes);
    return LOPS_OK;
}

static cublasOperation_t operation_on(storage s) {
    return s.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// ---- Products ----

// Asks for Cᵀ = Bᵀ·Aᵀ.
static lops_status call_gemm(multiplier &blas, strided_batch batch, cudaDataType out, matrix C,
                             double alpha, cudaDataType in, matrix A, matrix B, double beta) {
    storage a = storage_of(A, bytes_of(in)), b = storage_of(B, bytes_of(in)),
            c = storage_of(C, bytes_of(out));
    if (c.is_transposed)
        return call_gemm(
            blas,
            {.count = batch.count, .of_c = batch.of_c, .of_a = batch.of_b, .of_b = batch.of_a}, out,
            transposed(C), alpha, in, transposed(B), transposed(A), beta);
    lops_env *env = blas.env;
    std::lock_guard<std::mutex> lock(cublas.in_use);
    cublasHandle_t handle;
    TRY(take_handle(env, &blas.workspace, &handle));
    const float singles[] = {float(alpha), float(beta)};
    const double doubles[] = {alpha, beta};
    auto scalar = [&](int i) {
        return in == CUDA_R_64F ? static_cast<const void *>(doubles + i) : singles + i;
    };
    int major;
    TRY(attribute_of(env, cudaDevAttrComputeCapabilityMajor, &major));
    bool is_tf32 = in == CUDA_R_32F && blas.uses_tf32 && major >= 8;
    cublasComputeType_t compute = in == CUDA_R_64F ? CUBLAS_COMPUTE_64F
                                  : is_tf32        ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                   : CUBLAS_COMPUTE_32F;
    if (batch.count == 1)
        TRY_IN(cublas, cublasGemmEx_64, handle, operation_on(b), operation_on(a), C.n_columns,
               C.n_rows, A.n_columns, scalar(0), B.at, in, b.stride, A.at, in, a.stride, scalar(1),
               C.at, out, c.stride, compute, CUBLAS_GEMM_DEFAULT);
    else
        TRY_IN(cublas, cublasGemmStridedBatchedEx_64, handle, operation_on(b), operation_on(a),
               C.n_columns, C.n_rows, A.n_columns, scalar(0), B.at, in, b.stride,
               batch.of_b / bytes_of(in), A.at, in, a.stride, batch.of_a / bytes_of(in), scalar(1),
               C.at, out, c.stride, batch.of_c / bytes_of(out), batch.count, compute,
               CUBLAS_GEMM_DEFAULT);
    return LOPS_OK;
}

// Tensor cores add a dozen terms or more in each link of the chain.
static int64_t longest_chain(const multiplier &blas, cudaDataType in) {
    return bytes_of(in) == 2 || (in == CUDA_R_32F && blas.uses_tf32) ? 4 * LONGEST_CHAIN
                                                                     : LONGEST_CHAIN;
}

// A long sum goes a slab at a time, and each is added to C.
lops_status multiplier::update_each(strided_batch batch, cudaDataType out, matrix C, double alpha,
                                    cudaDataType in, matrix A, matrix B, double beta) {
    assert(fits_product(C, A, B));
    int64_t depth = even_part(A.n_columns, longest_chain(*this, in), 64);
    for (int64_t from = 0; batch.count && from < A.n_columns; from += depth) {
        int64_t to = smaller(from + depth, A.n_columns);
        TRY(call_gemm(*this, batch, out, C, alpha, in, columns_in(A, from, to),
                      rows_of(B, from, to), from ? 1 : beta));
    }
    return LOPS_OK;
}

template <class T>
static lops_status add_up_partials(lops_env *env, matrix C, bool keeps, const char *bytes,
                                   int64_t count) {
    auto *partials = reinterpret_cast<const real_of<T> *>(bytes);
    return each_cell<1>(env, C.n_rows, C.n_columns, [=] __device__(int64_t i, int64_t j) {
        T *place = static_cast<T *>(place_in(C, i, j));
        real_of<T> sum = keeps ? real_of<T>(*place) : 0;
        for (int64_t k = 0; k < count; k++)
            sum += partials[(k * C.n_rows + i) * C.n_columns + j];
        *place = T(sum);
    });
}

// If C is small, the slabs of a long sum go side by side, which also fills the card.
lops_status multiplier::update(cudaDataType out, matrix C, double alpha, cudaDataType in, matrix A,
                               matrix B, double beta) {
    int64_t length = A.n_columns, depth = even_part(length, longest_chain(*this, in), 64),
            count = smaller(length / depth, most_partial_results(C.n_rows * C.n_columns));
    cudaDataType real = out == CUDA_R_64F ? out : CUDA_R_32F;
    if (length <= depth || (count == 1 && out == real))
        return update_each({.count = 1}, out, C, alpha, in, A, B, beta);
    int64_t bytes = C.n_rows * C.n_columns * bytes_of(real);
    if (count * bytes > partial_bytes)
        TRY(allocate(env, &partials, partial_bytes = count * bytes));
    for (int64_t from = 0; from < length;) {
        int64_t size = smaller(depth, length - from),
                n_slabs = smaller((length - from) / size, count);
        TRY(call_gemm(
            *this,
            {.count = n_slabs, .of_c = bytes, .of_a = size * A.across, .of_b = size * B.down}, real,
            row_major(partials, C.n_rows, C.n_columns, bytes_of(real)), alpha, in,
            columns_in(A, from, from + size), rows_of(B, from, from + size), from > 0));
        from += n_slabs * size;
    }
    auto add_up = out == CUDA_R_64F   ? add_up_partials<double>
                  : out == CUDA_R_32F ? add_up_partials<float>
                  : out == CUDA_R_16F ? add_up_partials<__half>
                                      : add_up_partials<__nv_bfloat16>;
    return add_up(env, C, beta != 0, partials, count);
}

// ---- Solves ----

lops_status multiplier::point_to(char *first, char *second, int64_t count, int64_t step) {
    if (!pointers)
        TRY(allocate(env, &pointers, 2 * count));
    char **table = pointers;
    return each(env, count, [=] __device__(int64_t i) {
        table[i] = first + i * step;
        table[count + i] = second + i * step;
    });
}

// Asks for Xᵀ·T⁻ᵀ, unless X is stored transposed.
lops_status multiplier::solve(cudaDataType type, matrix T, matrix X, int64_t count, int64_t step) {
    storage x = storage_of(X, bytes_of(type));
    T = transposed_if(x.is_transposed, T);
    X = transposed_if(x.is_transposed, X);
    storage t = storage_of(T, bytes_of(type));
    cublasSideMode_t side = x.is_transposed ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    cublasFillMode_t triangle =
        (T.part == LOWER) == t.is_transposed ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
    if (count > 1)
        TRY(point_to(T.at, X.at, count, step));
    std::lock_guard<std::mutex> lock(cublas.in_use);
    cublasHandle_t handle;
    TRY(take_handle(env, &workspace, &handle));
#define TRY_TRSM(name, R)                                                                          \
    const R one = 1;                                                                               \
    if (count == 1)                                                                                \
        TRY_IN(cublas, name##_64, handle, side, triangle, operation_on(t), CUBLAS_DIAG_NON_UNIT,   \
               X.n_columns, X.n_rows, &one, reinterpret_cast<R *>(T.at), t.stride,                 \
               reinterpret_cast<R *>(X.at), x.stride);                                             \
    else                                                                                           \
        TRY_IN(cublas, name##Batched_64, handle, side, triangle, operation_on(t),                  \
               CUBLAS_DIAG_NON_UNIT, X.n_columns, X.n_rows, &one,                                  \
               reinterpret_cast<R **>(pointers), t.stride,                                         \
               reinterpret_cast<R **>(pointers + count), x.stride, count)
    if (type == CUDA_R_64F) {
        TRY_TRSM(cublasDtrsm, double);
    } else {
        TRY_TRSM(cublasStrsm, float);
    }
    return LOPS_OK;
}
