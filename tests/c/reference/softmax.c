#include "tests/c/conformance/trial.h"

SHAPES("n_sequences=3 n_rows=70 width~2,4,8,1v,2v", /* each number of rows in a stripe */
       "n_sequences=1 width=1 n_rows~1v,64,4096",   /* and on the GPU, each level of heads */
       "n_sequences=300 n_rows=6000 width=1");      /* attention, in several tasks */

/* Visits each column of each sequence, whose elements are `width` apart from `first` on. */
static void each_column(const trial *t,
                        void (*visit)(const trial *, int64_t first, int64_t length)) {
    int64_t row = 0;
    EACH (s, SIZE(n_sequences)) {
        int64_t length = (int64_t)ARRAY(lengths)[s];
        EACH (column, length ? SIZE(width) : 0)
            visit(t, row * SIZE(width) + column, length);
        row += length;
    }
}

static void softmax_column(const trial *t, int64_t first, int64_t length) {
    double *X = ARRAY(X) + first, *Y = ARRAY(Y) + first, highest = -INFINITY;
    int64_t width = SIZE(width);
    long double sum = 0;
    EACH (i, length)
        highest = fmax(highest, X[i * width]);
    EACH (i, length)
        sum += Y[i * width] = X[i * width] == -INFINITY ? 0 : exp(X[i * width] - highest);
    EACH (i, sum != 0 ? length : 0)
        Y[i * width] /= (double)sum;
}

static void mask_some(trial *t) {
    EACH (i, t->kind == COARSE ? t->args[0].count : 0)
        if (random_below(3) == 0)
            t->args[0].values[i] = -INFINITY;
}

REFERENCE(ragged_softmax, .error = {.roundings = 8}, .prepare = mask_some,
          .has_no_scaling_law = true) {
    each_column(t, softmax_column);
}

static void gradient_column(const trial *t, int64_t first, int64_t length) {
    double *dY = ARRAY(dY) + first, *Y = ARRAY(Y) + first, *dX = ARRAY(dX) + first;
    int64_t width = SIZE(width);
    long double sum = 0;
    EACH (i, length)
        sum += Y[i * width] * dY[i * width];
    EACH (i, length)
        dX[i * width] = Y[i * width] * (dY[i * width] - (double)sum);
}

REFERENCE(ragged_softmax_backward, .error = {.roundings = 16, .sums = "dX: longest"},
          .range = PLAIN_PRODUCTS) {
    each_column(t, gradient_column);
}
