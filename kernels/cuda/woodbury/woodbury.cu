// Solves (D + H·Hᵀ)·X = B in double, a slab of rows at a time. kernels/shared/woodbury.h has the
// method, and kernels/cpu/woodbury/woodbury.c explains the names. The host never learns how stiff
// the rows are, so there is always room for the most stiff rows, and a fixed number of refinements.
#include "kernels/cuda/backend/checks.cuh"
#include "kernels/cuda/cholesky/steps.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/simt/scan.cuh"

#define IN_DOUBLE(step) step

DEVICE double &double_at(matrix m, int64_t row, int64_t column) {
    return thread_group<double>::at(m, row, column);
}

static void combine(linalg_context *ctx, matrix to, double kept, double factor, matrix from) {
    if (ctx->status == LOPS_OK)
        ctx->status = each_cell<1>(ctx->blas.env, to.n_rows, to.n_columns,
                                   [=] __device__(int64_t i, int64_t j) {
                                       double_at(to, i, j) = (kept != 0 ? double_at(to, i, j) : 0) +
                                                             factor * double_at(from, i, j);
                                   });
}

#include "kernels/shared/woodbury.h"

enum { SLAB_ITEMS = 1 << 22 };

template <class T> struct woodbury_job {
    int64_t n, rank, k;
    const T *H, *diagonal, *B;
    T *solution;
    const T *X;
    T *dH, *ddiagonal;
    int64_t n_summed, slab_rows;
    matrix sums;
    double *slab;
    int64_t *slots; // the stiff rows before each row
    double *scales; // of each slot
    small_systems small;

    __device__ bool is_stiff(int64_t row) const {
        return slots[row + 1] > slots[row];
    }
    __device__ double weight_of(int64_t row) const {
        return !B ? diagonal[row] : is_stiff(row) ? 0 : 1.0 / diagonal[row];
    }
};

template <class T>
static lops_status widen_slab(lops_env *env, matrix to, const T *tensor, int64_t top,
                              const woodbury_job<T> *weighing = nullptr) {
    bool weighs = weighing;
    woodbury_job<T> job = weighs ? *weighing : woodbury_job<T>{};
    return each_cell<1>(env, to.n_rows, to.n_columns, [=] __device__(int64_t i, int64_t j) {
        double_at(to, i, j) =
            (weighs ? job.weight_of(top + i) : 1) * tensor[(top + i) * to.n_columns + j];
    });
}

template <class T> static lops_status sum_over_rows(linalg_context *ctx, woodbury_job<T> *job) {
    lops_env *env = ctx->blas.env;
    int64_t rank = job->rank, n_summed = job->n_summed = rank + (job->X ? 2 : 1) * job->k;
    job->slab_rows = smaller(job->n, larger(SLAB_ITEMS / (rank + n_summed + 1), 64));
    TRY(allocate(env, &job->slab, job->slab_rows * (rank + n_summed)));
    matrix sums = job->sums =
        doubles_at(env->scratch(env, n_summed, larger(rank, 1) * sizeof(double)), n_summed, rank);
    if (!sums.at)
        return LOPS_ERROR_MEMORY;
    fill(ctx, sums, 0);
    fill(ctx, diagonal_of(rows_of(sums, 0, rank)), 1);
    for (int64_t top = 0; top < job->n; top += job->slab_rows) {
        matrix H = doubles_at(job->slab, smaller(job->slab_rows, job->n - top), rank),
               left = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, n_summed);
        TRY(widen_slab(env, H, job->H, top));
        TRY(widen_slab(env, columns_in(left, 0, rank), job->H, top, job));
        TRY(widen_slab(env, columns_in(left, rank, rank + job->k), job->B, top, job));
        TRY(widen_slab(env, columns_in(left, rank + job->k, n_summed), job->X, top));
        add_product(ctx, sums, 1, transposed(left), H, 1);
    }
    return ctx->status;
}

WIDE_KERNEL(capacitance) {
    linalg_context ctx = {.blas = {.env = env}, .type = CUDA_R_64F};
    woodbury_job<T> job = {
        .n = frame.n, .rank = frame.rank, .k = 0, .H = frame.H, .diagonal = frame.d};
    TRY(sum_over_rows(&ctx, &job));
    return each_cell<1>(env, frame.rank, frame.rank, [=] __device__(int64_t i, int64_t j) {
        frame.C[i * frame.rank + j] = T(double_at(job.sums, larger(i, j), smaller(i, j)));
    });
}

