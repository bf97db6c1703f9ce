/* A kernel function between all rows of A and all rows of B, and its gradients.
 *
 * Both work on the differences of points themselves. A matrix product would take half the
 * arithmetic, but it cancels for points that are close, which are those that matter to a kernel.
 * Only the matrix units repay finding out where it does not. */
#include "kernels/cpu/kernel_matrix/by_products.h"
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
    point_products by_units; /* all zeros if they are not used */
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
static int64_t fill_panel(const kernel_matrix_job *job, real *panel, int64_t first) {
    int64_t width = job->kernel.function.width,
            count = smaller(job->own.count - first, PANEL_WIDTH);
    rows_to_lanes(panel, job->own.rows + first * width, count, width);
    return count;
}

INLINE void values_against(const kernel_matrix_job *job, real values[TILE_ROWS][PANEL_WIDTH],
                           const real *panel, const real *others[TILE_ROWS], int64_t top,
                           int64_t count) {
    for (int64_t j = 0; j < count; j++)
        others[j] = job->other.rows + (top + j) * job->kernel.function.width;
    kernel_values(values[0], &job->kernel, panel, others, count);
}

static void values_by_products(const kernel_matrix_job *job, real values[TILE_ROWS][PANEL_WIDTH],
                               const real *panel, int64_t left, int64_t top, int64_t count) {
    const real *others[TILE_ROWS];
    for (int64_t j = 0; j < count; j++) {
        others[j] = job->other.rows + (top + j) * job->kernel.function.width;
        if (!sums_from_products(values[j], &job->by_units, top + j, left,
                                smaller(job->own.count - left, PANEL_WIDTH)))
            compare_all(values[j], panel, others + j, 1, job->kernel.function);
    }
    values_from_sums(values[0], &job->kernel, panel, others, count);
}

TASK(write_kernel_values, kernel_matrix_job) {
    real values[TILE_ROWS][PANEL_WIDTH];
    const real *others[TILE_ROWS];
    for (int64_t i = begin, n_panels = divide_up(job.own.count, PANEL_WIDTH); i < end; i++) {
        int64_t left = i % n_panels * PANEL_WIDTH, n_columns = fill_panel(&job, workspace, left);
        int64_t top = i / n_panels * job.others_per_task,
                bottom = smaller(top + job.others_per_task, job.other.count);
        for (; top < bottom; top += TILE_ROWS) {
            int64_t count = smaller(TILE_ROWS, bottom - top);
            if (job.by_units.products)
                values_by_products(&job, values, workspace, left, top, count);
            else
                values_against(&job, values, workspace, others, top, count);
            for (int64_t j = 0; j < count; j++)
                round_reals(job.result + (top + j) * job.own.count + left, values[j], n_columns);
        }
    }
}

