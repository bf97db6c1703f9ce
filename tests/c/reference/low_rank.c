/* Column by column, as the ops are defined. The matrices are well-conditioned, or rounding would
 * grow from column to column. */
#include "kernels/shared/low_rank.h"
#include "tests/c/conformance/tensor.h"
#include "tests/c/reference/kernel_function.h"

#include <stdlib.h>

SHAPES("max_rank=12 n~1v,3v,48",       /* a vector, a panel, and the fewest candidates */
       "cpu n=150 max_rank~4,8,64",    /* a tile, and MOST_PIVOTS */
       "cpu batch=1 max_rank=9 n~48v", /* PANELS_PER_TASK */
       "cpu width=17 max_rank=9 n~48v",
       "cpu batch=3 max_rank=4 n~1024",  /* beyond which the threads share each matrix */
       "cpu n=1600 width=8 max_rank=70", /* more than the fewest candidates */
       "n=30 max_rank=12 width~1v", "cuda n=100 max_rank=66", /* MOST_PIVOTS, twice */
       "cuda max_rank=9 n~64",                                /* N_CANDIDATES and TILE_ROWS */
       "cuda n=2100 width=33 max_rank=5"                      /* MOST_GROUPS and TILE_DEPTH */
);

/* Runs the race to its next winner. A claim wins if its budget is then within rounding of 0. */
static int64_t draw_pivot(const trial *t, const double *residuals, double *budgets, int64_t claim) {
    int64_t n = SIZE(n), p = -1;
    EACH (i, n)
        if (residuals[i] > 0 && (p < 0 || budgets[i] / residuals[i] < budgets[p] / residuals[p]))
            p = i;
    if (claim >= 0 && claim < n && residuals[claim] > 0 &&
        budgets[claim] - residuals[claim] * (budgets[p] / residuals[p]) <=
            1024 * epsilon_of(t->dtype) * first_budget(SIZE(seed), claim))
        p = claim;
    double time = budgets[p] / residuals[p];
    EACH (i, n)
        budgets[i] -= fmax(residuals[i], 0) * time;
    return p;
}

static void factor_by_columns(const trial *t, const double *Q, int64_t index) {
    int64_t n = SIZE(n), most = SIZE(max_rank), rank = 0;
    double *H = ARRAY(H) + index * n * most, *pivots = ARRAY(pivots) + index * most,
           *residuals = calloc(2 * n + 1, sizeof(double)), *budgets = residuals + n, slack = 0;
    EACH (i, n)
        budgets[i] = first_budget(SIZE(seed), i);
    EACH (i, n)
        slack = fmax(slack, 64 * epsilon_of(t->dtype) * (residuals[i] = Q[i * n + i]));
    EACH (c, most)
        pivots[c] = -1;
    for (; rank < most && rank < n; rank++) {
        int64_t p = 0, claim = (int64_t)CLAIMED(pivots)[index * most + rank];
        double sum = 0;
        EACH (i, n) {
            p = residuals[i] > residuals[p] ? i : p;
            sum += fmax(residuals[i], 0);
        }
        bool is_near_threshold = fabs(sum - NUMBER(threshold)) <= slack * (double)n;
        if (is_near_threshold ? claim < 0 : sum < NUMBER(threshold))
            break;
        bool is_exact_tie = rank == 0 && claim >= 0 && claim < n &&
                            residuals[claim] == residuals[p] && residuals[p] == 1;
        p = claim >= 0 && claim < n && residuals[claim] >= residuals[p] - slack && !is_exact_tie
                ? claim
                : p;
        if (SIZE(pivoting) == RANDOM && residuals[p] > 0)
            p = draw_pivot(t, residuals, budgets, claim);
        double root = sqrt(residuals[p]);
        EACH (i, n) {
            double rest = Q[p * n + i];
            EACH (k, rank)
                rest -= H[i * most + k] * H[p * most + k];
            H[i * most + rank] = isinf(residuals[i]) ? 0 : rest / root;
            residuals[i] -= pow(H[i * most + rank], 2);
        }
        residuals[p] = -INFINITY;
        pivots[rank] = (double)p;
    }
    ARRAY(rank)[index] = (double)rank;
    free(residuals);
}

static void make_definite(trial *t) {
    int64_t n = SIZE(n);
    double *Q = ARRAY(Q);
    EACH (i, SIZE(batch) * n * n) {
        int64_t row = i / n % n, column = i % n;
        Q[i] = column < row ? Q[i - (row - column) * (n - 1)]
                            : round_to(t->dtype, column == row ? 2 + fabs(Q[i])
                                                               : Q[i] / (2 * sqrt((double)n + 1)));
    }
    array_named(t, "threshold")->number *= 2 * (double)n;
}

REFERENCE(pivoted_cholesky, .error = {.roundings = 8, .sums = "H: max_rank"}, .finite = "Q",
          .prepare = make_definite, .has_near_ties = true) {
    EACH (b, SIZE(batch))
        factor_by_columns(t, ARRAY(Q) + b * SIZE(n) * SIZE(n), b);
}

/* Each point lies near an axis, and far from the others on that axis. */
static void spread_points(trial *t) {
    int64_t n = SIZE(n), width = SIZE(width);
    double *X = ARRAY(X), *labels = ARRAY(labels);
    SIZE(degree) = 1 + SIZE(degree) % 3;
    SIZE(kernel) = n > width && SIZE(kernel) < 2 ? SIZE(kernel) + 2 : SIZE(kernel);
    EACH (i, n * width) {
        int64_t row = i / width, column = i % width, lap = row / width;
        X[i] = round_to(t->dtype, X[i] / (8 * (double)width) +
                                      (column == row % width ? 1.5 * (double)(1 + 2 * lap) : 0));
    }
    EACH (i, labels ? n : 0)
        labels[i] = (double)((int64_t)labels[i] % 2);
    array_named(t, "coef0")->number /= 4 * (double)n + 1;
    array_named(t, "threshold")->number = width ? NUMBER(threshold) * (double)n : 0.5;
}

REFERENCE(incomplete_cholesky, .error = {.roundings = 16, .sums = "H: width + max_rank"},
          .finite = "X", .prepare = spread_points, .cubed = "n", .has_near_ties = true) {
    int64_t n = SIZE(n);
    defined_kernel k = kernel_of_trial(t);
    const double *X = ARRAY(X), *labels = ARRAY(labels);
    double *Q = calloc(n * n + 1, sizeof(double));
    EACH (pair, n * n) {
        double sum = kernel_sum(k, X + pair / n * k.width, X + pair % n * k.width);
        Q[pair] = formed_entry(t, kernel_value(k, sum));
        Q[pair] *= labels && labels[pair / n] != labels[pair % n] ? -1 : 1;
    }
    factor_by_columns(t, Q, 0);
    free(Q);
}
