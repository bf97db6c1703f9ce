#ifndef REFERENCE_MATRIX_H
#define REFERENCE_MATRIX_H

#include "tests/c/conformance/trial.h"

typedef struct {
    double *values;
    int64_t n_rows, n_columns, row_step, column_step;
} matrix;

/* n_rows by n_columns, once the stored matrix is transposed if it is to be. */
static inline matrix matrix_of(double *values, int64_t n_rows, int64_t n_columns,
                               bool is_transposed) {
    return (matrix){.values = values,
                    .n_rows = n_rows,
                    .n_columns = n_columns,
                    .row_step = is_transposed ? 1 : n_columns,
                    .column_step = is_transposed ? n_rows : 1};
}

static inline matrix transposed(matrix a) {
    return (matrix){.values = a.values,
                    .n_rows = a.n_columns,
                    .n_columns = a.n_rows,
                    .row_step = a.column_step,
                    .column_step = a.row_step};
}

static inline double *entry(matrix a, int64_t row, int64_t column) {
    return &a.values[row * a.row_step + column * a.column_step];
}

static inline void add_product(matrix c, matrix a, matrix b) {
    EACH (i, c.n_rows)
        EACH (j, c.n_columns) {
            long double sum = 0;
            EACH (k, a.n_columns)
                sum += *entry(a, i, k) * *entry(b, k, j);
            *entry(c, i, j) += (double)sum;
        }
}

/* Y += X·Wᵀ + b, and its gradients. */
static inline void add_affine(matrix Y, matrix X, double *W, const double *b) {
    add_product(Y, X, matrix_of(W, X.n_columns, Y.n_columns, true));
    EACH (i, b ? Y.n_rows * Y.n_columns : 0)
        Y.values[i] += b[i % Y.n_columns];
}

static inline void add_affine_gradients(matrix dY, matrix X, double *W, double *dX, double *dW,
                                        double *db) {
    add_product(matrix_of(dX, X.n_rows, X.n_columns, false), dY,
                matrix_of(W, dY.n_columns, X.n_columns, false));
    add_product(matrix_of(dW, dY.n_columns, X.n_columns, false), transposed(dY), X);
    add_product(matrix_of(db, 1, dY.n_columns, false),
                (matrix){.values = &(double){1},
                         .n_rows = 1,
                         .n_columns = dY.n_rows,
                         .row_step = 0,
                         .column_step = 0},
                dY);
}

#endif
