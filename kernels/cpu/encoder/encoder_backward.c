/* The gradients of encoder_block. First comes that of the maxima, one value an output. Only the
 * winning piece of each has a gradient, so both products skip the others. */
#include "kernels/cpu/encoder/dense_backward.h"
#include "kernels/cpu/encoder/sparse_product.h"
#include "kernels/cpu/encoder/windows.h"
#include "kernels/cpu/layer_norm/normalize.h"

typedef struct {
    encoder_block_backward_frame frame;
    norm_gradients norm;
    real *dmaxima; /* [n_rows, n_out] */
    windowing windows;
    int64_t block_rows, strip, n_at_once; /* the columns and the outputs that are taken together */
} encoder_backward_job;

/* ---- The maxima's gradient ---- */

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

/* ---- The input's gradient: a strip of W stays in cache while the rows pass ---- */

typedef struct {
    real *sums;  /* [block_rows, strip] */
    real *panel; /* [n_at_once, n_pieces, strip] */
    int64_t bytes;
} dx_room;

INLINE dx_room dx_room_at(const encoder_backward_job *job, void *memory) {
    room_plan plan = {.start = memory};
    dx_room room;
    room.sums = take_room(&plan, job->block_rows * job->strip, sizeof(real));
    room.panel = take_room(&plan, job->n_at_once * job->frame.n_pieces * job->strip, sizeof(real));
    room.bytes = plan.bytes;
    return room;
}

/* Adds what comes through one strip of W: these columns of this slot of the window, for the outputs
 * from `first`. */
static void add_to_dx(const encoder_backward_job *job, int64_t begin, int64_t end, int64_t slot,
                      int64_t left, int64_t first, dx_room room) {
    int64_t width = job->frame.width, n_out = job->frame.n_out, n_pieces = job->frame.n_pieces,
            depth = (2 * job->frame.window + 1) * width, strip = job->strip;
    int64_t n_columns = smaller(strip, width - left),
            count = smaller(job->n_at_once, n_out - first), shift = job->frame.window - slot;
    const elem *corner = job->frame.W + first * n_pieces * depth + slot * width + left;
    for (int64_t i = 0; i < count * n_pieces; i++)
        FOR_LANES (column, n, n_columns)
            store_reals(room.panel + i * strip + column, load(corner + i * depth + column, n),
                        LANES);
    FOR_SPANS (s, job->windows, begin, end) {
        int64_t top = larger(s.begin, s.first - shift), bottom = smaller(s.end, s.limit - shift);
        if (top < bottom)
            add_sparse_product(
                &(sparse_product){.n_lists = bottom - top,
                                  .count = count,
                                  .indices = job->frame.which + (top + shift) * n_out + first,
                                  .factors = job->dmaxima + (top + shift) * n_out + first,
                                  .list_stride = n_out,
                                  .strips = room.panel,
                                  .step = n_pieces * strip,
                                  .stride = strip,
                                  .n_vectors = vectors_in(n_columns),
                                  .out = room.sums + (top - begin) * strip,
                                  .out_stride = strip});
    }
}

TASK(find_dx, encoder_backward_job) {
    assert(end - begin <= job.block_rows);
    int64_t width = job.frame.width;
    dx_room room = dx_room_at(&job, workspace);
    for (int64_t left = 0; left < width; left += job.strip) {
        memset(room.sums, 0, (end - begin) * job.strip * sizeof(real));
        for (int64_t first = 0; first < job.frame.n_out; first += job.n_at_once)
            for (int64_t slot = 0; slot <= 2 * job.frame.window; slot++)
                add_to_dx(&job, begin, end, slot, left, first, room);
        for (int64_t row = begin; row < end; row++)
            FOR_LANES (column, n, smaller(job.strip, width - left)) {
                int64_t at = row * width + left + column;
                vec dx = load_reals(room.sums + (row - begin) * job.strip + column, n);
                store(job.frame.dX + at, job.frame.residual ? dx + load(job.frame.dY + at, n) : dx,
                      n);
            }
    }
}

