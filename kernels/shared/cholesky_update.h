/* Updating a Cholesky factor by rotations (Gill, Golub, Murray and Saunders, "Methods for Modifying
 * Matrix Factorizations", 1974).
 *
 * Column j of L is rotated against each column of V in turn, so that V's entry in row j becomes 0.
 * A downdate takes hyperbolic rotations, in the mixed form that is stable (Bojanczyk, Brent, van
 * Dooren and de Hoog, "A Note on Downdating the Cholesky Factorization", 1987).
 * Rounding errors add up over V's columns, so every type is rotated in double. */
#ifndef SHARED_CHOLESKY_UPDATE_H
#define SHARED_CHOLESKY_UPDATE_H

#include "base/sizes.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>

typedef struct {
    double cosine, sine, secant;
} rotation;

/* Takes v into the diagonal entry, which must not be negative. A failed downdate makes it NaN. */
ON_ANY_DEVICE rotation rotation_for(double *diagonal, double v, bool downdates) {
    double old = *diagonal;
    if (!downdates) {
        double root = *diagonal = isnan(old + v) ? NAN : hypot(old, v);
        rotation plane = {
            .cosine = root == 0 ? 1 : old / root, .sine = root == 0 ? 0 : v / root, .secant = 0};
        return plane;
    }
    double sine = v / old,
           cosine = fabs(v) < old ? sqrt((old - fabs(v)) / old * (1 + fabs(sine))) : NAN;
    /* A root just below 1 rounds down more often than up, and that would add up over V's columns.
     * So a small step is subtracted, and the secant follows from the result. */
    *diagonal = fabs(sine) < 0.5 ? old - v * sine / (1 + cosine) : old * cosine;
    rotation hyperbolic = {.cosine = cosine, .sine = sine, .secant = old / *diagonal};
    return hyperbolic;
}

/* On an entry of L and one of V, or on vectors of them. */
#define ROTATE(type, l, v, r, downdates)                                                           \
    do {                                                                                           \
        type rotated =                                                                             \
            (downdates) ? ((l) - (r).sine * (v)) * (r).secant : (r).cosine * (l) + (r).sine * (v); \
        (v) = (r).cosine * (v) - (r).sine * ((downdates) ? rotated : (l));                         \
        (l) = rotated;                                                                             \
    } while (0)

#define BAD_DOWNDATE                                                                               \
    "matrix %" PRId64 " is not positive definite after the downdate: its pivot is not a positive " \
    "number at row %" PRId64

#endif
