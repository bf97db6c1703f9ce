/* Scores a state with the network of Chen and Manning, "A Fast and Accurate Dependency Parser using
 * Neural Networks" (2014). Its first layer is linear in each feature token, so what a token adds as
 * each feature can be computed once, in a matrix product. A state then only sums a few such rows.
 *
 * Those rows are 16 times the size of the token's vector in spaCy's parser. To keep them in cache,
 * they are computed a block of tokens ahead of the reader, into a ring that holds the latest few
 * blocks. The row of an older token, or of a feature that is seldom present, is computed when it is
 * needed. The micro-kernel gives the same bits either way. */
#include "kernels/cpu/decoder/scorer.h"

#include "kernels/cpu/maxout/running_max.h"
#include "kernels/cpu/product/packed_weights.h"
#include "kernels/shared/biluo.h"

/* Threads that share one sequence take larger blocks, so as to meet less often. */
enum { OWN_BLOCK = 16, OWN_RING = 64, SHARED_BLOCK = 64, SHARED_RING = 128 };
enum { VECTORS_AT_ONCE = 8 }; /* of moves: enough independent sums to hide their latency */
/* A sentence alone uses each feature's weights about once, so narrow ones are not packed ahead. */
enum { MOST_UNPACKED_WIDTH = 128 };

/* ---- Once for each call ---- */

/* A feature's weights, or with n_features the moves'. */
static weights layer_of(const scorer *s, int64_t feature) {
    if (feature == s->n_features)
        return (weights){.W = s->move_W,
                         .n_out = s->n_moves,
                         .n_pieces = 1,
                         .depth = s->n_hidden,
                         .packed = s->packed_move_W};
    weights w = {.W = s->W + feature * s->n_hidden * s->n_pieces * s->width,
                 .n_out = s->n_hidden,
                 .n_pieces = s->n_pieces,
                 .depth = s->width,
                 .n_parts = s->n_parts};
    w.packed = s->packed_W ? s->packed_W + feature * packed_size(w) : NULL;
    return w;
}

TASK(pack_layers, scorer) {
    for (int64_t feature = begin; feature < end; feature++) {
        weights w = layer_of(&job, feature);
        if (w.packed)
            pack_panels(&w, 0, divide_up(columns_of(&w), PANEL_WIDTH), NULL);
        if (feature < job.n_features)
            pack_bias(job.packed_padding + feature * job.row_vectors, w,
                      job.padding + feature * job.n_hidden * job.n_pieces);
        else
            pack_bias(job.packed_move_b, w, job.move_b);
    }
}

lops_status prepare_scorer(scorer *s, int64_t n_sequences, int64_t n_tokens, lops_env *env) {
    bool packs = n_sequences > 1 || n_tokens > SHARED_BLOCK || s->width > MOST_UNPACKED_WIDTH;
    int64_t move_vectors = vectors_in(s->n_moves);
    s->row_vectors = vectors_in(s->n_hidden) * s->n_pieces;
    weights first = layer_of(s, 0);
    s->n_parts = parts_for(&first, env);
    int64_t W_size = packs ? s->n_features * packed_size(layer_of(s, 0)) : 0,
            move_W_size = packed_size(layer_of(s, s->n_features));
    real *memory = env->scratch(env,
                                (W_size + move_W_size) / LANES +
                                    (s->n_features + 1) * s->row_vectors + 4 * move_vectors,
                                sizeof(vec));
    if (!memory)
        return LOPS_ERROR_MEMORY;
    s->packed_W = packs ? memory : NULL;
    s->packed_move_W = memory + W_size;
    s->packed_padding = (vec *)(s->packed_move_W + move_W_size);
    s->packed_b = s->packed_padding + s->n_features * s->row_vectors;
    s->packed_move_b = s->packed_b + s->row_vectors;
    s->kind_bits = memset(s->packed_move_b + move_vectors, 0, 3 * move_vectors * sizeof(ivec));
    s->move_labels = s->kind_bits + move_vectors;
    s->is_seen = s->move_labels + move_vectors;
    first = layer_of(s, 0);
    s->multiplying_bytes = multiplying_bytes(&first, SHARED_BLOCK);

    pack_bias(s->packed_b, layer_of(s, 0), s->b);
    for (int32_t move = 0; move < s->n_moves; move++) {
        s->kind_bits[move / LANES][move % LANES] = 1 << s->kinds[move];
        s->move_labels[move / LANES][move % LANES] =
            s->labels ? label_in_sets(s->kinds[move], s->labels[move]) : 0;
        s->is_seen[move / LANES][move % LANES] = value_at(s->unseen, move) ? 0 : -1;
    }
    return PARALLEL(env, pack_layers, s, s->n_features + 1,
                    rows_per_task(2 * W_size / s->n_features), 0);
}

