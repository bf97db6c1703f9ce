// Solves (D + H·Hᵀ)·X = B by the Woodbury identity, in double, a slab of rows at a time.
// kernels/cpu/woodbury/woodbury.c explains the method and the names.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/cholesky/steps.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/shared/low_rank.h"

enum { SLAB_ITEMS = 1 << 22 };

template <class T> struct woodbury_job {
    int64_t n, rank, k;
    const T *H, *diagonal, *B;
    T *solution;
    const T *X;
    T *dH, *ddiagonal;
    int64_t n_summed, slab_rows;
    double *sums, *slab;
};

static matrix doubles_at(const void *at, int64_t n_rows, int64_t n_columns) {
    return row_major(at, n_rows, n_columns, sizeof(double));
}

template <class T>
static lops_status widen_slab(lops_env *env, matrix to, const T *tensor, int64_t top,
                              const T *weights = nullptr, bool divides = true) {
    return each_cell<1>(env, to.n_rows, to.n_columns, [=] __device__(int64_t i, int64_t j) {
        double weight = !weights ? 1 : divides ? 1.0 / weights[top + i] : weights[top + i];
        thread_group<double>::at(to, i, j) = weight * tensor[(top + i) * to.n_columns + j];
    });
}

template <class T> static lops_status sum_over_rows(linalg_context *ctx, woodbury_job<T> *job) {
    lops_env *env = ctx->blas.env;
    int64_t rank = job->rank, n_summed = job->n_summed = rank + (job->X ? 2 : 1) * job->k;
    job->slab_rows = smaller(job->n, larger(SLAB_ITEMS / (rank + n_summed + 1), 64));
    TRY(allocate(env, &job->slab, job->slab_rows * (rank + n_summed)));
    if (!(job->sums =
              static_cast<double *>(env->scratch(env, n_summed, larger(rank, 1) * sizeof(double)))))
        return LOPS_ERROR_MEMORY;
    matrix sums = doubles_at(job->sums, n_summed, rank);
    fill(ctx, sums, 0);
    fill(ctx, diagonal_of(rows_of(sums, 0, rank)), 1);
    for (int64_t top = 0; top < job->n; top += job->slab_rows) {
        matrix H = doubles_at(job->slab, smaller(job->slab_rows, job->n - top), rank),
               left = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, n_summed);
        TRY(widen_slab(env, H, job->H, top));
        TRY(widen_slab(env, columns_in(left, 0, rank), job->H, top, job->diagonal,
                       job->B != nullptr));
        TRY(widen_slab(env, columns_in(left, rank, rank + job->k), job->B, top, job->diagonal));
        TRY(widen_slab(env, columns_in(left, rank + job->k, n_summed), job->X, top));
        add_product(ctx, sums, 1, transposed(left), H, 1);
    }
    return ctx->status;
}

WIDE_KERNEL(capacitance) {
    linalg_context ctx = {{env}, CUDA_R_64F};
    woodbury_job<T> job = {f.n, f.rank, 0, f.H, f.d};
    TRY(sum_over_rows(&ctx, &job));
    return each_cell<1>(env, f.rank, f.rank, [=] __device__(int64_t i, int64_t j) {
        f.C[i * f.rank + j] = T(job.sums[larger(i, j) * f.rank + smaller(i, j)]);
    });
}

template <class T>
static lops_status solve_slab(linalg_context *ctx, woodbury_job<T> f, int64_t top) {
    lops_env *env = ctx->blas.env;
    matrix H = doubles_at(f.slab, smaller(f.slab_rows, f.n - top), f.rank),
           sides = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, f.n_summed - f.rank);
    matrix known = doubles_at(f.sums + f.rank * f.rank, sides.n_columns, f.rank);
    matrix X = columns_in(sides, 0, sides.n_columns - f.k),
           solution = columns_in(sides, X.n_columns, sides.n_columns);
    TRY(widen_slab(env, H, f.H, top));
    TRY(widen_slab(env, X, f.X, top));
    TRY(widen_slab(env, solution, f.B, top));
    add_product(ctx, solution, -1, H, transposed(rows_of(known, 0, f.k)), 1);
    TRY(each_row<1>(env, H.n_rows, f.k, [=] __device__(team t) {
        double along = 0;
        for (int64_t j = t.member; j < t.width; j += t.size) {
            double x = thread_group<double>::at(solution, t.row, j) /= f.diagonal[top + t.row];
            f.solution[(top + t.row) * f.k + j] = T(x);
            along -= f.X ? x * f.X[(top + t.row) * f.k + j] : 0;
        }
        along = t.sum(along);
        if (f.X && t.member == 0 && t.row < H.n_rows)
            f.ddiagonal[top + t.row] = T(along);
    }));
    if (f.X) {
        add_product(ctx, H, -1, sides, known, 0);
        TRY(convert_all(env, f.dH + top * f.rank, f.slab, H.n_rows * f.rank));
    }
    return ctx->status;
}

template <class T> static lops_status solve_by_woodbury(lops_env *env, woodbury_job<T> job) {
    linalg_context ctx = {{env}, CUDA_R_64F};
    int32_t *faults;
    TRY(allocate(env, &faults, job.n + 1));
    TRY(each(env, job.n + 1,
             [=] __device__(int64_t i) { faults[i] = i < job.n && !(job.diagonal[i] > 0); }));
    TRY(refuse_first_fault(env, faults, job.n, LOPS_ERROR_VALUE, BAD_DIAGONAL));
    ctx.failure = faults + job.n;
    TRY(sum_over_rows(&ctx, &job));
    matrix L = only(LOWER, doubles_at(job.sums, job.rank, job.rank)),
           Z = transposed(doubles_at(job.sums + job.rank * job.rank, job.k, job.rank));
    factor(&ctx, L);
    solve(&ctx, L, Z);
    solve(&ctx, transposed(L), Z);
    for (int64_t top = 0; top < job.n; top += job.slab_rows)
        TRY(solve_slab(&ctx, job, top));
    TRY(ctx.status);
    return refuse_first_fault(env, ctx.failure, 1, LOPS_ERROR_LINALG, BAD_CAPACITANCE);
}

WIDE_KERNEL(woodbury_solve) {
    return solve_by_woodbury<T>(env, {f.n, f.rank, f.k, f.H, f.diagonal, f.B, f.X});
}

WIDE_KERNEL(woodbury_solve_backward) {
    return solve_by_woodbury<T>(
        env, {f.n, f.rank, f.k, f.H, f.diagonal, f.dX, f.dB, f.X, f.dH, f.ddiagonal});
}
