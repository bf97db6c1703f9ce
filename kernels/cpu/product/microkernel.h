/* The micro-kernel of our own matrix products, as in Goto and van de Geijn, "Anatomy of High-
 * Performance Matrix Multiplication" (2008). It keeps a tile of the result in registers, and for
 * each k adds the outer product of a column of the left operand and a row of the right one. The
 * right operand comes packed as a panel: PANEL_WIDTH columns, stored row after row.
 *
 * Each element of the result is one chain of multiply-adds, in the order of k and in a vector
 * lane of its own. So it has the same bits whichever tile, tail or thread it falls in. */
#ifndef CPU_PRODUCT_MICROKERNEL_H
#define CPU_PRODUCT_MICROKERNEL_H

#include "kernels/cpu/kernel.h"

/* Sums fill three quarters of the registers; a row of the panel and a broadcast take the rest. */
enum { TILE_ROWS = VECTOR_REGISTERS / 4, TILE_VECTORS = 3, PANEL_WIDTH = TILE_VECTORS * LANES };

/* out[r][c] = addend[r][c] + Σₖ rows[r][offset + k*row_step] * panel[k*PANEL_WIDTH + c] */
typedef struct {
    const real *const *rows;
    int64_t n_rows, offset, row_step;
    const real *panel; /* readable up to the next whole vector */
    int64_t n_columns, depth;
    const real *addend;
    real *out;
    int64_t addend_stride, out_stride;
    uintptr_t upcoming;       /* memory that the caller reads next, which each tile prefetches */
    int64_t upcoming_step;    /* its bytes for each k; 0 for none */
    bool squares_differences; /* then a term is (row - panel)² and no product */
    bool continues;           /* then the chains start from the addend, in whole vectors */
} panel_product;

INLINE void multiply_tile(panel_product p, int64_t top, const int n_rows, const int n_vectors) {
    const real *rows[TILE_ROWS];
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int r = 0; r < n_rows; r++) {
        rows[r] = p.rows[top + r] + p.offset;
        UNROLL
        for (int v = 0; v < n_vectors; v++)
            sums[r][v] = p.continues
                             ? load_reals(p.addend + (top + r) * p.addend_stride + v * LANES, LANES)
                             : splat(0);
    }
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < p.depth; k++) {
        vec panel[TILE_VECTORS];
        if (p.upcoming_step)
            __builtin_prefetch((const void *)(p.upcoming + k * p.upcoming_step), 0, 2);
        UNROLL
        for (int v = 0; v < n_vectors; v++)
            panel[v] = load_reals(p.panel + k * PANEL_WIDTH + v * LANES, LANES);
        UNROLL
        for (int r = 0; r < n_rows; r++) {
            vec x = splat(rows[r][k * p.row_step]);
            UNROLL
            for (int v = 0; v < n_vectors; v++)
                sums[r][v] = p.squares_differences ? mul_add(x - panel[v], x - panel[v], sums[r][v])
                                                   : mul_add(x, panel[v], sums[r][v]);
        }
    }
    UNROLL
    for (int r = 0; r < n_rows; r++) {
        UNROLL
        for (int v = 0; v < n_vectors; v++) {
            int64_t n = v < n_vectors - 1 || p.continues ? LANES : p.n_columns - v * LANES;
            if (!p.continues)
                sums[r][v] += load_reals(p.addend + (top + r) * p.addend_stride + v * LANES, n);
            store_reals(p.out + (top + r) * p.out_stride + v * LANES, sums[r][v], n);
        }
    }
}

/* No tile leaves a single row, whose few chains could not hide the latency. */
INLINE int64_t multiply_tiles_of(panel_product p, int64_t top, const int n_rows,
                                 const int n_vectors) {
    for (; top + n_rows <= p.n_rows && top + n_rows + 1 != p.n_rows; top += n_rows)
        multiply_tile(p, top, n_rows, n_vectors);
    return top;
}

INLINE void multiply_tiles(panel_product p, const int n_vectors) {
    /* Differences take registers too. */
    const bool is_tight =
        p.squares_differences || (n_vectors == TILE_VECTORS && !MAY_FILL_REGISTERS);
    const int most = is_tight ? TILE_ROWS - 1 : TILE_ROWS;
    int64_t top = multiply_tiles_of(p, 0, most, n_vectors);
    UNROLL
    for (int n_rows = 4; n_rows > 0; n_rows--)
        if (n_rows < most)
            top = multiply_tiles_of(p, top, n_rows, n_vectors);
    assert(top == p.n_rows);
}

/* For up to PANEL_WIDTH columns. */
INLINE void multiply_panel(panel_product p) {
    assert(p.n_columns <= PANEL_WIDTH);
    if (p.n_columns > 2 * LANES)
        multiply_tiles(p, 3);
    else if (p.n_columns > LANES)
        multiply_tiles(p, 2);
    else
        multiply_tiles(p, 1);
}

/* The same as a call, for a row_step of 1. */
void add_panel_product(const panel_product *p) IN_REALS(add_panel_product);
void add_panel_differences(const panel_product *p) IN_REALS(add_panel_differences);

#endif
