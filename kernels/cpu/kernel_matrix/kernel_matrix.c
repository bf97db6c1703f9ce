/* A kernel function between all rows of A and all rows of B, and its gradients.
 *
 * Both work on the differences of points themselves. A matrix product would take half the
 * arithmetic, but it cancels for points that are close, which are those that matter to a kernel. */
#include "kernels/cpu/kernel_matrix/kernel_values.h"
#include "kernels/cpu/product/matmul.h"
#include "kernels/cpu/reduce/row_sum.h"

typedef struct {
    const real *rows;
    int64_t count, step; /* between its points in a matrix of pairs */
} point_set;

/* The own points go in the lanes of panels. */
typedef struct {
    scaled_kernel kernel;
    point_set own, other;
    elem *result;
    int64_t others_per_task;
    const elem *dY;
    extended constant;
    real gain;
    lops_env *env;
} kernel_matrix_job;

static lops_status plan_kernel_matrix(kernel_matrix_job *job, const elem *A, int64_t n_a,
                                      const elem *B, int64_t n_b, lops_env *env) {
    kernel_function k = job->kernel.function;
    TRY(check_kernel_options(k.gamma, k.coef0, env));
    job->kernel.is_careful = !has_plain_gamma(k, sizeof(real) == sizeof(double));
    job->own = (point_set){as_reals(B, n_b * k.width, env), n_b, 1};
    job->other = (point_set){as_reals(A, n_a * k.width, env), n_a, n_b};
    return ELEM_IS_REAL || (job->own.rows && job->other.rows) ? LOPS_OK : LOPS_ERROR_MEMORY;
}

/* Returns how many points it has. */
static int64_t fill_panel(const kernel_matrix_job *f, real *panel, int64_t first) {
    int64_t width = f->kernel.function.width, count = smaller(f->own.count - first, PANEL_WIDTH);
    rows_to_lanes(panel, f->own.rows + first * width, count, width);
    return count;
}

INLINE void values_against(const kernel_matrix_job *f, real values[TILE_ROWS][PANEL_WIDTH],
                           const real *panel, const real *others[TILE_ROWS], int64_t top,
                           int64_t count) {
    for (int64_t j = 0; j < count; j++)
        others[j] = f->other.rows + (top + j) * f->kernel.function.width;
    kernel_values(values[0], &f->kernel, panel, others, count);
}

TASK(write_kernel_values, kernel_matrix_job) {
    real values[TILE_ROWS][PANEL_WIDTH];
    const real *others[TILE_ROWS];
    for (int64_t i = begin, n_panels = divide_up(f.own.count, PANEL_WIDTH); i < end; i++) {
        int64_t left = i % n_panels * PANEL_WIDTH, n_columns = fill_panel(&f, workspace, left);
        int64_t top = i / n_panels * f.others_per_task,
                bottom = smaller(top + f.others_per_task, f.other.count);
        for (; top < bottom; top += TILE_ROWS) {
            int64_t count = smaller(TILE_ROWS, bottom - top);
            values_against(&f, values, workspace, others, top, count);
            for (int64_t j = 0; j < count; j++)
                round_reals(f.result + (top + j) * f.own.count + left, values[j], n_columns);
        }
    }
}

KERNEL(kernel_matrix) {
    enum { MOST_OTHERS = 128 };
    kernel_matrix_job job = {
        {KERNEL_FUNCTION(*f)}, .result = f->Y, even_part(f->n_a, MOST_OTHERS, TILE_ROWS)};
    TRY(plan_kernel_matrix(&job, f->A, f->n_a, f->B, f->n_b, env));
    int64_t n_blocks = divide_up(f->n_b, PANEL_WIDTH) * divide_up(f->n_a, job.others_per_task);
    return env->parallel(env, write_kernel_values, &job, n_blocks,
                         rows_per_task(job.others_per_task * (f->width + 16) / 8),
                         f->width * sizeof(real[PANEL_WIDTH]));
}

/* ---- Backward: kernels/shared/kernel_function.h says what a slope is made of ---- */

INLINE vec direction_of(vec own, real other, real gain, const int64_t kind) {
    vec gap = own - other;
    if (kind != LAPLACIAN)
        return kind == RBF ? gap : splat(other * gain);
    return pick(gap > 0, splat(1), pick(gap < 0, splat(-1), gap));
}

