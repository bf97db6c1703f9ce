/* The encoder block for a window of three rows, in half the multiplications.
 *
 * Such a window is a convolution, so Winograd's minimal filtering F(4, 3) applies (Lavin and Gray,
 * "Fast Algorithms for Convolutional Neural Networks", 2016). Four output rows, a tile, depend on
 * six input rows. Those and the three slots of the weights are each combined into six terms, the
 * terms are multiplied pairwise, and the six products are combined into the four outputs. That is
 * six matrix products where the plain method has twelve.
 *
 * The combinations evaluate and interpolate polynomials at the points 0, ±P, ±Q and ∞. With the
 * usual P = 1 and Q = 2, the rounding error is twice the plain method's. With these it is 1.4
 * times. Tiles start with each sequence, so a sequence has the same bits in any batch.
 *
 * On the matrix units the transforms, and splitting twice as many weights, would take back what the
 * method saves. There a tile's six rows stay as they are, and its four windows meet W itself. */
#include "kernels/cpu/encoder/winograd.h"

#include "kernels/cpu/encoder/finish.h"
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/ragged.h"

enum { TILE_OUTPUTS = 4, N_TERMS = 6, MOST_TILES = 24 };
/* Weights' terms that are used only once are made this many rows at a time, so that they never
 * leave the first-level cache. */
enum { SLICE_DEPTH = 32 };
static_assert(MOST_TILES *TILE_OUTPUTS <= BLOCK_ROWS, "a block of tiles is a block of rows");
static const real P = 0.625f, Q = 1.5f;

typedef struct {
    encoder_block_frame frame;
    int64_t padding;
    weights w;
    finishing finish;
    winograd_memory memory;
    const int64_t *offsets; /* the memory's, under the name that FOR_SPANS wants */
    int64_t n_sequences;
    int64_t margin;           /* the rows past either end of a sequence that its tiles cover */
    int64_t stride, row_size; /* the reals in a term of the input, and in a row of the product */
    lops_env *env;
} winograd_job;

/* A block of tiles on its way to the result. */
typedef struct {
    int64_t n_tiles;
    const real *terms[N_TERMS][MOST_TILES];
    product_block windows; /* on the matrix units, in place of the terms */
    real *pieces;          /* TILE_OUTPUTS rows for each tile */
} tile_block;

typedef struct {
    tile_block *block;
    vec *terms;
    real *pieces, *multiplying;
    int64_t bytes;
} tile_room;

INLINE int64_t splitting_room(const winograd_job *job, int64_t n_tiles) {
    return job->w.n_parts ? (int64_t)multiplying_bytes(&job->w, TILE_OUTPUTS * n_tiles) : 0;
}

INLINE tile_room tile_room_at(const winograd_job *job, int64_t n_tiles, void *memory) {
    room_plan plan = {.start = memory};
    tile_room room;
    room.block = take_room(&plan, 1, sizeof(tile_block));
    room.terms = take_room(&plan, N_TERMS * n_tiles * job->stride, sizeof(real));
    room.pieces = take_room(&plan, TILE_OUTPUTS * n_tiles * job->row_size, sizeof(real));
    room.multiplying = take_room(&plan, 1, splitting_room(job, n_tiles));
    room.bytes = plan.bytes;
    return room;
}

/* ---- The three transforms. The weights' is the largest, so the rows' has all the factors. ---- */

INLINE int64_t vectors_at(const winograd_job *job, int64_t column) {
    return smaller((job->row_size - column) / LANES, TILE_VECTORS);
}

