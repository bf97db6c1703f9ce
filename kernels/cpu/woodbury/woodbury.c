/* Solves (D + H·Hᵀ)·X = B in time linear in the rows. kernels/shared/woodbury.h has the method, and
 * this file its passes over the rows. Everything is computed in double, a slab of rows at a time.
 * Processes exchange only the small sums over their rows, and the stiff rows. */
#include "kernels/cpu/cholesky/steps.h"
#include "kernels/cpu/product/tiled_blas.h"
#include "kernels/cpu/reduce/row_sum.h"

#define IN_DOUBLE(step) step##_doubles
void add_product_doubles(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B,
                         double beta) IN_DOUBLES(add_product);
void solve_doubles(linalg_context *ctx, matrix T, matrix X) IN_DOUBLES(solve);
void factor_doubles(linalg_context *ctx, matrix A) IN_DOUBLES(factor);

#define DOUBLE_AT(m, row, column) (*(double *)place_in(m, row, column))

static void combine(linalg_context *ctx, matrix to, double kept, double factor, matrix from) {
    for (int64_t j = 0; j < to.n_columns; j++)
        for (int64_t i = 0; i < to.n_rows; i++)
            DOUBLE_AT(to, i, j) =
                (kept != 0 ? DOUBLE_AT(to, i, j) : 0) + factor * DOUBLE_AT(from, i, j);
}

#include "kernels/shared/woodbury.h"

enum { SLAB_ROWS = 256, MOST_PARTS = 16 };

typedef struct {
    int64_t row, slot; /* its place among the stiff rows of all processes */
    double scale;
} stiff_row;

typedef struct {
    int64_t n, rank, k;
    const real *H, *diagonal, *B; /* without a B, the diagonal multiplies instead of dividing */
    real *solution;
    const real *X; /* these three only in the backward */
    real *dH, *ddiagonal;

    linalg_context ctx;
    int64_t n_parts, part_rows;
    double *sums;    /* [D⁻¹·H | D⁻¹·B | X]ᵀ·H, for each part of the rows */
    int64_t *counts; /* of each part's rows, by level; NULL once they are counted */
    int16_t *levels;
    int stiff_level;
    stiff_row *own_stiff; /* in order, and then one past the last row */
    small_systems small;
    bool only_counts, is_first, is_last; /* of this pass */
} woodbury_job;

INLINE int64_t n_summed(const woodbury_job *job) {
    return job->rank + (job->X ? 2 : 1) * job->k;
}

INLINE matrix sums_of_part(const woodbury_job *job, int64_t part) {
    return doubles_at(job->sums + part * n_summed(job) * job->rank, n_summed(job), job->rank);
}

/* 0 leaves a stiff row out. */
INLINE double weight_of(const woodbury_job *job, int64_t row) {
    return !job->B                               ? job->diagonal[row]
           : job->levels[row] < job->stiff_level ? 1.0 / job->diagonal[row]
                                                 : 0;
}

/* The tensor's rows from `top`, each times its weight if there is a job to give it. */
static void widen_slab(matrix to, const real *tensor, int64_t top, const woodbury_job *job) {
    for (int64_t i = 0; i < to.n_rows && to.n_columns; i++) {
        double *restrict row = place_in(to, i, 0), weight = job ? weight_of(job, top + i) : 1;
        for (int64_t j = 0; j < to.n_columns; j++)
            row[j] = weight * tensor[(top + i) * to.n_columns + j];
    }
}

/* Rows of H as doubles: in the room, unless they are doubles already. */
static matrix slab_of_H(const woodbury_job *job, int64_t top, matrix room) {
    const real *restrict from = job->H + top * job->rank;
    if (sizeof(real) == sizeof(double))
        return doubles_at(from, room.n_rows, job->rank);
    for (int64_t i = 0; i < room.n_rows * job->rank; i++)
        ((double *)room.at)[i] = from[i];
    return room;
}

static void narrow_slab(real *tensor, int64_t top, matrix from) {
    for (int64_t i = 0; i < from.n_rows; i++)
        for (int64_t j = 0; j < from.n_columns; j++)
            tensor[(top + i) * from.n_columns + j] =
                (real)((const double *)place_in(from, i, 0))[j];
}

static size_t slab_bytes(const woodbury_job *job) {
    return smaller(job->n, SLAB_ROWS) * (job->rank + n_summed(job)) * sizeof(double) + 1;
}

/* ---- Sums over the rows ---- */

