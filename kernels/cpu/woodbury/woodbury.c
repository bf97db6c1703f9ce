/* Solves (D + H·Hᵀ)·X = B in time linear in the rows, by the Woodbury identity (see Hager,
 * "Updating the Inverse of a Matrix", 1989): X = D⁻¹·(B - H·Z), where (I + Hᵀ·D⁻¹·H)·Z =
 * Hᵀ·D⁻¹·B. The small matrix on the left is the capacitance.
 *
 * The subtraction cancels, so everything is computed in double, a slab of rows at a time.
 * Processes exchange only the small sums over their rows. */
#include "kernels/cpu/cholesky/steps.h"
#include "kernels/shared/low_rank.h"

void multiply_doubles(linalg_context *ctx, matrix C, double alpha, matrix A, matrix B, double beta)
    IN_DOUBLES(add_product);
void solve_doubles(linalg_context *ctx, matrix T, matrix X) IN_DOUBLES(solve);
void factor_doubles(linalg_context *ctx, matrix A) IN_DOUBLES(factor);

enum { SLAB_ROWS = 256, MOST_PARTS = 16 };

typedef struct {
    int64_t n, rank, k;
    const real *H, *diagonal, *B; /* without a B, the diagonal multiplies instead of dividing */
    real *solution;
    const real *X; /* these three only in the backward */
    real *dH, *ddiagonal;
    linalg_context ctx;
    int64_t part_rows;
    double *sums; /* [D⁻¹·H | D⁻¹·B | X]ᵀ·H, for each part of the rows */
} woodbury_job;

INLINE int64_t n_summed(const woodbury_job *f) {
    return f->rank + (f->X ? 2 : 1) * f->k;
}

INLINE matrix doubles_at(const void *at, int64_t n_rows, int64_t n_columns) {
    return row_major(at, n_rows, n_columns, sizeof(double));
}

/* The tensor's rows from `top`, each times its weight if there is a job to give it. */
static void widen_slab(matrix to, const real *tensor, int64_t top, const woodbury_job *job) {
    for (int64_t i = 0; i < to.n_rows && to.n_columns; i++) {
        double *restrict row = place_in(to, i, 0), weight = !job     ? 1
                                                            : job->B ? 1.0 / job->diagonal[top + i]
                                                                     : job->diagonal[top + i];
        for (int64_t j = 0; j < to.n_columns; j++)
            row[j] = weight * tensor[(top + i) * to.n_columns + j];
    }
}

static void narrow_slab(real *tensor, int64_t top, matrix from) {
    for (int64_t i = 0; i < from.n_rows; i++)
        for (int64_t j = 0; j < from.n_columns; j++)
            tensor[(top + i) * from.n_columns + j] =
                (real)((const double *)place_in(from, i, 0))[j];
}

static size_t slab_bytes(const woodbury_job *f) {
    return smaller(f->n, SLAB_ROWS) * (f->rank + n_summed(f)) * sizeof(double) + 1;
}

TASK(sum_slabs, woodbury_job) {
    matrix sums =
        doubles_at(f.sums + begin / f.part_rows * n_summed(&f) * f.rank, n_summed(&f), f.rank);
    for (int64_t top = begin; top < end; top += SLAB_ROWS) {
        matrix H = doubles_at(workspace, smaller(SLAB_ROWS, end - top), f.rank);
        matrix left = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, n_summed(&f));
        widen_slab(H, f.H, top, NULL);
        widen_slab(columns_in(left, 0, f.rank), f.H, top, &f);
        widen_slab(columns_in(left, f.rank, f.rank + f.k), f.B, top, &f);
        widen_slab(columns_in(left, f.rank + f.k, left.n_columns), f.X, top, NULL);
        multiply_doubles(&f.ctx, only(LOWER, rows_of(sums, 0, f.rank)), 1,
                         rows_of(transposed(left), 0, f.rank), H, 1);
        multiply_doubles(&f.ctx, rows_of(sums, f.rank, sums.n_rows), 1,
                         rows_of(transposed(left), f.rank, sums.n_rows), H, 1);
    }
}