/* The outer slots are terms themselves. `step` is from one term to the next. */
INLINE void transform_square(vec *u, int64_t step, const row_starts *starts, int64_t width,
                             int64_t k, int64_t n) {
    vec middle[LANES];
    pack_square((real *)u, starts, k, n);
    pack_square((real *)(u + 5 * step), starts, 2 * width + k, n);
    __asm__("" ::: "memory"); /* or the compiler would keep those two, in a second copy */
    load_square(middle, starts, width + k, n);
    UNROLL
    for (int r = 0; r < LANES; r++, u += TILE_VECTORS) {
        vec even_p = mul_add(u[5 * step], splat(P * P), u[0]),
            even_q = mul_add(u[5 * step], splat(Q * Q), u[0]);
        u[step] = mul_add(middle[r], splat(P), even_p);
        u[2 * step] = mul_add(middle[r], splat(-P), even_p);
        u[3 * step] = mul_add(middle[r], splat(Q), even_q);
        u[4 * step] = mul_add(middle[r], splat(-Q), even_q);
    }
}

/* The rows [from, limit) of one panel's terms, which are `depth` rows apart. */
INLINE void transform_weights(const winograd_job *job, int64_t column, int64_t from, int64_t limit,
                              real *terms, int64_t depth, const bool prefetches) {
    int64_t width = job->frame.width, step = depth * TILE_VECTORS;
    for (int64_t v = 0; v < vectors_at(job, column); v++) {
        row_starts starts = starts_behind(&job->w, column + v * LANES);
        vec *u = (vec *)terms + v;
        int64_t k = from;
        for (; k + LANES <= limit; k += LANES, u += LANES * TILE_VECTORS) {
            for (int half = 0; prefetches && half < 2; half++) /* the next panel's three slots */
                prefetch_square(&starts, 3 * (PANEL_WIDTH * width + k + half * LANES / 2));
            transform_square(u, step, &starts, width, k, LANES);
        }
        if (k < limit)
            transform_square(u, step, &starts, width, k, limit - k);
    }
}

/* The rows from `top` on, with zeros outside the sequence's rows [first, limit). */
INLINE void transform_rows(const winograd_job *job, int64_t top, int64_t first, int64_t limit,
                           vec *t, int64_t step) {
    const real for_p = 1 / (2 * P * P * (P * P - Q * Q)), for_q = 1 / (2 * Q * Q * (Q * Q - P * P));
    FOR_LANES (column, n, job->frame.width) {
        vec d[N_TERMS];
        UNROLL
        for (int i = 0; i < N_TERMS; i++)
            d[i] = top + i >= first && top + i < limit
                       ? stream_in(job->frame.X + (top + i) * job->frame.width + column, n)
                       : splat(0);
        vec product = splat(P * P * Q * Q), sum = splat(-(P * P + Q * Q));
        vec even_p = mul_add(d[2], splat(-Q * Q), d[4]), odd_p = mul_add(d[1], splat(-Q * Q), d[3]);
        vec even_q = mul_add(d[2], splat(-P * P), d[4]), odd_q = mul_add(d[1], splat(-P * P), d[3]);
        t[0] = mul_add(mul_add(d[2], sum, d[4]), 1 / product, d[0]);
        t[step] = mul_add(odd_p, splat(P), even_p) * for_p;
        t[2 * step] = mul_add(odd_p, splat(-P), even_p) * for_p;
        t[3 * step] = mul_add(odd_q, splat(Q), even_q) * for_q;
        t[4 * step] = mul_add(odd_q, splat(-Q), even_q) * for_q;
        t[5 * step] = mul_add(d[1], product, mul_add(d[3], sum, d[5]));
        t++;
    }
}

typedef vec tile_products[N_TERMS][MOST_TILES][TILE_VECTORS];