INLINE double stiffness_of(const real *h, int64_t rank, real d) {
    vec squares = splat(0);
    FOR_LANES (j, n, rank) {
        vec x = stream_in(h + j, n);
        squares = mul_add(x, x, squares);
    }
    double sum = sum_lanes(squares)[0];
    if (LIKELY(sum != INFINITY))
        return sum / d;
    sum = 0;
    for (int64_t j = 0; j < rank; j++)
        sum += (double)h[j] / d * h[j];
    return sum;
}

TASK(sum_slabs, woodbury_job) {
    matrix sums = sums_of_part(&job, begin / job.part_rows);
    int64_t *counts = job.counts ? job.counts + begin / job.part_rows * N_LEVELS : NULL;
    for (int64_t top = begin; top < end && !is_stopped(&job.ctx); top += SLAB_ROWS) {
        matrix H = doubles_at(workspace, smaller(SLAB_ROWS, end - top), job.rank);
        matrix left = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, n_summed(&job));
        for (int64_t row = top; counts && row < top + H.n_rows; row++)
            counts[job.levels[row] = (int16_t)level_of(
                       stiffness_of(job.H + row * job.rank, job.rank, job.diagonal[row]))]++;
        if (job.only_counts)
            continue;
        H = slab_of_H(&job, top, H);
        widen_slab(columns_in(left, 0, job.rank), job.H, top, &job);
        widen_slab(columns_in(left, job.rank, job.rank + job.k), job.B, top, &job);
        widen_slab(columns_in(left, job.rank + job.k, left.n_columns), job.X, top, NULL);
        add_product_doubles(&job.ctx, only(LOWER, rows_of(sums, 0, job.rank)), 1,
                            rows_of(transposed(left), 0, job.rank), H, 1);
        add_product_doubles(&job.ctx, rows_of(sums, job.rank, sums.n_rows), 1,
                            rows_of(transposed(left), job.rank, sums.n_rows), H, 1);
    }
}

static lops_status plan_sums(woodbury_job *job, lops_env *env) {
    int64_t count;
    job->n_parts = larger(smaller(job->n / (4 * n_summed(job) + 2 * SLAB_ROWS), MOST_PARTS), 1);
    job->part_rows = larger(divide_up(job->n, job->n_parts), 1);
    job->ctx = (linalg_context){.env = env};
    TRY(prepare_openblas(&job->ctx.blas));
    if (__builtin_mul_overflow(n_summed(job), job->rank, &count))
        count = INT64_MAX;
    job->sums = env->scratch(env, count, job->n_parts * sizeof(double));
    return job->sums ? LOPS_OK : LOPS_ERROR_MEMORY;
}

/* With one part, the threads share its products instead. */
static lops_status run_on_parts(woodbury_job job, lops_task *task, lops_env *env) {
    job.ctx.threads = job.n_parts == 1 ? env : NULL;
    return env->parallel(env, task, &job, job.n, job.part_rows, slab_bytes(&job));
}

static lops_status sum_own_rows(const woodbury_job *job, lops_env *env) {
    if (!job->only_counts)
        memset(job->sums, 0, job->n_parts * n_summed(job) * job->rank * sizeof(double));
    return run_on_parts(*job, sum_slabs, env);
}

/* Adds up those rows of the sums over all parts and processes, in the first part. */
static lops_status merge_sums(const woodbury_job *job, int64_t top, int64_t n_rows, lops_env *env) {
    double *total = place_in(sums_of_part(job, 0), top, 0);
    for (int64_t part = 1; part < job->n_parts; part++)
        for (int64_t i = 0; i < n_rows * job->rank; i++)
            total[i] += total[part * n_summed(job) * job->rank + i];
    TRY(env->all_reduce(env, total, n_rows * job->rank, LOPS_SUM));
    for (int64_t i = top; i < job->rank; i++)
        job->sums[i * job->rank + i] += 1;
    return LOPS_OK;
}

KERNEL(capacitance) {
    woodbury_job job = {
        .n = frame->n, .rank = frame->rank, .k = 0, .H = frame->H, .diagonal = frame->d};
    TRY(plan_sums(&job, env));
    TRY(sum_own_rows(&job, env));
    TRY(merge_sums(&job, 0, frame->rank, env));
    for (int64_t i = 0; i < frame->rank; i++)
        for (int64_t j = 0; j <= i; j++)
            frame->C[i * frame->rank + j] = frame->C[j * frame->rank + i] =
                (real)job.sums[i * frame->rank + j];
    return LOPS_OK;
}

