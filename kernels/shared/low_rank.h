/* The rules of the low-rank ops that every device follows. */
#ifndef SHARED_LOW_RANK_H
#define SHARED_LOW_RANK_H

#include "base/sizes.h"
#include "kernels/shared/murmur.h"

#include <float.h>
#include <inttypes.h>
#include <layerops/plugin.h>
#include <math.h>

enum { CHOSEN = -1 }; /* in place of a pivot's residual; no other is negative */

/* A residual up to this fraction of its row's scale is noise from the columns so far. It becomes 0,
 * so the row is never a pivot. */
ON_ANY_DEVICE double rounding_level(int64_t n_columns, bool is_double) {
    return (double)(16 + 4 * n_columns) * (is_double ? DBL_EPSILON : FLT_EPSILON);
}

/* A row's scale is its diagonal entry. Rounding errors stop shrinking at the subnormals. */
ON_ANY_DEVICE double rounding_scale(double diagonal, bool is_double) {
    double least = is_double ? DBL_MIN : FLT_MIN;
    return !(diagonal > 0) ? 0 : diagonal > least ? diagonal : least;
}

/* Where a stored matrix has an entry, in its lower triangle. */
ON_ANY_DEVICE int64_t lower_place(int64_t i, int64_t j, int64_t n) {
    return i > j ? i * n + j : j * n + i;
}

/* ---- Random pivots ----
 *
 * Randomly pivoted Cholesky draws each pivot in proportion to its residual (Chen, Epperly, Tropp
 * and Webber, "Randomly pivoted Cholesky", 2022). To work in blocks, it proposes many rows from the
 * old residuals, and rejects those whose residual has since fallen (Epperly, Tropp and Webber,
 * "Embrace rejection", 2024).
 *
 * Here the draws are a race, as in Gibson and Bruck's next reaction method (2000). Each row has an
 * exponentially distributed budget, which it spends at the rate of its residual, and the first to
 * run out is the next pivot. The proposals are the rows that would run out first at their old
 * rates. One whose residual falls is put off, which is the rejection. A row's budget depends only
 * on the seed and its number, so the pivots do not depend on blocks, threads or processes. */

enum { GREEDY, RANDOM }; /* as in the choices of `pivoting` */

ON_ANY_DEVICE double first_budget(int64_t seed, int64_t row) {
    uint64_t bits = avalanche(avalanche((uint64_t)seed + 1) + (uint64_t)row + 1);
    return -log1p(-((double)(bits >> 12) + 0.5) * 0x1p-52);
}

/* What turns a residual into a rate of at most about 1, so that times stay in range. */
ON_ANY_DEVICE double rate_per_residual(double largest_diagonal) {
    return 1 / (largest_diagonal > DBL_MIN ? largest_diagonal : DBL_MIN);
}

ON_ANY_DEVICE double budget_after(double budget, double rate, double time) {
    double left = budget - rate * time;
    return left > 0 ? left : 0;
}

/* The inverse of the time at which a row would run out. Rows with a higher one are chosen first.
 * It never underflows, since 0 is for a row that is done. */
ON_ANY_DEVICE double urgency_of(double budget, double rate, double elapsed, bool is_double) {
    double urgency = 1 / (elapsed + budget / rate), least = is_double ? DBL_MIN : FLT_MIN;
    return urgency > least ? urgency : least;
}

#define BAD_POINT                                                                                  \
    "X and the kernel's values must be finite, but row %" PRId64 " has a NaN or an infinity"
#define BAD_MATRIX                                                                                 \
    "Q must be finite, but matrix %" PRId64 " has a NaN or an infinity in row %" PRId64
#define BAD_LABELS "labels may hold at most two distinct values, but holds three or more"

#endif