/* The first block of the depth adds to the bias, and later ones to the pieces so far. */
INLINE void transform_products(const winograd_job *job, const tile_block *block, int64_t column,
                               tile_products m, const bool is_first) {
    int64_t step = job->row_size / LANES;
    for (int64_t v = 0; v < vectors_at(job, column); v++) {
        vec bias = job->memory.bias[column / LANES + v], *y = (vec *)(block->pieces + column) + v;
        for (int64_t i = 0; i < block->n_tiles; i++, y += TILE_OUTPUTS * step) {
            vec even_p = m[1][i][v] + m[2][i][v], odd_p = m[1][i][v] - m[2][i][v];
            vec even_q = m[3][i][v] + m[4][i][v], odd_q = m[3][i][v] - m[4][i][v];
            vec base[TILE_OUTPUTS];
            UNROLL
            for (int r = 0; r < TILE_OUTPUTS; r++)
                base[r] = is_first ? bias : y[r * step];
            y[0] = (m[0][i][v] + base[0]) + (even_p + even_q);
            y[step] = mul_add(odd_p, splat(P), mul_add(odd_q, splat(Q), base[1]));
            y[2 * step] = mul_add(even_p, splat(P * P), mul_add(even_q, splat(Q * Q), base[2]));
            y[3 * step] = mul_add(odd_p, splat(P * P * P),
                                  mul_add(odd_q, splat(Q * Q * Q), m[5][i][v] + base[3]));
        }
    }
}

/* ---- A block of tiles ---- */

/* The input row under the middle of a tile's first window. */
INLINE int64_t first_row_of(const winograd_job *job, span s, int64_t tile) {
    return job->frame.offsets[s.sequence] - job->margin + (tile - s.first) * TILE_OUTPUTS;
}

INLINE void lay_out_tile(const winograd_job *job, int64_t top, int64_t first, int64_t limit,
                         real *rows, const real **windows) {
    int64_t width = job->frame.width;
    for (int64_t i = 0; i < N_TERMS; i++)
        if (top + i >= first && top + i < limit)
            copy_elems(rows + i * width, job->frame.X + (top + i) * width, width);
        else
            zero_elems(rows + i * width, width);
    for (int64_t i = 0; i < TILE_OUTPUTS; i++)
        windows[i] = rows + i * width;
}

static tile_block *begin_tiles(const winograd_job *given, int64_t begin, int64_t end,
                               void *memory) {
    assert(end - begin <= MOST_TILES);
    const winograd_job job = *given;
    tile_room room = tile_room_at(&job, end - begin, memory);
    tile_block *block = room.block;
    int64_t step = (end - begin) * job.stride / LANES;
    block->n_tiles = end - begin;
    block->pieces = room.pieces;
    FOR_SPANS (s, job, begin, end)
        for (int64_t tile = s.begin; tile < s.end; tile++) {
            int64_t top = first_row_of(&job, s, tile) - 1, first = job.frame.offsets[s.sequence],
                    limit = job.frame.offsets[s.sequence + 1];
            if (job.w.n_parts) {
                lay_out_tile(&job, top, first, limit,
                             (real *)room.terms + (tile - begin) * N_TERMS * job.stride,
                             block->windows.rows + (tile - begin) * TILE_OUTPUTS);
                continue;
            }
            vec *terms = room.terms + (tile - begin) * job.stride / LANES;
            transform_rows(&job, top, first, limit, terms, step);
            for (int j = 0; j < N_TERMS; j++)
                block->terms[j][tile - begin] = (const real *)(terms + j * step);
        }
    return block;
}

/* One term's product with the weights' terms at `panel`, from their row `from` on. */
INLINE panel_product product_of_term(const winograd_job *job, const tile_block *block, int j,
                                     int64_t column, int64_t from, int64_t limit, const real *panel,
                                     tile_products m) {
    static const real zeros[PANEL_WIDTH];
    return (panel_product){.rows = block->terms[j],
                           .n_rows = block->n_tiles,
                           .offset = from,
                           .row_step = 1,
                           .panel = panel,
                           .n_columns = vectors_at(job, column) * LANES,
                           .depth = limit - from,
                           .addend = zeros,
                           .out = (real *)m[j],
                           .out_stride = PANEL_WIDTH,
                           .continues = true};
}

INLINE real *terms_of_panel(const winograd_job *job, int64_t column) {
    return job->memory.terms + column * N_TERMS * job->stride;
}

