/* One layer of spaCy's maxout window encoder: a convolution over neighbouring rows, maxout
 * (Goodfellow et al., 2013), layer normalization (Ba et al., 2016), dropout and a residual.
 *
 * As separate ops, these would write and read several times the size of the result. Here a block
 * of rows goes through every step while it is in cache, and only the result goes to memory. */
#include "kernels/cpu/encoder/finish.h"
#include "kernels/cpu/encoder/sparse_product.h"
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
    real *product, *layout;
    int64_t bytes;
} encoder_room;

INLINE encoder_room encoder_room_at(const encoder_job *job, void *memory) {
    room_plan plan = {.start = memory};
    encoder_room room;
    room.block = take_room(&plan, 1, sizeof(product_block));
    room.product = take_room(&plan, job->block_rows * job->row_size, sizeof(real));
    room.layout = take_room(&plan, layout_size(job->windows, job->block_rows), sizeof(real));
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
    lay_out_windows(block->rows, room.layout, job->windows, begin, end, job->frame.X);
    return block;
}

/* From the product to the result. */
static void finish_block(encoder_block_frame frame, int64_t begin, const product_block *block,
                         lops_env *env) {
    for (int64_t row = begin; row < begin + block->n_rows; row++) {
        vec *values = (vec *)(block->out + (row - begin) * block->out_stride);
        int64_t at = row * frame.n_out;
        bool is_in_range = is_all_finite(take_maxima(values, frame.n_out, frame.n_pieces,
                                                     frame.which ? frame.which + at : NULL));
        vec inverse_std = standardize(values, frame.n_out, frame.eps);
        is_in_range &= store_encoded(frame.Y + at, values, frame.gain, frame.shift,
                                     frame.mask ? frame.mask + at : NULL,
                                     frame.residual ? frame.X + at : NULL, frame.n_out);
        if (frame.which) {
            round_reals(frame.normalized + at, (const real *)values, frame.n_out);
            frame.inverse_std[row] = inverse_std[0];
        }
        if (!(is_in_range && IS_SAFE_INVERSE_STD(real, inverse_std[0], frame.eps)) &&
            !env->is_cancelled(env)) {
            const int64_t *ends =
                frame.offsets + last_sequence_by(frame.offsets, frame.n_sequences, row, 0);
            redo_encoder_row(frame, row, ends[0], ends[1], row, is_in_range);
        }
    }
}