static lops_status input_gradient(encoder_backward_job job, lops_env *env) {
    /* Twelve wide vectors would leave the cache room for too few outputs. */
    enum { MOST_ROWS = 288, STRIP_VECTORS = sizeof(vec) == 64 ? 8 : MOST_SPARSE_VECTORS };
    const encoder_block_backward_frame *frame = &job.frame;
    job.strip = even_part(frame->width, STRIP_VECTORS * LANES, LANES);
    job.n_at_once = even_part(
        frame->n_out,
        larger(CACHED_STRIP_BYTES / (frame->n_pieces * job.strip * (int64_t)sizeof(real)), 4), 1);
    job.block_rows = shared_block_rows(frame->n_rows, MOST_ROWS, env);
    return PARALLEL(env, find_dx, &job, frame->n_rows, job.block_rows,
                    dx_room_at(&job, NULL).bytes);
}

/* ---- The weights' gradient: a strip of X stays in cache while the outputs pass ----
 * The strip is so narrow that a whole window of it fits in the registers. Windows overlap, so the
 * cache then holds more rows, and each sum runs longer. */

enum { MOST_DW_ROWS = 192 };

INLINE int64_t window_reals(const encoder_backward_job *job) {
    return (2 * job->windows.window + 1) * job->strip;
}

/* Each piece of each output has a list: the rows of a block in which it won. */
typedef struct {
    real *sums;       /* [strips, lists, window_reals] */
    double *dbias;    /* [n_pieces, outputs in whole vectors] */
    real *layout;     /* of one strip */
    real *factors;    /* [lists, list_stride]: each row's gradient */
    int32_t *indices; /* [lists, list_stride]: where its window starts in the layout */
    int32_t *counts;  /* [lists] */
    int64_t n_lists, list_stride;
    int64_t cleared_bytes, bytes; /* the first is up to the layout's end */
} dw_room;

INLINE dw_room dw_room_at(const encoder_backward_job *job, int64_t n_outputs, void *memory) {
    room_plan plan = {.start = memory};
    /* The lists grow side by side, so they must not share the cache's sets. */
    dw_room room = {.n_lists = n_outputs * job->frame.n_pieces,
                    .list_stride = round_up(job->block_rows, 16) | 16};
    room.sums = take_room(&plan, divide_up(job->frame.width, job->strip) * room.n_lists,
                          window_reals(job) * (int64_t)sizeof(real));
    room.dbias = take_room(&plan, job->frame.n_pieces * round_up(n_outputs, LANES), sizeof(double));
    room.layout =
        take_room(&plan, layout_rows(job->windows, job->block_rows) * job->strip, sizeof(real));
    room.cleared_bytes = plan.bytes;
    room.factors = take_room(&plan, room.n_lists * room.list_stride, sizeof(real));
    room.indices = take_room(&plan, room.n_lists * room.list_stride, sizeof(int32_t));
    room.counts = take_room(&plan, room.n_lists, sizeof(int32_t));
    room.bytes = plan.bytes;
    return room;
}

/* Some rows of some outputs. */
typedef struct {
    const int32_t *which;
    const real *dmaxima;
    int64_t n_rows, n_outputs, stride, n_pieces;
} winners;

INLINE void list_winners(winners w, const real *const *windows, dw_room room) {
    memset(room.counts, 0, room.n_lists * sizeof *room.counts);
    for (int64_t r = 0; r < w.n_rows; r++) {
        int32_t start = (int32_t)(windows[r] - room.layout);
        for (int64_t output = 0; output < w.n_outputs; output++) {
            int64_t list = output * w.n_pieces + w.which[r * w.stride + output],
                    place = list * room.list_stride + room.counts[list]++;
            room.indices[place] = start;
            room.factors[place] = w.dmaxima[r * w.stride + output];
        }
    }
}

