/* One layer of spaCy's maxout window encoder: a convolution over neighbouring rows, maxout
 * (Goodfellow et al., 2013), layer normalization (Ba et al., 2016), dropout and a residual.
 *
 * As separate ops, these would write and read several times the size of the result. Here a block
 * of rows goes through every step while it is in cache, and only the result goes to memory. */
#include "kernels/cpu/encoder/finish.h"
#include "kernels/cpu/encoder/sparse_product.h"
#include "kernels/cpu/encoder/windows.h"

typedef struct {
    encoder_block_frame op;
    weights w;
    windowing windows;
    int64_t block_rows, row_size; /* the reals in a row of the product */
    lops_env *env;
} encoder_job;

typedef struct {
    product_block block;
    vec memory[]; /* the product, then the layout of the rows */
} encoder_room;

INLINE void begin_block(const encoder_job *f, int64_t begin, int64_t end, encoder_room *room) {
    product_block *block = &room->block;
    block->n_rows = end - begin;
    block->left = 0;
    block->right = block->out_stride = f->row_size;
    block->out = (real *)room->memory;
    lay_out_windows(block->rows, block->out + f->block_rows * f->row_size, f->windows, begin, end,
                    f->op.X);
}

/* From the product to the result. */
static void finish_block(encoder_block_frame f, int64_t begin, const product_block *block,
                         lops_env *env) {
    for (int64_t row = begin; row < begin + block->n_rows; row++) {
        vec *values = (vec *)(block->out + (row - begin) * block->out_stride);
        int64_t at = row * f.n_out;
        bool is_in_range =
            is_all_finite(take_maxima(values, f.n_out, f.n_pieces, f.which ? f.which + at : NULL));
        vec inverse_std = standardize(values, f.n_out, f.eps);
        is_in_range &= store_encoded(f.Y + at, values, f.gain, f.shift, f.mask ? f.mask + at : NULL,
                                     f.residual ? f.X + at : NULL, f.n_out);
        if (f.which) {
            round_reals(f.normalized + at, (const real *)values, f.n_out);
            f.inverse_std[row] = inverse_std[0];
        }
        if (!(is_in_range && IS_SAFE_INVERSE_STD(real, inverse_std[0], f.eps)) &&
            !env->is_cancelled(env)) {
            const int64_t *ends = f.offsets + last_sequence_by(f.offsets, f.n_sequences, row, 0);
            redo_encoder_row(f, row, ends[0], ends[1], row, is_in_range);
        }
    }
}

TASK(encode_block, encoder_job) {
    encoder_room *room = workspace;
    begin_block(&f, begin, end, room);
    multiply_block(&f.w, &room->block, NULL);
    finish_block(f.op, begin, &room->block, f.env);
}

typedef struct {
    weights w;
    const product_block *block;
} panels_job;

TASK(multiply_panels, panels_job) {
    product_block part = *f.block;
    part.left = begin;
    part.right = end;
    part.out += begin;
    multiply_block(&f.w, &part, workspace);
}

KERNEL(encoder_block) {
    encoder_job job = {.op = *f,
                       .w = {.W = f->W,
                             .bias = f->b,
                             .n_out = f->n_out,
                             .n_pieces = f->n_pieces,
                             .depth = (2 * f->window + 1) * f->width},
                       .windows = {.offsets = f->offsets,
                                   .n_sequences = f->n_sequences,
                                   .window = reach_of(f->window, f->width),
                                   .width = f->width}};
    job.env = env;
    job.row_size = round_up(f->n_out, LANES) * f->n_pieces;
    job.block_rows = shared_block_rows(f->n_rows, most_block_rows(job.windows, job.row_size), env);
    size_t room_bytes =
        sizeof(encoder_room) +
        (job.block_rows * job.row_size + layout_size(job.windows, job.block_rows)) * sizeof(real);
    if (f->n_rows > job.block_rows) {
        TRY(pack_weights(&job.w, env));
        return env->parallel(env, encode_block, &job, f->n_rows, job.block_rows, room_bytes);
    }
    /* One block, such as a sentence: the threads share out its columns instead. */
    encoder_room *room = env->scratch(env, 1, room_bytes);
    if (!room)
        return LOPS_ERROR_MEMORY;
    begin_block(&job, 0, f->n_rows, room);
    panels_job panels = {.w = job.w, .block = &room->block};
    TRY(env->parallel(env, multiply_panels, &panels, job.row_size,
                      PANEL_WIDTH * panels_per_task(&job.w, f->n_rows), panel_bytes(&job.w)));
    finish_block(*f, 0, &room->block, env);
    return LOPS_OK;
}