/* dH holds H·(dC + dCᵀ) so far. */
TASK(finish_capacitance_gradients, capacitance_backward_frame) {
    for (int64_t row = begin; row < end; row++) {
        running_sum sum = {0};
        FOR_LANES (j, n, job.rank) {
            vec product = load(job.dH + row * job.rank + j, n);
            add_along(&sum, j, product * load(job.H + row * job.rank + j, n));
            store(job.dH + row * job.rank + j, product * job.d[row], n);
        }
        job.dd[row] = sum_lanes(sum.total + sum.block)[0] / 2;
    }
}

KERNEL(capacitance_backward) {
    real *both = env->scratch(env, frame->rank * frame->rank, sizeof(real));
    for (int64_t i = 0; both && i < frame->rank; i++)
        for (int64_t j = 0; j < frame->rank; j++)
            both[i * frame->rank + j] =
                frame->dC[i * frame->rank + j] + frame->dC[j * frame->rank + i];
    if (!both)
        return LOPS_ERROR_MEMORY;
    TRY(blas_multiply(&(blas_product){.item_bytes = sizeof(real),
                                      .A = frame->H,
                                      .B = both,
                                      .C = frame->dH,
                                      .m = frame->n,
                                      .n = frame->rank,
                                      .k = frame->rank},
                      env));
    return PARALLEL(env, finish_capacitance_gradients, frame, frame->n, rows_per_task(frame->rank),
                    0);
}

/* ---- The stiff rows ---- */

/* Sets the level from which rows are stiff, and counts them here and in all processes. */
static lops_status count_stiff_rows(woodbury_job *job, int64_t *n_own, int64_t *n_all,
                                    lops_env *env) {
    int64_t *counts = job->counts;
    double *exchanged = (double *)(counts + job->n_parts * N_LEVELS);
    int64_t *of_all = (int64_t *)(exchanged + N_LEVELS);
    for (int level = 0; level < N_LEVELS; level++) {
        for (int64_t part = 1; part < job->n_parts; part++)
            counts[level] += counts[part * N_LEVELS + level];
        exchanged[level] = (double)counts[level];
    }
    TRY(env->all_reduce(env, exchanged, N_LEVELS, LOPS_SUM));
    for (int level = 0; level < N_LEVELS; level++)
        of_all[level] = (int64_t)exchanged[level];
    job->stiff_level = ordinary_level(of_all, job->rank) + STIFF_GAP;
    for (int level = job->stiff_level; level < N_LEVELS; level++) {
        *n_own += counts[level];
        *n_all += of_all[level];
    }
    job->counts = NULL;
    return LOPS_OK;
}

static stiff_row write_stiff_row(const woodbury_job *job, int64_t row, int64_t slot) {
    const real *h = job->H + row * job->rank;
    double largest = 0, *out = place_in(job->small.stiff, slot, 0);
    for (int64_t j = 0; j < job->rank; j++) /* GCC 12 for Arm crashes on fmax here */
        largest = fabs(h[j]) > largest ? fabs(h[j]) : largest;
    double scale = scale_of_row(largest);
    for (int64_t j = 0; j < job->rank; j++)
        out[j] = h[j] * scale;
    out[job->rank + slot] = job->diagonal[row] * scale * scale;
    for (int64_t j = 0; j < job->k; j++)
        out[job->rank + job->small.n_stiff + j] = job->B[row * job->k + j] * scale;
    return (stiff_row){.row = row, .slot = slot, .scale = scale};
}

/* Each process writes its own and leaves the others 0, so a sum gives every process all of them. */
static lops_status share_stiff_rows(woodbury_job *job, int64_t n_own, int64_t n_all,
                                    lops_env *env) {
    int64_t size = small_systems_size(job->rank, n_all, job->k), slot = 0, n_written = 0;
    double *room = env->scratch(env, size, sizeof(double));
    int64_t *of_each = env->scratch(env, env->group->n_processes, sizeof(int64_t));
    if (!room || !of_each || !(job->own_stiff = env->scratch(env, n_own + 1, sizeof(stiff_row))))
        return LOPS_ERROR_MEMORY;
    job->small = lay_out_systems(rows_of(sums_of_part(job, 0), 0, job->rank), n_all, job->k,
                                 memset(room, 0, size * sizeof(double)));
    job->own_stiff[n_own].row = job->n;
    if (n_all == 0)
        return LOPS_OK;
    TRY(env->all_gather(env, &n_own, of_each, sizeof n_own));
    for (int32_t process = 0; process < env->group->n_processes; process++)
        slot += process < env->group->process ? of_each[process] : 0;
    for (int64_t row = 0; n_written < n_own; row++)
        if (job->levels[row] >= job->stiff_level)
            job->own_stiff[n_written++] = write_stiff_row(job, row, slot++);
    return env->all_reduce(env, room, n_all * job->small.stiff.n_columns, LOPS_SUM);
}

