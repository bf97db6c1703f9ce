/* The gradients of cosine similarities and of Euclidean distances.
 *
 * Each row's gradient follows from a weighted sum of the other side's rows, which is a product:
 * for cosines dY times unit rows, and for distances dY/distance times centred rows. A row that has
 * left the range on the way is computed again, as kernels/shared/range.h explains. */
#include "kernels/cpu/distance/tiled.h"
#include "kernels/cpu/product/matmul.h"
#include "kernels/cpu/reduce/row_sum.h"

typedef struct {
    const elem *rows;
    elem *gradient;
    int64_t count, step; /* between its rows in a matrix of pairs */
    real *factors;       /* its rows as the product takes them, each followed by a 1 */
    real *sizes;         /* cosines: 1/√|x|, which is always in range; distances: |factor|² */
    real *sums;
} pair_side;

typedef struct {
    distance_plan p;
    const elem *dY;
    real *shares; /* of each pair in the product; 0 leaves it to add_close_pairs */
    pair_side own, other;
    lops_env *env;
} distance_gradient_job;

#define GRADIENT_JOB(frame, metric)                                                                \
    ((distance_gradient_job){                                                                      \
        .p = PLAN_OF(frame, metric),                                                               \
        .dY = (frame).dY,                                                                          \
        .own = {.rows = (frame).A,                                                                 \
                .gradient = (frame).dA,                                                            \
                .count = (frame).n_a,                                                              \
                .step = (frame).n_b},                                                              \
        .other = {.rows = (frame).B, .gradient = (frame).dB, .count = (frame).n_b, .step = 1},     \
        .env = env})

/* ---- What the metrics share ---- */

static real inverse_root(extended length) {
    return length == 0 ? 0 : (real)(1 / root_of(length));
}

static void swap_sides(distance_gradient_job *job) {
    pair_side own = job->own;
    job->own = job->other;
    job->other = own;
}

static lops_status make_room_for_factors(pair_side *side, int64_t width, lops_env *env) {
    if (!(side->factors = env->scratch(env, side->count, (2 * (width + 1) + 1) * sizeof(real))))
        return LOPS_ERROR_MEMORY;
    side->sums = side->factors + side->count * (width + 1);
    side->sizes = side->sums + side->count * (width + 1);
    return LOPS_OK;
}

/* sums = shares · the other side's factors, whose column of ones adds up a row's shares. */
static lops_status weigh_other_side(const distance_gradient_job *job, bool owns_columns) {
    blas_product product = {.A = job->shares,
                            .B = job->other.factors,
                            .C = job->own.sums,
                            .trans_a = owns_columns,
                            .m = job->own.count,
                            .n = job->p.m.width + 1,
                            .k = job->other.count};
    return multiply_reals(product, REAL_PARTS, job->env);
}

static int64_t gradients_per_task(const distance_gradient_job *job) {
    return smaller(round_up(rows_per_task(job->p.m.width + job->other.count), 64), job->own.count);
}

/* `totals` is room for a row. */
RARELY void redo_own_gradient(const distance_gradient_job *job, int64_t i, extended *totals) {
    measure m = job->p.m;
    if (!job->env->is_cancelled(job->env))
        redo_distance_gradient(m.metric, job->own.gradient + i * m.width,
                               job->own.rows + i * m.width, job->other.rows, job->other.count,
                               job->dY + i * job->own.step, job->other.step, m.weights, m.width,
                               totals);
}

/* ---- Cosines: da = (s - (s·â)·â) / |a|, where s = Σ dY·b̂ and a hat marks a unit row ---- */

static extended length_of(measure m, const elem *row) {
    double sums[3] = {0};
    sum_pair(sums, (measure){.metric = COSINE, .width = m.width, .weights = m.weights}, row, row);
    return root_of(is_safe_sum(sums[0]) ? sums[0] : careful_sums(m, row, row).ab);
}

TASK(make_unit_rows, distance_gradient_job) {
    int64_t width = job.p.m.width;
    for (int64_t i = begin; i < end; i++) {
        const elem *row = job.own.rows + i * width;
        real *factor = job.own.factors + i * (width + 1),
             size = inverse_root(length_of(job.p.m, row));
        FOR_LANES (k, n, width)
            store_reals(factor + k, weighted(&job.p, load(row + k, n) * size, k, n) * size, n);
        factor[width] = 1;
        job.own.sizes[i] = size;
    }
}

