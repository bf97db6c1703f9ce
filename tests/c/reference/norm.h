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

/* Turns `d`, the gradient of the rows' results, into that of the rows, and sets dgain and dshift.
 */
static inline void standardize_backward(const trial *t, double *d, const double *standard,
                                        const double *inverse_std, int64_t n_rows, int64_t width) {
    double *gain = ARRAY(gain), *dgain = ARRAY(dgain), *dshift = ARRAY(dshift);
    EACH (i, width) {
        long double plain = 0, weighted = 0;
        EACH (row, n_rows) {
            plain += d[row * width + i];
            weighted += d[row * width + i] * standard[row * width + i];
        }
        dshift[i] = (double)plain;
        dgain[i] = (double)weighted;
    }
    for (int64_t row = 0; row < n_rows; row++, d += width, standard += width) {
        long double plain = 0, weighted = 0;
        EACH (i, width) {
            plain += (long double)d[i] * gain[i];
            weighted += (long double)d[i] * gain[i] * standard[i];
        }
        /* The mean goes first, since it may cancel all but the last term. */
        EACH (i, width) {
            long double centred = (long double)d[i] * gain[i] - plain / width;
            d[i] = (double)(centred - standard[i] * weighted / width) * inverse_std[row];
        }
    }
}

#endif
