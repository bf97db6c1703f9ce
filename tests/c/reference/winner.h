#ifndef REFERENCE_WINNER_H
#define REFERENCE_WINNER_H

#include "tests/c/conformance/trial.h"

/* The position of the first NaN, or else of the first maximum. */
static inline int64_t winner_of(const double *values, int64_t count, int64_t stride) {
    int64_t best = 0;
    EACH (i, count) {
        if (isnan(values[i * stride]))
            return i;
        best = values[i * stride] > values[best * stride] ? i : best;
    }
    return best;
}

#endif
