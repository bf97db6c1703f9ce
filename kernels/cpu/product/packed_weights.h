/* Rows times Wᵀ plus a bias, for affine and the layers that are fused around it.
 *
 * The micro-kernel needs W transposed into panels. They are packed again on every call, because
 * the caller may change W in place between two calls. */
#ifndef CPU_PRODUCT_PACKED_WEIGHTS_H
#define CPU_PRODUCT_PACKED_WEIGHTS_H

#include "kernels/cpu/product/few_rows.h"
#include "kernels/cpu/product/microkernel.h"

/* The room that unpacked weights need for one panel. */
INLINE size_t panel_bytes(const weights *w, int64_t n_rows) {
    return n_rows <= FEW_PRODUCT_ROWS ? 0 : depth_block_of(w) * sizeof(real[PANEL_WIDTH]);
}

INLINE int64_t panels_per_task(const weights *w, int64_t n_rows) {
    enum { MULTIPLY_ADDS_PER_TASK = 1 << 18 };
    return MULTIPLY_ADDS_PER_TASK / ((n_rows + TILE_ROWS) * PANEL_WIDTH * (w->depth + LANES)) + 1;
}

/* Blocks that come out even among the threads. For work whose rows do not affect one another. */
INLINE int64_t shared_block_rows(int64_t n_rows, int64_t most, const lops_env *env) {
    int64_t n_blocks = n_rows <= most ? 1 : round_up(divide_up(n_rows, most), env->n_threads);
    return smaller(round_up(divide_up(larger(n_rows, 1), n_blocks), TILE_ROWS), most);
}

INLINE void pack_square(real *panel, const row_starts *starts, int64_t k, int64_t n) {
    vec square[LANES];
    load_square(square, starts, k, n);
    UNROLL
    for (int r = 0; r < LANES; r++)
        store_reals(panel + r * PANEL_WIDTH, square[r], LANES);
}

static void pack_panel(const weights *w, real *panel, int64_t column, int64_t from, int64_t depth) {
    for (int64_t v = 0; v < smaller(vectors_in(columns_of(w) - column), TILE_VECTORS); v++) {
        row_starts starts = starts_behind(w, column + v * LANES);
        int64_t k = 0, ahead = prefetch_distance(w, column + v * LANES);
        for (; k + LANES <= depth; k += LANES) {
            prefetch_square(&starts, from + k + ahead);
            pack_square(panel + k * PANEL_WIDTH + v * LANES, &starts, from + k, LANES);
        }
        if (k < depth)
            pack_square(panel + k * PANEL_WIDTH + v * LANES, &starts, from + k, depth - k);
    }
}

INLINE real *packed_panel(const weights *w, int64_t column) {
    return w->packed + column * round_up(w->depth, LANES);
}

INLINE int64_t packed_size(weights w) {
    return round_up(columns_of(&w), PANEL_WIDTH) * round_up(w.depth, LANES);
}

/* One value for each row of W, in the order of the columns. */
static inline void pack_bias(vec *to, weights w, const elem *bias) {
    w.bias = bias;
    for (int64_t v = 0; v < vectors_in(columns_of(&w)); v++)
        to[v] = bias_of(&w, v * LANES);
}

TASK(pack_panels, weights) {
    for (int64_t column = begin * PANEL_WIDTH; column < end * PANEL_WIDTH; column += PANEL_WIDTH)
        pack_panel(&job, packed_panel(&job, column), column, 0, job.depth);
}

/* Packs all of W, which pays when more than one block of rows will use it. */
static inline lops_status pack_weights(weights *w, lops_env *env) {
    int64_t n_panels = divide_up(columns_of(w), PANEL_WIDTH),
            panel_size = round_up(w->depth, LANES) * PANEL_WIDTH;
    w->packed = env->scratch(env, n_panels * panel_size, sizeof(real));
    return w->packed ? PARALLEL(env, pack_panels, w, n_panels, rows_per_task(panel_size), 0)
                     : LOPS_ERROR_MEMORY;
}

/* Adds the depth block that starts at `from`, which each row holds at `offset`. The first one
 * starts from the bias. */
static void multiply_depth_block(const weights *w, const product_block *block, int64_t from,
                                 int64_t offset, real *room) {
    int64_t depth = smaller(depth_block_of(w), w->depth - from);
    for (int64_t column = block->left; column < block->right; column += PANEL_WIDTH) {
        int64_t n_columns = smaller(block->right - column, PANEL_WIDTH);
        real *out = block->out + (column - block->left);
        real *panel = w->packed ? packed_panel(w, column) + from * PANEL_WIDTH : room;
        if (!w->packed)
            pack_panel(w, panel, column, from, depth);
        vec bias[TILE_VECTORS] = {0};
        for (int64_t v = 0; from == 0 && w->bias && v < vectors_in(n_columns); v++)
            bias[v] = bias_of(w, column + v * LANES);
        multiply_panel((panel_product){.rows = block->rows,
                                       .n_rows = block->n_rows,
                                       .offset = offset,
                                       .row_step = 1,
                                       .panel = panel,
                                       .n_columns = n_columns,
                                       .depth = depth,
                                       .addend = from ? out : (const real *)bias,
                                       .addend_stride = from ? block->out_stride : 0,
                                       .out = out,
                                       .out_stride = block->out_stride});
    }
}

/* For rows that are whole in memory. */
static inline void multiply_block(const weights *w, const product_block *block, real *room) {
    if (!w->packed && block->n_rows <= FEW_PRODUCT_ROWS)
        multiply_few_rows(w, block);
    else
        for (int64_t from = 0; from == 0 || from < w->depth; from += depth_block_of(w))
            multiply_depth_block(w, block, from, from, room);
}

#endif