/* Returns a sum of the gradient, which shows an overflow. */
INLINE vec write_cosine_gradient(const distance_gradient_job *job, int64_t i) {
    int64_t width = job->p.m.width;
    const real *sum = job->own.sums + i * (width + 1), *unit = job->own.factors + i * (width + 1);
    real size = job->own.sizes[i];
    running_sum products = {0};
    FOR_LANES (k, n, width)
        add_along(&products, k, load_reals(sum + k, n) * load_reals(unit + k, n));
    vec along = sum_lanes(products.total + products.block), all = splat(0);
    FOR_LANES (k, n, width) {
        vec rest = mul_add(-along, load_reals(unit + k, n), load_reals(sum + k, n));
        vec gradient = rest * weighted(&job->p, splat(size), k, n) * size;
        store(job->own.gradient + i * width + k, gradient, n);
        all += gradient;
    }
    return all;
}

/* Whether the row's sums, though not 0, may have underflowed halfway through the division. */
INLINE bool has_tiny_sums(const distance_gradient_job *job, int64_t i) {
    const real *sum = job->own.sums + i * (job->p.m.width + 1), size = job->own.sizes[i];
    vec sizes = splat(0), scaled_sizes = splat(0);
    FOR_LANES (k, n, job->p.m.width) {
        sizes += magnitude(load_reals(sum + k, n));
        scaled_sizes += magnitude(load_reals(sum + k, n)) * weighted(&job->p, splat(size), k, n);
    }
    return !lanes_below(splat((real)LEAST_SUM(real)), scaled_sizes) && size != 0 &&
           lanes_set(sizes != 0);
}

TASK(finish_cosine_gradients, distance_gradient_job) {
    for (int64_t i = begin; i < end; i++)
        if (!is_all_finite(write_cosine_gradient(&job, i)) || has_tiny_sums(&job, i))
            redo_own_gradient(&job, i, workspace);
}

KERNEL(cosine_similarity_backward) {
    distance_gradient_job job = GRADIENT_JOB(*frame, COSINE);
    TRY(plan_distances(&job.p, false, env));
    for (int side = 0; side < 2; side++, swap_sides(&job)) {
        TRY(make_room_for_factors(&job.own, frame->width, env));
        TRY(PARALLEL(env, make_unit_rows, &job, job.own.count, rows_per_task(frame->width), 0));
    }
    if (!(job.shares = (real *)as_reals(frame->dY, frame->n_a * frame->n_b, env)))
        return LOPS_ERROR_MEMORY;
    for (int side = 0; side < 2; side++, swap_sides(&job)) {
        TRY(weigh_other_side(&job, side == 1));
        TRY(PARALLEL(env, finish_cosine_gradients, &job, job.own.count, gradients_per_task(&job),
                     frame->width * sizeof(extended)));
    }
    return LOPS_OK;
}

/* ---- Distances: da = Σ share·(a - b), where share = dY / |a - b| ---- */

TASK(make_centred_rows, distance_gradient_job) {
    int64_t width = job.p.m.width;
    for (int64_t i = begin; i < end; i++) {
        real *factor = job.own.factors + i * (width + 1);
        vec squares = splat(0);
        FOR_LANES (k, n, width) {
            vec x = as_factor(&job.p, job.own.rows + i * width, k, n);
            squares = mul_add(x, x, squares);
            store_reals(factor + k, finite_or_zero(x), n);
        }
        factor[width] = 1;
        job.own.sizes[i] = sum_lanes(squares)[0];
    }
}

/* Whether the product can take a pair: it neither cancels there nor leaves the range. */
INLINE ivec suits_product(vec score, vec distance, vec share, vec both_sizes) {
    return is_trusted(distance * distance, both_sizes, (real)LEAST_FRACTION) &
           (score >= LEAST_NORMAL_REAL) & (magnitude(share) >= (real)LEAST_SUM(real)) &
           (magnitude(share) <= (real)(1 / LEAST_SUM(real)));
}

TASK(find_shares, distance_gradient_job) {
    scored_tile t = score_nth_tile(&job.p, begin, workspace);
    for (int64_t i = 0; i < t.n_rows; i++)
        FOR_LANES (j, n, t.n_columns) {
            int64_t pair = (t.top + i) * job.p.n_b + t.left + j;
            vec score = load_reals(t.scores + i * job.p.tile_columns + j, n),
                distance = score * job.p.scale;
            vec both = job.own.sizes[t.top + i] + load_reals(job.other.sizes + t.left + j, n),
                share = load(job.dY + pair, n) / distance;
            store_reals(job.shares + pair,
                        zero_unless(suits_product(score, distance, share, both), share), n);
        }
}

/* A row's close pairs are added to its sums in blocks, and each full block moves to its totals. */
INLINE bool has_long_sums(const distance_gradient_job *job) {
    return job->other.count >= SUM_BLOCK;
}

