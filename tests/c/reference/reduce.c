#include "tests/c/reference/winner.h"

#include <stdlib.h>

SHAPES("n_sequences=1 n_rows~4,128,256",                            /* ROWS_AT_ONCE and SUM_BLOCK */
       "coarse n_sequences=3 n_rows=700 width=9",                   /* ties between pieces */
       "cpu n_sequences=3 n_rows=40 width~1v,2v,3v,4v,5v,6v,7v,8v", /* each strip of reduce_max */
       "cuda n_sequences=1 width=2 n_rows~64,4096",                 /* each level of heads */
       "cuda n_rows=40 width~1v",                                   /* whole packs */
       "n_sequences=30 n_rows=700 width=96"                         /* a batch of en_core_web_sm */
);

/* Sum and mean are linear, so each backward is its forward with the roles swapped. */
static void pool_or_spread(const trial *t, double *rows, double *pooled, bool is_mean,
                           bool is_backward) {
    home *homes = homes_of_rows(t);
    int64_t width = SIZE(width), n_rows = SIZE(n_rows);
    EACH (column, width) {
        long double sum = 0;
        EACH (row, n_rows) {
            double *one = &rows[row * width + column],
                   *all = &pooled[homes[row].sequence * width + column];
            double divisor = is_mean ? (double)(homes[row].limit - homes[row].first) : 1;
            sum = (row == homes[row].first ? 0 : sum) + *one;
            *(is_backward ? one : all) = (is_backward ? *all : (double)sum) / divisor;
        }
    }
    free(homes);
}

REFERENCE(reduce_sum, .error = {.roundings = 8, .sums = "Y: longest"}, .range = PLAIN_SUMS) {
    pool_or_spread(t, ARRAY(X), ARRAY(Y), false, false);
}

REFERENCE(reduce_sum_backward, .error = {.roundings = 0}) {
    pool_or_spread(t, ARRAY(dX), ARRAY(dY), false, true);
}

REFERENCE(reduce_mean, .error = {.roundings = 4}) {
    pool_or_spread(t, ARRAY(X), ARRAY(Y), true, false);
}

REFERENCE(reduce_mean_backward, .error = {.roundings = 1, .is_relative = true}) {
    pool_or_spread(t, ARRAY(dX), ARRAY(dY), true, true);
}

REFERENCE(reduce_max, .error = {.roundings = 0}) {
    double *X = ARRAY(X), *lengths = ARRAY(lengths), *Y = ARRAY(Y), *which = ARRAY(which);
    int64_t width = SIZE(width);
    EACH (s, SIZE(n_sequences)) {
        int64_t length = (int64_t)lengths[s];
        EACH (column, width) {
            int64_t row = length ? winner_of(X + column, length, width) : -1;
            which[s * width + column] = (double)row;
            Y[s * width + column] = length ? X[row * width + column] : 0;
        }
        X += length * width;
    }
}

REFERENCE(reduce_max_backward, .error = {.roundings = 0}) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *lengths = ARRAY(lengths), *dX = ARRAY(dX);
    int64_t width = SIZE(width);
    EACH (s, SIZE(n_sequences)) {
        EACH (column, lengths[s] > 0 ? width : 0)
            dX[(int64_t)which[s * width + column] * width + column] = dY[s * width + column];
        dX += (int64_t)lengths[s] * width;
    }
}
