/* The hidden layer of the steps that a transition system takes in training. */
#ifndef CPU_ORACLE_FEATURE_LAYER_H
#define CPU_ORACLE_FEATURE_LAYER_H

#include "kernels/cpu/kernel.h"
#include "kernels/shared/decoder.h"

#include <stdatomic.h>

/* A part is what one row of X adds to the hidden layer as one feature. Each feature keeps its parts
 * in slots, in the order in which they were first wanted. Slot 0 holds its padding. */
typedef struct {
    vec *parts;      /* [capacity, row_vectors], in the order of packed_weights.h */
    int32_t *row_of; /* [capacity] */
    int64_t n_ready, n_wanted;
} feature_slots;

/* The caller fills in the fields down to `which`, and prepare_feature_layer the rest. */
typedef struct {
    const real *added; /* the parts, ready made; or NULL, and then they come from X and W */
    const real *X, *W, *b, *padding, *mask;
    const int32_t *features; /* [n_steps, n_features], written round by round */
    int64_t n_vectors, width, n_features, n_hidden, n_pieces, n_steps;
    int64_t n_eager; /* the first features, which nearly every token takes its turn as */
    real *hidden;    /* [n_steps, n_hidden]; scratch memory if it is NULL */
    int32_t *which;  /* the same, or NULL */

    int64_t row_vectors; /* in a part */
    real *packed_W;
    vec *packed_b;
    uint32_t *slot_of; /* [n_vectors, n_features]; 0 until the part is wanted */
    feature_slots slots[MOST_FEATURES];
    atomic_bool has_failed; /* a piece was not finite */
} feature_layer;

lops_status prepare_feature_layer(feature_layer *layer, lops_env *env)
    IN_REALS(prepare_feature_layer);

/* Writes `hidden` and `which` for the steps [first, limit), whose features are known. */
lops_status find_hidden(feature_layer *layer, int64_t first, int64_t limit, lops_env *env)
    IN_REALS(find_hidden);

INLINE void clear_step(const feature_layer *layer, int64_t step) {
    zero_elems(layer->hidden + step * layer->n_hidden, layer->n_hidden);
    if (layer->which)
        memset(layer->which + step * layer->n_hidden, 0, layer->n_hidden * sizeof(int32_t));
}

#endif