static void multiply_kept_terms(const winograd_job *job, const tile_block *block, int64_t column,
                                int64_t from, int64_t limit, tile_products m) {
    const real *panel = terms_of_panel(job, column) + from * PANEL_WIDTH;
    for (int j = 0; j < N_TERMS; j++, panel += job->stride * PANEL_WIDTH)
        multiply_panel(product_of_term(job, block, j, column, from, limit, panel, m));
}

/* The chains run on through the slices, so they have the bits that kept terms give. The next
 * panel's weights come from memory meanwhile. */
static void multiply_slices(const winograd_job *job, const tile_block *block, int64_t column,
                            int64_t from, int64_t limit, tile_products m, real *slice) {
    enum { STEP = sizeof(real[3][PANEL_WIDTH]) / N_TERMS };
    uintptr_t next_panel =
        (uintptr_t)job->w.W + (column + PANEL_WIDTH) * job->w.depth * sizeof(real);
    for (int64_t k = from; k == from || k < limit; k += SLICE_DEPTH) {
        int64_t end = smaller(k + SLICE_DEPTH, limit);
        transform_weights(job, column, k, end, slice, SLICE_DEPTH, false);
        for (int j = 0; j < N_TERMS; j++) {
            panel_product p = product_of_term(job, block, j, column, k, end,
                                              slice + j * SLICE_DEPTH * PANEL_WIDTH, m);
            if (k > from) {
                p.addend = p.out;
                p.addend_stride = p.out_stride;
            }
            p.upcoming = next_panel + (N_TERMS * k + j * p.depth) * STEP;
            p.upcoming_step = STEP;
            multiply_panel(p);
        }
    }
}

/* One panel of the block's pieces. With room for a slice, it makes the weights' terms itself. */
static void find_pieces(const winograd_job *given, const tile_block *block, int64_t column,
                        real *slice) {
    const winograd_job job = *given;
    int64_t width = job.frame.width, most = even_part(width, BLOCK_DEPTH, LANES);
    tile_products m;
    for (int64_t from = 0; from == 0 || from < width; from += most) {
        if (slice)
            multiply_slices(given, block, column, from, smaller(from + most, width), m, slice);
        else
            multiply_kept_terms(given, block, column, from, smaller(from + most, width), m);
        if (from == 0)
            transform_products(&job, block, column, m, true);
        else
            transform_products(&job, block, column, m, false);
    }
}

static void multiply_windows(const winograd_job *job, const tile_block *block, int64_t left,
                             int64_t right, real *room) {
    product_block windows = block->windows;
    windows.n_rows = TILE_OUTPUTS * block->n_tiles;
    windows.left = left;
    windows.right = right;
    windows.out = block->pieces + left;
    windows.out_stride = job->row_size;
    multiply_block(&job->w, &windows, room);
}

/* ---- From the pieces to the result ---- */

INLINE int64_t result_row_of(const winograd_job *job, int64_t sequence, int64_t row) {
    return row + (2 * sequence + 1) * (job->padding - 1);
}

/* A row gets the rounding errors of the largest row in its tile, so one that is far smaller is
 * computed again alone. So is one that a neighbour's overflow or NaN has reached. */
INLINE void finish_tile(const winograd_job *job, int64_t sequence, int64_t top, int64_t count,
                        real *pieces) {
    enum { MOST_RATIO = 16 };
    const encoder_block_frame *frame = &job->frame;
    int64_t first = frame->offsets[sequence], limit = frame->offsets[sequence + 1];
    encoded_row rows[TILE_OUTPUTS];
    for (int64_t i = 0, row = top; i < count; i++, row++) {
        bool has_input = frame->residual && row >= first && row < limit;
        rows[i].pieces = (vec *)(pieces + i * job->row_size);
        rows[i].residual = has_input ? frame->X + row * frame->width : NULL;
        rows[i].y = frame->Y + result_row_of(job, sequence, row) * frame->n_out;
    }
    if (frame->which)
        for (int64_t i = 0; i < count; i++)
            finish_saved_row(frame, top + i, &rows[i]);
    else
        finish_rows(&job->finish, rows, count);
    real largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = rows[i].size <= largest   ? largest
                  : rows[i].size < INFINITY ? rows[i].size
                                            : INFINITY;
    for (int64_t i = 0; i < count; i++)
        if ((!rows[i].is_in_range || rows[i].size < largest / MOST_RATIO) &&
            !job->env->is_cancelled(job->env))
            redo_encoder_row(*frame, top + i, first, limit, result_row_of(job, sequence, top + i),
                             rows[i].is_in_range);
}

