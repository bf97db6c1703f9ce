/* Cosine similarities and Euclidean distances between all rows of A and all rows of B, and their
 * gradients. tiled.c computes the scores. */
#include "kernels/cpu/distance/tiled.h"
#include "kernels/cpu/product/matmul.h"
#include "kernels/cpu/reduce/row_sum.h"

#include <float.h>

#define PLAN_OF(frame, its_metric)                                                                 \
    ((distance_plan){                                                                              \
        .m = {.metric = (its_metric), .width = (frame).width, .weights = (frame).weights},         \
        .A = (frame).A,                                                                            \
        .B = (frame).B,                                                                            \
        .n_a = (frame).n_a,                                                                        \
        .n_b = (frame).n_b})

/* ---- Forward ---- */

typedef struct {
    distance_plan p;
    elem *Y;
} distance_job;

INLINE int64_t count_tiles(const distance_plan *p) {
    return divide_up(p->n_a, p->tile_rows) * divide_up(p->n_b, p->tile_columns);
}

INLINE scored_tile score_nth_tile(const distance_plan *p, int64_t index, void *workspace) {
    int64_t across = divide_up(p->n_b, p->tile_columns);
    return score_tile(p, index / across * p->tile_rows, index % across * p->tile_columns,
                      workspace);
}

TASK(store_scores, distance_job) {
    scored_tile t = score_nth_tile(&job.p, begin, workspace);
    for (int64_t i = 0; i < t.n_rows; i++)
        round_reals(job.Y + (t.top + i) * job.p.n_b + t.left, t.scores + i * job.p.tile_columns,
                    t.n_columns);
}

static lops_status score_all(distance_job job, lops_env *env) {
    TRY(plan_distances(&job.p, false, env));
    return PARALLEL(env, store_scores, &job, count_tiles(&job.p), 1, tile_workspace_bytes(&job.p));
}

KERNEL(cosine_similarity) {
    return score_all((distance_job){.p = PLAN_OF(*frame, COSINE), .Y = frame->Y}, env);
}

KERNEL(euclidean_distance) {
    return score_all((distance_job){.p = PLAN_OF(*frame, EUCLIDEAN), .Y = frame->Y}, env);
}

/* ---- Backward ----
 *
 * Each row's gradient follows from a weighted sum of the other side's rows, which is a product:
 * for cosines dY times unit rows, and for distances dY/distance times centred rows. */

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

static real inverse_root(extended length) {
    return length == 0 ? 0 : (real)(1 / root_of(length));
}

TASK(make_factors, distance_gradient_job) {
    int64_t width = job.p.m.width;
    for (int64_t i = begin; i < end; i++) {
        const elem *row = job.own.rows + i * width;
        real *factor = job.own.factors + i * (width + 1), size = 0;
        if (job.p.m.metric == COSINE) {
            double sums[3] = {0};
            sum_pair(sums, (measure){.metric = COSINE, .width = width, .weights = job.p.m.weights},
                     row, row);
            size = inverse_root(
                root_of(is_safe_sum(sums[0]) ? sums[0] : careful_sums(job.p.m, row, row).ab));
        }
        vec squares = splat(0);
        FOR_LANES (k, n, width) {
            vec x = job.p.m.metric == COSINE
                        ? weighted(&job.p, load(row + k, n) * size, k, n) * size
                        : as_factor(&job.p, row, k, n);
            squares = mul_add(x, x, squares);
            store_reals(factor + k, job.p.m.metric == COSINE ? x : finite_or_zero(x), n);
        }
        factor[width] = 1;
        job.own.sizes[i] = job.p.m.metric == COSINE ? size : sum_lanes(squares)[0];
    }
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
            ivec is_normal = (score >= BY_PRECISION(FLT_MIN, DBL_MIN)) &
                             (magnitude(share) >= (real)LEAST_SUM(real)) &
                             (magnitude(share) <= (real)(1 / LEAST_SUM(real)));
            store_reals(
                job.shares + pair,
                zero_unless(is_trusted(distance * distance, both, (real)LEAST_FRACTION) & is_normal,
                            share),
                n);
        }
}