/* ---- Backward ----
 * First the gradient of the maxima, one value an output. Only the winning piece of each has a
 * gradient, so both products skip the others. */

typedef struct {
    encoder_block_backward_frame op;
    norm_gradients norm;
    real *dmaxima; /* [n_rows, n_out] */
    windowing windows;
    int64_t block_rows, strip, n_at_once; /* the columns and the outputs that are taken together */
} encoder_backward_job;

TASK(find_dmaxima, encoder_backward_job) {
    int64_t n_out = f.op.n_out;
    vec *standard = workspace, *d = standard + vectors_in(n_out),
        *sums = cleared_norm_sums(f.norm, begin);
    for (int64_t row = begin; row < end; row++) {
        FOR_LANES (column, n, n_out) {
            int64_t at = row * n_out + column;
            vec dy = stream_in(f.op.dY + at, n);
            d[column / LANES] = f.op.mask ? dy * stream_in(f.op.mask + at, n) : dy;
            standard[column / LANES] = stream_in(f.op.normalized + at, n);
        }
        real inverse_std = f.op.inverse_std[row];
        if (!standardize_backward(d, standard, splat(inverse_std), f.op.gain, n_out, sums))
            redo_standardize_backward((real *)d, f.op.dY + row * n_out,
                                      f.op.mask ? f.op.mask + row * n_out : NULL, f.op.gain,
                                      f.op.normalized + row * n_out, NULL, inverse_std, n_out);
        memcpy(f.dmaxima + row * n_out, d, n_out * sizeof(real));
    }
}

/* Adds what comes through one strip of W: these columns of this slot of the window, for the outputs
 * from `first`. */
static void add_to_dx(const encoder_backward_job *f, int64_t begin, int64_t end, int64_t slot,
                      int64_t left, int64_t first, real *sums, real *panel) {
    int64_t width = f->op.width, n_out = f->op.n_out, n_pieces = f->op.n_pieces,
            depth = (2 * f->op.window + 1) * width;
    int64_t n_columns = smaller(f->strip, width - left),
            count = smaller(f->n_at_once, n_out - first), shift = f->op.window - slot;
    for (int64_t i = 0; i < count * n_pieces; i++)
        FOR_LANES (column, n, n_columns)
            store_reals(
                panel + i * f->strip + column,
                load(f->op.W + (first * n_pieces + i) * depth + slot * width + left + column, n),
                LANES);
    FOR_SPANS (s, f->windows, begin, end)
        for (int64_t row = larger(s.begin, s.first - shift); row < smaller(s.end, s.limit - shift);
             row++) {
            int64_t at = (row + shift) * n_out + first;
            add_sparse_product(sums + (row - begin) * round_up(width, LANES) + left,
                               vectors_in(n_columns), panel, n_pieces * f->strip, f->strip,
                               f->op.which + at, f->dmaxima + at, count);
        }
}

TASK(find_dx, encoder_backward_job) {
    int64_t width = f.op.width, stride = round_up(width, LANES);
    real *sums = memset(workspace, 0, (end - begin) * stride * sizeof(real));
    for (int64_t left = 0; left < width; left += f.strip)
        for (int64_t slot = 0; slot <= 2 * f.op.window && f.op.n_out; slot++)
            for (int64_t first = 0; first < f.op.n_out; first += f.n_at_once)
                add_to_dx(&f, begin, end, slot, left, first, sums, sums + f.block_rows * stride);
    for (int64_t row = begin; row < end; row++)
        FOR_LANES (column, n, width) {
            vec dx = load_reals(sums + (row - begin) * stride + column, n);
            stream_out(f.op.dX + row * width + column,
                       f.op.residual ? dx + load(f.op.dY + row * width + column, n) : dx, n);
        }
}

static lops_status input_gradient(encoder_backward_job job, lops_env *env) {
    const encoder_block_backward_frame *f = &job.op;
    int64_t stride = round_up(f->width, LANES);
    job.strip = strip_width(f->width);
    job.n_at_once = even_part(
        f->n_out, larger(CACHED_STRIP_BYTES / (f->n_pieces * job.strip * (int64_t)sizeof(real)), 4),
        1);
    job.block_rows =
        shared_block_rows(f->n_rows, larger(smaller((1 << 18) / (stride + 1), 256), 1), env);
    return env->parallel(env, find_dx, &job, f->n_rows, job.block_rows,
                         (job.block_rows * stride + job.n_at_once * f->n_pieces * job.strip) *
                             sizeof(real));
}

