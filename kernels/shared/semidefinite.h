/* Telling from a finished pivoted Cholesky factorization that its matrix was not semidefinite.
 *
 * A row's residual is x·Q·x, where x is 1 at the row and -w at the pivots, and w writes the row of
 * H as a sum of the pivots' rows. Rounding changes Q[i, j] by a fraction of √(Q[i, i]·Q[j, j]), and
 * so the residual by that fraction of (Σ|x[i]|·√Q[i, i])² (Higham, "Analysis of the Cholesky
 * Decomposition of a Semi-definite Matrix", 1990). After a small pivot, that is far more than the
 * row's own entry. range.h explains the macros. */
#ifndef SHARED_SEMIDEFINITE_H
#define SHARED_SEMIDEFINITE_H

#include "kernels/shared/low_rank.h"
#include "kernels/shared/range.h"

/* Whether a row whose squares in H add up to that much has a residual well below 0. A row without a
 * positive diagonal entry has no scale of its own, and is allowed the rounding of the largest. */
ON_ANY_DEVICE bool looks_negative(double squares, double diagonal, double largest_diagonal,
                                  bool is_double) {
    double allowed = diagonal > 0
                         ? rounding_scale(diagonal, is_double) * (is_double ? 0x1p-20 : 0x1p-10)
                         : largest_diagonal * 4 * (is_double ? DBL_EPSILON : FLT_EPSILON);
    return !(squares - diagonal <= allowed);
}

/* Whether rounding explains such a residual after all. `w` is room for a row of H. */
RARELY bool is_due_to_rounding(FRAME_OF(pivoted_cholesky) frame, int64_t index, int64_t row,
                               extended *w) {
    const elem *entries = frame.Q + index * frame.n * frame.n,
               *H = frame.H + index * frame.n * frame.max_rank;
    const int64_t *pivots = frame.pivots + index * frame.max_rank, rank = frame.rank[index];
    extended diagonal = element_at(entries, row * frame.n + row), deficit = -diagonal,
             spread = root_of(size_of(diagonal));
    for (int64_t j = 0; j < rank; j++) {
        w[j] = element_at(H, row * frame.max_rank + j);
        deficit += w[j] * w[j];
    }
    for (int64_t j = rank - 1; j >= 0; j--) {
        const elem *of_pivot = H + pivots[j] * frame.max_rank;
        w[j] = w[j] / element_at(of_pivot, j);
        for (int64_t k = 0; k < j; k++)
            w[k] += -w[j] * element_at(of_pivot, k);
        spread += size_of(w[j]) * root_of(element_at(entries, pivots[j] * (frame.n + 1)));
    }
    return deficit < spread * spread * rounding_level(0, sizeof(real) == sizeof(double));
}

#define NOT_SEMIDEFINITE                                                                           \
    "matrix %" PRId64 " of Q is not positive semidefinite: the residual of row %" PRId64           \
    " is negative"

#endif
