/* Layer normalization of one row, forward and backward, for layer_norm and encoder_block. */
#ifndef CPU_LAYER_NORM_NORMALIZE_H
#define CPU_LAYER_NORM_NORMALIZE_H

#include "kernels/cpu/reduce/row_sum.h"
#include "kernels/shared/layer_norm.h"

INLINE vec mean_along(running_sum sum, int64_t width) {
    return sum_lanes(sum.total + sum.block) / (real)width;
}

INLINE vec first_lanes(vec v, int64_t n) {
    return n >= LANES ? v : zero_unless(lane_numbers() < (lane_int)n, v);
}

/* Gives the row mean 0 and variance 1, with zeros in its spare lanes, and returns the inverse of
 * its deviation. The mean is taken about the first element and the variance about the mean, so
 * that a large offset does not cancel and a constant row gives exactly 0. */
INLINE vec standardize(vec *row, int64_t width, double eps) {
    running_sum sum = {0}, squares = {0};
    vec origin = splat(width ? row[0][0] : 0);
    FOR_LANES (column, n, width)
        add_along(&sum, column, first_lanes(row[column / LANES] -= origin, n));
    vec mean = mean_along(sum, width);
    FOR_LANES (column, n, width) {
        vec centred = row[column / LANES] = first_lanes(row[column / LANES] - mean, n);
        add_along(&squares, column, centred * centred);
    }
    vec inverse_std =
        splat(1 / BY_PRECISION(sqrtf, sqrt)(mean_along(squares, width)[0] + (real)eps));
    FOR_LANES (column, n, width)
        row[column / LANES] = first_lanes(row[column / LANES] * inverse_std, n);
    return inverse_std;
}

INLINE vec scale_and_shift(vec standard, const elem *gain, const elem *shift, int64_t n) {
    return mul_add(standard, load(gain, n), load(shift, n));
}

/* ---- Backward ---- */

/* Each task sums the gradients of the gain and the shift over its own rows. */
typedef struct {
    int64_t width, task_rows, n_tasks;
    vec *sums; /* [n_tasks, 2, vectors_in(width)] */
    elem *dgain, *dshift;
} norm_gradients;

static inline bool plan_norm_gradients(norm_gradients *g, int64_t n_rows, lops_env *env) {
    g->task_rows = smaller(larger(rows_per_task(2 * g->width), 32), SUM_BLOCK);
    g->n_tasks = divide_up(n_rows, g->task_rows);
    g->sums = env->scratch(env, g->n_tasks * 2 * vectors_in(g->width), sizeof(vec));
    return g->sums != NULL;
}

INLINE vec *cleared_norm_sums(norm_gradients g, int64_t first_row) {
    int64_t count = 2 * vectors_in(g.width);
    return memset(g.sums + first_row / g.task_rows * count, 0, count * sizeof(vec));
}

/* Turns `d`, the gradient of one row's result, into that of the row before standardizing. Returns
 * whether that stayed in range. */
INLINE bool standardize_backward(vec *d, const vec *standard, vec inverse_std, const elem *gain,
                                 int64_t width, vec *sums) {
    vec *dgain = sums, *dshift = sums + vectors_in(width);
    running_sum plain = {0}, weighted = {0};
    vec sizes = splat(0);
    ivec given_bits = splat_int(0);
    FOR_LANES (column, n, width) {
        int64_t v = column / LANES;
        dgain[v] = mul_add(d[v], standard[v], dgain[v]);
        dshift[v] += d[v];
        given_bits |= (ivec)d[v];
        d[v] *= load(gain + column, n);
        sizes += magnitude(d[v]);
        add_along(&plain, column, d[v]);
        add_along(&weighted, column, d[v] * standard[v]);
    }
    vec mean = mean_along(plain, width), slope = mean_along(weighted, width);
    for (int64_t v = 0; v < vectors_in(width); v++)
        d[v] = mul_add(standard[v], -slope, d[v] - mean) * inverse_std;
    return is_all_below(sizes, (real)MOST_GRADIENT(real)) &&
           (LIKELY(lanes_below(splat((real)LEAST_SUM(real)), sizes) != 0) ||
            !lanes_set(magnitude((vec)given_bits) != 0));
}

TASK(merge_norm_sums, norm_gradients) {
    for (int64_t half = begin; half < end; half++) {
        double *totals = cleared_totals(workspace, job.width);
        for (int64_t task = 0; task < job.n_tasks; task++)
            add_to_totals(totals, job.sums + (2 * task + half) * vectors_in(job.width), job.width);
        totals_to_sums(workspace, totals, job.width);
        round_reals(half ? job.dshift : job.dgain, workspace, job.width);
    }
}

static inline lops_status finish_norm_gradients(const norm_gradients *g, lops_env *env) {
    return PARALLEL(env, merge_norm_sums, g, 2, rows_per_task(g->n_tasks * g->width),
                    row_sum_bytes(g->width));
}

#endif