/* A task owns the weights of some outputs and runs through all the rows, so no two tasks add to one
 * place. For each block it lists the rows in which each piece won. */
TASK(find_dw, encoder_backward_job) {
    int64_t depth = (2 * f.op.window + 1) * f.op.width, stride = round_up(depth, LANES),
            n_lists = (end - begin) * f.op.n_pieces;
    real *sums = workspace, *layout = sums + n_lists * stride;
    double *dbias = (double *)(layout + layout_size(f.windows, f.block_rows) + LANES);
    real *factors = (real *)(dbias + n_lists);
    int32_t *indices = (int32_t *)(factors + n_lists * f.block_rows),
            *counts = indices + n_lists * f.block_rows;
    const real *windows[BLOCK_ROWS];
    memset(sums, 0, (char *)factors - (char *)sums);

    for (int64_t top = 0; top < f.op.n_rows; top += f.block_rows) {
        int64_t n_rows = smaller(f.block_rows, f.op.n_rows - top);
        lay_out_windows(windows, layout, f.windows, top, top + n_rows, f.op.X);
        memset(counts, 0, n_lists * sizeof *counts);
        for (int64_t output = begin; output < end; output++)
            for (int64_t r = 0, at = top * f.op.n_out + output; r < n_rows; r++, at += f.op.n_out) {
                int64_t list = (output - begin) * f.op.n_pieces + f.op.which[at],
                        place = list * f.block_rows + counts[list]++;
                indices[place] = (int32_t)(windows[r] - layout);
                dbias[list] += factors[place] = f.dmaxima[at];
            }
        for (int64_t left = 0; left < depth; left += f.strip)
            for (int64_t list = 0; list < n_lists; list++)
                add_sparse_product(sums + list * stride + left,
                                   vectors_in(smaller(f.strip, depth - left)), layout + left, 0, 1,
                                   indices + list * f.block_rows, factors + list * f.block_rows,
                                   counts[list]);
    }
    for (int64_t list = 0; list < n_lists; list++) {
        round_reals(f.op.dW + (begin * f.op.n_pieces + list) * depth, sums + list * stride, depth);
        store(f.op.db + begin * f.op.n_pieces + list, splat((real)dbias[list]), 1);
    }
}

static lops_status weight_gradients(encoder_backward_job job, lops_env *env) {
    enum { BYTES_PER_TASK = 1 << 19 };
    const encoder_block_backward_frame *f = &job.op;
    int64_t depth = (2 * f->window + 1) * f->width, item = sizeof(real);
    job.strip = strip_width(depth);
    job.block_rows =
        smaller(most_block_rows(job.windows, 0), CACHED_STRIP_BYTES / (job.strip * item));
    int64_t output_bytes = f->n_pieces * (round_up(depth, LANES) * item +
                                          (job.block_rows + 2) * (item + (int64_t)sizeof(int32_t)));
    int64_t n_tasks = round_up(divide_up(f->n_out, larger(BYTES_PER_TASK / output_bytes, 4)),
                               env->n_threads),
            n_outputs = divide_up(f->n_out, larger(n_tasks, 1));
    return env->parallel(env, find_dw, &job, f->n_out, n_outputs,
                         n_outputs * output_bytes +
                             (layout_size(job.windows, job.block_rows) + LANES) * item);
}

KERNEL(encoder_block_backward) {
    encoder_backward_job job = {.op = *f,
                                .norm = {.width = f->n_out, .dgain = f->dgain, .dshift = f->dshift},
                                .dmaxima = env->scratch(env, f->n_rows * f->n_out, sizeof(real)),
                                .windows = {.offsets = f->offsets,
                                            .n_sequences = f->n_sequences,
                                            .window = reach_of(f->window, f->width),
                                            .width = f->width}};
    if (!job.dmaxima || !plan_norm_gradients(&job.norm, f->n_rows, env))
        return LOPS_ERROR_MEMORY;
    TRY(env->parallel(env, find_dmaxima, &job, f->n_rows, job.norm.task_rows,
                      2 * vectors_in(f->n_out) * sizeof(vec)));
    TRY(finish_norm_gradients(&job.norm, env));
    TRY(input_gradient(job, env));
    return weight_gradients(job, env);
}