static void finish_tiles(const winograd_job *given, int64_t begin, const tile_block *block) {
    const winograd_job job = *given;
    FOR_SPANS (s, job, begin, begin + block->n_tiles)
        for (int64_t tile = s.begin; tile < s.end; tile++) {
            int64_t top = first_row_of(&job, s, tile);
            finish_tile(&job, s.sequence, top,
                        smaller(TILE_OUTPUTS, job.frame.offsets[s.sequence + 1] + job.margin - top),
                        block->pieces + (tile - begin) * TILE_OUTPUTS * job.row_size);
        }
}

/* Beyond the margins, a window holds only padding. The first result is such a row. */
TASK(copy_padding, winograd_job) {
    int64_t n_out = job.frame.n_out;
    for (int64_t s = begin; s < end; s++)
        for (int64_t i = job.margin + 1; i < job.padding; i++) {
            int64_t before = result_row_of(&job, s, job.frame.offsets[s] - i),
                    after = result_row_of(&job, s, job.frame.offsets[s + 1] - 1 + i);
            if (before > 0)
                copy_elems(job.frame.Y + before * n_out, job.frame.Y, n_out);
            copy_elems(job.frame.Y + after * n_out, job.frame.Y, n_out);
        }
}

/* The pieces of padding alone are the bias, so this uses that up. */
static lops_status encode_padding(const winograd_job *job) {
    int64_t padding = job->padding;
    finish_tile(job, 0, 1 - padding, 1, (real *)job->memory.bias);
    return PARALLEL(job->env, copy_padding, job, job->n_sequences,
                    rows_per_task(2 * padding * job->frame.n_out), 0);
}

/* ---- Many blocks, which share the weights' terms; or one, whose panels the threads share ---- */

TASK(transform_panels, winograd_job) {
    for (int64_t column = begin; column < end; column += PANEL_WIDTH)
        transform_weights(&job, column, 0, job.frame.width, terms_of_panel(&job, column),
                          job.stride, true);
}

TASK(encode_tiles, winograd_job) {
    const tile_block *block = begin_tiles(&job, begin, end, workspace);
    if (job.w.n_parts)
        multiply_windows(&job, block, 0, job.row_size,
                         tile_room_at(&job, end - begin, workspace).multiplying);
    else
        for (int64_t column = 0; column < job.row_size; column += PANEL_WIDTH)
            find_pieces(&job, block, column, NULL);
    finish_tiles(&job, begin, block);
}

TASK(multiply_tile_panels, winograd_job) {
    if (job.w.n_parts)
        multiply_windows(&job, job.memory.tiles, begin, end, workspace);
    else
        for (int64_t column = begin; column < end; column += PANEL_WIDTH)
            find_pieces(&job, job.memory.tiles, column, workspace);
}

INLINE int64_t terms_in_panel(const winograd_job *job) {
    return N_TERMS * job->stride * PANEL_WIDTH;
}

INLINE int64_t columns_to_transform(const winograd_job *job) {
    return PANEL_WIDTH * rows_per_task(2 * terms_in_panel(job));
}

