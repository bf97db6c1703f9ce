#include "kernels/cuda/workbench.cuh"

#include "kernels/cuda/library.cuh"

#include <cusolverDn.h>

#ifndef CUSOLVER_LIBRARY
# define CUSOLVER_LIBRARY "libcusolver.so." TEXT(CUSOLVER_VER_MAJOR)
#endif

CREW_STEP(fill);
CREW_STEP(fill_if_failed);
CREW_STEP(assign);
CREW_STEP(fail_on_diagonal);
CREW_STEP(fail_on_bad_root);
CREW_STEP(add_jitter);
CREW_STEP(unfactor);

enum { ONE_BLOCK = 0 };

template <class... Args> static void launch(workbench *w, Args... args) {
    w->type == CUDA_R_64F ? launch_step<double>(w, args...) : launch_step<float>(w, args...);
}

void fill(workbench *w, matrix m, double value) {
    launch(w, m.n_rows * m.n_columns, fill_step{}, m, value);
}

void fill_if_failed(workbench *w, matrix m, double value) {
    launch(w, m.n_rows * m.n_columns, fill_if_failed_step{}, m, value);
}

void assign(workbench *w, matrix to, double factor, matrix from) {
    launch(w, to.n_rows * to.n_columns, assign_step{}, to, factor, from);
}

void fail_on_diagonal(workbench *w, matrix T, double value) {
    launch(w, ONE_BLOCK, fail_on_diagonal_step{}, T, value);
}

bool has_failed(workbench *w) {
    int32_t failure = 0;
    if (w->status == LOPS_OK)
        w->status = fetch(w->blas.env, &failure, w->failure);
    return failure;
}

void add_jitter(workbench *w, matrix A, matrix added, double factor) {
    launch(w, ONE_BLOCK, add_jitter_step{}, A, added, factor);
}

void add_product(workbench *w, matrix C, double alpha, matrix A, matrix B, double beta) {
    if (A.n_columns == 0 && beta == 0)
        fill(w, C, 0);
    else if (w->status == LOPS_OK && C.n_rows && C.n_columns && A.n_columns)
        w->status = w->blas.update(w->type, C, alpha, w->type, A, B, beta);
}

void solve(workbench *w, matrix T, matrix X) {
    if (X.part != WHOLE) // cuBLAS may multiply the rest by zeros, which a NaN there would survive
        fill(w, outside_of(X), 0);
    if (w->status == LOPS_OK && X.n_rows && X.n_columns)
        w->status = w->blas.solve(w->type, T, X);
}

static library<cusolverDnHandle_t> cusolver = {CUSOLVER_LIBRARY, CUSOLVER_STATUS_ALLOC_FAILED};

static lops_status call_potrf(workbench *w, matrix A) {
    lops_env *env = w->blas.env;
    std::lock_guard<std::mutex> lock(cusolver.in_use);
    cusolverDnHandle_t &handle = cusolver.handles[env->device.device_id];
    if (!handle)
        TRY_IN(cusolver, cusolverDnCreate, &handle);
    TRY_IN(cusolver, cusolverDnSetStream, handle, stream_of(env));
    storage a = storage_of(A, w->type == CUDA_R_64F ? sizeof(double) : sizeof(float));
    cublasFillMode_t triangle =
        a.is_transposed ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER; // column-major
    int n = int(A.n_rows), stride = int(a.stride), count;
#define TRY_POTRF(name, R)                                                                         \
    TRY_IN(cusolver, name##_bufferSize, handle, triangle, n, reinterpret_cast<R *>(A.at), stride,  \
           &count);                                                                                \
    if (!w->solver_workspace)                                                                      \
        TRY(allocate(env, &w->solver_workspace, count * sizeof(R)));                               \
    TRY_IN(cusolver, name, handle, triangle, n, reinterpret_cast<R *>(A.at), stride,               \
           reinterpret_cast<R *>(w->solver_workspace), count, w->failure)
    if (w->type == CUDA_R_64F) {
        TRY_POTRF(cusolverDnDpotrf, double);
    } else {
        TRY_POTRF(cusolverDnSpotrf, float);
    }
    return LOPS_OK;
}

void factor(workbench *w, matrix A) {
    if (w->status == LOPS_OK && A.n_rows)
        w->status = call_potrf(w, A);
    launch(w, ONE_BLOCK, fail_on_bad_root_step{}, A); // potrf may let a NaN pass
}

static void unfactor_leaf(workbench *w, matrix L, matrix D) {
    launch(w, ONE_BLOCK, unfactor_step{}, L, D);
}

#include "kernels/unfactor.h"

void unfactor(workbench *w, matrix L, matrix D) {
    unfactor_by_halves(w, L, D, 64);
}
