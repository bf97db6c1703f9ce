// The steps on large matrices, which steps.cuh declares.
#include "kernels/cuda/cholesky/steps.cuh"

#include "kernels/cuda/backend/library.cuh"

#include <cusolverDn.h>

#ifndef CUSOLVER_LIBRARY
# define CUSOLVER_LIBRARY "libcusolver.so." TEXT(CUSOLVER_VER_MAJOR)
#endif

GROUP_STEP(fill);
GROUP_STEP(fill_if_failed);
GROUP_STEP(assign);
GROUP_STEP(fail_on_diagonal);
GROUP_STEP(fail_on_bad_root);
GROUP_STEP(add_jitter);
GROUP_STEP(factor_columns);
GROUP_STEP(factor_backward);

enum { ONE_BLOCK = 0, LEAF = 64 };

template <class... Args> static void take_step(linalg_context *ctx, Args... args) {
    ctx->type == CUDA_R_64F ? launch_step<double>(ctx, args...) : launch_step<float>(ctx, args...);
}

void fill(linalg_context *ctx, matrix m, double value) {
    take_step(ctx, m.n_rows * m.n_columns, fill_step{}, m, value);
}

void fill_if_failed(linalg_context *ctx, matrix m, double value) {
    take_step(ctx, m.n_rows * m.n_columns, fill_if_failed_step{}, m, value);
}

void assign(linalg_context *ctx, matrix to, double factor, matrix from) {
    take_step(ctx, to.n_rows * to.n_columns, assign_step{}, to, factor, from);
}

void fail_on_diagonal(linalg_context *ctx, matrix T, double value) {
    take_step(ctx, ONE_BLOCK, fail_on_diagonal_step{}, T, value);
}

// Without `added`, any failure counts.
static lops_status find_any_failure(linalg_context *ctx, const char *added, int32_t *found) {
    lops_env *env = ctx->blas.env;
    if (!ctx->any_failure)
        TRY(allocate(env, &ctx->any_failure, 1));
    linalg_context c = *ctx;
    TRY(clear(env, c.any_failure, 1));
    TRY(each(env, c.count, [=] __device__(int64_t i) {
        const void *amount = added ? added + i * c.step : nullptr;
        if (c.failure[i] &&
            (!amount || is_growing(c.type == CUDA_R_64F ? *static_cast<const double *>(amount)
                                                        : *static_cast<const float *>(amount))))
            *c.any_failure = 1;
    }));
    TRY_CUDA(cudaMemcpyAsync(found, c.any_failure, sizeof *found, cudaMemcpyDeviceToHost,
                             stream_of(env)));
    return status_of(env, cudaStreamSynchronize(stream_of(env)));
}

bool can_grow(linalg_context *ctx, matrix added) {
    int32_t found = 0;
    if (ctx->status == LOPS_OK)
        ctx->status = find_any_failure(ctx, added.at, &found);
    return found;
}

bool has_failed(linalg_context *ctx) {
    return can_grow(ctx, {});
}

void add_jitter(linalg_context *ctx, matrix A, matrix added, double factor) {
    take_step(ctx, ONE_BLOCK, add_jitter_step{}, A, added, factor);
}

void add_product(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta) {
    if (A.n_columns == 0 && beta == 0)
        fill(ctx, C, 0);
    else if (ctx->status == LOPS_OK && C.n_rows && C.n_columns && A.n_columns)
        ctx->status = ctx->count == 1
                          ? ctx->blas.update(ctx->type, C, alpha, ctx->type, A, B, beta)
                          : ctx->blas.update_each({.count = ctx->count,
                                                   .of_c = ctx->step,
                                                   .of_a = ctx->step,
                                                   .of_b = ctx->step},
                                                  ctx->type, C, alpha, ctx->type, A, B, beta);
}

void solve(linalg_context *ctx, matrix T, matrix X) {
    if (X.part != WHOLE) // cuBLAS may multiply the rest by zeros, which a NaN there would survive
        fill(ctx, outside_of(X), 0);
    if (ctx->status == LOPS_OK && X.n_rows && X.n_columns)
        ctx->status = ctx->blas.solve(ctx->type, T, X, ctx->count, ctx->step);
}

