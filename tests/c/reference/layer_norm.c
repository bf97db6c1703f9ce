#include "tests/c/reference/norm.h"

#include <stdlib.h>
#include <string.h>

SHAPES("batch=7 width~1v,128v",    /* a vector, and a block of the sum along a row */
       "width=9 batch~64,128",     /* the GPU's FAN, and a task's rows */
       "cuda batch=3 width~1024v", /* a block for a row */
       "batch=200 width=96"        /* en_core_web_sm */
);

REFERENCE(layer_norm, .error = {.roundings = 8}, .avoids_defaults = true) {
    double *X = ARRAY(X), *gain = ARRAY(gain), *shift = ARRAY(shift), *Y = ARRAY(Y);
    int64_t width = SIZE(width);
    EACH (row, SIZE(batch)) {
        double *y = memcpy(Y + row * width, X + row * width, width * sizeof(double));
        standardize(y, width, NUMBER(eps));
        EACH (i, width)
            y[i] = y[i] * gain[i] + shift[i];
    }
}

REFERENCE(layer_norm_backward, .error = {.roundings = 16, .sums = "dX: width; dgain dshift: batch"},
          .range = PLAIN_SUMS, .avoids_defaults = true) {
    double *dY = ARRAY(dY), *X = ARRAY(X), *dX = ARRAY(dX);
    int64_t n_rows = SIZE(batch), width = SIZE(width);
    double *standard = calloc(n_rows * (width + 1) + 1, sizeof(double)),
           *inverse_std = standard + n_rows * width;
    memcpy(standard, X, n_rows * width * sizeof(double));
    memcpy(dX, dY, n_rows * width * sizeof(double));
    EACH (row, n_rows)
        inverse_std[row] = standardize(standard + row * width, width, NUMBER(eps));
    standardize_backward(t, dX, standard, inverse_std, n_rows, width);
    free(standard);
}