INLINE void add_slopes(real *sums, const real *panel, real shares[TILE_ROWS][PANEL_WIDTH],
                       const real *const *others, int64_t count, int64_t width, real gain,
                       const int64_t kind) {
    for (int64_t k = 0; k < width; k++, panel += PANEL_WIDTH, sums += PANEL_WIDTH)
        FOR_PANEL (v) {
            vec sum = load_reals(sums + v, LANES), own = load_reals(panel + v, LANES);
            for (int64_t j = 0; j < count; j++)
                sum = mul_add(load_reals(shares[j] + v, LANES),
                              direction_of(own, others[j][k], gain, kind), sum);
            store_reals(sums + v, sum, LANES);
        }
}

/* For the others [top, bottom). */
static void sum_slopes(const kernel_matrix_job *f, real *sums, const real *panel, int64_t first,
                       int64_t n_own, int64_t top, int64_t bottom) {
    real shares[TILE_ROWS][PANEL_WIDTH];
    const real *others[TILE_ROWS];
    int64_t width = f->kernel.function.width, kind = f->kernel.function.kind;
    memset(sums, 0, width * sizeof(real[PANEL_WIDTH]));
    for (; top < bottom; top += TILE_ROWS) {
        int64_t count = smaller(TILE_ROWS, bottom - top);
        values_against(f, shares, panel, others, top, count);
        for (int64_t j = 0; j < count; j++) {
            elem gathered[PANEL_WIDTH] = {0};
            for (int64_t lane = 0; lane < n_own; lane++)
                gathered[lane] = f->dY[(top + j) * f->other.step + (first + lane) * f->own.step];
            FOR_PANEL (v)
                store_reals(shares[j] + v,
                            load_reals(shares[j] + v, LANES) * load(gathered + v, LANES), LANES);
        }
        if (kind == LAPLACIAN)
            add_slopes(sums, panel, shares, others, count, width, f->gain, LAPLACIAN);
        else if (is_of_distance(kind))
            add_slopes(sums, panel, shares, others, count, width, f->gain, RBF);
        else
            add_slopes(sums, panel, shares, others, count, width, f->gain, LINEAR);
    }
}

TASK(write_point_gradients, kernel_matrix_job) {
    int64_t width = f.kernel.function.width, size = width * PANEL_WIDTH;
    real *panel = workspace, *sums = panel + size;
    double *totals = (double *)(sums + size);
    for (int64_t first = begin * PANEL_WIDTH; first < end * PANEL_WIDTH; first += PANEL_WIDTH) {
        int64_t n_own = fill_panel(&f, panel, first);
        memset(totals, 0, size * sizeof(double));
        for (int64_t top = 0; top < f.other.count && !f.env->is_cancelled(f.env);
             top += SUM_BLOCK) {
            sum_slopes(&f, sums, panel, first, n_own, top, smaller(top + SUM_BLOCK, f.other.count));
            add_to_totals(totals, (const vec *)sums, size);
        }
        for (int64_t lane = 0; lane < n_own; lane++)
            for (int64_t k = 0; k < width; k++)
                set_element(f.result, (first + lane) * width + k,
                            f.constant * totals[k * PANEL_WIDTH + lane]);
    }
}

KERNEL(kernel_matrix_backward) {
    kernel_function k = KERNEL_FUNCTION(*f);
    real gain = (real)direction_gain(k, sizeof(real) == sizeof(double));
    kernel_matrix_job job = {{k}, .result = f->dB, .dY = f->dY, slope_constant(k) / gain, gain,
                             env};
    TRY(plan_kernel_matrix(&job, f->A, f->n_a, f->B, f->n_b, env));
    job.kernel.function = slope_kernel(k);
    for (int side = 0; side < 2; side++) {
        TRY(env->parallel(env, write_point_gradients, &job, divide_up(job.own.count, PANEL_WIDTH),
                          rows_per_task(job.other.count * (smaller(f->width, 1024) + 16) / 8),
                          f->width * PANEL_WIDTH * (2 * sizeof(real) + sizeof(double))));
        point_set own = job.own;
        job.own = job.other;
        job.other = own;
        job.result = f->dA;
    }
    return LOPS_OK;
}
