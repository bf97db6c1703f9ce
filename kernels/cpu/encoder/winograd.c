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
 * times. Tiles start with each sequence, so a sequence has the same bits in any batch. */
#include "kernels/cpu/encoder/finish.h"
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/ragged.h"

enum { TILE_OUTPUTS = 4, N_TERMS = 6, MOST_TILES = 24 };
static const real P = 0.625f, Q = 1.5f;

typedef struct {
    winograd_encoder_block_frame frame;
    weights w;
    const int64_t *offsets; /* at which each sequence's tiles start */
    int64_t n_sequences;
    int64_t stride, row_size; /* the reals in a term of the input, and in a row of the product */
    vec *bias;                /* in the order of a row of the product */
    real *terms; /* of the weights: [panels, N_TERMS, stride, PANEL_WIDTH]; NULL if not kept */
    lops_env *env;
} winograd_job;

/* A block of tiles on its way to the result. */
typedef struct {
    int64_t n_tiles;
    const real *terms[N_TERMS][MOST_TILES];
    real *pieces; /* TILE_OUTPUTS rows for each tile */
} tile_block;

typedef struct {
    tile_block *block;
    vec *terms;
    real *pieces;
    int64_t bytes;
} tile_room;

INLINE tile_room tile_room_at(const winograd_job *job, int64_t n_tiles, void *memory) {
    room_plan plan = {.start = memory};
    tile_room room;
    room.block = take_room(&plan, 1, sizeof(tile_block));
    room.terms = take_room(&plan, N_TERMS * n_tiles * job->stride, sizeof(real));
    room.pieces = take_room(&plan, TILE_OUTPUTS * n_tiles * job->row_size, sizeof(real));
    room.bytes = plan.bytes;
    return room;
}

/* ---- The three transforms ---- */

INLINE int64_t term_size(const winograd_job *job) {
    return job->stride * PANEL_WIDTH;
}

static void transform_weights(const winograd_job *job, int64_t column, real *terms) {
    vec *u = (vec *)terms;
    int64_t width = job->frame.width, step = term_size(job) / LANES;
    int64_t n_vectors = smaller(vectors_in(job->row_size - column), TILE_VECTORS);
    pack_panel(&job->w, terms, column, 0, width);
    pack_panel(&job->w, terms + term_size(job), column, width, width);
    pack_panel(&job->w, terms + 5 * term_size(job), column, 2 * width, width);
    const real for_p = 1 / (2 * P * P * (P * P - Q * Q)), for_q = 1 / (2 * Q * Q * (Q * Q - P * P));
    for (int64_t k = 0; k < width; k++, u += TILE_VECTORS)
        for (int64_t v = 0; v < n_vectors; v++) {
            vec left = u[v], middle = u[step + v], right = u[5 * step + v];
            vec even_p = mul_add(right, splat(P * P), left) * for_p,
                even_q = mul_add(right, splat(Q * Q), left) * for_q;
            u[v] = left * (1 / (P * P * Q * Q));
            u[step + v] = mul_add(middle, splat(P * for_p), even_p);
            u[2 * step + v] = mul_add(middle, splat(-P * for_p), even_p);
            u[3 * step + v] = mul_add(middle, splat(Q * for_q), even_q);
            u[4 * step + v] = mul_add(middle, splat(-Q * for_q), even_q);
        }
}

/* The rows from `top` on, with zeros outside the sequence's rows [first, limit). */
INLINE void transform_rows(const winograd_job *job, int64_t top, int64_t first, int64_t limit,
                           vec *t, int64_t step) {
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
        t[0] = mul_add(d[0], product, mul_add(d[2], sum, d[4]));
        t[step] = mul_add(odd_p, splat(P), even_p);
        t[2 * step] = mul_add(odd_p, splat(-P), even_p);
        t[3 * step] = mul_add(odd_q, splat(Q), even_q);
        t[4 * step] = mul_add(odd_q, splat(-Q), even_q);
        t[5 * step] = mul_add(d[1], product, mul_add(d[3], sum, d[5]));
        t++;
    }
}

typedef vec tile_products[N_TERMS][MOST_TILES][TILE_VECTORS];

INLINE void transform_products(const winograd_job *job, const tile_block *block, int64_t column,
                               int64_t n_vectors, tile_products m) {
    int64_t step = job->row_size / LANES;
    for (int64_t v = 0; v < n_vectors; v++) {
        vec bias = job->bias[column / LANES + v], *y = (vec *)(block->pieces + column) + v;
        for (int64_t i = 0; i < block->n_tiles; i++, y += TILE_OUTPUTS * step) {
            vec even_p = m[1][i][v] + m[2][i][v], odd_p = m[1][i][v] - m[2][i][v];
            vec even_q = m[3][i][v] + m[4][i][v], odd_q = m[3][i][v] - m[4][i][v];
            y[0] = (m[0][i][v] + bias) + (even_p + even_q);
            y[step] = mul_add(odd_p, splat(P), mul_add(odd_q, splat(Q), bias));
            y[2 * step] = mul_add(even_p, splat(P * P), mul_add(even_q, splat(Q * Q), bias));
            y[3 * step] = mul_add(odd_p, splat(P * P * P),
                                  mul_add(odd_q, splat(Q * Q * Q), m[5][i][v] + bias));
        }
    }
}