WIDE_KERNEL(capacitance_backward) {
    multiplier blas = {.env = env};
    T *both;
    TRY(allocate(env, &both, frame.rank * frame.rank));
    TRY(each_cell<1>(env, frame.rank, frame.rank, [=] __device__(int64_t i, int64_t j) {
        both[i * frame.rank + j] = frame.dC[i * frame.rank + j] + frame.dC[j * frame.rank + i];
    }));
    TRY(multiply(blas, {.m = frame.n, .n = frame.rank, .k = frame.rank}, frame.H, both, frame.dH));
    return each_row<1>(env, frame.n, frame.rank, [=] __device__(team t) {
        blocked_sum<T> sum;
        for (int64_t j = t.member; j < t.width; j += t.size) {
            sum += frame.dH[t.row * frame.rank + j] * frame.H[t.row * frame.rank + j];
            frame.dH[t.row * frame.rank + j] *= frame.d[t.row];
        }
        T total = t.sum(sum.value());
        if (t.member == 0 && t.row < frame.n)
            frame.dd[t.row] = total / 2;
    });
}

// ---- The stiff rows ----

template <class T> static lops_status find_stiff_rows(lops_env *env, woodbury_job<T> job) {
    int64_t *counts; // and after them the level from which rows are stiff
    int16_t *levels;
    TRY(allocate(env, &counts, N_LEVELS + 1));
    TRY(allocate(env, &levels, job.n));
    TRY(clear(env, counts, N_LEVELS));
    TRY(each_row<1>(env, job.n, job.rank, [=] __device__(team t) {
        double sum = 0;
        for (int64_t j = t.member; j < t.width; j += t.size)
            sum += double(job.H[t.row * job.rank + j]) / job.diagonal[t.row] *
                   job.H[t.row * job.rank + j];
        int level = level_of(t.sum(sum));
        if (t.member != 0 || t.row >= job.n)
            return;
        levels[t.row] = int16_t(level);
        atomicAdd(reinterpret_cast<unsigned long long *>(counts + level), 1ull);
    }));
    TRY(each(env, 1, [=] __device__(int64_t) {
        counts[N_LEVELS] = ordinary_level(counts, job.rank) + STIFF_GAP;
    }));
    return scan(env, job.slots, job.n,
                [=] __device__(int64_t row) { return int64_t(levels[row] >= counts[N_LEVELS]); });
}

// A slot that no row fills has the equation x = 0.
template <class T> static lops_status write_stiff_rows(linalg_context *ctx, woodbury_job<T> job) {
    matrix stiff = job.small.stiff;
    fill(ctx, diagonal_of(columns_in(stiff, job.rank, job.rank + stiff.n_rows)), 1);
    return each(ctx->blas.env, job.n, [=] __device__(int64_t row) {
        if (!job.is_stiff(row))
            return;
        const T *h = job.H + row * job.rank;
        int64_t slot = job.slots[row];
        double largest = 0;
        for (int64_t j = 0; j < job.rank; j++)
            largest = std::fmax(largest, std::fabs(double(h[j])));
        double scale = job.scales[slot] = scale_of_row(largest);
        for (int64_t j = 0; j < job.rank; j++)
            double_at(stiff, slot, j) = h[j] * scale;
        double_at(stiff, slot, job.rank + slot) = job.diagonal[row] * scale * scale;
        for (int64_t j = 0; j < job.k; j++)
            double_at(stiff, slot, job.rank + stiff.n_rows + j) = job.B[row * job.k + j] * scale;
    });
}

template <class T> static lops_status form_systems(linalg_context *ctx, woodbury_job<T> *job) {
    lops_env *env = ctx->blas.env;
    int64_t n_slots = smaller(job->n, job->rank),
            size = small_systems_size(job->rank, n_slots, job->k);
    double *room;
    TRY(allocate(env, &job->slots, job->n + 1));
    TRY(find_stiff_rows(env, *job));
    TRY(sum_over_rows(ctx, job));
    TRY(allocate(env, &job->scales, n_slots));
    TRY(allocate(env, &room, size));
    TRY(clear(env, room, size));
    job->small = lay_out_systems(rows_of(job->sums, 0, job->rank), n_slots, job->k, room);
    return write_stiff_rows(ctx, *job);
}

// ---- The solution ----

