/* The encoder block. A block of rows goes through every step while it is in cache, and only the
 * result is written to memory. */
#include "kernels/cpu/leader.h"
#include "kernels/cpu/normalize.h"
#include "kernels/cpu/windows.h"

typedef struct {
    encoder_frame op;
    weights w;
    windowing windows;
    int64_t block_rows, row_size; /* the reals in a row of the product */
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
                    row_of_tensor, f->op.X);
}

/* From the product to the result. The maxima take the place of the pieces. */
static void finish_block(encoder_frame f, int64_t begin, const product_block *block) {
    for (int64_t row = begin; row < begin + block->n_rows; row++) {
        vec *values = (vec *)(block->out + (row - begin) * block->out_stride);
        int64_t at = row * f.n_out;
        FOR_LANES (column, n, f.n_out) {
            const vec *pieces = values + column / LANES * f.n_pieces;
            leader best = {pieces[0]};
            for (int64_t piece = 1; piece < f.n_pieces; piece++)
                best = challenge(best, pieces[piece], splat_int(piece));
            values[column / LANES] = best.value;
            if (f.which)
                store_int32s(f.which + at + column, best.position, n);
        }
        vec inverse_std = standardize(values, f.n_out, f.eps);
        FOR_LANES (column, n, f.n_out) {
            vec y = scale_and_shift(values[column / LANES], f.gain + column, f.shift + column, n);
            if (f.mask)
                y *= stream_in(f.mask + at + column, n);
            stream_out(f.Y + at + column, f.residual ? y + load(f.X + at + column, n) : y, n);
        }
        if (f.which) {
            round_reals(f.normalized + at, (const real *)values, f.n_out);
            store(f.inverse_std + row, inverse_std, 1);
        }
    }
}

TASK(encode_block, encoder_job) {
    encoder_room *room = workspace;
    begin_block(&f, begin, end, room);
    multiply_block(&f.w, &room->block, NULL);
    finish_block(f.op, begin, &room->block);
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

KERNEL(encoder_block, encoder_frame) {
    encoder_job job = {*f,
                       {f->W, f->b, f->n_out, f->n_pieces, (2 * f->window + 1) * f->width},
                       {f->offsets, f->n_sequences, f->window, f->width}};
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
    TRY(env->parallel(env, multiply_panels, &(panels_job){job.w, &room->block}, job.row_size,
                      PANEL_WIDTH * panels_per_task(&job.w, f->n_rows), panel_bytes(&job.w)));
    finish_block(*f, 0, &room->block);
    return LOPS_OK;
}

/* ---- Backward ----
 * First the gradient of the maxima, one value an output. The gradient of the pieces, mostly zeros,
 * is spread from that a block at a time, once for dX and once for dW. */

typedef struct {
    encoder_backward_frame op;
    norm_gradients norm;
    real *dmaxima; /* [n_rows, n_out] */
    weights mirrored;
    windowing windows;
    int64_t block_rows;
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
        standardize_backward(d, standard, splat(load(f.op.inverse_std + row, 1)[0]), f.op.gain,
                             n_out, sums);
        memcpy(f.dmaxima + row * n_out, d, n_out * sizeof(real));
    }
}

/* The gradient of piece p of n outputs goes to to + p*stride. */
INLINE void spread_to_pieces(const encoder_backward_job *f, int64_t row, int64_t output, int64_t n,
                             real *to, int64_t stride, int64_t n_stored) {
    vec d = load_reals(f->dmaxima + row * f->op.n_out + output, n);
    ivec which = load_int32s(f->op.which + row * f->op.n_out + output, n);
    for (int64_t piece = 0; piece < f->op.n_pieces; piece++)
        store_reals(to + piece * stride, zero_unless(which == splat_int(piece), d), n_stored);
}

INLINE void row_of_dpieces(const void *job, int64_t row, int64_t width, real *to) {
    const encoder_backward_job *f = job;
    FOR_LANES (output, n, f->op.n_out)
        spread_to_pieces(f, row, output, n, to + output, f->op.n_out, n);
}

/* dX is a windowed product too: of the pieces' gradients with W mirrored, [width, slot, piece,
 * output]. */
TASK(mirror_weights, encoder_backward_job) {
    int64_t n_slots = 2 * f.op.window + 1, output_stride = f.op.n_pieces * n_slots * f.op.width;
    elem *to = (elem *)f.mirrored.W + begin * f.mirrored.depth;
    for (int64_t input = begin; input < end; input++)
        for (int64_t slot = n_slots - 1; slot >= 0; slot--)
            for (int64_t piece = 0; piece < f.op.n_pieces; piece++)
                for (int64_t output = 0; output < f.op.n_out; output++)
                    *to++ = f.op.W[output * output_stride + (piece * n_slots + slot) * f.op.width +
                                   input];
}

TASK(find_dx, encoder_backward_job) {
    int64_t width = f.op.width, stride = round_up(width, LANES);
    product_block block = {
        .n_rows = end - begin, .right = width, .out = workspace, .out_stride = stride};
    lay_out_windows(block.rows, block.out + f.block_rows * stride, f.windows, begin, end,
                    row_of_dpieces, &f);
    multiply_block(&f.mirrored, &block, NULL);
    for (int64_t row = begin; row < end; row++)
        FOR_LANES (column, n, width) {
            vec dx = load_reals(block.out + (row - begin) * stride + column, n);
            stream_out(f.op.dX + row * width + column,
                       f.op.residual ? dx + load(f.op.dY + row * width + column, n) : dx, n);
        }
}

