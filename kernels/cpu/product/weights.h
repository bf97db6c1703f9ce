/* The weights of a product X·Wᵀ + b, and the order of its columns.
 *
 * That order suits maxout: one vector holds the same piece of LANES outputs, and the next vector
 * holds their next piece. With one piece, a column is simply an output. */
#ifndef CPU_PRODUCT_WEIGHTS_H
#define CPU_PRODUCT_WEIGHTS_H

#include "kernels/cpu/product/split_product.h"

/* A task multiplies up to BLOCK_ROWS rows by a panel while that is in cache. Sums restart every
 * BLOCK_DEPTH, which also keeps long ones accurate. */
enum { BLOCK_ROWS = 96, BLOCK_DEPTH = 320 };

typedef struct {
    const elem *W, *bias; /* [n_out, n_pieces, depth] and [n_out, n_pieces] or NULL */
    int64_t n_out, n_pieces, depth;
    int64_t gap;  /* between the rows of W, where it is some columns of a wider matrix */
    real *packed; /* all the panels, or NULL to pack each just before its only use */
    int n_parts;  /* on the matrix units, or 0 */
} weights;

INLINE int64_t columns_of(const weights *w) {
    return w->n_pieces == 1 ? w->n_out : round_up(w->n_out, LANES) * w->n_pieces;
}

INLINE int64_t depth_block_of(const weights *w) {
    return even_part(w->depth, BLOCK_DEPTH, w->n_parts ? STEP_DEPTH : LANES);
}

/* The parts of the weights, and of the rows that meet them, if the units take the product. */
INLINE int parts_for(const weights *w, const lops_env *env) {
    if (!suits_units(columns_of(w), w->depth))
        return 0;
    return ELEM_IS_REAL && env->allows_coarse_products ? COARSE_PARTS : ELEM_PARTS;
}

/* The rows of W behind one vector of columns: `count` of them, n_pieces apart. */
typedef struct {
    int64_t first, count;
} weight_rows;

INLINE weight_rows rows_behind(const weights *w, int64_t column) {
    if (w->n_pieces == 1)
        return (weight_rows){.first = column, .count = smaller(w->n_out - column, LANES)};
    int64_t output = column / LANES / w->n_pieces * LANES, piece = column / LANES % w->n_pieces;
    return (weight_rows){.first = output * w->n_pieces + piece,
                         .count = smaller(w->n_out - output, LANES)};
}

/* Where each of those rows starts. Spare lanes repeat the last row. */
typedef struct {
    const elem *of_lane[LANES];
} row_starts;

INLINE row_starts starts_behind(const weights *w, int64_t column) {
    weight_rows rows = rows_behind(w, column);
    row_starts starts;
    UNROLL
    for (int r = 0; r < LANES; r++)
        starts.of_lane[r] =
            w->W + (rows.first + smaller(r, rows.count - 1) * w->n_pieces) * (w->depth + w->gap);
    return starts;
}

/* A square of Wᵀ: its rows from k on, of which `n` are left, in one vector of columns. */
INLINE void load_square(vec square[LANES], const row_starts *starts, int64_t k, int64_t n) {
    UNROLL
    for (int r = 0; r < LANES; r++)
        square[r] = load(starts->of_lane[r] + k, n);
    transpose(square);
}

/* For weights that are read a piece of each row at a time, which the hardware cannot follow. */
INLINE void prefetch_square(const row_starts *starts, int64_t k) {
    UNROLL
    for (int r = 0; r < LANES; r++)
        __builtin_prefetch((const void *)((uintptr_t)starts->of_lane[r] + k * sizeof(elem)));
}

/* How far ahead of a square to prefetch: along long rows, or else in the next vector's. */
INLINE int64_t prefetch_distance(const weights *w, int64_t column) {
    if (w->depth > BLOCK_DEPTH)
        return 256 / sizeof(elem);
    return (rows_behind(w, column + LANES).first - rows_behind(w, column).first) *
           (w->depth + w->gap);
}

INLINE vec bias_of(const weights *w, int64_t column) {
    weight_rows rows = rows_behind(w, column);
    if (w->n_pieces == 1)
        return load(w->bias + column, rows.count);
    elem gathered[LANES];
    UNROLL
    for (int r = 0; r < LANES; r++)
        gathered[r] = w->bias[rows.first + smaller(r, rows.count - 1) * w->n_pieces];
    return load(gathered, LANES);
}

/* A block of a product: the columns [left, right) of some rows. `left` starts a panel. */
typedef struct {
    const real *rows[BLOCK_ROWS];
    int64_t n_rows, left, right;
    real *out; /* the element of the first row at `left` */
    int64_t out_stride;
} product_block;

#endif