template <class T>
static lops_status solve_slab(linalg_context *ctx, woodbury_job<T> job, int64_t top, bool is_first,
                              bool is_last) {
    lops_env *env = ctx->blas.env;
    matrix H = doubles_at(job.slab, smaller(job.slab_rows, job.n - top), job.rank),
           sides = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, job.n_summed - job.rank);
    matrix solution = columns_in(sides, sides.n_columns - job.k, sides.n_columns);
    bool finds_gradients = is_last && job.X;
    TRY(widen_slab(env, H, job.H, top));
    if (is_first)
        TRY(widen_slab(env, solution, job.B, top));
    add_product(ctx, solution, -1, H, rows_of(job.small.step, 0, job.rank), is_first);
    TRY(each_row<1>(env, H.n_rows, job.k, [=] __device__(team t) {
        int64_t row = top + t.row;
        double along = 0;
        for (int64_t j = t.member, at = row * job.k + j; j < t.width; j += t.size, at += t.size) {
            double &x = double_at(solution, t.row, j);
            x = !job.is_stiff(row) ? x / job.diagonal[row] + (is_first ? 0 : job.solution[at])
                : is_last          ? double_at(job.small.unknowns, job.rank + job.slots[row], j) *
                                job.scales[job.slots[row]]
                          : 0;
            job.solution[at] = T(x);
            along -= finds_gradients ? x * job.X[at] : 0;
        }
        along = t.sum(along);
        if (finds_gradients && t.member == 0 && t.row < H.n_rows)
            job.ddiagonal[row] = T(along);
    }));
    if (!is_last)
        add_product(ctx, rows_of(job.sums, job.rank, job.rank + job.k), 1, transposed(solution), H,
                    1);
    if (finds_gradients) {
        TRY(widen_slab(env, columns_in(sides, 0, job.k), job.X, top));
        add_product(ctx, H, -1, sides, rows_of(job.sums, job.rank, job.n_summed), 0);
        TRY(convert_all(env, job.dH + top * job.rank, job.slab, H.n_rows * job.rank));
    }
    return ctx->status;
}

template <class T> static lops_status solve_by_woodbury(lops_env *env, woodbury_job<T> job) {
    enum { N_FACTORS = 2, N_REFINEMENTS = sizeof(T) == sizeof(double) ? 3 : 1 };
    int32_t *faults;
    TRY(allocate(env, &faults, N_FACTORS));
    TRY(clear(env, faults, N_FACTORS));
    TRY(refuse_first(env, job.n, LOPS_ERROR_VALUE, BAD_DIAGONAL,
                     [=] __device__(int64_t i) { return !(job.diagonal[i] > 0); }));
    linalg_context ctx = {.blas = {.env = env}, .type = CUDA_R_64F, .failure = faults},
                   of_stiff = ctx;
    of_stiff.failure++;
    TRY(form_systems(&ctx, &job));
    factor_systems(&ctx, &of_stiff, &job.small);
    TRY(of_stiff.status);
    matrix sums = transposed(rows_of(job.sums, job.rank, job.rank + job.k));
    for (int pass = 0; pass <= N_REFINEMENTS; pass++) {
        bool is_last = pass == N_REFINEMENTS;
        correct_unknowns(&ctx, &job.small, sums);
        if (is_last)
            combine(&ctx, sums, 0, 1, rows_of(job.small.unknowns, 0, job.rank));
        else
            fill(&ctx, sums, 0);
        for (int64_t top = 0; top < job.n; top += job.slab_rows)
            TRY(solve_slab(&ctx, job, top, pass == 0, is_last));
    }
    TRY(ctx.status);
    return refuse_first_fault(env, ctx.failure, N_FACTORS, LOPS_ERROR_LINALG, BAD_CAPACITANCE);
}

WIDE_KERNEL(woodbury_solve) {
    return solve_by_woodbury<T>(env, {.n = frame.n,
                                      .rank = frame.rank,
                                      .k = frame.k,
                                      .H = frame.H,
                                      .diagonal = frame.diagonal,
                                      .B = frame.B,
                                      .solution = frame.X});
}

WIDE_KERNEL(woodbury_solve_backward) {
    return solve_by_woodbury<T>(env, {.n = frame.n,
                                      .rank = frame.rank,
                                      .k = frame.k,
                                      .H = frame.H,
                                      .diagonal = frame.diagonal,
                                      .B = frame.dX,
                                      .solution = frame.dB,
                                      .X = frame.X,
                                      .dH = frame.dH,
                                      .ddiagonal = frame.ddiagonal});
}