static lops_status input_gradient(encoder_backward_job job, lops_env *env) {
    const encoder_backward_frame *f = &job.op;
    int64_t n_all_pieces = f->n_out * f->n_pieces, depth = (2 * f->window + 1) * n_all_pieces,
            stride = round_up(f->width, LANES);
    job.mirrored =
        (weights){env->scratch(env, f->width * depth, sizeof(elem)), NULL, f->width, 1, depth};
    if (!job.mirrored.W)
        return LOPS_ERROR_MEMORY;
    TRY(env->parallel(env, mirror_weights, &job, f->width, round_up(rows_per_task(depth), LANES),
                      0));
    TRY(pack_weights(&job.mirrored, env));
    job.windows = (windowing){f->offsets, f->n_sequences, f->window, n_all_pieces};
    job.block_rows = shared_block_rows(f->n_rows, most_block_rows(job.windows, stride), env);
    return env->parallel(env, find_dx, &job, f->n_rows, job.block_rows,
                         (job.block_rows * stride + layout_size(job.windows, job.block_rows)) *
                             sizeof(real));
}

/* A task owns the weights of LANES outputs and runs through all the rows, so no two tasks add to
 * one place. */
TASK(find_dw, encoder_backward_job) {
    int64_t depth = (2 * f.op.window + 1) * f.op.width, n_pieces = f.op.n_pieces,
            n_sums = (end - begin) * n_pieces;
    real *panel = workspace, *dpieces = panel + f.block_rows * PANEL_WIDTH;
    real *layout = dpieces + f.block_rows * n_pieces * LANES,
         *dbias = layout + layout_size(f.windows, f.block_rows);
    real *sums = dbias + n_pieces * LANES;
    const real *windows[BLOCK_ROWS], *columns[BLOCK_ROWS];
    memset(dbias, 0, (n_pieces * LANES + n_sums * depth) * sizeof(real));

    for (int64_t top = 0; top < f.op.n_rows; top += f.block_rows) {
        int64_t n_rows = smaller(f.block_rows, f.op.n_rows - top);
        lay_out_windows(windows, layout, f.windows, top, top + n_rows, row_of_tensor, f.op.X);
        for (int64_t r = 0; r < n_rows; r++)
            spread_to_pieces(&f, top + r, begin, end - begin, dpieces + r * n_pieces * LANES, LANES,
                             LANES);
        for (int64_t piece = 0; piece < n_pieces; piece++) {
            vec sum = splat(0);
            for (int64_t r = 0; r < n_rows; r++)
                sum += ((const vec *)dpieces)[r * n_pieces + piece];
            ((vec *)dbias)[piece] += sum;
        }
        for (int64_t first = 0; first < n_sums; first += BLOCK_ROWS) {
            int64_t count = smaller(n_sums - first, BLOCK_ROWS);
            for (int64_t i = 0; i < count; i++)
                columns[i] = dpieces + (first + i) % n_pieces * LANES + (first + i) / n_pieces;
            for (int64_t left = 0; left < depth; left += PANEL_WIDTH) {
                int64_t n_columns = smaller(depth - left, PANEL_WIDTH);
                for (int64_t r = 0; r < n_rows; r++)
                    FOR_LANES (column, n, n_columns)
                        store_reals(panel + r * PANEL_WIDTH + column,
                                    load_reals(windows[r] + left + column, n), LANES);
                real *out = sums + first * depth + left;
                multiply_panel((panel_product){.rows = columns,
                                               .n_rows = count,
                                               .row_step = n_pieces * LANES,
                                               .panel = panel,
                                               .n_columns = n_columns,
                                               .depth = n_rows,
                                               .addend = out,
                                               .addend_stride = depth,
                                               .out = out,
                                               .out_stride = depth});
            }
        }
    }
    round_reals(f.op.dW + begin * n_pieces * depth, sums, n_sums * depth);
    for (int64_t i = 0; i < n_sums; i++)
        store(f.op.db + begin * n_pieces + i, splat(dbias[i % n_pieces * LANES + i / n_pieces]), 1);
}

static lops_status weight_gradients(encoder_backward_job job, lops_env *env) {
    const encoder_backward_frame *f = &job.op;
    int64_t strip = f->n_pieces * LANES,
            n_sums = smaller(f->n_out, LANES) * f->n_pieces * (2 * f->window + 1) * f->width;
    job.windows = (windowing){f->offsets, f->n_sequences, f->window, f->width};
    job.block_rows = most_block_rows(job.windows, PANEL_WIDTH + strip);
    int64_t room = job.block_rows * (PANEL_WIDTH + strip) +
                   layout_size(job.windows, job.block_rows) + strip + n_sums;
    return env->parallel(env, find_dw, &job, f->n_out, LANES, room * sizeof(real));
}

KERNEL(encoder_block_backward, encoder_backward_frame) {
    encoder_backward_job job = {*f,
                                {f->n_out, .dgain = f->dgain, .dshift = f->dshift},
                                env->scratch(env, f->n_rows * f->n_out, sizeof(real))};
    if (!job.dmaxima || !plan_norm_gradients(&job.norm, f->n_rows, env))
        return LOPS_ERROR_MEMORY;
    TRY(env->parallel(env, find_dmaxima, &job, f->n_rows, job.norm.task_rows,
                      2 * vectors_in(f->n_out) * sizeof(vec)));
    TRY(finish_norm_gradients(&job.norm, env));
    TRY(input_gradient(job, env));
    return weight_gradients(job, env);
}