/* ---- What the tokens add ---- */

typedef struct {
    vec *ring, *late_rows, *hidden, *scores;
    ivec *is_valid;
    char *multiplying; /* a room for each eager feature, since threads share those out */
    int64_t *vectors;  /* those of the moves that hold a valid one */
} scoring_room;

INLINE scoring_room lay_out_room(const scorer *s, void *memory) {
    scoring_room room = {.ring = memory};
    room.late_rows = room.ring + SHARED_RING * s->n_eager * s->row_vectors;
    room.hidden = room.late_rows + s->n_features * s->row_vectors;
    room.scores = room.hidden + vectors_in(s->n_hidden);
    room.is_valid = (ivec *)(room.scores + vectors_in(s->n_moves));
    room.multiplying = (char *)(room.is_valid + vectors_in(s->n_moves));
    room.vectors = (int64_t *)(room.multiplying + s->n_eager * s->multiplying_bytes);
    return room;
}

size_t scoring_bytes(const scorer *s) {
    int64_t n_rows = SHARED_RING * s->n_eager + s->n_features;
    return (n_rows * s->row_vectors + vectors_in(s->n_hidden)) * sizeof(vec) +
           vectors_in(s->n_moves) * (2 * sizeof(vec) + sizeof(int64_t)) +
           s->n_eager * s->multiplying_bytes;
}

INLINE int32_t ring_size(const scoring *at) {
    return at->env ? SHARED_RING : OWN_RING;
}

INLINE vec *place_in_ring(const scoring *at, int64_t feature, int32_t token) {
    return (vec *)at->room +
           (feature * ring_size(at) + (token & (ring_size(at) - 1))) * at->s->row_vectors;
}

static void compute_rows(const scoring *at, int64_t feature, int32_t first, int64_t count,
                         vec *out) {
    weights w = layer_of(at->s, feature);
    product_block block;
    block.n_rows = count;
    block.left = 0;
    block.right = block.out_stride = at->s->row_vectors * LANES;
    block.out = (real *)out;
    for (int64_t i = 0; i < count; i++)
        block.rows[i] = at->X + (first + i) * w.depth;
    char *rooms = lay_out_room(at->s, at->room).multiplying;
    int64_t own = feature < at->s->n_eager ? feature : 0;
    multiply_block(&w, &block, (real *)(rooms + own * at->s->multiplying_bytes));
}

INLINE int32_t next_block_size(const scoring *at) {
    return (int32_t)smaller(at->env ? SHARED_BLOCK : OWN_BLOCK, at->length - at->n_ready);
}

TASK(fill_ring, scoring) {
    for (int64_t feature = begin; feature < end; feature++)
        compute_rows(&job, feature, job.n_ready, next_block_size(&job),
                     place_in_ring(&job, feature, job.n_ready));
}

static void advance_ring(scoring *at, int32_t token) {
    for (; at->n_ready <= token; at->n_ready += next_block_size(at))
        if (at->env) /* it needs no memory, so it cannot fail */
            PARALLEL(at->env, fill_ring, at, at->s->n_eager, 1, 0);
        else
            fill_ring(at, 0, at->s->n_eager, NULL);
}

/* Returns zeros, with a NaN among them if a piece is not finite. The maximum could hide that. */
INLINE vec compute_hidden(scoring *at, scoring_room room, const int32_t *tokens) {
    const scorer *s = at->s;
    int32_t latest = NO_TOKEN;
    for (int64_t feature = 0; feature < s->n_eager; feature++)
        latest = tokens[feature] > latest ? tokens[feature] : latest;
    if (latest >= at->n_ready)
        advance_ring(at, latest);

    const vec *rows[MOST_FEATURES];
    for (int64_t feature = 0; feature < s->n_features; feature++) {
        int32_t token = tokens[feature];
        vec *late = room.late_rows + feature * s->row_vectors;
        bool is_in_ring = feature < s->n_eager && token >= at->n_ready - ring_size(at);
        rows[feature] = token == NO_TOKEN ? s->packed_padding + feature * s->row_vectors
                        : is_in_ring      ? place_in_ring(at, feature, token)
                                          : late;
        if (rows[feature] == late)
            compute_rows(at, feature, token, 1, late);
    }
    vec nan_if_not_finite = splat(0);
    for (int64_t v = 0, unit = 0; v < s->row_vectors; unit++)
        for (int64_t piece = 0; piece < s->n_pieces; piece++, v++) {
            vec sum = splat(0);
            for (int64_t feature = 0; feature < s->n_features; feature++)
                sum += rows[feature][v];
            sum += s->packed_b[v];
            nan_if_not_finite = mul_add(sum, splat(0), nan_if_not_finite);
            room.hidden[unit] = piece ? pick(sum > room.hidden[unit], sum, room.hidden[unit]) : sum;
        }
    return nan_if_not_finite;
}

