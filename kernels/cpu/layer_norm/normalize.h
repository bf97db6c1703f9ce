/* Layer normalization of one row, forward and backward, for layer_norm and encoder_block. */
#ifndef CPU_LAYER_NORM_NORMALIZE_H
#define CPU_LAYER_NORM_NORMALIZE_H

#include "kernels/cpu/reduce/row_sum.h"
#include "kernels/shared/layer_norm.h"

INLINE vec first_lanes(vec v, int64_t n) {
    return n >= LANES ? v : zero_unless(lane_numbers() < (lane_int)n, v);
}

/* A standardized value is (x - origin - mean)·inverse_std. The mean is taken about the first
 * element and the variance about the mean, so that a large offset does not cancel and a constant
 * row gives exactly 0. */
typedef struct {
    vec origin, mean, inverse_std;
} row_statistics;

/* A row is a tensor's elements, or else whole vectors of reals. */
INLINE vec row_at(const void *row, const bool holds_elems, int64_t column, int64_t n) {
    return holds_elems ? load((const elem *)row + column, n) : ((const vec *)row)[column / LANES];
}

INLINE vec add_deviation(vec sum, vec x, row_statistics s, int64_t n, const bool squares) {
    vec deviation = first_lanes(squares ? x - s.origin - s.mean : x - s.origin, n);
    return squares ? mul_add(deviation, deviation, sum) : sum + deviation;
}

/* Several chains, so that an addition need not wait for the one before. */
INLINE vec mean_deviation(const void *row, const bool holds_elems, int64_t width, row_statistics s,
                          const bool squares) {
    enum { N_CHAINS = 4, STEP = N_CHAINS * LANES };
    vec total = splat(0);
    for (int64_t column = 0; column < width;) {
        int64_t limit = smaller(column + SUM_BLOCK * STEP, width);
        vec sums[N_CHAINS] = {0};
        while (column + STEP <= limit) {
            UNROLL
            for (int i = 0; i < N_CHAINS; i++, column += LANES)
                sums[i] = add_deviation(sums[i], row_at(row, holds_elems, column, LANES), s, LANES,
                                        squares);
        }
        for (; column < limit; column += LANES)
            sums[0] = add_deviation(sums[0], row_at(row, holds_elems, column, limit - column), s,
                                    limit - column, squares);
        total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    return sum_lanes(total) / (real)width;
}

INLINE row_statistics statistics_of(const void *row, const bool holds_elems, int64_t width,
                                    double eps) {
    row_statistics s = {.origin = splat(width ? row_at(row, holds_elems, 0, width)[0] : 0)};
    s.mean = mean_deviation(row, holds_elems, width, s, false);
    real variance = mean_deviation(row, holds_elems, width, s, true)[0];
    s.inverse_std = splat(1 / BY_PRECISION(sqrtf, sqrt)(variance + (real)eps));
    return s;
}

INLINE vec standardized(vec x, row_statistics s) {
    return (x - s.origin - s.mean) * s.inverse_std;
}

/* Gives the row mean 0 and variance 1, with zeros in its spare lanes, and returns the inverse of
 * its deviation. */
INLINE vec standardize(vec *row, int64_t width, double eps) {
    row_statistics s = statistics_of(row, false, width, eps);
    FOR_LANES (column, n, width)
        row[column / LANES] = first_lanes(standardized(row[column / LANES], s), n);
    return s.inverse_std;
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
    vec total = splat(0), weighted_total = splat(0), sizes = splat(0);
    ivec given_bits = splat_int(0);
    for (int64_t from = 0; from < width; from += SUM_BLOCK * LANES) {
        vec sum = splat(0), weighted = splat(0);
        FOR_LANES (column, n, smaller(width - from, SUM_BLOCK * LANES)) {
            int64_t v = (uint64_t)(from + column) / LANES;
            vec given = d[v], x = standard[v], scaled = given * load(gain + from + column, n);
            dgain[v] = mul_add(given, x, dgain[v]);
            dshift[v] += given;
            d[v] = scaled;
            given_bits |= (ivec)given;
            sizes += magnitude(scaled);
            sum += scaled;
            weighted = mul_add(scaled, x, weighted);
        }
        total += sum;
        weighted_total += weighted;
    }
    vec mean = sum_lanes(total) / (real)width, slope = sum_lanes(weighted_total) / (real)width;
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