/* ---- A block of tiles ---- */

/* The input row under the middle of a tile's first window. */
INLINE int64_t first_row_of(const winograd_job *job, span s, int64_t tile) {
    return job->frame.offsets[s.sequence] + 1 - job->frame.padding +
           (tile - s.first) * TILE_OUTPUTS;
}

static tile_block *begin_tiles(const winograd_job *job, int64_t begin, int64_t end, void *memory) {
    assert(end - begin <= MOST_TILES);
    tile_room room = tile_room_at(job, end - begin, memory);
    tile_block *block = room.block;
    int64_t step = (end - begin) * job->stride / LANES;
    block->n_tiles = end - begin;
    block->pieces = room.pieces;
    FOR_SPANS (s, *job, begin, end)
        for (int64_t tile = s.begin; tile < s.end; tile++) {
            vec *terms = room.terms + (tile - begin) * job->stride / LANES;
            transform_rows(job, first_row_of(job, s, tile) - 1, job->frame.offsets[s.sequence],
                           job->frame.offsets[s.sequence + 1], terms, step);
            for (int j = 0; j < N_TERMS; j++)
                block->terms[j][tile - begin] = (const real *)(terms + j * step);
        }
    return block;
}

static void multiply_terms(const winograd_job *job, const tile_block *block, int64_t column,
                           const real *terms) {
    static const real zeros[PANEL_WIDTH];
    tile_products m;
    int64_t n_columns = smaller(job->row_size - column, PANEL_WIDTH), width = job->frame.width,
            most = even_part(width, BLOCK_DEPTH, 1);
    for (int j = 0; j < N_TERMS; j++, terms += term_size(job))
        for (int64_t from = 0; from == 0 || from < width; from += most)
            add_panel_product(&(panel_product){.rows = block->terms[j],
                                               .n_rows = block->n_tiles,
                                               .offset = from,
                                               .row_step = 1,
                                               .panel = terms + from * PANEL_WIDTH,
                                               .n_columns = n_columns,
                                               .depth = smaller(most, width - from),
                                               .addend = from ? (real *)m[j] : zeros,
                                               .out = (real *)m[j],
                                               .addend_stride = from ? PANEL_WIDTH : 0,
                                               .out_stride = PANEL_WIDTH});
    transform_products(job, block, column, n_columns / LANES, m);
}

RARELY void redo_tile_row(const winograd_encoder_block_frame *frame, int64_t sequence, int64_t row,
                          int64_t result_row, bool was_finite) {
    encoder_block_frame plain = {.X = frame->X,
                                 .W = frame->W,
                                 .b = frame->b,
                                 .gain = frame->gain,
                                 .shift = frame->shift,
                                 .eps = frame->eps,
                                 .Y = frame->Y,
                                 .width = frame->width,
                                 .n_out = frame->n_out,
                                 .n_pieces = frame->n_pieces,
                                 .window = 1,
                                 .residual = frame->residual};
    redo_encoder_row(plain, row, frame->offsets[sequence], frame->offsets[sequence + 1], result_row,
                     was_finite);
}

/* A row gets the rounding errors of the largest row in its tile, so one that is far smaller is
 * computed again alone. So is one that a neighbour's overflow or NaN has reached. A window of
 * padding alone is often such a row, and its pieces are simply the bias. */
INLINE void finish_tile(const winograd_job *job, int64_t sequence, int64_t top, real *pieces) {
    enum { MOST_RATIO = 16 };
    const winograd_encoder_block_frame *frame = &job->frame;
    int64_t first = frame->offsets[sequence], limit = frame->offsets[sequence + 1];
    int64_t count = smaller(TILE_OUTPUTS, limit + frame->padding - 1 - top),
            shift = (2 * sequence + 1) * (frame->padding - 1);
    real sizes[TILE_OUTPUTS], largest = 0;
    bool is_in_range[TILE_OUTPUTS], is_padding[TILE_OUTPUTS];
    for (int64_t i = 0, row = top; i < count; i++, row++, pieces += job->row_size) {
        bool has_input = frame->residual && row >= first && row < limit;
        if ((is_padding[i] = row + 1 < first || row > limit || first == limit))
            memcpy(pieces, job->bias, job->row_size * sizeof(real));
        sizes[i] = sum_lanes(take_maxima((vec *)pieces, frame->n_out, frame->n_pieces, NULL))[0];
        real inverse_std = standardize((vec *)pieces, frame->n_out, frame->eps)[0];
        is_in_range[i] =
            store_encoded(frame->Y + (row + shift) * frame->n_out, (vec *)pieces, frame->gain,
                          frame->shift, NULL, has_input ? frame->X + row * frame->width : NULL,
                          frame->n_out) &&
            sizes[i] < INFINITY && IS_SAFE_INVERSE_STD(real, inverse_std, frame->eps);
        largest = sizes[i] <= largest ? largest : sizes[i] < INFINITY ? sizes[i] : INFINITY;
    }
    for (int64_t i = 0; i < count; i++)
        if ((!is_in_range[i] || (!is_padding[i] && sizes[i] < largest / MOST_RATIO)) &&
            !job->env->is_cancelled(job->env))
            redo_tile_row(frame, sequence, top + i, top + i + shift, is_in_range[i]);
}