KERNEL(kernel_matrix) {
    enum { MOST_OTHERS = 128 };
    kernel_matrix_job job = {.kernel = {.function = KERNEL_FUNCTION(*frame)},
                             .result = frame->Y,
                             .others_per_task = even_part(frame->n_a, MOST_OTHERS, TILE_ROWS)};
    TRY(plan_kernel_matrix(&job, frame->A, frame->n_a, frame->B, frame->n_b, env));
    if (suits_point_products(&job.kernel, frame->n_a, frame->n_b)) {
        job.by_units.n_b = frame->n_b;
        job.by_units.products = ELEM_IS_REAL
                                    ? (real *)frame->Y
                                    : env->scratch(env, frame->n_a * frame->n_b, sizeof(real));
        if (!job.by_units.products)
            return LOPS_ERROR_MEMORY;
        TRY(multiply_points(&job.by_units, job.kernel.function, job.other.rows, frame->n_a,
                            job.own.rows, env));
    }
    int64_t n_blocks =
        divide_up(frame->n_b, PANEL_WIDTH) * divide_up(frame->n_a, job.others_per_task);
    return PARALLEL(env, write_kernel_values, &job, n_blocks,
                    rows_per_task(job.others_per_task * (frame->width + 16) / 8),
                    frame->width * sizeof(real[PANEL_WIDTH]));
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
static void sum_slopes(const kernel_matrix_job *job, real *sums, vec *largest_dY, const real *panel,
                       int64_t first, int64_t n_own, int64_t top, int64_t bottom) {
    real shares[TILE_ROWS][PANEL_WIDTH];
    const real *others[TILE_ROWS];
    int64_t width = job->kernel.function.width, kind = job->kernel.function.kind;
    memset(sums, 0, width * sizeof(real[PANEL_WIDTH]));
    for (; top < bottom; top += TILE_ROWS) {
        int64_t count = smaller(TILE_ROWS, bottom - top);
        values_against(job, shares, panel, others, top, count);
        for (int64_t j = 0; j < count; j++) {
            elem gathered[PANEL_WIDTH] = {0};
            for (int64_t lane = 0; lane < n_own; lane++)
                gathered[lane] =
                    job->dY[(top + j) * job->other.step + (first + lane) * job->own.step];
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
static void write_gradient(const kernel_matrix_job *job, int64_t point, const double *totals,
                           real largest_dY, extended *room) {
    int64_t width = job->kernel.function.width;
    elem *gradient = job->result + point * width;
    double largest = 0, nan_if_not_finite = 0;
    for (int64_t k = 0; k < width; k++) {
        double total = totals[k * PANEL_WIDTH];
        largest = fabs(total) > largest ? fabs(total) : largest;
        nan_if_not_finite += 0 * total;
        set_element(gradient, k, job->constant * total);
    }
    plain_gradient plain = {.constant = job->constant,
                            .largest = size_of(job->constant) * (largest + nan_if_not_finite),
                            .largest_dY = largest_dY,
                            .largest_coordinate = job->largest_coordinate};
    if (is_in_doubt(&plain, job->other.count, sizeof(real)) && !job->env->is_cancelled(job->env))
        redo_point_gradient(job->differentiated, gradient, job->own.stored + point * width,
                            job->other.stored, job->other.count, job->dY + point * job->own.step,
                            job->other.step, room);
}

TASK(write_point_gradients, kernel_matrix_job) {
    int64_t size = job.kernel.function.width * PANEL_WIDTH;
    real *panel = workspace, *sums = panel + size;
    double *totals = (double *)(sums + size);
    for (int64_t first = begin * PANEL_WIDTH; first < end * PANEL_WIDTH; first += PANEL_WIDTH) {
        int64_t n_own = fill_panel(&job, panel, first);
        vec largest_dY[TILE_VECTORS] = {0};
        memset(totals, 0, size * sizeof(double));
        for (int64_t top = 0; top < job.other.count && !job.env->is_cancelled(job.env);
             top += SUM_BLOCK) {
            sum_slopes(&job, sums, largest_dY, panel, first, n_own, top,
                       smaller(top + SUM_BLOCK, job.other.count));
            add_to_totals(totals, (const vec *)sums, size);
        }
        for (int64_t lane = 0; lane < n_own; lane++)
            write_gradient(&job, first + lane, totals + lane,
                           largest_dY[lane / LANES][lane % LANES], (extended *)(totals + size));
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
    kernel_function k = KERNEL_FUNCTION(*frame);
    int shift = slope_shift(k, sizeof(real));
    kernel_matrix_job job = {.kernel = {.function = k, .shift = shift},
                             .result = frame->dB,
                             .dY = frame->dY,
                             .differentiated = k,
                             .constant = shifted(slope_constant(k), 2 * shift),
                             .largest_coordinate =
                                 fmax(largest_size_in(frame->A, frame->n_a * frame->width),
                                      largest_size_in(frame->B, frame->n_b * frame->width)),
                             .env = env};
    TRY(plan_kernel_matrix(&job, frame->A, frame->n_a, frame->B, frame->n_b, env));
    job.kernel.function = slope_kernel(k);
    for (int side = 0; side < 2; side++) {
        TRY(PARALLEL(env, write_point_gradients, &job, divide_up(job.own.count, PANEL_WIDTH),
                     rows_per_task(job.other.count * (smaller(frame->width, 1024) + 16) / 8),
                     frame->width *
                         (PANEL_WIDTH * (2 * sizeof(real) + sizeof(double)) + sizeof(extended))));
        point_set own = job.own;
        job.own = job.other;
        job.other = own;
        job.result = frame->dA;
    }
    return LOPS_OK;
}
