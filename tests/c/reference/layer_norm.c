#include "tests/c/reference/norm.h"

#include <stdlib.h>
#include <string.h>

REFERENCE(layer_norm, .avoids_defaults = true) {
    double *X = ARRAY(X), *gain = ARRAY(gain), *shift = ARRAY(shift), *Y = ARRAY(Y);
    int64_t width = SIZE(width);
    EACH (row, SIZE(batch)) {
        double *y = memcpy(Y + row * width, X + row * width, width * sizeof(double));
        standardize(y, width, NUMBER(eps));
        EACH (i, width)
            y[i] = y[i] * gain[i] + shift[i];
    }
}

REFERENCE(layer_norm_backward, .avoids_defaults = true) {
    double *dY = ARRAY(dY), *X = ARRAY(X), *dX = ARRAY(dX);
    int64_t width = SIZE(width);
    double *standard = calloc(width + 1, sizeof(double));
    EACH (row, SIZE(batch)) {
        memcpy(standard, X + row * width, width * sizeof(double));
        memcpy(dX + row * width, dY + row * width, width * sizeof(double));
        standardize_backward(t, dX + row * width, standard,
                             standardize(standard, width, NUMBER(eps)), width);
    }
    free(standard);
}
