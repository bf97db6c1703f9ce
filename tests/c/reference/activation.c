#include "tests/c/conformance/trial.h"

REFERENCE(relu) {
    double *X = ARRAY(X), *Y = ARRAY(Y);
    EACH (i, SIZE(batch))
        Y[i] = X[i] < 0 ? 0 : X[i];
}

REFERENCE(relu_backward) {
    double *dY = ARRAY(dY), *Y = ARRAY(Y), *dX = ARRAY(dX);
    EACH (i, SIZE(batch))
        dX[i] = Y[i] <= 0 ? 0 : dY[i];
}

REFERENCE(mish) {
    double *X = ARRAY(X), *Y = ARRAY(Y), threshold = NUMBER(threshold);
    EACH (i, SIZE(batch))
        Y[i] = X[i] >= threshold ? X[i] : X[i] * tanh(log1p(exp(X[i])));
}

REFERENCE(mish_backward) {
    double *dY = ARRAY(dY), *X = ARRAY(X), *dX = ARRAY(dX), threshold = NUMBER(threshold);
    EACH (i, SIZE(batch)) {
        double gate = tanh(log1p(exp(X[i]))), sigmoid = 1 / (1 + exp(-X[i]));
        dX[i] = X[i] >= threshold ? dY[i] : dY[i] * (gate + X[i] * sigmoid * (1 - gate * gate));
    }
}