/* The pass that sums the rows also finds their levels, and is run again if any was stiff. Where the
 * diagonal makes that likely, the first pass only finds the levels. */
static lops_status form_systems(woodbury_job *job, lops_env *env) {
    enum { ORDINARY_SPREAD = 1 << 10 };
    real least = INFINITY, most = 0;
    for (int64_t i = 0; i < job->n; i++) {
        if (!(job->diagonal[i] > 0))
            return env->fail(env, LOPS_ERROR_VALUE, BAD_DIAGONAL, i);
        least = job->diagonal[i] < least ? job->diagonal[i] : least;
        most = job->diagonal[i] > most ? job->diagonal[i] : most;
    }
    TRY(plan_sums(job, env));
    job->counts = env->scratch(env, (job->n_parts + 2) * N_LEVELS, sizeof(int64_t));
    if (!job->counts || !(job->levels = env->scratch(env, job->n, sizeof(int16_t))))
        return LOPS_ERROR_MEMORY;
    memset(job->counts, 0, job->n_parts * N_LEVELS * sizeof(int64_t));
    job->stiff_level = N_LEVELS;
    job->only_counts = most > least * ORDINARY_SPREAD || job->n <= job->rank;
    TRY(sum_own_rows(job, env));
    int64_t n_own = 0, n_all = 0;
    TRY(count_stiff_rows(job, &n_own, &n_all, env));
    if (job->only_counts || n_own > 0) {
        job->only_counts = false;
        TRY(sum_own_rows(job, env));
    }
    TRY(merge_sums(job, 0, n_summed(job), env));
    return share_stiff_rows(job, n_own, n_all, env);
}

/* ---- The solution ---- */

/* In the backward the solution is dB, and Z = Hᵀ·dB. Then dH = -[X | dB]·[Z | Hᵀ·X]ᵀ. */
static void find_gradients(woodbury_job *job, int64_t top, matrix dH, matrix sides) {
    widen_slab(columns_in(sides, 0, job->k), job->X, top, NULL);
    for (int64_t i = 0; i < dH.n_rows; i++) {
        double *row = place_in(sides, i, 0), along = 0;
        for (int64_t from = 0; from < job->k; from += SUM_BLOCK) {
            double block = 0;
            for (int64_t j = from; j < smaller(from + SUM_BLOCK, job->k); j++)
                block += row[j] * row[job->k + j];
            along -= block;
        }
        job->ddiagonal[top + i] = (real)along;
    }
    add_product_doubles(&job->ctx, dH, -1, sides,
                        rows_of(sums_of_part(job, 0), job->rank, n_summed(job)), 0);
    narrow_slab(job->dH, top, dH);
}

/* Takes the latest step. Unless it is the last, it sums Hᵀ·X for the next one. */
TASK(solve_slabs, woodbury_job) {
    const stiff_row *stiff = job.own_stiff;
    matrix sums = rows_of(sums_of_part(&job, begin / job.part_rows), job.rank, job.rank + job.k);
    for (int64_t top = begin; top < end && !is_stopped(&job.ctx); top += SLAB_ROWS) {
        matrix H = doubles_at(workspace, smaller(SLAB_ROWS, end - top), job.rank),
               sides = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, n_summed(&job) - job.rank);
        matrix solution = columns_in(sides, sides.n_columns - job.k, sides.n_columns);
        H = slab_of_H(&job, top, H);
        if (job.is_first)
            widen_slab(solution, job.B, top, NULL);
        add_product_doubles(&job.ctx, solution, -1, H, rows_of(job.small.step, 0, job.rank),
                            job.is_first);
        for (int64_t i = 0; i < H.n_rows; i++) {
            double *row = place_in(solution, i, 0), weight = weight_of(&job, top + i);
            for (int64_t j = 0; j < job.k; j++)
                row[j] = row[j] * weight + (job.is_first ? 0 : job.solution[(top + i) * job.k + j]);
        }
        for (; stiff->row < top + H.n_rows; stiff++)
            for (int64_t j = 0; stiff->row >= top && j < job.k; j++)
                DOUBLE_AT(solution, stiff->row - top, j) =
                    job.is_last
                        ? DOUBLE_AT(job.small.unknowns, job.rank + stiff->slot, j) * stiff->scale
                        : 0;
        narrow_slab(job.solution, top, solution);
        if (!job.is_last)
            add_product_doubles(&job.ctx, sums, 1, transposed(solution), H, 1);
        else if (job.X)
            find_gradients(&job, top, doubles_at(workspace, H.n_rows, job.rank), sides);
    }
}