static library<cusolverDnHandle_t> cusolver = {.file = CUSOLVER_LIBRARY,
                                               .out_of_memory = CUSOLVER_STATUS_ALLOC_FAILED};

// The columns of A must be contiguous.
static lops_status call_potrf(linalg_context *ctx, matrix A) {
    lops_env *env = ctx->blas.env;
    if (ctx->count > 1)
        TRY(ctx->blas.point_to(A.at, A.at, ctx->count, ctx->step));
    std::lock_guard<std::mutex> lock(cusolver.in_use);
    cusolverDnHandle_t &handle = cusolver.handles[env->device.device_id];
    if (!handle)
        TRY_IN(cusolver, cusolverDnCreate, &handle);
    TRY_IN(cusolver, cusolverDnSetStream, handle, stream_of(env));
    int n = int(A.n_rows), stride = int(larger(A.across / bytes_of(ctx->type), n)), size;
#define TRY_POTRF(name, R)                                                                         \
    if (ctx->count > 1) {                                                                          \
        TRY_IN(cusolver, name##Batched, handle, CUBLAS_FILL_MODE_LOWER, n,                         \
               reinterpret_cast<R **>(ctx->blas.pointers), stride, ctx->failure, int(ctx->count)); \
        return LOPS_OK;                                                                            \
    }                                                                                              \
    TRY_IN(cusolver, name##_bufferSize, handle, CUBLAS_FILL_MODE_LOWER, n,                         \
           reinterpret_cast<R *>(A.at), stride, &size);                                            \
    if (!ctx->solver_workspace)                                                                    \
        TRY(allocate(env, &ctx->solver_workspace, size * sizeof(R)));                              \
    TRY_IN(cusolver, name, handle, CUBLAS_FILL_MODE_LOWER, n, reinterpret_cast<R *>(A.at), stride, \
           reinterpret_cast<R *>(ctx->solver_workspace), size, ctx->failure)
    if (ctx->type == CUDA_R_64F) {
        TRY_POTRF(cusolverDnDpotrf, double);
    } else {
        TRY_POTRF(cusolverDnSpotrf, float);
    }
    return LOPS_OK;
}

// cuSOLVER is fast only on a lower triangle of contiguous columns. One of contiguous rows is
// mirrored into the other half of its square, and back.
static void factor_in_cusolver(linalg_context *ctx, matrix A) {
    bool has_rows = A.down > A.across;
    matrix by_columns = only(LOWER, transposed_if(has_rows, A));
    if (has_rows)
        assign(ctx, by_columns, 1, A);
    if (ctx->status == LOPS_OK)
        ctx->status = call_potrf(ctx, by_columns);
    if (has_rows)
        assign(ctx, A, 1, by_columns);
}

// The recursive factorization (Gustavson, 1997), for graphs: cuBLAS can be captured, but cuSOLVER
// makes no such promise.
static void factor_by_halves(linalg_context *ctx, matrix A) {
    int64_t n = A.n_rows, middle = middle_of(n, LEAF / 2);
    if (n <= LEAF)
        return take_step(ctx, ONE_BLOCK, factor_columns_step{}, A);
    matrix below = block_of(A, middle, 0, n - middle, middle);
    factor_by_halves(ctx, corner_of(A, 0, middle));
    solve(ctx, corner_of(A, 0, middle), transposed(below));
    add_product(ctx, corner_of(A, middle, n), -1, below, transposed(below), 1);
    factor_by_halves(ctx, corner_of(A, middle, n));
}

void factor(linalg_context *ctx, matrix A) {
    if (A.n_rows <= LEAF || notes_of(ctx->blas.env)->is_captured)
        factor_by_halves(ctx, A);
    else
        factor_in_cusolver(ctx, A);
    take_step(ctx, ONE_BLOCK, fail_on_bad_root_step{}, A); // potrf may let a NaN pass
}

static void factor_backward_leaf(linalg_context *ctx, matrix L, matrix D) {
    take_step(ctx, ONE_BLOCK, factor_backward_step{}, L, D);
}

#include "kernels/shared/cholesky_backward.h"

void factor_backward(linalg_context *ctx, matrix L, matrix D) {
    factor_backward_by_halves(ctx, L, D, LEAF);
}
