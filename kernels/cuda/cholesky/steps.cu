// The steps on one large matrix, which steps.cuh declares.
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
GROUP_STEP(factor_backward);

enum { ONE_BLOCK = 0 };

template <class... Args> static void launch(linalg_context *ctx, Args... args) {
    ctx->type == CUDA_R_64F ? launch_step<double>(ctx, args...) : launch_step<float>(ctx, args...);
}

void fill(linalg_context *ctx, matrix m, double value) {
    launch(ctx, m.n_rows * m.n_columns, fill_step{}, m, value);
}

void fill_if_failed(linalg_context *ctx, matrix m, double value) {
    launch(ctx, m.n_rows * m.n_columns, fill_if_failed_step{}, m, value);
}

void assign(linalg_context *ctx, matrix to, double factor, matrix from) {
    launch(ctx, to.n_rows * to.n_columns, assign_step{}, to, factor, from);
}

void fail_on_diagonal(linalg_context *ctx, matrix T, double value) {
    launch(ctx, ONE_BLOCK, fail_on_diagonal_step{}, T, value);
}

bool has_failed(linalg_context *ctx) {
    int32_t failure = 0;
    if (ctx->status == LOPS_OK)
        ctx->status = fetch(ctx->blas.env, &failure, ctx->failure);
    return failure;
}

template <class R> static double fetch_amount(linalg_context *ctx, matrix added) {
    R amount = 0;
    ctx->status = fetch(ctx->blas.env, &amount, reinterpret_cast<R *>(added.at));
    return amount;
}

bool can_grow(linalg_context *ctx, matrix added) {
    return has_failed(ctx) && is_growing(ctx->type == CUDA_R_64F ? fetch_amount<double>(ctx, added)
                                                                 : fetch_amount<float>(ctx, added));
}

void add_jitter(linalg_context *ctx, matrix A, matrix added, double factor) {
    launch(ctx, ONE_BLOCK, add_jitter_step{}, A, added, factor);
}

void add_product(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta) {
    if (A.n_columns == 0 && beta == 0)
        fill(ctx, C, 0);
    else if (ctx->status == LOPS_OK && C.n_rows && C.n_columns && A.n_columns)
        ctx->status = ctx->blas.update(ctx->type, C, alpha, ctx->type, A, B, beta);
}

void solve(linalg_context *ctx, matrix T, matrix X) {
    if (X.part != WHOLE) // cuBLAS may multiply the rest by zeros, which a NaN there would survive
        fill(ctx, outside_of(X), 0);
    if (ctx->status == LOPS_OK && X.n_rows && X.n_columns)
        ctx->status = ctx->blas.solve(ctx->type, T, X);
}

static library<cusolverDnHandle_t> cusolver = {CUSOLVER_LIBRARY, CUSOLVER_STATUS_ALLOC_FAILED};

static lops_status call_potrf(linalg_context *ctx, matrix A) {
    lops_env *env = ctx->blas.env;
    std::lock_guard<std::mutex> lock(cusolver.in_use);
    cusolverDnHandle_t &handle = cusolver.handles[env->device.device_id];
    if (!handle)
        TRY_IN(cusolver, cusolverDnCreate, &handle);
    TRY_IN(cusolver, cusolverDnSetStream, handle, stream_of(env));
    storage a = storage_of(A, ctx->type == CUDA_R_64F ? sizeof(double) : sizeof(float));
    cublasFillMode_t triangle =
        a.is_transposed ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER; // column-major
    int n = int(A.n_rows), stride = int(a.stride), count;
#define TRY_POTRF(name, R)                                                                         \
    TRY_IN(cusolver, name##_bufferSize, handle, triangle, n, reinterpret_cast<R *>(A.at), stride,  \
           &count);                                                                                \
    if (!ctx->solver_workspace)                                                                    \
        TRY(allocate(env, &ctx->solver_workspace, count * sizeof(R)));                             \
    TRY_IN(cusolver, name, handle, triangle, n, reinterpret_cast<R *>(A.at), stride,               \
           reinterpret_cast<R *>(ctx->solver_workspace), count, ctx->failure)
    if (ctx->type == CUDA_R_64F) {
        TRY_POTRF(cusolverDnDpotrf, double);
    } else {
        TRY_POTRF(cusolverDnSpotrf, float);
    }
    return LOPS_OK;
}

void factor(linalg_context *ctx, matrix A) {
    if (ctx->status == LOPS_OK && A.n_rows)
        ctx->status = call_potrf(ctx, A);
    launch(ctx, ONE_BLOCK, fail_on_bad_root_step{}, A); // potrf may let a NaN pass
}

static void factor_backward_leaf(linalg_context *ctx, matrix L, matrix D) {
    launch(ctx, ONE_BLOCK, factor_backward_step{}, L, D);
}

#include "kernels/shared/cholesky_backward.h"

void factor_backward(linalg_context *ctx, matrix L, matrix D) {
    factor_backward_by_halves(ctx, L, D, 64);
}
