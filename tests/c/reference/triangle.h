#ifndef REFERENCE_TRIANGLE_H
#define REFERENCE_TRIANGLE_H

#include "tests/c/reference/matrix.h"

#include <stdlib.h>

/* Overwrites X with T⁻¹·X, reading only that triangle of T. */
static inline void substitute(matrix T, bool is_upper, matrix X) {
    EACH (step, T.n_rows) {
        int64_t i = is_upper ? T.n_rows - 1 - step : step;
        EACH (j, X.n_columns) {
            for (int64_t k = is_upper ? i + 1 : 0; k < (is_upper ? T.n_rows : i); k++)
                *entry(X, i, j) -= *entry(T, i, k) * *entry(X, k, j);
            *entry(X, i, j) /= *entry(T, i, i);
        }
    }
}

/* Into a zeroed L. Returns 0, or the order of the minor that is not positive. */
static inline int64_t factorize(matrix L, matrix A, double added) {
    EACH (i, A.n_rows)
        EACH (j, i + 1) {
            double rest = *entry(A, i, j) + (i == j ? added : 0);
            EACH (k, j)
                rest -= *entry(L, i, k) * *entry(L, j, k);
            if (i == j && !(rest > 0))
                return i + 1;
            *entry(L, i, j) = i == j ? sqrt(rest) : rest / *entry(L, j, j);
        }
    return 0;
}

/* Zeroed; free its values after use. */
static inline matrix new_matrix(int64_t n_rows, int64_t n_columns) {
    return matrix_of(calloc(n_rows * n_columns + 1, sizeof(double)), n_rows, n_columns, false);
}

static inline void copy_matrix(matrix to, matrix from) {
    EACH (i, to.n_rows)
        EACH (j, to.n_columns)
            *entry(to, i, j) = *entry(from, i, j);
}

#endif
