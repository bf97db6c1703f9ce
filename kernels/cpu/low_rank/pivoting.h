/* One pivoted Cholesky factorization. The caller fills in the fields down to `first_id`. */
#ifndef CPU_LOW_RANK_PIVOTING_H
#define CPU_LOW_RANK_PIVOTING_H

#include "kernels/cpu/low_rank/panels.h"
#include "kernels/shared/top_k.h"

typedef struct {
    gram_matrix q;
    int64_t max_rank;
    double threshold;
    bool is_random;
    int64_t seed;
    real *H; /* holds its panels in place until the end, but for a short last one */
    int64_t *pivots;
    const int64_t *row_ids; /* or NULL to count from first_id */
    int64_t first_id;

    int64_t n_panels, most_columns, n_candidates, rank;
    double largest_diagonal;
    real *residuals, *scales, *last_panel;
    real *priorities; /* by which rows rank: the residuals themselves, or for random pivots
                         urgencies */
    double *budgets;
    double *sums; /* for each task of a pass, its rows' residuals after each pivot */

    candidate *gathered;  /* each process's ranking; keys are negated priorities */
    candidate *best;      /* all of those merged */
    int64_t *own_rows;    /* of each candidate, or -1 if it is another process's */
    double *exchanged;    /* of each: its tag, residual, budget, scale, point and row of H */
    row_panel candidates; /* the first of several that lie end to end */
    pivot_block *block;
} factoring;

INLINE int64_t width_of(const factoring *job) {
    return job->q.kernel.function.width;
}

/* Returns the bytes that it takes; with a room of NULL it only counts them. */
int64_t lay_out(factoring *job, int64_t all_rows, int64_t n_processes, void *room)
    IN_REALS(lay_out);
size_t panel_workspace_bytes(const factoring *job) IN_REALS(panel_workspace_bytes);
/* On LOPS_ERROR_VALUE with `bad_row` set, the message is the caller's to give. */
lops_status factor_in_passes(factoring *job, int64_t *bad_row, lops_env *env)
    IN_REALS(factor_in_passes);

#endif