/* Leaves the lower triangle of the capacitance at the start of the sums. */
static lops_status sum_over_rows(woodbury_job *job, lops_env *env) {
    int64_t count,
        n_parts = larger(smaller(job->n / (4 * n_summed(job) + 2 * SLAB_ROWS), MOST_PARTS), 1);
    if (__builtin_mul_overflow(n_summed(job), job->rank, &count))
        count = INT64_MAX;
    if (!(job->ctx.blas = load_openblas()))
        return LOPS_ERROR_SYSTEM;
    if (!(job->sums = env->scratch(env, count, n_parts * sizeof(double))))
        return LOPS_ERROR_MEMORY;
    memset(job->sums, 0, n_parts * count * sizeof(double));
    job->part_rows = larger(divide_up(job->n, n_parts), 1);
    job->ctx.env = n_parts == 1 ? env : NULL;
    TRY(env->parallel(env, sum_slabs, job, job->n, job->part_rows, slab_bytes(job)));
    for (int64_t part = 1; part < n_parts; part++)
        for (int64_t i = 0; i < count; i++)
            job->sums[i] += job->sums[part * count + i];
    TRY(env->all_reduce(env, job->sums, count, LOPS_SUM));
    for (int64_t i = 0; i < job->rank; i++)
        job->sums[i * job->rank + i] += 1;
    return LOPS_OK;
}

KERNEL(capacitance) {
    woodbury_job job = {f->n, f->rank, 0, f->H, f->d};
    TRY(sum_over_rows(&job, env));
    for (int64_t i = 0; i < f->rank; i++)
        for (int64_t j = 0; j <= i; j++)
            f->C[i * f->rank + j] = f->C[j * f->rank + i] = (real)job.sums[i * f->rank + j];
    return LOPS_OK;
}

/* In the backward the solution is dB, and Z = Hᵀ·dB. Then dH = -[X | dB]·[Z | Hᵀ·X]ᵀ. */
TASK(solve_slab, woodbury_job) {
    matrix H = doubles_at(workspace, end - begin, f.rank),
           sides = doubles_at(place_in(H, H.n_rows, 0), H.n_rows, n_summed(&f) - f.rank);
    matrix known = doubles_at(f.sums + f.rank * f.rank, sides.n_columns, f.rank);
    matrix X = columns_in(sides, 0, sides.n_columns - f.k),
           solution = columns_in(sides, X.n_columns, sides.n_columns);
    widen_slab(H, f.H, begin, NULL);
    widen_slab(X, f.X, begin, NULL);
    widen_slab(solution, f.B, begin, NULL);
    multiply_doubles(&f.ctx, solution, -1, H, transposed(rows_of(known, 0, f.k)), 1);
    for (int64_t i = 0; i < H.n_rows; i++) {
        double *row = place_in(solution, i, 0), inverse = 1.0 / f.diagonal[begin + i], along = 0;
        for (int64_t j = 0; j < f.k; j++)
            row[j] *= inverse;
        for (int64_t j = 0; j < X.n_columns; j++)
            along -= row[j] * f.X[(begin + i) * f.k + j];
        if (f.X)
            f.ddiagonal[begin + i] = (real)along;
    }
    narrow_slab(f.solution, begin, solution);
    if (f.X) {
        multiply_doubles(&f.ctx, H, -1, sides, known, 0);
        narrow_slab(f.dH, begin, H);
    }
}

static lops_status solve_by_woodbury(woodbury_job job, lops_env *env) {
    for (int64_t i = 0; i < job.n; i++)
        if (!(job.diagonal[i] > 0))
            return env->fail(env, LOPS_ERROR_VALUE, BAD_DIAGONAL, i);
    TRY(sum_over_rows(&job, env));
    matrix L = only(LOWER, doubles_at(job.sums, job.rank, job.rank)),
           Z = transposed(doubles_at(job.sums + job.rank * job.rank, job.k, job.rank));
    job.ctx.env = env;
    factor_doubles(&job.ctx, L);
    if (job.ctx.failures[0])
        return env->fail(env, LOPS_ERROR_LINALG, BAD_CAPACITANCE);
    solve_doubles(&job.ctx, L, Z);
    solve_doubles(&job.ctx, transposed(L), Z);
    job.ctx.env = NULL;
    return env->parallel(env, solve_slab, &job, job.n, SLAB_ROWS, slab_bytes(&job));
}

KERNEL(woodbury_solve) {
    return solve_by_woodbury((woodbury_job){f->n, f->rank, f->k, f->H, f->diagonal, f->B, f->X},
                             env);
}

KERNEL(woodbury_solve_backward) {
    return solve_by_woodbury((woodbury_job){f->n, f->rank, f->k, f->H, f->diagonal, f->dX, f->dB,
                                            f->X, f->dH, f->ddiagonal},
                             env);
}
