/* What the devices share in following the recipes of cholesky.h. */
#ifndef KERNELS_RECIPE_H
#define KERNELS_RECIPE_H

#include "kernels/matrix.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    int64_t batch, n;
    const char *complaint; /* of the first failed matrix and its row; NULL if that is no error */
    int64_t n_squares;     /* operands of n by n */
    int64_t k, n_sides, n_spare_sides; /* operands and temporaries of n by k */
    int32_t *info;                     /* where the failures go, if they are a result */
} recipe_needs;

/* Where to cut a block in two: near the middle, in whole tiles. */
ON_ANY_DEVICE int64_t middle_of(int64_t n, int64_t tile) {
    return round_up(n / 2, tile);
}

#endif
