/* With few rows, the time goes into reading W. So it is read along its whole rows, and each square
 * is multiplied as it comes out of the transposition. The sums are the micro-kernel's, in its
 * order, so a row has the same bits here as in a large batch. */
#include "kernels/cpu/product/few_rows.h"

/* One row has too few chains to hide the latency, so it takes two vectors of columns. */
enum { MOST_VECTORS = 2 };

/* The weights are read at `at`, and the rows at k. */
INLINE void add_square(vec *sums, const row_starts *starts, int64_t at, const real *const *rows,
                       int64_t k, int64_t n, const int n_rows) {
    vec square[LANES];
    load_square(square, starts, at, n);
    UNROLL
    for (int step = 0; step < LANES; step++) {
        UNROLL
        for (int r = 0; r < n_rows; r++)
            if (step < n)
                sums[r] = mul_add(splat(rows[r][k + step]), square[step], sums[r]);
    }
}

/* A second vector must be whole, and its rows the next ones of W. */
INLINE void multiply_columns(weights w, const product_block *block, int64_t column, int64_t step,
                             const int n_rows, const int n_vectors) {
    int64_t next_vector = LANES * w.n_pieces * (w.depth + w.gap);
    row_starts starts = starts_behind(&w, column);
    const real *rows[FEW_PRODUCT_ROWS];
    vec totals[MOST_VECTORS][FEW_PRODUCT_ROWS];
    UNROLL
    for (int v = 0; v < n_vectors; v++) {
        vec bias = w.bias ? bias_of(&w, column + v * LANES) : splat(0);
        UNROLL
        for (int r = 0; r < n_rows; r++) {
            rows[r] = block->rows[r];
            totals[v][r] = bias;
        }
    }
    for (int64_t from = 0; from == 0 || from < w.depth; from += step) {
        vec sums[MOST_VECTORS][FEW_PRODUCT_ROWS] = {0};
        int64_t k = from, limit = smaller(from + step, w.depth);
        for (; k + LANES <= limit; k += LANES) {
            if (w.gap && k * sizeof(elem) % CACHE_LINE == 0)
                prefetch_square(&starts, k + next_vector);
            UNROLL
            for (int v = 0; v < n_vectors; v++)
                add_square(sums[v], &starts, k + v * next_vector, rows, k, LANES, n_rows);
        }
        UNROLL
        for (int v = 0; v < n_vectors; v++) {
            if (k < limit)
                add_square(sums[v], &starts, k + v * next_vector, rows, k, limit - k, n_rows);
            UNROLL
            for (int r = 0; r < n_rows; r++)
                totals[v][r] = sums[v][r] + totals[v][r];
        }
    }
    for (int v = 0; v < n_vectors; v++, column += LANES)
        for (int r = 0; r < n_rows; r++)
            store_reals(block->out + r * block->out_stride + (column - block->left), totals[v][r],
                        block->right - column);
}

INLINE void multiply_rows(weights w, const product_block *block, const int n_rows) {
    /* Rows of W that are a multiple of 2 KB apart would evict one another from the cache. */
    bool pairs = n_rows == 1 && w.n_pieces == 1 && w.depth * sizeof(elem) % 2048 != 0;
    int64_t column = block->left, step = depth_block_of(&w);
    for (; pairs && column + 2 * LANES <= smaller(block->right, w.n_out); column += 2 * LANES)
        multiply_columns(w, block, column, step, n_rows, 2);
    for (; column < block->right; column += LANES)
        multiply_columns(w, block, column, step, n_rows, 1);
}

void multiply_few_rows(const weights *w, const product_block *block) {
    static_assert(FEW_PRODUCT_ROWS == 6, "each number of rows has a case");
    assert(block->n_rows <= FEW_PRODUCT_ROWS);
    switch (block->n_rows) {
    case 1:
        multiply_rows(*w, block, 1);
        break;
    case 2:
        multiply_rows(*w, block, 2);
        break;
    case 3:
        multiply_rows(*w, block, 3);
        break;
    case 4:
        multiply_rows(*w, block, 4);
        break;
    case 5:
        multiply_rows(*w, block, 5);
        break;
    case 6:
        multiply_rows(*w, block, 6);
        break;
    default:
        break;
    }
}
