/* The linear layer Y = X·Wᵀ + b, and its gradients.
 *
 * The forward runs on our own micro-kernels and not on BLAS. A BLAS picks its order of summation
 * by the shape, so a row's result would change with its batch. The gradients make no such
 * promise, and go to BLAS. */
#include "kernels/cpu/product/matmul.h"
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/cpu/product/split_affine.h"
#include "kernels/cpu/reduce/row_sum.h"

enum { BLOCK_COLUMNS = 384 / PANEL_WIDTH * PANEL_WIDTH };

typedef struct {
    weights w;
    const elem *X;
    elem *Y;
    int64_t n_rows, block_rows, block_columns;
    bool copies_rows;
    const real *widened; /* X, if it has few rows */
} affine_job;

typedef struct {
    real panel[BLOCK_DEPTH * PANEL_WIDTH];
    real rows[BLOCK_ROWS][BLOCK_DEPTH + LANES]; /* an odd number of vectors apart */
    real sums[BLOCK_ROWS][BLOCK_COLUMNS];       /* for the 16-bit types, which round once */
} affine_room;

TASK(affine_blocks, affine_job) {
    affine_room *room = workspace;
    int64_t n_in = job.w.depth, n_out = job.w.n_out,
            blocks_down = divide_up(job.n_rows, job.block_rows);
    for (int64_t i = begin; i < end; i++) {
        int64_t top = i % blocks_down * job.block_rows, left = i / blocks_down * job.block_columns;
        const elem *x = job.X + top * n_in;
        elem *y = job.Y + top * n_out + left;
        product_block block;
        block.n_rows = smaller(job.block_rows, job.n_rows - top);
        block.left = left;
        block.right = smaller(left + job.block_columns, n_out);
        block.out = ELEM_IS_REAL ? (real *)y : room->sums[0];
        block.out_stride = ELEM_IS_REAL ? n_out : BLOCK_COLUMNS;
        for (int64_t r = 0; r < block.n_rows; r++)
            block.rows[r] = job.copies_rows ? room->rows[r] : (const real *)x + r * n_in;

        for (int64_t from = 0, step = depth_block_of(&job.w); from == 0 || from < n_in;
             from += step) {
            for (int64_t r = 0; job.copies_rows && r < block.n_rows; r++)
                widen_elems(room->rows[r], x + r * n_in + from, smaller(step, n_in - from));
            multiply_depth_block(&job.w, &block, from, job.copies_rows ? 0 : from, room->panel);
        }
        for (int64_t r = 0; !ELEM_IS_REAL && r < block.n_rows; r++)
            round_reals(y + r * n_out, room->sums[r], block.right - left);
    }
}

TASK(affine_few_rows, affine_job) {
    product_block block;
    block.n_rows = job.n_rows;
    block.left = begin;
    block.right = end;
    block.out = ELEM_IS_REAL ? (real *)job.Y + begin : workspace;
    block.out_stride = ELEM_IS_REAL ? job.w.n_out : end - begin;
    for (int64_t r = 0; r < job.n_rows; r++)
        block.rows[r] = job.widened + r * job.w.depth;
    multiply_few_rows(&job.w, &block);
    for (int64_t r = 0; !ELEM_IS_REAL && r < job.n_rows; r++)
        round_reals(job.Y + r * job.w.n_out + begin, block.out + r * block.out_stride, end - begin);
}

KERNEL(affine) {
    if (suits_units(frame->n_out, frame->n_in))
        return affine_on_units(frame, env);
    affine_job job = {.w = {.W = frame->W,
                            .bias = frame->b,
                            .n_out = frame->n_out,
                            .n_pieces = 1,
                            .depth = frame->n_in},
                      .X = frame->X,
                      .Y = frame->Y,
                      .n_rows = frame->n_rows};
    if (frame->n_rows <= FEW_PRODUCT_ROWS && frame->n_in) {
        int64_t strip = 2 * LANES * rows_per_task(frame->n_in * LANES / 2);
        size_t room =
            ELEM_IS_REAL ? 0 : frame->n_rows * smaller(strip, frame->n_out) * sizeof(real);
        job.widened = as_reals(frame->X, frame->n_rows * frame->n_in, env);
        return job.widened ? PARALLEL(env, affine_few_rows, &job, frame->n_out, strip, room)
                           : LOPS_ERROR_MEMORY;
    }
    job.block_rows = even_part(frame->n_rows, BLOCK_ROWS, TILE_ROWS);
    int64_t blocks_down = divide_up(frame->n_rows, job.block_rows);
    /* With few rows, the threads can only share out the columns. */
    job.block_columns =
        blocks_down < 8 ? PANEL_WIDTH : even_part(frame->n_out, BLOCK_COLUMNS, PANEL_WIDTH);
    /* Rows a multiple of 2 KB apart would evict one another from the first-level cache. */
    job.copies_rows = !ELEM_IS_REAL ||
                      (frame->n_in * sizeof(elem) % 2048 == 0 && job.block_columns > PANEL_WIDTH);
    if (blocks_down > 1)
        TRY(pack_weights(&job.w, env));
    int64_t grain = divide_up(columns_per_task(&job.w, job.block_rows, env), job.block_columns);
    size_t room = job.copies_rows ? sizeof(affine_room) : multiplying_bytes(&job.w, frame->n_rows);
    return PARALLEL(env, affine_blocks, &job,
                    blocks_down * divide_up(frame->n_out, job.block_columns), grain, room);
}

TASK(sum_bias_gradient, affine_backward_frame) {
    sum_rows(job.db + begin, NULL,
             (row_list){.base = job.dY + begin, .stride = job.n_out, .width = end - begin}, 0,
             job.n_rows, workspace);
}

KERNEL(affine_backward) {
    multiplicand dY = {.elems = frame->dY}, W = {.elems = frame->W}, X = {.elems = frame->X};
    TRY(matmul(frame->dX, &dY, false, &W, false, frame->n_rows, frame->n_in, frame->n_out, env));
    TRY(matmul(frame->dW, &dY, true, &X, false, frame->n_out, frame->n_in, frame->n_rows, env));
    int64_t strip = even_part(frame->n_out, larger(rows_per_task(frame->n_rows), 256), LANES);
    return PARALLEL(env, sum_bias_gradient, frame, frame->n_out, strip, row_sum_bytes(strip));
}
