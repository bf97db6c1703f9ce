/* kernels/cpu/decoder/scorer.c explains the network. Many tokens are never a state's third on the
 * stack, or a child that it looks at, so a part is computed only once a step reads it.
 *
 * A round has few new parts, and reading the weights takes longer than multiplying them. So the
 * threads share out the columns, and each keeps its own weights and parts in its own cache. */
#include "kernels/cpu/oracle/feature_layer.h"

#include "kernels/cpu/maxout/running_max.h"
#include "kernels/cpu/product/packed_weights.h"

static weights weights_of_feature(const feature_layer *layer, int64_t feature) {
    weights w = {.n_out = layer->n_hidden, .n_pieces = layer->n_pieces, .depth = layer->width};
    if (!layer->added) {
        w.W = layer->W + feature * w.n_out * w.n_pieces * w.depth;
        w.packed = layer->packed_W + feature * packed_size(w);
    }
    return w;
}

typedef struct {
    feature_layer *layer;
    int64_t first, limit; /* the steps */
} feature_job;

TASK(pack_features, feature_job) {
    const feature_layer *layer = job.layer;
    for (int64_t feature = begin; feature < end; feature++) {
        weights w = weights_of_feature(layer, feature);
        if (w.packed)
            pack_panels(&w, 0, divide_up(columns_of(&w), PANEL_WIDTH), NULL);
        pack_bias(layer->slots[feature].parts, w, layer->padding + feature * w.n_out * w.n_pieces);
    }
}

INLINE void want_part(feature_layer *layer, int64_t feature, int32_t row) {
    feature_slots *slots = &layer->slots[feature];
    if (row != NO_TOKEN && !layer->slot_of[row * layer->n_features + feature]) {
        layer->slot_of[row * layer->n_features + feature] = (uint32_t)slots->n_wanted;
        slots->row_of[slots->n_wanted++] = row;
    }
}

lops_status prepare_feature_layer(feature_layer *layer, lops_env *env) {
    int64_t n_features = layer->n_features,
            capacity = 1 + smaller(layer->n_vectors, layer->n_steps);
    weights shape = {.n_out = layer->n_hidden, .n_pieces = layer->n_pieces, .depth = layer->width};
    layer->row_vectors = vectors_in(layer->n_hidden) * layer->n_pieces;
    layer->packed_W = env->scratch(env, n_features * packed_size(shape), sizeof(real));
    layer->packed_b =
        env->scratch(env, 1 + n_features * capacity, layer->row_vectors * sizeof(vec));
    layer->slot_of = env->scratch(env, n_features * (layer->n_vectors + capacity), sizeof(int32_t));
    if (!layer->hidden)
        layer->hidden = env->scratch(env, layer->n_steps * layer->n_hidden, sizeof(real));
    if (!layer->packed_W || !layer->packed_b || !layer->slot_of || !layer->hidden)
        return LOPS_ERROR_MEMORY;

    memset(layer->slot_of, 0, n_features * layer->n_vectors * sizeof(int32_t));
    pack_bias(layer->packed_b, shape, layer->b);
    for (int64_t f = 0; f < n_features; f++)
        layer->slots[f] = (feature_slots){
            .parts = layer->packed_b + (1 + f * capacity) * layer->row_vectors,
            .row_of = (int32_t *)layer->slot_of + n_features * layer->n_vectors + f * capacity,
            .n_ready = 1,
            .n_wanted = 1};
    if (layer->n_vectors <= smaller(layer->n_steps, INT32_MAX))
        for (int64_t feature = 0; feature < layer->n_eager; feature++)
            for (int32_t row = 0; row < layer->n_vectors; row++)
                want_part(layer, feature, row);
    return PARALLEL(env, pack_features, &(feature_job){.layer = layer}, n_features,
                    rows_per_task(2 * packed_size(shape)), 0);
}

/* The columns [left, right) of the parts that are wanted and not ready. */

static void copy_parts(const feature_layer *layer, int64_t feature, int64_t left, int64_t right) {
    const feature_slots *slots = &layer->slots[feature];
    weights w = weights_of_feature(layer, feature);
    for (int64_t slot = slots->n_ready; slot < slots->n_wanted; slot++) {
        w.bias = layer->added +
                 (slots->row_of[slot] * layer->n_features + feature) * w.n_out * w.n_pieces;
        for (int64_t column = left; column < right; column += LANES)
            slots->parts[slot * layer->row_vectors + column / LANES] = bias_of(&w, column);
    }
}

