/* Rows times Wᵀ plus a bias, for affine and the layers that are fused around it.
 *
 * The micro-kernel needs W transposed into panels. They are packed again on every call, because
 * the caller may change W in place between two calls. Packing also reorders the columns for
 * maxout: one vector holds the same piece of LANES outputs, and the next vector holds their next
 * piece. With one piece, a column is simply an output. */
#ifndef CPU_PRODUCT_PACKED_WEIGHTS_H
#define CPU_PRODUCT_PACKED_WEIGHTS_H

#include "kernels/cpu/product/microkernel.h"

/* A task multiplies up to BLOCK_ROWS rows by a panel while that is in cache. Sums restart every
 * BLOCK_DEPTH, which also keeps long ones accurate. */
enum { BLOCK_ROWS = 96, BLOCK_DEPTH = 320 };

typedef struct {
    const elem *W, *bias; /* [n_out, n_pieces, depth] and [n_out, n_pieces] or NULL */
    int64_t n_out, n_pieces, depth;
    real *packed; /* all the panels, or NULL to pack each just before its only use */
} weights;

INLINE int64_t columns_of(const weights *w) {
    return w->n_pieces == 1 ? w->n_out : round_up(w->n_out, LANES) * w->n_pieces;
}

INLINE int64_t depth_block_of(const weights *w) {
    return even_part(w->depth, BLOCK_DEPTH, LANES);
}

/* The room that unpacked weights need for one panel. */
INLINE size_t panel_bytes(const weights *w) {
    return depth_block_of(w) * sizeof(real[PANEL_WIDTH]);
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

static void pack_panel(const weights *w, real *panel, int64_t column, int64_t from, int64_t depth) {
    int64_t stride = w->n_pieces * w->depth;
    for (int64_t v = 0; v < smaller(vectors_in(columns_of(w) - column), TILE_VECTORS); v++) {
        weight_rows rows = rows_behind(w, column + v * LANES);
        FOR_LANES (k, n, depth) {
            const elem *source = w->W + rows.first * w->depth + from + k;
            vec block[LANES];
            UNROLL
            for (int r = 0; r < LANES; r++) {
                block[r] = load(source, n);
                __builtin_prefetch(source +
                                   256 / sizeof(elem));    /* too many streams for the hardware */
                source += r + 1 < rows.count ? stride : 0; /* spare lanes repeat the last row */
            }
            transpose(block);
            UNROLL
            for (int r = 0; r < LANES; r++)
                store_reals(panel + (k + r) * PANEL_WIDTH + v * LANES, block[r], LANES);
        }
    }
}

INLINE real *packed_panel(const weights *w, int64_t column) {
    return w->packed + column * round_up(w->depth, LANES);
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

INLINE vec bias_of(const weights *w, int64_t column) {
    weight_rows rows = rows_behind(w, column);
    if (w->n_pieces == 1)
        return load(w->bias + column, rows.count);
    elem gathered[LANES] = {0};
    for (int64_t r = 0; r < rows.count; r++)
        gathered[r] = w->bias[rows.first + r * w->n_pieces];
    return load(gathered, LANES);
}

/* A block of a product: the columns [left, right) of some rows. `left` starts a panel. */
typedef struct {
    const real *rows[BLOCK_ROWS];
    int64_t n_rows, left, right;
    real *out; /* the element of the first row at `left` */
    int64_t out_stride;
} product_block;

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
    for (int64_t from = 0; from == 0 || from < w->depth; from += depth_block_of(w))
        multiply_depth_block(w, block, from, from, room);
}

#endif
