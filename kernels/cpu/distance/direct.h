/* The cosine, distance or dot product of one pair of rows, straight from its definition.
 *
 * This is the accurate way, to which the matrix product of tiled.c falls back. If a sum of
 * squares overflows or underflows even here, the pair is summed again in a wider type. */
#ifndef CPU_DISTANCE_DIRECT_H
#define CPU_DISTANCE_DIRECT_H

#include "kernels/cpu/kernel.h"
#include "kernels/shared/distance_range.h"

typedef struct {
    int64_t metric, width;
    const elem *weights;
} measure;

INLINE bool is_safe_sum(double squares) {
    return IS_SAFE_SUM(real, squares);
}

INLINE pair_sums careful_sums(measure m, const elem *a, const elem *b) {
    return sums_at_any_scale(m.metric, a, b, m.weights, m.width);
}

INLINE void add_terms(vec sums[3], measure m, const elem *a, const elem *b, int64_t k, int64_t n) {
    vec x = stream_in(a + k, n), y = stream_in(b + k, n);
    if (m.metric == EUCLIDEAN)
        x = y = x - y;
    vec wx = m.weights ? load(m.weights + k, n) * x : x,
        wy = m.weights ? load(m.weights + k, n) * y : y;
    sums[0] = mul_add(wx, y, sums[0]);
    if (m.metric == COSINE) {
        sums[1] = mul_add(wx, x, sums[1]);
        sums[2] = mul_add(wy, y, sums[2]);
    }
}

/* Σwab, Σwa² and Σwb² as in pair_sums. Even and odd vectors have separate sums, so that an addition
 * need not wait for the one before. */
INLINE void sum_pair(double totals[3], measure m, const elem *a, const elem *b) {
    for (int64_t k = 0; k < m.width;) {
        int64_t limit = smaller(k + 128 * LANES, m.width);
        vec even[3] = {0}, odd[3] = {0};
        for (; k + 2 * LANES <= limit; k += 2 * LANES) {
            add_terms(even, m, a, b, k, LANES);
            add_terms(odd, m, a, b, k + LANES, LANES);
        }
        for (; k < limit; k += LANES)
            add_terms(even, m, a, b, k, limit - k);
        UNROLL
        for (int i = 0; i < 3; i++)
            totals[i] += m.metric == COSINE || i == 0 ? sum_lanes(even[i] + odd[i])[0] : 0;
    }
}

static real cosine_of(measure m, const elem *a, const elem *b) {
    double sums[3] = {0}, cosine;
    if (m.weights)
        sum_pair(sums, (measure){.metric = COSINE, .width = m.width, .weights = m.weights}, a, b);
    else
        sum_pair(sums, (measure){.metric = COSINE, .width = m.width}, a, b);
    cosine = is_safe_sum(sums[1]) && is_safe_sum(sums[2])
                 ? sums[0] / (sqrt(sums[1]) * sqrt(sums[2]))
                 : cosine_from(careful_sums(m, a, b));
    return (real)(cosine > 1 ? 1 : cosine < -1 ? -1 : cosine);
}

/* The distance, in a type in which it neither overflows nor is subnormal. */
static extended distance_of(measure m, const elem *a, const elem *b) {
    double sums[3] = {0};
    if (m.weights)
        sum_pair(sums, (measure){.metric = EUCLIDEAN, .width = m.width, .weights = m.weights}, a,
                 b);
    else
        sum_pair(sums, (measure){.metric = EUCLIDEAN, .width = m.width}, a, b);
    if (is_safe_sum(sums[0]) || (sums[0] == 0 && memcmp(a, b, m.width * sizeof(elem)) == 0))
        return sqrt(sums[0]);
    return root_of(careful_sums(m, a, b).ab);
}

static bool has_product_that_underflows(const elem *a, const elem *b, int64_t width) {
    ivec underflows = splat_int(0);
    FOR_LANES (k, n, width) {
        vec x = load(a + k, n), y = load(b + k, n);
        underflows |= (magnitude(x * y) < LEAST_NORMAL_REAL) & (x != 0) & (y != 0);
    }
    return lanes_set(underflows);
}

/* Sparse rows often give a true 0, which must not cost the slow path. */
static real dot_of(measure m, const elem *a, const elem *b) {
    double sums[3] = {0};
    sum_pair(sums, (measure){.metric = DOT, .width = m.width}, a, b);
    bool is_sure = fabs(sums[0]) < LEAST_SUM(real) ? !has_product_that_underflows(a, b, m.width)
                                                   : isfinite(sums[0]);
    return (real)(is_sure ? sums[0] : dot_at_any_scale(a, b, m.width));
}

INLINE real score_of(measure m, const elem *a, const elem *b) {
    return m.metric == COSINE ? cosine_of(m, a, b)
           : m.metric == DOT  ? dot_of(m, a, b)
                              : (real)distance_of(m, a, b);
}

#endif
