#include "tests/c/reference/winner.h"

#include <stdlib.h>

/* Sum and mean are linear, so each backward is its forward with the roles swapped. */
static void pool_or_spread(const trial *t, double *rows, double *pooled, bool is_mean,
                           bool is_backward) {
    home *homes = homes_of_rows(t);
    int64_t width = SIZE(width);
    EACH (row, SIZE(n_rows))
        EACH (column, width) {
            double *one = &rows[row * width + column],
                   *all = &pooled[homes[row].sequence * width + column];
            double divisor = is_mean ? (double)(homes[row].limit - homes[row].first) : 1;
            *(is_backward ? one : all) += *(is_backward ? all : one) / divisor;
        }
    free(homes);
}

REFERENCE(reduce_sum) {
    pool_or_spread(t, ARRAY(X), ARRAY(Y), false, false);
}

REFERENCE(reduce_sum_backward) {
    pool_or_spread(t, ARRAY(dX), ARRAY(dY), false, true);
}

REFERENCE(reduce_mean) {
    pool_or_spread(t, ARRAY(X), ARRAY(Y), true, false);
}

REFERENCE(reduce_mean_backward) {
    pool_or_spread(t, ARRAY(dX), ARRAY(dY), true, true);
}

REFERENCE(reduce_max) {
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

REFERENCE(reduce_max_backward) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *lengths = ARRAY(lengths), *dX = ARRAY(dX);
    int64_t width = SIZE(width);
    EACH (s, SIZE(n_sequences)) {
        EACH (column, lengths[s] > 0 ? width : 0)
            dX[(int64_t)which[s * width + column] * width + column] = dY[s * width + column];
        dX += (int64_t)lengths[s] * width;
    }
}
