/* The factor H while it is being built. It is kept in panels of PANEL_WIDTH rows, each
 * transposed so that a row is a vector lane. A row's arithmetic then depends neither on its
 * neighbours nor on which process holds it. */
#ifndef CPU_LOW_RANK_PANELS_H
#define CPU_LOW_RANK_PANELS_H

#include "kernels/cpu/kernel_matrix/kernel_values.h"
#include "kernels/shared/low_rank.h"

enum { MOST_PIVOTS = 64 }; /* in one pass */

/* The matrix to be factored: Q itself, or a kernel on the rows of X. */
typedef struct {
    scaled_kernel kernel;
    int64_t n;
    const real *Q, *X;
    const int64_t *labels;
} gram_matrix;

typedef struct {
    real *points, *H, *residuals; /* each a number of rows of PANEL_WIDTH */
    int64_t *tags;                /* labels, or the rows' numbers in Q */
    double *budgets;              /* for random pivots; otherwise NULL */
    real *scales;                 /* by which each row's rounding level goes */
} row_panel;

/* The pivots of the columns from `first` on. */
typedef struct {
    int64_t first, count;
    real *points[MOST_PIVOTS], *negated_rows[MOST_PIVOTS]; /* of X and of H */
    int64_t tags[MOST_PIVOTS];
    real roots[MOST_PIVOTS];
    double waits[MOST_PIVOTS], rate_per_residual; /* for random pivots: the time before each */
} pivot_block;

/* Sets the residuals to Q's diagonal, or to NaN where a point or a row of its lower triangle is not
 * finite. */
void start_panel(const gram_matrix *q, row_panel panel) IN_REALS(start_panel);
/* Adds the columns of the pivots [from, to), and to sums[j], if given, the residuals after each. */
void extend_panel(const gram_matrix *q, row_panel panel, const pivot_block *pivots, int64_t from,
                  int64_t to, double *sums) IN_REALS(extend_panel);

#endif