/* ---- The moves ---- */

/* A matrix times a vector, for the listed vectors of moves only. */
INLINE void compute_scores(const scorer *s, scoring_room room, int64_t n_listed) {
    int64_t panel_size = round_up(s->n_hidden, LANES) * TILE_VECTORS;
    for (int64_t first = 0; first < n_listed; first += VECTORS_AT_ONCE) {
        const vec *columns[VECTORS_AT_ONCE];
        vec sums[VECTORS_AT_ONCE] = {0};
        UNROLL
        for (int i = 0; i < VECTORS_AT_ONCE; i++) {
            uint64_t v = room.vectors[smaller(first + i, n_listed - 1)];
            columns[i] =
                (const vec *)s->packed_move_W + v / TILE_VECTORS * panel_size + v % TILE_VECTORS;
        }
        for (int64_t k = 0; k < s->n_hidden; k++) {
            vec h = splat(((const real *)room.hidden)[k]);
            UNROLL
            for (int i = 0; i < VECTORS_AT_ONCE; i++)
                sums[i] = mul_add(h, columns[i][k * TILE_VECTORS], sums[i]);
        }
        UNROLL
        for (int i = 0; i < VECTORS_AT_ONCE; i++)
            if (first + i < n_listed)
                room.scores[first + i] = sums[i] + s->packed_move_b[room.vectors[first + i]];
    }
}

typedef struct {
    int64_t n_vectors, n_moves;
    int32_t first;
} listed_moves;

/* Lists the valid moves that are seen or, with `seen` all zeros, those that are not. */
INLINE listed_moves list_moves(const scorer *s, scoring_room room, move_set valid, ivec seen) {
    listed_moves found = {.n_vectors = 0, .n_moves = 0, .first = NO_MOVE};
    for (int64_t v = 0; v < vectors_in(s->n_moves); v++) {
        ivec is_valid =
            IS_IN_SET(valid, s->kind_bits[v], s->move_labels[v]) & (s->is_seen[v] == seen);
        unsigned lanes = lanes_set(is_valid);
        room.is_valid[found.n_vectors] = is_valid;
        room.vectors[found.n_vectors] = v;
        found.n_vectors += lanes != 0;
        found.n_moves += __builtin_popcount(lanes);
    }
    if (found.n_moves)
        found.first =
            (int32_t)(room.vectors[0] * LANES) + __builtin_ctz(lanes_set(room.is_valid[0]));
    return found;
}

static real softmax_of_best(scoring_room room, int64_t n_listed, vec best) {
    vec sum = splat(0);
    for (int64_t i = 0; i < n_listed; i++) {
        vec behind = room.scores[i] - best;
        ivec counts = room.is_valid[i] & ~(behind < EXP_LOWEST);
        sum += zero_unless(counts, exponential(zero_unless(counts, behind)));
    }
    return 1 / sum_lanes(sum)[0];
}

int32_t choose_move(scoring *at, const int32_t *tokens, move_set valid, real *probability) {
    const scorer *s = at->s;
    scoring_room room = lay_out_room(s, at->room);
    listed_moves listed = list_moves(s, room, valid, splat_int(-1));
    if (listed.n_moves <= 1) { /* nothing needs scoring, since unseen moves all tie */
        listed = listed.n_moves ? listed : list_moves(s, room, valid, splat_int(0));
        if (probability && listed.n_moves)
            *probability = 1 / (real)listed.n_moves;
        return listed.first;
    }
    vec nan_if_not_finite = compute_hidden(at, room, tokens);
    compute_scores(s, room, listed.n_vectors);
    running_max best = {.value = splat(-INFINITY), .position = splat_int(listed.first)};
    for (int64_t i = 0; i < listed.n_vectors; i++) {
        nan_if_not_finite =
            mul_add(zero_unless(room.is_valid[i], room.scores[i]), splat(0), nan_if_not_finite);
        best = update_max(best, pick(room.is_valid[i], room.scores[i], splat(-INFINITY)),
                          lane_numbers() + (lane_int)(room.vectors[i] * LANES));
    }
    if (!is_all_below(nan_if_not_finite, 1)) {
        at->has_failed = true;
        return NO_MOVE;
    }
    best = max_of_lanes(best);
    if (probability)
        *probability = softmax_of_best(room, listed.n_vectors, best.value);
    return (int32_t)best.position[0];
}
