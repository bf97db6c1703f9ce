/* A kernel function between all rows of A and all rows of B, and its gradients.
 *
 * Both work on the differences of points themselves. A matrix product would take half the
 * arithmetic, but it cancels for points that are close, which are those that matter to a kernel. */
#include "kernels/cpu/kernel_matrix/kernel_values.h"
#include "kernels/cpu/product/matmul.h"
#include "kernels/cpu/reduce/row_sum.h"

typedef struct {
    const elem *stored;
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
    kernel_function differentiated; /* of which `kernel` is the slope */
    extended constant;
    double largest_coordinate;
    lops_env *env;
} kernel_matrix_job;

static lops_status plan_kernel_matrix(kernel_matrix_job *job, const elem *A, int64_t n_a,
                                      const elem *B, int64_t n_b, lops_env *env) {
    kernel_function k = job->kernel.function;
    TRY(check_kernel_options(k.gamma, k.coef0, env));
    job->kernel.is_careful = !has_plain_gamma(k, sizeof(real) == sizeof(double));
    job->own =
        (point_set){.stored = B, .rows = as_reals(B, n_b * k.width, env), .count = n_b, .step = 1};
    job->other = (point_set){
        .stored = A, .rows = as_reals(A, n_a * k.width, env), .count = n_a, .step = n_b};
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
    kernel_matrix_job job = {.kernel = {.function = KERNEL_FUNCTION(*f)},
                             .result = f->Y,
                             .others_per_task = even_part(f->n_a, MOST_OTHERS, TILE_ROWS)};
    TRY(plan_kernel_matrix(&job, f->A, f->n_a, f->B, f->n_b, env));
    int64_t n_blocks = divide_up(f->n_b, PANEL_WIDTH) * divide_up(f->n_a, job.others_per_task);
    return env->parallel(env, write_kernel_values, &job, n_blocks,
                         rows_per_task(job.others_per_task * (f->width + 16) / 8),
                         f->width * sizeof(real[PANEL_WIDTH]));
}

/* ---- Backward: kernels/shared/kernel_function.h says what a slope is made of ---- */

INLINE vec direction_of(vec own, real other, const int64_t kind) {
    vec gap = own - other;
    if (kind != LAPLACIAN)
        return kind == RBF ? gap : splat(other);
    return pick(gap > 0, splat(1), pick(gap < 0, splat(-1), gap));
}

INLINE void add_slopes(real *sums, const real *panel, real shares[TILE_ROWS][PANEL_WIDTH],
                       const real *const *others, int64_t count, int64_t width,
                       const int64_t kind) {
    for (int64_t k = 0; k < width; k++, panel += PANEL_WIDTH, sums += PANEL_WIDTH)
        FOR_PANEL (v) {
            vec sum = load_reals(sums + v, LANES), own = load_reals(panel + v, LANES);
            for (int64_t j = 0; j < count; j++)
                sum = mul_add(load_reals(shares[j] + v, LANES),
                              direction_of(own, others[j][k], kind), sum);
            store_reals(sums + v, sum, LANES);
        }
}

INLINE vec larger_size(vec size, vec v) {
    return pick(magnitude(v) > size, magnitude(v), size);
}

/* For the others [top, bottom). It also keeps each point's largest dY. */
static void sum_slopes(const kernel_matrix_job *f, real *sums, vec *largest_dY, const real *panel,
                       int64_t first, int64_t n_own, int64_t top, int64_t bottom) {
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
            FOR_PANEL (v) {
                vec dY = load(gathered + v, LANES);
                largest_dY[v / LANES] = larger_size(largest_dY[v / LANES], dY);
                store_reals(shares[j] + v, load_reals(shares[j] + v, LANES) * dY, LANES);
            }
        }
        if (kind == LAPLACIAN)
            add_slopes(sums, panel, shares, others, count, width, LAPLACIAN);
        else if (is_of_distance(kind))
            add_slopes(sums, panel, shares, others, count, width, RBF);
        else
            add_slopes(sums, panel, shares, others, count, width, LINEAR);
    }
}

