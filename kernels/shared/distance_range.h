/* Distances, cosines, their gradients and their order at any scale. range.h explains the scheme. */
#ifndef SHARED_DISTANCE_RANGE_H
#define SHARED_DISTANCE_RANGE_H

#include "kernels/shared/distance.h"
#include "kernels/shared/range.h"
#include "kernels/shared/top_k.h"

/* Σwab, Σwa² and Σwb². For a distance, `ab` is Σw(a - b)² and the others are 0. */
typedef struct {
    extended ab, aa, bb;
} pair_sums;

RARELY pair_sums sums_at_any_scale(int64_t metric, const elem *a, const elem *b,
                                   const elem *column_weights, int64_t width) {
    pair_sums sums = {.ab = 0, .aa = 0, .bb = 0};
    for (int64_t k = 0; k < width; k++) {
        extended p = element_at(a, k), q = element_at(b, k),
                 w = column_weights ? element_at(column_weights, k) : 1;
        if (metric == EUCLIDEAN) {
            sums.ab += w * ((p - q) * (p - q));
        } else {
            sums.ab += w * (p * q);
            sums.aa += w * (p * p);
            sums.bb += w * (q * q);
        }
    }
    return sums;
}

ON_EXTENDED double cosine_from(pair_sums s) {
    return s.ab == 0 ? 0 : (double)(s.ab / (root_of(s.aa) * root_of(s.bb)));
}

/* The gradient of the row a, whose pairs with the others are `step` apart in dY. If an input that
 * counts is not finite, the plain result stands. `totals` is room for a row. */
RARELY void redo_distance_gradient(int64_t metric, elem *gradient, const elem *a,
                                   const elem *others, int64_t n_others, const elem *dY,
                                   int64_t step, const elem *column_weights, int64_t width,
                                   extended *totals) {
    if (!all_finite(a, width))
        return;
    for (int64_t j = 0; j < n_others; j++) {
        extended d = element_at(dY, j * step);
        if (!is_finite(d) ||
            (!(metric == EUCLIDEAN && d == 0) && !all_finite(others + j * width, width)))
            return;
    }
    for (int64_t k = 0; k < width; k++)
        totals[k] = 0;
    for (int64_t j = 0; j < n_others; j++) {
        const elem *b = others + j * width;
        extended d = element_at(dY, j * step);
        if (d == 0)
            continue;
        pair_sums s = sums_at_any_scale(metric, a, b, column_weights, width);
        extended length = metric == EUCLIDEAN ? root_of(s.ab) : root_of(s.aa) * root_of(s.bb);
        if (length == 0)
            continue;
        extended share = d / length, along = metric == EUCLIDEAN ? 1 : s.ab / s.aa;
        for (int64_t k = 0; k < width; k++)
            totals[k] += share * (element_at(b, k) - along * element_at(a, k));
    }
    for (int64_t k = 0; k < width; k++) {
        extended total = metric == EUCLIDEAN ? -totals[k] : totals[k];
        set_element(gradient, k, column_weights ? total * element_at(column_weights, k) : total);
    }
}

/* A dot product to rank by. One that underflows stays subnormal, since only a true 0 may tie. */
RARELY double dot_at_any_scale(const elem *a, const elem *b, int64_t width) {
    extended dot = sums_at_any_scale(DOT, a, b, (const elem *)0, width).ab;
    double subnormal = LEAST_NORMAL_OF(real) / 2;
    if (dot == 0 || !is_finite(dot) || size_of(dot) > subnormal)
        return (double)dot;
    return dot < 0 ? -subnormal : subnormal;
}

RARELY extended score_at_any_scale(int64_t metric, const elem *a, const elem *b, int64_t width) {
    extended sum = sums_at_any_scale(metric, a, b, (const elem *)0, width).ab;
    return metric == EUCLIDEAN ? root_of(sum) : sum;
}

/* Whether a sorted ranking has scores that overflowed or underflowed, and so may tie falsely. */
ON_ANY_DEVICE bool leaves_range(int64_t metric, const candidate *best, int64_t k,
                                double least_normal) {
    for (int64_t place = 0; metric != COSINE && place < k; place++) {
        double size = fabs(best[place].key);
        if (size == INFINITY || (size > 0 && size < least_normal))
            return true;
    }
    return false;
}

/* Ranks all the rows again by the fourth root of their scores, which always fits in a key. */
RARELY void rank_at_any_scale(int64_t metric, candidate *best, int64_t k, const elem *a,
                              const elem *B, int64_t n_b, int64_t width, const int32_t *allowed) {
    if (!all_finite(a, width))
        return;
    clear_ranking(best, k);
    for (int64_t j = 0; j < n_b; j++) {
        if (allowed && !allowed[j])
            continue;
        extended score = score_at_any_scale(metric, a, B + j * width, width);
        double root = (double)root_of(root_of(size_of(score)));
        candidate row = {.key = key_of(metric, score < 0 ? -root : root), .index = j};
        offer(best, k, row);
    }
    finish_ranking(best, 1, k);
    for (candidate *row = best; row < best + k && row->index != vacancy().index; row++)
        row->key =
            key_of(metric, (double)score_at_any_scale(metric, a, B + row->index * width, width));
}

/* A place that no allowed row has taken gets the index -1 and the worst score. */
ON_ANY_DEVICE candidate as_reported(int64_t metric, candidate found) {
    bool is_vacant = found.index == vacancy().index;
    candidate reported = {.key = key_of(metric, is_vacant ? INFINITY : found.key),
                          .index = is_vacant ? -1 : found.index};
    return reported;
}

#endif