static void finish_tiles(const winograd_job *given, int64_t begin, const tile_block *block) {
    const winograd_job job = *given;
    FOR_SPANS (s, job, begin, begin + block->n_tiles)
        for (int64_t tile = s.begin; tile < s.end; tile++)
            finish_tile(&job, s.sequence, first_row_of(&job, s, tile),
                        block->pieces + (tile - begin) * TILE_OUTPUTS * job.row_size);
}

/* ---- Many blocks, which share the weights' terms; or one, whose panels the threads share ---- */

INLINE real *terms_of_panel(const winograd_job *job, int64_t column) {
    return job->terms + column / PANEL_WIDTH * N_TERMS * term_size(job);
}

TASK(transform_panels, winograd_job) {
    for (int64_t column = begin; column < end; column += PANEL_WIDTH)
        transform_weights(&job, column, terms_of_panel(&job, column));
}

TASK(encode_tiles, winograd_job) {
    const tile_block *block = begin_tiles(&job, begin, end, workspace);
    for (int64_t column = 0; column < job.row_size; column += PANEL_WIDTH)
        multiply_terms(&job, block, column, terms_of_panel(&job, column));
    finish_tiles(&job, begin, block);
}

typedef struct {
    const winograd_job *whole;
    const tile_block *block;
} tile_panels_job;

TASK(multiply_tile_panels, tile_panels_job) {
    for (int64_t column = begin; column < end; column += PANEL_WIDTH) {
        transform_weights(job.whole, column, workspace);
        multiply_terms(job.whole, job.block, column, workspace);
    }
}

KERNEL(winograd_encoder_block) {
    int64_t *offsets = env->scratch(env, frame->n_sequences + 1, sizeof(int64_t));
    if (!offsets)
        return LOPS_ERROR_MEMORY;
    offsets[0] = 0;
    for (int64_t s = 0; s < frame->n_sequences; s++)
        offsets[s + 1] = offsets[s] + divide_up(frame->offsets[s + 1] - frame->offsets[s] +
                                                    2 * (frame->padding - 1),
                                                TILE_OUTPUTS);
    winograd_job job = {.frame = *frame,
                        .w = {.W = frame->W,
                              .bias = frame->b,
                              .n_out = frame->n_out,
                              .n_pieces = frame->n_pieces,
                              .depth = 3 * frame->width},
                        .offsets = offsets,
                        .n_sequences = frame->n_sequences,
                        .stride = round_up(frame->width, LANES),
                        .row_size = round_up(frame->n_out, LANES) * frame->n_pieces};
    job.env = env;
    if (!(job.bias = env->scratch(env, job.row_size, sizeof(real))))
        return LOPS_ERROR_MEMORY;
    for (int64_t column = 0; column < job.row_size; column += LANES)
        job.bias[column / LANES] = bias_of(&job.w, column);
    int64_t n_tiles = offsets[frame->n_sequences],
            block_tiles = shared_block_rows(n_tiles, MOST_TILES, env);
    int64_t grain = PANEL_WIDTH * rows_per_task(N_TERMS * term_size(&job));
    size_t panel_room = N_TERMS * term_size(&job) * sizeof(real) + 1;
    size_t block_room = tile_room_at(&job, block_tiles, NULL).bytes;
    if (n_tiles > block_tiles) {
        if (!(job.terms = env->scratch(env, divide_up(job.row_size, PANEL_WIDTH), panel_room)))
            return LOPS_ERROR_MEMORY;
        TRY(PARALLEL(env, transform_panels, &job, job.row_size, grain, 0));
        return PARALLEL(env, encode_tiles, &job, n_tiles, block_tiles, block_room);
    }
    void *room = env->scratch(env, 1, block_room);
    if (!room)
        return LOPS_ERROR_MEMORY;
    tile_panels_job panels = {.whole = &job, .block = begin_tiles(&job, 0, n_tiles, room)};
    TRY(PARALLEL(env, multiply_tile_panels, &panels, job.row_size, grain, panel_room));
    finish_tiles(&job, 0, panels.block);
    return LOPS_OK;
}
