#include "kernels/cpu/product/split_affine.h"

#include "kernels/cpu/product/split_matmul.h"

typedef struct {
    affine_frame frame;
    int64_t block_rows, block_columns;
    int64_t product_bytes; /* of the workspace, before the sums */
} split_affine_job;

/* With few rows the sums lie by columns. W is then the left operand, and is not transposed. */
INLINE matrix sums_of_block(const split_affine_job *job, matrix Y, real *room) {
    if (job->frame.n_rows <= LANES)
        return transposed(
            columns_in(row_major(room, Y.n_columns, LANES, sizeof(real)), 0, Y.n_rows));
    return ELEM_IS_REAL ? Y : row_major(room, Y.n_rows, Y.n_columns, sizeof(real));
}

INLINE void start_from_bias(matrix sums, const elem *b) {
    FOR_LANES (j, n, sums.n_columns) {
        vec bias = b ? load(b + j, n) : splat(0);
        for (int64_t r = 0; sums.across == sizeof(real) && r < sums.n_rows; r++)
            store_reals(place_in(sums, r, j), bias, n);
        for (int64_t c = 0; sums.across != sizeof(real) && c < smaller(n, LANES); c++)
            store_reals(place_in(sums, 0, j + c), splat(bias[c]), LANES);
    }
}

INLINE void store_transposed_sums(matrix Y, matrix sums) {
    FOR_LANES (j, n, Y.n_columns) {
        vec square[LANES];
        load_transposed(square, place_in(sums, 0, j), sums.across, n, LANES, false);
        for (int64_t r = 0; r < Y.n_rows; r++)
            store(place_in(Y, r, j), square[r], n);
    }
}

TASK(affine_in_parts, split_affine_job) {
    const affine_frame *frame = &job.frame;
    int64_t blocks_down = divide_up(frame->n_rows, job.block_rows),
            top = begin % blocks_down * job.block_rows,
            left = begin / blocks_down * job.block_columns,
            bottom = smaller(top + job.block_rows, frame->n_rows),
            right = smaller(left + job.block_columns, frame->n_out);
    matrix X = row_major(frame->X, frame->n_rows, frame->n_in, sizeof(elem)),
           W = row_major(frame->W, frame->n_out, frame->n_in, sizeof(elem)),
           Y = block_of(row_major(frame->Y, frame->n_rows, frame->n_out, sizeof(elem)), top, left,
                        bottom - top, right - left),
           sums = sums_of_block(&job, Y, (real *)((char *)workspace + job.product_bytes));
    start_from_bias(sums, frame->b ? frame->b + left : NULL);
    multiply_in_parts(&(split_matmul){.C = sums,
                                      .A = rows_of(X, top, bottom),
                                      .B = transposed(rows_of(W, left, right)),
                                      .holds_elems = true,
                                      .a_parts = ELEM_PARTS,
                                      .b_parts = ELEM_PARTS,
                                      .alpha = 1,
                                      .adds = true},
                      workspace);
    if (sums.across != sizeof(real))
        store_transposed_sums(Y, sums);
    else
        for (int64_t r = 0; !ELEM_IS_REAL && r < Y.n_rows; r++)
            round_reals(place_in(Y, r, 0), place_in(sums, r, 0), Y.n_columns);
}

/* Each block splits its own operands, so the blocks are large. */
lops_status affine_on_units(const affine_frame *frame, lops_env *env) {
    enum { MOST_SIDE = 384, LEAST_SHARED_WORK = 1 << 19 };
    bool has_few_rows = frame->n_rows <= LANES;
    split_affine_job job = {.frame = *frame,
                            .block_rows = even_part(frame->n_rows, MOST_SIDE, LANES)};
    int64_t down = divide_up(frame->n_rows, job.block_rows),
            across = divide_up(frame->n_out, has_few_rows ? 2 * PANEL_WIDTH : MOST_SIDE);
    if (job.block_rows * frame->n_out * frame->n_in >= LEAST_SHARED_WORK)
        across = larger(across, divide_up(env->n_threads, down));
    job.block_columns = round_up(divide_up(frame->n_out, across), PANEL_WIDTH);
    job.product_bytes =
        split_matmul_bytes(has_few_rows ? job.block_columns : job.block_rows, frame->n_in);
    int64_t n_sums = ELEM_IS_REAL && !has_few_rows ? 0 : job.block_rows * job.block_columns;
    return PARALLEL(env, affine_in_parts, &job, down * divide_up(frame->n_out, job.block_columns),
                    1, job.product_bytes + n_sums * sizeof(real));
}
