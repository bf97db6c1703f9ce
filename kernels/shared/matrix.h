/* A view of a matrix, or of one of its triangles. Transposing and reversing it move no data, so one
 * routine serves every side, triangle and direction. */
#ifndef SHARED_MATRIX_H
#define SHARED_MATRIX_H

#include "base/sizes.h"

#include <assert.h>
#include <stdbool.h>

typedef enum { WHOLE, LOWER, UPPER } matrix_part; /* a triangle includes the diagonal */

typedef struct {
    char *at;
    int64_t n_rows, n_columns;
    int64_t down, across; /* strides in bytes, so that entries may be of any type */
    matrix_part part;     /* what lies outside it means nothing */
} matrix;

ON_ANY_DEVICE matrix row_major(const void *at, int64_t n_rows, int64_t n_columns,
                               int64_t item_bytes) {
    matrix m = {.at = (char *)at,
                .n_rows = n_rows,
                .n_columns = n_columns,
                .down = n_columns * item_bytes,
                .across = item_bytes,
                .part = WHOLE};
    return m;
}

ON_ANY_DEVICE void *place_in(matrix m, int64_t row, int64_t column) {
    return m.at + row * m.down + column * m.across;
}

ON_ANY_DEVICE matrix only(matrix_part part, matrix m) {
    m.part = part;
    return m;
}

ON_ANY_DEVICE matrix_part opposite(matrix_part part) {
    return part == WHOLE ? WHOLE : part == LOWER ? UPPER : LOWER;
}

ON_ANY_DEVICE matrix transposed(matrix m) {
    matrix t = {.at = m.at,
                .n_rows = m.n_columns,
                .n_columns = m.n_rows,
                .down = m.across,
                .across = m.down,
                .part = opposite(m.part)};
    return t;
}

ON_ANY_DEVICE matrix transposed_if(bool transposes, matrix m) {
    return transposes ? transposed(m) : m;
}

/* n_rows by n_columns, once the stored matrix is transposed if it is to be. */
ON_ANY_DEVICE matrix operand_of(const void *at, int64_t n_rows, int64_t n_columns,
                                int64_t item_bytes, bool transposes) {
    return transposes ? transposed(row_major(at, n_columns, n_rows, item_bytes))
                      : row_major(at, n_rows, n_columns, item_bytes);
}

ON_ANY_DEVICE matrix as_lower(matrix triangle) {
    return transposed_if(triangle.part == UPPER, triangle);
}

ON_ANY_DEVICE matrix block_of(matrix m, int64_t top, int64_t left, int64_t n_rows,
                              int64_t n_columns) {
    matrix block = {.at = (char *)place_in(m, top, left),
                    .n_rows = n_rows,
                    .n_columns = n_columns,
                    .down = m.down,
                    .across = m.across,
                    .part = WHOLE};
    return block;
}

ON_ANY_DEVICE matrix rows_of(matrix m, int64_t begin, int64_t end) {
    return block_of(m, begin, 0, end - begin, m.n_columns);
}

ON_ANY_DEVICE matrix columns_in(matrix m, int64_t begin, int64_t end) {
    return block_of(m, 0, begin, m.n_rows, end - begin);
}

/* A block on the diagonal, which is a triangle if the matrix is. */
ON_ANY_DEVICE matrix corner_of(matrix m, int64_t begin, int64_t end) {
    return only(m.part, block_of(m, begin, begin, end - begin, end - begin));
}

ON_ANY_DEVICE matrix diagonal_of(matrix m) {
    m.down += m.across;
    return columns_in(m, 0, 1);
}

/* The rest of a triangle's square. */
ON_ANY_DEVICE matrix outside_of(matrix m) {
    return only(opposite(m.part),
                block_of(m, m.part == UPPER, m.part == LOWER, m.n_rows - 1, m.n_rows - 1));
}

ON_ANY_DEVICE matrix upside_down(matrix m) {
    m.at += (m.n_rows - 1) * m.down;
    m.down = -m.down;
    return m;
}

/* With rows and columns in reverse order, an upper triangle is a lower one. */
ON_ANY_DEVICE matrix reversed(matrix m) {
    return only(opposite(m.part), upside_down(transposed(upside_down(transposed(m)))));
}

/* Whether A·B exists, and has the shape of C. */
ON_ANY_DEVICE bool fits_product(matrix C, matrix A, matrix B) {
    return A.n_rows == C.n_rows && B.n_columns == C.n_columns && A.n_columns == B.n_rows;
}

/* The columns of a row that are in the part: [first, limit). */

ON_ANY_DEVICE int64_t first_column(matrix m, int64_t row) {
    return m.part == UPPER ? row : 0;
}

ON_ANY_DEVICE int64_t column_limit(matrix m, int64_t row) {
    return m.part == LOWER ? row + 1 : m.n_columns;
}

/* The view as a BLAS takes it: row-major with a stride in items, perhaps once transposed. */
typedef struct {
    bool is_transposed;
    int64_t stride;
} storage;

static inline storage storage_of(matrix m, int64_t item_bytes) {
    bool is_transposed = m.across != item_bytes && m.n_columns > 1;
    m = transposed_if(is_transposed, m);
    storage s = {.is_transposed = is_transposed,
                 .stride = larger(m.down / item_bytes, larger(m.n_columns, 1))};
    return s;
}

#endif