static void compute_parts(const feature_layer *layer, int64_t feature, int64_t left,
                          int64_t right) {
    const feature_slots *slots = &layer->slots[feature];
    weights w = weights_of_feature(layer, feature);
    product_block block;
    block.left = left;
    block.right = right;
    block.out_stride = layer->row_vectors * LANES;
    for (int64_t slot = slots->n_ready; slot < slots->n_wanted; slot += BLOCK_ROWS) {
        block.n_rows = smaller(slots->n_wanted - slot, BLOCK_ROWS);
        block.out = (real *)(slots->parts + slot * layer->row_vectors) + left;
        for (int64_t i = 0; i < block.n_rows; i++)
            block.rows[i] = layer->X + slots->row_of[slot + i] * w.depth;
        multiply_block(&w, &block, NULL);
    }
}

/* The units in the vectors [begin, end). Returns zeros, with a NaN among them if a piece is not
 * finite, which the maximum could hide. */
INLINE vec hidden_of_step(const feature_layer *layer, int64_t step, int64_t begin, int64_t end,
                          const int64_t n_features) {
    int64_t n_hidden = layer->n_hidden, n_pieces = layer->n_pieces;
    const vec *parts[MOST_FEATURES], *b = layer->packed_b;
    for (int64_t f = 0; f < n_features; f++) {
        int32_t row = layer->features[step * n_features + f];
        int64_t slot = row == NO_TOKEN ? 0 : layer->slot_of[row * n_features + f];
        parts[f] = layer->slots[f].parts + slot * layer->row_vectors;
    }
    vec nan_if_not_finite = splat(0);
    for (int64_t unit = begin * LANES, v = begin * n_pieces; unit < end * LANES; unit += LANES) {
        running_max best = {0};
        for (int64_t piece = 0; piece < n_pieces; piece++, v++) {
            vec sum = splat(0);
            for (int64_t f = 0; f < n_features; f++)
                sum += parts[f][v];
            sum += b[v];
            nan_if_not_finite = mul_add(sum, splat(0), nan_if_not_finite);
            best = piece ? update_max(best, sum, splat_int(piece)) : (running_max){.value = sum};
        }
        if (n_pieces == 1)
            best = (running_max){.value = zero_unless(best.value > 0, best.value),
                                 .position = best.value < 0};
        int64_t at = step * n_hidden + unit, n = n_hidden - unit;
        store(layer->hidden + at, best.value * load(layer->mask + at, n), n);
        if (layer->which)
            store_int32s(layer->which + at, best.position, n);
    }
    return nan_if_not_finite;
}

TASK(find_units, feature_job) {
    feature_layer *layer = job.layer;
    int64_t left = begin * layer->n_pieces * LANES, right = end * layer->n_pieces * LANES;
    assert(left % PANEL_WIDTH == 0);
    for (int64_t feature = 0; feature < layer->n_features; feature++)
        (layer->added ? copy_parts : compute_parts)(layer, feature, left, right);
    vec nan_if_not_finite = splat(0);
    for (int64_t step = job.first; step < job.limit; step++) /* the parser's loops then unroll */
        nan_if_not_finite += layer->n_features == 8
                                 ? hidden_of_step(layer, step, begin, end, 8)
                                 : hidden_of_step(layer, step, begin, end, layer->n_features);
    if (!is_all_finite(nan_if_not_finite))
        layer->has_failed = true;
}

lops_status find_hidden(feature_layer *layer, int64_t first, int64_t limit, lops_env *env) {
    enum { LEAST_VECTOR_OPS_PER_TASK = 1 << 12 };
    for (int64_t step = first; step < limit; step++)
        for (int64_t feature = 0; feature < layer->n_features; feature++)
            want_part(layer, feature, layer->features[step * layer->n_features + feature]);
    int64_t work = (limit - first) * layer->n_features; /* for each vector of columns */
    for (int64_t f = 0; f < layer->n_features; f++)
        work += (layer->slots[f].n_wanted - layer->slots[f].n_ready) * (layer->width + 1);
    int64_t n_items = vectors_in(layer->n_hidden),
            grain = larger(divide_up(n_items, env->n_threads),
                           LEAST_VECTOR_OPS_PER_TASK / (work * layer->n_pieces));
    TRY(PARALLEL(env, find_units, (&(feature_job){.layer = layer, .first = first, .limit = limit}),
                 n_items, round_up(grain, layer->n_pieces % TILE_VECTORS ? TILE_VECTORS : 1), 0));
    for (int64_t f = 0; f < layer->n_features; f++)
        layer->slots[f].n_ready = layer->slots[f].n_wanted;
    return LOPS_OK;
}
