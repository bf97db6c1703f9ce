#ifndef REFERENCE_NORM_H
#define REFERENCE_NORM_H

#include "tests/c/conformance/trial.h"

/* Standardizes a row in place, and returns the inverse of its deviation. */
static inline double standardize(double *row, int64_t width, double eps) {
    long double sum = 0, squares = 0;
    EACH (i, width)
        sum += row[i];
    EACH (i, width)
        squares += (row[i] - sum / width) * (row[i] - sum / width);
    double inverse_std = 1 / sqrt((double)(squares / width) + eps);
    EACH (i, width)
        row[i] = (double)(row[i] - sum / width) * inverse_std;
    return inverse_std;
}

/* Turns the gradient of a row's result into that of the row, and adds to dgain and dshift. */
static inline void standardize_backward(const trial *t, double *d, const double *standard,
                                        double inverse_std, int64_t width) {
    double *gain = ARRAY(gain), *dgain = ARRAY(dgain), *dshift = ARRAY(dshift), plain = 0,
           weighted = 0;
    EACH (i, width) {
        dgain[i] += d[i] * standard[i];
        dshift[i] += d[i];
        plain += d[i] * gain[i];
        weighted += d[i] * gain[i] * standard[i];
    }
    EACH (i, width)
        d[i] = (d[i] * gain[i] - (plain + standard[i] * weighted) / (double)width) * inverse_std;
}

#endif