/* The most that a diagonal entry shrank as the factor was made. It also adds them to the trace. */
static double cancellation_in(matrix L, double *trace) {
    double most = 1;
    for (int64_t i = 0; i < L.n_rows; i++) {
        double squares = 0, *row = place_in(L, i, 0);
        for (int64_t j = 0; j <= i; j++)
            squares += row[j] * row[j];
        *trace += squares;
        most = fmax(most, squares / (row[i] * row[i]));
    }
    return most;
}

/* The error starts at up to the trace times a rounding. Each refinement gains the bits of a double,
 * less those that have cancelled, and none helps if too few are left. */
static int count_refinements(const woodbury_job *job) {
    enum { HARMLESS_LEVEL = 8, MOST_REFINEMENTS = 8 };
    double trace = 1, unused = 0;
    double cancelled = fmax(cancellation_in(job->small.L, &trace),
                            sqrt(cancellation_in(job->small.G[0], &unused) *
                                 cancellation_in(job->small.G[1], &unused)));
    bool is_accurate = sizeof(real) < sizeof(double)
                           ? trace * sqrt(cancelled) < 0x1p26
                           : !job->small.n_stiff && cancelled < 0x1p12 &&
                                 job->stiff_level - STIFF_GAP < HARMLESS_LEVEL;
    double needed = fmin(1 + log2(fmax(trace, cancelled)), 52), gained = 48 - log2(cancelled);
    return is_accurate || !(gained > 1) ? 0 : (int)fmin(ceil(needed / gained), MOST_REFINEMENTS);
}

static lops_status solve_by_woodbury(woodbury_job job, lops_env *env) {
    TRY(form_systems(&job, env));
    linalg_context ctx = {.in_lanes = false, .blas = job.ctx.blas, .env = env, .threads = env};
    factor_systems(&ctx, &ctx, &job.small);
    if (ctx.failures[0])
        return env->fail(env, LOPS_ERROR_LINALG, BAD_CAPACITANCE);
    matrix sums = transposed(rows_of(sums_of_part(&job, 0), job.rank, job.rank + job.k));
    job.is_first = true;
    for (int left = count_refinements(&job); left > 0; left--, job.is_first = false) {
        correct_unknowns(&ctx, &job.small, sums);
        for (int64_t part = 0; part < job.n_parts; part++)
            memset(place_in(sums_of_part(&job, part), job.rank, 0), 0,
                   job.k * job.rank * sizeof(double));
        TRY(run_on_parts(job, solve_slabs, env));
        TRY(merge_sums(&job, job.rank, job.k, env));
    }
    correct_unknowns(&ctx, &job.small, sums);
    combine(&ctx, sums, 0, 1, rows_of(job.small.unknowns, 0, job.rank)); /* for the gradients */
    job.is_last = true;
    return PARALLEL(env, solve_slabs, &job, job.n, SLAB_ROWS, slab_bytes(&job));
}

KERNEL(woodbury_solve) {
    return solve_by_woodbury((woodbury_job){.n = frame->n,
                                            .rank = frame->rank,
                                            .k = frame->k,
                                            .H = frame->H,
                                            .diagonal = frame->diagonal,
                                            .B = frame->B,
                                            .solution = frame->X},
                             env);
}

KERNEL(woodbury_solve_backward) {
    return solve_by_woodbury((woodbury_job){.n = frame->n,
                                            .rank = frame->rank,
                                            .k = frame->k,
                                            .H = frame->H,
                                            .diagonal = frame->diagonal,
                                            .B = frame->dX,
                                            .solution = frame->dB,
                                            .X = frame->X,
                                            .dH = frame->dH,
                                            .ddiagonal = frame->ddiagonal},
                             env);
}