/* The point's totals are PANEL_WIDTH apart. */
static void write_gradient(const kernel_matrix_job *f, int64_t point, const double *totals,
                           real largest_dY, extended *room) {
    int64_t width = f->kernel.function.width;
    elem *gradient = f->result + point * width;
    double largest = 0, nan_if_not_finite = 0;
    for (int64_t k = 0; k < width; k++) {
        double total = totals[k * PANEL_WIDTH];
        largest = fabs(total) > largest ? fabs(total) : largest;
        nan_if_not_finite += 0 * total;
        set_element(gradient, k, f->constant * total);
    }
    plain_gradient plain = {.constant = f->constant,
                            .largest = size_of(f->constant) * (largest + nan_if_not_finite),
                            .largest_dY = largest_dY,
                            .largest_coordinate = f->largest_coordinate};
    if (is_in_doubt(&plain, f->other.count, sizeof(real)) && !f->env->is_cancelled(f->env))
        redo_point_gradient(f->differentiated, gradient, f->own.stored + point * width,
                            f->other.stored, f->other.count, f->dY + point * f->own.step,
                            f->other.step, room);
}

TASK(write_point_gradients, kernel_matrix_job) {
    int64_t size = f.kernel.function.width * PANEL_WIDTH;
    real *panel = workspace, *sums = panel + size;
    double *totals = (double *)(sums + size);
    for (int64_t first = begin * PANEL_WIDTH; first < end * PANEL_WIDTH; first += PANEL_WIDTH) {
        int64_t n_own = fill_panel(&f, panel, first);
        vec largest_dY[TILE_VECTORS] = {0};
        memset(totals, 0, size * sizeof(double));
        for (int64_t top = 0; top < f.other.count && !f.env->is_cancelled(f.env);
             top += SUM_BLOCK) {
            sum_slopes(&f, sums, largest_dY, panel, first, n_own, top,
                       smaller(top + SUM_BLOCK, f.other.count));
            add_to_totals(totals, (const vec *)sums, size);
        }
        for (int64_t lane = 0; lane < n_own; lane++)
            write_gradient(&f, first + lane, totals + lane, largest_dY[lane / LANES][lane % LANES],
                           (extended *)(totals + size));
    }
}

static double largest_size_in(const elem *values, int64_t count) {
    vec sizes = splat(0);
    FOR_LANES (i, n, count)
        sizes = larger_size(sizes, load(values + i, n));
    double largest = 0;
    for (int lane = 0; lane < LANES; lane++)
        largest = sizes[lane] > largest ? sizes[lane] : largest;
    return largest;
}

KERNEL(kernel_matrix_backward) {
    kernel_function k = KERNEL_FUNCTION(*f);
    int shift = slope_shift(k, sizeof(real));
    kernel_matrix_job job = {.kernel = {.function = k, .shift = shift},
                             .result = f->dB,
                             .dY = f->dY,
                             .differentiated = k,
                             .constant = shifted(slope_constant(k), 2 * shift),
                             .largest_coordinate = fmax(largest_size_in(f->A, f->n_a * f->width),
                                                        largest_size_in(f->B, f->n_b * f->width)),
                             .env = env};
    TRY(plan_kernel_matrix(&job, f->A, f->n_a, f->B, f->n_b, env));
    job.kernel.function = slope_kernel(k);
    for (int side = 0; side < 2; side++) {
        TRY(env->parallel(
            env, write_point_gradients, &job, divide_up(job.own.count, PANEL_WIDTH),
            rows_per_task(job.other.count * (smaller(f->width, 1024) + 16) / 8),
            f->width * (PANEL_WIDTH * (2 * sizeof(real) + sizeof(double)) + sizeof(extended))));
        point_set own = job.own;
        job.own = job.other;
        job.other = own;
        job.result = f->dA;
    }
    return LOPS_OK;
}
