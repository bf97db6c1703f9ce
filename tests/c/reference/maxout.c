#include "tests/c/reference/winner.h"

SHAPES("batch=37 n_pieces~2,4,1v,4v,16v,20v",     /* each way of shuffling */
       "coarse batch=37 n_pieces~2,4,1v,16v,20v", /* the same with ties */
       "n_pieces=3 batch~1v,4096",                /* a vector and a task */
       "cuda batch=3 n_pieces~128v,1024v",        /* a warp and a block for a row */
       "cpu batch=19200 n_pieces=3",              /* en_core_web_sm's encoder */
       "batch=2048 n_pieces=2",                   /* its parser */
       "batch=50 n_pieces=106"                    /* its moves */
);

REFERENCE(argmax, .error = {.roundings = 0}) {
    double *X = ARRAY(X), *which = ARRAY(which);
    int64_t n_pieces = SIZE(n_pieces);
    EACH (row, SIZE(batch))
        which[row] = (double)winner_of(X + row * n_pieces, n_pieces, 1);
}

REFERENCE(maxout, .error = {.roundings = 0}) {
    double *X = ARRAY(X), *Y = ARRAY(Y), *which = ARRAY(which);
    int64_t n_pieces = SIZE(n_pieces);
    argmax_compute(t);
    EACH (row, SIZE(batch))
        Y[row] = X[row * n_pieces + (int64_t)which[row]];
}

REFERENCE(maxout_backward, .error = {.roundings = 0}) {
    double *dY = ARRAY(dY), *which = ARRAY(which), *dX = ARRAY(dX);
    int64_t n_pieces = SIZE(n_pieces);
    EACH (row, SIZE(batch))
        dX[row * n_pieces + (int64_t)which[row]] = dY[row];
}