static void add_close_pair(const distance_gradient_job *job, int64_t i, int64_t j, extended *totals,
                           int64_t *n_added) {
    int64_t width = job->p.m.width;
    real dY = load(job->dY + i * job->own.step + j * job->other.step, 1)[0],
         *sum = job->own.sums + i * (width + 1);
    const elem *a = job->own.rows + i * width, *b = job->other.rows + j * width;
    extended distance = dY == 0 ? 0 : distance_of(job->p.m, a, b);
    if (distance == 0)
        return;
    real size = inverse_root(distance);
    FOR_LANES (k, n, width) {
        vec direction = weighted(&job->p, (load(a + k, n) - load(b + k, n)) * size, k, n) * size;
        store_reals(sum + k, mul_add(direction, splat(-dY), load_reals(sum + k, n)), n);
    }
    if (++*n_added % SUM_BLOCK != 0)
        return;
    for (int64_t k = 0; k < width; k++) {
        totals[k] = (*n_added > SUM_BLOCK ? totals[k] : 0) + sum[k];
        sum[k] = 0;
    }
}

/* Adds the pairs that were left out of the product. The loops are ordered to read `shares`
 * contiguously, for A or for B. Either way a row's pairs are added in the order of the other side's
 * rows. */
static void add_close_pairs(const distance_gradient_job *job, int64_t begin, int64_t end,
                            extended *totals) {
    bool owns_lanes = job->own.step == 1 && job->other.step > 1;
    int64_t n_outer = owns_lanes ? job->other.count : end - begin,
            n_inner = owns_lanes ? end - begin : job->other.count, width = job->p.m.width;
    int64_t stride = has_long_sums(job) ? width : 0,
            *n_added = memset(totals + (end - begin) * stride, 0, (end - begin) * sizeof(int64_t));
    for (int64_t outer = 0; outer < n_outer; outer++) {
        const real *shares = job->shares + begin * job->own.step +
                             outer * (owns_lanes ? job->other.step : job->own.step);
        FOR_LANES (inner, n, n_inner)
            FOR_SET_LANES (lane, (load_reals(shares + inner, n) == 0) &
                                     (lane_numbers() < (lane_int)smaller(n, LANES))) {
                int64_t i = owns_lanes ? inner + lane : outer;
                add_close_pair(job, begin + i, owns_lanes ? outer : inner + lane,
                               totals + i * stride, n_added + i);
                if (n_added[i] % SUM_BLOCK == SUM_BLOCK - 1 && job->env->is_cancelled(job->env))
                    return;
            }
    }
    for (int64_t i = 0; i < end - begin; i++)
        for (int64_t k = 0; n_added[i] >= SUM_BLOCK && k < width; k++)
            job->own.sums[(begin + i) * (width + 1) + k] += (real)totals[i * width + k];
}

/* Returns a sum of the gradient, which shows an overflow. */
INLINE vec write_euclidean_gradient(const distance_gradient_job *job, int64_t i) {
    int64_t width = job->p.m.width;
    const real *sum = job->own.sums + i * (width + 1),
               *centred = job->own.factors + i * (width + 1);
    vec all_shares = splat(sum[width]), all = splat(0);
    FOR_LANES (k, n, width) {
        vec rest = mul_add(-all_shares, load_reals(centred + k, n), load_reals(sum + k, n));
        vec gradient = weighted(&job->p, -rest, k, n);
        store(job->own.gradient + i * width + k, gradient, n);
        all += gradient;
    }
    return all;
}

TASK(finish_euclidean_gradients, distance_gradient_job) {
    add_close_pairs(&job, begin, end, workspace);
    for (int64_t i = begin; i < end; i++)
        if (!is_all_finite(write_euclidean_gradient(&job, i)))
            redo_own_gradient(&job, i, workspace);
}

KERNEL(euclidean_distance_backward) {
    distance_gradient_job job = GRADIENT_JOB(*frame, EUCLIDEAN);
    TRY(plan_distances(&job.p, true, env));
    for (int side = 0; side < 2; side++, swap_sides(&job)) {
        TRY(make_room_for_factors(&job.own, frame->width, env));
        TRY(PARALLEL(env, make_centred_rows, &job, job.own.count, rows_per_task(frame->width), 0));
    }
    if (!(job.shares = env->scratch(env, frame->n_a * frame->n_b, sizeof(real))))
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, find_shares, &job, count_tiles(&job.p), 1, tile_workspace_bytes(&job.p)));
    for (int side = 0; side < 2; side++, swap_sides(&job)) {
        int64_t n_rows = gradients_per_task(&job);
        TRY(weigh_other_side(&job, side == 1));
        TRY(PARALLEL(env, finish_euclidean_gradients, &job, job.own.count, n_rows,
                     (has_long_sums(&job) ? n_rows : 1) * frame->width * sizeof(extended) +
                         n_rows * sizeof(int64_t)));
    }
    return LOPS_OK;
}