/* A row's close pairs are added to its sums in blocks, and each full block moves to its totals. */
INLINE bool has_long_sums(const distance_gradient_job *job) {
    return job->p.m.metric == EUCLIDEAN && job->other.count >= SUM_BLOCK;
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

/* Returns whether it stayed in range. */
INLINE bool finish_gradient(const distance_gradient_job *job, int64_t i, const int64_t metric) {
    int64_t width = job->p.m.width;
    const real *sum = job->own.sums + i * (width + 1), *factor = job->own.factors + i * (width + 1);
    running_sum products = {0};
    real size = job->own.sizes[i];
    vec sizes = splat(0), scaled_sizes = splat(0), all = splat(0);
    FOR_LANES (k, n, metric == COSINE ? width : 0) {
        add_along(&products, k, load_reals(sum + k, n) * load_reals(factor + k, n));
        sizes += magnitude(load_reals(sum + k, n));
        scaled_sizes += magnitude(load_reals(sum + k, n)) * weighted(&job->p, splat(size), k, n);
    }
    vec along = metric == COSINE ? sum_lanes(products.total + products.block) : splat(sum[width]);
    FOR_LANES (k, n, width) {
        vec rest = mul_add(-along, load_reals(factor + k, n), load_reals(sum + k, n));
        vec gradient = metric == COSINE ? rest * weighted(&job->p, splat(size), k, n) * size
                                        : weighted(&job->p, -rest, k, n);
        store(job->own.gradient + i * width + k, gradient, n);
        all += gradient;
    }
    return is_all_finite(all) &&
           (metric == EUCLIDEAN || lanes_below(splat((real)LEAST_SUM(real)), scaled_sizes) ||
            size == 0 || !lanes_set(sizes != 0));
}

TASK(finish_distance_gradients, distance_gradient_job) {
    measure m = job.p.m;
    if (m.metric == EUCLIDEAN)
        add_close_pairs(&job, begin, end, workspace);
    for (int64_t i = begin; i < end; i++)
        if (!(m.metric == COSINE ? finish_gradient(&job, i, COSINE)
                                 : finish_gradient(&job, i, EUCLIDEAN)) &&
            !job.env->is_cancelled(job.env))
            redo_distance_gradient(m.metric, job.own.gradient + i * m.width,
                                   job.own.rows + i * m.width, job.other.rows, job.other.count,
                                   job.dY + i * job.own.step, job.other.step, m.weights, m.width,
                                   workspace);
}

static void swap_sides(distance_gradient_job *job) {
    pair_side own = job->own;
    job->own = job->other;
    job->other = own;
}

static lops_status distance_gradients(const cosine_similarity_backward_frame *frame, int64_t metric,
                                      lops_env *env) {
    distance_gradient_job job = {
        .p = PLAN_OF(*frame, metric),
        .dY = frame->dY,
        .shares = NULL,
        .own = {.rows = frame->A, .gradient = frame->dA, .count = frame->n_a, .step = frame->n_b},
        .other = {.rows = frame->B, .gradient = frame->dB, .count = frame->n_b, .step = 1},
        .env = env};
    int64_t stride = frame->width + 1;
    TRY(plan_distances(&job.p, metric == EUCLIDEAN, env));
    for (int side = 0; side < 2; side++, swap_sides(&job)) {
        if (!(job.own.factors = env->scratch(env, job.own.count, (2 * stride + 1) * sizeof(real))))
            return LOPS_ERROR_MEMORY;
        job.own.sums = job.own.factors + job.own.count * stride;
        job.own.sizes = job.own.sums + job.own.count * stride;
        TRY(PARALLEL(env, make_factors, &job, job.own.count, rows_per_task(frame->width), 0));
    }
    job.shares = metric == COSINE ? (real *)as_reals(frame->dY, frame->n_a * frame->n_b, env)
                                  : env->scratch(env, frame->n_a * frame->n_b, sizeof(real));
    if (!job.shares)
        return LOPS_ERROR_MEMORY;
    if (metric == EUCLIDEAN)
        TRY(PARALLEL(env, find_shares, &job, count_tiles(&job.p), 1, tile_workspace_bytes(&job.p)));
    for (int side = 0; side < 2; side++, swap_sides(&job)) {
        TRY(blas_multiply(&(blas_product){.item_bytes = sizeof(real),
                                          .A = job.shares,
                                          .B = job.other.factors,
                                          .C = job.own.sums,
                                          .trans_a = side == 1,
                                          .m = job.own.count,
                                          .n = stride,
                                          .k = job.other.count},
                          env));
        int64_t n_rows =
            smaller(round_up(rows_per_task(frame->width + job.other.count), 64), job.own.count);
        TRY(PARALLEL(env, finish_distance_gradients, &job, job.own.count, n_rows,
                     (has_long_sums(&job) ? n_rows : 1) * frame->width * sizeof(extended) +
                         n_rows * sizeof(int64_t)));
    }
    return LOPS_OK;
}

KERNEL(cosine_similarity_backward) {
    return distance_gradients(frame, COSINE, env);
}

KERNEL(euclidean_distance_backward) {
    return distance_gradients(frame, EUCLIDEAN, env);
}
