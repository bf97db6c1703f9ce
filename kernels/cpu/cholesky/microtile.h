/* A micro-tile: a few rows and columns of a matrix of vectors, which stay in registers while a
 * product is summed. */
#ifndef CPU_CHOLESKY_MICROTILE_H
#define CPU_CHOLESKY_MICROTILE_H

#include "kernels/cpu/cholesky/steps.h"

enum { MICROTILE_ROWS = 4, MICROTILE_COLUMNS = VECTOR_REGISTERS / 8 };
enum { STRIP = MICROTILE_COLUMNS * LANES }; /* the columns of a plain matrix that fill one */

#define VECTOR_AT(m, row, column) (*(vec *)place_in(m, row, column))
#define REAL_AT(m, row, column) (*(real *)place_in(m, row, column))
#define FOR_MICROTILE(r, c)                                                                        \
    UNROLL                                                                                         \
    for (int r = 0; r < n_rows; r++)                                                               \
        UNROLL                                                                                     \
    for (int c = 0; c < n_columns; c++)

typedef vec microtile[MICROTILE_ROWS][MICROTILE_COLUMNS];

/* An entry of a matrix in lanes, or of a plain one in every lane. */
INLINE vec spread(matrix m, int64_t row, int64_t column, bool in_lanes) {
    return in_lanes ? VECTOR_AT(m, row, column) : splat(REAL_AT(m, row, column));
}

/* The product of A's first rows and B's first columns, over the depth [from, to). */
INLINE void multiply_microtile(microtile sums, matrix A, bool a_in_lanes, matrix B, int64_t from,
                               int64_t to, const int n_rows, const int n_columns) {
    FOR_MICROTILE (r, c)
        sums[r][c] = splat(0);
    for (int64_t k = from; k < to; k++)
        FOR_MICROTILE (r, c)
            sums[r][c] = mul_add(spread(A, r, k, a_in_lanes), VECTOR_AT(B, k, c), sums[r][c]);
}

#endif
