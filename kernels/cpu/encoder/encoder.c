/* One layer of spaCy's maxout window encoder: a convolution over neighbouring rows, maxout
 * (Goodfellow et al., 2013), layer normalization (Ba et al., 2016), dropout and a residual.
 *
 * As separate ops, these would write and read several times the size of the result. Here a block
 * of rows goes through every step while it is in cache, and only the result goes to memory. */
#include "kernels/cpu/encoder/finish.h"
#include "kernels/cpu/encoder/windows.h"

typedef struct {
    encoder_block_frame frame;
    weights w;
    windowing windows;
    int64_t block_rows, row_size; /* the reals in a row of the product */
    lops_env *env;
} encoder_job;

typedef struct {
    product_block *block;
    real *product, *layout, *multiplying;
    int64_t bytes;
} encoder_room;

INLINE encoder_room encoder_room_at(const encoder_job *job, void *memory) {
    room_plan plan = {.start = memory};
    encoder_room room;
    room.block = take_room(&plan, 1, sizeof(product_block));
    room.product = take_room(&plan, job->block_rows * job->row_size, sizeof(real));
    room.layout = take_room(&plan, layout_rows(job->windows, job->block_rows) * job->frame.width,
                            sizeof(real));
    room.multiplying = take_room(&plan, 1, (int64_t)multiplying_bytes(&job->w, job->block_rows));
    room.bytes = plan.bytes;
    return room;
}

INLINE product_block *begin_block(const encoder_job *job, int64_t begin, int64_t end,
                                  void *memory) {
    assert(end - begin <= job->block_rows && job->block_rows <= BLOCK_ROWS);
    encoder_room room = encoder_room_at(job, memory);
    product_block *block = room.block;
    block->n_rows = end - begin;
    block->left = 0;
    block->right = block->out_stride = job->row_size;
    block->out = room.product;
    column_range all = {.count = job->frame.width, .stride = job->frame.width};
    lay_out_windows(block->rows, room.layout, job->windows, all, begin, end, job->frame.X);
    return block;
}

/* From the product to the result. */
static void finish_block(encoder_block_frame frame, int64_t begin, const product_block *block,
                         lops_env *env) {
    for (int64_t row = begin; row < begin + block->n_rows; row++) {
        encoded_row r = {.pieces = (vec *)(block->out + (row - begin) * block->out_stride),
                         .residual = frame.residual ? frame.X + row * frame.n_out : NULL,
                         .y = frame.Y + row * frame.n_out};
        bool is_finite = finish_saved_row(&frame, row, &r);
        if (!r.is_in_range && !env->is_cancelled(env)) {
            const int64_t *ends =
                frame.offsets + last_sequence_by(frame.offsets, frame.n_sequences, row, 0);
            redo_encoder_row(frame, row, ends[0], ends[1], row, is_finite);
        }
    }
}

TASK(encode_block, encoder_job) {
    product_block *block = begin_block(&job, begin, end, workspace);
    multiply_block(&job.w, block, encoder_room_at(&job, workspace).multiplying);
    finish_block(job.frame, begin, block, job.env);
}

typedef struct {
    weights w;
    const product_block *block;
} panels_job;

TASK(multiply_panels, panels_job) {
    product_block part = *job.block;
    part.left = begin;
    part.right = end;
    part.out += begin;
    multiply_block(&job.w, &part, workspace);
}

static int64_t most_block_rows(const encoder_job *job) {
    enum { WORKSPACE_BYTES = 3 << 20 };
    int64_t row_reals = layout_rows(job->windows, 1) * job->frame.width + job->row_size;
    return smaller(larger(WORKSPACE_BYTES / (row_reals * (int64_t)sizeof(real)), 1), BLOCK_ROWS);
}

KERNEL(encoder_block) {
    encoder_job job = {.frame = *frame,
                       .w = {.W = frame->W,
                             .bias = frame->b,
                             .n_out = frame->n_out,
                             .n_pieces = frame->n_pieces,
                             .depth = (2 * frame->window + 1) * frame->width},
                       .windows = WINDOWS_OF(*frame)};
    job.env = env;
    job.w.n_parts = parts_for(&job.w, env);
    job.row_size = round_up(frame->n_out, LANES) * frame->n_pieces;
    job.block_rows = shared_block_rows(frame->n_rows, most_block_rows(&job), env);
    if (frame->n_rows > job.block_rows) {
        TRY(pack_weights(&job.w, env));
        return PARALLEL(env, encode_block, &job, frame->n_rows, job.block_rows,
                        encoder_room_at(&job, NULL).bytes);
    }
    /* One block, such as a sentence: the threads share out its columns instead. */
    void *room = env->scratch(env, 1, encoder_room_at(&job, NULL).bytes);
    if (!room)
        return LOPS_ERROR_MEMORY;
    panels_job panels = {.w = job.w, .block = begin_block(&job, 0, frame->n_rows, room)};
    TRY(PARALLEL(env, multiply_panels, &panels, job.row_size,
                 columns_per_task(&job.w, frame->n_rows, env),
                 multiplying_bytes(&job.w, frame->n_rows)));
    finish_block(*frame, 0, panels.block, env);
    return LOPS_OK;
}
