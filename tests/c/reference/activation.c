#include "tests/c/conformance/trial.h"

SHAPES("batch~1v,8192,16384", /* a vector, and a task of mish and of relu */
       "cuda batch~256v"      /* a block */
);

REFERENCE(relu, .error = {.roundings = 0}) {
    double *X = ARRAY(X), *Y = ARRAY(Y);
    EACH (i, SIZE(batch))
        Y[i] = X[i] < 0 ? 0 : X[i];
}

REFERENCE(relu_backward, .error = {.roundings = 0}) {
    double *dY = ARRAY(dY), *Y = ARRAY(Y), *dX = ARRAY(dX);
    EACH (i, SIZE(batch))
        dX[i] = Y[i] <= 0 ? 0 : dY[i];
}

REFERENCE(mish, .error = {.roundings = 8, .is_relative = true}) {
    double *X = ARRAY(X), *Y = ARRAY(Y), threshold = NUMBER(threshold);
    EACH (i, SIZE(batch))
        Y[i] = X[i] >= threshold ? X[i] : (double)(X[i] * tanhl(log1pl(expl(X[i]))));
}

REFERENCE(mish_backward, .error = {.roundings = 8}) {
    double *dY = ARRAY(dY), *X = ARRAY(X), *dX = ARRAY(dX), threshold = NUMBER(threshold);
    EACH (i, SIZE(batch)) {
        long double softplus = log1pl(expl(X[i])), sigmoid = 1 / (1 + expl(-X[i]));
        long double slope = tanhl(softplus) + X[i] * sigmoid / powl(coshl(softplus), 2);
        dX[i] = X[i] >= threshold ? dY[i] : (double)(dY[i] * slope);
    }
}