TASK(encode_block, encoder_job) {
    product_block *block = begin_block(&job, begin, end, workspace);
    multiply_block(&job.w, block, NULL);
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

KERNEL(encoder_block) {
    encoder_job job = {.frame = *frame,
                       .w = {.W = frame->W,
                             .bias = frame->b,
                             .n_out = frame->n_out,
                             .n_pieces = frame->n_pieces,
                             .depth = (2 * frame->window + 1) * frame->width},
                       .windows = WINDOWS_OF(*frame)};
    job.env = env;
    job.row_size = round_up(frame->n_out, LANES) * frame->n_pieces;
    job.block_rows =
        shared_block_rows(frame->n_rows, most_block_rows(job.windows, job.row_size), env);
    int64_t room_bytes = encoder_room_at(&job, NULL).bytes;
    if (frame->n_rows > job.block_rows) {
        TRY(pack_weights(&job.w, env));
        return PARALLEL(env, encode_block, &job, frame->n_rows, job.block_rows, room_bytes);
    }
    /* One block, such as a sentence: the threads share out its columns instead. */
    void *room = env->scratch(env, 1, room_bytes);
    if (!room)
        return LOPS_ERROR_MEMORY;
    panels_job panels = {.w = job.w, .block = begin_block(&job, 0, frame->n_rows, room)};
    TRY(PARALLEL(env, multiply_panels, &panels, job.row_size,
                 PANEL_WIDTH * panels_per_task(&job.w, frame->n_rows),
                 panel_bytes(&job.w, frame->n_rows)));
    finish_block(*frame, 0, panels.block, env);
    return LOPS_OK;
}

/* ---- Backward ----
 * First the gradient of the maxima, one value an output. Only the winning piece of each has a
 * gradient, so both products skip the others. */

typedef struct {
    encoder_block_backward_frame frame;
    norm_gradients norm;
    real *dmaxima; /* [n_rows, n_out] */
    windowing windows;
    int64_t block_rows, strip, n_at_once; /* the columns and the outputs that are taken together */
} encoder_backward_job;

/* A row's normalized values, and its gradient. */
typedef struct {
    vec *standard, *d;
    int64_t bytes;
} dmaxima_room;

INLINE dmaxima_room dmaxima_room_at(int64_t n_out, void *memory) {
    room_plan plan = {.start = memory};
    dmaxima_room room;
    room.standard = take_room(&plan, n_out, sizeof(real));
    room.d = take_room(&plan, n_out, sizeof(real));
    room.bytes = plan.bytes;
    return room;
}

TASK(find_dmaxima, encoder_backward_job) {
    int64_t n_out = job.frame.n_out;
    dmaxima_room room = dmaxima_room_at(n_out, workspace);
    vec *standard = room.standard, *d = room.d, *sums = cleared_norm_sums(job.norm, begin);
    for (int64_t row = begin; row < end; row++) {
        FOR_LANES (column, n, n_out) {
            int64_t at = row * n_out + column;
            vec dy = stream_in(job.frame.dY + at, n);
            d[column / LANES] = job.frame.mask ? dy * stream_in(job.frame.mask + at, n) : dy;
            standard[column / LANES] = stream_in(job.frame.normalized + at, n);
        }
        real inverse_std = job.frame.inverse_std[row];
        if (!standardize_backward(d, standard, splat(inverse_std), job.frame.gain, n_out, sums))
            redo_standardize_backward((real *)d, job.frame.dY + row * n_out,
                                      job.frame.mask ? job.frame.mask + row * n_out : NULL,
                                      job.frame.gain, job.frame.normalized + row * n_out, NULL,
                                      inverse_std, n_out);
        memcpy(job.dmaxima + row * n_out, d, n_out * sizeof(real));
    }
}

typedef struct {
    real *sums;  /* [block_rows, width in whole vectors] */
    real *panel; /* [n_at_once, n_pieces, strip] */
    int64_t bytes;
} dx_room;

INLINE dx_room dx_room_at(const encoder_backward_job *job, void *memory) {
    room_plan plan = {.start = memory};
    dx_room room;
    room.sums = take_room(&plan, job->block_rows * vectors_in(job->frame.width), sizeof(vec));
    room.panel = take_room(&plan, job->n_at_once * job->frame.n_pieces * job->strip, sizeof(real));
    room.bytes = plan.bytes;
    return room;
}

/* Adds what comes through one strip of W: these columns of this slot of the window, for the outputs
 * from `first`. */
static void add_to_dx(const encoder_backward_job *job, int64_t begin, int64_t end, int64_t slot,
                      int64_t left, int64_t first, real *sums, real *panel) {
    int64_t width = job->frame.width, n_out = job->frame.n_out, n_pieces = job->frame.n_pieces,
            depth = (2 * job->frame.window + 1) * width;
    int64_t n_columns = smaller(job->strip, width - left),
            count = smaller(job->n_at_once, n_out - first), shift = job->frame.window - slot;
    for (int64_t i = 0; i < count * n_pieces; i++)
        FOR_LANES (column, n, n_columns)
            store_reals(
                panel + i * job->strip + column,
                load(job->frame.W + (first * n_pieces + i) * depth + slot * width + left + column,
                     n),
                LANES);
    FOR_SPANS (s, job->windows, begin, end)
        for (int64_t row = larger(s.begin, s.first - shift); row < smaller(s.end, s.limit - shift);
             row++) {
            int64_t at = (row + shift) * n_out + first;
            add_sparse_product(sums + (row - begin) * round_up(width, LANES) + left,
                               vectors_in(n_columns), panel, n_pieces * job->strip, job->strip,
                               job->frame.which + at, job->dmaxima + at, count);
        }
}

TASK(find_dx, encoder_backward_job) {
    assert(end - begin <= job.block_rows);
    int64_t width = job.frame.width, stride = round_up(width, LANES);
    dx_room room = dx_room_at(&job, workspace);
    real *sums = memset(room.sums, 0, (end - begin) * stride * sizeof(real));
    for (int64_t left = 0; left < width; left += job.strip)
        for (int64_t slot = 0; slot <= 2 * job.frame.window && job.frame.n_out; slot++)
            for (int64_t first = 0; first < job.frame.n_out; first += job.n_at_once)
                add_to_dx(&job, begin, end, slot, left, first, sums, room.panel);
    for (int64_t row = begin; row < end; row++)
        FOR_LANES (column, n, width) {
            vec dx = load_reals(sums + (row - begin) * stride + column, n);
            stream_out(job.frame.dX + row * width + column,
                       job.frame.residual ? dx + load(job.frame.dY + row * width + column, n) : dx,
                       n);
        }
}

static lops_status input_gradient(encoder_backward_job job, lops_env *env) {
    const encoder_block_backward_frame *frame = &job.frame;
    int64_t stride = round_up(frame->width, LANES);
    job.strip = strip_width(frame->width);
    job.n_at_once = even_part(
        frame->n_out,
        larger(CACHED_STRIP_BYTES / (frame->n_pieces * job.strip * (int64_t)sizeof(real)), 4), 1);
    job.block_rows =
        shared_block_rows(frame->n_rows, larger(smaller((1 << 18) / (stride + 1), 256), 1), env);
    return PARALLEL(env, find_dx, &job, frame->n_rows, job.block_rows,
                    dx_room_at(&job, NULL).bytes);
}

/* Each piece of each output has a list: the rows of a block in which it won. */
typedef struct {
    real *sums;       /* [lists, depth in whole vectors] */
    double *dbias;    /* [lists] */
    real *layout;     /* and a vector more, which the last window's last vector may reach */
    real *factors;    /* [lists, block_rows]: each row's gradient */
    int32_t *indices; /* [lists, block_rows]: where its window starts in the layout */
    int32_t *counts;  /* [lists] */
    int64_t cleared_bytes, bytes; /* the first is up to the layout's end */
} dw_room;

INLINE dw_room dw_room_at(const encoder_backward_job *job, int64_t n_outputs, void *memory) {
    int64_t depth = (2 * job->frame.window + 1) * job->frame.width,
            n_lists = n_outputs * job->frame.n_pieces;
    room_plan plan = {.start = memory};
    dw_room room;
    room.sums = take_room(&plan, n_lists * vectors_in(depth), sizeof(vec));
    room.dbias = take_room(&plan, n_lists, sizeof(double));
    room.layout =
        take_room(&plan, layout_size(job->windows, job->block_rows) + LANES, sizeof(real));
    room.cleared_bytes = plan.bytes;
    room.factors = take_room(&plan, n_lists * job->block_rows, sizeof(real));
    room.indices = take_room(&plan, n_lists * job->block_rows, sizeof(int32_t));
    room.counts = take_room(&plan, n_lists, sizeof(int32_t));
    room.bytes = plan.bytes;
    return room;
}

/* A task owns the weights of some outputs and runs through all the rows, so no two tasks add to one
 * place. */
TASK(find_dw, encoder_backward_job) {
    assert(job.block_rows <= BLOCK_ROWS);
    int64_t depth = (2 * job.frame.window + 1) * job.frame.width, stride = round_up(depth, LANES),
            n_lists = (end - begin) * job.frame.n_pieces;
    dw_room room = dw_room_at(&job, end - begin, workspace);
    const real *windows[BLOCK_ROWS];
    memset(workspace, 0, room.cleared_bytes);

    for (int64_t top = 0; top < job.frame.n_rows; top += job.block_rows) {
        int64_t n_rows = smaller(job.block_rows, job.frame.n_rows - top);
        lay_out_windows(windows, room.layout, job.windows, top, top + n_rows, job.frame.X);
        memset(room.counts, 0, n_lists * sizeof *room.counts);
        for (int64_t output = begin; output < end; output++)
            for (int64_t r = 0, at = top * job.frame.n_out + output; r < n_rows;
                 r++, at += job.frame.n_out) {
                int64_t list = (output - begin) * job.frame.n_pieces + job.frame.which[at],
                        place = list * job.block_rows + room.counts[list]++;
                room.indices[place] = (int32_t)(windows[r] - room.layout);
                room.dbias[list] += room.factors[place] = job.dmaxima[at];
            }
        for (int64_t left = 0; left < depth; left += job.strip)
            for (int64_t list = 0; list < n_lists; list++)
                add_sparse_product(room.sums + list * stride + left,
                                   vectors_in(smaller(job.strip, depth - left)), room.layout + left,
                                   0, 1, room.indices + list * job.block_rows,
                                   room.factors + list * job.block_rows, room.counts[list]);
    }
    for (int64_t list = 0; list < n_lists; list++) {
        round_reals(job.frame.dW + (begin * job.frame.n_pieces + list) * depth,
                    room.sums + list * stride, depth);
        store(job.frame.db + begin * job.frame.n_pieces + list, splat((real)room.dbias[list]), 1);
    }
}

static lops_status weight_gradients(encoder_backward_job job, lops_env *env) {
    enum { BYTES_PER_TASK = 1 << 19 };
    const encoder_block_backward_frame *frame = &job.frame;
    int64_t depth = (2 * frame->window + 1) * frame->width, item = sizeof(real);
    job.strip = strip_width(depth);
    job.block_rows =
        smaller(most_block_rows(job.windows, 0), CACHED_STRIP_BYTES / (job.strip * item));
    int64_t output_bytes = dw_room_at(&job, 1, NULL).bytes - dw_room_at(&job, 0, NULL).bytes;
    int64_t n_tasks = round_up(divide_up(frame->n_out, larger(BYTES_PER_TASK / output_bytes, 4)),
                               env->n_threads),
            n_outputs = divide_up(frame->n_out, larger(n_tasks, 1));
    return PARALLEL(env, find_dw, &job, frame->n_out, n_outputs,
                    dw_room_at(&job, n_outputs, NULL).bytes);
}

KERNEL(encoder_block_backward) {
    encoder_backward_job job = {
        .frame = *frame,
        .norm = {.width = frame->n_out, .dgain = frame->dgain, .dshift = frame->dshift},
        .dmaxima = env->scratch(env, frame->n_rows * frame->n_out, sizeof(real)),
        .windows = WINDOWS_OF(*frame)};
    if (!job.dmaxima || !plan_norm_gradients(&job.norm, frame->n_rows, env))
        return LOPS_ERROR_MEMORY;
    TRY(PARALLEL(env, find_dmaxima, &job, frame->n_rows, job.norm.task_rows,
                 dmaxima_room_at(frame->n_out, NULL).bytes));
    TRY(finish_norm_gradients(&job.norm, env));
    TRY(input_gradient(job, env));
    return weight_gradients(job, env);
}
