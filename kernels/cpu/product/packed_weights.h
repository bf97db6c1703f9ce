/* Rows times Wᵀ plus a bias, for affine and the layers that are fused around it.
 *
 * The micro-kernel needs W transposed into panels. They are packed again on every call, because
 * the caller may change W in place between two calls. */
#ifndef CPU_PRODUCT_PACKED_WEIGHTS_H
#define CPU_PRODUCT_PACKED_WEIGHTS_H

#include "kernels/cpu/product/few_rows.h"
#include "kernels/cpu/product/microkernel.h"

INLINE int64_t panel_bytes(const weights *w) {
    return depth_block_of(w) * (int64_t)sizeof(real[PANEL_WIDTH]);
}

/* The room in which a block of so many rows is multiplied. */
INLINE size_t multiplying_bytes(const weights *w, int64_t n_rows) {
    if (w->n_parts)
        return panel_bytes(w) + splitting_bytes(n_rows, depth_block_of(w), w->n_parts);
    return w->packed || n_rows <= FEW_PRODUCT_ROWS ? 0 : panel_bytes(w);
}

/* For threads that share out the columns of one block. On the matrix units each task splits the
 * rows again, so there are few tasks. */
INLINE int64_t columns_per_task(const weights *w, int64_t n_rows, const lops_env *env) {
    enum { MULTIPLY_ADDS_PER_TASK = 1 << 18 };
    int64_t n_panels =
        MULTIPLY_ADDS_PER_TASK / ((n_rows + TILE_ROWS) * PANEL_WIDTH * (w->depth + LANES)) + 1;
    if (w->n_parts)
        n_panels = larger(n_panels, divide_up(columns_of(w), PANEL_WIDTH * env->n_threads));
    return n_panels * PANEL_WIDTH;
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

/* For the matrix units, the panels are followed by the strips of each of their depth blocks. */
INLINE int64_t reals_before_strips(const weights *w, int64_t column, int64_t from) {
    int64_t panels = round_up(columns_of(w), PANEL_WIDTH) * round_up(w->depth, LANES);
    if (!w->n_parts)
        return panels;
    int64_t step = depth_block_of(w);
    return panels + (column * divide_up(w->depth, step) + from / step * PANEL_WIDTH) *
                        strip_vectors(step, w->n_parts);
}

INLINE vec *packed_strips(const weights *w, int64_t column, int64_t from) {
    return (vec *)(w->packed + reals_before_strips(w, column, from));
}

INLINE int64_t packed_size(weights w) {
    return reals_before_strips(&w, round_up(columns_of(&w), PANEL_WIDTH), 0);
}

/* One value for each row of W, in the order of the columns. */
static inline void pack_bias(vec *to, weights w, const elem *bias) {
    w.bias = bias;
    for (int64_t v = 0; v < vectors_in(columns_of(&w)); v++)
        to[v] = bias_of(&w, v * LANES);
}

TASK(pack_panels, weights) {
    for (int64_t column = begin * PANEL_WIDTH; column < end * PANEL_WIDTH; column += PANEL_WIDTH) {
        pack_panel(&job, packed_panel(&job, column), column, 0, job.depth);
        for (int64_t from = 0; job.n_parts && from < job.depth; from += depth_block_of(&job))
            split_panel(
                packed_strips(&job, column, from),
                &(panel_product){.panel = packed_panel(&job, column) + from * PANEL_WIDTH,
                                 .n_columns = smaller(columns_of(&job) - column, PANEL_WIDTH),
                                 .depth = smaller(depth_block_of(&job), job.depth - from)},
                job.n_parts);
    }
}

/* Packs all of W, which pays when more than one block of rows will use it. Unless the weights have
 * memory for that, it comes from the env. */
static inline lops_status pack_weights(weights *w, lops_env *env) {
    if (!w->packed && !(w->packed = env->scratch(env, packed_size(*w), sizeof(real))))
        return LOPS_ERROR_MEMORY;
    return PARALLEL(env, pack_panels, w, divide_up(columns_of(w), PANEL_WIDTH),
                    rows_per_task(round_up(w->depth, LANES) * PANEL_WIDTH), 0);
}

/* Adds the depth block that starts at `from`, which each row holds at `offset`. The first one
 * starts from the bias. */
static void multiply_depth_block(const weights *w, const product_block *block, int64_t from,
                                 int64_t offset, real *room) {
    vec bias[TILE_VECTORS] = {0};
    panel_product p = {.rows = block->rows,
                       .n_rows = block->n_rows,
                       .offset = offset,
                       .row_step = 1,
                       .depth = smaller(depth_block_of(w), w->depth - from),
                       .addend_stride = from ? block->out_stride : 0,
                       .out_stride = block->out_stride};
    splitting s;
    if (w->n_parts) {
        s = (splitting){.row_parts = w->n_parts,
                        .panel_parts = w->n_parts,
                        .room = (vec *)((char *)room + panel_bytes(w))};
        begin_splitting(&s, &p);
    }
    for (int64_t column = block->left; column < block->right; column += PANEL_WIDTH) {
        p.n_columns = smaller(block->right - column, PANEL_WIDTH);
        p.out = block->out + (column - block->left);
        p.addend = from ? p.out : (const real *)bias;
        p.panel = w->packed ? packed_panel(w, column) + from * PANEL_WIDTH : room;
        if (!w->packed)
            pack_panel(w, room, column, from, p.depth);
        for (int64_t v = 0; from == 0 && w->bias && v < vectors_in(p.n_columns); v++)
            bias[v] = bias_of(w, column + v * LANES);
        if (w->n_parts)
            add_split_product(&s, &p, w->packed ? packed_strips(w, column, from) : NULL);
        else
            add_panel_product(&p);
    }
    if (w->n_parts)
        end_splitting(&s);
}

/* For rows that are whole in memory, in a room of multiplying_bytes. */
static inline void multiply_block(const weights *w, const product_block *block, real *room) {
    if (!w->packed && !w->n_parts && block->n_rows <= FEW_PRODUCT_ROWS)
        multiply_few_rows(w, block);
    else
        for (int64_t from = 0; from == 0 || from < w->depth; from += depth_block_of(w))
            multiply_depth_block(w, block, from, from, room);
}

#endif
