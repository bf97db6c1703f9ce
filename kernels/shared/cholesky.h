/* What a recipe of cholesky_recipes.h tells a device about itself, so that the device can choose
 * a method and set memory aside. */
#ifndef SHARED_CHOLESKY_H
#define SHARED_CHOLESKY_H

#include "kernels/shared/matrix.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    int64_t batch, n;    /* RECIPE sets these two */
    const char *message; /* of the first failed matrix and its row; NULL if that is no error */
    int64_t n_squares;   /* operands of n by n */
    int64_t k, n_sides, n_spare_sides; /* operands and temporaries of n by k */
    int32_t *info;                     /* where the failures go, if they are a result */
    bool may_retry;                    /* it asks whether a matrix has failed */
    bool has_stripes;                  /* it may be run on some of the k columns at a time */
    int64_t n_spare_squares;           /* temporaries of n by n */
} recipe_needs;

/* Never rounded down to 0, so that an amount of 0 shows that trying again would change nothing. */
ON_ANY_DEVICE double jitter_amount(double factor, double mean, int real_bytes) {
    double least = real_bytes == sizeof(float) ? 0x1p-149 : 0x1p-1074;
    return mean != 0 && fabs(factor * mean) < least ? least : factor * mean;
}

ON_ANY_DEVICE bool is_growing(double amount) {
    return amount != 0 && fabs(amount) < INFINITY;
}

/* Where to cut a block in two: near the middle, in whole tiles. */
ON_ANY_DEVICE int64_t middle_of(int64_t n, int64_t tile) {
    return round_up(n / 2, tile);
}

#endif
