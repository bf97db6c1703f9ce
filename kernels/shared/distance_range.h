/* Distances, cosines, their gradients and their order at any scale. range.h explains the scheme. */
#ifndef SHARED_DISTANCE_RANGE_H
#define SHARED_DISTANCE_RANGE_H

#include "kernels/shared/distance.h"
#include "kernels/shared/range.h"
#include "kernels/shared/top_k.h"

#include <float.h>

/* Σwab, Σwa² and Σwb². For a distance, `ab` is Σw(a - b)² and the others are 0. */
typedef struct {
    extended ab, aa, bb;
} pair_sums;

RARELY pair_sums sums_at_any_scale(int64_t metric, const elem *a, const elem *b,
                                   const elem *column_weights, int64_t width) {
    pair_sums sums = {0, 0, 0};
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

/* Distances that have overflowed all tie. This puts that end of a sorted ranking in their order. */
RARELY void rank_beyond_range(candidate *best, int64_t k, const elem *a, const elem *B, int64_t n_b,
                              int64_t width, const int32_t *allowed) {
    int64_t n_sure = 0;
    while (best[n_sure].key < INFINITY)
        n_sure++;
    if (best[n_sure].key != INFINITY || !all_finite(a, width))
        return;
    double edge = sizeof(real) == 4 ? FLT_MAX : DBL_MAX;
    candidate *rest = best + n_sure;
    clear_ranking(rest, k - n_sure);
    for (int64_t j = 0; j < n_b; j++) {
        extended distance =
            root_of(sums_at_any_scale(EUCLIDEAN, a, B + j * width, (const elem *)0, width).ab);
        /* Only at the very edge can the plain score have fallen on the other side. */
        bool is_ranked = distance < edge * 0.9999;
        for (int64_t place = n_sure - 1; !is_ranked && place >= 0 && best[place].key > edge * 0.999;
             place--)
            is_ranked = best[place].index == j;
        if (is_ranked || (allowed && !allowed[j]))
            continue;
        candidate row = {(double)shifted(distance, -64), j};
        offer(rest, k - n_sure, row);
    }
    finish_ranking(rest, 1, k - n_sure);
    for (int64_t place = n_sure; place < k; place++)
        best[place].key *= INFINITY;
}

/* A place that no allowed row has taken gets the index -1 and the worst score. */
ON_ANY_DEVICE candidate as_reported(int64_t metric, candidate found) {
    bool is_vacant = found.index == vacancy().index;
    candidate reported = {key_of(metric, is_vacant ? INFINITY : found.key),
                          is_vacant ? -1 : found.index};
    return reported;
}

#endif
