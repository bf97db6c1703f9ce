#include "tests/c/reference/winner.h"

REFERENCE(argmax) {
    double *X = ARRAY(X), *which = ARRAY(which);
    int64_t n_pieces = SIZE(n_pieces);
    EACH (row, SIZE(batch))
        which[row] = (double)winner_of(X + row * n_pieces, n_pieces, 1);
}

REFERENCE(maxout) {
    double *X = ARRAY(X), *Y = ARRAY(Y), *which = ARRAY(which);
    int64_t n_pieces = SIZE(n_pieces);
    argmax_compute(t);
    EACH (row, SIZE(batch))
        Y[row] = X[row * n_pieces + (int64_t)which[row]];
}

REFERENCE(maxout_backward) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *dX = ARRAY(dX);
    int64_t n_pieces = SIZE(n_pieces);
    EACH (row, SIZE(batch))
        dX[row * n_pieces + (int64_t)which[row]] = dY[row];
}