static lops_status keep_weights(winograd_job *job) {
    int64_t size = job->w.n_parts ? packed_size(job->w)
                                  : divide_up(job->row_size, PANEL_WIDTH) * terms_in_panel(job);
    if (!job->memory.terms &&
        !(job->memory.terms = job->env->scratch(job->env, size, sizeof(real))))
        return LOPS_ERROR_MEMORY;
    if (!job->w.n_parts)
        return PARALLEL(job->env, transform_panels, job, job->row_size, columns_to_transform(job),
                        0);
    job->w.packed = job->memory.terms;
    return pack_weights(&job->w, job->env);
}

static lops_status encode_all_tiles(winograd_job *job) {
    lops_env *env = job->env;
    winograd_memory *memory = &job->memory;
    int64_t n_tiles = job->offsets[job->n_sequences],
            block_tiles = shared_block_rows(n_tiles, MOST_TILES, env);
    if (n_tiles > block_tiles) {
        TRY(keep_weights(job));
        return PARALLEL(env, encode_tiles, job, n_tiles, block_tiles,
                        tile_room_at(job, block_tiles, NULL).bytes);
    }
    if (!memory->tiles)
        memory->tiles = env->scratch(env, 1, tile_room_at(job, MOST_TILES, NULL).bytes);
    if (!memory->tiles)
        return LOPS_ERROR_MEMORY;
    const tile_block *block = begin_tiles(job, 0, n_tiles, memory->tiles);
    TRY(job->w.n_parts
            ? PARALLEL(env, multiply_tile_panels, job, job->row_size,
                       columns_per_task(&job->w, TILE_OUTPUTS * n_tiles, env),
                       splitting_room(job, n_tiles))
            : PARALLEL(env, multiply_tile_panels, job, job->row_size, columns_to_transform(job),
                       sizeof(real[N_TERMS][SLICE_DEPTH][PANEL_WIDTH])));
    finish_tiles(job, 0, block);
    return LOPS_OK;
}

lops_status encode_by_tiles(const encoder_block_frame *frame, int64_t padding,
                            winograd_memory *memory, lops_env *env) {
    assert(frame->window == 1 && (padding == 1 || !frame->which));
    winograd_job job = {.frame = *frame,
                        .padding = padding,
                        .w = {.W = frame->W,
                              .bias = frame->b,
                              .n_out = frame->n_out,
                              .n_pieces = frame->n_pieces,
                              .depth = 3 * frame->width},
                        .finish = FINISHING_OF(*frame),
                        .n_sequences = frame->n_sequences,
                        .margin = smaller(padding - 1, 1),
                        .stride = round_up(frame->width, LANES),
                        .row_size = round_up(frame->n_out, LANES) * frame->n_pieces,
                        .env = env};
    job.w.n_parts = parts_for(&job.w, env);
    if (!memory->offsets) {
        memory->offsets = env->scratch(env, frame->n_sequences + 1, sizeof(int64_t));
        memory->bias = env->scratch(env, job.row_size, sizeof(real));
    }
    if (!memory->offsets || !memory->bias)
        return LOPS_ERROR_MEMORY;
    memory->offsets[0] = 0;
    for (int64_t s = 0; s < frame->n_sequences; s++)
        memory->offsets[s + 1] =
            memory->offsets[s] +
            divide_up(frame->offsets[s + 1] - frame->offsets[s] + 2 * job.margin, TILE_OUTPUTS);
    for (int64_t column = 0; column < job.row_size; column += LANES)
        memory->bias[column / LANES] = bias_of(&job.w, column);
    job.memory = *memory;
    job.offsets = memory->offsets;
    TRY(encode_all_tiles(&job));
    *memory = job.memory;
    return padding - 1 > job.margin ? encode_padding(&job) : LOPS_OK;
}

KERNEL(winograd_encoder_block) {
    encoder_block_frame block = PLAIN_BLOCK_OF(*frame);
    return encode_by_tiles(&block, frame->padding, &(winograd_memory){0}, env);
}

KERNEL(winograd_training_block) {
    encoder_block_frame block = training_block_of(*frame);
    return encode_by_tiles(&block, 1, &(winograd_memory){0}, env);
}