INLINE void add_to_dbias(winners w, double *dbias) {
    for (int64_t piece = 0; piece < w.n_pieces; piece++)
        FOR_LANES (output, n, w.n_outputs) {
            vec sum = splat(0);
            for (int64_t at = output; at < w.n_rows * w.stride; at += w.stride)
                sum += zero_unless(load_int32s(w.which + at, n) == splat_int(piece),
                                   load_reals(w.dmaxima + at, n));
            add_to_totals(dbias, &sum, LANES);
            dbias += LANES;
        }
}

INLINE void store_dw(const encoder_backward_job *job, int64_t begin, int64_t end, dw_room room) {
    int64_t width = job->frame.width, n_slots = 2 * job->windows.window + 1,
            n_pieces = job->frame.n_pieces, first = begin * n_pieces;
    for (int64_t list = 0; list < room.n_lists; list++) {
        for (int64_t slot = 0; slot < n_slots; slot++)
            for (int64_t left = 0, i = list; left < width; left += job->strip, i += room.n_lists)
                round_reals(job->frame.dW + ((first + list) * n_slots + slot) * width + left,
                            room.sums + (i * n_slots + slot) * job->strip,
                            smaller(job->strip, width - left));
        double db = room.dbias[list % n_pieces * round_up(end - begin, LANES) + list / n_pieces];
        store(job->frame.db + first + list, splat((real)db), 1);
    }
}

/* A task owns the weights of some outputs and runs through all the rows, so no two tasks add to one
 * place. */
TASK(find_dw, encoder_backward_job) {
    assert(job.block_rows <= MOST_DW_ROWS);
    dw_room room = dw_room_at(&job, end - begin, workspace);
    int64_t n_out = job.frame.n_out, length = window_reals(&job);
    const real *windows[MOST_DW_ROWS];
    memset(workspace, 0, room.cleared_bytes);

    for (int64_t top = 0; top < job.frame.n_rows; top += job.block_rows) {
        winners w = {.which = job.frame.which + top * n_out + begin,
                     .dmaxima = job.dmaxima + top * n_out + begin,
                     .n_rows = smaller(job.block_rows, job.frame.n_rows - top),
                     .n_outputs = end - begin,
                     .stride = n_out,
                     .n_pieces = job.frame.n_pieces};
        real *sums = room.sums;
        for (int64_t left = 0; left < job.frame.width; left += job.strip) {
            column_range strip = {.left = left,
                                  .count = smaller(job.strip, job.frame.width - left),
                                  .stride = job.strip};
            lay_out_windows(windows, room.layout, job.windows, strip, top, top + w.n_rows,
                            job.frame.X);
            if (left == 0)
                list_winners(w, windows, room);
            for (int64_t at = 0; at < length; at += MOST_SPARSE_VECTORS * LANES)
                add_sparse_product(&(sparse_product){
                    .n_lists = room.n_lists,
                    .counts = room.counts,
                    .indices = room.indices,
                    .factors = room.factors,
                    .list_stride = room.list_stride,
                    .strips = room.layout + at,
                    .n_vectors = smaller((length - at) / LANES, MOST_SPARSE_VECTORS),
                    .out = sums + at,
                    .out_stride = length});
            sums += room.n_lists * length;
        }
        add_to_dbias(w, room.dbias);
    }
    store_dw(&job, begin, end, room);
}

static lops_status weight_gradients(encoder_backward_job job, lops_env *env) {
    enum { BYTES_PER_TASK = 1 << 19 };
    const encoder_block_backward_frame *frame = &job.frame;
    job.strip = even_part(
        frame->width, larger(MOST_SPARSE_VECTORS / (2 * job.windows.window + 1), 1) * LANES, LANES);
    job.block_rows = even_part(
        frame->n_rows,
        smaller(CACHED_STRIP_BYTES / (job.strip * (int64_t)sizeof(real)), MOST_DW_ROWS), 1);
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
    if (suits_dense_backward(frame))
        return find_dense_gradients(frame, job.dmaxima, env);
    TRY(input_gradient(job, env));
    return weight_gradients(job, env);
}
